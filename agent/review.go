package agent

import (
	"context"
	"slices"

	"magpie/agent/history"
	"magpie/agent/hook"
	"magpie/store"
)

// review lets the guard and the hooks have their say between a step's results and the next request.
func (t *turn) review(ctx context.Context) error {
	if t.Turn.Steps == 0 {
		return nil
	}
	if err := t.consultGuard(ctx); err != nil {
		return err
	}
	for _, hooks := range t.hooks() {
		if hooks.Remind == nil {
			continue
		}
		if notes := hooks.Remind(ctx, t.Lease.Session, t.Turn); notes != "" {
			t.record(store.Entry{Role: store.User, Notes: notes})
		}
	}
	return nil
}

// consultGuard records the guard's verdict, if it has one, and carries it out.
func (t *turn) consultGuard(ctx context.Context) error {
	frame := t.frame(ctx)
	used := size(frame, t.history)
	verdict := t.Guard.Review(ctx, history.Last(t.history), float64(used)/float64(max(1, t.window())))
	if verdict == nil {
		return nil
	}
	entry := store.Entry{Role: store.User, Notes: verdict.Hint, Remedy: &verdict.Remedy}
	if verdict.Hint == "" {
		entry.Role = store.System
	}
	t.record(entry)
	switch {
	case !verdict.Stop.IsZero():
		return stuck{verdict.Stop}
	case verdict.Compress: // as if the window were nearly full
		return t.climb(ctx, frame.Tokens(), min(t.window(), used*4/3))
	}
	return nil
}

// hooks lists those whose group is on for this turn.
func (t *turn) hooks() []hook.Set {
	return slices.DeleteFunc(slices.Clone(t.Hooks), func(hooks hook.Set) bool { return slices.Contains(t.Off, hooks.Group) })
}
