package onebot

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"magpie/channels"
	"magpie/store"
)

const (
	maxForward = 16 << 10 // bytes of a forwarded history, after which its messages are only counted
	maxDetail  = 300      // characters of one field of a card or the like
)

type segment struct {
	Type string `json:"type"`
	Data fields `json:"data"`
}

// fields are those of every type of segment that is read.
type fields struct {
	Text, QQ, ID, Type, Name, File, URL value
	Summary, Result, Title, Lat, Lon    value
	Content                             value // of Markdown, a location or a link
	Card                                value `json:"data"`
	FileID                              value `json:"file_id"`
	FileName                            value `json:"file_name"`
	Size                                value `json:"file_size"`
	SubType                             value `json:"sub_type"`
	Emoji                               value `json:"emoji_id"`
	Raw                                 struct{ FaceText string }
}

func (f fields) fileName() string { return string(cmp.Or(f.FileName, f.Name, f.File)) }

// body is what a message's segments come to.
type body struct {
	text                   string
	files                  []store.Attachment
	mentionsBot, forwarded bool
}

// reader reads the messages of one chat, and asks the bridge for what they only refer to.
type reader struct {
	call        func(ctx context.Context, action string, p params, result any) error
	self, group value
	nested      bool // within a forwarded history, which comes from elsewhere
}

func (r reader) read(ctx context.Context, segments []segment) (b body) {
	var text strings.Builder
	afterBot := false
	for _, s := range segments {
		toBot := s.Type == "at" && s.Data.QQ == r.self && !r.nested
		switch file, isFile := s.attachment(r.group); {
		case toBot:
			b.mentionsBot = true
		case isFile:
			b.files = append(b.files, file)
		case s.Type == "text" && afterBot: // QQ puts a space after a mention
			text.WriteString(strings.TrimPrefix(string(s.Data.Text), " "))
		case s.Type == "at":
			name := string(s.Data.Name)
			if name == "" {
				name = cmp.Or(r.nameOf(ctx, s.Data.QQ), string(s.Data.QQ))
			}
			text.WriteString("@" + strings.TrimPrefix(name, "@"))
		case s.Type == "forward":
			b.forwarded = true
			text.WriteString(cmp.Or(r.history(ctx, s.Data.ID), tag("forwarded messages")))
		default:
			text.WriteString(s.words())
		}
		afterBot = toBot
	}
	b.text = strings.TrimSpace(text.String())
	return b
}

// nameOf returns a member's name in the group, or "".
func (r reader) nameOf(ctx context.Context, user value) string {
	var found member
	if r.group != "" && user.number() > 0 {
		_ = r.call(ctx, "get_group_member_info", params{Group: r.group, User: user}, &found)
	}
	return found.name()
}

// quoted fetches the message that segments reply to, unless its id has come to name one of another chat.
func (r reader) quoted(ctx context.Context, segments []segment) (quoted event, ok bool) {
	i := slices.IndexFunc(segments, func(s segment) bool { return s.Type == "reply" })
	if i < 0 || r.call(ctx, "get_msg", params{MessageID: segments[i].Data.ID}, &quoted) != nil {
		return event{}, false
	}
	sameKind := quoted.inGroup() == (r.group != "")
	return quoted, sameKind && (quoted.group() == "" || quoted.group() == r.group) // some bridges leave the group out
}

// history returns forwarded messages, one to a line, or "".
func (r reader) history(ctx context.Context, id value) string {
	var found struct {
		Messages []struct {
			event
			Content json.RawMessage `json:"content"` // some bridges' name for Message
		} `json:"messages"`
	}
	if r.nested || r.call(ctx, "get_forward_msg", params{ID: string(id), MessageID: id}, &found) != nil {
		return ""
	}
	var text strings.Builder
	for i, m := range found.Messages {
		if text.Len() >= maxForward {
			fmt.Fprintf(&text, "[%d more messages]", len(found.Messages)-i)
			break
		}
		if m.Message == nil {
			m.Message = m.Content
		}
		said := reader{nested: true}.read(ctx, m.segments())
		fmt.Fprintf(&text, "%s: %.*s\n", cmp.Or(m.Sender.name(), "someone"), maxForward, channels.WithFileNames(said.text, said.files))
	}
	return text.String()
}

// words is the text of a segment, or what stands for it.
func (s segment) words() string {
	switch d := s.Data; s.Type {
	case "text":
		return string(d.Text)
	case "markdown":
		return string(d.Content)
	case "reply", "anonymous", "keyboard":
		return ""
	case "face":
		return tag("emoji", value(strings.Trim(d.Raw.FaceText, "/[]")))
	case "image", "mface": // a picture is an attachment
		return tag("sticker", value(strings.Trim(string(d.Summary), "[]")))
	case "dice":
		return tag("dice", d.Result)
	case "rps":
		return tag("rock, paper, scissors")
	case "poke", "shake":
		return tag("poke")
	case "location":
		return tag("location", d.Title, d.Content, d.Lat, d.Lon)
	case "contact":
		return tag("contact", d.Type+" "+d.ID)
	case "share", "music":
		return tag("link", d.Title, d.Content, d.URL)
	case "json", "xml":
		return card(d.Card)
	}
	return tag("unsupported content", value(s.Type))
}

// card describes a JSON card, which is how QQ itself sends places, contacts, links and mini programs.
func card(data value) string {
	var c struct {
		Prompt value // what the list of chats shows
		Meta   map[string]struct{ Desc, Contact, JumpURL, QQDocLink, Name, Address, Lat, Lng value }
	}
	if decode([]byte(data), &c) != nil || len(c.Meta) == 0 {
		return tag("card", c.Prompt)
	}
	view := c.Meta[slices.Min(slices.Collect(maps.Keys(c.Meta)))]
	if view.Lat != "" {
		return tag("location", view.Name, view.Address, view.Lat, view.Lng)
	}
	return tag("card", c.Prompt, view.Desc, view.Contact, webLink(cmp.Or(view.QQDocLink, view.JumpURL)))
}

// tag is channels.Tag with each detail on one short line.
func tag(kind string, details ...value) string {
	short := make([]string, len(details))
	for i, detail := range details {
		short[i] = brief(string(detail), maxDetail)
	}
	return channels.Tag(kind, short...)
}
