package scheduler

import (
	"slices"
	"strings"
	"time"

	"magpie/store"
)

// ReadReminder reads what follows /remind: a time, such as "20m", "in 1 hour 30 minutes", "8:30 pm",
// "tomorrow 18:30" or "2031-07-01 10:00", and then the text. ok is false if it lacks either.
func (s *Scheduler) ReadReminder(origin store.Origin, text string) (r Request, ok bool) {
	text = strings.TrimSpace(text)
	w := words(text)
	r.At = w.clockTime(time.Now().In(s.ZoneOf(origin)))
	if r.At == "" {
		w = words(text)
		r.In = w.duration()
	}
	r.Text = string(w)
	return r, r.Text != "" && (r.At != "" || r.In != "")
}

// spelledOut rewrites a time such as "tomorrow 8pm" as parseTime takes it, and leaves any other text as it is.
func spelledOut(text string, now time.Time) string {
	w := words(strings.TrimSpace(text))
	if at := w.clockTime(now); at != "" && w == "" {
		return at
	}
	return text
}

// words is a text that is read from the front.
type words string

func (w *words) next() string {
	word := ""
	if fields := strings.Fields(string(*w)); len(fields) > 0 {
		word = fields[0]
	}
	*w = words(strings.TrimSpace(string(*w)[len(word):]))
	return strings.ToLower(word)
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
