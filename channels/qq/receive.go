package qq

import (
	"context"
	"net/http"

	"magpie/channels"
	"magpie/channels/gateway"
)

// Receive serves the webhook, if an address is set for it, or else one connection to the gateway.
func (a *Adapter) Receive(ctx context.Context, sink channels.Sink) error {
	if a.cfg.Listen != "" {
		return a.serveWebhook(ctx, sink)
	}
	return a.socket.receive(ctx, sink)
}

// whoAmI asks how to recognize the bot in messages. No answer is no reason to stay offline.
func (a *Adapter) whoAmI(ctx context.Context) user {
	var me user
	if err := a.call(ctx, http.MethodGet, "/users/@me", body{}, &me); err != nil {
		a.env.Log.Warn("the bot's name is unknown, so a quote of it in a group may need a mention", "error", err)
	}
	return me
}

// hear returns the messages among events, for the caller to store, and acts on the rest.
func (a *Adapter) hear(ctx context.Context, sink channels.Sink, me user, events []gateway.Event) ([]channels.Message, error) {
	var messages []channels.Message
	for _, event := range events {
		heard, err := bot{a.cfg.AppID, me}.translate(event)
		if heard.press != "" {
			go a.acknowledge(ctx, heard.press)
		}
		switch {
		case err != nil: // failing would only have it replayed
			a.env.Log.Warn("skipped an event that cannot be read", "type", event.Type, "error", err)
		case heard.message != nil:
			messages = append(messages, *heard.message)
		case heard.reachable != nil:
			if err := sink.Reachable(ctx, *heard.reachable); err != nil {
				return nil, err
			}
		}
	}
	return messages, nil
}
