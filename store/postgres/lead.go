package postgres

import (
	"context"
	"sync/atomic"
	"time"

	"magpie/store"
)

// term is one stretch of having a role. It travels in the context of the role's work.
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

// resign frees a role or, failing that, ends the node that would keep it.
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
