package postgres

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"

	"magpie/store"
	"magpie/store/internal/rules"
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
	if *first > rules.Micros(time.Now()) || limit <= 0 {
		return nil, time.UnixMicro(*first), nil
	}
	var taken []session
	w := &write{node: db.node.Load()}
	w.read = func(t *tx) {
		collect(t.queue(`with free as materialized (
				select id, due, place from sessions where due <= $2 and ($1::bytea = '' or channel = $1)
				order by due, place limit $3 for update skip locked
			), taken as (
				update sessions s set node = $4, token = nextval('numbers'), due = null, place = 0 from free where s.id = free.id
				returning s.*, free.due as was_due, free.place as had_place
			) select `+sessionColumns+` from taken order by was_due, had_place`, channel, rules.Micros(time.Now()), limit, w.node.id), &taken, rowToSession)
		look(&t.batch)
	}
	w.decide = func(*tx) {
		claimed = nil
		for _, s := range taken {
			claimed = append(claimed, s.Public())
		}
	}
	if err := db.write(ctx, w); errors.Is(err, store.ErrLeaseLost) {
		return nil, time.Time{}, nil // joining again wakes the caller
	} else if err != nil {
		if *w.receipt != 0 {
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
	w := &write{node: db.node.Load()}
	w.decide = func(t *tx) {
		if t.session(lease.Session).node != w.node.id {
			t.Fail(store.ErrLeaseLost)
		}
		rules.Commit(t, lease, step)
	}
	return db.write(ctx, w)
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

// term is one period in which a daemon has a role. The context of the role's work carries it.
type term struct {
	node *node
	over atomic.Bool
}

type termKey struct{ db *DB }

// termOf returns nil for work that belongs to no role.
func (db *DB) termOf(ctx context.Context) *term {
	role, _ := ctx.Value(termKey{db}).(*term)
	return role
}

// Lead implements store.Store. A role passes on as soon as its work has returned.
func (db *DB) Lead(ctx context.Context, role string, work func(context.Context)) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(db.life, cancel)()
	freed := db.Watch(ctx, roleFreed)
	ticket := newID()
	for ctx.Err() == nil {
		if n := db.node.Load(); n.alive() && db.serve(ctx, n, role, ticket, work) {
			return
		}
		select {
		case <-ctx.Done():
		case <-freed:
		case <-time.After(db.lease):
		}
	}
}

// serve runs work if the role is free, and reports whether that has returned with the role still held.
func (db *DB) serve(ctx context.Context, n *node, role string, ticket int64, work func(context.Context)) bool {
	var won bool
	err := db.run(ctx, func(b *batch) {
		b.queue(`insert into roles select $1, id, $3 from nodes where id = $2 on conflict do nothing`, role, n.id, ticket)
		scan(b.queue(`select exists (select from roles where name = $1 and node = $2 and ticket = $3)`, role, n.id, ticket), &won)
	})
	if err == nil && !won {
		return false
	}
	defer db.resign(n, role, ticket) // also after an error, which may hide a win
	if err != nil || !n.alive() {
		return false
	}
	held := &term{node: n}
	defer held.over.Store(true)
	ctx, cancel := context.WithCancelCause(context.WithValue(ctx, termKey{db}, held))
	defer cancel(nil)
	defer context.AfterFunc(n.life, func() { cancel(store.ErrLeaseLost) })()
	work(ctx)
	return n.alive()
}

// resign frees a role. If that fails it ends the node, which would otherwise keep the role.
func (db *DB) resign(n *node, role string, ticket int64) {
	if !n.alive() {
		return
	}
	err := db.run(context.Background(), func(b *batch) { b.queue(`delete from roles where name = $1 and ticket = $2`, role, ticket) })
	if err == nil {
		db.publish(roleFreed)
	} else if db.life.Err() == nil {
		n.lapse()
	}
}
