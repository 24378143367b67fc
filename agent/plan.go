package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"magpie/agent/marks"
	"magpie/agent/script"
	"magpie/agent/tools"
	"magpie/internal/charset"
	"magpie/internal/schema"
	"magpie/store"
)

const (
	planTool   = "plan"
	maxPlanned = 5
	maxReplans = 3
	// planMissed starts the result of a plan that did not work as a whole.
	planMissed = "the plan has missed."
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

func (t *turn) planTool() tools.Tool {
	const doc = "Run up to 5 tool calls that you can already write out, side by side unless one is after another. A step that fails or lacks what you expect skips those after it."
	return tools.New(planTool, doc, tools.Keyed, t.plan).OnDemand("several calls at once")
}

// plan runs again from the stored plan after a kill or an approval.
func (t *turn) plan(ctx context.Context, call *tools.Call, args planArgs) (string, error) {
	if t.Turn.Plan == nil {
		s, err := t.newPlan(ctx, args)
		if err != nil {
			return "", err
		}
		if t.ReviewPlans && t.Turn.Task == "" && !call.Approved {
			return "", &tools.NeedsApproval{Action: proposal(s), Own: true}
		}
		t.Turn.Plan = s
	}
	run := &planRun{turn: t, Script: t.Turn.Plan, whole: call, ended: make(chan stepEnd, maxPlanned)}
	if err := run.toEnd(ctx); err != nil {
		return "", err
	}
	report, worked := script.Report(run.Script)
	call.MaxResult = len(report) // its parts are short already, and a digest would drop whole steps
	if !worked {
		return "", fmt.Errorf("%s Go on from here, without repeating what has worked.\n%s", planMissed, report)
	}
	return report, nil
}

func (t *turn) newPlan(ctx context.Context, args planArgs) (*store.Script, error) {
	missed := t.count(func(entry store.Entry) bool {
		return marks.Failed(entry) && strings.HasPrefix(entry.Text, marks.Failure+planMissed)
	})
	switch {
	case len(args.Steps) == 0 || len(args.Steps) > maxPlanned:
		return nil, fmt.Errorf("a plan has 1 to %d steps", maxPlanned)
	case missed > maxReplans:
		return nil, fmt.Errorf("you have replanned %d times; make single calls, or say what is in the way", maxReplans)
	}
	s := &store.Script{Name: planTool}
	for _, step := range args.Steps {
		if slices.Contains([]string{planTool, delegateTool, loadTools, "ask", "notify"}, step.Tool) {
			return nil, fmt.Errorf("%s cannot be a step; call it by itself", step.Tool)
		}
		if _, err := t.toolboxFor(ctx, step.Tool).find(step.Tool); err != nil {
			return nil, err
		}
		s.Steps = append(s.Steps, store.ScriptStep{ID: step.ID, Tool: step.Tool, Args: cmp.Or(step.Args.String(), "{}"), Expect: step.Expect, After: step.After})
	}
	return s, script.Order(s)
}

// proposal shows a plan's exact calls.
func proposal(s *store.Script) string {
	var lines []string
	for i, step := range s.Steps {
		lines = append(lines, fmt.Sprintf("%d. %s %s", i+1, step.Tool, charset.Visible(step.Args)))
	}
	return strings.Join(lines, "\n")
}

// planRun is a plan in progress. Only the calls themselves leave the turn's goroutine.
type planRun struct {
	*turn
	*store.Script
	whole   *tools.Call // the plan's own
	ended   chan stepEnd
	running int
	wg      sync.WaitGroup
}

type stepEnd struct {
	step    int
	setting *tools.Call
	result  string
	err     error
}

// toEnd commits that a step has started before it runs, and its result together with its effects, as a turn does for any call.
func (p *planRun) toEnd(ctx context.Context) error {
	defer p.wg.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	if err := p.resume(ctx); err != nil {
		return err
	}
	for {
		for i := script.Ready(p.Script); i >= 0; i = script.Ready(p.Script) {
			p.Steps[i].State = store.Running
			if err := p.commit(ctx, &p.Turn); err != nil {
				return err
			}
			p.start(ctx, i, attempt{})
		}
		p.Chat.Status(p.checklist())
		if p.running > 0 {
			end := <-p.ended
			p.running--
			if err := p.endStep(ctx, end); err != nil {
				return err
			}
			continue
		}
		i := p.asking()
		if i < 0 {
			return nil
		}
		if err := p.park(ctx, &tools.NeedsApproval{Action: p.Steps[i].Result}); !errors.Is(err, errSuperseded) {
			return err
		}
		p.Steps[i].State = store.Missed
		p.Steps[i].Result = errSuperseded.Error()
	}
}

// asking is the index of the first step that needs approval, or -1.
func (p *planRun) asking() int {
	return slices.IndexFunc(p.Steps, func(step store.ScriptStep) bool { return step.State == store.Asking })
}

// resume goes on with the steps that a kill has cut short, or with the one that has waited for approval.
func (p *planRun) resume(ctx context.Context) error {
	for i, step := range p.Steps {
		if step.State == store.Running {
			p.start(ctx, i, attempt{again: true})
		}
	}
	if p.Turn.Approval == nil {
		return nil
	}
	i := p.asking()
	p.Steps[i].State = store.Running // which unpark commits, if it is approved
	approver, err := p.unpark(ctx)
	if err == nil {
		p.start(ctx, i, attempt{approver: approver})
		return nil
	}
	p.Steps[i].State = store.Missed
	p.Steps[i].Result = err.Error()
	if errors.Is(err, errDenied) || errors.Is(err, errSuperseded) {
		return nil
	}
	return err
}

// start runs a step on a goroutine of its own.
func (p *planRun) start(ctx context.Context, i int, how attempt) {
	end := stepEnd{step: i, setting: p.setting()}
	if !script.Consumed(p.Script, i) {
		end.setting.MaxResult = p.share()
	}
	results, err := p.results(i)
	call, fillErr := script.Call(p.Script, i, results)
	// A tool that asks where its arguments came from finds these as nobody's words.
	end.setting.History = append(slices.Clip(p.history), store.Entry{Role: store.User, Text: strings.Join(results, "\n")})
	box := p.toolboxFor(ctx, p.Steps[i].Tool)
	p.running++
	p.wg.Go(func() {
		end.err = cmp.Or(err, fillErr)
		if end.err == nil {
			end.result, end.err = p.invoke(ctx, box, end.setting, call, how)
		}
		p.ended <- end
	})
}

// share is how much of a step's result the model has room for.
func (p *planRun) share() int { return p.whole.MaxResult / len(p.Steps) }

// results returns those that a step uses, whole, by their index.
func (p *planRun) results(user int) (results []string, err error) {
	results = make([]string, len(p.Steps))
	for i, step := range p.Steps {
		if !script.Quotes(p.Steps[user], step.ID) {
			continue
		}
		results[i] = step.Result
		if step.Whole != "" {
			if results[i], err = p.readWhole(step.Whole); err != nil {
				break
			}
		}
	}
	return results, err
}

// endStep commits what has become of a step, unless the turn was cut short meanwhile.
func (p *planRun) endStep(ctx context.Context, end stepEnd) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	step := &p.Steps[end.step]
	if needed, ok := errors.AsType[*tools.NeedsApproval](end.err); ok && !end.setting.Approved {
		step.State, step.Result = store.Asking, needed.Action
		return p.commit(ctx, &p.Turn)
	}
	p.whole.Pictures = append(p.whole.Pictures, end.setting.Pictures...)
	return p.settle(ctx, end.setting, resultOf(end.result, end.err), func(ended callResult) {
		result := ended.text
		results, err := p.results(end.step)
		results[end.step], step.State = result, store.Worked
		if err = cmp.Or(err, script.Check(p.Script, end.step, results, ended.failed)); err != nil {
			step.State = store.Missed
			result = fmt.Sprintf("%.500s\n%s", p.Secrets.Hide(err.Error()), result)
		}
		step.Result, step.Whole = p.shorten(p.Secrets.Hide(result), p.share())
	})
}

func (p *planRun) checklist() string {
	var lines []string
	for _, step := range p.Steps {
		mark := map[store.StepState]string{"": "▫️", store.Running: "⏳", store.Asking: "✋", store.Worked: "✅", store.Missed: "❌"}[step.State]
		lines = append(lines, mark+" "+cmp.Or(schema.Intent(step.Args), charset.Head(step.ID, 60)+" · "+step.Tool))
	}
	return strings.Join(lines, "\n")
}
