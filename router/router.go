// Package router decides what happens to a message. A chat command is run here. Anything else goes
// to a session's inbox, and a worker hands that session to the agent.
//
// Start at request.route for a message, at Work for a turn, and at commands.go for a command.
// Routing writes nothing itself: it collects store.Effects.
package router

import (
	"context"
	"errors"

	"magpie/channels"
	"magpie/internal/access"
	"magpie/internal/feature"
	"magpie/internal/workspace"
	"magpie/store"
)

// Agent is what the router needs of agent.Agent.
type Agent interface {
	Run(context.Context, *feature.Work) error
	Ask(ctx context.Context, work *feature.Work, instructions, text string) (string, error)
	ContextUsage(ctx context.Context, session store.SessionID, model string, tools []feature.Tool) (feature.ContextUsage, error)
}

// Router is a channels.Host.
type Router struct {
	*access.Access
	Channels   *channels.Hub
	Agent      Agent
	Workspaces workspace.Folders
	// MaxWorkspace is the size limit of a workspace in bytes, or 0 for none.
	MaxWorkspace int64
	// Speak, if not nil, turns a text into speech in an audio format.
	Speak func(ctx context.Context, text, format string) ([]byte, error)
}

// request is a message that is being routed. Its Call has the sender, and the effects so far.
type request struct {
	*Router
	*feature.Call
	message channels.Message
	role    access.Role
	off     []feature.Group
	args    string // of a command
	// behind lists the queued commands that the message must wait for.
	behind []store.Input
	// postponed is set once it has waited for them, and answered if it was a /stop that got an answer before that.
	postponed, answered bool
}

// newRequest returns a request with the sender's current rights.
func (r *Router) newRequest(ctx context.Context, origin store.Origin, message channels.Message) (*request, error) {
	rights, err := r.Rights(ctx, origin, access.Owner)
	owner := rights.Role == access.Owner
	call := &feature.Call{Origin: rights.Origin, Owner: owner, Admin: owner || !origin.Address.Group || message.Admin, Hidden: message.Hidden,
		MaxUpload: r.Channels.Limits(origin.Address.Channel).MaxUpload, Secrets: r.Channels.Secrets}
	return &request{Router: r, Call: call, message: message, role: rights.Role, off: rights.Off}, err
}

func (r *request) session() store.SessionID { return r.Origin.Address.Session() }

// Route implements channels.Host.
func (r *Router) Route(ctx context.Context, message channels.Message) (store.Effects, error) {
	return r.routeMessage(ctx, message, queued{})
}

func (r *Router) routeMessage(ctx context.Context, message channels.Message, waited queued) (store.Effects, error) {
	request, err := r.newRequest(ctx, r.originOf(message), message)
	if err == nil {
		request.postponed, request.answered = waited.Postponed, waited.Answered
		err = request.route(ctx)
	}
	return request.Effects, err
}

func (r *request) route(ctx context.Context) error {
	name, text, isCommand := parseCommand(r.message)
	command, known := r.findCommand(name, text)
	addressed := r.message.Addressed || known
	if r.Origin.Address.Group && !isCommand && r.role != access.Stranger && !r.message.Passive {
		expected, err := r.expected(ctx)
		if err != nil {
			return err
		}
		addressed = addressed || expected
	}
	switch {
	case r.role == access.Stranger && (!addressed || r.message.Edited):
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
	if r.behind != nil && name != "stop" { // /stop acts at once, and then postpones itself
		return r.postpone(addressed, false)
	}
	writing := access.Writing{Text: r.message.Text, Tag: r.message.Lang, Command: isCommand, Forwarded: r.message.Forwarded}
	if err := errors.Join(r.LearnLanguage(ctx, r.Call, r.role, writing), r.LearnRoute(ctx, r.Call, r.role)); err != nil {
		return err
	}
	if looping, err := r.breakLoop(ctx); looping || err != nil {
		return err
	}
	switch {
	case r.role == access.Stranger && command.Need != feature.Anyone:
		return r.TurnAway(ctx, r.Call)
	case known:
		return r.dispatch(ctx, command, false)
	case isCommand:
		r.Say("There is no command /%s. Send /help to see what there is.", name)
	default:
		r.Inbox = append(r.Inbox, r.input(store.Message))
	}
	return nil
}

// expected reports whether a message in a group is for the bot even without a mention.
func (r *request) expected(ctx context.Context) (bool, error) {
	chat, settingsErr := r.settingsOf(ctx, r.Origin.Address)
	awaited, _, err := feature.Awaited.Get(ctx, r.Store, r.Origin.Account, r.Origin.Address.Key())
	awaited = awaited && !r.message.Edited
	if awaited {
		r.Records = append(r.Records, feature.Awaited.Delete(r.Origin.Account, r.Origin.Address.Key()))
	}
	return chat.Always || awaited, errors.Join(settingsErr, err)
}

func (r *Router) originOf(message channels.Message) store.Origin {
	channel := message.Chat.Channel
	origin := store.Origin{Account: store.NewID(channel, message.Sender), Name: message.Name, Address: message.Chat, Message: message.ID}
	if channel == r.Web {
		origin.Account = store.ID(message.Sender)
	}
	for _, id := range message.Within {
		origin.Within = append(origin.Within, store.NewID(channel, id))
	}
	return origin
}
