// Package recent keeps a few large values for a short while, so that the pages of a long text cost one parse or request.
package recent

import (
	"crypto/sha256"
	"slices"
	"sync"
	"time"
)

// Key is the hash of all that a value depends on, so only someone who knows all that can get at it.
type Key [sha256.Size]byte

// Cache is safe for concurrent use. When empty, it holds no memory and no timer.
type Cache[V any] struct {
	Life time.Duration // after a value's last use
	Room int           // for the sum of the sizes; the least recently used value gives way

	mu      sync.Mutex
	entries []entry[V] // the least recently used first
	used    int
}

type entry[V any] struct {
	key    Key
	value  V
	size   int
	expiry *time.Timer
}

// Get returns a value, and starts its life anew.
func (c *Cache[V]) Get(key Key) (V, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	e, ok := c.remove(key)
	if ok {
		c.add(key, e.value, e.size)
	}
	return e.value, ok
}

// Put keeps a value, whose size is in the units of Room.
func (c *Cache[V]) Put(key Key, value V, size int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.remove(key)
	for len(c.entries) > 0 && c.used+size > c.Room {
		c.remove(c.entries[0].key)
	}
	c.add(key, value, size)
}

// Drop forgets a value.
func (c *Cache[V]) Drop(key Key) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.remove(key)
}

func (c *Cache[V]) add(key Key, value V, size int) {
	c.entries = append(c.entries, entry[V]{key, value, size, time.AfterFunc(c.Life, func() { c.Drop(key) })})
	c.used += size
}

func (c *Cache[V]) remove(key Key) (removed entry[V], ok bool) {
	i := slices.IndexFunc(c.entries, func(e entry[V]) bool { return e.key == key })
	if i < 0 {
		return removed, false
	}
	removed = c.entries[i]
	removed.expiry.Stop()
	c.entries = slices.Delete(c.entries, i, i+1)
	c.used -= removed.size
	return removed, true
}
