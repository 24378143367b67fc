package postgres

import (
	"context"
	"errors"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"golang.org/x/time/rate"

	"magpie/store"
)

const (
	// expiredPerSweep is how many rows of a table one statement deletes. A sweep that finds as many is repeated at the next beat.
	expiredPerSweep = 4096
	// keepReceipts is how long the receipts of a daemon that died are kept, and so the longest outage that leaves no doubt.
	keepReceipts = 30 * 24 * time.Hour
)

// upkeep retires dead nodes and deletes what is over, until the daemon closes.
func (db *DB) upkeep() {
	hourly := rate.Sometimes{Interval: time.Hour}
	for swept := time.Now(); store.Sleep(db.life, db.beat()); {
		err := errors.Join(db.reap(), db.forget(db.life))
		if err == nil && time.Since(swept) > db.lease {
			var more bool
			more, err = db.sweep()
			if !more {
				swept = time.Now()
			}
		}
		if err != nil && db.life.Err() == nil && db.node.Load().steadyFor(db.lease) {
			hourly.Do(func() { db.log.Warn("the store cannot be tidied", "error", explain(err)) })
		}
	}
}

// forget deletes this daemon's spent receipts and stray holds.
func (db *DB) forget(ctx context.Context) error {
	db.mu.Lock()
	receipts, strays := db.receipts, db.strays
	db.receipts, db.strays = nil, nil
	db.mu.Unlock()
	if len(receipts)+len(strays) == 0 {
		return nil
	}
	err := db.runOwn(ctx, func(b *batch) {
		b.queue(`with stray as (delete from holds where id = any($2)) delete from receipts where id = any($1)`, receipts, byteas(strays))
	})
	if err != nil {
		db.mu.Lock()
		defer db.mu.Unlock()
		db.receipts = append(db.receipts, receipts...)
		db.strays = append(db.strays, strays...)
	}
	return err
}

// sweep deletes what has expired by both this daemon's clock and the database's, and reports whether there may be more.
func (db *DB) sweep() (more bool, err error) {
	err = db.runOwn(db.life, func(b *batch) {
		for _, table := range []string{"records", "shares"} {
			b.queue(`delete from `+table+` where ctid = any(array(select ctid from `+table+`
				where expires <= least($1, (extract(epoch from now()) * 1e6)::bigint) order by expires limit $2 for update skip locked))`,
				micros(time.Now()), expiredPerSweep).Exec(func(tag pgconn.CommandTag) error {
				more = more || tag.RowsAffected() == expiredPerSweep
				return nil
			})
		}
		b.queue(`delete from receipts where made < now() - $1::interval`, keepReceipts)
	})
	return more, err
}

// Backlog implements store.Store.
func (db *DB) Backlog(ctx context.Context) (count store.Backlog, err error) {
	err = db.run(ctx, func(b *batch) {
		scan(b.queue(`select (select count(*) from sessions where due <= $1), (select count(*) from sessions where node is not null),
			(select count(*) from outbox), (select count(*) from jobs)`, micros(time.Now())), &count.Waiting, &count.Running, &count.Letters, &count.Jobs)
	})
	return count, err
}
