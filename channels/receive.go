package channels

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"magpie/store"
)

const (
	cursors     = store.Kind[Cursor]("cursor")
	keepCursors = 30 * 24 * time.Hour
	// latest and serials are kept per address on rationed platforms, for Part.
	latest  = store.Kind[Heard]("heard")
	serials = store.Kind[int]("serial")
	// keepRations outlasts every platform's reply window.
	keepRations = 7 * 24 * time.Hour
	// acceptTries is how often a batch is routed while its writes conflict.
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
		records = append(records, cursors.Put(store.ID(c.name), cursor.Name, cursor).For(keepCursors))
	}
	if len(messages) == 0 && len(records) > 0 {
		return c.Store.Accept(ctx, nil, records)
	}
	// A conflict means that a command read what has since changed. What was stored before it is a repeat now.
	for try := 1; ; try++ {
		err := c.accept(ctx, messages, records)
		if try == acceptTries || !errors.Is(err, store.ErrConflict) {
			return err
		}
	}
}

// accept stores messages with as few commits as it can. A command or an edit gets a commit of its own, as it
// reads what earlier messages wrote and may change what becomes of later ones. If no message has an
// effect nothing is written, not even the cursors: after a crash those messages are passed over again.
func (c *channel) accept(ctx context.Context, messages []Message, at []store.Record) error {
	var arrivals []store.Arrival
	changedStore := false // by the message before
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
		postponed := slices.ContainsFunc(effects.Inbox, func(input store.Input) bool { return input.Run.Postponed })
		changedStore = readsStore || postponed || len(effects.Records) > 0
		if effects.Empty() && !c.limits.Rationed {
			continue
		}
		effects.Records = append(effects.Records, seen...)
		effects.Reachable = append(effects.Reachable, message.Chat)
		if c.limits.Rationed && message.ID != "" {
			heard := latest.Put("", message.Chat.Key(), Heard{message.ID, message.At})
			effects.Records = append(effects.Records, heard.For(keepRations))
		}
		arrivals = append(arrivals, store.Arrival{Channel: c.name, Key: message.Key, Effects: effects})
	}
	if len(arrivals) == 0 {
		return nil
	}
	return c.Store.Accept(ctx, arrivals, at)
}

// prepare gives a message our own address, and masks any secret that was pasted into it.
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
