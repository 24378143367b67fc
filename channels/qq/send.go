package qq

import (
	"context"
	"net/http"
	"regexp"
	"strings"
	"sync"
	"time"

	"magpie/channels"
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
	citation
	Seq int `json:"msg_seq,omitempty"`
}

type markdown struct {
	Content string `json:"content"`
}

// form is one of the shapes that a part takes in turn, as QQ refuses the one before.
type form int

const (
	keyed   form = iota // Markdown with a keyboard
	rich                // Markdown, an image or a voice message
	plain               // text, or a file
	defused             // text with its links broken
	forms
)

// Parts take their msg_seq up to maxSeq. That of typing is fixed, so that however often
// a turn is resumed, QQ lets it spend only one of a message's replies on the mark.
const (
	maxSeq    = 30000
	typingSeq = maxSeq + 1
)

// seq is the same for each attempt at one form of a part, so QQ drops a repeat. Each form has
// its own, lest a number that a refusal used up make the next form pass for a repeat.
func (f form) seq(serial int) int {
	return (max(serial-1, 0)*int(forms)+int(f))%maxSeq + 1
}

// Send makes one attempt to deliver a part.
func (a *Adapter) Send(ctx context.Context, part channels.Part) error {
	to := chatAt(part.To)
	switch {
	case part.File != nil && to.guild:
		return lastForm(a.sendGuildImage(ctx, to, part))
	case part.File != nil:
		return lastForm(a.sendFile(ctx, to, part))
	case part.Plain:
		return lastForm(a.sendPlain(ctx, to, part))
	case to.guild:
		return channels.Fail(channels.BadMarkup, "QQ's guilds do not take Markdown")
	default:
		return a.sendMarkdown(ctx, to, part)
	}
}

func (a *Adapter) sendMarkdown(ctx context.Context, to chat, part channels.Part) error {
	message := outgoing{Type: markdownMessage, Markdown: markdown{part.Text}}
	if len(part.Buttons) > 0 && a.keyboards.work() {
		withButtons := message
		withButtons.Keyboard = keyboardFor(part)
		// A refusal that names no known cause may be the keyboard's too.
		if err := a.sendAs(ctx, to, part, keyed, withButtons); remedyFor(err) == dropKeyboard {
			a.keyboards.rest()
		} else if !channels.Final(err) {
			return err
		}
	}
	return a.sendAs(ctx, to, part, rich, message)
}

// lastForm makes a refusal of markup a rejection, for a part that has no plainer form left.
func lastForm(err error) error {
	if channels.FailedAs(err, channels.BadMarkup) {
		return channels.Fail(channels.Rejected, "%w", err)
	}
	return err
}

func (a *Adapter) sendPlain(ctx context.Context, to chat, part channels.Part) error {
	send := func(as form, text string) error {
		if to.guild {
			return a.sendGuildText(ctx, to, part, text)
		}
		return a.sendAs(ctx, to, part, as, outgoing{Type: textMessage, Content: text})
	}
	err := send(plain, part.Text)
	if remedyFor(err) == defuseLinks {
		return send(defused, withoutLinks(part.Text))
	}
	return err
}

func (a *Adapter) sendAs(ctx context.Context, to chat, part channels.Part, as form, message outgoing) error {
	return a.deliver(ctx, to, part, func(cites string) body {
		message := message
		if cites != "" {
			message.citation, message.Seq = cite(cites), as.seq(part.Serial)
		}
		return jsonBody(message)
	})
}

// deliver posts a message under the first right to send that QQ honours.
// Compose writes it as a reply to a message, or as an active one if given "".
func (a *Adapter) deliver(ctx context.Context, to chat, part channels.Part, compose func(cites string) body) error {
	var err error
	for _, cites := range citations(to, part) {
		err = a.call(ctx, http.MethodPost, to.path+"/messages", compose(cites), nil)
		if remedyFor(err) != citeAnother {
			break
		}
	}
	if arrived(err) {
		return nil
	}
	return err
}

// citations lists the messages that a part may answer, best first, and then "" for none.
func citations(to chat, part channels.Part) []string {
	var ids []string
	if part.ReplyTo != "" {
		ids = append(ids, part.ReplyTo)
	}
	if latest := part.Latest; latest.ID != "" && latest.ID != part.ReplyTo && time.Since(latest.At) < to.window {
		ids = append(ids, latest.ID)
	}
	return append(ids, "")
}

const linkNote = "(QQ refused this message's links. To use one, take out the square brackets.)"

// linkLike matches what QQ may take for a link: a URL, an IP address, or a dotted name such as a file's.
var linkLike = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`://[^\s/]*|\d{1,3}(\.\d{1,3}){3}|([\pL\pN_-]+\.)+[A-Za-z]{2,}`)
})

// withoutLinks breaks links in a way that a reader can undo, and says so.
func withoutLinks(text string) string {
	bracket := strings.NewReplacer("://", "[:]//", ".", "[.]")
	return linkLike().ReplaceAllStringFunc(text, bracket.Replace) + "\n\n" + linkNote
}

// typingLasts is the longest that QQ shows a mark.
const typingLasts = time.Minute

type typing struct {
	Type    int `json:"input_type"`
	Seconds int `json:"input_second"`
}

// Typing shows the mark in a private chat, as a reply and once for each message. Elsewhere it does nothing.
func (a *Adapter) Typing(ctx context.Context, to store.Address, replyTo string) error {
	in := chatAt(to)
	if !in.private || replyTo == "" {
		return nil
	}
	mark := outgoing{Type: typingMessage, Typing: typing{1, int(typingLasts.Seconds())}, citation: cite(replyTo), Seq: typingSeq}
	if err := a.post(ctx, in.path+"/messages", mark, nil); !arrived(err) {
		return err
	}
	return nil
}
