package scheduler

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"magpie/internal/feature"
	"magpie/internal/i18n"
	"magpie/internal/zones"
	"magpie/store"
)

// askedZone marks the people who were asked for their time zone.
const askedZone = store.Kind[bool]("asked.zone")

// Create checks a request, and returns its receipt and the effects that save the task.
// The first task whose zone had to be assumed adds a message that asks for the right one.
func (s *Scheduler) Create(ctx context.Context, origin store.Origin, r Request) (answer string, effects store.Effects, err error) {
	task, err := s.newTask(ctx, origin, r)
	if err != nil {
		return "", effects, err
	}
	answer = receipt(origin.Lang, task)
	effects.Tasks = []store.Task{task}
	if s.mayHold(origin) {
		answer += "\n" + origin.Lang.F("This platform may not let me write first. It then waits for the next message here, and also goes to any account joined with /link.")
	}
	asked, _, err := askedZone.Get(ctx, s.Store, origin.Person, "")
	if task.Assumed && !asked {
		effects.Records = []store.Record{askedZone.Put(origin.Person, "", true)}
		effects.Outbox = []store.Outgoing{origin.Say("Which time zone are you in? I have assumed %s. Send /timezone with yours, such as /timezone Asia/Tokyo, and your reminders will follow.", zones.Name(task.Next, zoneOf(task)))}
	}
	return answer, effects, err
}

func (s *Scheduler) mayHold(origin store.Origin) bool {
	return s.MayHold != nil && s.MayHold(origin.Address.Channel)
}

// list returns the tasks that may be shown where someone asks: a group's own, or in private the person's.
func (s *Scheduler) list(ctx context.Context, origin store.Origin) ([]store.Task, error) {
	tasks, err := s.Store.Tasks(ctx, origin.Scope())
	for i, task := range tasks {
		history, err := s.historyOf(ctx, task)
		if err != nil {
			return nil, err
		}
		tasks[i].Paused = task.Paused || history.Halted
	}
	return tasks, err
}

// find returns the task with an id, among those that list returns.
func (s *Scheduler) find(ctx context.Context, origin store.Origin, id string) (store.Task, error) {
	tasks, err := s.list(ctx, origin)
	if err != nil {
		return store.Task{}, err
	}
	if i := slices.IndexFunc(tasks, func(task store.Task) bool { return task.ID == cleanID(id) }); i >= 0 {
		return tasks[i], nil
	}
	return store.Task{}, i18n.Errorf("nothing scheduled here has the id %q; list the tasks to see their ids", id)
}

func cleanID(id string) string { return strings.ToLower(strings.TrimSpace(id)) }

func mayChange(origin store.Origin, owner bool, creator store.Origin) error {
	if creator.Person != origin.Person && !owner {
		return i18n.Errorf("only its creator or an owner can change that")
	}
	return nil
}

// changes is what the tool, /tasks and the API can do to a task, by the name of the action.
var changes = map[string]struct {
	apply  func(*Scheduler, context.Context, *store.Task, Request) (store.Effects, error)
	answer func(i18n.Lang, store.Task) string // for a chat
	result string                             // for the model: a format of the receipt and the text
}{
	"edit":   {(*Scheduler).edit, receipt, "Changed. %[1]s"},
	"pause":  {(*Scheduler).pause, receipt, "Paused: %[2]s"},
	"resume": {(*Scheduler).resume, receipt, "Resumed. %[1]s"},
	"run":    {(*Scheduler).runNow, started, "Started, and it reports by itself: %[2]s"},
	"cancel": {(*Scheduler).cancel, cancelled, "Cancelled: %[2]s"},
}

func started(lang i18n.Lang, task store.Task) string   { return lang.F("Running now: %s", task.Text) }
func cancelled(lang i18n.Lang, task store.Task) string { return lang.F("Cancelled: %s", task.Text) }

// change returns a task as one of the changes leaves it, and the effects that make it so. Only edit reads the request.
func (s *Scheduler) change(ctx context.Context, origin store.Origin, owner bool, action, id string, r Request) (task store.Task, effects store.Effects, err error) {
	task, err = s.find(ctx, origin, id)
	if err = cmp.Or(err, mayChange(origin, owner, task.Origin)); err == nil {
		effects, err = changes[action].apply(s, ctx, &task, r)
	}
	return task, effects, err
}

func (s *Scheduler) edit(ctx context.Context, task *store.Task, r Request) (store.Effects, error) {
	if r == (Request{}) {
		return store.Effects{}, i18n.Errorf("say what should change")
	}
	err := s.apply(ctx, task, r)
	return store.Effects{Tasks: []store.Task{*task}}, err
}

// pause keeps a task from falling due. A run that has begun goes on.
func (*Scheduler) pause(_ context.Context, task *store.Task, _ Request) (store.Effects, error) {
	task.Paused = true
	return store.Effects{Tasks: []store.Task{*task}}, nil
}

// resume undoes a pause. A repeat does not catch up on the runs that it missed, and a one-off whose time has passed is due at once.
func (s *Scheduler) resume(ctx context.Context, task *store.Task, _ Request) (none store.Effects, err error) {
	if !task.Paused {
		return none, nil
	}
	if now := time.Now(); repeats(*task) && task.Next.Before(now) {
		if task.Next = nextAfter(*task, now); task.Next.IsZero() {
			return none, i18n.Errorf("it has no run left before its end; change until, or cancel it")
		}
	}
	history, err := s.historyOf(ctx, *task)
	task.Paused = false
	history.Halted, history.Failures = false, 0
	return store.Effects{Tasks: []store.Task{*task}, Records: []store.Record{history.save(task.Next)}}, err
}

// runNow makes one more run of a task, paused or not, and leaves its schedule as it is.
func (s *Scheduler) runNow(ctx context.Context, task *store.Task, _ Request) (none store.Effects, err error) {
	if running, err := s.busy(ctx, task.Session()); err != nil || running {
		return none, cmp.Or(err, i18n.Errorf("it is running already"))
	}
	history, err := s.historyOf(ctx, *task)
	if err != nil {
		return none, err
	}
	return s.run(ctx, *task, history, time.Time{})
}

// cancel deletes a task and ends its runs.
func (*Scheduler) cancel(_ context.Context, task *store.Task, _ Request) (store.Effects, error) {
	return store.Effects{
		Tasks:      []store.Task{{ID: task.ID, Version: store.AnyVersion}},
		Records:    []store.Record{histories.Delete(task.Origin.Scope(), task.ID)},
		Interrupts: []store.Interrupt{{Session: task.Session(), Discard: true}},
	}, nil
}

// rezone moves a person's tasks whose zone was assumed to the zone that they have now chosen.
// A time that was named stays the same on the clock; if that has passed there, the task is due at once.
func (s *Scheduler) rezone(ctx context.Context, call *feature.Call, zone *time.Location) error {
	tasks, err := s.Store.Tasks(ctx, call.Origin.Person)
	tasks = slices.DeleteFunc(tasks, func(task store.Task) bool { return !task.Assumed })
	for _, task := range tasks {
		setZone(&task, zone)
		call.Tasks = append(call.Tasks, task)
	}
	if len(tasks) > 0 {
		call.Say("Your reminders have followed; /tasks shows them.")
	}
	return err
}

func (s *Scheduler) status(ctx context.Context, origin store.Origin) (string, error) {
	tasks, err := s.Store.Tasks(ctx, origin.Scope())
	return origin.Lang.F("Reminders and tasks: %d", len(tasks)), err
}

func (s *Scheduler) has(ctx context.Context, person store.ID) (bool, error) {
	tasks, err := s.Store.Tasks(ctx, person)
	return len(tasks) > 0, err
}

// transfer returns the writes that give the tasks that were created from an account to another person.
func (s *Scheduler) transfer(ctx context.Context, account, from, to store.ID) (effects store.Effects, err error) {
	tasks, err := s.Store.Tasks(ctx, from)
	for _, task := range tasks {
		if task.Origin.Account == account {
			task.Origin.Person = to
			effects.Tasks = append(effects.Tasks, task)
		}
	}
	return effects, err
}

const (
	defaultSnooze = "10m"
	// snoozedSuffix ends the id of a reminder's snoozed copy. There is one copy, so a second press moves it.
	snoozedSuffix = "-z"
)

func reminderButtons(task store.Task) []store.Button {
	return []store.Button{
		{Label: task.Origin.Lang.F("Done"), Text: "/tasks done " + task.ID},
		{Label: task.Origin.Lang.F("Snooze"), Text: "/tasks snooze " + task.ID},
	}
}

func snoozedID(id string) string { return strings.TrimSuffix(id, snoozedSuffix) + snoozedSuffix }

// snooze sends a reminder once more, and leaves a repeat's schedule as it is.
// args holds an id, a length of time, both or neither.
func (s *Scheduler) snooze(ctx context.Context, call *feature.Call, args string) error {
	id, delay := feature.CutWord(args)
	// An id can read as a length of time, such as 2d3h4m5s, so the id is tried first.
	h, err := s.sentReminder(ctx, call, id)
	if _, timeErr := parseDuration(args); err != nil && timeErr == nil {
		delay = args
		h, err = s.sentReminder(ctx, call, "")
	}
	if err != nil {
		return i18n.Show(err)
	}
	task, err := s.newTask(ctx, h.Origin, Request{Text: h.Text, In: cmp.Or(delay, defaultSnooze)})
	if err != nil {
		return i18n.Show(err)
	}
	task.ID, task.Version = snoozedID(h.Task), store.AnyVersion
	call.Tasks = append(call.Tasks, task)
	call.Reply(receipt(call.Origin.Lang, task))
	return nil
}

// markDone marks a reminder that was sent as dealt with, and drops its snoozed copy. A repeat goes on.
func (s *Scheduler) markDone(ctx context.Context, call *feature.Call, id string) error {
	h, err := s.sentReminder(ctx, call, id)
	if err != nil {
		return i18n.Show(err)
	}
	if h.Outcomes[0].Result != done {
		h.add(done, "")
		call.Records = append(call.Records, h.save(time.Time{}).If(store.AnyVersion))
	}
	call.Tasks = append(call.Tasks, store.Task{ID: snoozedID(h.Task), Version: store.AnyVersion})
	call.Say("Done: %s", h.Text)
	return nil
}

// sentReminder finds the history of a reminder that has been sent. Without an id, it takes the caller's latest in this scope.
func (s *Scheduler) sentReminder(ctx context.Context, call *feature.Call, id string) (found runHistory, err error) {
	all, err := s.historiesFor(ctx, call.Origin, id)
	if err != nil {
		return found, err
	}
	for _, h := range all {
		fits := h.Mode == store.Say && len(h.Outcomes) > 0 && (id != "" || h.Origin.Person == call.Origin.Person)
		if fits && (found.Task == "" || h.Outcomes[0].At.After(found.Outcomes[0].At)) {
			found = h
		}
	}
	if found.Task == "" {
		return found, i18n.Errorf("no such reminder has been sent lately")
	}
	return found, mayChange(call.Origin, call.Owner, found.Origin)
}

// runsShown is how many of a repeat's runs a receipt shows.
const runsShown = 3

// describe lists tasks.
func describe(lang i18n.Lang, tasks ...store.Task) string {
	if len(tasks) == 0 {
		return lang.F("Nothing is scheduled.")
	}
	entries := make([]string, len(tasks))
	for i, task := range tasks {
		entries[i] = lang.F("%s %s: %s\nNext: %s", kindOf(task.Mode), task.ID, task.Text, when(task))
		if task.Model != "" {
			entries[i] += "\n" + lang.F("Model: %s", task.Model)
		}
		if len(task.HostCommands) > 0 {
			entries[i] += "\n" + lang.F("May run on the host:") + commandLines(task)
		}
	}
	return strings.Join(entries, "\n\n")
}

// receipt describes a task with its next few runs, which show whether its schedule was understood.
func receipt(lang i18n.Lang, task store.Task) string {
	text := describe(lang, task)
	if task.Paused || task.CheckIn.Idle > 0 {
		return text
	}
	for _, run := range Runs(task, runsShown)[1:] {
		text += "\n" + lang.F("Then: %s", zones.Local(run, zoneOf(task)))
	}
	return text
}

// approvalText is what an owner is shown to approve a task's host commands. The text is quoted, so it cannot pass for one.
func approvalText(lang i18n.Lang, task store.Task) string {
	return lang.F("Let a task run these commands on the host, outside the sandbox, without asking again:%s\n\nTask: %q\nNext: %s", commandLines(task), task.Text, when(task))
}

func commandLines(task store.Task) string { return "\n$ " + strings.Join(task.HostCommands, "\n$ ") }

func kindOf(mode store.Mode) i18n.Text {
	return map[store.Mode]i18n.Text{store.Say: "Reminder", store.Do: "Task", store.Check: "Silent check", store.Replay: "Routine"}[mode]
}

func when(task store.Task) i18n.Phrase {
	zone := zoneOf(task)
	text := zones.Local(task.Next, zone)
	if idle := task.CheckIn; idle.Idle > 0 {
		text = i18n.Words("after %s of silence, at most %d a day", formatDuration(idle.Idle), idle.PerDay)
		if idle.Quiet != "" {
			text = i18n.Words("%s, not during %s (%s)", text, idle.Quiet, zones.Name(task.Next, zone))
		}
	}
	if task.Paused && (task.Every > 0 || task.Cron != "") {
		text = i18n.Words("paused")
	} else if task.Paused {
		text = i18n.Words("paused, then %s", text)
	}
	if task.Every > 0 {
		text = i18n.Words("%s, then every %s", text, formatDuration(task.Every))
	} else if task.Cron != "" {
		text = i18n.Words("%s, then by the cron line %s", text, task.Cron)
	}
	if task.Times > 1 {
		text = i18n.Words("%s, %d runs left", text, task.Times)
	} else if task.Times == 1 && repeats(task) {
		text = i18n.Words("%s, one run left", text)
	}
	if !task.Until.IsZero() {
		text = i18n.Words("%s, until %s", text, zones.Local(task.Until, zone))
	}
	return text
}
