package channels

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"magpie/store"
)

// Message is what a person sent, or the Text of a button that they pressed. Adapters drop all bots' messages.
// A Message is stored as JSON while it waits behind a queued command, so do not rename its fields.
type Message struct {
	// ID is the platform's, as a reply cites it.
	ID string
	// Key is the same for each delivery of this message, and differs from that of any
	// other message of the channel, even after its token was changed to another bot's.
	Key  string
	Chat store.Address
	// Within lists the ids of larger places that hold the chat, such as a Discord server.
	Within []string
	// Sender is the id by which access is decided. For an anonymous sender it is the id of the chat they write as.
	Sender string
	Name   string
	Lang   string // the sender's language tag, if the platform gives it
	At     time.Time
	// Edited marks a new version of the message with this ID. Each version has its own Key.
	Edited bool
	// Passive marks what is only context and starts no turn: a notice such as a topic's new name,
	// or an edit that the sender did not type, such as a live location moving.
	Passive bool
	// Unasked and FilesChanged compare an edit with the earlier versions; adapters leave them unset.
	// Unasked is true if no earlier version asked the bot anything.
	Unasked, FilesChanged bool
	// Album marks one of several messages that were sent as one.
	Album bool
	// Addressed is true in a private chat, and for a mention of the bot or a reply to it.
	Addressed bool
	// Text is without the mention of the bot. A command for this bot starts with "/" and does
	// not name the bot; one for another bot is dropped. A sticker, a place or the like is
	// a Tag in English, and a mention of someone else is "@" and their name.
	Text string
	// Cards is what is shown with the message but was not typed by its sender: embeds, previews, buttons.
	Cards   string
	Opening store.Opening // the thread's title and first message, set in each of its messages
	// Forwarded marks someone else's words, which never run as a command. Author is their name, if known.
	Forwarded bool
	Author    string
	Quote     *store.Quote // set by RepliesTo
	Files     []store.Attachment

	// Admin and Hidden need only be set for a command in a group, since finding out can take an API call.
	// Admin says that the sender manages the group, and Hidden that the platform hides the group's other messages from the bot.
	Admin, Hidden bool
}

// MayBeCommand reports whether the text starts with "/" and is the sender's own.
func (m *Message) MayBeCommand() bool { return !m.Forwarded && strings.HasPrefix(m.Text, "/") }

// Quoted is a message that another one replies to.
type Quoted struct {
	Name, Text string
	Files      []store.Attachment
	ByBot      bool
}

// Quote returns the text and the names of the files, or nil if there are neither.
func (q Quoted) Quote() *store.Quote {
	text := WithFileNames(q.Text, q.Files)
	if text == "" {
		return nil
	}
	return &store.Quote{Name: q.Name, Text: text}
}

// AsOpening returns the opening of a thread that starts with this message.
func (q Quoted) AsOpening(title string) store.Opening {
	return store.Opening{Title: title, Name: q.Name, Text: WithFileNames(q.Text, q.Files), Files: q.Files}
}

// RepliesTo records the message that m replies to. Call it after setting Addressed. A reply to the bot addresses it.
// If m addresses the bot and quotes someone else, it gets their files too, as in "summarise this".
func (m *Message) RepliesTo(quoted Quoted) {
	m.Quote = quoted.Quote()
	if quoted.ByBot {
		m.Addressed = true
	} else if m.Addressed {
		m.Files = append(m.Files, quoted.Files...)
	}
}

// Tag describes content that is neither text nor a file: "[kind: one; two]". Empty details are left out.
func Tag(kind string, details ...string) string {
	var given []string
	for _, detail := range details {
		if detail = strings.TrimSpace(detail); detail != "" {
			given = append(given, detail)
		}
	}
	if len(given) == 0 {
		return "[" + kind + "]"
	}
	return "[" + kind + ": " + strings.Join(given, "; ") + "]"
}

// WithFileNames adds a tag for each file to a text, for a message that is shown within another.
func WithFileNames(text string, files []store.Attachment) string {
	words := []string{text}
	for _, file := range files {
		words = append(words, Tag("file", file.Name))
	}
	return strings.TrimSpace(strings.Join(words, " "))
}

// ForwardedFiles picks the files of a forwarded chat history that are fetched; the others are only named.
// Voice messages are left out, or they would be taken for the sender's.
func ForwardedFiles(files []store.Attachment) []store.Attachment {
	const maxFiles = 10
	files = slices.DeleteFunc(files, func(f store.Attachment) bool { return f.Voice })
	return files[:min(len(files), maxFiles)]
}

// JoinLines joins the texts that are not empty with newlines.
func JoinLines(texts ...string) string {
	return strings.Join(slices.DeleteFunc(slices.Clone(texts), func(text string) bool { return text == "" }), "\n")
}

// FormatTime formats a Unix time in UTC, for a timestamp that the platform shows in each reader's zone.
func FormatTime(unix int64) string { return time.Unix(unix, 0).UTC().Format("2006-01-02 15:04 UTC") }

// Link returns "label (target)", or just one of them if the other is empty or the same.
func Link(label, target string) string {
	if label == "" || target == "" || label == target {
		return cmp.Or(label, target)
	}
	return label + " (" + target + ")"
}

// IsChat reports whether a text has the form channel:id, with or without /thread.
func IsChat(key string) bool {
	chat, _, _ := strings.Cut(key, "/")
	channel, id := store.ID(chat).Split()
	return channel != "" && id != "" && len(key) <= 200 && !strings.ContainsFunc(key, func(r rune) bool { return r <= ' ' || r > '~' })
}
