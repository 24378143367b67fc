package main

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"path/filepath"
	"time"

	"magpie/agent"
	"magpie/agent/genes"
	"magpie/agent/hook"
	"magpie/agent/memory"
	"magpie/agent/tools"
	"magpie/agent/tools/browser"
	"magpie/agent/tools/shell"
	"magpie/channels"
	"magpie/channels/terminal"
	"magpie/internal/backup"
	"magpie/internal/workspace"
	"magpie/router"
	"magpie/scheduler"
	"magpie/skills/components"
	"magpie/skills/packs"
	"magpie/store"
)

// wiring is the stages as one configuration has them.
type wiring struct {
	*daemon
	cfg     *config
	router  *router.Router
	agent   *agent.Agent
	control *http.ServeMux // what commands reach through the socket

	shell      *shell.Runner
	browsers   *browser.Browsers
	memory     *memory.Memory
	genes      *genes.Pool
	skills     *packs.Library
	components *components.Registry
	console    served

	parts, earlier map[string]*part
	adapters       map[string]channels.Adapter // those that are new, by channel
}

// wire builds the stages from a configuration, keeping those of the earlier parts that it leaves as they are.
func (d *daemon) wire(cfg *config, earlier map[string]*part) (*wiring, error) {
	w := &wiring{daemon: d, cfg: cfg, control: http.NewServeMux(), parts: map[string]*part{}, earlier: earlier, adapters: map[string]channels.Adapter{}}
	defer func() { w.earlier = nil }() // or each wiring would keep all before it alive
	// This must come before anything writes to the data folder.
	if err := backup.CheckWhole(cfg.DataDir); err != nil {
		return nil, err
	}
	w.wireCore()
	w.wireVoice()
	w.wireTools()
	w.wireSkills()
	w.wireMemory()
	w.wireSteering()
	w.wireConsole()
	if err := w.wireChannels(); err != nil { // after the chat commands, which the platforms' menus list
		return nil, err
	}
	w.wireControl()
	// Only now that nothing can fail, as the hub is changed at once.
	for name, adapter := range w.adapters {
		d.hub.Add(name, adapter, cfg.Channels[name].Pace)
	}
	return w, nil
}

// wireControl adds the routes of the commands. The API's and the terminal chat's come with their stages.
func (w *wiring) wireControl() {
	w.control.HandleFunc("GET "+monitorRoute, w.serveEvents)
	w.control.HandleFunc("GET "+snapshotRoute, w.serveSnapshot)
	w.control.HandleFunc("POST "+sendRoute, w.serveSend)
	w.control.HandleFunc("POST "+doctorRoute, w.serveDoctor)
	w.control.HandleFunc("POST /memory/import", w.inScope(w.serveImport))
	w.control.HandleFunc("GET /memory/search", w.inScope(w.serveSearch))
	w.control.HandleFunc("GET /memory/export", w.inScope(w.serveExport))
}

// wireCore builds the router, the scheduler and the agent, to which the rest add.
func (w *wiring) wireCore() {
	cfg, hub, secrets := w.cfg, w.hub, w.secrets
	workspaces := workspace.Folders(filepath.Join(cfg.DataDir, "workspaces"))
	access := &router.Access{Store: w.store, Channels: hub, Configured: as[store.ID](cfg.Owners), Operator: terminal.Operator, Allow: map[string][]string{}, Code: w.code}
	for name, channel := range cfg.Channels {
		access.Allow[name] = channel.Allow
	}
	jobs := &scheduler.Scheduler{
		Store:       w.store,
		Zone:        cfg.zone(),
		ZoneIsHosts: cfg.Timezone == "",
		MinInterval: cfg.Scheduler.MinInterval,
		Allowed:     w.allowed(tools.Schedules),
		MayHold:     func(channel string) bool { return hub.Limits(channel).Rationed },
		Log:         w.log,
	}
	assistant := &agent.Agent{
		Store:       w.store,
		Housekeeper: cfg.Agent.HousekeepingModel,
		Meter:       w.newMeter(access.Owners),
		Owners:      access.Owners,
		IsOwner:     access.IsOwner,
		Chores:      map[string]hook.Chore{},
		Workspaces:  workspaces,
		Ended:       jobs.Ended,
		Deadline:    cfg.Agent.Deadline,
		Zone:        cfg.zone(),
		Secrets:     secrets,
		Events:      w.events,
		Log:         w.log,
	}
	routes := &router.Router{Access: access, Scheduler: jobs, Agent: assistant, Workspaces: workspaces, Log: w.log}
	for _, m := range cfg.Models {
		assistant.Models = append(assistant.Models, m.client())
		routes.Models = append(routes.Models, m.Name)
		if m.Offered {
			routes.Offered = append(routes.Offered, m.Name)
		}
	}
	jobs.Models = func(ctx context.Context, origin store.Origin) []string {
		return routes.ModelsFor(access.IsOwner(ctx, origin))
	}
	w.router = routes
	w.addCommands("", assistant.Meter.Commands()...)
	w.agent = assistant
	if cfg.shared() {
		w.serve("witness", nil, func(ctx context.Context) { w.witness(ctx, cfg.DataDir) })
	}
	w.serve("scheduler", cfg, func(ctx context.Context) { jobs.Run(ctx, w.only) })
	d := w.daemon
	w.serve("workers", nil, func(ctx context.Context) {
		router.Work(ctx, func() *router.Router { return d.current.Load().router }, d.only)
	})
	w.serve("sweep", nil, d.sweep)
	w.serve("upkeep", nil, d.upkeep)
}

func (w *wiring) wireChannels() error {
	d := w.daemon
	run := func(name string) func(context.Context) {
		return func(ctx context.Context) {
			if d.only == "" || d.only == name {
				d.hub.Run(ctx, d, name)
			}
		}
	}
	w.control.Handle("GET "+chatRoute, keep(w, "terminal", nil, func() (*terminal.Adapter, func(context.Context)) {
		adapter := terminal.New(d.hub, w.agent.Workspaces, workspace.Spool(filepath.Join(w.cfg.DataDir, "attached")))
		w.adapters[terminal.Name] = adapter
		if w.cfg.shared() {
			return adapter, func(ctx context.Context) { adapter.WhileVisited(ctx, run(terminal.Name)) }
		}
		return adapter, run(terminal.Name)
	}))
	for _, name := range w.cfg.channelsOn() {
		channel := w.cfg.Channels[name]
		channel.Allow = nil // which needs no new connection
		var err error
		keep(w, "channel/"+name, channel, func() (struct{}, func(context.Context)) {
			w.adapters[name], err = newAdapter(channel, channels.Env{HTTP: newHTTPClient(channel.Proxy), Proxy: proxyFunc(channel.Proxy),
				Log: d.log.With("channel", name), Secret: d.secrets.Add, Commands: w.router.Menu()})
			return struct{}{}, run(name)
		})
		if err != nil {
			return fmt.Errorf("channels.%s: %w", name, err)
		}
	}
	return nil
}

// newHTTPClient has no timeout, as each call sets its own, and keeps enough connections for chats that run side by side.
func newHTTPClient(proxy string) *http.Client {
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.Proxy = proxyFunc(proxy)
	transport.MaxIdleConns, transport.MaxIdleConnsPerHost = 256, 256
	// Without pings, every call would wait on an HTTP/2 connection that has silently died.
	transport.HTTP2 = &http.HTTP2Config{SendPingTimeout: 30 * time.Second}
	return &http.Client{Transport: transport}
}

func proxyFunc(proxy string) func(*http.Request) (*url.URL, error) {
	if proxy == "" {
		return http.ProxyFromEnvironment
	}
	return func(*http.Request) (*url.URL, error) { return url.Parse(proxy) }
}

func (w *wiring) addCommands(group tools.Group, commands ...tools.Command) {
	for _, command := range commands {
		command.Group = group
		w.router.Commands = append(w.router.Commands, command)
	}
}

func as[T ~string](texts []string) (converted []T) {
	for _, text := range texts {
		converted = append(converted, T(text))
	}
	return converted
}
