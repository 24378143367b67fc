package discord

import (
	"context"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/bwmarrin/discordgo"

	"magpie/channels"
	"magpie/channels/gateway"
	"magpie/store"
)

// translate finds what people said or pressed among the gateway's events.
func (a *Adapter) translate(ctx context.Context, bot string, events []gateway.Event) ([]channels.Message, error) {
	var messages []channels.Message
	for _, event := range events {
		var out *channels.Message
		var err error
		switch event.Type {
		case "MESSAGE_CREATE":
			if m := new(message); a.decode(event.Data, m) {
				out, err = a.translateMessage(ctx, bot, m)
			}
		case "MESSAGE_UPDATE":
			if m := new(message); a.decode(event.Data, m) {
				out, err = a.translateUpdate(ctx, bot, m)
			}
		case "CHANNEL_UPDATE", "THREAD_UPDATE", "GUILD_ROLE_UPDATE":
			a.invalidate(event.Data)
		case "INTERACTION_CREATE":
			if i := new(interaction); a.decode(event.Data, i) {
				out, err = a.translateInteraction(ctx, i)
			}
		}
		if err != nil {
			return nil, err
		}
		if out != nil {
			messages = append(messages, *out)
		}
	}
	return messages, nil
}

// decode reports whether data could be decoded. If not, the caller skips it, since a retry would fail too.
func (a *Adapter) decode(data json.RawMessage, into any) bool {
	err := json.Unmarshal(data, into)
	if err != nil {
		a.env.Log.Warn("skipped a Discord message that could not be read", "error", err)
	}
	return err == nil
}

// translateUpdate translates an edited message. A link preview, a pin or the end of
// a poll is reported as an update too, but does not change the time of the last edit.
func (a *Adapter) translateUpdate(ctx context.Context, bot string, m *message) (*channels.Message, error) {
	a.starters.Drop(m.ID) // a thread has the id of its first message
	out, err := a.translateMessage(ctx, bot, m)
	if out != nil {
		out.Edited, out.Passive = true, m.Edited.IsZero()
		out.Key = fmt.Sprintf("%s@%d/%x", m.ID, m.Edited.UnixMicro(), crc32.ChecksumIEEE([]byte(out.Text+"\n"+out.Cards)))
	}
	return out, err
}

// translateMessage translates a message, or returns nil if it holds nothing for this bot.
func (a *Adapter) translateMessage(ctx context.Context, bot string, m *message) (*channels.Message, error) {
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
	out, ok := m.translate(bot, role, a.namesIn(ctx, m.GuildID))
	if !ok {
		return nil, nil
	}
	if err := a.setChat(ctx, m, &out); err != nil {
		return nil, err
	}
	if out.Chat.Group && out.MayBeCommand() {
		out.Admin, out.Hidden = a.isAdmin(ctx, m), a.lacksContentIntent()
	}
	return &out, nil
}

// lacksContentIntent reports whether the session lacks the Message Content intent. A resumed session keeps its first intents.
func (a *Adapter) lacksContentIntent() bool {
	return discordgo.Intent(a.gateway.Intents())&discordgo.IntentMessageContent == 0
}

// byPerson is false for the messages of bots and webhooks, and for Discord's own notices.
func (m *message) byPerson() bool {
	return m.ID != "" && m.Author.ID != "" && !m.Author.Bot && m.WebhookID == "" &&
		(m.Type == discordgo.MessageTypeDefault || m.Type == discordgo.MessageTypeReply)
}

// translate converts everything but the address. Role is the bot's own role if the message mentions it.
// It returns false if the message holds nothing for this bot.
func (m *message) translate(bot, role string, name namer) (channels.Message, bool) {
	out := channels.Message{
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
		out.Within = []string{m.GuildID}
	}
	if m.Quoted != nil {
		quoted := m.Quoted.asQuoted(name)
		quoted.Text = channels.JoinLines(quoted.Text, m.Quoted.reactions())
		quoted.ByBot = m.Quoted.Author.ID == bot
		out.RepliesTo(quoted)
	}
	empty := out.Text == "" && len(out.Files) == 0
	forAnotherBot := strings.HasPrefix(out.Text, "/") && slices.ContainsFunc(m.Mentions, func(u user) bool { return u.Bot })
	return out, out.Addressed || !empty && !forAnotherBot
}

func (m *message) asQuoted(name namer) channels.Quoted {
	return channels.Quoted{Name: m.authorName(), Text: m.fullText(name), Files: m.files()}
}

// setChat sets the chat, and the thread's opening, of a translated message.
func (a *Adapter) setChat(ctx context.Context, m *message, out *channels.Message) error {
	if m.GuildID == "" {
		out.Chat = store.Address{Chat: m.Author.ID, Route: m.ChannelID}
		return nil
	}
	in, err := a.channel(ctx, m.ChannelID)
	if err != nil {
		return err
	}
	out.Chat = store.Address{Chat: m.ChannelID, Group: true}
	if !in.IsThread() {
		return nil
	}
	if isPrivateThread(in) {
		// A private thread is a chat of its own, since the channel's other readers must not see its files and reminders.
		// Access to it is still granted through the channel.
		out.Within = append(out.Within, in.ParentID)
	} else {
		out.Chat.Chat, out.Chat.Thread = in.ParentID, m.ChannelID
	}
	out.Opening = a.openingOf(ctx, m, in)
	return nil
}

// lookupTimeout bounds how long optional look-ups may delay a message.
const lookupTimeout = 2 * time.Second

func isPrivateThread(c *discordgo.Channel) bool {
	return c.Type == discordgo.ChannelTypeGuildPrivateThread
}

// channel describes a channel or a thread, or returns an empty one if the bot cannot see it.
// It asks Discord, since a resumed session is not told of the threads that exist.
func (a *Adapter) channel(ctx context.Context, id string) (*discordgo.Channel, error) {
	if info, known := a.channelsByID.Get(id); known {
		return info, nil
	}
	info := new(discordgo.Channel)
	err := a.api.get(ctx, channelPath(id), info)
	if channels.Permanent(err) {
		a.env.Log.Warn("could not look up a Discord channel", "id", id, "error", err)
		return info, nil
	}
	if err == nil {
		a.channelsByID.Put(id, info)
	}
	return info, err
}

// invalidate drops the channel or role that an event changes from the caches.
func (a *Adapter) invalidate(data json.RawMessage) {
	var changed struct {
		ID    string   `json:"id"`
		Guild string   `json:"guild_id"`
		Role  roleInfo `json:"role"`
	}
	if json.Unmarshal(data, &changed) == nil {
		a.channelsByID.Drop(changed.ID)
		a.roles.Drop(changed.Guild + "/" + changed.Role.ID)
	}
}

// openingOf returns the title and first message of a thread, as far as they can be fetched.
func (a *Adapter) openingOf(ctx context.Context, m *message, thread *discordgo.Channel) store.Opening {
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	var first channels.Quoted
	if m.ID != m.ChannelID && !isPrivateThread(thread) { // a private one starts empty
		first = a.starter(ctx, m, thread)
	}
	var tags []string
	if len(thread.AppliedTags) > 0 {
		forum, _ := a.channel(ctx, thread.ParentID)
		for _, tag := range forum.AvailableTags {
			if slices.Contains(thread.AppliedTags, tag.ID) {
				tags = append(tags, channels.Tag("tag", tag.Name))
			}
		}
	}
	return first.AsOpening(strings.Join(append([]string{thread.Name}, tags...), " "))
}

// starter fetches a thread's first message, which has the thread's id. It is in the parent channel or, in a forum, in the post itself.
func (a *Adapter) starter(ctx context.Context, m *message, thread *discordgo.Channel) channels.Quoted {
	starter, known := a.starters.Get(m.ChannelID)
	if known {
		return starter
	}
	cacheable := true // false after a temporary failure
	for _, channel := range []string{thread.ParentID, m.ChannelID} {
		var first message
		err := a.api.get(ctx, messagePath(channel, m.ChannelID), &first)
		if err == nil {
			starter, cacheable = first.asQuoted(a.namesIn(ctx, m.GuildID)), true
			break
		}
		cacheable = cacheable && channels.Permanent(err)
	}
	if cacheable {
		a.starters.Put(m.ChannelID, starter)
	}
	return starter
}

// namesIn returns a namer for one message in a server. It withholds the names
// of private threads and of other servers' channels, which the reader may not be allowed to see.
func (a *Adapter) namesIn(ctx context.Context, guild string) namer {
	if guild == "" {
		return nil
	}
	deadline, failed := time.Now().Add(lookupTimeout), false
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
		if channel.GuildID != guild || isPrivateThread(channel) {
			return ""
		}
		return channel.Name
	}
}

type roleInfo struct {
	ID   string `json:"id"`
	Name string `json:"name"`
	Tags struct {
		Bot string `json:"bot_id"` // set on the role that Discord creates for a bot
	} `json:"tags"`
}

// role returns the zero value if the server has no such role.
func (a *Adapter) role(ctx context.Context, guild, id string) (roleInfo, error) {
	key := func(id string) string { return guild + "/" + id }
	if role, known := a.roles.Get(key(id)); known {
		return role, nil
	}
	var roles []roleInfo
	if err := a.api.get(ctx, guildPath(guild)+"/roles", &roles); err != nil {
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
// bot's name, so people pick it by mistake. Other roles that the bot holds do not count.
func (a *Adapter) mentionedRole(ctx context.Context, bot string, m *message) (string, error) {
	for _, id := range m.Roles {
		role, err := a.role(ctx, m.GuildID, id)
		if err != nil && !channels.Permanent(err) {
			return "", err
		}
		if role.Tags.Bot == bot {
			return id, nil
		}
	}
	return "", nil
}

const (
	adminPermissions = discordgo.PermissionAdministrator | discordgo.PermissionManageServer | discordgo.PermissionManageChannels
	// serverTTL lets a burst of commands share a look-up, even a failed one.
	serverTTL = 10 * time.Second
)

// server holds what is needed to tell who manages a Discord server.
type server struct {
	id      string
	fetched time.Time

	Owner string           `json:"owner_id"`
	Roles []discordgo.Role `json:"roles"`
}

// isAdmin reports whether a message's author is known to manage its server.
func (a *Adapter) isAdmin(ctx context.Context, m *message) bool {
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	lookUp := func(path string, into any) bool {
		err := a.api.get(ctx, guildPath(m.GuildID)+path, into)
		if err != nil {
			a.env.Log.Warn("could not tell who manages a Discord server", "id", m.GuildID, "error", err)
		}
		return err == nil
	}
	if a.server.id != m.GuildID || time.Since(a.server.fetched) > serverTTL {
		a.server = server{id: m.GuildID, fetched: time.Now()}
		lookUp("", &a.server)
	}
	if a.server.Owner == m.Author.ID {
		return true
	}
	if a.server.Roles == nil { // the look-up failed
		return false
	}
	author := m.Member
	if author.Roles == nil && !lookUp("/members/"+url.PathEscape(m.Author.ID), &author) {
		return false
	}
	for _, role := range a.server.Roles {
		held := role.ID == m.GuildID || slices.Contains(author.Roles, role.ID) // @everyone has the server's id
		if held && role.Permissions&adminPermissions != 0 {
			return true
		}
	}
	return false
}
