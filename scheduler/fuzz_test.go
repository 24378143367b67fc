package scheduler

import (
	"strings"
	"testing"
	"time"

	"magpie/store"
)

func FuzzCron(f *testing.F) {
	for _, line := range []string{"15 7 * * 1-5", "30 2 L * *", "*/20 1-3 29 feb 5-7/2", "@daily", "0 9 30 2 *"} {
		f.Add(line, uint32(1901000000))
	}
	paris := zone(f, "Europe/Paris")
	f.Fuzz(func(t *testing.T, text string, seconds uint32) {
		line, err := parseCron(text)
		if err != nil {
			return
		}
		after := time.Unix(int64(seconds), 0)
		next := line.next(after, paris)
		if !next.IsZero() && (!next.After(after) || next.Second() != 0 || !line.next(next.Add(-time.Second), paris).Equal(next)) {
			t.Errorf("after %v comes %v, and a second before that comes %v", after, next, line.next(next.Add(-time.Second), paris))
		}
	})
}

func FuzzReminder(f *testing.F) {
	for _, text := range []string{"20m tea", "in 1 hour 30 minutes call Ben", "tomorrow at 8:30 pm 吃药", "2031-07-01 10:00 passport", "1.5天 x"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		r, ok := (&Scheduler{Zone: time.UTC}).ReadReminder(store.Origin{}, text)
		if !ok {
			return
		}
		if !strings.HasSuffix(strings.TrimSpace(text), r.Text) || r.At != "" && r.In != "" {
			t.Errorf("read as %+v", r)
		}
		if length, err := parseDuration(r.In); err == nil {
			if again, err := parseDuration(formatDuration(length)); err != nil || (again-length).Abs() > time.Second {
				t.Errorf("%v is shown as %s, which reads as %v, %v", length, formatDuration(length), again, err)
			}
		}
	})
}
