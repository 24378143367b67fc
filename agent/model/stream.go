package model

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"time"
)

const (
	idleLimit  = 2 * time.Minute  // without a byte
	stallLimit = 10 * time.Minute // with nothing but keep-alives
	// lingerLimit is how long to wait, after the last event, for the end that lets a connection be used again.
	lingerLimit = 100 * time.Millisecond

	maxReply  = 2 << 20  // text, reasoning and arguments together
	maxEvent  = 4 << 20  // one event, or a body that is no stream
	maxStream = 64 << 20 // a token takes some 300 bytes on the wire
)

var (
	errSilent   = errors.New("the server fell silent")
	errCut      = errors.New("the reply was cut off")
	errGarbled  = errors.New("the reply is not in the chat-completions format")
	errTooLarge = errors.New("the reply is too large")
	errWebPage  = errors.New("the server answered with a web page: check the base URL")
)

// watchdog ends a request whose server has fallen silent.
type watchdog struct {
	idle, stall *time.Timer
	cancel      context.CancelCauseFunc
}

func newWatchdog(ctx context.Context) (context.Context, *watchdog) {
	ctx, cancel := context.WithCancelCause(ctx)
	bite := func() { cancel(errSilent) }
	return ctx, &watchdog{time.AfterFunc(idleLimit, bite), time.AfterFunc(stallLimit, bite), cancel}
}

// Write takes any bytes as a sign of life.
func (w *watchdog) Write(p []byte) (int, error) {
	w.idle.Reset(idleLimit)
	return len(p), nil
}

func (w *watchdog) stop() {
	w.idle.Stop()
	w.stall.Stop()
	w.cancel(nil)
}

// read fills the draft from a response's body. Only a finish reason makes a reply whole.
// What a provider reports as an error comes back as a *fault.
func (d *draft) read(body io.Reader, watch *watchdog, view *preview) error {
	limited := &io.LimitedReader{R: io.TeeReader(body, watch), N: maxStream}
	stream := newEvents(limited)
	for stream.next() {
		watch.stall.Reset(stallLimit)
		if string(stream.data) == "[DONE]" {
			watch.idle.Reset(lingerLimit)
			_, _ = io.CopyN(io.Discard, body, 1024)
			break
		}
		if stream.failed {
			return faultIn(stream.data)
		}
		if err := d.add(stream.data); err != nil {
			return err
		}
		view.grow(d)
	}
	stray := bytes.TrimSpace(stream.stray)
	switch {
	case limited.N == 0 || errors.Is(stream.err, bufio.ErrTooLong):
		return errTooLarge
	case d.finished: // at worst the usage is lost
		return nil
	case stream.err != nil:
		return stream.err
	case bytes.HasPrefix(stray, []byte("<")):
		return errWebPage
	case len(stray) > 0:
		return d.addPlain(stray)
	}
	return errCut
}

// addPlain reads JSON that came outside any event: a whole completion from a server that does not stream, or an error.
func (d *draft) addPlain(body []byte) error {
	err := d.add(body)
	if d.finished || errors.Is(err, errTooLarge) {
		return err
	}
	if reported := faultIn(body); json.Valid(body) && reported.message != "" {
		return reported
	}
	return cmp.Or(err, errCut)
}

// events reads server-sent events, as leniently as providers write them.
type events struct {
	lines  *bufio.Scanner
	data   []byte // of the current event; valid until next
	failed bool   // the current event is named as an error
	stray  []byte // the lines that belong to no event
	err    error
}

func newEvents(r io.Reader) *events {
	lines := bufio.NewScanner(r)
	lines.Buffer(nil, maxEvent)
	return &events{lines: lines}
}

// next moves to the next event. It drops one that the end of the stream has cut.
func (e *events) next() bool {
	e.data, e.failed = e.data[:0], false
	for e.lines.Scan() {
		line := bytes.TrimPrefix(e.lines.Bytes(), []byte("\uFEFF"))
		field, value, _ := bytes.Cut(line, []byte(":"))
		value = bytes.TrimSpace(value)
		switch string(field) {
		case "data", "error":
			first := len(e.data) == 0
			e.data = append(e.data, value...)
			e.failed = e.failed || string(field) == "error"
			if first && (json.Valid(value) || string(value) == "[DONE]") {
				return true // not every server sends the empty line
			}
		case "event":
			e.failed = string(value) == "error"
		case "id", "retry":
		case "": // an empty line, or a comment
			if len(line) == 0 && len(e.data) > 0 {
				return true
			}
		default:
			e.stray = append(e.stray, line...)
		}
		if len(e.data)+len(e.stray) > maxEvent {
			e.err = bufio.ErrTooLong
			return false
		}
	}
	e.err = e.lines.Err()
	return false
}

// preview passes the visible answer to a Request's OnText.
type preview struct {
	show func(string)
	// untagged expects reasoning with no opening tag, and so shows nothing before the closing one.
	untagged bool
	shown    string
	due      int // the length of content at which to look again
}

func (p *preview) restart() { p.due = 0 }

// grow looks at the content each time it has grown by a hundredth, which keeps the work linear.
func (p *preview) grow(d *draft) {
	n := d.content.Len()
	if p.show == nil || n <= p.due {
		return
	}
	p.due = n + n/100
	if content := d.parts(); content.reasoned || !p.untagged {
		p.set(content.answer)
	}
}

func (p *preview) set(answer string) {
	if p.show != nil && answer != p.shown {
		p.shown = answer
		p.show(answer)
	}
}
