package control

import (
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"magpie/internal/i18n"
	"magpie/store"
	"magpie/store/bolt/bolttest"
)

func TestLessonsAreStoredOnceEachAndHoldNoText(t *testing.T) {
	g := &Guard{Store: bolttest.Open(t), Seed: 1}
	queued := g.after(t.Context(), begin(g).play(t, upTo(3, same)).ending()).Inbox
	if len(queued) != 1 || queued[0].Run.Kind != chore {
		t.Fatalf("queued %+v", queued)
	}
	for range 2 {
		effects, err := g.learn(t.Context(), nil, queued[0])
		if err = errors.Join(err, g.Store.Apply(t.Context(), effects)); err != nil {
			t.Fatal(err)
		}
		if err := g.Store.Apply(t.Context(), effects); !errors.Is(err, store.ErrConflict) {
			t.Errorf("a stale write gave %v", err)
		}
	}
	c, _, err := learned.Get(t.Context(), g.Store, "", learnedName)
	if err != nil || c.Turns != 2 || len(c.Arms) != 2 {
		t.Fatalf("%+v, %v", c, err)
	}
	for name, a := range c.Arms {
		if !slices.Contains(everyArm, name) || a.Wins < 1.8 {
			t.Errorf("%s: %+v", name, a)
		}
	}
	if _, err := g.learn(t.Context(), nil, store.Input{Text: "{"}); err == nil {
		t.Error("a damaged chore was learned from")
	}
}

func TestAProvidersFailureTeachesNothing(t *testing.T) {
	g := guardWith(1, counts{})
	ending := begin(g).play(t, upTo(3, same)).ending()
	if ending.Failure = i18n.Words("the model cannot be reached"); len(g.after(t.Context(), ending).Inbox) > 0 {
		t.Error("a chore was queued")
	}
}

func TestRewardsFallWithStepsTokensAndFailure(t *testing.T) {
	news, idle, dear := step{productive: true}, step{}, step{productive: true, tokens: 30000}
	order := []float64{
		reward([]step{news}, horizon, true),
		reward([]step{dear}, horizon, true),
		reward([]step{idle, news}, horizon, true),
		reward([]step{idle, idle, news}, horizon, true),
		reward([]step{idle, idle, news}, horizon, false),
		reward(nil, horizon, false),
		reward([]step{idle, idle, idle, news}, horizon, true),
	}
	for i := 1; i < len(order); i++ {
		if order[i] >= order[i-1] || order[i] < 0 || order[i-1] > 1 {
			t.Fatalf("want falling rewards in [0, 1], got %v", order)
		}
	}
}

func TestCountsDecayEveryFiftyTurns(t *testing.T) {
	c := counts{Arms: map[string]arm{"a": {100, 200}}}
	for turn := 1; turn <= 100; turn++ {
		c.learn(nil)
		if want := math.Pow(0.99, float64(turn/50)); math.Abs(c.Arms["a"].Wins-100*want)+math.Abs(c.Arms["a"].Losses-200*want) > 1e-9 {
			t.Fatalf("turn %d: %+v", turn, c.Arms["a"])
		}
	}
}

func TestSamplesFollowTheBetaDistribution(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 1))
	var mean, square float64
	const n = 20000
	for range n {
		x := arm{Wins: 6, Losses: 0}.sample(r, 0.25) // Beta(8, 4)
		mean, square = mean+x/n, square+x*x/n
	}
	if variance := square - mean*mean; math.Abs(mean-2.0/3) > 0.005 || math.Abs(variance-32.0/(144*13)) > 0.001 {
		t.Errorf("mean %v, variance %v", mean, variance)
	}
}

func TestPatienceIsLearned(t *testing.T) {
	// This model finds its way after four misses, unless a hint throws it off.
	g, patient := guardWith(1, counts{}), 0
	for n := range 300 {
		u := begin(g)
		u.play(t, func(i int) []move {
			if i < 5 || slices.ContainsFunc(u.entries, func(e store.Entry) bool { return e.Notes != "" }) {
				return missing(i)
			}
			return nil
		})
		if u.teach(t); n >= 200 && patienceOf(u.entries) == 5 {
			patient++
		}
	}
	if patient < 80 {
		t.Errorf("%d of the last 100 turns were patient", patient)
	}
}

func (u *turn) teach(t *testing.T) {
	for _, input := range u.after(t.Context(), u.ending()).Inbox {
		effects, err := u.learn(t.Context(), nil, input)
		if err != nil {
			t.Fatal(err)
		}
		u.Store.(*fakeStore).keep(effects.Records[0])
	}
}
