package components

import (
	"context"
	"errors"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"magpie/internal/feature"
	"magpie/internal/i18n"
	"magpie/store"
	"magpie/store/bolt"
)

// queue gives each subscription to a component a task, and returns their watchers.
func (r *rig) queue(name string) (watchers []*watcher, tasks []store.Input) {
	c, err := r.load(r.t.Context(), name)
	r.must(err)
	for _, s := range c.Subscriptions {
		w := &watcher{Registry: r.Registry, component: c, version: r.currentVersion(name), subscription: s}
		effects := w.deliver(s.Origin, &progress{backlog: backlog{Waiting: []string{"event"}}})
		r.must(r.Store.Apply(r.t.Context(), effects))
		watchers, tasks = append(watchers, w), append(tasks, effects.Inbox...)
	}
	return watchers, tasks
}

// emptyStore gives the rig a new store, which a bubble needs to have made itself.
func (r *rig) emptyStore(t *testing.T) {
	db, err := bolt.Open(filepath.Join(t.TempDir(), "store.db"))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = db.Close() })
	r.Store = db
}

func TestATaskThatCrossesAnUnsubscribeIsDiscarded(t *testing.T) {
	r := newRig(t)
	r.trusted(ann, "feed", watching("mode: do"), "")
	watchers, _ := r.queue("feed")
	w := watchers[0]
	synctest.Test(t, func(t *testing.T) {
		r.emptyStore(t)
		r.must(r.Store.Apply(t.Context(), store.Effects{Records: []store.Record{w.component.save().If(store.AnyVersion)}}))
		r.Allowed = func(_ context.Context, origin store.Origin) (store.Origin, bool, error) {
			r.slash(ann, "components unsubscribe feed")
			return origin, true, nil
		}
		w.progress.Waiting = []string{"event"}
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		w.send(ctx)
		if inbox, err := r.Store.Inbox(t.Context(), w.subscription.session()); err != nil || len(inbox)+len(w.progress.Waiting) != 0 {
			t.Errorf("the inbox is %+v, %v, and %q waits", inbox, err, w.progress.Waiting)
		}
	})
}

func TestAWatchersTurnEndsWithItsSubscription(t *testing.T) {
	for name, c := range map[string]struct {
		action, by         string
		annStops, benStops bool
	}{
		"disable":             {"disable", "command", true, true},
		"remove":              {"remove", "tool", true, true},
		"unsubscribe":         {"unsubscribe", "command", true, false},
		"its own disable":     {"disable", "run", false, true},
		"its own unsubscribe": {"unsubscribe", "run", false, false},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.trusted(ann, "feed", watching("mode: do"), "")
			r.slash(ben, "components subscribe feed")
			_, tasks := r.queue("feed")
			held, _, err := r.Store.Claim(t.Context(), "chat", 10)
			r.must(err)
			switch c.by {
			case "command":
				r.slash(ann, "components "+c.action+" feed")
			case "tool":
				r.use(ann, toolName, args{"action": c.action, "name": "feed"})
			case "run":
				_, err := r.act(t.Context(), &feature.Call{Origin: ann, Session: tasks[0].Session, Unattended: true, Run: tasks[0].Run}, toolArgs{Action: c.action, Name: "feed"})
				r.must(err)
			}
			leases := map[store.SessionID]store.Lease{}
			for _, session := range held {
				leases[session.Session] = session.Lease
			}
			for i, want := range []bool{c.annStops, c.benStops} {
				inbox, err := r.Store.Inbox(t.Context(), tasks[i].Session)
				r.must(err)
				err = r.Store.Commit(t.Context(), leases[tasks[i].Session], store.Step{Release: true})
				if errors.Is(err, store.ErrLeaseLost) != want || (len(inbox) == 0) != want {
					t.Errorf("turn %d commits with %v and has %d inputs; want stopped: %v", i, err, len(inbox), want)
				}
			}
		})
	}
}

func TestFailedTurnsAreToldOnceAndHoldEventsBack(t *testing.T) {
	r := newRig(t)
	r.MinInterval = 5 * time.Minute
	r.trusted(ann, "feed", watching("mode: check"), "")
	r.slash(ben, "components subscribe feed")
	watchers, _ := r.queue("feed")
	w, other := watchers[0], watchers[1]
	synctest.Test(t, func(t *testing.T) {
		r.emptyStore(t)
		for i, c := range []struct {
			failed, tell bool
			minutes      int
		}{{true, true, 10}, {true, false, 20}, {true, false, 40}, {true, false, 60}, {true, false, 60}, {false, false, 0}, {true, true, 10}} {
			ending := &feature.Ending{Kind: feature.Kind{Quiet: true}, Quiet: !c.failed}
			subscribed.Set(&ending.Turn.Run.State, w.subscription.ID)
			if c.failed {
				ending.Failure = i18n.Words("no credit")
			}
			effects := r.ended(t.Context(), ending)
			tell := !ending.Quiet
			if err := r.Store.Apply(t.Context(), effects); err != nil || !other.canDeliver(t.Context(), ben) {
				t.Fatalf("turn %d: %v, or it holds another subscription back", i, err)
			}
			minutes := 0
			for ; minutes < 100 && !w.canDeliver(t.Context(), ann); minutes++ {
				time.Sleep(time.Minute)
			}
			if tell != c.tell || minutes != c.minutes {
				t.Errorf("turn %d: tell is %v and events wait %d minutes, want %+v", i, tell, minutes, c)
			}
		}
	})
}
