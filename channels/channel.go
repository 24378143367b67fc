// Package channels connects chat platforms to the store. Each platform has an adapter in a package of
// its own. What they share is here: one message type, limits as data, reconnecting, and delivery of the outbox.
//
// Start at Platform and Adapter, which a platform implements, and at Hub.Run. Messages come in through
// receive.go and go out through deliver.go, and outcome.go decides what follows a failed send.
package channels

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"
	"unicode"

	"magpie/channels/render"
	"magpie/internal/i18n"
	"magpie/store"
)

// MaxFile is the largest file that Magpie takes or sends, whatever the platform allows.
const MaxFile = 50 << 20

// Adapter is one account on one platform. Send and Open are called concurrently, whether or not
// Receive is running. The caller sets their deadline, and keeps texts and files within the Limits.
// An adapter's errors and log lines must not contain a secret.
type Adapter interface {
	// Limits describes the platform.
	Limits() Limits
	// Receive connects and hands messages to the sink, in order, until ctx ends or the
	// connection fails. It does not reconnect: it is called again, after a backoff.
	// A *Failure of kind Unauthorized pauses the account, and its After delays the next call.
	Receive(ctx context.Context, sink Sink) error
	// Send makes one attempt to deliver a part. A *Failure says what to do next,
	// and any other error is retried with backoff.
	Send(ctx context.Context, part Part) error
	// Open fetches an attachment that Receive reported. A *Failure of kind
	// TooLarge or Refused is final, and any other error is retried.
	Open(ctx context.Context, file store.Attachment) (io.ReadCloser, error)
}

// Sink receives what an adapter reports. It fills in the Channel of addresses itself.
type Sink interface {
	// Connected reports that the connection works.
	Connected()
	// Disconnected reports that the connection is lost, while Receive keeps waiting for the other side to reconnect.
	Disconnected(cause error)
	// Accept stores messages, dropping duplicates, together with the cursors. The adapter
	// acknowledges them to the platform only if it returns nil, and otherwise returns the error
	// from Receive. With no messages it saves the cursors, which costs a commit.
	Accept(ctx context.Context, messages []Message, cursors ...Cursor) error
	// Cursor returns a cursor's saved value, or "".
	Cursor(ctx context.Context, name string) (string, error)
	// Cursors lists the saved cursors whose names start with a prefix. A cursor expires after a month without change.
	Cursors(ctx context.Context, prefix string) ([]Cursor, error)
	// Reachable reports that a chat accepts messages again. Accept implies it.
	Reachable(ctx context.Context, chat store.Address) error
	// Moved reports that a group has a new id. It is idempotent.
	Moved(ctx context.Context, from, to string) error
}

// Cursor is an adapter's position in a stream of events.
type Cursor struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

// Limits describes what a platform accepts; shared code renders, splits and paces by it.
type Limits struct {
	Dialect render.Dialect
	// Verbatim is true if the adapter does its own rendering. Texts then reach it whole and as written: Markdown, unless marked Plain.
	Verbatim bool
	// MaxText and MaxCaption are in UTF-16 code units, the strictest measure that any platform uses.
	// With a zero MaxCaption, a caption goes as a message of its own.
	MaxText, MaxCaption int
	// MaxDownload and MaxUpload are in bytes, and at most MaxFile.
	MaxDownload, MaxUpload int64
	// The sustained interval between sends: to one private chat, to one group, and overall. Zero is no limit.
	PrivateEvery, GroupEvery, AccountEvery time.Duration
	// LimitedReplies is true if each incoming message allows only a few replies. Typing indicators count as
	// replies, so a turn there gets at most one indicator and one status line, and its answer goes first.
	LimitedReplies bool

	// TypingEvery is how often the typing indicator must be renewed.
	TypingEvery time.Duration
	// The minimum interval between a Previewer's drafts, in a private chat and in a group. Zero means no previews there.
	PrivateDraftEvery, GroupDraftEvery time.Duration
	// Speech is the audio format of voice messages: "opus", or "mp3" if it is empty.
	Speech string
	// Lang is the language of people whose own is not known yet, if it is not English.
	Lang i18n.Lang
	// Inbound is true if messages come as HTTP requests, so that Receive runs on every daemon and not only the leader.
	Inbound bool
	// Edits is true if people can change a message after sending it.
	Edits bool
	// UnmarkedBots is true if other bots cannot be told from people.
	UnmarkedBots bool
}

// Platform describes a type of channel to the configuration, the wizard and the doctor.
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

// Config is the configuration of one account: a section as package settings reads it, which may be a settings.Checker.
//
// A string field with a flag tag can be set by that flag of "magpie init". If it also has an env tag, it can come
// from that variable, and the wizard asks for it with the first sentence of its doc tag.
type Config interface {
	// On reports whether the account has its credentials.
	On() bool
	// Identity is the same for two channels that would compete for one bot. It may hold a secret.
	Identity() string
	// Open returns an adapter without using the network.
	Open(Env) (Adapter, error)
}

// NumericID returns a Platform.IsID for ids that are digits after an optional prefix, as on most platforms.
func NumericID(prefix string) func(string) bool {
	return func(id string) bool {
		id = strings.TrimPrefix(id, prefix)
		return id != "" && strings.Trim(id, "0123456789") == ""
	}
}

// Typer is an Adapter that can show that the bot is typing.
type Typer interface {
	// Typing shows the indicator, for at least Limits.TypingEvery. replyTo is as in Part.
	Typing(ctx context.Context, to store.Address, replyTo string) error
}

// Previewer is an Adapter that can show an answer while it is being written. Previews are best effort:
// an error only delays the next one, by a *Failure's After. A preview ends with Retract, or with
// a Send whose Part.Replaces is its handle. Calls for one preview never overlap.
type Previewer interface {
	// Preview starts a preview or changes it, and returns its handle. The handle must be enough to
	// continue the preview after a restart. It is "" for a preview that expires by itself.
	// If it has been deleted, a new one is started.
	Preview(ctx context.Context, draft Draft) (handle string, err error)
	// Retract removes a preview. It is no error if the preview is already gone.
	Retract(ctx context.Context, to store.Address, handle string) error
}

// ReplacePreview handles Part.Replaces for a Previewer's Send. It calls edit to turn the preview into the part.
// If the part is a file, or the edit is refused for good, it retracts the preview and reports that the part is still to be sent.
func ReplacePreview(ctx context.Context, p Previewer, part Part, edit func() error) (send bool, err error) {
	if part.File == nil {
		if err := edit(); !Permanent(err) {
			return false, err
		}
	}
	// The handle is forgotten once the part is sent, so a retraction that may yet succeed is retried first.
	if err := p.Retract(ctx, part.To, part.Replaces); err != nil && !Permanent(err) {
		return false, err
	}
	return true, nil
}

// Draft is the present state of a preview.
type Draft struct {
	To      store.Address
	ReplyTo string // as in Part
	// Turn is a positive 31-bit number, the same for all drafts of one turn.
	Turn   int
	Handle string // what the last call returned
	// Text is in the platform's dialect and within its limit.
	Text string
	// Status is true if Text says what the agent is doing, and is not part of the answer.
	Status bool
}

// Command is a chat command, for a platform's menu.
type Command struct {
	Name string
	Help i18n.Text // at most 100 characters in each language
	Args bool      // it can take text after its name
}

// Checker is an Adapter that can test its account. It consumes no message and starts no session,
// so it does not disturb a running daemon.
type Checker interface {
	// Check fails if the bot cannot work.
	Check(ctx context.Context) (AccountInfo, error)
}

// AccountInfo is the result of testing an account that works.
type AccountInfo struct {
	Bot       string // identifies the bot, such as by its name
	HowToChat string // how to start a private chat with it
	Warnings  []Warning
}

// Warning reports a setting at the platform that limits the bot.
type Warning struct{ Problem, Fix string }

// Part is a piece of an outgoing message that the platform shows as one message: a text, or a file with an optional caption.
type Part struct {
	To store.Address
	// ReplyTo is the id of the message that this answers, or "". If that message is gone, the part goes without it.
	ReplyTo string
	// First is true for the first part of an outgoing message.
	First bool
	// Text is within the limits and pings nobody. It is in the platform's dialect or, if Plain, without markup.
	Text  string
	Plain bool
	File  *File
	Lang  i18n.Lang // for any words that the adapter adds
	// Buttons are optional: the text makes sense without them, so drop them if the platform refuses them.
	Buttons []store.Button
	// Replaces is the handle of a preview that this part replaces. See ReplacePreview.
	Replaces string
	// Key is the same for each attempt at this part, across restarts too, and differs
	// from any other part's. It has at most 25 ASCII characters.
	Key string
	// Created is when the message entered the outbox, which is before any attempt.
	Created time.Time
	// Retry is true if an earlier attempt may have arrived.
	Retry bool

	// Serial and Latest are set if Limits.LimitedReplies is.
	// Serial numbers the parts sent to this address from 1, and is the same for each attempt.
	Serial int
	// Latest is the newest message from this address, if there was one.
	Latest MessageRef
}

// Quotes reports whether the part should show as a reply to ReplyTo. Only the first part does, and only in a group.
func (p Part) Quotes() bool { return p.First && p.To.Group && p.ReplyTo != "" }

// MessageRef identifies an incoming message that a part may reply to.
type MessageRef struct {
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

// ContentType sniffs the content, since the name may be wrong. A read error is ignored here, and recurs when the file is sent.
func (f *File) ContentType() string {
	head, _ := io.ReadAll(io.LimitReader(f.Reader(), 512))
	return http.DetectContentType(head)
}

// HeaderName is the name without the control characters that would break an upload's header.
func (f *File) HeaderName() string {
	name := strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return '_'
		}
		return r
	}, f.Name)
	return cmp.Or(name, "file")
}

// FailureKind says what to do about a failure.
type FailureKind int

// The kinds of failure.
const (
	Transient    FailureKind = iota // try again, with backoff and not before After
	Throttled                       // as Transient, but the whole account waits
	Unauthorized                    // the operator must fix the account; its outgoing messages wait
	Held                            // keep the part until the chat next writes, or for After if set
	BadMarkup                       // send the part as plain text
	TooLong                         // split the text smaller
	TooLarge                        // tell the chat that the file is too large
	Moved                           // send to the group's new id
	Rejected                        // the content is refused for good: give up, and tell the chat
	Refused                         // the chat is closed to the bot: give up
)

// Failure is a platform's refusal, in terms common to all platforms.
type Failure struct {
	Kind    FailureKind
	After   time.Duration
	MovedTo string
	Gone    bool // with Refused: the thread or channel is deleted or closed, so the part may go elsewhere
	// Code and Reason are the platform's own error code and message, for its adapter to match on.
	Code   int
	Reason string
	Err    error // names the cause and, where the operator can act, the fix
}

// Fail builds a Failure as fmt.Errorf builds an error.
func Fail(kind FailureKind, format string, args ...any) *Failure {
	return &Failure{Kind: kind, Err: fmt.Errorf(format, args...)}
}

// RetryAfter sets the wait of a new failure, and returns the failure.
func (f *Failure) RetryAfter(wait time.Duration) *Failure {
	f.After = wait
	return f
}

func (f *Failure) Error() string { return f.Err.Error() }
func (f *Failure) Unwrap() error { return f.Err }

// Classify returns the Failure in err's chain. An error that has none is Transient.
func Classify(err error) *Failure {
	if failure, ok := errors.AsType[*Failure](err); ok {
		return failure
	}
	return &Failure{Err: err}
}

// FailedAs reports whether err is a failure of one of the kinds.
func FailedAs(err error, kinds ...FailureKind) bool {
	return err != nil && slices.Contains(kinds, Classify(err).Kind)
}

// Permanent reports whether retrying a failed call is pointless.
func Permanent(err error) bool { return FailedAs(err, Rejected, Refused) }

// catchPanic turns a panic into an error, so that a bug in one adapter leaves the other channels running.
func catchPanic(do func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("a fault in Magpie, please report it: %v", cause)
		}
	}()
	return do()
}
