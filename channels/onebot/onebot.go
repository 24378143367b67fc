// Package onebot is a client of OneBot v11, the protocol by which a bridge such as NapCat
// drives an ordinary QQ account. Either side may open the websocket.
//
// Start at Adapter.Receive and Adapter.Send. Events and calls share one connection, which is in connection.go.
package onebot

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gorilla/websocket"
	"golang.org/x/time/rate"

	"magpie/channels"
	"magpie/channels/gateway"
	"magpie/channels/render"
	"magpie/internal/i18n"
	"magpie/internal/recent"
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
	IsID:          channels.NumericID(groupPrefix),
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
	conn atomic.Pointer[connection] // the newest connection, which may have ended

	// A bridge replays nothing, so the events that it has sent are kept across connections.
	events   chan []byte
	unstored []channels.Message
	uploads  uploads

	refusedParts recent.Cache[string, bool] // by key, those that QQ has refused once

	formatWarning, refusalWarning rate.Sometimes
}

var (
	_ channels.Checker = (*Adapter)(nil)
	_ channels.Typer   = (*Adapter)(nil)
)

// New returns an adapter. It opens no connection.
func New(cfg Config, env channels.Env) *Adapter {
	return &Adapter{
		cfg: cfg, env: env, events: make(chan []byte, maxWaiting),
		refusedParts:   recent.Cache[string, bool]{TTL: 24 * time.Hour, Capacity: 1024},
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

// call runs an action on the current connection, and decodes its data into result unless that is nil.
func (a *Adapter) call(ctx context.Context, action string, p params, result any) error {
	conn := a.conn.Load()
	if conn == nil || conn.ctx.Err() != nil {
		return channels.Fail(channels.Transient, "the bridge is not connected")
	}
	return conn.call(ctx, action, p, result)
}

var errReplaced = errors.New("a newer connection took its place")

// connect serves the bridge until ctx ends, or the dialled connection or the listener fails.
func (a *Adapter) connect(ctx context.Context, sink channels.Sink) error {
	if a.cfg.Listen == "" {
		return a.dial(ctx, sink.Connected)
	}
	return channels.Listen(ctx, a.cfg.Listen, a.handler(ctx, sink), func() error {
		a.env.Log.Info("waiting for the bridge to connect", "listen", a.cfg.Listen)
		return nil
	})
}

func (a *Adapter) dial(ctx context.Context, connected func()) error {
	ws, err := gateway.Dial(ctx, a.env, a.cfg.URL, http.Header{"Authorization": {"Bearer " + a.cfg.Token}})
	if status := channels.Classify(err).Code; status == http.StatusUnauthorized || status == http.StatusForbidden {
		return errWrongToken
	}
	if err != nil {
		return err
	}
	return a.serve(ctx, ws, connected)
}

// handler takes the bridge's connections, which last no longer than ctx.
func (a *Adapter) handler(ctx context.Context, sink channels.Sink) http.HandlerFunc {
	// The end of one connection must not be reported after the start of the next.
	var reporting sync.Mutex
	return func(w http.ResponseWriter, r *http.Request) {
		refuse := func(status int, fix string) {
			a.refusalWarning.Do(func() { a.env.Log.Warn("refused a connection: "+fix, "from", r.RemoteAddr) })
			http.Error(w, fix, status)
		}
		_, token, _ := strings.Cut(r.Header.Get("Authorization"), " ") // after "Bearer" or, from older bridges, "Token"
		if !channels.SameSecret(cmp.Or(token, r.URL.Query().Get("access_token")), a.cfg.Token) {
			refuse(http.StatusUnauthorized, "give the bridge the channel's token")
			return
		}
		if role := r.Header.Get("X-Client-Role"); role != "" && !strings.EqualFold(role, "Universal") {
			refuse(http.StatusBadRequest, "set the bridge to one universal websocket for events and actions")
			return
		}
		ws, err := (&websocket.Upgrader{HandshakeTimeout: ioTimeout}).Upgrade(w, r, nil)
		if err != nil {
			return // Upgrade has answered
		}
		err = a.serve(ctx, ws, func() {
			a.env.Log.Info("the bridge has connected", "from", r.RemoteAddr)
			reporting.Lock()
			defer reporting.Unlock()
			sink.Connected()
		})
		if ctx.Err() != nil {
			return
		}
		a.env.Log.Warn("the bridge's connection has ended", "from", r.RemoteAddr, "error", err)
		reporting.Lock()
		defer reporting.Unlock()
		if a.conn.Load().ctx.Err() != nil { // no newer connection has replaced it
			sink.Disconnected(err)
		}
	}
}

// serve makes ws the current connection, and returns why it ended.
func (a *Adapter) serve(ctx context.Context, ws *websocket.Conn, connected func()) error {
	conn := newConnection(ctx, ws, a.env.Log)
	if old := a.conn.Swap(conn); old != nil {
		old.end(errReplaced)
	}
	var running sync.WaitGroup
	running.Go(func() { conn.end(conn.read(a.events)) })
	running.Go(conn.ping)

	// Test the connection with a call: the bridge may still refuse the token, or serve only events on this path.
	probe, cancel := context.WithTimeout(ctx, ioTimeout)
	defer cancel()
	if err := conn.call(probe, "get_login_info", params{}, nil); err != nil {
		conn.end(err)
	} else {
		connected()
	}
	running.Wait()
	return context.Cause(conn.ctx)
}

// Check implements channels.Checker. It opens a connection of its own,
// so do not call it while a daemon is connected to the bridge.
func (a *Adapter) Check(ctx context.Context) (channels.AccountInfo, error) {
	info := channels.AccountInfo{Bot: "the bridge takes the token", HowToChat: "add the bridge's QQ account as a friend"}
	if a.cfg.Listen != "" {
		info.Bot = "untested until the bridge dials a running daemon"
		return info, nil
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	errConnected := errors.New("connected")
	if err := a.dial(ctx, func() { cancel(errConnected) }); !errors.Is(context.Cause(ctx), errConnected) {
		return channels.AccountInfo{}, err
	}
	return info, nil
}
