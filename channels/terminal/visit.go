package terminal

import (
	"context"
	"crypto/rand"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gorilla/websocket"

	"magpie/channels"
	"magpie/internal/events"
	"magpie/store"
)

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
		select {
		case v.asking <- struct{}{}:
			defer func() { <-v.asking }()
		case <-ctx.Done():
			return
		}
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
