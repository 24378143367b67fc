package channels

import (
	"context"
	"errors"
	"testing"
	"time"
)

func TestPlatformDownForOverADayLosesNoLetter(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		const outage = retryFor + 6*time.Hour
		back := time.Now().Add(outage)
		r.send = until(outage, busyForAnHour)
		r.receive = func(_ context.Context, sink Sink) error {
			if time.Now().Before(back) {
				return errors.New("no route")
			}
			sink.Connected()
			return nil
		}
		r.start()
		r.say(ann, "a", "b")
		pass(outage + 2*time.Hour)
		equal(t, "arrived", r.texts(ann), []string{"a", "b"})
		equal(t, "recorded", len(r.dead(ann)), 0)
		if n := r.log.count("no route"); n < 29 || n > 30 {
			t.Errorf("the cause is logged %d times, want hourly", n)
		}
	})
}

// To the daemon, days in which it did not run are the same as a clock that jumps ahead.
func TestClockJumpingAheadDoesNotUseUpALettersDay(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		r.send = until(3*day+10*time.Minute, errors.New("bad gateway"))
		r.start()
		r.say(ann, "a")
		r.stop()
		pass(3 * day)
		r.start()
		pass(15 * time.Minute)
		equal(t, "arrived", r.texts(ann), []string{"a"})
	})
}

// A listener is not down by itself: Receive goes on while it waits for the other side to dial.
func TestLettersWaitForABridgeThatHasNotDialled(t *testing.T) {
	for state, receive := range map[string]func(context.Context, Sink) error{
		Connecting: func(context.Context, Sink) error { return nil },
		Down: func(_ context.Context, sink Sink) error {
			sink.Connected()
			sink.Disconnected(errors.New("the bridge has left"))
			return nil
		},
	} {
		scenario(t, func(t *testing.T, r *rig) {
			r.send, r.receive = until(retryFor+3*time.Hour, busyForAnHour), receive
			r.start()
			r.say(ann, "a")
			equal(t, "state", r.hub.Health()[0].State, state)
			pass(retryFor + 4*time.Hour)
			equal(t, "arrived", r.texts(ann), []string{"a"})
		})
	}
}
