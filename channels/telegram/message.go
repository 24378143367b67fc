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
	Rich    richText `json:"rich_message"`
	ReplyTo *message `json:"reply_to_message"`
}

// translate returns false for what is not a person's words or files: a bot's
// message, a service message, or a command for another bot.
func (m *message) translate(self *models.User) (channels.Message, bool) {
	out := channels.Message{
		ID:        strconv.Itoa(m.ID),
		Chat:      address(m.Chat),
		Name:      m.senderName(),
		At:        time.Unix(int64(m.Date), 0),
		Forwarded: m.ForwardOrigin != nil,
		Quote:     m.quote(),
		Files:     m.files(),
	}
	switch {
	case m.SenderChat != nil: // From is a placeholder that all anonymous senders share
		out.Sender = formatID(m.SenderChat.ID)
	case m.From != nil && !m.From.IsBot:
		out.Sender = formatID(m.From.ID)
	default:
		return out, false
	}
	if m.IsTopicMessage { // a chain of replies has a thread id too
		out.Chat.Thread = strconv.Itoa(m.MessageThreadID)
	}

	// A mention or a command in someone else's words is not the sender's.
	words, mentioned := m.words(), false
	if !out.Forwarded {
		if words.commandsAnotherBot(self) {
			return out, false
		}
		mentioned = words.removeMentions(self)
	}
	out.Text = words.String()
	replied := m.repliedTo()
	out.Addressed = !out.Chat.Group || mentioned || replied != nil && replied.From != nil && replied.From.ID == self.ID
	return out, out.Text != "" || len(out.Files) > 0 || mentioned
}

// repliedTo returns the message that the sender chose to answer.
// In a topic, Telegram marks every other message as a reply to the topic's opener.
func (m *message) repliedTo() *message {
	if r := m.ReplyTo; r != nil && r.ForumTopicCreated == nil && (!m.IsTopicMessage || r.ID != m.MessageThreadID) {
		return r
	}
	return nil
}

func (m *message) quote() *store.Quote {
	var quote store.Quote
	if replied := m.repliedTo(); replied != nil {
		quote.Name, quote.Text = cmp.Or(originName(replied.ForwardOrigin), replied.senderName()), replied.words().String()
		for _, file := range replied.files() {
			quote.Text = strings.TrimSpace(quote.Text + "\n[file: " + file.Name + "]")
		}
	} else if m.ExternalReply != nil {
		quote.Name = originName(&m.ExternalReply.Origin)
	}
	if m.Quote != nil { // the part that the sender selected
		quote.Text = m.Quote.Text
	}
	if quote.Text == "" {
		return nil
	}
	return &quote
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
