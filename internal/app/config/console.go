package config

import (
	"fmt"
	"slices"
	"strings"

	"magpie/channels/terminal"
	"magpie/internal/app/console"
)

const minSecret = 16

type Console struct {
	Listen string `key:"listen"`
	Token  string `key:"token"`
	URL    string `key:"url"`
	Hooks  []Hook `key:"hooks"`
}

// Hook converts to a console.Hook.
type Hook struct {
	Name   string `key:"name"`
	Secret string `key:"secret"`
	Chat   string `key:"chat"`
	As     string `key:"as"`
	Mode   string `key:"mode" default:"message"`
	Text   string `key:"text"`
}

// WebChannel names the console's channel: web, unless a configured channel has that name.
func (c *Config) WebChannel() string {
	name := "web"
	for n := 2; c.HasChannel(name); n++ {
		name = fmt.Sprint("web", n)
	}
	return name
}

func (f *configFile) checkConsole(c *Config) {
	settings := &c.Console
	if settings.Listen == "" {
		return
	}
	f.checkListen("console.listen", settings.Listen)
	for _, name := range c.ChannelsOn() {
		if listenersClash(settings.Listen, c.Channels[name].Listen) {
			f.reject("console.listen", "is taken by channels.%s; give the console a port of its own", name)
		}
	}
	f.checkSecret("console.token", settings.Token)
	if base := f.checkURL("console.url", strings.TrimRight(settings.URL, "/"), "https", "http"); base != nil {
		settings.URL = base.Scheme + "://" + strings.ToLower(base.Host)
		if base.Path != "" || base.User != nil {
			f.reject("console.url", "must have no path or user; give the console a host name or a port of its own")
		}
	}
	for i := range settings.Hooks {
		f.checkHook(c, i)
	}
}

func (f *configFile) checkSecret(key, secret string) {
	if len(secret) < minSecret || strings.ContainsFunc(secret, func(r rune) bool { return r <= ' ' || r > '~' }) {
		f.reject(key, "must have at least %d ASCII characters and no space; make one with `openssl rand -hex 16`", minSecret)
	}
}

func (f *configFile) checkHook(c *Config, i int) {
	key, hook := indexKey("console.hooks", i), &c.Console.Hooks[i]
	repeated := slices.ContainsFunc(c.Console.Hooks[:i], func(h Hook) bool { return h.Name == hook.Name })
	if repeated || !madeOf(hook.Name, nameCharacters) {
		f.reject(key+".name", "must be a name of its own, in small letters, digits, - and _")
	}
	f.checkSecret(key+".secret", hook.Secret)
	if hook.Secret != "" && hook.Secret == c.Console.Token {
		f.reject(key+".secret", "is the console's token, which may do everything; give the hook a secret of its own")
	}
	known := func(chat string) bool {
		channel, _, _ := strings.Cut(chat, ":")
		return console.IsChat(chat) && (c.HasChannel(channel) || channel == c.WebChannel() || channel == terminal.Name)
	}
	if !known(hook.Chat) {
		f.reject(key+".chat", "must be channel:id, as /whoami shows it, of a channel that is listed under channels")
	}
	if chat, _, _ := strings.Cut(hook.Chat, "/"); hook.As == chat {
		hook.As = ""
	} else if hook.As != "" && (!known(hook.As) || strings.Contains(hook.As, "/")) {
		f.reject(key+".as", "must be an account, as channel:id; leave it out for a private chat")
	}
	if hook.Mode != "message" && hook.Mode != "task" {
		f.reject(key+".mode", "must be message or task")
	}
}
