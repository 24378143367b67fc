package router

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"magpie/agent"
	"magpie/channels"
	"magpie/scheduler"
	"magpie/store"
	"magpie/store/bolt/bolttest"
)

// rig is a router on a real store. Olga is its owner; Ann, Ben and the group "team" are allowed.
type rig struct {
	*testing.T
	router *Router
	db     store.Store
	log    strings.Builder
	serial int
}

func scenario(t *testing.T, play func(*rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{T: t}
		r.use(bolttest.Open(t))
		play(r)
	})
}

func (r *rig) use(db store.Store) {
	log, hub := slog.New(slog.NewTextHandler(&r.log, nil)), &channels.Hub{Store: db}
	access := &Access{Store: db, Channels: hub, Owners: []store.ID{"test:olga"}, Allow: map[string][]string{"test": {"ann", "ben", "team"}}}
	r.db, r.router = db, &Router{Store: db, Access: access, Channels: hub, Log: log, Agent: r.echo,
		Scheduler: &scheduler.Scheduler{Store: db, Zone: time.UTC, MinInterval: time.Minute}}
}

// echo is an agent that answers the principal's messages with their text.
func (r *rig) echo(ctx context.Context, work agent.Work) error {
	inbox, err := r.db.Inbox(ctx, work.Lease.Session)
	if err != nil {
		return err
	}
	var step store.Step
	for _, input := range inbox {
		if input.Kind.Wakes() && input.Origin.Person == work.Turn.Origin.Person {
			step.Consume = append(step.Consume, input.Seq)
			step.Outbox = append(step.Outbox, work.Turn.Origin.Reply(fmt.Sprintf("echo %s (owner: %v)", input.Text, work.Owner)))
		}
	}
	return r.db.Commit(ctx, work.Lease, step)
}

// start runs the workers until the returned function is called, or the test ends.
func (r *rig) start() (stop func()) {
	ctx, cancel := context.WithCancel(r.Context())
	var wg sync.WaitGroup
	wg.Go(func() { r.router.Run(ctx) })
	stop = func() { cancel(); wg.Wait() }
	r.Cleanup(stop)
	synctest.Wait()
	return stop
}

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func private(from, text string) channels.Message {
	return channels.Message{Chat: store.Address{Channel: "test", Chat: from}, Sender: from, Name: from, Addressed: true, Text: text}
}

// inGroup addresses the bot if the text starts with "@bot ".
func inGroup(group, from, text string) channels.Message {
	text, addressed := strings.CutPrefix(text, "@bot ")
	return channels.Message{Chat: store.Address{Channel: "test", Chat: group, Group: true}, Sender: from, Name: from, Addressed: addressed, Text: text}
}

// send routes a message, and returns all that its chat has been sent once the workers rest.
func (r *rig) send(message channels.Message) string {
	r.Helper()
	if r.serial++; message.ID == "" {
		message.ID = fmt.Sprint(r.serial)
	}
	effects, err := r.router.Route(r.Context(), message)
	r.must(err)
	r.must(r.db.Apply(r.Context(), effects))
	return r.delivered(message.Chat)
}

func (r *rig) delivered(to store.Address) string {
	r.Helper()
	synctest.Wait()
	letters, err := r.db.Outbox(r.Context(), to)
	r.must(err)
	var texts []string
	for _, letter := range letters {
		texts = append(texts, letter.Text)
		r.must(r.db.Settle(r.Context(), store.Outcome{Letter: letter, Finished: true}))
	}
	return strings.Join(texts, "|")
}

// expect sends a message whose answer must hold want, or be absent if that is empty.
func (r *rig) expect(message channels.Message, want string) string {
	r.Helper()
	got := r.send(message)
	if !strings.Contains(got, want) || want == "" && got != "" {
		r.Errorf("%s: %q was answered with %q, want %q", message.Sender, message.Text, got, want)
	}
	return got
}
