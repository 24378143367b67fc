package console

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"slices"
	"strings"
	"unicode/utf8"

	"magpie/channels"
	"magpie/internal/feature"
	"magpie/internal/workspace"
	"magpie/store"
)

const (
	// MaxSendText is the longest text to send, in bytes. That is already dozens of messages on any platform.
	MaxSendText = 64 << 10
	maxSendKey  = 200
)

// sendKeys holds, by chat, the idempotency keys of the messages that were queued.
const sendKeys = store.Kind[bool]("send.key")

// SendRequest is a message from the operator to a chat.
type SendRequest struct {
	To       store.Address `json:"to"`
	Text     string        `json:"text"`
	Markdown bool          `json:"markdown"`
	File     store.File    `json:"file"` // its name and size, if there is one
	Key      string        `json:"key"`
}

// AddressOf parses an address key, such as telegram:1001.
func AddressOf(key string) (store.Address, error) {
	if !channels.IsChat(key) {
		return store.Address{}, feature.BadRequest(fmt.Sprintf("%.200q names no person or group", key), "write it as /whoami shows it, such as telegram:1001")
	}
	chat, thread, _ := strings.Cut(key, "/")
	to := store.PrivateChat(store.ID(chat))
	to.Thread = thread
	return to, nil
}

// Check returns an error for a message that no chat would accept.
func (p SendRequest) Check() error {
	switch {
	case strings.TrimSpace(p.Text) == "" && p.File.Size == 0:
		return feature.BadRequest("the message is empty", "give a text")
	case len(p.Text) > MaxSendText:
		return feature.BadRequest(fmt.Sprintf("the text is over %d KB", MaxSendText>>10), "send it with `magpie send --file`")
	case !utf8.ValidString(p.Text):
		return feature.BadRequest("the text is not UTF-8", "send it with `magpie send --file`")
	case len(p.Key) > maxSendKey:
		return feature.BadRequest("the key is too long", fmt.Sprintf("give it at most %d bytes", maxSendKey))
	}
	return nil
}

func (c *call) send() (any, error) {
	var given struct {
		Chat, Text, Key string
		Group, Markdown bool
	}
	if err := c.Decode(&given); err != nil {
		return nil, err
	}
	to, err := AddressOf(given.Chat)
	if err != nil {
		return nil, err
	}
	to.Group = given.Group
	_, err = c.Send(c.ctx, SendRequest{To: to, Text: given.Text, Markdown: given.Markdown, Key: given.Key}, nil)
	return nil, err
}

// Send queues a message and adds a note of it to the chat's history, unless its key was used before. content is that of its file.
func (c *Console) Send(ctx context.Context, p SendRequest, content io.Reader) (queued bool, err error) {
	if err := cmp.Or(p.Check(), c.checkChannel(p.To)); err != nil {
		return false, err
	}
	hub := c.Router.Channels
	if limit := hub.Limits(p.To.Channel).MaxUpload; p.File.Size > limit {
		return false, fmt.Errorf("%s has %s, and %s takes at most %s", p.File.Name, workspace.FormatSize(p.File.Size), p.To.Channel, workspace.FormatSize(limit))
	}
	if p.To.Channel == c.Router.Web {
		p.To.Thread = cmp.Or(p.To.Thread, homeThread)
	}
	origin, err := c.resolveAddress(ctx, p.To)
	if err != nil {
		return false, err
	}
	note := hub.Secrets.Hide(p.Text)
	message := origin.Reply(note)
	message.Markdown = p.Markdown
	if p.File.Size > 0 {
		if p.File.Copy, err = hub.Spool.Add(content); err != nil {
			return false, err
		}
		message.File = &p.File
		note = strings.TrimSpace(fmt.Sprintf("[The file %q]\n%s", p.File.Name, note))
	}
	effects := store.Effects{Outbox: []store.Outgoing{message}, Inbox: []store.Input{origin.Note(note)}}
	if p.Key != "" {
		effects.Records = []store.Record{sendKeys.Put(store.ID(p.To.Key()), p.Key, true).If(0).For(store.KeepArrivals)}
	}
	err = c.Store.Apply(ctx, effects)
	if !errors.Is(err, store.ErrConflict) {
		return err == nil, err
	}
	if message.File != nil {
		_ = hub.Spool.Remove(p.File.Copy) // if this fails, the hourly sweep removes the file
	}
	return false, nil
}

// checkChannel returns an error unless the address is on a configured channel. That channel may be
// off here, as a script often lacks the credentials that the service has.
func (c *Console) checkChannel(to store.Address) error {
	known := slices.Sorted(maps.Keys(c.Router.Allow)) // it has a list for each configured channel
	if c.Web != nil {
		known = append(known, c.Router.Web)
	}
	if slices.Contains(known, to.Channel) || to.Key() == string(c.Router.Operator) {
		return nil
	}
	return feature.BadRequest(to.Key()+" is on no channel of the configuration", "it has: "+strings.Join(append(known, string(c.Router.Operator)), ", "))
}

// resolveAddress fills in an address's Group and Route from what the store holds of its chat. For a group, the origin has no person.
func (c *Console) resolveAddress(ctx context.Context, to store.Address) (store.Origin, error) {
	chat := store.SessionID(to.ID())
	threads, threadsErr := c.Store.Sessions(ctx, string(chat)+"/", "", 10)
	tasks, tasksErr := c.Store.Tasks(ctx, to.ID())
	if err := errors.Join(threadsErr, tasksErr); err != nil {
		return store.Origin{}, err
	}
	learn := func(from store.Address) {
		if from.ID() == to.ID() {
			to.Group = to.Group || from.Group
			to.Route = cmp.Or(to.Route, from.Route)
		}
	}
	for _, task := range tasks {
		learn(task.Origin.Address)
	}
	for _, id := range append(threads, chat) {
		inbox, inboxErr := c.Store.Inbox(ctx, id)
		others, historyErr := c.othersSpoke(ctx, id, to.ID())
		if err := errors.Join(inboxErr, historyErr); err != nil {
			return store.Origin{}, err
		}
		for _, input := range inbox {
			learn(input.Origin.Address)
		}
		to.Group = to.Group || others
	}
	if to.Group {
		return store.Origin{Address: to}, nil
	}
	origin, _, err := c.Router.InChat(ctx, to.Key(), "")
	learn(origin.Address)
	origin.Address = to
	return origin, err
}

// othersSpoke reports whether a session's history has a speaker other than the chat's own id, which means that the chat is a group.
func (c *Console) othersSpoke(ctx context.Context, session store.SessionID, chat store.ID) (bool, error) {
	conversations, err := c.Store.Conversations(ctx, session)
	if err != nil || len(conversations) == 0 {
		return false, err
	}
	entries, _, err := c.Store.Transcript(ctx, session, conversations[0].Number, math.MaxInt32, 200)
	return slices.ContainsFunc(entries, func(e store.Entry) bool { return e.Account != "" && e.Account != chat }), err
}
