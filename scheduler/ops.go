package scheduler

import (
	"context"
	"slices"
	"strconv"
	"time"

	"magpie/internal/feature"
	"magpie/internal/i18n"
	"magpie/store"
)

var errTasksUsage = i18n.Errorf("Send /tasks for the list, or /tasks cancel ID. In place of cancel there are pause, resume, run, history, snooze and done. To change one: /tasks edit ID every 2h, or likewise text, in, at, cron, times, until, timezone or mode.")

// ops leaves listing and cancelling out of the group, so that people can always see and end what they have started.
func (s *Scheduler) ops() []feature.Op {
	const group = feature.Schedules
	change := func(action string) func(context.Context, *feature.Call, string) error {
		return func(ctx context.Context, call *feature.Call, id string) error {
			return s.changeCommand(ctx, call, action, id, Request{})
		}
	}
	cancel := func(ctx context.Context, r *feature.Request) (any, error) {
		r.HTTP.SetPathValue("action", "cancel")
		return s.serveChange(ctx, r)
	}
	return []feature.Op{
		{Command: "remind [WHEN TEXT]", Group: group, Run: s.remindCommand, Help: i18n.Text("Set a reminder: /remind 20m tea")},
		{Command: "tasks history [ID]", Group: group, Run: s.historyCommand},
		{Command: "tasks edit ID SETTING VALUE", Group: group, Run: s.editCommand},
		{Command: "tasks pause ID", Group: group, Run: change("pause")},
		{Command: "tasks resume ID", Group: group, Run: change("resume")},
		{Command: "tasks run ID", Group: group, Run: change("run")},
		{Command: "tasks snooze [ID] [DURATION]", Group: group, Run: s.snooze},
		{Command: "tasks done [ID]", Group: group, Run: s.markDone},
		{Command: "tasks cancel ID", Run: change("cancel"), Route: "POST /tasks/{task}/cancel", Serve: cancel},
		{Command: "tasks list", Run: s.listCommand, Route: "GET /tasks", Serve: s.serveList},
		{Command: "tasks", Run: s.listCommand, Help: i18n.Text("List or change reminders and tasks")},
		{Route: "POST /tasks/{task}/{action}", Group: group, Serve: s.serveChange},
	}
}

func (s *Scheduler) remindCommand(ctx context.Context, call *feature.Call, args string) error {
	r, ok := s.ReadReminder(call.Origin, args)
	if !ok {
		return i18n.Errorf("Say when and what: /remind 20m tea, /remind 18:30 call Ben, or /remind 2031-07-01 10:00 renew the passport.")
	}
	answer, effects, err := s.Create(ctx, call.Origin, r)
	if err != nil {
		return i18n.Errorf("No reminder was set: %v.", err)
	}
	call.Reply(answer)
	call.Add(effects)
	return nil
}

func (s *Scheduler) listCommand(ctx context.Context, call *feature.Call, args string) error {
	if args != "" {
		return errTasksUsage
	}
	tasks, err := s.list(ctx, call.Origin)
	call.Reply(describe(call.Origin.Lang, tasks...))
	return err
}

func (s *Scheduler) historyCommand(ctx context.Context, call *feature.Call, id string) error {
	text, err := s.History(ctx, call.Origin, id)
	call.Reply(text)
	return i18n.Show(err)
}

func (s *Scheduler) changeCommand(ctx context.Context, call *feature.Call, action, id string, r Request) error {
	task, effects, err := s.change(ctx, call.Origin, call.Owner, action, id, r)
	if err != nil {
		return i18n.Show(err)
	}
	// An owner who types an edit needs nobody's approval for it.
	if action == "edit" && len(task.HostCommands) > 0 && !call.Owner {
		return feature.ErrNeedsOwner
	}
	call.Reply(changes[action].answer(call.Origin.Lang, task))
	call.Add(effects)
	return nil
}

func (s *Scheduler) editCommand(ctx context.Context, call *feature.Call, args string) error {
	var r Request
	id, args := feature.CutWord(args)
	setting, value := feature.CutWord(args)
	texts := map[string]*string{
		"text": &r.Text, "mode": (*string)(&r.Mode), "in": &r.In, "at": &r.At, "every": &r.Every, "cron": &r.Cron,
		"until": &r.Until, "timezone": &r.Timezone, "idle": &r.Idle, "quiet": &r.Quiet,
	}
	number, _ := strconv.Atoi(value)
	switch {
	case texts[setting] != nil:
		*texts[setting] = value
	case setting == "times" && value == unset:
		r.Times = unlimited
	case setting == "times":
		r.Times = number
	case setting == "per_day":
		r.PerDay = number
	}
	if r == (Request{}) {
		return errTasksUsage
	}
	return s.changeCommand(ctx, call, "edit", id, r)
}

// taskInfo is a task as the API lists it.
type taskInfo struct {
	ID          string     `json:"id"`
	Scope       store.ID   `json:"scope"`
	Person      store.ID   `json:"person"`
	Chat        string     `json:"chat"`
	Mode        store.Mode `json:"mode"`
	Text        string     `json:"text"`
	Next        time.Time  `json:"next"`
	Zone        string     `json:"zone"`
	Every       int64      `json:"every_seconds,omitempty"`
	Cron        string     `json:"cron,omitempty"`
	Paused      bool       `json:"paused"`
	Description string     `json:"description"`
}

// serveList lists a scope's tasks or, for an operator who names no scope, everyone's.
func (s *Scheduler) serveList(ctx context.Context, r *feature.Request) (any, error) {
	scopes := []store.ID{r.Scope.Scope()}
	if r.Owner && r.Query("scope") == "" {
		people, err := s.People(ctx)
		if err != nil {
			return nil, err
		}
		scopes = append(scopes, people...)
	}
	var all []taskInfo
	listed := map[string]bool{} // a group's task is its creator's too
	for _, scope := range scopes {
		tasks, err := s.list(ctx, store.Origin{Person: scope})
		if err != nil {
			return nil, err
		}
		for _, task := range tasks {
			if listed[task.ID] {
				continue
			}
			listed[task.ID] = true
			all = append(all, taskInfo{
				ID: task.ID, Scope: scope, Person: task.Origin.Person, Chat: task.Origin.Address.Key(), Mode: task.Mode, Text: task.Text,
				Next: task.Next, Zone: task.Zone, Every: int64(task.Every.Seconds()), Cron: task.Cron, Paused: task.Paused,
				Description: describe(r.Origin.Lang, task),
			})
		}
	}
	slices.SortStableFunc(all, func(a, b taskInfo) int { return a.Next.Compare(b.Next) })
	return feature.Paginate(r, all, nil)
}

func (s *Scheduler) serveChange(ctx context.Context, r *feature.Request) (any, error) {
	action := r.HTTP.PathValue("action")
	if _, known := changes[action]; !known || action == "edit" {
		return nil, feature.BadRequest("there is no such action", "use pause, resume, run or cancel")
	}
	_, effects, err := s.change(ctx, r.Scope, r.Owner, action, r.HTTP.PathValue("task"), Request{})
	r.Add(effects)
	return nil, i18n.Show(err)
}
