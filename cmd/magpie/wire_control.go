package main

import (
	"magpie/agent"
	"magpie/agent/background"
	"magpie/agent/control"
	"magpie/agent/genes"
	"magpie/agent/goal"
	"magpie/agent/hook"
	"magpie/agent/tools"
)

// wireControl adds what watches and steers a turn: the guard, genes and goals.
func (d *daemon) wireControl(cfg *config, assistant *agent.Agent) {
	guard := &control.Guard{Store: d.store, MaxSteps: cfg.Agent.MaxSteps, MaxTokens: cfg.Agent.MaxTurnTokens, Log: d.log}
	pool := &genes.Pool{Store: d.store, Secrets: assistant.Secrets, Log: d.log}
	keeper := &goal.Keeper{Store: d.store, Secrets: assistant.Secrets, Log: d.log}

	assistant.Guard, assistant.Tools = guard, append(assistant.Tools, pool.Tool())
	assistant.Hooks = append(assistant.Hooks,
		hook.Set{After: guard.After},
		hook.Set{Notes: keeper.Notes, Remind: keeper.Remind, After: keeper.After},
		hook.Set{Group: tools.Memory, Notes: pool.Notes, After: pool.After})
	assistant.Chores[control.Chore], assistant.Chores[genes.Chore], assistant.Chores[goal.Chore] = guard.Learn, pool.Learn, keeper.Check
	d.router.Stops = append(d.router.Stops, keeper.Stop)
	d.addCommands("", control.Why(d.store), keeper.Command())
	d.addCommands(tools.Memory, pool.Command())
	d.addCommands(tools.Subagents, background.Tasks{Store: d.store}.Command())
}
