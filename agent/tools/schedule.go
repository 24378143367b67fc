package tools

import (
	"context"
	"errors"
	"fmt"

	"magpie/scheduler"
	"magpie/store"
)

type scheduleArgs struct {
	Action   string `json:"action" enum:"create,list,cancel"`
	Text     string `json:"text,omitempty" description:"What to say, or a complete instruction to do."`
	Mode     string `json:"mode,omitempty" enum:"say,do" description:"say sends the text as it is; do runs you on it and sends your answer."`
	In       string `json:"in,omitempty" description:"Once, after 20m, 1h30m, 2d."`
	At       string `json:"at,omitempty" description:"Once, at local 2031-07-01 10:00."`
	Every    string `json:"every,omitempty" description:"Repeat at an interval, such as 2h."`
	Cron     string `json:"cron,omitempty" description:"Repeat by the clock: 0 8 * * 1-5."`
	Times    int    `json:"times,omitempty" description:"Runs of a repeat, if limited."`
	Timezone string `json:"timezone,omitempty" description:"IANA name, only if the person gives one."`
	ID       string `json:"id,omitempty" description:"For cancel."`
}

// Schedule is the tool schedule.
func Schedule(jobs *scheduler.Scheduler) Tool {
	const doc = "Reminders and tasks that report to this chat. To create, give text and one of in, at, every, cron; then tell the person the next run with its zone, and any warning."
	return New("schedule", doc, Keyed, func(ctx context.Context, call *Call, args scheduleArgs) (string, error) {
		switch args.Action {
		case "create":
			if call.Scheduled {
				return "", errors.New("a scheduled run cannot create jobs; this is the run itself, so do what its text says now")
			}
			receipt, effects, err := jobs.Create(ctx, call.Origin, scheduler.Request{Mode: store.Mode(args.Mode), Text: args.Text,
				In: args.In, At: args.At, Every: args.Every, Cron: args.Cron, Times: args.Times, Timezone: args.Timezone})
			if err != nil {
				return "", err
			}
			call.Afterwards, effects.Outbox = effects.Outbox, nil
			call.Add(effects)
			return "Created. " + receipt, nil
		case "list":
			listed, err := jobs.List(ctx, call.Origin)
			return scheduler.Describe(call.Origin.Lang, listed...), err
		case "cancel":
			job, effects, err := jobs.Cancel(ctx, call.Origin, call.Owner, args.ID)
			if err != nil {
				return "", err
			}
			if call.Scheduled {
				effects.Interrupts = nil // a run that cancels its own job still gets to answer
			}
			call.Add(effects)
			return "Cancelled: " + job.Text, nil
		}
		return "", fmt.Errorf("the action %q is unknown; use create, list or cancel", args.Action)
	}).In(Schedules)
}
