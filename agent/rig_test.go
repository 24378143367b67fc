package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"strings"
	"syscall"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"magpie/agent/budget"
	"magpie/agent/control"
	"magpie/agent/delegate"
	"magpie/agent/model"
	"magpie/agent/plan"
	"magpie/internal/feature"
	"magpie/internal/redact"
	"magpie/internal/workspace"
	"magpie/scheduler"
	"magpie/skills/routines"
	"magpie/store"
	"magpie/store/bolt/bolttest"
)

var (
	group = store.Address{Channel: "test", Chat: "7", Group: true}
	ann   = store.Origin{Person: "test:ann", Account: "test:ann", Name: "Sam", Address: group}
	ben   = store.Origin{Person: "test:ben", Account: "test:ben", Name: "Sam", Address: group}
)

// scripted is a Model that gives its replies in order, and the last one from then on.
type scripted struct {
	window   int
	vision   bool
	local    bool
	replies  []reply
	requests []model.Request
	name     string
	price    model.Price
	// worstRatio times a prompt's estimate is its worst case.
	worstRatio int
	// housekeeper answers housekeeping requests, which are counted in chores. Without it they fail.
	housekeeper reply
	chores      []model.Request
}

type reply func(context.Context, model.Request) (model.Reply, error)

func (s *scripted) Name() string       { return cmp.Or(s.name, "script") }
func (s *scripted) Price() model.Price { return s.price }
func (s *scripted) Vision() bool       { return s.vision }
func (s *scripted) Window() int        { return s.window }

func (s *scripted) Limits(context.Context) model.Limits {
	return model.Limits{Window: s.window, Strict: s.local}
}

// Complete makes one try. One that fails is free, unless it reports usage or is abandoned.
func (s *scripted) Complete(ctx context.Context, r model.Request) (reply model.Reply, err error) {
	refusal := model.Metered(ctx, model.Quote{Prompt: r.Tokens(), Worst: s.worstRatio * r.Tokens(), Least: 100, Most: 8192}, func(maxTokens int) model.Bill {
		r.MaxTokens = maxTokens
		reply, err = s.answer(ctx, r)
		bill := model.Bill{Usage: reply.Usage, Failed: err != nil, Free: err != nil && reply.Usage == store.Usage{} && ctx.Err() == nil}
		if err == nil {
			bill.Output = cmp.Or(bill.Output, model.Tokens(reply.Entry))
		}
		return bill
	})
	return reply, cmp.Or(refusal, err)
}

func (s *scripted) answer(ctx context.Context, r model.Request) (model.Reply, error) {
	if !strings.HasPrefix(r.System, systemPrompt) {
		if s.chores = append(s.chores, r); s.housekeeper == nil {
			return fails(model.Invalid)(ctx, r)
		}
		return s.housekeeper(ctx, r)
	}
	s.requests = append(s.requests, r)
	next := s.replies[0]
	if len(s.replies) > 1 {
		s.replies = s.replies[1:]
	}
	return next(ctx, r)
}

// last is the text of the last request's entries.
func (s *scripted) last() string { return transcript(s.requests[len(s.requests)-1]) }

func transcript(r model.Request) string {
	var text strings.Builder
	for _, entry := range r.Entries {
		text.WriteString(entry.Text + "\n")
	}
	return text.String()
}

func says(text string, calls ...string) reply {
	entry := store.Entry{Role: store.Assistant, Text: text}
	for _, name := range calls {
		entry.Calls = append(entry.Calls, store.Call{ID: "run:0", Name: name, Args: "{}"})
	}
	return func(context.Context, model.Request) (model.Reply, error) { return model.Reply{Entry: entry}, nil }
}

func fails(kind model.Kind) reply {
	return func(context.Context, model.Request) (model.Reply, error) {
		return model.Reply{}, &model.Error{Kind: kind, Detail: "the provider's words"}
	}
}

func hangs(ctx context.Context, _ model.Request) (model.Reply, error) {
	<-ctx.Done()
	return model.Reply{}, ctx.Err()
}

// rig is an agent on a real store, with the test in the router's place.
type rig struct {
	*testing.T
	agent *Agent
	db    store.Store
	model *scripted

	guard  *control.Guard
	own    feature.Feature // the test's tools, kinds and hooks
	owners func(context.Context) ([]store.Origin, error)

	chosen    string
	off       []feature.Group
	audit     strings.Builder
	rationed  bool
	statuses  []string
	fetched   []string
	fullUntil time.Time             // when the disk has room again
	contents  map[string]string     // by name, of files whose Ref is not their content
	speak     func(context.Context) // if set, called for each answer
}

func scenario(t *testing.T, play func(*rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{T: t, db: bolttest.Open(t), model: &scripted{window: 64000}}
		r.agent = &Agent{Store: r.db, Models: []Model{r.model}, Meter: &budget.Meter{Store: r.db, Zone: time.UTC}, Workspaces: workspace.Folders(t.TempDir()),
			Deadline: time.Minute, Zone: time.UTC, Secrets: new(redact.Secrets), Log: slog.New(slog.DiscardHandler), Audit: slog.New(slog.NewJSONHandler(&r.audit, nil))}
		r.guard = &control.Guard{Store: r.db, MaxSteps: 5, Seed: 1, Log: r.agent.Log}
		r.owners = func(context.Context) ([]store.Origin, error) { return nil, nil }
		play(r)
	})
}

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) tool(name string, class feature.Class, run func(context.Context, *feature.Call) (string, error)) {
	r.own.Tools = append(r.own.Tools, feature.NewTool(name, "", class,
		func(ctx context.Context, call *feature.Call, _ struct{}) (string, error) { return run(ctx, call) }))
}

func (r *rig) apply(effects store.Effects) { r.must(r.db.Apply(r.Context(), effects)) }

func (r *rig) write(from store.Origin, text string, files ...store.Attachment) {
	input := store.Input{Session: group.Session(), Kind: store.Message, Origin: from, At: time.Now(), Text: text, Files: files}
	r.apply(store.Effects{Inbox: []store.Input{input}})
}

// run runs the next session's turn, as one of turn's if none is under way, and releases it if that fails.
func (r *rig) run(ctx context.Context, turn store.Turn) error {
	r.Helper()
	claimed, _, err := r.db.Claim(ctx, "", 1)
	r.must(err)
	if claimed[0].Turn != nil {
		turn = *claimed[0].Turn
	}
	err = r.agent.Run(ctx, r.work(claimed[0].Lease, turn))
	if err != nil {
		_ = r.db.Commit(r.Context(), claimed[0].Lease, store.Step{Release: true})
	}
	return err
}

func (r *rig) work(lease store.Lease, turn store.Turn) *feature.Work {
	tasks := &scheduler.Scheduler{Store: r.db, Zone: time.UTC, Log: r.agent.Log}
	kinds := feature.Feature{Kinds: slices.Concat(tasks.Feature().Kinds, routines.Feature(time.UTC).Kinds)}
	guard := r.guard.Feature()
	guard.Hooks.After = nil // nobody would do its chores
	features := feature.Set{r.own, Feature(), kinds, guard, plan.Feature(), delegate.Feature(r.db)}
	kind, _ := features.Kind(turn.Run.Kind)
	services := feature.Services{Store: r.db, Features: features, Secrets: r.agent.Secrets, Log: r.agent.Log}
	return &feature.Work{Services: services, Lease: lease, Kind: kind, Turn: turn, Off: r.off, Model: r.chosen, Chat: r}
}

// task runs unattended work, and returns all that the chat gets for it.
func (r *rig) task(text string, run store.Run, replies ...reply) string {
	r.Helper()
	r.apply(store.Effects{Inbox: []store.Input{{Session: "test/job/a", Kind: store.Instruction, Origin: ann, Text: text, Run: run}}})
	r.model.replies = replies
	r.must(r.run(r.Context(), store.Turn{Origin: ann, Task: text, Run: run}))
	return r.delivered()
}

// turn sends Ann's message, and returns all that the chat gets for it.
func (r *rig) turn(text string, replies ...reply) string {
	r.Helper()
	r.write(ann, text)
	return r.resume(replies...)
}

func (r *rig) resume(replies ...reply) string {
	r.Helper()
	r.model.replies = replies
	turn := store.Turn{Origin: ann}
	inbox, err := r.db.Inbox(r.Context(), group.Session())
	r.must(err)
	if i := slices.IndexFunc(inbox, func(input store.Input) bool { return input.Kind.Wakes() }); i >= 0 {
		turn.Run, turn.Task = inbox[i].Run, inbox[i].Text
	}
	r.must(r.run(r.Context(), turn))
	return r.delivered()
}

func (r *rig) delivered() string {
	messages, err := r.db.Outbox(r.Context(), group)
	r.must(err)
	var texts []string
	for _, message := range messages {
		texts = append(texts, message.Text)
		r.must(r.db.Settle(r.Context(), store.Outcome{Message: message, Finished: true}))
	}
	return strings.Join(texts, "|")
}

func (r *rig) has(text string, parts ...string) {
	r.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			r.Errorf("%.600q lacks %q", text, part)
		}
	}
}

func (r *rig) lacks(text string, parts ...string) {
	r.Helper()
	for _, part := range parts {
		if strings.Contains(text, part) {
			r.Errorf("%.600q holds %q", text, part)
		}
	}
}

func (r *rig) equal(got, want any) {
	r.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		r.Errorf("got %q, want %q", fmt.Sprint(got), fmt.Sprint(want))
	}
}

func (r *rig) Owners(ctx context.Context) ([]store.Origin, error) { return r.owners(ctx) }

func (r *rig) MaxUpload() int64 { return 1 << 20 }

func (r *rig) LimitedReplies() bool { return r.rationed }
func (r *rig) Text(string)          {}
func (r *rig) Status(line string)   { r.statuses = append(r.statuses, line) }

func (r *rig) Answer(ctx context.Context, message store.Outgoing) store.Effects {
	if r.speak != nil {
		r.speak(ctx)
	}
	return store.Effects{Outbox: []store.Outgoing{message}}
}

func (r *rig) Fetch(_ context.Context, file store.Attachment, save func(io.Reader) error) error {
	if file.Size > r.MaxUpload() {
		return errors.New("it is over the limit of 1 MB")
	}
	if time.Now().Before(r.fullUntil) {
		return save(iotest.ErrReader(syscall.ENOSPC))
	}
	r.fetched = append(r.fetched, file.Name)
	return save(strings.NewReader(file.Ref + r.contents[file.Name]))
}
