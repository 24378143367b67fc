package telegram

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/url"
	"slices"
	"strings"

	"github.com/go-telegram/bot"
	"github.com/go-telegram/bot/models"

	"magpie/channels"
	"magpie/store"
)

// files lists what is attached. A file without a name is named for its kind and message.
func (m *message) files() (files []store.Attachment) {
	add := func(id string, size int64, name, kind, suffix string) {
		files = append(files, store.Attachment{Ref: id, Size: size, Name: cmp.Or(name, fmt.Sprintf("%s-%d%s", kind, m.ID, suffix))})
	}
	photo := m.Photo
	if len(photo) == 0 && m.LivePhoto != nil {
		photo = m.LivePhoto.Photo
	}
	if len(photo) > 0 {
		f := slices.MaxFunc(photo, func(a, b models.PhotoSize) int { return cmp.Compare(a.Width*a.Height, b.Width*b.Height) })
		add(f.FileID, int64(f.FileSize), "", "photo", ".jpg")
	}
	if f := m.LivePhoto; f != nil {
		add(f.FileID, int64(f.FileSize), "", "video", extension(f.MimeType, ".mp4"))
	}
	if f := m.Animation; f != nil { // Document repeats it
		add(f.FileID, f.FileSize, f.FileName, "animation", extension(f.MimeType, ".mp4"))
	} else if f := m.Document; f != nil {
		add(f.FileID, f.FileSize, f.FileName, "document", extension(f.MimeType, ""))
	}
	if f := m.Audio; f != nil {
		add(f.FileID, f.FileSize, f.FileName, "audio", extension(f.MimeType, ".mp3"))
	}
	if f := m.Voice; f != nil {
		add(f.FileID, f.FileSize, "", "voice", extension(f.MimeType, ".ogg"))
		files[len(files)-1].Voice = true
	}
	if f := m.Video; f != nil {
		add(f.FileID, f.FileSize, f.FileName, "video", extension(f.MimeType, ".mp4"))
	}
	if f := m.VideoNote; f != nil {
		add(f.FileID, int64(f.FileSize), "", "video", ".mp4")
		files[len(files)-1].Voice = true
	}
	for _, inner := range m.innerMedia() {
		inner.ID = m.ID
		files = append(files, inner.files()...)
	}
	return files
}

// innerMedia lists what lies within a rich message or a poll.
func (m *message) innerMedia() []*message {
	inner := m.Rich.media()
	if m.Poll != nil {
		inner = append(inner, pollMedia(m.Poll.Media))
		for _, option := range m.Poll.Options {
			inner = append(inner, pollMedia(option.Media))
		}
	}
	return inner
}

// extension avoids package mime, whose answers depend on the host and whose tables stay in memory.
func extension(mediaType, usual string) string {
	_, subtype, _ := strings.Cut(mediaType, "/")
	switch {
	case mediaType == "audio/mp4" || subtype == "x-m4a":
		return ".m4a"
	case mediaType == "audio/mpeg":
		return ".mp3"
	case mediaType == "text/plain":
		return ".txt"
	case subtype == "quicktime":
		return ".mov"
	case len(subtype) <= 4 && madeOf(subtype, "abcdefghijklmnopqrstuvwxyz0123456789"): // as in application/pdf
		return "." + subtype
	}
	return usual
}

// Open implements channels.Adapter. A link lapses within hours, so each download asks for a new one.
func (a *Adapter) Open(ctx context.Context, file store.Attachment) (io.ReadCloser, error) {
	link, err := a.link(ctx, file)
	if err != nil {
		return nil, err
	}
	body, err := a.env.Download(ctx, link)
	if err != nil {
		return nil, a.client.scrub(err)
	}
	return body, nil
}

func (a *Adapter) link(ctx context.Context, attachment store.Attachment) (string, error) {
	if a.bot == nil {
		return "", malformedToken()
	}
	file, err := a.bot.GetFile(ctx, &bot.GetFileParams{FileID: attachment.Ref})
	if err != nil {
		failure := channels.Classify(err)
		if failure.Kind == channels.Rejected {
			failure.Kind = channels.Refused // which is how a download fails for good
		}
		return "", failure
	}
	if file.FilePath == "" || strings.HasPrefix(file.FilePath, "/") {
		return "", channels.Fail(channels.Refused, "the Bot API server gave no link to the file: if it is your own, run it without --local")
	}
	file.FilePath = (&url.URL{Path: file.FilePath}).EscapedPath()
	return a.bot.FileDownloadLink(file), nil
}
