package genes

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"magpie/agent/history"
	"magpie/agent/hook"
	"magpie/agent/marks"
	"magpie/internal/charset"
	"magpie/store"
)

const (
	// Chore is the name under which Learn runs.
	Chore = "gene.learn"

	// Tools kept failing if this many calls did, and those were most of them.
	minErrors = 3
	// What a lesson keeps of a turn: calls, and the bytes of each part.
	maxCalls, maxPart = 6, 300
)

// outcome is how a turn went.
type outcome string

const (
	succeeded outcome = "succeeded"
	stuck     outcome = "got stuck"
	erred     outcome = "its tools kept failing"
	stopped   outcome = "the person stopped it"
	corrected outcome = "the person corrected the answer"
)

// lesson is a chore's text: a turn, and the genes that it had. Of a success it holds only those.
type lesson struct {
	Outcome outcome `json:"outcome"`
	Used    []use   `json:"genes,omitempty"`
	// Request and Next are the person's own words.
	Request string `json:"request,omitempty"`
	Next    string `json:"person_said_next,omitempty"`
	// Calls and Answer may hold anybody's text.
	Calls  []string `json:"last_calls,omitempty"`
	Answer string   `json:"answer,omitempty"`
	Tool   string   `json:"tool,omitempty"` // the last that failed, or else the last of all
	Rule   string   `json:"guard_rule,omitempty"`
}

// After is a hook.After: it queues what there is to count and learn, of this turn and the one before. It reads nothing.
func (p *Pool) After(_ context.Context, ending hook.Ending) (effects store.Effects) {
	if ending.Failure != "" && !ending.Stuck || ending.Turn.Run.Mode == store.Replay {
		return effects // an outage or a spent budget says nothing about how the task was done
	}
	origin := ending.Turn.Origin
	queue := func(l lesson) { effects.Inbox = append(effects.Inbox, hook.Queue(Chore, origin, l)) }
	earlier := history.Spoken(ending.Earlier)
	said, withdrawn := marks.Own(ending.Entries, origin)
	if ending.Turn.Task != "" {
		said = "" // a model may have written a task
	} else if l, ok := p.hindsight(earlier, origin, said, withdrawn); ok {
		l.Next = p.part(said)
		queue(l)
	}
	how := outcomeOf(ending)
	used := uses(earlier, ending.Entries, said)
	if how != succeeded {
		queue(p.describe(how, ending.Entries, said, used))
	} else if used != nil {
		queue(lesson{Outcome: how, Used: used})
	}
	return effects
}

func outcomeOf(ending hook.Ending) outcome {
	good, bad := 0, 0
	for _, result := range history.Results(ending.Entries) {
		if marks.Failed(result) {
			bad++
		} else {
			good++
		}
	}
	switch {
	case ending.Stuck:
		return stuck
	case bad >= minErrors && bad > good:
		return erred
	}
	return succeeded
}

// hindsight finds what only the next turn can show: that the person stopped their last one, or corrects its answer.
func (p *Pool) hindsight(earlier []store.Entry, origin store.Origin, said, withdrawn string) (lesson, bool) {
	turns := slices.DeleteFunc(history.Turns(earlier), func(turn []store.Entry) bool { return turn[0].Account == "" }) // what jobs sent
	if n := len(turns); n > 0 && turns[n-1][0].Account == origin.Account {
		turn, how := turns[n-1], succeeded
		last := turn[len(turn)-1]
		switch answered := last.Role == store.Assistant && len(last.Calls) == 0; {
		case !answered && !endsInQuestion(turn):
			how = stopped
		case answered && withdrawn == "" && !strings.HasPrefix(last.Text, "[") && corrects(said): // in brackets is why there was no answer
			how = corrected
		}
		if how != succeeded {
			asked, _ := marks.Own(turn, origin)
			return p.describe(how, turn, asked, uses(slices.Concat(turns[:n-1]...), turn, asked)), true
		}
	}
	// A turn that is stopped before its first call leaves only its message.
	return p.describe(stopped, nil, withdrawn, nil), withdrawn != ""
}

func endsInQuestion(turn []store.Entry) bool {
	var last store.Call
	for call := range history.Results(turn) {
		last = call
	}
	return turn[len(turn)-1].Role == store.Tool && last.Name == "ask"
}

// uses lists the genes that came with a turn, and those in earlier notes that its request matches.
func uses(earlier, turn []store.Entry, said string) (used []use) {
	for i, entry := range slices.Concat(earlier, turn) {
		for line := range strings.Lines(entry.Notes) {
			if u, triggers, ok := parseLine(line); ok && (i >= len(earlier) || newRequest(said).hits(triggers) > 0) {
				used = append(slices.DeleteFunc(used, func(older use) bool { return older.Name == u.Name }), u)
			}
		}
	}
	return used
}

func (p *Pool) describe(how outcome, turn []store.Entry, said string, used []use) lesson {
	l := lesson{Outcome: how, Used: used, Request: charset.Head(p.clean(said), maxRequest)}
	for _, entry := range turn {
		if entry.Remedy != nil {
			l.Rule = entry.Remedy.Rule
		}
		if entry.Role == store.Assistant {
			l.Answer = entry.Text
		}
		if n := len(entry.Calls); n > 0 {
			l.Tool = entry.Calls[n-1].Name
		}
	}
	for call, result := range history.Results(turn) {
		shown := "ok"
		if marks.Failed(result) {
			l.Tool = call.Name
			shown = p.part(result.Text)
		}
		l.Calls = append(l.Calls, fmt.Sprintf("%s → %s", p.part(call.Name+" "+call.Args), shown))
	}
	l.Calls = l.Calls[max(0, len(l.Calls)-maxCalls):]
	l.Answer = p.part(l.Answer)
	return l
}

func (p *Pool) part(text string) string { return charset.Head(p.clean(text), maxPart) }
