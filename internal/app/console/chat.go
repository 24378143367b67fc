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
	"sync"
	"time"

	"magpie/channels"
	"magpie/channels/web"
	"magpie/internal/feature"
	"magpie/internal/i18n"
	"magpie/store"
)

const (
	maxAttachments = 10
	maxKey         = 100
)

// inChat wraps a handler that needs one of the caller's own web chats. Not even the operator can open someone else's.
func inChat(serve func(*call, store.Address, web.Chat) (any, error)) func(*call) (any, error) {
	return func(c *call) (any, error) {
		if c.Web == nil {
			return nil, web.ErrStopped
		}
		at := c.Origin.Address
		at.Thread = c.HTTP.PathValue("chat")
		if !channels.IsChat(at.Key()) {
			return nil, feature.NotFound("chat")
		}
		chat, err := c.Web.Chat(c.ctx, at)
		if err != nil {
			return nil, err
		}
		if chat.ID == "" {
			return nil, feature.NotFound("chat")
		}
		return serve(c, at, chat)
	}
}

func (c *call) chats() (any, error) {
	if c.Web == nil {
		return nil, web.ErrStopped
	}
	chats, err := c.Web.Chats(c.ctx, c.Origin.Address)
	return feature.Paginate(c.Request, chats, err)
}

func (c *call) beginChat() (any, error) {
	if c.Web == nil {
		return nil, web.ErrStopped
	}
	return c.Web.Begin(c.ctx, c.Origin.Address)
}

func (c *call) deleteChat(at store.Address, _ web.Chat) (any, error) {
	origin := c.Origin
	origin.Address = at
	effects, err := c.Router.EraseThread(c.ctx, origin)
	if err != nil {
		return nil, err
	}
	return nil, c.Web.Delete(c.ctx, at, effects)
}

// messages lists a chat's messages. It pages backwards: each next page holds older messages.
func (c *call) messages(at store.Address, chat web.Chat) (any, error) {
	before, err := c.Number("after", chat.Last+1)
	if err != nil {
		return nil, err
	}
	first := max(chat.First(), before-c.Limit)
	messages, err := c.Web.Messages(c.ctx, at, first-1, c.Limit)
	p := feature.NewListing(slices.DeleteFunc(messages, func(m web.Message) bool { return m.Number >= before }))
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
	return nil, c.Web.Post(c.ctx, at, message, language(c.HTTP))
}

// readMessage reads a JSON body or a form. Even on failure, message lists the files saved so far, so that they can be discarded.
func (c *call) readMessage(at store.Address, message *web.Message) error {
	if strings.HasPrefix(c.HTTP.Header.Get("Content-Type"), "multipart/") {
		if err := c.readForm(at, message); err != nil {
			return i18n.Show(err)
		}
	} else {
		var given struct{ Key, Text string }
		if err := c.Decode(&given); err != nil {
			return err
		}
		message.Key, message.Text = given.Key, given.Text
	}
	message.Text = c.sanitize(message.Text)
	if message.Key == "" || len(message.Key) > maxKey || !isASCII(message.Key) {
		return feature.BadRequest("the message has no fit key", fmt.Sprintf("give it one of up to %d ASCII characters, and the same one if you send it again", maxKey))
	}
	if message.Text == "" && message.Files == nil {
		return feature.BadRequest("the message is empty", "give text or a file")
	}
	return nil
}

func (c *call) readForm(at store.Address, message *web.Message) error {
	c.HTTP.Body = c.Upload(channels.MaxFile + 2*feature.MaxJSON)
	form, err := c.HTTP.MultipartReader()
	if err != nil {
		return err
	}
	texts := map[string]*string{"key": &message.Key, "text": &message.Text}
	for {
		part, err := form.NextPart()
		switch {
		case err == io.EOF: // not errors.Is: a truncated form gives a wrapped io.EOF
			return nil
		case err != nil:
			return err
		case texts[part.FormName()] != nil:
			value, err := io.ReadAll(http.MaxBytesReader(c.Writer, part, feature.MaxJSON))
			if err != nil {
				return err
			}
			*texts[part.FormName()] = string(value)
		case part.FormName() == "file" && len(message.Files) < maxAttachments:
			file, err := c.Web.Keep(at, cmp.Or(part.FileName(), "file"), http.MaxBytesReader(c.Writer, part, channels.MaxFile))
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
	name, content, err := c.Web.File(c.ctx, at, c.HTTP.PathValue("file"))
	return feature.Download(name, content), i18n.Show(err)
}

func (c *call) followChat(at store.Address, _ web.Chat) (any, error) {
	seen, err := c.Number("after", 0)
	if resumed, resumeErr := strconv.ParseUint(c.HTTP.Header.Get("Last-Event-ID"), 10, 31); resumeErr == nil {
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

const (
	// pollEvery is how soon a stream notices what another daemon has done, and that its caller has lost their rights.
	pollEvery = 250 * time.Millisecond
	// pingEvery keeps proxies from closing a quiet stream.
	pingEvery = 20 * time.Second
	// maxStreams is how many streams one person may have open, since each polls the store.
	maxStreams = 32
)

// streams counts each person's open streams. The zero value is ready.
type streams struct {
	mu   sync.Mutex
	open map[store.ID]int
}

// add changes a person's count and returns it.
func (s *streams) add(person store.ID, change int) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.open == nil {
		s.open = map[store.ID]int{}
	}
	s.open[person] += change
	return s.open[person]
}

// emitter sends one server-sent event. fields holds its header lines, such as "event: message\n".
type emitter func(fields string, data any)

// stream serves server-sent events by calling pass every pollEvery, or sooner when the channel that pass returned fires.
func (c *call) stream(pass func(emitter) (<-chan struct{}, error)) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		defer c.streams.add(c.Origin.Person, -1)
		if c.streams.add(c.Origin.Person, 1) > maxStreams {
			c.respond(nil, feature.Fail(http.StatusTooManyRequests, fmt.Sprintf("you have %d streams open already", maxStreams), "close some tabs"))
			return
		}
		w.Header().Set("Content-Type", "text/event-stream")
		w.Header().Set("X-Accel-Buffering", "no") // or nginx would hold the events back
		if r.Method == http.MethodHead {
			return
		}
		connection := http.NewResponseController(w)
		var pinged time.Time
		for {
			_ = connection.SetWriteDeadline(time.Now().Add(time.Minute)) // fails only if the connection has no deadlines
			if time.Since(pinged) >= pingEvery {
				pinged = time.Now()
				fmt.Fprint(w, "retry: 1000\n\n")
			}
			wake, err := pass(func(fields string, data any) { fmt.Fprintf(w, "%sdata: %s\n", fields, c.encode(data)) })
			if err != nil || connection.Flush() != nil {
				return
			}
			select {
			case <-c.ctx.Done():
				return
			case <-wake:
			case <-time.After(pollEvery):
			}
			if _, err := c.identify(c.Current(), r); err != nil {
				return
			}
		}
	})
}

func (c *call) followEvents() (any, error) {
	pending, live := c.Events.Subscribe(c.ctx)
	return c.stream(func(emit emitter) (<-chan struct{}, error) {
		for range len(live) {
			pending = append(pending, <-live)
		}
		for _, event := range pending {
			emit("", event)
		}
		pending = nil
		return nil, nil
	}), nil
}
