package console

import (
	"context"
	"slices"
	"sync"
	"testing"
	"testing/synctest"

	"magpie/internal/app/config"
	"magpie/store"
)

func TestStreamsPerPersonAreBounded(t *testing.T) {
	withRig(t, func(r *rig) {
		asAnn, asBen := r.signIn(r.link(ann)), r.signIn(r.link(ben))
		follow := "GET " + r.beginChat(asAnn) + "/events"
		ctx, cancel := context.WithCancel(r.t.Context())
		var tabs sync.WaitGroup
		for range maxStreams {
			tabs.Go(func() { r.doUntil(ctx, asAnn, follow, "") })
		}
		synctest.Wait()
		r.has(r.want(429, asAnn, follow, ""), "close some tabs")
		r.want(200, asBen, "GET "+r.beginChat(asBen)+"/events", "")
		cancel()
		tabs.Wait()
		r.want(200, asAnn, follow, "")
	})
}

func TestHookIsRefusedWhileTooMuchWaits(t *testing.T) {
	for _, mode := range []string{"message", "task"} {
		withRig(t, func(r *rig) {
			r.Hooks = []config.Hook{{Name: "ci", Secret: "s", Chat: "tg:1", Mode: mode}}
			r.apply(store.Effects{Outbox: slices.Repeat([]store.Outgoing{private(ann).Reply("earlier")}, maxBacklog-2)}, nil)
			r.want(204, nil, "POST //hooks/ci?secret=s", "red")
			r.want(204, nil, "POST //hooks/ci?secret=s", "red")
			r.want(429, nil, "POST //hooks/ci?secret=s", "red")
		})
	}
}
