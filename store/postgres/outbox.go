package postgres

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"magpie/store"
)

const letterColumns = `seq, data, due, reached`

func rowToLetter(row pgx.CollectableRow) (letter store.Letter, err error) {
	var due int64
	err = row.Scan(&letter.Seq, &decoded{&letter}, &due, &letter.Reached)
	if due == 0 {
		letter.NotBefore = time.Time{}
	}
	return letter, err
}

// saveLetter adds a letter, as its address's first if there is none before it.
func (b *batch) saveLetter(letter store.Letter) {
	b.queue(`insert into outbox values ($1, $2, $3, not exists (select from outbox where address = $1 and seq < $2), $4, $5, $6, $7)`,
		letter.To.Key(), letter.Seq, letter.To.Channel, letter.Held, micros(letter.NotBefore), letter.Reached, b.encode(letter))
}

func (t *tx) addLetter(letter store.Letter) {
	t.touch(store.LetterDue)
	t.reach(letter.To)
	letter.Seq = t.number()
	letter.Created = time.Now()
	t.saveLetter(letter)
}

// isFirst picks the first letter of the address $1.
const isFirst = `address = $1 and seq = (select min(seq) from outbox where address = $1)`

func (t *tx) reach(to store.Address) {
	t.queue(`update outbox set reached = reached + 1, due = case when held or due > $2 then 0 else due end where `+isFirst,
		to.Key(), micros(time.Now().Add(store.FarOff))).Exec(t.touchIfLetter)
}

func (t *tx) touchIfLetter(tag pgconn.CommandTag) error {
	if tag.RowsAffected() > 0 {
		t.touch(store.LetterDue)
	}
	return nil
}

// Due implements store.Store. Under a role that is lost, it has no letters.
func (db *DB) Due(ctx context.Context, channel string, limit int, busy []string) (letters []store.Letter, next time.Time, err error) {
	var leader int64
	role := db.termOf(ctx)
	if role != nil {
		leader = role.node.id
	}
	letters, err = list(ctx, db, rowToLetter, `select `+letterColumns+` from outbox where first and channel = $1 and address <> all($2)
		and ($4::bigint = 0 or exists (select from nodes where id = $4 and expires > clock_timestamp()))
		order by due, seq limit $3`, channel, byteas(busy), oneMore(limit), leader)
	if role != nil && (role.over.Load() || !role.node.alive()) {
		return nil, time.Time{}, nil
	}
	letters, next = dueOf(letters, micros(time.Now()), limit, func(letter store.Letter) time.Time { return letter.NotBefore })
	return letters, next, err
}

// Settle implements store.Store.
func (db *DB) Settle(ctx context.Context, outcome store.Outcome) error {
	address := outcome.Letter.To.Key()
	var reached []int
	w := &write{addresses: []string{address}}
	w.read = func(t *tx) {
		collect(t.queue(`select reached from outbox where address = $1 and seq = $2 and first`, address, outcome.Letter.Seq), &reached, pgx.RowTo[int])
	}
	w.decide = func(t *tx) error {
		if len(reached) == 0 {
			return store.ErrConflict
		}
		letter := outcome.Letter
		t.queue(`delete from outbox where address = $1 and seq = any($2)`, address, append([]uint64{letter.Seq}, outcome.Absorbed...))
		switch {
		case outcome.Finished:
		case outcome.Requeue:
			letter.Seq, letter.NotBefore = t.number(), time.Time{}
			t.saveLetter(letter)
		default:
			if letter.Held && letter.Reached != reached[0] {
				letter.NotBefore = time.Time{}
			}
			letter.Reached = reached[0]
			t.saveLetter(letter)
		}
		t.queue(`update outbox set first = true where `+isFirst, address).Exec(t.touchIfLetter)
		return t.apply(outcome.Effects)
	}
	return db.write(ctx, w.cover(outcome.Effects))
}

// Outbox implements store.Store.
func (db *DB) Outbox(ctx context.Context, to store.Address) ([]store.Letter, error) {
	return list(ctx, db, rowToLetter, `select `+letterColumns+` from outbox where address = $1 order by seq`, to.Key())
}
