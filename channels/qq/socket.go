package qq

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"time"

	"magpie/channels"
	"magpie/channels/gateway"
)

// The intents. QQ closes a connection that asks for one that the bot was not granted.
const (
	guildDirects  = 1 << 12
	chatsGroups   = 1 << 25
	buttonPresses = 1 << 26
	guildMentions = 1 << 30

	requiredIntents = chatsGroups | guildMentions
)

// keepAddress is how long the gateway's address is dialled without asking for it again.
const keepAddress = 5 * time.Minute

// offers are the intents to ask for, best first. A refusal does not say which one it is about.
var offers = [...]struct {
	intents int
	lacks   string
}{
	{requiredIntents | buttonPresses | guildDirects, ""},
	{requiredIntents | buttonPresses, "direct messages in guilds"},
	{requiredIntents | guildDirects, "buttons"},
	{requiredIntents, "buttons and direct messages in guilds"},
}

// socket is what the gateway's client needs to know of QQ. Only Receive uses it.
type socket struct {
	adapter *Adapter
	client  gateway.Client
	sink    channels.Sink
	offer   int    // an index of offers
	name    string // the bot's
	token   string // that of the latest login
	lapsed  string // one that the gateway refused

	address string // the gateway's
	located time.Time
}

func newSocket(a *Adapter) *socket {
	s := &socket{adapter: a}
	s.client = gateway.Client{
		Env: a.env, Account: a.cfg.AppID,
		Locate: s.locate, Token: s.login, Identify: s.identify, Closed: s.closed, Refused: s.refused, Translate: s.translate,
	}
	return s
}

// receive serves one connection to the gateway.
func (s *socket) receive(ctx context.Context, sink channels.Sink) error {
	s.sink = sink
	return s.client.Receive(ctx, sink)
}

// locate keeps the gateway's address between dials, since QQ allows two look-ups a minute.
func (s *socket) locate(ctx context.Context, fresh bool) (string, error) {
	if time.Since(s.located) < keepAddress {
		return s.address, nil
	}
	var answer struct {
		URL    string `json:"url"`
		Budget struct {
			Total      number `json:"total"`
			Remaining  number `json:"remaining"`
			ResetAfter number `json:"reset_after"` // milliseconds
		} `json:"session_start_limit"`
	}
	if err := s.adapter.call(ctx, http.MethodGet, "/gateway/bot", body{}, &answer); err != nil {
		if s.address != "" && !channels.FailedAs(err, channels.Unauthorized) {
			return s.address, nil
		}
		return "", fmt.Errorf("finding the gateway: %w", err)
	}
	if budget := answer.Budget; fresh && budget.Total > 0 && budget.Remaining <= 0 {
		wait := time.Duration(budget.ResetAfter) * time.Millisecond
		return "", channels.Fail(channels.Transient, "the bot has used up today's %d sessions: check that no other program uses its app_id", budget.Total).RetryAfter(wait)
	}
	// A resumed session brings no READY to tell the name.
	s.name = cmp.Or(s.adapter.whoAmI(ctx).Name, s.name)
	s.address, s.located = answer.URL, time.Now()
	return s.address, nil
}

func (s *socket) login(ctx context.Context) (string, error) {
	token, err := s.adapter.tokens.get(ctx, s.lapsed)
	if err != nil {
		return "", err
	}
	s.token, s.lapsed = token, ""
	return authorization(token), nil
}

func (s *socket) identify(token string) (payload any, intents int) {
	intents = offers[s.offer].intents
	return struct {
		Token   string `json:"token"`
		Intents int    `json:"intents"`
		Shard   [2]int `json:"shard"`
	}{token, intents, [2]int{0, 1}}, intents
}

func (s *socket) closed(code int) (resume bool, err error) {
	fail := func(kind channels.FailureKind, text string) *channels.Failure {
		return channels.Fail(kind, "%s (close code %d)", text, code)
	}
	switch code {
	case 4004:
		s.lapsed = s.token
		return true, fail(channels.Transient, "QQ's gateway refused the access token, which will be renewed")
	case 4008:
		return true, fail(channels.Transient, "QQ's gateway is limiting the bot's connections").RetryAfter(time.Minute)
	case 4009:
		return true, nil
	case 4013, 4014:
		if s.offer+1 < len(offers) {
			return false, s.askForLess()
		}
		return false, fail(channels.Unauthorized, "QQ does not let the bot receive messages: enable private chats and groups for it at q.qq.com, and restart")
	case 4001, 4002, 4010, 4011, 4012:
		return false, fail(channels.Unauthorized, "QQ's gateway did not understand Magpie: update it, or report this as a bug")
	case 4914:
		return false, fail(channels.Unauthorized, "the bot is not listed on QQ: publish it at q.qq.com, and restart")
	case 4915:
		return false, fail(channels.Unauthorized, "QQ has banned the bot: appeal at q.qq.com")
	}
	if code >= 4900 && code <= 4913 {
		return false, fail(channels.Transient, "QQ's gateway is failing")
	}
	return code < 4000, nil
}

// refused follows an identify that QQ turned down without saying why.
// If asking for the least has not helped, the intents were not the cause.
func (s *socket) refused() error {
	if s.offer+1 < len(offers) {
		return s.askForLess()
	}
	s.askFor(0)
	s.lapsed = s.token
	return channels.Fail(channels.Transient, "QQ's gateway refused the login: check at q.qq.com that the bot is listed and may receive private chats and groups").RetryAfter(5 * time.Minute)
}

func (s *socket) askForLess() error {
	s.askFor(s.offer + 1)
	return channels.Fail(channels.Transient, "QQ refused some events, so Magpie tries without %s until a restart: enable them for the bot at q.qq.com", offers[s.offer].lacks)
}

func (s *socket) askFor(offer int) {
	s.offer = offer
	s.adapter.pressesUnheard.Store(offers[offer].intents&buttonPresses == 0)
}

func (s *socket) translate(ctx context.Context, botID string, events []gateway.Event) ([]channels.Message, error) {
	return s.adapter.hear(ctx, s.sink, user{ID: botID, Name: s.name}, events)
}
