package daemon

import (
	"context"
	"fmt"
	"net/http"
	"path/filepath"
	"sync"

	"magpie/agent"
	"magpie/channels"
	"magpie/channels/terminal"
	"magpie/channels/web"
	"magpie/internal/app/backup"
	"magpie/internal/app/config"
	"magpie/internal/app/console"
	"magpie/internal/app/console/ui"
	"magpie/internal/app/datadir"
	"magpie/internal/feature"
	"magpie/internal/workspace"
	"magpie/router"
	"magpie/scheduler"
	"magpie/store"
)

// wiring is the stages as one configuration has them.
type wiring struct {
	*Daemon
	cfg     *config.Config
	router  *router.Router
	agent   *agent.Agent
	control *http.ServeMux // what commands reach through the socket
	console served

	parts, earlier map[string]*part
	adapters       map[string]channels.Adapter // those that are new, by channel
}

// wire builds the stages from a configuration, keeping those of the earlier parts that it leaves as they are.
func (d *Daemon) wire(cfg *config.Config, earlier map[string]*part) (*wiring, error) {
	w := &wiring{Daemon: d, cfg: cfg, control: http.NewServeMux(), parts: map[string]*part{}, earlier: earlier, adapters: map[string]channels.Adapter{}}
	defer func() { w.earlier = nil }() // or each wiring would keep all before it alive
	// This must come before anything writes to the data folder.
	if err := backup.CheckWhole(cfg.DataDir); err != nil {
		return nil, err
	}
	w.wireCore()
	w.wireVoice()
	w.wireConsole()
	w.router.Features = w.features()
	w.runFeatures()
	if err := w.wireChannels(); err != nil { // after the chat commands, which the platforms' menus list
		return nil, err
	}
	w.wireControl()
	// Only now that nothing can fail, as the hub is changed at once.
	for name, adapter := range w.adapters {
		channel := cfg.Channels[name] // nil for the terminal and the console
		d.hub.Add(name, adapter, channel != nil && channel.Pace)
	}
	return w, nil
}

// wireCore builds the router, the scheduler and the agent.
func (w *wiring) wireCore() {
	cfg, hub, secrets := w.cfg, w.hub, w.secrets
	workspaces := workspace.Folders(filepath.Join(cfg.DataDir, "workspaces"))
	access := &router.Access{Store: w.store, Channels: hub, Configured: as[store.ID](cfg.Owners), Operator: terminal.Operator, Allow: map[string][]string{}, Code: w.code}
	for name, channel := range cfg.Channels {
		access.Allow[name] = channel.Allow
	}
	jobs := &scheduler.Scheduler{
		Store:       w.store,
		Zone:        cfg.Zone(),
		ZoneIsHosts: cfg.Timezone == "",
		MinInterval: cfg.Scheduler.MinInterval,
		Allowed:     w.allowed(feature.Schedules),
		MayHold:     func(channel string) bool { return hub.Limits(channel).Rationed },
		Log:         w.log,
	}
	assistant := &agent.Agent{
		Store:        w.store,
		Housekeeper:  cfg.Agent.HousekeepingModel,
		Meter:        w.newMeter(access.Owners),
		Workspaces:   workspaces,
		MaxWorkspace: cfg.Sandbox.Limits().Disk,
		Deadline:     cfg.Agent.Deadline,
		Zone:         cfg.Zone(),
		Secrets:      secrets,
		Events:       w.events,
		Audit:        w.audit,
		Log:          w.log,
	}
	routes := &router.Router{Access: access, Scheduler: jobs, Agent: assistant, Workspaces: workspaces, MaxWorkspace: assistant.MaxWorkspace, Log: w.log}
	for _, rule := range cfg.Tools {
		routes.ToolRules = append(routes.ToolRules, router.ToolRule{For: rule.For, Allow: as[feature.Group](rule.Allow), Deny: as[feature.Group](rule.Deny)})
	}
	for _, folder := range cfg.Folders {
		granted := workspace.Folder{Name: folder.Name, Path: folder.Path, Writable: folder.Writable}
		routes.Folders = append(routes.Folders, router.FolderGrant{Folder: granted, Chats: as[store.ID](folder.Chats)})
	}
	for _, m := range cfg.Models {
		assistant.Models = append(assistant.Models, m.Client())
		routes.Models = append(routes.Models, m.Name)
		if m.Offered {
			routes.Offered = append(routes.Offered, m.Name)
		}
	}
	jobs.Models = func(ctx context.Context, origin store.Origin) []string {
		return routes.ModelsFor(access.IsOwner(ctx, origin))
	}
	w.router, w.agent = routes, assistant
	if cfg.Shared() {
		w.serve("witness", nil, func(ctx context.Context) { datadir.Witness(ctx, w.store, cfg.DataDir, w.log) })
	}
	d := w.Daemon
	w.serve("workers", nil, func(ctx context.Context) {
		router.Work(ctx, func() *router.Router { return d.current.Load().router }, d.only)
	})
	w.serve("sweep", nil, d.sweep)
	w.serve("upkeep", nil, d.upkeep)
}

func (w *wiring) wireChannels() error {
	d := w.Daemon
	run := func(name string) func(context.Context) {
		return func(ctx context.Context) {
			if d.only == "" || d.only == name {
				d.hub.Run(ctx, d, name)
			}
		}
	}
	w.control.Handle("GET "+ChatRoute, keep(w, "terminal", nil, func() (*terminal.Adapter, func(context.Context)) {
		adapter := terminal.New(d.hub, w.agent.Workspaces, workspace.Spool(filepath.Join(w.cfg.DataDir, "attached")))
		w.adapters[terminal.Name] = adapter
		if w.cfg.Shared() {
			return adapter, func(ctx context.Context) { adapter.WhileAttached(ctx, run(terminal.Name)) }
		}
		return adapter, run(terminal.Name)
	}))
	for _, name := range w.cfg.ChannelsOn() {
		channel := *w.cfg.Channels[name]
		channel.Allow = nil // which needs no new connection
		var err error
		keep(w, "channel/"+name, channel, func() (struct{}, func(context.Context)) {
			env := channel.Env()
			env.Log, env.Secret, env.Commands = d.log.With("channel", name), d.secrets.Add, w.router.Menu()
			w.adapters[name], err = channel.Account.Open(env)
			return struct{}{}, run(name)
		})
		if err != nil {
			return fmt.Errorf("channels.%s: %w", name, err)
		}
	}
	return nil
}

func as[T ~string](texts []string) (converted []T) {
	for _, text := range texts {
		converted = append(converted, T(text))
	}
	return converted
}

// served is a configuration's console, with its handler. Building that waits for the first request, so that an idle daemon does without.
type served struct {
	*console.Console
	handler func() http.Handler
}

// wireConsole puts the API on the control socket and, if the console is on, adds its listener and its channel.
func (w *wiring) wireConsole() {
	d := w.Daemon
	settings := w.cfg.Console
	channel := w.cfg.WebChannel()
	c := &console.Console{
		Listen: settings.Listen, Token: settings.Token, URL: settings.URL, Platforms: w.cfg.ChannelsOn(), Version: Version(), Pages: ui.Files,
		Started: d.started,
		Store:   w.store, Router: w.router, Agent: w.agent,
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
