package scheduler

import (
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
)

// choice is the values that a field of a cron line names. unset is *, and a day of -1 is L.
type choice []int

func (c choice) allows(n int) bool { return len(c) == 0 || slices.Contains(c, n) }

func (c choice) String() string {
	if len(c) == 0 {
		return "*"
	}
	items := make([]string, len(c))
	for i, n := range c {
		items[i] = strconv.Itoa(n)
	}
	return strings.ReplaceAll(strings.Join(items, ","), "-1", "L")
}

// oracle finds a cron line's runs by watching a clock, and shares no code with the scheduler.
type oracle struct{ minutes, hours, days, weekdays choice }

func (o oracle) names(wall time.Time) bool {
	date := o.days.allows(wall.Day()) || o.days.allows(-1) && wall.AddDate(0, 0, 1).Month() != wall.Month()
	weekday := o.weekdays.allows(int(wall.Weekday()))
	onDay := date && weekday
	if len(o.days) > 0 && len(o.weekdays) > 0 {
		onDay = date || weekday
	}
	return onDay && o.hours.allows(wall.Hour()) && o.minutes.allows(wall.Minute())
}

// runs goes through real time by the minute. A line for every hour runs whenever the clock shows one of its
// times. Any other runs when the clock first reaches or passes one.
func (o oracle) runs(from, to time.Time, zone *time.Location) (runs []time.Time) {
	shown := func(t time.Time) time.Time {
		t = t.In(zone)
		return time.Date(t.Year(), t.Month(), t.Day(), t.Hour(), t.Minute(), 0, 0, time.UTC)
	}
	reached := shown(from)
	for t := from.Add(time.Minute); t.Before(to); t = t.Add(time.Minute) {
		wall, due := shown(t), false
		for reached.Before(wall) {
			reached = reached.Add(time.Minute)
			due = due || o.names(reached)
		}
		if len(o.hours) == 0 {
			due = o.names(wall)
		}
		if due {
			runs = append(runs, t)
		}
	}
	return runs
}

func TestNextRunsMatchAClockWatchedByTheMinute(t *testing.T) {
	var random *rand.Rand // seeded for each zone, as their order varies
	some := func(values ...int) (c choice) {
		for range random.IntN(4) {
			c = append(c, values[random.IntN(len(values))])
		}
		return c
	}
	compared := 0
	// Among these are changes at midnight, of half an hour, of two hours and of a whole day, and the end of a leap year.
	for name, year := range map[string]int{"Europe/Paris": 2024, "America/New_York": 2040, "America/Santiago": 2026, "America/Havana": 2026,
		"Australia/Lord_Howe": 2026, "Pacific/Chatham": 2026, "Antarctica/Troll": 2026, "Pacific/Apia": 2011, "Africa/Cairo": 2024} {
		in := zone(t, name)
		changes := []time.Time{time.Date(year, 12, 31, 0, 0, 0, 0, in)}
		for at := time.Date(year, 1, 9, 0, 0, 0, 0, in); len(changes) < 3; changes = append(changes, at) {
			_, at = at.ZoneBounds()
		}
		random = rand.New(rand.NewPCG(5, uint64(len(name)*year)))
		for i := range 9 {
			change := changes[i%len(changes)]
			from, to := change.Add(-day-time.Duration(random.IntN(1440))*time.Minute), change.Add(2*day)
			o := oracle{minutes: append(some(0, 15, 30, 45, 59), random.IntN(60)), hours: some(0, 1, 2, 3, 23, random.IntN(24))}
			if random.IntN(2) == 0 {
				o.days, o.weekdays = some(-1, 1, 30, change.Day()), some(0, 1, 5, 6)
			}
			text := o.minutes.String() + " " + o.hours.String() + " " + o.days.String() + " * " + o.weekdays.String()
			line, err := parseCron(text)
			if err != nil {
				t.Fatal(err)
			}
			// Asking from a run, or from any moment after it, gives the next.
			last := from
			for _, want := range o.runs(from, to, in) {
				for _, after := range []time.Time{last, last.Add(time.Duration(random.Int64N(int64(want.Sub(last)))))} {
					if got := line.next(after, in); !got.Equal(want) {
						t.Fatalf("%q in %s after %v: %v, want %v", text, name, after.In(in), got.In(in), want.In(in))
					}
				}
				last, compared = want, compared+1
			}
			if extra := line.next(last, in); extra.Before(to) {
				t.Fatalf("%q in %s also runs at %v", text, name, extra.In(in))
			}
		}
	}
	if compared < 300 {
		t.Errorf("only %d runs were compared", compared)
	}
}

func TestALengthOfTimeIsRealTimeOverAClockChange(t *testing.T) {
	scenario(t, func(r *rig) {
		time.Sleep(time.Until(time.Date(2000, 3, 26, 0, 0, 0, 0, time.UTC)))
		task := r.create(ann, Request{In: "3h", Text: "tea", Timezone: "Europe/Paris"})
		if r.has(r.list(), "03-26 05:00"); time.Until(task.Next) != 3*time.Hour {
			r.Errorf("it is due in %v", time.Until(task.Next))
		}
	})
}
