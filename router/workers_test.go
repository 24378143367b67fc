package router

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"magpie/agent/handoff"
	"magpie/store"
	"magpie/store/bolt"
)

var annsChat = store.PrivateChat("test:ann")

// slow makes each turn wait first, and returns the count of those that are waiting.
func (r *rig) slow(d time.Duration) *atomic.Int64 {
	var waiting atomic.Int64
	r.agent = func(ctx context.Context, work handoff.Work) error {
		waiting.Add(1)
		store.Sleep(ctx, d)
		waiting.Add(-1)
		return r.echo(ctx, work)
	}
	return &waiting
}

func TestNewActsAtOnce(t *testing.T) {
	scenario(t, func(r *rig) {
		waiting := r.slow(time.Minute)
		r.start()
		r.expect(private("ann", "old"), "")
		r.expect(private("ann", "/new"), "I stopped what I was working on")
		if waiting.Load() != 0 {
			r.Error("the turn is still running")
		}
		r.expect(private("ann", "fresh"), "")
		time.Sleep(time.Hour)
		if got := r.delivered(annsChat); got != "echo fresh (owner: false)" {
			r.Errorf("the chat got %q", got)
		}
	})
}

func TestEachPersonInAGroupGetsATurnUnderTheirOwnRights(t *testing.T) {
	scenario(t, func(r *rig) {
		r.send(inGroup("team", "olga", "@bot one"))
		r.send(inGroup("team", "ann", "@bot two"))
		r.start()
		r.expect(inGroup("team", "ann", "talk"), "echo one (owner: true)|echo two (owner: false)")
	})
}

// inTopics queues an input of a person's in each of many sessions.
func (r *rig) inTopics(account store.ID, kind store.InputKind, count int) {
	var effects store.Effects
	for i := range count {
		effects.Inbox = append(effects.Inbox, store.Input{
			Session: store.SessionID(fmt.Sprint(account, "/", kind, i)), Kind: kind, Text: "work",
			Origin: store.Origin{Account: account, Address: store.PrivateChat(account)},
		})
	}
	r.must(r.db.Apply(r.Context(), effects))
}

func TestEachPersonHasAShareOfTheTurns(t *testing.T) {
	scenario(t, func(r *rig) {
		waiting := r.slow(time.Minute)
		r.start()
		running := func(want int64, when string) {
			if synctest.Wait(); waiting.Load() != want {
				r.Errorf("%s, %d turns are running, want %d", when, waiting.Load(), want)
			}
		}
		r.inTopics("test:ann", store.Task, 2*turnsAtOnce)
		running(turnShare, "with one person's tasks")
		r.expect(private("ann", "hi"), "")
		running(turnShare+1, "with her message too")
		r.inTopics("test:ben", store.Message, 2*turnsAtOnce)
		running(turnsAtOnce-1, "with two people's work")
		r.expect(private("olga", "hi"), "")
		running(turnsAtOnce, "with the owner's message")
		r.expect(private("ben", "never mind"), "")
		r.expect(private("ben", "/stop"), "Stopped.")
		time.Sleep(time.Hour)
		if got := r.delivered(store.PrivateChat("test:ben")); strings.Count(got, "echo") != 2*turnsAtOnce || strings.Contains(got, "never") {
			r.Errorf("in the end Ben got %q", got)
		}
	})
}

func TestShutdownsLeaveTheTurnForTheNextStart(t *testing.T) {
	scenario(t, func(r *rig) {
		r.slow(time.Minute)
		r.send(private("ann", "hi"))
		for range maxCrashes + 1 {
			r.start()()
		}
		r.start()
		time.Sleep(time.Minute)
		if got := r.delivered(annsChat); got != "echo hi (owner: false)" {
			r.Errorf("the chat got %q", got)
		}
	})
}

func TestTurnIsGivenUpAfterThreeCrashes(t *testing.T) {
	for crashes, want := range map[int]string{2: "echo poison", 3: "restarted three times"} {
		scenario(t, func(r *rig) {
			path := filepath.Join(r.TempDir(), "magpie.db")
			for i := 0; ; i++ {
				db, err := bolt.Open(path)
				r.must(err)
				r.Cleanup(func() { r.must(db.Close()) })
				if r.use(db); i == crashes {
					break
				}
				if i == 0 {
					r.send(private("ann", "poison"))
				}
				_, _, err = db.Claim(r.Context(), "", 1)
				r.must(errors.Join(err, db.Close()))
			}
			r.start()
			if got := r.delivered(annsChat); !strings.Contains(got, want) {
				r.Errorf("after %d crashes the chat got %q", crashes, got)
			}
			r.expect(private("ann", "next"), "echo next")
		})
	}
}

func TestFailingAgentIsExplainedOnce(t *testing.T) {
	for _, broken := range []func(context.Context, handoff.Work) error{
		func(context.Context, handoff.Work) error { panic("oops") },
		func(context.Context, handoff.Work) error { return errors.New("disk full") },
	} {
		scenario(t, func(r *rig) {
			r.agent = broken
			r.start()
			r.expect(private("ann", "hi"), "Something went wrong")
			time.Sleep(time.Hour)
			r.expect(private("ann", "/new"), "This is a new conversation.")
		})
	}
}

func TestRightsAreCheckedWhenWorkRuns(t *testing.T) {
	scenario(t, func(r *rig) {
		r.send(private("ann", "hi"))
		r.router.Allow = nil
		r.start()
		if session, _ := r.db.Session(r.Context(), annsChat.Session()); session.Busy || r.delivered(annsChat) != "" {
			r.Error("a revoked member's message was kept or answered")
		}
	})
}

// The terminal tells a background subagent's report from a job's by this.
func TestOnlyASubagentsReportHasAnAskerButNoMessage(t *testing.T) {
	for mode, want := range map[store.Mode]store.ID{store.Subtask: "test:ann", store.Do: ""} {
		scenario(t, func(r *rig) {
			origin := store.Origin{Account: "test:ann", Address: annsChat}
			chat := r.router.openChat(r.Context(), store.Turn{Origin: origin, Task: "count", Run: store.Run{Mode: mode}})
			if letter := chat.Answer(r.Context(), origin.Reply("done")).Outbox[0]; letter.Asker != want || letter.ReplyTo != "" {
				r.Errorf("%s: the report is %+v", mode, letter)
			}
		})
	}
}
