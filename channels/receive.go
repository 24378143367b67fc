package channels

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"slices"
	"strings"
	"time"

	"magpie/internal/backoff"
	"magpie/internal/safefs"
	"magpie/internal/workspace"
	"magpie/store"
)

const (
	cursors   = store.Kind[Cursor]("cursor")
	cursorTTL = 30 * 24 * time.Hour
	// latest and serials hold Part.Latest and Part.Serial by address, where Limits.LimitedReplies is set.
	latest  = store.Kind[MessageRef]("heard")
	serials = store.Kind[int]("serial")
	// replyStateTTL outlasts every platform's reply window.
	replyStateTTL = 7 * 24 * time.Hour
	// acceptTries is how many times a batch is routed while its writes conflict.
	acceptTries = 3
)

func (c *channel) Cursor(ctx context.Context, name string) (string, error) {
	cursor, _, err := cursors.Get(ctx, c.Store, store.ID(c.name), name)
	return cursor.Value, err
}

func (c *channel) Cursors(ctx context.Context, prefix string) ([]Cursor, error) {
	all, err := cursors.List(ctx, c.Store, store.ID(c.name))
	return slices.DeleteFunc(all, func(cursor Cursor) bool { return !strings.HasPrefix(cursor.Name, prefix) }), err
}

func (c *channel) Reachable(ctx context.Context, chat store.Address) error {
	chat, err := c.ownAddress(ctx, chat)
	if err != nil {
		return err
	}
	return c.Store.Apply(ctx, store.Effects{Reachable: []store.Address{chat}})
}

func (c *channel) Accept(ctx context.Context, messages []Message, at ...Cursor) error {
	var records []store.Record
	for _, cursor := range at {
		records = append(records, cursors.Put(store.ID(c.name), cursor.Name, cursor).For(cursorTTL))
	}
	if len(messages) == 0 && len(records) > 0 {
		return c.Store.Accept(ctx, nil, records)
	}
	// A conflict means that a command read a record that has since changed. On the retry, messages already stored are dropped as duplicates.
	for try := 1; ; try++ {
		err := c.accept(ctx, messages, records)
		if try == acceptTries || !errors.Is(err, store.ErrConflict) {
			return err
		}
	}
}

// accept stores messages in as few commits as it can. A command or an edit gets its own commit, since it reads
// what earlier messages wrote and may affect later ones. If no message has an effect, nothing is written,
// not even the cursors: after a crash those messages are simply ignored again.
func (c *channel) accept(ctx context.Context, messages []Message, at []store.Record) error {
	var arrivals []store.Arrival
	changedStore := false // by the previous message
	for _, message := range messages {
		readsStore := message.MayBeCommand() || message.Edited
		if len(arrivals) > 0 && (readsStore || changedStore) {
			if err := c.Store.Accept(ctx, arrivals, nil); err != nil {
				return err
			}
			arrivals = nil
		}
		message, err := c.prepare(ctx, message)
		if err != nil {
			return err
		}
		effects, seen, err := c.route(ctx, message)
		if err != nil {
			return err
		}
		queued := slices.ContainsFunc(effects.Inbox, func(input store.Input) bool { return input.Session == message.Chat.Commands() })
		changedStore = readsStore || queued || len(effects.Records) > 0
		if effects.Empty() && !c.limits.LimitedReplies {
			continue
		}
		effects.Records = append(effects.Records, seen...)
		effects.Reachable = append(effects.Reachable, message.Chat)
		if c.limits.LimitedReplies && message.ID != "" {
			ref := latest.Put("", message.Chat.Key(), MessageRef{message.ID, message.At})
			effects.Records = append(effects.Records, ref.For(replyStateTTL))
		}
		arrivals = append(arrivals, store.Arrival{Channel: c.name, Key: message.Key, Effects: effects})
	}
	if len(arrivals) == 0 {
		return nil
	}
	return c.Store.Accept(ctx, arrivals, at)
}

// prepare translates a message's address to the stored one, and redacts any secret that was pasted into it.
func (c *channel) prepare(ctx context.Context, message Message) (Message, error) {
	message.Text = c.Secrets.Hide(message.Text)
	message.Cards = c.Secrets.Hide(message.Cards)
	message.Opening.Title = c.Secrets.Hide(message.Opening.Title)
	message.Opening.Text = c.Secrets.Hide(message.Opening.Text)
	if quote := message.Quote; quote != nil {
		message.Quote = &store.Quote{Name: quote.Name, Text: c.Secrets.Hide(quote.Text)}
	}
	own, err := c.ownAddress(ctx, message.Chat)
	message.ID = ownMessageID(message.ID, own, message.Chat)
	message.Chat = own
	return message, err
}

// version holds the checksums of a message that can be edited. Platforms report a pin or a reaction
// as an edit, and never include the old content, so this is how a real change is detected.
type version struct {
	Words uint32 `json:"words"`
	Files uint32 `json:"files,omitempty"`
	Cards uint32 `json:"cards,omitempty"`
	Asked bool   `json:"asked,omitempty"` // the bot has answered it, or will
}

const (
	versions   = store.Kind[version]("version")          // by chat and message id
	erasures   = store.Kind[time.Time]("version.erased") // by chat
	versionTTL = 48 * time.Hour
)

// Erase returns the writes that delete what is remembered of the messages of a chat and its threads.
func Erase(chat store.ID) store.Effects {
	return store.Effects{
		Purges:  []store.Purge{versions.Purge(chat), Redirects.Purge(chat)},
		Records: []store.Record{erasures.Put("", string(chat), time.Now()).For(versionTTL)},
	}
}

func versionOf(m Message) version {
	sum := func(text string) uint32 { return crc32.ChecksumIEEE([]byte(text)) }
	var files strings.Builder
	for _, file := range m.Files {
		ref, _, _ := strings.Cut(file.Ref, "?") // a link's signature is renewed
		fmt.Fprintf(&files, "%q %q %d\n", ref, file.Name, file.Size)
	}
	return version{Words: sum(fmt.Sprintf("%t %s", m.Addressed, m.Text)), Files: sum(files.String()), Cards: sum(m.Cards)}
}

// route passes a message to the host. It also returns the record of the message's version, to be stored
// with the effects. An edit is first compared with the previous version, and dropped if nothing changed.
func (c *channel) route(ctx context.Context, m Message) (effects store.Effects, seen []store.Record, err error) {
	if !c.limits.Edits || m.ID == "" {
		effects, err = c.host.Route(ctx, m)
		return effects, nil, err
	}
	now, chat := versionOf(m), m.Chat.ID()
	if m.Edited {
		before, stored, err := versions.Get(ctx, c.Store, chat, m.ID)
		erased, _, erasedErr := erasures.Get(ctx, c.Store, "", string(chat))
		known := stored != 0
		// A message has no record if that expired or was erased, or if the platform hid the original from the bot.
		lost := time.Since(m.At) > versionTTL || m.At.Before(erased)
		now.Asked = before.Asked || !known && (!m.Chat.Group || lost)
		if err := errors.Join(err, erasedErr); err != nil || known && now == before || !known && m.Passive {
			return effects, nil, err
		}
		m.Unasked, m.FilesChanged = !now.Asked, now.Files != before.Files
		m.Passive = m.Passive || known && !m.FilesChanged && now.Words == before.Words
	}
	effects, err = c.host.Route(ctx, m)
	wakes := func(input store.Input) bool { return input.Kind.Wakes() }
	now.Asked = now.Asked || len(effects.Outbox) > 0 || slices.ContainsFunc(effects.Inbox, wakes)
	return effects, []store.Record{versions.Put(chat, m.ID, now).For(versionTTL)}, err
}

// fetchTries is how many times a download is tried.
const fetchTries = 3

// Fetch downloads an attachment and passes it to save, retrying if the download breaks.
// A file over the channel's limit gives a *Failure of kind TooLarge.
func (h *Hub) Fetch(ctx context.Context, channel string, file store.Attachment, save func(io.Reader) error) error {
	c := h.channel(channel)
	if c == nil {
		return Fail(Refused, "the channel %s is off", channel)
	}
	if file.Size > c.limits.MaxDownload {
		return errTooLarge
	}
	for try := 1; ; try++ {
		err := catchPanic(func() error { return c.fetch(ctx, file, save) })
		if err == nil || try == fetchTries || FailedAs(err, TooLarge, Refused) || workspace.DiskFull(err) {
			return err
		}
		// Someone is waiting for the answer, so give up rather than wait long.
		wait := max(retryBackoff.Delay(try), Classify(err).After)
		if wait > retryBackoff.Max || !backoff.Sleep(ctx, wait) {
			return err
		}
	}
}

var errTooLarge = Fail(TooLarge, "the file is too large")

func (c *channel) fetch(ctx context.Context, file store.Attachment, save func(io.Reader) error) error {
	ctx, cancel := context.WithTimeout(ctx, fileTimeout)
	defer cancel()
	content, err := c.adapter.Open(ctx, file)
	if err != nil {
		return err
	}
	defer content.Close()
	return save(safefs.Limit(content, c.limits.MaxDownload, errTooLarge)) // whatever size the platform stated
}
