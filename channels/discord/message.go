package discord

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/bwmarrin/discordgo"

	"magpie/channels"
	"magpie/internal/lazyregexp"
	"magpie/store"
)

// message is what Magpie reads of a Discord message. The library's type has no forwards
// or file titles, and fails to decode a kind of component that it does not know.
type message struct {
	ID          string                      `json:"id"`
	Type        discordgo.MessageType       `json:"type"`
	ChannelID   string                      `json:"channel_id"`
	GuildID     string                      `json:"guild_id"`
	WebhookID   string                      `json:"webhook_id"`
	Timestamp   time.Time                   `json:"timestamp"`
	Edited      time.Time                   `json:"edited_timestamp"`
	Flags       discordgo.MessageFlags      `json:"flags"`
	Author      user                        `json:"author"`
	Member      member                      `json:"member"`
	Content     string                      `json:"content"`
	Mentions    []user                      `json:"mentions"`
	Roles       []string                    `json:"mention_roles"`
	Attachments []attachment                `json:"attachments"`
	Stickers    []struct{ Name string }     `json:"sticker_items"`
	Poll        *poll                       `json:"poll"`
	Embeds      []embed                     `json:"embeds"`
	Components  json.RawMessage             `json:"components"`
	Reactions   []reaction                  `json:"reactions"`
	Quoted      *message                    `json:"referenced_message"`
	Snapshots   []struct{ Message message } `json:"message_snapshots"` // forwards, without id or author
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

func (u user) name() string { return cmp.Or(u.Member.Nick, u.GlobalName, u.Username) }

func (m *message) authorName() string { return cmp.Or(m.Member.Nick, m.Author.name()) }

// A namer returns the name of a role or a channel that is mentioned, or "". It may be nil.
type namer func(kind, id string) string

const (
	roleMention    = "@&"
	channelMention = "#"
)

// markup matches a mention, a timestamp or a custom emoji. It also matches code, so that those within it are left alone.
var markup = lazyregexp.New("(?s)```.*?```|`[^`]+`|" + `<(@[!&]?|#|t:|a?:\w+:)(-?\d+)(?::\w)?>`)

// resolve replaces the ids in a text of the message with what a reader sees. The rest is Markdown already.
func (m *message) resolve(text string, name namer) string {
	return markup().ReplaceAllStringFunc(text, func(found string) string {
		match := markup().FindStringSubmatch(found)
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
				return channels.FormatTime(unix)
			}
		default:
			return strings.TrimPrefix(kind, "a")
		}
		return found
	})
}

// text is what the sender wrote or forwarded, without the mentions of the given users and roles.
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
		lines = append(lines, forwarded.Message.fullText(name))
	}
	return channels.JoinLines(lines...)
}

// cards describes the embeds, components and alt texts below the text.
func (m *message) cards(name namer) string {
	var lines []string
	for _, e := range m.Embeds {
		lines = append(lines, e.text())
	}
	var components []component
	_ = json.Unmarshal(m.Components, &components) // components that cannot be decoded are left out
	lines = appendComponents(lines, components)
	for _, file := range m.Attachments {
		if file.Alt != "" {
			lines = append(lines, channels.Tag("description of "+file.name(), file.Alt))
		}
	}
	return m.resolve(channels.JoinLines(lines...), name)
}

// fullText is the text and the cards, for a message that is quoted or forwarded.
func (m *message) fullText(name namer) string { return channels.JoinLines(m.text(name), m.cards(name)) }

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

// named is any object with a name, a URL or both.
type named struct {
	Name string `json:"name"`
	URL  string `json:"url"`
}

// labelled returns "label: value", or "" if the value is empty.
func labelled(label, value string) string {
	if value == "" {
		return ""
	}
	return label + ": " + value
}

// embed is a bot's card or a link's preview.
type embed struct {
	Provider    named                          `json:"provider"`
	Author      named                          `json:"author"`
	Title       string                         `json:"title"`
	URL         string                         `json:"url"`
	Description string                         `json:"description"`
	Fields      []struct{ Name, Value string } `json:"fields"`
	Image       named                          `json:"image"`
	Thumbnail   named                          `json:"thumbnail"`
	Video       named                          `json:"video"`
	Footer      discordgo.MessageEmbedFooter   `json:"footer"`
	Timestamp   string                         `json:"timestamp"`
	Color       int                            `json:"color"` // often the only sign of success or failure
}

func (e embed) text() string {
	details := []string{
		labelled("site", e.Provider.Name), labelled("author", channels.Link(e.Author.Name, e.Author.URL)),
		channels.Link(e.Title, e.URL), e.Description,
	}
	for _, field := range e.Fields {
		details = append(details, field.Name+": "+field.Value)
	}
	details = append(details, labelled("image", e.Image.URL), labelled("thumbnail", e.Thumbnail.URL), labelled("video", e.Video.URL),
		labelled("footer", e.Footer.Text), labelled("time", e.Timestamp))
	if e.Color != 0 {
		details = append(details, fmt.Sprintf("colour: #%06x", e.Color))
	}
	return channels.Tag("card", details...)
}

// component is a layout element, a text or a control, or an option or a picture within one.
// All kinds keep their content in the same few fields, so future kinds are decoded too.
type component struct {
	Content     string      `json:"content"`
	Emoji       named       `json:"emoji"`
	Label       string      `json:"label"`
	Placeholder string      `json:"placeholder"`
	Description string      `json:"description"`
	URL         string      `json:"url"`
	Name        string      `json:"name"` // a file's
	File        named       `json:"file"`
	Media       named       `json:"media"`
	Disabled    bool        `json:"disabled"`
	Default     bool        `json:"default"`
	Options     []component `json:"options"`
	Items       []component `json:"items"`
	Components  []component `json:"components"`
	Accessory   *component  `json:"accessory"`
}

// label is what a control or an option says.
func (c component) label() string {
	label := channels.Link(channels.Link(strings.TrimSpace(c.Emoji.Name+" "+c.Label+c.Placeholder), c.Description), c.URL)
	switch {
	case c.Disabled:
		return label + " (disabled)"
	case c.Default:
		return label + " (selected)"
	}
	return label
}

func (c component) text() string {
	switch {
	case c.Media.URL != "":
		return channels.Tag("media", c.Description, c.Media.URL)
	case c.File.URL != "":
		return channels.Tag("file", cmp.Or(c.Name, c.File.URL))
	case c.Options != nil || c.Placeholder != "":
		choices := []string{c.label()}
		for _, option := range c.Options {
			choices = append(choices, option.label())
		}
		return channels.Tag("menu", choices...)
	case c.label() != "":
		return channels.Tag("button", c.label())
	}
	return c.Content
}

func appendComponents(lines []string, components []component) []string {
	for _, c := range components {
		lines = appendComponents(appendComponents(append(lines, c.text()), c.Components), c.Items)
		if c.Accessory != nil {
			lines = append(lines, c.Accessory.text())
		}
	}
	return lines
}

type poll struct {
	Question struct{ Text string } `json:"question"`
	Answers  []struct {
		ID    int `json:"answer_id"`
		Media struct {
			Text  string
			Emoji named
		} `json:"poll_media"`
	} `json:"answers"`
	Several bool `json:"allow_multiselect"`
	Results struct {
		Final  bool                      `json:"is_finalized"`
		Counts []struct{ ID, Count int } `json:"answer_counts"`
	} `json:"results"`
}

func (p *poll) text() string {
	votes := map[int]int{}
	for _, counted := range p.Results.Counts {
		votes[counted.ID] = counted.Count
	}
	details := []string{p.Question.Text}
	for _, answer := range p.Answers {
		text := strings.TrimSpace(answer.Media.Emoji.Name + " " + answer.Media.Text)
		if n := votes[answer.ID]; n > 0 {
			text += fmt.Sprintf(" (votes: %d)", n)
		}
		details = append(details, text)
	}
	if p.Several {
		details = append(details, "(several answers allowed)")
	}
	if p.Results.Final {
		details = append(details, "(closed)")
	}
	return channels.Tag("poll", details...)
}

// attachment is a message's file. Discord strips Filename down to safe ASCII characters.
// If that changes it, Title holds the original name without its extension.
type attachment struct {
	ID       string `json:"id"`
	Filename string `json:"filename"`
	Title    string `json:"title,omitempty"`
	Alt      string `json:"description,omitempty"`
	Size     int64  `json:"size,omitempty"`
	URL      string `json:"url,omitempty"`
	voice    bool
}

func (f attachment) name() string {
	if f.Title == "" {
		return f.Filename
	}
	extension := path.Ext(f.Filename)
	return strings.TrimSuffix(f.Title, extension) + extension
}

// upload describes the one file of an outgoing message.
func upload(content *channels.File) attachment {
	name := content.HeaderName()
	file := attachment{ID: "0", Filename: name}
	if strings.ContainsFunc(name, isStripped) {
		file.Title = strings.TrimSuffix(name, path.Ext(name))
	}
	return file
}

func isStripped(r rune) bool {
	return r > unicode.MaxASCII || !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("._-", r)
}

// files includes those of a forwarded message. Each has the Ref "channel message attachment link".
func (m *message) files() (files []store.Attachment) {
	for _, file := range m.attachments() {
		ref := strings.Join([]string{m.ChannelID, m.ID, file.ID, file.URL}, " ")
		files = append(files, store.Attachment{Name: file.name(), Size: file.Size, Ref: ref, Voice: file.voice})
	}
	return files
}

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

// Open downloads an attachment. Links expire, so a refused one is renewed from its message.
func (a *Adapter) Open(ctx context.Context, file store.Attachment) (io.ReadCloser, error) {
	ref := strings.SplitN(file.Ref, " ", 4)
	if len(ref) != 4 {
		return nil, channels.Fail(channels.Refused, "the file did not come from Discord")
	}
	channel, messageID, id, link := ref[0], ref[1], ref[2], ref[3]
	content, err := a.env.Download(ctx, link)
	if !channels.Permanent(err) {
		return content, err
	}
	var m message
	err = a.api.get(ctx, messagePath(channel, messageID), &m)
	if err != nil && !channels.Permanent(err) {
		return nil, err
	}
	for _, renewed := range m.attachments() {
		if renewed.ID == id {
			return a.env.Download(ctx, renewed.URL)
		}
	}
	return nil, channels.Fail(channels.Refused, "the file was deleted, or its link has expired and the bot may not read the chat's history")
}
