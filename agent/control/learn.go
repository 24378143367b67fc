package control

import (
	"context"
	"slices"

	"magpie/agent/hook"
	"magpie/store"
)

// Chore is the name under which Learn must be registered.
const Chore = "control"

// learned holds one record, for all scopes.
const learned store.Kind[counts] = "control"

const learnedName = "counts"

// The terms of a return. An answer is worth 1.
const (
	horizon   = 3 // steps, for a remedy
	discount  = 0.7
	newsWorth = 0.3
	stepCost  = 0.05
	tokenCost = 1e-6 // a step's tokens cost at most stepCost
	// worst is below any return of a remedy. It lets a stop, which returns 0, beat steps that lead nowhere.
	worst = -0.25
)

// After is a hook.After. It queues what a turn's decisions have taught, if it had any.
// A failure that was not the turn's own, such as a provider's, teaches nothing.
func (g *Guard) After(_ context.Context, ending hook.Ending) store.Effects {
	if patienceOf(ending.Entries) == 0 || ending.Failure != "" && !ending.Stuck {
		return store.Effects{}
	}
	taught := lessons(follow(ending.Entries).steps, ending.Failure == "")
	return store.Effects{Inbox: []store.Input{hook.Queue(Chore, ending.Turn.Origin, taught)}}
}

// Learn is a hook.Chore. It adds what After queued to the stored counts.
func (g *Guard) Learn(ctx context.Context, _ hook.Ask, input store.Input) (store.Effects, error) {
	taught, err := hook.Subject[[]lesson](input)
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
	sum := number(answered && slices.ContainsFunc(after, func(s step) bool { return s.fruitful }))
	for _, s := range slices.Backward(after) {
		sum = newsWorth*number(s.fruitful) - stepCost - min(stepCost, tokenCost*float64(s.tokens)) + discount*sum
	}
	return min(1, max(0, (sum-worst)/(1-worst)))
}
