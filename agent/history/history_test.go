package history

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"
	"time"

	"magpie/agent/model"
	"magpie/store"
)

func journal(random *rand.Rand) (entries []store.Entry) {
	add := func(entry store.Entry) {
		entry.At = time.Unix(1, 0)
		entries = append(entries, entry)
	}
	add(store.Entry{Role: store.System, Preface: &store.Preface{Summary: "goal: the summary"}})
	for turn := range 1 + random.IntN(12) {
		add(store.Entry{Role: store.User, Opens: true, Text: fmt.Sprint("question ", turn)})
		for range random.IntN(5) {
			args := fmt.Sprintf(`{"path":"notes/%d.md","content":%q}`, turn, strings.Repeat("字", random.IntN(3000)))
			add(store.Entry{Role: store.Assistant, Calls: []store.Call{{Name: "write_file", Args: args}}})
			add(store.Entry{Role: store.Tool, Text: strings.Repeat("row ", random.IntN(3000))})
		}
	}
	return entries
}

func TestFitKeepsTheLiveTurnAndEveryPair(t *testing.T) {
	for seed := range uint64(50) {
		build := func() []store.Entry { return journal(rand.New(rand.NewPCG(seed, 0))) }
		entries, room := build(), 2500+int(seed)*400
		fitted := Fit(View(entries), room)
		turns, kept := Turns(entries), Turns(fitted)
		live, sent := turns[len(turns)-1], kept[len(kept)-1]
		if len(sent) != len(live) || sent[0].Text != live[0].Text || model.Tokens(fitted...) > room {
			t.Fatalf("seed %d: %d tokens for %d, and %d of the live turn's %d entries", seed, model.Tokens(fitted...), room, len(sent), len(live))
		}
		if len(kept) > 1 && !strings.Contains(fitted[0].Text, "the summary") {
			t.Errorf("seed %d: a turn has outlasted the summary", seed)
		}
		for i, entry := range fitted {
			if (entry.Role == store.Tool) != (i > 0 && len(fitted[i-1].Calls) > 0) {
				t.Fatalf("seed %d: entry %d is unpaired", seed, i)
			}
		}
		if !reflect.DeepEqual(entries, build()) {
			t.Fatalf("seed %d: the journal was changed", seed)
		}
	}
}

func TestExtractKeepsPathsErrorsAndTheNewest(t *testing.T) {
	entries := journal(rand.New(rand.NewPCG(3, 0)))
	entries = append(entries,
		store.Entry{Role: store.User, Opens: true, Text: "[Now: today]\nthe last one\n[Attached file, saved as downloads/季度 报告.xlsx]"},
		store.Entry{Role: store.Tool, Text: "error: no such sheet", Failed: true},
		store.Entry{Role: store.User, Opens: true, Text: "filtered"}, store.Entry{Role: store.Assistant, Withdraws: true})
	got := ExtractSummary("goal: earlier", entries, 600)
	for _, want := range []string{"goal: earlier", "notes/", "downloads/季度 报告.xlsx", "asked: the last one", "error: no such sheet"} {
		if !strings.Contains(got, want) || strings.Contains(got, "filtered") || model.TextTokens(got) > 600 {
			t.Errorf("want %q in %q", want, got)
		}
	}
}

func TestPicturesArePruned(t *testing.T) {
	var entries []store.Entry
	for range 4 {
		entries = append(entries, store.Entry{Role: store.User, Opens: true, Pictures: []store.Picture{{}}}, store.Entry{Role: store.Assistant})
	}
	fresh, _, due := Prune(entries, 0, 16000)
	view := View(append(entries, store.Entry{Role: store.System, Preface: &store.Preface{Fresh: &fresh}}))
	if !due || len(view[0].Pictures) != 0 || len(view[6].Pictures) != 1 {
		t.Errorf("due: %v, view: %+v", due, view)
	}
}
