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
	"golang.org/x/sync/semaphore"

	"magpie/channels"
	"magpie/channels/gateway"
	"magpie/internal/backoff"
	"magpie/internal/charset"
)

const (
	// ioTimeout bounds a write or a handshake, and is also the time between pings.
	ioTimeout     = 30 * time.Second
	uploadTimeout = 5 * time.Minute
	// pongTimeout is how long a bridge may ignore pings.
	pongTimeout = 3 * ioTimeout

	maxEvent  = 1 << 20
	maxAnswer = channels.MaxFile/3*4 + maxEvent // it may hold a file as base64
	// maxWaiting events may wait for the store. After that the socket is left unread.
	maxWaiting = 2048
)

var errWrongToken = channels.Fail(channels.Unauthorized, "the bridge refused the token: give the channel the one in the bridge's websocket settings")

// connection is one websocket to the bridge. It closes when ctx ends, whose cause says why.
type connection struct {
	ctx     context.Context
	end     context.CancelCauseFunc
	ws      *websocket.Conn
	log     *slog.Logger
	writing *semaphore.Weighted // unlike with a mutex, a waiter can give up
	echo    atomic.Uint64
	calls   sync.Map // from an echo to the chan frame that awaits its answer
}

func newConnection(ctx context.Context, ws *websocket.Conn, log *slog.Logger) *connection {
	c := &connection{ws: ws, log: log, writing: semaphore.NewWeighted(1)}
	c.ctx, c.end = context.WithCancelCause(ctx)
	context.AfterFunc(c.ctx, func() { ws.Close() })
	return c
}

// read hands answers to their calls and events to the queue, until the connection ends.
func (c *connection) read(events chan<- []byte) error {
	extendDeadline := func(string) error { return c.ws.SetReadDeadline(time.Now().Add(pongTimeout)) }
	c.ws.SetPongHandler(extendDeadline)
	for {
		_ = extendDeadline("") // a broken connection fails the read
		data, err := gateway.Read(c.ws, maxAnswer)
		if err != nil {
			return fmt.Errorf("read from the bridge: %w", err)
		}
		var next frame
		switch err := decode(data, &next); {
		case err != nil || next.PostType != "" && len(data) > maxEvent:
			c.log.Warn("skipped a frame from the bridge that is malformed or too large", "bytes", len(data))
		case next.PostType != "":
			select {
			case events <- data:
			case <-c.ctx.Done():
				return c.ctx.Err()
			}
		case next.Code == codeWrongToken && next.Echo == "": // NapCat accepts the handshake first
			return errWrongToken
		default:
			if call, ok := c.calls.LoadAndDelete(string(next.Echo)); ok {
				call.(chan frame) <- next
			}
		}
	}
}

// ping keeps a live bridge from seeming dead if its heartbeat is turned off.
func (c *connection) ping() {
	for backoff.Sleep(c.ctx, ioTimeout) {
		_ = c.ws.WriteControl(websocket.PingMessage, nil, time.Now().Add(ioTimeout)) // read notices the silence
	}
}

func (c *connection) call(ctx context.Context, action string, p params, result any) error {
	echo := strconv.FormatUint(c.echo.Add(1), 10)
	answer := make(chan frame, 1)
	c.calls.Store(echo, answer)
	defer c.calls.Delete(echo)
	if err := c.write(ctx, request{action, p, echo}); err != nil {
		return err
	}
	select {
	case got := <-answer:
		return got.result(action, result)
	case <-ctx.Done():
	case <-c.ctx.Done():
	}
	if len(answer) > 0 { // it came just before the end
		return (<-answer).result(action, result)
	}
	return fmt.Errorf("the bridge did not answer %s: %w", action, cmp.Or(ctx.Err(), context.Cause(c.ctx)))
}

func (c *connection) write(ctx context.Context, r request) error {
	if err := c.writing.Acquire(ctx, 1); err != nil {
		return err
	}
	defer c.writing.Release(1)
	timeout := ioTimeout
	if r.Params.content != nil {
		timeout = uploadTimeout
	}
	_ = c.ws.SetWriteDeadline(time.Now().Add(timeout)) // never fails
	w, err := c.ws.NextWriter(websocket.TextMessage)
	if err == nil {
		// If only the file failed, the bridge gets broken JSON, which it ignores, and the connection lives.
		failed := r.encode(w)
		if err = w.Close(); err == nil {
			return failed
		}
	}
	backoff.Sleep(c.ctx, time.Second) // the bridge's last frame, still unread, may give a better cause
	c.end(fmt.Errorf("write to the bridge: %w", err))
	return context.Cause(c.ctx)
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

// The values of retcode that mean the same on every bridge.
const (
	codeQueued        = 1
	codeWrongToken    = 1403
	codeUnknownAction = 1404
)

// inline is the value of a request's "file". The encoder appends params.content to it.
const inline = "base64://"

type request struct {
	Action string `json:"action"`
	Params params `json:"params"`
	Echo   string `json:"echo"`
}

// params are those of every action that we call.
type params struct {
	User      value        `json:"user_id,omitempty"`
	Group     value        `json:"group_id,omitempty"`
	MessageID value        `json:"message_id,omitempty"`
	ID        string       `json:"id,omitempty"`
	Message   []outSegment `json:"message,omitempty"` // never a string, in which [CQ:…] would be obeyed
	File      string       `json:"file,omitempty"`
	FileID    string       `json:"file_id,omitempty"`
	Name      string       `json:"name,omitempty"`
	Format    string       `json:"out_format,omitempty"`
	EventType int          `json:"event_type,omitempty"`

	content io.Reader
}

// outSegment is a piece of an outgoing message.
type outSegment struct {
	Type string  `json:"type"`
	Data outData `json:"data"`
}

type outData struct {
	Text string `json:"text,omitempty"`
	ID   string `json:"id,omitempty"`
	File string `json:"file,omitempty"`
}

// frame is the response to a call or, if it has a PostType, an event.
type frame struct {
	PostType string          `json:"post_type"`
	Echo     value           `json:"echo"`
	Status   string          `json:"status"`
	Code     int             `json:"retcode"`
	Data     json.RawMessage `json:"data"`
	Wording  string          `json:"wording"`
	Message  string          `json:"message"`
}

// result decodes a response's data. An error response gives a Failure of kind Refused.
func (f frame) result(action string, into any) error {
	if f.Status == "failed" || f.Code != 0 && f.Code != codeQueued {
		err := fmt.Errorf("the bridge refused %s with code %d: %s", action, f.Code, oneLine(cmp.Or(f.Wording, f.Message), 250))
		return &channels.Failure{Kind: channels.Refused, Code: f.Code, Err: err}
	}
	if into == nil || f.Data == nil {
		return nil
	}
	return decode(f.Data, into)
}

// refused reports whether the bridge answered a call with an error.
func refused(err error) bool { return channels.FailedAs(err, channels.Refused) }

// decode leaves a field of an unexpected type empty, as bridges differ in all but the basics.
func decode(data []byte, into any) error {
	err := json.Unmarshal(data, into)
	if _, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return nil
	}
	return err
}

// value is a field that one bridge writes as a string and the next as a number or an object.
type value string

func (v *value) UnmarshalJSON(data []byte) error {
	if data[0] == '"' || data[0] == 'n' {
		return json.Unmarshal(data, (*string)(v))
	}
	*v = value(data)
	return nil
}

// MarshalJSON writes an id as a number, as the standard asks, unless JavaScript would round it.
func (v value) MarshalJSON() ([]byte, error) {
	if _, err := strconv.ParseInt(string(v), 10, 53); err == nil {
		return strconv.AppendInt(nil, v.number(), 10), nil
	}
	return json.Marshal(string(v))
}

// number is 0 for anything but an integer.
func (v value) number() int64 {
	n, _ := strconv.ParseInt(string(v), 10, 64)
	return n
}

// oneLine puts text on one line of at most limit characters.
func oneLine(text string, limit int) string {
	return fmt.Sprintf("%.*s", limit, charset.OneLine(text))
}
