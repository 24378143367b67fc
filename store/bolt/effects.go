package bolt

import (
	"context"
	"errors"

	"magpie/store"
)

// Accept implements store.Store.
func (db *DB) Accept(ctx context.Context, arrivals []store.Arrival, cursors []store.Record) error {
	return db.update(ctx, func(t *tx) error {
		for _, arrival := range arrivals {
			err := t.putRecord(arrival.Seen())
			if errors.Is(err, store.ErrConflict) {
				continue
			}
			if err != nil {
				return err
			}
			if err := t.apply(arrival.Effects); err != nil {
				return err
			}
		}
		return each(cursors, t.putRecord)
	})
}

// Apply implements store.Store.
func (db *DB) Apply(ctx context.Context, effects store.Effects) error {
	return db.update(ctx, func(t *tx) error { return t.apply(effects) })
}

// apply goes on after an error, which is harmless: any error rolls the transaction back.
func (t *tx) apply(e store.Effects) error {
	return errors.Join(
		each(e.Interrupts, t.interrupt),
		each(e.Deletions, t.deleteConversation),
		each(e.Decisions, t.decide),
		each(e.Inbox, t.addInput),
		each(e.Outbox, t.addLetter),
		each(e.Reachable, t.reach),
		each(e.Jobs, t.putJob),
		each(e.Purges, t.purge),
		each(e.Records, t.putRecord),
		each(e.Charges, t.charge),
	)
}

func each[T any](items []T, do func(T) error) error {
	for _, item := range items {
		if err := do(item); err != nil {
			return err
		}
	}
	return nil
}
