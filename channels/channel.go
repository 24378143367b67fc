// Package channels connects chat platforms to the store. An adapter, in a package of
// its own, translates one platform; what they have in common is here: one message type,
// limits as data, supervision, and delivery of the outbox.
package channels

import (
	"context"
	"io"
	"time"

	"magpie/channels/render"
	"magpie/internal/i18n"
	"magpie/store"
)

// MaxFile is the largest file that Magpie takes or sends, whatever the platform allows.
const MaxFile = 50 << 20

// Adapter is one account on one platform. Send and Open are called concurrently, and
// whether or not Receive is running. No error or log line of an adapter holds a secret.
type Adapter interface {
	// Limits describes the platform.
	Limits() Limits
	// Receive connects and hands messages to the sink, in order, until ctx ends or the
	// connection fails. It does not reconnect: it is called again, after a backoff.
	// A *Failure of kind Unauthorized pauses the account, and any After is obeyed.
	Receive(ctx context.Context, sink Sink) error
	// Send makes one attempt to deliver a part. A *Failure says what to do next,
	// and any other error is retried with backoff.
	Send(ctx context.Context, part Part) error
	// Open fetches an attachment that Receive reported. A *Failure of kind
	// TooLarge or Refused is final, and any other error is retried.
	Open(ctx context.Context, file store.Attachment) (io.ReadCloser, error)
}

// Sink is what an adapter reports to. Addresses given to it need no Channel.
type Sink interface {
	// Connected says that the connection works.
	Connected()
	// Accept stores messages, dropping repeats, and the cursors with them. The adapter
	// acknowledges them to the platform only if it returns nil, and otherwise returns the error
	// from Receive. With no messages it saves the cursors, which costs a commit.
	Accept(ctx context.Context, messages []Message, cursors ...Cursor) error
	// Cursor returns a cursor's saved value, or "".
	Cursor(ctx context.Context, name string) (string, error)
	// Cursors lists the saved cursors whose names start with a prefix. One that has not moved for a month is forgotten.
	Cursors(ctx context.Context, prefix string) ([]Cursor, error)
	// Reachable says that a chat takes messages again. Accept implies it.
	Reachable(ctx context.Context, chat store.Address) error
	// Moved says that a group has a new id. Saying it twice is harmless.
	Moved(ctx context.Context, from, to string) error
}

// Cursor is an adapter's place in a stream of events.
type Cursor struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

// Message is what a person sent, or the Text of a button that they pressed.
// Adapters drop the messages of bots, their own included.
type Message struct {
	// ID is the platform's, as a reply cites it.
	ID string
	// Key is the same for each delivery of this message, and differs from that of any
	// other message of the channel, even after its token was changed to another bot's.
	Key  string
	Chat store.Address
	// Within lists the ids of larger places that hold the chat, such as a Discord server.
	Within []string
	// Sender is the id that rights go by. Someone who writes anonymously has the id of the chat they write as.
	Sender string
	Name   string
	Lang   string // the sender's language tag, if the platform gives it
	At     time.Time
	// Edited marks a new version of the message with this ID. Each version has its own Key.
	Edited bool
	// Album marks one of several messages that were sent as one.
	Album bool
	// Addressed is true in a private chat, and for a mention of the bot or a reply to it.
	Addressed bool
	// Text lacks the mention of the bot. A command for this bot starts with "/" and does
	// not name the bot; one for another bot is dropped. A sticker, a place or the like is a few English
	// words in square brackets, and a mention of someone else is "@" and their name.
	Text string
	// Forwarded marks someone else's words, which never run as a command. Author is their name, if known.
	Forwarded bool
	Author    string
	Quote     *store.Quote
	// Files include those of a quoted message, if this one is addressed and that one is not the bot's.
	Files []store.Attachment

	// Admin and Hidden need only be set for a command in a group, since finding out can take a call.
	// Admin says that the sender manages the group, and Hidden that the platform keeps ordinary talk there from the bot.
	Admin, Hidden bool
}

// Part is one outgoing platform message: a text, or a file with an optional caption.
type Part struct {
	To store.Address
	// ReplyTo is the id of the message that this answers, or "". If that message is gone, the part goes without it.
	ReplyTo string
	// First is true for the first part of a letter. Only that one, in a group, shows as a quote of ReplyTo.
	First bool
	// Text is within the limits: in the platform's dialect or, if Plain, without markup.
	Text  string
	Plain bool
	File  *File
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

// Limits describes what a platform accepts; shared code renders, splits and paces by it.
type Limits struct {
	Dialect render.Dialect
	// Verbatim is true if the adapter renders by itself. Texts then reach it whole and as written: Markdown, unless marked Plain.
	Verbatim bool
	// MaxText and MaxCaption are in UTF-16 code units, which no platform counts fewer of.
	// With a zero MaxCaption, a caption goes as a message of its own.
	MaxText, MaxCaption int
	// MaxDownload and MaxUpload are in bytes, and at most MaxFile.
	MaxDownload, MaxUpload int64
	// The lasting pace of sends: to one private chat, to one group, and in all. Zero is no limit.
	PrivateEvery, GroupEvery, AccountEvery time.Duration
	// Rationed is true if each incoming message earns a number of replies. Typing marks and previews spend
	// them too, so a turn there gets at most one typing mark, status line and preview, and its answer goes first.
	Rationed bool

	// TypingEvery is how often a Typist's mark must be renewed.
	TypingEvery time.Duration
	// The least time between a Previewer's drafts, in a private chat and in a group. Zero means no previews there.
	PrivateDraftEvery, GroupDraftEvery time.Duration
	// AppendOnly is true if a preview's text can only grow.
	AppendOnly bool
	// Speech is the audio format of voice messages: "opus", or "mp3" if it is empty.
	Speech string
	// Lang is the language of people who have not shown theirs yet, if it is not English.
	Lang i18n.Lang
	// Inbound is true if messages come as requests that any daemon can take, so that Receive runs on each.
	Inbound bool
	// UnmarkedBots is true if other bots look like people.
	UnmarkedBots bool
}
