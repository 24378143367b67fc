package postgres

import (
	"context"
	"errors"

	"magpie/store"
)

// Accept implements store.Store.
func (db *DB) Accept(ctx context.Context, arrivals []store.Arrival, cursors []store.Record) error {
	w := &write{decide: func(t *tx) error {
		for _, arrival := range arrivals {
			if errors.Is(t.putRecord(arrival.Seen()), store.ErrConflict) {
				continue
			}
			if err := t.apply(arrival.Effects); err != nil {
				return err
			}
		}
		return each(cursors, t.putRecord)
	}}
	for _, arrival := range arrivals {
		w.cover(arrival.Effects).cover(store.Effects{Records: []store.Record{arrival.Seen()}})
	}
	return db.write(ctx, w.cover(store.Effects{Records: cursors}))
}

// Apply implements store.Store.
func (db *DB) Apply(ctx context.Context, effects store.Effects) error {
	w := &write{decide: func(t *tx) error { return t.apply(effects) }}
	return db.write(ctx, w.cover(effects))
}

// cover adds what effects touch.
func (w *write) cover(e store.Effects) *write {
	for _, order := range e.Interrupts {
		w.sessions = append(w.sessions, order.Session)
		if order.Open != 0 {
			w.histories = append(w.histories, order.Session)
		}
	}
	for _, order := range e.Deletions {
		w.sessions = append(w.sessions, order.Session)
		w.histories = append(w.histories, order.Session)
	}
	for _, decision := range e.Decisions {
		w.sessions = append(w.sessions, decision.Session)
	}
	for _, input := range e.Inbox {
		w.sessions = append(w.sessions, input.Session)
	}
	for _, letter := range e.Outbox {
		w.addresses = append(w.addresses, letter.To.Key())
	}
	for _, address := range e.Reachable {
		w.addresses = append(w.addresses, address.Key())
	}
	for _, job := range e.Jobs {
		w.jobs = append(w.jobs, job.ID)
	}
	for _, record := range e.Records {
		w.records = append(w.records, keyOf(record))
	}
	return w
}

// apply goes on after an error, which is harmless: nothing is sent after one.
func (t *tx) apply(e store.Effects) error {
	err := each(e.Interrupts, t.interrupt)
	for _, order := range e.Deletions {
		t.deleteConversation(order)
	}
	err = errors.Join(err, each(e.Decisions, t.decide), each(e.Inbox, t.addInput))
	for _, letter := range e.Outbox {
		t.addLetter(letter)
	}
	for _, address := range e.Reachable {
		t.reach(address)
	}
	for _, order := range e.Purges {
		t.purge(order)
	}
	for _, charge := range e.Charges {
		t.charge(charge)
	}
	return errors.Join(err, each(e.Jobs, t.putJob), each(e.Records, t.putRecord))
}

func each[T any](items []T, do func(T) error) error {
	for _, item := range items {
		if err := do(item); err != nil {
			return err
		}
	}
	return nil
}
