package channels

import (
	"cmp"
	"slices"
	"time"
)

// The states of a connection.
const (
	Connecting = "connecting"
	Up         = "up"
	Down       = "down"
	Standby    = "standby" // another daemon has the connection, or none is running
)

// Health is the state of a channel's connection.
type Health struct {
	Name  string    `json:"name"`
	State string    `json:"state"`
	Since time.Time `json:"since,omitzero"`
	Cause string    `json:"cause,omitempty"` // of being down
}

// Health describes the channels that are on, by name.
func (h *Hub) Health() (all []Health) {
	for _, found := range h.channels.Range {
		c := found.(*channel)
		all = append(all, *cmp.Or(c.health.Load(), &Health{Name: c.name, State: Standby}))
	}
	slices.SortFunc(all, func(a, b Health) int { return cmp.Compare(a.Name, b.Name) })
	return all
}

func (c *channel) report(state, cause string) {
	health := &Health{Name: c.name, State: state, Since: time.Now(), Cause: cause}
	if last := c.health.Load(); last != nil && last.State == state {
		health.Since = last.Since
	}
	c.health.Store(health)
}
