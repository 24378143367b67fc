package agent

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"magpie/agent/model"
	"magpie/internal/backoff"
	"magpie/internal/charset"
	"magpie/internal/feature"
	"magpie/store"
)

func calling(name, args string) reply {
	return func(context.Context, model.Request) (model.Reply, error) {
		return model.Reply{Entry: store.Entry{Role: store.Assistant, Calls: []store.Call{{Name: name, Args: args}}}}, nil
	}
}

// plans calls plan with steps that are each written "id tool text expect after…", with - for nothing.
func plans(steps ...string) reply {
	var all []map[string]any
	for _, step := range steps {
		words := strings.Fields(step)
		all = append(all, map[string]any{"id": words[0], "tool": words[1], "args": map[string]string{"text": words[2]},
			"expect": strings.Trim(words[3], "-"), "after": words[4:]})
	}
	args, _ := json.Marshal(map[string]any{"steps": all})
	return calling("plan", string(args))
}

// echoes adds the tools "slow", which takes a second, and "host", which needs approval. It returns the texts that they have run with.
func (r *rig) echoes(during func(text string)) func() string {
	var (
		mu  sync.Mutex
		ran []string
	)
	for _, name := range []string{"slow", "host"} {
		r.own.Tools = append(r.own.Tools, feature.NewTool(name, "", feature.Unsafe, func(ctx context.Context, call *feature.Call, args struct {
			Text string `json:"text"`
		}) (string, error) {
			if name == "host" && !call.Approved {
				return "", &feature.NeedsApproval{Action: "run " + args.Text}
			}
			mu.Lock()
			ran = append(ran, args.Text)
			mu.Unlock()
			if during(args.Text); args.Text == "fail" {
				return "", errors.New("it broke")
			}
			backoff.Sleep(ctx, time.Second)
			return "<" + args.Text + ">", ctx.Err()
		}))
	}
	return func() string { return strings.Join(ran, " ") }
}

func TestPlanRunsSideBySideAndSkipsWhatFollowsAMiss(t *testing.T) {
	scenario(t, func(r *rig) {
		ran, began := r.echoes(func(string) {}), time.Now()
		r.turn("go", plans("c slow {{steps.a}}{{steps.b}} gamma", "a slow alpha alpha", "b slow beta -", "d slow skipped - c", "e slow kept - a"), says("Done."))
		r.equal(time.Since(began), 2*time.Second)
		r.equal(len(r.model.requests), 2)
		r.has(r.model.last(), "error: the plan has missed", `lacks "gamma"`, "<<alpha><beta>>", "[Step d (slow)] was skipped", "<kept>")
		r.lacks(ran(), "skipped")
		r.has(strings.Join(r.statuses, "|"), "▫️ c · slow\n⏳ a · slow\n⏳ b · slow", "❌ c · slow\n✅ a")
		r.equal(strings.Count(r.audit.String(), `"msg":"slow"`), 4)
	})
}

func TestPlanThatCannotRunIsRefusedWhole(t *testing.T) {
	for want, steps := range map[string][]string{
		"1 to 5":         {},
		"no other has":   {"a slow x -", "a slow x -"},
		"no step of":     {"a slow x - b"},
		"circle":         {"z slow x -", "a slow x - b", "b slow {{steps.a}} -"},
		"cannot be":      {"a slow x -", "b plan x -"},
		"no tool \"gone": {"a slow x -", "b gone x -"},
	} {
		scenario(t, func(r *rig) {
			ran := r.echoes(func(string) {})
			if len(steps) == 0 {
				steps = strings.Split(strings.Repeat("a slow x -,", 5)+"f slow x -", ",")
			}
			r.turn("go", plans(steps...), says("Done."))
			r.has(r.model.last(), want)
			r.equal(ran(), "")
		})
	}
}

func TestPlanIsRedoneThreeTimesAtMost(t *testing.T) {
	scenario(t, func(r *rig) {
		ran := r.echoes(func(string) {})
		r.guard.MaxSteps = 10
		var replies []reply
		for i := range 5 {
			replies = append(replies, plans(fmt.Sprintf("s%d slow %s never", i, strings.Repeat(string(rune('a'+i)), 40))))
		}
		r.turn("go", append(replies, says("Done."))...)
		r.equal(len(strings.Fields(ran())), 1+3)
	})
}

func TestKilledPlanRepeatsNoStep(t *testing.T) {
	scenario(t, func(r *rig) {
		ctx, kill := context.WithCancel(r.Context())
		defer kill()
		ran := r.echoes(func(text string) {
			if text == "second" {
				kill()
			}
		})
		r.write(ann, "go")
		r.model.replies = []reply{plans("a slow first -", "b slow second - a", "c slow third - b")}
		r.equal(r.run(ctx, store.Turn{Origin: ann}), context.Canceled)
		r.resume(says("Done."))
		r.equal(ran(), "first second")
		r.has(r.model.last(), "<first>", "outcome is unknown", "[Step c (slow)] was skipped")
	})
}

func TestPlanStepsKeepTheirApprovals(t *testing.T) {
	scenario(t, func(r *rig) {
		ran := r.echoes(func(string) {})
		r.has(r.turn("go", plans("a host one -", "b host two -", "c slow free -", "d slow later - a", "e slow never - b")), "run one")
		r.equal(ran(), "free")
		r.decide(true)
		r.has(r.resume(), "run two")
		r.decide(false)
		r.equal(r.resume(says("Done.")), "Done.")
		r.equal(ran(), "free one later")
		r.has(r.model.last(), "[Step b (host)] missed: this was denied")
	})
}

func TestStepsOnOneFileTakeTurnsHoweverItIsSpelled(t *testing.T) {
	scenario(t, func(r *rig) {
		r.own.Tools = append(r.own.Tools, feature.Tool{Name: "edit", Run: func(context.Context, *feature.Call, string) (string, error) {
			time.Sleep(time.Second)
			return "Edited.", nil
		}})
		began := time.Now()
		r.turn("go", calling("plan", `{"steps": [{"id": "a", "tool": "edit", "args": {"path": "f"}}, {"id": "b", "tool": "edit", "args": {"path": "./f"}},
			{"id": "c", "tool": "edit", "args": {"path": "/workspace/f"}}, {"id": "d", "tool": "edit", "args": {"path": "g"}}]}`), says("Done."))
		r.equal(time.Since(began), 3*time.Second)
	})
}

func TestResultThatIsCheckedOrUsedIsNotPagedShort(t *testing.T) {
	scenario(t, func(r *rig) {
		r.own.Tools = append(r.own.Tools, feature.Tool{Name: "read", Run: func(_ context.Context, call *feature.Call, _ string) (string, error) {
			return charset.Head(strings.Repeat("line\n", 2000)+"last", call.MaxResult), nil
		}})
		ran := r.echoes(func(string) {})
		r.turn("go", plans("a read - last", "b read - -", "c slow {{steps.b}} -", "d read - -"), says("Done."))
		r.lacks(r.model.last(), "missed")
		r.has(ran(), "last")
		r.has(r.model.last(), "bytes are left out")
	})
}

func TestEveryStepsOutcomeReachesTheModel(t *testing.T) {
	scenario(t, func(r *rig) {
		r.echoes(func(string) {})
		var steps []string
		for id := range strings.SplitSeq("abcde", "") {
			steps = append(steps, id+" slow "+strings.Repeat(id, 4000)+" -")
		}
		r.turn("go", plans(steps...), says("Done."))
		r.has(r.model.last(), "[Step b (slow)] worked", "[Step c (slow)] worked")
	})
}

func TestResultThatCouldNotBeStoredFailsOnlyTheStepThatUsesIt(t *testing.T) {
	scenario(t, func(r *rig) {
		r.echoes(func(string) {})
		r.agent.MaxWorkspace = 100
		r.turn("go", plans("a slow "+strings.Repeat("x", 20000)+" -", "b slow later - a", "c slow {{steps.a}} -"), says("Done."))
		r.has(r.model.last(), "[Step b (slow)] worked", "[Step c (slow)] missed")
	})
}

func TestStepWaitsForAToolThatIsStillStarting(t *testing.T) {
	scenario(t, func(r *rig) {
		r.echoes(func(string) {})
		starting := r.own.Tools
		r.own.Tools = nil
		r.own.Hooks.Tools = func(_ context.Context, _ bool, called string) []feature.Tool {
			if called == "slow" {
				return starting
			}
			return nil
		}
		r.turn("go", plans("a slow x -"), says("Done."))
		r.has(r.model.last(), "<x>")
	})
}

func TestTasksAreCountedAcrossATurnsCallsAndPlans(t *testing.T) {
	scenario(t, func(r *rig) {
		var seen []int
		r.tool("remind", feature.Keyed, func(_ context.Context, call *feature.Call) (string, error) {
			seen = append(seen, call.TasksMade)
			call.Tasks = []store.Task{{ID: fmt.Sprint(len(seen)), Origin: ann, Next: time.Now().Add(time.Hour)}}
			return "made", nil
		})
		plan := calling("plan", `{"steps": [{"id": "a", "tool": "remind"}, {"id": "b", "tool": "remind", "after": ["a"]}]}`)
		r.turn("go", says("", "remind"), plan, says("", "remind"), says("Done."))
		r.turn("again", says("", "remind"), says("Done."))
		r.equal(seen, []int{0, 1, 2, 3, 0})
	})
}
