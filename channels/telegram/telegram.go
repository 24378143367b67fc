// Package telegram adapts the Telegram Bot API. It uses go-telegram/bot for calls and
// types but polls by itself, because the library confirms an update before it is stored.
package telegram

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/go-telegram/bot"

	"magpie/channels"
	"magpie/channels/render"
)

const (
	maxDownload = 20 << 20

	callTimeout     = 30 * time.Second
	transferTimeout = 10 * time.Minute // for a file, up or down
)

// Config is one bot's settings.
type Config struct {
	Token  string
	APIURL string // empty for Telegram's own server
}

// Adapter is one Telegram bot.
type Adapter struct {
	env    channels.Env
	server string
	client *client
	bot    *bot.Bot // nil if the token is malformed

	privacyHint sync.Once
}

var _ channels.Adapter = (*Adapter)(nil)

// New prepares a bot without using the network. A malformed token is no error here:
// it fails every later call as Unauthorized, so that other channels run on.
func New(cfg Config, env channels.Env) (*Adapter, error) {
	server := strings.TrimRight(cmp.Or(cfg.APIURL, "https://api.telegram.org"), "/")
	if parsed, err := url.Parse(server); err != nil || parsed.Host == "" {
		return nil, errors.New("telegram: api_url must be a URL such as https://api.telegram.org")
	}
	a := &Adapter{env: env, server: server}

	token := strings.TrimSpace(cfg.Token)
	id, secret, _ := strings.Cut(token, ":")
	if !madeOf(id, "0123456789") || !madeOf(strings.ToLower(secret), "abcdefghijklmnopqrstuvwxyz0123456789_-") {
		return a, nil
	}
	a.client = &client{http: *env.HTTP, secret: secret}
	// A redirect would turn a POST into a GET and lose its parameters.
	a.client.http.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }

	var err error
	a.bot, err = bot.New(token, bot.WithSkipGetMe(), bot.WithServerURL(server), bot.WithHTTPClient(0, a.client))
	if err != nil {
		return nil, fmt.Errorf("telegram: %w", err)
	}
	return a, nil
}

// Limits implements channels.Adapter.
func (a *Adapter) Limits() channels.Limits {
	return channels.Limits{
		Dialect:      render.Telegram,
		MaxText:      4096,
		MaxCaption:   1024,
		MaxDownload:  maxDownload,
		MaxUpload:    channels.MaxFile,
		PrivateEvery: time.Second,
		GroupEvery:   time.Minute / 20,
		AccountEvery: time.Second / 30,
	}
}

func malformedToken() error {
	return channels.Fail(channels.Unauthorized,
		"the Telegram token does not look like 123456:ABC-def: copy all of it from @BotFather into the channel's token and restart")
}

// madeOf reports whether text is one or more of these characters.
func madeOf(text, characters string) bool { return text != "" && strings.Trim(text, characters) == "" }
