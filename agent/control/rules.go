package control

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

// These count fruitless steps in a row.
const (
	leastPatience = 2
	asideFrom     = 4
	mayStopFrom   = 5
	mustStopFrom  = 8
)

const (
	// asideFor is how many steps a tool stays aside.
	asideFor = 2
	// crowded is the saturation from which compressing may help.
	crowded = 0.6
)

// diagnose names the rule that applies, the most specific first, or gives "".
func diagnose(f features, patience int) string {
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
func candidates(rule string, f features) []string {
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
	if f.saturation >= crowded && rule != emptyChain {
		actions = append(actions, compress)
	}
	if f.idle >= mayStopFrom {
		actions = append(actions, terminate)
	}
	return actions
}

// setsAside reports whether a redirect takes the blocker's tool away: other arguments have not helped, for some time.
func setsAside(rule string, f features) bool {
	return (rule == nearMisses || rule == emptyChain) && f.idle >= asideFrom && !f.refused
}

// prior guesses an action's reward, before anything is learned.
func prior(action string, f features) float64 {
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
