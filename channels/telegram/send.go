package telegram

import (
	"cmp"
	"context"
	"errors"
	"image/jpeg"
	"image/png"
	"net/http"
	"strconv"

	"github.com/go-telegram/bot"
	"github.com/go-telegram/bot/models"

	"magpie/channels"
)

// Send implements channels.Adapter. Telegram has no idempotency key, so Part.Key goes
// unused, and a part whose attempt was cut short can arrive twice.
func (a *Adapter) Send(ctx context.Context, part channels.Part) error {
	m, err := a.compose(part)
	if err != nil {
		return err
	}
	if id, ok := previewID(part.To, part.Replaces); ok {
		if part.File == nil {
			if err := a.edit(ctx, id, m); !channels.Final(err) {
				return err
			}
		}
		// The handle is forgotten once the part is sent, so a retraction that may yet work is waited for.
		if err := a.Retract(ctx, part.To, part.Replaces); channels.FailedAs(err, channels.Transient) {
			return err
		}
	}
	_, err = a.post(ctx, m, part.File)
	// Without a topic it is General that is closed, and the group has no other place.
	if r, ok := errors.AsType[*refusal](err); ok && r.topicIsGone() && part.To.Thread != "" {
		return &channels.Failure{Kind: channels.Refused, Gone: true, Err: r}
	}
	return err
}

// compose puts a part into Telegram's terms, apart from its file.
func (a *Adapter) compose(part channels.Part) (m bot.SendMessageParams, err error) {
	if a.bot == nil {
		return m, malformedToken()
	}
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
	if id, err := strconv.Atoi(part.ReplyTo); err == nil && part.First && part.To.Group {
		m.ReplyParameters = &models.ReplyParameters{MessageID: id, AllowSendingWithoutReply: true}
	}
	return m, nil
}

// post sends a new message, without its quote or buttons if they are refused. It returns a text's id.
func (a *Adapter) post(ctx context.Context, m bot.SendMessageParams, file *channels.File) (id int, err error) {
	for {
		if file != nil {
			err = a.sendFile(ctx, m, file)
		} else {
			id, err = a.sendText(ctx, m)
		}
		switch {
		case m.ReplyParameters != nil && refused(err, http.StatusBadRequest, "replied not found"):
			m.ReplyParameters = nil
		case m.ReplyMarkup != nil && channels.FailedAs(err, channels.Rejected):
			m.ReplyMarkup = nil
		default:
			return id, bare(err)
		}
	}
}

func (a *Adapter) sendText(ctx context.Context, m bot.SendMessageParams) (int, error) {
	sent, err := a.bot.SendMessage(ctx, &m)
	if err != nil {
		return 0, err
	}
	return sent.ID, nil
}

// sendFile sends the message's text as the file's caption.
func (a *Adapter) sendFile(ctx context.Context, m bot.SendMessageParams, file *channels.File) error {
	// Only after an outright refusal is it certain that a voice message or a photo did not arrive.
	switch {
	case file.Voice:
		_, err := a.bot.SendVoice(ctx, &bot.SendVoiceParams{
			ChatID: m.ChatID, MessageThreadID: m.MessageThreadID, ReplyParameters: m.ReplyParameters,
			Voice: upload(file), Caption: m.Text, ParseMode: m.ParseMode,
		})
		if !channels.FailedAs(optional(err), channels.Rejected, channels.TooLarge) {
			return err
		}
	case fitsAsPhoto(file):
		_, err := a.bot.SendPhoto(ctx, &bot.SendPhotoParams{
			ChatID: m.ChatID, MessageThreadID: m.MessageThreadID, ReplyParameters: m.ReplyParameters,
			Photo: upload(file), Caption: m.Text, ParseMode: m.ParseMode,
		})
		if !channels.FailedAs(optional(err), channels.Rejected, channels.TooLarge) {
			return err
		}
	}
	_, err := a.bot.SendDocument(ctx, &bot.SendDocumentParams{
		ChatID: m.ChatID, MessageThreadID: m.MessageThreadID, ReplyParameters: m.ReplyParameters,
		Document: upload(file), Caption: m.Text, ParseMode: m.ParseMode,
		DisableContentTypeDetection: true, // or it may be converted, and lose its name
	})
	return err
}

// fitsAsPhoto goes by the content, whatever the name says.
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
