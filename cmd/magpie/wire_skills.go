package main

import (
	"context"
	"path/filepath"

	"magpie/agent/hook"
	"magpie/agent/tools"
	"magpie/skills/components"
	"magpie/skills/mcp"
	"magpie/skills/packs"
	"magpie/skills/routines"
)

// wireSkills adds what extends the agent while it runs: skills, components, MCP servers and routines.
func (w *wiring) wireSkills() {
	cfg, assistant := w.cfg, w.agent
	library := packs.New(packs.Config{Dir: filepath.Join(cfg.DataDir, "skills"), Workspaces: assistant.Workspaces, Dial: cfg.Web.guard().DialContext, Log: w.log})
	d, settings := w.daemon, components.Config{Limits: cfg.Sandbox.limits(), MinInterval: cfg.Scheduler.MinInterval, Values: cfg.componentSecrets()}
	registry := keep(w, "components", settings, func() (*components.Registry, func(context.Context)) {
		settings.Dir, settings.StateDir = filepath.Join(cfg.DataDir, "components"), filepath.Join(cfg.DataDir, "components.state")
		settings.Store, settings.Hidden, settings.Secrets, settings.Log = d.store, cfg.hidden(), d.secrets, d.log
		settings.Reserved, settings.Owners, settings.Allowed = assistant.BuiltIn, d.Owners, d.allowed
		registry := components.New(settings)
		return registry, func(ctx context.Context) {
			if d.only == "" || !cfg.shared() { // it would keep the role from a daemon that runs them all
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
	assistant.Hooks = append(assistant.Hooks, hook.Set{Group: tools.Skills, Notes: func(ctx context.Context, m hook.Message) string {
		return library.Hints(ctx, m.Origin, m.Workspace, m.Text)
	}})
	assistant.AwaitTool, assistant.WatchEnded = clients.Await, registry.Ended
	w.addCommands("", routines.Command(assistant.Workspaces))
	w.addCommands(tools.Skills, library.Commands()...)
	w.addCommands(tools.Components, registry.Commands()...)
}

func (w *wiring) addCommands(group tools.Group, commands ...tools.Command) {
	for _, command := range commands {
		command.Group = group
		w.router.Commands = append(w.router.Commands, command)
	}
}
