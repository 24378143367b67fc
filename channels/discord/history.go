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
	"magpie/internal/backoff"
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

// findSent returns the id of the message that an earlier attempt at a part created, or "".
// The history has no nonces, so it compares content, and only of messages newer than all earlier parts.
func (a *Adapter) findSent(ctx context.Context, channel string, part channels.Part) (string, error) {
	var bot user
	if err := a.api.get(ctx, "/users/@me", &bot); err != nil {
		return "", err
	}
	after := max(a.lastSentID(channel), snowflakeAt(part.Created.Add(-clockSkew)))
	for range maxPages {
		page, err := a.history(ctx, channel, "after", after)
		if err != nil {
			return "", err
		}
		for _, m := range page {
			if m.Author.ID == bot.ID && m.matches(part) {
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

// lastSentID returns an id that is at least that of every part already sent to a channel.
// Parts from before a restart, or that the cache has forgotten, are unknown, so the id lies after
// any message of that time: a duplicate is better than a loss.
func (a *Adapter) lastSentID(channel string) uint64 {
	if last, ok := a.lastSent.Get(channel); ok {
		return last
	}
	return max(snowflakeAt(a.started.Add(clockSkew)), snowflakeAt(time.Now().Add(clockSkew-cacheTTL)))
}

func (m *message) matches(part channels.Part) bool {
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

// snowflake parses an id, or returns 0.
func snowflake(id string) uint64 {
	n, _ := strconv.ParseUint(id, 10, 64)
	return n
}

// snowflakeAt returns the lowest id that can be created at a time.
func snowflakeAt(t time.Time) uint64 { return uint64(max(t.UnixMilli()-epoch, 0)) << 22 }

// timeOf returns when an id was created.
func timeOf(id string) time.Time { return time.UnixMilli(int64(snowflake(id)>>22) + epoch).UTC() }

const (
	// A channel's cursor is named cursorPrefix and its id. The value is
	// "message server", since messages from the history name no server.
	cursorPrefix = "place/"

	maxMissedAge      = 24 * time.Hour
	maxMissedPages    = 3 // of each channel
	maxMissedChannels = 100
	// backfillEvery leaves most of the bot's 50 requests a second to the answers.
	backfillEvery = 100 * time.Millisecond
)

// position is how far a channel, thread or DM has been read.
type position struct {
	channel, guild string
	last           uint64
}

// cursorsAfter returns a cursor for each channel of the messages, at the newest one.
func cursorsAfter(messages []channels.Message) []channels.Cursor {
	positions := map[string]position{}
	for _, m := range messages {
		if m.Edited {
			continue
		}
		p := position{channel: cmp.Or(m.Chat.Route, m.Chat.Thread, m.Chat.Chat)}
		if len(m.Within) > 0 {
			p.guild = m.Within[0] // for a private thread, the channel comes second
		}
		p.last = max(positions[p.channel].last, cmp.Or(snowflake(m.ID), snowflakeAt(m.At))) // an interaction has no ID
		positions[p.channel] = p
	}
	var cursors []channels.Cursor
	for _, p := range positions {
		cursors = append(cursors, channels.Cursor{Name: cursorPrefix + p.channel, Value: fmt.Sprint(p.last, " ", p.guild)})
	}
	return cursors
}

// recentPositions returns the positions of the most recently active channels, newest first.
func recentPositions(cursors []channels.Cursor) []position {
	positions := make([]position, len(cursors))
	for i, cursor := range cursors {
		last, guild, _ := strings.Cut(cursor.Value, " ")
		positions[i] = position{strings.TrimPrefix(cursor.Name, cursorPrefix), guild, snowflake(last)}
	}
	slices.SortFunc(positions, func(x, y position) int { return cmp.Compare(y.last, x.last) })
	return positions[:min(len(positions), maxMissedChannels)]
}

// backfill fetches the messages that were sent while there was no session. The gateway holds back
// live messages until it succeeds, so no cursor skips a gap, and a retry finds the rest.
func (a *Adapter) backfill(ctx context.Context, sink channels.Sink, bot string) error {
	cursors, err := sink.Cursors(ctx, cursorPrefix)
	if err != nil {
		return err
	}
	for i, p := range recentPositions(cursors) {
		if i > 0 && !backoff.Sleep(ctx, backfillEvery) {
			return ctx.Err()
		}
		if err := a.backfillChannel(ctx, sink, bot, p); err != nil {
			return fmt.Errorf("fetch the missed messages of Discord channel %s: %w", p.channel, err)
		}
	}
	return nil
}

func (a *Adapter) backfillChannel(ctx context.Context, sink channels.Sink, bot string, p position) error {
	missed, err := a.missed(ctx, p)
	if err == nil {
		var edited []message
		edited, err = a.edited(ctx, p)
		missed = append(edited, missed...)
	}
	if channels.Permanent(err) {
		a.env.Log.Info("skipped the missed messages of a Discord channel", "id", p.channel, "error", err)
		return nil
	}
	if err != nil {
		return err
	}
	if p.guild != "" && len(missed) > 0 { // the cursor's server can be wrong, and access depends on it
		info, err := a.channel(ctx, p.channel)
		if err != nil {
			return err
		}
		p.guild = cmp.Or(info.GuildID, p.guild)
	}
	var messages []channels.Message
	for _, m := range missed {
		m.GuildID = p.guild
		translate := a.translateMessage
		if snowflake(m.ID) <= p.last {
			translate = a.translateUpdate
		}
		out, err := translate(ctx, bot, &m)
		if err != nil {
			return err
		}
		if out != nil {
			messages = append(messages, *out)
		}
	}
	if len(messages) == 0 {
		return nil
	}
	return sink.Accept(ctx, messages, cursorsAfter(messages)...)
}

// edited returns the messages just before a position that were edited after it. Some edits may be known already.
func (a *Adapter) edited(ctx context.Context, p position) ([]message, error) {
	since := max(p.last, snowflakeAt(time.Now().Add(-maxMissedAge)))
	page, err := a.history(ctx, p.channel, "before", p.last+1)
	if channels.Permanent(err) { // the missed messages can still be delivered
		return nil, nil
	}
	return slices.DeleteFunc(page, func(m message) bool { return snowflake(m.ID) > p.last || snowflakeAt(m.Edited) <= since }), err
}

// missed returns the messages after a position, oldest first. If there are too many, it keeps the newest.
func (a *Adapter) missed(ctx context.Context, p position) ([]message, error) {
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
