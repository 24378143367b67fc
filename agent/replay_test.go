package agent

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"magpie/agent/model"
	"magpie/internal/feature"
	"magpie/scheduler"
	"magpie/store"
)

// replay sends /run for a routine of these steps, of which "look" works and "host" needs approval.
func (r *rig) replay(steps ...string) {
	r.tool("look", feature.Unsafe, func(context.Context, *feature.Call) (string, error) { return "sunny", nil })
	r.tool("host", feature.Unsafe, func(_ context.Context, call *feature.Call) (string, error) {
		if !call.Approved {
			return "", &feature.NeedsApproval{Action: "reboot"}
		}
		return "rebooted", nil
	})
	if steps != nil {
		r.saveRoutine(steps...)
	}
	r.hear(store.Input{Kind: store.Message, Origin: ann, Text: "daily", Run: store.Run{Kind: "routine"}})
}

func (r *rig) saveRoutine(steps ...string) {
	space, err := r.agent.Workspaces.Open(string(ann.Scope()))
	r.must(err)
	defer space.Close()
	r.must(space.Write("routines/daily.yaml", strings.NewReader("steps: ["+strings.Join(steps, ", ")+"]")))
}

func step(tool, expect string) string {
	return fmt.Sprintf("{id: %s, tool: %[1]s, expect: %q}", tool, expect)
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
	for want, first := range map[string]string{
		`step look lacks "rain"`: step("look", "rain"),
		"step gone failed":       step("gone", ""),
		"has not run yet":        `{id: a, tool: look, args: {x: "{{steps.host}}"}}`,
	} {
		scenario(t, func(r *rig) {
			r.replay(first, step("host", ""))
			r.equal(r.resume(says("I took over.")), "I took over.")
			r.has(r.model.last(), want, "routines/daily.yaml")
		})
	}
	scenario(t, func(r *rig) {
		r.replay()
		r.equal(r.resume(), `That did not work: there is no routine "daily" here; /run lists them.`)
	})
}

func TestCheckSpeaksOnlyThroughNotifyAndItsEndIsReported(t *testing.T) {
	scenario(t, func(r *rig) {
		var ended []string
		r.own.Kinds = []feature.Kind{feature.NewTask("test", store.Check, "", func(_ context.Context, e *feature.Ending) store.Effects {
			ended = append(ended, fmt.Sprint(feature.Reported.Get(e.Turn.Run.State), "/", strings.Contains(e.Failure.String(), "credit")))
			e.Quiet = e.Quiet || e.Failed()
			return store.Effects{}
		})}
		check := func(replies ...reply) string {
			return r.task("check it", store.Run{Kind: "test.check", Context: "Last time: fine"}, replies...)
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
		r.tool("own", feature.ReadOnly, func(context.Context, *feature.Call) (string, error) { return "the built-in", nil })
		r.own.Hooks.Tools = func(context.Context, bool, string) (many []feature.Tool) {
			for i := range 500 {
				many = append(many, feature.Tool{Name: fmt.Sprint("tool", i), Summary: fmt.Sprint("topic", i, ".")})
			}
			return append(many, feature.Tool{Name: "own"}, feature.Tool{Name: "notify"})
		}
		r.own.Hooks.Notes = func(context.Context, feature.Message) (string, []store.Citation) { return "[A skill]", nil }
		finds := func(context.Context, model.Request) (model.Reply, error) {
			return model.Reply{Entry: store.Entry{Role: store.Assistant, Calls: []store.Call{{Name: feature.LoadTools, Args: `{"query": "Topic417."}`}}}}, nil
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
		r.tool("long", feature.ReadOnly, func(context.Context, *feature.Call) (string, error) { return long, nil })
		r.own.Tools = append(r.own.Tools, feature.NewTool("count", "", feature.ReadOnly,
			func(_ context.Context, _ *feature.Call, a args) (string, error) {
				return fmt.Sprint(a.Text == long), nil
			}))
		r.replay(step("long", "needle"), `{tool: count, args: {text: "{{steps.long}}"}}`)
		r.equal(r.resume(), "The routine daily is done.\n\ntrue")
	})
}

func TestQueuedRoutineCancelsNoApproval(t *testing.T) {
	scenario(t, func(r *rig) {
		r.replay(step("host", ""))
		r.hear(store.Input{Kind: store.Message, Origin: ann, Text: "daily", Run: store.Run{Kind: "routine"}})
		r.has(r.resume(), "/approve")
		r.decide(true)
		r.has(r.resume(), "rebooted")
		r.has(r.resume(), "/approve")
	})
}

func TestHandOverIsAFailureOfTheTask(t *testing.T) {
	scenario(t, func(r *rig) {
		r.saveRoutine(step("gone", ""))
		r.equal(r.task("daily", store.Run{Kind: "job.routine", Task: "a"}, says("I took over.")), "I took over.")
		runs, err := (&scheduler.Scheduler{Store: r.db, Zone: time.UTC}).History(r.Context(), ann, "a")
		r.must(err)
		r.has(runs, "failed\nstep gone failed")
	})
}

// The terminal tells a background subagent's report from a task's by this.
func TestOnlyASubagentsReportHasAnAskerButNoMessage(t *testing.T) {
	for kind, want := range map[string]store.ID{"background": ann.Account, "job.do": ""} {
		scenario(t, func(r *rig) {
			run := store.Run{Kind: kind}
			r.apply(store.Effects{Inbox: []store.Input{{Session: "test/task/1", Kind: store.Instruction, Origin: ann, Text: "count", Run: run}}})
			r.model.replies = []reply{says("Three.")}
			r.must(r.run(r.Context(), store.Turn{Origin: ann, Task: "count", Run: run}))
			messages, err := r.db.Outbox(r.Context(), group)
			r.must(err)
			r.equal([]string{string(messages[0].Asker), messages[0].ReplyTo}, []string{string(want), ""})
		})
	}
}
