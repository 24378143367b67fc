package goal

import (
	"cmp"
	"context"
	"crypto/rand"
	"strconv"
	"strings"
	"time"

	"magpie/agent/tools"
	"magpie/internal/i18n"
	"magpie/store"
)

const (
	defaultTurns, defaultTokens = 10, 500_000
	maxTurns, maxTokens         = 200, 100_000_000
	maxText                     = 2000 // bytes

	// keepCleared outlasts any check. A deleted record's version would start again, and a check could take a new goal for its own.
	keepCleared = 24 * time.Hour
)

// Command is /goal.
func (k *Keeper) Command() tools.Command {
	return tools.Command{Name: "goal", Run: k.command, Help: i18n.Text("Set a goal that I work on until it is met")}
}

func (k *Keeper) command(ctx context.Context, call *tools.Call, args string) error {
	g, version, err := k.read(ctx, call.Origin)
	if err != nil {
		return err
	}
	limit, text, ok := cutBudget(args)
	action := strings.ToLower(text)
	changes := action == "pause" || action == "resume" || action == "clear"
	open := g.State == Active || g.State == Paused
	othersGoal := (open || changes) && g.Setter != call.Origin.Account
	switch {
	case !ok:
		call.Say("A budget is turns=N, from 1 to %d, or tokens=N, from 1 to %d; 200k is 200000.", maxTurns, maxTokens)
	case g.State == "" && (text == "" || changes):
		call.Say("There is no goal here. Set one with /goal TEXT, or with a budget: /goal turns=5 tokens=200k TEXT")
	case text == "":
		call.Say("Goal (%s): %s\n%s\n%s", g.State.name(), g.Text, g.usage(), g.Reason)
	case othersGoal && !call.NeedsAdmin(): // which has told them
	case action == "clear":
		call.Records = append(call.Records, Goal{}.put(call.Origin, version).For(keepCleared))
		call.Say("The goal is cleared.")
	case changes && g.State == Done || action == "pause" && !open:
		call.Say("That goal has ended. Set another with /goal TEXT.")
	case action == "pause":
		pause(call, g, version)
	case action == "resume":
		start(call, g, version, limit, g.onward(call.Origin))
	case len(text) > maxText:
		call.Say("A goal has at most %d bytes. Put the details in a file, and name that.", maxText)
	default:
		g = Goal{ID: rand.Text(), Text: k.Secrets.Hide(text), Limit: Budget{defaultTurns, defaultTokens}}
		start(call, g, version, limit, prompt(call.Origin, g.Text))
	}
	return nil
}

// start makes the goal its sender's, so that an admin cannot start work under an owner's rights.
func start(call *tools.Call, g Goal, version int64, limit Budget, first store.Input) {
	g.State, g.Setter = Active, call.Origin.Account
	g.Limit = Budget{cmp.Or(limit.Turns, g.Limit.Turns), cmp.Or(limit.Tokens, g.Limit.Tokens)}
	if g.spent() {
		call.Say("%s\nTo go on, raise the budget: /goal resume turns=%d tokens=%d", g.usage(), g.Used.Turns+defaultTurns, g.Used.Tokens+defaultTokens)
		return
	}
	call.Records = append(call.Records, g.put(call.Origin, version))
	call.Inbox = append(call.Inbox, first)
	call.Say("I will work on this goal until a check finds it met, within %d turns and %d tokens. /goal shows it, and /stop pauses it.", g.Limit.Turns, g.Limit.Tokens)
}

// cutBudget takes turns=N and tokens=N from the start of a text, or from after the word resume.
func cutBudget(args string) (limit Budget, text string, ok bool) {
	text, action := strings.TrimSpace(args), ""
	for i, word := range strings.Fields(args) {
		name, value, sets := strings.Cut(strings.ToLower(word), "=")
		n, _ := strconv.Atoi(strings.Replace(value, "k", "000", 1))
		switch {
		case i == 0 && !sets && name == "resume":
			action = word
		case !sets || name != "turns" && name != "tokens":
			return limit, strings.TrimSpace(action + " " + text), true
		case name == "turns" && 0 < n && n <= maxTurns:
			limit.Turns = n
		case name == "tokens" && 0 < n && n <= maxTokens:
			limit.Tokens = n
		default:
			return limit, "", false
		}
		text = strings.TrimSpace(strings.TrimPrefix(text, word))
	}
	return limit, action, true
}

func (g Goal) usage() i18n.Phrase {
	return i18n.Words("Used: %d of %d turns, %d of %d tokens", g.Used.Turns, g.Limit.Turns, g.Used.Tokens, g.Limit.Tokens)
}

func (s State) name() i18n.Text {
	return map[State]i18n.Text{Active: i18n.Text("active"), Paused: i18n.Text("paused"), Done: i18n.Text("done"), Failed: i18n.Text("failed")}[s]
}
