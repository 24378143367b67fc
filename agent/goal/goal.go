// Package goal keeps the agent at one task across turns, until a separate check finds it met or its budget is spent.
//
// This file sets a goal and shows it to the model, and check.go decides after each turn what follows.
package goal

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"log/slog"
	"strconv"
	"strings"
	"time"

	"magpie/internal/feature"
	"magpie/internal/i18n"
	"magpie/internal/redact"
	"magpie/store"
)

const (
	// chore names the kind of work that check does.
	chore = "goal.check"
	// goals holds a scope's goals, by session.
	goals = store.Kind[Goal]("goal")

	remindEvery = 5 // steps
)

// State says whether a goal is being worked on.
type State string

// The states of a goal.
const (
	Active State = "active"
	Paused State = "paused"
	Done   State = "done"
	Failed State = "failed" // its budget is spent
)

var stateNames = map[State]i18n.Text{Active: "active", Paused: "paused", Done: "done", Failed: "failed"}

// Goal is what a chat works towards. The zero value is none.
type Goal struct {
	// ID tells a goal from an earlier one, whose check may still be queued.
	ID    string `json:"id,omitempty"`
	Text  string `json:"text,omitempty"`
	State State  `json:"state,omitempty"`
	// Setter is the account whose turns work on it, with its rights and at its cost.
	Setter store.ID `json:"setter,omitempty"`
	Reason string   `json:"reason,omitempty"` // the last check's
	Used   Budget   `json:"used,omitzero"`
	Limit  Budget   `json:"limit,omitzero"`
}

// Budget is an amount of work.
type Budget struct {
	Turns  int `json:"turns"`
	Tokens int `json:"tokens"`
}

func (g Goal) spent() bool { return g.Used.Turns >= g.Limit.Turns || g.Used.Tokens >= g.Limit.Tokens }

// Tracker attaches goals to turns. It writes a goal only if that is unchanged since it was read.
type Tracker struct {
	Store   store.Store
	Secrets *redact.Secrets
	Log     *slog.Logger
}

// Feature brings /goal, the hooks that keep a turn to its goal, and the chore that checks it.
func (t *Tracker) Feature() feature.Feature {
	return feature.Feature{
		Name: "goals",
		Ops: []feature.Op{ // with no Need, as who may change a goal depends on who has set it
			{Command: "goal pause|resume|clear", Run: t.command},
			{Command: "goal [resume] [turns=N] [tokens=N] [TEXT]", Run: t.command, Help: i18n.Text("Set a goal that I work on until it is met")},
		},
		Kinds: []feature.Kind{feature.NewChore(chore, t.check)},
		Hooks: feature.Hooks{Notes: t.notes, Review: t.remind, After: t.after, Stop: t.stop},
		Erase: feature.Purge(goals),
	}
}

// activeGoal returns the active goal of a session, if it is this person's. A goal must not steer a turn that has someone else's rights.
func (t *Tracker) activeGoal(ctx context.Context, session store.SessionID, origin store.Origin) (Goal, bool) {
	if session != origin.Address.Session() {
		return Goal{}, false
	}
	g, _, err := t.read(ctx, origin)
	if err != nil && ctx.Err() == nil {
		t.Log.Warn("a goal cannot be read", "session", session, "error", err)
	}
	return g, g.State == Active && g.Setter == origin.Account
}

func (t *Tracker) read(ctx context.Context, origin store.Origin) (Goal, int64, error) {
	return goals.Get(ctx, t.Store, origin.Scope(), string(origin.Address.Session()))
}

func (g Goal) put(origin store.Origin, version int64) store.Record {
	return goals.Put(origin.Scope(), string(origin.Address.Session()), g).If(version)
}

// prompt is the message that starts a turn on the goal. A later one takes its place while it waits.
func prompt(origin store.Origin, text string) store.Input {
	return store.Input{Session: origin.Address.Session(), Kind: store.Message, Origin: origin, At: time.Now(), Text: text, Key: string(goals)}
}

// notes tells the model of the goal. The check's reason is a model's text, so it goes here and never among the person's words.
func (t *Tracker) notes(ctx context.Context, message feature.Message) (string, []store.Citation) {
	g, ok := t.activeGoal(ctx, message.Session, message.Origin)
	if !ok {
		return "", nil
	}
	notes := fmt.Sprintf("[The person's lasting goal, turn %d of %d: %q. Work until it is met and end with the evidence, which is checked. Call ask if you need them.]",
		g.Used.Turns+1, g.Limit.Turns, g.Text)
	if g.Reason != "" {
		notes += fmt.Sprintf("\n[The last check found it unmet: %q]", g.Reason)
	}
	return notes, nil
}

// remind repeats the goal every few steps.
func (t *Tracker) remind(ctx context.Context, step feature.Step) *feature.Verdict {
	if step.Turn.Steps%remindEvery != 0 {
		return nil
	}
	if g, ok := t.activeGoal(ctx, step.Session, step.Turn.Origin); ok {
		return &feature.Verdict{Hint: fmt.Sprintf("[Keep to the goal: %q]", g.Text)}
	}
	return nil
}

// stop pauses the chat's goal, if the sender may.
func (t *Tracker) stop(ctx context.Context, call *feature.Call) (bool, error) {
	g, version, err := t.read(ctx, call.Origin)
	if err != nil || g.State != Active || g.Setter != call.Origin.Account && !call.Admin {
		return false, err
	}
	pause(call, g, version)
	return true, nil
}

func pause(call *feature.Call, g Goal, version int64) {
	g.State = Paused
	call.Records = append(call.Records, g.put(call.Origin, version))
	call.Say("The goal is paused. Send /goal resume to go on.")
}

const (
	defaultTurns, defaultTokens = 10, 500_000
	maxTurns, maxTokens         = 200, 100_000_000
	maxText                     = 2000 // bytes

	// keepCleared is how long a cleared goal is stored, which is longer than any check takes.
	// A deleted record's version would start again, and a check could take a new goal for its own.
	keepCleared = 24 * time.Hour
)

func (t *Tracker) command(ctx context.Context, call *feature.Call, args string) error {
	g, version, err := t.read(ctx, call.Origin)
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
		call.Say("Goal (%s): %s\n%s\n%s", stateNames[g.State], g.Text, g.usage(), g.Reason)
	case othersGoal && !call.Admin:
		return feature.ErrNeedsAdmin
	case action == "clear":
		call.Records = append(call.Records, Goal{}.put(call.Origin, version).For(keepCleared))
		call.Say("The goal is cleared.")
	case changes && g.State == Done || action == "pause" && !open:
		call.Say("That goal has ended. Set another with /goal TEXT.")
	case action == "pause":
		pause(call, g, version)
	case action == "resume":
		start(call, g, version, limit, g.continuation(call.Origin))
	case len(text) > maxText:
		call.Say("A goal has at most %d bytes. Put the details in a file, and name that.", maxText)
	default:
		g = Goal{ID: rand.Text(), Text: t.Secrets.Hide(text), Limit: Budget{defaultTurns, defaultTokens}}
		start(call, g, version, limit, prompt(call.Origin, g.Text))
	}
	return nil
}

// start makes the goal its sender's, so that an admin cannot start work under an owner's rights.
func start(call *feature.Call, g Goal, version int64, limit Budget, first store.Input) {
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
