package web

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"magpie/internal/charset"
	"magpie/store"
)

const (
	// MaxChats is how many chats an account may begin.
	MaxChats = 200
	// keepMessages is how many of a chat's messages are shown. The agent's own history is kept apart.
	keepMessages = 500
)

// The scope of these records is an address's ID, and their names begin with its Thread.
const (
	chats    = store.Kind[Chat]("web.chat")
	messages = store.Kind[Message]("web.message")
	drafts   = store.Kind[Progress]("web.draft")
	// numbers holds a message's number by its key.
	numbers = store.Kind[int]("web.key")
)

// ErrTooMany says that an account has MaxChats chats.
var ErrTooMany = errors.New("there are too many chats")

// Purges are the writes that erase all the chats whose addresses have an ID. Their files go with the workspace of that ID.
func Purges(id store.ID) []store.Purge {
	return []store.Purge{chats.Purge(id), messages.Purge(id), drafts.Purge(id), numbers.Purge(id)}
}

// Chat is one of an account's chats.
type Chat struct {
	ID      string    `json:"id"`
	Title   string    `json:"title"`
	Updated time.Time `json:"updated"`
	Last    int       `json:"last"` // the number of its newest message
}

// First is the number of the oldest message that is kept.
func (c Chat) First() int { return max(1, c.Last-keepMessages+1) }

// Message is what a chat shows.
type Message struct {
	Number  int            `json:"number"`
	From    string         `json:"from"` // user or bot
	At      time.Time      `json:"at"`
	Text    string         `json:"text"`
	HTML    string         `json:"html,omitempty"` // if Text is Markdown
	Key     string         `json:"key,omitempty"`  // the client's
	Files   []Attachment   `json:"files,omitempty"`
	Buttons []store.Button `json:"buttons,omitempty"`
}

// Attachment is a copy of a file.
type Attachment struct {
	ID   string `json:"id"`
	Name string `json:"name"`
	Size int64  `json:"size"`
}

// Progress is how far the bot is with its answer.
type Progress struct {
	Busy   bool   `json:"busy"`
	Status string `json:"status,omitempty"`
	Text   string `json:"text,omitempty"`
	HTML   string `json:"html,omitempty"`
}

// Chats lists an account's chats, newest first.
func (a *Adapter) Chats(ctx context.Context, of store.Address) ([]Chat, error) {
	all, err := chats.List(ctx, a.store, of.ID())
	slices.SortStableFunc(all, func(a, b Chat) int { return b.Updated.Compare(a.Updated) })
	return all, err
}

// Chat describes a chat. Its ID is empty if there is none.
func (a *Adapter) Chat(ctx context.Context, at store.Address) (Chat, error) {
	chat, _, err := chats.Get(ctx, a.store, at.ID(), at.Thread)
	return chat, err
}

// Begin gives an account another chat.
func (a *Adapter) Begin(ctx context.Context, of store.Address) (Chat, error) {
	all, err := a.Chats(ctx, of)
	if err != nil {
		return Chat{}, err
	}
	if len(all) >= MaxChats {
		return Chat{}, ErrTooMany
	}
	chat := Chat{ID: strings.ToLower(rand.Text()[:12]), Updated: time.Now()}
	return chat, a.store.Apply(ctx, store.Effects{Records: []store.Record{chats.Put(of.ID(), chat.ID, chat)}})
}

// Delete removes what a chat shows, in one commit with other effects.
func (a *Adapter) Delete(ctx context.Context, at store.Address, effects store.Effects) error {
	_, version, chatErr := chats.Get(ctx, a.store, at.ID(), at.Thread)
	all, err := a.Messages(ctx, at, 0, keepMessages)
	if err := errors.Join(chatErr, err); err != nil {
		return err
	}
	var files []Attachment
	effects.Records = append(effects.Records, chats.Delete(at.ID(), at.Thread).If(version), drafts.Delete(at.ID(), at.Thread))
	for _, message := range all {
		effects.Records = append(effects.Records, messages.Delete(at.ID(), place(at, message.Number)))
		files = append(files, message.Files...)
	}
	if err := a.store.Apply(ctx, effects); err != nil {
		return err
	}
	a.Discard(at, files)
	return nil
}

// place is the name of a message's record, which sorts by its number.
func place(at store.Address, number int) string { return fmt.Sprintf("%s/%010d", at.Thread, number) }

// Messages lists up to limit of a chat's messages after a number.
func (a *Adapter) Messages(ctx context.Context, at store.Address, after, limit int) (page []Message, err error) {
	records, err := a.store.Page(ctx, string(messages), at.ID(), place(at, after), limit)
	for _, record := range records {
		if !strings.HasPrefix(record.Name, at.Thread+"/") {
			break
		}
		message, err := messages.Decode(record)
		if err != nil {
			return nil, err
		}
		page = append(page, message)
	}
	return page, err
}

// Progress says what the bot is doing in a chat. Once that is nothing, its answer is among the messages.
func (a *Adapter) Progress(ctx context.Context, at store.Address) (Progress, error) {
	// The sessions are read first, since an answer enters the outbox in the commit that makes one idle.
	commands, commandsErr := a.store.Session(ctx, at.Commands())
	session, sessionErr := a.store.Session(ctx, at.Session())
	letters, err := a.store.Outbox(ctx, at)
	working := commands.Busy || session.Busy || session.Turn != nil && !session.Turn.Asks()
	if err := errors.Join(commandsErr, sessionErr, err); err != nil || !working && len(letters) == 0 {
		return Progress{}, err
	}
	progress, _, err := drafts.Get(ctx, a.store, at.ID(), at.Thread)
	progress.Busy = true
	return progress, err
}

// add appends a message to a chat and returns it. If its key has been seen, it returns
// the earlier message, or none if that is gone. It discards the files that nothing shows.
func (a *Adapter) add(ctx context.Context, to store.Address, key string, message Message) (Message, error) {
	defer a.announce()
	for {
		added, err := a.tryAdd(ctx, to, to.Thread+"/"+key, message)
		if !errors.Is(err, store.ErrConflict) { // with another message for the same number
			return added, err
		}
	}
}

func (a *Adapter) tryAdd(ctx context.Context, to store.Address, key string, message Message) (Message, error) {
	chat, version, chatErr := chats.Get(ctx, a.store, to.ID(), to.Thread)
	seen, _, keyErr := numbers.Get(ctx, a.store, to.ID(), key)
	oldest, _, oldestErr := messages.Get(ctx, a.store, to.ID(), place(to, chat.Last+1-keepMessages))
	if err := errors.Join(chatErr, keyErr, oldestErr); err != nil {
		a.Discard(to, message.Files)
		return Message{}, err
	}
	if seen != 0 {
		a.Discard(to, message.Files)
		earlier, _, err := messages.Get(ctx, a.store, to.ID(), place(to, seen))
		return earlier, err
	}
	message.Number, message.At = chat.Last+1, time.Now()
	chat.ID, chat.Last, chat.Updated = to.Thread, message.Number, message.At
	if chat.Title == "" && !strings.HasPrefix(message.Text, "/") && (message.From == "user" || version == 0) {
		chat.Title = charset.Head(strings.Join(strings.Fields(message.Text), " "), 80)
	}
	writes := []store.Record{
		chats.Put(to.ID(), to.Thread, chat).If(version),
		messages.Put(to.ID(), place(to, message.Number), message),
		numbers.Put(to.ID(), key, message.Number).For(store.KeepArrivals),
		messages.Delete(to.ID(), place(to, oldest.Number)),
	}
	if message.From == "bot" {
		writes = append(writes, drafts.Delete(to.ID(), to.Thread))
	}
	if err := a.store.Apply(ctx, store.Effects{Records: writes}); err != nil {
		return message, err // its files stay, as the write may have been made
	}
	a.Discard(to, oldest.Files)
	return message, nil
}
