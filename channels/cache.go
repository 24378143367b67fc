package channels

import (
	"sync"
	"time"
)

// MaxCached is how many entries fill a Cache.
const MaxCached = 4096

// Cache holds what an adapter knows of ids. It starts over when full, since no entry is vital.
type Cache[T any] struct {
	mu      sync.Mutex
	known   map[string]T
	emptied time.Time
}

// Empty makes it start over.
func (c *Cache[T]) Empty() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.known, c.emptied = nil, time.Now()
}

// Emptied is when it last started over.
func (c *Cache[T]) Emptied() time.Time {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.emptied
}

// Get returns a key's value, if it has one.
func (c *Cache[T]) Get(key string) (T, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	value, ok := c.known[key]
	return value, ok
}

// Put sets a key's value.
func (c *Cache[T]) Put(key string, value T) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.known) >= MaxCached {
		c.known, c.emptied = nil, time.Now()
	}
	if c.known == nil {
		c.known = map[string]T{}
	}
	c.known[key] = value
}

// Delete forgets a key.
func (c *Cache[T]) Delete(key string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.known, key)
}
