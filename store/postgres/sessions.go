package postgres

import (
	"context"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"magpie/store"
	"magpie/store/internal/rules"
)

// session is a row of sessions, with what a transaction has read beside it.
type session struct {
	rules.Session
	node    int64 // that holds it, or 0
	inbox   []store.Input
	earlier []store.History
}

const sessionColumns = `id, coalesce(node, 0), token, coalesce(due, 0), place, data`

func rowToSession(row pgx.CollectableRow) (s session, err error) {
	err = row.Scan((*text)(&s.ID), &s.node, &s.Token, &s.Due, &s.Place, &decoded{&s.SessionItem})
	return s, err
}

func rowToInput(row pgx.CollectableRow) (input store.Input, err error) {
	err = row.Scan((*text)(&input.Session), &input.Seq, &decoded{&input})
	return input, err
}

func rowToEarlier(row pgx.CollectableRow) (c store.EarlierItem, err error) {
	err = row.Scan((*text)(&c.Session), &decoded{&c.History})
	return c, err
}

func rowToEntry(row pgx.CollectableRow) (e store.EntryItem, err error) {
	err = row.Scan((*text)(&e.Session), &e.Conversation, &e.Position, &decoded{&e.Entry})
	return e, err
}

// readSessions also locks the rows, which keeps Claim off them.
func (t *tx) readSessions() {
	if ids := byteas(t.names(sessionsTable)); len(ids) > 0 {
		forEach(t.queue(`select `+sessionColumns+` from sessions where id = any($1) for update`, ids), rowToSession,
			func(s session) { t.sessions[s.ID] = &s })
		forEach(t.queue(`select session, seq, data from inbox where session = any($1) order by session, seq`, ids), rowToInput,
			func(input store.Input) {
				s := t.session(input.Session)
				s.inbox = append(s.inbox, input)
			})
	}
	if ids := byteas(t.names(earlierTable)); len(ids) > 0 {
		forEach(t.queue(`select session, data from earlier where session = any($1)`, ids), rowToEarlier,
			func(c store.EarlierItem) {
				s := t.session(c.Session)
				s.earlier = append(s.earlier, c.History)
			})
	}
}

func (t *tx) session(id store.SessionID) *session {
	t.use(key{table: sessionsTable, name: string(id)})
	if t.sessions[id] == nil {
		t.sessions[id] = &session{Session: rules.NewSession(id)}
	}
	return t.sessions[id]
}

func (t *tx) Session(id store.SessionID) rules.Session { return t.session(id).Session }
func (t *tx) NextPlace() uint64                        { return t.number() }

func (t *tx) PutSession(changed rules.Session) {
	s := t.session(changed.ID)
	s.Session = changed
	if s.Token == 0 {
		s.node = 0
	}
	t.queue(`insert into sessions values ($1, $2, nullif($3::bigint, 0), $4, case when $6::bigint <> 0 then $5::bigint end, $6, $7, $8, $9)
		on conflict (id) do update set (node, token, due, place, conversation, trimmed, data) =
		(excluded.node, $4, excluded.due, $6, $7, $8, $9)`,
		s.ID, s.ID.Channel(), s.node, s.Token, s.Due, s.Place, s.Current.Number, s.Current.From, t.encode(s.SessionItem))
}

func (t *tx) DeleteSession(id store.SessionID) {
	s := t.session(id)
	*s = session{Session: rules.NewSession(id), inbox: s.inbox}
	t.queue(`with earlier as (delete from earlier where session = $1), journal as (delete from journal where session = $1)
		delete from sessions where id = $1`, id)
}

func (t *tx) Inbox(id store.SessionID) []store.Input { return slices.Clone(t.session(id).inbox) }

func (t *tx) PutInput(input store.Input) {
	s := t.session(input.Session)
	if input.Seq == 0 {
		input.Seq = t.number()
		s.inbox = append(s.inbox, input)
	} else if i := slices.IndexFunc(s.inbox, func(old store.Input) bool { return old.Seq == input.Seq }); i >= 0 {
		s.inbox[i] = input
	}
	t.queue(`insert into inbox values ($1, $2, $3) on conflict (session, seq) do update set data = $3`, input.Session, input.Seq, t.encode(input))
}

func (t *tx) DeleteInputs(id store.SessionID, seqs []uint64) {
	if s := t.session(id); len(seqs) > 0 {
		s.inbox = slices.DeleteFunc(s.inbox, func(input store.Input) bool { return slices.Contains(seqs, input.Seq) })
		t.queue(`delete from inbox where session = $1 and seq = any($2)`, id, seqs)
	}
}

func (t *tx) Earlier(id store.SessionID) []store.History {
	t.use(key{table: earlierTable, name: string(id)})
	return slices.Clone(t.session(id).earlier)
}

func (t *tx) PutEarlier(c store.EarlierItem) {
	s := t.session(c.Session)
	s.earlier = append(s.earlier, c.History)
	t.queue(`insert into earlier values ($1, $2, $3, $4)`, c.Session, c.Number, c.Updated.UnixMicro(), t.encode(c.History))
}

func (t *tx) DeleteEarlier(id store.SessionID, conversation int) {
	s := t.session(id)
	s.earlier = slices.DeleteFunc(s.earlier, func(c store.History) bool { return c.Number == conversation })
	t.queue(`delete from earlier where session = $1 and number = $2`, id, conversation)
}

func (t *tx) PutEntry(e store.EntryItem) {
	t.queue(`insert into journal values ($1, $2, $3, $4, $5)`, e.Session, e.Conversation, e.Position, e.At.UnixMicro(), t.encode(e.Entry))
}

func (t *tx) DeleteEntries(id store.SessionID, conversation int) {
	t.queue(`delete from journal where session = $1 and conversation = $2`, id, conversation)
}

func (t *tx) PruneEntries(id store.SessionID, c store.History, before time.Time) {
	t.queue(`delete from journal where session = $1 and conversation = $2 and position <
		least($3, (select min(position) from journal where session = $1 and conversation = $2 and at >= $4))`, id, c.Number, c.From, before.UnixMicro())
}

// Session implements store.Store.
func (db *DB) Session(ctx context.Context, id store.SessionID) (store.Session, error) {
	found, err := list(ctx, db, rowToSession, `select `+sessionColumns+` from sessions where id = $1`, id)
	return append(found, session{Session: rules.NewSession(id)})[0].Public(), err
}

// Sessions implements store.Store.
func (db *DB) Sessions(ctx context.Context, prefix string, after store.SessionID, limit int) ([]store.SessionID, error) {
	return list(ctx, db, rowToName[store.SessionID], `select id from (select id from sessions where id >= $2 order by id limit $3) page
		where substr(id, 1, length($1::bytea)) = $1 order by id`, prefix, max(prefix, string(after)+"\x00"), limit)
}

// Inbox implements store.Store.
func (db *DB) Inbox(ctx context.Context, id store.SessionID) ([]store.Input, error) {
	return list(ctx, db, rowToInput, `select session, seq, data from inbox where session = $1 order by seq`, id)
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
func (db *DB) Conversations(ctx context.Context, id store.SessionID) ([]store.Conversation, error) {
	var s store.SessionItem
	var earlier []store.History
	err := db.run(ctx, func(b *batch) {
		b.queue(`begin isolation level repeatable read read only`)
		forEach(b.queue(`select data from sessions where id = $1`, id), rowToJSON[store.SessionItem], func(found store.SessionItem) { s = found })
		collect(b.queue(`select data from earlier where session = $1`, id), &earlier, rowToJSON[store.History])
		b.queue(`commit`)
	})
	return rules.Conversations(s.Current, earlier), err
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
	return db.write(ctx, &write{decide: func(t *tx) { rules.Prune(t, id, before) }})
}
