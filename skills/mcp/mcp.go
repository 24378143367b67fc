// Package mcp offers the tools of Model Context Protocol servers to the model.
//
// Start at client.go, which keeps one server connected. tool.go turns its tools into the model's.
package mcp

import (
	"context"
	"log/slog"
	"strings"
	"sync"
	"time"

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

// Await waits, for startTimeout at most, until the first attempt to connect to a tool's server has ended.
// For a name that is no configured server's, it returns at once.
func (c *Clients) Await(ctx context.Context, tool string) {
	for _, client := range c.all {
		if strings.HasPrefix(tool, toolPrefix(client.server.Name)) {
			select {
			case <-client.tried:
			case <-ctx.Done():
			case <-time.After(startTimeout):
			}
		}
	}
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
