package qq

import (
	"cmp"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"time"

	"magpie/channels"
	"magpie/store"
)

// The values of message_type that change how a message is read.
const (
	historyMessage = 102 // a forwarded chat history
	quotingMessage = 103
)

// bot is the account whose events are read.
type bot struct {
	appID string
	user  user // as guilds know it
}

// news is what an event means. At most one field is set.
type news struct {
	message   *channels.Message
	reachable *store.Address
}

type user struct {
	ID           string `json:"id"`
	UserOpenID   string `json:"user_openid"`
	MemberOpenID string `json:"member_openid"`
	Name         string `json:"username"`
	Bot          bool   `json:"bot"`
	You          bool   `json:"is_you"`
}

// element is what a message has in common with one that it quotes.
type element struct {
	Author      user         `json:"author"`
	Content     string       `json:"content"`
	Attachments []attachment `json:"attachments"`
}

type incoming struct {
	element
	ID        string          `json:"id"`
	Type      number          `json:"message_type"`
	Timestamp json.RawMessage `json:"timestamp"`
	Group     string          `json:"group_openid"`
	Guild     string          `json:"guild_id"`
	Channel   string          `json:"channel_id"`
	Mentions  []user          `json:"mentions"`
	Elements  []element       `json:"msg_elements"`
	Member    struct {
		Nick string `json:"nick"`
	} `json:"member"`
}

type attachment struct {
	URL  string `json:"url"`
	Name string `json:"filename"`
	Type string `json:"content_type"`
	Size number `json:"size"`
}

// translate reads an event, however it arrived. One that is of no interest gives no news.
func (b bot) translate(kind string, data []byte) (news, error) {
	switch kind {
	case "C2C_MESSAGE_CREATE", "GROUP_AT_MESSAGE_CREATE", "GROUP_MESSAGE_CREATE",
		"AT_MESSAGE_CREATE", "MESSAGE_CREATE", "DIRECT_MESSAGE_CREATE":
		var in incoming
		if err := json.Unmarshal(data, &in); err != nil {
			return news{}, err
		}
		return b.read(kind, in)
	case "C2C_MSG_RECEIVE", "GROUP_MSG_RECEIVE":
		var in struct {
			User  string `json:"openid"`
			Group string `json:"group_openid"`
		}
		if err := json.Unmarshal(data, &in); err != nil {
			return news{}, err
		}
		chat := store.Address{Chat: cmp.Or(in.Group, in.User), Group: in.Group != ""}
		if chat.Chat == "" {
			return news{}, errors.New("it names no chat")
		}
		return news{reachable: &chat}, nil
	}
	return news{}, nil
}

func (b bot) read(kind string, in incoming) (news, error) {
	if in.Author.Bot || b.is(in.Author) {
		return news{}, nil
	}
	m := in.envelope(kind)
	if m.ID == "" || m.Sender == "" || m.Chat.Chat == "" || m.Chat.Route == directRoute {
		return news{}, errors.New("it lacks the id of the message, the sender or the chat")
	}
	m.Key = b.appID + ":" + in.ID
	m.Text, m.Files = b.text(in), in.files()
	if chatAt(m.Chat).guild {
		m.Text = unescapeGuild(m.Text)
	}
	m.Addressed = m.Addressed || slices.ContainsFunc(in.Mentions, b.is)
	if !m.Addressed && strings.HasPrefix(m.Text, "/") && slices.ContainsFunc(in.Mentions, func(u user) bool { return u.Bot }) {
		return news{}, nil // a command for another bot
	}
	if in.Type == quotingMessage && len(in.Elements) > 0 {
		quoted := in.Elements[0]
		if text := strings.TrimSpace(quoted.Content); text != "" {
			m.Quote = &store.Quote{Name: quoted.Author.Name, Text: text}
		}
		// Quoting a file with a mention is how a group hands it to the bot.
		m.Files = append(m.Files, quoted.files()...)
		m.Addressed = m.Addressed || b.wrote(quoted)
	}
	return news{message: &m}, nil
}

// envelope says who wrote, where and when, and whether the kind of event alone addresses the bot.
func (in incoming) envelope(kind string) channels.Message {
	m := channels.Message{
		ID: in.ID, Sender: in.Author.ID, Name: cmp.Or(in.Member.Nick, in.Author.Name),
		Addressed: kind != "GROUP_MESSAGE_CREATE" && kind != "MESSAGE_CREATE",
		Forwarded: in.Type == historyMessage,
	}
	if m.At.UnmarshalJSON(in.Timestamp) != nil || m.At.IsZero() {
		m.At = time.Now()
	}
	switch kind {
	case "C2C_MESSAGE_CREATE":
		m.Sender = cmp.Or(in.Author.UserOpenID, in.Author.ID)
		m.Chat = store.Address{Chat: m.Sender}
	case "GROUP_AT_MESSAGE_CREATE", "GROUP_MESSAGE_CREATE":
		m.Sender = cmp.Or(in.Author.MemberOpenID, in.Author.ID)
		m.Chat = store.Address{Chat: in.Group, Group: true}
	case "DIRECT_MESSAGE_CREATE":
		m.Chat = store.Address{Chat: m.Sender, Route: directRoute + in.Guild}
	default:
		m.Chat, m.Within = store.Address{Chat: in.Channel, Group: true, Route: channelRoute}, []string{in.Guild}
	}
	return m
}

func (b bot) is(u user) bool { return u.You || u.ID != "" && u.ID == b.user.ID }

// wrote reports whether a quoted message is the bot's. A group knows the bot by an
// openid that the API does not tell it, so there the mark of a bot and the name decide.
func (b bot) wrote(quoted element) bool {
	author := quoted.Author
	return b.is(author) || author.Bot && author.Name != "" && author.Name == b.user.Name
}

// text drops the mentions of the bot, and writes those of others by name.
func (b bot) text(in incoming) string {
	var tags []string
	for _, u := range append([]user{b.user}, in.Mentions...) {
		for _, id := range []string{u.ID, u.MemberOpenID} {
			if id == "" {
				continue
			}
			shown := "@" + cmp.Or(u.Name, id)
			if b.is(u) {
				shown = ""
			}
			tags = append(tags, "<@"+id+">", shown, "<@!"+id+">", shown)
		}
	}
	return strings.TrimSpace(strings.NewReplacer(tags...).Replace(in.Content))
}

func (e element) files() []store.Attachment {
	var files []store.Attachment
	for _, a := range e.Attachments {
		if a.URL == "" {
			continue
		}
		link := a.URL
		if !strings.HasPrefix(link, "https://") && !strings.HasPrefix(link, "http://") {
			link = "https://" + strings.TrimPrefix(link, "//")
		}
		// A nameless "image/png" becomes "image.png".
		name := cmp.Or(a.Name, strings.ReplaceAll(a.Type, "/", "."), "file")
		files = append(files, store.Attachment{Name: name, Size: int64(a.Size), Ref: link})
	}
	return files
}
