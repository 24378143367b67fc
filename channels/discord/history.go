package discord

import (
	"cmp"
	"context"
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
	// clockSkew is how far our clock may be ahead of Discord's.
	clockSkew = 5 * time.Second
	// epoch is where the time in an id starts, in Unix milliseconds.
	epoch = 1420070400000
)

// findSent returns the id of the message that an earlier attempt at a part made, or "".
//
// History holds no nonces, so it goes by content. A chat's parts go out in order: by starting
// after the last that is known to have arrived, it does not take an equal, earlier part for this one.
func (a *Adapter) findSent(ctx context.Context, channel string, part channels.Part) (string, error) {
	var bot user
	if err := a.api.call(ctx, http.MethodGet, "/users/@me", nil, &bot); err != nil {
		return "", err
	}
	last, _ := a.lastSent.get(channel)
	after := max(snowflake(last), snowflakeAt(part.Created.Add(-clockSkew)))
	for range maxPages {
		var page []message
		path := fmt.Sprintf("%s/messages?after=%d&limit=%d", channelPath(channel), after, pageSize)
		if err := a.api.call(ctx, http.MethodGet, path, nil, &page); err != nil {
			return "", err
		}
		slices.SortFunc(page, func(x, y message) int { return cmp.Compare(snowflake(x.ID), snowflake(y.ID)) })
		for _, m := range page {
			if m.Author.ID == bot.ID && m.shows(part) {
				return m.ID, nil
			}
			after = snowflake(m.ID)
		}
		if len(page) < pageSize {
			break
		}
	}
	return "", nil
}

func (m *message) shows(part channels.Part) bool {
	switch {
	case strings.TrimSpace(m.Content) != strings.TrimSpace(part.Text):
		return false
	case m.Quoted != nil && m.Quoted.ID != part.ReplyTo:
		return false
	case part.File == nil:
		return len(m.Attachments) == 0
	default:
		return len(m.Attachments) == 1 && m.Attachments[0].name() == upload(part.File.Name).name()
	}
}

// snowflake is an id as the number that it sorts by, or 0.
func snowflake(id string) uint64 {
	n, _ := strconv.ParseUint(id, 10, 64)
	return n
}

// snowflakeAt is the lowest id of a moment.
func snowflakeAt(t time.Time) uint64 { return uint64(max(t.UnixMilli()-epoch, 0)) << 22 }
