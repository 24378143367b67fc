package budget

import (
	"context"
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"magpie/agent/model"
	"magpie/store"
	"magpie/store/bolt/bolttest"
)

func person(id store.ID) store.Origin {
	return store.Origin{Person: id, Account: id, Address: store.PrivateChat(id)}
}

func TestDayResetsAtItsFirstInstant(t *testing.T) {
	for zone, c := range map[string][2]string{
		"Asia/Shanghai":    {"2031-07-01T15:59:00Z", "2031-07-01T16:00:00Z"},
		"America/Santiago": {"2024-09-07T20:00:00Z", "2024-09-08T04:00:00Z"}, // that day has no 00:00
	} {
		location, _ := time.LoadLocation(zone)
		now, _ := time.Parse(time.RFC3339, c[0])
		if got := (&Meter{Zone: location}).NextDay(now).UTC().Format(time.RFC3339); got != c[1] {
			t.Errorf("%s: got %s, want %s", zone, got, c[1])
		}
	}
}

var (
	ann  = Payer{Origin: person("test:ann")}
	boss = Payer{Origin: person("test:boss"), Owner: true, Attended: true}
)

type rig struct {
	*testing.T
	*Meter
}

// scenario runs in a bubble, so that no day ends meanwhile.
func scenario(t *testing.T, m Meter, play func(rig)) {
	synctest.Test(t, func(t *testing.T) {
		m.Store, m.Zone = bolttest.Open(t), time.UTC
		m.Owners = func(context.Context) ([]store.Origin, error) { return []store.Origin{boss.Origin}, nil }
		play(rig{t, &m})
	})
}

func (r rig) apply(effects store.Effects) {
	if err := r.Store.Apply(r.Context(), effects); err != nil {
		r.Error(err)
	}
}

// spend makes a request that writes nothing, and reports whether it was let through.
func (r rig) spend(payer Payer, used store.Usage, price model.Price) bool {
	held, err := r.Reserve(r.Context(), payer, Request{"main", price, model.Quote{Prompt: used.Input}})
	if err == nil {
		r.apply(store.Effects{Charges: held.Settle(r.Context(), used)})
	} else if _, refused := errors.AsType[*Exceeded](err); !refused {
		r.Error(err)
	}
	return err == nil
}

func (r rig) fits(payer Payer, tokens int, want bool) {
	r.Helper()
	if r.spend(payer, store.Usage{Input: tokens}, model.Price{}) != want {
		r.Errorf("%d tokens for %s: want %t", tokens, payer.Origin.Person, want)
	}
}

func TestRequestsSideBySideWaitAndKeepToTheLimit(t *testing.T) {
	scenario(t, Meter{Member: store.Limit{Micros: 5_000_000}}, func(r rig) {
		request := Request{"main", model.Price{Input: 3, Output: 15}, model.Quote{Prompt: 3000, Least: 256, Most: 32000}}
		together := func(writes int) (served int64) {
			var wg sync.WaitGroup
			var count atomic.Int64
			for range 30 {
				wg.Go(func() {
					if held, err := r.Reserve(r.Context(), ann, request); err == nil {
						time.Sleep(time.Second)
						r.apply(store.Effects{Charges: held.Settle(r.Context(), store.Usage{Input: 3000, Output: min(writes, held.MaxTokens)})})
						count.Add(1)
					}
				})
			}
			wg.Wait()
			return count.Load()
		}
		if served := together(10); served != 30 {
			r.Errorf("%d of 30 short replies were served", served)
		}
		together(32000)
		if spent, _ := r.tally(r.Context(), r.Day(time.Now()), All); spent.Micros > 5_000_000 || spent.Micros < 4_900_000 {
			r.Errorf("%s of $5 were spent", dollars(spent.Micros))
		}
	})
}

func TestPromptsAtTheirWorstPassALimitByATwentiethAtMost(t *testing.T) {
	request := Request{"main", model.Price{Input: 1, Output: 1}, model.Quote{Prompt: 4000, Worst: 16000, Least: 256, Most: 500}}
	for _, limit := range []store.Limit{{Tokens: 90_000}, {Micros: 90_000}} {
		scenario(t, Meter{Member: limit}, func(r rig) {
			var wg sync.WaitGroup
			for range 30 {
				wg.Go(func() {
					if held, err := r.Reserve(r.Context(), ann, request); err == nil {
						time.Sleep(time.Second)
						r.apply(store.Effects{Charges: held.Settle(r.Context(), store.Usage{Input: request.Worst, Output: held.MaxTokens})})
					} else if refusal, ok := errors.AsType[*Exceeded](err); !ok || !refusal.Smaller {
						r.Errorf("got %+v", err)
					}
				})
			}
			wg.Wait()
			if spent, _ := r.tally(r.Context(), r.Day(time.Now()), All); spent.Tokens() != 5*16500 {
				r.Errorf("%d tokens were spent", spent.Tokens())
			}
		})
	}
}

func TestAWorstCaseWithinTheOverdraftRefusesNothingEarly(t *testing.T) {
	scenario(t, Meter{Member: store.Limit{Tokens: 500_000}}, func(r rig) {
		r.fits(ann, 490_000, true)
		held, err := r.Reserve(r.Context(), ann, Request{Quote: model.Quote{Prompt: 8000, Worst: 32000, Least: 256, Most: 8192}})
		if err != nil || held.MaxTokens != 2000 {
			r.Errorf("got %+v and %v", held, err)
		}
	})
}

func TestAnOwnerKeepsTheLastTenthAndDoesNotWait(t *testing.T) {
	scenario(t, Meter{Daemon: store.Limit{Tokens: 10_000}}, func(r rig) {
		request := Request{Quote: model.Quote{Prompt: 100, Least: 256, Most: 32000}}
		for _, c := range []struct {
			payer Payer
			want  int
		}{{ann, 8900}, {boss, 900}} {
			if held, err := r.Reserve(r.Context(), c.payer, request); err != nil || held.MaxTokens != c.want {
				r.Fatalf("got %+v and %v, want a cap of %d", held, err, c.want)
			}
		}
	})
}

func TestCachedTokensCountAtTheirShare(t *testing.T) {
	for price, counted := range map[model.Price]int{{}: 100, {Input: 2}: 100, {Input: 2, Cached: 1}: 500, {Input: 2, Cached: model.Free}: 0} {
		scenario(t, Meter{Member: store.Limit{Tokens: 1000}}, func(r rig) {
			r.spend(ann, store.Usage{Input: 1000, Cached: 1000}, price)
			r.fits(ann, 1001-counted, false)
			r.fits(ann, 1000-counted, true)
		})
	}
}

func TestOwnersAreToldOnceAtEachLevel(t *testing.T) {
	scenario(t, Meter{Shared: store.Limit{Tokens: 1000}}, func(r rig) {
		unattended := Payer{Origin: boss.Origin, Owner: true}
		for i := range 13 {
			r.fits(unattended, 100, i < 10)
		}
		r.fits(boss, 5000, true)
		messages, err := r.Store.Outbox(r.Context(), boss.Origin.Address)
		if err != nil || len(messages) != 2 || !strings.Contains(messages[0].Text, "800 tokens of 1000") || !strings.Contains(messages[1].Text, "reached its limit") {
			r.Errorf("got %+v and %v", messages, err)
		}
	})
}
