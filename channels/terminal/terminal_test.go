package terminal

import (
	"context"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gorilla/websocket"

	"magpie/channels"
	"magpie/internal/redact"
	"magpie/internal/workspace"
	"magpie/store"
	"magpie/store/bolt/bolttest"
)

// daemon is a hub with the terminal, and an agent that takes a second to echo. It is its own net.Listener.
type daemon struct {
	t     *testing.T
	hub   *channels.Hub
	conns chan net.Conn
}

func scenario(t *testing.T, test func(*testing.T, *daemon)) {
	synctest.Test(t, func(t *testing.T) {
		s, log := bolttest.Open(t), slog.New(slog.DiscardHandler)
		d := &daemon{t, &channels.Hub{Store: s, Spool: workspace.Spool(t.TempDir()), Secrets: &redact.Secrets{}, Log: log}, make(chan net.Conn)}
		adapter := New(s, workspace.Folders(t.TempDir()))
		d.hub.Add(Name, adapter, false)
		var wg sync.WaitGroup
		wg.Go(func() { d.hub.Run(t.Context(), d, Name) })
		wg.Go(func() { store.Stage{Topic: store.SessionReady, Pass: d.answer}.Run(t.Context(), s, log) })
		wg.Go(func() { _ = http.Serve(d, adapter) })
		t.Cleanup(wg.Wait)
		test(t, d)
	})
}

func (d *daemon) Addr() net.Addr { return &net.UnixAddr{} }
func (d *daemon) Close() error   { return nil }
func (d *daemon) Accept() (net.Conn, error) {
	select {
	case conn := <-d.conns:
		return conn, nil
	case <-d.t.Context().Done():
		return nil, net.ErrClosed
	}
}

func (*daemon) Owners(context.Context) ([]store.Origin, error) { return nil, nil }

func (*daemon) Accounts(context.Context, store.ID) ([]store.Origin, error) { return nil, nil }

func (*daemon) Route(_ context.Context, m channels.Message) (store.Effects, error) {
	if m.Text == "fail" {
		return store.Effects{}, io.ErrShortWrite
	}
	return store.Effects{Inbox: []store.Input{{Session: m.Chat.Session(), Kind: store.Message, Text: m.Text}}}, nil
}

// answer echoes all that waits in one letter, so lines that were sent together show as one.
func (d *daemon) answer(ctx context.Context) (time.Time, error) {
	sessions, next, err := d.hub.Store.Claim(ctx, "", 1)
	if len(sessions) == 0 || !store.Sleep(ctx, time.Second) {
		return next, err
	}
	inputs, err := d.hub.Store.Inbox(ctx, sessions[0].Session)
	if err != nil {
		return next, err
	}
	step := store.Step{Effects: store.Effects{Outbox: []store.Letter{{To: store.PrivateChat(Operator), Text: "re"}}}}
	for _, input := range inputs {
		step.Consume = append(step.Consume, input.Seq)
		step.Outbox[0].Text += " " + input.Text
	}
	return time.Now(), d.hub.Store.Commit(ctx, sessions[0].Lease, step)
}

func (d *daemon) dial() *websocket.Conn {
	d.t.Helper()
	client, server := net.Pipe()
	d.conns <- server
	dialer := websocket.Dialer{NetDial: func(string, string) (net.Conn, error) { return client, nil }}
	conn, response, err := dialer.Dial("ws://daemon.test/", nil)
	d.must(err)
	response.Body.Close()
	return conn
}

// script pipes in some lines and returns the output.
func (d *daemon) script(lines string) string {
	d.t.Helper()
	var out strings.Builder
	d.must(Chat(d.t.Context(), d.dial(), strings.NewReader(lines), &out, ""))
	synctest.Wait()
	return out.String()
}

func (d *daemon) post(letter store.Letter) {
	d.t.Helper()
	letter.To = store.PrivateChat(Operator)
	d.must(d.hub.Store.Apply(d.t.Context(), store.Effects{Outbox: []store.Letter{letter}}))
	synctest.Wait()
}

func (d *daemon) must(err error) {
	d.t.Helper()
	if err != nil {
		d.t.Fatal(err)
	}
}

func equal(t *testing.T, got, want string) {
	t.Helper()
	if got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestPipedLinesAreAnsweredInOrder(t *testing.T) {
	scenario(t, func(t *testing.T, d *daemon) {
		equal(t, d.script("one\r\n\n 你好 \none\none"), "re one\nre 你好\nre one\nre one\n")
	})
}

func TestPromptSendsAtOnce(t *testing.T) {
	scenario(t, func(t *testing.T, d *daemon) {
		in, keyboard := io.Pipe()
		go func() {
			_, _ = io.WriteString(keyboard, "one\ntwo\n")
			time.Sleep(time.Minute)
			_ = keyboard.Close()
		}()
		var out strings.Builder
		d.must(Chat(t.Context(), d.dial(), in, &out, "> "))
		equal(t, out.String(), "> re one two\n\n> ")
	})
}

func TestLetterWaitsForAClient(t *testing.T) {
	scenario(t, func(t *testing.T, d *daemon) {
		d.post(store.Letter{Text: "tea"})
		time.Sleep(90 * time.Minute)
		equal(t, d.script("hi\n"), "tea\nre hi\n")
		d.post(store.Letter{Text: "after the client left"})
		equal(t, d.script(""), "after the client left\n")
		equal(t, d.script(""), "")
	})
}

func TestFileIsSavedAndNamed(t *testing.T) {
	scenario(t, func(t *testing.T, d *daemon) {
		name, err := d.hub.Spool.Add(strings.NewReader("pdf"))
		d.must(err)
		d.post(store.Letter{Text: "caption", File: &store.File{Name: "报告 1.pdf", Size: 3, Copy: name}})
		path, rest, _ := strings.Cut(strings.TrimPrefix(d.script(""), "File: "), "\n")
		content, err := os.ReadFile(path)
		d.must(err)
		equal(t, string(content)+" "+path[strings.LastIndex(path, "/"):]+" "+rest, "pdf /报告 1.pdf caption\n")
	})
}

func TestControlCharactersAreDropped(t *testing.T) {
	equal(t, printable("a\x1b[2J\x07\r\u009b\x7f\tb\n你"), "a[2J\tb\n你")
	scenario(t, func(t *testing.T, d *daemon) {
		d.post(store.Letter{Text: "a\x1b]0;title\x07\u009b"})
		if out := d.script(""); !strings.Contains(out, "title") || strings.ContainsAny(out, "\x1b\x07\u009b") {
			t.Errorf("printed %q", out)
		}
	})
}

func TestNewClientTakesOver(t *testing.T) {
	scenario(t, func(t *testing.T, d *daemon) {
		first, ended := d.dial(), make(chan error)
		go func() { ended <- Chat(t.Context(), first, strings.NewReader("one\n"), io.Discard, "") }()
		time.Sleep(time.Second / 2)
		// The first client's wait ends too, which must not pass for the end of the second's.
		equal(t, d.script("two\nthree\nfour\nfive\n"), "re one two\nre three\nre four\nre five\n")
		if err := <-ended; err == nil || !strings.Contains(err.Error(), "another terminal") {
			t.Errorf("the first client ended with %v", err)
		}
	})
}

func TestStalledClientIsDroppedAndItsLetterKept(t *testing.T) {
	scenario(t, func(t *testing.T, d *daemon) {
		stalled := d.dial()
		synctest.Wait()
		d.post(store.Letter{Text: "tea"})
		time.Sleep(time.Minute)
		if _, _, err := stalled.ReadMessage(); err == nil {
			t.Error("the client is still attached")
		}
		equal(t, d.script(""), "tea\n")
	})
}

func TestErrorsReachTheUser(t *testing.T) {
	for line, want := range map[string]string{strings.Repeat("x", maxLine+1): "longer than 1 MB", "fail": "cannot take messages: short write"} {
		scenario(t, func(t *testing.T, d *daemon) {
			in, keyboard := io.Pipe()
			defer func() { _ = in.Close() }()
			go func() { _, _ = io.WriteString(keyboard, line+"\n") }()
			var out strings.Builder
			err := Chat(t.Context(), d.dial(), in, &out, "> ")
			if err == nil || !strings.Contains(out.String()+err.Error(), want) {
				t.Errorf("printed %q and ended with %v, want %q", out.String(), err, want)
			}
		})
	}
}
