package daemon

import (
	"context"
	"fmt"
	"net/http"
	"path/filepath"
	"sync"

	"magpie/agent"
	"magpie/agent/memory"
	"magpie/channels"
	"magpie/channels/terminal"
	"magpie/channels/web"
	"magpie/internal/access"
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
	// These features also serve the commands of the terminal.
	memory    *memory.Memory
	scheduler *scheduler.Scheduler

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
	w.router.Features = d.features(w)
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

// wireCore builds the router and the agent.
func (w *wiring) wireCore() {
	cfg := w.cfg
	workspaces := workspace.Folders(filepath.Join(cfg.DataDir, "workspaces"))
	people := w.newAccess()
	assistant := &agent.Agent{
		Store:        w.store,
		Housekeeper:  cfg.Agent.HousekeepingModel,
		Meter:        w.newMeter(people.Owners),
		Workspaces:   workspaces,
		MaxWorkspace: cfg.Sandbox.Limits().Disk,
		Deadline:     cfg.Agent.Deadline,
		Zone:         cfg.Zone(),
		Secrets:      w.secrets,
		Events:       w.events,
		Audit:        w.audit,
		Log:          w.log,
	}
	for _, m := range cfg.Models {
		assistant.Models = append(assistant.Models, m.Client())
	}
	w.router = &router.Router{Access: people, Channels: w.hub, Agent: assistant, Workspaces: workspaces, MaxWorkspace: assistant.MaxWorkspace}
	w.agent = assistant
	if cfg.Shared() {
		w.serve("witness", nil, func(ctx context.Context) { datadir.WatchVolume(ctx, w.store, cfg.DataDir, w.log) })
	}
	d := w.Daemon
	w.serve("workers", nil, func(ctx context.Context) {
		router.Work(ctx, func() *router.Router { return d.current.Load().router }, d.only)
	})
	w.serve("sweep", nil, d.sweep)
	w.serve("upkeep", nil, d.upkeep)
}

func (w *wiring) newAccess() *access.Access {
	cfg := w.cfg
	a := &access.Access{Store: w.store, Platforms: w.hub, Configured: as[store.ID](cfg.Owners), Operator: terminal.Operator, Web: cfg.WebChannel(),
		Allow: map[string][]string{}, Code: w.code, Zone: cfg.Zone(), Log: w.log}
	for name, channel := range cfg.Channels {
		a.Allow[name] = channel.Allow
	}
	for _, rule := range cfg.Tools {
		a.ToolRules = append(a.ToolRules, access.ToolRule{For: rule.For, Allow: as[feature.Group](rule.Allow), Deny: as[feature.Group](rule.Deny)})
	}
	for _, folder := range cfg.Folders {
		granted := workspace.Folder{Name: folder.Name, Path: folder.Path, Writable: folder.Writable}
		a.Folders = append(a.Folders, access.FolderGrant{Folder: granted, Chats: as[store.ID](folder.Chats)})
	}
	for _, m := range cfg.Models {
		a.Models = append(a.Models, m.Name)
		if m.Offered {
			a.Offered = append(a.Offered, m.Name)
		}
	}
	return a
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
		Store:   w.store, Router: w.router, Meter: w.agent.Meter,
		Events: w.events, Log: w.log, Current: func() *console.Console { return d.current.Load().console.Console },
	}
	w.console = served{c, sync.OnceValue(c.Handler)}
	operatorAPI := sync.OnceValue(c.OperatorAPI)
	w.control.HandleFunc(console.Prefix+"/", func(out http.ResponseWriter, r *http.Request) { operatorAPI().ServeHTTP(out, r) })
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
