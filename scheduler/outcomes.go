package scheduler

import (
	"context"

	"magpie/internal/i18n"
	"magpie/store"
)

// Ended returns the writes that record how a job's run has ended. None of them can conflict.
// failure is the zero Phrase on success.
func (s *Scheduler) Ended(_ context.Context, turn store.Turn, _ string, failure i18n.Phrase) (effects store.Effects) {
	if turn.Run.Mode == store.Check && !failure.IsZero() {
		effects.Outbox = append(effects.Outbox, turn.Explain(failure))
	}
	return effects
}
