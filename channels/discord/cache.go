package discord

import (
	"sync"
	"time"
)

const maxCached = 4096

// cache holds what is known of ids. It starts over when full, since no entry is vital.
type cache[T any] struct {
	mu      sync.Mutex
	known   map[string]T
	emptied time.Time // when it last started over
}

func (c *cache[T]) lastEmptied() time.Time {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.emptied
}

func (c *cache[T]) get(key string) (T, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	value, ok := c.known[key]
	return value, ok
}

func (c *cache[T]) put(key string, value T) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.known) >= maxCached {
		c.known, c.emptied = nil, time.Now()
	}
	if c.known == nil {
		c.known = map[string]T{}
	}
	c.known[key] = value
}
