package discord

import (
	"context"
	"encoding/json"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/bwmarrin/discordgo"

	"magpie/channels"
	"magpie/store"
)

// detailTimeout bounds how long look-ups that a message can do without hold it up.
const detailTimeout = 2 * time.Second

// channelInfo describes a channel or a thread. It is zero for one that the bot cannot see.
type channelInfo struct {
	Type    discordgo.ChannelType `json:"type"`
	Name    string                `json:"name"`
	Guild   string                `json:"guild_id"`
	Parent  string                `json:"parent_id"` // a thread's channel, or a channel's category
	Applied []string              `json:"applied_tags"`
	Tags    []struct {
		ID   string `json:"id"`
		Name string `json:"name"`
	} `json:"available_tags"`
}

func (c channelInfo) isThread() bool  { return (&discordgo.Channel{Type: c.Type}).IsThread() }
func (c channelInfo) isPrivate() bool { return c.Type == discordgo.ChannelTypeGuildPrivateThread }

// channel asks Discord, since a resumed session is not told of the threads that exist.
func (a *Adapter) channel(ctx context.Context, id string) (channelInfo, error) {
	info, known := a.places.Get(id)
	if known {
		return info, nil
	}
	err := a.api.call(ctx, http.MethodGet, channelPath(id), nil, &info)
	if channels.Final(err) {
		a.env.Log.Warn("could not look up a Discord channel", "id", id, "error", err)
		return channelInfo{}, nil
	}
	if err == nil {
		a.places.Put(id, info)
	}
	return info, err
}

// forget drops what is known of the channel or the role that an event changes.
func (a *Adapter) forget(data json.RawMessage) {
	var changed struct {
		ID    string   `json:"id"`
		Guild string   `json:"guild_id"`
		Role  roleInfo `json:"role"`
	}
	if json.Unmarshal(data, &changed) == nil {
		a.places.Delete(changed.ID)
		a.roles.Delete(changed.Guild + "/" + changed.Role.ID)
	}
}

// openingOf returns what a message's thread starts with, as far as that can be had.
func (a *Adapter) openingOf(ctx context.Context, m *message, thread channelInfo) store.Opening {
	ctx, cancel := context.WithTimeout(ctx, detailTimeout)
	defer cancel()
	var first channels.Quoted
	if m.ID != m.ChannelID && !thread.isPrivate() { // a private one starts empty
		first = a.starter(ctx, m, thread)
	}
	var tags []string
	if len(thread.Applied) > 0 {
		forum, _ := a.channel(ctx, thread.Parent)
		for _, tag := range forum.Tags {
			if slices.Contains(thread.Applied, tag.ID) {
				tags = append(tags, channels.Tag("tag", tag.Name))
			}
		}
	}
	return first.Opens(strings.Join(append([]string{thread.Name}, tags...), " "))
}

// starter fetches the message that has a thread's id. It lies in the parent channel, or in a forum's post itself.
func (a *Adapter) starter(ctx context.Context, m *message, thread channelInfo) channels.Quoted {
	starter, known := a.starters.Get(m.ChannelID)
	if known {
		return starter
	}
	absent := true
	for _, channel := range []string{thread.Parent, m.ChannelID} {
		var first message
		err := a.api.call(ctx, http.MethodGet, messagePath(channel, m.ChannelID), nil, &first)
		if err == nil {
			starter = first.asQuoted(a.namesIn(ctx, m.GuildID))
			a.starters.Put(m.ChannelID, starter)
			return starter
		}
		absent = absent && channels.Final(err)
	}
	if absent {
		a.starters.Put(m.ChannelID, starter)
	}
	return starter
}

// namesIn names the roles and channels of a server for one message. It keeps back
// the names of private threads and of other servers' channels, which the reader may not see.
func (a *Adapter) namesIn(ctx context.Context, guild string) namer {
	if guild == "" {
		return nil
	}
	deadline, failed := time.Now().Add(detailTimeout), false
	return func(kind, id string) string {
		if failed { // Discord blocks a bot that is refused too often
			return ""
		}
		ctx, cancel := context.WithDeadline(ctx, deadline)
		defer cancel()
		if kind == roleMention {
			role, err := a.role(ctx, guild, id)
			failed = err != nil
			return role.Name
		}
		channel, _ := a.channel(ctx, id)
		failed = channel.Name == ""
		if channel.Guild != guild || channel.isPrivate() {
			return ""
		}
		return channel.Name
	}
}

type roleInfo struct {
	ID   string `json:"id"`
	Name string `json:"name"`
	Tags struct {
		Bot string `json:"bot_id"` // whose own role it is
	} `json:"tags"`
}

// role is zero if the server has none of that id.
func (a *Adapter) role(ctx context.Context, guild, id string) (roleInfo, error) {
	key := func(id string) string { return guild + "/" + id }
	if role, known := a.roles.Get(key(id)); known {
		return role, nil
	}
	var roles []roleInfo
	if err := a.api.call(ctx, http.MethodGet, guildPath(guild)+"/roles", nil, &roles); err != nil {
		return roleInfo{}, err
	}
	var found roleInfo
	for _, role := range roles {
		a.roles.Put(key(role.ID), role)
		if role.ID == id {
			found = role
		}
	}
	a.roles.Put(key(id), found)
	return found, nil
}

// mentionedRole returns the bot's own role if the message mentions it. That role has the
// bot's name, so people pick it by mistake; a role that the bot merely holds does not count.
func (a *Adapter) mentionedRole(ctx context.Context, bot string, m *message) (string, error) {
	for _, id := range m.Roles {
		role, err := a.role(ctx, m.GuildID, id)
		if err != nil && !channels.Final(err) {
			return "", err
		}
		if role.Tags.Bot == bot {
			return id, nil
		}
	}
	return "", nil
}
