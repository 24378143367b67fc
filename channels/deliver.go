package channels

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"sync"
	"time"

	"magpie/channels/render"
	"magpie/store"
)

const (
	// maxSends is how many addresses of one channel are served at once.
	maxSends    = 256
	textTimeout = time.Minute
	fileTimeout = 5 * time.Minute
	// sendGrace lets a send end at shutdown. One cut short would be repeated at the next start.
	sendGrace = 5 * time.Second
)

// deliver sends the channel's letters until ctx ends: addresses side by side, each in order.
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
		letters, next, err := c.Store.Due(ctx, c.name, maxSends-len(busy), slices.Collect(maps.Keys(busy)))
		for _, letter := range letters {
			busy[letter.To.Key()] = true
			wg.Go(func() {
				c.attempt(ctx, letter)
				mu.Lock()
				delete(busy, letter.To.Key())
				mu.Unlock()
				store.Nudge(freed)
			})
		}
		return next, err
	}
	store.Stage{Name: "delivery", Topic: store.LetterDue, Pass: pass, Nudge: freed}.Run(ctx, c.Store, c.log)
}

// attempt sends a letter's next part and stores the outcome.
func (c *channel) attempt(ctx context.Context, letter store.Letter) {
	if !c.pace.wait(ctx, letter.To) {
		return
	}
	if letter.Parts == nil {
		letter.Parts = c.split(letter)
	}
	sending, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(sendGrace, cancel) })()

	outcome := store.Outcome{Letter: letter, Finished: true} // of a letter that shows nothing
	if len(letter.Parts) > 0 {
		part, err := c.nextPart(sending, letter)
		if err == nil {
			err = guard(func() error { return c.send(sending, letter, part) })
		}
		outcome = c.judge(sending, letter, part, err)
	}
	err := store.Insist(ctx, c.log, func(ctx context.Context) error { return c.Store.Settle(ctx, outcome) })
	if err == nil && outcome.Finished && letter.File != nil {
		_ = c.Spool.Remove(letter.File.Copy) // the sweep takes what this leaves
	}
}

// split renders a letter. It gives the same parts each time, so they need storing only once one
// has gone. A file goes with the first part, which is empty if the text does not fit a caption.
func (c *channel) split(letter store.Letter) []store.Part {
	text, renderer := c.Secrets.Hide(letter.Text), render.Literal
	if letter.Markdown {
		renderer = render.Markdown
	}
	if letter.File == nil {
		return renderer(text, c.limits.Dialect, c.limits.MaxText)
	}
	if c.limits.MaxCaption > 0 {
		if caption := renderer(text, c.limits.Dialect, c.limits.MaxCaption); len(caption) == 1 {
			return caption
		}
	}
	return append([]store.Part{{}}, renderer(text, c.limits.Dialect, c.limits.MaxText)...)
}

func (c *channel) nextPart(ctx context.Context, letter store.Letter) (Part, error) {
	key := sha256.Sum256(fmt.Appendf(nil, "%d %d %d", letter.Created.UnixMicro(), letter.Seq, letter.Done))
	to, err := c.PlatformAddress(ctx, letter.To)
	part := Part{
		To:      to,
		ReplyTo: platformMessageID(letter.ReplyTo, letter.To, to),
		First:   letter.Done == 0,
		Text:    letter.Parts[0].Markup,
		Key:     fmt.Sprintf("%x", key[:12]),
		Created: letter.Created,
		Retry:   letter.Tries > 0 || letter.Created.Before(c.started),
	}
	if err != nil || !c.limits.Rationed {
		return part, err
	}
	if part.Latest, _, err = latest.Get(ctx, c.Store, "", letter.To.Key()); err != nil {
		return part, err
	}
	part.Serial, _, err = serials.Get(ctx, c.Store, "", letter.To.Key())
	part.Serial++
	return part, err
}

func (c *channel) send(ctx context.Context, letter store.Letter, part Part) error {
	timeout := textTimeout
	if file := letter.File; file != nil && part.First {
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
		part.File, timeout = &File{Name: file.Name, Size: file.Size, Content: content}, fileTimeout
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	err := c.adapter.Send(ctx, part)
	if err != nil && Classify(err).Kind == BadMarkup {
		part.Text, part.Plain = letter.Parts[0].Plain, true
		return c.adapter.Send(ctx, part)
	}
	return err
}
