package postgres

import (
	"context"
	"strconv"

	"magpie/internal/backoff"
	"magpie/store"
)

// roleFreed is signalled when a daemon gives up a role.
const roleFreed store.Topic = 1 << 31

// Watch implements store.Store. It also signals once in each lease, in case a notification was lost.
func (db *DB) Watch(ctx context.Context, topic store.Topic) <-chan struct{} {
	return db.watchers.Watch(ctx, topic)
}

// publish wakes every daemon's watchers. This daemon's are woken no sooner than the others', so that work spreads among them.
//
// NOTIFY is sent apart from the commit, for many at once: a transaction that
// notifies holds a lock on the whole server until it is on disk, so commits would go one by one.
func (db *DB) publish(topics store.Topic) {
	if topics != 0 {
		db.pending.Or(uint32(topics))
		store.Nudge(db.published)
	}
}

// notifyLoop sends what publish has collected. While it cannot, it wakes this daemon's watchers itself.
func (db *DB) notifyLoop() {
	for {
		select {
		case <-db.life.Done():
			return
		case <-db.published:
		}
		for db.notify(db.life) != nil && backoff.Sleep(db.life, db.beat()/4) {
			db.watchers.Signal(store.Topic(db.pending.Load()))
		}
	}
}

func (db *DB) notify(ctx context.Context) error {
	topics := db.pending.Swap(0)
	if topics == 0 {
		return nil
	}
	err := db.runOwn(ctx, func(b *batch) { b.queue(`select pg_notify('magpie', $1::bigint::text)`, topics) })
	if err != nil {
		db.pending.Or(topics)
	}
	return err
}

// listen passes notifications on to the watchers. While it cannot, it wakes them at each beat.
func (db *DB) listen() {
	for db.listenOnce(); backoff.Sleep(db.life, db.beat()); db.listenOnce() {
		db.watchers.Signal(store.EveryTopic)
	}
}

// listenOnce returns when its connection fails.
func (db *DB) listenOnce() {
	conn, closeConn, err := db.connect(db.life, "listener")
	if err != nil {
		return
	}
	defer closeConn()
	for db.life.Err() == nil {
		// Listening again shows that the connection still works.
		ctx, cancel := context.WithTimeout(db.life, db.attemptTimeout())
		_, err := conn.Exec(ctx, `listen magpie`)
		cancel()
		if err != nil {
			return
		}
		db.watchers.Signal(store.EveryTopic)
		ctx, cancel = context.WithTimeout(db.life, db.lease)
		for notification, err := conn.WaitForNotification(ctx); err == nil; notification, err = conn.WaitForNotification(ctx) {
			topics, _ := strconv.ParseUint(notification.Payload, 10, 32) // what is not ours wakes nobody
			db.watchers.Signal(store.Topic(topics))
		}
		cancel()
	}
}
