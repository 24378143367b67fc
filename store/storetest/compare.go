package storetest

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"magpie/store"
)

// Compare makes the same random operations on two stores that hold the same, and fails when they answer differently.
// The numbers and times that a store chooses may differ, but not the order that follows from them.
func Compare(t *testing.T, seed uint64, operations int, a, b store.Store) {
	t.Helper()
	later := inAnHour()
	var players [2]*player
	for i, db := range []store.Store{a, b} {
		players[i] = &player{Rand: rand.New(rand.NewPCG(seed, 0)), ctx: t.Context(), db: db, later: later}
	}
	for i := range operations {
		var said [2]string
		for side, p := range players {
			p.said = nil
			p.act()
			if i%10 == 9 {
				p.look()
			}
			if p.err != nil {
				t.Fatalf("seed %d, operation %d, store %d: %v", seed, i, side, p.err)
			}
			said[side] = string(p.said)
		}
		if said[0] != said[1] {
			at := 0
			for at < min(len(said[0]), len(said[1])) && said[0][at] == said[1][at] {
				at++
			}
			t.Fatalf("seed %d, operation %d:\n%.900s\n\n%.900s", seed, i, said[0][max(0, at-500):], said[1][max(0, at-500):])
		}
	}
}

// player makes operations on one store, and writes down the answers.
type player struct {
	*rand.Rand
	ctx    context.Context
	db     store.Store
	later  time.Time
	leases []store.Lease // the latest, lost ones included
	said   []byte
	err    error
}

func pick[T any](p *player, choices ...T) T { return choices[p.IntN(len(choices))] }

// some makes nothing, but for one time in that many.
func some[T any](p *player, rarity int, one func() T) (all []T) {
	for p.IntN(rarity) == 0 && len(all) < 3 {
		all = append(all, one())
	}
	return all
}

// A session's children come after it here, so none is its own ancestor.
func sessions() []store.SessionID {
	return []store.SessionID{"test:ann", "test:b", "other:" + odd, "test/job/1", "test/job/10"}
}

func (p *player) session() store.SessionID { return pick(p, sessions()...) }
func (p *player) origin() store.Origin     { return origin(pick(p, "ann", "b", "周\x00")) }
func (p *player) text() string             { return fmt.Sprint(pick(p, "", "<é>", odd), p.IntN(1000)) }
func (p *player) version() int64           { return pick[int64](p, -1, -1, -1, -1, -1, 0, 1, 2) }
func (p *player) channel() string          { return pick(p, "", "", "test", "other") }

func (p *player) time() time.Time {
	return pick(p, time.Time{}, time.Time{}, time.Unix(int64(1+p.IntN(3)), 0), p.later, p.later.Add(time.Minute))
}

// note writes down an answer. Errors that the contract does not name fail the test.
func (p *player) note(what string, err error, values ...any) {
	conflict := errors.Is(err, store.ErrConflict)
	lost := errors.Is(err, store.ErrLeaseLost)
	data, encodeErr := json.Marshal(values)
	p.err = errors.Join(p.err, encodeErr)
	if err != nil && !conflict && !lost {
		p.err = errors.Join(p.err, fmt.Errorf("%s: %w", what, err))
	}
	p.said = fmt.Appendf(p.said, "%s: conflict %t, lost %t, %s\n", what, conflict, lost, data)
}

// soon is a time to look again. Those that have passed all mean the same.
func soon(next time.Time) any {
	if !next.IsZero() && next.Before(time.Now()) {
		return "now"
	}
	return next.Unix()
}

func (p *player) act() {
	switch p.IntN(12) {
	case 0, 1:
		arrival := func() store.Arrival {
			return store.Arrival{Channel: pick(p, "test", "other"), Key: fmt.Sprint(p.IntN(60)), Effects: p.effects(2)}
		}
		p.note("accept", p.db.Accept(p.ctx, append(some(p, 3, arrival), arrival()), some(p, 3, p.record)))
	case 2, 3:
		p.note("apply", p.db.Apply(p.ctx, p.effects(2)))
	case 4, 5:
		claimed, next, err := p.db.Claim(p.ctx, p.channel(), 1+p.IntN(3))
		for i, s := range claimed {
			p.leases, claimed[i].Token = append(p.leases, s.Lease), 0
		}
		p.leases = p.leases[max(0, len(p.leases)-len(sessions())):]
		p.note("claim", err, claimed, soon(next))
	case 6, 7, 8:
		if len(p.leases) > 0 {
			lease := pick(p, p.leases...)
			p.note("commit", p.db.Commit(p.ctx, lease, p.step(lease.Session)))
		}
	case 9:
		p.deliver()
	case 10:
		passed, err := p.db.Reserve(p.ctx, store.Hold{
			Charge: store.Charge{ID: fmt.Sprint(p.Uint64()), Day: "monday", Accounts: []store.ID{"all", "ann"}, Spend: store.Spend{Input: 5, Micros: 3}},
			Limits: []store.Limit{{Account: "all", Tokens: p.Int64N(400)}, {Account: "ann", Micros: p.Int64N(200)}},
		})
		p.note("reserve", err, passed)
	case 11:
		p.note("prune", p.db.Prune(p.ctx, p.session(), pick(p, time.Unix(2, 0), p.later)))
	}
}

func (p *player) deliver() {
	busy := some(p, 4, func() string { return p.origin().Address.Key() })
	outbox, next, err := p.db.Due(p.ctx, "test", 1+p.IntN(3), busy)
	p.note("due", err, undated(outbox), soon(next))
	for _, outgoing := range outbox {
		p.note("apply", p.db.Apply(p.ctx, store.Effects{Reachable: some(p, 4, func() store.Address { return outgoing.To })}))
		waiting, err := p.db.Outbox(p.ctx, outgoing.To)
		p.note("outbox", err)
		outgoing.Held, outgoing.NotBefore, outgoing.Done = p.IntN(4) > 0, pick(p, time.Time{}, time.Unix(1, 0)), outgoing.Done+1
		if outgoing.Held {
			outgoing.NotBefore = p.time()
		}
		outcome := store.Outcome{Message: outgoing, Finished: p.IntN(2) == 0, Requeue: p.IntN(3) == 0, Effects: p.effects(8)}
		if len(waiting) > 1 {
			outcome.Absorbed = some(p, 2, func() uint64 { return pick(p, waiting[1:]...).Seq })
		}
		for range 1 + p.IntN(2) {
			p.note("settle", p.db.Settle(p.ctx, outcome))
		}
	}
}

func undated(outbox []store.Outgoing) (all []store.Outgoing) {
	for _, outgoing := range outbox {
		outgoing.Created = time.Time{}
		all = append(all, outgoing)
	}
	return all
}

// waiting picks some of a session's inputs.
func (p *player) waiting(id store.SessionID, outOfFour int) (seqs []uint64) {
	inbox, err := p.db.Inbox(p.ctx, id)
	p.note("inbox", err, inbox)
	for _, input := range inbox {
		if p.IntN(4) < outOfFour {
			seqs = append(seqs, input.Seq)
		}
	}
	return seqs
}

func (p *player) step(id store.SessionID) store.Step {
	entry := func() store.Entry { return store.Entry{Role: store.User, Text: p.text(), At: p.time()} }
	step := store.Step{Consume: p.waiting(id, 3), Journal: append(some(p, 2, entry), entry())[p.IntN(2):], Title: pick(p, "", p.text()),
		Trim: pick(p, 0, 0, 1, 3), Discard: p.IntN(8) == 0, Release: p.IntN(10) == 0, Effects: p.effects(6)}
	turn := &store.Turn{Origin: p.origin(), Steps: p.IntN(9)}
	switch p.IntN(5) {
	case 0:
		step.Turn = turn
	case 1:
		step.Turn, turn.Approval = turn, &store.Approval{ID: "x", Expires: p.time()}
	case 2:
		step.Turn, turn.Waits = turn, p.time()
		for all := sessions(); all[len(all)-1] != id; all = all[:len(all)-1] {
			turn.Children = append(turn.Children, some(p, 2, func() store.SessionID { return all[len(all)-1] })...)
		}
	}
	return step
}

func (p *player) record() store.Record {
	record := setting.Put(pick[store.ID](p, "", odd), pick(p, "", "a", odd), p.text()).If(p.version())
	record.Expires, record.Data = pick(p, time.Time{}, p.later), pick(p, record.Data, record.Data, json.RawMessage(`[ "<", 1 ]`), nil)
	return record
}

func (p *player) input() store.Input {
	input := store.Input{Session: p.session(), Origin: p.origin(), Text: p.text(), Key: pick(p, "", "", "k\x00"), NotBefore: p.time(),
		Kind: pick(p, store.Message, store.Message, store.Instruction, store.Talk, store.Note, store.Report)}
	if p.IntN(8) == 0 {
		input.Replaces = append(p.waiting(input.Session, 2), 1<<62)[0]
	}
	return input
}

// effects are the fewer, the greater the rarity.
func (p *player) effects(rarity int) store.Effects {
	return store.Effects{
		Interrupts: some(p, 4*rarity, func() store.Interrupt {
			return store.Interrupt{Session: p.session(), Discard: p.IntN(8) == 0, Account: p.origin().Account, Open: pick(p, 0, 0, -1, -1, -1, 1, 2)}
		}),
		Deletions: some(p, 8*rarity, func() store.Deletion { return store.Deletion{Session: p.session(), Conversation: 1 + p.IntN(3)} }),
		Decisions: some(p, 6*rarity, func() store.Decision {
			return store.Decision{Session: p.session(), Approval: store.Approval{ID: "x", By: "test:ann"}}
		}),
		Inbox:     some(p, rarity, p.input),
		Outbox:    some(p, 2*rarity, func() store.Outgoing { return p.origin().Reply(p.text()) }),
		Reachable: some(p, 4*rarity, func() store.Address { return p.origin().Address }),
		Tasks: some(p, 3*rarity, func() store.Task {
			task := store.Task{ID: pick(p, "1", "10", "2\x00"), Version: p.version(), Origin: p.origin(), Next: p.time(), Paused: p.IntN(4) == 0}
			task.Origin.Address = store.Address{Channel: pick(p, "test", "other"), Chat: pick(p, "ann", "b")}
			return task
		}),
		Purges:  some(p, 10*rarity, func() store.Purge { return setting.Purge(pick[store.ID](p, "", odd)) }),
		Records: some(p, 2*rarity, p.record),
		Charges: some(p, 3*rarity, func() store.Charge {
			return store.Charge{ID: p.text(), Day: pick(p, "monday", "tuesday"), Accounts: []store.ID{"all", pick[store.ID](p, "ann", "all", odd)},
				Spend: store.Spend{Requests: 1, Input: p.Int64N(4), Cached: p.Int64N(2), Output: p.Int64N(4), Micros: p.Int64N(4)}}
		}),
	}
}

// look reads all that can be read.
func (p *player) look() {
	for _, id := range sessions() {
		state, err := p.db.Session(p.ctx, id)
		state.Token = min(state.Token, 1)
		p.note("session", err, state)
		p.waiting(id, 0)
		journal, err := p.db.Journal(p.ctx, id)
		p.note("journal", err, journal)
		conversations, err := p.db.Conversations(p.ctx, id)
		p.note("conversations", err)
		for _, c := range conversations {
			entries, first, err := p.db.Transcript(p.ctx, id, c.Number, p.IntN(9), p.IntN(9))
			p.note("conversation", err, c.Number, c.Title, c.Current, entries, first)
		}
	}
	ids, err := p.db.Sessions(p.ctx, pick(p, "", "test", "test/job/1"), pick(p, "", p.session()), p.IntN(6))
	p.note("sessions", err, ids)
	lost, err := p.db.Renew(p.ctx, p.leases)
	p.note("renew", err, texts(lost, func(lease store.Lease) string { return string(lease.Session) }))
	outbox, err := p.db.Outbox(p.ctx, p.origin().Address)
	p.note("outbox", err, undated(outbox))
	tasks, next, err := p.db.DueTasks(p.ctx, p.channel(), p.IntN(3))
	p.note("due jobs", err, append([]store.Task{}, tasks...), soon(next))
	tasks, err = p.db.Tasks(p.ctx, p.origin().Person)
	p.note("jobs", err, tasks)
	backlog, err := p.db.Backlog(p.ctx)
	p.note("backlog", err, backlog)
	for _, kind := range list(string(setting), string(store.Tallies), "arrival") {
		scopes, err := p.db.Scopes(p.ctx, kind)
		p.note("scopes", err, scopes)
		for _, scope := range scopes {
			records, err := p.db.Records(p.ctx, kind, scope)
			page, pageErr := p.db.Page(p.ctx, kind, scope, pick(p, "", "a", "3"), p.IntN(3))
			p.note("records", errors.Join(err, pageErr))
			for _, r := range append(records, page...) {
				p.note("record", nil, r.Name, r.Version, r.Data, r.Expires.IsZero())
			}
		}
	}
}
