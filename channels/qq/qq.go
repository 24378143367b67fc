// Package qq adapts the QQ Open Platform's bot API, for private chats, groups, guild channels and guild direct messages.
//
// Start at Adapter.Receive and Adapter.Send. The table of QQ's error codes is errorForCode.
//
// The adapter shows no previews, since QQ cannot shorten or recall a streamed message. Until a model's reply has
// ended, its text may still turn out to be reasoning or the preface of a tool call, or be cut off and requested again.
package qq

import (
	"cmp"
	"context"
	"crypto/sha256"
	"io"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"magpie/channels"
	"magpie/channels/gateway"
	"magpie/channels/render"
	"magpie/internal/i18n"
	"magpie/internal/recent"
	"magpie/internal/settings"
	"magpie/store"
)

const defaultURL = "https://api.bot.qq.com"

// Platform describes QQ.
var Platform = &channels.Platform{
	Name:      "qq",
	Title:     "QQ",
	Where:     "The bot's development settings at https://q.qq.com",
	NewConfig: func() channels.Config { return new(Config) },
}

// Config is one bot's settings. Without a webhook, events come by the gateway.
type Config struct {
	AppID    string `key:"app_id" secret:"id" flag:"qq-app-id" env:"QQ_APP_ID" doc:"The QQ bot's AppID"`
	Secret   string `key:"secret" secret:"true" flag:"qq-secret" env:"QQ_SECRET" doc:"The QQ bot's AppSecret"`
	APIURL   string `key:"api_url" is:"base_url" flag:"qq-url" doc:"The URL of QQ's API, if not its own"`
	TokenURL string `key:"token_url" is:"base_url" flag:"qq-token-url" doc:"The URL of QQ's token service, if not its own"`
	Listen   string `key:"listen" is:"listen" doc:"The host:port for webhooks"`
}

// Check implements settings.Checker.
func (c *Config) Check(s settings.Section) { s.Pair("app_id", c.AppID, "secret", c.Secret) }

// On implements channels.Config.
func (c *Config) On() bool { return c.AppID != "" && c.Secret != "" }

// Identity implements channels.Config.
func (c *Config) Identity() string { return c.AppID }

// Open implements channels.Config.
func (c *Config) Open(env channels.Env) (channels.Adapter, error) { return New(*c, env), nil }

// Adapter is one QQ bot.
type Adapter struct {
	cfg    Config
	env    channels.Env
	token  cachedToken
	socket *socket

	markdown, keyboards permission
	noButtonIntent      atomic.Bool // the gateway does not deliver button presses
	// refusals remembers the requests that QQ has refused, so that a retry does not repeat them.
	refusals recent.Cache[[sha256.Size]byte, error]
}

var (
	_ channels.Checker = (*Adapter)(nil)
	_ channels.Typer   = (*Adapter)(nil)
)

// New returns an adapter. It makes no request.
func New(cfg Config, env channels.Env) *Adapter {
	cfg.APIURL = strings.TrimRight(cmp.Or(cfg.APIURL, defaultURL), "/")
	cfg.TokenURL = strings.TrimRight(cmp.Or(cfg.TokenURL, defaultURL), "/")
	a := &Adapter{cfg: cfg, env: env, token: cachedToken{lock: semaphore.NewWeighted(1)}}
	a.refusals.TTL, a.refusals.Capacity = time.Hour, 256
	s := &socket{Adapter: a}
	s.client = gateway.Client{
		Env: env, Account: cfg.AppID,
		Locate: s.locate, Token: s.login, Identify: s.identify, Closed: s.closed, Refused: s.refused, Translate: s.translate,
	}
	a.socket = s
	return a
}

// Limits describes QQ. A file shows no caption there.
func (a *Adapter) Limits() channels.Limits {
	return channels.Limits{
		Dialect:        render.QQ,
		Inbound:        a.cfg.Listen != "",
		MaxText:        4500, // of about 5,000: the rest is room for escapes and broken links
		MaxDownload:    channels.MaxFile,
		MaxUpload:      channels.MaxFile,
		PrivateEvery:   time.Minute / 20,
		GroupEvery:     time.Minute / 20,
		AccountEvery:   time.Second / 5,
		LimitedReplies: true,

		TypingEvery:  typingDuration - 5*time.Second,
		Lang:         i18n.Chinese,
		UnmarkedBots: true, // many run on ordinary accounts
	}
}

// Open implements channels.Adapter. The link is signed, so it needs no token.
func (a *Adapter) Open(ctx context.Context, file store.Attachment) (io.ReadCloser, error) {
	return a.env.Download(ctx, file.Ref)
}

// Check implements channels.Checker. Getting a token tests the secret, and using it tests the IP allow list.
// QQ returns the same token that a running daemon has, and does not revoke it.
func (a *Adapter) Check(ctx context.Context) (channels.AccountInfo, error) {
	var me user
	err := a.get(ctx, "/users/@me", &me)
	return channels.AccountInfo{Bot: me.Name, HowToChat: "scan its QR code at q.qq.com"}, err
}
