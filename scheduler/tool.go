package scheduler

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"magpie/internal/feature"
	"magpie/skills/routines"
	"magpie/store"
)

const maxTasksPerTurn = 20

type scheduleArgs struct {
	Action       string   `json:"action" enum:"create,list,edit,pause,resume,run,cancel,history"`
	Text         string   `json:"text,omitempty" meant:"*" description:"What to say, or a full instruction."`
	In           string   `json:"in,omitempty" description:"Once, after this long."`
	At           string   `json:"at,omitempty" description:"Once, at local YYYY-MM-DD HH:MM."`
	Cron         string   `json:"cron,omitempty" description:"minute hour day month weekday; day L is the last."`
	Every        string   `json:"every,omitempty" description:"Interval of a repeat."`
	ID           string   `json:"id,omitempty"`
	Mode         string   `json:"mode,omitempty" enum:"say,do,check,routine" description:"say sends text; do runs you on it; check sends only what you notify; routine replays text: NAME key=value"`
	Times        int      `json:"times,omitempty" description:"Run limit; -1 clears."`
	Until        string   `json:"until,omitempty" meant:"none" description:"End date; none clears."`
	Timezone     string   `json:"timezone,omitempty" description:"IANA, only if given."`
	Idle         string   `json:"idle,omitempty" description:"Check in after this much silence."`
	Quiet        string   `json:"quiet,omitempty" meant:"none" description:"With idle: 22:00-08:00."`
	PerDay       int      `json:"per_day,omitempty"`
	Model        string   `json:"model,omitempty" meant:"none" description:"Only if named."`
	HostCommands []string `json:"host_commands,omitempty" meant:"none" description:"Exact ones that runs need."`
}

func (a scheduleArgs) request() Request {
	r := Request{Mode: store.Mode(a.Mode), Text: a.Text, In: a.In, At: a.At, Every: a.Every, Cron: a.Cron,
		Times: a.Times, Until: a.Until, Timezone: a.Timezone, Idle: a.Idle, Quiet: a.Quiet, PerDay: a.PerDay, Model: a.Model}
	if commands := slices.DeleteFunc(a.HostCommands, func(command string) bool { return command == "" }); len(commands) > 0 {
		r.HostCommands = new(slices.DeleteFunc(commands, func(command string) bool { return command == unset }))
	}
	return r
}

func (s *Scheduler) tool() feature.Tool {
	const doc = `Reminders and tasks. create needs text and only one of in, at, cron, every, idle, as {"action":"create","text":"Stretch","in":"90m"}; report the next run, its zone and any warning.`
	return feature.NewTool("schedule", doc, feature.Keyed, s.act).In(feature.Schedules)
}

func (s *Scheduler) act(ctx context.Context, call *feature.Call, args scheduleArgs) (string, error) {
	if call.Unattended && slices.Contains([]string{"create", "edit", "resume", "run"}, args.Action) {
		return "", fmt.Errorf("a scheduled run cannot %s tasks; this is the run itself, so do what its text says now", args.Action)
	}
	if store.Mode(args.Mode) == store.Replay && args.Text != "" {
		if _, err := routines.Load(call.Workspace, args.Text, time.Now()); err != nil {
			return "", err
		}
	}
	if args.ID == "" && args.Action != "create" && args.Action != "list" && args.Action != "history" {
		return "", fmt.Errorf("%s needs the id of an existing task, which list shows; for a new one, use the action create", args.Action)
	}
	switch args.Action {
	case "create":
		return s.createTask(ctx, call, args)
	case "list":
		listed, err := s.list(ctx, call.Origin)
		return describe(call.Origin.Lang, listed...), err
	case "history":
		return s.History(ctx, call.Origin, args.ID)
	}
	return s.changeTask(ctx, call, args)
}

func (s *Scheduler) createTask(ctx context.Context, call *feature.Call, args scheduleArgs) (string, error) {
	if call.TasksMade >= maxTasksPerTurn {
		return "", fmt.Errorf("one turn can create %d tasks; use a repeat, or tell the person which are left to ask for", maxTasksPerTurn)
	}
	answer, effects, err := s.Create(ctx, call.Origin, args.request())
	if err == nil {
		err = requireApproval(call, effects.Tasks[0])
	}
	if err != nil {
		return "", err
	}
	call.Afterwards, effects.Outbox = effects.Outbox, nil
	call.Add(effects)
	return "Created. " + answer, nil
}

// requireApproval holds back a task with host commands until an owner has seen them, with its text and its times.
func requireApproval(call *feature.Call, task store.Task) error {
	switch {
	case len(task.HostCommands) == 0:
		return nil
	case !call.Owner || task.Origin.Person != call.Origin.Person:
		return errors.New("only an owner's own tasks can have host commands")
	case !call.Approved:
		return &feature.NeedsApproval{Action: approvalText(call.Origin.Lang, task)}
	}
	return nil
}

func (s *Scheduler) changeTask(ctx context.Context, call *feature.Call, args scheduleArgs) (string, error) {
	change, known := changes[args.Action]
	if !known {
		return "", fmt.Errorf("the action %q is unknown; use create, list, edit, pause, resume, run, cancel or history", args.Action)
	}
	task, effects, err := s.change(ctx, call.Origin, call.Owner, args.Action, args.ID, args.request())
	if err == nil && args.Action == "edit" {
		err = requireApproval(call, task)
	}
	if err != nil {
		return "", err
	}
	if call.Run.Task == task.ID {
		effects.Interrupts = nil // a run that cancels its own task still gets to answer
	}
	call.Add(effects)
	return fmt.Sprintf(change.result, receipt(call.Origin.Lang, task), task.Text), nil
}
