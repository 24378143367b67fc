package daemon

import (
	"context"
	"path/filepath"

	"magpie/agent"
	"magpie/agent/control"
	"magpie/agent/delegate"
	"magpie/agent/genes"
	"magpie/agent/goal"
	"magpie/agent/memory"
	"magpie/agent/plan"
	"magpie/agent/tools/ask"
	"magpie/agent/tools/browser"
	"magpie/agent/tools/files"
	"magpie/agent/tools/shell"
	"magpie/agent/tools/web"
	"magpie/agent/usage"
	"magpie/channels"
	"magpie/internal/audit"
	"magpie/internal/document"
	"magpie/internal/feature"
	"magpie/scheduler"
	"magpie/skills/components"
	"magpie/skills/mcp"
	"magpie/skills/packs"
	"magpie/skills/routines"
	"magpie/store"
)

// allFeatures lists all that the bot can do. Their tools, chat commands and hooks come in this order.
func allFeatures(w *wiring) feature.Set {
	cfg, workspaces := w.cfg, w.agent.Workspaces
	return feature.Set{
		{Name: "audit", Wipe: w.wipeAudit},
		agent.Feature(),
		usage.Feature(w.agent.Meter),
		files.Feature(w.filesConfig()),
		keepFeature(w, "shell", cfg.Sandbox, w.newShell).Feature(),
		w.newScheduler().Feature(),
		ask.Feature(),
		web.Feature(w.webConfig()),
		keepFeature(w, "browser", cfg.Web, w.newBrowsers).Feature(),
		packs.New(packs.Config{Dir: w.path("skills"), Workspaces: workspaces, Dial: cfg.Web.Guard().DialContext, Log: w.log}).Feature(),
		w.keepComponents().Feature(),
		keepFeature(w, "mcp", cfg.MCP, w.newMCP).Feature(),
		routines.Feature(cfg.Zone()),
		w.newMemory().Feature(),
		(&control.Guard{Store: w.store, MaxSteps: cfg.Agent.MaxSteps, MaxTokens: cfg.Agent.MaxTurnTokens, Log: w.log}).Feature(),
		(&goal.Tracker{Store: w.store, Secrets: w.secrets, Log: w.log}).Feature(),
		(&genes.Pool{Store: w.store, Secrets: w.secrets, Log: w.log}).Feature(),
		plan.Feature(),
		delegate.Feature(w.store),
		w.console.Feature(),
		w.router.Feature(),
	}
}

// keepFeature is keep for a feature of that name, whose programs or connections must outlive a reload.
func keepFeature[T interface{ Feature() feature.Feature }](w *wiring, name string, settings any, build func() T) T {
	return keep(w, name, settings, func() (T, func(context.Context)) {
		built := build()
		return built, w.runner(built.Feature())
	})
}

// runFeatures runs those that are not kept, until the configuration changes.
func (w *wiring) runFeatures() {
	for _, f := range w.router.Features {
		if f.Run != nil && w.parts[f.Name] == nil {
			w.serve(f.Name, w.cfg, w.runner(f))
		}
	}
}

func (d *Daemon) runner(f feature.Feature) func(context.Context) {
	return func(ctx context.Context) { f.Run(ctx, d.only) }
}

func (w *wiring) path(name string) string { return filepath.Join(w.cfg.DataDir, name) }

func (w *wiring) documents() document.Reader { return document.Reader{Hidden: w.cfg.Hidden()} }

func (w *wiring) wipeAudit(_ context.Context, scope store.ID) error {
	return audit.Erase(w.path("audit"), string(scope))
}

func (w *wiring) filesConfig() files.Config {
	return files.Config{Workspaces: w.agent.Workspaces, MaxWorkspace: w.agent.MaxWorkspace, Spool: w.hub.Spool, Documents: w.documents(),
		Zone: w.cfg.Zone(), MaxFile: channels.MaxFile}
}

func (w *wiring) newScheduler() *scheduler.Scheduler {
	people := w.router.Access
	w.scheduler = &scheduler.Scheduler{
		Store:       w.store,
		Zone:        w.cfg.Zone(),
		ZoneIsHosts: w.cfg.Timezone == "",
		MinInterval: w.cfg.Scheduler.MinInterval,
		Allowed:     w.allowed(feature.Schedules),
		MayHold:     func(channel string) bool { return w.hub.Limits(channel).LimitedReplies },
		Models: func(ctx context.Context, origin store.Origin) []string {
			return people.ModelsFor(people.IsOwner(ctx, origin))
		},
		People: people.IDs,
		Log:    w.log,
	}
	return w.scheduler
}

func (w *wiring) newShell() *shell.Runner {
	box := w.cfg.Sandbox
	return shell.New(shell.Config{
		Store:        w.store,
		Limits:       box.Limits(),
		OwnerNetwork: box.Network,
		Hidden:       w.cfg.Hidden(),
		Approved:     box.Approved,
		Allowed:      w.allowed(feature.Shell),
		Secrets:      w.secrets,
		Log:          w.log,
	})
}

func (w *wiring) webConfig() web.Config {
	settings := web.Config{Meters: w.searchMeters(), Guard: w.cfg.Web.Guard(), Documents: w.documents()}
	for _, provider := range w.cfg.Web.Search {
		settings.Search = append(settings.Search, provider.Service())
	}
	return settings
}

func (w *wiring) newBrowsers() *browser.Browsers {
	return browser.New(browser.Config{Profiles: w.path("browser"), Dial: w.cfg.Web.Guard().DialContext, Spool: w.hub.Spool})
}

func (w *wiring) newMCP() *mcp.Clients {
	var servers []mcp.Server
	for _, server := range w.cfg.MCP {
		servers = append(servers, mcp.Server(server))
	}
	return mcp.New(servers, w.log)
}

func (w *wiring) keepComponents() *components.Registry {
	d, cfg := w.Daemon, w.cfg
	settings := components.Config{Limits: cfg.Sandbox.Limits(), MinInterval: cfg.Scheduler.MinInterval, Values: cfg.Components.Values()}
	return keepFeature(w, "components", settings, func() *components.Registry {
		settings.Dir, settings.StateDir, settings.Workspaces = w.path("components"), w.path("components.state"), w.agent.Workspaces
		settings.Store, settings.Shared, settings.Hidden = d.store, cfg.Shared(), cfg.Hidden()
		settings.Owners, settings.Allowed = d.Owners, d.allowed(feature.Components)
		settings.Reserved = func(name string) bool { return d.current.Load().router.Features.Reserved(name) }
		settings.Secrets, settings.Log = d.secrets, d.log
		return components.New(settings)
	})
}

func (w *wiring) newMemory() *memory.Memory {
	settings := memory.Config{
		Store:       w.store,
		Personality: w.path("personality.md"),
		Documents:   w.documents(),
		Spool:       w.hub.Spool,
		Reflect:     w.cfg.Memory.Reflect,
		Zone:        w.cfg.Zone(),
		Secrets:     w.secrets,
		Log:         w.log,
	}
	if embedding := w.cfg.Memory.Embedding; embedding.On() {
		settings.Embed, settings.EmbedModel = w.agent.Embedder(embedding.Client(), w.router.IsOwner), embedding.Model
	}
	w.memory = memory.New(settings)
	return w.memory
}
