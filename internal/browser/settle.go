package browser

import (
	"context"
	"maps"
	"time"

	"github.com/chromedp/cdproto/network"

	"magpie/store"
)

const (
	// A page has settled when it has loaded and its requests have rested for quietTime.
	quietTime = 200 * time.Millisecond
	// Many pages never rest or never finish loading, and are read as they are.
	busyTime = 3 * time.Second
	loadTime = 15 * time.Second
	pollTime = 40 * time.Millisecond
)

// settle waits for what an action has set off, and follows it into another page or tab.
func (b *Browser) settle(ctx context.Context) error {
	start := time.Now()
	loaded := start
	for {
		if !store.Sleep(ctx, pollTime) {
			return ctx.Err()
		}
		top, err := b.current()
		if err != nil {
			return err
		}
		// This fails between two documents. Its answer comes after the events that the action caused.
		complete, _ := call[bool](ctx, top, "complete")
		loading, replaced, active := top.tab.state()
		switch {
		case replaced:
			start, loaded = time.Now(), time.Now()
		case loading || !complete:
			loaded = time.Now()
			if time.Since(start) > loadTime {
				b.mu.Lock()
				defer b.mu.Unlock()
				b.note("The page is still loading.")
				return nil
			}
		case time.Since(loaded) > busyTime, time.Since(loaded) > quietTime && time.Since(active) > quietTime:
			return ctx.Err()
		}
	}
}

// state says whether the tab is loading, whether another is taking its place, and when it last used the network.
func (t *tab) state() (loading, replaced bool, active time.Time) {
	b := t.browser
	b.mu.Lock()
	defer b.mu.Unlock()
	// An old request is a stream, or has ended in another process.
	maps.DeleteFunc(t.requests, func(_ network.RequestID, start time.Time) bool { return time.Since(start) > busyTime })
	active = t.active
	if len(t.requests) > 0 {
		active = time.Now()
	}
	return t.loading, b.opening > 0 || len(b.tabs) == 0 || b.tabs[len(b.tabs)-1] != t, active
}
