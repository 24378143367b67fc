package postgres

import (
	"context"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"magpie/store"
)

func rowToEarlier(row pgx.CollectableRow) (c store.EarlierItem, err error) {
	err = row.Scan((*text)(&c.Session), &decoded{&c.History})
	return c, err
}

func rowToEntry(row pgx.CollectableRow) (e store.EntryItem, err error) {
	err = row.Scan((*text)(&e.Session), &e.Conversation, &e.Position, &decoded{&e.Entry})
	return e, err
}

func (b *batch) saveEarlier(c store.EarlierItem) {
	b.queue(`insert into earlier values ($1, $2, $3, $4)`, c.Session, c.Number, c.Updated.UnixMicro(), b.encode(c.History))
}

func (b *batch) saveEntry(e store.EntryItem) {
	b.queue(`insert into journal values ($1, $2, $3, $4, $5)`, e.Session, e.Conversation, e.Position, e.At.UnixMicro(), b.encode(e.Entry))
}

func (t *tx) openConversation(s *session, number int) error {
	if number == 0 || number == s.Current.Number || number == store.NewConversation && s.Current.Length == 0 {
		return nil
	}
	if s.Current.Length > 0 {
		s.earlier[s.Current.Number] = s.Current
		t.saveEarlier(store.EarlierItem{Session: s.ID, History: s.Current})
	}
	if number == store.NewConversation {
		s.Last++
		s.Current = store.History{Conversation: store.Conversation{Number: s.Last}}
		return nil
	}
	var found bool
	s.Current, found = s.earlier[number]
	if !found {
		return store.ErrConflict
	}
	t.dropEarlier(s, number)
	return nil
}

func (t *tx) dropEarlier(s *session, number int) {
	delete(s.earlier, number)
	t.queue(`delete from earlier where session = $1 and number = $2`, s.ID, number)
}

func (t *tx) deleteConversation(order store.Deletion) {
	if s := t.sessions[order.Session]; s.earlier[order.Conversation].Number != 0 {
		t.dropEarlier(s, order.Conversation)
		t.queue(`delete from journal where session = $1 and conversation = $2`, s.ID, order.Conversation)
	}
}

// Journal implements store.Store.
func (db *DB) Journal(ctx context.Context, id store.SessionID) ([]store.Entry, error) {
	return list(ctx, db, rowToJSON[store.Entry], `select data from journal where session = $1
		and conversation = (select conversation from sessions where id = $1)
		and position >= (select trimmed from sessions where id = $1) order by position`, id)
}

// Transcript implements store.Store.
func (db *DB) Transcript(ctx context.Context, id store.SessionID, conversation, before, limit int) (entries []store.Entry, first int, err error) {
	found, err := list(ctx, db, rowToEntry, `select session, conversation, position, data from journal
		where session = $1 and conversation = $2 and position < $3 order by position desc limit $4`, id, conversation, before, max(0, limit))
	for _, e := range found {
		entries, first = append(entries, e.Entry), e.Position
	}
	slices.Reverse(entries)
	return entries, first, err
}

// Conversations implements store.Store.
func (db *DB) Conversations(ctx context.Context, id store.SessionID) (all []store.Conversation, err error) {
	found, err := list(ctx, db, func(row pgx.CollectableRow) (c store.History, err error) {
		var s store.SessionItem
		var current bool
		// A row is a session or a conversation, and leaves the other empty.
		err = row.Scan(&current, &decoded{&c}, &decoded{&s})
		if current {
			c = s.Current
		}
		c.Current = current
		return c, err
	}, `select false, data, '{}'::bytea from earlier where session = $1 union all select true, '{}', data from sessions where id = $1`, id)
	for _, c := range found {
		if c.Length > 0 {
			all = append(all, c.Conversation)
		}
	}
	slices.SortFunc(all, func(a, b store.Conversation) int { return a.Number - b.Number })
	return all, err
}

// Prune implements store.Store.
func (db *DB) Prune(ctx context.Context, id store.SessionID, before time.Time) error {
	// Looking first spares a commit for the many sessions that have nothing so old.
	old, err := list(ctx, db, pgx.RowTo[bool], `select true from earlier where session = $1 and updated < $2
		union all select true from sessions s, journal j where s.id = $1 and j.session = $1 and at < $2
		and (j.conversation <> s.conversation or position < trimmed) limit 1`, id, before.UnixMicro())
	if err != nil || len(old) == 0 {
		return err
	}
	ids := []store.SessionID{id}
	return db.write(ctx, &write{sessions: ids, histories: slices.Clone(ids), decide: func(t *tx) error {
		s := t.sessions[id]
		s.earlier[s.Current.Number] = s.Current
		for number, c := range s.earlier {
			if number != s.Current.Number && c.Updated.Before(before) {
				t.deleteConversation(store.Deletion{Session: id, Conversation: number})
			} else if c.From > 0 {
				t.queue(`delete from journal where session = $1 and conversation = $2 and position <
					least($3, (select min(position) from journal where session = $1 and conversation = $2 and at >= $4))`, id, number, c.From, before.UnixMicro())
			}
		}
		return nil
	}})
}
