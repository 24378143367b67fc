package e2e

import (
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"testing"
	"time"

	"magpie/agent/memory"
	. "magpie/e2e/rig"
	"magpie/internal/feature"
	"magpie/internal/redact"
	"magpie/store"
	"magpie/store/bolt"
)

const (
	chatsMethod    = "Each has one exchange and its message key in the store. The turns are spread over them"
	messagesMethod = "The newest 100 are in the window, and the others in the memory's archive, as compaction leaves them"
	skillsMethod   = "Shared skills, each a folder with a `SKILL.md`"

	firstFilled = 1_000_000 // the id of the first person in a filled store
)

func fillChats(b *testing.B, e *Env, chats int) func(int) int64 {
	db := openFile(b, e)
	for first := 0; first < chats; first += 1000 {
		converse(b, db, first, 1000, func(store.Origin) store.Step { return store.Step{Journal: exchanges(1)} })
	}
	must(b, db.Close())
	return func(turn int) int64 { return int64(firstFilled + turn*7919%chats) }
}

func fillMessages(b *testing.B, e *Env, messages int) func(int) int64 {
	db := openFile(b, e)
	converse(b, db, 0, 1, func(origin store.Origin) store.Step {
		step := store.Step{Journal: exchanges(messages / 2), Trim: messages - 100}
		step.Effects = memory.New(memory.Config{Store: db, Zone: time.UTC, Secrets: new(redact.Secrets), Log: slog.Default()}).Feature().Hooks.Archive(b.Context(),
			feature.Compaction{Origin: origin, Session: origin.Address.Session(), Conversation: 1, Entries: step.Journal[:step.Trim]})
		return step
	})
	must(b, db.Close())
	return func(int) int64 { return firstFilled }
}

func fillSkills(b *testing.B, e *Env, skills int) func(int) int64 {
	yesterday := time.Now().AddDate(0, 0, -1) // a file that has just changed is read again for each message
	for range skills {
		name := Word()
		path := e.Write("data/skills/"+name+"/SKILL.md", fmt.Sprintf("---\nname: %s\ndescription: %s\n---\n%s\n", name, sentence(), sentence()))
		must(b, os.Chtimes(path, yesterday, yesterday))
	}
	return func(turn int) int64 { return int64(firstFilled + turn) }
}

func openFile(b *testing.B, e *Env) store.Store {
	must(b, os.MkdirAll(e.DataDir(), 0o700))
	db, err := bolt.Open(filepath.Join(e.DataDir(), "magpie.db"))
	must(b, err)
	return db
}

// converse gives each of some private chats a turn that ends with a step.
func converse(b *testing.B, db store.Store, first, chats int, step func(store.Origin) store.Step) {
	var arrivals []store.Arrival
	for i := range chats {
		account := store.NewID("telegram", fmt.Sprint(firstFilled+first+i))
		origin := store.Origin{Person: account, Account: account, Address: store.PrivateChat(account)}
		input := store.Input{Session: origin.Address.Session(), Kind: store.Message, Origin: origin}
		arrivals = append(arrivals, store.Arrival{Channel: "telegram", Key: string(account), Effects: store.Effects{Inbox: []store.Input{input}}})
	}
	must(b, db.Accept(b.Context(), arrivals, nil))
	sessions, _, err := db.Claim(b.Context(), "", chats)
	must(b, err)
	done := make(chan error, len(sessions))
	for _, session := range sessions {
		inbox, err := db.Inbox(b.Context(), session.Session)
		must(b, err)
		last := step(inbox[0].Origin)
		last.Consume = []uint64{inbox[0].Seq}
		go func() { done <- db.Commit(b.Context(), session.Lease, last) }()
	}
	for range sessions {
		must(b, <-done)
	}
}

func exchanges(n int) (entries []store.Entry) {
	for range n {
		entries = append(entries, store.Entry{Role: store.User, At: time.Now(), Text: sentence(), Opens: true},
			store.Entry{Role: store.Assistant, At: time.Now(), Text: sentence()})
	}
	return entries
}

// sentence has words of its own and, one time in about twenty, the word that the timed turns ask about.
func sentence() string {
	topic := Word()
	if topic[0] == 'g' {
		topic = "garden"
	}
	return fmt.Sprintf("Notes on the %s, with %s and %s for %s.", topic, Word(), Word(), Word())
}

func must(b *testing.B, err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}
