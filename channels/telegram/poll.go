package telegram

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/go-telegram/bot/models"

	"magpie/channels"
	"magpie/store"
)

const (
	longPoll = 50 * time.Second // the most that Telegram allows
	// minEmptyPoll keeps a server that ignores the timeout from causing a busy loop.
	minEmptyPoll = time.Second
)

// pollAll receives by long polling.
//
// An offset discards every update below it, so it is sent only to confirm the batch that
// was just stored, and is never saved. An old one would discard new updates: ids start
// afresh with another bot's token, and after a silent week. The sink drops the repeats.
func (a *Adapter) pollAll(ctx context.Context, sink channels.Sink, self *models.User) error {
	// The first poll does not wait, so it proves the connection at once.
	offset, err := a.poll(ctx, sink, self, 0, 0)
	if err == nil {
		sink.Connected()
	}
	for err == nil {
		earliest := time.Now().Add(minEmptyPoll)
		offset, err = a.poll(ctx, sink, self, offset, longPoll)
		if err == nil && offset == 0 && !store.Sleep(ctx, time.Until(earliest)) {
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
		return 0, foreignFailure(http.StatusOK)
	}
	if err := a.report(ctx, sink, self, updates); err != nil {
		return 0, err
	}
	return last + 1, nil
}

func (a *Adapter) getUpdates(ctx context.Context, offset int64, wait time.Duration) ([]json.RawMessage, error) {
	allowed, _ := json.Marshal(allowedUpdates()) // strings always encode
	form := url.Values{"timeout": {strconv.Itoa(int(wait.Seconds()))}, "allowed_updates": {string(allowed)}}
	if offset != 0 {
		form.Set("offset", strconv.FormatInt(offset, 10))
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, a.server+"/bot"+a.bot.Token()+"/getUpdates", strings.NewReader(form.Encode()))
	if err != nil {
		return nil, channels.WithoutURL(err)
	}
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	body, err := a.client.call(request, wait+callTimeout)
	if err != nil {
		return nil, err
	}
	var batch struct {
		Result []json.RawMessage `json:"result"`
	}
	if json.Unmarshal(body, &batch) != nil {
		return nil, foreignFailure(http.StatusOK)
	}
	return batch.Result, nil
}

// removeWebhook makes polling possible, and returns the error that tells the operator so.
// The updates that wait are kept.
func (a *Adapter) removeWebhook(ctx context.Context) error {
	if _, err := a.bot.DeleteWebhook(ctx, nil); err != nil {
		return fmt.Errorf("the bot has a webhook, which blocks polling, and removing it failed: %w", bare(err))
	}
	return channels.Fail(channels.Transient,
		"the bot had a webhook, which blocks polling, so it was removed: if another program needs it, give each a bot of its own")
}
