package onebot

import (
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gorilla/websocket"

	"magpie/channels"
	"magpie/channels/gateway"
	"magpie/store"
)

const (
	// patience bounds a write, and is the time between pings.
	patience      = 30 * time.Second
	uploadTimeout = 5 * time.Minute
	// deadAfter is how long a bridge may be silent, though pinged.
	deadAfter = 3 * patience

	maxEvent  = 1 << 20
	maxAnswer = channels.MaxFile/3*4 + maxEvent // it may hold a file as base64
	// maxWaiting events may wait for the store. After that the socket is left unread.
	maxWaiting = 2048
)

var errWrongToken = channels.Fail(channels.Unauthorized, "the bridge refused the token: give the channel the one in the bridge's websocket settings")

// link is one connection to the bridge. It closes when ctx ends, whose cause says why.
type link struct {
	ctx     context.Context
	end     context.CancelCauseFunc
	conn    *websocket.Conn
	log     *slog.Logger
	writing chan struct{} // a lock whose wait can be given up
	echo    atomic.Uint64
	calls   sync.Map // from an echo to the chan frame that awaits its answer
}

func newLink(ctx context.Context, conn *websocket.Conn, log *slog.Logger) *link {
	l := &link{conn: conn, log: log, writing: make(chan struct{}, 1)}
	l.ctx, l.end = context.WithCancelCause(ctx)
	context.AfterFunc(l.ctx, func() { conn.Close() })
	return l
}

// read hands answers to their calls and events to the queue, until the connection ends.
func (l *link) read(events chan<- []byte) error {
	alive := func(string) error { return l.conn.SetReadDeadline(time.Now().Add(deadAfter)) }
	l.conn.SetPongHandler(alive)
	for {
		_ = alive("") // a broken connection fails the read
		data, err := gateway.Read(l.conn, maxAnswer)
		if err != nil {
			return fmt.Errorf("read from the bridge: %w", err)
		}
		var next frame
		switch err := decode(data, &next); {
		case err != nil || next.PostType != "" && len(data) > maxEvent:
			l.log.Warn("skipped a frame from the bridge that is malformed or too large", "bytes", len(data))
		case next.PostType != "":
			select {
			case events <- data:
			case <-l.ctx.Done():
				return l.ctx.Err()
			}
		case next.Code == codeWrongToken && next.Echo == "": // NapCat accepts the handshake first
			return errWrongToken
		default:
			if call, ok := l.calls.LoadAndDelete(string(next.Echo)); ok {
				call.(chan frame) <- next
			}
		}
	}
}

// ping makes a live bridge speak, even with its heartbeat turned off.
func (l *link) ping() {
	for store.Sleep(l.ctx, patience) {
		_ = l.conn.WriteControl(websocket.PingMessage, nil, time.Now().Add(patience)) // read notices the silence
	}
}

func (l *link) call(ctx context.Context, action string, p params, result any) error {
	echo := strconv.FormatUint(l.echo.Add(1), 10)
	answer := make(chan frame, 1)
	l.calls.Store(echo, answer)
	defer l.calls.Delete(echo)
	if err := l.write(ctx, request{action, p, echo}); err != nil {
		return err
	}
	select {
	case got := <-answer:
		return got.result(action, result)
	case <-ctx.Done():
	case <-l.ctx.Done():
	}
	if len(answer) > 0 { // it came just before the end
		return (<-answer).result(action, result)
	}
	return fmt.Errorf("the bridge did not answer %s: %w", action, cmp.Or(ctx.Err(), context.Cause(l.ctx)))
}

func (l *link) write(ctx context.Context, r request) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	select {
	case l.writing <- struct{}{}:
		defer func() { <-l.writing }()
	case <-ctx.Done():
		return ctx.Err()
	}
	timeout := patience
	if r.Params.content != nil {
		timeout = uploadTimeout
	}
	_ = l.conn.SetWriteDeadline(time.Now().Add(timeout)) // never fails
	w, err := l.conn.NextWriter(websocket.TextMessage)
	if err == nil {
		// If only the file failed, the bridge gets broken JSON, which it ignores, and the connection lives.
		failed := r.encode(w)
		if err = w.Close(); err == nil {
			return failed
		}
	}
	store.Sleep(l.ctx, time.Second) // the bridge's last words, still unread, may name a better cause
	l.end(fmt.Errorf("write to the bridge: %w", err))
	return context.Cause(l.ctx)
}

// encode writes a request as JSON, with its file streamed so that none is held in memory.
func (r request) encode(w io.Writer) error {
	data, err := json.Marshal(r)
	if err != nil {
		return err
	}
	if r.Params.content != nil {
		const mark = `"file":"` + inline // its quotes keep it from occurring within a string
		at := bytes.Index(data, []byte(mark)) + len(mark)
		if _, err := w.Write(data[:at]); err != nil {
			return err
		}
		encoder := base64.NewEncoder(base64.StdEncoding, w)
		_, err := io.Copy(encoder, r.Params.content)
		if err := errors.Join(err, encoder.Close()); err != nil {
			return err
		}
		data = data[at:]
	}
	_, err = w.Write(data)
	return err
}
