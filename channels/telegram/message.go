package telegram

import (
	"cmp"
	"fmt"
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
	out.Addressed = !out.Chat.Group || mentioned
	out.RepliesTo(m.quoted(self))
	return out, true
}

func (m *message) address() store.Address {
	chat := address(m.Chat)
	if m.IsTopicMessage { // a chain of replies has a thread id too
		chat.Thread = strconv.Itoa(m.MessageThreadID)
	}
	return chat
}

// repliedTo returns the message that the sender chose to answer, or nil.
// In a topic, Telegram marks every other message as a reply to the topic's opener.
func (m *message) repliedTo() *message {
	replied := m.ReplyTo
	if replied == nil || replied.ForumTopicCreated != nil || m.IsTopicMessage && replied.ID == m.MessageThreadID {
		return nil
	}
	return replied
}

// quoted returns what the message answers, which may be nothing.
func (m *message) quoted(self *models.User) (quoted channels.Quoted) {
	if replied := m.repliedTo(); replied != nil {
		quoted = replied.asQuoted()
		quoted.ByBot = replied.From != nil && replied.From.ID == self.ID
	} else if external := m.External; external != nil {
		quoted = external.asQuoted()
		quoted.Name = originName(&external.Origin)
		// What the bot said elsewhere does not address it here, and it has its own files already.
		if author := external.Origin.MessageOriginUser; author != nil && author.SenderUser.ID == self.ID {
			quoted.Text = channels.WithFileNames(quoted.Text, quoted.Files)
			quoted.Files = nil
		}
	}
	if m.Quote != nil { // the part that the sender selected
		quoted.Text = m.Quote.Text
	}
	return quoted
}

func (m *message) asQuoted() channels.Quoted {
	return channels.Quoted{
		Name:  cmp.Or(originName(m.ForwardOrigin), m.senderName()),
		Text:  cmp.Or(m.words().String(), m.describe()),
		Files: m.files(),
	}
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

// describe puts into words what is neither text nor a file, or returns "".
func (m *message) describe() string {
	switch {
	case m.Sticker != nil:
		return channels.Tag("sticker", m.Sticker.Emoji)
	case m.Venue != nil: // Location repeats its place
		return channels.Tag("place", m.Venue.Title, m.Venue.Address, coordinates(m.Venue.Location))
	case m.Location != nil:
		return channels.Tag("location", coordinates(*m.Location))
	case m.Contact != nil:
		return channels.Tag("contact", m.Contact.FirstName+" "+m.Contact.LastName, m.Contact.PhoneNumber)
	case m.Poll != nil:
		details := []string{m.Poll.Question}
		for _, option := range m.Poll.Options {
			details = append(details, option.Text)
		}
		return channels.Tag("poll", details...)
	case m.Dice != nil:
		return channels.Tag("dice", fmt.Sprint(m.Dice.Emoji, " ", m.Dice.Value))
	}
	return ""
}

func coordinates(at models.Location) string {
	return fmt.Sprintf("%.5f, %.5f", at.Latitude, at.Longitude)
}
