package telegram

import (
	"cmp"
	"context"
	"encoding/json"
	"strconv"

	"github.com/go-telegram/bot/models"

	"magpie/channels"
	"magpie/store"
)

// update holds the kinds of update that are asked for.
type update struct {
	ID           int64                            `json:"update_id"`
	Message      *message                         `json:"message"`
	Edit         *message                         `json:"edited_message"`
	Press        *press                           `json:"callback_query"`
	Stop         *models.MessageGenerationStopped `json:"stopped_message_generation"`
	MyChatMember *models.ChatMemberUpdated        `json:"my_chat_member"`
}

// allowedUpdates is always sent, or Telegram keeps what the bot's last program asked for.
func allowedUpdates() []string {
	return []string{"message", "edited_message", "callback_query", "stopped_message_generation", "my_chat_member"}
}

// updateID returns false for what is not an update of any kind.
func updateID(raw []byte) (int64, bool) {
	var u struct {
		ID *int64 `json:"update_id"`
	}
	if json.Unmarshal(raw, &u) != nil || u.ID == nil {
		return 0, false
	}
	return *u.ID, true
}

// report hands updates to the sink, however they arrived. They may be confirmed once it returns nil.
// News about chats goes first, so that a message in a group's new id finds the group.
func (a *Adapter) report(ctx context.Context, sink channels.Sink, self *models.User, updates []json.RawMessage) error {
	var messages []channels.Message
	for _, raw := range updates {
		var u update
		if err := json.Unmarshal(raw, &u); err != nil {
			// It would fail the same way each time, and hold up all that follows it.
			a.env.Log.Warn("passing over an update that cannot be decoded", "update", u.ID, "error", err)
			continue
		}
		if u.Press != nil {
			go a.acknowledge(ctx, u.Press)
		}
		if err := u.reportChat(ctx, sink); err != nil {
			return err
		}
		opening := a.openingOf(cmp.Or(u.Message, u.Edit))
		if m, ok := u.translate(self); ok {
			m.Opening = opening
			m.Key = formatID(self.ID) + ":" + cmp.Or(m.Key, formatID(u.ID))
			messages = append(messages, m)
		}
	}
	if len(messages) == 0 {
		return nil
	}
	a.markRoles(ctx, self, messages)
	return sink.Accept(ctx, messages)
}

// translate returns false if the update holds nothing that a person said.
func (u update) translate(self *models.User) (channels.Message, bool) {
	switch {
	case u.Message != nil:
		return u.Message.translate(self)
	case u.Edit != nil:
		m, ok := u.Edit.translate(self)
		m.Edited = true
		m.Passive = m.Passive || u.Edit.Location != nil || u.Edit.Poll != nil // these change with each move or vote
		return m, ok
	case u.Press != nil:
		return u.Press.translate()
	case u.Stop != nil:
		return translateStop(u.Stop)
	}
	return channels.Message{}, false
}

// openingOf returns the name of a message's topic, or the channel's post that it comments on.
// Telegram shows either only to messages that reply to nothing else, so the others get what was last seen.
func (a *Adapter) openingOf(m *message) store.Opening {
	if m == nil || m.MessageThreadID == 0 && !m.IsAutomaticForward {
		return store.Opening{}
	}
	key := func(thread int) string { return formatID(m.Chat.ID) + "/" + strconv.Itoa(thread) }
	thread := key(m.MessageThreadID)
	opening, known := a.openings.Get(thread)
	switch first := cmp.Or(m.ReplyTo, m); {
	case m.ForumTopicEdited != nil && m.ForumTopicEdited.Name != "":
		opening.Title = m.ForumTopicEdited.Name
	case first.ForumTopicCreated != nil && !known: // it keeps the first name
		opening.Title = first.ForumTopicCreated.Name
	case first.IsAutomaticForward:
		a.openings.Put(key(first.ID), first.asQuoted().Opens(""))
		return store.Opening{} // the message is the post, or quotes it
	default:
		return opening
	}
	a.openings.Put(thread, opening)
	return opening
}

// reportChat tells the sink if a chat has a new id or takes messages again.
func (u update) reportChat(ctx context.Context, sink channels.Sink) error {
	switch m, member := u.Message, u.MyChatMember; {
	case m != nil && m.MigrateToChatID != 0:
		return sink.Moved(ctx, formatID(m.Chat.ID), formatID(m.MigrateToChatID))
	case m != nil && m.MigrateFromChatID != 0:
		return sink.Moved(ctx, formatID(m.MigrateFromChatID), formatID(m.Chat.ID))
	case member != nil && member.Chat.Type != models.ChatTypeChannel && maySend(member.NewChatMember):
		return sink.Reachable(ctx, address(member.Chat))
	}
	return nil
}

func maySend(member models.ChatMember) bool {
	if member.Restricted != nil {
		return member.Restricted.IsMember && member.Restricted.CanSendMessages
	}
	return member.Member != nil || member.Administrator != nil
}

func address(chat models.Chat) store.Address {
	return store.Address{Chat: formatID(chat.ID), Group: chat.Type != models.ChatTypePrivate}
}

func formatID(id int64) string { return strconv.FormatInt(id, 10) }
