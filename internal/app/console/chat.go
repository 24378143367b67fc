package console

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"magpie/channels"
	"magpie/channels/web"
	"magpie/store"
)

const (
	maxAttachments = 10
	maxKey         = 100
)

// inChat gives a handler one of the viewer's own web chats. Not even the operator has another's.
func inChat(serve func(*call, store.Address, web.Chat) (any, error)) func(*call) (any, error) {
	return func(c *call) (any, error) {
		if c.Web == nil {
			return nil, web.ErrStopped
		}
		at := c.viewer.Address
		at.Thread = c.r.PathValue("chat")
		if !channels.IsChat(at.Key()) {
			return nil, notFound("chat")
		}
		chat, err := c.Web.Chat(c.ctx, at)
		if err != nil {
			return nil, err
		}
		if chat.ID == "" {
			return nil, notFound("chat")
		}
		return serve(c, at, chat)
	}
}

func (c *call) chats() (any, error) {
	if c.Web == nil {
		return nil, web.ErrStopped
	}
	chats, err := c.Web.Chats(c.ctx, c.viewer.Address)
	return pageOf(c, chats, err)
}

func (c *call) beginChat() (any, error) {
	if c.Web == nil {
		return nil, web.ErrStopped
	}
	return c.Web.Begin(c.ctx, c.viewer.Address)
}

func (c *call) deleteChat(at store.Address, _ web.Chat) (any, error) {
	origin := c.viewer.Origin
	origin.Address = at
	effects, err := c.Router.EraseThread(c.ctx, origin)
	if err != nil {
		return nil, err
	}
	return nil, c.Web.Delete(c.ctx, at, effects)
}

// messages pages backwards: the page after one holds the messages before it.
func (c *call) messages(at store.Address, chat web.Chat) (any, error) {
	before, err := c.number("after", chat.Last+1)
	if err != nil {
		return nil, err
	}
	first := max(chat.First(), before-c.limit)
	messages, err := c.Web.Messages(c.ctx, at, first-1, c.limit)
	p := pageWith(slices.DeleteFunc(messages, func(m web.Message) bool { return m.Number >= before }))
	if first > chat.First() {
		p.Next = strconv.Itoa(first)
	}
	return p, err
}

func (c *call) post(at store.Address, _ web.Chat) (any, error) {
	var message web.Message
	if err := c.readMessage(at, &message); err != nil {
		c.Web.Discard(at, message.Files)
		return nil, err
	}
	return nil, c.Web.Post(c.ctx, at, message, language(c.r))
}

// readMessage reads JSON or a form. Even if it fails, the message lists the files that it has kept.
func (c *call) readMessage(at store.Address, message *web.Message) error {
	if strings.HasPrefix(c.r.Header.Get("Content-Type"), "multipart/") {
		if err := c.readForm(at, message); err != nil {
			return refused(err)
		}
	} else {
		var given struct{ Key, Text string }
		if err := c.decode(&given); err != nil {
			return err
		}
		message.Key, message.Text = given.Key, given.Text
	}
	message.Text = c.typed(message.Text)
	if message.Key == "" || len(message.Key) > maxKey || !isASCII(message.Key) {
		return badRequest("the message has no fit key", fmt.Sprintf("give it one of up to %d ASCII characters, and the same one if you send it again", maxKey))
	}
	if message.Text == "" && message.Files == nil {
		return badRequest("the message is empty", "give text or a file")
	}
	return nil
}

func (c *call) readForm(at store.Address, message *web.Message) error {
	c.r.Body = c.upload(channels.MaxFile + 2*maxJSON)
	form, err := c.r.MultipartReader()
	if err != nil {
		return err
	}
	texts := map[string]*string{"key": &message.Key, "text": &message.Text}
	for {
		part, err := form.NextPart()
		switch {
		case err == io.EOF: // a form that is cut short gives a wrapped one
			return nil
		case err != nil:
			return err
		case texts[part.FormName()] != nil:
			value, err := io.ReadAll(http.MaxBytesReader(c.w, part, maxJSON))
			if err != nil {
				return err
			}
			*texts[part.FormName()] = string(value)
		case part.FormName() == "file" && len(message.Files) < maxAttachments:
			file, err := c.Web.Keep(at, cmp.Or(part.FileName(), "file"), http.MaxBytesReader(c.w, part, channels.MaxFile))
			message.Files = append(message.Files, file)
			if err != nil {
				return err
			}
		default:
			return fmt.Errorf("the form may have key, text and up to %d parts named file", maxAttachments)
		}
	}
}

func (c *call) attachment(at store.Address, _ web.Chat) (any, error) {
	name, content, err := c.Web.File(c.ctx, at, c.r.PathValue("file"))
	return download(name, content), refused(err)
}

func (c *call) followChat(at store.Address, _ web.Chat) (any, error) {
	seen, err := c.number("after", 0)
	if resumed, resumeErr := strconv.ParseUint(c.r.Header.Get("Last-Event-ID"), 10, 31); resumeErr == nil {
		seen = int(resumed)
	}
	var shown *web.Progress
	return c.stream(func(emit emitter) (<-chan struct{}, error) {
		changed := c.Web.Changed()
		// Progress is read first and sent last, so that an answer always comes before the end of the work.
		progress, progressErr := c.Web.Progress(c.ctx, at)
		chat, err := c.Web.Chat(c.ctx, at)
		if err := errors.Join(progressErr, err); err != nil {
			return nil, err
		}
		if chat.Last < seen {
			seen = 0
			emit("event: erased\nid: 0\n", struct{}{})
		}
		if chat.Last > seen {
			var messages []web.Message
			messages, err = c.Web.Messages(c.ctx, at, seen, chat.Last-max(seen, chat.First()-1))
			for _, message := range messages {
				seen = message.Number
				emit(fmt.Sprintf("event: message\nid: %d\n", seen), message)
			}
		}
		if shown == nil || progress != *shown {
			shown = &progress
			emit("event: progress\n", progress)
		}
		return changed, err
	}), err
}
