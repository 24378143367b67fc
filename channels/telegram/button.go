package telegram

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/go-telegram/bot"
	"github.com/go-telegram/bot/models"

	"magpie/channels"
	"magpie/store"
)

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

// press is a press of a button. A client can make up its Data, so that counts for no more than typed text.
type press struct {
	ID      string      `json:"id"`
	From    models.User `json:"from"`
	Message *message    `json:"message"`
	Data    string      `json:"data"`
}

// translate gives the press the id of the button's message, and a Key that a second press shares.
func (p *press) translate() (channels.Message, bool) {
	m := p.Message
	// Of a message that is gone Telegram gives no date, and no topic in which to answer.
	if m == nil || m.Date == 0 && m.Chat.IsForum || p.Data == "" || p.From.IsBot {
		return channels.Message{}, false
	}
	out := channels.Message{
		ID:        strconv.Itoa(m.ID),
		Key:       fmt.Sprintf("%d:%d:%d:%q", m.Chat.ID, m.ID, p.From.ID, p.Data),
		Chat:      m.address(),
		Sender:    formatID(p.From.ID),
		Name:      userName(p.From),
		Lang:      p.From.LanguageCode,
		At:        time.Now(),
		Addressed: true,
		Text:      p.Data,
		Quote:     m.asQuoted().Quote(),
	}
	return out, true
}

// acknowledge stops the button's spinner. The press counts whether or not that works.
func (a *Adapter) acknowledge(ctx context.Context, p *press) {
	if _, err := a.bot.AnswerCallbackQuery(ctx, &bot.AnswerCallbackQueryParams{CallbackQueryID: p.ID}); err != nil {
		a.env.Log.Debug("a button press was not acknowledged", "error", optional(err))
	}
}

// translateStop reads a press of a draft's stop button. It names no sender, but a private chat has its person's id.
func translateStop(stop *models.MessageGenerationStopped) (channels.Message, bool) {
	chat := stop.Chat
	out := channels.Message{
		Chat:      address(chat),
		Sender:    formatID(chat.ID),
		Name:      chatName(chat),
		At:        time.Now(),
		Addressed: true,
		Text:      "/stop",
	}
	if stop.MessageThreadID != 0 {
		out.Chat.Thread = strconv.Itoa(stop.MessageThreadID)
	}
	return out, !out.Chat.Group
}
