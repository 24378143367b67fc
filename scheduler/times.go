package scheduler

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"magpie/internal/feature"
	"magpie/internal/i18n"
	"magpie/store"
)

const (
	day = 24 * time.Hour
	// longest keeps durations far from overflow.
	longest = 100 * 365 * day
)

func unitOf(word string) time.Duration {
	switch strings.ToLower(word) {
	case "s", "sec", "secs", "second", "seconds", "秒":
		return time.Second
	case "m", "min", "mins", "minute", "minutes", "分", "分钟", "分間":
		return time.Minute
	case "h", "hr", "hrs", "hour", "hours", "小时", "時間":
		return time.Hour
	case "d", "day", "days", "天", "日":
		return day
	case "w", "week", "weeks", "周", "週間":
		return 7 * day
	}
	return 0
}

// parseDuration reads "20m", "1h30m" or "2 days". Unlike time.ParseDuration it knows days, weeks and words.
func parseDuration(text string) (time.Duration, error) {
	var total float64
	for rest := strings.Join(strings.Fields(text), ""); rest != ""; {
		afterNumber := strings.TrimLeft(rest, "0123456789.")
		afterUnit := strings.TrimLeftFunc(afterNumber, unicode.IsLetter)
		number, err := strconv.ParseFloat(strings.TrimSuffix(rest, afterNumber), 64)
		unit := unitOf(strings.TrimSuffix(afterNumber, afterUnit))
		if err != nil || unit == 0 {
			return 0, i18n.Errorf("%q is not a length of time; write it like 90s, 20m, 1h30m or 2d", text)
		}
		total, rest = total+number*float64(unit), afterUnit
	}
	if total < float64(time.Second) || total > float64(longest) {
		return 0, i18n.Errorf("%q is not between one second and 100 years", text)
	}
	return time.Duration(total), nil
}

// formatDuration is the inverse of parseDuration, to the second.
func formatDuration(d time.Duration) string {
	var text strings.Builder
	for _, name := range []string{"d", "h", "m", "s"} {
		if unit := unitOf(name); d >= unit {
			fmt.Fprint(&text, int64(d/unit), name)
			d %= unit
		}
	}
	return text.String()
}

// parseTime reads a date and time in a zone, one with its own offset, or a time of day, which means the next such.
func parseTime(text string, now time.Time, zone *time.Location) (time.Time, error) {
	text = strings.TrimSpace(text)
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04Z07:00"} {
		if at, err := time.Parse(layout, text); err == nil {
			return at, nil
		}
	}
	for _, clock := range []string{"15:04", "15:04:05"} {
		if wall, err := time.Parse("2006-1-2 "+clock, strings.Replace(text, "T", " ", 1)); err == nil {
			return instant(wall, zone), nil
		}
		if wall, err := time.Parse(time.DateOnly+" "+clock, now.In(zone).Format(time.DateOnly)+" "+text); err == nil {
			if !instant(wall, zone).After(now) {
				wall = wall.Add(day)
			}
			return instant(wall, zone), nil
		}
	}
	return time.Time{}, i18n.Errorf("%q is not a date and time; write it like 2031-07-01 10:00 or 18:30", text)
}

// parseEnd is parseTime, but also takes a date alone, which means all of that day.
func parseEnd(text string, now time.Time, zone *time.Location) (time.Time, error) {
	if date, err := time.Parse("2006-1-2", strings.TrimSpace(text)); err == nil {
		return instant(date.Add(day), zone).Add(-time.Second), nil
	}
	return parseTime(text, now, zone)
}

// wallClock is what a zone's clocks show at t, labelled as UTC so that no clock change disturbs arithmetic on it.
func wallClock(t time.Time, zone *time.Location) time.Time {
	_, offset := t.In(zone).Zone()
	return t.UTC().Add(time.Duration(offset) * time.Second)
}

// instant is when a zone's clocks first show a wall time. If they skip that time, it is the moment of the jump.
func instant(wall time.Time, zone *time.Location) time.Time {
	withOffsetAt := func(t time.Time) time.Time { return wall.Add(-wallClock(t, zone).Sub(t)).In(zone) }
	before := withOffsetAt(wall.Add(-day))
	after := withOffsetAt(wall.Add(day))
	for _, candidate := range []time.Time{before, after} {
		if wallClock(candidate, zone).Equal(wall) {
			return candidate
		}
	}
	change, _ := before.ZoneBounds()
	return change
}

// ReadReminder reads what follows /remind: a time, such as "20m", "in 1 hour 30 minutes", "8:30 pm",
// "tomorrow 18:30" or "2031-07-01 10:00", and then the text. ok is false if it lacks either.
func (s *Scheduler) ReadReminder(origin store.Origin, text string) (r Request, ok bool) {
	text = strings.TrimSpace(text)
	w := words(text)
	r.At = w.clockTime(time.Now().In(origin.Location(s.Zone)))
	if r.At == "" {
		w = words(text)
		r.In = w.duration()
	}
	r.Text = string(w)
	return r, r.Text != "" && (r.At != "" || r.In != "")
}

// normalizeTime rewrites a time such as "tomorrow 8pm" as parseTime takes it, and leaves any other text as it is.
func normalizeTime(text string, now time.Time) string {
	w := words(strings.TrimSpace(text))
	if at := w.clockTime(now); at != "" && w == "" {
		return at
	}
	return text
}

// words is a text, with no space around it, that is read from the front.
type words string

func (w *words) next() string {
	word, rest := feature.CutWord(string(*w))
	*w = words(rest)
	return word
}

// take reads the next word if it is one of these.
func (w *words) take(choices ...string) string {
	rest := *w
	if word := rest.next(); slices.Contains(choices, word) {
		*w = rest
		return word
	}
	return ""
}

// day reads a word for a day, as a date and a space.
func (w *words) day(now time.Time) string {
	if w.take("today", "今天", "今日") != "" {
		return now.Format(time.DateOnly) + " "
	}
	if w.take("tomorrow", "明天", "明日") != "" {
		return wallClock(now, now.Location()).Add(day).Format(time.DateOnly) + " "
	}
	return ""
}

// clockTime reads a time of day with any date, in a form that parseTime takes.
func (w *words) clockTime(now time.Time) string {
	w.take("at", "on")
	date := w.day(now)
	if rest := *w; date == "" {
		if word := rest.next(); strings.Count(word, "-") == 2 && !strings.Contains(word, ":") {
			*w, date = rest, word+" "
		}
	}
	w.take("at")
	clock := strings.ToUpper(w.next() + w.take("am", "pm"))
	for _, layout := range []string{"3:04PM", "3PM"} {
		if t, err := time.Parse(layout, clock); err == nil {
			clock = t.Format("15:04")
		}
	}
	if date == "" {
		date = w.day(now)
	}
	if _, err := parseTime(date+clock, now, time.UTC); err != nil {
		return ""
	}
	return date + clock
}

// duration reads a length of time. It goes on only with a smaller unit, so that "20m 10 minutes of yoga" is 20m.
func (w *words) duration() (text string) {
	w.take("in")
	lastUnit := longest
	for {
		rest := *w
		part := rest.next()
		if _, err := parseDuration(part); err != nil {
			part += rest.next() // a number, and its unit as a word of its own
		}
		length, err := parseDuration(part)
		leavesNoText := text != "" && rest == ""
		if err != nil || length >= lastUnit || leavesNoText {
			return text
		}
		*w = rest
		text += part
		lastUnit = unitOf(part[strings.LastIndexAny(part, "0123456789")+1:])
	}
}
