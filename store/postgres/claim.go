package postgres

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"magpie/store"
)

// lockedPause is when to look again for a due session that another transaction had locked.
const lockedPause = 20 * time.Millisecond

// Claim implements store.Store.
func (db *DB) Claim(ctx context.Context, channel string, limit int) (claimed []store.Session, next time.Time, err error) {
	var first *int64
	look := func(b *batch) {
		scan(b.queue(`select min(due) from sessions where due is not null and ($1::bytea = '' or channel = $1)`, channel), &first)
	}
	// Looking first spares a commit when there is nothing to take.
	if err := db.run(ctx, look); err != nil || first == nil {
		return nil, time.Time{}, err
	}
	if *first > micros(time.Now()) || limit <= 0 {
		return nil, time.UnixMicro(*first), nil
	}
	var taken []*session
	w := &write{node: db.node.Load()}
	w.read = func(t *tx) {
		collect(t.queue(`with free as materialized (
				select id, due, place from sessions where due <= $2 and ($1::bytea = '' or channel = $1)
				order by due, place limit $3 for update skip locked
			), taken as (
				update sessions s set node = $4, token = nextval('numbers'), due = null, place = 0 from free where s.id = free.id
				returning s.*, free.due as was_due, free.place as had_place
			) select `+sessionColumns+` from taken order by was_due, had_place`, channel, micros(time.Now()), limit, w.node.id), &taken, rowToSession)
		look(&t.batch)
	}
	w.decide = func(*tx) error {
		claimed = nil
		for _, s := range taken {
			claimed = append(claimed, s.public())
		}
		return nil
	}
	if err := db.write(ctx, w); errors.Is(err, store.ErrLeaseLost) {
		return nil, time.Time{}, nil // joining again wakes the caller
	} else if err != nil {
		if w.doubt.Receipt != 0 {
			w.node.lapse() // or it might hold sessions that nobody runs
		}
		return nil, time.Time{}, err
	}
	if first == nil {
		return claimed, time.Time{}, nil
	}
	next = time.UnixMicro(*first)
	if len(claimed) < limit && next.Before(time.Now()) {
		next = time.Now().Add(lockedPause)
	}
	return claimed, next, nil
}

// Commit implements store.Store.
func (db *DB) Commit(ctx context.Context, lease store.Lease, step store.Step) error {
	w := &write{node: db.node.Load(), sessions: append(step.Turn.Orphans(nil), lease.Session)}
	w.decide = func(t *tx) error {
		switch s := t.sessions[lease.Session]; {
		case s.node != w.node.id || s.token != lease.Token:
			return store.ErrLeaseLost
		case step.Release:
			t.release(s)
		default:
			t.advance(s, step)
		}
		return t.apply(step.Effects)
	}
	return db.write(ctx, w.cover(step.Effects))
}

// Renew implements store.Store. The heartbeat extends leases, so this only looks. Once the node has ended it needs no database.
func (db *DB) Renew(ctx context.Context, leases []store.Lease) (lost []store.Lease, err error) {
	n, held := db.node.Load(), map[store.Lease]bool{}
	if len(leases) > 0 && n.alive() {
		var all []store.Lease
		all, err = list(ctx, db, func(row pgx.CollectableRow) (lease store.Lease, err error) {
			err = row.Scan((*text)(&lease.Session), &lease.Token)
			return lease, err
		}, `select id, token from sessions where node = $1`, n.id)
		for _, lease := range all {
			held[lease] = true
		}
	}
	if !n.alive() {
		return slices.Clone(leases), nil
	}
	for _, lease := range leases {
		if err == nil && !held[lease] {
			lost = append(lost, lease)
		}
	}
	return lost, err
}
