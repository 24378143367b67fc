package gateway

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"net"
	"net/http"
	"net/url"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gorilla/websocket"

	"magpie/channels"
	"magpie/store"
)

const (
	opDispatch       = 0
	opHeartbeat      = 1
	opIdentify       = 2
	opResume         = 6
	opReconnect      = 7
	opInvalidSession = 9
	opHello          = 10
	opHeartbeatAck   = 11
)

const (
	// ioTimeout bounds a write, and each step from dialling to the first event.
	ioTimeout = 30 * time.Second
	// closeWait is how long the close frame may take to follow opcode 9.
	closeWait = 2 * time.Second
	maxFrame  = 4 << 20
	// maxWaiting events may wait for the store, and make one batch.
	maxWaiting = 128
)

var (
	errReconnect    = errors.New("the gateway asked for a new connection")
	errSessionEnded = errors.New("the gateway ended the session")
	errDropped      = errors.New("the gateway's connection was cut")
	errNoAck        = errors.New("the gateway stopped acknowledging heartbeats")
)

type frame struct {
	Op  int   `json:"op"`
	Seq int64 `json:"s"`
	Event
}

// socket is one connection. It never sends a close frame: 1000 or 1001 would end the session.
type socket struct {
	conn         *websocket.Conn
	log          *slog.Logger
	notice       func(Event) // may be nil
	events       chan frame
	heartbeatNow chan struct{} // the gateway wants a heartbeat now
	stored       atomic.Int64  // the sequence number that heartbeats report
	unacked      atomic.Bool
	stalled      atomic.Bool // the reader is waiting for the store, and so cannot see an ack
	cause        error       // why the connection ended, once events is closed
	awaitsClose  bool        // after opcode 9, wait for the close code
}

// hello awaits the first frame and returns the heartbeat interval.
func (s *socket) hello() (time.Duration, error) {
	_ = s.conn.SetReadDeadline(time.Now().Add(ioTimeout)) // a broken connection fails the read
	first, err := s.read()
	if err != nil {
		return 0, err
	}
	var hello struct {
		Milliseconds int32 `json:"heartbeat_interval"`
	}
	if first.Op != opHello || json.Unmarshal(first.Data, &hello) != nil || hello.Milliseconds <= 0 {
		return 0, errors.New("the gateway did not begin with a heartbeat interval")
	}
	return time.Duration(hello.Milliseconds) * time.Millisecond, nil
}

// start reads and heartbeats in the background. From then on, only the heartbeat writes.
func (s *socket) start(ctx context.Context, interval time.Duration) (stop func()) {
	ctx, fail := context.WithCancelCause(ctx)
	var running sync.WaitGroup
	running.Go(func() {
		fail(s.readLoop(ctx))
		s.cause = context.Cause(ctx)
		close(s.events)
	})
	running.Go(func() {
		fail(s.heartbeat(ctx, interval))
		s.conn.Close()
	})
	return func() {
		fail(nil)
		s.conn.Close()
		running.Wait()
	}
}

// next awaits an event and returns it with those already waiting. It reports the end of
// the connection only after the last event, which a session that has ended cannot replay.
func (s *socket) next() ([]frame, error) {
	first, ok := <-s.events
	if !ok {
		return nil, s.cause
	}
	batch := []frame{first}
	if first.Type == "READY" { // catching up comes between it and the rest
		return batch, nil
	}
	for range len(s.events) {
		batch = append(batch, <-s.events)
	}
	return batch, nil
}

func (s *socket) readLoop(ctx context.Context) error {
	_ = s.conn.SetReadDeadline(time.Now().Add(ioTimeout))
	for ctx.Err() == nil {
		frame, err := s.read()
		if err != nil {
			return err
		}
		switch frame.Op {
		case opDispatch:
			_ = s.conn.SetReadDeadline(time.Time{}) // logged in: from here the heartbeat detects a dead connection
			if s.notice != nil {
				s.notice(frame.Event)
			}
			s.queue(ctx, frame)
		case opHeartbeat:
			store.Nudge(s.heartbeatNow)
		case opHeartbeatAck:
			s.unacked.Store(false)
		case opReconnect:
			return errReconnect
		case opInvalidSession:
			if s.awaitsClose {
				return errors.Join(errSessionEnded, s.awaitClose())
			}
			if string(frame.Data) == "true" {
				return errReconnect
			}
			return errSessionEnded
		}
	}
	return ctx.Err()
}

// awaitClose returns the close frame as an error, or nil if none comes.
func (s *socket) awaitClose() error {
	_ = s.conn.SetReadDeadline(time.Now().Add(closeWait))
	for {
		_, err := s.read()
		if closed, ok := errors.AsType[*websocket.CloseError](err); ok {
			return closed
		}
		if err != nil {
			return nil
		}
	}
}

func (s *socket) queue(ctx context.Context, event frame) {
	select {
	case s.events <- event:
		return
	default:
	}
	s.stalled.Store(true)
	select {
	case s.events <- event:
	case <-ctx.Done():
	}
	s.unacked.Store(false) // an ack may lie behind the backlog: allow it another interval
	s.stalled.Store(false)
}

func (s *socket) heartbeat(ctx context.Context, interval time.Duration) error {
	due := time.NewTimer(rand.N(interval))
	defer due.Stop()
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-s.heartbeatNow:
		case <-due.C:
			if !s.stalled.Load() && s.unacked.Swap(true) {
				return errNoAck
			}
			due.Reset(interval)
		}
		var last *int64
		if seq := s.stored.Load(); seq > 0 {
			last = &seq
		}
		if err := s.write(opHeartbeat, last); err != nil {
			return err
		}
	}
}

// read skips a frame that is too large or malformed: failing on it would only have it replayed.
func (s *socket) read() (frame, error) {
	for {
		data, err := Read(s.conn, maxFrame)
		if err != nil {
			return frame{}, fmt.Errorf("read from the gateway: %w", err)
		}
		var next frame
		if json.Unmarshal(data, &next) == nil {
			return next, nil
		}
		s.log.Warn("skipped a gateway frame that is malformed or too large", "bytes", len(data))
	}
}

func (s *socket) write(op int, data any) error {
	_ = s.conn.SetWriteDeadline(time.Now().Add(ioTimeout)) // never fails
	err := s.conn.WriteJSON(struct {
		Op   int `json:"op"`
		Data any `json:"d"`
	}{op, data})
	if err != nil {
		return fmt.Errorf("write to the gateway: %w", err)
	}
	return nil
}

func (c *Client) dial(ctx context.Context, address string) (*websocket.Conn, error) {
	target, err := url.Parse(address)
	if err != nil || target.Scheme != "ws" && target.Scheme != "wss" {
		return nil, errors.New("the platform gave no websocket URL for its gateway: check the channel's api_url")
	}
	if c.Query != "" {
		target.RawQuery = c.Query
	}
	return Dial(ctx, c.Env, target.String(), nil)
}

// Dial opens a websocket, through env's proxy, that lasts no longer than ctx. Of the address, its errors
// hold only the host. A refused handshake is a *channels.Failure whose Code is the HTTP status.
func Dial(ctx context.Context, env channels.Env, address string, header http.Header) (*websocket.Conn, error) {
	target, err := url.Parse(address)
	if err != nil || target.Scheme != "ws" && target.Scheme != "wss" {
		return nil, errors.New("a websocket's URL must start with ws:// or wss://")
	}
	// Use the same dialer as the HTTP client.
	connect := new(net.Dialer).DialContext
	if transport, ok := env.HTTP.Transport.(*http.Transport); ok && transport.DialContext != nil {
		connect = transport.DialContext
	}
	dialer := websocket.Dialer{
		Proxy:            func(request *http.Request) (*url.URL, error) { return proxyFor(env, request) },
		HandshakeTimeout: ioTimeout,
		NetDialContext: func(dialing context.Context, network, host string) (net.Conn, error) {
			conn, err := connect(dialing, network, host)
			if err == nil {
				// The library honours a context's deadline, but not its cancellation.
				context.AfterFunc(ctx, func() { conn.Close() })
			}
			return conn, err
		},
	}
	conn, response, err := dialer.DialContext(ctx, address, header)
	if response != nil {
		response.Body.Close()
	}
	switch {
	case err == nil:
		return conn, nil
	case response != nil:
		err := fmt.Errorf("the gateway at %s refused the websocket with HTTP %d", target.Host, response.StatusCode)
		return nil, &channels.Failure{Code: response.StatusCode, Err: err}
	default:
		return nil, fmt.Errorf("dial the gateway at %s: %w", target.Host, err)
	}
}

// Read returns the next message, cut to a limit. Unlike the library's limit, this one leaves the connection usable.
func Read(conn *websocket.Conn, limit int64) ([]byte, error) {
	_, message, err := conn.NextReader()
	if err != nil {
		return nil, err
	}
	return io.ReadAll(io.LimitReader(message, limit))
}

// proxyFor adapts Env.Proxy to the library, whose socks5 is what others call socks5h.
func proxyFor(env channels.Env, request *http.Request) (*url.URL, error) {
	if env.Proxy == nil {
		return nil, nil
	}
	proxy, err := env.Proxy(request)
	if err != nil || proxy == nil {
		return nil, err
	}
	switch proxy.Scheme {
	case "http", "socks5":
		return proxy, nil
	case "socks5h":
		renamed := *proxy
		renamed.Scheme = "socks5"
		return &renamed, nil
	default:
		return nil, fmt.Errorf("a websocket cannot use a proxy of scheme %q: give an http:// or socks5:// one", proxy.Scheme)
	}
}
