package config

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"magpie/agent/tools"
	webtools "magpie/agent/tools/web"
	"magpie/internal/sandbox"
	"magpie/internal/web"
	"magpie/skills/mcp"
)

type Sandbox struct {
	Network     bool     `key:"network" default:"true"` // for owners; members never have it
	MemoryMB    int      `key:"memory_mb" default:"1024"`
	Processes   int      `key:"processes" default:"128"`
	WorkspaceMB int      `key:"workspace_mb" default:"2048"`
	Approved    []string `key:"approved"`
}

func (c Sandbox) Limits() sandbox.Limits {
	return sandbox.Limits{Memory: int64(c.MemoryMB) << 20, Processes: c.Processes, Disk: int64(c.WorkspaceMB) << 20}
}

// Hidden lists what no sandboxed program may read, wherever it lies.
func (c *Config) Hidden() []string {
	return slices.Compact([]string{c.Path, c.DataDir, cmp.Or(c.realData, c.DataDir)})
}

type Folder struct {
	Name     string   `key:"name"`
	Path     string   `key:"path"` // absolute once loaded
	Writable bool     `key:"writable"`
	Chats    []string `key:"chats"`
}

type ToolRule struct {
	For   string   `key:"for"`
	Allow []string `key:"allow"`
	Deny  []string `key:"deny"`
}

type Web struct {
	AllowPrivate []string `key:"allow_private"`
	AllowDomains []string `key:"allow_domains"`
	DenyDomains  []string `key:"deny_domains"`
	Proxy        string   `key:"proxy"`
	Search       []Search `key:"search"`
}

// Search converts to a webtools.Provider.
type Search struct {
	Provider string   `key:"provider"`
	APIKey   string   `key:"api_key"`
	URL      string   `key:"url"`
	Price    *float64 `key:"price"` // of one search, in US dollars
}

func (c Search) Service() webtools.Provider {
	return webtools.Provider{Provider: c.Provider, APIKey: c.APIKey, URL: c.URL}
}

func (c Web) Guard() web.Guard {
	return web.Guard{AllowPrivate: c.AllowPrivate, AllowDomains: c.AllowDomains, DenyDomains: c.DenyDomains, Proxy: c.Proxy}
}

func (f *configFile) checkWeb(c *Config) {
	f.checkProxy("web.proxy", c.Web.Proxy)
	for key, guard := range map[string]web.Guard{
		"web.allow_private": {AllowPrivate: c.Web.AllowPrivate},
		"web.allow_domains": {AllowDomains: c.Web.AllowDomains},
		"web.deny_domains":  {DenyDomains: c.Web.DenyDomains},
	} {
		if err := guard.Validate(); err != nil {
			f.reject(key, "%v", err)
		}
	}
	for i, provider := range c.Web.Search {
		if err := provider.Service().Validate(); err != nil {
			f.reject(indexKey("web.search", i), "%v", err)
		}
	}
}

func (f *configFile) checkTools(c *Config) {
	groups := []tools.Group{tools.Files, tools.Schedules, tools.Shell, tools.Web, tools.Browser, tools.System,
		tools.Skills, tools.Components, tools.MCP, tools.Memory, tools.Subagents}
	for i, rule := range c.Tools {
		key := indexKey("tools", i)
		if rule.For != "owners" && rule.For != "members" && !c.isID(rule.For) {
			f.reject(key+".for", "must be owners, members, or an id such as telegram:1002 as /whoami shows it")
		}
		for list, names := range map[string][]string{".allow": rule.Allow, ".deny": rule.Deny} {
			for j, name := range names {
				if !slices.Contains(groups, tools.Group(name)) {
					f.reject(indexKey(key+list, j), "must be one of %s", groups)
				}
			}
		}
	}
}

func (f *configFile) checkFolders(c *Config) {
	for i := range c.Folders {
		folder, key := &c.Folders[i], indexKey("folders", i)
		if folder.Name == "" || folder.Path == "" || len(folder.Chats) == 0 {
			f.reject(key, "needs a name, a path and a list of chats")
			continue
		}
		folder.Path = f.absolute(c, key+".path", folder.Path)
		if info, err := os.Stat(folder.Path); err == nil && !info.IsDir() {
			f.reject(key+".path", "must be a folder")
		}
		if within(folder.Path, c.DataDir) || within(c.DataDir, folder.Path) || within(folder.Path, c.Path) {
			f.reject(key+".path", "would give away the configuration or people's data; grant a folder that holds neither this file nor any of data_dir")
		}
		for j, chat := range folder.Chats {
			if !c.isID(chat) {
				f.reject(indexKey(key+".chats", j), "must be a person's or a group's id, such as telegram:1001, as /whoami shows it")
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
	Name    string   `key:"name"`
	Command []string `key:"command"`
	Env     []string `key:"env"`
	URL     string   `key:"url"`
	Headers []string `key:"headers"`
	Members bool     `key:"members"`
}

func (c *Config) ComponentSecrets() map[string]string {
	values := map[string]string{}
	for _, entry := range c.Components.Secrets {
		if name, value, _ := strings.Cut(entry, "="); value != "" {
			values[name] = value
		}
	}
	return values
}

func (f *configFile) checkExtensions(c *Config) {
	for i, entry := range c.Components.Secrets {
		if name, _, joined := strings.Cut(entry, "="); !joined || name == "" {
			f.reject(indexKey("components.secrets", i), "must be NAME=value")
		}
	}
	for i, server := range c.MCP {
		if err := mcp.Server(server).Validate(); err != nil {
			f.reject(indexKey("mcp", i), "%v", err)
		}
		if slices.ContainsFunc(c.MCP[:i], func(earlier MCPServer) bool { return earlier.Name == server.Name }) {
			f.reject(indexKey("mcp", i)+".name", "is that of an earlier server; give each a name of its own")
		}
	}
}
