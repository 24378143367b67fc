package bolt

import (
	"context"
	"errors"
	"time"

	"magpie/store"
)

func letterKey(letter store.Letter) key { return named(letter.To.Key()).number(letter.Seq) }

func dueKey(letter store.Letter) key {
	return named(letter.To.Channel).time(letter.NotBefore).number(letter.Seq)
}

// firstLetter returns the head of an address's queue, or nil.
func (t *tx) firstLetter(address string) (*store.Letter, error) {
	for k, data := range t.scan(outboxBucket, named(address), named(address)) {
		letter := &store.Letter{Seq: k.lastNumber()}
		return letter, decode(outboxBucket, data, letter)
	}
	return nil, nil
}

// changeQueue runs a change to an address's letters, and keeps its first one in dueIndex.
// The change is given the first letter, or nil.
func (t *tx) changeQueue(to store.Address, change func(first *store.Letter) error) error {
	first, err := t.firstLetter(to.Key())
	if err == nil && first != nil {
		err = t.in(dueIndex).Delete(dueKey(*first))
	}
	if err != nil {
		return err
	}
	if err := change(first); err != nil {
		return err
	}
	if first, err = t.firstLetter(to.Key()); err != nil || first == nil {
		return err
	}
	t.touch(store.LetterDue)
	return t.in(dueIndex).Put(dueKey(*first), []byte(to.Key()))
}

func (t *tx) addLetter(letter store.Letter) error {
	letter.Created = time.Now()
	return t.changeQueue(letter.To, func(first *store.Letter) error {
		return errors.Join(t.hasten(first), t.appendLetter(letter))
	})
}

func (t *tx) appendLetter(letter store.Letter) (err error) {
	if letter.Seq, err = t.in(outboxBucket).NextSequence(); err != nil {
		return err
	}
	return t.put(outboxBucket, letterKey(letter), letter)
}

func (t *tx) reach(to store.Address) error { return t.changeQueue(to, t.hasten) }

// hasten tells an address's first letter, which may be nil, that the address can be reached.
func (t *tx) hasten(first *store.Letter) error {
	if first == nil {
		return nil
	}
	first.Reached++
	if first.Held || time.Until(first.NotBefore) > store.FarOff {
		first.NotBefore = time.Time{}
	}
	return t.put(outboxBucket, letterKey(*first), first)
}

// Due implements store.Store.
func (db *DB) Due(_ context.Context, channel string, limit int, busy []string) (letters []store.Letter, next time.Time, err error) {
	isBusy := make(map[string]bool, len(busy))
	for _, address := range busy {
		isBusy[address] = true
	}
	err = db.view(func(t *tx) error {
		var addresses []string
		addresses, next = t.due(dueIndex, named(channel), limit, func(address string) bool { return isBusy[address] })
		return each(addresses, func(address string) error {
			first, err := t.firstLetter(address)
			if first != nil {
				letters = append(letters, *first)
			}
			return err
		})
	})
	return letters, next, err
}

// Settle implements store.Store.
func (db *DB) Settle(ctx context.Context, outcome store.Outcome) error {
	return db.update(ctx, func(t *tx) error {
		letter := outcome.Letter
		err := t.changeQueue(letter.To, func(first *store.Letter) error {
			if first == nil || first.Seq != letter.Seq {
				return store.ErrConflict
			}
			remove := func(seq uint64) error { return t.in(outboxBucket).Delete(named(letter.To.Key()).number(seq)) }
			if err := each(outcome.Absorbed, remove); err != nil {
				return err
			}
			if outcome.Finished {
				return remove(letter.Seq)
			}
			if outcome.Requeue {
				letter.NotBefore = time.Time{}
				return errors.Join(remove(letter.Seq), t.appendLetter(letter))
			}
			if letter.Held && letter.Reached != first.Reached {
				letter.NotBefore = time.Time{}
			}
			letter.Reached = first.Reached
			return t.put(outboxBucket, letterKey(letter), letter)
		})
		return errors.Join(err, t.apply(outcome.Effects))
	})
}

// Outbox implements store.Store.
func (db *DB) Outbox(_ context.Context, to store.Address) (letters []store.Letter, err error) {
	err = db.view(func(t *tx) error {
		letters, err = list(t, outboxBucket, named(to.Key()), named(to.Key()), func(letter *store.Letter, k key) {
			letter.Seq = k.lastNumber()
		})
		return err
	})
	return letters, err
}
