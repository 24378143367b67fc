package config

import (
	"cmp"
	"maps"
	"reflect"
	"slices"
	"strings"

	"magpie/channels/terminal"
)

type Channel struct {
	Type       string   `key:"type"`
	Token      string   `key:"token"`
	AppID      string   `key:"app_id"`
	Secret     string   `key:"secret"`
	APIURL     string   `key:"api_url"` // empty for the platform's own, as is TokenURL
	TokenURL   string   `key:"token_url"`
	Listen     string   `key:"listen"`
	WebhookURL string   `key:"webhook_url"`
	Proxy      string   `key:"proxy"`
	Allow      []string `key:"allow"` // bare platform ids, or "*"
	Pace       bool     `key:"pace" default:"true"`
}

// On reports whether the channel has credentials.
func (c Channel) On() bool { return c.Token != "" || c.AppID != "" && c.Secret != "" }

// HasChannel reports whether a channel is listed, on or off.
func (c *Config) HasChannel(name string) bool {
	_, listed := c.Channels[name]
	return listed
}

// ChannelsOn names the channels that have credentials.
func (c *Config) ChannelsOn() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(c.Channels)), func(name string) bool { return !c.Channels[name].On() })
}

func (f *configFile) checkChannels(c *Config) {
	type account struct{ platform, token, appID, bridge string }
	users := map[account]string{}
	var earlier []string
	for _, name := range slices.Sorted(maps.Keys(c.Channels)) {
		channel := f.checkChannel(name, c.Channels[name])
		c.Channels[name] = channel
		if !channel.On() {
			continue
		}
		used := account{platform: channel.Type, token: channel.Token, appID: channel.AppID}
		if channel.Type == "onebot" { // its token is a password that two bridges may share
			used.bridge = cmp.Or(channel.APIURL, name)
		}
		if other, taken := users[used]; taken {
			f.reject("channels."+name, "has the same credentials as channels.%s; each channel needs a bot of its own", other)
		}
		for _, other := range earlier {
			if listenersClash(channel.Listen, c.Channels[other].Listen) {
				f.reject("channels."+name+".listen", "is taken by channels.%s; give each channel a port of its own", other)
			}
		}
		users[used] = name
		earlier = append(earlier, name)
	}
}

func (f *configFile) checkChannel(name string, channel Channel) Channel {
	key := "channels." + name
	if name == terminal.Name {
		f.reject(key, "this name is reserved for the terminal chat; choose another")
	}
	channel.Type = cmp.Or(channel.Type, name)
	if types := typesWith(""); !slices.Contains(types, channel.Type) {
		f.reject(key+".type", "must be one of %s; it may be left out only if that is the channel's name", strings.Join(types, ", "))
		return channel
	}
	for field := range configFields(reflect.TypeFor[Channel]()) {
		types := typesWith(field)
		if len(types) > 0 && !slices.Contains(types, channel.Type) && f.has(joinKey(key, field)) {
			f.reject(joinKey(key, field), "is a key of %s, not of %s; remove it", strings.Join(types, ", "), channel.Type)
		}
	}
	if channel.Type == "qq" {
		f.checkPair(key, "app_id", channel.AppID, "secret", channel.Secret)
	}
	f.checkConnection(key, &channel)

	var allow []string
	for i, entry := range channel.Allow {
		id := strings.TrimPrefix(entry, name+":")
		if id == "" {
			continue
		}
		if id != "*" && !isPlatformID(channel.Type, id) {
			f.reject(indexKey(key+".allow", i), `must be "*" or one id of this channel, as /whoami shows it, and not a user name`)
		}
		allow = append(allow, id)
	}
	channel.Allow = allow
	return channel
}

// checkConnection covers how a channel reaches its platform, and is reached by it.
func (f *configFile) checkConnection(key string, channel *Channel) {
	f.checkProxy(key+".proxy", channel.Proxy)
	f.checkListen(key+".listen", channel.Listen)
	f.checkURL(key+".webhook_url", channel.WebhookURL, "https")
	channel.TokenURL = f.checkBaseURL(key+".token_url", channel.TokenURL)
	if channel.Type == "onebot" {
		if parsed := f.checkURL(key+".api_url", channel.APIURL, "ws", "wss"); parsed != nil && parsed.User != nil {
			f.reject(key+".api_url", "must hold no user or password; the bridge's token goes under token")
		}
		if channel.On() && (channel.APIURL == "") == (channel.Listen == "") {
			f.reject(key+".api_url", "set either api_url, to dial the bridge, or listen, to be dialled by it, and not both")
		}
		return
	}
	channel.APIURL = f.checkBaseURL(key+".api_url", channel.APIURL)
	if channel.Type == "telegram" {
		f.checkPair(key, "listen", channel.Listen, "webhook_url", channel.WebhookURL)
	}
}

// checkPair covers two keys of a section that work only together.
func (f *configFile) checkPair(section, a, valueA, b, valueB string) {
	const complaint = "is empty; set both %s and %s, or neither"
	if valueA == "" && valueB != "" {
		f.reject(joinKey(section, a), complaint, a, b)
	}
	if valueA != "" && valueB == "" {
		f.reject(joinKey(section, b), complaint, a, b)
	}
}

func (f *configFile) checkOwners(c *Config) {
	var owners []string
	for i, owner := range c.Owners {
		name, id, joined := strings.Cut(owner, ":")
		channel, configured := c.Channels[name]
		switch key := indexKey("owners", i); {
		case owner == "" || configured && joined && id == "": // from a variable that is not set
		case joined && !configured:
			f.reject(key, "must start with the name of a channel that is listed under channels")
		case !isPlatformID(channel.Type, id):
			f.reject(key, "must be channel:id, such as telegram:1001, as /whoami shows it")
		default:
			owners = append(owners, owner)
		}
	}
	c.Owners = owners
}

func isPlatformID(platform, id string) bool {
	switch platform {
	case "telegram", "discord":
		return madeOf(strings.TrimPrefix(id, "-"), digits)
	case "onebot":
		return madeOf(strings.TrimPrefix(id, "g"), digits)
	}
	return id != "" && !strings.ContainsAny(id, ":,*@ \t\n")
}

// isID reports whether text is "channel:id" for the terminal or a configured channel.
func (c *Config) isID(text string) bool {
	name, id, _ := strings.Cut(text, ":")
	channel, configured := c.Channels[name]
	return text == string(terminal.Operator) || configured && isPlatformID(channel.Type, id)
}
