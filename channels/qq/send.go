package qq

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"mime/multipart"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"magpie/channels"
	"magpie/channels/render"
	"magpie/internal/lazyregexp"
	"magpie/store"
)

// The values of msg_type.
const (
	textMessage     = 0
	markdownMessage = 2
	typingMessage   = 6
	mediaMessage    = 7
)

// outgoing is a message to a private chat or a group.
type outgoing struct {
	Type     int      `json:"msg_type"`
	Content  string   `json:"content,omitempty"`
	Markdown markdown `json:"markdown,omitzero"`
	Media    media    `json:"media,omitzero"`
	Keyboard keyboard `json:"keyboard,omitzero"`
	Typing   typing   `json:"input_notify,omitzero"`
	replyRef
	Seq int `json:"msg_seq,omitempty"`
}

type markdown struct {
	Content string `json:"content"`
}

// form is a way to send a part. The forms are tried in order until QQ accepts one.
type form int

const (
	withKeyboard form = iota // Markdown with a keyboard
	rich                     // Markdown, an image or a voice message
	plain                    // text, or a file
	linksBroken              // text in which the links that QQ has named are broken
	_                        // the same, after QQ has named another
	plainest                 // text in which every link is broken, or a file once more
	forms
)

// Parts use a msg_seq up to maxSeq. The typing indicator has a fixed one, so that QQ drops it as
// a duplicate when a turn is resumed, and it uses up only one of the message's replies.
const (
	maxSeq    = 30000
	typingSeq = maxSeq + 1
)

// seq is the same for each attempt at one form of a part, so that QQ drops duplicates. Each form has its own,
// since a refused request may use up its number, and the next form would then be dropped as a duplicate.
func (f form) seq(serial int) int {
	return (max(serial-1, 0)*int(forms)+int(f))%maxSeq + 1
}

// permission is a feature that QQ grants only to some bots. After a refusal it is not used for a while.
type permission struct {
	resumes atomic.Int64 // in Unix time
}

func (p *permission) granted() bool { return time.Now().Unix() >= p.resumes.Load() }

func (p *permission) suspend(d time.Duration) { p.resumes.Store(time.Now().Add(d).Unix()) }

// Send makes one attempt to deliver a part, in plainer and plainer forms until QQ accepts one.
func (a *Adapter) Send(ctx context.Context, part channels.Part) error {
	var err error
	switch to := chatAt(part.To); {
	case part.File != nil && to.guild:
		err = a.sendGuildImage(ctx, to, part)
	case part.File != nil:
		err = a.sendFile(ctx, to, part)
	case part.Plain:
		err = a.sendPlain(ctx, to, part)
	case to.guild || !a.markdown.granted():
		return channels.Fail(channels.BadMarkup, "QQ takes no Markdown here")
	default:
		return a.sendMarkdown(ctx, to, part)
	}
	if channels.FailedAs(err, channels.BadMarkup) { // no plainer form is left
		return channels.Fail(channels.Rejected, "%w", err)
	}
	return err
}

func (a *Adapter) sendMarkdown(ctx context.Context, to chat, part channels.Part) error {
	message := outgoing{Type: markdownMessage, Markdown: markdown{part.Text}}
	keys := len(part.Buttons) > 0 && a.keyboards.granted() && !a.noButtonIntent.Load()
	var err error
	if keys {
		withButtons := message
		withButtons.Keyboard = keyboardFor(part)
		err = a.sendAs(ctx, to, part, withKeyboard, withButtons)
	}
	if remedyFor(err) == dropKeyboard {
		a.keyboards.suspend(time.Hour)
	}
	if !keys || remedyFor(err) == dropKeyboard || refusedWithoutReason(err, part) {
		err = a.sendAs(ctx, to, part, rich, message)
	}
	if remedyFor(err) == dropMarkdown {
		a.markdown.suspend(24 * time.Hour)
	}
	if refusedWithoutReason(err, part) {
		return channels.Fail(channels.BadMarkup, "%w", err)
	}
	return err
}

// sendPlain breaks links only once QQ has refused the text, and at first only those that it names.
func (a *Adapter) sendPlain(ctx context.Context, to chat, part channels.Part) error {
	send := func(part channels.Part, as form, text string) error {
		if strings.Count(text, "[") > strings.Count(part.Text, "[") {
			text += "\n\n" + part.Lang.F("(QQ refused a link or a file name here. To use it, take out the square brackets.)")
		}
		if to.guild {
			return a.sendGuildText(ctx, to, part, as, text)
		}
		return a.sendAs(ctx, to, part, as, outgoing{Type: textMessage, Content: text})
	}
	text := part.Text
	err := send(part, plain, text)
	for as := linksBroken; as < plainest; as++ {
		if broken := withoutNamedLinks(text, err); broken != text {
			text = broken
			err = send(part, as, text)
		}
	}
	if broken := withoutLinks(text); refusedWithoutReason(err, part) || broken != text && channels.FailedAs(err, channels.BadMarkup) {
		err = send(part, plainest, broken)
	}
	return orSendActive(err, part, func(part channels.Part) error { return send(part, plain, part.Text) })
}

// orSendActive is the last resort after a refusal for an unknown reason, which may be that the part is a reply: it sends the part
// as an active message. If QQ allows none, the first error is returned, since holding the part would not help.
func orSendActive(err error, part channels.Part, send func(channels.Part) error) error {
	if remedyFor(err) != simplify || !channels.Permanent(err) || len(replyTargets(chatAt(part.To), part)) == 1 {
		return err
	}
	part.ReplyTo, part.Latest = "", channels.MessageRef{}
	if last := send(part); !channels.FailedAs(last, channels.Held) {
		return last
	}
	return err
}

func (a *Adapter) sendAs(ctx context.Context, to chat, part channels.Part, as form, message outgoing) error {
	return a.deliver(ctx, to, part, as, func(replyTo string) channels.Body {
		message := message
		if replyTo != "" {
			message.replyRef, message.Seq = replyRefFor(replyTo), as.seq(part.Serial)
		}
		return channels.JSONBody(message)
	})
}

// deliver posts one form of a part, as a reply if QQ allows one, or else as an active message.
// Compose returns the body that replies to a message, or to none if given "".
func (a *Adapter) deliver(ctx context.Context, to chat, part channels.Part, as form, compose func(replyTo string) channels.Body) error {
	var err error
	for _, replyTo := range replyTargets(to, part) {
		// If a refused request were repeated, QQ might call it a duplicate, which would count as delivered.
		key := sha256.Sum256(fmt.Append(nil, to.path, part.Key, part.Text, as.seq(part.Serial), replyTo))
		if earlier, refused := a.refusals.Get(key); refused && part.Retry {
			return earlier
		}
		err = a.call(ctx, http.MethodPost, to.path+"/messages", compose(replyTo), nil)
		if channels.FailedAs(err, channels.BadMarkup, channels.Rejected, channels.Refused) {
			a.refusals.Put(key, err)
		}
		if remedyFor(err) != replyToAnother {
			break
		}
	}
	if arrived(err) {
		return nil
	}
	return err
}

// replyTargets lists the messages that a part may answer, best first, and then "" for none.
func replyTargets(to chat, part channels.Part) []string {
	var ids []string
	if part.ReplyTo != "" {
		ids = append(ids, part.ReplyTo)
	}
	if latest := part.Latest; latest.ID != "" && latest.ID != part.ReplyTo && time.Since(latest.At) < to.window {
		ids = append(ids, latest.ID)
	}
	return append(ids, "")
}

// linkLike matches what QQ may take for a link: a URL, an IP address, or a dotted name such as a file's.
var linkLike = lazyregexp.New(`://[^\s/]*|\d{1,3}(\.\d{1,3}){3}|([\pL\pN_-]+\.)+[A-Za-z]{2,}`)

// breakLink breaks a link in a way that a reader can undo.
func breakLink(link string) string {
	return strings.NewReplacer("://", "[:]//", ".", "[.]").Replace(link)
}

// withoutLinks breaks every link, and the Markdown that QQ's filter mistakes for one.
func withoutLinks(text string) string {
	return strings.NewReplacer("](", "]（", "] (", "]（").Replace(linkLike().ReplaceAllStringFunc(text, breakLink))
}

// withoutNamedLinks breaks the links that a refusal names, if it does.
func withoutNamedLinks(text string, err error) string {
	if remedyFor(err) != breakLinks {
		return text
	}
	named := linkLike().FindAllString(strings.ToLower(channels.Classify(err).Reason), -1)
	return linkLike().ReplaceAllStringFunc(text, func(link string) string {
		if slices.ContainsFunc(named, func(name string) bool { return strings.Contains(strings.ToLower(link), name) }) {
			return breakLink(link)
		}
		return link
	})
}

// typingDuration is the longest that QQ shows the typing indicator.
const typingDuration = time.Minute

type typing struct {
	Type    int `json:"input_type"`
	Seconds int `json:"input_second"`
}

// Typing implements channels.Typer. QQ has an indicator only in private chats, where it counts as a reply.
func (a *Adapter) Typing(ctx context.Context, to store.Address, replyTo string) error {
	in := chatAt(to)
	if !in.private || replyTo == "" {
		return nil
	}
	indicator := outgoing{Type: typingMessage, Typing: typing{1, int(typingDuration.Seconds())}, replyRef: replyRefFor(replyTo), Seq: typingSeq}
	if err := a.post(ctx, in.path+"/messages", indicator, nil); !arrived(err) {
		return err
	}
	return nil
}

// The Route of an address in a guild. Private chats and groups have none.
const (
	channelRoute = "channel"
	directRoute  = "dm:" // followed by the id of the guild that QQ makes for the conversation
)

// chat is an address as the API sees it.
type chat struct {
	path    string        // the prefix of the API paths for its messages and uploads
	private bool          // it has a typing indicator
	guild   bool          // it has the guilds' API: no Markdown, no msg_seq, no files but images
	window  time.Duration // how long a message can be replied to
}

func chatAt(to store.Address) chat {
	const brief = 5 * time.Minute
	if guild, ok := strings.CutPrefix(to.Route, directRoute); ok {
		return chat{path: "/dms/" + url.PathEscape(guild), guild: true, window: brief}
	}
	id := url.PathEscape(to.Chat)
	switch {
	case to.Route == channelRoute:
		return chat{path: "/channels/" + id, guild: true, window: brief}
	case to.Group:
		return chat{path: "/v2/groups/" + id, window: brief}
	default:
		return chat{path: "/v2/users/" + id, private: true, window: time.Hour}
	}
}

// eventPrefix is the prefix of a message ID that is really the id of an event.
const eventPrefix = "event:"

// replyRef is the message or event that a send replies to. Without one, QQ calls the send an active message.
type replyRef struct {
	Message string `json:"msg_id,omitempty"`
	Event   string `json:"event_id,omitempty"`
}

func replyRefFor(id string) replyRef {
	if event, ok := strings.CutPrefix(id, eventPrefix); ok {
		return replyRef{Event: event}
	}
	return replyRef{Message: id}
}

func (a *Adapter) sendGuildText(ctx context.Context, to chat, part channels.Part, as form, text string) error {
	return a.deliver(ctx, to, part, as, func(replyTo string) channels.Body {
		return channels.JSONBody(struct {
			Content string `json:"content"`
			replyRef
		}{escapeGuild(text), replyRefFor(replyTo)})
	})
}

func (a *Adapter) sendGuildImage(ctx context.Context, to chat, part channels.Part) error {
	if !strings.HasPrefix(part.File.ContentType(), "image/") {
		return channels.Fail(channels.Rejected, "a QQ guild takes no files but images: ask for this one in a private chat or a group")
	}
	image, err := io.ReadAll(part.File.Reader())
	if err != nil {
		return fmt.Errorf("reading the file: %w", err)
	}
	send := func(part channels.Part, as form) error {
		return a.deliver(ctx, to, part, as, func(replyTo string) channels.Body {
			return imageForm(part.File.HeaderName(), image, replyRefFor(replyTo))
		})
	}
	err = send(part, plain)
	if refusedWithoutReason(err, part) {
		err = send(part, plainest)
	}
	return orSendActive(err, part, func(part channels.Part) error { return send(part, plain) })
}

// imageForm is the multipart form that sends an image to a guild.
func imageForm(name string, image []byte, replyTo replyRef) channels.Body {
	var data bytes.Buffer // to which no write can fail
	form := multipart.NewWriter(&data)
	if replyTo.Message != "" {
		_ = form.WriteField("msg_id", replyTo.Message)
	}
	if replyTo.Event != "" {
		_ = form.WriteField("event_id", replyTo.Event)
	}
	file, _ := form.CreateFormFile("file_image", name)
	_, _ = file.Write(image)
	_ = form.Close()
	return channels.Body{ContentType: form.FormDataContentType(), Data: data.Bytes()}
}

// escapeGuild makes text show as it is in a guild.
func escapeGuild(text string) string {
	return strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;").Replace(text)
}

const (
	maxRows   = 5
	maxPerRow = 5
	maxLabel  = 10

	blueStyle      = 1
	callbackAction = 1
	anyonePresses  = 2 // access is checked when the press arrives, as for any message

	// buttonPrefix starts the id of a button that no other message has.
	buttonPrefix = "part-"
)

type keyboard struct {
	Content struct {
		Rows []row `json:"rows"`
	} `json:"content"`
}

type row struct {
	Buttons []button `json:"buttons"`
}

type button struct {
	ID   string `json:"id"`
	Look struct {
		Label   string `json:"label"`
		Pressed string `json:"visited_label"`
		Style   int    `json:"style"`
	} `json:"render_data"`
	Action struct {
		Type       int    `json:"type"`
		Data       string `json:"data"`
		Permission struct {
			Type int `json:"type"`
		} `json:"permission"`
		Unsupported string `json:"unsupport_tips"` // shown by a client that has no buttons
	} `json:"action"`
}

// keyboardFor lays out as many of a part's buttons as fit, as few to a row as it can.
func keyboardFor(part channels.Part) keyboard {
	buttons := make([]button, min(len(part.Buttons), maxRows*maxPerRow))
	for i := range buttons {
		b := &buttons[i]
		label := render.Clip(part.Buttons[i].Label, maxLabel)
		text := part.Buttons[i].Text
		b.ID = fmt.Sprint(buttonPrefix, part.Key, "-", i)
		b.Look.Label, b.Look.Pressed, b.Look.Style = label, label, blueStyle
		b.Action.Type, b.Action.Data, b.Action.Unsupported = callbackAction, text, text
		b.Action.Permission.Type = anyonePresses
	}
	var k keyboard
	for some := range slices.Chunk(buttons, (len(buttons)-1)/maxRows+1) {
		k.Content.Rows = append(k.Content.Rows, row{some})
	}
	return k
}
