package components

import (
	"context"
	"errors"
	"os"
	"slices"
	"time"

	"magpie/internal/sandbox"
	"magpie/store"
)

// watcherStop is how long Forget waits for a watcher to stop, which another daemon may be running.
const watcherStop = 15 * time.Second

// Forget ends a scope's subscriptions, and deletes the state and the logs that components keep for it.
func (r *Registry) Forget(ctx context.Context, scope store.ID) error {
	list, err := r.all(ctx)
	for _, c := range list {
		err = errors.Join(err, r.forgetIn(ctx, c.Name, scope))
	}
	return err
}

func (r *Registry) forgetIn(ctx context.Context, name string, scope store.ID) error {
	c, ended, err := r.endSubscriptions(ctx, name, scope)
	for errors.Is(err, store.ErrConflict) {
		c, ended, err = r.endSubscriptions(ctx, name, scope)
	}
	if err != nil {
		return err
	}
	waiting, cancel := context.WithTimeout(ctx, watcherStop)
	defer cancel()
	for _, s := range ended {
		// A watcher logs until it has stopped, and then sweep deletes its state.
		state := r.home(c, "subscriptions", s.ID)
		for c.runs(r.look(name)) && store.Sleep(waiting, r.pace.gather) {
			if _, err := os.Stat(state); err != nil {
				break
			}
		}
		err = errors.Join(err, sandbox.RemoveAll(state), sandbox.RemoveAll(state+undoSuffix))
	}
	chat := store.Origin{Person: scope}
	return errors.Join(err, sandbox.RemoveAll(r.home(c, "chats", chatName(chat))), sandbox.RemoveAll(r.logOf(c, chat).path))
}

func (r *Registry) endSubscriptions(ctx context.Context, name string, scope store.ID) (c component, ended []subscription, err error) {
	if c, err = r.load(ctx, name); err != nil {
		return c, nil, err
	}
	var effects store.Effects
	c.Subscriptions = slices.DeleteFunc(c.Subscriptions, func(s subscription) bool {
		ends := s.Origin.Scope() == scope || s.Origin.Address.ID() == scope
		if ends {
			ended = append(ended, s)
			effects.Interrupts = append(effects.Interrupts, s.interrupt())
			effects.Records = append(effects.Records, progresses.Delete("", s.ID))
		}
		return ends
	})
	if ended == nil {
		return c, nil, nil
	}
	effects.Records = append(effects.Records, c.save())
	return c, ended, r.Store.Apply(ctx, effects)
}
