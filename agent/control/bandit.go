package control

import (
	"math"
	"math/rand/v2"
	"strconv"
)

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

// arm sums an arm's rewards, and what they fell short of 1.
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

func (c counts) action(r *rand.Rand, rule string, f features, actions []string) string {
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
