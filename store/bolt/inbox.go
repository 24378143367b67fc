package bolt

import (
	"context"
	"errors"
	"time"

	"magpie/store"
)

// Inbox implements store.Store.
func (db *DB) Inbox(_ context.Context, id store.SessionID) (inputs []store.Input, err error) {
	err = db.view(func(t *tx) error {
		inputs, err = t.inbox(id)
		return err
	})
	return inputs, err
}

func (t *tx) inbox(id store.SessionID) ([]store.Input, error) {
	return list(t, inboxBucket, named(id), named(id), func(input *store.Input, k key) {
		input.Session, input.Seq = id, k.lastNumber()
	})
}

func inputKey(input store.Input) key { return named(input.Session).number(input.Seq) }

func (t *tx) addInput(input store.Input) (err error) {
	if err := t.makeRoom(input); err != nil {
		return err
	}
	input.Seq = input.Replaces
	if input.Seq == 0 {
		input.Seq, err = t.in(inboxBucket).NextSequence()
	} else if t.in(inboxBucket).Get(inputKey(input)) == nil {
		err = store.ErrConflict
	}
	if err != nil {
		return err
	}
	if err := t.put(inboxBucket, inputKey(input), input); err != nil || !input.Kind.Wakes() && input.Kind != store.Report {
		return err
	}
	s, err := t.session(input.Session)
	if err != nil || !s.Turn.WokenBy(input) {
		return err
	}
	if due := s.Ready != nil && !s.Ready.timeAt(0).After(time.Now()); due || s.Token != 0 {
		return nil // it keeps its place in the queue, or is queued when its holder is done
	}
	return errors.Join(t.enqueue(s, input.NotBefore), t.saveSession(s))
}

// makeRoom deletes the inputs that a new one replaces or pushes out.
func (t *tx) makeRoom(input store.Input) error {
	if input.Replaces != 0 || input.Key == "" && input.Kind.Wakes() {
		return nil
	}
	inbox, err := t.inbox(input.Session)
	if err != nil {
		return err
	}
	return each(input.Displaces(inbox), func(old store.Input) error { return t.in(inboxBucket).Delete(inputKey(old)) })
}

// withdraw changes an inbox as an interrupt orders.
func (t *tx) withdraw(order store.Interrupt) error {
	inbox, err := t.inbox(order.Session)
	if err != nil {
		return err
	}
	stopped, gone := order.Withdraws(inbox)
	return errors.Join(
		each(stopped, func(input store.Input) error { return t.put(inboxBucket, inputKey(input), input) }),
		each(gone, func(input store.Input) error { return t.in(inboxBucket).Delete(inputKey(input)) }))
}
