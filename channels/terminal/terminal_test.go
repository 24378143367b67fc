package terminal

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gorilla/websocket"

	"magpie/channels"
	"magpie/channels/channeltest"
	"magpie/internal/backoff"
	"magpie/internal/events"
	"magpie/internal/redact"
	"magpie/internal/workspace"
	"magpie/store"
	"magpie/store/bolt/bolttest"
)

// daemon is a hub with the terminal, and an agent that takes a second to echo.
type daemon struct {
	t       *testing.T
	hub     *channels.Hub
	network channeltest.Network
	last    string // the text that was routed last
}

func scenario(t *testing.T, test func(*testing.T, *daemon)) {
	synctest.Test(t, func(t *testing.T) {
		s, log := bolttest.Open(t), slog.New(slog.DiscardHandler)
		d := &daemon{t: t, hub: &channels.Hub{Store: s, Spool: workspace.Spool(t.TempDir()), Secrets: &redact.Secrets{}, Events: &events.Bus{}, Log: log}}
		adapter := New(d.hub, workspace.Folders(t.TempDir()), workspace.Spool(t.TempDir()))
		d.hub.Add(Name, adapter, false)
		var wg sync.WaitGroup
		wg.Go(func() { d.hub.Run(t.Context(), d, Name) })
		wg.Go(func() { store.Stage{Topic: store.SessionReady, Pass: d.answer}.Run(t.Context(), s, log) })
		d.network = channeltest.Serve(t, adapter)
		t.Cleanup(wg.Wait)
		test(t, d)
	})
}

func (*daemon) Owners(context.Context) ([]store.Origin, error) { return nil, nil }

func (*daemon) Accounts(context.Context, store.ID) ([]store.Origin, error) { return nil, nil }

func (d *daemon) Route(_ context.Context, m channels.Message) (store.Effects, error) {
	if d.last = m.Text; m.Text == "fail" {
		return store.Effects{}, io.ErrShortWrite
	}
	return store.Effects{Inbox: []store.Input{{Session: m.Chat.Session(), Kind: store.Message, Origin: store.Origin{Message: m.ID}, Text: m.Text, Files: m.Files}}}, nil
}

// answer echoes all that waits in one message, so lines that were sent together show as one.
func (d *daemon) answer(ctx context.Context) (time.Time, error) {
	sessions, next, err := d.hub.Store.Claim(ctx, "", 1)
	if len(sessions) == 0 || !backoff.Sleep(ctx, time.Second) {
		return next, err
	}
	inputs, err := d.hub.Store.Inbox(ctx, sessions[0].Session)
	if err != nil {
		return next, err
	}
	step := store.Step{Effects: store.Effects{Outbox: []store.Outgoing{{To: store.PrivateChat(Operator), Text: "re"}}}}
	for _, input := range inputs {
		step.Consume = append(step.Consume, input.Seq)
		msg := &step.Outbox[0]
		msg.Text, msg.ReplyTo, msg.Markdown = msg.Text+" "+input.Text, input.Origin.Message, input.Text != "refuse"
		for _, file := range input.Files {
			d.must(d.hub.Fetch(ctx, Name, file, func(content io.Reader) error {
				text, err := io.ReadAll(content)
				msg.Text += " " + file.Name + "=" + string(text)
				return err
			}))
		}
	}
	return time.Now(), d.hub.Store.Commit(ctx, sessions[0].Lease, step)
}

func (d *daemon) dial(mode string) *websocket.Conn {
	d.t.Helper()
	dialer := websocket.Dialer{NetDialContext: d.network.Dial}
	conn, response, err := dialer.Dial("ws://daemon.test/?"+mode, nil)
	d.must(err)
	response.Body.Close()
	return conn
}

func (d *daemon) join(mode string) *Client {
	d.t.Helper()
	client := NewClient(d.dial(mode))
	d.t.Cleanup(client.Close)
	return client
}

// ask returns a question's standard output, its standard error and its failure, between bars.
func (d *daemon) ask(ctx context.Context, question string) string {
	var out, aside strings.Builder
	client := d.join(Question)
	defer client.Close()
	err := client.Ask(ctx, question, &out, &aside)
	return fmt.Sprint(&out, "|", &aside, "|", err)
}

// script pipes in some lines and returns the output.
func (d *daemon) script(lines string) string {
	d.t.Helper()
	var out strings.Builder
	client := d.join(Conversation)
	d.must(client.Pipe(d.t.Context(), strings.NewReader(lines), &out, io.Discard))
	client.Close()
	synctest.Wait()
	return out.String()
}

func (d *daemon) post(msg store.Outgoing) {
	d.t.Helper()
	msg.To = store.PrivateChat(Operator)
	d.must(d.hub.Store.Apply(d.t.Context(), store.Effects{Outbox: []store.Outgoing{msg}}))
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

func TestMessageWaitsForAClient(t *testing.T) {
	scenario(t, func(t *testing.T, d *daemon) {
		d.post(store.Outgoing{Text: "tea"})
		time.Sleep(90 * time.Minute)
		equal(t, d.script("hi\n"), "tea\nre hi\n")
		d.post(store.Outgoing{Text: "after the client left"})
		equal(t, d.script(""), "after the client left\n")
		equal(t, d.script(""), "")
	})
}

func TestFileIsSavedAndNamed(t *testing.T) {
	scenario(t, func(t *testing.T, d *daemon) {
		name, err := d.hub.Spool.Add(strings.NewReader("pdf"))
		d.must(err)
		d.post(store.Outgoing{Text: "caption", File: &store.File{Name: "报告 1.pdf", Size: 3, Copy: name}})
		path, rest, _ := strings.Cut(strings.TrimPrefix(d.script(""), "File: "), "\n")
		content, err := os.ReadFile(path)
		d.must(err)
		equal(t, string(content)+" "+path[strings.LastIndex(path, "/"):]+" "+rest, "pdf /报告 1.pdf caption\n")
	})
}

func TestControlCharactersAreDropped(t *testing.T) {
	equal(t, Printable("a\x1b[2J\x07\r\u009b\x7f\tb\n你"), "a[2J\tb\n你")
	scenario(t, func(t *testing.T, d *daemon) {
		d.post(store.Outgoing{Text: "a\x1b]0;title\x07\u009b"})
		if out := d.script(""); !strings.Contains(out, "title") || strings.ContainsAny(out, "\x1b\x07\u009b") {
			t.Errorf("printed %q", out)
		}
	})
}

func TestNewClientTakesOver(t *testing.T) {
	scenario(t, func(t *testing.T, d *daemon) {
		first, ended := d.join(Conversation), make(chan error)
		go func() { ended <- first.Pipe(t.Context(), strings.NewReader("one\n"), io.Discard, io.Discard) }()
		time.Sleep(time.Second / 2)
		// The first client's wait ends too, which must not pass for the end of the second's.
		equal(t, d.script("two\nthree\nfour\nfive\n"), "re one two\nre three\nre four\nre five\n")
		if err := <-ended; err == nil || !strings.Contains(err.Error(), "another terminal") {
			t.Errorf("the first client ended with %v", err)
		}
	})
}

func TestStalledClientIsDroppedAndItsMessageKept(t *testing.T) {
	scenario(t, func(t *testing.T, d *daemon) {
		stalled := d.dial(Conversation)
		synctest.Wait()
		d.post(store.Outgoing{Text: "tea"})
		time.Sleep(time.Minute)
		if _, _, err := stalled.ReadMessage(); err == nil {
			t.Error("the client is still attached")
		}
		equal(t, d.script(""), "tea\n")
	})
}

func TestErrorsReachTheUser(t *testing.T) {
	for line, want := range map[string]string{
		strings.Repeat("x", MaxText+1): "longer than 1 MB",
		"fail":                         "cannot take messages: short write",
		"/attach":                      "name a file",
		"/attach absent.txt":           "absent.txt",
		"/attach " + os.DevNull:        "is empty",
	} {
		scenario(t, func(t *testing.T, d *daemon) {
			err := d.join(Conversation).Pipe(t.Context(), strings.NewReader(line), io.Discard, io.Discard)
			if err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("ended with %v, want %q", err, want)
			}
		})
	}
}

func TestAttachmentGoesWithTheNextMessage(t *testing.T) {
	scenario(t, func(t *testing.T, d *daemon) {
		path := filepath.Join(t.TempDir(), "报告 1.txt")
		d.must(os.WriteFile(path, []byte("tea"), 0o600))
		equal(t, d.script("/attach '"+path+"'\none\ntwo"), "re one 报告 1.txt=tea\nre two\n")
	})
}

func TestQuestionPrintsOnlyItsAnswer(t *testing.T) {
	scenario(t, func(t *testing.T, d *daemon) {
		d.post(store.Outgoing{Text: "an old answer", Markdown: true, ReplyTo: Question + "1"})
		time.AfterFunc(time.Second/2, func() {
			d.hub.Events.Publish(events.Event{Kind: events.Tool, Name: "fetch", Outcome: "ok", Chat: "telegram:1"})
			d.hub.Events.Publish(events.Event{Kind: events.Tool, Name: "shell", Outcome: "ok", Chat: string(Operator), Millis: 300, Detail: "list\x1b\nfiles"})
			d.post(store.Outgoing{Text: "a task's report", Markdown: true})
		})
		equal(t, d.ask(t.Context(), `**a** \"b`+"\x1b"), `re **a** \"b`+"\n|an old answer\n✓ shell (0.3 s) list files\na task's report\n|<nil>")
		time.AfterFunc(time.Second/2, func() {
			d.post(store.Outgoing{Text: "Background task done: a job's words", Markdown: true, For: Operator})
			d.post(store.Outgoing{Text: "a **subagent's** report", Markdown: true, For: Operator, Asker: Operator})
		})
		equal(t, d.ask(t.Context(), "go"), "a **subagent's** report\nre go\n|Background task done: a job's words\n|<nil>")
		equal(t, d.ask(t.Context(), "refuse"), "|re refuse\n|there is no answer")
	})
}

func TestQuestionsTakeTurnsBesideAConversation(t *testing.T) {
	scenario(t, func(t *testing.T, d *daemon) {
		s := d.talk(40, 10)
		var wg sync.WaitGroup
		for _, question := range []string{"a", "b", "c"} {
			wg.Go(func() { equal(t, d.ask(t.Context(), question), "re "+question+"\n||<nil>") })
		}
		time.Sleep(time.Second / 2)
		d.post(store.Outgoing{Text: "tea"})
		wg.Wait()
		s.shows("tea", "", "> █")
	})
}

func TestInterruptedQuestionSendsStop(t *testing.T) {
	scenario(t, func(t *testing.T, d *daemon) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second/2)
		defer cancel()
		equal(t, d.ask(ctx, "one"), "||interrupted")
		equal(t, d.last, "/stop")
	})
}
