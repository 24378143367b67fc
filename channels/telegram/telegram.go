// Package telegram adapts the Telegram Bot API. It uses go-telegram/bot for calls and
// types but receives by itself, because the library confirms an update before it is stored.
//
// Start at Adapter.Receive and Adapter.Send. Every call passes through api.go, which also classifies the errors.
package telegram

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/go-telegram/bot"
	"github.com/go-telegram/bot/models"

	"magpie/channels"
	"magpie/channels/render"
	"magpie/internal/i18n"
	"magpie/internal/recent"
	"magpie/internal/settings"
	"magpie/store"
)

// Platform describes Telegram.
var Platform = &channels.Platform{
	Name:      "telegram",
	Title:     "Telegram",
	Where:     "Send /newbot to https://t.me/BotFather",
	NewConfig: func() channels.Config { return new(Config) },
	IsID:      channels.NumericID("-"),
}

// Config is one bot's settings. Without a webhook the bot polls.
type Config struct {
	Token      string `key:"token" secret:"true" flag:"telegram-token" env:"TELEGRAM_TOKEN" doc:"The Telegram bot's token"`
	APIURL     string `key:"api_url" is:"base_url" flag:"telegram-url" doc:"The URL of Telegram's API, if not its own"`
	Listen     string `key:"listen" is:"listen" doc:"The host:port for webhooks"`
	WebhookURL string `key:"webhook_url" secret:"part" doc:"The public https:// URL that leads there. Set both or neither"`
}

// Check implements settings.Checker.
func (c *Config) Check(s settings.Section) {
	s.URL("webhook_url", c.WebhookURL, "https")
	s.Pair("listen", c.Listen, "webhook_url", c.WebhookURL)
}

// On implements channels.Config.
func (c *Config) On() bool { return c.Token != "" }

// Identity implements channels.Config.
func (c *Config) Identity() string { return c.Token }

// Open implements channels.Config.
func (c *Config) Open(env channels.Env) (channels.Adapter, error) { return New(*c, env) }

// Adapter is one Telegram bot.
type Adapter struct {
	env    channels.Env
	server string
	client *client
	bot    *bot.Bot

	webhook *webhook // nil if the bot polls

	openings recent.Cache[string, store.Opening] // by chat and thread

	privacyHint, menu sync.Once
}

var (
	_ channels.Checker   = (*Adapter)(nil)
	_ channels.Typer     = (*Adapter)(nil)
	_ channels.Previewer = (*Adapter)(nil)
)

// New prepares a bot without using the network. A malformed token is not an error here, so that
// other channels still start. Instead, every later call fails as Unauthorized.
func New(cfg Config, env channels.Env) (*Adapter, error) {
	server := strings.TrimRight(cmp.Or(cfg.APIURL, "https://api.telegram.org"), "/")
	if parsed, err := url.Parse(server); err != nil || parsed.Host == "" {
		return nil, errors.New("telegram: api_url must be a URL such as https://api.telegram.org")
	}
	token := strings.TrimSpace(cfg.Token)
	id, secret, _ := strings.Cut(token, ":")
	a := &Adapter{env: env, server: server, client: &client{http: *env.HTTP, secret: secret}}
	a.openings.TTL, a.openings.Capacity = 30*24*time.Hour, 4096
	if !consistsOf(id, "0123456789") || !consistsOf(strings.ToLower(secret), "abcdefghijklmnopqrstuvwxyz0123456789_-") {
		token, a.client.malformed = "malformed", true // the library must not put it into a URL, which its errors would show
	}
	// A redirect would turn a POST into a GET and lose its parameters.
	a.client.http.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }

	if cfg.WebhookURL != "" {
		a.webhook = &webhook{listen: cfg.Listen, url: cfg.WebhookURL, secret: webhookSecret(token)}
		env.Secret(a.webhook.secret)
	}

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
		Inbound:      a.webhook != nil,
		Edits:        true,
		MaxText:      4096,
		MaxCaption:   1024,
		MaxDownload:  20 << 20,
		MaxUpload:    channels.MaxFile,
		PrivateEvery: time.Second,
		GroupEvery:   time.Minute / 20,
		AccountEvery: time.Second / 30,

		TypingEvery:       4 * time.Second, // the indicator lasts five seconds
		PrivateDraftEvery: time.Second,
		GroupDraftEvery:   4 * time.Second, // an edit may count as a send, so this leaves room for others
		Speech:            "opus",
	}
}

// Receive implements channels.Adapter.
func (a *Adapter) Receive(ctx context.Context, sink channels.Sink) error {
	self, err := a.fetchSelf(ctx)
	if err != nil {
		return err
	}
	a.menu.Do(func() { go a.setMenu(ctx) })
	if a.webhook != nil {
		return a.serve(ctx, sink, self)
	}
	return a.pollAll(ctx, sink, self)
}

func (a *Adapter) fetchSelf(ctx context.Context) (*models.User, error) {
	self, err := a.bot.GetMe(ctx)
	if err != nil {
		return nil, unwrapFailure(err)
	}
	if !self.CanReadAllGroupMessages {
		a.privacyHint.Do(func() {
			a.env.Log.Info("privacy mode is on, so mentions in groups may not arrive: make the bot an admin there, or use /setprivacy at @BotFather",
				"bot", self.Username)
		})
	}
	return self, nil
}

// consistsOf reports whether text is one or more of these characters.
func consistsOf(text, characters string) bool {
	return text != "" && strings.Trim(text, characters) == ""
}

// setMenu lists the commands in each language. The list without a language, in English, is for all others.
func (a *Adapter) setMenu(ctx context.Context) {
	if len(a.env.Commands) == 0 {
		return
	}
	for _, lang := range append([]i18n.Lang{""}, i18n.Translated()...) {
		menu := bot.SetMyCommandsParams{LanguageCode: string(lang)}
		for _, command := range a.env.Commands {
			menu.Commands = append(menu.Commands, models.BotCommand{Command: command.Name, Description: lang.F("%s", command.Help)})
		}
		if _, err := a.bot.SetMyCommands(ctx, &menu); err != nil {
			if ctx.Err() == nil {
				a.env.Log.Warn("the command menu is not set until the next start; typed commands work", "error", optional(err))
			}
			return
		}
	}
}

// Check implements channels.Checker.
func (a *Adapter) Check(ctx context.Context) (channels.AccountInfo, error) {
	self, err := a.fetchSelf(ctx)
	if err != nil {
		return channels.AccountInfo{}, err
	}
	hook, err := a.bot.GetWebhookInfo(ctx)
	if err != nil {
		return channels.AccountInfo{}, unwrapFailure(err)
	}
	info := channels.AccountInfo{Bot: "@" + self.Username, HowToChat: "open https://t.me/" + self.Username, Warnings: a.webhookWarnings(hook)}
	if !self.CanReadAllGroupMessages {
		info.Warnings = append(info.Warnings, channels.Warning{
			Problem: "privacy mode is on, so in groups the bot may miss mentions",
			Fix:     "make it an admin there, or turn off /setprivacy at @BotFather and add it to the group again",
		})
	}
	return info, nil
}

func (a *Adapter) webhookWarnings(hook *models.WebhookInfo) []channels.Warning {
	switch address, err := url.Parse(hook.URL); {
	case hook.URL == "" || err != nil:
	case a.webhook == nil || a.webhook.url != hook.URL:
		return []channels.Warning{{ // its path may be the other program's secret
			Problem: "the bot's messages go to a webhook at " + address.Hostname() + ", which Magpie removes when it connects",
			Fix:     "if another program needs that, give Magpie a bot of its own",
		}}
	case hook.PendingUpdateCount > 0 && hook.LastErrorMessage != "":
		return []channels.Warning{{
			Problem: fmt.Sprintf("%d updates wait, as Telegram cannot post to the webhook: %.200q", hook.PendingUpdateCount, hook.LastErrorMessage),
			Fix:     "start the daemon, and check that webhook_url has a valid certificate and leads to listen",
		}}
	}
	return nil
}
