package qq

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"errors"
	"net/url"
	"slices"
	"strings"
	"time"

	"magpie/channels"
	"magpie/channels/gateway"
	"magpie/channels/qqtext"
	"magpie/channels/render"
	"magpie/internal/lazyregexp"
	"magpie/store"
)

// The values of message_type that change how a message is read.
const (
	cardMessage    = 3
	historyMessage = 102 // a forwarded chat history
	quotingMessage = 103
)

// The roles that manage a whole guild. Role 5 manages some of its channels, and no event says which.
const (
	guildAdmin = "2"
	guildOwner = "4"
)

// bot is the account whose events are read.
type bot struct {
	appID string
	user  user // with the id that it has in guilds
}

// translated is a translated event: a message, a chat that accepts messages again, or nothing.
type translated struct {
	message   *channels.Message
	reachable *store.Address
	press     string // the id by which to acknowledge a button's press
	quoted    string // the path of the message that one in a guild replies to
}

type user struct {
	ID           string `json:"id"`
	UserOpenID   string `json:"user_openid"`
	MemberOpenID string `json:"member_openid"`
	Name         string `json:"username"`
	Nickname     string `json:"member_nickname"` // in this group
	Role         string `json:"member_role"`
	Bot          bool   `json:"bot"`
	You          bool   `json:"is_you"`
}

func (u user) shownName() string { return cmp.Or(u.Nickname, u.Name) }

// element is what a message has in common with one that it quotes.
type element struct {
	Author      user            `json:"author"`
	Content     string          `json:"content"`
	Attachments []attachment    `json:"attachments"`
	Type        number          `json:"message_type"`
	Card        json.RawMessage `json:"ark_data"`
	Elements    []element       `json:"msg_elements"`
	// A guild has cards of two other kinds.
	Embeds   []json.RawMessage `json:"embeds"`
	Template json.RawMessage   `json:"ark"`
}

type incoming struct {
	element
	ID        string          `json:"id"`
	Timestamp json.RawMessage `json:"timestamp"`
	Group     string          `json:"group_openid"`
	Guild     string          `json:"guild_id"`
	Channel   string          `json:"channel_id"`
	Mentions  []user          `json:"mentions"`
	Reference struct {
		ID string `json:"message_id"`
	} `json:"message_reference"`
	Member struct {
		Nick  string   `json:"nick"`
		Roles []string `json:"roles"`
	} `json:"member"`
}

// translate reads an event from the gateway or the webhook. One that is of no interest gives the zero value.
func (b bot) translate(event gateway.Event) (translated, error) {
	switch event.Type {
	case "C2C_MESSAGE_CREATE", "GROUP_AT_MESSAGE_CREATE", "GROUP_MESSAGE_CREATE",
		"AT_MESSAGE_CREATE", "MESSAGE_CREATE", "DIRECT_MESSAGE_CREATE":
		var in incoming
		if err := json.Unmarshal(event.Data, &in); err != nil {
			return translated{}, err
		}
		return b.read(event.Type, in)
	case "INTERACTION_CREATE":
		return b.readInteraction(event)
	case "C2C_MSG_RECEIVE", "GROUP_MSG_RECEIVE":
		var in struct {
			User  string `json:"openid"`
			Group string `json:"group_openid"`
		}
		if err := json.Unmarshal(event.Data, &in); err != nil {
			return translated{}, err
		}
		return reachable(in.User, in.Group)
	}
	return translated{}, nil
}

func reachable(user, group string) (translated, error) {
	if user+group == "" {
		return translated{}, errors.New("it names no chat")
	}
	return translated{reachable: &store.Address{Chat: cmp.Or(group, user), Group: group != ""}}, nil
}

func (b bot) read(kind string, in incoming) (translated, error) {
	if in.Author.Bot || b.is(in.Author) {
		return translated{}, nil
	}
	m := in.envelope(kind)
	if m.ID == "" || m.Sender == "" || m.Chat.Chat == "" || m.Chat.Route == directRoute {
		return translated{}, errors.New("it lacks the id of the message, the sender or the chat")
	}
	m.Key = b.appID + ":" + in.ID
	var quoted []element
	if in.Type == quotingMessage {
		quoted, in.Elements = in.Elements, nil
	}
	m.Text, m.Cards = in.textAndCards()
	m.Text, m.Files = b.withNames(m.Text, in, ""), append(in.files(), filesIn(in.Elements)...)
	m.Addressed = m.Addressed || slices.ContainsFunc(in.Mentions, b.is)
	if !m.Addressed && strings.HasPrefix(m.Text, "/") && slices.ContainsFunc(in.Mentions, func(u user) bool { return u.Bot }) {
		return translated{}, nil // a command for another bot
	}
	b.quote(&m, in, quoted)
	if in.Guild != "" && in.Reference.ID != "" {
		return translated{message: &m, quoted: "/channels/" + url.PathEscape(in.Channel) + "/messages/" + url.PathEscape(in.Reference.ID)}, nil
	}
	return translated{message: &m}, nil
}

// quote records the messages that m replies to. In gives the names of the people whom they mention.
func (b bot) quote(m *channels.Message, in incoming, quoted []element) {
	if len(quoted) == 0 {
		return
	}
	first := quoted[0]
	q := channels.Quoted{Name: first.Author.shownName(), Text: first.nestedText(), Files: first.files(), ByBot: b.wrote(first)}
	within := first.Elements
	if len(quoted) > 1 {
		q.Name, q.Text, q.Files, within = "", transcript(quoted), nil, quoted
	}
	q.Text = b.withNames(q.Text, in, "@"+b.user.Name)
	if m.RepliesTo(q); m.Addressed {
		m.Files = append(m.Files, filesIn(within)...)
	}
}

// envelope returns a message's sender, chat and time, and whether the type of event alone addresses the bot.
func (in incoming) envelope(kind string) channels.Message {
	m := channels.Message{
		ID: in.ID, Sender: in.Author.ID, Name: cmp.Or(in.Member.Nick, in.Author.shownName()),
		Addressed: kind != "GROUP_MESSAGE_CREATE" && kind != "MESSAGE_CREATE",
		Forwarded: in.Type == historyMessage,
		At:        timeOf(in.Timestamp),
		// Where the bot may read everything, a mention comes as any other message does.
		Hidden: kind == "GROUP_AT_MESSAGE_CREATE" || kind == "AT_MESSAGE_CREATE",
	}
	switch kind {
	case "C2C_MESSAGE_CREATE":
		m.Sender = cmp.Or(in.Author.UserOpenID, in.Author.ID)
		m.Chat = store.Address{Chat: m.Sender}
	case "GROUP_AT_MESSAGE_CREATE", "GROUP_MESSAGE_CREATE":
		m.Sender = cmp.Or(in.Author.MemberOpenID, in.Author.ID)
		m.Chat = store.Address{Chat: in.Group, Group: true}
		m.Admin = in.Author.Role == "owner" || in.Author.Role == "admin"
	case "DIRECT_MESSAGE_CREATE":
		m.Chat = store.Address{Chat: m.Sender, Route: directRoute + in.Guild}
	default:
		m.Chat = store.Address{Chat: in.Channel, Group: true, Route: channelRoute}
		m.Within = []string{in.Guild}
		m.Admin = slices.Contains(in.Member.Roles, guildOwner) || slices.Contains(in.Member.Roles, guildAdmin)
	}
	return m
}

// timeOf reads a timestamp. One that is missing or odd stands for now.
func timeOf(stamp json.RawMessage) time.Time {
	var at time.Time
	if at.UnmarshalJSON(stamp) != nil || at.IsZero() {
		return time.Now()
	}
	return at
}

func (b bot) is(u user) bool { return u.You || u.ID != "" && u.ID == b.user.ID }

// wrote reports whether a quoted message is the bot's. In a group the bot has an openid
// that the API does not reveal, so there any bot with the same name counts.
func (b bot) wrote(quoted element) bool {
	author := quoted.Author
	return b.is(author) || author.Bot && author.Name != "" && author.Name == b.user.Name
}

// withNames replaces the mention tags in a text with the names that in gives, and those of the bot with self.
func (b bot) withNames(text string, in incoming, self string) string {
	tags := []string{"<@all>", "@all"}
	for _, u := range slices.Concat([]user{b.user}, in.Mentions, []user{in.Author}) {
		for _, id := range []string{u.ID, u.MemberOpenID} {
			if id == "" {
				continue
			}
			shown := "@" + cmp.Or(u.shownName(), id)
			if b.is(u) {
				shown = self
			}
			tags = append(tags, "<@"+id+">", shown, "<@!"+id+">", shown)
		}
	}
	text = strings.TrimSpace(strings.NewReplacer(tags...).Replace(text))
	if in.Guild != "" {
		return unescapeGuild(text)
	}
	return text
}

const (
	maxSticker = 40     // characters of its name
	maxHistory = 16_000 // characters
)

// textAndCards returns an element's text, including the messages within it, and its cards.
func (e element) textAndCards() (text, cards string) {
	text = strings.TrimSpace(describeFaces(e.Content))
	switch within := transcript(e.Elements); {
	case e.Type == historyMessage:
		if within != "" && e.Elements[0].Content != "" && strings.Contains(e.Content, e.Elements[0].Content) {
			text = "" // it repeats the transcript
		}
		text = channels.JoinLines("[chat history]", within, render.Clip(text, maxHistory))
	case e.Type == cardMessage || present(e.Card):
		text, cards = "", channels.JoinLines(qqtext.Card(e.Card), text) // which is QQ's summary of the card
	case within == "":
	case e.Type == quotingMessage:
		text = channels.JoinLines(channels.Tag("in reply to", within), text)
	default:
		text = channels.JoinLines(text, channels.Tag("messages", within))
	}
	for _, card := range append(e.Embeds, e.Template) {
		if present(card) {
			cards = channels.JoinLines(cards, qqtext.Card(card))
		}
	}
	return text, cards
}

func present(data json.RawMessage) bool {
	return len(data) > 0 && string(data) != "null" && string(data) != "{}"
}

// nestedText is the text of an element within another message, with its cards and the transcripts of its voice messages.
func (e element) nestedText() string {
	parts := []string{channels.JoinLines(e.textAndCards())}
	for _, a := range e.Attachments {
		if a.Transcript != "" {
			parts = append(parts, channels.Tag("voice", a.Transcript))
		}
	}
	return render.Clip(strings.TrimSpace(strings.Join(parts, " ")), maxHistory)
}

// transcript lists messages one to a line.
func transcript(messages []element) string {
	var lines []string
	for _, m := range messages {
		line := channels.WithFileNames(m.nestedText(), m.files())
		if line == "" {
			continue
		}
		if name := m.Author.shownName(); name != "" {
			line = name + ": " + line
		}
		lines = append(lines, line)
	}
	return render.Clip(strings.Join(lines, "\n"), maxHistory)
}

// filesIn returns the files to fetch from messages, at any depth.
func filesIn(messages []element) (files []store.Attachment) {
	for _, m := range messages {
		files = channels.ForwardedFiles(slices.Concat(files, m.files(), filesIn(m.Elements)))
	}
	return files
}

var (
	faceTag = lazyregexp.New(`<faceType=(\d+)(?:, ?faceId="(\d*)")?([^<>]*)>|<emoji:(\d+)>`)
	faceExt = lazyregexp.New(`ext="([^"]*)"`)
)

// describeFaces replaces the tags of emoji and stickers with their names.
func describeFaces(text string) string {
	return faceTag().ReplaceAllStringFunc(text, func(tag string) string {
		match := faceTag().FindStringSubmatch(tag)
		var face struct {
			Name string `json:"text"`
		}
		if ext := faceExt().FindStringSubmatch(match[3]); ext != nil {
			data, _ := base64.StdEncoding.DecodeString(ext[1])
			_ = json.Unmarshal(data, &face) // a face can go without its name
		}
		if match[1] == "4" || match[1] == "6" { // from QQ's shop, or from the sender's pictures
			return channels.Tag("sticker", render.Clip(strings.Trim(face.Name, "[]/ "), maxSticker))
		}
		return qqtext.Face(cmp.Or(match[2], match[4]), face.Name)
	})
}

type attachment struct {
	URL        string `json:"url"`
	Name       string `json:"filename"`
	Type       string `json:"content_type"`
	Size       number `json:"size"`
	WAV        string `json:"voice_wav_url"`
	Transcript string `json:"asr_refer_text"`
}

func (e element) files() []store.Attachment {
	var files []store.Attachment
	for _, a := range e.Attachments {
		file := store.Attachment{
			// A nameless "image/png" becomes "image.png".
			Name: cmp.Or(a.Name, strings.ReplaceAll(a.Type, "/", "."), "file"),
			Size: int64(a.Size), Ref: a.URL,
			Voice: a.Type == "voice" || a.WAV != "", Transcript: strings.TrimSpace(a.Transcript),
		}
		if a.WAV != "" { // the original is SILK, which little else can read
			file.Name, file.Size, file.Ref = "voice.wav", 0, a.WAV
		}
		if file.Ref == "" {
			continue
		}
		if !strings.HasPrefix(file.Ref, "https://") && !strings.HasPrefix(file.Ref, "http://") {
			file.Ref = "https://" + strings.TrimPrefix(file.Ref, "//")
		}
		files = append(files, file)
	}
	return files
}

// The types of interaction.
const (
	buttonPress = 11
	// Active messages were turned on or off.
	userSwitch, groupSwitch, groupStatus = 18, 19, 20
)

// The values of a press's chat_type.
const (
	inChannel = iota
	inGroup
	inPrivate
)

type interaction struct {
	ID        string          `json:"id"`
	Type      number          `json:"type"`
	ChatType  number          `json:"chat_type"`
	Timestamp json.RawMessage `json:"timestamp"`
	User      string          `json:"user_openid"`
	Group     string          `json:"group_openid"`
	Member    string          `json:"group_member_openid"`
	Guild     string          `json:"guild_id"`
	Channel   string          `json:"channel_id"`
	Data      struct {
		Resolved struct {
			Button string `json:"button_id"`
			Text   string `json:"button_data"`
			User   string `json:"user_id"`
		} `json:"resolved"`
	} `json:"data"`
}

func (b bot) readInteraction(event gateway.Event) (translated, error) {
	var in interaction
	if err := json.Unmarshal(event.Data, &in); err != nil {
		return translated{}, err
	}
	switch in.Type {
	case buttonPress:
		return b.readPress(event, in)
	case userSwitch, groupSwitch, groupStatus:
		// Whether they were turned on or off is undocumented. If off, the released messages are simply held again.
		return reachable(in.User, in.Group)
	}
	return translated{}, nil
}

func (b bot) readPress(event gateway.Event, in interaction) (translated, error) {
	pressed := in.Data.Resolved
	m := channels.Message{
		ID: eventPrefix + cmp.Or(event.ID, in.ID), Key: b.appID + ":" + in.ID,
		At: timeOf(in.Timestamp), Addressed: true, Text: pressed.Text,
	}
	switch in.ChatType {
	case inChannel:
		m.Sender, m.Within = pressed.User, []string{in.Guild}
		m.Chat = store.Address{Chat: in.Channel, Group: true, Route: channelRoute}
	case inGroup:
		m.Sender, m.Chat = in.Member, store.Address{Chat: in.Group, Group: true}
	case inPrivate:
		m.Sender = cmp.Or(in.User, pressed.User)
		m.Chat = store.Address{Chat: m.Sender}
	}
	if in.ID == "" || m.Sender == "" || m.Chat.Chat == "" || m.Text == "" {
		return translated{press: in.ID}, errors.New("it lacks its id, the sender, the chat or the button's data")
	}
	// Each press has a new id and names no message, so a double press is detected by the button's id.
	if strings.HasPrefix(pressed.Button, buttonPrefix) {
		m.Key = b.appID + ":" + pressed.Button + ":" + m.Sender
	}
	return translated{message: &m, press: in.ID}, nil
}

func unescapeGuild(text string) string {
	return strings.NewReplacer("&amp;", "&", "&lt;", "<", "&gt;", ">").Replace(text)
}
