// Package terminal is the channel for the operator's terminal. Its adapter serves a websocket
// to a Client, so the same code works within a daemon's process and outside it.
//
// The daemon's side is terminal.go. The person's side is client.go for scripts and talk.go for
// interactive use. The two sides exchange frames.
package terminal

import (
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gorilla/websocket"
	"golang.org/x/sync/semaphore"

	"magpie/channels"
	"magpie/channels/render"
	"magpie/internal/events"
	"magpie/internal/workspace"
	"magpie/store"
)

const (
	// Name is the channel's name.
	Name = "terminal"
	// Operator is its only person.
	Operator store.ID = Name + ":local"

	// MaxText is the most bytes that one message may have.
	MaxText = 1 << 20
	// leadTimeout is how long a client waits for this daemon to become the channel's leader.
	leadTimeout = 10 * time.Second
)

// The modes in which a client can attach, which are also its query parameter. Each mode has one client at a time.
const (
	// Conversation is an interactive chat. A new client disconnects the previous one.
	Conversation = "conversation"
	// Question is a script's single question. A new client waits for the previous one. It can run beside a Conversation.
	Question = "question"
)

// frame is what either side sends.
type frame struct {
	Text string `json:"text,omitempty"`
	// Idle, from the client, is a number that the adapter sends back once everything has been answered.
	Idle int64 `json:"idle,omitempty"`
	// File, from the client, names the binary message that follows. It goes with the next text.
	File string `json:"file,omitempty"`

	Reply  bool          `json:"reply,omitempty"`  // Text replies to a message
	Answer bool          `json:"answer,omitempty"` // Text is the model's, as it wrote it
	Draft  string        `json:"draft,omitempty"`
	Event  *events.Event `json:"event,omitempty"`
	Error  string        `json:"error,omitempty"` // why the connection ends
}

// Adapter is a channels.Adapter, a channels.Previewer and the http.Handler that its clients reach.
type Adapter struct {
	hub          *channels.Hub
	folders      workspace.Folders
	attached     workspace.Spool
	peers        chan *peer
	questionLock *semaphore.Weighted // held by the client in Question mode

	mu     sync.Mutex
	byMode map[string]*peer

	clients      atomic.Int64  // including those that wait
	countChanged chan struct{} // signals a change in their number
}

// New returns the adapter. It saves the bot's files in a workspace, and spools those that clients attach.
func New(hub *channels.Hub, folders workspace.Folders, attached workspace.Spool) *Adapter {
	return &Adapter{
		hub: hub, folders: folders, attached: attached, byMode: map[string]*peer{},
		peers: make(chan *peer), questionLock: semaphore.NewWeighted(1), countChanged: make(chan struct{}, 1),
	}
}

// Limits implements channels.Adapter.
func (*Adapter) Limits() channels.Limits {
	return channels.Limits{
		Dialect:           render.Plain,
		MaxText:           100_000,
		MaxDownload:       channels.MaxFile,
		MaxUpload:         channels.MaxFile,
		PrivateDraftEvery: 100 * time.Millisecond,
	}
}

// ServeHTTP attaches a client. With the query parameter "log" it is also shown the daemon's log.
func (a *Adapter) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	conn, err := (&websocket.Upgrader{}).Upgrade(w, r, nil)
	if err != nil {
		return
	}
	p := &peer{Adapter: a, conn: conn, mode: Conversation, log: r.URL.Query().Has("log")}
	if r.URL.Query().Has(Question) {
		p.mode = Question
	}
	a.count(1)
	select {
	case a.peers <- p:
		return
	case <-time.After(leadTimeout):
		_ = p.write(frame{Error: "another terminal is chatting through another daemon on this store; close that one first"})
	case <-r.Context().Done():
	}
	conn.Close()
	a.count(-1)
}

func (a *Adapter) count(change int64) {
	a.clients.Add(change)
	store.Nudge(a.countChanged)
}

// WhileAttached calls run whenever there are clients, and cancels it when the last one leaves.
// In a cluster, the channel is thus led by a daemon that has a client.
func (a *Adapter) WhileAttached(ctx context.Context, run func(context.Context)) {
	for a.awaitClients(ctx, true) {
		running, stop := context.WithCancel(ctx)
		var wg sync.WaitGroup
		wg.Go(func() { run(running) })
		a.awaitClients(ctx, false)
		stop()
		wg.Wait()
	}
}

// awaitClients waits until there are clients, or until there are none. It returns false if ctx ends.
func (a *Adapter) awaitClients(ctx context.Context, want bool) bool {
	for ctx.Err() == nil {
		if attached := a.clients.Load() > 0; attached == want {
			return true
		}
		select {
		case <-a.countChanged:
		case <-ctx.Done():
		}
	}
	return false
}

// Receive implements channels.Adapter.
func (a *Adapter) Receive(ctx context.Context, sink channels.Sink) error {
	sink.Connected()
	var wg sync.WaitGroup
	defer wg.Wait()
	for {
		select {
		case <-ctx.Done():
			return nil
		case p := <-a.peers:
			wg.Go(func() {
				defer a.count(-1)
				p.serve(ctx, sink)
			})
		}
	}
}

// attach makes a client the one for its mode, disconnecting any other. It returns the function that undoes this.
func (a *Adapter) attach(p *peer) (detach func()) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if last := a.byMode[p.mode]; last != nil {
		last.conn.Close()
	}
	a.byMode[p.mode] = p
	return func() {
		a.mu.Lock()
		defer a.mu.Unlock()
		if a.byMode[p.mode] == p {
			delete(a.byMode, p.mode)
		}
	}
}

// recipient returns the client that a part is for, or else whichever there is, or nil.
func (a *Adapter) recipient(forQuestion bool) *peer {
	a.mu.Lock()
	defer a.mu.Unlock()
	if asker := a.byMode[Question]; asker != nil && (forQuestion || a.byMode[Conversation] == nil) {
		return asker
	}
	return a.byMode[Conversation]
}

var errDetached = channels.Fail(channels.Held, "no terminal is attached")

// Send implements channels.Adapter. With no client attached, a part waits for the next.
func (a *Adapter) Send(ctx context.Context, part channels.Part) error {
	// A script needs to know whether the text is the model's, and its Markdown source. Only the message in the outbox has those.
	queue, err := a.hub.Store.Outbox(ctx, part.To)
	if err != nil || len(queue) == 0 {
		return err
	}
	msg := queue[0]
	// A background subagent's report answers a person, but replies to no message.
	report := msg.Markdown && msg.Asker != "" && msg.ReplyTo == ""
	p := a.recipient(report || strings.HasPrefix(part.ReplyTo, Question))
	if p == nil {
		return errDetached
	}
	out := frame{Text: part.Text, Reply: part.ReplyTo != ""}
	answer := out.Reply && msg.Markdown && msg.File == nil && msg.For == ""
	switch {
	case part.File != nil:
		if out.Text, err = a.save(part.File); err != nil {
			return err
		}
	case (answer || report) && p.mode == Question && msg.Parts == nil:
		out.Text, out.Answer = a.hub.Secrets.Hide(msg.Text), true
	}
	return p.write(out)
}

// save writes a file to disk, and returns a line with its path.
func (a *Adapter) save(file *channels.File) (string, error) {
	received, err := a.folders.Open(Name + ":received")
	if err != nil {
		return "", err
	}
	defer received.Close()
	path, err := received.SaveDownload(file.Name, file.Reader())
	return fmt.Sprintf("File: %s/%s", received.Dir(), path), err
}

// Preview implements channels.Previewer. A client drops a draft by itself, when a reply comes or all is answered.
func (a *Adapter) Preview(_ context.Context, draft channels.Draft) (string, error) {
	if p := a.recipient(strings.HasPrefix(draft.ReplyTo, Question)); p != nil {
		_ = p.write(frame{Draft: draft.Text}) // an error would end the drafts for the next client too
	}
	return "", nil
}

// Retract implements channels.Previewer.
func (*Adapter) Retract(context.Context, store.Address, string) error { return nil }

// Open implements channels.Adapter.
func (a *Adapter) Open(_ context.Context, file store.Attachment) (io.ReadCloser, error) {
	content, err := a.attached.Open(file.Ref)
	if err != nil {
		return nil, channels.Fail(channels.Refused, "its copy is gone; attach it again")
	}
	return content, nil
}

const (
	idleTick = 20 * time.Millisecond
	// attachedTTL is how long a file waits for the turn that fetches it.
	attachedTTL = 24 * time.Hour
)

// peer is the adapter's side of one client.
type peer struct {
	*Adapter
	conn *websocket.Conn
	mode string
	log  bool

	idleRequest atomic.Int64 // the Idle that is to be sent back, or 0
	writing     sync.Mutex
}

// serve handles the client until it leaves.
func (p *peer) serve(ctx context.Context, sink channels.Sink) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	context.AfterFunc(ctx, func() { p.conn.Close() })
	if p.mode == Question {
		if p.questionLock.Acquire(ctx, 1) != nil {
			return
		}
		defer p.questionLock.Release(1)
	}
	defer p.attach(p)()

	end := func(err error) {
		if err != nil && ctx.Err() == nil {
			_ = p.write(frame{Error: fmt.Sprintf("the daemon cannot take messages: %v", err)})
		}
		cancel()
	}
	recent, live := p.hub.Events.Subscribe(ctx)
	idleRequested := make(chan struct{}, 1)
	var wg sync.WaitGroup
	defer wg.Wait()
	wg.Go(func() { end(p.report(ctx, recent, live, idleRequested)) })
	end(p.listen(ctx, sink, idleRequested))
}

// listen reads the client until it leaves. It never writes, so a client that is sending cannot block on it.
func (p *peer) listen(ctx context.Context, sink channels.Sink, idleRequested chan struct{}) error {
	chat := store.PrivateChat(Operator)
	p.conn.SetReadLimit(channels.MaxFile)
	if err := sink.Reachable(ctx, chat); err != nil {
		return err
	}
	var files []store.Attachment // for the next text
	for {
		var in frame
		if p.conn.ReadJSON(&in) != nil {
			return nil
		}
		switch {
		case in.File != "":
			ref, err := p.spool()
			if err != nil {
				return err
			}
			files = append(files, store.Attachment{Name: in.File, Ref: ref})
		case in.Text != "":
			id := p.mode + rand.Text() // so that a reply reaches the client of this mode
			message := channels.Message{ID: id, Key: id, Chat: chat, Sender: chat.Chat, At: time.Now(), Addressed: true, Text: in.Text, Files: files}
			if err := sink.Accept(ctx, []channels.Message{message}); err != nil {
				return err
			}
			if !message.MayBeCommand() { // most commands take no files
				files = nil
			}
		}
		if in.Idle != 0 {
			p.idleRequest.Store(in.Idle)
			store.Nudge(idleRequested)
		}
	}
}

func (p *peer) spool() (string, error) {
	_ = p.attached.Sweep(attachedTTL) // a failure is retried with the next file
	_, content, err := p.conn.NextReader()
	if err != nil {
		return "", err
	}
	return p.attached.Add(content)
}

// report sends the client its chat's tool calls, and tells it when everything has been answered.
func (p *peer) report(ctx context.Context, recent []events.Event, live <-chan events.Event, idleRequested <-chan struct{}) error {
	for _, event := range recent {
		if event.Kind == events.Log {
			p.show(event)
		}
	}
	var poll <-chan time.Time
	for {
		select {
		case <-ctx.Done():
			return nil
		case event := <-live:
			p.show(event)
		case <-idleRequested:
			poll = time.After(idleTick)
		case <-poll:
			number := p.idleRequest.Load()
			idle, err := p.idle(ctx)
			if err != nil {
				return err
			}
			poll = time.After(idleTick)
			if idle && len(live) == 0 {
				poll = nil
				_ = p.write(frame{Idle: number}) // a client that has left needs no answer
			}
		}
	}
}

func (p *peer) show(event events.Event) {
	ownCall := event.Kind == events.Tool && event.Chat == string(Operator) && event.Outcome != "waiting"
	if ownCall || event.Kind == events.Log && p.log {
		_ = p.write(frame{Event: &event})
	}
}

// idle reports whether nothing more will come unless the person acts. It reads in the order
// in which work flows, so that it misses none: a turn starts subagents, and an answer enters the outbox as its turn ends.
func (p *peer) idle(ctx context.Context) (bool, error) {
	chat := store.PrivateChat(Operator)
	for _, session := range []store.SessionID{chat.Commands(), chat.Session()} {
		if working, err := p.working(ctx, session); working || err != nil {
			return false, err
		}
	}
	if p.mode == Question {
		subagents, err := p.hub.Store.Sessions(ctx, string(store.WorkSession(Name, "task", "")), "", 100) // those in the background
		if err != nil {
			return false, err
		}
		for _, subagent := range subagents {
			if working, err := p.working(ctx, subagent); working || err != nil {
				return false, err
			}
		}
	}
	queue, err := p.hub.Store.Outbox(ctx, chat)
	return len(queue) == 0 || queue[0].Held && queue[0].NotBefore.After(time.Now()), err
}

// working reports whether a session is running, or waiting for subagents of which none needs an approval.
func (p *peer) working(ctx context.Context, id store.SessionID) (bool, error) {
	session, err := p.hub.Store.Session(ctx, id)
	if !session.Turn.Parked() || session.Turn.Asks() {
		return session.Busy, err
	}
	for _, child := range session.Turn.Children {
		other, err := p.hub.Store.Session(ctx, child)
		if err != nil || other.Turn.Asks() {
			return false, err
		}
	}
	return true, nil
}

func (p *peer) write(out frame) error {
	p.writing.Lock()
	defer p.writing.Unlock()
	if p.conn.SetWriteDeadline(time.Now().Add(5*time.Second)) != nil || p.conn.WriteJSON(out) != nil {
		p.conn.Close() // it takes no write after a failed one, and its client must not wait for more
		return errDetached
	}
	return nil
}
