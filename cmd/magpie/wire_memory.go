package main

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"

	"magpie/agent"
	"magpie/agent/genes"
	"magpie/agent/goal"
	"magpie/agent/hook"
	"magpie/agent/memory"
	"magpie/agent/tools"
	"magpie/internal/document"
	"magpie/store"
)

// wireMemory attaches long-term memory to the agent's hooks, the chat commands and the control mux.
func (d *daemon) wireMemory(cfg *config, assistant *agent.Agent) {
	settings := memory.Config{
		Store:       d.store,
		Personality: filepath.Join(cfg.DataDir, "personality.md"),
		Documents:   document.Reader{Hidden: cfg.hidden()},
		Spool:       d.router.Channels.Spool,
		Reflect:     cfg.Memory.Reflect,
		Kinds:       []string{string(genes.Kind), string(goal.Kind)},
		Erase:       d.router.Erase,
		Wipe: func(scope store.ID) error {
			sum := sha256.Sum256([]byte(scope)) // by which package browser names a profile
			return errors.Join(assistant.Workspaces.Wipe(string(scope)), os.RemoveAll(filepath.Join(cfg.DataDir, "browser", fmt.Sprintf("%x", sum[:16]))))
		},
		Zone:    cfg.zone(),
		Secrets: assistant.Secrets,
		Log:     d.log,
	}
	if embedding := cfg.Memory.Embedding; embedding.on() {
		settings.Embed, settings.EmbedModel = assistant.Embedder(embedding.client()), embedding.Model
	}
	mem := memory.New(settings)

	assistant.Memory, d.router.Deleted = mem, mem.Deleted
	assistant.Tools = append(assistant.Tools, mem.Tool())
	assistant.Hooks = append(assistant.Hooks, hook.Set{Group: tools.Memory, Notes: mem.Notes, After: mem.After})
	maps.Copy(assistant.Chores, mem.Chores())
	d.router.Commands = append(d.router.Commands, mem.Commands()...)
	d.serveMemory(mem)
}
