// Package router decides who may speak and what becomes of a message: a chat command
// is answered here, and anything else joins a session, which a worker hands to the agent.
//
// Start at request.route for a message, at Work for a turn, and at Access.identify for rights.
// commands.go lists the chat commands. Routing writes nothing itself: it collects store.Effects.
// A command that needs more is queued, and run by queued.go.
package router

import (
	"context"
	"errors"
	"log/slog"
	"strings"

	"magpie/channels"
	"magpie/internal/feature"
	"magpie/internal/workspace"
	"magpie/scheduler"
	"magpie/store"
)

// Agent is what the router needs of agent.Agent.
type Agent interface {
	Run(context.Context, *feature.Work) error
	Ask(ctx context.Context, work *feature.Work, instructions, text string) (string, error)
	Gauge(ctx context.Context, session store.SessionID, model string, tools []feature.Tool) (feature.Gauge, error)
}

// Router is a channels.Host.
type Router struct {
	*Access
	Scheduler  *scheduler.Scheduler
	Agent      Agent
	Workspaces workspace.Folders
	Features   feature.Set
	Models     []string // their names, in order
	Offered    []string // those that members may choose beside the first
	ToolRules  []ToolRule
	Folders    []FolderGrant
	// MaxWorkspace is the size of a workspace in bytes, or 0 for any.
	MaxWorkspace int64
	// Speak, if not nil, turns a text into speech in an audio format.
	Speak func(ctx context.Context, text, format string) ([]byte, error)
	Log   *slog.Logger
}

// request is a message that is being routed, and what has followed from it so far.
type request struct {
	*Router
	message channels.Message
	origin  store.Origin
	role    role
	args    string // what follows a command's name
	routing bool   // the message is not accepted yet, so nothing but Effects may follow from it
	// postponed is set for a message that has waited behind queued commands, and behind lists those that this one must wait for.
	postponed bool
	behind    []store.Input
	store.Effects
}

func (r *request) say(format string, args ...any) {
	r.Outbox = append(r.Outbox, r.origin.Say(format, args...))
}

// show answers with lines that are in the person's language already.
func (r *request) show(lines ...string) {
	r.Outbox = append(r.Outbox, r.origin.Reply(strings.Join(lines, "\n")))
}

func (r *request) session() store.SessionID { return r.origin.Address.Session() }

// Route implements channels.Host.
func (r *Router) Route(ctx context.Context, message channels.Message) (store.Effects, error) {
	return r.routeMessage(ctx, message, false)
}

func (r *Router) routeMessage(ctx context.Context, message channels.Message, postponed bool) (store.Effects, error) {
	origin, role, err := r.identify(ctx, r.originOf(message))
	if err != nil {
		return store.Effects{}, err
	}
	request := &request{Router: r, message: message, origin: origin, role: role, routing: true, postponed: postponed}
	err = request.route(ctx)
	return request.Effects, err
}

func (r *request) route(ctx context.Context) error {
	name, args, isCommand := parseCommand(r.message)
	r.args = args
	command, known := r.findCommand(name)
	addressed := r.message.Addressed || known
	if r.origin.Address.Group && !isCommand && r.role != stranger && !r.message.Passive {
		expected, err := r.expected(ctx)
		if err != nil {
			return err
		}
		addressed = addressed || expected
	}
	switch {
	case r.role == stranger && (!addressed || r.message.Edited):
		return nil
	case r.message.Edited && isCommand:
		return nil // an edit never runs a command
	case !addressed && !r.message.Edited:
		r.Inbox = append(r.Inbox, r.input(store.Talk))
		return nil
	}
	if err := r.findEarlier(ctx); err != nil {
		return err
	}
	if r.message.Edited && r.behind == nil {
		return r.edit(ctx, addressed)
	}
	if refused, err := r.refuseFlood(ctx, name); refused || err != nil {
		return err
	}
	if r.behind != nil {
		// /stop acts now, and again on what the messages before it begin.
		if err := r.postpone(addressed); name != "stop" || err != nil {
			return err
		}
	}
	if err := errors.Join(r.learnLanguage(ctx, isCommand), r.learnRoute(ctx)); err != nil {
		return err
	}
	if looping, err := r.breakLoop(ctx); looping || err != nil {
		return err
	}
	switch {
	case known && (r.role != stranger || command.forStrangers):
		return r.obey(ctx, command)
	case r.role == stranger:
		return r.turnAway(ctx)
	case isCommand:
		r.say("There is no command /%s. Send /help to see what there is.", name)
	default:
		r.Inbox = append(r.Inbox, r.input(store.Message))
	}
	return nil
}

// expected reports whether a message in a group is for the bot even without a mention.
func (r *request) expected(ctx context.Context) (bool, error) {
	chat, settingsErr := r.settingsOf(ctx, r.origin.Address)
	awaited, _, err := feature.Awaited.Get(ctx, r.Store, r.origin.Account, r.origin.Address.Key())
	awaited = awaited && !r.message.Edited
	if awaited {
		r.Records = append(r.Records, feature.Awaited.Delete(r.origin.Account, r.origin.Address.Key()))
	}
	return chat.Always || awaited, errors.Join(settingsErr, err)
}

func (a *Access) originOf(message channels.Message) store.Origin {
	channel := message.Chat.Channel
	origin := store.Origin{Account: store.NewID(channel, message.Sender), Name: message.Name, Address: message.Chat, Message: message.ID}
	if channel == a.Web {
		origin.Account = store.ID(message.Sender)
	}
	for _, id := range message.Within {
		origin.Within = append(origin.Within, store.NewID(channel, id))
	}
	return origin
}
