package control

import "slices"

const (
	// span is how many of the last steps the rates are taken over.
	span = 6
	// smoothing is the weight of the newest step in the trend.
	smoothing = 0.3
)

// features describe a turn after a step. The rules go by the counts, and the bandit's prior by the shares, which lie in [0, 1].
type features struct {
	idle    int  // fruitless steps in a row, without those that check again
	repeats int  // of the last step's most repeated call
	empties int  // empty results in a row
	cycle   bool // the last steps' calls have come round twice
	polling bool // one of the last two calls looked at a background job, which is reported when it ends anyway

	trend                          float64 // of fruitful steps, smoothed
	diversity                      float64 // distinct tools per call
	errorRate, emptyRate, repeated float64 // repeated is of outputs
	saturation                     float64

	// blocker is the last call that ran, and refused is true if a later one did not.
	blocker attempt
	refused bool
}

func measure(steps []step, saturation float64) features {
	f := features{trend: 1, saturation: saturation, cycle: cycles(steps)}
	for _, s := range steps {
		f.count(s)
	}
	var attempts []attempt
	for _, s := range steps[max(0, len(steps)-span):] {
		attempts = append(attempts, s.attempts...)
	}
	share := 1 / float64(max(1, len(attempts)))
	for i, a := range attempts {
		f.diversity += share * number(!slices.ContainsFunc(attempts[:i], func(b attempt) bool { return a.tool == b.tool }))
		f.errorRate += share * number(a.failed)
		f.emptyRate += share * number(a.empty)
		f.repeated += share * number(a.echo)
	}
	f.polling = slices.ContainsFunc(attempts[max(0, len(attempts)-2):], attempt.polls)
	return f
}

// count brings the trend and the counts up to one more step.
func (f *features) count(s step) {
	f.trend += smoothing * (number(s.fruitful) - f.trend)
	if s.fruitful {
		f.idle = 0
	} else if !slices.ContainsFunc(s.attempts, func(a attempt) bool { return a.recheck }) {
		f.idle++
	}
	f.repeats = 0
	for _, a := range s.attempts {
		f.repeats = max(f.repeats, a.repeats)
		if a.fruitful {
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

// polls reports whether the call looked at a background job, or would have if it had not been refused.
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

func number(b bool) float64 {
	if b {
		return 1
	}
	return 0
}
