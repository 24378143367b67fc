// Package channels connects chat platforms to the store. An adapter, in a package of
// its own, translates one platform; what they have in common is here: one message type,
// limits as data, supervision, and delivery of the outbox.
//
// Start at Platform and Adapter, which are what a platform owes, and at Hub.Run. Messages come in through
// receive.go; letters go out through deliver.go, and outcome.go decides what follows a failure.
package channels

import (
	"context"
	"io"
	"strings"
	"time"

	"magpie/channels/render"
	"magpie/internal/i18n"
	"magpie/store"
)

// MaxFile is the largest file that Magpie takes or sends, whatever the platform allows.
const MaxFile = 50 << 20

// Adapter is one account on one platform. Send and Open are called concurrently, and
// whether or not Receive is running. Their caller bounds their time, and holds texts and
// files to the Limits. No error or log line of an adapter holds a secret.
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
	// Disconnected says that it no longer does, while Receive goes on and waits for the other side to return.
	Disconnected(cause error)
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
	// Rationed is true if each incoming message earns a number of replies. Typing marks spend
	// them too, so a turn there gets at most one typing mark and one status line, and its answer goes first.
	Rationed bool

	// TypingEvery is how often a Typist's mark must be renewed.
	TypingEvery time.Duration
	// The least time between a Previewer's drafts, in a private chat and in a group. Zero means no previews there.
	PrivateDraftEvery, GroupDraftEvery time.Duration
	// Speech is the audio format of voice messages: "opus", or "mp3" if it is empty.
	Speech string
	// Lang is the language of people who have not shown theirs yet, if it is not English.
	Lang i18n.Lang
	// Inbound is true if messages come as requests that any daemon can take, so that Receive runs on each.
	Inbound bool
	// Edits is true if people can change a message after sending it.
	Edits bool
	// UnmarkedBots is true if other bots look like people.
	UnmarkedBots bool
}

// Platform is a kind of channel, with all that the configuration, the wizard and the doctor know of it.
type Platform struct {
	Name  string // a channel's type
	Title string // for people
	// Where says where to get the credentials that the wizard asks for.
	Where string
	// NewConfig returns a pointer to a blank Config.
	NewConfig func() Config
	// IsID reports whether a text can be the id of a person or a group. If it is nil, any word can.
	IsID func(string) bool
	// CheckConnects is true if Checker.Check opens a connection, so that it must not run beside Receive.
	CheckConnects bool
}

// Config is the keys of one account: a section as package settings reads it, which may be a settings.Checker.
//
// A string with a flag tag can be given to "magpie init" by that flag. With an env tag too, it can come from that
// variable, and the wizard asks for it by the first sentence of its doc.
type Config interface {
	// On reports whether the account has its credentials.
	On() bool
	// Identity is the same for two channels that would compete for one bot. It may hold a secret.
	Identity() string
	// Open returns an adapter without using the network.
	Open(Env) (Adapter, error)
}

// IsNumber reports whether a text is one or more digits, as ids are on most platforms.
func IsNumber(text string) bool { return text != "" && strings.Trim(text, "0123456789") == "" }
