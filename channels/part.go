package channels

import (
	"cmp"
	"io"
	"net/http"
	"strings"
	"time"
	"unicode"

	"magpie/internal/i18n"
	"magpie/store"
)

// Part is one outgoing platform message: a text, or a file with an optional caption.
type Part struct {
	To store.Address
	// ReplyTo is the id of the message that this answers, or "". If that message is gone, the part goes without it.
	ReplyTo string
	// First is true for the first part of a letter. Only that one, in a group, shows as a quote of ReplyTo.
	First bool
	// Text is within the limits and pings nobody. It is in the platform's dialect or, if Plain, without markup.
	Text  string
	Plain bool
	File  *File
	Lang  i18n.Lang // for any words that the adapter adds
	// Buttons go with a text where the platform has them. The text reads well without, so refused ones are dropped.
	Buttons []store.Button
	// Replaces is the handle of a preview that a text is to take the place of. If that
	// cannot be done, the preview is retracted and the text goes as a new message.
	Replaces string
	// Key is the same for each attempt at this part, across restarts too, and differs
	// from any other part's. It has at most 25 ASCII characters.
	Key string
	// Created is when the letter was queued, which is before any attempt.
	Created time.Time
	// Retry is true if an earlier attempt may have arrived.
	Retry bool

	// Serial and Latest are set if Limits.Rationed is.
	// Serial counts the parts of this address from 1, and is as stable as Key.
	Serial int
	// Latest is the newest message from this address, if there was one.
	Latest Heard
}

// Heard is an incoming message that a part may answer.
type Heard struct {
	ID string    `json:"id"`
	At time.Time `json:"at"`
}

// File is the content of an outgoing file.
type File struct {
	Name    string
	Size    int64
	Content io.ReaderAt
	Voice   bool // speech in Limits.Speech's format: a voice message if possible, else a file
}

// Reader reads the content from its start.
func (f *File) Reader() *io.SectionReader { return io.NewSectionReader(f.Content, 0, f.Size) }

// ContentType goes by the file's bytes, since its name may lie. One that cannot be read fails when it is sent.
func (f *File) ContentType() string {
	head, _ := io.ReadAll(io.LimitReader(f.Reader(), 512))
	return http.DetectContentType(head)
}

// HeaderName is the name as raw UTF-8, less the control characters that would break the header of an upload.
func (f *File) HeaderName() string {
	name := strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return '_'
		}
		return r
	}, f.Name)
	return cmp.Or(name, "file")
}
