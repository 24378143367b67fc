package main

import (
	"magpie/agent/background"
	"magpie/agent/control"
	"magpie/agent/genes"
	"magpie/agent/goal"
	"magpie/agent/hook"
	"magpie/agent/tools"
)

// wireControl adds what watches and steers a turn: the guard, genes and goals.
func (w *wiring) wireControl() {
	cfg, assistant := w.cfg, w.agent
	guard := &control.Guard{Store: w.store, MaxSteps: cfg.Agent.MaxSteps, MaxTokens: cfg.Agent.MaxTurnTokens, Log: w.log}
	pool := &genes.Pool{Store: w.store, Secrets: assistant.Secrets, Log: w.log}
	keeper := &goal.Keeper{Store: w.store, Secrets: assistant.Secrets, Log: w.log}

	w.genes = pool
	assistant.Guard, assistant.Tools = guard, append(assistant.Tools, pool.Tool())
	assistant.Hooks = append(assistant.Hooks,
		hook.Set{After: guard.After},
		hook.Set{Notes: keeper.Notes, Remind: keeper.Remind, After: keeper.After},
		hook.Set{Group: tools.Memory, Notes: pool.Notes, After: pool.After})
	assistant.Chores[control.Chore], assistant.Chores[genes.Chore], assistant.Chores[goal.Chore] = guard.Learn, pool.Learn, keeper.Check
	w.router.Stops = append(w.router.Stops, keeper.Stop)
	w.addCommands("", control.Why(w.store), keeper.Command())
	w.addCommands(tools.Memory, pool.Command())
	w.addCommands(tools.Subagents, background.Tasks{Store: w.store}.Command())
}
