package console

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"time"

	"magpie/channels"
	"magpie/store"
)

const (
	probes = store.Kind[time.Time]("console.probe")
	// probeEvery keeps the open /healthz from costing more than one write in that time.
	probeEvery = 5 * time.Second
)

// probe is the latest attempt to write to the store.
type probe struct {
	mu  sync.Mutex
	at  time.Time
	err error
}

func (p *probe) try(ctx context.Context, s store.Store) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if time.Since(p.at) >= probeEvery {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), probeEvery)
		defer cancel()
		p.err = s.Apply(ctx, store.Effects{Records: []store.Record{probes.Put("", "", time.Now())}})
		p.at = time.Now()
	}
	return p.err
}

// health leaves the models out: asking one costs money, and neither a restart nor another daemon mends a provider.
func (c *Console) health(w http.ResponseWriter, r *http.Request) {
	down := 0
	for _, channel := range c.Router.Channels.Health() {
		if channel.State == channels.Down && slices.Contains(c.Platforms, channel.Name) {
			down++
		}
	}
	switch {
	case c.probe.try(r.Context(), c.Store) != nil:
		http.Error(w, "the store cannot be written", http.StatusServiceUnavailable)
	case down > 0 && down == len(c.Platforms):
		http.Error(w, "every channel is down", http.StatusServiceUnavailable)
	default:
		fmt.Fprintln(w, "ok")
	}
}
