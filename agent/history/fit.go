package history

import (
	"slices"

	"magpie/agent/model"
	"magpie/agent/script"
	"magpie/store"
)

// Fit cuts a view down to room tokens, if it can: by the oldest turns, then the summary, and then the results and
// the long arguments of the last turn, oldest first. The messages of that turn, and each call and result, stay.
func Fit(view []store.Entry, room int) []store.Entry {
	size := model.Tokens(view...)
	if size <= room {
		return view
	}
	view, size = dropTurns(view, size, room)
	for i := 0; size > room && i < len(view); i++ {
		if view[i].Role != store.User {
			size -= model.Tokens(view[i])
			view[i] = thinCalls(thin(view[i]))
			size += model.Tokens(view[i])
		}
	}
	return view
}

// dropTurns returns a copy of a view of some size without its oldest turns, and the size of that.
// They go a quarter of the room at a time, so that the next requests begin as this one does.
func dropTurns(view []store.Entry, size, room int) ([]store.Entry, int) {
	quarter := max(1, room/4)
	excess := (size - room + quarter - 1) / quarter * quarter // rounded up
	goal := size - excess
	turns := Turns(view)
	for len(turns) > 1 && size > goal {
		oldest := 0
		if isSummary(turns[0]) && len(turns) > 2 {
			oldest = 1
		}
		tokens := model.Tokens(turns[oldest]...)
		if size <= room && (isSummary(turns[oldest]) || tokens > quarter) {
			break // it fits, and rounding is not worth that much
		}
		size -= tokens
		turns = slices.Delete(turns, oldest, oldest+1)
	}
	return slices.Concat(turns...), size
}

// isSummary tells the turn that View has added: only that has no time.
func isSummary(turn []store.Entry) bool { return turn[0].At.IsZero() }

func thinCalls(entry store.Entry) store.Entry {
	entry.Calls = slices.Clone(entry.Calls)
	for i, call := range entry.Calls {
		args, err := script.EditStrings(call.Args, func(_, text string) (string, error) {
			return thin(store.Entry{Role: store.Tool, Text: text}).Text, nil
		})
		if err == nil && len(args) < len(call.Args) {
			entry.Calls[i].Args = args
		}
	}
	return entry
}
