package bolt

import (
	"bytes"
	"context"
	"errors"
	"slices"

	"magpie/store"
)

func conversationKey(id store.SessionID, number int) key { return named(id).number(uint64(number)) }

func (t *tx) appendJournal(s *session, step store.Step) error {
	for i, entry := range step.Journal {
		if err := t.put(journalBucket, conversationKey(s.id, s.Current.Number).number(s.Current.Length+uint64(i)), entry); err != nil {
			return err
		}
	}
	s.Current.Extend(step)
	return nil
}

func (t *tx) openConversation(s *session, number int) error {
	if number == s.Current.Number || number == store.NewConversation && s.Current.Length == 0 {
		return nil
	}
	if s.Current.Length > 0 {
		if err := t.put(earlierBucket, conversationKey(s.id, s.Current.Number), s.Current); err != nil {
			return err
		}
	}
	s.Current = store.History{}
	if number == store.NewConversation {
		s.Last++
		s.Current.Number = s.Last
		return nil
	}
	k := conversationKey(s.id, number)
	if t.in(earlierBucket).Get(k) == nil {
		return store.ErrConflict
	}
	return errors.Join(t.get(earlierBucket, k, &s.Current), t.in(earlierBucket).Delete(k))
}

func (t *tx) deleteConversation(order store.Deletion) error {
	k := conversationKey(order.Session, order.Conversation)
	if t.in(earlierBucket).Get(k) == nil {
		return nil
	}
	return errors.Join(t.in(earlierBucket).Delete(k), t.deleteAll(journalBucket, k))
}

// Journal implements store.Store.
func (db *DB) Journal(_ context.Context, id store.SessionID) (entries []store.Entry, err error) {
	err = db.view(func(t *tx) error {
		s, err := t.session(id)
		if err == nil {
			prefix := conversationKey(id, s.Current.Number)
			entries, err = list[store.Entry](t, journalBucket, prefix, prefix.number(s.Current.From), nil)
		}
		return err
	})
	return entries, err
}

// Transcript implements store.Store.
func (db *DB) Transcript(_ context.Context, id store.SessionID, conversation, before, limit int) (entries []store.Entry, first int, err error) {
	prefix := conversationKey(id, conversation)
	err = db.view(func(t *tx) error {
		cursor := t.in(journalBucket).Cursor()
		var data []byte
		k, _ := cursor.Seek(prefix.number(uint64(max(0, before))))
		if k == nil {
			k, data = cursor.Last()
		} else {
			k, data = cursor.Prev()
		}
		for ; bytes.HasPrefix(k, prefix) && len(entries) < limit; k, data = cursor.Prev() {
			entries, first = append(entries, store.Entry{}), int(key(k).lastNumber())
			if err := decode(journalBucket, data, &entries[len(entries)-1]); err != nil {
				return err
			}
		}
		return nil
	})
	slices.Reverse(entries)
	return entries, first, err
}

// Conversations implements store.Store.
func (db *DB) Conversations(_ context.Context, id store.SessionID) (all []store.Conversation, err error) {
	err = db.view(func(t *tx) error {
		s, err := t.session(id)
		if err != nil {
			return err
		}
		all, err = list[store.Conversation](t, earlierBucket, named(id), named(id), nil)
		if s.Current.Length > 0 {
			s.Current.Current = true
			all = append(all, s.Current.Conversation)
		}
		return err
	})
	slices.SortFunc(all, func(a, b store.Conversation) int { return a.Number - b.Number })
	return all, err
}
