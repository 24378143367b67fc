package discord

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"magpie/channels"
	"magpie/store"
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
	if err := a.api.get(ctx, path, &raw); err != nil {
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
	if err := a.api.get(ctx, "/users/@me", &bot); err != nil {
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

// pastEarlierParts returns an id that is at least that of every part already sent to a channel.
// Parts from before a restart, or that the cache has forgotten, are unknown, so it skips all
// messages of that time: a duplicate is better than a loss.
func (a *Adapter) pastEarlierParts(channel string) uint64 {
	if last, ok := a.lastSent.Get(channel); ok {
		return last
	}
	return max(snowflakeAt(a.started.Add(clockSkew)), snowflakeAt(time.Now().Add(clockSkew-cacheLife)))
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

const (
	// A channel's cursor is named placePrefix and its id. The value is
	// "message server", since messages from the history name no server.
	placePrefix = "place/"

	maxMissedAge      = 24 * time.Hour
	maxMissedPages    = 3 // of each channel
	maxMissedChannels = 100
	// backfillEvery leaves most of the bot's 50 requests a second to the answers.
	backfillEvery = 100 * time.Millisecond
)

// place is how far a channel, thread or DM has been read.
type place struct {
	channel, guild string
	last           uint64
}

// cursorsAfter returns the place that messages leave each of their channels at.
func cursorsAfter(messages []channels.Message) []channels.Cursor {
	places := map[string]place{}
	for _, m := range messages {
		if m.Edited {
			continue
		}
		p := place{channel: cmp.Or(m.Chat.Route, m.Chat.Thread, m.Chat.Chat)}
		if len(m.Within) > 0 {
			p.guild = m.Within[0] // a private thread's channel follows it
		}
		p.last = max(places[p.channel].last, cmp.Or(snowflake(m.ID), snowflakeAt(m.At))) // an interaction has no ID
		places[p.channel] = p
	}
	var cursors []channels.Cursor
	for _, p := range places {
		cursors = append(cursors, channels.Cursor{Name: placePrefix + p.channel, Value: fmt.Sprint(p.last, " ", p.guild)})
	}
	return cursors
}

// recentPlaces returns those of the channels that were last active, the latest first.
func recentPlaces(cursors []channels.Cursor) []place {
	places := make([]place, len(cursors))
	for i, cursor := range cursors {
		last, guild, _ := strings.Cut(cursor.Value, " ")
		places[i] = place{strings.TrimPrefix(cursor.Name, placePrefix), guild, snowflake(last)}
	}
	slices.SortFunc(places, func(x, y place) int { return cmp.Compare(y.last, x.last) })
	return places[:min(len(places), maxMissedChannels)]
}

// backfill hands over what was said while there was no session. The gateway holds live
// messages back until it succeeds, so no cursor moves past a gap and a rerun finds the rest.
func (a *Adapter) backfill(ctx context.Context, sink channels.Sink, bot string) error {
	cursors, err := sink.Cursors(ctx, placePrefix)
	if err != nil {
		return err
	}
	for i, p := range recentPlaces(cursors) {
		if i > 0 && !store.Sleep(ctx, backfillEvery) {
			return ctx.Err()
		}
		if err := a.backfillChannel(ctx, sink, bot, p); err != nil {
			return fmt.Errorf("fetch the missed messages of Discord channel %s: %w", p.channel, err)
		}
	}
	return nil
}

func (a *Adapter) backfillChannel(ctx context.Context, sink channels.Sink, bot string, p place) error {
	missed, err := a.missed(ctx, p)
	if err == nil {
		var edited []message
		edited, err = a.edited(ctx, p)
		missed = append(edited, missed...)
	}
	if channels.Final(err) {
		a.env.Log.Info("passed over the missed messages of a Discord channel", "id", p.channel, "error", err)
		return nil
	}
	if err != nil {
		return err
	}
	if p.guild != "" && len(missed) > 0 { // a stored server can be wrong, and rights go by it
		info, err := a.channel(ctx, p.channel)
		if err != nil {
			return err
		}
		p.guild = cmp.Or(info.GuildID, p.guild)
	}
	var messages []channels.Message
	for _, m := range missed {
		m.GuildID = p.guild
		hear := a.hear
		if snowflake(m.ID) <= p.last {
			hear = a.hearUpdate
		}
		heard, err := hear(ctx, bot, &m)
		if err != nil {
			return err
		}
		if heard != nil {
			messages = append(messages, *heard)
		}
	}
	if len(messages) == 0 {
		return nil
	}
	return sink.Accept(ctx, messages, cursorsAfter(messages)...)
}

// edited returns those of the last messages up to a place that were edited after it. Some may be known already.
func (a *Adapter) edited(ctx context.Context, p place) ([]message, error) {
	since := max(p.last, snowflakeAt(time.Now().Add(-maxMissedAge)))
	page, err := a.history(ctx, p.channel, "before", p.last+1)
	if channels.Final(err) { // that must not cost the missed messages
		return nil, nil
	}
	return slices.DeleteFunc(page, func(m message) bool { return snowflake(m.ID) > p.last || snowflakeAt(m.Edited) <= since }), err
}

// missed returns the messages after a place, oldest first. Of too many, it keeps the newest.
func (a *Adapter) missed(ctx context.Context, p place) ([]message, error) {
	after := max(p.last, snowflakeAt(time.Now().Add(-maxMissedAge)))
	if page, err := a.history(ctx, p.channel, "after", after); err != nil || len(page) < pageSize {
		return page, err
	}
	var newest []message
	before := snowflakeAt(time.Now().Add(maxMissedAge)) // past the newest, whatever our clock says
	for range maxMissedPages {
		page, err := a.history(ctx, p.channel, "before", before)
		if err != nil {
			return nil, err
		}
		page = slices.DeleteFunc(page, func(m message) bool { return snowflake(m.ID) <= after })
		newest = slices.Concat(page, newest)
		if len(page) < pageSize {
			return newest, nil
		}
		before = snowflake(page[0].ID)
	}
	a.env.Log.Warn("a Discord channel was too busy to fetch all that was missed", "id", p.channel, "fetched", len(newest))
	return newest, nil
}
