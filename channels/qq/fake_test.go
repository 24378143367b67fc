package qq

import (
	"bytes"
	"crypto/md5"
	"crypto/sha1"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"
	"unicode/utf8"

	"github.com/gorilla/websocket"
	"golang.org/x/time/rate"

	"magpie/channels"
	"magpie/store"
)

const (
	testSecret = "the-client-secret"
	testBlock  = 1 << 20
)

type object = map[string]any

// shown is a message as a chat sees it.
type shown struct {
	Path, Cites string
	Seq, Type   int
	Text        string
	File        stored
}

type stored struct {
	Path, Name string
	Type       int
	Data       string
}

// ticket is the right to answer one message.
type ticket struct {
	path string
	left int
	ends time.Time
	seqs []int
}

type chunked struct {
	md5, sha1, head string
	put, finished   map[int][]byte
}

type fault struct{ status, code int }

type refusedLink string

// platform is QQ in memory. It serves as an HTTP transport, so that it works on a fake clock.
type platform struct {
	t *testing.T
	*Adapter

	mu        sync.Mutex
	token     string
	tokenEnds time.Time
	issued    int
	secrets   []string
	requests  []string           // the last element of each path
	faults    map[string][]fault // by the last element of a path, each served once
	tickets   map[string]*ticket
	uploads   map[string]stored
	chunks    *chunked
	shown     []shown
	keyboards [][][]sentButton // of the messages that had one
	marks     int              // of typing
	presses   chan string      // that were acknowledged

	gateway      *httptest.Server
	script       func(*websocket.Conn) // what the gateway does with the next connection
	lookups      *rate.Limiter         // of the gateway's address
	sessionsLeft int
	firstIndex   int
	noActive     bool
	noMarkdown   bool
	links        []string          // that are refused
	refuses      func(shown) fault // a rule that no table knows
	noKeyboards  bool
}

func newPlatform(t *testing.T) *platform {
	p := &platform{t: t, faults: map[string][]fault{}, tickets: map[string]*ticket{}, uploads: map[string]stored{}, sessionsLeft: 9}
	p.lookups = rate.NewLimiter(rate.Every(30*time.Second), 10)
	p.presses = make(chan string, 9)
	p.Adapter = New(Config{AppID: "102", Secret: testSecret, APIURL: "http://api.test/", TokenURL: "http://token.test"}, channels.Env{
		HTTP:   &http.Client{Transport: p},
		Log:    slog.New(slog.DiscardHandler),
		Secret: func(secret string) { p.secrets = append(p.secrets, secret) },
	})
	return p
}

// restart replaces the adapter with one that remembers nothing.
func (p *platform) restart() { p.Adapter = New(p.cfg, p.env) }

// simulate runs a test against a platform on a fake clock.
func simulate(t *testing.T, test func(*testing.T, *platform)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) { test(t, newPlatform(t)) })
}

var (
	private = store.Address{Chat: "ANN"}
	group   = store.Address{Chat: "CLUB", Group: true}
	channel = store.Address{Chat: "70", Group: true, Route: "channel"}
	direct  = store.Address{Chat: "11", Route: "dm:90"}
)

// hear issues the ticket that a message earns.
func (p *platform) hear(from store.Address, id string) channels.MessageRef {
	earned := map[store.Address]ticket{
		private: {path: "/v2/users/ANN", left: 4, ends: time.Now().Add(time.Hour)},
		group:   {path: "/v2/groups/CLUB", left: 5, ends: time.Now().Add(5 * time.Minute)},
		channel: {path: "/channels/70", left: 99, ends: time.Now().Add(5 * time.Minute)},
		direct:  {path: "/dms/90", left: 99, ends: time.Now().Add(5 * time.Minute)},
	}[from]
	p.tickets[id] = &earned
	return channels.MessageRef{ID: id, At: time.Now()}
}

// send falls back on plain text, as delivery does.
func (p *platform) send(part channels.Part) error {
	err := p.Send(p.t.Context(), part)
	if channels.FailedAs(err, channels.BadMarkup) {
		part.Plain = true
		return p.Send(p.t.Context(), part)
	}
	return err
}

func (p *platform) mustSend(part channels.Part) {
	p.t.Helper()
	if err := p.send(part); err != nil {
		p.t.Fatal(err)
	}
}

func (p *platform) count(step string) int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(slices.DeleteFunc(slices.Clone(p.requests), func(s string) bool { return s != step }))
}

func (p *platform) RoundTrip(r *http.Request) (*http.Response, error) {
	var data []byte
	if r.Body != nil {
		data, _ = io.ReadAll(r.Body)
		r.Body.Close()
	}
	if int64(len(data)) != r.ContentLength {
		p.t.Errorf("%s: %d bytes, but %d declared", r.URL, len(data), r.ContentLength)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	w := httptest.NewRecorder()
	answer := p.serve(r, data)
	if link, ok := answer.(refusedLink); ok {
		w.WriteHeader(http.StatusBadRequest)
		answer = object{"code": 40034028, "message": "请求参数不允许包含url " + link}
	}
	if failed, ok := answer.(fault); ok {
		if failed.status == http.StatusTooManyRequests {
			w.Header().Set("Retry-After", "7")
		}
		w.WriteHeader(failed.status)
		answer = object{"code": failed.code, "message": "refused " + r.Header.Get("Authorization") + string(data[:min(len(data), 80)])}
	}
	err := json.NewEncoder(w).Encode(answer)
	return w.Result(), err
}

func refuse(code int) fault { return fault{http.StatusBadRequest, code} }

func (p *platform) serve(r *http.Request, data []byte) any {
	cut := strings.LastIndex(r.URL.Path, "/")
	path, step := r.URL.Path[:cut], r.URL.Path[cut+1:]
	p.requests = append(p.requests, step)
	if queued := p.faults[step]; len(queued) > 0 {
		p.faults[step] = queued[1:]
		return queued[0]
	}
	switch auth := r.Header.Get("Authorization"); {
	case r.URL.String() == "http://token.test/app/getAppAccessToken":
		return p.issue(data)
	case r.URL.Host == "storage.test":
		if auth != "" {
			p.t.Error("the storage host was shown the token")
		}
		if index, err := strconv.Atoi(r.URL.Query().Get("part")); err == nil {
			p.chunks.put[index] = data
		}
		return "content"
	case auth != "QQBot "+p.token || time.Now().After(p.tokenEnds):
		return fault{http.StatusUnauthorized, 11244}
	case r.URL.Path == "/gateway/bot" && !p.lookups.Allow():
		return refuse(100017)
	case r.URL.Path == "/gateway/bot":
		return object{"url": "ws" + strings.TrimPrefix(p.gateway.URL, "http"), "session_start_limit": object{"total": 9, "remaining": p.sessionsLeft, "reset_after": 3_600_000}}
	case r.URL.Path == "/users/@me":
		return object{"id": "42", "username": "Magpie"}
	case r.URL.Path == "/channels/70/messages/earlier":
		return object{"message": object{"guild_id": "90", "author": object{"id": "12", "username": "Bob"}, "content": "a &lt; b", "embeds": []object{{"title": "Up"}}}}
	case r.Method == http.MethodGet:
		return fault{http.StatusNotFound, 0}
	case path == "/interactions" && r.Method == http.MethodPut && string(data) == `{"code":0}`:
		p.presses <- step
		return object{}
	case step == "messages" && strings.HasPrefix(path, "/v2/"):
		return p.message(path, data)
	case step == "messages":
		return p.guildMessage(path, r, data)
	default:
		return p.transfer(path, step, data)
	}
}

func (p *platform) issue(data []byte) any {
	var in map[string]string
	if json.Unmarshal(data, &in) != nil || in["appId"] != "102" || in["clientSecret"] != testSecret {
		return fault{http.StatusOK, 100016}
	}
	if time.Until(p.tokenEnds) <= time.Minute {
		p.issued++
		p.token, p.tokenEnds = fmt.Sprint("access-token-", p.issued), time.Now().Add(2*time.Hour)
	}
	return object{"access_token": p.token, "expires_in": fmt.Sprint(int(time.Until(p.tokenEnds).Seconds()))}
}

func (p *platform) transfer(path, step string, data []byte) any {
	var in struct {
		Type      int    `json:"file_type"`
		Name      string `json:"file_name"`
		Data      []byte `json:"file_data"`
		Size      int    `json:"file_size,string"`
		Block     int    `json:"block_size,string"`
		Index     int    `json:"part_index"`
		Upload    string `json:"upload_id"`
		Send      bool   `json:"srv_send_msg"`
		Head      string `json:"md5_10m"`
		MD5, SHA1 string
	}
	if err := json.Unmarshal(data, &in); err != nil || in.Send {
		p.t.Errorf("a malformed %s: %v", step, err)
	}
	sum := func(data []byte) string { return fmt.Sprintf("%x", md5.Sum(data)) }
	switch step {
	case "upload_prepare":
		p.chunks = &chunked{in.MD5, in.SHA1, in.Head, map[int][]byte{}, map[int][]byte{}}
		var parts []object
		for i := p.firstIndex; (i-p.firstIndex)*testBlock < in.Size; i++ {
			parts = append(parts, object{"index": i, "presigned_url": fmt.Sprint("http://storage.test/put?sign=signature&part=", i)})
		}
		slices.Reverse(parts)
		return object{"upload_id": "up", "block_size": fmt.Sprint(testBlock), "parts": parts}
	case "upload_part_finish":
		part := p.chunks.put[in.Index]
		if in.Upload != "up" || in.Block != len(part) || in.MD5 != sum(part) {
			return refuse(40093001)
		}
		p.chunks.finished[in.Index] = part
		return object{}
	case "files":
		if c := p.chunks; in.Upload != "" {
			for i := range len(c.finished) {
				in.Data = append(in.Data, c.finished[i+p.firstIndex]...)
			}
			if c.md5 != sum(in.Data) || c.sha1 != fmt.Sprintf("%x", sha1.Sum(in.Data)) || c.head != sum(in.Data[:min(len(in.Data), 10002432)]) {
				return refuse(850026)
			}
		}
		info := fmt.Sprint("info", len(p.uploads))
		p.uploads[info] = stored{path, in.Name, in.Type, string(in.Data)}
		return object{"file_info": info, "ttl": 300}
	}
	return fault{http.StatusNotFound, 0}
}

func file(name, content string) *channels.File {
	return &channels.File{Name: name, Size: int64(len(content)), Content: strings.NewReader(content)}
}

func wantFailure(t *testing.T, err error, kind channels.FailureKind, words string) {
	t.Helper()
	if err == nil || channels.Classify(err).Kind != kind || !strings.Contains(err.Error(), words) {
		t.Fatalf("got %#v (%v), want kind %d saying %q", err, err, kind, words)
	}
	for _, secret := range []string{testSecret, "access-token-", "signature"} {
		if strings.Contains(err.Error(), secret) {
			t.Errorf("the error holds a secret: %v", err)
		}
	}
}

func (p *platform) message(path string, data []byte) any {
	var in struct {
		Type     int `json:"msg_type"`
		Content  string
		Markdown struct{ Content string }
		Media    map[string]string
		Cites    string `json:"msg_id"`
		Event    string `json:"event_id"`
		Seq      int    `json:"msg_seq"`
		Keyboard *sentKeyboard
		Typing   map[string]int `json:"input_notify"`
	}
	_ = json.Unmarshal(data, &in)
	m := shown{path, cited(in.Cites, in.Event), in.Seq, in.Type, in.Content + in.Markdown.Content, p.uploads[in.Media["file_info"]]}
	if in.Type == 7 && m.File.Path != path || in.Type == 2 && in.Content != "" || m.Cites != "" && in.Seq < 1 || in.Type != 2 && in.Keyboard != nil {
		p.t.Errorf("a malformed message: %s", data)
	}
	switch {
	case in.Type == 6:
		return p.indicator(m, in.Typing)
	case in.Keyboard != nil:
		return p.withKeyboard(m, *in.Keyboard)
	}
	return p.admit(m)
}

// cited names a ticket. An event's id is no good as a message's, nor the other way round.
func cited(message, event string) string {
	if event != "" {
		return message + "the event " + event
	}
	return message
}

func (p *platform) guildMessage(path string, r *http.Request, data []byte) any {
	var in map[string]string // a number such as msg_seq does not fit
	if json.Unmarshal(data, &in) == nil {
		return p.admit(shown{Path: path, Cites: cited(in["msg_id"], in["event_id"]), Text: in["content"]})
	}
	r = r.Clone(r.Context())
	r.Body = io.NopCloser(bytes.NewReader(data))
	image, header, err := r.FormFile("file_image")
	if err != nil {
		return refuse(50006)
	}
	content, _ := io.ReadAll(image)
	return p.admit(shown{Path: path, Cites: cited(r.FormValue("msg_id"), r.FormValue("event_id")), File: stored{Name: header.Filename, Data: string(content)}})
}

// admit takes the harsher reading of the rules: a message refused for its content uses up its msg_seq.
func (p *platform) admit(m shown) any {
	right := p.tickets[m.Cites]
	switch {
	case m.Cites == "" && p.noActive:
		return refuse(40034102)
	case m.Cites == "":
		right = &ticket{}
	case right == nil || right.path != m.Path:
		return refuse(40034024)
	case m.Seq != 0 && slices.Contains(right.seqs, m.Seq):
		return refuse(40054005)
	case time.Now().After(right.ends):
		return refuse(40034031)
	case right.left == 0:
		return refuse(40034128)
	}
	right.seqs = append(right.seqs, m.Seq)
	switch {
	case m.Type == 2 && p.noMarkdown:
		return refuse(40034012)
	case m.Type == 2 && (strings.Contains(m.Text, "](x") || strings.Contains(m.Text, "] (x")):
		return refuse(40034006)
	case p.refuses != nil && p.refuses(m) != fault{}:
		return p.refuses(m)
	}
	for _, link := range p.links {
		if strings.Contains(m.Text+m.File.Name, link) {
			return refusedLink(link)
		}
	}
	right.left--
	p.shown = append(p.shown, m)
	return object{"id": "sent", "timestamp": time.Now()}
}

func (p *platform) indicator(m shown, notify map[string]int) any {
	if !strings.HasPrefix(m.Path, "/v2/users/") || notify["input_type"] != 1 || notify["input_second"] < 1 || notify["input_second"] > 60 || m.Cites == "" {
		p.t.Errorf("a malformed or active typing mark: %v, %v", m, notify)
	}
	if failed, ok := p.admit(m).(fault); ok {
		return failed
	}
	p.shown = p.shown[:len(p.shown)-1]
	p.marks++
	return object{}
}

type sentKeyboard struct {
	Content struct {
		Rows []struct{ Buttons []sentButton }
	}
}

type sentButton struct {
	ID   string
	Look struct {
		Label   string
		Visited string `json:"visited_label"`
	} `json:"render_data"`
	Action struct {
		Type       int
		Data       string
		Permission struct{ Type int }
	}
}

func (p *platform) withKeyboard(m shown, k sentKeyboard) any {
	var rows [][]sentButton
	ids, valid := map[string]bool{}, len(k.Content.Rows) <= 5
	for _, row := range k.Content.Rows {
		rows, valid = append(rows, row.Buttons), valid && len(row.Buttons) <= 5
		for _, b := range row.Buttons {
			valid = valid && !ids[b.ID] && b.Look.Visited != "" && utf8.RuneCountInString(b.Look.Label) <= 10
			ids[b.ID] = true
		}
	}
	if !valid || p.noKeyboards {
		if right := p.tickets[m.Cites]; right != nil {
			right.seqs = append(right.seqs, m.Seq)
		}
		return refuse(304037)
	}
	answer := p.admit(m)
	if _, failed := answer.(fault); !failed {
		p.keyboards = append(p.keyboards, rows)
	}
	return answer
}
