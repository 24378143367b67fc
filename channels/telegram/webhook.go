package telegram

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/hex"
	"encoding/json"
	"net/http"

	"github.com/go-telegram/bot"
	"github.com/go-telegram/bot/models"

	"magpie/channels"
)

// webhook is where Telegram posts updates, and the secret by which it is known there.
type webhook struct{ listen, url, secret string }

// webhookSecret is the same after a restart, so a post that is under way stays valid. It does not give the token away.
func webhookSecret(token string) string {
	mac := hmac.New(sha256.New, []byte(token))
	mac.Write([]byte("magpie webhook"))
	return hex.EncodeToString(mac.Sum(nil))
}

// serve receives by webhook until ctx ends or the sink fails. The webhook
// stays set afterwards, so Telegram keeps the updates and posts them again.
func (a *Adapter) serve(ctx context.Context, sink channels.Sink, self *models.User) error {
	commit := func(ctx context.Context, update json.RawMessage) error {
		return a.report(ctx, sink, self, []json.RawMessage{update})
	}
	return channels.ServeWebhook(ctx, a.webhook.listen, commit, a.webhook.handler, func() error {
		if err := a.setWebhook(ctx); err != nil {
			return err
		}
		sink.Connected()
		return nil
	})
}

func (a *Adapter) setWebhook(ctx context.Context) error {
	_, err := a.bot.SetWebhook(ctx, &bot.SetWebhookParams{
		URL: a.webhook.url, SecretToken: a.webhook.secret, AllowedUpdates: allowedUpdates(),
		MaxConnections: 1, // more would lose the order
	})
	return bare(err)
}

// handler answers 200 only for an update that was committed. It serves every path, since a proxy may rewrite it.
func (h *webhook) handler(commit func(json.RawMessage) error) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if subtle.ConstantTimeCompare([]byte(r.Header.Get("X-Telegram-Bot-Api-Secret-Token")), []byte(h.secret)) != 1 {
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
