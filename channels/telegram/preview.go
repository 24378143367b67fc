package telegram

import (
	"context"
	"net/http"
	"strconv"
	"strings"

	"github.com/go-telegram/bot"
	"github.com/go-telegram/bot/models"

	"magpie/channels"
	"magpie/store"
)

// Typing implements channels.Typist.
func (a *Adapter) Typing(ctx context.Context, to store.Address, _ string) error {
	m, err := a.compose(channels.Part{To: to})
	if err != nil {
		return err
	}
	_, err = a.bot.SendChatAction(ctx, &bot.SendChatActionParams{
		ChatID: m.ChatID, MessageThreadID: m.MessageThreadID, Action: models.ChatActionTyping,
	})
	return optional(err)
}

// Preview implements channels.Previewer. In a private chat it is Telegram's own draft, which vanishes
// by itself. In a group, or if the draft is refused, it is a message that is then edited.
// With an error, the handle stays as it was.
func (a *Adapter) Preview(ctx context.Context, draft channels.Draft) (string, error) {
	m, err := a.compose(channels.Part{To: draft.To, ReplyTo: draft.ReplyTo, First: true, Text: draft.Text})
	if err != nil {
		return draft.Handle, err
	}
	if id, ok := previewID(draft.To, draft.Handle); ok {
		if err := a.edit(ctx, id, m); !gone(err) {
			return draft.Handle, err
		}
	} else if !draft.To.Group {
		if err := a.sendDraft(ctx, draft.Turn, m); !channels.FailedAs(err, channels.Rejected) {
			return "", err
		}
	}
	id, err := a.post(ctx, m, nil)
	if err != nil {
		return draft.Handle, optional(err)
	}
	return draft.To.Chat + "/" + strconv.Itoa(id), nil
}

// previewID returns the id of the message that a handle stands for. A handle names its chat, because
// a group that moves numbers its messages anew, and the old id would then be some other message's.
func previewID(to store.Address, handle string) (int, bool) {
	number, here := strings.CutPrefix(handle, to.Chat+"/")
	id, err := strconv.Atoi(number)
	return id, here && err == nil
}

// Retract implements channels.Previewer.
func (a *Adapter) Retract(ctx context.Context, to store.Address, handle string) error {
	id, ok := previewID(to, handle)
	if !ok {
		return nil
	}
	stub, err := a.compose(channels.Part{To: to, Text: "…"})
	if err != nil {
		return err
	}
	_, err = a.bot.DeleteMessage(ctx, &bot.DeleteMessageParams{ChatID: to.Chat, MessageID: id})
	err = optional(err)
	if channels.FailedAs(err, channels.Rejected) && !gone(err) { // as after 48 hours
		err = a.edit(ctx, id, stub)
	}
	if gone(err) {
		return nil
	}
	return err
}

func (a *Adapter) sendDraft(ctx context.Context, turn int, m bot.SendMessageParams) error {
	_, err := a.bot.SendMessageDraft(ctx, &bot.SendMessageDraftParams{
		ChatID: m.ChatID, MessageThreadID: m.MessageThreadID, DraftID: strconv.Itoa(turn),
		Text: m.Text, ParseMode: m.ParseMode, CanStop: true,
	})
	if unchanged(err) {
		return nil
	}
	return optional(err)
}

// edit gives a message the text and the buttons of m, or only the text if the buttons are refused.
func (a *Adapter) edit(ctx context.Context, id int, m bot.SendMessageParams) error {
	_, err := a.bot.EditMessageText(ctx, &bot.EditMessageTextParams{
		ChatID: m.ChatID, MessageID: id, Text: m.Text, ParseMode: m.ParseMode,
		LinkPreviewOptions: m.LinkPreviewOptions, ReplyMarkup: m.ReplyMarkup,
	})
	switch {
	case unchanged(err):
		return nil
	case m.ReplyMarkup != nil && channels.FailedAs(err, channels.Rejected) && !gone(err):
		m.ReplyMarkup = nil
		return a.edit(ctx, id, m)
	}
	return optional(err)
}

func unchanged(err error) bool { return refused(err, http.StatusBadRequest, "not modified") }

// gone reports whether err says that the message to edit or delete does not exist.
func gone(err error) bool {
	return refused(err, http.StatusBadRequest, "to edit not found", "to delete not found", "message_id_invalid")
}
