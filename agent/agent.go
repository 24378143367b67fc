// Package agent runs one turn: it asks the model, commits the reply, runs the calls,
// commits their results, and repeats. The journal is the transcript, and a turn
// that is cut short goes on from it. The package knows no platform.
package agent

import (
	"context"
	"io"
	"log/slog"
	"slices"
	"time"

	"magpie/agent/model"
	"magpie/agent/tools"
	"magpie/internal/i18n"
	"magpie/internal/redact"
	"magpie/internal/workspace"
	"magpie/store"
)

// Model is what a turn needs of a model.Client.
type Model interface {
	Name() string
	Window() int
	Vision() bool
	Complete(context.Context, model.Request) (model.Reply, error)
}

// Agent is what all turns share.
type Agent struct {
	Store   store.Store
	Models  []Model // tried in order
	Tools   []tools.Tool
	Sources []tools.Source // of the tools that come and go
	// AwaitTool, if not nil, waits for a called tool whose source is still starting.
	AwaitTool func(ctx context.Context, name string)
	// Transcribe, if not nil, turns a voice message into text.
	Transcribe func(ctx context.Context, name string, audio io.Reader) (string, error)
	Workspaces workspace.Folders
	MaxSteps   int
	Deadline   time.Duration
	Zone       *time.Location
	Secrets    *redact.Secrets
	Log        *slog.Logger
	// Audit gets a line for each tool call, with the tool's name as its message.
	Audit *slog.Logger
	// MaxWorkspace is the size of a workspace in bytes, or 0 for any.
	MaxWorkspace int64
	// Host, if not nil, tells the model what its commands can use here.
	Host func() string
	// Hints, if not nil, gives lines about the skills that suit a message.
	Hints func(ctx context.Context, origin store.Origin, space *workspace.Workspace, message string) string
	// SkillFolders, if not nil, lists the folders that hold skills' files.
	SkillFolders func() []workspace.Folder
	// Routine loads a routine from its name and arguments.
	Routine tools.RoutineLoader
	// Ended gives the effects of the end of a job's run. failure is zero if it has worked.
	Ended func(ctx context.Context, turn store.Turn, answer string, failure i18n.Phrase) store.Effects
	// WatchEnded, if not nil, is the same for a watcher's turn, and says whether a failure is news to the chat.
	WatchEnded func(ctx context.Context, session store.SessionID, failed bool) (effects store.Effects, tell bool)
}

// Work is a claimed session, and what its turn may do.
type Work struct {
	Lease store.Lease
	Turn  store.Turn // with no steps, it is yet to begin
	Owner bool       // the principal is an owner
	// Off lists the groups of tools that the turn may not use, and Folders those of the host that it may.
	Off     []tools.Group
	Folders []workspace.Folder
	Chat    Chat
}

// Chat is what a turn needs of the place where it was asked for.
type Chat interface {
	// Fetch hands an attachment's content to save. Its error is fit to show to the person.
	Fetch(ctx context.Context, file store.Attachment, save func(io.Reader) error) error
	// MaxUpload is the largest file that can be sent there.
	MaxUpload() int64
	// Rationed is true if a letter sent before the answer could use up the reply that the answer needs.
	Rationed() bool
	// Text shows the answer so far, and Status what the agent is doing. Neither blocks.
	Text(sofar string)
	Status(line string)
	// Answer returns the effects that deliver the turn's last letter.
	Answer(ctx context.Context, letter store.Letter) store.Effects
}

// Run takes a turn to its end or to a request for approval, which is always something that the person can see. If it returns
// an error, because ctx ended or the store or the disk failed, the session is still the caller's.
func (a *Agent) Run(ctx context.Context, work Work) error {
	journal, err := a.Store.Journal(ctx, work.Lease.Session)
	if err != nil {
		return err
	}
	files, err := a.Workspaces.Open(string(work.Turn.Origin.Scope()))
	if err != nil {
		return err
	}
	defer files.Close()
	t := &turn{Agent: a, Work: work, files: files, history: journal, log: a.Log.With("session", work.Lease.Session)}
	files.SetLimit(a.MaxWorkspace)
	if a.SkillFolders != nil && !slices.Contains(work.Off, tools.Skills) {
		work.Folders = slices.Concat(work.Folders, a.SkillFolders())
	}
	for _, folder := range work.Folders {
		if err := files.Grant(folder); err != nil {
			t.log.Warn("a granted folder cannot be opened", "folder", folder.Name, "error", err)
		}
	}
	return t.run(ctx)
}

// Gauge says how full a session's context is.
type Gauge struct {
	Model          string // empty if none is configured
	Tokens, Window int
}

// Gauge estimates the size of a session's next request.
func (a *Agent) Gauge(ctx context.Context, session store.SessionID) (Gauge, error) {
	journal, err := a.Store.Journal(ctx, session)
	if err != nil || len(a.Models) == 0 {
		return Gauge{}, err
	}
	request := model.Request{System: systemPrompt, Tools: newToolbox(a.Tools, nil).listed(journal)}
	request.Entries, _ = fit(journal, a.window())
	return Gauge{a.Models[0].Name(), request.Tokens(), a.window()}, nil
}

// window is that of the usual model.
func (a *Agent) window() int {
	if len(a.Models) == 0 {
		return 0
	}
	return a.Models[0].Window()
}
