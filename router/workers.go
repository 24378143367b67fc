package router

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"runtime/debug"
	"slices"
	"sync"
	"time"

	"magpie/agent"
	"magpie/channels"
	"magpie/internal/workspace"
	"magpie/store"
)

const (
	// maxTurns bounds the turns that run at once. Most of them only wait for a model.
	maxTurns = 1024
	// maxCrashes is how often the daemon may die during one step of a turn before that turn is given up.
	maxCrashes = 3
)

// workers is the set of running turns.
type workers struct {
	*Router
	wg    sync.WaitGroup
	freed chan struct{}

	mu      sync.Mutex // held across a claim, so that no lease is lost unseen between being taken and being listed
	running map[store.Lease]context.CancelFunc
}

// Run hands sessions that have work to the agent until ctx ends. Unfinished turns go on at the next start.
func (r *Router) Run(ctx context.Context) {
	w := &workers{Router: r, freed: make(chan struct{}, 1), running: map[store.Lease]context.CancelFunc{}}
	defer w.wg.Wait()
	w.wg.Go(func() {
		store.Stage{Name: "the keeper of leases", Topic: store.LeaseLost, Pass: w.renew}.Run(ctx, r.Store, r.Log)
	})
	store.Stage{Name: "the router", Topic: store.SessionReady, Pass: w.claim, Nudge: w.freed}.Run(ctx, r.Store, r.Log)
}

func (w *workers) claim(ctx context.Context) (time.Time, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.running) == maxTurns {
		return time.Time{}, nil
	}
	sessions, next, err := w.Store.Claim(ctx, maxTurns-len(w.running))
	for _, session := range sessions {
		turn, cancel := context.WithCancel(ctx)
		w.running[session.Lease] = cancel
		w.wg.Go(func() {
			defer cancel()
			w.work(turn, session)
			w.mu.Lock()
			delete(w.running, session.Lease)
			w.mu.Unlock()
			store.Nudge(w.freed)
		})
	}
	return next, err
}

// renew ends the turns whose sessions were interrupted.
func (w *workers) renew(ctx context.Context) (time.Time, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	lost, err := w.Store.Renew(ctx, slices.Collect(maps.Keys(w.running)))
	for _, lease := range lost {
		w.running[lease]()
	}
	return time.Time{}, err
}

// work runs a claimed session's next turn, and leaves the session free however that ends.
func (r *Router) work(ctx context.Context, session store.Session) {
	turn, abandon, err := r.nextTurn(ctx, session)
	if err != nil {
		r.Log.Error("a session cannot be read and will be tried again", "session", session.Session, "error", err)
		store.Sleep(ctx, time.Minute)
		r.commit(ctx, session.Lease, store.Step{Release: true})
		return
	}
	tell := func(text string) {
		if turn.Task != "" {
			text = fmt.Sprintf("This scheduled task could not be done: %s\n%s", turn.Task, text)
		}
		abandon.Outbox = append(abandon.Outbox, turn.Origin.Reply(text))
	}
	switch role, err := r.Access.role(ctx, turn.Origin); {
	case turn.Origin.Person == "":
	case err == nil && role == stranger:
		r.Log.Warn("work is dropped, as the person who asked is no longer allowed", "person", turn.Origin.Person)
	case session.Crashes >= maxCrashes:
		r.Log.Error("a turn is given up after repeated crashes", "session", session.Session)
		tell("I was restarted three times while working on that, so I have given it up. Please ask again, perhaps in smaller steps.")
	default:
		if err == nil {
			err = r.runAgent(ctx, agent.Work{Lease: session.Lease, Turn: turn, Owner: role == owner, Chat: chat{r.Channels, turn.Origin.Address.Channel}})
		}
		if err == nil || errors.Is(err, store.ErrLeaseLost) {
			return
		}
		if ctx.Err() != nil {
			abandon = store.Step{Release: true}
			break
		}
		r.Log.Error("a turn failed", "session", session.Session, "error", err)
		tell("Something went wrong on my side, and the log has the details. Please ask again.")
	}
	r.commit(ctx, session.Lease, abandon)
}

// nextTurn returns a session's unfinished turn, or else one for its oldest input that wakes it, and the step that would give that turn up.
func (r *Router) nextTurn(ctx context.Context, session store.Session) (turn store.Turn, abandon store.Step, err error) {
	if session.Turn != nil {
		return *session.Turn, store.Step{Discard: session.Turn.Task != ""}, nil
	}
	inbox, err := r.Store.Inbox(ctx, session.Session)
	i := slices.IndexFunc(inbox, func(input store.Input) bool { return input.Kind.Wakes() })
	if i < 0 {
		return turn, abandon, err
	}
	turn.Origin = inbox[i].Origin
	if inbox[i].Kind == store.Task {
		turn.Task = inbox[i].Text
	}
	return turn, store.Step{Consume: []uint64{inbox[i].Seq}, Discard: turn.Task != ""}, nil
}

func (r *Router) runAgent(ctx context.Context, work agent.Work) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic: %v\n%s", cause, debug.Stack())
		}
	}()
	return r.Agent(ctx, work)
}

// commit makes a holder's last write. If that fails the lease is lost, or ends with the process.
func (r *Router) commit(ctx context.Context, lease store.Lease, step store.Step) {
	_ = store.Insist(ctx, r.Log, func(ctx context.Context) error { return r.Store.Commit(ctx, lease, step) })
}

// chat is an agent.Chat.
type chat struct {
	hub     *channels.Hub
	channel string
}

func (c chat) MaxUpload() int64 { return c.hub.Limits(c.channel).MaxUpload }

func (c chat) Fetch(ctx context.Context, file store.Attachment, save func(io.Reader) error) error {
	err := c.hub.Fetch(ctx, c.channel, file, save)
	if err != nil && channels.Classify(err).Kind == channels.TooLarge {
		return fmt.Errorf("it is over the limit of %s", workspace.Size(c.hub.Limits(c.channel).MaxDownload))
	}
	return err
}
