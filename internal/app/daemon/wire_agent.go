package daemon

import (
	"context"
	"errors"
	"maps"
	"path/filepath"

	"magpie/agent/background"
	"magpie/agent/control"
	"magpie/agent/genes"
	"magpie/agent/goal"
	"magpie/agent/hook"
	"magpie/agent/memory"
	"magpie/agent/tools"
	"magpie/internal/audit"
	"magpie/internal/document"
	"magpie/scheduler"
	"magpie/skills/components"
	"magpie/skills/mcp"
	"magpie/skills/packs"
	"magpie/skills/routines"
	"magpie/store"
)

// wireSkills adds what extends the agent while it runs: skills, components, MCP servers and routines.
func (w *wiring) wireSkills() {
	cfg, assistant := w.cfg, w.agent
	library := packs.New(packs.Config{Dir: filepath.Join(cfg.DataDir, "skills"), Workspaces: assistant.Workspaces, Dial: cfg.Web.Guard().DialContext, Log: w.log})
	d := w.Daemon
	settings := components.Config{Limits: cfg.Sandbox.Limits(), MinInterval: cfg.Scheduler.MinInterval, Values: cfg.Components.Values()}
	registry := keep(w, "components", settings, func() (*components.Registry, func(context.Context)) {
		settings.Dir, settings.StateDir = filepath.Join(cfg.DataDir, "components"), filepath.Join(cfg.DataDir, "components.state")
		settings.Store, settings.Hidden, settings.Secrets, settings.Log = d.store, cfg.Hidden(), d.secrets, d.log
		settings.Workspaces, settings.Reserved = assistant.Workspaces, assistant.BuiltIn
		settings.Owners = d.Owners
		settings.Allowed = d.allowed(tools.Components)
		registry := components.New(settings)
		return registry, func(ctx context.Context) {
			if d.only == "" || !cfg.Shared() { // it would keep the role from a daemon that runs them all
				registry.Run(ctx, d.only)
			}
		}
	})
	clients := keep(w, "mcp", cfg.MCP, func() (*mcp.Clients, func(context.Context)) {
		var servers []mcp.Server
		for _, server := range cfg.MCP {
			servers = append(servers, mcp.Server(server))
		}
		clients := mcp.New(servers, d.log)
		return clients, clients.Run
	})
	w.skills, w.components = library, registry

	assistant.Tools = append(assistant.Tools, library.Tool(), registry.Tool(), routines.Tool())
	assistant.Sources = []tools.Source{registry.Tools, clients.Tools}
	assistant.SkillFolders, assistant.Routine = library.Folders, routines.Load
	assistant.Hooks = append(assistant.Hooks, hook.Set{Group: tools.Skills, Notes: func(_ context.Context, m hook.Message) string {
		return library.Hints(m.Origin.Scope(), m.Text)
	}})
	assistant.AwaitTool, assistant.WatchEnded = clients.Await, registry.Ended
	w.addCommands("", routines.Command(assistant.Workspaces))
	w.addCommands(tools.Skills, library.Commands()...)
	w.addCommands(tools.Components, registry.Commands()...)
}

// wireMemory attaches long-term memory to the agent's hooks and the chat commands.
func (w *wiring) wireMemory() {
	cfg, assistant := w.cfg, w.agent
	settings := memory.Config{
		Store:       w.store,
		Personality: filepath.Join(cfg.DataDir, "personality.md"),
		Documents:   document.Reader{Hidden: cfg.Hidden()},
		Spool:       w.hub.Spool,
		Reflect:     cfg.Memory.Reflect,
		Kinds:       []string{string(genes.Kind), string(goal.Kind), scheduler.PastKind},
		Erase:       w.router.Erase,
		Wipe: func(scope store.ID) error {
			ctx := context.Background()
			return errors.Join(w.shell.Forget(ctx, scope), w.browsers.Forget(ctx, string(scope)), assistant.Workspaces.Wipe(string(scope)),
				w.components.Forget(ctx, scope), audit.Erase(filepath.Join(cfg.DataDir, "audit"), string(scope)))
		},
		Zone:    cfg.Zone(),
		Secrets: assistant.Secrets,
		Log:     w.log,
	}
	if embedding := cfg.Memory.Embedding; embedding.On() {
		settings.Embed, settings.EmbedModel = assistant.Embedder(embedding.Client()), embedding.Model
	}
	mem := memory.New(settings)
	w.memory, w.router.Memory = mem, mem

	assistant.Memory = mem
	assistant.Tools = append(assistant.Tools, mem.Tool())
	assistant.Hooks = append(assistant.Hooks, hook.Set{Group: tools.Memory, Notes: mem.Notes, After: mem.After})
	maps.Copy(assistant.Chores, mem.Chores())
	w.router.Commands = append(w.router.Commands, mem.Commands()...)
}

// wireSteering adds what watches and steers a turn: the guard, genes and goals.
func (w *wiring) wireSteering() {
	cfg, assistant := w.cfg, w.agent
	guard := &control.Guard{Store: w.store, MaxSteps: cfg.Agent.MaxSteps, MaxTokens: cfg.Agent.MaxTurnTokens, Log: w.log}
	pool := &genes.Pool{Store: w.store, Secrets: assistant.Secrets, Log: w.log}
	keeper := &goal.Keeper{Store: w.store, Secrets: assistant.Secrets, Log: w.log}

	w.genes = pool
	assistant.Guard = guard
	assistant.Tools = append(assistant.Tools, pool.Tool())
	assistant.Hooks = append(assistant.Hooks,
		hook.Set{After: guard.After},
		hook.Set{Notes: keeper.Notes, Remind: keeper.Remind, After: keeper.After},
		hook.Set{Group: tools.Memory, Notes: pool.Notes, Retract: pool.Retract, After: pool.After})
	assistant.Chores[control.Chore] = guard.Learn
	assistant.Chores[genes.Chore] = pool.Learn
	assistant.Chores[goal.Chore] = keeper.Check
	w.router.Stops = append(w.router.Stops, keeper.Stop)
	w.addCommands("", control.Why(w.store), keeper.Command())
	w.addCommands(tools.Memory, pool.Command())
	w.addCommands(tools.Subagents, background.Tasks{Store: w.store}.Command())
}
