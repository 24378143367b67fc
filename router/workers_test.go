package router

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"magpie/internal/backoff"
	"magpie/internal/feature"
	"magpie/internal/i18n"
	"magpie/internal/share"
	"magpie/store"
	"magpie/store/bolt"
)

var annsChat = store.PrivateChat("test:ann")

// slow makes each turn wait first, and returns the count of those that are waiting.
func (r *rig) slow(d time.Duration) *atomic.Int64 {
	var waiting atomic.Int64
	r.agent = func(ctx context.Context, work *feature.Work) error {
		waiting.Add(1)
		backoff.Sleep(ctx, d)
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
	var run store.Run
	if kind == store.Instruction {
		run.Kind = "job.do"
	}
	for i := range count {
		effects.Inbox = append(effects.Inbox, store.Input{
			Session: store.SessionID(fmt.Sprint(account, "/", kind, i)), Kind: kind, Text: "work", Run: run,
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
		r.inTopics("test:ann", store.Instruction, 2*turnsAtOnce)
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

func TestAKillCountsOnlyAgainstATurnThatHasItsSlot(t *testing.T) {
	for getsSlot, want := range map[bool]string{false: "echo hi", true: "restarted three times"} {
		scenario(t, func(r *rig) {
			path := filepath.Join(r.TempDir(), "magpie.db")
			open := func() {
				db, err := bolt.Open(path)
				r.must(err)
				r.Cleanup(func() { r.must(db.Close()) })
				r.use(db)
			}
			open()
			r.send(private("ann", "hi"))
			for range maxCrashes {
				ctx, cancel := context.WithCancel(r.Context())
				turns := share.NewPool(2, 1)
				free, _ := turns.TryAcquire(share.For(ctx, share.Who{Person: "test:ann"}))
				claimed, _, err := r.db.Claim(ctx, "", 1)
				r.must(err)
				r.slow(time.Hour)
				go r.router.work(ctx, claimed[0], new(rightsMonitor), turns)
				if synctest.Wait(); getsSlot {
					free()
					synctest.Wait()
				}
				r.must(r.db.Close()) // first, so that the lease is never released
				cancel()
				synctest.Wait()
				open()
			}
			r.start()
			if got := r.delivered(annsChat); !strings.Contains(got, want) {
				r.Errorf("the chat got %q, want %q", got, want)
			}
		})
	}
}

func TestOnlyAnOwnersOwnMessageHasPriority(t *testing.T) {
	scenario(t, func(r *rig) {
		var priorities []bool
		r.agent = func(ctx context.Context, work *feature.Work) error {
			priorities = append(priorities, share.Of(ctx).Priority)
			return r.echo(ctx, work)
		}
		r.start()
		r.send(private("olga", "hi"))
		origin := store.Origin{Account: "test:olga", Address: store.PrivateChat("test:olga")}
		goOn := store.Input{Session: origin.Address.Session(), Kind: store.Message, Origin: origin, Run: store.Run{Unprompted: true}}
		r.must(r.db.Apply(r.Context(), store.Effects{Inbox: []store.Input{goOn}}))
		if synctest.Wait(); !slices.Equal(priorities, []bool{true, false}) {
			r.Errorf("the priorities are %v", priorities)
		}
	})
}

func TestFailingAgentIsExplainedOnce(t *testing.T) {
	for _, broken := range []func(context.Context, *feature.Work) error{
		func(context.Context, *feature.Work) error { panic("oops") },
		func(context.Context, *feature.Work) error { return errors.New("disk full") },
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

func TestAKindEndsOnceHoweverItsWorkDoes(t *testing.T) {
	for name, c := range map[string]struct {
		agent   func(context.Context, *feature.Work) error
		revoked bool
		want    string
	}{
		"an answer": {want: "Done.", agent: func(ctx context.Context, work *feature.Work) error {
			work.Step.Consume = []uint64{work.Input.Seq}
			return work.End(ctx, feature.Ending{Answer: work.Turn.Origin.Reply("Done.")})
		}},
		"a panic":      {want: "The test failed:\nSomething went wrong", agent: func(context.Context, *feature.Work) error { panic("oops") }},
		"a lost right": {revoked: true},
	} {
		scenario(t, func(r *rig) {
			var ended []bool
			r.router.Features[0].Kinds = []feature.Kind{feature.NewTask("test", store.Do, "", func(_ context.Context, e *feature.Ending) store.Effects {
				ended = append(ended, e.Revoked)
				e.PrefixFailure(i18n.Words("The test failed:"))
				return store.Effects{}
			})}
			if r.agent = c.agent; c.revoked {
				r.router.Allow = nil
			}
			r.queue("test/test/1", "test.do")
			r.start()
			time.Sleep(time.Hour)
			got := r.delivered(annsChat)
			if !slices.Equal(ended, []bool{c.revoked}) || !strings.HasPrefix(got, c.want) || strings.Contains(got, "|") || (got == "") != c.revoked {
				r.Errorf("after %s it ended as %v, and the chat got %q", name, ended, got)
			}
			r.hasNoWork()
		})
	}
}

// queue adds work of Ann's.
func (r *rig) queue(session store.SessionID, kind string) {
	origin := store.Origin{Person: "test:ann", Account: "test:ann", Address: annsChat}
	r.must(r.db.Apply(r.Context(), store.Effects{Inbox: []store.Input{{Session: session, Kind: store.Instruction, Origin: origin, Text: "work", Run: store.Run{Kind: kind}}}}))
}

func (r *rig) hasNoWork() {
	r.Helper()
	if left, err := r.db.Sessions(r.Context(), store.WorkPrefix("test"), "", 9); len(left) > 0 || err != nil {
		r.Errorf("%q are left, %v", left, err)
	}
}

func TestACheckThatIsGivenUpIsReportedOnce(t *testing.T) {
	scenario(t, func(r *rig) {
		r.agent = func(context.Context, *feature.Work) error { return errors.New("disk full") }
		r.queue("test/job/1", "job.check")
		r.start()
		if got := r.delivered(annsChat); strings.Count(got, "This scheduled task could not be done: work") != 1 {
			r.Errorf("the chat got %q", got)
		}
	})
}

func TestWorkEndsThoughItsKindIsBrokenOrGone(t *testing.T) {
	scenario(t, func(r *rig) {
		r.router.Features[0].Kinds = []feature.Kind{feature.NewTask("test", store.Do, "", func(context.Context, *feature.Ending) store.Effects { panic("oops") })}
		r.agent = func(ctx context.Context, work *feature.Work) error { return work.End(ctx, feature.Ending{}) }
		r.queue("test/test/1", "test.do")
		r.queue("test/test/2", "gone")
		r.start()
		if got := r.delivered(annsChat); strings.Count(got, "Something went wrong") != 1 {
			r.Errorf("the chat got %q", got)
		}
		if !strings.Contains(r.log.String(), "kind=gone") {
			r.Errorf("the log has only %q", r.log.String())
		}
		r.hasNoWork()
	})
}

func TestAChoreRunsAgainAfterAConflictAndFailsInSilence(t *testing.T) {
	scenario(t, func(r *rig) {
		tries := 0
		tidy := func(ctx context.Context, ask feature.Ask, input store.Input) (store.Effects, error) {
			answer, err := ask(ctx, "Tidy.", input.Text)
			tries++
			return store.Effects{Outbox: []store.Outgoing{input.Origin.Reply(answer)}, Records: []store.Record{slowed.Put("", "x", true).If(int64(2 - tries))}}, err
		}
		broken := func(context.Context, feature.Ask, store.Input) (store.Effects, error) { panic("oops") }
		r.router.Features[0].Kinds = []feature.Kind{feature.NewChore("tidy", tidy), feature.NewChore("broken", broken)}
		r.queue(feature.Chores("test:ann"), "broken")
		r.queue(feature.Chores("test:ann"), "tidy")
		r.start()
		if got := r.delivered(annsChat); got != "work" || tries != 2 {
			r.Errorf("after %d tries the chat got %q", tries, got)
		}
		r.hasNoWork()
	})
}
