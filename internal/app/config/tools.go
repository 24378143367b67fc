package config

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	webtools "magpie/agent/tools/web"
	"magpie/internal/feature"
	"magpie/internal/sandbox"
	"magpie/internal/settings"
	"magpie/internal/web"
	"magpie/skills/mcp"
)

// Sandbox limits commands.
type Sandbox struct {
	Network     bool     `key:"network" default:"true" doc:"For owners' commands; members' never have it"`
	MemoryMB    int      `key:"memory_mb" default:"1024" doc:"Per command, with its children"`
	Processes   int      `key:"processes" default:"128" doc:"Per command"`
	WorkspaceMB int      `key:"workspace_mb" default:"2048" doc:"Per workspace, with its components' state"`
	Approved    []string `key:"approved" doc:"Exact host commands that owners run without /approve. Use absolute paths"`
}

// Limits are in the form that the sandbox takes.
func (c Sandbox) Limits() sandbox.Limits {
	return sandbox.Limits{Memory: int64(c.MemoryMB) << 20, Processes: c.Processes, Disk: int64(c.WorkspaceMB) << 20}
}

// Folder is a folder of the host that some chats may use.
type Folder struct {
	Name     string   `key:"name" doc:"What the model calls it"`
	Path     string   `key:"path" doc:"A host folder that neither holds this file nor overlaps data_dir"`
	Writable bool     `key:"writable" doc:"Otherwise read-only"`
	Chats    []string `key:"chats" doc:"Groups and private chats, as channel:id or terminal:local"`
}

// ToolRule switches groups of tools on or off for some people.
type ToolRule struct {
	For   string   `key:"for" doc:"owners, members, or a person's, group's or server's channel:id"`
	Allow []string `key:"allow" doc:"[Tool groups](tools.md) to switch on"`
	Deny  []string `key:"deny" doc:"[Groups](tools.md) to switch off"`
}

// Choices implements settings.Chooser.
func (*ToolRule) Choices(key string) (groups []string) {
	if key == "for" {
		return nil
	}
	for _, group := range []feature.Group{feature.Files, feature.Schedules, feature.Shell, feature.Web, feature.Browser, feature.System,
		feature.Skills, feature.Components, feature.MCP, feature.Memory, feature.Subagents} {
		groups = append(groups, string(group))
	}
	return groups
}

// Web says what the web tools may reach.
type Web struct {
	AllowPrivate []string `key:"allow_private" doc:"The private hosts, host:port pairs, addresses or CIDR ranges that are allowed"`
	AllowDomains []string `key:"allow_domains" doc:"If set, only these and their subdomains"`
	DenyDomains  []string `key:"deny_domains" doc:"Never these or their subdomains"`
	Proxy        string   `key:"proxy" is:"proxy" doc:"For these and search. Default: none"`
	Search       []Search `key:"search" doc:"Tried in order, and DuckDuckGo last"`
}

// Search is a search service.
type Search struct {
	Provider string   `key:"provider" choices:"searxng brave tavily bocha duckduckgo" doc:"The service"`
	APIKey   string   `key:"api_key" secret:"true" doc:"For Brave, Tavily and Bocha"`
	URL      string   `key:"url" secret:"part" doc:"Replaces the provider's; may be private. SearXNG needs it"`
	Price    *float64 `key:"price" doc:"Per search; built in for Brave and Tavily"`
}

// Check implements settings.Checker.
func (c *Search) Check(s settings.Section) {
	if err := c.Service().Validate(); err != nil && !s.Rejected("provider") {
		s.Reject("", "%v", err)
	}
}

// Service is the form that the search tool takes.
func (c Search) Service() webtools.Provider {
	return webtools.Provider{Provider: c.Provider, APIKey: c.APIKey, URL: c.URL}
}

// Guard enforces the section.
func (c Web) Guard() web.Guard {
	return web.Guard{AllowPrivate: c.AllowPrivate, AllowDomains: c.AllowDomains, DenyDomains: c.DenyDomains, Proxy: c.Proxy}
}

// Check implements settings.Checker.
func (c *Web) Check(s settings.Section) {
	for key, guard := range map[string]web.Guard{
		"allow_private": {AllowPrivate: c.AllowPrivate},
		"allow_domains": {AllowDomains: c.AllowDomains},
		"deny_domains":  {DenyDomains: c.DenyDomains},
	} {
		if err := guard.Validate(); err != nil {
			s.Reject(key, "%v", err)
		}
	}
}

func (c *Config) checkTools(s settings.Section) {
	for i, rule := range c.Tools {
		if rule.For != "owners" && rule.For != "members" && !c.isID(rule.For) {
			s.Reject(settings.Index("tools", i)+".for", "must be owners, members, or an id such as telegram:1002 as /whoami shows it")
		}
	}
	for i, server := range c.MCP {
		if slices.ContainsFunc(c.MCP[:i], func(earlier MCPServer) bool { return earlier.Name == server.Name }) {
			s.Reject(settings.Index("mcp", i)+".name", "is that of an earlier server; give each a name of its own")
		}
	}
}

func (c *Config) checkFolders(s settings.Section) {
	for i := range c.Folders {
		folder, key := &c.Folders[i], settings.Index("folders", i)
		if folder.Name == "" || folder.Path == "" || len(folder.Chats) == 0 {
			s.Reject(key, "needs a name, a path and a list of chats")
			continue
		}
		folder.Path = c.absolute(s, key+".path", folder.Path)
		if info, err := os.Stat(folder.Path); err == nil && !info.IsDir() {
			s.Reject(key+".path", "must be a folder")
		}
		if within(folder.Path, c.DataDir) || within(c.DataDir, folder.Path) || within(folder.Path, c.Path) {
			s.Reject(key+".path", "would give away the configuration or people's data; grant a folder that holds neither this file nor any of data_dir")
		}
		for j, chat := range folder.Chats {
			if !c.isID(chat) {
				s.Reject(settings.Index(key+".chats", j), "must be a person's or a group's id, such as telegram:1001, as /whoami shows it")
			}
		}
	}
}

// within reports whether a path lies in a folder or is that folder, following links.
func within(folder, path string) bool {
	rest, err := filepath.Rel(realPath(folder), realPath(path))
	return err == nil && filepath.IsLocal(rest)
}

// realPath resolves the links in as much of an absolute path as exists.
func realPath(path string) string {
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return resolved
	}
	if parent := filepath.Dir(path); parent != path {
		return filepath.Join(realPath(parent), filepath.Base(path))
	}
	return path
}

// MCPServer converts to an mcp.Server.
type MCPServer struct {
	Name    string   `key:"name" doc:"Names the [server](extensions.md#mcp-servers) in its tools' names"`
	Command []string `key:"command" secret:"part" doc:"A stdio server's program and arguments"`
	Env     []string `key:"env" secret:"part" doc:"Its NAME=value pairs"`
	URL     string   `key:"url" secret:"part" doc:"Or else a streamable HTTP server"`
	Headers []string `key:"headers" secret:"part" doc:"Its \"Name: value\" lines"`
	Members bool     `key:"members" doc:"Members get its tools too"`
}

// Check implements settings.Checker.
func (c *MCPServer) Check(s settings.Section) {
	if err := mcp.Server(*c).Validate(); err != nil {
		s.Reject("", "%v", err)
	}
}

// Secrets finds the secret parts of the server's values.
func (c *MCPServer) Secrets() []string { return mcp.Server(*c).Secrets() }

// Components is what components are given.
type Components struct {
	Pairs []string `key:"secrets" secret:"part" doc:"NAME=value, for [components](extensions.md#components) that ask"`
}

// Values returns the secrets by name.
func (c *Components) Values() map[string]string {
	values := map[string]string{}
	for _, pair := range c.Pairs {
		if name, value, _ := strings.Cut(pair, "="); value != "" {
			values[name] = value
		}
	}
	return values
}

// Secrets lists the values.
func (c *Components) Secrets() []string { return slices.Collect(maps.Values(c.Values())) }

// Check implements settings.Checker.
func (c *Components) Check(s settings.Section) {
	for i, pair := range c.Pairs {
		if name, _, joined := strings.Cut(pair, "="); !joined || name == "" {
			s.Reject(settings.Index("secrets", i), "must be NAME=value")
		}
	}
}
