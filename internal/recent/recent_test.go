package recent

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestTheLeastUsedValueGoesAndThenAll(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := Cache[byte, int]{TTL: time.Minute, Capacity: 10, Size: func(size int) int { return size }}
		sizes := []int{3, 3, 3, 4}
		has := func(key byte) bool { size, ok := c.Get(key); return ok && size == sizes[key] }
		for key := range byte(4) {
			c.Put(key, 3)
			has(0)
		}
		c.Put(3, 4) // in the place of its earlier self
		if has(1) || !has(2) || !has(3) {
			t.Error("the wrong value was dropped")
		}
		for range 3 {
			time.Sleep(c.TTL - time.Second)
			if !has(0) {
				t.Error("a value in use expired")
			}
		}
		if has(2) {
			t.Error("a value that nobody used is still there")
		}
		time.Sleep(c.TTL)
		synctest.Wait()
		if len(c.entries) > 0 || c.used != 0 {
			t.Errorf("%d values of size %d are left", len(c.entries), c.used)
		}
	})
}
