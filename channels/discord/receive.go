package discord

import (
	"context"
	"encoding/json"
	"fmt"
	"hash/crc32"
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
			if m := new(message); a.decode(event.Data, m) {
				heard, err = a.hearUpdate(ctx, bot, m)
			}
		case "CHANNEL_UPDATE", "THREAD_UPDATE", "GUILD_ROLE_UPDATE":
			a.forget(event.Data)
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

// hearUpdate translates a message's new version. A link's preview, a pin
// or a poll's end is an update too, but leaves the time of the last edit as it is.
func (a *Adapter) hearUpdate(ctx context.Context, bot string, m *message) (*channels.Message, error) {
	a.starters.Delete(m.ID) // a thread has the id of its first message
	heard, err := a.hear(ctx, bot, m)
	if heard != nil {
		heard.Edited, heard.Passive = true, m.Edited.IsZero()
		heard.Key = fmt.Sprintf("%s@%d/%x", m.ID, m.Edited.UnixMicro(), crc32.ChecksumIEEE([]byte(heard.Text+"\n"+heard.Cards)))
	}
	return heard, err
}

// hear translates a message, or returns nil if it holds nothing for this bot.
func (a *Adapter) hear(ctx context.Context, bot string, m *message) (*channels.Message, error) {
	if m.Type == discordgo.MessageTypeThreadStarterMessage && m.Quoted != nil {
		a.starters.Put(m.ChannelID, m.Quoted.asQuoted(a.namesIn(ctx, m.GuildID)))
	}
	if !m.byPerson() {
		return nil, nil
	}
	role, err := a.mentionedRole(ctx, bot, m)
	if err != nil {
		return nil, err
	}
	heard, ok := m.heard(bot, role, a.namesIn(ctx, m.GuildID))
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
func (m *message) heard(bot, role string, name namer) (channels.Message, bool) {
	heard := channels.Message{
		ID:        m.ID,
		Key:       m.ID, // unique across Discord
		Sender:    m.Author.ID,
		Name:      m.authorName(),
		At:        m.Timestamp,
		Addressed: m.GuildID == "" || role != "" || slices.ContainsFunc(m.Mentions, func(u user) bool { return u.ID == bot }),
		Text:      m.text(name, bot, role),
		Cards:     m.cards(name),
		Forwarded: len(m.Snapshots) > 0,
		Files:     m.files(),
	}
	if m.GuildID != "" {
		heard.Within = []string{m.GuildID}
	}
	if m.Quoted != nil {
		quoted := m.Quoted.asQuoted(name)
		quoted.Text = channels.Lines(quoted.Text, m.Quoted.reactions())
		quoted.ByBot = m.Quoted.Author.ID == bot
		heard.RepliesTo(quoted)
	}
	empty := heard.Text == "" && len(heard.Files) == 0
	forAnotherBot := strings.HasPrefix(heard.Text, "/") && slices.ContainsFunc(m.Mentions, func(u user) bool { return u.Bot })
	return heard, heard.Addressed || !empty && !forAnotherBot
}

func (m *message) asQuoted(name namer) channels.Quoted {
	return channels.Quoted{Name: m.authorName(), Text: m.whole(name), Files: m.files()}
}

// place fills in where a message was written.
func (a *Adapter) place(ctx context.Context, m *message, heard *channels.Message) error {
	if m.GuildID == "" {
		heard.Chat = store.Address{Chat: m.Author.ID, Route: m.ChannelID}
		return nil
	}
	in, err := a.channel(ctx, m.ChannelID)
	if err != nil {
		return err
	}
	heard.Chat = store.Address{Chat: m.ChannelID, Group: true}
	if !in.isThread() {
		return nil
	}
	if in.isPrivate() {
		// It takes its access from its channel, whose other readers must not see its files and reminders.
		heard.Within = append(heard.Within, in.Parent)
	} else {
		heard.Chat.Chat, heard.Chat.Thread = in.Parent, m.ChannelID
	}
	heard.Opening = a.openingOf(ctx, m, in)
	return nil
}
