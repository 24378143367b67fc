package telegram

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/url"
	"path"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"magpie/channels"
	"magpie/store"
)

const secret = "SECRET-half_0f-the-token"

type object = map[string]any

// fake is a Bot API server in memory, so it works on a fake clock.
type fake struct {
	mu      sync.Mutex
	botID   int
	queue   []queued
	arrived chan struct{}
	webhook url.Values // the parameters of setWebhook, if one is set
	calls   []string   // each method called, and for a poll its offset
	sent    []sent
	files   map[string][]byte
	deleted string           // the id of a message that is gone
	moved   map[string]int64 // groups that became supergroups
	faults  map[string][]http.HandlerFunc
	log     bytes.Buffer

	seesAll  bool              // privacy mode is off
	statuses map[string]string // of the members of every group, by user id
	drafts   []sent            // Name is the draft's id
	typing   []string
	menus    map[string][]object // by language
	answered []string            // button presses
}

type queued struct {
	id  int
	raw json.RawMessage
}

type sent struct {
	Method, Chat, Thread, Text, Name string
	Quotes, Size                     int
	Buttons                          string // "label=data", with "," within a row and "|" between rows
	Deleted                          bool
}

func newFake() *fake {
	return &fake{botID: 42, arrived: make(chan struct{}, 1), faults: map[string][]http.HandlerFunc{}}
}

func (f *fake) token() string { return fmt.Sprint(f.botID, ":", secret) }

func (f *fake) adapter(t *testing.T) *Adapter { return f.adapterWith(t, f.token()+"\n") }

func (f *fake) adapterWith(t *testing.T, token string) *Adapter {
	return newAdapter(t, Config{Token: token}, f.env())
}

func (f *fake) env() channels.Env {
	return channels.Env{HTTP: &http.Client{Transport: f}, Log: slog.New(slog.NewTextHandler(&f.log, nil))}
}

func newAdapter(t *testing.T, cfg Config, env channels.Env) *Adapter {
	t.Helper()
	cfg.APIURL = "http://telegram.test/"
	a, err := New(cfg, env)
	if err != nil {
		t.Fatal(err)
	}
	return a
}

// push queues an update that has these JSON fields beside its id.
func (f *fake) push(id int, fields string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.queue = append(f.queue, queued{id, fmt.Appendf(nil, `{"update_id":%d,%s}`, id, fields)})
	select {
	case f.arrived <- struct{}{}:
	default:
	}
}

// next has the next call of a method answered by the handler.
func (f *fake) next(method string, handler http.HandlerFunc) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.faults[method] = append(f.faults[method], handler)
}

func refuse(code int, description string, parameters object) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(code)
		_ = json.NewEncoder(w).Encode(object{"ok": false, "error_code": code, "description": description, "parameters": parameters})
	}
}

func succeed(result any) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		_ = json.NewEncoder(w).Encode(object{"ok": true, "result": result})
	}
}

// page answers as a proxy does, echoing the path and so the token.
func page(status int) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Location", r.URL.Path)
		http.Error(w, "<h1>"+r.URL.Path, status)
	}
}

func hang(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }

func (f *fake) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	w := httptest.NewRecorder()
	f.route(r)(w, r)
	if err := r.Context().Err(); err != nil {
		return nil, fmt.Errorf("%s: %w", r.URL.Host, err)
	}
	return w.Result(), nil
}

func (f *fake) route(r *http.Request) http.HandlerFunc {
	f.mu.Lock()
	defer f.mu.Unlock()
	method := path.Base(r.URL.Path)
	f.calls = append(f.calls, strings.TrimSpace(method+" "+r.FormValue("offset")))
	if faults := f.faults[method]; len(faults) > 0 {
		f.faults[method] = faults[1:]
		return faults[0]
	}
	if id, ok := strings.CutPrefix(r.URL.Path, "/file/bot"+f.token()+"/documents/"); ok {
		return func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(f.files[id]) }
	}
	if r.URL.Path != "/bot"+f.token()+"/"+method {
		return refuse(401, "Unauthorized", nil)
	}
	switch method {
	case "getMe":
		return succeed(object{"id": f.botID, "is_bot": true, "first_name": "Magpie", "username": "Magpie_bot", "can_read_all_group_messages": f.seesAll})
	case "getUpdates":
		return f.getUpdates(r)
	case "deleteWebhook":
		if f.webhook = nil; r.FormValue("drop_pending_updates") == "true" {
			f.queue = nil
		}
		return succeed(true)
	case "getFile":
		if f.files[r.FormValue("file_id")] == nil {
			return refuse(400, "Bad Request: invalid file_id", nil)
		}
		return succeed(object{"file_path": "documents/" + r.FormValue("file_id")})
	case "setWebhook":
		return f.setWebhook(r)
	}
	return f.chat(method, r)
}

func (f *fake) getUpdates(r *http.Request) http.HandlerFunc {
	if f.webhook != nil {
		return refuse(409, "Conflict: can't use getUpdates method while webhook is active", nil)
	}
	var allowed []string
	if json.Unmarshal([]byte(r.FormValue("allowed_updates")), &allowed) != nil {
		return refuse(400, "Bad Request: this fake wants allowed_updates on every poll", nil)
	}
	offset, _ := strconv.Atoi(r.FormValue("offset"))
	seconds, _ := strconv.Atoi(r.FormValue("timeout"))
	for timeout, waiting := time.After(time.Duration(seconds)*time.Second), true; ; {
		f.queue = slices.DeleteFunc(f.queue, func(u queued) bool {
			var kinds object
			_ = json.Unmarshal(u.raw, &kinds)
			return u.id < offset || kinds["some_new_kind"] == nil && !slices.ContainsFunc(allowed, func(kind string) bool { return kinds[kind] != nil })
		})
		if len(f.queue) > 0 || !waiting {
			break
		}
		f.mu.Unlock()
		select {
		case <-f.arrived:
		case <-timeout:
			waiting = false
		case <-r.Context().Done():
			waiting = false
		}
		f.mu.Lock()
	}
	updates := []json.RawMessage{}
	for _, u := range f.queue[:min(100, len(f.queue))] {
		updates = append(updates, u.raw)
	}
	return succeed(updates)
}

// sink records what it is told, and drops repeats as the real one does.
type sink struct {
	events   []string
	messages []channels.Message
	broken   error
}

func (s *sink) Connected() { s.events = append(s.events, "connected") }

func (s *sink) Disconnected(error) { s.events = append(s.events, "disconnected") }

func (s *sink) Cursor(context.Context, string) (string, error) { return "", nil }

func (s *sink) Cursors(context.Context, string) ([]channels.Cursor, error) { return nil, nil }

func (s *sink) Accept(_ context.Context, messages []channels.Message, _ ...channels.Cursor) error {
	if s.broken != nil {
		return s.broken
	}
	s.events = append(s.events, fmt.Sprint("accept ", len(messages)))
	for _, m := range messages {
		if !slices.ContainsFunc(s.messages, func(old channels.Message) bool { return old.Key == m.Key }) {
			s.messages = append(s.messages, m)
		}
	}
	return nil
}

func (s *sink) Reachable(_ context.Context, chat store.Address) error {
	s.events = append(s.events, fmt.Sprint("reachable ", chat.Chat, " ", chat.Group))
	return s.broken
}

func (s *sink) Moved(_ context.Context, from, to string) error {
	s.events = append(s.events, "moved "+from+" "+to)
	return s.broken
}

func (s *sink) texts() (texts []string) {
	for _, m := range s.messages {
		texts = append(texts, m.Text)
	}
	return texts
}

// receive runs Receive until it has nothing to do. The function that it returns ends it and gives its error.
func receive(t *testing.T, a *Adapter, s *sink) (stop func() error) {
	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan error, 1)
	go func() { done <- a.Receive(ctx, s) }()
	synctest.Wait()
	return func() error { cancel(); return <-done }
}

// drain receives all that is queued.
func drain(t *testing.T, f *fake, s *sink) {
	t.Helper()
	if err := receive(t, f.adapter(t), s)(); !errors.Is(err, context.Canceled) {
		t.Fatalf("Receive ended with %v", err)
	}
}

func same[T any](t *testing.T, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got  %+v\nwant %+v", got, want)
	}
}

// failed checks an error's kind and wording, and that it keeps the token to itself.
func failed(t *testing.T, err error, kind channels.FailureKind, phrase string) channels.Failure {
	t.Helper()
	if err == nil {
		t.Fatalf("no error, want one of kind %d", kind)
	}
	failure := channels.Classify(err)
	if failure.Kind != kind || !strings.Contains(err.Error(), phrase) || strings.Contains(err.Error(), secret) {
		t.Errorf("got kind %d: %v\nwant kind %d: %s", failure.Kind, err, kind, phrase)
	}
	return *failure
}
