package document

import (
	"crypto/sha256"
	"slices"
	"sync"
	"time"
)

const (
	keptResults = 4
	keptFor     = 2 * time.Minute // after a result's last use
)

// digest identifies a request together with its file's content.
type digest [sha256.Size]byte

// recent spares a parse for each further page of a long text. Only someone who holds the same bytes can get at a result.
var recent cache

// cache keeps a few results briefly. When empty, it holds no memory and no timer.
type cache struct {
	mu      sync.Mutex
	entries []*entry // the least recently used first
}

type entry struct {
	key    digest
	doc    Document
	expiry *time.Timer
}

func (c *cache) get(key digest) (Document, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	e := c.remove(key)
	if e == nil {
		return Document{}, false
	}
	c.add(key, e.doc)
	return e.doc, true
}

func (c *cache) put(key digest, doc Document) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.remove(key) == nil && len(c.entries) == keptResults {
		c.remove(c.entries[0].key)
	}
	c.add(key, doc)
}

func (c *cache) add(key digest, doc Document) {
	c.entries = append(c.entries, &entry{key, doc, time.AfterFunc(keptFor, func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.remove(key)
	})})
}

func (c *cache) remove(key digest) *entry {
	i := slices.IndexFunc(c.entries, func(e *entry) bool { return e.key == key })
	if i < 0 {
		return nil
	}
	e := c.entries[i]
	e.expiry.Stop()
	c.entries = slices.Delete(c.entries, i, i+1)
	return e
}
