package router

import (
	"context"

	"magpie/scheduler"
)

func (r *request) remind(ctx context.Context) error {
	wish, ok := r.Scheduler.ReadReminder(r.origin, r.args)
	if !ok {
		r.say("Say when and what: /remind 20m tea, /remind 18:30 call Ben, or /remind 2031-07-01 10:00 renew the passport.")
		return nil
	}
	receipt, effects, err := r.Scheduler.Create(ctx, r.origin, wish)
	if err != nil {
		r.say("No reminder was set: %v.", err)
		return nil
	}
	r.show(receipt)
	r.Add(effects)
	return nil
}

func (r *request) tasks(ctx context.Context) error {
	switch action, id := cutWord(r.args); {
	case action == "":
		jobs, err := r.Scheduler.List(ctx, r.origin)
		r.show(scheduler.Describe(r.origin.Lang, jobs...))
		return err
	case action == "cancel" && id != "":
		job, effects, err := r.Scheduler.Cancel(ctx, r.origin, r.role == owner, id)
		if err != nil {
			r.say("Nothing was cancelled: %v.", err)
			return nil
		}
		r.Add(effects)
		r.say("Cancelled: %s", job.Text)
	default:
		r.say("Send /tasks for the list, or /tasks cancel ID.")
	}
	return nil
}
