package agent

import (
	"cmp"
	"context"
	"errors"
	"runtime/debug"
	"slices"
	"time"

	"magpie/agent/tools"
	"magpie/internal/charset"
	"magpie/store"
)

const (
	// failed starts the result of a call that failed.
	failed = "error: "
	// maxResult is in bytes. A model with a small window gets less: about a quarter of it.
	maxResult = 16000
	// maxAudited is how much of a call's arguments, and of its error, the audit log keeps.
	maxAudited = 2000
)

var errUnknownOutcome = errors.New("the daemon was restarted during this call, so its outcome is unknown; check before repeating it")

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
		setting := &tools.Call{Origin: t.Turn.Origin, Owner: t.Owner, Scheduled: t.Turn.Task != "", Workspace: t.files, Secrets: t.Secrets,
			MaxUpload: t.Chat.MaxUpload(), MaxResult: min(maxResult, t.window()*3/4), Vision: slices.ContainsFunc(t.Models, Model.Vision)}
		if setting.History = t.history; setting.Scheduled {
			setting.Run = &t.Turn.Run
		}
		result, err := t.runCall(ctx, setting, calls[i], resumed && i == done)
		switch {
		case err != nil && (ctx.Err() != nil || errors.Is(err, errParked) || errors.Is(err, store.ErrLeaseLost)):
			return nil, err
		case err != nil:
			result = failed + err.Error()
		}
		shown, whole := t.shorten(result, setting.MaxResult)
		t.record(store.Entry{Role: store.Tool, Answers: i, Text: shown, Whole: whole, Pictures: setting.Pictures})
		if errors.Is(err, errExpired) {
			return nil, err // nobody is there, and a model that asked again would only wait again
		}
		after := t.Turn.After
		t.queue(setting.Outbox...)
		setting.Outbox, t.Turn.After = nil, append(t.Turn.After, setting.Afterwards...)
		if t.step.Add(setting.Effects); setting.Answer != nil {
			return setting.Answer, nil
		}
		if err = t.commit(ctx, &t.Turn); errors.Is(err, store.ErrConflict) {
			// What the call read has changed, as when a job fires while it is being edited. None of its effects happened.
			t.history, t.step, t.Turn.After = t.history[:len(t.history)-1], store.Step{}, after
			t.record(store.Entry{Role: store.Tool, Answers: i, Text: failed + "that changed meanwhile, so nothing was saved; call again"})
			err = t.commit(ctx, &t.Turn)
		}
		if err != nil {
			return nil, err
		}
	}
	return nil, nil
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

// runCall runs one call if it may run, and writes it to the audit log. again says that a crash may have cut it short.
func (t *turn) runCall(ctx context.Context, setting *tools.Call, call store.Call, again bool) (result string, err error) {
	var approver store.ID
	defer func(began time.Time) { t.audit(ctx, call, approver, time.Since(began), err) }(time.Now())
	if t.Turn.Approval != nil {
		if approver, err = t.unpark(ctx); err != nil {
			return "", err
		}
		setting.Approved, again = true, false
	}
	if t.AwaitTool != nil {
		t.AwaitTool(ctx, call.Name)
	}
	tool, err := t.toolbox(ctx).find(call.Name)
	if again && (err != nil || tool.Class == tools.Unsafe) { // a tool that is gone now may have been there then
		return "", errUnknownOutcome
	}
	if err != nil {
		return "", err
	}
	t.Chat.Status("⏳ " + cmp.Or(tools.Intent(call.Args), t.Turn.Origin.Lang.F("Working with %s", call.Name)))
	result, err = t.guard(ctx, tool, setting, call.Args)
	if needed, ok := errors.AsType[*tools.NeedsApproval](err); ok && !setting.Approved {
		return "", t.park(ctx, needed.Action)
	}
	return result, err
}

func (t *turn) guard(ctx context.Context, tool tools.Tool, setting *tools.Call, args string) (result string, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			t.log.Error("a tool panicked", "tool", tool.Name, "cause", cause, "stack", string(debug.Stack()))
			*setting, err = tools.Call{MaxResult: setting.MaxResult}, errors.New("the tool failed through a fault in Magpie")
		}
	}()
	return tool.Run(ctx, setting, args)
}

func (t *turn) audit(ctx context.Context, call store.Call, approver store.ID, took time.Duration, err error) {
	cut := func(text string) string { return charset.Head(t.Secrets.Hide(text), maxAudited) }
	line := []any{"who", t.Turn.Origin.Account, "where", t.Turn.Origin.Address.Key(), "session", t.Lease.Session, "args", cut(call.Args), "ms", took.Milliseconds()}
	if approver != "" {
		line = append(line, "approved_by", approver)
	}
	switch {
	case err == nil:
		line = append(line, "outcome", "ok")
	case errors.Is(err, errParked):
		line = append(line, "outcome", "waiting")
	case ctx.Err() != nil:
		line = append(line, "outcome", "stopped")
	default:
		line = append(line, "outcome", "error", "error", cut(err.Error()))
	}
	t.Audit.Info(cut(call.Name), line...)
}
