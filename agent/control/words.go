package control

import (
	"fmt"
	"strings"

	"magpie/agent/history"
	"magpie/agent/marks"
	"magpie/internal/charset"
	"magpie/internal/i18n"
	"magpie/store"
)

// How many bytes are shown of a tool's name, its arguments and its result.
const (
	shownName   = 40
	shownArgs   = 80
	shownResult = 160
)

// short is the start of a text, as one line.
func short(text string, limit int) string {
	head := charset.Head(text, limit)
	if len(head) < len(text) {
		head += "…"
	}
	return charset.VisibleLine(charset.OneLine(head))
}

func (c call) String() string { return short(c.tool, shownName) + " " + short(c.args, shownArgs) }

// finding says what a rule has found.
func finding(rule string) i18n.Phrase {
	switch rule {
	case stepLimit:
		return i18n.Words("the step limit was reached")
	case tokenBudget:
		return i18n.Words("the turn's tokens were spent")
	case sameCall:
		return i18n.Words("the same call kept giving the same result")
	case pattern:
		return i18n.Words("the same calls kept coming round with the same results")
	case nearMisses:
		return i18n.Words("nearly the same call kept failing")
	case emptyChain:
		return i18n.Words("one call after another found nothing")
	}
	return i18n.Words("several steps brought nothing new")
}

// hint words a remedy for the model. It quotes no result, as the model trusts what stands in square brackets.
func hint(remedy store.Remedy, f features) string {
	advice := "Take a different approach or another tool. If there is none, tell the person what blocks you."
	switch {
	case remedy.Action == carryOn:
		return ""
	case f.polling:
		advice = "Do not wait for a background job: the chat is told when it ends. Do other work, or answer now."
	case remedy.Action == retry:
		advice = "Read the last result, work out the cause, and try once more with that put right. Do not repeat a call unchanged."
	case remedy.Action == compress:
		advice = "Older context is being shortened. Restate the goal and what you know, then take a step that you have not tried."
	case remedy.Aside != "":
		advice = fmt.Sprintf("The tool %q is set aside for %d steps. %s", short(remedy.Aside, shownName), asideFor, advice)
	}
	return fmt.Sprintf("[You seem to be stuck: %s. %s]", finding(remedy.Rule), advice)
}

func limited(rule string, limit i18n.Phrase, entries []store.Entry) *Verdict {
	return &Verdict{Remedy: store.Remedy{Rule: rule, Action: terminate},
		Stop: i18n.Words("%s\n%s\nWhat I did is kept: ask me to go on, or give me a smaller task.", limit, Account(entries))}
}

// stuck tells the person what was done, what blocked it and what to try.
func stuck(rule string, f features, entries []store.Entry) i18n.Phrase {
	advice := i18n.Words("Tell me another way to go about it, or give me a smaller task.")
	switch {
	case f.polling:
		advice = i18n.Words("A background job that is still running goes on, and is reported here when it ends.")
	case f.blocker.failed:
		advice = i18n.Words("Check that what I was looking for exists and can be reached, or tell me another way.")
	case f.blocker.empty:
		advice = i18n.Words("Give me other words to look for, or tell me where to look.")
	}
	return i18n.Words("I stopped because %s.\n%s\nI was stuck at: %s → %s\n%s /why shows the steps.",
		finding(rule), Account(entries), f.blocker.String(), short(f.blocker.result, shownResult), advice)
}

// Account says what a turn has done: the calls that worked, by tool, and how many did not.
func Account(entries []store.Entry) i18n.Phrase {
	var names []string
	worked, failures := map[string]int{}, 0
	for made, result := range history.Results(entries) {
		if marks.Failed(result) {
			failures++
			continue
		}
		name := short(made.Name, shownName)
		if worked[name] == 0 {
			names = append(names, name)
		}
		worked[name]++
	}
	if len(names) == 0 {
		return i18n.Words("No call has worked. Calls that failed: %d.", failures)
	}
	for i, name := range names {
		names[i] = fmt.Sprintf("%s ×%d", name, worked[name])
	}
	return i18n.Words("Calls that worked: %s. Calls that failed: %d.", strings.Join(names, ", "), failures)
}
