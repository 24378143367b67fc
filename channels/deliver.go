package channels

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"magpie/channels/render"
	"magpie/internal/backoff"
	"magpie/internal/events"
	"magpie/store"
)

const (
	// maxSends is how many addresses of one channel are served at once.
	maxSends    = 256
	textTimeout = time.Minute
	fileTimeout = 5 * time.Minute
	// sendGrace lets a send end at shutdown. One cut short would be repeated at the next start.
	sendGrace = 5 * time.Second
	// replaceWithin is the age up to which a preview is edited into the answer. An edit sends no
	// notification, so someone who has waited longer, and may have left, gets a new message instead.
	replaceWithin = 30 * time.Second
)

// deliver sends the channel's outgoing messages until ctx ends. Addresses are served concurrently, each in order.
func (c *channel) deliver(ctx context.Context) {
	var (
		wg    sync.WaitGroup
		mu    sync.Mutex
		busy  = map[string]bool{}
		freed = make(chan struct{}, 1)
	)
	defer wg.Wait()
	pass := func(ctx context.Context) (time.Time, error) {
		// An address leaves busy only after its outcome is stored, so Due never shows a part that was sent.
		mu.Lock()
		defer mu.Unlock()
		if len(busy) == maxSends {
			return time.Time{}, nil
		}
		queue, next, err := c.Store.Due(ctx, c.name, maxSends-len(busy), slices.Collect(maps.Keys(busy)))
		for _, msg := range queue {
			busy[msg.To.Key()] = true
			wg.Go(func() {
				c.attempt(ctx, msg)
				mu.Lock()
				delete(busy, msg.To.Key())
				mu.Unlock()
				store.Nudge(freed)
			})
		}
		return next, err
	}
	store.Stage{Name: "delivery", Topic: store.OutgoingDue, Pass: pass, Nudge: freed}.Run(ctx, c.Store, c.log)
}

// attempt advances a message by one step, usually by sending its next part, and stores the outcome.
func (c *channel) attempt(ctx context.Context, msg store.Outgoing) {
	msg.Parts = c.parts(msg)
	var outcome store.Outcome
	switch {
	case msg.Held:
		outcome = c.release(ctx, msg)
	case len(msg.Parts) == 0: // the text is blank
		outcome = store.Outcome{Message: msg, Finished: true}
	default:
		if !c.pace.wait(ctx, msg.To) {
			return
		}
		outcome = c.sendNext(ctx, msg)
	}
	err := store.RetryWrite(ctx, c.log, func(ctx context.Context) error { return c.Store.Settle(ctx, outcome) })
	if err == nil && outcome.Finished && outcome.Message.File != nil {
		_ = c.Spool.Remove(outcome.Message.File.Copy) // if this fails, Sweep removes it later
	}
}

// sendNext makes one attempt at a message's next part, and returns the outcome.
func (c *channel) sendNext(ctx context.Context, msg store.Outgoing) store.Outcome {
	ctx, cancel := WithGrace(ctx, sendGrace)
	defer cancel()
	began := time.Now()
	part, err := c.nextPart(ctx, msg)
	if err == nil {
		err = catchPanic(func() error { return c.sendOrRedirect(ctx, msg, part) })
	}
	event := events.Event{
		Kind: events.Delivery, Name: c.name, Chat: msg.To.Key(),
		Outcome: events.Outcome(ctx, err), Millis: time.Since(began).Milliseconds(),
	}
	if err != nil {
		event.Detail = c.Secrets.Hide(err.Error())
	}
	c.Events.Publish(event)
	return c.outcomeOf(ctx, msg, part, err)
}

// parts returns a message's unsent parts. If the renderer panics, the text is sent
// without markup, since it would otherwise crash the daemon at every start.
func (c *channel) parts(msg store.Outgoing) (parts []store.Part) {
	if msg.Parts != nil {
		return msg.Parts
	}
	if err := catchPanic(func() error { parts = c.split(msg); return nil }); err != nil {
		c.log.Error("a text cannot be rendered", "error", err)
		msg.Markdown = false
		return c.split(msg)
	}
	return parts
}

// split renders a message into parts. The result is deterministic, so it is stored only after the first part
// is sent. A file goes with the first part, whose text is empty unless the whole text fits in a caption.
func (c *channel) split(msg store.Outgoing) []store.Part {
	text, renderer := c.Secrets.Hide(msg.Text), render.Literal
	if c.limits.Verbatim && (text != "" || msg.File != nil) {
		return []store.Part{{Markup: text, Plain: text}}
	}
	if msg.Markdown {
		renderer = render.Markdown
	}
	if msg.File == nil {
		return renderer(text, c.limits.Dialect, c.limits.MaxText)
	}
	if c.limits.MaxCaption > 0 {
		if caption := renderer(text, c.limits.Dialect, c.limits.MaxCaption); len(caption) == 1 {
			return caption
		}
	}
	return append([]store.Part{{}}, renderer(text, c.limits.Dialect, c.limits.MaxText)...)
}

func (c *channel) nextPart(ctx context.Context, msg store.Outgoing) (Part, error) {
	key := sha256.Sum256(fmt.Appendf(nil, "%d %d %d", msg.Created.UnixMicro(), msg.Seq, msg.Done))
	to, err := c.PlatformAddress(ctx, msg.To)
	part := Part{
		To:      to,
		ReplyTo: platformMessageID(msg.ReplyTo, msg.To, to),
		First:   msg.Done == 0,
		Text:    msg.Parts[0].Markup,
		Plain:   c.limits.Verbatim && !msg.Markdown,
		Key:     fmt.Sprintf("%x", key[:12]),
		Lang:    msg.Lang,
		Created: msg.Created,
		Retry:   msg.Tries > 0 || msg.Created.Before(c.started),
	}
	if len(msg.Parts) == 1 {
		part.Buttons = msg.Buttons
	}
	if err != nil || !c.limits.LimitedReplies {
		return part, err
	}
	if part.Latest, _, err = latest.Get(ctx, c.Store, "", msg.To.Key()); err != nil {
		return part, err
	}
	part.Serial, _, err = serials.Get(ctx, c.Store, "", msg.To.Key())
	part.Serial++
	return part, err
}

func (c *channel) send(ctx context.Context, msg store.Outgoing, part Part) error {
	timeout := textTimeout
	if file := msg.File; file != nil && part.First {
		if file.Size > c.limits.MaxUpload {
			return errTooLarge
		}
		content, err := c.Spool.Open(file.Copy)
		if errors.Is(err, fs.ErrNotExist) {
			return Fail(Rejected, "the copy of %s is gone; ask for the file again", file.Name)
		}
		if err != nil {
			return err
		}
		defer content.Close()
		part.File = &File{Name: file.Name, Size: file.Size, Content: content, Voice: file.Voice}
		timeout = fileTimeout
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	if preview := msg.Preview; preview != nil && part.First {
		if part.File == nil && msg.Created.Sub(preview.Since) < replaceWithin {
			part.Replaces = preview.Handle
		} else {
			c.retract(ctx, part.To, preview.Handle)
		}
	}
	err := c.adapter.Send(ctx, part)
	if FailedAs(err, BadMarkup) {
		part.Text, part.Plain = msg.Parts[0].Plain, true
		return c.adapter.Send(ctx, part)
	}
	return err
}

// burst is how many sends may go out back to back. Platforms limit only the sustained rate.
const burst = 3

// Typing indicators are always limited: those of many chats would cause a 429, which delays the answers too.
const (
	typingPerSecond = 10
	typingBurst     = 30
)

// pacer limits the rate of an account's sends.
type pacer struct {
	limits  Limits
	account *rate.Limiter
	typing  *rate.Limiter

	mu      sync.Mutex
	chats   map[string]*rate.Limiter
	pruneAt int
	resume  time.Time
}

func newPacer(limits Limits) *pacer {
	return &pacer{
		limits:  limits,
		account: rate.NewLimiter(rate.Every(limits.AccountEvery), burst),
		typing:  rate.NewLimiter(typingPerSecond, typingBurst),
		chats:   map[string]*rate.Limiter{},
	}
}

// pause makes every send wait.
func (p *pacer) pause(d time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if until := time.Now().Add(d); until.After(p.resume) {
		p.resume = until
	}
}

// wait blocks until a message may be sent to a chat. It returns false if ctx ends first.
func (p *pacer) wait(ctx context.Context, to store.Address) bool {
	for backoff.Sleep(ctx, p.paused()) && p.chat(to).Wait(ctx) == nil && p.account.Wait(ctx) == nil {
		if p.paused() <= 0 { // a pause may have begun while this send waited for its turn
			return true
		}
	}
	return false
}

// allowOptional allows a send that is not worth waiting for, but only if that leaves a token for the next outgoing message.
func (p *pacer) allowOptional(to store.Address) bool {
	free := func(l *rate.Limiter) bool { return l.Limit() == rate.Inf || l.Tokens() >= 2 }
	chat := p.chat(to)
	return p.paused() <= 0 && free(chat) && free(p.account) && chat.Allow() && p.account.Allow()
}

// allowTyping reports whether a typing indicator may be sent now.
func (p *pacer) allowTyping() bool { return p.paused() <= 0 && p.typing.Allow() }

func (p *pacer) paused() time.Duration {
	p.mu.Lock()
	defer p.mu.Unlock()
	return time.Until(p.resume)
}

func (p *pacer) chat(to store.Address) *rate.Limiter {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.chats) >= p.pruneAt {
		// A limiter that has filled up again is no different from a new one.
		maps.DeleteFunc(p.chats, func(_ string, l *rate.Limiter) bool { return l.Tokens() >= burst })
		p.pruneAt = 2*len(p.chats) + 64
	}
	if p.chats[to.Chat] == nil {
		every := p.limits.PrivateEvery
		if to.Group {
			every = p.limits.GroupEvery
		}
		p.chats[to.Chat] = rate.NewLimiter(rate.Every(every), burst)
	}
	return p.chats[to.Chat]
}

// Redirect records that buttons which were meant for one address were sent to another.
type Redirect struct {
	From    store.Address  `json:"from"`
	Buttons []store.Button `json:"buttons"`
}

// Redirects holds each Redirect under the key of the address that shows it, so that a request for approval can be answered there.
const Redirects = store.Kind[Redirect]("redirect")

// sendOrRedirect sends a part to its address. If that is gone, it falls back from a thread to its group, and from a
// group to the private chat of whoever asked. Each part starts at the original address, since a thread may be reopened.
func (c *channel) sendOrRedirect(ctx context.Context, msg store.Outgoing, part Part) error {
	shownAt := msg.To
	for {
		err := c.send(ctx, msg, part)
		if err == nil || !Classify(err).Gone {
			return err
		}
		// Neither fallback shows the part to anyone new, since a private thread is addressed as a chat of its own.
		switch private := store.PrivateChat(cmp.Or(msg.Asker, msg.Requester)); {
		case shownAt.Thread != "":
			shownAt.Thread, part.To.Thread = "", ""
		case shownAt.Group && private.Channel == c.name:
			shownAt, part.To = private, private
		default:
			return err
		}
		part.ReplyTo, msg.Preview = "", nil
		if len(part.Buttons) > 0 { // a press can come before the outcome is stored
			record := Redirects.Put(store.ID(shownAt.Key()), part.Key, Redirect{msg.To, part.Buttons})
			if err := c.Store.Apply(ctx, store.Effects{Records: []store.Record{record.For(retryFor)}}); err != nil {
				return err
			}
		}
	}
}
