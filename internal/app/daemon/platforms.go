package daemon

import (
	"magpie/channels"
	"magpie/channels/discord"
	"magpie/channels/onebot"
	"magpie/channels/qq"
	"magpie/channels/telegram"
)

// Platforms lists those that a channel can be on, in the order in which the wizard offers them.
func Platforms() []*channels.Platform {
	return []*channels.Platform{
		telegram.Platform,
		discord.Platform,
		qq.Platform,
		onebot.Platform,
	}
}
