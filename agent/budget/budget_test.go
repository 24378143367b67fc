package budget

import (
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"magpie/agent/model"
	"magpie/agent/tools"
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
		if got := (&Meter{Zone: location}).resets(now).UTC().Format(time.RFC3339); got != c[1] {
			t.Errorf("%s: got %s, want %s", zone, got, c[1])
		}
	}
}

func TestLimitsAndUsage(t *testing.T) { synctest.Test(t, limitsAndUsage) } // so that no day ends meanwhile

func limitsAndUsage(t *testing.T) {
	m := &Meter{Store: bolttest.Open(t), Zone: time.UTC, Member: store.Limit{Tokens: 100}, Daemon: store.Limit{Micros: 2_000_000}}
	ann, boss := person("test:ann"), person("test:boss")
	spend := func(payer Payer, cost store.Spend) (refusal *Exceeded) {
		price := model.Price{Input: float64(cost.Micros) / float64(cost.Input)}
		charge, _, err := m.Reserve(t.Context(), payer, Request{"main", price, int(cost.Input)})
		charge.Spend = cost
		if errors.As(err, &refusal) {
			return refusal
		}
		job := store.Job{ID: "j1", Version: store.AnyVersion, Origin: ann, Text: "the digest", Next: time.Now().Add(time.Hour)}
		if err := errors.Join(err, m.Store.Apply(t.Context(), store.Effects{Charges: []store.Charge{charge}, Jobs: []store.Job{job}})); err != nil {
			t.Fatal(err)
		}
		return nil
	}
	if spend(Payer{Origin: ann, Job: "j1"}, store.Spend{Requests: 1, Input: 90, Cached: 40, Micros: 1200}) != nil ||
		spend(Payer{Origin: boss, Owner: true}, store.Spend{Requests: 1, Input: 5000, Micros: 1_500_000}) != nil {
		t.Fatal("refused within the limits")
	}
	if refusal := spend(Payer{Origin: ann}, store.Spend{Input: 11}); refusal == nil || refusal.Daemon {
		t.Errorf("a member past their limit: %+v", refusal)
	}
	if refusal := spend(Payer{Origin: boss, Owner: true}, store.Spend{Input: 1, Micros: 500_000}); refusal == nil || !refusal.Daemon {
		t.Errorf("an owner past the daemon's limit: %+v", refusal)
	}

	inGroup := boss
	inGroup.Address.Group = true
	for _, c := range []struct {
		call        tools.Call
		args, lacks string
		want        []string
	}{
		{tools.Call{Origin: ann}, "", "5000", []string{"Today: $0.0012 · 90 tokens (90 in, 40 of them cached", "Daily limit: 100 tokens", "j1 the digest: $"}},
		{tools.Call{Origin: ann}, "all", "5000", []string{"only to an owner"}},
		{tools.Call{Origin: inGroup, Owner: true}, "all", "test:ann", []string{"only to an owner"}},
		{tools.Call{Origin: boss, Owner: true}, "all", "person/", []string{"People today\ntest:boss: $1.50", "\ntest:ann: ", "Daily limit: $2.00", "main: $1.50 · 5090"}},
	} {
		if err := m.usage(t.Context(), &c.call, c.args); err != nil {
			t.Fatal(err)
		}
		for _, want := range c.want {
			if got := c.call.Outbox[0].Text; !strings.Contains(got, want) || strings.Contains(got, c.lacks) {
				t.Errorf("want %q and not %q in:\n%s", want, c.lacks, got)
			}
		}
	}
}

func TestRepliesGetWhatIsLeftAndHoldAnAllowance(t *testing.T) {
	const refused = -1
	for name, c := range map[string]struct {
		limit store.Limit
		want  []int // the longest reply of each of several requests that run side by side
	}{
		"no limit":       {store.Limit{}, []int{0, 0}},
		"tokens":         {store.Limit{Tokens: 7500}, []int{6500, 6500, minReply, refused}},
		"money":          {store.Limit{Micros: 17_000}, []int{3000, minReply, minReply, refused}},
		"only a prompt":  {store.Limit{Tokens: 1000}, []int{minReply, refused}},
		"not even that":  {store.Limit{Tokens: 999}, []int{refused}},
		"the lesser one": {store.Limit{Tokens: 2000, Micros: 17_000}, []int{1000, refused}},
	} {
		m := &Meter{Store: bolttest.Open(t), Zone: time.UTC, Member: c.limit}
		for i, want := range c.want {
			charge, got, err := m.Reserve(t.Context(), Payer{Origin: person("test:ann")}, Request{"main", model.Price{Input: 2, Output: 5}, 1000})
			if _, exceeded := errors.AsType[*Exceeded](err); exceeded {
				got = refused
			}
			if got != want || charge.Tokens() != 1000 {
				t.Errorf("%s, request %d: %d tokens and the charge %+v, want %d (%v)", name, i+1, got, charge.Spend, want, err)
			}
		}
	}
}
