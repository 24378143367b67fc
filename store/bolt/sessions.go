package bolt

import (
	"context"
	"errors"
	"slices"
	"time"

	"magpie/store"
)

// session is a row of sessionsBucket.
type session struct {
	id      store.SessionID
	Token   uint64      `json:"token,omitempty"` // of the holder, who is also in heldIndex
	Ready   key         `json:"ready,omitempty"` // the session's key in readyIndex
	Turn    *store.Turn `json:"turn,omitempty"`
	Crashes int         `json:"crashes,omitempty"`

	Current store.History `json:"current"`
	Last    int           `json:"last,omitempty"` // the highest number that a conversation was given
}

func newSession(id store.SessionID) *session {
	return &session{id: id, Current: store.History{Conversation: store.Conversation{Number: 1}}, Last: 1}
}

func (s *session) public() store.Session {
	return store.Session{
		Lease:   store.Lease{Session: s.id, Token: s.Token},
		Turn:    s.Turn,
		Busy:    s.Token != 0 || s.Ready != nil && (!s.Turn.Parked() || s.Ready.timeAt(0).UnixMicro() == 0),
		Crashes: s.Crashes,
	}
}

func (s *session) holds(lease store.Lease) bool { return s.Token != 0 && s.Token == lease.Token }

func (t *tx) session(id store.SessionID) (*session, error) {
	s := newSession(id)
	return s, t.get(sessionsBucket, key(id), s)
}

func (t *tx) saveSession(s *session) error { return t.put(sessionsBucket, key(s.id), s) }

// enqueue puts a session at the back of the queue of those that are due at a time.
func (t *tx) enqueue(s *session, at time.Time) error {
	seq, err := t.in(readyIndex).NextSequence()
	if err := errors.Join(err, t.dequeue(s)); err != nil {
		return err
	}
	t.touch(store.SessionReady)
	s.Ready = key{}.time(at).number(seq)
	return t.in(readyIndex).Put(s.Ready, []byte(s.id))
}

func (t *tx) dequeue(s *session) error {
	ready := s.Ready
	s.Ready = nil
	if ready == nil {
		return nil
	}
	return t.in(readyIndex).Delete(ready)
}

// release ends any lease, queues the session if it has work, and saves it.
func (t *tx) release(s *session) error {
	s.Token = 0
	inbox, err := t.inbox(s.id)
	if err := errors.Join(err, t.in(heldIndex).Delete(key(s.id)), t.dequeue(s)); err != nil {
		return err
	}
	if at, work := s.Turn.DueAt(inbox); work {
		err = t.enqueue(s, at)
	}
	return errors.Join(err, t.saveSession(s))
}

// reclaimSessions frees the sessions of a daemon that did not live to release them.
func (t *tx) reclaimSessions() error {
	var held []store.SessionID
	for id := range t.scan(heldIndex, nil, nil) {
		held = append(held, store.SessionID(id))
	}
	return each(held, func(id store.SessionID) error {
		s, err := t.session(id)
		if err != nil {
			return err
		}
		s.Crashes++
		return t.release(s)
	})
}

// Claim implements store.Store.
func (db *DB) Claim(ctx context.Context, channel string, limit int) (claimed []store.Session, next time.Time, err error) {
	elsewhere := func(id string) bool { return channel != "" && store.SessionID(id).Channel() != channel }
	// Looking first spares a commit when there is nothing to take.
	var ids []string
	err = db.view(func(t *tx) error {
		ids, next = t.due(readyIndex, nil, limit, elsewhere)
		return nil
	})
	if err != nil || len(ids) == 0 {
		return nil, next, err
	}
	err = db.update(ctx, func(t *tx) error {
		claimed = nil
		ids, next = t.due(readyIndex, nil, limit, elsewhere)
		return each(ids, func(id string) error {
			s, err := t.session(store.SessionID(id))
			if err != nil {
				return err
			}
			s.Token, err = t.in(heldIndex).NextSequence()
			claimed = append(claimed, s.public())
			return errors.Join(err, t.dequeue(s), t.in(heldIndex).Put(key(id), nil), t.saveSession(s))
		})
	})
	if err != nil {
		return nil, time.Time{}, err
	}
	return claimed, next, nil
}

// Commit implements store.Store.
func (db *DB) Commit(ctx context.Context, lease store.Lease, step store.Step) error {
	return db.update(ctx, func(t *tx) error {
		s, err := t.session(lease.Session)
		switch {
		case err != nil:
			return err
		case !s.holds(lease):
			return store.ErrLeaseLost
		case step.Release:
			err = t.release(s)
		default:
			err = t.advance(s, step)
		}
		return errors.Join(err, t.apply(step.Effects))
	})
}

func (t *tx) advance(s *session, step store.Step) error {
	err := errors.Join(
		each(step.Consume, func(seq uint64) error { return t.in(inboxBucket).Delete(named(s.id).number(seq)) }),
		t.appendJournal(s, step),
		t.dismiss(s, step.Turn),
	)
	if err != nil {
		return err
	}
	s.Turn, s.Crashes = step.Turn, 0
	if s.Turn != nil && !s.Turn.Parked() {
		return t.saveSession(s)
	}
	if s.Turn != nil || !step.Discard {
		return t.release(s)
	}
	return t.discard(s.id)
}

// discard deletes a session's history, and the session too unless it has input.
func (t *tx) discard(id store.SessionID) error {
	s, err := t.session(id)
	if err != nil {
		return err
	}
	fresh := newSession(id)
	fresh.Ready = s.Ready
	if err := errors.Join(t.deleteAll(journalBucket, named(id)), t.deleteAll(earlierBucket, named(id)), t.release(fresh)); err != nil || fresh.Ready != nil {
		return err
	}
	return t.in(sessionsBucket).Delete(key(id))
}

// dismiss discards the children that a session loses when next becomes its turn, and their reports.
func (t *tx) dismiss(s *session, next *store.Turn) error {
	orphans := s.Turn.Orphans(next)
	if len(orphans) == 0 {
		return nil
	}
	inbox, err := t.inbox(s.id)
	reports := slices.DeleteFunc(inbox, func(input store.Input) bool { return input.Kind != store.Report })
	return errors.Join(err,
		each(reports, func(input store.Input) error { return t.in(inboxBucket).Delete(inputKey(input)) }),
		each(orphans, func(id store.SessionID) error { return t.interrupt(store.Interrupt{Session: id, Discard: true}) }))
}

func (t *tx) interrupt(order store.Interrupt) error {
	t.touch(store.LeaseLost)
	s, err := t.session(order.Session)
	if err == nil {
		err = t.dismiss(s, nil)
	}
	if order.Discard {
		return errors.Join(err, t.deleteAll(inboxBucket, named(order.Session)), t.discard(order.Session))
	}
	if err == nil && order.Open != 0 {
		err = t.openConversation(s, order.Open)
	}
	if err := errors.Join(err, t.withdraw(order)); err != nil {
		return err
	}
	s.Turn, s.Crashes = nil, 0
	return t.release(s)
}

func (t *tx) decide(decision store.Decision) error {
	s, err := t.session(decision.Session)
	if err != nil {
		return err
	}
	if !s.Turn.Asks() || s.Turn.Approval.ID != decision.ID {
		return store.ErrConflict
	}
	s.Turn.Approval = &decision.Approval
	t.touch(store.LeaseLost) // a holder that woke for another reason starts over, and sees the decision
	return t.release(s)
}

// Renew implements store.Store. A lease here lasts as long as the process.
func (db *DB) Renew(_ context.Context, leases []store.Lease) (lost []store.Lease, err error) {
	err = db.view(func(t *tx) error {
		return each(leases, func(lease store.Lease) error {
			s, err := t.session(lease.Session)
			if err == nil && !s.holds(lease) {
				lost = append(lost, lease)
			}
			return err
		})
	})
	return lost, err
}

// Session implements store.Store.
func (db *DB) Session(_ context.Context, id store.SessionID) (state store.Session, err error) {
	err = db.view(func(t *tx) error {
		s, err := t.session(id)
		state = s.public()
		return err
	})
	return state, err
}

// Sessions implements store.Store.
func (db *DB) Sessions(_ context.Context, prefix string, after store.SessionID, limit int) (ids []store.SessionID, err error) {
	err = db.view(func(t *tx) error {
		for id := range t.scan(sessionsBucket, key(prefix), key(max(prefix, string(after)+"\x00"))) {
			if len(ids) == limit {
				break
			}
			ids = append(ids, store.SessionID(id))
		}
		return nil
	})
	return ids, err
}
