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
	path    string        // under which its messages and uploads are posted
	private bool          // it has typing marks
	guild   bool          // it has the guilds' API: no Markdown, no msg_seq, no files but images
	window  time.Duration // for which a message can be answered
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
		return chat{path: "/v2/users/" + id, private: true, window: time.Hour}
	}
}

// eventMark starts the ID of a channels.Message that QQ knows as an event.
const eventMark = "event:"

// citation is what a send answers. The zero one makes it an active message.
type citation struct {
	Message string `json:"msg_id,omitempty"`
	Event   string `json:"event_id,omitempty"`
}

func cite(id string) citation {
	if event, ok := strings.CutPrefix(id, eventMark); ok {
		return citation{Event: event}
	}
	return citation{Message: id}
}
