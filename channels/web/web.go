// Package web is the channel of the console. Where another adapter has a platform, this one has records
// in the store, so a page shows the same after a restart and whichever daemon serves it.
//
// An address's Chat is the id of the account that has signed in, and its Thread one of that account's chats.
// Start at Post and Send, which both end in add.
package web

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"strconv"
	"strings"
	"sync"
	"time"

	"magpie/channels"
	"magpie/channels/render"
	"magpie/internal/workspace"
	"magpie/store"
)

// draftLife outlasts the time after which a running turn shows its draft again.
const draftLife = time.Minute

// ErrStopped says that the channel takes no messages, as the daemon is starting or stopping.
var ErrStopped = errors.New("the web chat is not running")

// Adapter is a channels.Adapter, and what the console reads and writes chats with.
type Adapter struct {
	store   store.Store
	folders workspace.Folders

	mu      sync.Mutex
	sink    channels.Sink
	changed chan struct{}
}

// New returns the adapter. An account's attachments lie among the workspaces, under the id of its chats.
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
	attach := func(sink channels.Sink) {
		a.mu.Lock()
		defer a.mu.Unlock()
		a.sink = sink
	}
	attach(sink)
	defer attach(nil)
	sink.Connected()
	<-ctx.Done()
	return nil
}

// Post shows a person's message and hands it to the bot. After an error it may have done only the first,
// and is to be repeated: of the messages that have one Key, only the first counts.
func (a *Adapter) Post(ctx context.Context, to store.Address, message Message, lang string) error {
	a.mu.Lock()
	sink := a.sink
	a.mu.Unlock()
	if sink == nil {
		a.Discard(to, message.Files)
		return ErrStopped
	}
	message.From = "user"
	message, err := a.add(ctx, to, "user/"+message.Key, message)
	if err != nil || message.Number == 0 {
		return err
	}
	heard := channels.Message{ID: strconv.Itoa(message.Number), Key: to.Key() + "/" + message.Key, Chat: to, Sender: to.Chat,
		Lang: lang, At: message.At, Addressed: true, Text: message.Text}
	for _, file := range message.Files {
		heard.Files = append(heard.Files, store.Attachment{Name: file.Name, Size: file.Size, Ref: file.ID + "/" + string(to.ID())})
	}
	defer a.announce()
	return sink.Accept(ctx, []channels.Message{heard})
}

// Send implements channels.Adapter. A chat that has been deleted is begun again.
func (a *Adapter) Send(ctx context.Context, part channels.Part) error {
	message := Message{From: "bot", Text: part.Text, Buttons: part.Buttons}
	if !part.Plain {
		message.HTML = render.Page(part.Text)
	}
	if part.File != nil {
		file, err := a.Keep(part.To, part.File.Name, part.File.Reader())
		if errors.Is(err, workspace.ErrFull) {
			return channels.Fail(channels.Rejected, "the web chats hold %s of files; delete a chat", workspace.Size(maxFiles))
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
	defer a.announce()
	return "", a.store.Apply(ctx, store.Effects{Records: []store.Record{drafts.Put(draft.To.ID(), draft.To.Thread, progress).For(draftLife)}})
}

// Retract implements channels.Previewer. Without handles it is never called.
func (*Adapter) Retract(context.Context, store.Address, string) error { return nil }

// Changed returns a channel that closes when this daemon next changes any chat.
func (a *Adapter) Changed() <-chan struct{} {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.changed
}

func (a *Adapter) announce() {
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
	messages, err := a.Messages(ctx, to, 0, keepMessages)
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
