package main

import (
	"cmp"
	"maps"
	"net/url"
	"reflect"
	"slices"
	"strconv"
	"strings"
)

// check applies the rules that a value's type cannot express, and brings values into their final form.
func (f *configFile) check(c *config) {
	if strings.HasPrefix(c.DataDir, "~") {
		f.reject("data_dir", "~ is not expanded; write ${HOME}")
	}
	if c.Timezone != "" && namedZone(c.Timezone) == nil {
		f.reject("timezone", "is not a known zone; use an IANA name such as Asia/Shanghai, or leave it out for the host's")
	}
	f.checkModels(c)
	f.checkChannels(c)
	f.checkOwners(c)
}

func (f *configFile) checkModels(c *config) {
	var on []modelConfig
	for i, model := range c.Models {
		key := indexKey("models", i)
		model.Name = cmp.Or(model.Name, model.Model)
		model.BaseURL = f.checkURL(key+".base_url", model.BaseURL)
		if strings.HasSuffix(model.BaseURL, "/chat/completions") {
			f.reject(key+".base_url", "must end before /chat/completions")
		}
		if model.API != "openai" {
			f.reject(key+".api", "must be openai, which stands for any server that offers chat completions")
		}
		if model.MaxTokens >= model.ContextWindow {
			f.reject(key+".max_tokens", "leaves no room for the request; lower it, or raise context_window")
		}
		if model.Model == "" {
			if model.APIKey != "" {
				f.reject(key+".model", "is empty although api_key is set; give the provider's name for the model")
			}
			c.modelsOff = append(c.modelsOff, model)
			continue
		}
		if slices.ContainsFunc(on, func(earlier modelConfig) bool { return earlier.Name == model.Name }) {
			f.reject(key+".name", "is that of an earlier model; give each a name of its own")
		}
		on = append(on, model)
	}
	c.Models = on
}

func (f *configFile) checkChannels(c *config) {
	type account struct{ platform, token, appID string }
	users := map[account]string{}
	for _, name := range slices.Sorted(maps.Keys(c.Channels)) {
		channel := f.checkChannel(name, c.Channels[name])
		c.Channels[name] = channel
		if channel.on() {
			used := account{channel.Type, channel.Token, channel.AppID}
			if other, taken := users[used]; taken {
				f.reject("channels."+name, "has the same credentials as channels.%s; each channel needs a bot of its own", other)
			}
			users[used] = name
		}
	}
}

func (f *configFile) checkChannel(name string, channel channelConfig) channelConfig {
	key := "channels." + name
	if name == "terminal" {
		f.reject(key, "this name is reserved for the terminal chat; choose another")
	}
	channel.Type = cmp.Or(channel.Type, name)
	if types := []string{"telegram", "discord", "qq"}; !slices.Contains(types, channel.Type) {
		f.reject(key+".type", "must be one of %s; it may be left out only if that is the channel's name", strings.Join(types, ", "))
		return channel
	}
	for field, about := range configFields(reflect.TypeFor[channelConfig]()) {
		types := strings.Fields(about.Tag.Get("for"))
		if len(types) > 0 && !slices.Contains(types, channel.Type) && f.lines[joinKey(key, field)] != 0 {
			f.reject(joinKey(key, field), "is a key of %s, not of %s; remove it", strings.Join(types, " and "), channel.Type)
		}
	}
	if channel.Type == "qq" && (channel.AppID == "") != (channel.Secret == "") {
		missing := "secret"
		if channel.AppID == "" {
			missing = "app_id"
		}
		f.reject(joinKey(key, missing), "is empty; set both app_id and secret, or neither")
	}
	channel.APIURL = f.checkURL(key+".api_url", channel.APIURL)
	channel.TokenURL = f.checkURL(key+".token_url", channel.TokenURL)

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

func (f *configFile) checkOwners(c *config) {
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
	if platform == "telegram" || platform == "discord" {
		return madeOf(strings.TrimPrefix(id, "-"), "0123456789")
	}
	return id != "" && !strings.ContainsAny(id, ":,*@ \t\n")
}

// checkURL returns a base URL without its last slash, ready to have a path added.
func (f *configFile) checkURL(key, link string) string {
	if link == "" {
		return ""
	}
	parsed, err := url.Parse(link)
	if err != nil || parsed.Scheme != "http" && parsed.Scheme != "https" || parsed.Hostname() == "" || strings.ContainsAny(link, "?# ") {
		f.reject(key, "must be a URL such as https://host/path, with no space, ? or #")
	} else if _, err := strconv.ParseUint(cmp.Or(parsed.Port(), "0"), 10, 16); err != nil {
		f.reject(key, "must have a port below 65536")
	}
	return strings.TrimRight(link, "/")
}
