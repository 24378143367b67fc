package backoff

import (
	"testing"
	"time"
)

func TestDelayDoublesUpToMax(t *testing.T) {
	policy := Policy{First: time.Second, Max: time.Minute}
	for failures, seconds := range map[int]int{0: 0, 1: 1, 2: 2, 6: 32, 7: 60, 64: 60, 1 << 30: 60} {
		if got := policy.Delay(failures); got != time.Duration(seconds)*time.Second {
			t.Errorf("after %d failures: %v, want %d s", failures, got, seconds)
		}
	}
}

func TestJitterOnlyShortens(t *testing.T) {
	policy, seen := Policy{First: time.Second, Max: time.Minute, Jitter: 0.25}, map[time.Duration]bool{}
	for range 100 {
		wait := policy.Delay(10)
		if wait < 45*time.Second || wait > time.Minute {
			t.Fatalf("the wait is %v", wait)
		}
		seen[wait] = true
	}
	if len(seen) == 1 {
		t.Error("every wait is the same")
	}
}
