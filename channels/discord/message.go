package discord

import (
	"cmp"
	"encoding/json"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/bwmarrin/discordgo"

	"magpie/channels"
)

// message is what Magpie reads of a Discord message. The library's type has no forwards
// or file titles, and fails to decode if it meets a kind of component that it does not know.
type message struct {
	ID          string                  `json:"id"`
	Type        discordgo.MessageType   `json:"type"`
	ChannelID   string                  `json:"channel_id"`
	GuildID     string                  `json:"guild_id"`
	WebhookID   string                  `json:"webhook_id"`
	Timestamp   time.Time               `json:"timestamp"`
	Edited      time.Time               `json:"edited_timestamp"`
	Flags       discordgo.MessageFlags  `json:"flags"`
	Author      user                    `json:"author"`
	Member      member                  `json:"member"`
	Content     string                  `json:"content"`
	Mentions    []user                  `json:"mentions"`
	Roles       []string                `json:"mention_roles"`
	Attachments []attachment            `json:"attachments"`
	Stickers    []struct{ Name string } `json:"sticker_items"`
	Poll        *poll                   `json:"poll"`
	Embeds      []embed                 `json:"embeds"`
	Components  json.RawMessage         `json:"components"`
	Reactions   []reaction              `json:"reactions"`
	Quoted      *message                `json:"referenced_message"`
	Snapshots   []snapshot              `json:"message_snapshots"`
}

type user struct {
	ID         string `json:"id"`
	Username   string `json:"username"`
	GlobalName string `json:"global_name"`
	Bot        bool   `json:"bot"`
	Member     member `json:"member"` // only in a mention
}

type member struct {
	Nick  string   `json:"nick"`
	Roles []string `json:"roles"` // nil in a message from the history
}

// snapshot is a forwarded message, which has no id or author.
type snapshot struct {
	Message message `json:"message"`
}

func (u user) name() string { return cmp.Or(u.Member.Nick, u.GlobalName, u.Username) }

func (m *message) authorName() string { return cmp.Or(m.Member.Nick, m.Author.name()) }

// A namer returns the name of a role or a channel that is mentioned, or "". It may be nil.
type namer func(kind, id string) string

const (
	roleMention    = "@&"
	channelMention = "#"
)

// markup matches code, which shows as it is typed, or else a mention, a time or a custom emoji.
var markup = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile("(?s)```.*?```|`[^`]+`|" + `<(@[!&]?|#|t:|a?:\w+:)(-?\d+)(?::\w)?>`)
})

// resolve replaces the ids in a text of the message with what a reader sees. The rest is Markdown already.
func (m *message) resolve(text string, name namer) string {
	return markup().ReplaceAllStringFunc(text, func(whole string) string {
		match := markup().FindStringSubmatch(whole)
		switch kind, id := match[1], match[2]; kind {
		case "":
		case "@", "@!":
			if i := slices.IndexFunc(m.Mentions, func(u user) bool { return u.ID == id }); i >= 0 {
				return "@" + m.Mentions[i].name()
			}
		case roleMention, channelMention:
			if name == nil {
				break
			}
			if known := name(kind, id); known != "" {
				return kind[:1] + known
			}
		case "t:":
			if unix, err := strconv.ParseInt(id, 10, 64); err == nil {
				return channels.Moment(unix)
			}
		default:
			return strings.TrimPrefix(kind, "a")
		}
		return whole
	})
}

// text is what the sender wrote or passed on, less the mentions of the given users and roles.
func (m *message) text(name namer, omit ...string) string {
	var pairs []string
	for _, id := range omit {
		if id == "" {
			continue
		}
		for _, mention := range []string{"<@" + id + ">", "<@!" + id + ">", "<@&" + id + ">"} {
			pairs = append(pairs, mention+" ", "", mention, "")
		}
	}
	lines := []string{strings.TrimSpace(m.resolve(strings.NewReplacer(pairs...).Replace(m.Content), name))}
	for _, sticker := range m.Stickers {
		lines = append(lines, channels.Tag("sticker", sticker.Name))
	}
	if m.Poll != nil {
		lines = append(lines, m.Poll.text())
	}
	for _, forwarded := range m.Snapshots {
		lines = append(lines, forwarded.Message.whole(name))
	}
	return channels.Lines(lines...)
}

// cards is what shows below the text.
func (m *message) cards(name namer) string {
	var lines []string
	for _, e := range m.Embeds {
		lines = append(lines, e.text())
	}
	var components []component
	_ = json.Unmarshal(m.Components, &components) // whatever is understood will do
	lines = appendComponents(lines, components)
	for _, file := range m.Attachments {
		if file.Alt != "" {
			lines = append(lines, channels.Tag("description of "+file.name(), file.Alt))
		}
	}
	return m.resolve(channels.Lines(lines...), name)
}

// whole is all that a reader sees of a message that is shown within another.
func (m *message) whole(name namer) string { return channels.Lines(m.text(name), m.cards(name)) }

type reaction struct {
	Emoji named `json:"emoji"`
	Count int   `json:"count"`
}

// reactions is "" if there are none.
func (m *message) reactions() string {
	var counts []string
	for _, r := range m.Reactions {
		counts = append(counts, r.Emoji.Name+" "+strconv.Itoa(r.Count))
	}
	if counts == nil {
		return ""
	}
	return channels.Tag("reactions", counts...)
}

// attachments includes those of a forwarded message.
func (m *message) attachments() []attachment {
	all := slices.Clone(m.Attachments)
	for i := range all {
		all[i].voice = m.Flags&discordgo.MessageFlagsIsVoiceMessage != 0
	}
	for _, forwarded := range m.Snapshots {
		all = append(all, forwarded.Message.attachments()...)
	}
	return all
}
