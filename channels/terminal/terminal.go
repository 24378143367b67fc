// Package terminal is the channel of whoever sits at the machine. Its adapter serves a
// websocket to a Client, so the same code works within a daemon and beside one.
//
// The daemon's side is terminal.go, with visit.go for one client. The person's side is client.go
// for scripts and talk.go for a keyboard. All that passes between them is a frame.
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
	// takeWithin is how long a client waits for this daemon to be the one that serves the channel.
	takeWithin = 10 * time.Second
)

// The seats in the chat, which are also the query parameters that ask for them. Each holds one client.
const (
	// Conversation is taken over by each newcomer.
	Conversation = "conversation"
	// Question is for a script's one question. Newcomers wait for it, and a conversation goes on beside it.
	Question = "question"
)

// frame is what either side sends.
type frame struct {
	Text string `json:"text,omitempty"`
	// Idle, from the client, asks to be told when all is answered. The adapter sends the number back then.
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
	hub      *channels.Hub
	folders  workspace.Folders
	attached workspace.Spool
	visits   chan *visit
	asking   *semaphore.Weighted // held by the client in the Question seat

	mu    sync.Mutex
	seats map[string]*visit

	visitors atomic.Int64  // seated or not
	counted  chan struct{} // signals a change in that
}

// New returns the adapter. Files that it is sent are put among the workspaces, and those that clients attach wait in a spool.
func New(hub *channels.Hub, folders workspace.Folders, attached workspace.Spool) *Adapter {
	return &Adapter{
		hub: hub, folders: folders, attached: attached, seats: map[string]*visit{},
		visits: make(chan *visit), asking: semaphore.NewWeighted(1), counted: make(chan struct{}, 1),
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
	v := &visit{Adapter: a, conn: conn, seat: Conversation, log: r.URL.Query().Has("log")}
	if r.URL.Query().Has(Question) {
		v.seat = Question
	}
	a.count(1)
	select {
	case a.visits <- v:
		return
	case <-time.After(takeWithin):
		_ = v.write(frame{Error: "another terminal is chatting through another daemon on this store; close that one first"})
	case <-r.Context().Done():
	}
	conn.Close()
	a.count(-1)
}

func (a *Adapter) count(change int64) {
	a.visitors.Add(change)
	store.Nudge(a.counted)
}

// WhileVisited calls run whenever there are clients, and ends it as the last leaves.
// So of several daemons, the one that has the channel is one that a person has reached.
func (a *Adapter) WhileVisited(ctx context.Context, run func(context.Context)) {
	for a.awaitVisited(ctx, true) {
		running, stop := context.WithCancel(ctx)
		var wg sync.WaitGroup
		wg.Go(func() { run(running) })
		a.awaitVisited(ctx, false)
		stop()
		wg.Wait()
	}
}

// awaitVisited waits until there are clients, or until there are none. It returns false if ctx ends.
func (a *Adapter) awaitVisited(ctx context.Context, want bool) bool {
	for ctx.Err() == nil {
		if visited := a.visitors.Load() > 0; visited == want {
			return true
		}
		select {
		case <-a.counted:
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
		case v := <-a.visits:
			wg.Go(func() {
				defer a.count(-1)
				v.serve(ctx, sink)
			})
		}
	}
}

// sit seats a client in the place of any other, and returns what frees the seat.
func (a *Adapter) sit(v *visit) (leave func()) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if last := a.seats[v.seat]; last != nil {
		last.conn.Close()
	}
	a.seats[v.seat] = v
	return func() {
		a.mu.Lock()
		defer a.mu.Unlock()
		if a.seats[v.seat] == v {
			delete(a.seats, v.seat)
		}
	}
}

// reader returns the client that a part is for, or else whichever there is, or nil.
func (a *Adapter) reader(forQuestion bool) *visit {
	a.mu.Lock()
	defer a.mu.Unlock()
	if asker := a.seats[Question]; asker != nil && (forQuestion || a.seats[Conversation] == nil) {
		return asker
	}
	return a.seats[Conversation]
}

var errDetached = channels.Fail(channels.Held, "no terminal is attached")

// Send implements channels.Adapter. With no client attached, a part waits for the next.
func (a *Adapter) Send(ctx context.Context, part channels.Part) error {
	// A script needs what a part does not tell: whether the words are the model's, and how it wrote them.
	queue, err := a.hub.Store.Outbox(ctx, part.To)
	if err != nil || len(queue) == 0 {
		return err
	}
	letter := queue[0]
	// A background subagent's report answers a person, but replies to no message.
	report := letter.Markdown && letter.Asker != "" && letter.ReplyTo == ""
	v := a.reader(report || strings.HasPrefix(part.ReplyTo, Question))
	if v == nil {
		return errDetached
	}
	out := frame{Text: part.Text, Reply: part.ReplyTo != ""}
	answer := out.Reply && letter.Markdown && letter.File == nil && letter.For == ""
	switch {
	case part.File != nil:
		if out.Text, err = a.save(part.File); err != nil {
			return err
		}
	case (answer || report) && v.seat == Question && letter.Parts == nil:
		out.Text, out.Answer = a.hub.Secrets.Hide(letter.Text), true
	}
	return v.write(out)
}

// save keeps a file, and returns the line that says where.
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
	if v := a.reader(strings.HasPrefix(draft.ReplyTo, Question)); v != nil {
		_ = v.write(frame{Draft: draft.Text}) // an error would end the drafts for the next client too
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
	// keepAttached is how long a file waits for the turn that fetches it.
	keepAttached = 24 * time.Hour
	// backgroundTasks starts the sessions of the subagents that outlive a turn of this channel.
	backgroundTasks = Name + "/task/"
)

// visit is the adapter's side of one client.
type visit struct {
	*Adapter
	conn *websocket.Conn
	seat string
	log  bool

	awaits  atomic.Int64 // the Idle that is to be sent back, or 0
	writing sync.Mutex
}

// serve seats the client and serves it until it leaves.
func (v *visit) serve(ctx context.Context, sink channels.Sink) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	context.AfterFunc(ctx, func() { v.conn.Close() })
	if v.seat == Question {
		if v.asking.Acquire(ctx, 1) != nil {
			return
		}
		defer v.asking.Release(1)
	}
	defer v.sit(v)()

	end := func(err error) {
		if err != nil && ctx.Err() == nil {
			_ = v.write(frame{Error: fmt.Sprintf("the daemon cannot take messages: %v", err)})
		}
		cancel()
	}
	recent, live := v.hub.Events.Subscribe(ctx)
	waits := make(chan struct{}, 1)
	var wg sync.WaitGroup
	defer wg.Wait()
	wg.Go(func() { end(v.report(ctx, recent, live, waits)) })
	end(v.listen(ctx, sink, waits))
}

// listen reads the client until it leaves. It never writes, so a client that is sending cannot block on it.
func (v *visit) listen(ctx context.Context, sink channels.Sink, waits chan struct{}) error {
	chat := store.PrivateChat(Operator)
	v.conn.SetReadLimit(channels.MaxFile)
	if err := sink.Reachable(ctx, chat); err != nil {
		return err
	}
	var files []store.Attachment // for the next text
	for {
		var in frame
		if v.conn.ReadJSON(&in) != nil {
			return nil
		}
		switch {
		case in.File != "":
			ref, err := v.spool()
			if err != nil {
				return err
			}
			files = append(files, store.Attachment{Name: in.File, Ref: ref})
		case in.Text != "":
			id := v.seat + rand.Text() // so that a reply finds its seat
			message := channels.Message{ID: id, Key: id, Chat: chat, Sender: chat.Chat, At: time.Now(), Addressed: true, Text: in.Text, Files: files}
			if err := sink.Accept(ctx, []channels.Message{message}); err != nil {
				return err
			}
			if !message.MayBeCommand() { // most commands take no files
				files = nil
			}
		}
		if in.Idle != 0 {
			v.awaits.Store(in.Idle)
			store.Nudge(waits)
		}
	}
}

func (v *visit) spool() (string, error) {
	_ = v.attached.Sweep(keepAttached) // what stays is tried again with the next file
	_, content, err := v.conn.NextReader()
	if err != nil {
		return "", err
	}
	return v.attached.Add(content)
}

// report tells the client of its chat's tool calls, and when all is answered.
func (v *visit) report(ctx context.Context, recent []events.Event, live <-chan events.Event, waits <-chan struct{}) error {
	for _, event := range recent {
		if event.Kind == events.Log {
			v.show(event)
		}
	}
	var look <-chan time.Time
	for {
		select {
		case <-ctx.Done():
			return nil
		case event := <-live:
			v.show(event)
		case <-waits:
			look = time.After(idleTick)
		case <-look:
			number := v.awaits.Load()
			idle, err := v.idle(ctx)
			if err != nil {
				return err
			}
			look = time.After(idleTick)
			if idle && len(live) == 0 {
				look = nil
				_ = v.write(frame{Idle: number}) // a client that has left needs no answer
			}
		}
	}
}

func (v *visit) show(event events.Event) {
	ownCall := event.Kind == events.Tool && event.Chat == string(Operator) && event.Outcome != "waiting"
	if ownCall || event.Kind == events.Log && v.log {
		_ = v.write(frame{Event: &event})
	}
}

// idle reports whether nothing more will come unless the person acts. It reads in the order
// in which work moves: a turn starts tasks, and an answer enters the outbox as its turn ends.
func (v *visit) idle(ctx context.Context) (bool, error) {
	chat := store.PrivateChat(Operator)
	for _, session := range []store.SessionID{chat.Commands(), chat.Session()} {
		if working, err := v.working(ctx, session); working || err != nil {
			return false, err
		}
	}
	if v.seat == Question {
		tasks, err := v.hub.Store.Sessions(ctx, backgroundTasks, "", 100)
		if err != nil {
			return false, err
		}
		for _, task := range tasks {
			if working, err := v.working(ctx, task); working || err != nil {
				return false, err
			}
		}
	}
	letters, err := v.hub.Store.Outbox(ctx, chat)
	return len(letters) == 0 || letters[0].Held && letters[0].NotBefore.After(time.Now()), err
}

// working is true of a session that runs or waits for its subagents, unless one of those waits for an approval.
func (v *visit) working(ctx context.Context, id store.SessionID) (bool, error) {
	session, err := v.hub.Store.Session(ctx, id)
	if !session.Turn.Parked() || session.Turn.Asks() {
		return session.Busy, err
	}
	for _, child := range session.Turn.Children {
		other, err := v.hub.Store.Session(ctx, child.Session)
		if err != nil || other.Turn.Asks() {
			return false, err
		}
	}
	return true, nil
}

func (v *visit) write(out frame) error {
	v.writing.Lock()
	defer v.writing.Unlock()
	if v.conn.SetWriteDeadline(time.Now().Add(5*time.Second)) != nil || v.conn.WriteJSON(out) != nil {
		v.conn.Close() // it takes no write after a failed one, and its client must not wait for more
		return errDetached
	}
	return nil
}
