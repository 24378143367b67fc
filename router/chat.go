package router

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"time"
	"unicode/utf8"

	"magpie/channels"
	"magpie/channels/render"
	"magpie/internal/i18n"
	"magpie/internal/workspace"
	"magpie/store"
)

const (
	// An answer longer than maxAnswer characters is sent as a file, after about its first answerHead characters.
	maxAnswer  = 16000
	answerHead = 1800
	// speechTimeout is how long an answer waits for its audio.
	speechTimeout = 45 * time.Second
)

// chat is the feature.Chat of one turn.
type chat struct {
	*channels.Live // nil for work that nobody is waiting for
	router         *Router
	origin         store.Origin
	limits         channels.Limits
}

// openChat returns the chat of a turn. It shows the turn's progress if live is set.
func (r *Router) openChat(ctx context.Context, origin store.Origin, live bool) *chat {
	c := &chat{router: r, origin: origin, limits: r.Channels.Limits(origin.Address.Channel)}
	if live {
		c.Live = r.Channels.Live(ctx, origin)
	}
	return c
}

func (c *chat) Owners(ctx context.Context) ([]store.Origin, error) { return c.router.Owners(ctx) }

func (c *chat) MaxUpload() int64     { return c.limits.MaxUpload }
func (c *chat) LimitedReplies() bool { return c.limits.LimitedReplies }

func (c *chat) Fetch(ctx context.Context, file store.Attachment, save func(io.Reader) error) error {
	err := c.router.Channels.Fetch(ctx, c.origin.Address.Channel, file, save)
	if channels.FailedAs(err, channels.TooLarge) {
		return i18n.Errorf("it is over the limit of %s", workspace.FormatSize(c.limits.MaxDownload))
	}
	return err
}

func (c *chat) Answer(ctx context.Context, message store.Outgoing) store.Effects {
	var after []store.Outgoing
	if message.Markdown && c.router.spoken(ctx, c.origin.Address) {
		spoken, err := c.speak(ctx, message)
		if err != nil {
			c.router.Log.Warn("an answer cannot be spoken", "error", err)
			spoken = c.origin.Say("I could not speak that answer; the log has the details. /voice off stops me trying.")
		}
		after = append(after, spoken)
	}
	if message.Markdown && utf8.RuneCountInString(message.Text) > max(maxAnswer, c.limits.MaxText) {
		// If the file cannot be written, the whole text is sent.
		if whole, err := c.attach(message, "answer.md", []byte(message.Text)); err == nil {
			whole.File.Instead = message.Text
			message.Text = render.Head(message.Text, answerHead) + "\n\n" + c.origin.Lang.F("… The whole answer is in the file.")
			after = append([]store.Outgoing{whole}, after...)
		}
	}
	effects := c.End(message)
	effects.Outbox = append(effects.Outbox, after...)
	return effects
}

// speak returns a voice message of the answer.
func (c *chat) speak(ctx context.Context, answer store.Outgoing) (store.Outgoing, error) {
	ctx, cancel := context.WithTimeout(ctx, speechTimeout)
	defer cancel()
	text := answer.Text
	if parts := render.Markdown(text, render.Plain, maxAnswer); len(parts) > 0 {
		text = parts[0].Plain
	}
	format, name := cmp.Or(c.limits.Speech, "mp3"), "answer.mp3"
	if format == "opus" {
		name = "answer.ogg"
	}
	audio, err := c.router.Speak(ctx, text, format)
	if err != nil {
		return store.Outgoing{}, err
	}
	spoken, err := c.attach(answer, name, audio)
	spoken.File.Voice = true
	return spoken, err
}

// attach returns a message that sends content as a file beside another message.
func (c *chat) attach(beside store.Outgoing, name string, content []byte) (store.Outgoing, error) {
	copied, err := c.router.Channels.Spool.Add(bytes.NewReader(content))
	file := &store.File{Name: name, Size: int64(len(content)), Copy: copied}
	return store.Outgoing{To: beside.To, ReplyTo: beside.ReplyTo, Lang: beside.Lang, File: file}, err
}
