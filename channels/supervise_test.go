package channels

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync/atomic"
	"testing"
	"time"

	"magpie/store"
)

func TestTwentyFailedDialsThenOneAnswer(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		var dials []time.Time
		r.receive = func(ctx context.Context, sink Sink) error {
			if dials = append(dials, time.Now()); len(dials) <= 20 {
				return errors.New("no route")
			}
			sink.Connected()
			if err := sink.Accept(ctx, []Message{message(ann, "1", "hi")}); err != nil || len(dials) > 21 {
				return err
			}
			time.Sleep(time.Minute)
			return io.EOF // before the acknowledgement, so the message comes again
		}
		r.start()
		pass(5 * time.Minute)
		health := r.hub.Health()[0]
		equal(t, "state meanwhile", []string{health.State, health.Cause}, []string{Down, "no route"})
		pass(time.Hour)
		equal(t, "state", r.hub.Health()[0].State, Up)
		r.stop()
		equal(t, "answers", r.texts(ann), []string{"re hi"})
		equal(t, "dials", len(dials), 22)
		for i := range 20 {
			most := min(time.Second/2<<i, time.Minute)
			if wait := dials[i+1].Sub(dials[i]); wait < most*3/4 || wait > most {
				t.Errorf("wait %d was %v, want a little under %v", i+1, wait, most)
			}
		}
		if wait := dials[21].Sub(dials[20]) - time.Minute; wait > time.Second/2 {
			t.Errorf("after a steady connection the wait was %v", wait)
		}
		equal(t, "times shown as down", r.log.count("channel is down"), 2)
	})
}

func TestDialsInADay(t *testing.T) {
	for name, c := range map[string]struct {
		receive           func(Sink, int64) error
		least, most, logs int64
	}{
		"words that change": {func(_ Sink, n int64) error { return fmt.Errorf("read from port %d: reset", n) }, 1440, 1930, 24},
		"a bad token":       {func(Sink, int64) error { return Fail(Unauthorized, "bad token") }, 96, 97, 25},
		"told to wait":      {func(Sink, int64) error { return &Failure{After: 5 * time.Hour, Err: io.EOF} }, 5, 5, 5},
		"a panic":           {func(Sink, int64) error { panic("nil map") }, 1440, 1930, 24},
		"dropped at once":   {func(sink Sink, _ int64) error { sink.Connected(); return io.EOF }, 1440, 1930, 1930},
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(t *testing.T, r *rig) {
				var dials atomic.Int64
				r.receive = func(_ context.Context, sink Sink) error { return c.receive(sink, dials.Add(1)) }
				r.start()
				pass(day)
				if n := dials.Load(); n < c.least || n > c.most {
					t.Errorf("%d dials, want %d to %d", n, c.least, c.most)
				}
				if n := int64(r.log.count("channel is down")); n == 0 || n > c.logs {
					t.Errorf("%d log lines, want 1 to %d", n, c.logs)
				}
			})
		})
	}
}

func TestBadTokenPausesOneChannel(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		refusal := Fail(Unauthorized, "bad token")
		r.receive = func(context.Context, Sink) error { return refusal }
		r.send = func(context.Context, Part) error { return refusal }
		r.other = &platform{receive: func(ctx context.Context, sink Sink) error {
			return sink.Accept(ctx, []Message{message(ann, "1", "hi")})
		}}
		r.start()
		r.say(ann, "waits")
		pass(90 * time.Minute)
		equal(t, "on the other channel", r.other.texts(store.PrivateChat("other:ann")), []string{"re hi"})
		equal(t, "attempts", len(r.tried(ann)), 91)
		equal(t, "log lines", r.log.count("sending is paused"), 2)

		r.stop()
		pass(2 * day)
		r.start()
		r.stop()
		r.send = nil
		r.start()
		equal(t, "with a new token", r.texts(ann), []string{"waits"})
	})
}
