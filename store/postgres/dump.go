package postgres

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"magpie/store"
	"magpie/store/internal/rules"
)

// itemsPerTrip bounds the memory of a dump or a load.
const itemsPerTrip = 512

// bulk runs do on a connection of its own. It may take any time, but each of its batches has a timeout.
func (db *DB) bulk(ctx context.Context, purpose string, do func(send func(*batch) error) error) error {
	conn, closeConn, err := db.connect(ctx, purpose)
	if err != nil {
		return explain(err)
	}
	defer closeConn()
	return do(func(b *batch) error {
		ctx, cancel := context.WithTimeout(ctx, callTimeout)
		defer cancel()
		return explain(db.send(ctx, conn, b))
	})
}

// Dump implements store.Store.
func (db *DB) Dump(ctx context.Context, emit func(store.Item) error) error {
	parts := []struct {
		query string
		read  pgx.RowToFunc[store.Item]
	}{
		{`select ` + sessionColumns + ` from sessions order by id`,
			asItem(rowToSession, func(s *session) store.Item { return store.Item{Session: s.Item()} })},
		{`select session, data from earlier order by session, number`,
			asItem(rowToEarlier, func(c *store.EarlierItem) store.Item { return store.Item{Earlier: c} })},
		{`select session, conversation, position, data from journal order by 1, 2, 3`,
			asItem(rowToEntry, func(e *store.EntryItem) store.Item { return store.Item{Entry: e} })},
		{`select session, seq, data from inbox order by 1, 2`,
			asItem(rowToInput, func(input *store.Input) store.Item { return store.Item{Input: input} })},
		{`select ` + outboxColumns + ` from outbox order by address, seq`,
			asItem(rowToOutgoing, func(message *store.Outgoing) store.Item { return store.Item{Message: message} })},
		{`select data from jobs order by id`,
			asItem(rowToJSON[store.Task], func(task *store.Task) store.Item { return store.Item{Task: task} })},
		{`(select * from records order by 1, 2, 3) union all (select * from tallies order by 1, 2, 3) order by 1, 2, 3`,
			asItem(rowToRecord, func(record *store.Record) store.Item { return store.Item{Record: record} })},
	}
	return db.bulk(ctx, "dump", func(send func(*batch) error) error {
		b := new(batch)
		b.queue(`begin isolation level repeatable read read only`)
		for i, part := range parts {
			b.queue(fmt.Sprintf(`declare part%d no scroll cursor for %s`, i, part.query))
		}
		if err := send(b); err != nil {
			return err
		}
		for i := 0; i < len(parts); {
			var items []store.Item
			collect(b.queue(fmt.Sprintf(`fetch %d from part%d`, itemsPerTrip, i)), &items, parts[i].read)
			if err := send(b); err != nil {
				return err
			}
			for _, item := range items {
				if item.Record != nil && item.Record.Expired() {
					continue
				}
				if err := emit(item); err != nil {
					return err
				}
			}
			if len(items) < itemsPerTrip {
				i++
			}
		}
		return nil
	})
}

func asItem[T any](read pgx.RowToFunc[T], wrap func(*T) store.Item) pgx.RowToFunc[store.Item] {
	return func(row pgx.CollectableRow) (store.Item, error) {
		value, err := read(row)
		return wrap(&value), err
	}
}

// Load implements store.Store. It is one transaction, during which no daemon can join.
func (db *DB) Load(ctx context.Context, dump store.Dump) error {
	return db.bulk(ctx, "load", func(send func(*batch) error) error {
		var (
			others int
			used   bool
			t      = newTx(map[key]bool{})
		)
		t.queue(`begin`)
		t.queue(`select pg_advisory_xact_lock($1, 0)`, loadLock)
		db.countOthers(&t.batch, &others)
		scan(t.queue(`select exists (select from sessions) or exists (select from inbox) or exists (select from outbox)
			or exists (select from jobs) or exists (select from shares) or exists (select from records where `+unexpired+`)`, rules.Micros(time.Now())), &used)
		if err := send(&t.batch); err != nil {
			return err
		}
		if used {
			return store.ErrNotEmpty
		}
		if others > 0 {
			return errors.New("the store to fill is in use by another Magpie: stop all its daemons first")
		}
		err := dump(ctx, func(item store.Item) error {
			if item.Record != nil && item.Record.Kind == string(store.Tallies) {
				t.saveTally(*item.Record)
			} else {
				rules.Load(t, item)
			}
			if t.queued.Len() < itemsPerTrip {
				return nil
			}
			defer func() { t = newTx(map[key]bool{}) }() // the old one remembers what it has written
			return send(&t.batch)
		})
		if err != nil {
			return err
		}
		t.queue(`select setval('numbers', greatest(nextval('numbers'),
			(select max(place) from sessions), (select max(seq) from inbox), (select max(seq) from outbox)))`)
		t.queue(`commit`)
		defer db.publish(store.EveryTopic)
		return send(&t.batch)
	})
}
