// Package config is the configuration: its sections, their rules, and how a file is read.
package config

import (
	"path/filepath"
	"slices"
	"time"

	"magpie/internal/app/backup"
	"magpie/skills/mcp"
)

// Config is the validated configuration. Its fields are the schema of the file, so a new
// key is one line here and one row in docs/configuration.md. The tags are:
//
//	key      the name in the file
//	default  what an absent or empty value becomes; a number that has one must be above zero
//	zero     "ok" if that number may be zero all the same
//
// A pointer is nil if its key is absent, which tells that from zero.
type Config struct {
	DataDir  string             `key:"data_dir" default:"./data"` // absolute once loaded
	Timezone string             `key:"timezone"`
	Owners   []string           `key:"owners"` // as "channel:id"
	Models   []Model            `key:"models"` // those that are on, in the order to try them
	Channels map[string]Channel `key:"channels"`
	Voice    struct {
		Transcription Voice `key:"transcription"`
		Speech        Voice `key:"speech"`
	} `key:"voice"`
	Agent      Agent      `key:"agent"`
	Budget     Budget     `key:"budget"`
	Memory     Memory     `key:"memory"`
	Scheduler  Scheduler  `key:"scheduler"`
	Retention  Retention  `key:"retention"`
	Sandbox    Sandbox    `key:"sandbox"`
	Folders    []Folder   `key:"folders"`
	Tools      []ToolRule `key:"tools"`
	Web        Web        `key:"web"`
	Console    Console    `key:"console"`
	Components struct {
		Secrets []string `key:"secrets"` // as NAME=value
	} `key:"components"`
	MCP   []MCPServer `key:"mcp"`
	Store struct {
		URL string `key:"url"`
	} `key:"store"`

	Path      string  // of the file, absolute
	realData  string  // the data folder that an eval's scratch one stands in for
	Text      string  // as it was read
	modelsOff []Model // kept for their secrets
	// Incomplete lists the settings that are wrong for want of a variable. No daemon may work with those.
	Incomplete error
}

type Agent struct {
	MaxSteps      int           `key:"max_steps" default:"60"`
	MaxTurnTokens int           `key:"max_turn_tokens" default:"2000000"`
	Deadline      time.Duration `key:"deadline" default:"15m"`
	// HousekeepingModel is the Name of one of Models, or empty for their usual order.
	HousekeepingModel string `key:"housekeeping_model"`
}

// Budget holds daily limits, of which zero is none. Costs are in US dollars.
type Budget struct {
	MemberTokensPerDay int     `key:"member_tokens_per_day" default:"500000" zero:"ok"`
	MemberCostPerDay   float64 `key:"member_cost_per_day"`
	SharedTokensPerDay int     `key:"shared_tokens_per_day" default:"5000000" zero:"ok"` // of all but the turns that an owner began by writing
	TokensPerDay       int     `key:"tokens_per_day"`                                    // of the whole daemon, owners included, as is CostPerDay
	CostPerDay         float64 `key:"cost_per_day"`
}

type Memory struct {
	Embedding Embedding `key:"embedding"`
	Reflect   bool      `key:"reflect" default:"true"`
}

type Scheduler struct {
	MinInterval time.Duration `key:"min_interval" default:"1m"`
}

type Retention struct {
	// HistoryDays is how long history that no turn reads any more is kept. Zero is for ever.
	HistoryDays int `key:"history_days" default:"0" zero:"ok"`
}

// Secrets lists every key, token, secret and URL password, also of what is off.
func (c *Config) Secrets() []string {
	var all []string
	add := func(secret string, links ...string) {
		all = append(all, secret)
		for _, link := range links {
			all = append(all, urlSecrets(link)...)
		}
	}
	for _, m := range slices.Concat(c.Models, c.modelsOff, []Model{c.Memory.Embedding.AsModel()}) {
		add(m.APIKey, m.BaseURL, m.Proxy)
	}
	for _, m := range []Voice{c.Voice.Transcription, c.Voice.Speech} {
		add(m.APIKey, m.BaseURL, m.Proxy)
	}
	for _, channel := range c.Channels {
		add(channel.Token, channel.APIURL, channel.WebhookURL, channel.Proxy)
		add(channel.Secret, channel.TokenURL)
	}
	for _, provider := range c.Web.Search {
		add(provider.APIKey, provider.URL)
	}
	for _, hook := range c.Console.Hooks {
		add(hook.Secret)
	}
	for _, value := range c.ComponentSecrets() {
		add(value)
	}
	for _, server := range c.MCP {
		all = append(all, mcp.Server(server).Secrets()...)
	}
	all = slices.Concat(all, []string{c.Console.Token}, urlSecrets(c.Web.Proxy), urlSecrets(c.Store.URL))
	return slices.DeleteFunc(all, func(secret string) bool { return secret == "" })
}

// check applies the rules that a value's type cannot express, and brings values into their final form.
func (f *configFile) check(c *Config) {
	c.DataDir = f.absolute(c, "data_dir", c.DataDir)
	if c.Timezone != "" && namedZone(c.Timezone) == nil {
		f.reject("timezone", "is not a known zone; use an IANA name such as Asia/Shanghai, or leave it out for the host's")
	}
	f.checkModels(c)
	f.checkEmbedding(c)
	f.checkVoice(c)
	f.checkChannels(c)
	f.checkOwners(c)
	f.checkFolders(c)
	f.checkTools(c)
	f.checkWeb(c)
	f.checkExtensions(c)
	f.checkConsole(c)
	if c.Shared() && !isDatabaseURL(c.Store.URL) {
		f.reject("store.url", "must look like postgres://user:password@host:5432/database, with signs in the password percent-encoded")
	}
}

// TerminalOnly reports whether neither a platform nor the console leads to the bot.
func (c *Config) TerminalOnly() bool { return len(c.ChannelsOn()) == 0 && c.Console.Listen == "" }

// Blank reports whether there is neither a model nor a channel.
func (c *Config) Blank() bool { return len(c.Models) == 0 && len(c.ChannelsOn()) == 0 }

// Shared reports whether other daemons may use the store and the data folder.
func (c *Config) Shared() bool { return c.Store.URL != "" }

// StoreFile is where the store is, unless it is shared.
func (c *Config) StoreFile() string { return filepath.Join(c.DataDir, backup.StoreFile) }

// Scratch is a configuration for a daemon that works in another folder, and that hides what this one's does.
func (c *Config) Scratch(dir string) *Config {
	return &Config{Path: c.Path, realData: c.DataDir, DataDir: dir, Timezone: c.Zone().String(), Sandbox: c.Sandbox}
}
