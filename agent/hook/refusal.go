package hook

import (
	"context"
	"errors"

	"magpie/agent/tools"
	"magpie/internal/i18n"
	"magpie/store"
)

// Refusal is an error of the asker's making, and fit to show. Any other is the store's.
type Refusal struct{ i18n.Phrase }

func (r Refusal) Error() string { return r.String() }

// Refuse returns a Refusal.
func Refuse(why i18n.Phrase) error { return Refusal{why} }

// Explained makes a chat command's Refusal its answer, in the place of all else that it has done.
func Explained(run func(context.Context, *tools.Call, string) error) func(context.Context, *tools.Call, string) error {
	return func(ctx context.Context, call *tools.Call, args string) error {
		err := run(ctx, call, args)
		refusal, refused := errors.AsType[Refusal](err)
		if !refused {
			return err
		}
		call.Effects = store.Effects{}
		call.Say("That did not work: %v.", refusal.Phrase)
		return nil
	}
}
