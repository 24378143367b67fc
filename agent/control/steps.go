package control

import (
	"encoding/json"
	"slices"
	"strings"
	"unicode"

	"magpie/store"
)

const (
	// refusal starts the error of a call that allow kept from running.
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
	// productive is true if the result is new information, and duplicate if some call has given it before.
	productive, duplicate bool
	// recheck is true if the call is made again for the first time since another was productive, as
	// tests are after an edit. That is no progress, but it does not count against the turn either.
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
	// productive is true if the step brought new information, was the answer, or was followed by the person's words.
	productive bool
	remedy     store.Remedy // zero if none followed it
}

// seen is what calls have given since the person last spoke.
type seen struct {
	latest   map[call]lastResult
	byResult map[string][]call
	failures []failure
	// stale holds the last productive call, and those made since.
	stale map[call]bool
}

// lastResult is a call's latest result, as stable gives it, and how often it was repeated.
type lastResult struct {
	result  string
	repeats int
}

func nothingSeen() seen {
	return seen{latest: map[call]lastResult{}, byResult: map[string][]call{}, stale: map[call]bool{}}
}

// recent is the entries of the model's last steps.
func recent(entries []store.Entry) []store.Entry {
	steps := 0
	for i, e := range slices.Backward(entries) {
		if e.Role == store.Assistant && e.ByModel() {
			steps++
			if steps == lookBack {
				return entries[i:]
			}
		}
	}
	return entries
}

// readSteps reads the model's steps from a turn's entries.
func readSteps(entries []store.Entry) (steps []step, results seen) {
	results = nothingSeen()
	var calls []store.Call
	for _, e := range entries {
		if e.Role == store.Assistant {
			calls = nil
			if e.ByModel() {
				calls = e.Calls
				steps = append(steps, step{tokens: e.Usage.Input + e.Usage.Output, productive: len(calls) == 0})
			}
		}
		if len(steps) == 0 {
			continue
		}
		switch last := &steps[len(steps)-1]; {
		case e.Remedy != nil:
			last.remedy = *e.Remedy
		case e.Role == store.User && e.Account != "":
			// The person may have fixed what was wrong, or asked for the same again.
			results = nothingSeen()
			last.productive = true
			last.attempts = nil
			for i := range steps {
				steps[i].remedy.Aside = ""
			}
		case e.Role == store.Tool && e.Answers < len(calls):
			a := results.add(calls[e.Answers], e)
			last.attempts = append(last.attempts, a)
			last.productive = last.productive || a.productive
		}
	}
	return steps, results
}

// add compares a call and its result with the earlier ones, and adds them to those.
func (s *seen) add(made store.Call, result store.Entry) attempt {
	a := attempt{
		call:    call{made.Name, canonical(made.Args)},
		result:  result.Text,
		repeats: 1,
		failed:  result.Failed,
		refused: result.Refused,
		empty:   foundNothing(result.Text),
	}
	before, again := s.latest[a.call]
	text := stable(result)
	if again && (a.refused || before.result == text) {
		a.repeats = 2
		if s.stale[a.call] {
			a.repeats = before.repeats + 1
		}
	}
	if a.refused {
		if again {
			s.latest[a.call] = lastResult{before.result, a.repeats}
			s.stale[a.call] = true
		}
		return a
	}
	a.duplicate = len(s.byResult[text]) > 0
	a.recheck = again && !s.stale[a.call]
	newResult := !slices.Contains(s.byResult[text], a.call)
	a.productive = newResult && (again || !a.empty) // finding nothing is new only if the call found something before
	if a.failed && !again {
		f := failureOf(a)
		for _, earlier := range s.failures[max(0, len(s.failures)-lookBack):] {
			if f.alike(earlier) {
				a.productive = false
				a.nearMiss = a.nearMiss || f.near(earlier)
			}
		}
		s.failures = append(s.failures, f)
	}
	if a.productive {
		clear(s.stale)
	}
	s.latest[a.call] = lastResult{text, a.repeats}
	s.byResult[text] = append(s.byResult[text], a.call)
	s.stale[a.call] = true
	return a
}

// canonical gives arguments in one spelling, without the intent, which is only for show.
func canonical(args string) string {
	var fields map[string]any // any tool's, so they have no type
	decoder := json.NewDecoder(strings.NewReader(args))
	decoder.UseNumber()
	if decoder.Decode(&fields) != nil {
		return args
	}
	delete(fields, "_intent")
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(fields) // what was decoded can be encoded
	return strings.TrimSpace(text.String())
}

// stable is a result without what differs at each run of the same work: durations, and the path in a digest.
func stable(result store.Entry) string {
	text := result.Text
	if result.Whole != "" {
		text = strings.ReplaceAll(text, result.Whole, "")
	}
	var kept strings.Builder
	from := 0
	for i := 0; i < len(text); i++ {
		if !isDigit(text[i]) {
			continue
		}
		start := i
		for i < len(text) && (isDigit(text[i]) || text[i] == '.') {
			i++
		}
		// Digits within a word are no duration, unless they continue one, as in 1m30s.
		if n := timeUnit(text[i:]); n > 0 && (start == from || !isLetter(text[start-1])) {
			kept.WriteString(text[from:start])
			from = i + n
		}
	}
	return kept.String() + text[from:]
}

// timeUnit is the length of the unit of time that text starts with, or 0.
func timeUnit(text string) int {
	start := len(text) - len(strings.TrimPrefix(text, " "))
	end := start
	for end < len(text) && (isLetter(text[end]) || strings.IndexByte("µ", text[end]) >= 0) {
		end++
	}
	switch text[start:end] {
	case "ns", "us", "µs", "ms", "s", "sec", "secs", "second", "seconds", "m", "min", "h":
		return end
	}
	return 0
}

func isDigit(b byte) bool  { return '0' <= b && b <= '9' }
func isLetter(b byte) bool { return 'a' <= b|0x20 && b|0x20 <= 'z' }

// foundNothing reports whether a result says only that there is nothing. A command's "(no output)"
// does not: silence is how most commands succeed.
func foundNothing(result string) bool {
	if len(result) > 100 {
		return false
	}
	result = strings.ToLower(strings.TrimSpace(result))
	return slices.Contains([]string{"", "[]", "{}", "null", "(empty file)", "(empty folder)", "(no text)"}, result) ||
		strings.HasSuffix(result, "found nothing; try other words.") ||
		slices.ContainsFunc([]string{"nothing found", "nothing was found", "no results", "no match", "no skill matches"},
			func(start string) bool { return strings.HasPrefix(result, start) })
}

// words is the set of a text's words, without those that hold a digit, which are mostly ids and positions.
type words map[string]bool

func wordsOf(text string) words {
	set := words{}
	for word := range strings.FieldsFuncSeq(text, func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) }) {
		if !strings.ContainsFunc(word, unicode.IsDigit) {
			set[word] = true
		}
	}
	return set
}

// failure is a failed call, as words.
type failure struct {
	tool         string
	args, result words
}

func failureOf(a attempt) failure {
	return failure{a.tool, wordsOf(strings.ReplaceAll(a.args, `\n`, " ")), wordsOf(a.result)}
}

// explains reports whether f's error says all that the other's does, but for what that quotes from its arguments.
func (f failure) explains(other failure) bool {
	for word := range other.result {
		if !f.result[word] && !other.args[word] {
			return false
		}
	}
	return true
}

func (f failure) alike(other failure) bool {
	return f.tool == other.tool && f.explains(other) && other.explains(f)
}

// near reports whether the two calls share at least half of their arguments' words.
func (f failure) near(other failure) bool {
	shared := 0
	for word := range f.args {
		if other.args[word] {
			shared++
		}
	}
	return 4*shared >= len(f.args)+len(other.args)
}
