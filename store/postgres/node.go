package postgres

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"golang.org/x/time/rate"

	"magpie/internal/backoff"
	"magpie/store"
	"magpie/store/internal/rules"
)

// beat is the time between renewals of the lease. A node gives up this much sooner than others may take over from it.
func (db *DB) beat() time.Duration { return db.lease / 7 }

// attemptTimeout bounds an attempt that will be repeated, such as a renewal.
func (db *DB) attemptTimeout() time.Duration { return min(max(db.lease/3, 2*time.Second), callTimeout) }

// node is a daemon's membership of the cluster. Once it has ended, the daemon joins again as a new node.
type node struct {
	id   int64
	life context.Context
	stop context.CancelCauseFunc

	mu           sync.Mutex
	deadline     time.Time // by this process's monotonic clock
	timer        *time.Timer
	healthySince time.Time // since when no renewal has failed, or zero
}

var errLapsed = errors.New("the lease was not renewed in time")

func (n *node) end()         { n.stop(nil) }
func (n *node) lapse()       { n.stop(errLapsed) }
func (n *node) lapsed() bool { return errors.Is(context.Cause(n.life), errLapsed) }

// alive looks at the clock itself, as a process that wakes from a stall may get here before its timers fire.
func (n *node) alive() bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	if time.Now().After(n.deadline) {
		n.lapse()
	}
	return n.life.Err() == nil
}

// renewed moves the deadline. The zero time means that the renewal has failed.
func (n *node) renewed(deadline time.Time) {
	alive := n.alive()
	n.mu.Lock()
	defer n.mu.Unlock()
	if !alive || deadline.IsZero() {
		n.healthySince = time.Time{}
		return
	}
	if n.healthySince.IsZero() {
		n.healthySince = time.Now()
	}
	n.deadline = deadline
	n.timer.Reset(time.Until(deadline))
}

// healthyFor reports whether the node has been in touch with the database for that long.
func (n *node) healthyFor(d time.Duration) bool {
	alive := n.alive()
	n.mu.Lock()
	defer n.mu.Unlock()
	return alive && !n.healthySince.IsZero() && time.Since(n.healthySince) >= d
}

// join makes a new node the daemon's.
func (db *DB) join(ctx context.Context) error {
	n := &node{id: newID(), deadline: time.Now().Add(db.lease - db.beat()), healthySince: time.Now()}
	var joined []int64
	err := db.runOwn(ctx, func(b *batch) {
		collect(b.queue(`insert into nodes select $1, current_setting('application_name'), clock_timestamp() + $2, $4
			where pg_try_advisory_xact_lock_shared($3, 0) returning id`, n.id, db.lease, loadLock, format), &joined, pgx.RowTo[int64])
	})
	if err != nil {
		return err
	}
	if len(joined) == 0 {
		return errors.New("a store is being copied into it: start again when that is done")
	}
	n.life, n.stop = context.WithCancelCause(context.Background())
	n.timer = time.AfterFunc(time.Until(n.deadline), n.lapse)
	context.AfterFunc(n.life, func() {
		n.timer.Stop()
		db.watchers.Signal(store.LeaseLost)
	})
	db.node.Store(n)
	db.watchers.Signal(store.EveryTopic)
	return nil
}

// heartbeat renews the daemon's node until it closes, and replaces one that has ended.
func (db *DB) heartbeat() {
	for db.life.Err() == nil {
		n := db.node.Load()
		var err error
		for wait := db.beat(); db.pause(n, wait); {
			wait, err = db.beat(), db.renew(n)
			if err != nil {
				wait /= 4
			}
		}
		if db.life.Err() != nil {
			return
		}
		db.log.Warn("this daemon has lost its lease on the store, and has stopped its work until it joins again", "error", explain(cmp.Or(err, errLapsed)))
		db.rejoin(n)
	}
}

// rejoin tries until it has succeeded or the daemon closes.
func (db *DB) rejoin(old *node) {
	db.pool.Reset()
	db.control.Reset()
	hourly := rate.Sometimes{Interval: time.Hour}
	for {
		err := db.retire(db.life, old.id, false) // it was no turn's fault, so no crash is counted
		if err == nil {
			err = db.join(db.life)
		}
		if err == nil {
			db.log.Info("this daemon has joined the store again")
			return
		}
		if !backoff.Sleep(db.life, db.beat()/4) {
			return
		}
		hourly.Do(func() { db.log.Error("this daemon cannot join the store, and will try again", "error", explain(err)) })
	}
}

// pause waits for a time, and reports false if the node ends or the daemon closes.
func (db *DB) pause(n *node, d time.Duration) bool {
	select {
	case <-db.life.Done():
	case <-n.life.Done():
	case <-time.After(d):
	}
	return db.life.Err() == nil && n.alive()
}

func (db *DB) renew(n *node) error {
	deadline := time.Now().Add(db.lease - db.beat())
	var renewed []int64
	err := db.runOwn(db.life, func(b *batch) {
		collect(b.queue(`update nodes set expires = clock_timestamp() + $2 where id = $1 and expires > clock_timestamp() returning id`, n.id, db.lease), &renewed, pgx.RowTo[int64])
	})
	if err != nil {
		deadline = time.Time{}
	} else if len(renewed) == 0 {
		n.lapse()
	}
	n.renewed(deadline)
	return err
}

// reap retires the nodes whose leases have run out. After an outage that is all of them,
// so it first gives those that are still running time to retire themselves, which counts no crash.
func (db *DB) reap() error {
	n := db.node.Load()
	var dead []int64
	err := db.runOwn(db.life, func(b *batch) {
		collect(b.queue(`select id from nodes where expires <= clock_timestamp()`), &dead, pgx.RowTo[int64])
	})
	if err != nil || !n.healthyFor(db.lease/2) {
		return err
	}
	for _, id := range dead {
		if err := db.retire(db.life, id, true); err != nil {
			return err
		}
		db.log.Warn("another daemon has stopped answering, and its work is taken over")
	}
	return nil
}

// retire ends a node for good, and frees its sessions, roles and holds. Those of one that has crashed are charged.
func (db *DB) retire(ctx context.Context, id int64, crashed bool) error {
	var held []store.SessionID
	err := db.runOwn(ctx, func(b *batch) {
		// The server's own timeout misses a transaction that has stalled in the middle of a batch.
		// Any dead node's may hold the locks that are needed here.
		b.queue(`select count(pg_terminate_backend(pid)) from pg_stat_activity a, nodes n where (n.id = $1 or n.expires <= clock_timestamp())
			and a.application_name = n.name and a.xact_start < n.expires and pid <> pg_backend_pid()`, id)
		b.queue(`select pg_advisory_xact_lock($1)`, id)
		b.queue(`update nodes set expires = least(expires, clock_timestamp()) where id = $1`, id)
		collect(b.queue(`select id from sessions where node = $1 order by token`, id), &held, rowToName[store.SessionID])
	})
	if err != nil {
		return err
	}
	var lost []store.Charge
	w := &write{receipt: new(int64)}
	w.read = func(t *tx) {
		collect(t.queue(`delete from holds where node = $1 returning coalesce(lost, '{}')`, id), &lost, rowToJSON[store.Charge])
	}
	w.decide = func(t *tx) {
		if crashed {
			rules.ChargeLost(t, slices.Values(lost))
		}
		for _, session := range held {
			if s := *t.session(session); s.node == id {
				rules.Reclaim(t, s.Session, crashed)
			}
		}
		t.queue(`delete from nodes where id = $1`, id)
		t.Signal(store.EveryTopic) // it may have died between a commit and its notification
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	conn, err := db.control.Acquire(ctx)
	if err != nil {
		return err
	}
	defer conn.Release()
	return db.transact(ctx, conn.Conn(), w)
}

// Others counts the other processes that have the store open.
func (db *DB) Others(ctx context.Context) (count int, err error) {
	err = db.run(ctx, func(b *batch) { db.countOthers(b, &count) })
	return count, err
}

func (db *DB) countOthers(b *batch, count *int) {
	scan(b.queue(`select count(*) from nodes where name <> convert_from($1, 'UTF8') and expires > clock_timestamp()`, db.name), count)
}

const (
	// expiredPerSweep is how many rows of a table one statement deletes. A sweep that finds as many is repeated at the next beat.
	expiredPerSweep = 4096
	// keepReceipts is how long the receipts of a daemon that died are kept. After a longer outage a write could be made twice.
	keepReceipts = 30 * 24 * time.Hour
)

// maintain retires dead nodes and deletes expired rows, until the daemon closes.
func (db *DB) maintain() {
	hourly := rate.Sometimes{Interval: time.Hour}
	for swept := time.Now(); backoff.Sleep(db.life, db.beat()); {
		err := errors.Join(db.reap(), db.deleteUnneeded(db.life))
		if err == nil && time.Since(swept) > db.lease {
			var more bool
			more, err = db.sweep()
			if !more {
				swept = time.Now()
			}
		}
		if err != nil && db.life.Err() == nil && db.node.Load().healthyFor(db.lease) {
			hourly.Do(func() { db.log.Warn("the store cannot be tidied", "error", explain(err)) })
		}
	}
}

// deleteUnneeded deletes the receipts and holds that this daemon no longer needs.
func (db *DB) deleteUnneeded(ctx context.Context) error {
	db.mu.Lock()
	receipts, orphanHolds := db.receipts, db.orphanHolds
	db.receipts, db.orphanHolds = nil, nil
	db.mu.Unlock()
	if len(receipts)+len(orphanHolds) == 0 {
		return nil
	}
	err := db.runOwn(ctx, func(b *batch) {
		b.queue(`with stray as (delete from holds where id = any($2)) delete from receipts where id = any($1)`, receipts, byteas(orphanHolds))
	})
	if err != nil {
		db.mu.Lock()
		defer db.mu.Unlock()
		db.receipts = append(db.receipts, receipts...)
		db.orphanHolds = append(db.orphanHolds, orphanHolds...)
	}
	return err
}

// sweep deletes what has expired by both this daemon's clock and the database's, and reports whether there may be more.
func (db *DB) sweep() (more bool, err error) {
	err = db.runOwn(db.life, func(b *batch) {
		for _, table := range []string{"records", "shares"} {
			b.queue(`delete from `+table+` where ctid = any(array(select ctid from `+table+`
				where expires <= least($1, (extract(epoch from now()) * 1e6)::bigint) order by expires limit $2 for update skip locked))`,
				rules.Micros(time.Now()), expiredPerSweep).Exec(func(tag pgconn.CommandTag) error {
				more = more || tag.RowsAffected() == expiredPerSweep
				return nil
			})
		}
		b.queue(`delete from receipts where made < now() - $1::interval`, keepReceipts)
	})
	return more, err
}
