package components

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"magpie/internal/backoff"
	"magpie/internal/feature"
	"magpie/internal/i18n"
	"magpie/internal/safefs"
	"magpie/store"
)

const (
	maxSubscribed = 20   // subscriptions of a member
	maxParameters = 4000 // bytes
)

// subscription is one chat's use of a watcher.
type subscription struct {
	ID         string       `json:"id"`
	Origin     store.Origin `json:"origin"`
	Parameters values       `json:"parameters,omitempty"`
	// Trial makes it run once, say what it printed and end.
	Trial bool `json:"trial,omitempty"`
}

func (c component) has(id string) bool {
	return slices.ContainsFunc(c.Subscriptions, func(s subscription) bool { return s.ID == id })
}

func (s subscription) in(chat store.Origin) bool { return s.Origin.Address.Key() == chat.Address.Key() }

func (c component) subscriptionsOf(chat store.Origin) []subscription {
	return slices.DeleteFunc(slices.Clone(c.Subscriptions), func(s subscription) bool { return s.Trial || !s.in(chat) })
}

// shownTo returns a chat's subscriptions. A private chat also sees its person's elsewhere, as in a group that they have left.
func (c component) shownTo(chat store.Origin) []subscription {
	return slices.DeleteFunc(slices.Clone(c.Subscriptions), func(s subscription) bool {
		return s.Trial || !s.in(chat) && (chat.Address.Group || s.Origin.Person != chat.Person)
	})
}

// findWatcher finds a component that has a watcher and may run.
func (r *Registry) findWatcher(ctx context.Context, name string) (c component, v version, err error) {
	if c, err = r.find(ctx, name); err != nil {
		return c, v, err
	}
	v = r.currentVersion(name)
	if !c.runs(v) {
		err = i18n.Errorf("The component %s cannot run: %v.", name, c.status(v))
	} else if v.Watch == nil {
		err = i18n.Errorf("The component %s has no watcher, only tools.", name)
	}
	return c, v, err
}

func (r *Registry) subscribe(ctx context.Context, call *feature.Call, args toolArgs) (string, error) {
	c, v, err := r.findWatcher(ctx, args.Name)
	if err := cmp.Or(err, r.checkSubscriptionLimit(ctx, call)); err != nil {
		return "", err
	}
	s, err := c.subscribe(call.Origin, v, args.parameters())
	call.Records = append(call.Records, c.save())
	return call.Origin.Lang.F("This chat gets the events of %s (subscription %s).", c.Name, s.ID), i18n.Show(err)
}

// queueTrial has a watcher run once. It adds a subscription for that, since a command cannot wait for a program.
func (r *Registry) queueTrial(ctx context.Context, call *feature.Call, args toolArgs) (string, error) {
	c, _, err := r.findWatcher(ctx, args.Name)
	trial := subscription{ID: newID(), Origin: call.Origin, Trial: true}
	if here := c.subscriptionsOf(call.Origin); len(here) > 0 {
		trial.Parameters = here[0].Parameters
	}
	c.Subscriptions = append(c.Subscriptions, trial)
	call.Records = append(call.Records, c.save())
	return call.Origin.Lang.F("Trying %s once.", c.Name), cmp.Or(err, r.checkSubscriptionLimit(ctx, call))
}

// checkSubscriptionLimit refuses a member who has as many subscriptions as are allowed.
func (r *Registry) checkSubscriptionLimit(ctx context.Context, call *feature.Call) error {
	list, err := r.all(ctx)
	count := 0
	for _, c := range list {
		for _, s := range c.Subscriptions {
			if !c.Removed && s.Origin.Person == call.Origin.Person {
				count++
			}
		}
	}
	if !call.Owner && count >= maxSubscribed {
		return i18n.Errorf("A member may have %d subscriptions. End one first.", maxSubscribed)
	}
	return err
}

// subscribe adds a subscription, unless the chat has one with the same parameters.
func (c *component) subscribe(origin store.Origin, v version, parameters values) (subscription, error) {
	filled, err := v.Watch.Parameters.fill(parameters)
	if err != nil {
		return subscription{}, err
	}
	if len(parameters.String()) > maxParameters {
		return subscription{}, fmt.Errorf("the parameters are over %d bytes", maxParameters)
	}
	for _, s := range c.subscriptionsOf(origin) {
		if theirs, err := v.Watch.Parameters.fill(s.Parameters); err == nil && theirs.String() == filled.String() {
			return s, nil
		}
	}
	origin.Message = "" // an event answers no message
	s := subscription{ID: newID(), Origin: origin, Parameters: parameters}
	c.Subscriptions = append(c.Subscriptions, s)
	return s, nil
}

// unsubscribe ends subscriptions that the caller may end: one, from any chat, or without an id all of this chat's.
func (r *Registry) unsubscribe(ctx context.Context, call *feature.Call, args toolArgs) (string, error) {
	c, err := r.find(ctx, args.Name)
	ended := c.drop(func(s subscription) bool {
		named := args.ID == s.ID || args.ID == "" && s.in(call.Origin)
		return named && (call.Owner || s.Origin.Person == call.Origin.Person)
	})
	if err == nil && ended == nil {
		err = i18n.Errorf("You have no such subscription to %s in this chat.", c.Name)
	}
	call.Add(c.saveEnding(call.Session, ended))
	return call.Origin.Lang.F("Unsubscribed from %s.", c.Name), err
}

// drop takes the subscriptions that match out of the record, and returns them.
func (c *component) drop(match func(subscription) bool) (dropped []subscription) {
	for _, s := range c.Subscriptions {
		if match(s) {
			dropped = append(dropped, s)
		}
	}
	c.Subscriptions = slices.DeleteFunc(c.Subscriptions, match)
	return dropped
}

// saveEnding saves the record, and discards the running and queued turns of
// the subscriptions that have ended. The caller's own turn may finish and say what it did.
func (c component) saveEnding(caller store.SessionID, ended []subscription) store.Effects {
	effects := store.Effects{Records: []store.Record{c.save()}}
	for _, s := range ended {
		if s.session() != caller {
			effects.Interrupts = append(effects.Interrupts, store.Interrupt{Session: s.session(), Discard: true})
		}
	}
	return effects
}

// watcherStop is how long forget waits for a watcher to stop, which another daemon may be running.
const watcherStop = 15 * time.Second

// forget ends a scope's subscriptions, and deletes the state and the logs that components keep for it.
func (r *Registry) forget(ctx context.Context, scope store.ID) error {
	list, err := r.all(ctx)
	for _, c := range list {
		err = errors.Join(err, r.forgetIn(ctx, c.Name, scope))
	}
	return err
}

func (r *Registry) forgetIn(ctx context.Context, name string, scope store.ID) error {
	inScope := func(s subscription) bool { return s.Origin.Scope() == scope || s.Origin.Address.ID() == scope }
	c, ended, err := r.endSubscriptions(ctx, name, inScope, store.Effects{})
	for errors.Is(err, store.ErrConflict) {
		c, ended, err = r.endSubscriptions(ctx, name, inScope, store.Effects{})
	}
	if err != nil {
		return err
	}
	waiting, cancel := context.WithTimeout(ctx, watcherStop)
	defer cancel()
	for _, s := range ended {
		// A watcher logs until it has stopped, and then sweep deletes its state.
		state := r.home(c, "subscriptions", s.ID)
		for c.runs(r.currentVersion(name)) && backoff.Sleep(waiting, r.delays.gather) {
			if _, err := os.Stat(state); err != nil {
				break
			}
		}
		err = errors.Join(err, safefs.RemoveAll(state), safefs.RemoveAll(state+undoSuffix))
	}
	chat := store.Origin{Person: scope}
	return errors.Join(err, safefs.RemoveAll(r.home(c, "chats", chatName(chat))), safefs.RemoveAll(r.logOf(c, chat).path))
}

// endSubscriptions ends those that match, if there are any, in one commit with the given effects.
func (r *Registry) endSubscriptions(ctx context.Context, name string, match func(subscription) bool, effects store.Effects) (component, []subscription, error) {
	c, err := r.load(ctx, name)
	ended := c.drop(match)
	if err != nil || ended == nil {
		return c, nil, err
	}
	effects.Add(c.saveEnding("", ended))
	for _, s := range ended {
		effects.Records = append(effects.Records, progresses.Delete("", s.ID))
	}
	return c, ended, r.Store.Apply(ctx, effects)
}
