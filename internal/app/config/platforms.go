package config

import (
	"fmt"
	"slices"
	"strings"

	"magpie/channels"
	"magpie/channels/discord"
	"magpie/channels/onebot"
	"magpie/channels/qq"
	"magpie/channels/telegram"
)

// channelType is a platform, as the configuration names it.
type channelType struct {
	name string
	keys string // those that it takes, of the ones that not every type does
	open func(Channel, channels.Env) (channels.Adapter, error)
}

func platforms() []channelType {
	return []channelType{
		{"telegram", "token listen webhook_url", func(c Channel, env channels.Env) (channels.Adapter, error) {
			return telegram.New(telegram.Config{Token: c.Token, APIURL: c.APIURL, Listen: c.Listen, WebhookURL: c.WebhookURL}, env)
		}},
		{"discord", "token", func(c Channel, env channels.Env) (channels.Adapter, error) {
			return discord.New(discord.Config{Token: c.Token, APIURL: c.APIURL}, env), nil
		}},
		{"qq", "app_id secret token_url listen", func(c Channel, env channels.Env) (channels.Adapter, error) {
			return qq.New(qq.Config{AppID: c.AppID, Secret: c.Secret, APIURL: c.APIURL, TokenURL: c.TokenURL, Listen: c.Listen}, env), nil
		}},
		{"onebot", "token listen", func(c Channel, env channels.Env) (channels.Adapter, error) {
			return onebot.New(onebot.Config{URL: c.APIURL, Listen: c.Listen, Token: c.Token}, env), nil
		}},
	}
}

// typesWith names the platforms that take a key, or all if it is empty.
func typesWith(key string) (names []string) {
	for _, p := range platforms() {
		if key == "" || slices.Contains(strings.Fields(p.keys), key) {
			names = append(names, p.name)
		}
	}
	return names
}

func NewAdapter(c Channel, env channels.Env) (channels.Adapter, error) {
	for _, p := range platforms() {
		if p.name == c.Type {
			return p.open(c, env)
		}
	}
	return nil, fmt.Errorf("the type %q is unknown", c.Type)
}
