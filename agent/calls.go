package agent

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"strings"

	"magpie/agent/tools"
	"magpie/store"
)

var errUnknownOutcome = errors.New("the daemon was restarted during this call, so its outcome is unknown; check before repeating it")

// runCalls runs, in order, the calls of the turn's last reply that have no result, committing each result
// before the next call starts. So in a resumed turn, only the first of them can have been running.
func (t *turn) runCalls(ctx context.Context, resumed bool) error {
	if t.Turn.Steps == 0 {
		return nil // calls without results belong to a turn that was stopped
	}
	calls, done := lastCalls(t.history)
	for i := done; i < len(calls); i++ {
		if err := ctx.Err(); err != nil {
			return err
		}
		setting := &tools.Call{Origin: t.Turn.Origin, Owner: t.Owner, Scheduled: t.Turn.Task != "", MaxUpload: t.Chat.MaxUpload(), Workspace: t.files}
		result, err := t.call(ctx, setting, calls[i], resumed && i == done)
		if err != nil && ctx.Err() != nil {
			return err
		}
		if err != nil {
			result = "error: " + err.Error()
		}
		t.record(store.Entry{Role: store.Tool, Answers: i, Text: result})
		t.step.Add(setting.Effects)
		if err := t.commit(ctx, &t.Turn); err != nil {
			return err
		}
	}
	return nil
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
			setting.Effects, err = store.Effects{}, errors.New("the tool failed through a fault in Magpie")
		}
	}()
	return t.Tools[i].Run(ctx, setting, call.Args)
}
