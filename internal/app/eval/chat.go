package eval

import (
	"context"
	"crypto/rand"
	"io"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"magpie/channels"
	"magpie/store"
)

// Channel is the name under which a daemon must run the Chat.
const Channel = "eval"

// Chat is the platform on which the tasks are asked for. It implements channels.Adapter.
type Chat struct {
	connected chan struct{}
	connect   sync.Once
	sink      channels.Sink

	mu       sync.Mutex
	received map[string][]delivery // by chat
}

// delivery is a message or a file that the bot has sent.
type delivery struct {
	text   string // of a file, its content
	file   string // its name
	pushed bool   // it answers no message
}

// NewChat returns a platform with no chats.
func NewChat() *Chat {
	return &Chat{connected: make(chan struct{}), received: map[string][]delivery{}}
}

// Limits implements channels.Adapter.
func (c *Chat) Limits() channels.Limits {
	return channels.Limits{Verbatim: true, MaxDownload: channels.MaxFile, MaxUpload: channels.MaxFile}
}

// Receive implements channels.Adapter.
func (c *Chat) Receive(ctx context.Context, sink channels.Sink) error {
	sink.Connected()
	c.connect.Do(func() {
		c.sink = sink
		close(c.connected)
	})
	<-ctx.Done()
	return ctx.Err()
}

// Send implements channels.Adapter.
func (c *Chat) Send(_ context.Context, part channels.Part) error {
	sent := delivery{text: part.Text, pushed: part.ReplyTo == ""}
	if part.File != nil {
		content, err := io.ReadAll(part.File.Reader())
		if err != nil {
			return err
		}
		sent = delivery{text: string(content), file: part.File.Name}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.received[part.To.Chat] = append(c.received[part.To.Chat], sent)
	return nil
}

// Open implements channels.Adapter. An attachment's reference is its content.
func (c *Chat) Open(_ context.Context, file store.Attachment) (io.ReadCloser, error) {
	return io.NopCloser(strings.NewReader(file.Ref)), nil
}

// say sends a person's message with files, by name.
func (c *Chat) say(ctx context.Context, person, text string, files map[string]string) error {
	select {
	case <-c.connected:
	case <-ctx.Done():
		return ctx.Err()
	}
	id := rand.Text()
	message := channels.Message{ID: id, Key: id, Chat: store.Address{Chat: person}, Sender: person, At: time.Now(), Addressed: true, Text: text}
	for _, name := range slices.Sorted(maps.Keys(files)) {
		message.Files = append(message.Files, store.Attachment{Name: name, Size: int64(len(files[name])), Ref: files[name]})
	}
	return c.sink.Accept(ctx, []channels.Message{message})
}

func (c *Chat) deliveries(person string) []delivery {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.received[person])
}
