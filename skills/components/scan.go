package components

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/time/rate"

	"magpie/internal/backoff"
	"magpie/internal/safefs"
	"magpie/internal/share"
	"magpie/internal/supervise"
	"magpie/store"
)

// watcherKey identifies a running watcher. A change to the component's folder starts a new one.
type watcherKey struct{ subscription, hash string }

// Run notices changes to the folders, and runs the watchers of one channel's chats, or of all if that is empty.
// It returns once ctx has ended and every program has stopped. Of several daemons, one at a time does that.
func (r *Registry) Run(ctx context.Context, channel string) {
	if channel != "" && r.Shared {
		return // or it might take the lead from a daemon that runs all channels
	}
	r.Store.Lead(ctx, "watchers", func(ctx context.Context) { r.lead(ctx, channel) })
}

func (r *Registry) lead(ctx context.Context, channel string) {
	var watchers supervise.Group[watcherKey]
	defer watchers.Wait()
	hourly := rate.Sometimes{Interval: time.Hour}
	for first := true; ctx.Err() == nil; first = false {
		list, err := r.all(ctx)
		if err == nil {
			stopped := r.reconcile(ctx, &watchers, list, channel)
			err = r.announceChanges(ctx, list)
			if first || stopped || slices.ContainsFunc(list, func(c component) bool { return c.Removed }) {
				err = errors.Join(err, r.sweep(ctx))
			}
		}
		if err != nil && ctx.Err() == nil && !errors.Is(err, store.ErrConflict) {
			hourly.Do(func() {
				r.Log.Error("the components cannot be kept up to date, which will be tried again", "error", err)
			})
		}
		backoff.Sleep(ctx, r.delays.scan)
	}
}

// reconcile starts and stops watchers to match the list, and reports whether it stopped any.
func (r *Registry) reconcile(ctx context.Context, watchers *supervise.Group[watcherKey], list []component, channel string) (stopped bool) {
	wanted := map[watcherKey]*watcher{}
	for c, v := range r.running(list) {
		for _, s := range c.Subscriptions {
			if v.Watch != nil && (channel == "" || channel == s.Origin.Address.Channel) {
				wanted[watcherKey{s.ID, v.hash}] = &watcher{Registry: r, component: c, version: v, subscription: s}
			}
		}
	}
	for _, key := range watchers.Keys() {
		if wanted[key] != nil {
			continue
		}
		if done, ok := watchers.Stop(key, nil); ok {
			<-done // its successor must have the state to itself
		}
		stopped = true
	}
	for key, w := range wanted {
		watchers.Go(share.For(ctx, share.Who{Person: string(w.subscription.Origin.Person)}), key, w.work) // unless it is running
	}
	return stopped
}

// folders lists the names in Dir that a component may have.
func (r *Registry) folders() []string {
	return slices.DeleteFunc(names(r.Dir), func(name string) bool { return !isName(name) })
}

// names lists a folder, of which there may be none yet.
func names(dir string) (found []string) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		found = append(found, entry.Name())
	}
	return found
}

// unrecorded returns a blank record for each folder that the list lacks.
func (r *Registry) unrecorded(list []component) (blank []component) {
	for _, name := range r.folders() {
		if !slices.ContainsFunc(list, func(c component) bool { return c.Name == name }) {
			blank = append(blank, component{Name: name})
		}
	}
	return blank
}

// shouldAnnounce reports whether a version is a folder's first, the first change from the trusted one, or the trusted one again.
// Further edits are not announced, so that an operator at work does not flood the owners.
func (c component) shouldAnnounce(v version) bool {
	if c.Removed || v.err != nil || v.hash == c.Known {
		return false
	}
	return c.Known == "" || c.Known == c.Trusted || v.hash == c.Trusted
}

// announceChanges shows the owners what the operator has added or changed.
func (r *Registry) announceChanges(ctx context.Context, list []component) (err error) {
	for _, c := range append(list, r.unrecorded(list)...) {
		if (c.Known == "" || c.Trusted != "") && c.shouldAnnounce(r.currentVersion(c.Name)) {
			err = errors.Join(err, r.announce(ctx, c.Name))
		}
	}
	return err
}

func (r *Registry) announce(ctx context.Context, name string) error {
	r.changing.Lock()
	defer r.changing.Unlock()
	c, err := r.load(ctx, name)
	files, v := r.read(name)
	if err != nil || !c.shouldAnnounce(v) {
		return err
	}
	c.Known = v.hash
	if c.ID == "" {
		c.ID = newID()
	}
	var effects store.Effects
	if v.hash != c.Trusted && !c.Disabled {
		owners, err := r.Owners(ctx)
		if err != nil {
			return err
		}
		effects = r.requestTrust(c, files, v, owners...)
	}
	effects.Records = append(effects.Records, c.save())
	return r.Store.Apply(ctx, effects)
}

// sweep deletes the components that were removed, and the state of subscriptions and trials that have ended.
func (r *Registry) sweep(ctx context.Context) error {
	r.changing.Lock()
	defer r.changing.Unlock()
	for _, entry := range names(r.StateDir) {
		name, id, ours := strings.Cut(entry, ".")
		c, err := r.load(ctx, name)
		if err == nil && ours && (c.ID != id || c.Removed) {
			err = safefs.RemoveAll(filepath.Join(r.StateDir, entry))
		}
		if err != nil {
			return err
		}
	}
	list, err := r.all(ctx)
	for _, c := range list {
		err = errors.Join(err, r.sweepOne(ctx, c))
	}
	return err
}

func (r *Registry) sweepOne(ctx context.Context, listed component) error {
	// The record is read after the folder, since state is made only after its subscription is stored.
	name := listed.Name
	states := names(r.home(listed, "subscriptions"))
	c, err := r.load(ctx, name)
	if err != nil {
		return err
	}
	if c.Removed {
		r.versions.Delete(name)
		if err := safefs.RemoveAll(filepath.Join(r.Dir, name)); err != nil {
			return err
		}
		return r.Store.Apply(ctx, store.Effects{Records: []store.Record{components.Delete("", name).If(c.revision)}})
	}
	for _, trial := range names(r.home(c, "trials")) {
		// A kill leaves the state of a trial, and none lasts a day.
		if info, _ := os.Stat(r.home(c, "trials", trial)); info != nil && time.Since(info.ModTime()) > 24*time.Hour {
			err = errors.Join(err, safefs.RemoveAll(r.home(c, "trials", trial)))
		}
	}
	for _, state := range states {
		if !c.has(strings.TrimSuffix(state, undoSuffix)) {
			err = errors.Join(err, safefs.RemoveAll(r.home(c, "subscriptions", state)))
		}
	}
	return err
}
