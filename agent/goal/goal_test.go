package goal

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"testing"

	"magpie/agent/tools/tooltest"
	"magpie/internal/feature"
	"magpie/internal/i18n"
	"magpie/internal/redact"
	"magpie/store"
	"magpie/store/bolt/bolttest"
)

const unmet = `Well: {"met": false, "reason": "two pages are missing"}`

func member(id store.ID) store.Origin {
	return store.Origin{Person: id, Account: id, Address: store.Address{Channel: "test", Chat: "club", Group: true}, Message: "m1"}
}

var ann, ben = member("test:ann"), member("test:ben")

type rig struct {
	*testing.T
	*Tracker
}

func newRig(t *testing.T) rig {
	return rig{t, &Tracker{Store: bolttest.Open(t), Secrets: new(redact.Secrets), Log: slog.New(slog.DiscardHandler)}}
}

// apply commits effects but for their inputs, as if each were taken at once, and returns what they say.
func (r rig) apply(effects store.Effects, err error) (said string) {
	r.Helper()
	if err := errors.Join(err, r.Store.Apply(r.Context(), store.Effects{Records: effects.Records})); err != nil {
		r.Fatal(err)
	}
	for _, message := range effects.Outbox {
		said += message.Text
	}
	return said
}

func (r rig) send(call feature.Call, args string) string {
	r.Helper()
	tooltest.Command(r.T, r.Feature(), &call, "/goal "+args)
	return r.apply(call.Effects, nil)
}

func (r rig) goal() Goal {
	g, _, _ := r.read(r.Context(), ann)
	return g
}

func ended(origin store.Origin, entries ...store.Entry) feature.Ending {
	return feature.Ending{Session: origin.Address.Session(), Turn: store.Turn{Origin: origin}, Entries: entries}
}

func answers(text string) feature.Ask {
	return func(context.Context, string, string) (string, error) { return text, nil }
}

var reply = store.Entry{Role: store.Assistant, Text: "Here it is.", Usage: store.Usage{Input: 900, Output: 100}}

func TestCheckDecidesWhatFollowsATurn(t *testing.T) {
	broken := ended(ann, reply)
	broken.Failure = i18n.Words("The model cannot be reached.")
	question := ended(ann, store.Entry{Role: store.Assistant, Calls: []store.Call{{Name: "ask"}}}, store.Entry{Role: store.Tool})
	for name, c := range map[string]struct {
		budget string
		ending feature.Ending
		ask    feature.Ask // nil if none may be made
		state  State
		says   string
		goesOn bool
	}{
		"met":              {"", ended(ann, reply), answers(`{"met":true,"reason":"all there"}`), Done, "all there", false},
		"met at the limit": {"turns=1", ended(ann, reply), answers(`{"met":true}`), Done, "is met", false},
		"not met":          {"", ended(ann, reply), answers(unmet), Active, "", true},
		"out of turns":     {"turns=1", ended(ann, reply), answers(unmet), Failed, "1 of 1 turns", false},
		"out of tokens":    {"tokens=1k", ended(ann, reply), answers(unmet), Failed, "of 1000 tokens", false},
		"no verdict":       {"", ended(ann, reply), answers(`{"reason":"met"}`), Paused, "could not check", false},
		"no model":         {"", ended(ann, reply), func(context.Context, string, string) (string, error) { return "", errors.New("down") }, Paused, "could not check", false},
		"a failed turn":    {"", broken, nil, Paused, "did not finish", false},
		"a question":       {"", question, nil, Active, "", false},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.send(feature.Call{Origin: ann}, c.budget+" write the report")
			effects, err := r.check(t.Context(), c.ask, r.after(t.Context(), c.ending).Inbox[0])
			said := r.apply(effects, err)
			if g := r.goal(); g.State != c.state || g.Used.Turns != 1 || !strings.Contains(said, c.says) || (said == "") != (c.says == "") || (len(effects.Inbox) == 1) != c.goesOn {
				t.Fatalf("%+v, said %q, queued %v", g, said, effects.Inbox)
			}
			if c.goesOn {
				next := effects.Inbox[0]
				notes, _ := r.notes(t.Context(), feature.Message{Input: next})
				if next.Kind != store.Message || next.Origin.Account != ann.Account || next.Origin.Message != "" || !strings.Contains(notes, "two pages") || !strings.Contains(notes, "turn 2 of 10") {
					t.Errorf("%+v with the notes %q", next, notes)
				}
			}
		})
	}
}

func TestACheckInFlightRestartsNothing(t *testing.T) {
	for name, meanwhile := range map[string]func(rig){
		"stop": func(r rig) {
			call := feature.Call{Origin: ann}
			_, err := r.stop(r.Context(), &call)
			r.apply(call.Effects, err)
		},
		"clear":   func(r rig) { r.send(feature.Call{Origin: ann}, "clear") },
		"another": func(r rig) { r.send(feature.Call{Origin: ann}, "clear"); r.send(feature.Call{Origin: ann}, "bake") },
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.send(feature.Call{Origin: ann}, "write the report")
			chore := r.after(t.Context(), ended(ann, reply)).Inbox[0]
			effects, _ := r.check(t.Context(), answers(unmet), chore)
			meanwhile(r)
			if err := r.Store.Apply(t.Context(), effects); !errors.Is(err, store.ErrConflict) {
				t.Fatalf("the check was committed: %v", err)
			}
			if effects, err := r.check(t.Context(), nil, chore); err != nil || len(effects.Inbox)+len(effects.Outbox) > 0 {
				t.Errorf("run again: %+v, %v", effects, err)
			}
		})
	}
}

func TestALaterTurnIsNotDoubled(t *testing.T) {
	for name, later := range map[string]store.Input{"waits": prompt(ann, "and a chart"), "has ended": feature.Queue(chore, ann, report{})} {
		r := newRig(t)
		r.send(feature.Call{Origin: ann}, "write the report")
		effects := r.after(t.Context(), ended(ann, reply))
		effects.Inbox = append(effects.Inbox, later)
		if err := r.Store.Apply(t.Context(), effects); err != nil {
			t.Fatal(err)
		}
		chores, _ := r.Store.Inbox(t.Context(), feature.Chores(ann.Scope()))
		if effects, err := r.check(t.Context(), answers(unmet), chores[0]); err != nil || len(effects.Inbox) > 0 {
			t.Errorf("one that %s: %+v, %v", name, effects.Inbox, err)
		}
	}
}

func TestOnlyTheSettersTurnsHaveTheGoal(t *testing.T) {
	r, ctx, session := newRig(t), t.Context(), ann.Address.Session()
	r.send(feature.Call{Origin: ann}, "write the report")
	task := ended(ann, reply)
	task.Session = "test/job/1"
	notes, _ := r.notes(ctx, feature.Message{Input: prompt(ben, "hi")})
	remind := func(who store.Origin, steps int) *feature.Verdict {
		return r.remind(ctx, feature.Step{Session: session, Turn: store.Turn{Origin: who, Steps: steps}})
	}
	if !r.after(ctx, ended(ben, reply)).Empty() || !r.after(ctx, task).Empty() || notes != "" || remind(ben, 5) != nil {
		t.Error("the goal reached another turn")
	}
	for steps := 1; steps < 12; steps++ {
		if got := remind(ann, steps); (got != nil && strings.Contains(got.Hint, "the report")) != (steps == 5 || steps == 10) {
			t.Errorf("after %d steps: %+v", steps, got)
		}
	}
	if stopped, _ := r.stop(ctx, &feature.Call{Origin: ben}); stopped {
		t.Error("a member stopped another's goal")
	}
}

func TestCommand(t *testing.T) {
	r, setter, other, admin := newRig(t), feature.Call{Origin: ann}, feature.Call{Origin: ben}, feature.Call{Origin: ben, Admin: true}
	for _, step := range []struct {
		call       feature.Call
		args, says string
	}{
		{setter, "", "no goal"},
		{setter, "resume", "no goal"},
		{setter, "turns=0 write", "A budget is"},
		{setter, "tokens=many write", "A budget is"},
		{setter, strings.Repeat("x", maxText+1), "at most"},
		{setter, "Turns=3 tokens=20k resume writing, x=1", "3 turns and 20000 tokens"},
		{other, "", "Goal (active): resume writing, x=1\nUsed: 0 of 3 turns"},
		{other, "pause", "needs an admin"},
		{other, "clear", "needs an admin"},
		{other, "bake", "needs an admin"},
		{setter, "Pause", "is paused"},
		{other, "resume", "needs an admin"},
		{admin, "resume turns=7", "7 turns and 20000 tokens"},
		{setter, "pause", "needs an admin"}, // it is the admin's now
		{other, "clear", "cleared"},
		{setter, "", "no goal"},
	} {
		if said := r.send(step.call, step.args); !strings.Contains(said, step.says) {
			t.Fatalf("/goal %.40s: %q, want %q", step.args, said, step.says)
		}
	}
}

func TestASpentGoalResumesOnlyWithMore(t *testing.T) {
	r := newRig(t)
	r.send(feature.Call{Origin: ann}, "turns=1 write the report")
	r.apply(r.check(t.Context(), answers(unmet), r.after(t.Context(), ended(ann, reply)).Inbox[0]))
	if r.send(feature.Call{Origin: ann}, "resume"); r.goal().State != Failed {
		t.Error("it resumed with nothing left")
	}
	if r.send(feature.Call{Origin: ann}, "resume turns=2"); r.goal().State != Active || r.goal().Used.Turns != 1 {
		t.Errorf("%+v", r.goal())
	}
}

func TestABackgroundTaskSpendsTheBudgetAndHoldsUpNoTurn(t *testing.T) {
	r := newRig(t)
	r.send(feature.Call{Origin: ann}, "write the report")
	task := feature.Ending{Session: "test/task/club/1", Kind: feature.Kind{Subagent: true}, Turn: store.Turn{Origin: ann, Run: store.Run{Kind: "background"}}, Entries: []store.Entry{reply}}
	cost := r.after(t.Context(), task)
	if err := r.Store.Apply(t.Context(), cost); err != nil {
		t.Fatal(err)
	}
	if r.superseded(t.Context(), store.Input{Origin: ann}) {
		t.Error("its cost passes for a later turn's check")
	}
	r.apply(r.check(t.Context(), nil, cost.Inbox[0]))
	if g := r.goal(); g.State != Active || g.Used != (Budget{Tokens: 1000}) {
		t.Errorf("%+v", g)
	}
	task.Turn.Run.Parent = ann.Address.Session()
	if !r.after(t.Context(), task).Empty() {
		t.Error("a subagent is counted beside its parent")
	}
}
