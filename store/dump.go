package store

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"time"
)

// ErrNotEmpty means that a store cannot be loaded, as it holds something. Nothing was written.
var ErrNotEmpty = errors.New("the store to fill is not empty: give it a new file or database")

// Dump hands all that a store held at one instant to a function, item by item, and stops at its first error.
//
// Items come in the order of Item's fields, and those of a field in the order of their keys' bytes, so equal stores
// give equal dumps. What belongs to a running daemon is left out: a session that is held is dumped as due at once.
type Dump func(ctx context.Context, each func(Item) error) error

// Item is a piece of a dump. One of its fields is set.
type Item struct {
	Session *SessionItem // by id
	Earlier *EarlierItem // by session and number
	Entry   *EntryItem   // by session, conversation and position
	Input   *Input       // by session and Seq
	Message *Outgoing    // by the address's key and Seq
	Task    *Task        // by id
	Record  *Record      // by kind, scope and name; not those that have expired
}

// SessionItem is a session's own state.
type SessionItem struct {
	ID      SessionID `json:"-"`
	Turn    *Turn     `json:"turn,omitempty"`
	Crashes int       `json:"crashes,omitempty"`
	Waiting bool      `json:"waiting,omitempty"` // as in Step; never set in a dump
	Current History   `json:"current"`
	Last    int       `json:"last,omitempty"` // the highest number that a conversation was given
	// Due is when the session has work, in Unix microseconds. Place orders those that are due together, and is 0 if it has none.
	Due   int64  `json:"-"`
	Place uint64 `json:"-"`
}

// EarlierItem is a conversation that is not its session's current one.
type EarlierItem struct {
	Session SessionID `json:"-"`
	History
}

// EntryItem is an entry at its place in a journal.
type EntryItem struct {
	Session                SessionID `json:"-"`
	Conversation, Position int
	Entry
}

// Copy fills an empty store with what another holds at this instant, and then verifies that by comparing
// digests of both dumps. progress is told the numbers of items copied and verified so far, after each.
func Copy(ctx context.Context, from, to Store, progress func(copied, verified int)) error {
	var copied, verified int
	sent, stored := digest{}, digest{}
	err := to.Load(ctx, func(ctx context.Context, each func(Item) error) error {
		return from.Dump(ctx, func(item Item) error {
			copied++
			defer progress(copied, 0)
			return errors.Join(sent.add(item), each(item))
		})
	})
	if err != nil {
		return err
	}
	err = to.Dump(ctx, func(item Item) error {
		verified++
		defer progress(copied, verified)
		return stored.add(item)
	})
	if err == nil && !sent.equal(stored) {
		err = errors.New("it differs from the original")
	}
	if err != nil {
		return fmt.Errorf("the copy cannot be verified, so delete it and copy again: %w", err)
	}
	return nil
}

// digest holds a hash of a dump's items for each minute in which some expire.
// That lets a comparison leave out the records that have expired between two dumps.
type digest map[int64][sha256.Size]byte

func (d digest) add(item Item) error {
	minute, key := int64(math.MaxInt64), "" // key is what the item's JSON leaves out
	switch {
	case item.Session != nil:
		key = fmt.Sprintf("%q %d %d", item.Session.ID, item.Session.Due, item.Session.Place)
	case item.Earlier != nil:
		key = string(item.Earlier.Session)
	case item.Entry != nil:
		key = string(item.Entry.Session)
	case item.Input != nil:
		key = fmt.Sprintf("%q %d", item.Input.Session, item.Input.Seq)
	case item.Message != nil:
		key = fmt.Sprint(item.Message.Seq)
	case item.Record != nil:
		record := *item.Record
		key = fmt.Sprintf("%q %q %q", record.Kind, record.Scope, record.Name)
		item.Record = &record
		if !record.Expires.IsZero() {
			minute, record.Expires = record.Expires.Unix()/60, record.Expires.Truncate(time.Microsecond).UTC()
		}
	}
	data, err := json.Marshal(item)
	d[minute] = sha256.Sum256(fmt.Appendf(nil, "%x %q %s", d[minute], key, data))
	return err
}

func (d digest) equal(other digest) bool {
	now := time.Now().Unix() / 60
	for _, d := range []digest{d, other} {
		maps.DeleteFunc(d, func(minute int64, _ [sha256.Size]byte) bool { return minute <= now })
	}
	return maps.Equal(d, other)
}
