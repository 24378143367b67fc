package daemon

import (
	"context"
	"net/http"
	"sync"

	"magpie/channels/web"
	"magpie/internal/app/console"
	"magpie/internal/app/console/ui"
)

// served is a configuration's console, with its handler. Building that waits for the first request, so that an idle daemon does without.
type served struct {
	*console.Console
	handler func() http.Handler
}

// wireConsole puts the API on the control socket and, if the console is on, adds its listener, its channel and /web.
func (w *wiring) wireConsole() {
	d := w.Daemon
	settings := w.cfg.Console
	channel := w.cfg.WebChannel()
	c := &console.Console{
		Listen: settings.Listen, Token: settings.Token, URL: settings.URL, Platforms: w.cfg.ChannelsOn(), Version: Version(), Pages: ui.Files,
		Started: d.started,
		Store:   w.store, Router: w.router, Agent: w.agent, Memory: w.memory, Genes: w.genes, Skills: w.skills, Components: w.components,
		Events: w.events, Secrets: w.secrets, Log: w.log, Current: func() *console.Console { return d.current.Load().console.Console },
	}
	w.console = served{c, sync.OnceValue(c.Handler)}
	w.router.Web = channel
	trusting := sync.OnceValue(c.Trusting)
	w.control.HandleFunc(console.Prefix+"/", func(out http.ResponseWriter, r *http.Request) { trusting().ServeHTTP(out, r) })
	if settings.Listen == "" {
		return
	}
	c.Hooks = settings.Hooks
	w.addCommands("", c.Command())
	c.Web = keep(w, "web", channel, func() (*web.Adapter, func(context.Context)) {
		adapter := web.New(d.store, w.agent.Workspaces)
		w.adapters[channel] = adapter
		return adapter, func(ctx context.Context) {
			if d.only != "" {
				return
			}
			d.hub.Run(ctx, d, channel)
			if !d.current.Load().cfg.Channels[channel].On() { // or a configured channel has just taken the name
				d.hub.Remove(channel)
			}
		}
	})
	w.serve("console", settings.Listen, func(ctx context.Context) {
		current := func(out http.ResponseWriter, r *http.Request) { d.current.Load().console.handler().ServeHTTP(out, r) }
		if d.only == "" {
			console.Serve(ctx, settings.Listen, http.HandlerFunc(current), d.log)
		}
	})
}
