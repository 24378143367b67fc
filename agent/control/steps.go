package control

import (
	"slices"
	"strings"

	"magpie/agent/marks"
	"magpie/store"
)

const (
	// refusal starts the error of a call that Refuse kept from running.
	refusal = "this call was held back: "
	// lookBack is how many steps are compared, which bounds the cost of a review.
	lookBack = 32
)

// call is a tool with canonical arguments.
type call struct{ tool, args string }

// attempt is a call with its result.
type attempt struct {
	call
	result                 string
	failed, empty, refused bool
	// fruitful is true if the result is news. echo is true if some call has given it before.
	fruitful, echo bool
	// recheck is true if the call is made again for the first time since another brought news, as
	// checks are after an edit. That is no progress, but neither is it held against the turn.
	recheck bool
	// nearMiss is true if nearly the same arguments have failed in the same way.
	nearMiss bool
	// repeats counts the times in a row that the call has given this result. Progress in between takes it back to two.
	repeats int
}

// step is a reply of the model, with what came of it.
type step struct {
	attempts []attempt
	tokens   int
	// fruitful is true if the step brought news, was the answer, or was followed by the person's words.
	fruitful bool
	remedy   store.Remedy // zero if none followed it
}

// trail is what a turn has done.
type trail struct {
	steps []step
	known
}

// known is what calls have given since the person last spoke.
type known struct {
	latest   map[call]streak
	givers   map[string][]call // by result
	failures []failure
	// stale holds the calls that were made since the last news, or brought it.
	stale map[call]bool
}

// streak is a call's latest result, made stable, and its repeats.
type streak struct {
	result  string
	repeats int
}

func nothingKnown() known {
	return known{latest: map[call]streak{}, givers: map[string][]call{}, stale: map[call]bool{}}
}

// scripted reports whether an assistant entry is a routine's or a plan's. Those end by themselves, and may repeat a call on purpose.
func scripted(e store.Entry) bool { return e.Model == "" && e.Usage == store.Usage{} }

// recent is the entries of the model's last steps.
func recent(entries []store.Entry) []store.Entry {
	steps := 0
	for i, e := range slices.Backward(entries) {
		if e.Role == store.Assistant && !scripted(e) {
			steps++
			if steps == lookBack {
				return entries[i:]
			}
		}
	}
	return entries
}

// follow reads the model's steps from a turn's entries.
func follow(entries []store.Entry) trail {
	t := trail{known: nothingKnown()}
	var calls []store.Call
	for _, e := range entries {
		if e.Role == store.Assistant {
			calls = nil
			if !scripted(e) {
				calls = e.Calls
				t.steps = append(t.steps, step{tokens: e.Usage.Input + e.Usage.Output, fruitful: len(calls) == 0})
			}
		}
		if len(t.steps) == 0 {
			continue
		}
		switch last := &t.steps[len(t.steps)-1]; {
		case e.Remedy != nil:
			last.remedy = *e.Remedy
		case e.Role == store.User && e.Account != "":
			// The person may have fixed what was wrong, or asked for the same again.
			t.known = nothingKnown()
			last.fruitful = true
			last.attempts = nil
			for i := range t.steps {
				t.steps[i].remedy.Aside = ""
			}
		case e.Role == store.Tool && e.Answers < len(calls):
			a := t.judge(calls[e.Answers], e)
			last.attempts = append(last.attempts, a)
			last.fruitful = last.fruitful || a.fruitful
		}
	}
	return t
}

// judge compares a call and its result with the earlier ones, and adds them to those.
func (k *known) judge(made store.Call, result store.Entry) attempt {
	a := attempt{
		call:    call{made.Name, canonical(made.Args)},
		result:  result.Text,
		repeats: 1,
		failed:  marks.Failed(result),
		refused: marks.Failed(result) && strings.HasPrefix(result.Text, marks.Failure+refusal),
		empty:   foundNothing(result.Text),
	}
	before, again := k.latest[a.call]
	text := stable(result)
	if again && (a.refused || before.result == text) {
		a.repeats = 2
		if k.stale[a.call] {
			a.repeats = before.repeats + 1
		}
	}
	if a.refused {
		if again {
			k.latest[a.call] = streak{before.result, a.repeats}
			k.stale[a.call] = true
		}
		return a
	}
	a.echo = len(k.givers[text]) > 0
	a.recheck = again && !k.stale[a.call]
	newResult := !slices.Contains(k.givers[text], a.call)
	a.fruitful = newResult && (again || !a.empty) // to find nothing is news only where there was something before
	if a.failed && !again {
		f := failureOf(a)
		for _, earlier := range k.failures[max(0, len(k.failures)-lookBack):] {
			if f.alike(earlier) {
				a.fruitful = false
				a.nearMiss = a.nearMiss || f.near(earlier)
			}
		}
		k.failures = append(k.failures, f)
	}
	if a.fruitful {
		clear(k.stale)
	}
	k.latest[a.call] = streak{text, a.repeats}
	k.givers[text] = append(k.givers[text], a.call)
	k.stale[a.call] = true
	return a
}
