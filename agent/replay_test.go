package agent

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"magpie/agent/hook"
	"magpie/agent/model"
	"magpie/agent/tools"
	"magpie/internal/i18n"
	"magpie/internal/workspace"
	"magpie/store"
)

// replay sends /run for a routine of these steps, of which "look" works and "host" needs approval.
func (r *rig) replay(steps ...store.ScriptStep) {
	r.tool("look", tools.Unsafe, func(context.Context, *tools.Call) (string, error) { return "sunny", nil })
	r.tool("host", tools.Unsafe, func(_ context.Context, call *tools.Call) (string, error) {
		if !call.Approved {
			return "", &tools.NeedsApproval{Action: "reboot"}
		}
		return "rebooted", nil
	})
	r.agent.Routine = func(*workspace.Workspace, string, time.Time) (*store.Script, error) {
		if steps == nil {
			return nil, errors.New("no such routine")
		}
		return &store.Script{Name: "daily", Steps: steps}, nil
	}
	r.hear(store.Input{Kind: store.Message, Origin: ann, Text: "daily", Run: store.Run{Mode: store.Replay}})
}

func step(tool, expect string) store.ScriptStep {
	return store.ScriptStep{ID: tool, Tool: tool, Args: "{}", Expect: expect}
}

func TestRoutineRunsWithoutTheModelAndKeepsItsApprovals(t *testing.T) {
	scenario(t, func(r *rig) {
		r.replay(step("look", "sun"), step("host", ""))
		r.has(r.resume(), "/approve")
		r.decide(true)
		r.write(ann, "and a question")
		r.equal(r.resume(), "The routine daily is done.\n\nrebooted")
		r.equal(len(r.model.requests), 0)
		r.equal(r.resume(says("An answer.")), "An answer.")
		r.has(r.model.last(), "sunny", "and a question")
	})
}

func TestRoutineHandsOverWhenAStepFails(t *testing.T) {
	for want, first := range map[string]store.ScriptStep{
		`step look lacks "rain"`: step("look", "rain"),
		"step gone failed":       step("gone", ""),
		"has not run yet":        {ID: "a", Tool: "look", Args: `{"x": "{{steps.host}}"}`},
	} {
		scenario(t, func(r *rig) {
			r.replay(first, step("host", ""))
			r.equal(r.resume(says("I took over.")), "I took over.")
			r.has(r.model.last(), want, "routines/daily.yaml")
		})
	}
	scenario(t, func(r *rig) {
		r.replay()
		r.equal(r.resume(), "That did not work: no such routine.")
	})
}

func TestCheckSpeaksOnlyThroughNotifyAndItsEndIsReported(t *testing.T) {
	scenario(t, func(r *rig) {
		var ended []string
		r.agent.Ended = func(_ context.Context, turn store.Turn, _ string, failure i18n.Phrase) store.Effects {
			ended = append(ended, fmt.Sprint(turn.Run.Reported, "/", strings.Contains(failure.String(), "credit")))
			return store.Effects{}
		}
		check := func(replies ...reply) string {
			run := store.Run{Job: "a", Mode: store.Check, Context: "Last time: fine"}
			r.apply(store.Effects{Inbox: []store.Input{{Session: "test/job/a", Kind: store.Task, Origin: ann, Text: "check it", Run: run}}})
			r.model.replies = replies
			r.must(r.run(r.Context(), store.Turn{Origin: ann, Task: "check it", Run: run}))
			return r.delivered()
		}
		notifies := func(context.Context, model.Request) (model.Reply, error) {
			return model.Reply{Entry: store.Entry{Role: store.Assistant, Calls: []store.Call{{Name: "notify", Args: `{"text": "Down!"}`}}}}, nil
		}
		r.equal(check(says("All is well.")), "")
		r.has(r.model.last(), "Last time: fine", "call notify only")
		r.equal(check(notifies, says("")), "Down!")
		r.equal(check(fails(model.NoCredit)), "")
		r.equal(ended, "[/false Down!/false /true]")
		r.turn("what happened?", notifies, says("It went down."))
		r.has(r.model.last(), "Down!\n[End", `no tool "notify"`)
	})
}

func TestToolsThatComeAndGoTakeNoBuiltInNameAndLittleRoom(t *testing.T) {
	scenario(t, func(r *rig) {
		r.tool("own", tools.ReadOnly, func(context.Context, *tools.Call) (string, error) { return "the built-in", nil })
		r.agent.Sources = []tools.Source{func(context.Context, store.Origin, bool) (many []tools.Tool) {
			for i := range 500 {
				many = append(many, tools.Tool{Name: fmt.Sprint("tool", i), Summary: fmt.Sprint("topic", i, ".")})
			}
			return append(many, tools.Tool{Name: "own"}, tools.Tool{Name: "notify"})
		}}
		r.agent.Hooks = []hook.Set{{Notes: func(context.Context, hook.Message) string { return "[A skill]" }}}
		finds := func(context.Context, model.Request) (model.Reply, error) {
			return model.Reply{Entry: store.Entry{Role: store.Assistant, Calls: []store.Call{{Name: loadTools, Args: `{"query": "Topic417."}`}}}}, nil
		}
		r.turn("first", says("Fine."))
		r.turn("go", finds, says("", "own"), says("Done."))
		r.has(r.model.last(), "\ntool417 (topic417.)\n", "the built-in")
		r.equal(strings.Count(r.model.last(), "[A skill]"), 1)
		offered := r.model.requests[0].Tools
		r.equal(len(offered) == 2 && len(offered[1].Doc) < 2*maxMenu, true)
	})
}

func TestStoppedRoutineDoesNotRunWithTheNextMessage(t *testing.T) {
	scenario(t, func(r *rig) {
		r.replay(step("look", ""))
		r.apply(store.Effects{Interrupts: []store.Interrupt{{Session: group.Session(), Account: ann.Account}}})
		r.equal(r.turn("hello", says("Hello.")), "Hello.")
	})
}

func TestLaterStepsGetALongResultWhole(t *testing.T) {
	scenario(t, func(r *rig) {
		type args struct {
			Text string `json:"text"`
		}
		long := strings.Repeat("a", 3*maxResult) + "needle" + strings.Repeat("z", 3*maxResult)
		r.tool("long", tools.ReadOnly, func(context.Context, *tools.Call) (string, error) { return long, nil })
		r.agent.Tools = append(r.agent.Tools, tools.New("count", "", tools.ReadOnly,
			func(_ context.Context, _ *tools.Call, a args) (string, error) { return fmt.Sprint(a.Text == long), nil }))
		r.replay(step("long", "needle"), store.ScriptStep{Tool: "count", Args: `{"text": "{{steps.long}}"}`})
		r.equal(r.resume(), "The routine daily is done.\n\ntrue")
	})
}

func TestQueuedRoutineCancelsNoApproval(t *testing.T) {
	scenario(t, func(r *rig) {
		r.replay(step("host", ""))
		r.hear(store.Input{Kind: store.Message, Origin: ann, Text: "daily", Run: store.Run{Mode: store.Replay}})
		r.has(r.resume(), "/approve")
		r.decide(true)
		r.has(r.resume(), "rebooted")
		r.has(r.resume(), "/approve")
	})
}

func TestHandOverIsAFailureOfTheJobAndAWatchersIsToldOnce(t *testing.T) {
	scenario(t, func(r *rig) {
		var failure string
		r.agent.Ended = func(_ context.Context, _ store.Turn, _ string, why i18n.Phrase) store.Effects {
			failure = why.String()
			return store.Effects{}
		}
		r.agent.Routine = func(*workspace.Workspace, string, time.Time) (*store.Script, error) {
			return &store.Script{Steps: []store.ScriptStep{step("gone", "")}}, nil
		}
		streak := 0
		r.agent.WatchEnded = func(context.Context, store.SessionID, bool) (store.Effects, bool) {
			streak++
			return store.Effects{}, streak == 1
		}
		task := func(run store.Run, answer reply) string {
			r.apply(store.Effects{Inbox: []store.Input{{Session: "test/a", Kind: store.Task, Origin: ann, Text: "daily", Run: run}}})
			r.model.replies = []reply{answer}
			r.must(r.run(r.Context(), store.Turn{Origin: ann, Task: "daily", Run: run}))
			return r.delivered()
		}
		r.equal(task(store.Run{Job: "a", Mode: store.Replay}, says("I took over.")), "I took over.")
		r.equal(failure, "step gone failed")
		r.has(task(store.Run{Mode: store.Check}, fails(model.NoCredit)), "credit")
		r.equal(task(store.Run{Mode: store.Check}, fails(model.NoCredit)), "")
	})
}
