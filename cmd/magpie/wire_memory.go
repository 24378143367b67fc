package main

import (
	"context"
	"errors"
	"maps"
	"path/filepath"

	"magpie/agent/genes"
	"magpie/agent/goal"
	"magpie/agent/hook"
	"magpie/agent/memory"
	"magpie/agent/tools"
	"magpie/internal/document"
	"magpie/store"
)

// wireMemory attaches long-term memory to the agent's hooks, the chat commands and the control mux.
func (w *wiring) wireMemory() {
	cfg, assistant := w.cfg, w.agent
	settings := memory.Config{
		Store:       w.store,
		Personality: filepath.Join(cfg.DataDir, "personality.md"),
		Documents:   document.Reader{Hidden: cfg.hidden()},
		Spool:       w.router.Channels.Spool,
		Reflect:     cfg.Memory.Reflect,
		Kinds:       []string{string(genes.Kind), string(goal.Kind)},
		Erase:       w.router.Erase,
		Wipe: func(scope store.ID) error {
			return errors.Join(w.shell.Forget(context.Background(), scope), w.browsers.Forget(context.Background(), string(scope)), assistant.Workspaces.Wipe(string(scope)))
		},
		Zone:    cfg.zone(),
		Secrets: assistant.Secrets,
		Log:     w.log,
	}
	if embedding := cfg.Memory.Embedding; embedding.on() {
		settings.Embed, settings.EmbedModel = assistant.Embedder(embedding.client()), embedding.Model
	}
	mem := memory.New(settings)
	w.memory, w.router.Memory = mem, mem

	assistant.Memory = mem
	assistant.Tools = append(assistant.Tools, mem.Tool())
	assistant.Hooks = append(assistant.Hooks, hook.Set{Group: tools.Memory, Notes: mem.Notes, After: mem.After})
	maps.Copy(assistant.Chores, mem.Chores())
	w.router.Commands = append(w.router.Commands, mem.Commands()...)
	w.serveMemory(mem)
}
