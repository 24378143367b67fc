// Package mcp offers the tools of Model Context Protocol servers to the model.
package mcp

import (
	"context"
	"log/slog"
	"sync"

	"magpie/agent/tools"
	"magpie/store"
)

// Clients keeps a connection to each configured server.
type Clients struct{ all []*client }

// New prepares for servers that are valid and have distinct names. Nothing connects before Run.
func New(servers []Server, log *slog.Logger) *Clients {
	var clients Clients
	for _, server := range servers {
		clients.all = append(clients.all, newClient(server, log.With("mcp", server.Name)))
	}
	return &clients
}

// Run keeps the servers connected until ctx ends, and returns when their programs have stopped.
func (c *Clients) Run(ctx context.Context) {
	var running sync.WaitGroup
	for _, client := range c.all {
		running.Go(func() { client.run(ctx) })
	}
	running.Wait()
}

// Tools is a tools.Source of each server's last known tools. It never waits for a server.
func (c *Clients) Tools(_ context.Context, _ store.Origin, owner bool) (all []tools.Tool) {
	for _, client := range c.all {
		if owner || client.server.Members {
			client.mu.Lock()
			all = append(all, client.tools...)
			client.mu.Unlock()
		}
	}
	return all
}
