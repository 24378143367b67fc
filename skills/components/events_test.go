package components

import (
	"fmt"
	"strings"
	"testing"
)

func TestAFloodKeepsTheNewestAndCountsTheRest(t *testing.T) {
	var p progress
	for i := range 5000 {
		p.add([]string{fmt.Sprint("event ", i)})
	}
	size := len(strings.Join(p.Waiting, "\n"))
	if size > maxWaiting || size < maxWaiting-20 || p.Dropped+len(p.Waiting) != 5000 || p.Waiting[0] != fmt.Sprint("event ", p.Dropped) {
		t.Errorf("%d bytes wait, from %q, and %d events are dropped", size, p.Waiting[0], p.Dropped)
	}
}
