package telegram

import (
	"cmp"
	"context"
	"image/jpeg"
	"image/png"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/go-telegram/bot"
	"github.com/go-telegram/bot/models"

	"magpie/channels"
	"magpie/store"
)

// Send implements channels.Adapter. Telegram has no idempotency key, so Part.Key goes
// unused, and a part whose attempt was cut short can arrive twice.
func (a *Adapter) Send(ctx context.Context, part channels.Part) error {
	m, err := messageParams(part)
	if err != nil {
		return err
	}
	if id, ok := previewID(part.To, part.Replaces); ok {
		if send, err := channels.ReplacePreview(ctx, a, part, func() error { return a.edit(ctx, id, m) }); !send {
			return err
		}
	}
	_, err = a.post(ctx, m, part.File)
	// If the part names no topic, the closed one is General, and there is nowhere else to send it.
	if refused(err, http.StatusBadRequest, topicGone...) && part.To.Thread != "" {
		return &channels.Failure{Kind: channels.Refused, Gone: true, Err: err}
	}
	return err
}

// messageParams translates a part, apart from its file.
func messageParams(part channels.Part) (m bot.SendMessageParams, err error) {
	thread, err := strconv.Atoi(cmp.Or(part.To.Thread, "0"))
	if err != nil {
		return m, channels.Fail(channels.Refused, "%q is not the id of a Telegram topic", part.To.Thread)
	}
	m = bot.SendMessageParams{
		ChatID:          part.To.Chat,
		MessageThreadID: thread,
		Text:            part.Text,
		ReplyMarkup:     keyboard(part.Buttons),
		// For a preview Telegram fetches the link, which would let a misled model send data out.
		LinkPreviewOptions: &models.LinkPreviewOptions{IsDisabled: new(true)},
	}
	if !part.Plain {
		m.ParseMode = models.ParseModeHTML
	}
	if id, err := strconv.Atoi(part.ReplyTo); err == nil && part.Quotes() {
		m.ReplyParameters = &models.ReplyParameters{MessageID: id, AllowSendingWithoutReply: true}
	}
	return m, nil
}

// post sends a new message, without its quote or buttons if they are refused.
func (a *Adapter) post(ctx context.Context, m bot.SendMessageParams, file *channels.File) (sent *models.Message, err error) {
	for {
		if file != nil {
			sent, err = a.sendFile(ctx, m, file)
		} else {
			sent, err = a.bot.SendMessage(ctx, &m)
		}
		switch {
		case m.ReplyParameters != nil && refused(err, http.StatusBadRequest, "replied not found"):
			m.ReplyParameters = nil
		case m.ReplyMarkup != nil && channels.FailedAs(err, channels.Rejected):
			m.ReplyMarkup = nil
		default:
			return sent, unwrapFailure(err)
		}
	}
}

// sendFile sends a file as a voice message or a photo if it can, or else as a document. The message's text is its caption.
func (a *Adapter) sendFile(ctx context.Context, m bot.SendMessageParams, file *channels.File) (sent *models.Message, err error) {
	asMedia := file.Voice || fitsAsPhoto(file)
	if file.Voice {
		sent, err = a.bot.SendVoice(ctx, &bot.SendVoiceParams{
			ChatID: m.ChatID, MessageThreadID: m.MessageThreadID, ReplyParameters: m.ReplyParameters,
			Voice: upload(file), Caption: m.Text, ParseMode: m.ParseMode,
		})
	} else if asMedia {
		sent, err = a.bot.SendPhoto(ctx, &bot.SendPhotoParams{
			ChatID: m.ChatID, MessageThreadID: m.MessageThreadID, ReplyParameters: m.ReplyParameters,
			Photo: upload(file), Caption: m.Text, ParseMode: m.ParseMode,
		})
	}
	// Only after an outright refusal is it certain that the file did not arrive.
	if asMedia && !channels.FailedAs(optional(err), channels.Rejected, channels.TooLarge) {
		return sent, err
	}
	return a.bot.SendDocument(ctx, &bot.SendDocumentParams{
		ChatID: m.ChatID, MessageThreadID: m.MessageThreadID, ReplyParameters: m.ReplyParameters,
		Document: upload(file), Caption: m.Text, ParseMode: m.ParseMode,
		DisableContentTypeDetection: true, // or it may be converted, and lose its name
	})
}

// fitsAsPhoto reports whether the content is a PNG or JPEG within Telegram's limits for photos.
func fitsAsPhoto(file *channels.File) bool {
	const maxSize, maxSides, maxRatio = 10 << 20, 10_000, 20
	if file.Size > maxSize {
		return false
	}
	size, err := png.DecodeConfig(file.Reader())
	if err != nil {
		size, err = jpeg.DecodeConfig(file.Reader())
	}
	long := max(size.Width, size.Height)
	short := min(size.Width, size.Height)
	return err == nil && long <= maxSides-short && long <= maxRatio*short
}

func upload(file *channels.File) *models.InputFileUpload {
	return &models.InputFileUpload{Filename: file.HeaderName(), Data: file.Reader()}
}

// Typing implements channels.Typer.
func (a *Adapter) Typing(ctx context.Context, to store.Address, _ string) error {
	m, err := messageParams(channels.Part{To: to})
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
	m, err := messageParams(channels.Part{To: draft.To, ReplyTo: draft.ReplyTo, First: true, Text: draft.Text})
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
	sent, err := a.post(ctx, m, nil)
	if err != nil {
		return draft.Handle, optional(err)
	}
	return draft.To.Chat + "/" + strconv.Itoa(sent.ID), nil
}

// previewID returns the message id in a handle. A handle includes its chat, because message ids
// start over when a group moves, and the old id would then refer to another message.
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
	stub, err := messageParams(channels.Part{To: to, Text: "…"})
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

// keyboard lays out a few short buttons side by side, and any others one to a row,
// because Telegram cuts off a label that does not fit.
func keyboard(buttons []store.Button) models.ReplyMarkup {
	const rowButtons, rowRunes = 4, 24
	if len(buttons) == 0 {
		return nil
	}
	keys := make([]models.InlineKeyboardButton, len(buttons))
	longest := 0
	for i, button := range buttons {
		keys[i] = models.InlineKeyboardButton{Text: button.Label, CallbackData: button.Text}
		longest = max(longest, utf8.RuneCountInString(button.Label))
	}
	perRow := 1
	if len(keys) <= rowButtons && len(keys)*longest <= rowRunes {
		perRow = len(keys)
	}
	return models.InlineKeyboardMarkup{InlineKeyboard: slices.Collect(slices.Chunk(keys, perRow))}
}
