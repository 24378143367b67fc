package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"strings"

	"magpie/agent/tools"
	"magpie/store"
)

const (
	// failed starts the result of a call that failed.
	failed = "error: "
	// maxResult is in bytes. A model with a small window gets less: about a quarter of it.
	maxResult = 32 << 10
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
		t.Chat.Status("⏳ " + cmp.Or(tools.Intent(calls[i].Args), t.Turn.Origin.Lang.F("Working with %s", calls[i].Name)))
		setting := &tools.Call{Origin: t.Turn.Origin, Owner: t.Owner, Scheduled: t.Turn.Task != "", Workspace: t.files,
			MaxUpload: t.Chat.MaxUpload(), MaxResult: min(maxResult, t.window()*3/4), Secrets: t.Secrets}
		result, err := t.call(ctx, setting, calls[i], resumed && i == done)
		if err != nil && ctx.Err() != nil {
			return nil, err
		}
		if err != nil {
			result = failed + err.Error()
		}
		t.record(store.Entry{Role: store.Tool, Answers: i, Text: result})
		t.queue(setting.Outbox...)
		setting.Outbox, t.Turn.After = nil, append(t.Turn.After, setting.Afterwards...)
		if t.step.Add(setting.Effects); setting.Answer != nil {
			return setting.Answer, nil
		}
		if err := t.commit(ctx, &t.Turn); err != nil {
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

func (t *turn) call(ctx context.Context, setting *tools.Call, call store.Call, again bool) (result string, err error) {
	i := slices.IndexFunc(t.Tools, func(tool tools.Tool) bool { return tool.Name == call.Name })
	if i < 0 {
		var names []string
		for _, tool := range t.Tools {
			names = append(names, tool.Name)
		}
		return "", fmt.Errorf("there is no tool %q; there are %s", call.Name, strings.Join(names, ", "))
	}
	if again && t.Tools[i].Class == tools.Unsafe {
		return "", errUnknownOutcome
	}
	defer func() {
		if cause := recover(); cause != nil {
			t.log.Error("a tool panicked", "tool", call.Name, "cause", cause, "stack", string(debug.Stack()))
			*setting, err = tools.Call{}, errors.New("the tool failed through a fault in Magpie")
		}
	}()
	return t.Tools[i].Run(ctx, setting, call.Args)
}
