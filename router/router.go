// Package router decides who may speak and what becomes of a message: a chat command
// is answered here, and anything else joins a session, which a worker hands to the agent.
package router

import (
	"context"
	"log/slog"
	"strings"
	"time"

	"magpie/agent"
	"magpie/channels"
	"magpie/scheduler"
	"magpie/store"
)

// Router is a channels.Host.
type Router struct {
	Store     store.Store
	Access    *Access
	Channels  *channels.Hub
	Scheduler *scheduler.Scheduler
	// Agent runs one turn, as agent.Agent's Run does.
	Agent func(context.Context, agent.Work) error
	Log   *slog.Logger
}

// Owners implements channels.Host.
func (r *Router) Owners(ctx context.Context) ([]store.ID, error) { return r.Access.owners(ctx) }

// Route implements channels.Host.
func (r *Router) Route(ctx context.Context, message channels.Message) (store.Effects, error) {
	name, args, isCommand := parseCommand(message)
	command, known := findCommand(name)
	if !message.Addressed && !known {
		return store.Effects{}, nil
	}
	origin := originOf(message)
	role, err := r.Access.role(ctx, origin)
	if err != nil {
		return store.Effects{}, err
	}
	request := &request{Router: r, origin: origin, role: role, args: args}
	switch {
	case role == stranger && (name != "claim" || r.Access.Code == ""):
		err = request.turnAway(ctx)
	case known:
		err = command.run(request, ctx)
	case isCommand:
		request.say("There is no command /%s. Send /help to see what there is.", name)
	default:
		request.Inbox = append(request.Inbox, inputOf(message, origin))
	}
	return request.Effects, err
}

func originOf(message channels.Message) store.Origin {
	channel := message.Chat.Channel
	origin := store.Origin{Person: store.NewID(channel, message.Sender), Name: message.Name, Address: message.Chat, Message: message.ID}
	for _, id := range message.Within {
		origin.Within = append(origin.Within, store.NewID(channel, id))
	}
	return origin
}

func inputOf(message channels.Message, origin store.Origin) store.Input {
	input := store.Input{Session: origin.Address.Session(), Kind: store.Message, Origin: origin,
		At: message.At, Text: message.Text, Quote: message.Quote, Files: message.Files}
	if input.At.IsZero() {
		input.At = time.Now()
	}
	switch {
	case message.Forwarded:
		input.Text = "[Forwarded from someone else:]\n" + input.Text
	case strings.TrimSpace(input.Text) == "" && len(input.Files) == 0:
		input.Text = "[No text.]"
	}
	return input
}
