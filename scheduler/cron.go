package scheduler

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/robfig/cron/v3"

	"magpie/internal/i18n"
)

// cronLine is a parsed cron line. Only the library's parser and Next are used: due times live in the store.
type cronLine struct{ spec *cron.SpecSchedule }

func parseCron(line string) (cronLine, error) {
	fields := strings.Fields(line)
	if strings.Contains(line, "=") { // a bare "TZ=UTC" panics the parser
		return cronLine{}, i18n.Errorf("a cron line cannot hold a zone; give the timezone separately")
	}
	if len(fields) == 5 {
		fields[4] = sundayAsZero(fields[4])
	}
	schedule, err := cron.ParseStandard(strings.Join(fields, " "))
	if err != nil {
		return cronLine{}, i18n.Errorf("%q is not a cron line (minute hour day month weekday, such as 0 8 * * 1-5): %v", line, err)
	}
	spec, ok := schedule.(*cron.SpecSchedule)
	if !ok {
		return cronLine{}, i18n.Errorf("an interval is not a cron line; give it as every")
	}
	return cronLine{spec}, nil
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
		return c.spec.Next(after.In(zone))
	}
	for wall := c.spec.Next(wallClock(after, zone)); !wall.IsZero(); wall = c.spec.Next(wall) {
		if at := instant(wall, zone); at.After(after) {
			return at
		}
	}
	return time.Time{}
}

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
