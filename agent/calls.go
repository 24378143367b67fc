package agent

import (
	"cmp"
	"context"
	"errors"
	"runtime/debug"
	"slices"
	"time"

	"magpie/agent/history"
	"magpie/agent/marks"
	"magpie/internal/audit"
	"magpie/internal/charset"
	"magpie/internal/events"
	"magpie/internal/feature"
	"magpie/internal/redact"
	"magpie/internal/schema"
	"magpie/store"
)

const (
	// maxResult is in bytes. A model with a small window gets less: about a quarter of it.
	maxResult = 16000
	// maxAudited is how much of a call's arguments, and of its error, the audit log keeps.
	maxAudited = 2000
	// approvalTimeout is how long a request for approval waits, and how long after that a granted one is still valid.
	approvalTimeout = 15 * time.Minute
)

var errUnknownOutcome = errors.New("the daemon was restarted during this call, so its outcome is unknown; check before repeating it")

// runCalls runs, in order, the calls of the turn's last reply that have no result, committing each result
// before the next call starts. So in a resumed turn, only the first of them can have been running.
// If a call ends the turn, its answer is returned and the calls after it do not run.
func (t *turn) runCalls(ctx context.Context, resumed bool) (*store.Outgoing, error) {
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
		call := t.NewCall()
		output, err := t.runCall(ctx, call, calls[i], resumed && i == done)
		if err != nil && (ctx.Err() != nil || errors.Is(err, feature.ErrParked) || errors.Is(err, store.ErrLeaseLost)) {
			return nil, err
		}
		_, refused := errors.AsType[refusal](err)
		recordResult := func(result string, failed bool) {
			entry := store.Entry{Role: store.Tool, Answers: i, Failed: failed, Refused: refused, Pictures: call.Pictures, Citations: call.Citations, Spent: call.Spent}
			entry.Text, entry.Whole = call.Shorten(result, call.MaxResult)
			t.record(entry)
		}
		if errors.Is(err, feature.ErrExpired) {
			recordResult(resultOf(output, err))
			return nil, err // nobody is there, and a model that asked again would only wait again
		}
		t.Turn.Call, t.Turn.Children = nil, nil
		if err := t.Settle(ctx, call, output, err, recordResult); err != nil || call.Answer != nil {
			return call.Answer, err
		}
	}
	return nil, nil
}

// resultOf turns what a tool has returned into the text for the model.
func resultOf(output string, err error) (result string, failed bool) {
	if err != nil {
		return marks.Failure + err.Error(), true
	}
	return output, false
}

// NewCall implements feature.Loop.
func (t *turn) NewCall() *feature.Call {
	return &feature.Call{
		Session:    t.Lease.Session,
		Origin:     t.Turn.Origin,
		Owner:      t.Owner,
		Unattended: t.Kind.Unattended,
		Subagent:   t.Kind.Subagent,
		Run:        t.Turn.Run,
		TasksMade:  t.Turn.Tasks,
		History:    t.history,
		Workspace:  t.files,
		Secrets:    t.Secrets,
		MaxUpload:  t.Chat.MaxUpload(),
		MaxResult:  min(maxResult, t.window()*3/4),
		Vision:     slices.ContainsFunc(t.Models, Model.Vision),
		Work:       t.Work,
		Loop:       t,
	}
}

// Settle implements feature.Loop. A call that ends the turn is committed with the answer.
func (t *turn) Settle(ctx context.Context, call *feature.Call, output string, failure error, recordResult func(string, bool)) error {
	entries, before := len(t.history), t.Turn
	recordResult(resultOf(output, failure))
	t.queue(call.Outbox...)
	call.Outbox = nil
	t.Step.Add(call.Effects)
	t.Turn.After = append(t.Turn.After, call.Afterwards...)
	for _, task := range call.Tasks {
		if task.Version == 0 {
			t.Turn.Tasks++
		}
	}
	if call.Answer != nil {
		return nil
	}
	err := t.Commit(ctx)
	if !errors.Is(err, store.ErrConflict) {
		return err
	}
	// What the call read has changed, as when a task fires while it is being edited. None of its effects happened.
	t.history = t.history[:entries]
	t.Turn = before
	t.Step = store.Step{}
	recordResult(resultOf("", errors.New("that changed meanwhile, so nothing was saved; call again")))
	return t.Commit(ctx)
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

// refusal is the error of a call that a feature does not allow.
type refusal struct{ error }

// runCall runs one call if it may run, and parks the turn if it needs approval.
func (t *turn) runCall(ctx context.Context, call *feature.Call, made store.Call, again bool) (string, error) {
	how := feature.Attempt{Again: again}
	switch {
	case t.Turn.Call != nil: // the call is being resumed, and handles the approvals of its nested calls itself
	case t.Turn.Approval != nil:
		how.Approver, how.Refusal = t.Unpark(ctx)
		how.Again = false
	case !again:
		how.Refusal = t.allow(made)
	}
	t.Chat.Status("⏳ " + cmp.Or(schema.Intent(made.Args), t.Turn.Origin.Lang.F("Working with %s", made.Name)))
	result, err := t.Invoke(ctx, call, made, how)
	if needed, ok := errors.AsType[*feature.NeedsApproval](err); ok && !call.Approved {
		return "", t.Park(ctx, needed)
	}
	return result, err
}

func (t *turn) allow(made store.Call) error {
	for hooks := range t.hooks() {
		if hooks.Allow == nil {
			continue
		}
		if err := hooks.Allow(history.Last(t.history), made); err != nil {
			return refusal{err}
		}
	}
	return nil
}

// Invoke implements feature.Loop, and writes the call to the audit log. It reads no field of the turn that changes, so calls may run concurrently.
func (t *turn) Invoke(ctx context.Context, call *feature.Call, made store.Call, how feature.Attempt) (result string, err error) {
	defer func(began time.Time) {
		if cause := recover(); cause != nil {
			t.log.Error("a tool panicked", "tool", made.Name, "cause", cause, "stack", string(debug.Stack()))
			*call = feature.Call{Origin: call.Origin, MaxResult: call.MaxResult, Workspace: call.Workspace, Secrets: call.Secrets}
			err = errors.New("the tool failed through a fault in Magpie")
		}
		t.audit(ctx, call.Origin, made, how.Approver, began, err)
	}(time.Now())
	tool, missing := t.Find(ctx, made.Name)
	if how.Again && (missing != nil || tool.Class == feature.Unsafe) { // a tool that is gone now may have been there then
		return "", errUnknownOutcome
	}
	if err := cmp.Or(how.Refusal, missing); err != nil {
		return "", err
	}
	call.Approved = how.Approver != ""
	return t.runPermitted(ctx, tool, call, made.Args)
}

// runPermitted runs a tool, and cancels it if the person loses the right to it.
func (t *turn) runPermitted(ctx context.Context, tool feature.Tool, call *feature.Call, args string) (string, error) {
	if t.Permit != nil {
		var done context.CancelFunc
		ctx, done = t.Permit(ctx, tool.Group)
		defer done()
		if ctx.Err() != nil {
			return "", context.Cause(ctx)
		}
	}
	result, err := tool.Run(ctx, call, args)
	if errors.Is(err, context.Canceled) {
		err = cmp.Or(context.Cause(ctx), err)
	}
	return result, err
}

func (t *turn) audit(ctx context.Context, origin store.Origin, call store.Call, approver store.ID, began time.Time, err error) {
	clean := func(text string) string {
		return charset.Head(redact.Credentials(charset.Head(t.Secrets.Hide(text), 2*maxAudited)), maxAudited)
	}
	var failure string
	if err != nil {
		failure = err.Error()
	}
	args, failure := audit.Mask(call.Name, t.Secrets.Hide(call.Args), failure)
	if ctx.Err() != nil {
		// The chat's audit lines may have been erased while this call was being stopped, and this one must not bring data back.
		if erased, _, _ := feature.Erased.Get(context.WithoutCancel(ctx), t.Store, "", string(origin.Address.ID())); erased.After(began) {
			args, failure = "", ""
		}
	}
	line := []any{"who", origin.Account, "where", origin.Address.Key(), "session", t.Lease.Session, "args", clean(args), "ms", time.Since(began).Milliseconds()}
	if origin.Person != origin.Account {
		line = append(line, "person", origin.Person)
	}
	if approver != "" {
		line = append(line, "approved_by", approver)
	}
	outcome := events.Outcome(ctx, err)
	if _, asks := errors.AsType[*feature.NeedsApproval](err); asks || errors.Is(err, feature.ErrParked) {
		outcome = "waiting"
	}
	line = append(line, "outcome", outcome)
	if outcome == "error" {
		line = append(line, "error", clean(failure))
	}
	t.publish(origin, events.Event{Kind: events.Tool, Name: call.Name, Outcome: outcome, Detail: schema.Intent(call.Args)}, began, err)
	t.Audit.Info(clean(call.Name), line...)
}

// Park implements feature.Loop.
func (t *turn) Park(ctx context.Context, needed *feature.NeedsApproval) error {
	inbox, err := t.Store.Inbox(ctx, t.Lease.Session)
	if err != nil {
		return err
	}
	if slices.ContainsFunc(inbox, t.Turn.SteeredBy) {
		return feature.ErrSuperseded
	}
	approval := store.Approval{ID: feature.ShortID(6), Own: needed.Own, Asked: time.Now(), Expires: time.Now().Add(approvalTimeout)}
	t.Turn.Approval = &approval
	t.Step.Add(t.Chat.Answer(ctx, approvalRequest(t.Turn.Origin, needed, approval.ID)))
	t.Step.Outbox = append(t.Step.Outbox, t.Turn.After...)
	t.Turn.After = nil
	waiting := feature.Approvals.Put(store.ID(t.Turn.Origin.Address.Key()), string(t.Lease.Session), t.Lease.Session)
	t.Step.Records = append(t.Step.Records, waiting.For(approvalTimeout))
	if err := t.Commit(ctx); err != nil {
		return err
	}
	return feature.ErrParked
}

func approvalRequest(origin store.Origin, needed *feature.NeedsApproval, id string) store.Outgoing {
	minutes := int(approvalTimeout.Minutes())
	message := origin.Say("This needs an owner's approval:\n\n%s\n\nSend /approve or /deny within %d minutes (request %s).", needed.Action, minutes, id)
	if needed.Own {
		message = origin.Say("This is my plan:\n\n%s\n\nSend /approve or /deny within %d minutes (request %s).", needed.Action, minutes, id)
	}
	message.Buttons = []store.Button{
		{Label: origin.Lang.F("Approve"), Text: "/approve " + id},
		{Label: origin.Lang.F("Deny"), Text: "/deny " + id},
	}
	return message
}

// Unpark implements feature.Loop.
func (t *turn) Unpark(ctx context.Context) (approver store.ID, err error) {
	approval := t.Turn.Approval
	t.Turn.Approval = nil
	switch late := time.Since(approval.Expires); {
	case approval.By != "" && !approval.Granted:
		return "", feature.ErrDenied
	case approval.Granted && late < approvalTimeout:
		// From this commit on the call counts as started, so a crash cannot run it twice.
		return approval.By, t.Commit(ctx)
	case late > -time.Second: // the clock of the daemon that woke the turn may be a little ahead
		return "", feature.ErrExpired
	}
	return "", feature.ErrSuperseded
}
