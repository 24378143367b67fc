// Package config is the configuration: a struct for each section, which describes itself to package settings.
//
// A new key is one field. Reading it, checking it, hiding it if it is secret and its line in docs/reference/configuration.md all follow.
package config

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
	_ "time/tzdata" // containers often have no zone files

	"magpie/channels"
	"magpie/internal/app/backup"
	"magpie/internal/charset"
	"magpie/internal/settings"
)

const (
	// DefaultPath is the file that is read if none is named.
	DefaultPath   = "config.yaml"
	maxConfigSize = 1 << 20
)

// Config is the validated configuration.
type Config struct {
	DataDir    string              `key:"data_dir" default:"./data" doc:"The store and workspaces. Relative paths start at the file's folder"`
	Timezone   string              `key:"timezone" doc:"An IANA name, for reminders and the model's clock. Default: the host's"`
	Owners     []string            `key:"owners" doc:"Who may do everything, as channel:id, on listed channels"`
	Store      Store               `key:"store"`
	Models     []Model             `key:"models" doc:"Tried in order until one answers. With none, only chat commands work"`
	Channels   map[string]*Channel `key:"channels"`
	Voice      Voice               `key:"voice"`
	Agent      Agent               `key:"agent"`
	Budget     Budget              `key:"budget" doc:"Daily limits; 0 is none. With a limit on cost, every model needs a known price"`
	Memory     Memory              `key:"memory"`
	Scheduler  Scheduler           `key:"scheduler"`
	Retention  Retention           `key:"retention"`
	Sandbox    Sandbox             `key:"sandbox"`
	Folders    []Folder            `key:"folders"`
	Tools      []ToolRule          `key:"tools" doc:"Later rules override earlier ones"`
	Web        Web                 `key:"web" doc:"What fetch and the browser may reach"`
	Console    Console             `key:"console"`
	Components Components          `key:"components"`
	MCP        []MCPServer         `key:"mcp"`

	Path string // of the file; absolute, as DataDir is
	Text string // as it was read
	// Incomplete lists the settings that are wrong only because a variable is not set. A daemon must not run unless it is nil.
	Incomplete error

	platforms []*channels.Platform
	secrets   []string // also of the models that are off, which Models leaves out
	realData  string   // in a Scratch configuration, the real DataDir
}

// Store says where the store is.
type Store struct {
	URL string `key:"url" secret:"part" doc:"postgres://user:password@host/database, for [several daemons](../guides/cluster.md). Default: a file in data_dir"`
}

// Check implements settings.Checker.
func (c *Store) Check(s settings.Section) {
	if parsed, err := url.Parse(c.URL); c.URL != "" && (err != nil || parsed.Scheme != "postgres" && parsed.Scheme != "postgresql") {
		s.Reject("url", "must look like postgres://user:password@host:5432/database, with signs in the password percent-encoded")
	}
}

// Agent holds the limits of a turn.
type Agent struct {
	MaxSteps          int           `key:"max_steps" default:"60" doc:"Model replies per turn"`
	MaxTurnTokens     int           `key:"max_turn_tokens" default:"2000000" doc:"Tokens read and written per turn"`
	Deadline          time.Duration `key:"deadline" default:"15m" doc:"Time per turn"`
	HousekeepingModel string        `key:"housekeeping_model" doc:"The name of the model for summaries and reflection. Default: the usual order"`
}

// Budget holds the daily limits.
type Budget struct {
	MemberTokensPerDay int     `key:"member_tokens_per_day" default:"500000" zero:"ok" doc:"Per member"`
	MemberCostPerDay   float64 `key:"member_cost_per_day" doc:"Per member"`
	SharedTokensPerDay int     `key:"shared_tokens_per_day" default:"5000000" zero:"ok" doc:"All work but turns that an owner began by writing"`
	TokensPerDay       int     `key:"tokens_per_day" doc:"Everything, owners included"`
	CostPerDay         float64 `key:"cost_per_day" doc:"Everything, owners included"`
}

// CountsMoney reports whether a limit is in money.
func (b Budget) CountsMoney() bool { return b.MemberCostPerDay > 0 || b.CostPerDay > 0 }

// Scheduler limits what is scheduled.
type Scheduler struct {
	MinInterval time.Duration `key:"min_interval" default:"1m" doc:"The shortest time between runs of a repeating task or watcher"`
}

// Retention says what is deleted with age.
type Retention struct {
	HistoryDays int `key:"history_days" default:"0" zero:"ok" doc:"How long [history that no turn reads](data.md#what-is-kept-how-long) stays; 0 keeps all"`
}

// Keys describes every key and section. The keys that all channels have are under channels.NAME, and again under each platform's name.
func Keys(platforms []*channels.Platform) []settings.Field {
	blank := Config{Channels: map[string]*Channel{"NAME": {}}, platforms: platforms}
	for _, platform := range platforms {
		blank.Channels[platform.Name] = NewChannel(platform.Name, platform)
	}
	keys := settings.Describe(&blank)
	for i, key := range keys {
		if strings.HasPrefix(key.Key, "channels.") && strings.HasSuffix(key.Key, ".type") {
			keys[i].Choices = blank.platformsWith("")
		}
	}
	return keys
}

// Load reads and validates a configuration file, and reports all its mistakes at once.
// An empty path means ./config.yaml if that exists, and otherwise the defaults.
func Load(path string, platforms []*channels.Platform) (*Config, error) {
	c, err := LoadIncomplete(path, platforms)
	if err == nil && c.Incomplete != nil {
		return nil, c.Incomplete
	}
	return c, err
}

// Reload reads the file again.
func (c *Config) Reload() (*Config, error) { return Load(c.Path, c.platforms) }

// LoadIncomplete is Load for a command that may lack the daemon's variables, as one run by sudo or cron does.
func LoadIncomplete(named string, platforms []*channels.Platform) (*Config, error) {
	path := cmp.Or(named, DefaultPath)
	text, err := ReadText(path)
	if err != nil && (named != "" || !errors.Is(err, fs.ErrNotExist)) {
		return nil, fmt.Errorf("cannot read the configuration: %w", err)
	}
	file, err := settings.Parse(path, text)
	if err != nil {
		return nil, err
	}
	c := &Config{Text: string(text), platforms: platforms}
	if c.Path, err = filepath.Abs(path); err != nil {
		return nil, fmt.Errorf("cannot locate the configuration: %w", err)
	}
	root := file.Root()
	root.Decode(c)
	c.decodeChannels(root.Sub("channels"))
	c.secrets = settings.Secrets(c)
	root.Check(c)
	if !file.LacksOnlyVariables() || root.Rejected("data_dir") || root.Rejected("store.url") { // every command acts on those two
		return nil, file.Err()
	}
	c.Incomplete = file.Err()
	return c, nil
}

// ReadText returns a configuration, or the file of a secret, as UTF-8, however a Windows editor saved it.
func ReadText(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, maxConfigSize+1))
	if err != nil {
		return nil, err
	}
	if len(data) > maxConfigSize {
		return nil, fmt.Errorf("%s is over 1 MB; check that it is the right file", path)
	}
	text, ok := charset.Decode(data)
	if !ok {
		return nil, fmt.Errorf("%s is not text; save it as UTF-8, and check that it is the right file", path)
	}
	return []byte(text), nil
}

// Check implements settings.Checker, with the rules that join sections.
func (c *Config) Check(s settings.Section) {
	c.DataDir = c.absolute(s, "data_dir", c.DataDir)
	if c.Timezone != "" && namedZone(c.Timezone) == nil {
		s.Reject("timezone", "is not a known zone; use an IANA name such as Asia/Shanghai, or leave it out for the host's")
	}
	c.checkModels(s)
	c.checkChannels(s)
	c.checkOwners(s)
	c.checkFolders(s)
	c.checkTools(s)
	c.checkConsole(s.Sub("console"))
}

// absolute resolves a path of the configuration, which starts at the file's folder.
func (c *Config) absolute(s settings.Section, key, path string) string {
	if strings.HasPrefix(path, "~") {
		s.Reject(key, "~ is not expanded; write ${HOME}")
	}
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(filepath.Dir(c.Path), path)
}

// Secrets lists every key, token, secret and URL password, also of what is off.
func (c *Config) Secrets() []string { return c.secrets }

// TerminalOnly reports whether no channel is on and the console is off.
func (c *Config) TerminalOnly() bool { return len(c.ChannelsOn()) == 0 && c.Console.Listen == "" }

// Blank reports whether there is neither a model nor a channel.
func (c *Config) Blank() bool { return len(c.Models) == 0 && len(c.ChannelsOn()) == 0 }

// Shared reports whether other daemons may use the store and the data folder.
func (c *Config) Shared() bool { return c.Store.URL != "" }

// StoreFile is where the store is, unless it is shared.
func (c *Config) StoreFile() string { return filepath.Join(c.DataDir, backup.StoreFile) }

// Scratch is a configuration for a temporary daemon in another folder. It hides the same secrets and paths as c.
func (c *Config) Scratch(dir string) *Config {
	return &Config{
		Path: c.Path, secrets: c.secrets, platforms: c.platforms, realData: c.DataDir,
		DataDir: dir, Timezone: c.Zone().String(), Sandbox: c.Sandbox,
	}
}

// Hidden lists what no sandboxed program may read, wherever it lies.
func (c *Config) Hidden() []string {
	return slices.Compact([]string{c.Path, c.DataDir, cmp.Or(c.realData, c.DataDir)})
}

// Zone is the configured time zone, or else the host's.
func (c *Config) Zone() *time.Location {
	if zone := namedZone(c.Timezone); zone != nil {
		return zone
	}
	return hostZone("/etc/localtime", "/etc/timezone")
}

// hostZone finds the host's zone under its IANA name, which confirmations show and tasks store.
// Go calls it "Local", and that is the answer only if the host gives no name.
func hostZone(link, nameFile string) *time.Location {
	var names []string
	tz, set := os.LookupEnv("TZ")
	switch tz = strings.TrimPrefix(tz, ":"); {
	case set && tz == "":
		return time.UTC
	case set && tz != link:
		names = []string{tz}
	default:
		// Either may be missing, which gives an empty name.
		target, _ := os.Readlink(link)
		content, _ := os.ReadFile(nameFile)
		names = []string{target, strings.TrimSpace(string(content))}
	}
	for _, name := range names {
		if _, below, isPath := strings.Cut(name, "zoneinfo/"); isPath {
			name = strings.TrimPrefix(below, "posix/")
		}
		if zone := namedZone(name); zone != nil {
			return zone
		}
	}
	return time.Local
}

// namedZone returns nil unless name is an IANA name.
func namedZone(name string) *time.Location {
	zone, err := time.LoadLocation(name)
	if err != nil || name == "" || name == "Local" {
		return nil
	}
	return zone
}
