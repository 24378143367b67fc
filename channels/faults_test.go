package channels

import (
	"context"
	"errors"
	"testing"
	"time"
)

func TestPlatformDownForDaysLosesNoLetter(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		back := time.Now().Add(3 * day)
		r.send = until(3*day, slowly(time.Hour))
		r.receive = func(_ context.Context, sink Sink) error {
			if time.Now().Before(back) {
				return errors.New("no route")
			}
			sink.Connected()
			return nil
		}
		r.start()
		r.say(ann, "a", "b")
		pass(3*day + 2*time.Hour)
		equal(t, "arrived", r.texts(ann), []string{"a", "b"})
		equal(t, "recorded", len(r.dead(ann)), 0)
		if n := r.log.count("no route"); n < 3*23 || n > 3*24 {
			t.Errorf("the cause is logged %d times, want hourly", n)
		}
	})
}

// To the daemon, days in which it did not run are the same as a clock that jumps ahead.
func TestClockJumpingAheadDoesNotUseUpALettersDay(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		r.send = until(3*day+time.Hour, errors.New("bad gateway"))
		r.start()
		r.say(ann, "a")
		r.stop()
		pass(3 * day)
		r.start()
		pass(2 * time.Hour)
		equal(t, "arrived", r.texts(ann), []string{"a"})
	})
}
