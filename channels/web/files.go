package web

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"strings"

	"magpie/channels"
	"magpie/store"
)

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
