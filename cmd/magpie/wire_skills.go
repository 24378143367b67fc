package main

import (
	"context"
	"path/filepath"

	"magpie/agent"
	"magpie/agent/hook"
	"magpie/agent/tools"
	"magpie/skills/components"
	"magpie/skills/mcp"
	"magpie/skills/packs"
	"magpie/skills/routines"
)

// wireSkills adds what extends the agent while it runs: skills, components, MCP servers and routines.
func (d *daemon) wireSkills(cfg *config, assistant *agent.Agent) {
	library := packs.New(packs.Config{Dir: filepath.Join(cfg.DataDir, "skills"), Workspaces: assistant.Workspaces, Dial: cfg.Web.guard().DialContext, Log: d.log})
	registry := components.New(components.Config{
		Dir:         filepath.Join(cfg.DataDir, "components"),
		StateDir:    filepath.Join(cfg.DataDir, "components.state"),
		Store:       d.store,
		Limits:      cfg.Sandbox.limits(),
		Hidden:      cfg.hidden(),
		MinInterval: cfg.Scheduler.MinInterval,
		Values:      cfg.componentSecrets(),
		Reserved:    assistant.BuiltIn,
		Owners:      d.router.Owners,
		Allowed:     d.router.Allowed,
		Secrets:     assistant.Secrets,
		Log:         d.log,
	})
	var servers []mcp.Server
	for _, server := range cfg.MCP {
		servers = append(servers, mcp.Server(server))
	}
	clients := mcp.New(servers, d.log)

	assistant.Tools = append(assistant.Tools, library.Tool(), registry.Tool(), routines.Tool())
	assistant.Sources = []tools.Source{registry.Tools, clients.Tools}
	assistant.SkillFolders, assistant.Routine = library.Folders, routines.Load
	assistant.Hooks = append(assistant.Hooks, hook.Set{Group: tools.Skills, Notes: func(ctx context.Context, m hook.Message) string {
		return library.Hints(ctx, m.Origin, m.Workspace, m.Text)
	}})
	assistant.AwaitTool, assistant.WatchEnded = clients.Await, registry.Ended
	d.addCommands("", routines.Command(assistant.Workspaces))
	d.addCommands(tools.Skills, library.Commands()...)
	d.addCommands(tools.Components, registry.Commands()...)
	d.services = append(d.services, registry.Run, func(ctx context.Context, _ string) { clients.Run(ctx) })
}

func (d *daemon) addCommands(group tools.Group, commands ...tools.Command) {
	for _, command := range commands {
		command.Group = group
		d.router.Commands = append(d.router.Commands, command)
	}
}
