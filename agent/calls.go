package agent

import (
	"cmp"
	"context"
	"errors"
	"runtime/debug"
	"slices"
	"time"

	"magpie/agent/control"
	"magpie/agent/handoff"
	"magpie/agent/history"
	"magpie/agent/marks"
	"magpie/agent/tools"
	"magpie/internal/audit"
	"magpie/internal/charset"
	"magpie/internal/events"
	"magpie/internal/redact"
	"magpie/internal/schema"
	"magpie/store"
)

const (
	// maxResult is in bytes. A model with a small window gets less: about a quarter of it.
	maxResult = 16000
	// maxAudited is how much of a call's arguments, and of its error, the audit log keeps.
	maxAudited = 2000
)

var errUnknownOutcome = errors.New("the daemon was restarted during this call, so its outcome is unknown; check before repeating it")

// callResult is how a call has ended.
type callResult struct {
	text   string
	failed bool
}

func resultOf(output string, err error) callResult {
	if err != nil {
		return callResult{text: marks.Failure + err.Error(), failed: true}
	}
	return callResult{text: output}
}

// runCalls runs, in order, the calls of the turn's last reply that have no result, committing each result
// before the next call starts. So in a resumed turn, only the first of them can have been running.
// If a call ends the turn, its letter is returned and the calls after it do not run.
func (t *turn) runCalls(ctx context.Context, resumed bool) (*store.Letter, error) {
	if t.Turn.Steps == 0 {
		return nil, nil // calls without results belong to a turn that was stopped
	}
	calls, done := lastCalls(t.history)
	for i := done; i < len(calls); i++ {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		if err := t.openWorkspace(); err != nil {
			return nil, err
		}
		setting := t.setting()
		output, err := t.runCall(ctx, setting, calls[i], resumed && i == done)
		if err != nil && (ctx.Err() != nil || errors.Is(err, errParked) || errors.Is(err, store.ErrLeaseLost)) {
			return nil, err
		}
		result := resultOf(output, err)
		spent := t.childrenSpent()
		note := func(result callResult) {
			shown, whole := t.shorten(result.text, setting.MaxResult)
			t.record(store.Entry{Role: store.Tool, Answers: i, Text: shown, Failed: &result.failed, Whole: whole, Pictures: setting.Pictures, Spent: spent})
		}
		if errors.Is(err, errExpired) {
			note(result)
			return nil, err // nobody is there, and a model that asked again would only wait again
		}
		t.Turn.Plan, t.Turn.Children = nil, nil
		if err := t.settle(ctx, setting, result, note); err != nil || setting.Answer != nil {
			return setting.Answer, err
		}
	}
	return nil, nil
}

// setting is what a tool may know of the turn.
func (t *turn) setting() *tools.Call {
	setting := &tools.Call{
		Session:   t.Lease.Session,
		Subagent:  t.Turn.Run.Mode == store.Subtask,
		Origin:    t.Turn.Origin,
		Owner:     t.Owner,
		Scheduled: t.Turn.Task != "",
		JobsMade:  t.Turn.Jobs,
		History:   t.history,
		Workspace: t.files,
		Secrets:   t.Secrets,
		MaxUpload: t.Chat.MaxUpload(),
		MaxResult: min(maxResult, t.window()*3/4),
		Vision:    slices.ContainsFunc(t.Models, Model.Vision),
	}
	if setting.Scheduled {
		setting.Run = &t.Turn.Run
	}
	return setting
}

// settle has note record a call's result, and commits that with the call's effects. One that ends the turn is committed with the answer.
func (t *turn) settle(ctx context.Context, setting *tools.Call, result callResult, note func(callResult)) error {
	entries, before := len(t.history), t.Turn
	note(result)
	t.queue(setting.Outbox...)
	setting.Outbox = nil
	t.step.Add(setting.Effects)
	t.Turn.After = append(t.Turn.After, setting.Afterwards...)
	for _, job := range setting.Jobs {
		if job.Version == 0 {
			t.Turn.Jobs++
		}
	}
	if setting.Answer != nil {
		return nil
	}
	err := t.commit(ctx, &t.Turn)
	if !errors.Is(err, store.ErrConflict) {
		return err
	}
	// What the call read has changed, as when a job fires while it is being edited. None of its effects happened.
	t.history = t.history[:entries]
	t.Turn = before
	t.step = store.Step{}
	note(resultOf("", errors.New("that changed meanwhile, so nothing was saved; call again")))
	return t.commit(ctx, &t.Turn)
}

// lastCalls returns the calls of the last reply, and how many of them have a result.
func lastCalls(history []store.Entry) (calls []store.Call, done int) {
	for _, entry := range slices.Backward(history) {
		if entry.Role != store.Tool {
			return entry.Calls, done
		}
		done++
	}
	return nil, 0
}

// attempt is what is known of a call beside its arguments.
type attempt struct {
	again    bool // a crash may have cut it short
	approver store.ID
	refusal  error // why it must not run
}

// runCall runs one call if it may run, and parks the turn if it needs approval.
func (t *turn) runCall(ctx context.Context, setting *tools.Call, call store.Call, again bool) (string, error) {
	how := attempt{again: again}
	switch {
	case t.Turn.Plan != nil: // it has begun, and sees to the approvals of its steps
	case t.Turn.Approval != nil:
		how.approver, how.refusal = t.unpark(ctx)
		how.again = false
	case !again && t.Turn.Script == nil && t.Turn.Children == nil: // the model's own call, not yet begun
		how.refusal = control.Refuse(history.Last(t.history), call)
	}
	t.Chat.Status("⏳ " + cmp.Or(schema.Intent(call.Args), t.Turn.Origin.Lang.F("Working with %s", call.Name)))
	result, err := t.invoke(ctx, t.toolboxFor(ctx, call.Name), setting, call, how)
	if needed, ok := errors.AsType[*tools.NeedsApproval](err); ok && !setting.Approved {
		return "", t.park(ctx, needed)
	}
	return result, err
}

// invoke runs a tool and writes the call to the audit log. It reads nothing of the turn that changes, so a plan's steps can run side by side.
func (t *turn) invoke(ctx context.Context, box toolbox, setting *tools.Call, call store.Call, how attempt) (result string, err error) {
	defer func(began time.Time, origin store.Origin) {
		if cause := recover(); cause != nil {
			t.log.Error("a tool panicked", "tool", call.Name, "cause", cause, "stack", string(debug.Stack()))
			*setting = tools.Call{MaxResult: setting.MaxResult}
			err = errors.New("the tool failed through a fault in Magpie")
		}
		t.audit(ctx, origin, call, how.approver, began, err)
	}(time.Now(), setting.Origin)
	tool, err := box.find(call.Name)
	if how.again && (err != nil || tool.Class == tools.Unsafe) { // a tool that is gone now may have been there then
		return "", errUnknownOutcome
	}
	if err = cmp.Or(how.refusal, err); err != nil {
		return "", err
	}
	setting.Approved = how.approver != ""
	return t.runPermitted(ctx, tool, setting, call.Args)
}

// runPermitted runs a tool for as long as the person has the right to it.
func (t *turn) runPermitted(ctx context.Context, tool tools.Tool, setting *tools.Call, args string) (string, error) {
	if t.Permit != nil {
		var done context.CancelFunc
		ctx, done = t.Permit(ctx, tool.Group)
		defer done()
		if ctx.Err() != nil {
			return "", context.Cause(ctx)
		}
	}
	result, err := tool.Run(ctx, setting, args)
	if errors.Is(err, context.Canceled) {
		err = cmp.Or(context.Cause(ctx), err)
	}
	return result, err
}

func (t *turn) audit(ctx context.Context, origin store.Origin, call store.Call, approver store.ID, began time.Time, err error) {
	cut := func(text string) string {
		return charset.Head(redact.Credentials(charset.Head(t.Secrets.Hide(text), 2*maxAudited)), maxAudited)
	}
	var failure string
	if err != nil {
		failure = err.Error()
	}
	args, failure := audit.Mask(call.Name, t.Secrets.Hide(call.Args), failure)
	if ctx.Err() != nil {
		// The chat's lines may have been erased already, while this call was being stopped.
		if erased, _, _ := handoff.Erased.Get(context.WithoutCancel(ctx), t.Store, "", string(origin.Address.ID())); erased.After(began) {
			args, failure = "", ""
		}
	}
	line := []any{"who", origin.Account, "where", origin.Address.Key(), "session", t.Lease.Session, "args", cut(args), "ms", time.Since(began).Milliseconds()}
	if origin.Person != origin.Account {
		line = append(line, "person", origin.Person)
	}
	if approver != "" {
		line = append(line, "approved_by", approver)
	}
	outcome := events.Outcome(ctx, err)
	if _, asks := errors.AsType[*tools.NeedsApproval](err); asks || errors.Is(err, errParked) {
		outcome = "waiting"
	}
	line = append(line, "outcome", outcome)
	if outcome == "error" {
		line = append(line, "error", cut(failure))
	}
	t.publish(origin, events.Event{Kind: events.Tool, Name: call.Name, Outcome: outcome, Detail: schema.Intent(call.Args)}, began, err)
	t.Audit.Info(cut(call.Name), line...)
}
