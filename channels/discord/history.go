package discord

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"magpie/channels"
)

const (
	pageSize = 100
	maxPages = 10
	// clockSkew is how far our clock may be from Discord's.
	clockSkew = 5 * time.Second
	// epoch is where the time in an id starts, in Unix milliseconds.
	epoch = 1420070400000
)

// history returns a page of a channel's messages, oldest first. Side is "before" or "after".
// A message that cannot be read keeps its place, with only its id.
func (a *Adapter) history(ctx context.Context, channel, side string, id uint64) ([]message, error) {
	var raw []json.RawMessage
	path := fmt.Sprintf("%s/messages?%s=%d&limit=%d", channelPath(channel), side, id, pageSize)
	if err := a.api.call(ctx, http.MethodGet, path, nil, &raw); err != nil {
		return nil, err
	}
	page := make([]message, len(raw))
	for i, data := range raw {
		if !a.decode(data, &page[i]) {
			var bare struct{ ID string }
			_ = json.Unmarshal(data, &bare) // without an id it sorts first
			page[i] = message{ID: bare.ID}
		}
	}
	slices.SortFunc(page, func(x, y message) int { return cmp.Compare(snowflake(x.ID), snowflake(y.ID)) })
	return page, nil
}

// findSent returns the id of the message that an earlier attempt at a part made, or "".
// History holds no nonces, so it goes by content, and only where no other part can lie.
func (a *Adapter) findSent(ctx context.Context, channel string, part channels.Part) (string, error) {
	var bot user
	if err := a.api.call(ctx, http.MethodGet, "/users/@me", nil, &bot); err != nil {
		return "", err
	}
	after := max(a.pastEarlierParts(channel), snowflakeAt(part.Created.Add(-clockSkew)))
	for range maxPages {
		page, err := a.history(ctx, channel, "after", after)
		if err != nil {
			return "", err
		}
		for _, m := range page {
			if m.Author.ID == bot.ID && m.shows(part) {
				return m.ID, nil
			}
			after = max(after, snowflake(m.ID))
		}
		if len(page) < pageSize {
			break
		}
	}
	return "", nil
}

// pastEarlierParts returns an id that no finished part of a channel exceeds, as they go out in order.
// A message from before a restart could be any part with that text, so it never counts: a repeat is better than a loss.
func (a *Adapter) pastEarlierParts(channel string) uint64 {
	if last, ok := a.lastSent.Get(channel); ok {
		return snowflake(last)
	}
	return snowflakeAt(a.lastSent.Emptied().Add(clockSkew))
}

// noteSent records a finished part. One that took a preview's place can be older than the part before it.
func (a *Adapter) noteSent(channel, id string, edited bool) {
	newest := snowflake(id)
	if edited {
		newest = max(newest, a.pastEarlierParts(channel))
	}
	a.lastSent.Put(channel, strconv.FormatUint(newest, 10))
}

func (m *message) shows(part channels.Part) bool {
	switch {
	case m.Flags&previewFlag != 0, m.ID == part.Replaces:
		return false
	case strings.TrimSpace(m.Content) != strings.TrimSpace(part.Text):
		return false
	case m.Quoted != nil && m.Quoted.ID != part.ReplyTo:
		return false
	case part.File == nil:
		return len(m.Attachments) == 0
	default:
		return len(m.Attachments) == 1 && m.Attachments[0].name() == upload(part.File).name()
	}
}

// snowflake is an id as the number that it sorts by, or 0.
func snowflake(id string) uint64 {
	n, _ := strconv.ParseUint(id, 10, 64)
	return n
}

// snowflakeAt is the lowest id of a moment.
func snowflakeAt(t time.Time) uint64 { return uint64(max(t.UnixMilli()-epoch, 0)) << 22 }

// timeOf is the moment at which an id was made.
func timeOf(id string) time.Time { return time.UnixMilli(int64(snowflake(id)>>22) + epoch).UTC() }
