package bolt

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"magpie/store"
)

var chat = store.PrivateChat("test:ann")

func TestFileCutAnywhereIsWholeOrRefusedUntouched(t *testing.T) {
	const letters = 40
	path := newPath(t)
	db := open(t, path)
	must(t, db.Apply(t.Context(), store.Effects{Outbox: slices.Repeat([]store.Letter{{To: chat, Text: strings.Repeat("x", 1000)}}, letters)}))
	must(t, db.Close())
	whole, err := os.ReadFile(path)
	must(t, err)
	for border := 0; border < len(whole); border += 4096 {
		for _, size := range []int{max(1, border), border + 100} {
			cut := whole[:min(size, len(whole))]
			must(t, os.WriteFile(path, cut, 0o600))
			db, err := Open(path)
			if err == nil { // only unused room is gone
				waiting, err := db.Outbox(t.Context(), chat)
				must(t, errors.Join(err, db.Close()))
				if len(waiting) != letters {
					t.Errorf("cut at %d: %d letters", size, len(waiting))
				}
				continue
			}
			for _, err := range []error{err, Check(path), Snapshot(path, new(bytes.Buffer)), Compact(path, path+".draft", nil)} {
				if !errors.Is(err, ErrDamaged) {
					t.Errorf("cut at %d: %v", size, err)
				}
			}
			if after, _ := os.ReadFile(path); !bytes.Equal(after, cut) {
				t.Errorf("cut at %d: the file was changed", size)
			}
		}
	}
}

func TestOverwrittenPagesAreRefused(t *testing.T) {
	for _, fill := range []byte{0, 0xff} {
		t.Run(fmt.Sprint(fill), func(t *testing.T) {
			path := newPath(t)
			must(t, open(t, path).Close())
			data, err := os.ReadFile(path)
			must(t, err)
			copy(data[2*os.Getpagesize():], bytes.Repeat([]byte{fill}, len(data)))
			must(t, os.WriteFile(path, data, 0o600))
			if _, err := Open(path); !errors.Is(err, ErrDamaged) {
				t.Errorf("got %v", err)
			}
		})
	}
}

// Each bubble's clock starts at the same instant, so the second finds it set back by a year.
func TestClockSetBackStrandsNoWork(t *testing.T) {
	path := newPath(t)
	failing := store.PrivateChat("test:ben")
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(365 * 24 * time.Hour)
		must(t, open(t, path).Apply(t.Context(), store.Effects{
			Inbox:  []store.Input{{Session: chat.Session(), Origin: store.Origin{Address: chat}, Kind: store.Task, At: time.Now(), Text: "hi"}},
			Outbox: []store.Letter{{To: chat, Text: "a"}, {To: failing, Text: "b", NotBefore: time.Now().Add(time.Minute)}},
		}))
	})
	synctest.Test(t, func(t *testing.T) {
		db := open(t, path)
		must(t, db.Apply(t.Context(), store.Effects{Reachable: []store.Address{failing}}))
		sessions, _, err := db.Claim(t.Context(), "", 10)
		must(t, err)
		letters, _, err := db.Due(t.Context(), chat.Channel, 10, nil)
		must(t, err)
		if len(sessions) != 1 || len(letters) != 2 {
			t.Errorf("%d sessions and %d letters are due, want 1 and 2", len(sessions), len(letters))
		}
	})
}
