package main

import (
	"slices"
	"strings"

	"magpie/skills/mcp"
)

// mcpConfig converts to an mcp.Server.
type mcpConfig struct {
	Name    string   `key:"name"`
	Command []string `key:"command"`
	Env     []string `key:"env"`
	URL     string   `key:"url"`
	Headers []string `key:"headers"`
	Members bool     `key:"members"`
}

func (c *config) componentSecrets() map[string]string {
	values := map[string]string{}
	for _, entry := range c.Components.Secrets {
		if name, value, _ := strings.Cut(entry, "="); value != "" {
			values[name] = value
		}
	}
	return values
}

func (f *configFile) checkExtensions(c *config) {
	for i, entry := range c.Components.Secrets {
		if name, _, joined := strings.Cut(entry, "="); !joined || name == "" {
			f.reject(indexKey("components.secrets", i), "must be NAME=value")
		}
	}
	for i, server := range c.MCP {
		if err := mcp.Server(server).Validate(); err != nil {
			f.reject(indexKey("mcp", i), "%v", err)
		}
		if slices.ContainsFunc(c.MCP[:i], func(earlier mcpConfig) bool { return earlier.Name == server.Name }) {
			f.reject(indexKey("mcp", i)+".name", "is that of an earlier server; give each a name of its own")
		}
	}
}
