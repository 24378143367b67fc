package telegram

import (
	"cmp"
	"strconv"
	"strings"
	"time"

	"github.com/go-telegram/bot/models"

	"magpie/channels"
	"magpie/store"
)

// message is the library's, with rich content read as text.
type message struct {
	models.Message
	Rich     richText       `json:"rich_message"`
	ReplyTo  *message       `json:"reply_to_message"`
	External *externalReply `json:"external_reply"`
}

// externalReply is a quoted message of another chat or topic. It has that message's media, but no text or sender.
type externalReply struct {
	message
	Origin models.MessageOrigin `json:"origin"`
}

// translate returns false for what is not a person's words or files: a bot's
// message, a service message, or a command for another bot.
func (m *message) translate(self *models.User) (channels.Message, bool) {
	out := channels.Message{
		ID:        strconv.Itoa(m.ID),
		Chat:      m.address(),
		Name:      m.senderName(),
		At:        time.Unix(int64(m.Date), 0),
		Album:     m.MediaGroupID != "",
		Forwarded: m.ForwardOrigin != nil,
		Author:    originName(m.ForwardOrigin),
		Quote:     m.quote(),
		Files:     m.files(),
	}
	switch {
	case m.SenderChat != nil: // From is a placeholder that all anonymous senders share
		out.Sender = formatID(m.SenderChat.ID)
	case m.From != nil && !m.From.IsBot:
		out.Sender, out.Lang = formatID(m.From.ID), m.From.LanguageCode
	default:
		return out, false
	}

	// A mention or a command in someone else's words is not the sender's.
	words, mentioned := m.words(), false
	if !out.Forwarded {
		if words.commandsAnotherBot(self) {
			return out, false
		}
		mentioned = words.removeMentions(self)
	}
	out.Text = cmp.Or(words.String(), m.describe())
	if out.Text == "" && len(out.Files) == 0 && !mentioned {
		return out, false
	}
	out.Addressed = !out.Chat.Group || mentioned || m.repliedTo().isFrom(self)
	if out.Addressed {
		out.Files = append(out.Files, m.quotedFiles(self)...)
	}
	return out, true
}

func (m *message) address() store.Address {
	chat := address(m.Chat)
	if m.IsTopicMessage { // a chain of replies has a thread id too
		chat.Thread = strconv.Itoa(m.MessageThreadID)
	}
	return chat
}

func (m *message) isFrom(user *models.User) bool {
	return m != nil && m.From != nil && m.From.ID == user.ID
}

// repliedTo returns the message that the sender chose to answer.
// In a topic, Telegram marks every other message as a reply to the topic's opener.
func (m *message) repliedTo() *message {
	if r := m.ReplyTo; r != nil && r.ForumTopicCreated == nil && (!m.IsTopicMessage || r.ID != m.MessageThreadID) {
		return r
	}
	return nil
}

// quote returns what the message answers, or nil.
func (m *message) quote() *store.Quote {
	var quote store.Quote
	if replied := m.repliedTo(); replied != nil {
		quote = replied.asQuote()
	} else if m.External != nil {
		quote = store.Quote{Name: originName(&m.External.Origin), Text: m.External.asQuote().Text}
	}
	if m.Quote != nil { // the part that the sender selected
		quote.Text = m.Quote.Text
	}
	if quote.Text == "" {
		return nil
	}
	return &quote
}

func (m *message) asQuote() store.Quote {
	text := cmp.Or(m.words().String(), m.describe())
	for _, file := range m.files() {
		text = strings.TrimSpace(text + "\n[file: " + file.Name + "]")
	}
	return store.Quote{Name: cmp.Or(originName(m.ForwardOrigin), m.senderName()), Text: text}
}

// quotedFiles leaves out the bot's own files, which it has already.
func (m *message) quotedFiles(self *models.User) []store.Attachment {
	if replied := m.repliedTo(); replied != nil && !replied.isFrom(self) {
		return replied.files()
	}
	if e := m.External; e != nil {
		if origin := e.Origin.MessageOriginUser; origin == nil || origin.SenderUser.ID != self.ID {
			return e.files()
		}
	}
	return nil
}

func (m *message) senderName() string {
	switch {
	case m.SenderChat != nil:
		return cmp.Or(m.AuthorSignature, m.SenderChat.Title)
	case m.From != nil:
		return userName(*m.From)
	}
	return ""
}

func originName(origin *models.MessageOrigin) string {
	switch {
	case origin == nil:
	case origin.MessageOriginUser != nil:
		return userName(origin.MessageOriginUser.SenderUser)
	case origin.MessageOriginHiddenUser != nil:
		return origin.MessageOriginHiddenUser.SenderUserName
	case origin.MessageOriginChat != nil:
		return origin.MessageOriginChat.SenderChat.Title
	case origin.MessageOriginChannel != nil:
		return origin.MessageOriginChannel.Chat.Title
	}
	return ""
}

func userName(user models.User) string {
	return cmp.Or(strings.TrimSpace(user.FirstName+" "+user.LastName), user.Username)
}
