// Package onebot is a client of OneBot v11, the protocol by which a bridge such as NapCat
// drives an ordinary QQ account. Either side may open the websocket.
//
// Start at Adapter.Receive and Adapter.Send. Events and calls share one connection, which is link.go.
package onebot

import (
	"context"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"magpie/channels"
	"magpie/channels/render"
	"magpie/internal/i18n"
	"magpie/internal/settings"
)

// groupPrefix starts a group's id, since a group and a person can have the same number.
const groupPrefix = "g"

// Platform describes OneBot.
var Platform = &channels.Platform{
	Name:          "onebot",
	Title:         "QQ through a OneBot bridge",
	Where:         "The bridge's websocket server, such as ws://127.0.0.1:3001",
	NewConfig:     func() channels.Config { return new(Config) },
	IsID:          func(id string) bool { return channels.IsNumber(strings.TrimPrefix(id, groupPrefix)) },
	CheckConnects: true,
}

// Config is one bridge's settings.
type Config struct {
	URL    string `key:"api_url" flag:"onebot-url" env:"ONEBOT_URL" doc:"The OneBot bridge's URL. Use ws:// or wss://"`
	Listen string `key:"listen" is:"listen" doc:"Or else the host:port that the bridge dials"`
	Token  string `key:"token" secret:"true" flag:"onebot-token" env:"ONEBOT_TOKEN" doc:"The OneBot bridge's token. Bridges may share one"`
}

// Check implements settings.Checker.
func (c *Config) Check(s settings.Section) {
	if parsed := s.URL("api_url", c.URL, "ws", "wss"); parsed != nil && parsed.User != nil {
		s.Reject("api_url", "must hold no user or password; the bridge's token goes under token")
	}
	if c.On() && (c.URL == "") == (c.Listen == "") {
		s.Reject("api_url", "set either api_url, to dial the bridge, or listen, to be dialled by it, and not both")
	}
}

// On implements channels.Config.
func (c *Config) On() bool { return c.Token != "" }

// Identity implements channels.Config. The token is a password that two bridges may share.
func (c *Config) Identity() string { return c.Token + " " + c.URL + c.Listen }

// Open implements channels.Config.
func (c *Config) Open(env channels.Env) (channels.Adapter, error) { return New(*c, env), nil }

// Adapter is the account behind one bridge.
type Adapter struct {
	cfg  Config
	env  channels.Env
	link atomic.Pointer[link] // the newest connection, which may have ended

	// A bridge replays nothing, so what it has sent outlives the connection.
	events   chan []byte
	unstored []channels.Message
	uploads  uploads

	formatWarning, refusalWarning rate.Sometimes
}

var (
	_ channels.Checker = (*Adapter)(nil)
	_ channels.Typist  = (*Adapter)(nil)
)

// New returns an adapter. It opens no connection.
func New(cfg Config, env channels.Env) *Adapter {
	return &Adapter{
		cfg: cfg, env: env, events: make(chan []byte, maxWaiting),
		formatWarning:  rate.Sometimes{Interval: time.Hour},
		refusalWarning: rate.Sometimes{Interval: time.Hour},
	}
}

// Limits describes an ordinary QQ account. QQ publishes none for it, so length and pace are cautious.
func (a *Adapter) Limits() channels.Limits {
	return channels.Limits{
		Dialect:      render.Plain,
		MaxText:      3000,
		MaxDownload:  channels.MaxFile,
		MaxUpload:    36 << 20, // as base64, within the 50 MB that NapCat takes in a frame
		PrivateEvery: time.Second,
		GroupEvery:   2 * time.Second,
		AccountEvery: time.Second / 2,
		TypingEvery:  5 * time.Second,
		Lang:         i18n.Chinese,
		UnmarkedBots: true,
	}
}

// call runs an action on the present connection, and decodes its data into result unless that is nil.
func (a *Adapter) call(ctx context.Context, action string, p params, result any) error {
	link := a.link.Load()
	if link == nil || link.ctx.Err() != nil {
		return channels.Fail(channels.Transient, "the bridge is not connected")
	}
	return link.call(ctx, action, p, result)
}
