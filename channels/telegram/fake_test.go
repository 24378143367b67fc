package telegram

import (
	"bytes"
	"context"
	"encoding/json"
	"encoding/xml"
	"errors"
	"fmt"
	"image"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/url"
	"path"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"
	"unicode/utf16"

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

func bad(why string) http.HandlerFunc { return refuse(400, "Bad Request: "+why, nil) }

func unknownMethod(w http.ResponseWriter, r *http.Request) {
	refuse(404, "Not Found: method not found", nil)(w, r)
}

// chat serves the methods that act in a chat.
func (f *fake) chat(method string, r *http.Request) http.HandlerFunc {
	s := sent{Method: method, Chat: r.FormValue("chat_id"), Thread: r.FormValue("message_thread_id")}
	if to := f.moved[s.Chat]; to != 0 {
		return refuse(400, "Bad Request: group chat was upgraded to a supergroup chat", object{"migrate_to_chat_id": to})
	}
	switch method {
	case "sendMessage", "sendPhoto", "sendDocument", "sendVoice":
		return f.send(s, r)
	case "editMessageText":
		return f.edit(s, r)
	case "sendMessageDraft":
		return f.draft(s, r)
	case "deleteMessage":
		old := f.find(r)
		if old == nil {
			return bad("message to delete not found")
		}
		old.Deleted = true
	case "sendChatAction":
		f.typing = append(f.typing, s.Chat+" "+s.Thread+" "+r.FormValue("action"))
	case "answerCallbackQuery":
		f.answered = append(f.answered, r.FormValue("callback_query_id"))
	case "getChatMember":
		if status := f.statuses[r.FormValue("user_id")]; status != "" {
			return succeed(object{"status": status})
		}
		return bad("member not found")
	case "setMyCommands":
		return f.setMenu(r)
	default:
		return unknownMethod
	}
	return succeed(true)
}

func (f *fake) send(s sent, r *http.Request) http.HandlerFunc {
	var reply struct {
		ID       int  `json:"message_id"`
		Optional bool `json:"allow_sending_without_reply"`
	}
	_ = json.Unmarshal([]byte(r.FormValue("reply_parameters")), &reply)
	if strconv.Itoa(reply.ID) != f.deleted {
		s.Quotes = reply.ID
	} else if !reply.Optional {
		return bad("message to be replied not found")
	}
	if s.Method != "sendMessage" {
		file, header, err := r.FormFile(strings.ToLower(strings.TrimPrefix(s.Method, "send")))
		if err != nil || header.Size == 0 {
			return bad("file must be non-empty")
		}
		magic := make([]byte, 4)
		if _, _ = file.ReadAt(magic, 0); s.Method == "sendVoice" && string(magic) != "OggS" {
			return bad("wrong type of the voice")
		}
		size, _, err := image.DecodeConfig(file)
		if w, h := size.Width, size.Height; s.Method == "sendPhoto" && (err != nil || header.Size > 10<<20 || w+h > 10000 || w > 20*h || h > 20*w) {
			return bad("PHOTO_INVALID_DIMENSIONS")
		}
		s.Name, s.Size = header.Filename, int(header.Size)
	}
	if why := s.read(r); why != "" {
		return bad(why)
	}
	f.sent = append(f.sent, s)
	return succeed(object{"message_id": len(f.sent), "date": 1})
}

// find goes by the number alone, as if another chat had a message with the same.
func (f *fake) find(r *http.Request) *sent {
	if id, _ := strconv.Atoi(r.FormValue("message_id")); id >= 1 && id <= len(f.sent) && !f.sent[id-1].Deleted {
		return &f.sent[id-1]
	}
	return nil
}

func (f *fake) edit(s sent, r *http.Request) http.HandlerFunc {
	switch why, old := s.read(r), f.find(r); {
	case why != "":
		return bad(why)
	case old == nil:
		return bad("message to edit not found")
	case old.Text == s.Text && old.Buttons == s.Buttons:
		return bad("message is not modified: specified new message content and reply markup are exactly the same")
	default:
		old.Text, old.Buttons = s.Text, s.Buttons
		return succeed(object{"message_id": 1, "date": 1})
	}
}

func (f *fake) draft(s sent, r *http.Request) http.HandlerFunc {
	s.Name = r.FormValue("draft_id")
	if id, _ := strconv.Atoi(s.Name); id == 0 || strings.HasPrefix(s.Chat, "-") {
		return bad("TEXTDRAFT_PEER_INVALID")
	}
	if why := s.read(r); why != "" {
		return bad(why)
	}
	if r.FormValue("can_stop") == "true" {
		s.Buttons = "stop"
	}
	f.drafts = append(f.drafts, s)
	return succeed(true)
}

// read takes the text and the buttons from a request, or says why they are refused.
func (s *sent) read(r *http.Request) (why string) {
	field, limit, ok := "text", 4096, true
	if s.Size > 0 {
		field, limit = "caption", 1024
	}
	if s.Text = r.FormValue(field); r.FormValue("parse_mode") == "HTML" {
		s.Text, ok = visible(s.Text)
	}
	switch hasLinkPreview := s.Method == "sendMessage" || s.Method == "editMessageText"; {
	case !ok:
		return "can't parse entities"
	case len(utf16.Encode([]rune(s.Text))) > limit:
		return "message is too long"
	case hasLinkPreview && s.Text == "":
		return "message text is empty"
	case hasLinkPreview && r.FormValue("link_preview_options") != `{"is_disabled":true}`:
		return "this fake wants link previews off"
	}
	return s.readButtons(r.FormValue("reply_markup"))
}

func (s *sent) readButtons(markup string) (why string) {
	var keyboard struct {
		Rows [][]map[string]string `json:"inline_keyboard"`
	}
	if markup != "" && (json.Unmarshal([]byte(markup), &keyboard) != nil || keyboard.Rows == nil) {
		return "can't parse reply keyboard markup JSON object"
	}
	var rows []string
	for _, row := range keyboard.Rows {
		var keys []string
		for _, key := range row {
			if data := key["callback_data"]; data == "" || len(data) > 64 {
				return "BUTTON_DATA_INVALID"
			}
			keys = append(keys, key["text"]+"="+key["callback_data"])
		}
		rows = append(rows, strings.Join(keys, ","))
	}
	if s.Buttons = strings.Join(rows, "|"); len(rows) > 100 {
		return "reply markup is too long"
	}
	return ""
}

func visible(html string) (string, bool) {
	var text strings.Builder
	for decoder := xml.NewDecoder(strings.NewReader(html)); ; {
		token, err := decoder.Token()
		if err != nil {
			return text.String(), errors.Is(err, io.EOF)
		}
		if data, ok := token.(xml.CharData); ok {
			text.Write(data)
		}
	}
}

func (f *fake) setMenu(r *http.Request) http.HandlerFunc {
	var menu []object
	_ = json.Unmarshal([]byte(r.FormValue("commands")), &menu)
	for _, command := range menu {
		name, help := command["command"].(string), command["description"].(string)
		if !regexp.MustCompile(`^[a-z0-9_]{1,32}$`).MatchString(name) || help == "" || len([]rune(help)) > 256 {
			return bad("BOT_COMMAND_INVALID")
		}
	}
	if f.menus == nil {
		f.menus = map[string][]object{}
	}
	f.menus[r.FormValue("language_code")] = menu
	return succeed(true)
}

func (f *fake) setWebhook(r *http.Request) http.HandlerFunc {
	if !strings.HasPrefix(r.FormValue("url"), "https://") {
		return bad("bad webhook: An HTTPS URL must be provided for webhook")
	}
	if !regexp.MustCompile(`^[\w-]{1,256}$`).MatchString(r.FormValue("secret_token")) {
		return bad("secret token contains unallowed characters")
	}
	f.webhook = r.Form
	return succeed(true)
}
