package postgres

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"magpie/store"
	"magpie/store/postgres/pgtest"
)

func charge() []store.Charge {
	return []store.Charge{{Day: "monday", Accounts: []store.ID{"all", "person", "chat", "model"}, Spend: store.Spend{Requests: 1}}}
}

// answer commits a turn that replies to a session's oldest input.
func answer(ctx context.Context, db *DB, held store.Session) error {
	inbox, err := db.Inbox(ctx, held.Session)
	if err != nil {
		return err
	}
	step := store.Step{Consume: []uint64{inbox[0].Seq}, Journal: []store.Entry{{Text: inbox[0].Text}, {Text: "hi"}}}
	step.Outbox, step.Charges = []store.Outgoing{inbox[0].Origin.Reply(inbox[0].Text)}, charge()
	return db.Commit(ctx, held.Lease, step)
}

func arrive(ctx context.Context, db *DB, chat, number int) error {
	from := store.Origin{Address: store.Address{Channel: "test", Chat: fmt.Sprint(chat)}}
	input := store.Input{Session: from.Address.Session(), Kind: store.Message, Origin: from, Text: fmt.Sprint(number)}
	effects := store.Effects{Inbox: []store.Input{input}, Reachable: []store.Address{from.Address}}
	return db.Accept(ctx, []store.Arrival{{Channel: "test", Key: fmt.Sprint(chat, "/", number), Effects: effects}}, nil)
}

// The stages here sleep until they are woken, with no poll behind that, so a lost wake-up hangs the test.
func TestThreeNodesKeepEachChatInOrder(t *testing.T) {
	t.Parallel()
	const chats, each = 8, 25
	url := server.URL(t) + long
	nodes := []*DB{open(t, url), open(t, url), open(t, url)}
	ctx, stop := context.WithCancel(t.Context())
	var wg sync.WaitGroup
	defer wg.Wait()
	defer stop()
	failed := make(chan error, 100)
	sent := make(chan store.Outgoing, 2*chats*each)
	stage := func(ctx context.Context, db *DB, topic store.Topic, pass func() (time.Time, error)) {
		for woken := db.Watch(ctx, topic); ctx.Err() == nil; {
			next, err := pass()
			if err != nil {
				failed <- err
				return
			}
			if next.IsZero() {
				next = time.Now().Add(time.Hour)
			}
			select {
			case <-ctx.Done():
			case <-woken:
			case <-time.After(time.Until(next)):
			}
		}
	}
	for _, db := range nodes {
		wg.Go(func() {
			stage(ctx, db, store.SessionReady, func() (time.Time, error) {
				claimed, next, err := db.Claim(ctx, "", 2)
				for _, held := range claimed {
					err = errors.Join(err, answer(ctx, db, held))
				}
				return next, err
			})
		})
		wg.Go(func() {
			db.Lead(ctx, "channel", func(ctx context.Context) {
				stage(ctx, db, store.OutgoingDue, func() (time.Time, error) {
					outbox, next, err := db.Due(ctx, "test", 3, nil)
					for _, outgoing := range outbox {
						sent <- outgoing
						err = errors.Join(err, db.Settle(ctx, store.Outcome{Message: outgoing, Finished: true}))
					}
					return next, err
				})
			})
		})
		for chat := range chats {
			wg.Go(func() { // every message reaches every node
				for number := range each {
					if err := arrive(ctx, db, chat, number); err != nil {
						failed <- err
						return
					}
				}
			})
		}
	}
	got := map[string]int{}
	for range chats * each {
		select {
		case outgoing := <-sent:
			equal(t, "the next letter", outgoing.Text, fmt.Sprint(got[outgoing.To.Chat]))
			got[outgoing.To.Chat]++
		case err := <-failed:
			t.Fatal(err)
		case <-time.After(2 * time.Minute):
			t.Fatalf("stuck after %v", got)
		}
	}
	spent, _, err := store.Tallies.Get(ctx, nodes[0], "monday", "all")
	must(t, err)
	equal(t, "requests", spent.Requests, int64(chats*each))
}

func TestCrossingWritesSeeNoDeadlock(t *testing.T) {
	t.Parallel()
	db := open(t, server.URL(t)+long)
	const kind = store.Kind[int]("k")
	var wg sync.WaitGroup
	for i := range 8 {
		wg.Go(func() {
			x, y := fmt.Sprint(i%2), fmt.Sprint(1-i%2)
			effects := message(store.SessionID(x), "1")
			effects.Add(message(store.SessionID(y), "2"))
			effects.Add(store.Effects{Records: []store.Record{kind.Put("", x, 1), kind.Put("", y, 1)}, Charges: charge()})
			for range 10 {
				if err := db.Apply(t.Context(), effects); err != nil {
					t.Error(err)
				}
			}
		})
	}
	wg.Wait()
	record, err := db.Record(t.Context(), string(kind), "", "0")
	must(t, err)
	equal(t, "inputs and the version", []int{count(t, db, "inbox"), int(record.Version)}, []int{160, 80})
}

func TestLockedRowsHoldUpNeitherChargesNorClaims(t *testing.T) {
	t.Parallel()
	db := open(t, server.URL(t)+long)
	effects := store.Effects{Charges: charge()}
	must(t, errors.Join(db.Apply(t.Context(), effects), arrive(t.Context(), db, 1, 0), arrive(t.Context(), db, 2, 0)))
	must(t, pgx.BeginFunc(t.Context(), db.control, func(other pgx.Tx) error {
		_, err := other.Exec(t.Context(), `select from shares, sessions where sessions.id = 'test:1' for update`)
		must(t, errors.Join(err, db.Apply(t.Context(), effects)))
		claimed, next, err := db.Claim(t.Context(), "", 9)
		equal(t, "sessions claimed, and whether the locked one is forgotten", []any{len(claimed), next.IsZero()}, []any{1, false})
		return err
	}))
	spent, version, err := store.Tallies.Get(t.Context(), db, "monday", "all")
	equal(t, "the tally", []any{spent.Requests, version, err}, []any{int64(2), int64(2), nil})
}

// BenchmarkTurn makes the writes of a plain turn on a server that waits for its disk.
func BenchmarkTurn(b *testing.B) {
	server := pgtest.Private(b)
	server.Durable = true
	for _, chats := range []int{1, 32} {
		b.Run(fmt.Sprint(chats, "chats"), func(b *testing.B) {
			db, ctx := open(b, server.URL(b)), b.Context()
			var (
				wg    sync.WaitGroup
				turns atomic.Int64
			)
			statements := db.statements.Load()
			trips := db.roundTrips.Load()
			b.ResetTimer()
			for chat := range chats {
				wg.Go(func() {
					for n := turns.Add(1); n <= int64(b.N); n = turns.Add(1) {
						if err := plainTurn(ctx, db, fmt.Sprint("c", chat), fmt.Sprint(n)); err != nil {
							b.Error(err)
							return
						}
					}
				})
			}
			wg.Wait()
			b.ReportMetric(float64(db.statements.Load()-statements)/float64(b.N), "statements/op")
			b.ReportMetric(float64(db.roundTrips.Load()-trips)/float64(b.N), "trips/op")
		})
	}
}

// plainTurn has a channel to itself, so it claims and delivers only its own work.
func plainTurn(ctx context.Context, db *DB, channel, key string) error {
	to := store.Address{Channel: channel, Chat: "1"}
	effects := store.Effects{Inbox: []store.Input{{Session: to.Session(), Kind: store.Message, Text: "hello"}}, Reachable: []store.Address{to}}
	if err := db.Accept(ctx, []store.Arrival{{Channel: channel, Key: key, Effects: effects}}, []store.Record{store.Kind[string]("cursor").Put(store.ID(channel), "", key)}); err != nil {
		return err
	}
	claimed, _, err := db.Claim(ctx, channel, 1)
	if err != nil {
		return err
	}
	inbox, err := db.Inbox(ctx, to.Session())
	if err != nil {
		return err
	}
	step := store.Step{Consume: []uint64{inbox[0].Seq}, Journal: []store.Entry{{Text: "hello"}, {Text: "hi"}}}
	step.Outbox, step.Charges = []store.Outgoing{{To: to, Text: "hi"}}, charge()
	if err := db.Commit(ctx, claimed[0].Lease, step); err != nil {
		return err
	}
	outbox, _, err := db.Due(ctx, channel, 1, nil)
	if err != nil {
		return err
	}
	return db.Settle(ctx, store.Outcome{Message: outbox[0], Finished: true})
}
