package control

import (
	"context"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"

	"magpie/internal/feature"
	"magpie/store"
)

// chore names the kind of work that learn does.
const chore = "control"

// learned holds one record, for all scopes.
const learned store.Kind[counts] = "control"

const learnedName = "counts"

// The terms of a return, the discounted sum of rewards. An answer is worth 1.
const (
	horizon       = 3 // steps, for a remedy
	discount      = 0.7
	progressWorth = 0.3
	stepCost      = 0.05
	tokenCost     = 1e-6 // a step's tokens cost at most stepCost
	// worst is below any return of a remedy. It lets a stop, which returns 0, beat steps that lead nowhere.
	worst = -0.25
)

// after queues what a turn's decisions have taught, if it had any.
// A failure that was not the turn's own, such as a provider's, teaches nothing.
func (g *Guard) after(_ context.Context, ending feature.Ending) store.Effects {
	if patienceOf(ending.Entries) == 0 || ending.Failed() && !ending.Stuck {
		return store.Effects{}
	}
	steps, _ := readSteps(ending.Entries)
	return store.Effects{Inbox: []store.Input{feature.Queue(chore, ending.Turn.Origin, lessons(steps, !ending.Failed()))}}
}

// learn adds what after queued to the stored counts.
func (g *Guard) learn(ctx context.Context, _ feature.Ask, input store.Input) (store.Effects, error) {
	taught, err := feature.Subject[[]lesson](input)
	if err != nil {
		return store.Effects{}, err
	}
	c, version, err := learned.Get(ctx, g.Store, "", learnedName)
	if err != nil {
		return store.Effects{}, err
	}
	c.learn(taught)
	return store.Effects{Records: []store.Record{learned.Put("", learnedName, c).If(version)}}, nil
}

func lessons(steps []step, answered bool) (taught []lesson) {
	for i, s := range steps {
		if s.remedy.Patience > 0 {
			taught = append(taught, lesson{patienceArm(s.remedy.Patience), reward(steps[i+1:], mustStopFrom, answered)})
		}
		if s.remedy.Sampled {
			taught = append(taught, lesson{remedyArm(s.remedy.Rule, s.remedy.Action), reward(steps[i+1:], horizon, answered)})
		}
	}
	return taught
}

// reward is the n-step return of the steps after a choice, scaled to [0, 1].
// The turn's outcome stands in for the value of the rest, if those n steps got it moving.
func reward(after []step, n int, answered bool) float64 {
	after = after[:min(n, len(after))]
	sum := indicator(answered && slices.ContainsFunc(after, func(s step) bool { return s.productive }))
	for _, s := range slices.Backward(after) {
		sum = progressWorth*indicator(s.productive) - stepCost - min(stepCost, tokenCost*float64(s.tokens)) + discount*sum
	}
	return min(1, max(0, (sum-worst)/(1-worst)))
}

const (
	// priorWeight is how many observations the prior is worth.
	priorWeight = 4
	// Every decayEvery turns that teach something, the counts are multiplied by decay.
	decay      = 0.99
	decayEvery = 50
)

// counts are what both bandits have learned. Arms are named by this package's constants alone, so they hold nobody's text.
type counts struct {
	Turns int            `json:"turns"`
	Arms  map[string]arm `json:"arms"`
}

// arm is the record of one choice: the sum of its rewards, and the sum of 1 less each.
type arm struct {
	Wins   float64 `json:"wins"`
	Losses float64 `json:"losses"`
}

// lesson is the reward, in [0, 1], of one choice.
type lesson struct {
	Arm    string  `json:"arm"`
	Reward float64 `json:"reward"`
}

func remedyArm(rule, action string) string { return rule + "/" + action }
func patienceArm(steps int) string         { return "patience/" + strconv.Itoa(steps) }

func (c counts) action(r *rand.Rand, rule string, f measures, actions []string) string {
	return best(actions, func(action string) float64 { return c.Arms[remedyArm(rule, action)].sample(r, prior(action, f)) })
}

func (c counts) patience(r *rand.Rand) int {
	return best([]int{leastPatience, 3, mayStopFrom}, func(steps int) float64 { return c.Arms[patienceArm(steps)].sample(r, 0.5) })
}

// learn adds one turn's lessons.
func (c *counts) learn(lessons []lesson) {
	if c.Arms == nil {
		c.Arms = map[string]arm{}
	}
	for _, l := range lessons {
		a := c.Arms[l.Arm]
		c.Arms[l.Arm] = arm{a.Wins + l.Reward, a.Losses + 1 - l.Reward}
	}
	c.Turns++
	if c.Turns%decayEvery == 0 {
		for name, a := range c.Arms {
			c.Arms[name] = arm{a.Wins * decay, a.Losses * decay}
		}
	}
}

// best scores each choice once, and returns the one with the highest score.
func best[T any](choices []T, score func(T) float64) T {
	chosen, top := choices[0], math.Inf(-1)
	for _, choice := range choices {
		if s := score(choice); s > top {
			chosen, top = choice, s
		}
	}
	return chosen
}

// sample draws a mean reward from the arm's posterior, a beta distribution.
func (a arm) sample(r *rand.Rand, prior float64) float64 {
	wins := gamma(r, 1+priorWeight*prior+a.Wins)
	return wins / (wins + gamma(r, 1+priorWeight*(1-prior)+a.Losses))
}

// gamma draws from a gamma distribution by the method of Marsaglia and Tsang, which needs a shape of at least 1.
func gamma(r *rand.Rand, shape float64) float64 {
	d := max(shape, 1) - 1.0/3
	for {
		x := r.NormFloat64()
		v := math.Pow(1+x/math.Sqrt(9*d), 3)
		if v > 0 && math.Log(r.Float64()) < x*x/2+d*(1-v+math.Log(v)) {
			return d * v
		}
	}
}
