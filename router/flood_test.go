package router

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"magpie/channels"
	"magpie/store"
)

// pour routes a message many times, and delivers nothing.
func (r *rig) pour(message channels.Message, times int) (inputs, messages int) {
	route := func() store.Effects {
		r.serial++
		message.ID = fmt.Sprint(r.serial)
		effects, err := r.router.Route(r.Context(), message)
		r.must(err)
		return effects
	}
	// Well below the limit, no message changes what becomes of the next, so these share a commit.
	var early store.Effects
	if times >= maxUnanswered {
		for ; times > 10; times-- {
			early.Add(route())
		}
	}
	r.must(r.db.Apply(r.Context(), early))
	for range times {
		r.must(r.db.Apply(r.Context(), route()))
	}
	outbox, err := r.db.Outbox(r.Context(), message.Chat)
	r.must(err)
	return len(r.inbox(message.Chat)), len(outbox)
}

func TestFloodsAreBounded(t *testing.T) {
	for _, c := range []struct {
		message         channels.Message
		inputs, letters int // with the one refusal
	}{
		{private("ann", "hello"), maxUnanswered, 1},
		{private("ann", strings.Repeat("x", maxUnansweredText/2)), 2, 1},
		{private("ann", "/whoami"), 0, maxUnsent + 1},
		{inGroup("team", "ann", "/whoami"), 0, maxUnsentInGroup + 1},
		{inGroup("team", "ann", "/stop"), 0, 2 * maxUnsentInGroup},
	} {
		scenario(t, func(r *rig) {
			if inputs, messages := r.pour(c.message, c.inputs+c.letters+5); inputs != c.inputs || messages != c.letters {
				t.Errorf("%.20q leaves %d inputs and %d letters, want %d and %d", c.message.Text, inputs, messages, c.inputs, c.letters)
			}
		})
	}
}

func TestFloodShutsOutOnlyItsSenderAndOnlyWhileItWaits(t *testing.T) {
	scenario(t, func(r *rig) {
		hello := inGroup("team", "ann", "@bot hello")
		r.pour(hello, maxUnanswered)
		r.expect(hello, "Too many of your messages")
		r.expect(hello, "")
		r.expect(inGroup("team", "ben", "/whoami"), "test:ben")
		r.expect(private("ann", "/whoami"), "test:ann")
		time.Sleep(time.Minute)
		r.expect(hello, "Too many of your messages")
		r.expect(inGroup("team", "ann", "/stop"), "Stopped.")
		if inputs, _ := r.pour(hello, 1); inputs != 51 {
			t.Errorf("%d inputs wait, want the newest 50 that were stopped, and one more", inputs)
		}
	})
}
