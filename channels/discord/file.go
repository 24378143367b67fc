package discord

import (
	"context"
	"io"
	"net/http"
	"path"
	"strings"
	"unicode"

	"magpie/channels"
	"magpie/store"
)

// attachment is a file of a message. Discord reduces Filename to a few ASCII
// characters and, if that lost anything, has the name less its extension in Title.
type attachment struct {
	ID       string `json:"id"`
	Filename string `json:"filename"`
	Title    string `json:"title,omitempty"`
	Alt      string `json:"description,omitempty"`
	Size     int64  `json:"size,omitempty"`
	URL      string `json:"url,omitempty"`
	voice    bool
}

func (f attachment) name() string {
	if f.Title == "" {
		return f.Filename
	}
	extension := path.Ext(f.Filename)
	return strings.TrimSuffix(f.Title, extension) + extension
}

// upload describes the one file of an outgoing message.
func upload(content *channels.File) attachment {
	name := content.HeaderName()
	file := attachment{ID: "0", Filename: name}
	if strings.ContainsFunc(name, mangled) {
		file.Title = strings.TrimSuffix(name, path.Ext(name))
	}
	return file
}

func mangled(r rune) bool {
	return r > unicode.MaxASCII || !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("._-", r)
}

// files gives each attachment the Ref "channel message attachment link".
func (m *message) files() []store.Attachment {
	var files []store.Attachment
	for _, file := range m.attachments() {
		ref := strings.Join([]string{m.ChannelID, m.ID, file.ID, file.URL}, " ")
		files = append(files, store.Attachment{Name: file.name(), Size: file.Size, Ref: ref, Voice: file.voice})
	}
	return files
}

// Open downloads an attachment. Links expire, so a refused one is renewed from its message.
func (a *Adapter) Open(ctx context.Context, file store.Attachment) (io.ReadCloser, error) {
	ref := strings.SplitN(file.Ref, " ", 4)
	if len(ref) != 4 {
		return nil, channels.Fail(channels.Refused, "the file did not come from Discord")
	}
	channel, messageID, id, link := ref[0], ref[1], ref[2], ref[3]
	content, err := a.env.Download(ctx, link)
	if !channels.Final(err) {
		return content, err
	}
	var m message
	err = a.api.call(ctx, http.MethodGet, messagePath(channel, messageID), nil, &m)
	if err != nil && !channels.Final(err) {
		return nil, err
	}
	for _, renewed := range m.attachments() {
		if renewed.ID == id {
			return a.env.Download(ctx, renewed.URL)
		}
	}
	return nil, channels.Fail(channels.Refused, "the file was deleted, or its link has expired and the bot may not read the chat's history")
}
