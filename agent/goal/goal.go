// Package goal keeps the agent at one task across turns, until a separate check finds it met or its budget is spent.
//
// command.go sets a goal, this file shows it to the model, and check.go decides after each turn what follows.
package goal

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"magpie/agent/hook"
	"magpie/agent/tools"
	"magpie/internal/redact"
	"magpie/store"
)

const (
	// Chore is the name under which Check runs.
	Chore = "goal.check"
	// Kind holds a scope's goals, by session.
	Kind = store.Kind[Goal]("goal")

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

// Keeper attaches goals to turns. It writes a goal only if that is unchanged since it was read.
type Keeper struct {
	Store   store.Store
	Secrets *redact.Secrets
	Log     *slog.Logger
}

// pursued returns the active goal of a session, if it is this person's. Nobody's goal steers a turn under another's rights.
func (k *Keeper) pursued(ctx context.Context, session store.SessionID, origin store.Origin) (Goal, bool) {
	if session != origin.Address.Session() {
		return Goal{}, false
	}
	g, _, err := k.read(ctx, origin)
	if err != nil && ctx.Err() == nil {
		k.Log.Warn("a goal cannot be read", "session", session, "error", err)
	}
	return g, g.State == Active && g.Setter == origin.Account
}

func (k *Keeper) read(ctx context.Context, origin store.Origin) (Goal, int64, error) {
	return Kind.Get(ctx, k.Store, origin.Scope(), string(origin.Address.Session()))
}

func (g Goal) put(origin store.Origin, version int64) store.Record {
	return Kind.Put(origin.Scope(), string(origin.Address.Session()), g).If(version)
}

// prompt is the message that starts a turn on the goal. A later one takes its place while it waits.
func prompt(origin store.Origin, text string) store.Input {
	return store.Input{Session: origin.Address.Session(), Kind: store.Message, Origin: origin, At: time.Now(), Text: text, Key: string(Kind)}
}

// Notes is a hook.Notes. The check's reason is a model's text, so it goes here and never among the person's words.
func (k *Keeper) Notes(ctx context.Context, message hook.Message) string {
	g, ok := k.pursued(ctx, message.Session, message.Origin)
	if !ok {
		return ""
	}
	notes := fmt.Sprintf("[The person's lasting goal, turn %d of %d: %q. Work until it is met and end with the evidence, which is checked. Call ask if you need them.]",
		g.Used.Turns+1, g.Limit.Turns, g.Text)
	if g.Reason != "" {
		notes += fmt.Sprintf("\n[The last check found it unmet: %q]", g.Reason)
	}
	return notes
}

// Remind is a hook.Remind.
func (k *Keeper) Remind(ctx context.Context, session store.SessionID, turn store.Turn) string {
	if turn.Steps == 0 || turn.Steps%remindEvery != 0 {
		return ""
	}
	if g, ok := k.pursued(ctx, session, turn.Origin); ok {
		return fmt.Sprintf("[Keep to the goal: %q]", g.Text)
	}
	return ""
}

// Stop is a hook.Stop: it pauses the chat's goal, if the sender may.
func (k *Keeper) Stop(ctx context.Context, call *tools.Call, _ bool) (bool, error) {
	g, version, err := k.read(ctx, call.Origin)
	if err != nil || g.State != Active || g.Setter != call.Origin.Account && !call.Admin {
		return false, err
	}
	pause(call, g, version)
	return true, nil
}

func pause(call *tools.Call, g Goal, version int64) {
	g.State = Paused
	call.Records = append(call.Records, g.put(call.Origin, version))
	call.Say("The goal is paused. Send /goal resume to go on.")
}
