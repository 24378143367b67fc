package main

import (
	"cmp"
	"context"
	"errors"
	"time"

	"magpie/store"
)

// sweep applies the retention rules soon after the start, and then daily. Records expire in the store by themselves.
func (d *daemon) sweep(ctx context.Context) {
	d.store.Lead(ctx, "sweep", func(ctx context.Context) {
		for wait := 10 * time.Minute; store.Sleep(ctx, wait); wait = 24 * time.Hour {
			w := d.current.Load()
			err := errors.Join(w.agent.Workspaces.Sweep(), d.hub.Sweep(), pruneHistory(ctx, d.store, w.cfg.Retention.HistoryDays))
			if err != nil && ctx.Err() == nil {
				d.log.Warn("old data cannot be deleted", "error", err)
			}
		}
	})
}

// pruneHistory goes on past a session that fails, and returns the last failure.
func pruneHistory(ctx context.Context, s store.Store, days int) (failed error) {
	if days == 0 {
		return nil
	}
	before := time.Now().AddDate(0, 0, -min(days, 100*365)) // a larger number could wrap around
	for after := store.SessionID(""); ctx.Err() == nil; {
		ids, err := s.Sessions(ctx, "", after, 500)
		if err != nil || len(ids) == 0 {
			return errors.Join(failed, err)
		}
		for _, id := range ids {
			failed = cmp.Or(s.Prune(ctx, id, before), failed)
		}
		after = ids[len(ids)-1]
	}
	return ctx.Err()
}
