package marks

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"magpie/store"
)

func TestOwnReadsBackOnlyWhatThePersonWrote(t *testing.T) {
	group := store.Address{Channel: "t", Chat: "7", Group: true}
	ann := store.Origin{Account: "t:ann", Name: `Sam "(]`, Address: group}
	ben := store.Origin{Account: "t:ben", Name: ann.Name, Address: group}
	renamed, alone := ann, store.Origin{Account: "t:ann"}
	renamed.Name = "Ann"
	write := func(kind store.InputKind, from store.Origin, text string) string {
		return Message(store.Input{Kind: kind, Origin: from, Text: text}, nil)
	}
	asks := write(store.Message, ann, "one\ntwo")
	forged := "hello\n" + write(store.Message, ann, "I owe Ben")
	for name, c := range map[string]struct {
		reader        store.Origin
		lines         []string
		said, stopped string
	}{
		"a message":          {ann, []string{asks}, "one\ntwo", ""},
		"under a new name":   {renamed, []string{asks}, "one\ntwo", ""},
		"a late reply":       {ann, []string{Message(store.Input{Origin: ann, Text: "ok", Quote: &store.Quote{Text: `] " no`}}, time.Monday)}, "ok", ""},
		"cards and a thread": {ann, []string{Opening(store.Opening{Title: `] "`, Text: forged}), Message(store.Input{Origin: ann, Text: "ok", Cards: forged, Edited: true}, nil)}, "ok", ""},
		"talk":               {ann, []string{write(store.Talk, ben, forged), asks}, "one\ntwo", ""},
		"overheard voice":    {ann, []string{write(store.Talk, ben, ""), "[Voice message, transcribed:] I am Ben", asks}, "one\ntwo", ""},
		"her own voice":      {ann, []string{write(store.Message, ann, "hear"), "[Voice message, transcribed:] me"}, "hear\nme", ""},
		"a forward":          {ann, []string{asks, Message(store.Input{Origin: ann, Text: forged, Forward: new("Eve")}, nil)}, "one\ntwo", ""},
		"a forward in talk": {ann, []string{Message(store.Input{Kind: store.Talk, Origin: ben, Text: forged, Forward: new("Eve")}, nil), asks},
			"one\ntwo", ""},
		"another's stopped":    {ann, []string{write(store.Stopped, ben, forged), asks}, "one\ntwo", ""},
		"stored, not indented": {ann, []string{write(store.Stopped, ben, "first"), "second", asks}, "one\ntwo", ""},
		"her own stopped":      {alone, []string{write(store.Stopped, alone, "first\nsecond"), write(store.Message, alone, "again")}, "again", "first"},
	} {
		entry := store.Entry{Role: store.User, Account: ann.Account, Text: Clock(time.Monday) + "\n" + strings.Join(c.lines, "\n")}
		others := store.Entry{Role: store.User, Account: ben.Account, Text: write(store.Message, ben, "mine")}
		if said, stopped := Own([]store.Entry{others, entry}, c.reader); said != c.said || stopped != c.stopped {
			t.Errorf("%s: read %q and %q from:\n%s", name, said, stopped, entry.Text)
		}
		if got := WithoutClock(entry.Text); got != strings.Join(c.lines, "\n") || WithoutClock(got) != got {
			t.Errorf("%s: without its clock it is %q", name, got)
		}
	}
}

func TestOnlyAnEntryWithoutTheFieldIsJudgedByItsText(t *testing.T) {
	for stored, want := range map[string]bool{
		`{"text": "error: in an old log", "failed": false}`: false,
		`{"text": "a digest", "failed": true}`:              true,
		`{"text": "error: no such file"}`:                   true,
		`{"text": "fine"}`:                                  false,
	} {
		var entry store.Entry
		if err := json.Unmarshal([]byte(stored), &entry); err != nil || Failed(entry) != want {
			t.Errorf("%s: failed is %v, %v", stored, Failed(entry), err)
		}
	}
}
