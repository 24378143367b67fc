package gateway

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gorilla/websocket"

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
	// patience bounds a write, and each step from dialling to the first event.
	patience = 30 * time.Second
	// closeWait is how long the close frame may take to follow opcode 9.
	closeWait = 2 * time.Second
	maxFrame  = 4 << 20
	// maxWaiting events may wait for the store, and make one batch.
	maxWaiting = 128
)

var (
	errReconnect    = errors.New("the gateway asked for a new connection")
	errSessionEnded = errors.New("the gateway ended the session")
	errCut          = errors.New("the gateway's connection was cut")
	errSilent       = errors.New("the gateway stopped acknowledging heartbeats")
)

type frame struct {
	Op  int   `json:"op"`
	Seq int64 `json:"s"`
	Event
}

// socket is one connection. It never sends a close frame: 1000 or 1001 would end the session.
type socket struct {
	conn    *websocket.Conn
	log     *slog.Logger
	notice  func(Event) // may be nil
	events  chan frame
	asked   chan struct{} // the gateway wants a heartbeat now
	stored  atomic.Int64  // the sequence number that heartbeats report
	unacked atomic.Bool
	stalled atomic.Bool // the reader is waiting for the store, and so cannot see an ack
	cause   error       // why the connection ended, once events is closed

	awaitsClose bool // after opcode 9
}

func newSocket(conn *websocket.Conn, log *slog.Logger, seq int64) *socket {
	conn.SetCloseHandler(func(int, string) error { return nil }) // the default echoes the peer's code
	s := &socket{conn: conn, log: log, events: make(chan frame, maxWaiting), asked: make(chan struct{}, 1)}
	s.stored.Store(seq)
	return s
}

// hello awaits the first frame and returns the heartbeat interval.
func (s *socket) hello() (time.Duration, error) {
	_ = s.conn.SetReadDeadline(time.Now().Add(patience)) // a broken connection fails the read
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
		fail(s.listen(ctx))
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

func (s *socket) listen(ctx context.Context) error {
	_ = s.conn.SetReadDeadline(time.Now().Add(patience))
	for ctx.Err() == nil {
		frame, err := s.read()
		if err != nil {
			return err
		}
		switch frame.Op {
		case opDispatch:
			_ = s.conn.SetReadDeadline(time.Time{}) // logged in: the heartbeat keeps watch from here
			if s.notice != nil {
				s.notice(frame.Event)
			}
			s.queue(ctx, frame)
		case opHeartbeat:
			store.Nudge(s.asked)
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
		case <-s.asked:
		case <-due.C:
			if !s.stalled.Load() && s.unacked.Swap(true) {
				return errSilent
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
	_ = s.conn.SetWriteDeadline(time.Now().Add(patience)) // never fails
	err := s.conn.WriteJSON(struct {
		Op   int `json:"op"`
		Data any `json:"d"`
	}{op, data})
	if err != nil {
		return fmt.Errorf("write to the gateway: %w", err)
	}
	return nil
}
