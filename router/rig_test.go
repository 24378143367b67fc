package router

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"magpie/agent/tools/files"
	"magpie/channels"
	"magpie/internal/access"
	"magpie/internal/feature"
	"magpie/internal/redact"
	"magpie/internal/workspace"
	"magpie/scheduler"
	"magpie/store"
	"magpie/store/bolt/bolttest"
)

// rig is a router on a real store. Olga is its owner; Ann, Ben and the group "team" are allowed.
type rig struct {
	*testing.T
	router *Router
	inUse  atomic.Pointer[Router] // what the workers read
	db     store.Store
	tasks  *scheduler.Scheduler
	log    strings.Builder
	serial int
	agent  func(context.Context, *feature.Work) error
}

func scenario(t *testing.T, play func(*rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{T: t}
		r.use(bolttest.Open(t))
		play(r)
	})
}

func (r *rig) use(db store.Store) {
	log := slog.New(slog.NewTextHandler(&r.log, nil))
	hub := &channels.Hub{Store: db, Spool: workspace.Spool(r.TempDir()), Secrets: new(redact.Secrets), Log: log}
	people := &access.Access{Store: db, Platforms: hub, Configured: []store.ID{"test:olga"}, Web: "web", Zone: time.UTC, Log: log,
		Allow: map[string][]string{"test": {"ann", "ben", "team"}, "second": nil}}
	r.db, r.agent = db, r.echo
	r.router = &Router{Access: people, Channels: hub, Agent: r, Workspaces: workspace.Folders(r.TempDir())}
	r.tasks = &scheduler.Scheduler{Store: db, Zone: time.UTC, MinInterval: time.Minute, Log: log}
	r.add(feature.Feature{Name: "test"}, r.tasks.Feature(), files.Feature(files.Config{Workspaces: r.router.Workspaces, Spool: hub.Spool, Zone: time.UTC}), people.Feature())
}

func (r *rig) add(features ...feature.Feature) {
	r.router.Features = append(r.router.Features, features...)
}

func (r *rig) Ask(_ context.Context, _ *feature.Work, _, text string) (string, error) {
	return text, nil
}

func (r *rig) Run(ctx context.Context, work *feature.Work) error { return r.agent(ctx, work) }

func (r *rig) ContextUsage(context.Context, store.SessionID, string, []feature.Tool) (feature.ContextUsage, error) {
	return feature.ContextUsage{Model: "main", Tokens: 16000, Window: 64000}, nil
}

// echo is an agent that answers the principal's messages with their text.
func (r *rig) echo(ctx context.Context, work *feature.Work) error {
	inbox, err := r.db.Inbox(ctx, work.Lease.Session)
	if err != nil {
		return err
	}
	var step store.Step
	for _, input := range inbox {
		if input.Kind.Wakes() && input.Origin.Account == work.Turn.Origin.Account {
			step.Consume, step.Title = append(step.Consume, input.Seq), input.Text
			step.Journal = append(step.Journal, store.Entry{Role: store.User, Account: input.Origin.Account, Opens: true, Text: input.Text})
			answer := work.Turn.Origin.Reply(fmt.Sprintf("echo %s (owner: %v)", input.Text, work.Owner))
			answer.Markdown = true
			step.Add(work.Chat.Answer(ctx, answer))
		}
	}
	return r.db.Commit(ctx, work.Lease, step)
}

// turnsAtOnce stands in for maxTurns, which takes seconds to fill.
const turnsAtOnce = 32

// start runs the workers until the returned function is called, or the test ends.
func (r *rig) start() (stop func()) {
	ctx, cancel := context.WithCancel(r.Context())
	var wg sync.WaitGroup
	r.inUse.Store(r.router)
	wg.Go(func() { newWorkers(r.inUse.Load, "", turnsAtOnce).run(ctx) })
	stop = func() { cancel(); wg.Wait() }
	r.Cleanup(stop)
	synctest.Wait()
	return stop
}

// reload gives the running workers another router, as a change of the configuration does.
func (r *rig) reload(rules ...access.ToolRule) {
	people, router := *r.router.Access, *r.router
	people.ToolRules, router.Access = rules, &people
	r.router = &router
	r.inUse.Store(r.router)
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

// onSecond is a private message on the channel "second", where nobody is allowed.
func onSecond(from, text string) channels.Message {
	message := private(from, text)
	message.Chat.Channel = "second"
	return message
}

// inGroup addresses the bot if the text starts with "@bot ".
func inGroup(group, from, text string) channels.Message {
	text, addressed := strings.CutPrefix(text, "@bot ")
	return channels.Message{Chat: store.Address{Channel: "test", Chat: group, Group: true}, Sender: from, Name: from, Lang: "en", Addressed: addressed, Text: text}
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
	messages, err := r.db.Outbox(r.Context(), to)
	r.must(err)
	var texts []string
	for _, message := range messages {
		if message.File != nil {
			message.Text += "<" + message.File.Name + ">"
		}
		texts = append(texts, message.Text)
		r.must(r.db.Settle(r.Context(), store.Outcome{Message: message, Finished: true}))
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

func (r *rig) inbox(chat store.Address) []store.Input {
	r.Helper()
	inbox, err := r.db.Inbox(r.Context(), chat.Session())
	r.must(err)
	return inbox
}

func (r *rig) writeFile(scope, path, content string) {
	r.Helper()
	space, err := r.router.Workspaces.Open(scope)
	r.must(err)
	defer space.Close()
	r.must(space.Write(path, strings.NewReader(content)))
}
