// Package recent is an in-memory LRU cache whose entries expire.
package recent

import (
	"slices"
	"sync"
	"time"
)

// Cache is safe for concurrent use. When empty, it holds no memory and no timer.
type Cache[K comparable, V any] struct {
	TTL      time.Duration // after a value's last use
	Capacity int           // for the sum of the sizes; the least recently used value is evicted
	Size     func(V) int   // if it is nil, each value has size 1

	mu      sync.Mutex
	entries []entry[K, V] // the least recently used first
	used    int
}

type entry[K comparable, V any] struct {
	key    K
	value  V
	size   int
	expiry *time.Timer
}

// Get returns a value, and resets its expiry.
func (c *Cache[K, V]) Get(key K) (V, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	e, ok := c.remove(key)
	if ok {
		c.add(key, e.value, e.size)
	}
	return e.value, ok
}

// Put stores a value.
func (c *Cache[K, V]) Put(key K, value V) {
	size := 1
	if c.Size != nil {
		size = c.Size(value)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.remove(key)
	for len(c.entries) > 0 && c.used+size > c.Capacity {
		c.remove(c.entries[0].key)
	}
	c.add(key, value, size)
}

// Drop forgets a value.
func (c *Cache[K, V]) Drop(key K) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.remove(key)
}

func (c *Cache[K, V]) add(key K, value V, size int) {
	c.entries = append(c.entries, entry[K, V]{key, value, size, time.AfterFunc(c.TTL, func() { c.Drop(key) })})
	c.used += size
}

func (c *Cache[K, V]) remove(key K) (removed entry[K, V], ok bool) {
	i := slices.IndexFunc(c.entries, func(e entry[K, V]) bool { return e.key == key })
	if i < 0 {
		return removed, false
	}
	removed = c.entries[i]
	removed.expiry.Stop()
	c.entries = slices.Delete(c.entries, i, i+1)
	c.used -= removed.size
	return removed, true
}
