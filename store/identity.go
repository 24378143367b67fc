package store

import (
	"strings"
	"time"

	"magpie/internal/i18n"
)

// ID names a person or a chat, as "channel:id". It is the first platform id under which
// they were known, and it never changes: a later id is an alias that resolves to it.
type ID string

// NewID joins a channel's name and a platform's id.
func NewID(channel, id string) ID { return ID(channel + ":" + id) }

// Split is the inverse of NewID.
func (id ID) Split() (channel, platformID string) {
	channel, platformID, _ = strings.Cut(string(id), ":")
	return channel, platformID
}

// Address is where a message goes.
type Address struct {
	Channel string `json:"channel"`
	// Chat is a group's id or, for a private chat, the person's.
	Chat   string `json:"chat"`
	Thread string `json:"thread,omitempty"` // a topic or thread within a group
	Group  bool   `json:"group,omitempty"`
	// Route is whatever else the adapter needs to reach the chat. It is no part of the identity.
	Route string `json:"route,omitempty"`
}

// PrivateChat is the address of the private chat with an account.
func PrivateChat(account ID) Address {
	channel, id := account.Split()
	return Address{Channel: channel, Chat: id}
}

// ID names the chat, whichever thread.
func (a Address) ID() ID { return NewID(a.Channel, a.Chat) }

// Path names the chat and thread within their channel.
func (a Address) Path() string {
	if a.Thread == "" {
		return a.Chat
	}
	return a.Chat + "/" + a.Thread
}

// Key names the chat and thread. Outgoing messages with one key go out in order.
func (a Address) Key() string { return a.Channel + ":" + a.Path() }

// Session is the session that messages from this address join.
func (a Address) Session() SessionID { return SessionID(a.Key()) }

// Origin says who asked for a piece of work, and where. It holds no rights:
// those are looked up when the work runs, so that a revoked member's tasks stop.
type Origin struct {
	Person ID `json:"person"`
	// Account is what they wrote from. It differs from Person if it is linked to an earlier one.
	Account ID        `json:"account"`
	Name    string    `json:"name,omitempty"`
	Lang    i18n.Lang `json:"lang,omitempty"`
	Zone    string    `json:"zone,omitempty"` // if the person has chosen one
	Address Address   `json:"address"`
	// Within lists the larger places that hold the chat, such as a Discord server.
	Within []ID `json:"within,omitempty"`
	// Message is the platform's id of the message that asked, if one did.
	Message string `json:"message,omitempty"`
}

// Scope owns the workspace: the group, or the person of a private chat.
func (o Origin) Scope() ID {
	if o.Address.Group {
		return o.Address.ID()
	}
	return o.Person
}

// Location is the person's time zone, or else the given one.
func (o Origin) Location(otherwise *time.Location) *time.Location {
	zone, err := time.LoadLocation(o.Zone)
	if err != nil || o.Zone == "" {
		return otherwise
	}
	return zone
}

// Reply is a message that answers with text shown exactly as it is.
func (o Origin) Reply(text string) Outgoing {
	message := Outgoing{To: o.Address, ReplyTo: o.Message, Text: text, Lang: o.Lang}
	if o.Message != "" {
		message.Asker = o.Account
	} else if o.Address.Group {
		message.Requester = o.Account
	}
	return message
}

// Say is a message that answers in the bot's own words, in the person's language.
func (o Origin) Say(format string, args ...any) Outgoing { return o.Reply(o.Lang.F(format, args...)) }

// Note tells the chat's session of a text that a task has sent there, so that people can ask about it.
func (o Origin) Note(text string) Input {
	return Input{Session: o.Address.Session(), Kind: Note, Origin: o, At: time.Now(), Text: text}
}
