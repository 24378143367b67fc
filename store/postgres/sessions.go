package postgres

import (
	"context"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"magpie/store"
)

// session is a row of sessions, with what a transaction has read beside it.
type session struct {
	store.SessionItem
	node  int64 // that holds it, or 0
	token uint64

	inbox   []store.Input
	earlier map[int]store.History
	// The row is written once, at the end of the transaction.
	changed, deleted bool
}

const sessionColumns = `id, coalesce(node, 0), token, coalesce(due, 0), place, data`

func rowToSession(row pgx.CollectableRow) (*session, error) {
	s := &session{earlier: map[int]store.History{}}
	return s, row.Scan((*text)(&s.ID), &s.node, &s.token, &s.Due, &s.Place, &decoded{&s.SessionItem})
}

func newSession(id store.SessionID) *session {
	item := store.SessionItem{ID: id, Current: store.History{Conversation: store.Conversation{Number: 1}}, Last: 1}
	return &session{SessionItem: item, earlier: map[int]store.History{}}
}

func (s *session) public() store.Session {
	return store.Session{
		Lease:   store.Lease{Session: s.ID, Token: s.token},
		Turn:    s.Turn,
		Busy:    s.node != 0 || s.Place != 0 && (!s.Turn.Parked() || s.Due == 0),
		Crashes: s.Crashes,
	}
}

// readSessions also locks the rows, which keeps Claim off them.
func (t *tx) readSessions(ids, histories []store.SessionID) {
	for _, id := range ids {
		t.sessions[id] = newSession(id)
	}
	if len(ids) > 0 {
		forEach(t.queue(`select `+sessionColumns+` from sessions where id = any($1) for update`, byteas(ids)), rowToSession,
			func(s *session) { t.sessions[s.ID] = s })
		forEach(t.queue(`select session, seq, data from inbox where session = any($1) order by session, seq`, byteas(ids)), rowToInput,
			func(input store.Input) {
				s := t.sessions[input.Session]
				s.inbox = append(s.inbox, input)
			})
	}
	if len(histories) > 0 {
		forEach(t.queue(`select session, data from earlier where session = any($1)`, byteas(histories)), rowToEarlier,
			func(c store.EarlierItem) { t.sessions[c.Session].earlier[c.Number] = c.History })
	}
}

func (t *tx) saveSessions() {
	for _, s := range t.sessions {
		if s.deleted {
			t.queue(`delete from sessions where id = $1`, s.ID)
		} else if s.changed {
			t.saveSession(s)
		}
	}
}

func (b *batch) saveSession(s *session) {
	b.queue(`insert into sessions values ($1, $2, nullif($3::bigint, 0), $4, case when $6::bigint <> 0 then $5::bigint end, $6, $7, $8, $9)
		on conflict (id) do update set (node, token, due, place, conversation, trimmed, data) =
		(excluded.node, $4, excluded.due, $6, $7, $8, $9)`,
		s.ID, s.ID.Channel(), s.node, s.token, s.Due, s.Place, s.Current.Number, s.Current.From, b.encode(s.SessionItem))
}

// enqueue puts a session at the back of the queue of those that are due at a time.
func (t *tx) enqueue(s *session, at time.Time) {
	t.touch(store.SessionReady)
	s.Due, s.Place, s.changed, s.deleted = micros(at), t.number(), true, false
}

// release ends any lease, and queues the session if it has work.
func (t *tx) release(s *session) {
	s.node, s.token, s.Due, s.Place, s.changed, s.deleted = 0, 0, 0, 0, true, false
	if at, work := s.Turn.DueAt(s.inbox); work {
		t.enqueue(s, at)
	}
}

func (t *tx) advance(s *session, step store.Step) {
	t.dropInputs(s, func(input store.Input) bool { return slices.Contains(step.Consume, input.Seq) })
	for i, entry := range step.Journal {
		t.saveEntry(store.EntryItem{Session: s.ID, Conversation: s.Current.Number, Position: int(s.Current.Length) + i, Entry: entry})
	}
	s.Current.Extend(step)
	t.replaceTurn(s, step.Turn)
	if s.Turn == nil && step.Discard {
		t.discard(s)
	} else if s.Turn == nil || s.Turn.Parked() {
		t.release(s)
	}
}

// replaceTurn also discards the children that the session loses by that, and their reports.
func (t *tx) replaceTurn(s *session, next *store.Turn) {
	orphans := s.Turn.Orphans(next)
	s.Turn, s.Crashes, s.changed = next, 0, true
	for _, id := range orphans {
		t.dropInputs(s, func(input store.Input) bool { return input.Kind == store.Report })
		t.erase(t.sessions[id])
	}
}

// discard deletes a session's history, and the session too unless it has input.
func (t *tx) discard(s *session) {
	t.queue(`with earlier as (delete from earlier where session = $1) delete from journal where session = $1`, s.ID)
	inbox := s.inbox
	*s = *newSession(s.ID)
	s.inbox = inbox
	t.release(s)
	s.deleted = s.Place == 0
}

// erase deletes a session with all that it has.
func (t *tx) erase(s *session) {
	t.touch(store.LeaseLost)
	t.replaceTurn(s, nil)
	t.dropInputs(s, func(store.Input) bool { return true })
	t.discard(s)
}

func (t *tx) interrupt(order store.Interrupt) error {
	s := t.sessions[order.Session]
	if order.Discard {
		t.erase(s)
		return nil
	}
	t.touch(store.LeaseLost)
	t.replaceTurn(s, nil)
	t.withdraw(s, order)
	t.release(s)
	return t.openConversation(s, order.Open)
}

func (t *tx) decide(decision store.Decision) error {
	s := t.sessions[decision.Session]
	if !s.Turn.Asks() || s.Turn.Approval.ID != decision.ID {
		return store.ErrConflict
	}
	turn := *s.Turn // which may be the caller's
	turn.Approval, s.Turn = &decision.Approval, &turn
	t.touch(store.LeaseLost) // a holder that woke for another reason starts over, and sees the decision
	t.release(s)
	return nil
}

// Session implements store.Store.
func (db *DB) Session(ctx context.Context, id store.SessionID) (store.Session, error) {
	found, err := list(ctx, db, rowToSession, `select `+sessionColumns+` from sessions where id = $1`, id)
	return append(found, newSession(id))[0].public(), err
}

// Sessions implements store.Store.
func (db *DB) Sessions(ctx context.Context, prefix string, after store.SessionID, limit int) ([]store.SessionID, error) {
	return list(ctx, db, rowToName[store.SessionID], `select id from (select id from sessions where id >= $2 order by id limit $3) page
		where substr(id, 1, length($1::bytea)) = $1 order by id`, prefix, max(prefix, string(after)+"\x00"), limit)
}
