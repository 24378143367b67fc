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
	const outbox = 40
	path := newPath(t)
	db := open(t, path)
	must(t, db.Apply(t.Context(), store.Effects{Outbox: slices.Repeat([]store.Outgoing{{To: chat, Text: strings.Repeat("x", 1000)}}, outbox)}))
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
				if len(waiting) != outbox {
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

// Whatever is overwritten, Check either says so or the store can be read whole.
func TestCheckFindsDamageToAnyPage(t *testing.T) {
	path, size := newPath(t), os.Getpagesize()
	db := open(t, path)
	outbox := append(slices.Repeat([]store.Outgoing{{To: chat, Text: strings.Repeat("x", size/4)}}, 20), store.Outgoing{To: chat, Text: strings.Repeat("x", 3*size)})
	must(t, db.Apply(t.Context(), store.Effects{Outbox: outbox}))
	must(t, errors.Join(db.Verify(), db.Close(), Check(path)))
	whole, err := os.ReadFile(path)
	must(t, err)
	found := 0
	for at := 0; at < len(whole); at += size {
		for _, hit := range []struct {
			from int
			with []byte
		}{{0, make([]byte, size)}, {10, []byte{0xff, 0xff}}, {12, []byte{0xff, 0xff, 0xff}}, {16, bytes.Repeat([]byte{0x7f}, 16)}, {24, whole[at : at+8]}} {
			data := bytes.Clone(whole)
			copy(data[at+hit.from:], hit.with)
			// A page that a value overflows into has no header.
			if native.Uint64(whole[at:]) == uint64(at/size) || hit.from == 0 {
				must(t, os.WriteFile(path, data, 0o600))
				if err := Check(path); errors.Is(err, ErrDamaged) || errors.Is(err, ErrHeader) {
					found++
					continue
				}
				must(t, inspect(path, func(tx *tx) {
					got := list[store.Outgoing](tx, outboxBucket, nil, nil, nil)
					if !slices.EqualFunc(got, outbox, func(a, b store.Outgoing) bool { return a.Text == b.Text }) {
						t.Errorf("damage at %d of page %d went unnoticed", hit.from, at/size)
					}
				}))
			}
		}
	}
	if found == 0 {
		t.Error("no damage was found")
	}
}

func TestCheckFindsOneLetterForAnother(t *testing.T) {
	const notes = store.Kind[string]("note")
	path := newPath(t)
	db := open(t, path)
	must(t, db.Apply(t.Context(), store.Effects{Records: []store.Record{notes.Put("", "locker", "Zebulon")}}))
	must(t, db.update(t.Context(), func(tx *tx) { tx.set(tasksBucket, key("without a checksum"), []byte("{}")) }))
	must(t, errors.Join(db.Close(), Check(path)))
	whole, err := os.ReadFile(path)
	must(t, err)
	for word, changed := range map[string]string{"Zebulon": "Zebulin", "locker": "lacker"} {
		must(t, os.WriteFile(path, bytes.ReplaceAll(whole, []byte(word), []byte(changed)), 0o600))
		if err := Check(path); !errors.Is(err, ErrDamaged) {
			t.Errorf("%s: got %v", changed, err)
		}
	}
}

func TestAStoreThatIsWrittenMeanwhileIsFoundSound(t *testing.T) {
	db, written := open(t, newPath(t)), make(chan error, 1)
	go func() {
		const notes = store.Kind[string]("note")
		var err error
		for round := range 30 {
			var effects store.Effects
			for i := range 200 {
				record := notes.Put("", fmt.Sprint((round*131+i)%900), strings.Repeat("x", i*round)).For(time.Hour)
				if round%3 == 2 {
					record.Data = nil
				}
				effects.Records = append(effects.Records, record)
			}
			err = errors.Join(err, db.Apply(t.Context(), effects), db.Verify())
		}
		written <- err
	}()
	for range 30 {
		must(t, db.Verify())
	}
	must(t, <-written)
}

// Each bubble's clock starts at the same instant, so the second finds it set back by a year.
func TestClockSetBackStrandsNoWork(t *testing.T) {
	path := newPath(t)
	failing := store.PrivateChat("test:ben")
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(365 * 24 * time.Hour)
		must(t, open(t, path).Apply(t.Context(), store.Effects{
			Inbox:  []store.Input{{Session: chat.Session(), Origin: store.Origin{Address: chat}, Kind: store.Instruction, At: time.Now(), Text: "hi"}},
			Outbox: []store.Outgoing{{To: chat, Text: "a"}, {To: failing, Text: "b", NotBefore: time.Now().Add(time.Minute)}},
		}))
	})
	synctest.Test(t, func(t *testing.T) {
		db := open(t, path)
		must(t, db.Apply(t.Context(), store.Effects{Reachable: []store.Address{failing}}))
		sessions, _, err := db.Claim(t.Context(), "", 10)
		must(t, err)
		outbox, _, err := db.Due(t.Context(), chat.Channel, 10, nil)
		must(t, err)
		if len(sessions) != 1 || len(outbox) != 2 {
			t.Errorf("%d sessions and %d letters are due, want 1 and 2", len(sessions), len(outbox))
		}
	})
}
