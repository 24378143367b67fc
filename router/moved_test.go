package router

import (
	"context"
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"magpie/channels"
	"magpie/store"
)

// movingPlatform has the group "team", which can become "super".
type movingPlatform struct {
	channels.Adapter
	sinks chan channels.Sink
	moved atomic.Bool
	sent  chan string
}

func (*movingPlatform) Limits() channels.Limits { return channels.Limits{MaxText: 1000} }

func (p *movingPlatform) Receive(ctx context.Context, sink channels.Sink) error {
	p.sinks <- sink
	<-ctx.Done()
	return nil
}

func (p *movingPlatform) Send(_ context.Context, part channels.Part) error {
	if p.moved.Load() && part.To.Chat == "team" {
		return &channels.Failure{Kind: channels.Moved, MovedTo: "super", Err: errors.New("moved")}
	}
	p.sent <- part.To.Chat + ": " + part.Text
	return nil
}

// Cat is a member only by the group that she writes in.
func TestAccessHistoryAndJobsFollowAGroupToItsNewID(t *testing.T) {
	scenario(t, func(r *rig) {
		p := &movingPlatform{sinks: make(chan channels.Sink), sent: make(chan string, 10)}
		r.router.Channels.Add("test", p, false)
		r.tasks.Allowed = func(ctx context.Context, origin store.Origin) (store.Origin, bool, error) {
			return r.router.MayUse(ctx, origin, "")
		}
		var running sync.WaitGroup
		r.Cleanup(running.Wait)
		running.Go(func() { r.router.Channels.Run(r.Context(), r.router, "test") })
		running.Go(func() { r.tasks.Run(r.Context(), "") })
		sink := <-p.sinks
		r.start()
		arrives := func(want string) {
			r.Helper()
			select {
			case got := <-p.sent:
				if !strings.HasPrefix(got, want) {
					r.Fatalf("the platform got %q, want %q", got, want)
				}
			case <-time.After(2 * time.Minute):
				r.Fatalf("the platform did not get %q", want)
			}
		}
		say := func(group, text, want string) {
			r.Helper()
			message := inGroup(group, "cat", text)
			message.Key = text
			r.must(sink.Accept(r.Context(), []channels.Message{message}))
			arrives(want)
		}
		say("team", "@bot before", "team: echo before")
		say("team", "/remind 1m tea", "team: Reminder")
		p.moved.Store(true)
		arrives("super: ⏰ tea")
		say("super", "@bot after", "super: echo after")
		synctest.Wait()
		r.router.Allow["test"] = []string{"super"}
		say("super", "@bot listed anew", "super: echo listed anew")
		if journal, err := r.db.Journal(r.Context(), "test:team"); err != nil || len(journal) != 3 {
			r.Errorf("the group's history has %d entries, want 3 (%v)", len(journal), err)
		}
	})
}

type countingPlatforms struct {
	*channels.Hub
	reads int
}

func (p *countingPlatforms) PlatformAddress(ctx context.Context, chat store.Address) (store.Address, error) {
	p.reads++
	return p.Hub.PlatformAddress(ctx, chat)
}

func TestAGroupsCurrentIDIsReadOnceForAMessage(t *testing.T) {
	scenario(t, func(r *rig) {
		platforms := &countingPlatforms{Hub: r.router.Channels}
		r.router.Platforms = platforms
		if r.send(inGroup("team", "ann", "@bot hi")); platforms.reads != 1 {
			r.Errorf("it was read %d times", platforms.reads)
		}
	})
}
