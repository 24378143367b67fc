package postgres

import (
	"context"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"magpie/store"
)

func rowToInput(row pgx.CollectableRow) (input store.Input, err error) {
	err = row.Scan((*text)(&input.Session), &input.Seq, &decoded{&input})
	return input, err
}

// Inbox implements store.Store.
func (db *DB) Inbox(ctx context.Context, id store.SessionID) ([]store.Input, error) {
	return list(ctx, db, rowToInput, `select session, seq, data from inbox where session = $1 order by seq`, id)
}

func (b *batch) saveInput(input store.Input) {
	b.queue(`insert into inbox values ($1, $2, $3) on conflict (session, seq) do update set data = $3`, input.Session, input.Seq, b.encode(input))
}

func (t *tx) addInput(input store.Input) error {
	s := t.sessions[input.Session]
	input.Seq = input.Replaces
	if input.Seq == 0 {
		gone := input.Displaces(s.inbox)
		t.dropInputs(s, func(old store.Input) bool { return indexOf(gone, old.Seq) >= 0 })
		input.Seq = t.number()
		s.inbox = append(s.inbox, input)
	} else if i := indexOf(s.inbox, input.Seq); i >= 0 {
		s.inbox[i] = input
	} else {
		return store.ErrConflict
	}
	t.saveInput(input)
	// One that is due keeps its place in the queue, and one that is held is queued when its holder is done.
	if due := s.Place != 0 && s.Due <= micros(time.Now()); !due && s.node == 0 && s.Turn.WokenBy(input) {
		t.enqueue(s, input.NotBefore)
	}
	return nil
}

func indexOf(inbox []store.Input, seq uint64) int {
	return slices.IndexFunc(inbox, func(input store.Input) bool { return input.Seq == seq })
}

func (t *tx) dropInputs(s *session, drop func(store.Input) bool) {
	var seqs []uint64
	for _, input := range s.inbox {
		if drop(input) {
			seqs = append(seqs, input.Seq)
		}
	}
	if len(seqs) > 0 {
		s.inbox = slices.DeleteFunc(s.inbox, drop)
		t.queue(`delete from inbox where session = $1 and seq = any($2)`, s.ID, seqs)
	}
}

// withdraw changes an inbox as an interrupt orders.
func (t *tx) withdraw(s *session, order store.Interrupt) {
	stopped, gone := order.Withdraws(s.inbox)
	t.dropInputs(s, func(input store.Input) bool { return indexOf(gone, input.Seq) >= 0 })
	for _, input := range stopped {
		s.inbox[indexOf(s.inbox, input.Seq)] = input
		t.saveInput(input)
	}
}
