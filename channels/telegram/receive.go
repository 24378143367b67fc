package telegram

import (
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/go-telegram/bot"
	"github.com/go-telegram/bot/models"

	"magpie/channels"
	"magpie/internal/backoff"
	"magpie/store"
)

const (
	longPoll = 50 * time.Second // the most that Telegram allows
	// minEmptyPoll keeps a server that ignores the timeout from causing a busy loop.
	minEmptyPoll = time.Second
)

// pollAll receives by long polling.
//
// An offset makes Telegram discard every update below it. It is sent only to confirm the batch just stored,
// and is never saved: update ids start over with another bot's token and after a silent week, so a saved
// offset could discard new updates. The sink drops the duplicates that this causes.
func (a *Adapter) pollAll(ctx context.Context, sink channels.Sink, self *models.User) error {
	// The first poll does not wait, so that the connection is reported as up at once.
	offset, err := a.poll(ctx, sink, self, 0, 0)
	if err == nil {
		sink.Connected()
	}
	for err == nil {
		earliest := time.Now().Add(minEmptyPoll)
		offset, err = a.poll(ctx, sink, self, offset, longPoll)
		if err == nil && offset == 0 && !backoff.Sleep(ctx, time.Until(earliest)) {
			err = ctx.Err()
		}
	}
	if refused(err, http.StatusConflict, "webhook") {
		return a.removeWebhook(ctx)
	}
	return err
}

// poll stores one batch of updates, and returns the offset that confirms it, or zero if it is empty.
func (a *Adapter) poll(ctx context.Context, sink channels.Sink, self *models.User, offset int64, wait time.Duration) (int64, error) {
	updates, err := a.getUpdates(ctx, offset, wait)
	if err != nil || len(updates) == 0 {
		return 0, err
	}
	last, ok := updateID(updates[len(updates)-1])
	if !ok {
		return 0, proxyFailure(http.StatusOK)
	}
	if err := a.handleUpdates(ctx, sink, self, updates); err != nil {
		return 0, err
	}
	return last + 1, nil
}

func (a *Adapter) getUpdates(ctx context.Context, offset int64, wait time.Duration) ([]json.RawMessage, error) {
	allowed, _ := json.Marshal(allowedUpdates) // strings always encode
	form := url.Values{"timeout": {strconv.Itoa(int(wait.Seconds()))}, "allowed_updates": {string(allowed)}}
	if offset != 0 {
		form.Set("offset", strconv.FormatInt(offset, 10))
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, a.server+"/bot"+a.bot.Token()+"/getUpdates", strings.NewReader(form.Encode()))
	if err != nil {
		return nil, channels.WithoutURL(err)
	}
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	body, err := a.client.call(request, wait)
	if err != nil {
		return nil, err
	}
	var batch struct {
		Result []json.RawMessage `json:"result"`
	}
	if json.Unmarshal(body, &batch) != nil {
		return nil, proxyFailure(http.StatusOK)
	}
	return batch.Result, nil
}

// removeWebhook deletes the webhook that blocks polling, keeping its pending updates.
// It always returns an error, which tells the operator.
func (a *Adapter) removeWebhook(ctx context.Context) error {
	if _, err := a.bot.DeleteWebhook(ctx, nil); err != nil {
		return fmt.Errorf("the bot has a webhook, which blocks polling, and removing it failed: %w", unwrapFailure(err))
	}
	return channels.Fail(channels.Transient,
		"the bot had a webhook, which blocks polling, so it was removed: if another program needs it, give each a bot of its own")
}

// webhook is where Telegram posts updates, and the secret with which it authenticates.
type webhook struct{ listen, url, secret string }

// webhookSecret is derived from the token, so that it stays valid across restarts. The token cannot be recovered from it.
func webhookSecret(token string) string {
	mac := hmac.New(sha256.New, []byte(token))
	mac.Write([]byte("magpie webhook"))
	return hex.EncodeToString(mac.Sum(nil))
}

// serve receives by webhook until ctx ends or the sink fails. The webhook
// stays set afterwards, so Telegram keeps the updates and posts them again.
func (a *Adapter) serve(ctx context.Context, sink channels.Sink, self *models.User) error {
	commit := func(ctx context.Context, update json.RawMessage) error {
		return a.handleUpdates(ctx, sink, self, []json.RawMessage{update})
	}
	return channels.ServeWebhook(ctx, a.webhook.listen, commit, a.webhook.handler, func() error {
		_, err := a.bot.SetWebhook(ctx, &bot.SetWebhookParams{
			URL: a.webhook.url, SecretToken: a.webhook.secret, AllowedUpdates: allowedUpdates,
			MaxConnections: 1, // more would lose the order
		})
		if err == nil {
			sink.Connected()
		}
		return unwrapFailure(err)
	})
}

// handler answers 200 only for an update that was committed. It serves every path, since a proxy may rewrite it.
func (h *webhook) handler(commit func(json.RawMessage) error) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !channels.SameSecret(r.Header.Get("X-Telegram-Bot-Api-Secret-Token"), h.secret) {
			http.Error(w, "the secret token is missing or wrong", http.StatusUnauthorized)
			return
		}
		body, ok := channels.WebhookBody(w, r)
		if !ok {
			return
		}
		if _, ok := updateID(body); !ok {
			http.Error(w, "the body is not an update", http.StatusBadRequest)
		} else if commit(body) != nil {
			http.Error(w, "the update could not be stored", http.StatusServiceUnavailable)
		}
	})
}

// update holds the kinds of update that are asked for.
type update struct {
	ID           int64                            `json:"update_id"`
	Message      *message                         `json:"message"`
	Edit         *message                         `json:"edited_message"`
	Press        *press                           `json:"callback_query"`
	Stop         *models.MessageGenerationStopped `json:"stopped_message_generation"`
	MyChatMember *models.ChatMemberUpdated        `json:"my_chat_member"`
}

// allowedUpdates is always sent, since Telegram otherwise keeps the list from the bot's previous program.
var allowedUpdates = []string{"message", "edited_message", "callback_query", "stopped_message_generation", "my_chat_member"}

// updateID returns false if raw is not an update.
func updateID(raw []byte) (int64, bool) {
	var u struct {
		ID *int64 `json:"update_id"`
	}
	if json.Unmarshal(raw, &u) != nil || u.ID == nil {
		return 0, false
	}
	return *u.ID, true
}

// handleUpdates passes updates to the sink. They may be confirmed to Telegram once it returns nil.
// Changes to chats are reported first, so that a message under a group's new id reaches that group.
func (a *Adapter) handleUpdates(ctx context.Context, sink channels.Sink, self *models.User, updates []json.RawMessage) error {
	var messages []channels.Message
	for _, raw := range updates {
		var u update
		if err := json.Unmarshal(raw, &u); err != nil {
			// Returning an error would only have it redelivered, and block all later updates.
			a.env.Log.Warn("skipped an update that cannot be decoded", "update", u.ID, "error", err)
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
		m.Passive = m.Passive || u.Edit.Location != nil || u.Edit.Poll != nil // these are edited by every move or vote
		return m, ok
	case u.Press != nil:
		return u.Press.translate()
	case u.Stop != nil:
		return translateStop(u.Stop)
	}
	return channels.Message{}, false
}

// openingOf returns the name of a message's topic, or the channel post that it comments on.
// Telegram includes these only in messages that reply to nothing else, so they are cached for the others.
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
	case first.ForumTopicCreated != nil && !known: // it holds the topic's original name
		opening.Title = first.ForumTopicCreated.Name
	case first.IsAutomaticForward:
		a.openings.Put(key(first.ID), first.asQuoted().AsOpening(""))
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

// roleTimeout is short, because messages wait for a look-up.
const roleTimeout = 3 * time.Second

// markRoles sets Admin and Hidden on the commands of groups.
// Roles are cached only for the batch, so that a demotion takes effect at once.
func (a *Adapter) markRoles(ctx context.Context, self *models.User, messages []channels.Message) {
	roles := map[string]models.ChatMemberType{}
	timedOut := false // after one look-up has hung, the batch waits for no other
	roleOf := func(group string, user int64) models.ChatMemberType {
		key := group + "/" + formatID(user)
		if _, known := roles[key]; !known && !timedOut {
			ctx, cancel := context.WithTimeout(ctx, roleTimeout)
			defer cancel()
			roles[key] = a.fetchRole(ctx, group, user)
			timedOut = ctx.Err() != nil
		}
		return roles[key]
	}
	for i := range messages {
		m := &messages[i]
		if !m.Chat.Group || !m.MayBeCommand() {
			continue
		}
		if user, _ := strconv.ParseInt(m.Sender, 10, 64); user > 0 {
			m.Admin = roleOf(m.Chat.Chat, user) == models.ChatMemberTypeAdministrator
		} else {
			m.Admin = m.Sender == m.Chat.Chat // only an admin can write as the group, but anyone as a channel
		}
		m.Hidden = !self.CanReadAllGroupMessages && roleOf(m.Chat.Chat, self.ID) == models.ChatMemberTypeMember
	}
}

// fetchRole tells only administrators, the owner included, from everyone else. It returns "" if the look-up fails.
func (a *Adapter) fetchRole(ctx context.Context, group string, user int64) models.ChatMemberType {
	switch member, err := a.bot.GetChatMember(ctx, &bot.GetChatMemberParams{ChatID: group, UserID: user}); {
	case err != nil || member == nil:
		a.env.Log.Debug("a role in a group is unknown", "group", group, "user", user, "error", optional(err))
		return ""
	case member.Owner != nil || member.Administrator != nil:
		return models.ChatMemberTypeAdministrator
	}
	return models.ChatMemberTypeMember
}

// press is a button press. A client can forge its Data, so that is trusted no more than typed text.
type press struct {
	ID      string      `json:"id"`
	From    models.User `json:"from"`
	Message *message    `json:"message"`
	Data    string      `json:"data"`
}

// translate returns the press as a message, with the id of the message that has the button. Pressing twice gives the same Key.
func (p *press) translate() (channels.Message, bool) {
	m := p.Message
	// For a deleted message Telegram gives no date, and no topic in which to answer.
	if m == nil || m.Date == 0 && m.Chat.IsForum || p.Data == "" || p.From.IsBot {
		return channels.Message{}, false
	}
	return channels.Message{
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
	}, true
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
