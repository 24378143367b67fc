package components

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"magpie/agent/tools"
	"magpie/internal/charset"
	"magpie/internal/i18n"
	"magpie/store"
)

const maxParameters = 4000

// Commands are /trust and /components.
func (r *Registry) Commands() []tools.Command {
	return []tools.Command{
		{Name: "trust", Help: i18n.Text("Let a component run, as you were shown it"), ForOwners: true, Run: r.refusing(r.trust)},
		{Name: "components", Help: i18n.Text("List and manage components and their watchers"), Run: r.refusing(r.command)},
	}
}

type commandFunc = func(ctx context.Context, call *tools.Call, args string) error

// refusing says a command's error in the chat, unless it is the store's.
func (r *Registry) refusing(run commandFunc) commandFunc {
	return func(ctx context.Context, call *tools.Call, args string) error {
		err := run(ctx, call, args)
		if _, failed := errors.AsType[storeError](err); failed || err == nil {
			return err
		}
		call.Outbox = append(call.Outbox, call.Origin.Reply(r.Secrets.Hide(call.Origin.Lang.F("%v", err))))
		return nil
	}
}

// command is /components. All that it changes is in its effects, so a repeated message, whose effects are dropped, does nothing.
func (r *Registry) command(ctx context.Context, call *tools.Call, text string) (err error) {
	words := append(strings.Fields(text), "", "", "")
	args := toolArgs{Action: strings.ToLower(words[0]), Name: words[1], ID: words[2]}
	var answer string
	var effects store.Effects
	switch args.Action {
	case "", "list":
		answer, err = r.list(ctx, call, false)
	case "logs":
		answer, err = r.logs(ctx, call, args.Name)
	default:
		answer, effects, err = r.change(ctx, call, args)
	}
	if err == nil {
		effects.Outbox = []store.Letter{call.Origin.Reply(r.Secrets.Hide(answer))}
		call.Add(effects)
	}
	return err
}

// change returns the writes that carry out an action, and what to say once they are made.
func (r *Registry) change(ctx context.Context, call *tools.Call, args toolArgs) (answer string, effects store.Effects, err error) {
	var c component
	var ended []subscription
	lang := call.Origin.Lang
	switch args.Action {
	case "disable":
		c, err = r.findOwn(ctx, call, args.Name)
		ended = c.Subscriptions
		c.Disabled, answer = true, lang.F("The component %s is disabled. An owner's /trust starts it again.", c.Name)
	case "remove":
		c, err = r.findOwn(ctx, call, args.Name)
		ended, effects.Records = c.Subscriptions, append(withdraw(call, c), shown.Delete("", c.Name))
		c.Removed, answer = true, lang.F("The component %s is removed, with its state and subscriptions.", c.Name)
	case "subscribe", "try":
		c, answer, err = r.subscribe(ctx, call, args)
	case "unsubscribe":
		if c, err = r.find(ctx, args.Name); err == nil {
			ended, err = c.unsubscribe(call, args.ID)
		}
		answer = lang.F("Unsubscribed from %s.", c.Name)
	default:
		err = i18n.Errorf("Send /components, alone or followed by one of logs, try, subscribe, unsubscribe, disable and remove, and a name.")
	}
	effects.Interrupts, effects.Records = stopTurns(call, ended), append(effects.Records, c.save())
	return answer, effects, err
}

func (r *Registry) findOwn(ctx context.Context, call *tools.Call, name string) (component, error) {
	c, err := r.find(ctx, name)
	if err == nil && !c.managedBy(call) {
		err = i18n.Errorf("Only its creator or an owner can do that to the component %s.", name)
	}
	return c, err
}

// findWatcher finds a component that has a watcher and may run.
func (r *Registry) findWatcher(ctx context.Context, name string) (c component, v version, err error) {
	if c, err = r.find(ctx, name); err != nil {
		return c, v, err
	}
	v = r.look(name)
	if !c.runs(v) {
		err = i18n.Errorf("The component %s cannot run: %v", name, c.status(v))
	} else if v.Watch == nil {
		err = i18n.Errorf("The component %s has no watcher, only tools.", name)
	}
	return c, v, err
}

// subscribe adds a subscription or, for a command that cannot wait for a program, a trial.
func (r *Registry) subscribe(ctx context.Context, call *tools.Call, args toolArgs) (component, string, error) {
	c, v, err := r.findWatcher(ctx, args.Name)
	if err == nil {
		err = r.checkRoom(ctx, call)
	}
	if err != nil {
		return c, "", err
	}
	if args.Action == "try" {
		trial := subscription{ID: newID(), Origin: call.Origin, Trial: true}
		if here := c.subscriptionsOf(call.Origin); len(here) > 0 {
			trial.Parameters = here[0].Parameters
		}
		c.Subscriptions = append(c.Subscriptions, trial)
		return c, call.Origin.Lang.F("Trying %s once.", c.Name), nil
	}
	s, err := c.subscribe(call.Origin, v, args.parameters())
	return c, call.Origin.Lang.F("This chat gets the events of %s (subscription %s).", c.Name, s.ID), err
}

// checkRoom refuses a member who has as many subscriptions as are allowed.
func (r *Registry) checkRoom(ctx context.Context, call *tools.Call) error {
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

// unsubscribe ends the chat's subscriptions that the caller may end: one, or all if id is empty.
func (c *component) unsubscribe(call *tools.Call, id string) (ended []subscription, err error) {
	c.Subscriptions = slices.DeleteFunc(c.Subscriptions, func(s subscription) bool {
		ends := s.in(call.Origin) && (id == "" || id == s.ID) && (call.Owner || s.Origin.Person == call.Origin.Person)
		if ends {
			ended = append(ended, s)
		}
		return ends
	})
	if ended == nil {
		return nil, i18n.Errorf("You have no such subscription to %s in this chat.", c.Name)
	}
	return ended, nil
}

func (s subscription) in(chat store.Origin) bool { return s.Origin.Address.Key() == chat.Address.Key() }

func (c component) subscriptionsOf(chat store.Origin) []subscription {
	return slices.DeleteFunc(slices.Clone(c.Subscriptions), func(s subscription) bool { return s.Trial || !s.in(chat) })
}

func (c component) status(v version) i18n.Phrase {
	switch {
	case v.err != nil:
		return i18n.Words("%v", v.err)
	case c.Disabled:
		return i18n.Words("disabled")
	case c.runs(v):
		return i18n.Words("trusted")
	}
	return i18n.Words("waiting for an owner's /trust")
}

// list describes the components that run, that the caller manages or that the chat subscribes to.
func (r *Registry) list(ctx context.Context, call *tools.Call, schemas bool) (string, error) {
	list, err := r.all(ctx)
	if err != nil {
		return "", err
	}
	var lines []string
	lang := call.Origin.Lang
	for _, c := range append(list, r.unrecorded(list)...) {
		v, here := r.look(c.Name), c.subscriptionsOf(call.Origin)
		if c.Removed || !c.runs(v) && !c.managedBy(call) && len(here) == 0 {
			continue
		}
		lines = append(lines, strings.TrimSpace(lang.F("%s (%v) %s", c.Name, c.status(v), charset.Brief(v.Description, 200))))
		for _, tool := range v.Tools {
			lines = append(lines, "  "+lang.F("Tool: %s", tool.Name))
		}
		if v.Watch != nil && schemas {
			lines = append(lines, fmt.Sprintf("  Watcher, with the parameters %s", v.Watch.Parameters.offered()))
		}
		for _, s := range here {
			lines = append(lines, "  "+lang.F("Subscription %s: %v", s.ID, s.Parameters))
		}
	}
	if lines == nil {
		return lang.F("There are no components. Ask me to write one."), nil
	}
	return strings.Join(lines, "\n"), nil
}

// logs shows only what was logged for the caller's chat: the rest may hold other chats' parameters and data.
func (r *Registry) logs(ctx context.Context, call *tools.Call, name string) (string, error) {
	c, err := r.findOwn(ctx, call, name)
	if err != nil {
		return "", err
	}
	text, err := r.logOf(c, call.Origin).last(3000)
	if text == "" {
		text = call.Origin.Lang.F("The component %s has logged nothing for this chat.", name)
	}
	return text, err
}
