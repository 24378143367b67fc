package discord

import (
	"cmp"
	"encoding/json"
	"regexp"
	"slices"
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

type poll struct {
	Question struct{ Text string } `json:"question"`
	Answers  []struct {
		Media struct{ Text string } `json:"poll_media"`
	} `json:"answers"`
}

type embed struct {
	Title       string `json:"title"`
	Description string `json:"description"`
}

// snapshot is a forwarded message, which has no id or author.
type snapshot struct {
	Message message `json:"message"`
}

type component struct {
	Content    string      `json:"content"`
	Components []component `json:"components"`
}

var customEmoji = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`<a?(:\w+:)\d+>`) })

func (p *poll) text() string {
	words := []string{p.Question.Text}
	for _, answer := range p.Answers {
		words = append(words, answer.Media.Text)
	}
	return channels.Tag("poll", words...)
}

func (u user) name() string { return cmp.Or(u.Member.Nick, u.GlobalName, u.Username) }

func (m *message) authorName() string { return cmp.Or(m.Member.Nick, m.Author.name()) }

// text is what a reader of the message sees, less the mentions of the given users and roles.
func (m *message) text(omit ...string) string {
	var pairs []string
	for _, id := range omit {
		if id == "" {
			continue
		}
		for _, mention := range []string{"<@" + id + ">", "<@!" + id + ">", "<@&" + id + ">"} {
			pairs = append(pairs, mention+" ", "", mention, "")
		}
	}
	for _, u := range m.Mentions {
		pairs = append(pairs, "<@"+u.ID+">", "@"+u.name(), "<@!"+u.ID+">", "@"+u.name())
	}
	content := customEmoji().ReplaceAllString(m.Content, "$1")
	lines := []string{strings.TrimSpace(strings.NewReplacer(pairs...).Replace(content))}
	if m.Content == "" { // beside text, embeds are mostly previews of its links
		for _, e := range m.Embeds {
			lines = append(lines, e.Title, e.Description)
		}
	}
	var components []component
	_ = json.Unmarshal(m.Components, &components) // whatever is understood will do
	lines = appendComponents(lines, components)
	for _, sticker := range m.Stickers {
		lines = append(lines, channels.Tag("sticker", sticker.Name))
	}
	if m.Poll != nil {
		lines = append(lines, m.Poll.text())
	}
	for _, forwarded := range m.Snapshots {
		lines = append(lines, forwarded.Message.text())
	}
	return strings.Join(slices.DeleteFunc(lines, func(line string) bool { return line == "" }), "\n")
}

func appendComponents(lines []string, components []component) []string {
	for _, c := range components {
		lines = appendComponents(append(lines, c.Content), c.Components)
	}
	return lines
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
