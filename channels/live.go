package channels

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"hash/crc32"
	"sync"
	"time"

	"magpie/channels/render"
	"magpie/internal/backoff"
	"magpie/internal/charset"
	"magpie/store"
)

const (
	// liveTick is how often progress is updated. A turn that is quicker shows only its answer.
	liveTick    = 300 * time.Millisecond
	liveTimeout = 5 * time.Second
	// A status line shows once a turn has run for statusAfter or, in a chat without previews, for statusMessageAfter.
	statusAfter        = 3 * time.Second
	statusMessageAfter = 15 * time.Second
	// statusSerial is added to a status message's serial, to keep it apart from those of the outbox.
	// It must stay well below 5,000, where the sequence numbers of QQ's adapter wrap around.
	statusSerial = 2500
)

// Live shows a turn's progress in its chat: a typing indicator, a status line, and the answer as it is written.
// All of it is best effort, and none of it enters the outbox. A nil Live shows nothing.
type Live struct {
	c      *channel
	id     string
	origin store.Origin
	began  time.Time
	stop   context.CancelFunc
	done   chan struct{}

	mu           sync.Mutex
	text, status string

	// The rest belongs to the goroutine until done is closed.
	to                    store.Address
	replyTo               string
	preview               store.Preview
	shown                 string
	shownAt               time.Time
	nextTyping, nextDraft time.Time
	statusSent            bool
}

// never returns a time later than the end of any turn.
func never() time.Time { return time.Now().Add(holdFor) }

// Live starts showing a turn, until End or Abort. If ctx ends first, the preview stays for the next start to take over.
func (h *Hub) Live(ctx context.Context, origin store.Origin) *Live {
	c := h.channel(origin.Address.Channel)
	if c == nil {
		return nil
	}
	l := &Live{c: c, id: rand.Text(), origin: origin, began: time.Now(), done: make(chan struct{})}
	ctx, l.stop = context.WithCancel(ctx)
	go func() {
		defer close(l.done)
		if err := catchPanic(func() error { return l.run(ctx) }); err != nil {
			c.log.Debug("a turn's progress cannot be shown", "error", err)
		}
	}()
	return l
}

// Text sets the answer so far.
func (l *Live) Text(soFar string) { l.set(soFar, "") }

// Status sets what the agent is doing. It clears the text, which turned out not to be the answer.
func (l *Live) Status(line string) { l.set("", line) }

func (l *Live) set(text, status string) {
	if l != nil {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.text, l.status = text, cmp.Or(status, l.status)
	}
}

// Wait stops showing progress and waits for any call in flight. It leaves the preview as it is.
func (l *Live) Wait() {
	if l != nil {
		l.stop()
		<-l.done
	}
}

// End returns the effects that send a message in place of the preview.
func (l *Live) End(msg store.Outgoing) store.Effects {
	var effects store.Effects
	l.Wait()
	if l != nil && l.preview.Handle != "" {
		msg.Preview = &l.preview
		effects.Records = []store.Record{l.deleteRecord()}
	}
	effects.Outbox = []store.Outgoing{msg}
	return effects
}

// Abort retracts the preview of a turn that will have no answer, unless another Live has taken it over or still may.
func (l *Live) Abort(ctx context.Context) {
	l.Wait()
	if l == nil || l.preview.Handle == "" {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), liveTimeout)
	defer cancel()
	version, owned := l.ownsPreview(ctx)
	if owned && l.write(ctx, l.deleteRecord().If(version)) == nil {
		l.c.retract(ctx, l.to, l.preview.Handle)
	}
}

func (l *Live) run(ctx context.Context) (err error) {
	// These calls ignore cancellation, since even the quickest turn must replace a preview left by a killed daemon.
	uncancelled := context.WithoutCancel(ctx)
	if l.to, err = l.c.PlatformAddress(uncancelled, l.origin.Address); err != nil {
		return err
	}
	if err := l.takeOverPreview(uncancelled); err != nil {
		return err
	}
	l.replyTo = platformMessageID(l.origin.Message, l.origin.Address, l.to)
	limits := l.c.limits
	every := limits.PrivateDraftEvery
	if l.to.Group {
		every = limits.GroupDraftEvery
	}
	previewer, _ := l.c.adapter.(Previewer)
	streams := previewer != nil && every > 0
	l.nextDraft = l.began.Add(min(every, time.Second))
	for backoff.Sleep(ctx, liveTick) {
		l.showTyping(ctx)
		l.mu.Lock()
		text, status := l.text, l.status
		l.mu.Unlock()
		if streams && !time.Now().Before(l.nextDraft) {
			l.showDraft(ctx, previewer, every, l.compose(text, status), text == "")
		}
		if !streams && text == "" {
			l.sendStatus(ctx, status)
		}
	}
	return nil
}

func (l *Live) showTyping(ctx context.Context) {
	typer, ok := l.c.adapter.(Typer)
	if !ok || time.Now().Before(l.nextTyping) || !l.c.pace.allowTyping() {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, liveTimeout)
	defer cancel()
	l.nextTyping = time.Now().Add(l.c.limits.TypingEvery)
	err := typer.Typing(ctx, l.to, l.replyTo)
	if l.c.limits.LimitedReplies {
		l.nextTyping = never()
	} else if err != nil {
		l.nextTyping = l.retryAt(err)
	}
}

// retryAt returns when to try again after a failure.
func (l *Live) retryAt(err error) time.Time {
	failure := Classify(err)
	switch failure.Kind {
	case Refused, Unauthorized, Held:
		return never()
	case Throttled:
		l.c.pace.pause(failure.After)
	}
	return time.Now().Add(max(failure.After, liveTimeout))
}

// sendStatus sends a slow turn's status as an ordinary message, once. It is for chats without previews.
func (l *Live) sendStatus(ctx context.Context, status string) {
	if l.statusSent || time.Since(l.began) < statusMessageAfter {
		return
	}
	parts := render.Literal(l.c.Secrets.Hide(status), l.c.limits.Dialect, l.c.limits.MaxText)
	if len(parts) == 0 || !l.mayShow(ctx) {
		return
	}
	l.statusSent = true
	ctx, cancel := context.WithTimeout(ctx, liveTimeout)
	defer cancel()
	if serial, _, err := serials.Get(ctx, l.c.Store, "", l.origin.Address.Key()); err == nil {
		_ = l.c.adapter.Send(ctx, Part{To: l.to, ReplyTo: l.replyTo, Text: parts[0].Plain, Plain: true, Lang: l.origin.Lang,
			Key: rand.Text()[:20], Created: time.Now(), Serial: serial + statusSerial})
	}
}

// refreshDraft is how often an unchanged draft without a handle is resent, since it would expire.
const refreshDraft = 20 * time.Second

// previews holds, by address, the preview of a turn that is running or was killed.
const previews = store.Kind[storedPreview]("preview")

type storedPreview struct {
	store.Preview
	// Owner is the only Live that may change it. One that resumes after a stall could otherwise overwrite the answer.
	Owner string `json:"keeper,omitempty"`
}

// compose returns what the preview should show, or "" to leave it as it is.
func (l *Live) compose(text, status string) string {
	limits := l.c.limits
	text = l.c.Secrets.Hide(charset.Head(text, 8*limits.MaxText)) // only the first part is previewed
	if limits.Verbatim {
		return cmp.Or(text, l.c.Secrets.Hide(status))
	}
	parts := render.Markdown(text, limits.Dialect, limits.MaxText)
	if len(parts) == 0 && time.Since(l.began) >= statusAfter {
		parts = render.Literal(l.c.Secrets.Hide(status), limits.Dialect, limits.MaxText)
	}
	if len(parts) == 0 {
		return ""
	}
	return parts[0].Markup
}

func (l *Live) showDraft(ctx context.Context, previewer Previewer, every time.Duration, text string, isStatus bool) {
	expiring := l.preview.Handle == "" && time.Since(l.shownAt) >= refreshDraft
	due := text != "" && (text != l.shown || expiring)
	if !due || ctx.Err() != nil || !l.mayShow(ctx) {
		return
	}
	if l.preview.Handle != "" {
		if _, owned := l.ownsPreview(ctx); !owned {
			return
		}
	}
	// The call is not cut short when the turn ends, or its handle would be lost and the preview stay.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), liveTimeout)
	defer cancel()
	turn := crc32.ChecksumIEEE([]byte(l.origin.Address.Key()+l.origin.Message))>>2 + 1
	handle, err := previewer.Preview(ctx, Draft{To: l.to, ReplyTo: l.replyTo, Turn: int(turn), Handle: l.preview.Handle, Text: text, Status: isStatus})
	if err != nil {
		l.nextDraft = l.retryAt(err)
		return
	}
	l.shown, l.shownAt, l.nextDraft = text, time.Now(), time.Now().Add(every)
	if handle != l.preview.Handle && handle != "" {
		l.preview = store.Preview{Handle: handle, Since: cmp.Or(l.preview.Since, time.Now())}
		_ = l.write(ctx, l.record(l.preview)) // if this fails, the preview is not updated again before the answer
	}
}

// ownsPreview reports whether the stored preview belongs to this Live.
func (l *Live) ownsPreview(ctx context.Context) (version int64, owned bool) {
	stored, version, err := previews.Get(ctx, l.c.Store, "", l.origin.Address.Key())
	return version, err == nil && stored.Owner == l.id
}

func (l *Live) record(preview store.Preview) store.Record {
	return previews.Put("", l.origin.Address.Key(), storedPreview{preview, l.id}).For(retryFor)
}

func (l *Live) deleteRecord() store.Record { return previews.Delete("", l.origin.Address.Key()) }

func (l *Live) write(ctx context.Context, record store.Record) error {
	return l.c.Store.Apply(ctx, store.Effects{Records: []store.Record{record}})
}

// takeOverPreview takes over the preview that an earlier run has left, if there is one.
func (l *Live) takeOverPreview(ctx context.Context) error {
	left, version, err := previews.Get(ctx, l.c.Store, "", l.origin.Address.Key())
	if err != nil || version == 0 {
		return err
	}
	err = l.write(ctx, l.record(left.Preview).If(version))
	if errors.Is(err, store.ErrConflict) {
		return l.takeOverPreview(ctx)
	}
	if err == nil {
		l.preview = left.Preview
	}
	return err
}

func (c *channel) retract(ctx context.Context, to store.Address, handle string) {
	if previewer, ok := c.adapter.(Previewer); ok {
		if err := catchPanic(func() error { return previewer.Retract(ctx, to, handle) }); err != nil {
			c.log.Debug("a preview cannot be retracted", "error", err)
		}
	}
}

// mayShow reports whether progress may be sent now: it must not overtake a message in the outbox, or use up the rate limit.
func (l *Live) mayShow(ctx context.Context) bool {
	queue, err := l.c.Store.Outbox(ctx, l.origin.Address)
	return err == nil && (len(queue) == 0 || queue[0].Held) && l.c.pace.allowOptional(l.to)
}
