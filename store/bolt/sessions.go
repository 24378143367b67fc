package bolt

import (
	"bytes"
	"context"
	"slices"
	"time"

	"magpie/store"
	"magpie/store/internal/rules"
)

// session is a row of sessionsBucket.
type session struct {
	rules.Session
	Ready key `json:"ready,omitempty"` // its key in readyIndex
}

func (t *tx) session(id store.SessionID) session {
	s := session{Session: rules.NewSession(id)}
	t.get(sessionsBucket, key(id), &s)
	if s.Ready != nil {
		s.Due, s.Place = s.Ready.timeAt(0).UnixMicro(), s.Ready.lastNumber()
	}
	return s
}

func (t *tx) Session(id store.SessionID) rules.Session { return t.session(id).Session }
func (t *tx) NextPlace() uint64                        { return t.sequence(readyIndex, 0) }

func (t *tx) PutSession(s rules.Session) {
	old, row := t.session(s.ID), session{Session: s}
	if old.Ready != nil {
		t.delete(readyIndex, old.Ready)
	}
	if s.Place != 0 {
		// Loaded sessions may share a place, so the id keeps their keys apart. Every key ends with the place.
		row.Ready = key{}.number(uint64(s.Due)).number(s.Place).tail(string(s.ID)).number(s.Place)
		t.sequence(readyIndex, s.Place)
		t.set(readyIndex, row.Ready, []byte(s.ID))
	}
	if s.Token == 0 {
		t.delete(heldIndex, key(s.ID))
	} else if old.Token == 0 {
		t.set(heldIndex, key(s.ID), nil)
	}
	t.put(sessionsBucket, key(s.ID), row)
}

func (t *tx) DeleteSession(id store.SessionID) {
	t.PutSession(rules.NewSession(id)) // which takes it out of the indexes
	t.delete(sessionsBucket, key(id))
	t.delete(earlierBucket, t.keys(earlierBucket, named(id))...)
	t.delete(journalBucket, t.keys(journalBucket, named(id))...)
}

func (t *tx) Inbox(id store.SessionID) []store.Input {
	return list(t, inboxBucket, named(id), named(id), func(input *store.Input, k key) {
		input.Session, input.Seq = id, k.lastNumber()
	})
}

func (t *tx) PutInput(input store.Input) {
	t.put(inboxBucket, named(input.Session).number(t.sequence(inboxBucket, input.Seq)), input)
}

func (t *tx) DeleteInputs(id store.SessionID, seqs []uint64) {
	for _, seq := range seqs {
		t.delete(inboxBucket, named(id).number(seq))
	}
}

func conversationKey(id store.SessionID, number int) key { return named(id).number(uint64(number)) }

func (t *tx) Earlier(id store.SessionID) []store.History {
	return list[store.History](t, earlierBucket, named(id), named(id), nil)
}

func (t *tx) PutEarlier(c store.EarlierItem) {
	t.put(earlierBucket, conversationKey(c.Session, c.Number), c.History)
}

func (t *tx) DeleteEarlier(id store.SessionID, conversation int) {
	t.delete(earlierBucket, conversationKey(id, conversation))
}

func (t *tx) PutEntry(e store.EntryItem) {
	t.put(journalBucket, conversationKey(e.Session, e.Conversation).number(uint64(e.Position)), e.Entry)
}

func (t *tx) DeleteEntries(id store.SessionID, conversation int) {
	t.delete(journalBucket, t.keys(journalBucket, conversationKey(id, conversation))...)
}

func (t *tx) PruneEntries(id store.SessionID, c store.History, before time.Time) {
	var old []key
	prefix := conversationKey(id, c.Number)
	for k, data := range t.scan(journalBucket, prefix, prefix) {
		var entry store.Entry
		t.decode(journalBucket, data, &entry)
		if k.lastNumber() >= c.From || !entry.At.Before(before) {
			break
		}
		old = append(old, bytes.Clone(k))
	}
	t.delete(journalBucket, old...)
}

// reclaimSessions frees the sessions that the last daemon still held when it died.
func (t *tx) reclaimSessions() {
	for _, id := range t.keys(heldIndex, nil) {
		rules.Reclaim(t, t.Session(store.SessionID(id)), true)
	}
}

// Claim implements store.Store.
func (db *DB) Claim(ctx context.Context, channel string, limit int) (claimed []store.Session, next time.Time, err error) {
	elsewhere := func(id string) bool { return channel != "" && store.SessionID(id).Channel() != channel }
	err = db.updateIfNeeded(ctx, func(t *tx) {
		var ids []string
		claimed = nil
		ids, next = t.due(readyIndex, nil, limit, elsewhere)
		for _, id := range ids {
			s := t.Session(store.SessionID(id))
			s.Token, s.Due, s.Place = t.sequence(heldIndex, 0), 0, 0
			t.PutSession(s)
			claimed = append(claimed, s.Public())
		}
	})
	if err != nil {
		return nil, time.Time{}, err
	}
	return claimed, next, nil
}

// Commit implements store.Store.
func (db *DB) Commit(ctx context.Context, lease store.Lease, step store.Step) error {
	return db.update(ctx, func(t *tx) { rules.Commit(t, lease, step) })
}

// Prune implements store.Store.
func (db *DB) Prune(ctx context.Context, id store.SessionID, before time.Time) error {
	return db.updateIfNeeded(ctx, func(t *tx) { rules.Prune(t, id, before) })
}

// Renew implements store.Store. A lease here lasts as long as the process.
func (db *DB) Renew(_ context.Context, leases []store.Lease) ([]store.Lease, error) {
	return read(db, func(t *tx) (lost []store.Lease) {
		for _, lease := range leases {
			if !t.Session(lease.Session).HeldBy(lease) {
				lost = append(lost, lease)
			}
		}
		return lost
	})
}

// Session implements store.Store.
func (db *DB) Session(_ context.Context, id store.SessionID) (store.Session, error) {
	return read(db, func(t *tx) store.Session { return t.Session(id).Public() })
}

// Sessions implements store.Store.
func (db *DB) Sessions(_ context.Context, prefix string, after store.SessionID, limit int) ([]store.SessionID, error) {
	return read(db, func(t *tx) (ids []store.SessionID) {
		for id := range t.scan(sessionsBucket, key(prefix), key(max(prefix, string(after)+"\x00"))) {
			if len(ids) == limit {
				break
			}
			ids = append(ids, store.SessionID(id))
		}
		return ids
	})
}

// Inbox implements store.Store.
func (db *DB) Inbox(_ context.Context, id store.SessionID) ([]store.Input, error) {
	return read(db, func(t *tx) []store.Input { return t.Inbox(id) })
}

// Journal implements store.Store.
func (db *DB) Journal(_ context.Context, id store.SessionID) ([]store.Entry, error) {
	return read(db, func(t *tx) []store.Entry {
		current := t.Session(id).Current
		prefix := conversationKey(id, current.Number)
		return list[store.Entry](t, journalBucket, prefix, prefix.number(current.From), nil)
	})
}

// Transcript implements store.Store.
func (db *DB) Transcript(_ context.Context, id store.SessionID, conversation, before, limit int) (entries []store.Entry, first int, err error) {
	prefix := conversationKey(id, conversation)
	err = db.view(func(t *tx) {
		cursor := t.in(journalBucket).Cursor()
		back := cursor.Prev
		if k, _ := cursor.Seek(prefix.number(uint64(max(0, before)))); k == nil {
			back = cursor.Last
		}
		for k, data := back(); bytes.HasPrefix(k, prefix) && len(entries) < limit; k, data = cursor.Prev() {
			var entry store.Entry
			t.decode(journalBucket, data, &entry)
			entries, first = append(entries, entry), int(key(k).lastNumber())
		}
	})
	slices.Reverse(entries)
	return entries, first, err
}

// Conversations implements store.Store.
func (db *DB) Conversations(_ context.Context, id store.SessionID) ([]store.Conversation, error) {
	return read(db, func(t *tx) []store.Conversation { return rules.Conversations(t.Session(id).Current, t.Earlier(id)) })
}
