package channels

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"log/slog"
	"reflect"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"magpie/channels/render"
	"magpie/internal/redact"
	"magpie/internal/workspace"
	"magpie/store"
	"magpie/store/bolt/bolttest"
)

const day = 24 * time.Hour

var (
	ann   = store.PrivateChat("chat:ann")
	bob   = store.PrivateChat("chat:bob")
	owner = store.PrivateChat("chat:owner")
)

func group(id string) store.Address { return store.Address{Channel: "chat", Chat: id, Group: true} }

// platform is a scripted Adapter. Without a script it stays connected and takes every part.
type platform struct {
	limits  Limits
	receive func(context.Context, Sink) error
	send    func(context.Context, Part) error
	open    func() (io.ReadCloser, error)

	mu    sync.Mutex
	calls []call
}

// call is one Send that returned.
type call struct {
	Part
	content string
	at      time.Time
	err     error
}

func (p *platform) Limits() Limits { return p.limits }

func (p *platform) Receive(ctx context.Context, sink Sink) error {
	if p.receive != nil {
		if err := p.receive(ctx, sink); err != nil {
			return err
		}
	} else {
		sink.Connected()
	}
	<-ctx.Done()
	return ctx.Err()
}

func (p *platform) Send(ctx context.Context, part Part) error {
	c := call{Part: part, at: time.Now()}
	if part.File != nil {
		content, _ := io.ReadAll(part.File.Reader())
		c.content = string(content)
	}
	if p.send != nil {
		c.err = p.send(ctx, part)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.calls = append(p.calls, c)
	return c.err
}

func (p *platform) Open(context.Context, store.Attachment) (io.ReadCloser, error) { return p.open() }

func (p *platform) all() []call {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.calls)
}

// tried lists the sends to a chat, arrived those that worked, and texts their texts.
func (p *platform) tried(to store.Address) []call {
	return slices.DeleteFunc(p.all(), func(c call) bool { return c.To != to })
}

func (p *platform) arrived(to store.Address) []call {
	return slices.DeleteFunc(p.tried(to), func(c call) bool { return c.err != nil })
}

func (p *platform) texts(to store.Address) []string {
	return each(p.arrived(to), func(c call) string { return c.Text })
}

// rig is a hub with the channel "chat", a real store, and a host that echoes what is addressed to it.
type rig struct {
	*platform
	t       *testing.T
	hub     *Hub
	store   *countingStore
	log     logBuffer
	paced   bool
	adapter Adapter   // if set, it stands in front of the platform
	other   *platform // if set, the channel "other"
	route   func(Message) (store.Effects, error)
	stop    func()
}

// scenario runs a test on a fake clock.
func scenario(t *testing.T, test func(*testing.T, *rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{t: t, store: &countingStore{Store: bolttest.Open(t)}, stop: func() {}}
		r.platform = &platform{limits: Limits{Dialect: render.Plain, MaxText: 1000, MaxDownload: 100, MaxUpload: 100}}
		r.hub = &Hub{Store: r.store, Spool: workspace.Spool(t.TempDir()), Secrets: &redact.Secrets{}, Log: slog.New(slog.NewTextHandler(&r.log, nil))}
		defer func() { r.stop() }()
		test(t, r)
	})
}

// start runs the channels anew: of an earlier run, only the store and the spool are left.
func (r *rig) start() {
	r.stop()
	time.Sleep(time.Millisecond)
	r.hub.Add("chat", cmp.Or[Adapter](r.adapter, r.platform), r.paced)
	names := []string{"chat"}
	if r.other != nil {
		r.hub.Add("other", r.other, false)
		names = append(names, "other")
	}
	ctx, cancel := context.WithCancel(r.t.Context())
	var wg sync.WaitGroup
	wg.Go(func() { r.hub.Run(ctx, r, names...) })
	r.stop = func() { cancel(); wg.Wait() }
	synctest.Wait()
}

func (r *rig) Owners(context.Context) ([]store.Origin, error) {
	return []store.Origin{{Address: owner}}, nil
}

func (r *rig) Accounts(_ context.Context, person store.ID) ([]store.Origin, error) {
	return []store.Origin{{Address: store.PrivateChat(person)}, {Address: store.PrivateChat("other:linked")}}, nil
}

func (r *rig) Route(_ context.Context, m Message) (effects store.Effects, err error) {
	if r.route != nil {
		return r.route(m)
	}
	if m.Addressed {
		effects.Outbox = []store.Outgoing{{To: m.Chat, ReplyTo: m.ID, Text: "re " + m.Text}}
	}
	return effects, nil
}

func (r *rig) sink() Sink { return &connection{channel: r.hub.channel("chat")} }

func message(chat store.Address, id, text string) Message {
	chat.Channel = ""
	return Message{ID: id, Key: chat.Chat + " " + id, Chat: chat, At: time.Now(), Addressed: true, Text: text}
}

func (r *rig) hear(messages ...Message) {
	r.t.Helper()
	r.must(r.sink().Accept(r.t.Context(), messages))
	synctest.Wait()
}

func (r *rig) post(queue ...store.Outgoing) {
	r.t.Helper()
	r.must(r.store.Apply(r.t.Context(), store.Effects{Outbox: queue}))
	synctest.Wait()
}

func (r *rig) say(to store.Address, texts ...string) {
	r.t.Helper()
	r.post(each(texts, func(text string) store.Outgoing { return store.Outgoing{To: to, Text: text} })...)
}

func (r *rig) file(content string) *store.File {
	r.t.Helper()
	name, err := r.hub.Spool.Add(strings.NewReader(content))
	r.must(err)
	return &store.File{Name: "报告.pdf", Size: int64(len(content)), Copy: name}
}

func (r *rig) waiting(to store.Address) int {
	r.t.Helper()
	queue, err := r.store.Outbox(r.t.Context(), to)
	r.must(err)
	return len(queue)
}

func (r *rig) dead(to store.Address) []UndeliveredPart {
	r.t.Helper()
	record, _, err := UndeliveredByChat.Get(r.t.Context(), r.store, "", to.Key())
	r.must(err)
	return record.Parts
}

func (r *rig) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

// failing is a script that fails the sends to one chat.
func failing(to store.Address, err error) func(context.Context, Part) error {
	return func(_ context.Context, part Part) error {
		if part.To == to {
			return err
		}
		return nil
	}
}

// until is a script that fails every send for a time.
func until(d time.Duration, err error) func(context.Context, Part) error {
	end := time.Now().Add(d)
	return func(context.Context, Part) error {
		if time.Now().Before(end) {
			return err
		}
		return nil
	}
}

func numbered(n int) (texts []string) {
	for i := range n {
		texts = append(texts, fmt.Sprint(i))
	}
	return texts
}

func each[T, U any](values []T, f func(T) U) (results []U) {
	for _, value := range values {
		results = append(results, f(value))
	}
	return results
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("%s: got %#v, want %#v", what, got, want)
	}
}

// countingStore counts the commits of arrivals, and can be made to fail those of outcomes.
type countingStore struct {
	store.Store
	accepts atomic.Int64
	full    atomic.Bool
}

func (s *countingStore) Accept(ctx context.Context, arrivals []store.Arrival, cursors []store.Record) error {
	s.accepts.Add(1)
	return s.Store.Accept(ctx, arrivals, cursors)
}

func (s *countingStore) Settle(ctx context.Context, outcome store.Outcome) error {
	if s.full.Load() {
		return io.ErrShortWrite
	}
	return s.Store.Settle(ctx, outcome)
}

type logBuffer struct {
	mu   sync.Mutex
	text strings.Builder
}

func (b *logBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *logBuffer) count(words string) int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return strings.Count(b.text.String(), words)
}
