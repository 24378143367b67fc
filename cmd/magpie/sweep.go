package main

import (
	"context"
	"errors"
	"time"

	"magpie/store"
)

// sweep tidies the data folder soon after the start, and then daily.
func (d *daemon) sweep(ctx context.Context) {
	d.store.Lead(ctx, "sweep", func(ctx context.Context) {
		for wait := 10 * time.Minute; store.Sleep(ctx, wait); wait = 24 * time.Hour {
			if err := errors.Join(d.current.Load().agent.Workspaces.Sweep(), d.hub.Sweep()); err != nil {
				d.log.Warn("the data folder cannot be tidied", "error", err)
			}
		}
	})
}
