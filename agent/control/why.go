package control

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"magpie/agent/budget"
	"magpie/agent/history"
	"magpie/agent/marks"
	"magpie/agent/tools"
	"magpie/internal/i18n"
	"magpie/store"
)

// shownLines is how many of a turn's last calls and decisions /why lists.
const shownLines = 30

// Why is the command that shows the last turn's steps, decisions and cost.
func Why(s store.Store) tools.Command {
	help := i18n.Text("Show the last turn's steps, decisions and cost")
	return tools.Command{Name: "why", Help: help, Run: func(ctx context.Context, c *tools.Call, _ string) error {
		journal, err := s.Journal(ctx, c.Origin.Address.Session())
		if err != nil {
			return err
		}
		for _, turn := range slices.Backward(history.Turns(journal)) {
			if steps, spend := Cost(turn); steps > 0 {
				own := c.Owner || !c.Origin.Address.Group || turn[0].Account == c.Origin.Account
				c.Say("The last turn:\n%s\nCost: %s", strings.Join(retell(c.Origin.Lang, turn, own), "\n"), budget.Describe(spend))
				return nil
			}
		}
		c.Say("There is no turn to explain yet.")
		return nil
	}}
}

// retell gives a line for each call and decision. Only the turn's own people see arguments.
func retell(lang i18n.Lang, turn []store.Entry, own bool) (lines []string) {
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
				shown := short(made.Name, shownName)
				if own {
					shown = call{made.Name, canonical(made.Args)}.String()
				}
				lines = append(lines, fmt.Sprintf("%d. %s", count, shown))
			}
			if calls == 0 && scripted(e) {
				lines = append(lines, lang.F("The turn ended without an answer from the model."))
			} else if calls == 0 {
				lines = append(lines, lang.F("%d. answered", count))
			}
		case e.Role == store.Tool && e.Answers < calls && marks.Failed(e):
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
	action := i18n.Words("carried on")
	switch {
	case remedy.Aside != "":
		action = i18n.Words("set %s aside", short(remedy.Aside, shownName))
	case remedy.Action == retry:
		action = i18n.Words("asked for a corrected try")
	case remedy.Action == redirect:
		action = i18n.Words("asked for another approach")
	case remedy.Action == compress:
		action = i18n.Words("shortened the context")
	case remedy.Action == terminate:
		action = i18n.Words("stopped the turn")
	}
	return append(lines, lang.F("→ %s: %s", finding(remedy.Rule), action))
}
