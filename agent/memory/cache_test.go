package memory

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"magpie/agent/tools/tooltest"
	"magpie/internal/feature"
	"magpie/store"
)

// sentences makes JSON lines of twenty words each, some common and most rare.
func sentences(count int) (lines string, sentence func(words int) string) {
	random := rand.New(rand.NewPCG(1, 2))
	zipf := rand.NewZipf(random, 1.1, 4, 30000)
	sentence = func(words int) (text string) {
		for range words {
			for n := zipf.Uint64() + 400; n > 0; n /= 19 {
				text += string("bcdfghjklmnpqrtvwxz"[n%19]) + string("aou"[n%3])
			}
			text += " "
		}
		return text
	}
	var all strings.Builder
	for i := range count {
		fmt.Fprintf(&all, `{"id":%d,"text":%q}`+"\n", i, sentence(20))
	}
	return all.String(), sentence
}

func TestAnEmptyScopeCostsAReadForEachHookAndNoWrite(t *testing.T) {
	r := newRig(t)
	ctx := t.Context()
	got := r.persona(ctx, &feature.Work{Turn: store.Turn{Origin: r.origin}}) + r.withProfile(ctx, r.origin, store.Preface{}, false).Stamp + r.notes("hello there")
	effects := r.after(ctx, feature.Ending{Turn: store.Turn{Origin: r.origin}, Entries: r.turn("hello there", "Hi!")})
	if got != "" || !effects.Empty() || r.db.reads > 3 || len(r.caches) > 0 || r.preface().Profile != "" {
		t.Errorf("got %q and %+v after %d reads, with %d caches", got, effects, r.db.reads, len(r.caches))
	}
}

func TestAnotherDaemonsSaveCostsOnlyItsOwnReads(t *testing.T) {
	r := newRig(t)
	lines, _ := sentences(pageSize + 1)
	r.check(r.load(lines))
	if n := len(r.texts()); n != pageSize+1 {
		t.Fatalf("%d records", n)
	}
	r.twin().remember("The kettle is broken", "")
	r.db.reads = 0
	if tooltest.Has(t, r.found("kettle"), "broken"); r.db.reads > 2 {
		t.Errorf("%d reads", r.db.reads)
	}
}

func TestShelvesAgreeWithTheStoreInAnyOrderOfCommits(t *testing.T) {
	r := newRig(t)
	daemons := []*rig{r, r.twin(), r.twin()}
	random := rand.New(rand.NewPCG(3, 4))
	var pending []store.Effects
	for step := range 150 {
		d := daemons[random.IntN(len(daemons))]
		known, _, err := d.List(t.Context(), d.origin.Scope(), 0, 1000)
		r.check(err)
		args := toolArgs{Action: "save", Text: fmt.Sprint("fact ", step)}
		if len(known) > 0 && step%2 == 0 {
			args.ID, args.Action = known[random.IntN(len(known))].ID, []string{"save", "forget"}[random.IntN(2)]
		}
		_, effects := d.draft(args)
		if pending = append(pending, effects); step%97 == 96 {
			d.apply(erase(t.Context(), d.origin.Scope()))
		}
		for len(pending) > random.IntN(4) {
			i := random.IntN(len(pending))
			r.apply(pending[i], nil)
			pending = slices.Delete(pending, i, i+1)
		}
		if got, want := slices.Sorted(slices.Values(d.texts())), slices.Sorted(slices.Values(r.twin().texts())); !slices.Equal(got, want) {
			t.Fatalf("step %d: a cache has %q, and the store %q", step, got, want)
		}
	}
}

func TestConcurrentSavesAreAllKept(t *testing.T) {
	r := newRig(t)
	r.config.Store = r.db.Store // which counts nothing
	var wg sync.WaitGroup
	for i := range 20 {
		wg.Go(func() { r.remember(fmt.Sprint("invoice ", i), "") })
	}
	if wg.Wait(); len(r.texts()) != 20 {
		t.Errorf("kept %q", r.texts())
	}
}

func TestAnIdleShelfIsDroppedAndMissesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		r.remember("first", "")
		r.holds("first")
		time.Sleep(time.Second)
		r.twin().remember("second", "")
		time.Sleep(2 * keepChanges)
		synctest.Wait()
		if len(r.caches) > 0 {
			t.Error("the cache is still there")
		}
		r.holds("second", "first")
	})
}

func TestLimits(t *testing.T) {
	r := newRig(t)
	fill := func(source Source, count int) (store.Effects, error) {
		return r.write(t.Context(), r.origin.Scope(), func(d *draft) error {
			for i := range count {
				d.put(Record{Text: fmt.Sprint(source, " ", i, " of ", count), Source: source})
			}
			return nil
		})
	}
	r.apply(fill(Summarised, 2000))
	r.apply(fill(Summarised, 2))
	if texts := r.texts(); len(texts) != 2000 || texts[0] != "summary 1 of 2" || texts[1999] != "summary 2 of 2000" {
		t.Errorf("%d records, from %q to %q", len(texts), texts[0], texts[len(texts)-1])
	}
	r.apply(fill(Saved, 5000))
	tooltest.Has(t, r.call(toolArgs{Action: "save", Text: "one too many"}), "error: ", "5000", "forget some")
	tooltest.Lacks(t, r.found("one too many"), "too many")
}

func BenchmarkSearch(b *testing.B) {
	for _, count := range []int{10_000, 100_000} {
		r := newRig(b)
		lines, sentence := sentences(count)
		r.check(r.load(lines))
		search := func(b *testing.B, m *rig) {
			if hits, err := m.Search(b.Context(), r.origin, sentence(6), 10); err != nil || len(hits) == 0 {
				b.Fatal(hits, err)
			}
		}
		search(b, r)
		b.Run(fmt.Sprint("warm/", count), func(b *testing.B) {
			for b.Loop() {
				search(b, r)
			}
		})
		b.Run(fmt.Sprint("after_a_save/", count), func(b *testing.B) {
			for b.Loop() {
				b.StopTimer()
				r.remember(sentence(20), "")
				b.StartTimer()
				search(b, r)
			}
		})
		b.Run(fmt.Sprint("cold/", count), func(b *testing.B) {
			for b.Loop() {
				cold := r.twin()
				search(b, cold)
				cold.drop(r.origin.Scope())
			}
		})
	}
}
