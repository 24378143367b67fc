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
	idleLimit  = 2 * time.Minute  // without a byte, unless configured
	stallLimit = 10 * time.Minute // with nothing but keep-alives
	// localIdleLimit is for one's own server, which on a CPU is silent for minutes while it reads a prompt or writes a call.
	localIdleLimit = 10 * time.Minute
	// usageLimit is how long to wait, after a finish reason, for the usage; endLimit is the same for the end once that has come.
	usageLimit, endLimit = 3 * time.Second, time.Second
	// lingerLimit is how long to wait, after the last event, for the end that lets a connection be used again.
	lingerLimit = 100 * time.Millisecond

	maxReply  = 2 << 20  // text, reasoning and arguments together
	maxEvent  = 4 << 20  // one event, or a body that is not a stream
	maxStream = 64 << 20 // a token takes some 300 bytes on the wire
)

// watchdog ends a request whose server has fallen silent.
type watchdog struct {
	idle, stall *time.Timer
	silence     time.Duration
	waiting     bool // for the first token, whose deadline keep-alives do not move
	cancel      context.CancelCauseFunc
}

// newWatchdog takes the limits of Config's FirstToken and Silence.
func newWatchdog(ctx context.Context, first, silence time.Duration) (context.Context, *watchdog) {
	ctx, cancel := context.WithCancelCause(ctx)
	expire := func() { cancel(errSilent) }
	w := &watchdog{silence: silence, waiting: first > 0, cancel: cancel}
	w.idle = time.AfterFunc(cmp.Or(first, w.silence), expire)
	w.stall = time.AfterFunc(cmp.Or(first, max(stallLimit, w.silence)), expire)
	return ctx, w
}

// Write restarts the idle timer on any bytes.
func (w *watchdog) Write(p []byte) (int, error) {
	if !w.waiting {
		w.idle.Reset(w.silence)
	}
	return len(p), nil
}

// progress notes that the reply has grown.
func (w *watchdog) progress() {
	w.waiting = false
	w.idle.Reset(w.silence)
	w.stall.Reset(max(stallLimit, w.silence))
}

// finish allows only a short wait for the rest of a finished reply, however many keep-alives come.
func (w *watchdog) finish(hasUsage bool) {
	w.progress()
	if hasUsage {
		w.stall.Reset(endLimit)
	} else {
		w.stall.Reset(usageLimit)
	}
}

func (w *watchdog) stop() {
	w.idle.Stop()
	w.stall.Stop()
	w.cancel(nil)
}

// read fills the draft from a response's body. A finish reason or the protocol's last event makes a reply whole.
// What a provider reports as an error comes back as a *providerError.
func (d *draft) read(p protocol, body io.Reader, watch *watchdog, view *preview) error {
	limited := &io.LimitedReader{R: io.TeeReader(body, watch), N: maxStream}
	stream := newEvents(limited)
	for !d.ended && stream.next() {
		before, finished, used := d.size+d.skipped, d.finished, d.usage
		if stream.failed {
			return parseError(stream.data)
		}
		if string(stream.data) == "[DONE]" {
			d.end()
			break
		}
		if err := d.add(p, stream.data); err != nil {
			return err
		}
		switch grown := d.size+d.skipped > before; {
		case d.finished && (grown || !finished || d.usage != used):
			watch.finish(d.usage.Completion > 0)
		case grown:
			watch.progress()
		}
		view.grow(d)
	}
	if d.ended {
		watch.idle.Reset(lingerLimit)
		_, _ = io.CopyN(io.Discard, body, 1024)
	}
	stray := bytes.TrimSpace(stream.stray)
	switch {
	case limited.N == 0 || errors.Is(stream.err, bufio.ErrTooLong):
		return errTooLarge
	case d.finished: // at worst the usage is lost
		return nil
	case stream.err != nil:
		return stream.err
	case bytes.HasPrefix(stray, []byte("<")) && d.size == 0:
		return errWebPage
	case len(stray) > 0 && d.size == 0:
		return d.addPlain(p, stray)
	case json.Valid(stray) && parseError(stray).message != "":
		return parseError(stray)
	}
	return errCut
}

func (d *draft) add(p protocol, event []byte) error {
	err := p.add(d, event)
	switch {
	case len(d.calls) > maxCalls:
		return errTooManyCalls
	case d.size > maxReply || len(d.steps) > maxSteps:
		return errTooLarge
	}
	return err
}

// addPlain reads JSON that came outside any event: a whole completion from a server that does not stream, or an error.
func (d *draft) addPlain(p protocol, body []byte) error {
	err := d.add(p, body)
	if err == nil {
		d.end()
	}
	if d.finished || errors.Is(err, errTooLarge) || errors.Is(err, errTooManyCalls) {
		return err
	}
	if reported := parseError(body); json.Valid(body) && reported.message != "" {
		return reported
	}
	return cmp.Or[error](err, errGarbled)
}

// events reads server-sent events, as leniently as providers write them. go-openai's reader is not used, because it
// gives io.EOF for a cut stream as for a whole one, reads lines of any length, and discards a body that is not a stream.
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
