package onebot

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"

	"magpie/channels"
	"magpie/channels/qqtext"
	"magpie/store"
)

const (
	maxForward = 16 << 10 // bytes of a forwarded history, after which its messages are only counted
	maxDetail  = 2000     // characters of one field of a link or the like
	maxNesting = 3        // of histories within histories
)

type segment struct {
	Type string `json:"type"`
	Data fields `json:"data"`
}

// fields are those of every type of segment that is read.
type fields struct {
	Text, QQ, ID, Type, Name, File, URL value
	Summary, Result, Title, Lat, Lon    value
	Content                             value // of Markdown, a location, a link or a history
	Rows                                value
	OnlineName                          value `json:"fileName"`
	Card                                value `json:"data"`
	FileID                              value `json:"file_id"`
	FileName                            value `json:"file_name"`
	Size                                value `json:"file_size"`
	SubType                             value `json:"sub_type"`
	Emoji                               value `json:"emoji_id"`
	Raw                                 struct{ FaceText string }
}

func (f fields) fileName() string { return string(cmp.Or(f.FileName, f.Name, f.File)) }

// body is the content of a message's segments.
type body struct {
	text, cards            string
	files                  []store.Attachment
	mentionsBot, forwarded bool
}

// reader reads the messages of one chat, and fetches the quotes, names and histories that they refer to.
type reader struct {
	call                func(ctx context.Context, action string, p params, result any) error
	self, sender, group value
	depth               int // within forwarded histories, which come from elsewhere
}

func (r reader) read(ctx context.Context, segments []segment) (b body) {
	var text strings.Builder
	afterBot := false
	for _, s := range segments {
		toBot := s.Type == "at" && s.Data.QQ == r.self && r.depth == 0
		switch file, isFile := s.attachment(r.group); {
		case toBot:
			b.mentionsBot = true
		case isFile:
			b.files = append(b.files, file)
			if s.isSticker() {
				text.WriteString(s.text())
			}
		case s.Type == "text" && afterBot: // QQ puts a space after a mention
			text.WriteString(strings.TrimPrefix(string(s.Data.Text), " "))
		case s.Type == "at":
			name := string(s.Data.Name)
			if name == "" {
				name = cmp.Or(r.nameOf(ctx, s.Data.QQ), string(s.Data.QQ))
			}
			text.WriteString("@" + strings.TrimPrefix(name, "@"))
		case s.Type == "forward":
			history := r.history(ctx, s.Data)
			b.forwarded, b.files = true, append(b.files, history.files...)
			if r.depth > 0 || history.text == "" {
				history.text = channels.Tag("forwarded messages", history.text)
			}
			text.WriteString(history.text)
		case s.Type == "reply" && r.depth > 0 && s.Data.Text != "":
			text.WriteString(tag("in reply to", s.Data.Text) + " ")
		case slices.Contains([]string{"json", "xml", "miniapp", "keyboard", "share", "music"}, s.Type):
			b.cards = channels.JoinLines(b.cards, s.text())
		default:
			text.WriteString(s.text())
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

// quoted fetches the message that segments reply to. Ids are reused, so it ignores one from another chat.
// Without the message, it falls back on the excerpt that some bridges give.
func (r reader) quoted(ctx context.Context, segments []segment) (_ channels.Quoted, ok bool) {
	i := slices.IndexFunc(segments, func(s segment) bool { return s.Type == "reply" })
	if i < 0 {
		return channels.Quoted{}, false
	}
	var e event
	err := r.call(ctx, "get_msg", params{MessageID: segments[i].Data.ID}, &e)
	if err != nil || !r.sameChat(e) {
		return channels.Quoted{Text: string(segments[i].Data.Text)}, true
	}
	inner := r.read(ctx, e.segments())
	return channels.Quoted{
		Name: e.Sender.name(), Text: cmp.Or(channels.JoinLines(inner.text, inner.cards), string(segments[i].Data.Text)), Files: inner.files,
		ByBot: e.author() == r.self,
	}, true
}

// sameChat reports whether a message can be from the chat that is being read. Some bridges leave out its group or author.
func (r reader) sameChat(e event) bool {
	if r.group != "" {
		return e.inGroup() && (e.Group == "" || e.Group == r.group)
	}
	return !e.inGroup() && slices.Contains([]value{"", r.self, r.sender}, e.author())
}

// node is a forwarded message. Bridges give it as an event, or as the standard's segment.
type node struct {
	Sender           member
	Message, Content content
	Data             struct {
		Nickname string
		Content  content
	}
}

// content is an array of segments. A string is one text segment, even if it looks like such an array, since a person wrote it.
type content []segment

func (c *content) UnmarshalJSON(data []byte) error {
	if data[0] != '"' {
		return decode(data, (*[]segment)(c))
	}
	*c = content{{Type: "text"}}
	return json.Unmarshal(data, &(*c)[0].Data.Text)
}

// history reads forwarded messages, one to a line. They come with their segment, or else by its id.
func (r reader) history(ctx context.Context, forward fields) (b body) {
	var found struct{ Messages, Message []node }
	if r.depth == maxNesting {
		return b
	}
	if decode([]byte(forward.Content), &found.Messages) != nil || len(found.Messages) == 0 {
		_ = r.call(ctx, "get_forward_msg", params{ID: string(forward.ID), MessageID: forward.ID}, &found) // it may have expired
	}
	var text strings.Builder
	nodes := slices.Concat(found.Messages, found.Message)
	for i, n := range nodes {
		if text.Len() >= maxForward {
			fmt.Fprintf(&text, "[%d more messages]", len(nodes)-i)
			break
		}
		segments := n.Message
		if len(segments) == 0 {
			segments = slices.Concat(n.Content, n.Data.Content)
		}
		inner := reader{call: r.call, depth: r.depth + 1}.read(ctx, segments)
		name := cmp.Or(n.Sender.name(), n.Data.Nickname, "someone")
		fmt.Fprintf(&text, "%s: %.*s\n", name, maxForward, channels.WithFileNames(channels.JoinLines(inner.text, inner.cards), inner.files))
		b.files = append(b.files, inner.files...)
	}
	return body{text: text.String(), files: channels.ForwardedFiles(b.files)}
}

func (s segment) isSticker() bool {
	return s.Type == "image" && (s.Data.SubType == "1" || s.Data.Emoji != "")
}

// text returns the text of a segment, or a tag that describes it.
func (s segment) text() string {
	switch d := s.Data; s.Type {
	case "text":
		return string(d.Text)
	case "markdown":
		return string(d.Content)
	case "reply", "anonymous":
		return ""
	case "keyboard":
		return qqtext.Card([]byte(cmp.Or(d.Content, d.Rows)))
	case "onlinefile", "flashtransfer":
		return tag("file that only QQ's own app can fetch", d.OnlineName)
	case "face":
		return qqtext.Face(string(d.ID), d.Raw.FaceText)
	case "image", "mface": // a picture is an attachment
		return tag("sticker", value(strings.Trim(string(d.Summary), "[]")))
	case "dice":
		return tag("dice", d.Result)
	case "rps":
		return tag("rock, paper, scissors", map[value]value{"1": "paper", "2": "scissors", "3": "rock"}[d.Result])
	case "poke", "shake":
		return tag("poke")
	case "location":
		return tag("location", d.Title, d.Content, d.Lat, d.Lon)
	case "contact":
		return tag("contact", d.Type+" "+d.ID)
	case "share", "music":
		return tag("link", d.Title, d.Content, cmp.Or(d.URL, d.Type+" "+d.ID))
	case "json", "xml", "miniapp": // also how QQ itself sends places, contacts and links
		return qqtext.Card([]byte(d.Card))
	}
	return tag("unsupported content", value(s.Type))
}

// tag is channels.Tag with each detail on one short line.
func tag(kind string, details ...value) string {
	short := make([]string, len(details))
	for i, detail := range details {
		short[i] = oneLine(string(detail), maxDetail)
	}
	return channels.Tag(kind, short...)
}

// voiceFormat is what the bridge converts QQ's SILK to, since no transcription model takes that.
const voiceFormat = "mp3"

// ref is an attachment's Ref.
type ref struct {
	Type  string `json:"type"` // of the segment
	ID    string `json:"id,omitempty"`
	URL   value  `json:"url,omitempty"`
	Group value  `json:"group,omitempty"`
}

// attachment returns the file that a segment carries. A sticker from QQ's shop is not fetched, since its name describes it.
func (s segment) attachment(group value) (store.Attachment, bool) {
	d := s.Data
	file := store.Attachment{Size: max(0, d.Size.number())}
	at := ref{Type: s.Type, ID: string(cmp.Or(d.File, d.FileID)), URL: webLink(d.URL), Group: group}
	switch s.Type {
	case "image":
		if d.Emoji != "" || s.isSticker() && at.URL == "" {
			return file, false
		}
		file.Name = "picture.jpg"
		if ext := strings.ToLower(path.Ext(at.ID)); ext == ".png" || ext == ".gif" || ext == ".webp" {
			file.Name = "picture" + ext
		}
	case "video":
		file.Name = "video.mp4"
	case "record":
		file, at.URL = store.Attachment{Name: "voice." + voiceFormat, Voice: true}, ""
	case "file":
		// Never look it up by name, under which NapCat could find another chat's file.
		file.Name = cmp.Or(d.fileName(), "file")
		at.ID = string(d.FileID)
	default:
		return file, false
	}
	encoded, _ := json.Marshal(at) // strings always encode
	file.Ref = string(encoded)
	return file, true
}

// webLink returns "" for anything but an HTTP URL. A bridge that has no URL gives a path on its own disk.
func webLink(link value) value {
	if strings.HasPrefix(string(link), "https://") || strings.HasPrefix(string(link), "http://") {
		return link
	}
	return ""
}

// source is where the bridge says that a file's content is.
type source struct {
	URL    value  `json:"url"`
	Base64 string `json:"base64"`
}

// Open implements channels.Adapter. It tries the attachment's link first and, if that has expired, asks the bridge.
func (a *Adapter) Open(ctx context.Context, file store.Attachment) (io.ReadCloser, error) {
	var at ref
	if json.Unmarshal([]byte(file.Ref), &at) != nil {
		return nil, channels.Fail(channels.Refused, "the file did not come from a OneBot bridge")
	}
	content, err := a.open(ctx, source{URL: at.URL})
	for _, lookup := range at.lookups() {
		if !refused(err) {
			break
		}
		var found source
		if err = a.call(ctx, lookup.Action, lookup.Params, &found); err == nil {
			content, err = a.open(ctx, found)
		}
	}
	return content, err
}

// lookups are the calls that may yield the file, best first.
func (r ref) lookups() []request {
	byID := request{Action: "get_file", Params: params{FileID: r.ID}}
	switch {
	case r.ID == "":
		return nil
	case r.Type == "record":
		return []request{{Action: "get_record", Params: params{File: r.ID, Format: voiceFormat}}}
	case r.Type == "image":
		return []request{{Action: "get_image", Params: params{File: r.ID}}}
	case r.Type == "video":
		return []request{byID}
	case r.Group != "":
		return []request{{Action: "get_group_file_url", Params: params{Group: r.Group, FileID: r.ID}}, byID}
	}
	return []request{{Action: "get_private_file_url", Params: params{FileID: r.ID}}, byID}
}

func (a *Adapter) open(ctx context.Context, from source) (io.ReadCloser, error) {
	switch {
	case from.Base64 != "":
		return io.NopCloser(base64.NewDecoder(base64.StdEncoding, strings.NewReader(from.Base64))), nil
	case webLink(from.URL) != "":
		return a.env.Download(ctx, string(from.URL))
	}
	return nil, channels.Fail(channels.Refused, "the bridge has the file only on its own disk: in NapCat, turn on enableLocalFile2Url")
}
