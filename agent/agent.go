// Package agent runs one turn: it asks the model, commits the reply, runs the calls,
// commits their results, and repeats. The journal is the transcript, and a turn
// that is cut short goes on from it. The package knows no platform.
//
// Start with turn.go, which is the loop. Its steps are, in order:
//
//	calls.go   runs the last reply's calls, with approval.go, toolbox.go and digest.go
//	listen.go  takes messages from the inbox, and intake.go their files
//	replay.go  gives a routine's next call, in the model's place
//	review.go  lets the guard and the hooks speak
//	ask.go     makes the request, with compact.go, models.go for fallback and meter.go for the budget
//	ending.go  commits the answer, or one of reasons.go
//
// The tools plan and delegate are here, as they use the turn's own commits. chores.go runs the work that nobody waits for.
package agent

import (
	"context"
	"crypto/rand"
	"io"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"time"

	"magpie/agent/budget"
	"magpie/agent/control"
	"magpie/agent/handoff"
	"magpie/agent/history"
	"magpie/agent/hook"
	"magpie/agent/model"
	"magpie/agent/tools"
	"magpie/internal/charset"
	"magpie/internal/events"
	"magpie/internal/i18n"
	"magpie/internal/redact"
	"magpie/internal/workspace"
	"magpie/store"
)

// Agent is what all turns share.
type Agent struct {
	Store  store.Store
	Models []Model // tried in order
	// Housekeeper names the model for summaries and chores. If it is empty, the chat's own does them.
	Housekeeper string
	Meter       *budget.Meter
	// Owners, if not nil, lists the private chats that hear of a model's failure.
	Owners  func(context.Context) ([]store.Origin, error)
	IsOwner func(context.Context, store.Origin) bool
	Guard   *control.Guard
	Memory  hook.Memory // may be nil
	Hooks   []hook.Set
	Chores  map[string]hook.Chore
	Tools   []tools.Tool
	Sources []tools.Source // of the tools that come and go
	// AwaitTool, if not nil, waits for a called tool whose source is still starting.
	AwaitTool func(ctx context.Context, name string)
	// Transcribe, if not nil, turns a voice message into text.
	Transcribe func(ctx context.Context, name string, audio io.Reader) (string, error)
	Workspaces workspace.Folders
	Deadline   time.Duration
	Zone       *time.Location
	Secrets    *redact.Secrets
	Log        *slog.Logger
	Events     *events.Bus // may be nil
	// Audit gets a line for each tool call, with the tool's name as its message.
	Audit *slog.Logger
	// MaxWorkspace is the size of a workspace in bytes, or 0 for any.
	MaxWorkspace int64
	// Host, if not nil, tells the model what its commands can use here.
	Host func() string
	// SkillFolders, if not nil, lists the folders that hold skills' files.
	SkillFolders func() []workspace.Folder
	// Routine loads a routine from its name and arguments.
	Routine tools.RoutineLoader
	// Ended gives the effects of the end of a job's run. failure is zero if it has worked.
	Ended func(ctx context.Context, turn store.Turn, answer string, failure i18n.Phrase) store.Effects
	// WatchEnded, if not nil, is the same for a watcher's turn, and says whether a failure is news to the chat.
	WatchEnded func(ctx context.Context, session store.SessionID, failed bool) (effects store.Effects, tell bool)

	resting sync.Map // by Model, until when it is tried last
}

// Run takes a turn to its end or to a request for approval, which is always something that the person can see.
// If it returns an error, because ctx ended or the store or the disk failed, the session is still the caller's.
func (a *Agent) Run(ctx context.Context, work handoff.Work) (err error) {
	t := &turn{Agent: a, Work: work, log: a.Log.With("session", work.Lease.Session)}
	defer func() { a.pay(ctx, t.step.Charges...) }() // a reply that was never committed has been paid for all the same
	ctx = context.WithValue(ctx, payerKey{}, t.payer())
	if t.dailyTokens, t.tokensLeft, err = a.Meter.Allowance(ctx, t.payer()); err != nil {
		return err
	}
	if work.Turn.Run.Mode == store.Chore {
		return t.chore(ctx)
	}
	if t.history, err = a.Store.Journal(ctx, work.Lease.Session); err != nil {
		return err
	}
	defer t.closeWorkspace()
	if a.Memory != nil {
		t.persona = a.Memory.Persona(ctx, work.Turn.Origin)
	}
	return t.run(ctx)
}

// openWorkspace opens the scope's files, with the folders of the host and of skills that the turn may use.
// Whatever needs t.files calls it first, so a turn that only talks leaves the disk alone.
func (t *turn) openWorkspace() (err error) {
	if t.files != nil {
		return nil
	}
	if t.files, err = t.Workspaces.Open(string(t.Turn.Origin.Scope())); err != nil {
		return err
	}
	t.files.SetLimit(t.MaxWorkspace)
	folders := t.Folders
	if t.SkillFolders != nil && !slices.Contains(t.Off, tools.Skills) {
		folders = slices.Concat(folders, t.SkillFolders())
	}
	for _, folder := range folders {
		if err := t.files.Grant(folder); err != nil {
			t.log.Warn("a granted folder cannot be opened", "folder", folder.Name, "error", err)
		}
	}
	return nil
}

func (t *turn) closeWorkspace() {
	if t.files != nil {
		t.files.Close()
	}
}

// Gauge estimates the size of a session's next request to a model.
func (a *Agent) Gauge(ctx context.Context, session store.SessionID, name string) (handoff.Gauge, error) {
	journal, err := a.Store.Journal(ctx, session)
	m := a.usual(name)
	if err != nil || m == nil {
		return handoff.Gauge{}, err
	}
	brief, cancel := context.WithTimeout(ctx, 2*time.Second) // a command does not wait for a model to load
	defer cancel()
	m.Limits(brief)
	frame := model.Request{System: systemPrompt + history.Preface(journal).Profile, Tools: newToolbox(a.Tools, nil).listed(journal)}
	return handoff.Gauge{Model: m.Name(), Tokens: size(frame, journal), Window: m.Window()}, nil
}

// size estimates a request that holds a whole journal.
func size(frame model.Request, journal []store.Entry) int {
	frame.Entries = history.View(journal)
	return int(float64(frame.Tokens()) * history.Scale(journal))
}

// publish tells whoever watches of something that was done for an origin.
func (a *Agent) publish(origin store.Origin, event events.Event, began time.Time, err error) {
	event.Chat = origin.Address.Key()
	event.Who = string(origin.Account)
	event.Millis = time.Since(began).Milliseconds()
	if event.Outcome == "error" {
		event.Detail = err.Error()
	}
	event.Name = charset.Head(a.Secrets.Hide(event.Name), 64)
	event.Detail = charset.Head(a.Secrets.Hide(event.Detail), 300)
	a.Events.Publish(event)
}

// shortID is that many random lower-case letters and digits.
func shortID(length int) string { return strings.ToLower(rand.Text()[:length]) }
