// Package backoff says how long to wait before trying again, and waits.
package backoff

import (
	"context"
	"math"
	"math/rand/v2"
	"time"
)

// Policy is a wait that doubles with each failure, from First up to Max.
type Policy struct {
	First, Max time.Duration
	// Jitter is the largest share of a wait, from 0 to 1, that is taken off at random,
	// so that callers who failed together do not retry together.
	Jitter float64
}

// Delay returns the wait after a number of failures in a row. After none it is zero.
func (p Policy) Delay(failures int) time.Duration {
	if failures <= 0 {
		return 0
	}
	wait := min(math.Ldexp(float64(p.First), failures-1), float64(p.Max))
	return time.Duration(wait * (1 - p.Jitter*rand.Float64()))
}

// Sleep waits for a time, and reports false if ctx ended first.
func Sleep(ctx context.Context, d time.Duration) bool {
	if d <= 0 {
		return ctx.Err() == nil
	}
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}
