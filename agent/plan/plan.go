// Package plan is the tool with which the model makes several calls at once, side by side unless one needs another.
package plan

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"sync"

	"magpie/agent/script"
	"magpie/internal/charset"
	"magpie/internal/feature"
	"magpie/internal/schema"
	"magpie/store"
)

const (
	toolName   = "plan"
	maxSteps   = 5
	maxReplans = 3

	// running is the plan in progress, among the state of the turn's call.
	running = store.Field[*script.Script]("plan")
	// failures counts the plans of a turn that did not work as a whole.
	failures = store.Field[int]("plan.misses")
)

type planArgs struct {
	Steps []planStep `json:"steps"`
}

type planStep struct {
	ID     string        `json:"id"`
	Tool   string        `json:"tool"`
	Args   schema.Object `json:"args,omitzero" description:"{{steps.ID}} in a text is that step's result."`
	After  []string      `json:"after,omitempty" meant:"0" description:"Ids of the steps that must have worked."`
	Expect string        `json:"expect,omitempty" meant:"0 false" description:"Text that the result must hold."`
}

// Feature brings the tool plan.
func Feature() feature.Feature {
	const doc = "Run up to 5 tool calls that you can already write out, side by side unless one is after another. A step that fails or lacks what you expect skips those after it."
	tool := feature.NewTool(toolName, doc, feature.Keyed, plan).OnDemand("several calls at once").Exclusively()
	return feature.Feature{Name: "plans", Tools: []feature.Tool{tool}, Hooks: feature.Hooks{Progress: progress}}
}

func progress(turn store.Turn) (text string, cited []store.Citation) {
	if s := running.Get(turn.Call); s != nil {
		text, cited = report(s)
	}
	return text, cited
}

// plan runs again from the stored plan after a kill or an approval.
func plan(ctx context.Context, call *feature.Call, args planArgs) (_ string, err error) {
	turn := &call.Work.Turn
	s := running.Get(turn.Call)
	if s == nil {
		if s, err = newPlan(ctx, call, args); err != nil {
			return "", err
		}
		if call.Work.ReviewPlans && !call.Unattended && !call.Approved {
			return "", &feature.NeedsApproval{Action: proposal(s), Own: true}
		}
	}
	r := &run{Script: s, Loop: call.Loop, parent: call, ended: make(chan stepEnd, maxSteps)}
	if err := r.execute(ctx); err != nil {
		return "", err
	}
	text, cited := report(s)
	call.Citations = cited
	call.MaxResult = len(text) // its parts are short already, and a digest would drop whole steps
	if slices.ContainsFunc(s.Steps, func(step script.Step) bool { return step.State != script.Succeeded }) {
		failures.Set(&turn.Run.State, failures.Get(turn.Run.State)+1)
		return "", errors.New("the plan has missed. Go on from here, without repeating what has worked.\n" + text)
	}
	return text, nil
}

func newPlan(ctx context.Context, call *feature.Call, args planArgs) (*script.Script, error) {
	switch {
	case len(args.Steps) == 0 || len(args.Steps) > maxSteps:
		return nil, fmt.Errorf("a plan has 1 to %d steps", maxSteps)
	case failures.Get(call.Run.State) > maxReplans:
		return nil, fmt.Errorf("you have replanned %d times; make single calls, or say what is in the way", maxReplans)
	}
	s := &script.Script{Name: toolName}
	for _, step := range args.Steps {
		tool, err := call.Loop.Find(ctx, step.Tool)
		if err != nil {
			return nil, err
		}
		if tool.Exclusive {
			return nil, fmt.Errorf("%s cannot be a step; call it by itself", step.Tool)
		}
		s.Steps = append(s.Steps, script.Step{ID: step.ID, Tool: step.Tool, Args: cmp.Or(step.Args.String(), "{}"), Expect: step.Expect, After: step.After})
	}
	return s, linkSteps(s)
}

// proposal shows a plan's exact calls.
func proposal(s *script.Script) string {
	var lines []string
	for i, step := range s.Steps {
		lines = append(lines, fmt.Sprintf("%d. %s %s", i+1, step.Tool, charset.Visible(step.Args)))
	}
	return strings.Join(lines, "\n")
}

// run is a plan in progress. Only the calls themselves leave the turn's goroutine.
type run struct {
	*script.Script
	feature.Loop
	parent  *feature.Call // of the tool plan itself
	ended   chan stepEnd
	started int // steps that have not ended
	wg      sync.WaitGroup
}

type stepEnd struct {
	step   int
	call   *feature.Call
	output string
	err    error
}

// set changes a step, also in the turn, whose next commit stores that.
func (r *run) set(i int, state script.State, result string) {
	r.Steps[i].State, r.Steps[i].Result = state, result
	running.Set(&r.parent.Work.Turn.Call, r.Script)
}

// execute runs the steps. It commits that a step has started before it runs, and its result together with its effects,
// as a turn does for any call.
func (r *run) execute(ctx context.Context) error {
	defer r.wg.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	if err := r.resume(ctx); err != nil {
		return err
	}
	for {
		for i := ready(r.Script); i >= 0; i = ready(r.Script) {
			r.set(i, script.Running, "")
			if err := r.parent.Work.Commit(ctx); err != nil {
				return err
			}
			r.start(ctx, i, feature.Attempt{})
		}
		r.parent.Work.Chat.Status(r.checklist())
		if r.started > 0 {
			r.started--
			if err := r.endStep(ctx, <-r.ended); err != nil {
				return err
			}
			continue
		}
		i := r.asking()
		if i < 0 {
			return nil
		}
		if err := r.Park(ctx, &feature.NeedsApproval{Action: r.Steps[i].Result}); !errors.Is(err, feature.ErrSuperseded) {
			return err
		}
		r.set(i, script.Failed, feature.ErrSuperseded.Error())
	}
}

// asking is the index of the first step that needs approval, or -1.
func (r *run) asking() int {
	return slices.IndexFunc(r.Steps, func(step script.Step) bool { return step.State == script.Asking })
}

// resume goes on with the steps that a kill has cut short, or with the one that has waited for approval.
func (r *run) resume(ctx context.Context) error {
	for i, step := range r.Steps {
		if step.State == script.Running {
			r.start(ctx, i, feature.Attempt{Again: true})
		}
	}
	if r.parent.Work.Turn.Approval == nil {
		return nil
	}
	i := r.asking()
	r.set(i, script.Running, "") // which Unpark commits, if it is approved
	approver, err := r.Unpark(ctx)
	if err == nil {
		r.start(ctx, i, feature.Attempt{Approver: approver})
		return nil
	}
	r.set(i, script.Failed, err.Error())
	if errors.Is(err, feature.ErrDenied) || errors.Is(err, feature.ErrSuperseded) {
		return nil
	}
	return err
}

// start runs a step on a goroutine of its own.
func (r *run) start(ctx context.Context, i int, how feature.Attempt) {
	end := stepEnd{step: i, call: r.NewCall()}
	if !consumed(r.Script, i) {
		end.call.MaxResult = r.share()
	}
	for _, other := range r.Steps {
		if usesResult(r.Steps[i], other.ID) { // a tool that traces its arguments finds this text, and sees that no person wrote it
			output, _ := other.Output(end.call) // if that fails, so does the step
			end.call.History = append(slices.Clip(end.call.History), store.Entry{Role: store.User, Text: output})
		}
	}
	var made store.Call
	made, end.err = r.Start(end.call, r.Steps[i])
	r.started++
	r.wg.Go(func() {
		if end.err == nil {
			end.output, end.err = r.Invoke(ctx, end.call, made, how)
		}
		r.ended <- end
	})
}

// share is how much of a step's result the model has room for.
func (r *run) share() int { return r.parent.MaxResult / len(r.Steps) }

// endStep commits what has become of a step, unless the turn was cut short meanwhile.
func (r *run) endStep(ctx context.Context, end stepEnd) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if needed, ok := errors.AsType[*feature.NeedsApproval](end.err); ok && !end.call.Approved {
		r.set(end.step, script.Asking, needed.Action)
		return r.parent.Work.Commit(ctx)
	}
	r.parent.Pictures = append(r.parent.Pictures, end.call.Pictures...)
	return r.Settle(ctx, end.call, end.output, end.err, func(result string, failed bool) {
		step, state, hide := &r.Steps[end.step], script.Succeeded, end.call.Secrets.Hide
		if err := r.Check(end.call, *step, result, failed); err != nil {
			state, result = script.Failed, fmt.Sprintf("%.500s\n%s", hide(err.Error()), result)
		}
		result, step.Whole = end.call.Shorten(hide(result), r.share())
		step.Citations = end.call.Citations
		r.set(end.step, state, result)
	})
}

func (r *run) checklist() string {
	var lines []string
	for _, step := range r.Steps {
		mark := map[script.State]string{"": "▫️", script.Running: "⏳", script.Asking: "✋", script.Succeeded: "✅", script.Failed: "❌"}[step.State]
		lines = append(lines, mark+" "+cmp.Or(schema.Intent(step.Args), charset.Head(step.ID, 60)+" · "+step.Tool))
	}
	return strings.Join(lines, "\n")
}

// linkSteps checks that the steps of a plan can all run, and makes each wait for those whose results it uses.
func linkSteps(s *script.Script) error {
	for i := range s.Steps {
		step := &s.Steps[i]
		if step.ID == "" || s.Find(step.ID) != step {
			return fmt.Errorf("step %d needs an id that no other has", i+1)
		}
		step.After = slices.DeleteFunc(step.After, func(id string) bool { return id == "" })
		for _, other := range s.Steps {
			if usesResult(*step, other.ID) && !slices.Contains(step.After, other.ID) {
				step.After = append(step.After, other.ID)
			}
		}
		for _, id := range step.After {
			if s.Find(id) == nil {
				return fmt.Errorf("step %s is after %q, which is no step of this plan", step.ID, id)
			}
		}
	}
	placed := map[string]bool{}
	waits := func(id string) bool { return !placed[id] }
	for range s.Steps {
		i := slices.IndexFunc(s.Steps, func(step script.Step) bool { return waits(step.ID) && !slices.ContainsFunc(step.After, waits) })
		if i < 0 {
			return fmt.Errorf("the steps wait for each other in a circle; only %d of them could run", len(placed))
		}
		placed[s.Steps[i].ID] = true
	}
	return nil
}

// ready returns the index of a step that can start now, or -1. One that depends on a failed step never can.
func ready(s *script.Script) int {
	return slices.IndexFunc(s.Steps, func(step script.Step) bool {
		blocked := func(id string) bool { return s.Find(id).State != script.Succeeded }
		conflicts := func(other script.Step) bool {
			return other.State == script.Running && resource(step) != "" && resource(other) == resource(step)
		}
		return step.State == "" && !slices.ContainsFunc(step.After, blocked) && !slices.ContainsFunc(s.Steps, conflicts)
	})
}

// consumed reports whether the plan itself reads a step's result, to check it or to pass it on.
func consumed(s *script.Script, i int) bool {
	return s.Steps[i].Expect != "" || slices.ContainsFunc(s.Steps, func(step script.Step) bool { return usesResult(step, s.Steps[i].ID) })
}

// usesResult reports whether a step uses the result of the one with that id.
func usesResult(step script.Step, id string) bool {
	return strings.Contains(step.Args+step.Expect, "{{steps."+id+"}}")
}

// resource names what a step must have to itself, if anything: two edits of one file side by side would lose one.
func resource(step script.Step) string {
	if step.Tool == "browser" || step.Tool == "python" || step.Tool == "gene" {
		return step.Tool
	}
	var args struct{ Path string }
	_ = json.Unmarshal([]byte(step.Args), &args) // the call's own error says what is wrong

	_, name := path.Split(args.Path) // a file has many paths
	return name
}

// report tells the model the state of a plan.
func report(s *script.Script) (text string, cited []store.Citation) {
	var lines []string
	for _, step := range s.Steps {
		lines = append(lines, fmt.Sprintf("[Step %s (%s)] %s", step.ID, step.Tool, outcome(step)))
		cited = append(cited, step.Citations...)
	}
	return strings.Join(lines, "\n"), cited
}

func outcome(step script.Step) string {
	switch step.State {
	case script.Running:
		return "was cut short, with an unknown outcome"
	case script.Asking:
		return "was not approved"
	case script.Succeeded:
		return "worked:\n" + step.Result
	case script.Failed:
		return "missed: " + step.Result
	}
	return "was skipped"
}
