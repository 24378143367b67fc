// Package handoff is all that the router and the agent know of each other.
package handoff

import (
	"context"
	"io"
	"time"

	"magpie/agent/script"
	"magpie/agent/tools"
	"magpie/internal/workspace"
	"magpie/store"
)

// Approvals lists, by the key of an address, the sessions that may be waiting for an answer from there.
// An entry can outlive its request: the session's own state decides.
const Approvals = store.Kind[store.SessionID]("approval")

// Erased holds for a while, by a chat's id, when all its data was erased.
const Erased = store.Kind[time.Time]("erased")

// Work is a claimed session, and what its turn may do.
type Work struct {
	Lease store.Lease
	Turn  store.Turn // with no steps, it is yet to begin
	Owner bool       // the principal is an owner
	// ReviewPlans makes a plan wait for the approval of the person who asked.
	ReviewPlans bool
	Model       string // the name of the one to ask first; empty for the first of all
	// Off lists the groups of tools that the turn may not use, and Folders those of the host that it may.
	Off     []tools.Group
	Folders []workspace.Folder
	// Permit, if not nil, is asked before each call, and may be from several at once. The call runs under
	// the context that it returns, which ends, perhaps at once, when the right to its group is gone.
	Permit func(context.Context, tools.Group) (context.Context, context.CancelFunc)
	Chat   Chat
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

// Gauge says how full a session's context is.
type Gauge struct {
	Model          string // empty if none is configured
	Tokens, Window int
}

// PlanNote is the Key of the note that CutShort gives.
const PlanNote = "plan"

// CutShort returns, for a turn that is ended from outside during a plan, the note that tells the next turn what the steps have done.
func CutShort(session store.SessionID, turn store.Turn) []store.Input {
	if turn.Plan == nil || turn.Task != "" {
		return nil
	}
	report, _ := script.Report(turn.Plan)
	return []store.Input{{Session: session, Kind: store.Note, Key: PlanNote, Origin: turn.Origin, At: time.Now(), Text: report}}
}
