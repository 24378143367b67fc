package agent

import (
	"context"
	"slices"

	"magpie/agent/history"
	"magpie/agent/hook"
	"magpie/internal/i18n"
	"magpie/store"
)

// stuck ends a turn that the guard has stopped.
type stuck struct{ why i18n.Phrase }

func (s stuck) Error() string { return "the guard stopped the turn" }

// review lets the guard and the hooks have their say between a step's results and the next request.
func (t *turn) review(ctx context.Context) error {
	if t.Turn.Steps == 0 {
		return nil
	}
	frame := t.frame(ctx)
	used := size(frame, t.history)
	if verdict := t.Guard.Review(ctx, history.Last(t.history), float64(used)/float64(max(1, t.window()))); verdict != nil {
		entry := store.Entry{Role: store.User, Notes: verdict.Hint, Remedy: &verdict.Remedy}
		if verdict.Hint == "" {
			entry.Role = store.System
		}
		if t.record(entry); !verdict.Stop.IsZero() {
			return stuck{verdict.Stop}
		}
		if verdict.Compress { // as if the window were nearly full
			if err := t.climb(ctx, frame.Tokens(), min(t.window(), used*4/3)); err != nil {
				return err
			}
		}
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

// hooks lists those whose group is on for this turn.
func (t *turn) hooks() []hook.Set {
	return slices.DeleteFunc(slices.Clone(t.Hooks), func(hooks hook.Set) bool { return slices.Contains(t.Off, hooks.Group) })
}

// after lets the hooks see the turn that has ended.
func (t *turn) after(ctx context.Context, failure i18n.Phrase, stuck bool) {
	own := history.Last(t.history)
	if len(own) == 0 || t.Turn.Run.Mode == store.Compact {
		return
	}
	ending := hook.Ending{Session: t.Lease.Session, Turn: t.Turn, Entries: own, Earlier: t.history[:len(t.history)-len(own)], Failure: failure.String(), Stuck: stuck}
	for _, hooks := range t.hooks() {
		if hooks.After != nil {
			t.step.Add(hooks.After(ctx, ending))
		}
	}
}
