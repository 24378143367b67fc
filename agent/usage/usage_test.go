package usage

import (
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"magpie/agent/budget"
	"magpie/agent/model"
	"magpie/agent/tools/tooltest"
	"magpie/internal/feature"
	"magpie/store"
	"magpie/store/bolt/bolttest"
)

func person(id store.ID) store.Origin {
	return store.Origin{Person: id, Account: id, Address: store.PrivateChat(id)}
}

var (
	ann  = budget.Payer{Origin: person("test:ann")}
	boss = budget.Payer{Origin: person("test:boss"), Owner: true, Attended: true}
)

type rig struct {
	*testing.T
	*budget.Meter
}

// scenario runs in a bubble, so that no day ends meanwhile.
func scenario(t *testing.T, m budget.Meter, play func(rig)) {
	synctest.Test(t, func(t *testing.T) {
		m.Store, m.Zone = bolttest.Open(t), time.UTC
		play(rig{t, &m})
	})
}

func (r rig) apply(effects store.Effects) {
	if err := r.Store.Apply(r.Context(), effects); err != nil {
		r.Error(err)
	}
}

// spend makes a request that writes nothing, and reports whether it was let through.
func (r rig) spend(payer budget.Payer, used store.Usage, price model.Price) bool {
	held, err := r.Reserve(r.Context(), payer, budget.Request{Model: "main", Price: price, Quote: model.Quote{Prompt: used.Input}})
	if err == nil {
		r.apply(store.Effects{Charges: held.Settle(r.Context(), used)})
	} else if _, refused := errors.AsType[*budget.Exceeded](err); !refused {
		r.Error(err)
	}
	return err == nil
}

func (r rig) fits(payer budget.Payer, tokens int, want bool) {
	r.Helper()
	if r.spend(payer, store.Usage{Input: tokens}, model.Price{}) != want {
		r.Errorf("%d tokens for %s: want %t", tokens, payer.Origin.Person, want)
	}
}

// command sends a chat command, and checks its answer.
func (r rig) command(payer budget.Payer, line string, want ...string) string {
	r.Helper()
	call := feature.Call{Origin: payer.Origin, Owner: payer.Owner}
	answer := tooltest.Command(r.T, Feature(r.Meter), &call, line)
	r.apply(store.Effects{Records: call.Records})
	tooltest.Has(r.T, answer, want...)
	return answer
}

func TestUsage(t *testing.T) {
	scenario(t, budget.Meter{Member: store.Limit{Tokens: 100}, Daemon: store.Limit{Micros: 2_000_000}}, func(r rig) {
		r.apply(store.Effects{Tasks: []store.Task{{ID: "j1", Version: store.AnyVersion, Origin: ann.Origin, Text: "the digest", Next: time.Now().Add(time.Hour)}}})
		r.spend(budget.Payer{Origin: ann.Origin, Task: "j1"}, store.Usage{Input: 90, Cached: 40, Micros: 1200}, model.Price{})
		r.spend(boss, store.Usage{Input: 5000}, model.Price{Input: 300})
		own := r.command(ann, "/usage", "Today: $0.0012 · 90 tokens (90 in, 40 of them cached", "Daily limit: 100 tokens", "so 54 tokens", "j1 the digest: $")
		if strings.Contains(own, "5000") {
			r.Error("a member is shown another's usage: ", own)
		}
		inGroup := boss
		inGroup.Origin.Address.Group = true
		r.command(ann, "/usage all", "Only an owner")
		r.command(inGroup, "/usage all", "only to an owner")
		r.command(boss, "/usage all", "People today\ntest:boss: $1.50", "\ntest:ann: ", "Daily limit: $2.00", "main: $1.50 · 5090")
	})
}

func TestAnUnknownPriceIsNotShownAsFree(t *testing.T) {
	scenario(t, budget.Meter{Unpriced: "main"}, func(r rig) {
		r.fits(ann, 10, true)
		r.command(ann, "/usage", "Today: cost unknown")
		r.command(boss, "/budget total $5", "needs a price for main")
		other, err := r.Reserve(r.Context(), ann, budget.Request{Model: "other"})
		if err != nil {
			r.Fatal(err)
		}
		r.apply(store.Effects{Charges: other.Settle(r.Context(), store.Usage{Micros: 500_000})})
		r.command(boss, "/usage all", "Today: at least $0.50", "other: $0.50", "main: cost unknown")
		r.Priced = []string{"main"}
		r.command(ann, "/usage", "Today: $0.50")
	})
}

func TestBudgetCommand(t *testing.T) {
	scenario(t, budget.Meter{Member: store.Limit{Tokens: 100}, Shared: store.Limit{Tokens: 1000}}, func(r rig) {
		r.command(ann, "/budget member off", "Only an owner")
		r.command(ann, "/budget", "You\nToday: ", "Daily limit: 100 tokens")
		for _, bad := range []string{"shared", "shared 0", "shared -1", "shared nan", "shared 1e99", "ann 5k", "shared 5k soon", "shared 5k today now"} {
			r.command(boss, "/budget "+bad, "To change a limit")
		}
		r.command(boss, "/budget test:ann 2k always", "is now: 2000 tokens", "the id may be wrong", "/budget test:ann reset")
		r.fits(budget.Payer{Origin: person("test:ben")}, 101, false)
		r.fits(ann, 1500, false)
		r.command(boss, "/budget Shared 0.5M", "For today")
		r.fits(ann, 1500, true)
		r.command(boss, "/budget", "shared: 500000 tokens today, then 1000 tokens; used: 1500 tokens", "total: no limit", "test:ann: 2000 tokens")
		time.Sleep(24 * time.Hour)
		r.fits(ann, 1500, false)
		r.fits(ann, 500, true)
		if answer := r.command(boss, "/budget test:ann 3k"); strings.Contains(answer, "wrong") {
			r.Error("a known id is called wrong: ", answer)
		}
		r.command(boss, "/budget test:ann reset", "is now: 100 tokens")
		r.fits(ann, 1, false)
	})
}
