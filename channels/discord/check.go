package discord

import (
	"context"
	"net/http"
	"net/url"

	"magpie/channels"
)

// contentFlags are an application's two flags for the Message Content intent: after review, and without one.
const contentFlags = 1<<18 | 1<<19

// Check implements channels.Checker.
func (a *Adapter) Check(ctx context.Context) (channels.Checkup, error) {
	var self struct {
		Name string `json:"username"`
	}
	if err := a.api.call(ctx, http.MethodGet, "/users/@me", nil, &self); err != nil {
		return channels.Checkup{}, err
	}
	var application struct {
		ID    string `json:"id"`
		Flags int64  `json:"flags"`
	}
	if err := a.api.call(ctx, http.MethodGet, "/applications/@me", nil, &application); err != nil {
		return channels.Checkup{}, err
	}
	checkup := channels.Checkup{Bot: self.Name, Reach: "add it to a server of yours at https://discord.com/oauth2/authorize?scope=bot&client_id=" +
		url.QueryEscape(application.ID) + " and choose Message on its profile"}
	if application.Flags&contentFlags == 0 {
		checkup.Flaws = []channels.Flaw{{
			Problem: "the Message Content intent is off, so in servers the bot reads only messages that mention it",
			Fix:     "switch it on under Bot in the Developer Portal, and restart Magpie",
		}}
	}
	return checkup, nil
}
