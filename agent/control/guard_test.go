package control

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"magpie/agent/marks"
	"magpie/internal/feature"
	"magpie/store"
)

func has(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing from:\n%s", part, text)
		}
	}
}

var loops = map[string]struct {
	rule  string // the first that applies at a patience of 3
	most  int
	model func(int) []move
}{
	"same success": {sameCall, 7, same},
	"same failure": {sameCall, 7, func(int) []move { return missing(0) }},
	"same silence": {sameCall, 7, func(int) []move { return shell("true", "(no output)") }},
	"invalid JSON": {sameCall, 7, func(int) []move { return one("shell", `{"comm`, "error: not valid") }},
	"same batch":   {sameCall, 7, func(int) []move { return append(same(0), missing(0)...) }},
	"idle job":     {sameCall, 7, func(int) []move { return one("jobs", `{"id":"a"}`, "Job a is running, with no output.") }},
	"respelled": {sameCall, 7, func(i int) []move {
		return one("fetch", fmt.Sprintf([]string{`{"a":1,"b":{"c":2,"d":3},"_intent":"%d"}`, `{"_intent":"%d", "b":{"d":3,"c":2}, "a":1}`}[i%2], i), "page")
	}},
	"timed": {sameCall, 7, func(i int) []move {
		return shell("go test", fmt.Sprintf("error: FAIL (%d.5s) after %s, %d ms", i, []string{"59s", "1m2s", "80µs"}[i%3], i))
	}},
	"two in turn":   {pattern, 12, func(i int) []move { return shell(fmt.Sprint("echo side", i%2), fmt.Sprint("side", i%2)) }},
	"three in turn": {pattern, 13, func(i int) []move { return shell("cat "+word(i%3), word(i%3)) }},
	"near misses":   {nearMisses, 10, missing},
	"guessed names": {nearMisses, 10, func(i int) []move {
		name := []string{"not", "does", "a", "exist", word(i)}[min(i, 4)]
		return one("read_file", `{"path":"`+name+`.txt"}`, fmt.Sprintf("error: %s.txt does not exist (request f%d)", name, i))
	}},
	"nothing found": {emptyChain, 10, func(i int) []move { return one("find_files", `{"text":"`+word(i)+`"}`, "Nothing found.") }},
	"same wall": {noProgress, 10, func(i int) []move {
		return shell(word(i)+" "+word(i+100)+" "+word(i+200), "error: the sandbox is not available")
	}},
}

func TestHardLimitsHoldWhateverWasLearned(t *testing.T) {
	for name, loop := range loops {
		r := rand.New(rand.NewPCG(1, 2))
		for seed := range uint64(10) {
			u := begin(guardWith(seed+1, anyCounts(r)))
			u.saturation = r.Float64()
			lead := int(seed % 3) // steps of real work
			if seed == 0 {
				lead = lookBack + 2
			}
			u.play(t, func(i int) []move {
				if i < lead {
					return shell("make "+word(i), "made "+word(i))
				}
				return loop.model(i - lead)
			})
			if made := u.requests - lead; u.stop == "" || made > loop.most || made < mayStopFrom {
				t.Fatalf("%s, seed %d: stopped after %d requests, want %d to %d: %q", name, seed, made, mayStopFrom, loop.most, u.stop)
			}
		}
	}
}

func TestEachLoopIsNamedByItsRule(t *testing.T) {
	for name, loop := range loops {
		u := begin(guardWith(1, favouring(3, retry))).play(t, loop.model)
		i := slices.IndexFunc(u.entries, func(e store.Entry) bool { return e.Remedy != nil && e.Remedy.Rule != "" })
		if e := u.entries[i]; e.Remedy.Rule != loop.rule || !strings.HasPrefix(e.Notes, "[") || !strings.HasSuffix(e.Notes, "]") {
			t.Errorf("%s: got %+v with the hint %q, want %s", name, e.Remedy, e.Notes, loop.rule)
		}
	}
}

func TestNoTurnIsStoppedBeforeFiveFruitlessSteps(t *testing.T) {
	for seed := range uint64(16) {
		r := rand.New(rand.NewPCG(seed, 0))
		idle := 0
		u := begin(guardWith(seed+1, favouring(2, terminate, retry))).play(t, upTo(30, func(i int) []move {
			if idle++; idle == mayStopFrom || r.IntN(6) == 0 {
				idle = 0
				return one("fetch", `{"url":"`+word(i)+`"}`, word(i))
			}
			return [][]move{same(i), missing(i), one("search", "{}", "[]")}[r.IntN(3)]
		}))
		if u.stop != "" {
			t.Fatalf("seed %d: %s", seed, u.stop)
		}
	}
}

func TestRealWorkCostsNothing(t *testing.T) {
	between := func(even, odd func(int) []move) func(int) []move {
		return func(i int) []move { return []func(int) []move{even, odd}[i%2](i) }
	}
	edit := func(i int) []move { return one("write_file", `{"content":"`+word(i)+`"}`, "Wrote 3 bytes.") }
	for name, model := range map[string]func(int) []move{
		"many files":      edit,
		"silent commands": func(i int) []move { return shell("touch "+word(i), "(no output)") },
		"a growing count": func(i int) []move { return shell("wc -l < n", fmt.Sprint(i)) },
		"changing errors": func(i int) []move { return shell("try "+fmt.Sprint(i), "error: undefined: "+word(i)) },
		"fewer failures":  func(i int) []move { return shell("test", fmt.Sprintf("error: %d failed", 99-i)) },
		"edit and test":   between(edit, func(i int) []move { return shell("test", "error: exit status 1\n"+word(i)) }),
		"edit and build":  between(edit, func(int) []move { return shell("build", "(no output)") }),
		"sleep and poll":  between(func(int) []move { return shell("sleep 9", "(no output)") }, func(i int) []move { return one("jobs", "{}", fmt.Sprint(i, "%")) }),
		"edit and nine checks": func(i int) []move {
			return [][]move{edit(i), shell("check "+word(i%10), "ok")}[min(1, i%10)]
		},
		"reading again": func(i int) []move { // as after the context was shortened
			return [][]move{shell("cat "+word(i%20), word(i%20)), edit(i)}[i%20/10]
		},
		"a mixed batch": func(i int) []move { return append(same(i), edit(i)...) },
	} {
		g := &Guard{} // it has no store to touch
		u := begin(g).play(t, upTo(lookBack+12, model))
		if len(u.verdicts)+len(u.refused)+len(g.after(t.Context(), u.ending()).Inbox) > 0 || g.draws.Load() > 0 {
			t.Errorf("%s: verdicts %v, refused %v", name, u.verdicts, u.refused)
		}
	}
}

func TestThirdIdenticalCallEarnsAHintAndFifthIsRefused(t *testing.T) {
	for _, patience := range []int{2, 3, 5} {
		u := begin(guardWith(1, favouring(patience, carryOn, redirect))).play(t, same)
		if u.verdicts[2] != nil || u.verdicts[3].Hint == "" || !slices.Equal(u.refused, []int{5, 6}) {
			t.Errorf("patience %d: verdicts %v, refused %v", patience, u.verdicts, u.refused)
		}
		has(t, u.stop, "same call", "shell ×4", "failed: 2", `shell {"command":"echo same"} → same`, "another way", "/why")
	}
	u := begin(nil)
	if u.step(slices.Repeat(same(0), 6)); len(u.refused) != 2 {
		t.Errorf("of six calls in one step, %d were refused", len(u.refused))
	}
	u.step(shell("touch x", "(no output)"))
	if u.step(same(0)); len(u.refused) != 2 {
		t.Error("the call was refused after progress")
	}
}

func TestADigestsPathIsNoChange(t *testing.T) {
	digest := func(path string) string {
		return stable(store.Entry{Text: "[the whole is in " + path + "]", Whole: path})
	}
	if a, b := digest("outputs/abc.txt"), digest("outputs/xyz.txt"); a != b {
		t.Errorf("%q differs from %q", a, b)
	}
	for _, text := range []string{"5 stars", "sha a5s", "12 mice", "3", "v1.2."} {
		if got := stable(store.Entry{Text: text}); got != text {
			t.Errorf("%q became %q", text, got)
		}
	}
}

func TestPatienceIsDrawnOnceAndDecidesWhenATurnIsStuck(t *testing.T) {
	for _, patience := range []int{2, 3, 5} {
		u := begin(guardWith(1, favouring(patience, retry))).play(t, missing)
		for step := 1; step <= u.requests; step++ {
			var remedy store.Remedy
			if v := u.verdicts[step]; v != nil {
				remedy = v.Remedy
			}
			if (remedy.Rule != "") != (step > patience) || (remedy.Patience == patience) != (step == 3) {
				t.Errorf("patience %d, step %d: %+v", patience, step, remedy)
			}
		}
	}
}

func TestRedirectSetsAToolAsideForAWhile(t *testing.T) {
	u := begin(guardWith(1, favouring(2, redirect))).play(t, missing)
	if !slices.Equal(u.refused, []int{6, 7, 9}) {
		t.Errorf("refused the steps %v", u.refused)
	}
	has(t, u.verdicts[5].Hint, `"read_file" is set aside`)
	has(t, u.stop, "No call has worked", "missing7.txt does not exist", "Check that")
}

func TestCompressIsOfferedOnlyWhenTheWindowIsCrowded(t *testing.T) {
	for saturation, want := range map[float64]bool{0.3: false, 0.7: true} {
		u := begin(guardWith(1, favouring(2, compress)))
		if u.saturation = saturation; u.play(t, same).verdicts[3].Compress != want {
			t.Errorf("at %v: %+v", saturation, u.verdicts[3])
		}
	}
}

func TestWaitingForAJobIsToldNotTo(t *testing.T) {
	u := begin(guardWith(1, favouring(2, terminate))).play(t, func(i int) []move {
		return [][]move{shell("sleep 9", "(no output)"), one("jobs", "{}", fmt.Sprintf("a, started %ds ago", i))}[i%2]
	})
	has(t, u.verdicts[5].Hint, "Do not wait")
	if has(t, u.stop, "goes on"); u.requests != 11 {
		t.Errorf("stopped after %d requests", u.requests)
	}
}

func TestStepsAndTokensAreBounded(t *testing.T) {
	work := func(i int) []move { return shell("make "+word(i), "made") }
	for want, g := range map[string]*Guard{"I stopped after 4 steps": {MaxSteps: 4}, "only 3500 tokens": {MaxSteps: 9, MaxTokens: 3500}} {
		has(t, begin(g).play(t, work).stop, want, "shell ×4", "go on")
	}
}

func TestThePersonsWordsStartAfresh(t *testing.T) {
	for _, model := range []func(int) []move{same, missing} {
		u := begin(guardWith(1, favouring(2, redirect)))
		for i := range 5 {
			u.step(model(i))
			u.review(t)
		}
		u.entries, u.refused = append(u.entries, store.Entry{Role: store.User, Account: "telegram:ann", Text: "fixed, go on"}), nil
		if u.step(model(5)); u.refused != nil || u.Guard.review(t.Context(), feature.Step{Entries: u.entries}) != nil {
			t.Errorf("still held against the turn: refused %v", u.refused)
		}
	}
}

func TestARoutineMayRepeatItself(t *testing.T) {
	var entries []store.Entry
	press := store.Call{Name: "browser", Args: `{"press":"Down"}`}
	for range 12 {
		entries = append(entries, store.Entry{Role: store.Assistant, Calls: []store.Call{press}})
		err := allow(entries, press)
		entries = append(entries, store.Entry{Role: store.Tool, Text: "pressed"})
		if v := new(Guard).review(t.Context(), feature.Step{Entries: entries}); err != nil || v != nil {
			t.Fatal(err, v)
		}
	}
}

func TestAStepIsReviewedOnceAcrossARestart(t *testing.T) {
	u := begin(guardWith(1, counts{}))
	for range 3 {
		u.step(same(0))
	}
	if u.review(t); u.verdicts[3] == nil || guardWith(2, counts{}).review(t.Context(), feature.Step{Entries: u.entries}) != nil {
		t.Error("want one verdict")
	}
}

func TestAStoreThatFailsLeavesTheLimits(t *testing.T) {
	g := guardWith(1, counts{})
	g.Store = &fakeStore{err: errors.New("down")}
	if u := begin(g).play(t, same); u.requests != stopAt {
		t.Errorf("%d requests", u.requests)
	}
}

func TestWhatIsShownIsShortAndHintsQuoteNoResult(t *testing.T) {
	long := strings.Repeat("长\n", 5000)
	u := begin(guardWith(1, counts{})).play(t, func(int) []move { return one(long, long, "error: "+long) })
	if len(u.stop) > 700 || strings.Count(u.stop, "\n") != 3 || strings.Contains(u.verdicts[3].Hint, "长") {
		t.Errorf("%s\n%s", u.stop, u.verdicts[3].Hint)
	}
}

func BenchmarkReview(b *testing.B) {
	for name, start := range map[string]string{"work": "", "failures": marks.Failure} {
		for _, size := range []int{500, 16000} {
			u := begin(&Guard{})
			for i := range 300 {
				u.step(shell("make "+word(i), start+word(i+300)+strings.Repeat(" line 12 of output, ", size/20)))
			}
			b.Run(fmt.Sprint(name, "/", size), func(b *testing.B) {
				for b.Loop() {
					u.Guard.review(b.Context(), feature.Step{Entries: u.entries})
				}
			})
		}
	}
}
