package scheduler

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/robfig/cron/v3"

	"magpie/internal/i18n"
	"magpie/store"
)

// cronLine is a parsed cron line. Only the library's parser is used, as its Next knows
// no last day of the month, and skips or doubles runs when the clock changes.
type cronLine struct {
	spec    *cron.SpecSchedule
	lastDay bool // the days of the month include L
}

func parseCron(line string) (cronLine, error) {
	fields := strings.Fields(line)
	if strings.Contains(line, "=") { // a bare "TZ=UTC" panics the parser
		return cronLine{}, i18n.Errorf("a cron line cannot hold a zone; give the timezone separately")
	}
	lastDay := false
	if len(fields) == 5 {
		days := strings.Split(fields[2], ",")
		for i, item := range days {
			if strings.EqualFold(item, "L") {
				days[i], lastDay = "31", true // which is a last day whenever it comes
			}
		}
		fields[2], fields[4] = strings.Join(days, ","), sundayAsZero(fields[4])
	}
	schedule, err := cron.ParseStandard(strings.Join(fields, " "))
	if err != nil {
		return cronLine{}, i18n.Errorf("%q is not a cron line (minute hour day month weekday, such as 0 8 * * 1-5): %v", line, err)
	}
	spec, ok := schedule.(*cron.SpecSchedule)
	if !ok {
		return cronLine{}, i18n.Errorf("an interval is not a cron line; give it as every")
	}
	return cronLine{spec, lastDay}, nil
}

// sundayAsZero rewrites a weekday field that calls Sunday 7, as crontab allows and the library does not.
func sundayAsZero(field string) string {
	items := strings.Split(field, ",")
	for i, item := range slices.Clone(items) {
		span, stepText, stepped := strings.Cut(item, "/")
		fromText, toSunday := strings.CutSuffix(span, "-7")
		from, _ := strconv.Atoi(fromText)
		step, _ := strconv.Atoi(stepText)
		switch {
		case span == "7" || span == "7-7":
			items[i] = "0"
		case toSunday:
			items[i] = strings.Replace(item, "-7", "-6", 1)
			if !stepped || step > 0 && (7-from)%step == 0 {
				items = append(items, "0")
			}
		}
	}
	return strings.Join(items, ",")
}

// next is the first run after a time, or zero if there is none. A line that names its hours runs once
// for each such time on the clock, also when the clock skips or repeats it. One for every hour follows real time.
func (c cronLine) next(after time.Time, zone *time.Location) time.Time {
	const everyHour = 1<<24 - 1
	if c.spec.Hour&everyHour == everyHour {
		return c.nextInRealTime(after, zone)
	}
	for wall := c.nextOnClock(wallClock(after, zone)); !wall.IsZero(); wall = c.nextOnClock(wall) {
		if at := instant(wall, zone); at.After(after) {
			return at
		}
	}
	return time.Time{}
}

// nextInRealTime looks through one stretch of constant offset after another.
func (c cronLine) nextInRealTime(after time.Time, zone *time.Location) time.Time {
	for from := after.Add(time.Nanosecond); ; {
		shown := wallClock(from, zone)
		wall := c.nextOnClock(shown.Add(-time.Nanosecond))
		if wall.IsZero() {
			return wall
		}
		_, end := from.In(zone).ZoneBounds()
		if !end.IsZero() && !end.After(from) {
			end = from.Add(day) // ZoneBounds can end a leap year a day early
		}
		if at := from.Round(0).Add(wall.Sub(shown)); end.IsZero() || at.Before(end) {
			return at
		}
		from = end
	}
}

// nextOnClock is the first wall time after another that the line names, or zero.
func (c cronLine) nextOnClock(after time.Time) time.Time {
	const horizon = 8*366*day + day // two leap days can be that far apart
	for t := after.Truncate(time.Minute).Add(time.Minute); t.Sub(after) < horizon; {
		switch {
		case !c.namesDay(t):
			t = t.Truncate(day).Add(day)
		case !has(c.spec.Hour, t.Hour()):
			t = t.Truncate(time.Hour).Add(time.Hour)
		case !has(c.spec.Minute, t.Minute()):
			t = t.Add(time.Minute)
		default:
			return t
		}
	}
	return time.Time{}
}

// namesDay follows crontab: if both the day and the weekday are restricted, either is enough.
func (c cronLine) namesDay(t time.Time) bool {
	const star = 63 // the bit by which the parser marks a field that is *
	date := has(c.spec.Dom, t.Day()) || c.lastDay && t.Add(day).Day() == 1
	weekday := has(c.spec.Dow, int(t.Weekday()))
	if !has(c.spec.Month, int(t.Month())) {
		return false
	}
	if has(c.spec.Dom, star) || has(c.spec.Dow, star) {
		return date && weekday
	}
	return date || weekday
}

func has(set uint64, n int) bool { return set&(1<<n) != 0 }

// shortestGap is the least time between runs, among those of a long stretch from now.
func (c cronLine) shortestGap(now time.Time) time.Duration {
	gap, run := longest, c.next(now, time.UTC)
	for range 100 {
		next := c.next(run, time.UTC)
		if next.IsZero() {
			break
		}
		gap, run = min(gap, next.Sub(run)), next
	}
	return gap
}

// setZone puts a task in another zone. A time that was named stays the same on the clock.
func setZone(task *store.Task, zone *time.Location) {
	sameClock := func(t time.Time) time.Time { return instant(wallClock(t, zoneOf(*task)), zone) }
	if line, err := parseCron(task.Cron); err == nil {
		task.Next = line.next(time.Now(), zone)
	} else if task.ByClock {
		task.Next = sameClock(task.Next)
	}
	if !task.Until.IsZero() {
		task.Until = sameClock(task.Until)
	}
	task.Zone, task.Assumed = zone.String(), false
}

func repeats(task store.Task) bool { return task.Every > 0 || task.Cron != "" || task.CheckIn.Idle > 0 }

// lastRun reports whether the run that is due is a one-off, or the last of a counted repeat.
func lastRun(task store.Task) bool { return !repeats(task) || task.Times == 1 }

func pastEnd(task store.Task, t time.Time) bool { return !task.Until.IsZero() && t.After(task.Until) }

// nextAfter is a repeat's first time after another, which is not before its Next. It is zero if there is none.
func nextAfter(task store.Task, after time.Time) (next time.Time) {
	if task.Every > 0 {
		next = after.Add(task.Every - after.Sub(task.Next)%task.Every)
	} else if task.CheckIn.Idle > 0 {
		next = after.Add(task.CheckIn.Idle)
	} else if line, err := parseCron(task.Cron); err == nil {
		next = line.next(after, zoneOf(task))
	}
	if pastEnd(task, next) {
		return time.Time{}
	}
	return next
}

// advance returns a task as it is once the run that is due has been made.
func advance(task store.Task, now time.Time) store.Task {
	if lastRun(task) {
		task.Next = time.Time{}
	} else {
		task.Next = nextAfter(task, now)
		task.Times = max(0, task.Times-1)
	}
	return task
}

// Runs lists a task's next run and those that follow, up to a limit.
func Runs(task store.Task, limit int) []time.Time {
	runs := []time.Time{task.Next}
	for task = advance(task, task.Next); len(runs) < limit && !task.Next.IsZero(); task = advance(task, task.Next) {
		runs = append(runs, task.Next)
	}
	return runs
}

func zoneOf(task store.Task) *time.Location {
	if zone, err := time.LoadLocation(task.Zone); err == nil {
		return zone
	}
	return time.UTC
}
