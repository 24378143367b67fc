package discord

import (
	"sync"
	"time"
)

const maxCached = 4096

// cache maps ids to ids. It starts over when full, since no entry is vital.
type cache struct {
	mu      sync.Mutex
	ids     map[string]string
	emptied time.Time // when it last started over
}

func (c *cache) lastEmptied() time.Time {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.emptied
}

func (c *cache) get(key string) (string, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	id, ok := c.ids[key]
	return id, ok
}

func (c *cache) put(key, id string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.ids) >= maxCached {
		c.ids, c.emptied = nil, time.Now()
	}
	if c.ids == nil {
		c.ids = map[string]string{}
	}
	c.ids[key] = id
}
