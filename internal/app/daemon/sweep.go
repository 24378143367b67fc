package daemon

import (
	"cmp"
	"context"
	"errors"
	"time"

	"magpie/internal/app/backup"
	"magpie/internal/backoff"
	"magpie/store"
	"magpie/store/bolt"
)

// sweep applies the retention rules soon after the start, and then daily. Records expire in the store by themselves.
func (d *Daemon) sweep(ctx context.Context) {
	d.store.Lead(ctx, "sweep", func(ctx context.Context) {
		for wait := 10 * time.Minute; backoff.Sleep(ctx, wait); wait = 24 * time.Hour {
			w := d.current.Load()
			err := errors.Join(w.agent.Workspaces.Sweep(), d.hub.Sweep(), pruneHistory(ctx, d.store, w.cfg.Retention.HistoryDays))
			if err != nil && ctx.Err() == nil {
				d.log.Warn("old data cannot be deleted", "error", err)
			}
		}
	})
}

// upkeep works a minute after the start, and then hourly: it takes the day's
// snapshot of the store, and deletes the files of undelivered messages that were deleted.
func (d *Daemon) upkeep(ctx context.Context) {
	told := false
	for wait := time.Minute; d.only == "" && backoff.Sleep(ctx, wait); wait = time.Hour {
		if err := d.hub.SweepUndelivered(ctx); err != nil && ctx.Err() == nil {
			d.log.Warn("old data cannot be deleted", "error", err)
		}
		db, ok := d.store.(*bolt.DB)
		if !ok {
			continue
		}
		switch err := backup.TakeSnapshot(d.current.Load().cfg.DataDir, db); {
		case errors.Is(err, bolt.ErrDamaged):
			d.log.Error("the store is damaged, and its earlier snapshots are kept", "error", err)
			told = told || d.reportDamage(ctx) == nil
		case err != nil:
			d.log.Warn("today's snapshot of the store cannot be taken", "error", err)
		}
	}
}

// reportDamage tells the owners, if the store still lets it.
func (d *Daemon) reportDamage(ctx context.Context) error {
	owners, err := d.Owners(ctx)
	if err != nil {
		return err
	}
	var effects store.Effects
	for _, owner := range owners {
		effects.Outbox = append(effects.Outbox, owner.Say("My store is damaged. Stop me and run `magpie store rollback` to go back to its last daily snapshot."))
	}
	return d.store.Apply(ctx, effects)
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
