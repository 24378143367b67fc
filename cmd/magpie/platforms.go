package main

import (
	"fmt"
	"maps"
	"slices"

	"magpie/channels"
	"magpie/channels/discord"
	"magpie/channels/onebot"
	"magpie/channels/qq"
	"magpie/channels/telegram"
)

func newAdapter(c channelConfig, env channels.Env) (channels.Adapter, error) {
	switch c.Type {
	case "telegram":
		return telegram.New(telegram.Config{Token: c.Token, APIURL: c.APIURL, Listen: c.Listen, WebhookURL: c.WebhookURL}, env)
	case "discord":
		return discord.New(discord.Config{Token: c.Token, APIURL: c.APIURL}, env), nil
	case "qq":
		return qq.New(qq.Config{AppID: c.AppID, Secret: c.Secret, APIURL: c.APIURL, TokenURL: c.TokenURL, Listen: c.Listen}, env), nil
	case "onebot":
		return onebot.New(onebot.Config{URL: c.APIURL, Listen: c.Listen, Token: c.Token}, env), nil
	}
	return nil, fmt.Errorf("the type %q is unknown", c.Type)
}

// channelsOn names the channels that have credentials.
func (c *config) channelsOn() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(c.Channels)), func(name string) bool { return !c.Channels[name].on() })
}
