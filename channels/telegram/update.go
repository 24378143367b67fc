package telegram

import (
	"context"
	"encoding/json"
	"fmt"
	"strconv"

	"github.com/go-telegram/bot/models"

	"magpie/channels"
	"magpie/store"
)

// update holds the kinds of update that are asked for.
type update struct {
	ID           int64                     `json:"update_id"`
	Message      *message                  `json:"message"`
	MyChatMember *models.ChatMemberUpdated `json:"my_chat_member"`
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
		if err := u.reportChat(ctx, sink); err != nil {
			return err
		}
		if u.Message == nil {
			continue
		}
		if m, ok := u.Message.translate(self); ok {
			m.Key = fmt.Sprintf("%d:%d", self.ID, u.ID)
			messages = append(messages, m)
		}
	}
	if len(messages) == 0 {
		return nil
	}
	return sink.Accept(ctx, messages)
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
