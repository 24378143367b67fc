package router

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"magpie/internal/feature"
	"magpie/internal/share"
	"magpie/store"
)

func TestACommandTouchesTheDiskOnlyOnceItIsAccepted(t *testing.T) {
	scenario(t, func(r *rig) {
		r.start()
		r.writeFile("test:ann", "a.txt", "new")
		_, err := r.router.Route(r.Context(), private("ann", "/files delete a.txt")) // as for a repeat, whose effects are dropped
		r.must(err)
		r.expect(private("ann", "/files"), "a.txt")
		r.expect(private("ann", "/files delete a.txt"), "is deleted")
		r.expect(private("ann", "/files"), "no files")
	})
}

func TestAQueuedCommandThatAKillCutShortIsNotRunAgain(t *testing.T) {
	scenario(t, func(r *rig) {
		r.writeFile("test:ann", "a.txt", "new")
		message := private("ann", "/files delete a.txt")
		r.expect(message, "")
		claimed, _, err := r.db.Claim(r.Context(), "", 1)
		r.must(err)
		work, _, err := r.router.nextWork(r.Context(), claimed[0])
		r.must(err)
		r.must(r.db.Commit(r.Context(), claimed[0].Lease, store.Step{Consume: []uint64{work.Input.Seq}, Turn: &work.Turn}))
		r.must(r.db.Commit(r.Context(), claimed[0].Lease, store.Step{Release: true}))
		r.start()
		if answer := r.delivered(message.Chat); !strings.Contains(answer, "restarted during /files") {
			t.Errorf("the answer is %q", answer)
		}
		r.expect(private("ann", "/files"), "a.txt")
	})
}

// addSlowCommand adds /slow, which takes a minute and then gives the agent its arguments, if it has any.
func (r *rig) addSlowCommand() {
	r.router.Features[0].Ops = []feature.Op{{Command: "slow", Queue: feature.QueuedOnce, Run: func(_ context.Context, call *feature.Call, args string) error {
		time.Sleep(time.Minute)
		call.Say("Done.")
		if args != "" {
			call.Inbox = append(call.Inbox, store.Input{Session: call.Origin.Address.Session(), Kind: store.Message, Origin: call.Origin, Text: args})
		}
		return nil
	}}}
}

func TestNothingOvertakesItsSendersQueuedCommand(t *testing.T) {
	for _, c := range []struct {
		typed []string
		want  string
	}{
		{[]string{"/slow", "hi"}, "Done.|echo hi (owner: false)"},
		{[]string{"/slow", "/slow", "/new", "hi"}, "Done.|Done.|This is a new conversation.|echo hi (owner: false)"},
		{[]string{"/slow work", "/stop"}, "Done.|Stopped."},
		{[]string{"/slow", "/stop"}, "Done.|I am not working on anything here."},
		{[]string{"/slow", "old", "/stop", "new"}, "Done.|Stopped.|echo new (owner: false)"},
	} {
		scenario(t, func(r *rig) {
			r.addSlowCommand()
			r.slow(time.Second)
			r.start()
			for _, text := range c.typed {
				r.expect(private("ann", text), "")
			}
			time.Sleep(time.Hour)
			if got := r.delivered(annsChat); got != c.want {
				r.Errorf("%q was answered with %q", c.typed, got)
			}
		})
	}
}

func TestAQueuedCommandHoldsUpNeitherStopNorOtherPeople(t *testing.T) {
	scenario(t, func(r *rig) {
		r.addSlowCommand()
		r.slow(time.Hour)
		r.start()
		r.expect(inGroup("team", "ann", "@bot work"), "")
		r.expect(inGroup("team", "ann", "/slow"), "")
		r.expect(inGroup("team", "ben", "/whoami"), "You are")
		r.expect(inGroup("team", "ann", "/stop"), "Stopped.")
		time.Sleep(2 * time.Minute)
		if got := r.delivered(team); got != "Done." {
			r.Errorf("afterwards the chat got %q", got)
		}
	})
}

func TestAQueuedCommandUsesItsSendersShare(t *testing.T) {
	scenario(t, func(r *rig) {
		r.router.Features[0].Ops = []feature.Op{{Command: "who", Queue: feature.Queued, Run: func(ctx context.Context, call *feature.Call, _ string) error {
			call.Reply(fmt.Sprint(share.Of(ctx)))
			return nil
		}}}
		r.start()
		r.expect(private("ann", "/who"), "{test:ann false}")
		r.expect(private("olga", "/who"), "{test:olga true}")
	})
}
