package history

import (
	"slices"

	"magpie/agent/model"
	"magpie/internal/schema"
	"magpie/store"
)

// The stages of compaction, in hundredths of the window. Each changes the prefix of requests, and so
// costs a provider's cache: it is done only if it frees at least worthwhile.
const (
	thinAt      = 50
	keepFresh   = 20
	summariseAt = 70
	summariseTo = 35
	cutAt       = 95
	worthwhile  = 10
)

// Ceiling is the most that a request may hold. It leaves room for a reply.
func Ceiling(window int) int { return min(window*cutAt/100, window-min(window/4, 8192)) }

// SummaryRoom is the most tokens that a summary may have.
func SummaryRoom(window int) int { return min(window/12, 2500) }

// Thin is the first stage. If a request whose system prompt and tools take fixed tokens has reached it, Thin returns
// the new Preface.Fresh, and the results that lose text, each after the entry that called for it.
func Thin(journal []store.Entry, fixed, window int) (fresh int, losing []store.Entry, due bool) {
	size := fixed + model.Tokens(View(journal)...)
	if size < window*thinAt/100 {
		return 0, nil, false
	}
	before := thinned(journal)
	old := freshFrom(journal, window*keepFresh/100)
	if old <= before {
		return 0, nil, false
	}
	freed := model.Tokens(show(journal, before)...) - model.Tokens(show(journal, old)...)
	if freed < window*worthwhile/100 {
		return 0, nil, false
	}
	at := 0
	for _, turn := range Turns(journal) {
		withdrawn := isWithdrawn(turn)
		for _, entry := range turn {
			switch {
			case withdrawn || at >= old:
			case len(entry.Calls) > 0:
				entry.Text = "" // it stays in the window
				losing = append(losing, entry)
			case at >= before && isLong(entry):
				losing = append(losing, entry)
			}
			at++
		}
	}
	return len(journal) - old, losing, true
}

// freshFrom is the position of the first of the newest entries that fit some room.
// What the model has not answered yet is among them, however large.
func freshFrom(journal []store.Entry, room int) int {
	answered := false
	for i, entry := range slices.Backward(journal) {
		room -= model.Tokens(entry)
		if room < 0 && answered {
			return i + 1
		}
		answered = answered || entry.Role == store.Assistant
	}
	return 0
}

// Oldest is the second stage: how many of the first entries are to be summarised. They are whole turns, and never the last.
func Oldest(journal []store.Entry, fixed, window int) (count int) {
	size := fixed + model.Tokens(View(journal)...)
	if size < window*summariseAt/100 {
		return 0
	}
	old := thinned(journal)
	freed := 0
	turns := Turns(journal)
	for _, turn := range turns[:max(0, len(turns)-1)] {
		if size-freed <= window*summariseTo/100 {
			break
		}
		freed += model.Tokens(show(turn, old-count)...)
		count += len(turn)
	}
	if freed == 0 || freed < window*worthwhile/100 && size <= Ceiling(window) {
		return 0
	}
	return count
}

// Leaving returns what is to be archived of a journal's first entries: all that was said, but for the results that were when they were thinned.
func Leaving(journal []store.Entry, count int) []store.Entry {
	entries := slices.Clone(journal[:count])
	for i := range min(count, thinned(journal)) {
		if isLong(entries[i]) {
			entries[i].Text = ""
		}
	}
	return Spoken(entries)
}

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
		args, err := schema.EditStrings(call.Args, func(_, text string) (string, error) {
			return thin(store.Entry{Role: store.Tool, Text: text}).Text, nil
		})
		if err == nil && len(args) < len(call.Args) {
			entry.Calls[i].Args = args
		}
	}
	return entry
}
