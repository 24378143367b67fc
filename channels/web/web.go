// Package web is the console's chat channel. It keeps its messages as records in the store,
// so a page shows the same chat after a restart and on every daemon.
//
// An address's Chat is the id of the account that has signed in, and its Thread is one of that account's chats.
// Start at Post and Send, which both end in add.
package web

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"magpie/channels"
	"magpie/channels/render"
	"magpie/internal/charset"
	"magpie/internal/workspace"
	"magpie/store"
)

// draftTTL is longer than the interval at which a running turn refreshes its draft.
const draftTTL = time.Minute

// ErrStopped says that the channel takes no messages, as the daemon is starting or stopping.
var ErrStopped = errors.New("the web chat is not running")

// Adapter is a channels.Adapter, and what the console reads and writes chats with.
type Adapter struct {
	store   store.Store
	folders workspace.Folders
	sink    atomic.Pointer[channels.Sink] // nil unless Receive is running

	mu      sync.Mutex
	changed chan struct{}
}

// New returns the adapter. An account's attachments are kept in the workspace that has the ID of its chats.
func New(s store.Store, folders workspace.Folders) *Adapter {
	return &Adapter{store: s, folders: folders, changed: make(chan struct{})}
}

// Limits implements channels.Adapter.
func (*Adapter) Limits() channels.Limits {
	return channels.Limits{
		Verbatim:          true,
		Inbound:           true,
		MaxText:           100_000,
		MaxDownload:       channels.MaxFile,
		MaxUpload:         channels.MaxFile,
		PrivateDraftEvery: 200 * time.Millisecond,
	}
}

// Receive implements channels.Adapter. Messages come through Post.
func (a *Adapter) Receive(ctx context.Context, sink channels.Sink) error {
	a.sink.Store(&sink)
	defer a.sink.Store(nil)
	sink.Connected()
	<-ctx.Done()
	return nil
}

// Post shows a person's message and hands it to the bot. After an error it may have done only the first,
// so call it again: a message with the same Key is not added twice.
func (a *Adapter) Post(ctx context.Context, to store.Address, message Message, lang string) error {
	sink := a.sink.Load()
	if sink == nil {
		a.Discard(to, message.Files)
		return ErrStopped
	}
	message.From = "user"
	message, err := a.add(ctx, to, "user/"+message.Key, message)
	if err != nil || message.Number == 0 {
		return err
	}
	incoming := channels.Message{ID: strconv.Itoa(message.Number), Key: to.Key() + "/" + message.Key, Chat: to, Sender: to.Chat,
		Lang: lang, At: message.At, Addressed: true, Text: message.Text}
	for _, file := range message.Files {
		incoming.Files = append(incoming.Files, store.Attachment{Name: file.Name, Size: file.Size, Ref: file.ID + "/" + string(to.ID())})
	}
	defer a.notify()
	return (*sink).Accept(ctx, []channels.Message{incoming})
}

// Send implements channels.Adapter. A chat that has been deleted is created again.
func (a *Adapter) Send(ctx context.Context, part channels.Part) error {
	message := Message{From: "bot", Text: part.Text, Buttons: part.Buttons}
	if !part.Plain {
		message.HTML = render.Page(part.Text)
	}
	if part.File != nil {
		file, err := a.Keep(part.To, part.File.Name, part.File.Reader())
		if errors.Is(err, workspace.ErrFull) {
			return channels.Fail(channels.Rejected, "the web chats hold %s of files; delete a chat", workspace.FormatSize(maxFiles))
		}
		if err != nil {
			return err
		}
		message.Files = []Attachment{file}
	}
	_, err := a.add(ctx, part.To, "bot/"+part.Key, message)
	return err
}

// Preview implements channels.Previewer. A draft has no handle: it shows only while its turn runs.
func (a *Adapter) Preview(ctx context.Context, draft channels.Draft) (string, error) {
	progress := Progress{Status: draft.Text}
	if !draft.Status {
		progress = Progress{Text: draft.Text, HTML: render.Page(draft.Text)}
	}
	defer a.notify()
	return "", a.store.Apply(ctx, store.Effects{Records: []store.Record{drafts.Put(draft.To.ID(), draft.To.Thread, progress).For(draftTTL)}})
}

// Retract implements channels.Previewer. Without handles it is never called.
func (*Adapter) Retract(context.Context, store.Address, string) error { return nil }

// Changed returns a channel that closes when this daemon next changes any chat.
func (a *Adapter) Changed() <-chan struct{} {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.changed
}

func (a *Adapter) notify() {
	a.mu.Lock()
	defer a.mu.Unlock()
	close(a.changed)
	a.changed = make(chan struct{})
}

// maxFiles bounds the copies of one account's attachments, in bytes.
const maxFiles = 1 << 30

// Keep copies a file for a message. If that is not posted, the caller must Discard it.
func (a *Adapter) Keep(to store.Address, name string, content io.Reader) (Attachment, error) {
	file := Attachment{ID: rand.Text(), Name: name}
	folder, err := a.folders.Open(string(to.ID()))
	if err != nil {
		return file, err
	}
	defer folder.Close()
	folder.SetLimit(maxFiles)
	if err := folder.Write(file.ID, content); err != nil {
		return file, err
	}
	kept, info, err := folder.Open(file.ID)
	if err != nil {
		return file, err
	}
	file.Size = info.Size()
	return file, kept.Close()
}

// Discard deletes the copies of files, as far as it can.
func (a *Adapter) Discard(to store.Address, files []Attachment) {
	if len(files) == 0 {
		return
	}
	if folder, err := a.folders.Open(string(to.ID())); err == nil {
		defer folder.Close()
		for _, file := range files {
			_ = folder.Remove(file.ID)
		}
	}
}

// Open implements channels.Adapter.
func (a *Adapter) Open(_ context.Context, file store.Attachment) (io.ReadCloser, error) {
	id, chats, _ := strings.Cut(file.Ref, "/")
	content, err := a.open(store.ID(chats), id)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, channels.Fail(channels.Refused, "the file is no longer kept")
	}
	return content, err
}

// File opens a file of one of a chat's messages, or fails with fs.ErrNotExist.
func (a *Adapter) File(ctx context.Context, to store.Address, id string) (name string, content io.ReadSeekCloser, err error) {
	messages, err := a.Messages(ctx, to, 0, maxMessages)
	if err != nil {
		return "", nil, err
	}
	for _, message := range messages {
		for _, file := range message.Files {
			if file.ID == id {
				content, err = a.open(to.ID(), id)
				return file.Name, content, err
			}
		}
	}
	return "", nil, fs.ErrNotExist
}

func (a *Adapter) open(chats store.ID, id string) (io.ReadSeekCloser, error) {
	folder, err := a.folders.Open(string(chats))
	if err != nil {
		return nil, err
	}
	defer folder.Close()
	content, _, err := folder.Open(id)
	return content, err
}

const (
	// MaxChats is how many chats an account may have.
	MaxChats = 200
	// maxMessages is how many of a chat's messages are shown. The agent's own history is kept apart.
	maxMessages = 500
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

// Purges are the writes that erase all the chats whose addresses have an ID. Their files are deleted with that ID's workspace.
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
func (c Chat) First() int { return max(1, c.Last-maxMessages+1) }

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

// Progress is the state of the answer that the bot is working on.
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

// Begin creates a chat.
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
	all, err := a.Messages(ctx, at, 0, maxMessages)
	if err := errors.Join(chatErr, err); err != nil {
		return err
	}
	var files []Attachment
	effects.Records = append(effects.Records, chats.Delete(at.ID(), at.Thread).If(version), drafts.Delete(at.ID(), at.Thread))
	for _, message := range all {
		effects.Records = append(effects.Records, messages.Delete(at.ID(), recordName(at, message.Number)))
		files = append(files, message.Files...)
	}
	if err := a.store.Apply(ctx, effects); err != nil {
		return err
	}
	a.Discard(at, files)
	return nil
}

// recordName is the name of a message's record, which sorts by its number.
func recordName(at store.Address, number int) string {
	return fmt.Sprintf("%s/%010d", at.Thread, number)
}

// Messages lists up to limit of a chat's messages after a number.
func (a *Adapter) Messages(ctx context.Context, at store.Address, after, limit int) (page []Message, err error) {
	records, err := a.store.Page(ctx, string(messages), at.ID(), recordName(at, after), limit)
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

// Progress says what the bot is doing in a chat. By the time it is no longer busy, its answer is among the messages.
func (a *Adapter) Progress(ctx context.Context, at store.Address) (Progress, error) {
	// The sessions are read first, since an answer enters the outbox in the commit that makes one idle.
	commands, commandsErr := a.store.Session(ctx, at.Commands())
	session, sessionErr := a.store.Session(ctx, at.Session())
	queue, err := a.store.Outbox(ctx, at)
	working := commands.Busy || session.Busy || session.Turn != nil && !session.Turn.Asks()
	if err := errors.Join(commandsErr, sessionErr, err); err != nil || !working && len(queue) == 0 {
		return Progress{}, err
	}
	progress, _, err := drafts.Get(ctx, a.store, at.ID(), at.Thread)
	progress.Busy = true
	return progress, err
}

// add appends a message to a chat and returns it. If its key has been seen, it returns
// the earlier message, or none if that is gone. It deletes the files that no message refers to any more.
func (a *Adapter) add(ctx context.Context, to store.Address, key string, message Message) (Message, error) {
	defer a.notify()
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
	oldest, _, oldestErr := messages.Get(ctx, a.store, to.ID(), recordName(to, chat.Last+1-maxMessages))
	if err := errors.Join(chatErr, keyErr, oldestErr); err != nil {
		a.Discard(to, message.Files)
		return Message{}, err
	}
	if seen != 0 {
		a.Discard(to, message.Files)
		earlier, _, err := messages.Get(ctx, a.store, to.ID(), recordName(to, seen))
		return earlier, err
	}
	message.Number, message.At = chat.Last+1, time.Now()
	chat.ID, chat.Last, chat.Updated = to.Thread, message.Number, message.At
	if chat.Title == "" && !strings.HasPrefix(message.Text, "/") && (message.From == "user" || version == 0) {
		chat.Title = charset.Brief(message.Text, 80)
	}
	writes := []store.Record{
		chats.Put(to.ID(), to.Thread, chat).If(version),
		messages.Put(to.ID(), recordName(to, message.Number), message),
		numbers.Put(to.ID(), key, message.Number).For(store.KeepArrivals),
		messages.Delete(to.ID(), recordName(to, oldest.Number)),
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
