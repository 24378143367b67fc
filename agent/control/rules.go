package control

import "slices"

// The rules, by their stored names.
const (
	stepLimit   = "step_limit"
	tokenBudget = "token_budget"
	sameCall    = "same_call"
	pattern     = "pattern"
	nearMisses  = "near_misses"
	emptyChain  = "empty_chain"
	noProgress  = "no_progress"
)

// The actions, by their stored names.
const (
	carryOn   = "continue"
	retry     = "retry"
	redirect  = "redirect"
	compress  = "compress"
	terminate = "terminate"
)

// These count a call's identical results.
const (
	hintAt   = 3
	refuseAt = 5
	stopAt   = 6
)

// These count unproductive steps in a row.
const (
	leastPatience = 2
	asideFrom     = 4
	mayStopFrom   = 5
	mustStopFrom  = 8
)

const (
	// asideFor is how many steps a tool stays aside.
	asideFor = 2
	// compressFrom is how full the window must be before compressing may help.
	compressFrom = 0.6
)

// diagnose names the rule that applies, the most specific first, or gives "".
func diagnose(f measures, patience int) string {
	switch {
	case f.repeats >= hintAt && !f.cycle:
		return sameCall
	case f.repeats < hintAt && f.idle < patience:
		return ""
	case f.cycle:
		return pattern
	case f.blocker.nearMiss:
		return nearMisses
	case f.empties >= patience:
		return emptyChain
	}
	return noProgress
}

// candidates are the actions that a rule allows. The hard limits are here, out of the reach of what is learned.
func candidates(rule string, f measures) []string {
	if f.idle >= mustStopFrom || f.idle >= mayStopFrom && f.repeats >= stopAt {
		return []string{terminate}
	}
	if f.polling {
		return []string{redirect}
	}
	actions := []string{retry, redirect}
	if f.repeats < hintAt {
		actions = append(actions, carryOn)
	}
	if f.saturation >= compressFrom && rule != emptyChain {
		actions = append(actions, compress)
	}
	if f.idle >= mayStopFrom {
		actions = append(actions, terminate)
	}
	return actions
}

// setsAside reports whether a redirect should also block the failing tool, because trying other arguments has not helped for several steps.
func setsAside(rule string, f measures) bool {
	return (rule == nearMisses || rule == emptyChain) && f.idle >= asideFrom && !f.refused
}

// prior guesses an action's reward, before anything is learned.
func prior(action string, f measures) float64 {
	switch action {
	case carryOn: // it was going well, and is still trying different things
		return 0.1 + 0.4*f.trend + 0.2*f.diversity
	case retry: // errors and empty results say what to change, unless they are all the same
		return 0.45 + 0.3*(f.errorRate+f.emptyRate) - 0.3*f.repeated
	case redirect:
		return 0.4 + 0.2*f.repeated + 0.2*(1-f.diversity)
	case compress:
		return 0.6 * min(1, f.saturation)
	}
	return 0.2 * (1 - f.trend)
}

const (
	// span is how many of the last steps the rates are taken over.
	span = 6
	// smoothing is the weight of the newest step in the trend.
	smoothing = 0.3
)

// measures describe a turn after a step. The rules go by the counts, and the bandit's prior by the shares, which lie in [0, 1].
type measures struct {
	idle    int  // unproductive steps in a row, without those that check again
	repeats int  // of the last step's most repeated call
	empties int  // empty results in a row
	cycle   bool // the last steps' calls have come round twice
	polling bool // one of the last two calls looked at a background process, which is reported when it ends anyway

	trend                          float64 // of productive steps, smoothed
	diversity                      float64 // distinct tools per call
	errorRate, emptyRate, repeated float64 // repeated is the share of duplicate results
	saturation                     float64

	// blocker is the last call that ran, and refused is true if a later one did not.
	blocker attempt
	refused bool
}

func measure(steps []step, saturation float64) measures {
	f := measures{trend: 1, saturation: saturation, cycle: cycles(steps)}
	for _, s := range steps {
		f.count(s)
	}
	var attempts []attempt
	for _, s := range steps[max(0, len(steps)-span):] {
		attempts = append(attempts, s.attempts...)
	}
	share := 1 / float64(max(1, len(attempts)))
	for i, a := range attempts {
		f.diversity += share * indicator(!slices.ContainsFunc(attempts[:i], func(b attempt) bool { return a.tool == b.tool }))
		f.errorRate += share * indicator(a.failed)
		f.emptyRate += share * indicator(a.empty)
		f.repeated += share * indicator(a.duplicate)
	}
	f.polling = slices.ContainsFunc(attempts[max(0, len(attempts)-2):], attempt.polls)
	return f
}

// count adds a step to the trend and the counts.
func (f *measures) count(s step) {
	f.trend += smoothing * (indicator(s.productive) - f.trend)
	if s.productive {
		f.idle = 0
	} else if !slices.ContainsFunc(s.attempts, func(a attempt) bool { return a.recheck }) {
		f.idle++
	}
	f.repeats = 0
	for _, a := range s.attempts {
		f.repeats = max(f.repeats, a.repeats)
		if a.productive {
			f.repeats = 1
		}
		f.refused = a.refused
		if a.refused {
			continue
		}
		f.blocker = a
		f.empties++
		if !a.empty {
			f.empties = 0
		}
	}
}

// polls reports whether the call looked at a background process, or would have if it had not been refused.
func (a attempt) polls() bool { return a.tool == "jobs" && (a.refused || !a.failed) }

// cycles reports whether the steps end in a pattern of two to four, not all the same, that has been made twice.
func cycles(steps []step) bool {
	same := func(a, b step) bool {
		return slices.EqualFunc(a.attempts, b.attempts, func(a, b attempt) bool { return a.call == b.call })
	}
	for period, n := 2, len(steps); period <= min(4, n/2); period++ {
		if round := steps[n-period:]; slices.EqualFunc(steps[n-2*period:n-period], round, same) {
			return slices.ContainsFunc(round, func(s step) bool { return !same(s, round[0]) })
		}
	}
	return false
}

func indicator(b bool) float64 {
	if b {
		return 1
	}
	return 0
}
