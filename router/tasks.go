package router

import (
	"context"
	"strconv"

	"magpie/internal/i18n"
	"magpie/scheduler"
	"magpie/store"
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
	switch action, args := cutWord(r.args); action {
	case "", "list":
		jobs, err := r.Scheduler.List(ctx, r.origin)
		r.show(scheduler.Describe(r.origin.Lang, jobs...))
		return err
	case "history":
		if text, err := r.Scheduler.History(ctx, r.origin, args); err != nil {
			r.say("That did not work: %v.", err)
		} else {
			r.show(text)
		}
	default:
		r.changeTask(ctx, action, args)
	}
	return nil
}

func (r *request) changeTask(ctx context.Context, action, args string) {
	var (
		job     store.Job
		effects store.Effects
		err     error
		answer  i18n.Phrase // if zero, the job's receipt
	)
	id, rest := cutWord(args)
	change, isChange := readChange(rest)
	jobs, isOwner := r.Scheduler, r.role == owner
	switch {
	case action == "snooze":
		job, effects, err = jobs.Snooze(ctx, r.origin, isOwner, args)
	case action == "done":
		job, effects, err = jobs.Done(ctx, r.origin, isOwner, args)
		answer = i18n.Words("Done: %s", job.Text)
	case action == "edit" && isChange:
		job, effects, err = jobs.Edit(ctx, r.origin, isOwner, id, change)
		// An owner who types a change needs nobody's approval for it.
		if err == nil && len(job.HostCommands) > 0 && !r.needsOwner() {
			return
		}
	case action == "pause" && id != "":
		job, effects, err = jobs.Pause(ctx, r.origin, isOwner, args)
	case action == "resume" && id != "":
		job, effects, err = jobs.Resume(ctx, r.origin, isOwner, args)
	case action == "run" && id != "":
		job, effects, err = jobs.RunNow(ctx, r.origin, isOwner, args)
		answer = i18n.Words("Running now: %s", job.Text)
	case action == "cancel" && id != "":
		job, effects, err = jobs.Cancel(ctx, r.origin, isOwner, args)
		answer = i18n.Words("Cancelled: %s", job.Text)
	default:
		r.say("Send /tasks for the list, or /tasks cancel ID. In place of cancel there are pause, resume, run, history, snooze and done. To change one: /tasks edit ID every 2h, or likewise text, in, at, cron, times, until, timezone or mode.")
		return
	}
	switch {
	case err != nil:
		r.say("That did not work: %v.", err)
		return
	case answer.IsZero():
		r.show(scheduler.Receipt(r.origin.Lang, job))
	default:
		r.say("%s", answer)
	}
	r.Add(effects)
}

// readChange reads the name of one of a job's settings, and its new value.
func readChange(text string) (change scheduler.Request, ok bool) {
	name, value := cutWord(text)
	texts := map[string]*string{
		"text": &change.Text, "mode": (*string)(&change.Mode), "in": &change.In, "at": &change.At, "every": &change.Every, "cron": &change.Cron,
		"until": &change.Until, "timezone": &change.Timezone, "idle": &change.Idle, "quiet": &change.Quiet,
	}
	number, _ := strconv.Atoi(value)
	switch {
	case texts[name] != nil:
		*texts[name] = value
	case name == "times" && value == scheduler.None:
		change.Times = scheduler.Unlimited
	case name == "times":
		change.Times = number
	case name == "per_day":
		change.PerDay = number
	}
	return change, change != scheduler.Request{}
}
