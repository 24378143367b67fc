package telegram

import (
	"cmp"
	"context"
	"image/jpeg"
	"image/png"
	"net/http"
	"strconv"
	"strings"
	"unicode"

	"github.com/go-telegram/bot"
	"github.com/go-telegram/bot/models"

	"magpie/channels"
)

// Send implements channels.Adapter. Telegram has no idempotency key, so Part.Key goes
// unused, and a part whose attempt was cut short can arrive twice.
func (a *Adapter) Send(ctx context.Context, part channels.Part) error {
	if a.bot == nil {
		return malformedToken()
	}
	// Losing the topic would post the part where others read it.
	thread, err := strconv.Atoi(cmp.Or(part.To.Thread, "0"))
	if err != nil {
		return channels.Fail(channels.Refused, "%q is not the id of a Telegram topic", part.To.Thread)
	}
	params := bot.SendMessageParams{
		ChatID:          part.To.Chat,
		MessageThreadID: thread,
		Text:            part.Text,
		// For a preview Telegram fetches the link, which would let a misled model send data out.
		LinkPreviewOptions: &models.LinkPreviewOptions{IsDisabled: new(true)},
	}
	if !part.Plain {
		params.ParseMode = models.ParseModeHTML
	}
	if id, err := strconv.Atoi(part.ReplyTo); err == nil && part.First && part.To.Group {
		params.ReplyParameters = &models.ReplyParameters{MessageID: id, AllowSendingWithoutReply: true}
	}
	err = a.send(ctx, params, part.File)
	if params.ReplyParameters != nil && refused(err, http.StatusBadRequest, "replied not found") {
		params.ReplyParameters = nil
		err = a.send(ctx, params, part.File)
	}
	return bare(err)
}

func (a *Adapter) send(ctx context.Context, params bot.SendMessageParams, file *channels.File) error {
	if file != nil {
		return a.sendFile(ctx, params, file)
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	_, err := a.bot.SendMessage(ctx, &params)
	return err
}

// sendFile sends the message's text as the file's caption.
func (a *Adapter) sendFile(ctx context.Context, m bot.SendMessageParams, file *channels.File) error {
	if file.Size > channels.MaxFile {
		return channels.Fail(channels.TooLarge, "Telegram lets a bot send at most %d MB", channels.MaxFile>>20)
	}
	ctx, cancel := context.WithTimeout(ctx, transferTimeout)
	defer cancel()
	if fitsAsPhoto(file) {
		_, err := a.bot.SendPhoto(ctx, &bot.SendPhotoParams{
			ChatID: m.ChatID, MessageThreadID: m.MessageThreadID, ReplyParameters: m.ReplyParameters,
			Photo: upload(file), Caption: m.Text, ParseMode: m.ParseMode,
		})
		if err == nil {
			return nil
		}
		// Only after an outright refusal is it certain that the photo did not arrive.
		if kind := channels.Classify(err).Kind; kind != channels.Rejected && kind != channels.TooLarge {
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
	long, short := max(size.Width, size.Height), min(size.Width, size.Height)
	return err == nil && long <= maxSides-short && long <= maxRatio*short
}

// upload keeps the name as raw UTF-8, apart from what cannot stand in a header.
func upload(file *channels.File) *models.InputFileUpload {
	name := strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return '_'
		}
		return r
	}, file.Name)
	return &models.InputFileUpload{Filename: cmp.Or(name, "file"), Data: file.Reader()}
}
