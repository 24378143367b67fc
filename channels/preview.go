package channels

import (
	"cmp"
	"context"
	"errors"
	"hash/crc32"
	"time"

	"magpie/channels/render"
	"magpie/internal/charset"
	"magpie/store"
)

// refreshDraft keeps alive the drafts that vanish by themselves.
const refreshDraft = 20 * time.Second

// previews holds, by address, the preview of a turn that is running or was killed.
const previews = store.Kind[keptPreview]("preview")

type keptPreview struct {
	store.Preview
	// Keeper is the only Live that may still change it. For one that wakes from a stall, it may be the answer by now.
	Keeper string `json:"keeper,omitempty"`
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
	vanishing := l.preview.Handle == "" && time.Since(l.shownAt) >= refreshDraft
	due := text != "" && (text != l.shown || vanishing)
	if !due || ctx.Err() != nil || !l.mayShow(ctx) {
		return
	}
	if l.preview.Handle != "" {
		if _, mine := l.keeps(ctx); !mine {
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
		_ = l.write(ctx, l.record(l.preview)) // or it stays as it is until the answer
	}
}

// keeps reports whether the preview on record is this Live's.
func (l *Live) keeps(ctx context.Context) (version int64, mine bool) {
	kept, version, err := previews.Get(ctx, l.c.Store, "", l.origin.Address.Key())
	return version, err == nil && kept.Keeper == l.id
}

func (l *Live) record(preview store.Preview) store.Record {
	return previews.Put("", l.origin.Address.Key(), keptPreview{preview, l.id}).For(retryFor)
}

func (l *Live) forget() store.Record { return previews.Delete("", l.origin.Address.Key()) }

func (l *Live) write(ctx context.Context, record store.Record) error {
	return l.c.Store.Apply(ctx, store.Effects{Records: []store.Record{record}})
}

// inherit takes over the preview that an earlier run has left, if there is one.
func (l *Live) inherit(ctx context.Context) error {
	left, version, err := previews.Get(ctx, l.c.Store, "", l.origin.Address.Key())
	if err != nil || version == 0 {
		return err
	}
	err = l.write(ctx, l.record(left.Preview).If(version))
	if errors.Is(err, store.ErrConflict) {
		return l.inherit(ctx)
	}
	if err == nil {
		l.preview = left.Preview
	}
	return err
}

func (c *channel) retract(ctx context.Context, to store.Address, handle string) {
	if previewer, ok := c.adapter.(Previewer); ok {
		if err := guard(func() error { return previewer.Retract(ctx, to, handle) }); err != nil {
			c.log.Debug("a preview cannot be taken back", "error", err)
		}
	}
}
