package qq

import (
	"net/url"
	"strings"
	"time"

	"magpie/store"
)

// The Route of an address in a guild. Private chats and groups have none.
const (
	channelRoute = "channel"
	directRoute  = "dm:" // followed by the id of the guild that QQ makes for the conversation
)

// chat is an address as the API sees it.
type chat struct {
	path   string        // under which its messages and uploads are posted
	guild  bool          // it has the guilds' API: no Markdown, no msg_seq, no files but images
	window time.Duration // for which a message can be answered
}

func chatAt(to store.Address) chat {
	const brief = 5 * time.Minute
	if guild, ok := strings.CutPrefix(to.Route, directRoute); ok {
		return chat{path: "/dms/" + url.PathEscape(guild), guild: true, window: brief}
	}
	id := url.PathEscape(to.Chat)
	switch {
	case to.Route == channelRoute:
		return chat{path: "/channels/" + id, guild: true, window: brief}
	case to.Group:
		return chat{path: "/v2/groups/" + id, window: brief}
	default:
		return chat{path: "/v2/users/" + id, window: time.Hour}
	}
}
