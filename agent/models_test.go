package agent

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"magpie/agent/budget"
	"magpie/agent/model"
	"magpie/internal/events"
	"magpie/internal/feature"
	"magpie/store"
)

func (r *rig) spare(window int) *scripted {
	spare := &scripted{name: "spare", window: window, replies: []reply{says("From the spare.")}}
	r.agent.Models = append(r.agent.Models, spare)
	return spare
}

func (r *rig) spent(account store.ID) store.Spend {
	days, err := r.agent.Meter.Days(r.Context(), account, 1)
	r.must(err)
	return days[0].Spend
}

func costs(usage store.Usage) reply {
	return func(context.Context, model.Request) (model.Reply, error) {
		return model.Reply{Entry: store.Entry{Role: store.Assistant, Text: "Done.", Usage: usage}}, nil
	}
}

func TestFallbackGetsARequestThatFitsItAndTheHistoryStays(t *testing.T) {
	scenario(t, func(r *rig) {
		spare := r.spare(32000)
		r.model.window = 200000
		for i := range 10 {
			r.turn(fmt.Sprintf("message %d %s", i, strings.Repeat("filler ", 4800)), says("Noted."))
		}
		r.equal(r.turn("go", fails(model.NoCredit)), "From the spare.")
		r.equal(r.model.requests[10].Tokens() > 90000 && spare.requests[0].Tokens() < spare.window*3/4, true)
		time.Sleep(longCooldown)
		r.turn("go", says("Back."))
		r.has(r.model.last(), "message 0")
	})
}

func TestFailedModelCoolsDownAndTheOwnerIsToldOnce(t *testing.T) {
	scenario(t, func(r *rig) {
		spare := r.spare(64000)
		r.owners = func(context.Context) ([]store.Origin, error) { return []store.Origin{ben}, nil }
		r.has(r.turn("go", fails(model.Unavailable)), "The model script has failed: server error", "|From the spare.")
		r.equal(r.turn("go", fails(model.Unavailable)), "From the spare.")
		r.equal(len(r.model.requests), 1)
		time.Sleep(shortCooldown)
		r.equal(r.turn("go", fails(model.Unavailable)), "From the spare.")
		r.equal(len(r.model.requests), 2)

		spare.replies = []reply{fails(model.Filtered)}
		r.equal(r.turn("go", says("The last one left.")), "The last one left.")
		r.equal(r.turn("go", says("And first again.")), "And first again.")
	})
}

func TestChatAndHousekeepingChooseTheirModels(t *testing.T) {
	scenario(t, func(r *rig) {
		spare := r.spare(4000)
		r.chosen = "spare"
		r.equal(r.turn("go", says("From the first.")), "From the spare.")
		r.chosen = "gone"
		r.equal(r.turn("go", says("From the first.")), "From the first.")

		r.agent.Housekeeper, spare.housekeeper = "spare", says("kept")
		answer, err := r.agent.Ask(r.Context(), r.work(store.Lease{}, store.Turn{Origin: ann}), "Tidy.", strings.Repeat("mess ", 9000))
		r.must(err)
		r.equal(answer, "kept")
		r.equal(spare.chores[0].Tokens() < spare.window, true)
		r.equal(r.spent(budget.Person+ann.Person).Requests, 3)
	})
}

func TestBudgetRefusesBeforeItIsPassedAndResets(t *testing.T) {
	for want, limit := range map[string]func(*budget.Meter){
		"Your budget":      func(m *budget.Meter) { m.Member.Tokens = 1600 },
		"(see /usage)":     func(m *budget.Meter) { m.Member.Micros = 4000 },
		"The bot's budget": func(m *budget.Meter) { m.Daemon.Tokens = 1780 },
	} {
		scenario(t, func(r *rig) {
			limit(r.agent.Meter)
			r.model.price = model.Price{Input: 2, Cached: 0.5, Output: 5}
			paid := costs(store.Usage{Input: 900, Cached: 600, Output: 100})
			r.equal(r.turn("one", paid)+r.turn("two", paid), "Done.Done.")
			r.has(r.turn("three", paid), want, "2000-01-02 00:00")
			for _, account := range []store.ID{budget.All, budget.Person + ann.Person, budget.Chat + group.ID(), budget.Model + "script"} {
				r.equal(r.spent(account), store.Spend{Requests: 2, Input: 1800, Cached: 1200, Output: 200, Micros: 2800})
			}
			time.Sleep(24 * time.Hour)
			r.equal(r.turn("four", paid), "Done.")
		})
	}
}

func TestEveryRequestThatMayBeBilledIsCharged(t *testing.T) {
	stop := store.Effects{Interrupts: []store.Interrupt{{Session: group.Session(), Account: ann.Account}}}
	scenario(t, func(r *rig) {
		r.agent.Meter.Member.Tokens = 2000
		for range 10 {
			r.has(r.turn("go", fails(model.Invalid)), "refused the request") // which leaves no hold behind
		}
		r.equal(r.spent(budget.All), store.Spend{})

		r.turn("go", says("No usage is reported."))
		first := r.spent(budget.All)
		r.equal(first.Input > 0 && first.Output > 0, true)

		r.has(r.turn("go", hangs), "time limit")
		r.equal(r.spent(budget.All).Input > 2*first.Input, true)

		r.write(ann, "go")
		r.model.replies = []reply{func(ctx context.Context, request model.Request) (model.Reply, error) {
			r.apply(stop)
			return costs(store.Usage{Input: 5000})(ctx, request)
		}}
		r.equal(r.run(r.Context(), store.Turn{Origin: ann}), store.ErrLeaseLost)
		r.equal(r.spent(budget.All).Input > 5000, true)
	})
}

func TestFallbackKeepsItsPrefixAsTheChatGrows(t *testing.T) {
	scenario(t, func(r *rig) {
		spare := r.spare(16000)
		r.model.window = 200000
		for i := range 30 {
			r.turn(fmt.Sprintf("message %d %s", i, strings.Repeat("filler ", 400)), fails(model.NoCredit))
		}
		r.model = spare
		if n := r.rewrites(); n == 0 || n > 6 {
			r.Errorf("the prefix changed %d times", n)
		}
	})
}

func TestWhatAFallbackFiltersIsSetAside(t *testing.T) {
	scenario(t, func(r *rig) {
		spare := r.spare(64000)
		spare.replies = []reply{fails(model.Filtered), says("Yes.")}
		r.has(r.turn("a pasted log", fails(model.NoCredit)), "content filter")
		r.turn("harmless", fails(model.NoCredit))
		r.lacks(spare.last(), "a pasted log")
	})
}

func TestARequestWhoseWorstCaseDoesNotFitIsMadeSmaller(t *testing.T) {
	scenario(t, func(r *rig) {
		r.model.housekeeper = says("goal: go on")
		for i := range 10 {
			r.turn(fmt.Sprintf("message %d %s", i, strings.Repeat("字", 1500)), costs(store.Usage{Input: 1}))
		}
		r.model.worstRatio, r.agent.Meter.Shared.Tokens = 4, 50_000
		r.equal(r.turn("go", costs(store.Usage{Input: 1})), "Done.")
		r.has(r.model.last(), "message 9")
		r.lacks(r.model.last(), "message 0")
		r.has(r.turn(strings.Repeat("字", 15000), says("Noted.")), "budget")

		r.agent.Meter.Shared.Tokens = 0
		r.turn("go", costs(store.Usage{Input: 1}))
		r.has(r.model.last(), "message 0") // the history is whole

		r.agent.Meter.Shared.Tokens = 50_000
		summary, err := r.agent.Ask(r.Context(), r.work(store.Lease{}, store.Turn{}), "Sum up.", strings.Repeat("字", 20000))
		r.must(err)
		r.equal(summary, "goal: go on")
	})
}

// useService makes one try of a request that writes nothing, as speech and search do.
func (r *rig) useService(ctx context.Context, tokens int, try func(int) model.Bill) error {
	return r.agent.Charge(ctx, &scripted{name: "service"}, func(ctx context.Context) error {
		return model.Metered(ctx, model.Quote{Prompt: tokens}, try)
	})
}

func TestAServiceIsChargedWhatItUsed(t *testing.T) {
	for bill, want := range map[model.Bill]store.Spend{
		{}:                              {Requests: 1, Input: 1000},
		{Usage: store.Usage{Input: 30}}: {Requests: 1, Input: 30},
		{Free: true, Failed: true}:      {},
	} {
		scenario(t, func(r *rig) {
			r.agent.Meter.Daemon.Tokens = 10_000
			r.must(r.useService(r.Context(), 1000, func(int) model.Bill { return bill }))
			r.equal(r.spent(budget.All), want)
			listed, err := r.agent.Meter.Accounts(r.Context(), r.agent.Meter.Day(time.Now()), budget.Model)
			r.must(err)
			r.equal(len(listed), want.Requests)
			r.must(r.useService(r.Context(), 9000-int(want.Input), func(int) model.Bill { return bill })) // no hold is left
		})
	}
}

func TestSpeechDoesNotWaitForItsOwnTurnsHold(t *testing.T) {
	scenario(t, func(r *rig) {
		r.agent.Meter.Member.Tokens = 5000
		r.speak = func(ctx context.Context) {
			ctx, cancel := context.WithTimeout(ctx, time.Minute)
			defer cancel()
			_, refused := errors.AsType[*budget.Exceeded](r.useService(ctx, 500, func(int) model.Bill { return model.Bill{} }))
			r.equal(refused, true)
		}
		r.equal(r.turn("go", costs(store.Usage{Input: 4000, Output: 900})), "Done.")
		r.equal(r.spent(budget.All).Tokens(), 4900)
	})
}

func TestEventsLeaveOutTheTokensThatAreGuessedOfAFailure(t *testing.T) {
	scenario(t, func(r *rig) {
		r.agent.Events = new(events.Bus)
		r.turn("go", hangs)
		r.equal(r.spent(budget.All).Input > 0, true)
		r.turn("go", costs(store.Usage{Input: 900, Cached: 600, Output: 100}))
		var tokens int64
		for _, total := range r.agent.Events.Totals() {
			tokens += total.Tokens
		}
		r.equal(tokens, 1000)
	})
}

func TestOnlyAnOwnersOwnTurnsAreAttended(t *testing.T) {
	for i, c := range []struct {
		work feature.Work
		want bool
	}{
		{feature.Work{}, false},
		{feature.Work{Owner: true}, true},
		{feature.Work{Owner: true, Kind: feature.Kind{Unattended: true}}, false},
		{feature.Work{Owner: true, Turn: store.Turn{Run: store.Run{Unprompted: true}}}, false},
		{feature.Work{Owner: true, Kind: feature.Kind{Unattended: true}, Turn: store.Turn{Run: store.Run{Awaited: true}}}, true},
	} {
		if got := (&turn{Work: &c.work}).payer().Attended; got != c.want {
			t.Errorf("case %d: got %t", i, got)
		}
	}
}

func TestAnUncachedChatIsCompactedBeforeItUsesUpTheBudget(t *testing.T) {
	scenario(t, func(r *rig) {
		r.model.window, r.model.housekeeper, r.agent.Meter.Member.Tokens = 128_000, says("goal: go on"), 500_000
		for range 60 { // without that, 45 fit
			r.equal(r.turn(strings.Repeat("字", 450), says("Noted.")), "Noted.")
		}
	})
}

func TestAChatNeverOutgrowsAMembersDailyBudget(t *testing.T) {
	scenario(t, func(r *rig) {
		r.model.window, r.model.housekeeper, r.agent.Meter.Member.Tokens = 1_000_000, says("goal: go on"), 128_000
		for range 14 {
			r.equal(r.turn(strings.Repeat("字", 10_000), says("Noted.")), "Noted.")
			time.Sleep(24 * time.Hour)
		}
	})
}

func TestTheLastReplyOfADayIsCappedToWhatIsLeft(t *testing.T) {
	scenario(t, func(r *rig) {
		r.agent.Meter.Member.Tokens = 10_000
		r.turn("one", costs(store.Usage{Output: 6000}))
		before := r.spent(budget.All).Tokens()
		r.turn("two", func(ctx context.Context, request model.Request) (model.Reply, error) {
			return costs(store.Usage{Output: request.MaxTokens})(ctx, request)
		})
		r.equal(before < 7000, true)
		r.equal(r.spent(budget.All).Tokens(), 10_000)
	})
}

func TestATurnsTokensAreBoundedThoughNoUsageIsReported(t *testing.T) {
	scenario(t, func(r *rig) {
		r.guard.MaxTokens = 100
		r.has(r.turn("go", says("", "nope")), "only 100 tokens")
	})
}

func TestOwnersWhoCouldNotBeListedAreToldTheNextTime(t *testing.T) {
	scenario(t, func(r *rig) {
		r.owners = func(context.Context) ([]store.Origin, error) { return nil, errors.New("the store is busy") }
		r.lacks(r.turn("go", fails(model.BadKey)), "has failed")
		r.owners = func(context.Context) ([]store.Origin, error) { return []store.Origin{ben}, nil }
		r.has(r.turn("go", fails(model.BadKey)), "The model script has failed")
	})
}

func TestUnreadableCallIsAskedForAgain(t *testing.T) {
	unreadable := func(context.Context, model.Request) (model.Reply, error) {
		return model.Reply{Entry: store.Entry{Usage: store.Usage{Input: 700}}}, &model.Error{Kind: model.BadCall}
	}
	scenario(t, func(r *rig) {
		r.equal(r.turn("go", unreadable, unreadable, says("Done.")), "Done.")
		r.equal(strings.Count(r.model.last(), callAgain), 1)
		r.equal(r.spent(budget.All).Input > 1400, true)

		r.model.requests = nil
		r.has(r.turn("again", unreadable), "tool call in a form that cannot be read")
		r.equal(len(r.model.requests), maxCallTries)
		r.lacks(transcript(r.model.requests[0]), callAgain)
	})
}

func TestSmallWindowIsNamedAndCostsNoHistory(t *testing.T) {
	scenario(t, func(r *rig) {
		r.turn("first "+strings.Repeat("filler ", 2000), says("Noted."))
		r.model.window, r.model.local = 1500, true
		r.has(r.turn("go", says("Cut short.")), "context window is too small")
		r.model.window = 64000
		r.turn("go", says("Back."))
		r.has(r.model.last(), "first filler")

		r.model.window = 8192
		r.has(r.turn(strings.Repeat("filler ", 6000), says("Cut short.")), "more than the model can read")
		r.equal(len(r.model.requests), 2)
	})
}
