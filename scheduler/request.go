package scheduler

import (
	"cmp"
	"context"
	"crypto/rand"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"magpie/internal/charset"
	"magpie/internal/i18n"
	"magpie/internal/zones"
	"magpie/store"
)

const (
	maxTasks         = 100 // per person
	maxText          = 4000
	maxCommands      = 10
	maxCommandLength = 1000

	// unset removes a task's end, quiet hours or model, as a Request's Until, Quiet or Model.
	unset = "none"
	// unlimited removes a task's count of runs, as a Request's Times.
	unlimited = -1
)

// Request asks for a task, or for a change to one, in a person's or a model's words. What is empty stays as it is.
// A new task needs Text and exactly one of In, At, Every, Cron and Idle.
type Request struct {
	Mode                store.Mode
	Text                string
	In, At, Every, Cron string
	Times               int
	Until               string
	Timezone            string
	Model               string // unset for the chat's own
	// Idle asks for a check-in after that much silence, at most PerDay times a day and not during Quiet.
	Idle, Quiet string
	PerDay      int
	// HostCommands, if not nil, replaces the task's. The caller gets an owner's approval before it saves the task.
	HostCommands *[]string
}

// timings names the ways in which a request says when.
func (r Request) timings() (given []string) {
	for _, way := range [][2]string{{"in", r.In}, {"at", r.At}, {"cron", r.Cron}, {"every", r.Every}, {"idle", r.Idle}} {
		if way[1] != "" {
			given = append(given, way[0])
		}
	}
	return given
}

// newTask checks a request and returns its task, which is yet to be saved.
func (s *Scheduler) newTask(ctx context.Context, origin store.Origin, r Request) (store.Task, error) {
	origin.Message = "" // a run answers no message
	task := store.Task{
		ID:      strings.ToLower(rand.Text()[:8]),
		Origin:  origin,
		Mode:    store.Say,
		Zone:    cmp.Or(origin.Zone, s.Zone.String()),
		Assumed: s.ZoneIsHosts && origin.Zone == "",
	}
	if r.Idle != "" {
		task.Mode = store.Check
	}
	if err := s.apply(ctx, &task, r); err != nil {
		return task, err
	}
	existing, err := s.Store.Tasks(ctx, origin.Person)
	if err == nil && len(existing) >= maxTasks {
		err = i18n.Errorf("one person can have %d reminders and tasks; cancel one first", maxTasks)
	}
	return task, err
}

// apply changes a task as a request asks, or says why that cannot be.
func (s *Scheduler) apply(ctx context.Context, task *store.Task, r Request) error {
	if err := setWork(task, r); err != nil {
		return err
	}
	if strings.EqualFold(r.At, "now") && len(r.timings()) > 1 {
		r.At = "" // the others count from now anyway
	}
	timings := r.timings()
	switch {
	case len(timings) > 1:
		return i18n.Errorf("nothing was saved, as %s cannot go together; keep only one: in or at for once, cron or every for a repeat", strings.Join(timings, " + "))
	case len(timings) == 0 && task.Next.IsZero():
		return i18n.Errorf("the time is missing; give in or at for once, or cron or every for a repeat")
	}
	var models []string
	if r.Model != "" && s.Models != nil {
		models = s.Models(ctx, task.Origin)
	}
	switch {
	case r.Model == unset:
		task.Model = ""
	case slices.Contains(models, r.Model):
		task.Model = r.Model
	case r.Model != "":
		return i18n.Errorf("there is no model %q; there are %s", r.Model, strings.Join(models, ", "))
	}
	if name := strings.TrimSpace(r.Timezone); name != "" {
		chosen, err := zones.Find(name) // which reads a zone as a receipt shows it
		if err != nil {
			chosen, err = time.LoadLocation(name) // which also knows names such as CET
		}
		if err != nil {
			return i18n.Errorf("the time zone %q is unknown; use a name such as Europe/Paris", r.Timezone)
		}
		setZone(task, chosen)
	}
	now, zone := time.Now(), zoneOf(*task)
	if len(timings) == 1 {
		if err := s.setTimes(task, r, now, zone); err != nil {
			return err
		}
	}
	if err := setLimits(task, r, now, zone); err != nil {
		return err
	}
	return s.setCheckIn(ctx, task, r)
}

func setWork(task *store.Task, r Request) error {
	task.Mode = cmp.Or(r.Mode, task.Mode)
	task.Text = cmp.Or(strings.TrimSpace(r.Text), task.Text)
	if r.HostCommands != nil {
		task.HostCommands = *r.HostCommands
	} else if task.Mode == store.Say {
		task.HostCommands = nil
	}
	switch {
	case !slices.Contains([]store.Mode{store.Say, store.Do, store.Check, store.Replay}, task.Mode):
		return i18n.Errorf("the mode %q is unknown; use say, do, check or routine", task.Mode)
	case task.Text == "":
		return i18n.Errorf("the text is missing: what should be said or done?")
	case utf8.RuneCountInString(task.Text) > maxText:
		return i18n.Errorf("the text has over %d characters; shorten it", maxText)
	case len(task.HostCommands) > 0 && task.Mode == store.Say:
		return i18n.Errorf("the mode say runs no commands; leave host_commands out, or use do or check")
	case len(task.HostCommands) > maxCommands:
		return i18n.Errorf("a task can have %d host commands", maxCommands)
	}
	for _, command := range task.HostCommands {
		showsAsItIs := command == strings.TrimSpace(charset.VisibleLine(command)) && !strings.Contains(command, "\t")
		if command == "" || len(command) > maxCommandLength || !showsAsItIs {
			return i18n.Errorf("a host command must be one line of up to %d bytes, with no invisible characters and no space around it", maxCommandLength)
		}
	}
	return nil
}

func (s *Scheduler) setTimes(task *store.Task, r Request, now time.Time, zone *time.Location) (err error) {
	task.Every, task.Cron, task.CheckIn.Idle = 0, "", 0
	task.ByClock = r.At != "" || r.Cron != ""
	gap := longest // the least between two runs
	switch {
	case r.In != "":
		var wait time.Duration
		wait, err = parseDuration(r.In)
		task.Next = now.Add(wait)
	case r.At != "":
		task.Next, err = parseTime(normalizeTime(r.At, now.In(zone)), now, zone)
	case r.Every != "":
		gap, err = parseDuration(r.Every)
		task.Next, task.Every = now.Add(gap), gap
	case r.Idle != "":
		gap, err = parseDuration(r.Idle)
		task.Next, task.CheckIn.Idle = now.Add(gap), gap
	default:
		var line cronLine
		if line, err = parseCron(r.Cron); err == nil {
			task.Cron = strings.Join(strings.Fields(r.Cron), " ")
			task.Next, gap = line.next(now, zone), line.shortestGap(now)
		}
	}
	switch {
	case err != nil:
		return err
	case r.Cron != "" && task.Next.IsZero():
		return i18n.Errorf("the cron line %q names a day that never comes", r.Cron)
	case !task.Next.After(now):
		return i18n.Errorf("%s is past; it is now %s", zones.Local(task.Next, zone), zones.Local(now, zone))
	case task.Next.Sub(now) > longest:
		return i18n.Errorf("%q is over 100 years away", r.At)
	case gap < s.MinInterval:
		return i18n.Errorf("repeats must be at least %s apart", formatDuration(s.MinInterval))
	}
	return nil
}

// setLimits sets what ends a repeat.
func setLimits(task *store.Task, r Request, now time.Time, zone *time.Location) (err error) {
	ends := r.Until != "" && r.Until != unset
	switch {
	case r.Times < unlimited || r.Times > 1 && !repeats(*task):
		return i18n.Errorf("times counts the runs of a repeat; it must be positive, and needs every or cron")
	case ends && !repeats(*task):
		return i18n.Errorf("until ends a repeat; it needs every or cron")
	case !repeats(*task):
		task.Times, task.Until = 0, time.Time{}
		return nil
	case ends:
		if task.Until, err = parseEnd(r.Until, now, zone); err != nil {
			return err
		}
	case r.Until == unset:
		task.Until = time.Time{}
	}
	task.Times = max(0, cmp.Or(r.Times, task.Times)) // unlimited is kept as 0
	if pastEnd(*task, task.Next) {
		return i18n.Errorf("the end, %s, comes before the next run, %s", zones.Local(task.Until, zone), zones.Local(task.Next, zone))
	}
	return nil
}
