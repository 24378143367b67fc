package web

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"magpie/channels"
	"magpie/internal/workspace"
	"magpie/store"
	"magpie/store/bolt/bolttest"
)

var chat = store.Address{Channel: "web", Chat: "tg:1", Thread: "a"}

// flakySink fails to take its first message.
type flakySink struct {
	channels.Sink
	heard []channels.Message
}

func (s *flakySink) Accept(_ context.Context, messages []channels.Message, _ ...channels.Cursor) error {
	if s.heard = append(s.heard, messages...); len(s.heard) == 1 {
		return errors.New("no space left")
	}
	return nil
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func copies(a *Adapter) []string {
	all, _ := filepath.Glob(filepath.Join(string(a.folders), "web", "*", "[A-Z2-7]*"))
	return all
}

func TestRepeatedPostShowsOnceAndHandsOverTheFirstCopy(t *testing.T) {
	a, sink := New(bolttest.Open(t), workspace.Folders(t.TempDir())), new(flakySink)
	a.sink.Store(new(channels.Sink(sink)))
	for try := range 2 {
		file, err := a.Keep(chat, "a.txt", strings.NewReader("content"))
		must(t, err)
		if err := a.Post(t.Context(), chat, Message{Key: "k", Files: []Attachment{file}}, ""); (err == nil) != (try == 1) {
			t.Fatalf("try %d: %v", try, err)
		}
	}
	shown, err := a.Messages(t.Context(), chat, 0, 10)
	if err != nil || len(shown) != 1 || len(copies(a)) != 1 || sink.heard[0].Key != sink.heard[1].Key {
		t.Errorf("shown: %+v, %v; copies: %v; heard: %+v", shown, err, copies(a), sink.heard)
	}
	content, err := a.Open(t.Context(), sink.heard[1].Files[0])
	must(t, err)
	content.Close()
}

func TestTwoDaemonsNumberAChatWithoutGaps(t *testing.T) {
	db, folders := bolttest.Open(t), workspace.Folders(t.TempDir())
	var wg sync.WaitGroup
	for range 2 {
		wg.Go(func() {
			for i, a := 0, New(db, folders); i < 10; i++ {
				if err := a.Send(t.Context(), channels.Part{To: chat, Key: fmt.Sprint(i), Text: "*x*"}); err != nil {
					t.Error(err)
				}
			}
		})
	}
	wg.Wait()
	if shown, err := New(db, folders).Messages(t.Context(), chat, 0, 100); err != nil || len(shown) != 10 || shown[9].Number != 10 || shown[0].HTML != "<p><em>x</em></p>\n" {
		t.Errorf("%+v, %v", shown, err)
	}
}

func TestOldAndDeletedMessagesTakeTheirFiles(t *testing.T) {
	a, ctx := New(bolttest.Open(t), workspace.Folders(t.TempDir())), t.Context()
	send := func(key string) {
		must(t, a.Send(ctx, channels.Part{To: chat, Key: key, File: &channels.File{Name: key, Size: 1, Content: strings.NewReader("x")}}))
	}
	send("first")
	first := copies(a)[0]
	must(t, a.store.Apply(ctx, store.Effects{Records: []store.Record{chats.Put(chat.ID(), "a", Chat{ID: "a", Last: maxMessages})}}))
	send("last")
	shown, err := a.Messages(ctx, chat, 0, 10)
	if _, gone := os.Stat(first); err != nil || len(shown) != 1 || shown[0].Number != maxMessages+1 || !errors.Is(gone, fs.ErrNotExist) {
		t.Errorf("%+v, %v; the first file: %v", shown, err, gone)
	}
	must(t, a.Delete(ctx, chat, store.Effects{}))
	if shown, err := a.Messages(ctx, chat, 0, 10); err != nil || len(shown)+len(copies(a)) > 0 {
		t.Errorf("left: %+v, %v, %v", shown, copies(a), err)
	}
}
