package config

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"magpie/channels"
	"magpie/channels/terminal"
	"magpie/internal/settings"
)

// Channel is one account on a platform: the keys that every channel has, and its platform's own.
type Channel struct {
	Type    string          `key:"type" doc:"The platform. Default: NAME"`
	Allow   []string        `key:"allow" doc:"Ids of people and groups that may chat beside owners; \"*\" is everyone"`
	Proxy   string          `key:"proxy" is:"proxy" doc:"See [Proxies](#proxies)"`
	Pace    bool            `key:"pace" default:"true" doc:"Whether Magpie paces sends. A 429 is always obeyed"`
	Account channels.Config `key:",squash"` // nil if the type is unknown

	Name     string
	Platform *channels.Platform
}

// NewChannel returns a channel that has no credentials yet.
func NewChannel(name string, platform *channels.Platform) *Channel {
	return &Channel{Name: name, Type: platform.Name, Platform: platform, Account: platform.NewConfig()}
}

// On reports whether the channel exists, and has credentials.
func (c *Channel) On() bool { return c != nil && c.Account != nil && c.Account.On() }

// Env is how the channel's adapter reaches the network. The caller fills in the rest.
func (c *Channel) Env() channels.Env {
	return channels.Env{HTTP: HTTPClient(c.Proxy), Proxy: proxyFunc(c.Proxy)}
}

// IsID reports whether a text can be the id of a person or a group on the channel.
func (c *Channel) IsID(id string) bool {
	if c.Platform != nil && c.Platform.IsID != nil {
		return c.Platform.IsID(id)
	}
	return id != "" && !strings.ContainsAny(id, ":,*@ \t\n")
}

// listen returns the address that the channel listens on, if any, with its key.
func (c *Channel) listen() (key, address string) {
	for _, field := range settings.Fields(c) {
		if field.Tag.Get("is") == "listen" {
			return field.Key, field.Value.String()
		}
	}
	return "", ""
}

// Check implements settings.Checker. It removes the channel's name from the ids in Allow.
func (c *Channel) Check(s settings.Section) {
	if c.Name == terminal.Name {
		s.Reject("", "this name is reserved for the terminal chat; choose another")
	}
	if account, ok := c.Account.(settings.Checker); ok {
		account.Check(s)
	}
	var allow []string
	for i, entry := range c.Allow {
		id := strings.TrimPrefix(entry, c.Name+":")
		if id == "" {
			continue
		}
		if id != "*" && !c.IsID(id) {
			s.Reject(settings.Index("allow", i), `must be "*" or one id of this channel, as /whoami shows it, and not a user name`)
		}
		allow = append(allow, id)
	}
	c.Allow = allow
}

// HasChannel reports whether a channel is listed, on or off.
func (c *Config) HasChannel(name string) bool { return c.Channels[name] != nil }

// ChannelsOn names the channels that have credentials.
func (c *Config) ChannelsOn() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(c.Channels)), func(name string) bool { return !c.Channels[name].On() })
}

// decodeChannels reads each channel with the keys of its type.
func (c *Config) decodeChannels(all settings.Section) {
	c.Channels = map[string]*Channel{}
	for _, name := range all.Keys() {
		s := all.Sub(name)
		if !settings.IsName(name) {
			s.Reject("", "a name has only lower-case letters, digits, - and _")
			continue
		}
		kind, kinds := cmp.Or(s.Text("type"), name), c.platformsWith("")
		i := slices.Index(kinds, kind)
		if i < 0 {
			s.Reject("type", "must be one of %s; it may be left out only if that is the channel's name", strings.Join(kinds, ", "))
			c.Channels[name] = &Channel{Name: name}
			continue
		}
		c.Channels[name] = NewChannel(name, c.platforms[i])
		s.Decode(c.Channels[name])
		for _, key := range s.Keys() {
			if others := c.platformsWith(key); len(others) > 0 && !slices.Contains(others, kind) {
				s.Reject(key, "is a key of %s, not of %s; remove it", strings.Join(others, ", "), kind)
			}
		}
	}
}

// platformsWith names the platforms whose own configuration has this key, or all platforms if key is empty.
func (c *Config) platformsWith(key string) (names []string) {
	for _, platform := range c.platforms {
		if key == "" || slices.ContainsFunc(settings.Fields(platform.NewConfig()), func(f settings.Field) bool { return f.Key == key }) {
			names = append(names, platform.Name)
		}
	}
	return names
}

// checkChannels keeps two channels from sharing a bot or a port.
func (c *Config) checkChannels(root settings.Section) {
	names := c.ChannelsOn()
	for i, name := range names {
		channel, s := c.Channels[name], root.Sub("channels."+name)
		key, address := channel.listen()
		for _, earlier := range names[:i] {
			other := c.Channels[earlier]
			if other.Platform == channel.Platform && other.Account.Identity() == channel.Account.Identity() {
				s.Reject("", "has the same credentials as channels.%s; each channel needs a bot of its own", earlier)
			}
			if _, taken := other.listen(); settings.ListenersClash(address, taken) {
				s.Reject(key, "is taken by channels.%s; give each channel a port of its own", earlier)
			}
		}
	}
}

func (c *Config) checkOwners(s settings.Section) {
	var owners []string
	for i, owner := range c.Owners {
		name, id, joined := strings.Cut(owner, ":")
		channel, configured := c.Channels[name]
		switch key := settings.Index("owners", i); {
		case owner == "" || configured && joined && id == "": // from a variable that is not set
		case joined && !configured:
			s.Reject(key, "must start with the name of a channel that is listed under channels")
		case !configured || !channel.IsID(id):
			s.Reject(key, "must be channel:id, such as telegram:1001, as /whoami shows it")
		default:
			owners = append(owners, owner)
		}
	}
	c.Owners = owners
}

// isID reports whether text is "channel:id" for the terminal or a configured channel.
func (c *Config) isID(text string) bool {
	name, id, _ := strings.Cut(text, ":")
	channel, configured := c.Channels[name]
	return text == string(terminal.Operator) || configured && channel.IsID(id)
}

// Console is the web console's section. It is a channel too.
type Console struct {
	Listen string `key:"listen" is:"listen" doc:"The host:port that turns on the [console](../guides/console.md), [API](api.md), hooks, /healthz and /metrics"`
	Token  string `key:"token" secret:"true" doc:"The operator's secret, required, of 16 characters or more. Changing it signs everyone out"`
	URL    string `key:"url" doc:"The public address. It goes into links, admits its host name and, with https, makes cookies Secure"`
	Hooks  []Hook `key:"hooks"`
}

// Hook lets another system write to a chat, or start a task there.
type Hook struct {
	Name   string `key:"name" doc:"Names the [hook](api.md#hooks) in /hooks/NAME"`
	Secret string `key:"secret" secret:"true" doc:"Its own; 16 characters or more"`
	Chat   string `key:"chat" doc:"Its chat, as channel:id or channel:id/thread"`
	As     string `key:"as" doc:"Required for a group, and only then: the account whose rights and budget it uses"`
	Mode   string `key:"mode" default:"message" choices:"message task" doc:"Send the payload, or run the agent on it"`
	Text   string `key:"text" doc:"A heading, or the task's instructions"`
}

// WebChannel names the console's channel: web, unless a configured channel has that name.
func (c *Config) WebChannel() string {
	name := "web"
	for n := 2; c.HasChannel(name); n++ {
		name = fmt.Sprint("web", n)
	}
	return name
}

// checkConsole checks the console section, if the console is on.
func (c *Config) checkConsole(s settings.Section) {
	console := &c.Console
	if console.Listen == "" {
		return
	}
	for _, name := range c.ChannelsOn() {
		if _, taken := c.Channels[name].listen(); settings.ListenersClash(console.Listen, taken) {
			s.Reject("listen", "is taken by channels.%s; give the console a port of its own", name)
		}
	}
	checkSecret(s, "token", console.Token)
	if base := s.URL("url", strings.TrimRight(console.URL, "/"), "https", "http"); base != nil {
		console.URL = base.Scheme + "://" + strings.ToLower(base.Host)
		if base.Path != "" || base.User != nil {
			s.Reject("url", "must have no path or user; give the console a host name or a port of its own")
		}
	}
	for i := range console.Hooks {
		c.checkHook(s.Sub(settings.Index("hooks", i)), &console.Hooks[i], console.Hooks[:i])
	}
}

func checkSecret(s settings.Section, key, secret string) {
	const minSecret = 16
	if len(secret) < minSecret || strings.ContainsFunc(secret, func(r rune) bool { return r <= ' ' || r > '~' }) {
		s.Reject(key, "must have at least %d ASCII characters and no space; make one with `openssl rand -hex 16`", minSecret)
	}
}

func (c *Config) checkHook(s settings.Section, hook *Hook, earlier []Hook) {
	repeated := slices.ContainsFunc(earlier, func(h Hook) bool { return h.Name == hook.Name })
	if repeated || !settings.IsName(hook.Name) {
		s.Reject("name", "must be a name of its own, in small letters, digits, - and _")
	}
	checkSecret(s, "secret", hook.Secret)
	if hook.Secret != "" && hook.Secret == c.Console.Token {
		s.Reject("secret", "is the console's token, which may do everything; give the hook a secret of its own")
	}
	known := func(chat string) bool {
		channel, _, _ := strings.Cut(chat, ":")
		return channels.IsChat(chat) && (c.HasChannel(channel) || channel == c.WebChannel() || channel == terminal.Name)
	}
	if !known(hook.Chat) {
		s.Reject("chat", "must be channel:id, as /whoami shows it, of a channel that is listed under channels")
	}
	if chat, _, _ := strings.Cut(hook.Chat, "/"); hook.As == chat {
		hook.As = ""
	} else if hook.As != "" && (!known(hook.As) || strings.Contains(hook.As, "/")) {
		s.Reject("as", "must be an account, as channel:id; leave it out for a private chat")
	}
}
