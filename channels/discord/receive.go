package discord

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/bwmarrin/discordgo"

	"magpie/channels"
	"magpie/channels/gateway"
	"magpie/store"
)

// translate finds what people said or pressed among the gateway's events.
func (a *Adapter) translate(ctx context.Context, bot string, events []gateway.Event) ([]channels.Message, error) {
	var messages []channels.Message
	for _, event := range events {
		var heard *channels.Message
		var err error
		switch event.Type {
		case "MESSAGE_CREATE":
			if m := new(message); a.decode(event.Data, m) {
				heard, err = a.hear(ctx, bot, m)
			}
		case "MESSAGE_UPDATE":
			// A pin or a link's preview is an update too, but leaves the time of the last edit as it is.
			if m := new(message); a.decode(event.Data, m) && !m.Edited.IsZero() {
				heard, err = a.hear(ctx, bot, m)
				if heard != nil {
					heard.Edited, heard.Key = true, fmt.Sprint(m.ID, "@", m.Edited.UnixMicro())
				}
			}
		case "INTERACTION_CREATE":
			if i := new(interaction); a.decode(event.Data, i) {
				heard, err = a.hearInteraction(ctx, i)
			}
		}
		if err != nil {
			return nil, err
		}
		if heard != nil {
			messages = append(messages, *heard)
		}
	}
	return messages, nil
}

// decode reports whether data could be read. What cannot is skipped, as it never will be.
func (a *Adapter) decode(data json.RawMessage, into any) bool {
	err := json.Unmarshal(data, into)
	if err != nil {
		a.env.Log.Warn("skipped a Discord message that could not be read", "error", err)
	}
	return err == nil
}

// hear translates a message, or returns nil if it holds nothing for this bot.
func (a *Adapter) hear(ctx context.Context, bot string, m *message) (*channels.Message, error) {
	if !m.byPerson() {
		return nil, nil
	}
	role, err := a.mentionedRole(ctx, bot, m)
	if err != nil {
		return nil, err
	}
	heard, ok := m.heard(bot, role)
	if !ok {
		return nil, nil
	}
	if err := a.place(ctx, m, &heard); err != nil {
		return nil, err
	}
	if heard.Chat.Group && heard.MayBeCommand() {
		heard.Admin, heard.Hidden = a.isAdmin(ctx, m), a.talkIsHidden()
	}
	return &heard, nil
}

// talkIsHidden goes by the session, which may have been resumed from one that was refused the intent.
func (a *Adapter) talkIsHidden() bool {
	return discordgo.Intent(a.gateway.Intents())&discordgo.IntentMessageContent == 0
}

// byPerson is false for the messages of bots and webhooks, and for Discord's own notices.
func (m *message) byPerson() bool {
	return m.ID != "" && m.Author.ID != "" && !m.Author.Bot && m.WebhookID == "" &&
		(m.Type == discordgo.MessageTypeDefault || m.Type == discordgo.MessageTypeReply)
}

// heard translates all but the address. Role is the bot's own if the message mentions it.
// The result is false if there is nothing in the message for this bot.
func (m *message) heard(bot, role string) (channels.Message, bool) {
	heard := channels.Message{
		ID:        m.ID,
		Key:       m.ID, // unique across Discord
		Sender:    m.Author.ID,
		Name:      m.authorName(),
		At:        m.Timestamp,
		Addressed: m.GuildID == "" || role != "" || slices.ContainsFunc(m.Mentions, func(u user) bool { return u.ID == bot }),
		Text:      m.text(bot, role),
		Forwarded: len(m.Snapshots) > 0,
		Files:     m.files(),
	}
	if m.GuildID != "" {
		heard.Within = []string{m.GuildID}
	}
	if m.Quoted != nil {
		quoted := m.Quoted.asQuoted()
		quoted.ByBot = m.Quoted.Author.ID == bot
		heard.RepliesTo(quoted)
	}
	empty := heard.Text == "" && len(heard.Files) == 0
	forAnotherBot := strings.HasPrefix(heard.Text, "/") && slices.ContainsFunc(m.Mentions, func(u user) bool { return u.Bot })
	return heard, heard.Addressed || !empty && !forAnotherBot
}

func (m *message) asQuoted() channels.Quoted {
	return channels.Quoted{Name: m.authorName(), Text: m.text(), Files: m.files()}
}

// thread says where a channel lies if it is a thread, and is zero if it is none.
type thread struct {
	parent  string
	private bool
}

// place fills in where a message was written.
func (a *Adapter) place(ctx context.Context, m *message, heard *channels.Message) error {
	if m.GuildID == "" {
		heard.Chat = store.Address{Chat: m.Author.ID, Route: m.ChannelID}
		return nil
	}
	in, err := a.threadOf(ctx, m.ChannelID)
	if err != nil {
		return err
	}
	heard.Chat = store.Address{Chat: m.ChannelID, Group: true}
	if in.private {
		// It takes its access from its channel, whose other readers must not see its files and reminders.
		heard.Within = append(heard.Within, in.parent)
	} else if in.parent != "" {
		heard.Chat.Chat, heard.Chat.Thread = in.parent, m.ChannelID
	}
	return nil
}

// threadOf asks Discord about a channel, since a resumed session is not told of the threads that exist.
func (a *Adapter) threadOf(ctx context.Context, id string) (thread, error) {
	found, known := a.threads.get(id)
	if known {
		return found, nil
	}
	var channel discordgo.Channel
	err := a.api.call(ctx, http.MethodGet, channelPath(id), nil, &channel)
	if channels.Final(err) {
		a.env.Log.Warn("could not tell whether a Discord channel is a thread", "id", id, "error", err)
		return found, nil
	}
	if err != nil {
		return found, err
	}
	if channel.IsThread() { // any other channel's parent is a category
		found = thread{channel.ParentID, channel.Type == discordgo.ChannelTypeGuildPrivateThread}
	}
	a.threads.put(id, found)
	return found, nil
}

// mentionedRole returns the bot's own role if the message mentions it. That role has the
// bot's name, so people pick it by mistake; a role that the bot merely holds does not count.
func (a *Adapter) mentionedRole(ctx context.Context, bot string, m *message) (string, error) {
	for _, role := range m.Roles {
		if _, known := a.roleBots.get(role); !known {
			if err := a.learnRoles(ctx, m.GuildID); err != nil && !channels.Final(err) {
				return "", err
			}
		}
		if owner, _ := a.roleBots.get(role); owner == bot {
			return role, nil
		}
	}
	return "", nil
}

func (a *Adapter) learnRoles(ctx context.Context, guild string) error {
	var roles []struct {
		ID   string `json:"id"`
		Tags struct {
			Bot string `json:"bot_id"`
		} `json:"tags"`
	}
	if err := a.api.call(ctx, http.MethodGet, guildPath(guild)+"/roles", nil, &roles); err != nil {
		return err
	}
	for _, role := range roles {
		a.roleBots.put(role.ID, role.Tags.Bot)
	}
	return nil
}
