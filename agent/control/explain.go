package control

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"magpie/agent/budget"
	"magpie/agent/history"
	"magpie/internal/charset"
	"magpie/internal/feature"
	"magpie/internal/i18n"
	"magpie/store"
)

// How many bytes are shown of a tool's name, its arguments and its result.
const (
	shownName   = 40
	shownArgs   = 80
	shownResult = 160
)

// excerpt is the start of a text, as one line.
func excerpt(text string, limit int) string {
	head := charset.Head(text, limit)
	if len(head) < len(text) {
		head += "…"
	}
	return charset.VisibleLine(charset.OneLine(head))
}

func (c call) String() string { return excerpt(c.tool, shownName) + " " + excerpt(c.args, shownArgs) }

// findings says what each rule has found.
var findings = map[string]i18n.Text{
	stepLimit:   "the step limit was reached",
	tokenBudget: "the turn's tokens were spent",
	sameCall:    "the same call kept giving the same result",
	pattern:     "the same calls kept coming round with the same results",
	nearMisses:  "nearly the same call kept failing",
	emptyChain:  "one call after another found nothing",
	noProgress:  "several steps brought nothing new",
}

// actionNames says what each action has done.
var actionNames = map[string]i18n.Text{
	carryOn:   "carried on",
	retry:     "asked for a corrected try",
	redirect:  "asked for another approach",
	compress:  "shortened the context",
	terminate: "stopped the turn",
}

// hint tells the model of a remedy. It quotes no result, as the model trusts what stands in square brackets.
func hint(remedy store.Remedy, f measures) string {
	advice := "Take a different approach or another tool. If there is none, tell the person what blocks you."
	switch {
	case remedy.Action == carryOn:
		return ""
	case f.polling:
		advice = "Do not wait for a background process: the chat is told when it ends. Do other work, or answer now."
	case remedy.Action == retry:
		advice = "Read the last result, work out the cause, and try once more with that put right. Do not repeat a call unchanged."
	case remedy.Action == compress:
		advice = "Older context is being shortened. Restate the goal and what you know, then take a step that you have not tried."
	case remedy.Aside != "":
		advice = fmt.Sprintf("The tool %q is set aside for %d steps. %s", excerpt(remedy.Aside, shownName), asideFor, advice)
	}
	return fmt.Sprintf("[You seem to be stuck: %s. %s]", findings[remedy.Rule], advice)
}

// stopAtLimit ends a turn that has used up its steps or its tokens.
func stopAtLimit(rule string, limit i18n.Phrase, entries []store.Entry) *feature.Verdict {
	return &feature.Verdict{Remedy: store.Remedy{Rule: rule, Action: terminate},
		Stop: i18n.Words("%s\n%s\nWhat I did is kept: ask me to go on, or give me a smaller task.", limit, history.CallSummary(entries))}
}

// stuckReport tells the person what was done, what blocked it and what to try.
func stuckReport(rule string, f measures, entries []store.Entry) i18n.Phrase {
	advice := i18n.Words("Tell me another way to go about it, or give me a smaller task.")
	switch {
	case f.polling:
		advice = i18n.Words("A background process that is still running goes on, and is reported here when it ends.")
	case f.blocker.failed:
		advice = i18n.Words("Check that what I was looking for exists and can be reached, or tell me another way.")
	case f.blocker.empty:
		advice = i18n.Words("Give me other words to look for, or tell me where to look.")
	}
	return i18n.Words("I stopped because %s.\n%s\nI was stuck at: %s → %s\n%s /why shows the steps.",
		findings[rule], history.CallSummary(entries), f.blocker.String(), excerpt(f.blocker.result, shownResult), advice)
}

// shownLines is how many of a turn's last calls and decisions /why lists.
const shownLines = 30

// why is the command that shows the last turn's steps, decisions and cost.
func (g *Guard) why(ctx context.Context, c *feature.Call, _ string) error {
	journal, err := g.Store.Journal(ctx, c.Origin.Address.Session())
	for _, turn := range slices.Backward(history.Turns(journal)) {
		if steps, spend := budget.TurnCost(turn); steps > 0 {
			own := c.Owner || !c.Origin.Address.Group || turn[0].Account == c.Origin.Account
			c.Say("The last turn:\n%s\nCost: %s", strings.Join(describeTurn(c.Origin.Lang, turn, own), "\n"), budget.Describe(spend))
			return err
		}
	}
	c.Say("There is no turn to explain yet.")
	return err
}

// describeTurn gives a line for each call and decision. Arguments are shown only if own is set.
func describeTurn(lang i18n.Lang, turn []store.Entry, own bool) (lines []string) {
	count, first, calls := 0, 0, 0 // first is the line of the step's first call
	for _, e := range turn {
		switch {
		case e.Remedy != nil:
			lines = append(lines, decision(lang, *e.Remedy)...)
		case e.Role == store.Assistant:
			count++
			first = len(lines)
			calls = len(e.Calls)
			for _, made := range e.Calls {
				shown := excerpt(made.Name, shownName)
				if own {
					shown = call{made.Name, canonical(made.Args)}.String()
				}
				lines = append(lines, fmt.Sprintf("%d. %s", count, shown))
			}
			if calls == 0 && !e.ByModel() {
				lines = append(lines, lang.F("The turn ended without an answer from the model."))
			} else if calls == 0 {
				lines = append(lines, lang.F("%d. answered", count))
			}
		case e.Role == store.Tool && e.Answers < calls && e.Failed:
			lines[first+e.Answers] += " ✗"
		case e.Role == store.Tool && e.Answers < calls:
			lines[first+e.Answers] += " ✓"
		}
	}
	if extra := len(lines) - shownLines; extra > 0 {
		lines = append([]string{lang.F("(%d earlier lines are left out)", extra)}, lines[extra:]...)
	}
	return lines
}

func decision(lang i18n.Lang, remedy store.Remedy) (lines []string) {
	if remedy.Patience > 0 {
		lines = append(lines, lang.F("→ patience: %d steps without progress", remedy.Patience))
	}
	if remedy.Rule == "" {
		return lines
	}
	action := lang.F("%s", actionNames[remedy.Action])
	if remedy.Aside != "" {
		action = lang.F("set %s aside", excerpt(remedy.Aside, shownName))
	}
	return append(lines, lang.F("→ %s: %s", findings[remedy.Rule], action))
}
