package main

import (
	"context"
	"fmt"
	"math"
	"net/http"
	"net/url"
	"path/filepath"
	"time"

	"magpie/agent"
	"magpie/agent/budget"
	"magpie/agent/genes"
	"magpie/agent/hook"
	"magpie/agent/memory"
	"magpie/agent/tools"
	"magpie/agent/tools/browser"
	"magpie/agent/tools/shell"
	"magpie/channels"
	"magpie/channels/terminal"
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
}

// wire builds the stages from a configuration, keeping those of the earlier parts that it leaves as they are.
func (d *daemon) wire(cfg *config, earlier map[string]*part) (*wiring, error) {
	w := &wiring{daemon: d, cfg: cfg, control: http.NewServeMux(), parts: map[string]*part{}, earlier: earlier}
	defer func() { w.earlier = nil }()
	if err := w.wireBackup(); err != nil {
		return nil, err
	}
	w.wireCore()
	w.wireTools()
	w.wireSkills()
	w.wireMemory()
	w.wireControl()
	w.wireConsole()
	w.wireDoctor()
	return w, w.wireChannels() // last, as the platforms' menus list the commands, and the hub is changed at once
}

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
		Allowed:     access.Allowed,
		MayHold:     func(channel string) bool { return hub.Limits(channel).Rationed },
		Log:         w.log,
	}
	assistant := &agent.Agent{
		Store:       w.store,
		Housekeeper: cfg.Agent.HousekeepingModel,
		Meter: &budget.Meter{Store: w.store, Zone: cfg.zone(),
			Member: store.Limit{Tokens: int64(cfg.Budget.MemberTokensPerDay), Micros: micros(cfg.Budget.MemberCostPerDay)},
			Daemon: store.Limit{Tokens: int64(cfg.Budget.TokensPerDay), Micros: micros(cfg.Budget.CostPerDay)}},
		Owners:     access.Owners,
		IsOwner:    access.IsOwner,
		Chores:     map[string]hook.Chore{},
		Workspaces: workspaces,
		Ended:      jobs.Ended,
		Deadline:   cfg.Agent.Deadline,
		Zone:       cfg.zone(),
		Secrets:    secrets,
		Events:     w.events,
		Log:        w.log,
	}
	for _, m := range cfg.Models {
		assistant.Models = append(assistant.Models, m.client())
	}
	for _, m := range assistant.Models {
		jobs.Models = append(jobs.Models, m.Name())
	}
	w.router = &router.Router{Access: access, Models: jobs.Models, Scheduler: jobs, Agent: assistant, Workspaces: workspaces, Log: w.log}
	w.addCommands("", assistant.Meter.Command())
	w.agent = assistant
	if cfg.shared() {
		w.serve("witness", nil, func(ctx context.Context) { w.witness(ctx, cfg.DataDir) })
	}
	w.serve("scheduler", cfg, func(ctx context.Context) { jobs.Run(ctx, w.only) })
	d := w.daemon
	w.serve("workers", nil, func(ctx context.Context) {
		router.Work(ctx, func() *router.Router { return d.current.Load().router }, d.only)
	})
	if ear := cfg.Voice.Transcription; ear.on() {
		assistant.Transcribe = ear.client().Transcribe
	}
	if mouth := cfg.Voice.Speech; mouth.on() {
		client := mouth.client()
		w.router.Speak = func(ctx context.Context, text, format string) ([]byte, error) {
			return client.Speak(ctx, text, mouth.Voice, format)
		}
	}
}

func (w *wiring) wireChannels() error {
	d, fresh := w.daemon, map[string]channels.Adapter{}
	run := func(name string) func(context.Context) {
		return func(ctx context.Context) {
			if d.only == "" || d.only == name {
				d.hub.Run(ctx, d, name)
			}
		}
	}
	w.control.HandleFunc("GET "+monitorRoute, d.serveEvents)
	w.control.HandleFunc("POST "+sendRoute, w.serveSend)
	w.control.Handle("GET "+chatRoute, keep(w, "terminal", nil, func() (*terminal.Adapter, func(context.Context)) {
		adapter := terminal.New(d.hub, w.agent.Workspaces, workspace.Spool(filepath.Join(w.cfg.DataDir, "attached")))
		if fresh[terminal.Name] = adapter; w.cfg.shared() {
			return adapter, func(ctx context.Context) { adapter.WhileVisited(ctx, run(terminal.Name)) }
		}
		return adapter, run(terminal.Name)
	}))
	for _, name := range w.cfg.channelsOn() {
		channel := w.cfg.Channels[name]
		channel.Allow = nil // which needs no new connection
		var err error
		keep(w, "channel/"+name, channel, func() (struct{}, func(context.Context)) {
			fresh[name], err = newAdapter(channel, channels.Env{HTTP: newHTTPClient(channel.Proxy), Proxy: proxyFunc(channel.Proxy),
				Log: d.log.With("channel", name), Secret: d.secrets.Add, Commands: w.router.Menu()})
			return struct{}{}, run(name)
		})
		if err != nil {
			return fmt.Errorf("channels.%s: %w", name, err)
		}
	}
	for name, adapter := range fresh {
		d.hub.Add(name, adapter, w.cfg.Channels[name].Pace)
	}
	return nil
}

// newHTTPClient has no timeout, as each call sets its own, and keeps enough connections for chats that run side by side.
func newHTTPClient(proxy string) *http.Client {
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.Proxy, transport.MaxIdleConns, transport.MaxIdleConnsPerHost = proxyFunc(proxy), 256, 256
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

func micros(dollars float64) int64 { return int64(math.Ceil(dollars * 1e6)) }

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
