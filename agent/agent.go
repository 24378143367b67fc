// Package agent runs one turn: it asks the model, commits the reply, runs the calls,
// commits their results, and repeats. The journal is the transcript, and a turn
// that is cut short goes on from it. The package knows no platform and no feature.
//
// Start with turn.go, which is the loop and its end. Its steps are, in order:
//
//	calls.go    runs the last reply's calls, with the tools of toolbox.go
//	inbox.go    takes messages from the inbox, and attachments.go their files
//	request.go  makes the request, with compact.go, models.go for fallback and meter.go for the budget
//	failure.go  says why there is no answer
package agent

import (
	"context"
	"io"
	"log/slog"
	"slices"
	"sync"
	"time"

	"magpie/agent/budget"
	"magpie/agent/history"
	"magpie/agent/model"
	"magpie/internal/charset"
	"magpie/internal/events"
	"magpie/internal/feature"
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
	// Transcribe, if not nil, turns a voice message into text.
	Transcribe func(ctx context.Context, name string, audio io.Reader) (string, error)
	Workspaces workspace.Folders
	// MaxWorkspace is the size of a workspace in bytes, or 0 for any.
	MaxWorkspace int64
	Deadline     time.Duration
	Zone         *time.Location
	Secrets      *redact.Secrets
	Log          *slog.Logger
	Events       *events.Bus // may be nil
	// Audit gets a line for each tool call, with the tool's name as its message.
	Audit *slog.Logger

	cooldowns sync.Map // for each Model that has failed, the time until which it is tried last
}

// Feature brings the loop's own kind of work: summarising a conversation now.
func Feature() feature.Feature {
	return feature.Feature{Name: "compaction", Kinds: []feature.Kind{{Name: feature.CompactKind}}}
}

// Run takes a turn to its end or to a request for approval; the person sees a message either way. If it returns
// an error, because ctx ended or the store or the disk failed, the caller still holds the session's lease.
func (a *Agent) Run(ctx context.Context, work *feature.Work) error {
	defer func() { a.pay(ctx, work.Step.Charges...) }() // a reply costs money even if it is never committed
	t, err := a.newTurn(ctx, work)
	if err != nil {
		return err
	}
	ctx = context.WithValue(ctx, payerKey{}, t.payer())
	if t.history, err = a.Store.Journal(ctx, work.Lease.Session); err != nil {
		return err
	}
	defer t.closeWorkspace()
	t.prompt = t.gatherPrompt(ctx)
	return t.run(ctx)
}

// Ask gives the housekeeping model a text with instructions, at the cost of a piece of work. See feature.Ask.
func (a *Agent) Ask(ctx context.Context, work *feature.Work, instructions, text string) (string, error) {
	t, err := a.newTurn(ctx, work)
	if err != nil {
		return "", err
	}
	ctx, cancel := context.WithTimeout(ctx, a.Deadline)
	defer cancel()
	return t.housekeep(ctx, instructions, text)
}

func (a *Agent) newTurn(ctx context.Context, work *feature.Work) (t *turn, err error) {
	t = &turn{Agent: a, Work: work, log: a.Log.With("session", work.Lease.Session), saved: map[store.Attachment]savedFile{}}
	t.dailyTokens, t.tokensLeft, err = a.Meter.Allowance(ctx, t.payer())
	return t, err
}

// openWorkspace opens the scope's files, with the folders of the host that the turn may use.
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
	for hooks := range t.hooks() {
		if hooks.Folders != nil {
			folders = slices.Concat(folders, hooks.Folders())
		}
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

// ContextUsage estimates the size of a session's next request to a model.
func (a *Agent) ContextUsage(ctx context.Context, session store.SessionID, name string, tools []feature.Tool) (feature.ContextUsage, error) {
	journal, err := a.Store.Journal(ctx, session)
	m := a.preferred(name)
	if err != nil || m == nil {
		return feature.ContextUsage{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second) // a command does not wait for a model to load
	defer cancel()
	m.Limits(ctx) // which updates the window
	base := model.Request{System: systemPrompt + history.Preface(journal).Profile, Tools: newToolbox(tools, nil).listed(journal)}
	return feature.ContextUsage{Model: m.Name(), Tokens: requestSize(base, journal), Window: m.Window()}, nil
}

// requestSize estimates the tokens of a request that holds a whole journal.
func requestSize(base model.Request, journal []store.Entry) int {
	base.Entries = history.View(journal)
	return int(float64(base.Tokens()) * history.Scale(journal))
}

// publish sends an event about something that was done for an origin, with secrets hidden.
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
