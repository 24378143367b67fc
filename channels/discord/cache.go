package discord

import "sync"

const maxCached = 4096

// cache maps ids to ids. It starts over when full, since no entry is vital.
type cache struct {
	mu  sync.Mutex
	ids map[string]string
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
	if c.ids == nil || len(c.ids) >= maxCached {
		c.ids = map[string]string{}
	}
	c.ids[key] = id
}
