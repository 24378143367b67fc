package gateway

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gorilla/websocket"

	"magpie/channels"
	"magpie/channels/channeltest"
)

const (
	interval = 40 * time.Second
	token    = "very-secret-token"
)

type object = map[string]any

// sink records commits. Before each it calls gate, which may delay or fail it.
type sink struct {
	channels.Sink
	gate      func() error
	mu        sync.Mutex
	cursor    string
	commits   [][]string
	connected int
}

func (s *sink) Connected() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.connected++
}

func (s *sink) Cursor(context.Context, string) (string, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.cursor, nil
}

func (s *sink) Accept(_ context.Context, messages []channels.Message, cursors ...channels.Cursor) error {
	if s.gate != nil {
		if err := s.gate(); err != nil {
			return err
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	var texts []string
	for _, m := range messages {
		texts = append(texts, m.Text)
	}
	s.commits, s.cursor = append(s.commits, texts), cursors[0].Value
	return nil
}

func (s *sink) texts() []string {
	synctest.Wait()
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Concat(s.commits...)
}

// world is a client, its store, and a gateway that the test scripts, all in memory.
type world struct {
	*testing.T
	client  *Client
	sink    *sink
	network channeltest.Network
	peers   chan *peer
	down    string // a host that refuses connections
	mute    bool   // hosts take a connection and say nothing
}

func (w *world) dial(_ context.Context, _, host string) (net.Conn, error) {
	if host == w.down {
		return nil, errors.New("no route")
	}
	near, far := net.Pipe()
	if w.mute {
		return near, nil
	}
	return near, w.network.Deliver(far)
}

func (w *world) ServeHTTP(response http.ResponseWriter, r *http.Request) {
	if r.Method == http.MethodConnect { // a proxy: the tunnel's far end is this same server
		conn, _, _ := http.NewResponseController(response).Hijack()
		_, _ = conn.Write([]byte("HTTP/1.1 200 OK\r\n\r\n"))
		_ = w.network.Deliver(conn)
		return
	}
	conn, err := new(websocket.Upgrader).Upgrade(response, r, nil)
	if err != nil {
		return
	}
	conn.SetCloseHandler(func(code int, _ string) error {
		w.Errorf("the client sent close code %d", code)
		return nil
	})
	p := &peer{conn: conn, url: r.Host + r.RequestURI, logins: make(chan login, 1)}
	w.peers <- p
	p.serve()
}

func run(t *testing.T, test func(*world)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		w := &world{T: t, sink: &sink{}, peers: make(chan *peer, 1)}
		w.network = channeltest.Serve(t, w)
		w.restart(token)
		test(w)
	})
}

// restart replaces the client, and keeps the store.
func (w *world) restart(account string) {
	w.client = &Client{
		Env: channels.Env{
			HTTP: &http.Client{Transport: &http.Transport{DialContext: w.dial}},
			Log:  slog.New(slog.DiscardHandler),
		},
		Account:  account,
		Locate:   func(context.Context, bool) (string, error) { return "ws://first.test/", nil },
		Query:    "v=10",
		Token:    func(context.Context) (string, error) { return account, nil },
		Identify: func(token string) (any, int) { return object{"token": token}, 0 },
		Closed: func(code int) (bool, error) {
			if code == 4004 {
				return false, channels.Fail(channels.Unauthorized, "bad token")
			}
			return code != 4007, nil
		},
		Translate: func(_ context.Context, bot string, events []Event) (messages []channels.Message, err error) {
			for _, event := range events {
				if event.Type == "SAY" {
					messages = append(messages, channels.Message{Text: bot + event.ID + string(event.Data)})
				}
			}
			return messages, nil
		},
	}
}

func (w *world) receive(ctx context.Context) <-chan error {
	done := make(chan error, 1)
	go func() { done <- w.client.Receive(ctx, w.sink) }()
	return done
}

// connect goes as far as the client's login.
func (w *world) connect() (*peer, login, <-chan error) {
	done := w.receive(w.Context())
	p := <-w.peers
	p.send(object{"op": opHello, "d": object{"heartbeat_interval": interval.Milliseconds()}})
	return p, <-p.logins, done
}

// ready starts session "s1" for bot "b", at sequence number 1.
func (w *world) ready() (*peer, <-chan error) {
	p, _, done := w.connect()
	p.dispatch(1, "READY", object{"session_id": "s1", "resume_gateway_url": "ws://resume.test/", "user": object{"id": "b"}})
	synctest.Wait()
	return p, done
}

// cut drops the connection and waits for Receive to end.
func (w *world) cut(p *peer, done <-chan error) {
	w.Helper()
	p.conn.Close()
	if <-done == nil {
		w.Error("a cut connection gave no error")
	}
}

// wantLogin connects, and expects a resume from seq or, if that is 0, an identify.
func (w *world) wantLogin(seq int64) *peer {
	w.Helper()
	want := login{Op: opIdentify, Token: w.client.Account}
	if seq > 0 {
		want = login{Op: opResume, Token: w.client.Account, Session: "s1", Seq: seq}
	}
	p, got, _ := w.connect()
	if got != want {
		w.Errorf("logged in with %+v, want %+v", got, want)
	}
	return p
}

type login struct {
	Op      int
	Token   string
	Session string `json:"session_id"`
	Seq     int64
}

// peer is the gateway's end of a connection.
type peer struct {
	conn    *websocket.Conn
	url     string
	logins  chan login
	writing sync.Mutex
	mu      sync.Mutex
	deaf    bool // heartbeats get no ack
	beats   []string
}

func (p *peer) serve() {
	defer p.conn.Close()
	for {
		var in struct {
			Op int
			D  json.RawMessage
		}
		if p.conn.ReadJSON(&in) != nil {
			return
		}
		if in.Op != opHeartbeat {
			got := login{Op: in.Op}
			_ = json.Unmarshal(in.D, &got)
			p.logins <- got
			continue
		}
		p.mu.Lock()
		p.beats = append(p.beats, string(in.D))
		deaf := p.deaf
		p.mu.Unlock()
		if !deaf {
			p.send(object{"op": opHeartbeatAck})
		}
	}
}

func (p *peer) setDeaf(deaf bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.deaf = deaf
}

func (p *peer) heartbeats() []string {
	synctest.Wait()
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.beats)
}

func (p *peer) send(frame any) {
	p.writing.Lock()
	defer p.writing.Unlock()
	_ = p.conn.WriteJSON(frame)
}

func (p *peer) dispatch(seq int, kind string, data any) {
	p.send(object{"op": opDispatch, "s": seq, "t": kind, "d": data})
}

func (p *peer) closeWith(code int) {
	_ = p.conn.WriteControl(websocket.CloseMessage, websocket.FormatCloseMessage(code, ""), time.Time{})
}
