package qq

import (
	"context"
	"crypto/ed25519"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gorilla/websocket"

	"magpie/channels"
	"magpie/channels/gateway"
	"magpie/store"
)

type sink struct {
	channels.Sink
	messages  []channels.Message
	reachable []store.Address
	cursor    string
}

func (s *sink) Connected() {}

func (s *sink) Cursor(context.Context, string) (string, error) { return s.cursor, nil }

func (s *sink) Accept(_ context.Context, messages []channels.Message, cursors ...channels.Cursor) error {
	s.messages = append(s.messages, messages...)
	for _, cursor := range cursors {
		s.cursor = cursor.Value
	}
	return nil
}

func (s *sink) Reachable(_ context.Context, chat store.Address) error {
	s.reachable = append(s.reachable, chat)
	return nil
}

type login struct {
	Op int
	D  struct {
		Token   string
		Intents int
		Shard   []int
	}
}

// connect runs Receive against a gateway that sends events, as pairs of type and data, and closes with a code.
func (p *platform) connect(to *sink, code int, events ...any) (login, error) {
	return p.dial(to, code, func(conn *websocket.Conn, in login) {
		if in.Op == 2 {
			_ = conn.WriteJSON(object{"op": 0, "s": 1, "t": "READY", "d": object{"session_id": fmt.Sprint(time.Now().UnixNano()), "user": object{"id": "42"}}})
		}
		for i := 0; i < len(events); i += 2 {
			_ = conn.WriteJSON(object{"op": 0, "s": 2 + i, "id": "frame", "t": events[i], "d": events[i+1]})
		}
	})
}

// turnAway runs Receive against a gateway that refuses the login: with opcode 9, and then the close code unless it is 0.
func (p *platform) turnAway(to *sink, code int) (login, error) {
	return p.dial(to, code, func(conn *websocket.Conn, _ login) { _ = conn.WriteJSON(object{"op": 9, "d": false}) })
}

func (p *platform) dial(to *sink, code int, answer func(*websocket.Conn, login)) (login, error) {
	logins := make(chan login, 1)
	p.mu.Lock()
	p.script = func(conn *websocket.Conn) {
		var in login
		_ = conn.WriteJSON(object{"op": 10, "d": object{"heartbeat_interval": 1 << 30}})
		_ = conn.ReadJSON(&in)
		logins <- in
		if answer(conn, in); code != 0 {
			_ = conn.WriteMessage(websocket.CloseMessage, websocket.FormatCloseMessage(code, ""))
			_, _, _ = conn.ReadMessage() // until the client hangs up
		}
	}
	p.mu.Unlock()
	if p.gateway == nil {
		p.gateway = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			p.mu.Lock()
			script := p.script
			p.mu.Unlock()
			if conn, err := new(websocket.Upgrader).Upgrade(w, r, nil); err == nil {
				defer conn.Close()
				script(conn)
			}
		}))
		p.t.Cleanup(p.gateway.Close)
	}
	err := p.Receive(p.t.Context(), to)
	select {
	case in := <-logins:
		return in, err
	default:
		return login{}, err
	}
}

func TestReceive(t *testing.T) {
	p, got := newPlatform(t), &sink{}
	in, _ := p.connect(got, 4009,
		"C2C_MESSAGE_CREATE", "unreadable",
		"C2C_MSG_RECEIVE", object{"openid": "ANN", "timestamp": 5},
		"GROUP_MSG_REJECT", object{"group_openid": "OTHER"},
		"GROUP_MSG_RECEIVE", object{"group_openid": "CLUB", "op_member_openid": "ANN"},
		"INTERACTION_CREATE", json.RawMessage(`{"id":"i","type":18,"scene":"c2c","user_openid":"ANN","data":{"resolved":{"authorize_data":{"scope":"c2c_push","switch":true}}}}`),
		"INTERACTION_CREATE", object{"id": "j", "type": 19, "scene": "group", "group_openid": "CLUB"},
		"AT_MESSAGE_CREATE", object{"id": "m1", "channel_id": "70", "author": object{"id": "11"}, "content": "<@!42> hi"})
	if in.Op != 2 || in.D.Token != "QQBot access-token-1" || !slices.Equal(in.D.Shard, []int{0, 1}) {
		t.Errorf("logged in with %+v", in)
	}
	if len(got.messages) != 1 || got.messages[0].Text != "hi" || !slices.Equal(got.reachable, []store.Address{private, group, private, group}) {
		t.Fatalf("got %+v", got)
	}

	restarted := newPlatform(t)
	in, _ = restarted.connect(got, 4009, "GROUP_MESSAGE_CREATE", object{
		"id": "m2", "group_openid": "CLUB", "author": object{"member_openid": "ANN"},
		"message_type": 103, "msg_elements": []object{{"author": object{"username": "Magpie", "bot": true}}}})
	if in.Op != 6 || len(got.messages) != 2 || !got.messages[1].Addressed {
		t.Errorf("after a restart, op %d and %+v", in.Op, got.messages)
	}
}

func TestCloseCodes(t *testing.T) {
	for _, c := range []struct {
		codes  []int
		kind   channels.FailureKind
		words  string
		nextOp int
	}{
		{[]int{1001, 4004, 4008, 4009}, channels.Transient, "code", 6},
		{[]int{4006, 4007, 4900, 4913, 4999}, channels.Transient, "code", 2},
		{[]int{4001, 4002, 4010, 4011, 4012}, channels.Unauthorized, "bug", 2},
		{[]int{4914, 4915}, channels.Unauthorized, "q.qq.com", 2},
	} {
		for _, code := range c.codes {
			p, to := newPlatform(t), &sink{}
			_, err := p.connect(to, code)
			wantFailure(t, err, c.kind, c.words)
			if next, _ := p.connect(to, 4009); next.Op != c.nextOp {
				t.Errorf("after %d: op %d, want %d", code, next.Op, c.nextOp)
			}
			if renewed := p.count("getAppAccessToken") == 2; renewed != (code == 4004) {
				t.Errorf("after %d: token renewed is %v", code, renewed)
			}
		}
	}
}

func TestOptionalIntentsAreDroppedInTurn(t *testing.T) {
	p, to := newPlatform(t), &sink{}
	for _, c := range []struct {
		optional, keyboards int
		kind                channels.FailureKind
		words               string
	}{
		{1<<12 | 1<<26, 1, channels.Transient, "without direct messages"},
		{1 << 26, 2, channels.Transient, "without buttons until"},
		{1 << 12, 2, channels.Transient, "without buttons and direct messages"},
		{0, 2, channels.Unauthorized, "q.qq.com"},
	} {
		p.mustSend(channels.Part{To: private, Text: "Which?", Buttons: choices(2)})
		in, err := p.turnAway(to, 4014)
		wantFailure(t, err, c.kind, c.words)
		if in.D.Intents != c.optional|1<<25|1<<30 || len(p.keyboards) != c.keyboards {
			t.Errorf("intents %b, after %d keyboards", in.D.Intents, len(p.keyboards))
		}
	}
}

func TestPressByTheGatewayIsAcknowledged(t *testing.T) {
	p, got := newPlatform(t), &sink{}
	_, _ = p.connect(got, 4009, "INTERACTION_CREATE", json.RawMessage(press("i1", private, "ANN", "1", "yes")))
	if id := <-p.presses; id != "i1" || len(got.messages) != 1 || replyRefFor(got.messages[0].ID).Event != "frame" {
		t.Errorf("acknowledged %q, and got %+v", id, got.messages)
	}
}

func TestSocketGoesByTheProxy(t *testing.T) {
	asked := make(chan string, 1)
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		asked <- r.Method + " " + r.Host
		w.WriteHeader(http.StatusForbidden)
	}))
	defer proxy.Close()
	p := newPlatform(t)
	p.env.Proxy = func(*http.Request) (*url.URL, error) { return url.Parse(proxy.URL) }
	p.restart()
	if in, err := p.connect(&sink{}, 4009); in.Op != 0 {
		t.Fatalf("it went around the proxy: %v", err)
	}
	if got := <-asked; got != "CONNECT "+strings.TrimPrefix(p.gateway.URL, "http://") {
		t.Errorf("the proxy was asked to %s", got)
	}
}

func TestSpentSessionBudgetOnlyStopsNewSessions(t *testing.T) {
	p, to := newPlatform(t), &sink{}
	_, _ = p.connect(to, 4009)
	p.sessionsLeft, p.socket.located = 0, time.Time{}
	if in, err := p.connect(to, 4006); in.Op != 6 {
		t.Fatalf("no resume: %v", err)
	}
	p.socket.located = time.Time{}
	in, err := p.connect(to, 4009)
	wantFailure(t, err, channels.Transient, "sessions")
	if after := channels.Classify(err).After; in.Op != 0 || after != time.Hour {
		t.Errorf("op %d, and a wait of %v", in.Op, after)
	}
}

func TestConnectsWithoutKnowingItsName(t *testing.T) {
	p := newPlatform(t)
	p.faults["@me"] = []fault{{http.StatusForbidden, 0}}
	if in, err := p.connect(&sink{}, 4009); in.Op != 2 {
		t.Errorf("no login: %v", err)
	}
}

func TestWrongSecretPausesTheAccount(t *testing.T) {
	p := newPlatform(t)
	p.cfg.Secret = "another"
	wantFailure(t, p.Receive(t.Context(), &sink{}), channels.Unauthorized, "secret")
}

func TestCloseCodeAfterOpcode9SaysWhatToDo(t *testing.T) {
	for code, c := range map[int]struct {
		kind          channels.FailureKind
		words         string
		offer, tokens int
	}{
		4004: {channels.Transient, "token", 0, 2},
		4014: {channels.Transient, "without direct messages", 1, 1},
		4900: {channels.Transient, "failing", 0, 1},
		4914: {channels.Unauthorized, "not listed", 0, 1},
		1000: {channels.Transient, "without direct messages", 1, 1},
		0:    {channels.Transient, "without direct messages", 1, 1},
	} {
		p, to := newPlatform(t), &sink{}
		_, err := p.turnAway(to, code)
		wantFailure(t, err, c.kind, c.words)
		if next, _ := p.connect(to, 4009); next.D.Intents != intentSets[c.offer].intents || p.count("getAppAccessToken") != c.tokens {
			t.Errorf("after %d: intents %b, and requests %v", code, next.D.Intents, p.requests)
		}
	}
}

func TestOnlyRefusedIdentifiesStepTheIntentsDown(t *testing.T) {
	p, to := newPlatform(t), &sink{}
	_, _ = p.connect(to, 4009)
	if in, _ := p.turnAway(to, 0); in.Op != 6 {
		t.Fatalf("op %d", in.Op)
	}
	for _, offer := range []int{0, 1, 2, 3, 0} { // when the least does not help, all are asked for again
		if in, _ := p.turnAway(to, 0); in.Op != 2 || in.D.Intents != intentSets[offer].intents {
			t.Errorf("logged in with %+v, want offer %d", in, offer)
		}
	}
}

func TestGatewayAddressIsKept(t *testing.T) {
	p, to := newPlatform(t), &sink{}
	for i := range 30 {
		if in, err := p.connect(to, 4006); in.Op != 2 {
			t.Fatalf("dial %d: %v", i, err)
		}
		if i == 14 && p.count("bot") != 1 {
			t.Errorf("%d look-ups", p.count("bot"))
		}
		if i >= 14 { // from here on it is looked up, until QQ refuses that
			p.socket.located = time.Time{}
		}
	}
}

func TestGuildQuoteIsFetched(t *testing.T) {
	p, got := newPlatform(t), &sink{}
	replyTo := func(id string) object {
		return object{"id": "to " + id, "guild_id": "90", "channel_id": "70", "author": object{"id": "11"}, "message_reference": object{"message_id": id}}
	}
	_, _ = p.connect(got, 4009, "AT_MESSAGE_CREATE", replyTo("gone"), "AT_MESSAGE_CREATE", replyTo("earlier"))
	want := store.Quote{Name: "Bob", Text: "a < b\n[card: title: Up]"}
	if m := got.messages; len(m) != 2 || m[0].Quote != nil || m[1].Quote == nil || *m[1].Quote != want {
		t.Errorf("got %+v", m)
	}
}

const (
	greeting    = `{"op":0,"id":"outer","t":"C2C_MESSAGE_CREATE","d":{"id":"m1","author":{"user_openid":"ANN"},"content":"hi"}}`
	acked       = `{"op":12,"d":0}` + "\n"
	askedAgain  = `{"op":12,"d":1}` + "\n"
	testKeySeed = "the-client-secretthe-client-secr"
)

func unsigned(body string) *http.Request {
	return httptest.NewRequest(http.MethodPost, "/", strings.NewReader(body))
}

// signed is a call as QQ makes it, at a distance from now.
func signed(body string, skew time.Duration) *http.Request {
	r, stamp := unsigned(body), fmt.Sprint(time.Now().Add(skew).Unix())
	r.Header.Set("X-Signature-Timestamp", stamp)
	r.Header.Set("X-Signature-Ed25519", hex.EncodeToString(ed25519.Sign(ed25519.NewKeyFromSeed([]byte(testKeySeed)), []byte(stamp+body))))
	return r
}

func check(stamp any, token string) string {
	return fmt.Sprintf(`{"op":13,"d":{"plain_token":%q,"event_ts":"%v"}}`, token, stamp)
}

func (p *platform) hook(to channels.Sink) http.Handler {
	return p.newWebhook(func(event gateway.Event) error { return p.commit(p.t.Context(), to, magpie.user, event) })
}

func (p *platform) callHook(to channels.Sink, r *http.Request) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	p.hook(to).ServeHTTP(w, r)
	return w
}

func TestAddressCheckGivesTheDocumentedSignature(t *testing.T) {
	simulate(t, func(t *testing.T, p *platform) {
		p.cfg.Secret = "DG5g3B4j9X2KOErG"
		time.Sleep(time.Until(time.Unix(1725442341, 0)))
		const want = `{"plain_token":"Arq0D5A61EgUu4OxUvOp","signature":"87befc99c42c651b3aac0278e71ada338433ae26fcb24307bdc5ad38c1adc2d0` +
			`1bcfcadc0842edac85e85205028a1132afe09280305f13aa6909ffc2d652c706"}` + "\n"
		if got := p.callHook(&sink{}, unsigned(check(1725442341, "Arq0D5A61EgUu4OxUvOp"))).Body.String(); got != want {
			t.Errorf("got %s", got)
		}
	})
}

func TestWebhookRequestsThatStoreNothing(t *testing.T) {
	simulate(t, func(t *testing.T, p *platform) {
		now := time.Now().Unix()
		altered := func(body string) *http.Request {
			r := signed(body+" ", 0)
			r.Body = io.NopCloser(strings.NewReader(body))
			return r
		}
		restamped := signed(greeting, -time.Hour)
		restamped.Header.Set("X-Signature-Timestamp", fmt.Sprint(now))
		for name, c := range map[string]struct {
			request *http.Request
			status  int
		}{
			"unsigned":              {unsigned(greeting), 401},
			"altered":               {altered(greeting), 401},
			"restamped":             {restamped, 401},
			"stale":                 {signed(greeting, -6*time.Minute), 401},
			"from the future":       {signed(greeting, 6*time.Minute), 401},
			"no JSON":               {signed("hi", 0), 400},
			"too large":             {signed(greeting+strings.Repeat(" ", channels.MaxWebhookBody), 0), 413},
			"no POST":               {httptest.NewRequest(http.MethodGet, "/", nil), 405},
			"an unreadable event":   {signed(`{"op":0,"t":"C2C_MESSAGE_CREATE","d":7}`, 0), 200},
			"a signed check":        {signed(check(now, "token"), 0), 200},
			"a wrongly signed one":  {altered(check(now, "token")), 401},
			"a stale check":         {unsigned(check(now-600, "token")), 400},
			"an event as the token": {unsigned(check(now, greeting)), 400},
			"an event in the time":  {unsigned(check(fmt.Sprint(now, "{"), `"op":0}`)), 400},
			"a long token":          {unsigned(check(now, strings.Repeat("a", 129))), 400},
			"no token":              {unsigned(check(now, "")), 400},
		} {
			got := &sink{}
			if w := p.callHook(got, c.request); w.Code != c.status || len(got.messages) > 0 {
				t.Errorf("%s: HTTP %d %s, and stored %v", name, w.Code, w.Body, got.messages)
			}
		}
	})
}

func TestWebhookReadsEventsAsTheGatewayDoes(t *testing.T) {
	simulate(t, func(t *testing.T, p *platform) {
		got := &sink{}
		p.faults["i1"] = []fault{{503, 0}}
		for _, frame := range []string{
			greeting,
			`{"op":0,"t":"GROUP_MSG_RECEIVE","d":{"group_openid":"CLUB"}}`,
			`{"op":0,"id":"e1","t":"INTERACTION_CREATE","d":` + press("i1", group, "ANN", "1", "yes") + `}`,
			`{"op":0,"id":"e2","t":"INTERACTION_CREATE","d":` + press("i2", group, "ANN", "2", "no") + `}`,
		} {
			if w := p.callHook(got, signed(frame, -4*time.Minute)); w.Body.String() != acked {
				t.Errorf("%s was answered with %s", frame, w.Body)
			}
		}
		synctest.Wait()
		if len(got.messages) != 3 || replyRefFor(got.messages[1].ID).Event != "e1" || !slices.Equal(got.reachable, []store.Address{group}) || <-p.presses != "i2" {
			t.Errorf("got %+v", got)
		}
	})
}

// slowSink commits, or fails to, when it is told.
type slowSink struct {
	channels.Sink
	up      chan struct{}
	commits chan error
}

func (s slowSink) Connected() { close(s.up) }

func (s slowSink) Accept(context.Context, []channels.Message, ...channels.Cursor) error {
	return <-s.commits
}

func TestAckWaitsForTheCommit(t *testing.T) {
	simulate(t, func(t *testing.T, p *platform) {
		to, w := slowSink{commits: make(chan error)}, httptest.NewRecorder()
		go p.hook(to).ServeHTTP(w, signed(greeting, 0))
		if synctest.Wait(); w.Body.Len() > 0 {
			t.Errorf("answered %s before the commit", w.Body)
		}
		to.commits <- nil
		if synctest.Wait(); w.Body.String() != acked {
			t.Errorf("answered %s", w.Body)
		}
	})
}

func TestReceiveServesTheWebhookUntilStoringFails(t *testing.T) {
	taken, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	p, to := newPlatform(t), slowSink{up: make(chan struct{}), commits: make(chan error, 1)}
	p.cfg.Listen = taken.Addr().String()
	wantFailure(t, p.Receive(t.Context(), to), channels.Transient, "free that address")
	taken.Close()

	ended := make(chan error, 1)
	go func() { ended <- p.Receive(t.Context(), to) }()
	select {
	case <-to.up:
	case err := <-ended:
		t.Skipf("another program took the port: %v", err)
	}
	full := errors.New("the disk is full")
	for _, c := range []struct {
		commit error
		want   string
	}{{nil, acked}, {full, askedAgain}} {
		to.commits <- c.commit
		r := signed(greeting, 0)
		r.RequestURI, r.URL.Scheme, r.URL.Host = "", "http", p.cfg.Listen
		response, err := new(http.Transport).RoundTrip(r)
		if err != nil {
			t.Fatal(err)
		}
		got, _ := io.ReadAll(response.Body)
		if response.Body.Close(); string(got) != c.want {
			t.Errorf("answered %s, want %s", got, c.want)
		}
	}
	if err := <-ended; !errors.Is(err, full) || p.count("bot") != 0 {
		t.Errorf("ended with %v after %v", err, p.requests)
	}
}

func TestWebhookNeedsTheRightSecret(t *testing.T) {
	for _, secret := range []string{"", "another"} {
		p := newPlatform(t)
		p.cfg.Listen, p.cfg.Secret = "127.0.0.1:0", secret
		p.restart()
		wantFailure(t, p.Receive(t.Context(), &sink{}), channels.Unauthorized, "secret")
	}
}
