package history

import (
	"slices"

	"magpie/agent/model"
	"magpie/store"
)

// The rungs of the ladder, in hundredths of the window. Each changes the prefix of requests, and so
// costs a provider's cache: it is taken only if it frees at least worthwhile.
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

// Thin is the first rung. If a request whose system prompt and tools take fixed tokens has reached it, Thin returns
// the new Preface.Fresh, and the results that lose text, each after the entry that called for it.
func Thin(journal []store.Entry, fixed, window int) (fresh int, losing []store.Entry, due bool) {
	size := fixed + model.Tokens(View(journal)...)
	if size < window*thinAt/100 {
		return 0, nil, false
	}
	// What the model has not answered yet stays whole, however large.
	old, room, answered := len(journal), window*keepFresh/100, false
	for ; old > 0; old-- {
		entry := journal[old-1]
		if room -= model.Tokens(entry); room < 0 && answered {
			break
		}
		answered = answered || entry.Role == store.Assistant
	}
	before := thinned(journal)
	if old <= before || model.Tokens(show(journal, before)...)-model.Tokens(show(journal, old)...) < window*worthwhile/100 {
		return 0, nil, false
	}
	start := 0
	for _, turn := range Turns(journal) {
		for i, entry := range turn {
			if at := start + i; at < old && !isWithdrawn(turn) && (len(entry.Calls) > 0 || at >= before && isLong(entry)) {
				if entry.Role == store.Assistant {
					entry.Text = ""
				}
				losing = append(losing, entry)
			}
		}
		start += len(turn)
	}
	return len(journal) - old, losing, true
}

// Oldest is the second rung: how many of the first entries are to be summarised. They are whole turns, and never the last.
func Oldest(journal []store.Entry, fixed, window int) (count int) {
	size := fixed + model.Tokens(View(journal)...)
	if size < window*summariseAt/100 {
		return 0
	}
	old, freed, turns := thinned(journal), 0, Turns(journal)
	for _, turn := range turns[:max(0, len(turns)-1)] {
		if size-freed <= window*summariseTo/100 {
			break
		}
		freed, count = freed+model.Tokens(show(turn, old-count)...), count+len(turn)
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
