package discord

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"net/http"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"
	"unicode/utf8"

	"github.com/gorilla/websocket"

	"magpie/channels"
	"magpie/channels/channeltest"
)

const (
	token = "very.secret.token"
	botID = "42"
)

type object = map[string]any

// fake is Discord in memory, with an adapter that talks to it. Server 7 has channel 10
// in category 9, thread 11 in that channel, the bot's role 70, and other roles 71 and 72.
type fake struct {
	*testing.T
	channels.Sink
	adapter *Adapter
	env     channels.Env
	sockets chan *websocket.Conn

	mu         sync.Mutex
	log        bytes.Buffer
	calls      []string
	faults     map[string]fault // by "METHOD /path", each used once
	budget     int              // identifies left
	lastID     uint64
	history    []object // of every channel, oldest first
	posts      []post
	nonces     map[string]object
	files      map[string]string // by path
	badReply   *fault            // the answer to any post with a reference
	heard      []channels.Message
	cursors    map[string]string
	commits    int
	storeFault func([]channels.Message) error // may fail a commit
	slow       map[string]time.Duration       // how long each call takes
	commands   []object
	pending    map[string]pending // interactions, by their callback's path
	responses  []object
}

type fault struct {
	status int
	body   string
	header http.Header
	after  bool // the request takes effect first
}

func apiError(status, code int) fault {
	return fault{status: status, body: fmt.Sprintf(`{"code":%d,"message":"no"}`, code)}
}

func (f fault) write(w http.ResponseWriter) {
	maps.Copy(w.Header(), f.header)
	w.WriteHeader(f.status)
	_, _ = io.WriteString(w, f.body)
}

// post is the body of a new message or of an edit.
type post struct {
	Channel     string
	Content     string
	Nonce       string
	Enforce     bool   `json:"enforce_nonce"`
	Mentions    object `json:"allowed_mentions"`
	Reference   object `json:"message_reference"`
	Attachments []struct{ ID, Filename, Title string }
	Flags       *int
	Components  []struct {
		Type       int
		Components []struct {
			Type, Style int
			Label       string
			ID          string `json:"custom_id"`
		}
	}
}

func run(t *testing.T, test func(*fake)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(time.Until(time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC))) // ids cannot predate 2015
		f := &fake{T: t, sockets: make(chan *websocket.Conn, 1), budget: 1000,
			faults: map[string]fault{}, nonces: map[string]object{}, files: map[string]string{},
			cursors: map[string]string{}, slow: map[string]time.Duration{}, pending: map[string]pending{}}
		f.env = channels.Env{
			HTTP: channeltest.Serve(t, f).Client(),
			Log:  slog.New(slog.NewTextHandler(&f.log, nil)),
		}
		f.restart(token)
		test(f)
	})
}

func (f *fake) restart(token string) {
	f.adapter = New(Config{Token: token, APIURL: "http://api.test/"}, f.env)
}

func (f *fake) Connected()                                            {}
func (f *fake) Cursor(_ context.Context, name string) (string, error) { return f.cursors[name], nil }

func (f *fake) Cursors(_ context.Context, prefix string) (found []channels.Cursor, _ error) {
	for name, value := range f.cursors {
		if strings.HasPrefix(name, prefix) {
			found = append(found, channels.Cursor{Name: name, Value: value})
		}
	}
	return found, nil
}

func (f *fake) Accept(_ context.Context, messages []channels.Message, cursors ...channels.Cursor) error {
	if f.storeFault != nil {
		if err := f.storeFault(messages); err != nil {
			return err
		}
	}
	f.heard = append(f.heard, messages...)
	f.commits++
	for _, cursor := range cursors {
		f.cursors[cursor.Name] = cursor.Value
	}
	return nil
}

func (f *fake) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.Host == "gateway.test" && r.URL.RawQuery == "v=10&encoding=json" {
		conn, _ := new(websocket.Upgrader).Upgrade(w, r, nil)
		f.sockets <- conn
		return
	}
	body, _ := io.ReadAll(r.Body)
	r.Body = io.NopCloser(bytes.NewReader(body))
	call := r.Method + " " + strings.TrimPrefix(r.URL.Path, "/api/v10")
	select {
	case <-time.After(f.slow[call]):
	case <-r.Context().Done():
		return
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.calls = append(f.calls, call)
	planned, faulty := f.faults[call]
	delete(f.faults, call)
	switch content, stored := f.files[r.URL.Path]; {
	case r.Host == "cdn.test" && stored && r.Header.Get("Authorization") == "":
		_, _ = io.WriteString(w, content)
	case r.Host != "api.test":
		http.NotFound(w, r)
	case r.Header.Get("Authorization") != "Bot "+token || !strings.HasPrefix(r.UserAgent(), "DiscordBot ("):
		apiError(http.StatusUnauthorized, 0).write(w)
	case faulty:
		if planned.after {
			f.answer(call, r)
		}
		planned.write(w)
	default:
		answer := f.answer(call, r)
		if refused, ok := answer.(fault); ok {
			refused.write(w)
			return
		}
		_ = json.NewEncoder(w).Encode(answer)
	}
}

func (f *fake) answer(call string, r *http.Request) any {
	switch call {
	case "GET /gateway/bot":
		return object{"url": "ws://gateway.test", "session_start_limit": object{"total": 1000, "remaining": f.budget, "reset_after": 3600_000}}
	case "GET /users/@me":
		return object{"id": botID}
	case "POST /users/@me/channels":
		var body map[string]string
		if json.NewDecoder(r.Body).Decode(&body) != nil || snowflake(body["recipient_id"]) == 0 {
			return apiError(http.StatusBadRequest, 50035)
		}
		return object{"id": "900" + body["recipient_id"], "type": 1}
	case "GET /channels/10":
		return object{"id": "10", "type": 0, "parent_id": "9", "guild_id": "7", "name": "team"}
	case "GET /channels/20":
		return object{"id": "20", "type": 15, "guild_id": "7", "available_tags": []object{{"id": "1", "name": "bug"}, {"id": "2", "name": "idea"}}}
	case "GET /channels/21":
		return object{"id": "21", "type": 11, "parent_id": "20", "guild_id": "7", "name": "Crash", "applied_tags": []string{"1"}}
	case "GET /channels/30":
		return object{"id": "30", "type": 0, "guild_id": "8", "name": "elsewhere"}
	case "GET /channels/11":
		return object{"id": "11", "type": 11, "parent_id": "10", "guild_id": "7", "name": "Kiln"}
	case "GET /channels/19":
		return object{"id": "19", "type": 12, "parent_id": "10", "guild_id": "7", "name": "Pay"}
	case "GET /applications/@me":
		return object{"id": "4200"}
	case getCommands:
		return f.listCommands(r)
	case putCommands:
		return f.overwriteCommands(r)
	case getServer:
		return object{"owner_id": "3", "roles": []object{{"id": "7", "permissions": "3072"}, {"id": "71", "permissions": "8192"},
			{"id": "73", "permissions": "8"}, {"id": "74", "permissions": "16"}, {"id": "75", "permissions": "1125899906842656"}}}
	case "GET /guilds/7/members/1":
		return object{"roles": []string{"73"}}
	case "GET /guilds/7/roles":
		return []object{{"id": "70", "tags": object{"bot_id": botID}}, {"id": "71", "name": "Cooks"}, {"id": "72", "tags": object{"bot_id": "43"}}}
	}
	switch steps := strings.Split(call, "/"); {
	case steps[1] == "interactions":
		return f.respond(call, r)
	case len(steps) == 4 && r.Method == http.MethodPost && steps[3] == "typing":
		return fault{status: http.StatusNoContent}
	case len(steps) == 4 && r.Method == http.MethodPost:
		return f.create(steps[2], r)
	case len(steps) == 4:
		return f.page(steps[2], r)
	case len(steps) == 5:
		if i := slices.IndexFunc(f.history, func(m object) bool { return m["id"] == steps[4] && m["channel_id"] == steps[2] }); i >= 0 {
			return f.touch(i, r)
		}
		return apiError(http.StatusNotFound, 10008)
	}
	return apiError(http.StatusNotFound, 10003)
}

func (f *fake) create(channel string, r *http.Request) any {
	p := post{Channel: channel}
	var attachments []object
	if file, header, err := r.FormFile("files[0]"); err == nil {
		_ = json.Unmarshal([]byte(r.FormValue("payload_json")), &p)
		if len(p.Attachments) != 1 || p.Attachments[0].ID != "0" || p.Attachments[0].Filename != header.Filename {
			return apiError(http.StatusBadRequest, 50035)
		}
		content, _ := io.ReadAll(file)
		attachments = []object{f.attach(header.Filename, p.Attachments[0].Title, string(content))}
	} else {
		_ = json.NewDecoder(r.Body).Decode(&p)
	}
	if refused := f.check(p); refused != nil {
		return refused
	}
	switch earlier := f.nonces[p.Nonce]; {
	case p.Content == "" && attachments == nil:
		return apiError(http.StatusBadRequest, 50006)
	case p.Reference != nil && f.badReply != nil:
		return *f.badReply
	case p.Enforce && earlier != nil && time.Since(earlier["timestamp"].(time.Time)) < 2*time.Minute:
		return earlier
	}
	f.posts = append(f.posts, p)
	f.nonces[p.Nonce] = f.record(object{"channel_id": channel, "author": object{"id": botID, "bot": true},
		"content": strings.TrimSpace(p.Content), "attachments": attachments, "flags": p.Flags, "components": p.Components})
	return f.nonces[p.Nonce]
}

// record adds a message to the history, with an id of the present moment.
func (f *fake) record(m object) object {
	f.lastID = max(f.lastID+1, uint64(time.Since(time.Date(2015, 1, 1, 0, 0, 0, 0, time.UTC)).Milliseconds())<<22)
	m["id"], m["timestamp"] = fmt.Sprint(f.lastID), time.Now()
	f.history = append(f.history, m)
	return m
}

// attach stores a file under a name that is cut down to ASCII.
func (f *fake) attach(name, title, content string) object {
	name = strings.Map(func(r rune) rune {
		if r <= '"' || r > '~' {
			return -1
		}
		return r
	}, name)
	if name == path.Ext(name) {
		name = "c953b519" + name
	}
	link := fmt.Sprint("/", len(f.files))
	f.files[link] = content
	return object{"id": "5", "filename": name, "title": title, "size": len(content), "url": "http://cdn.test" + link}
}

func (f *fake) count(call string) (n int) {
	for _, made := range f.calls {
		if made == call {
			n++
		}
	}
	return n
}

type login struct {
	Op int
	D  struct {
		Token   string
		Intents int
	}
}

// connect goes as far as the adapter's login.
func (f *fake) connect() (*websocket.Conn, login, <-chan error) {
	done := make(chan error, 1)
	go func() { done <- f.adapter.Receive(f.Context(), f) }()
	conn := <-f.sockets
	_ = conn.WriteJSON(object{"op": 10, "d": object{"heartbeat_interval": 41250}})
	var got login
	_ = conn.ReadJSON(&got)
	go func() { _, _ = io.Copy(io.Discard, conn.NetConn()) }()
	return conn, got, done
}

func ready(conn *websocket.Conn) {
	_ = conn.WriteJSON(object{"op": 0, "s": 1, "t": "READY",
		"d": object{"session_id": "s", "resume_gateway_url": "ws://gateway.test", "user": object{"id": botID}}})
}

// event is what deliver sends in place of MESSAGE_CREATE.
type event struct {
	kind string
	data any
}

// deliver sends messages over one connection, and returns what was stored and why Receive ended.
func (f *fake) deliver(messages ...any) ([]channels.Message, error) {
	f.heard = nil
	conn, got, done := f.connect()
	if got.Op == 2 {
		ready(conn)
	}
	for i, m := range messages {
		e, ok := m.(event)
		if !ok {
			e = event{"MESSAGE_CREATE", m}
		}
		_ = conn.WriteJSON(object{"op": 0, "s": i + 2, "t": e.kind, "d": e.data})
	}
	synctest.Wait()
	conn.Close()
	err := <-done
	return f.heard, err
}

func closeWith(conn *websocket.Conn, code int) {
	_ = conn.WriteMessage(websocket.CloseMessage, websocket.FormatCloseMessage(code, ""))
}

func (f *fake) wantKind(err error, kind channels.FailureKind, advice string) {
	f.Helper()
	if err == nil || channels.Classify(err).Kind != kind || !strings.Contains(err.Error(), advice) || strings.Contains(err.Error(), token) {
		f.Fatalf("got %v, want a failure of kind %d that says %q", err, kind, advice)
	}
}

const (
	getServer   = "GET /guilds/7"
	getCommands = "GET /applications/4200/commands"
	putCommands = "PUT /applications/4200/commands"
)

func invalid(field, code string) fault {
	return fault{status: 400, body: fmt.Sprintf(`{"code":50035,"message":"Invalid Form Body","errors":{%q:{"_errors":[{"code":%q}]}}}`, field, code)}
}

func fits(text string, most int) bool { return text != "" && utf8.RuneCountInString(text) <= most }

// check returns the fault in the body of a message, an edit or a response, or nil.
func (f *fake) check(p post) any {
	if parse, ok := p.Mentions["parse"].([]any); !ok || len(parse) > 0 || p.Mentions["replied_user"] == true {
		f.Errorf("allowed_mentions %v can ping", p.Mentions)
	}
	if utf8.RuneCountInString(p.Content) > 2000 {
		return invalid("content", "BASE_TYPE_MAX_LENGTH")
	}
	if len(p.Nonce) > 25 {
		return invalid("nonce", "NONCE_TYPE_TOO_LONG")
	}
	ids := map[string]bool{}
	for i, row := range p.Components {
		for j, b := range row.Components {
			if i >= 5 || j >= 5 || row.Type != 1 || b.Type != 2 || b.Style < 1 || b.Style > 4 || !fits(b.Label, 80) || !fits(b.ID, 100) || ids[b.ID] {
				return invalid("components", "INVALID")
			}
			ids[b.ID] = true
		}
	}
	return nil
}

// page lists a channel's history, newest first and without the fields that only the gateway adds.
func (f *fake) page(channel string, r *http.Request) any {
	after, before := snowflake(r.FormValue("after")), snowflake(r.FormValue("before"))
	if after > 0 && before > 0 || r.FormValue("limit") != "100" {
		return apiError(http.StatusBadRequest, 50035)
	}
	page := []object{}
	for _, m := range slices.Backward(f.history) {
		if id := snowflake(m["id"].(string)); m["channel_id"] == channel && id > after && (before == 0 || id < before) {
			m = maps.Clone(m)
			delete(m, "guild_id")
			delete(m, "member")
			page = append(page, m)
		}
	}
	if after > 0 {
		return page[max(len(page)-100, 0):]
	}
	return page[:min(len(page), 100)]
}

// touch reads, edits or deletes a message of the history.
func (f *fake) touch(i int, r *http.Request) any {
	m := f.history[i]
	switch r.Method {
	case http.MethodDelete:
		f.history = slices.Delete(f.history, i, i+1)
		return fault{status: http.StatusNoContent}
	case http.MethodPatch:
		var p post
		_ = json.NewDecoder(r.Body).Decode(&p)
		if refused := f.check(p); refused != nil {
			return refused
		}
		m["content"], m["components"], m["edited_timestamp"] = strings.TrimSpace(p.Content), p.Components, time.Now()
		if p.Flags != nil {
			m["flags"] = p.Flags
		}
	}
	return m
}

// pending is an interaction that awaits its first response.
type pending struct {
	command, answered bool
	since             time.Time
}

func (f *fake) respond(call string, r *http.Request) any {
	var body struct {
		Type int
		Data post
	}
	_ = json.NewDecoder(r.Body).Decode(&body)
	switch i, ok := f.pending[call]; {
	case i.answered:
		return apiError(http.StatusBadRequest, 40060)
	case !ok, time.Since(i.since) > 3*time.Second:
		return apiError(http.StatusNotFound, 10062)
	case body.Type == 4 && (f.check(body.Data) != nil || body.Data.Content == ""), body.Type > 5 && i.command:
		return apiError(http.StatusBadRequest, 50035)
	}
	f.pending[call] = pending{answered: true}
	private := body.Data.Flags != nil && *body.Data.Flags == 64
	f.responses = append(f.responses, object{"type": body.Type, "content": body.Data.Content, "private": private})
	return fault{status: http.StatusNoContent}
}

// listCommands adds fields and changes the order, and leaves translations out unless they are asked for.
func (f *fake) listCommands(r *http.Request) any {
	listed := []object{}
	for _, command := range slices.Backward(f.commands) {
		command = maps.Clone(command)
		command["id"], command["type"], command["name_localizations"] = "1", 1, nil
		if r.FormValue("with_localizations") != "true" {
			delete(command, "description_localizations")
		}
		listed = append(listed, command)
	}
	return listed
}

func (f *fake) overwriteCommands(r *http.Request) any {
	var commands []object
	_ = json.NewDecoder(r.Body).Decode(&commands)
	for _, command := range commands {
		options, _ := command["options"].([]any)
		for _, named := range append([]any{command}, options...) {
			name, _ := named.(object)["name"].(string)
			description, _ := named.(object)["description"].(string)
			if !regexp.MustCompile(`^[-_a-z0-9]{1,32}$`).MatchString(name) || !fits(description, 100) {
				return apiError(http.StatusBadRequest, 50035)
			}
		}
	}
	f.commands = commands
	return commands
}
