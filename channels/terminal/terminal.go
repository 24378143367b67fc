// Package terminal is the channel of whoever sits at the machine. Its adapter serves a
// websocket, and Chat is the client, so the same code works within a daemon and beside one.
package terminal

import (
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"sync"
	"time"

	"github.com/gorilla/websocket"

	"magpie/channels"
	"magpie/channels/render"
	"magpie/internal/workspace"
	"magpie/store"
)

const (
	// Name is the channel's name.
	Name = "terminal"
	// Operator is its only person.
	Operator store.ID = Name + ":local"

	maxLine = 1 << 20
)

// frame is what either side sends.
type frame struct {
	Text string `json:"text,omitempty"`
	// Idle, from the client, asks to be told when all is answered. From the adapter, it says so.
	Idle bool `json:"idle,omitempty"`
}

// Adapter is a channels.Adapter and the http.Handler that its clients reach.
type Adapter struct {
	store   store.Store
	folders workspace.Folders
	clients chan *websocket.Conn

	mu     sync.Mutex // guards client, and writes to any client
	client *websocket.Conn
}

// New returns the adapter. Files that it is sent are put among the workspaces.
func New(s store.Store, folders workspace.Folders) *Adapter {
	return &Adapter{store: s, folders: folders, clients: make(chan *websocket.Conn)}
}

// Limits implements channels.Adapter.
func (*Adapter) Limits() channels.Limits {
	return channels.Limits{Dialect: render.Plain, MaxText: 100_000, MaxUpload: channels.MaxFile}
}

// ServeHTTP attaches a client.
func (a *Adapter) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	conn, err := (&websocket.Upgrader{}).Upgrade(w, r, nil)
	if err != nil {
		return
	}
	select {
	case a.clients <- conn:
	case <-r.Context().Done():
		conn.Close()
	}
}

// Receive implements channels.Adapter. A new client takes the place of the last.
func (a *Adapter) Receive(ctx context.Context, sink channels.Sink) error {
	var wg sync.WaitGroup
	defer wg.Wait()
	defer a.attach(nil)
	for {
		select {
		case <-ctx.Done():
			return nil
		case conn := <-a.clients:
			a.attach(conn)
			wg.Go(func() {
				defer conn.Close()
				if err := a.serve(ctx, conn, sink); err != nil {
					_ = a.write(conn, frame{Text: fmt.Sprintf("The daemon cannot take messages: %v", err)})
				}
			})
		}
	}
}

func (a *Adapter) attach(conn *websocket.Conn) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.client != nil {
		a.client.Close()
	}
	a.client = conn
}

// serve reads a client until it leaves. It returns only the store's errors.
func (a *Adapter) serve(ctx context.Context, conn *websocket.Conn, sink channels.Sink) error {
	chat := store.PrivateChat(Operator)
	conn.SetReadLimit(8 * maxLine) // room for JSON's escapes
	err := sink.Reachable(ctx, chat)
	for err == nil {
		var in frame
		if conn.ReadJSON(&in) != nil {
			return nil
		}
		if in.Idle {
			err = a.awaitIdle(ctx, conn, chat)
			continue
		}
		err = sink.Accept(ctx, []channels.Message{{Key: rand.Text(), Chat: chat, Sender: chat.Chat, At: time.Now(), Addressed: true, Text: in.Text}})
	}
	return err
}

func (a *Adapter) awaitIdle(ctx context.Context, conn *websocket.Conn, chat store.Address) error {
	// The session is read first, since its answer enters the outbox in the commit that makes it idle.
	for store.Sleep(ctx, 20*time.Millisecond) {
		session, err := a.store.Session(ctx, chat.Session())
		if err != nil {
			return err
		}
		letters, err := a.store.Outbox(ctx, chat)
		if err != nil {
			return err
		}
		if !session.Busy && (len(letters) == 0 || letters[0].Held && letters[0].NotBefore.After(time.Now())) {
			_ = a.write(conn, frame{Idle: true}) // a client that has left needs no answer
			break
		}
	}
	return nil
}

// Send implements channels.Adapter. With no client attached, a part waits for the next.
func (a *Adapter) Send(_ context.Context, part channels.Part) error {
	a.mu.Lock()
	client := a.client
	a.mu.Unlock()
	if client == nil {
		return errDetached
	}
	if part.File == nil {
		return a.write(client, frame{Text: part.Text})
	}
	received, err := a.folders.Open(Name + ":received")
	if err != nil {
		return err
	}
	defer received.Close()
	path, err := received.SaveDownload(part.File.Name, part.File.Reader())
	if err != nil {
		return err
	}
	return a.write(client, frame{Text: fmt.Sprintf("File: %s/%s", received.Dir(), path)})
}

var errDetached = channels.Fail(channels.Held, "no terminal is attached")

func (a *Adapter) write(conn *websocket.Conn, out frame) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	if conn.SetWriteDeadline(time.Now().Add(5*time.Second)) != nil || conn.WriteJSON(out) != nil {
		conn.Close() // it takes no write after a failed one, and its client must not wait for more
		return errDetached
	}
	return nil
}

// Open implements channels.Adapter.
func (*Adapter) Open(context.Context, store.Attachment) (io.ReadCloser, error) {
	return nil, channels.Fail(channels.Refused, "the terminal has no attachments")
}
