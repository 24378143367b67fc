// Package history decides which parts of a journal a model is shown, and what is dropped as its window fills. It does no I/O.
//
// View is what is shown. In compact.go, Prune and ToSummarise say how to shrink the journal, and Fit shrinks one request.
package history

import (
	"cmp"
	"iter"
	"slices"
	"strings"

	"magpie/internal/charset"
	"magpie/store"
)

const (
	// prunedSize is how many bytes of a tool's result remain once it is pruned.
	prunedSize = 400
	leftOut    = "\n[The rest is left out for lack of room.]"
)

// Turns splits entries where turns begin.
func Turns(entries []store.Entry) (turns [][]store.Entry) {
	start := 0
	for i := 1; i <= len(entries); i++ {
		if i == len(entries) || entries[i].Opens {
			turns = append(turns, entries[start:i])
			start = i
		}
	}
	return turns
}

// Last returns the entries of the last turn.
func Last(entries []store.Entry) []store.Entry {
	for i, entry := range slices.Backward(entries) {
		if entry.Opens {
			return entries[i:]
		}
	}
	return entries
}

// Results yields each call of entries that has a result, with that result.
func Results(entries []store.Entry) iter.Seq2[store.Call, store.Entry] {
	return func(yield func(store.Call, store.Entry) bool) {
		var calls []store.Call
		for _, entry := range entries {
			if entry.Role == store.Assistant {
				calls = entry.Calls
			}
			if entry.Role == store.Tool && entry.Answers < len(calls) && !yield(calls[entry.Answers], entry) {
				return
			}
		}
	}
}

// Said returns what an account has said in entries, and the first line of its last message that /stop withdrew.
func Said(entries []store.Entry, account store.ID) (said, stopped string) {
	for _, entry := range entries {
		if entry.Account == account {
			said, stopped = strings.TrimSpace(said+"\n"+entry.Said), cmp.Or(entry.Stopped, stopped)
		}
	}
	return said, stopped
}

// Cites reports whether entries have a citation of a kind.
func Cites(entries []store.Entry, kind string) bool {
	ofKind := func(c store.Citation) bool { return c.Kind == kind }
	return slices.ContainsFunc(entries, func(entry store.Entry) bool { return slices.ContainsFunc(entry.Citations, ofKind) })
}

// Shows reports whether a line is the one that a citation refers to. A digest may have put words before it.
func Shows(line string, c store.Citation) bool { return strings.Contains(" "+line, " "+c.Start) }

// Uncite returns a copy of entries without their stale citations of a kind, and without the lines that those refer to.
func Uncite(entries []store.Entry, kind string, stale func(store.Citation) bool) []store.Entry {
	entries = slices.Clone(entries)
	for i, entry := range entries {
		shown := &entries[i].Notes
		if entry.Role == store.Tool {
			shown = &entries[i].Text
		}
		entries[i].Citations = slices.DeleteFunc(slices.Clone(entry.Citations), func(c store.Citation) bool {
			if c.Kind != kind || !stale(c) {
				return false
			}
			*shown = strings.Join(slices.DeleteFunc(strings.Split(*shown, "\n"), func(line string) bool { return Shows(line, c) }), "\n")
			return true
		})
	}
	return entries
}

// Preface returns the journal's preface, with Fresh counted from the journal's end, so that it can be appended again as it is.
func Preface(journal []store.Entry) store.Preface {
	for i, entry := range slices.Backward(journal) {
		if entry.Preface != nil {
			preface := *entry.Preface
			if preface.Fresh != nil {
				preface.Fresh = new(*preface.Fresh + len(journal) - i)
			}
			return preface
		}
	}
	return store.Preface{}
}

// prunedCount is how many of a journal's first entries are sent pruned.
func prunedCount(journal []store.Entry) int {
	if fresh := Preface(journal).Fresh; fresh != nil {
		return max(0, len(journal)-*fresh)
	}
	return 0
}

// View returns a journal as a model is shown it: the summary first, old results pruned, and nothing that was withdrawn.
func View(journal []store.Entry) []store.Entry {
	var entries []store.Entry
	if summary := Preface(journal).Summary; summary != "" {
		entries = append(entries, store.Entry{Role: store.User, Opens: true,
			Text: "[Summary of the conversation so far. The memory tool can search its details.]\n" + summary + "\n[End of the summary.]"})
	}
	return append(entries, show(journal, prunedCount(journal))...)
}

// show is View without the summary, for entries of which the first old ones are pruned.
func show(journal []store.Entry, old int) []store.Entry {
	entries := make([]store.Entry, 0, len(journal))
	for i, entry := range spoken(journal) {
		if i < old {
			entry = prune(entry)
		}
		if entry.Notes != "" {
			entry.Text += "\n" + entry.Notes
			entry.Notes = ""
		}
		entries = append(entries, entry)
	}
	return entries
}

// Visible returns what people, the model and tools have said in entries: no preface, and no turn that was withdrawn.
func Visible(entries []store.Entry) []store.Entry {
	kept := make([]store.Entry, 0, len(entries))
	for _, entry := range spoken(entries) {
		kept = append(kept, entry)
	}
	return kept
}

// spoken yields the entries that Visible returns, with their positions.
func spoken(entries []store.Entry) iter.Seq2[int, store.Entry] {
	return func(yield func(int, store.Entry) bool) {
		start := 0
		for _, turn := range Turns(entries) {
			withdrawn := slices.ContainsFunc(turn, func(entry store.Entry) bool { return entry.Withdraws })
			for i, entry := range turn {
				if !withdrawn && entry.Role != store.System && !yield(start+i, entry) {
					return
				}
			}
			start += len(turn)
		}
	}
}

func isLong(entry store.Entry) bool {
	return entry.Role == store.Tool && len(entry.Text) > 2*prunedSize
}

// prune shortens a long result and removes pictures.
func prune(entry store.Entry) store.Entry {
	if isLong(entry) {
		entry.Text = charset.Head(entry.Text, prunedSize) + leftOut
	}
	if len(entry.Pictures) > 0 {
		entry.Text += "\n[The picture is no longer shown.]"
		entry.Pictures = nil
	}
	return entry
}

// Scale is how many tokens the provider last counted for each that was estimated. It is
// bounded, since some leave out what they had cached, and some add prompts of their own.
func Scale(journal []store.Entry) float64 {
	for _, entry := range slices.Backward(journal) {
		if usage := entry.Usage; usage.Input > 0 && usage.Estimate > 0 {
			return min(max(float64(usage.Input)/float64(usage.Estimate), 0.6), 2)
		}
	}
	return 1
}
