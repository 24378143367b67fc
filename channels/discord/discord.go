// Package discord is the adapter for Discord. It uses discordgo for REST calls and types,
// and package gateway for the socket.
//
// Start at Adapter.Send, and at New, which gives the gateway the functions that translate
// events (receive.go) and fetch missed messages (history.go).
package discord

import (
	"cmp"
	"context"
	"math"
	"net/url"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/bwmarrin/discordgo"

	"magpie/channels"
	"magpie/channels/gateway"
	"magpie/channels/render"
	"magpie/internal/backoff"
	"magpie/internal/recent"
)

const (
	// identifyEvery is how often Discord lets a bot start a session.
	identifyEvery = 5 * time.Second
	// spareIdentifies of the daily limit are left unused, since using the last one resets the token.
	spareIdentifies = 10

	cacheTTL  = 25 * time.Hour // outlasts the day for which a send is retried
	cacheSize = 4096
)

// Platform describes Discord.
var Platform = &channels.Platform{
	Name:      "discord",
	Title:     "Discord",
	Where:     "Bot > Reset Token at https://discord.com/developers/applications",
	NewConfig: func() channels.Config { return new(Config) },
	IsID:      channels.NumericID("-"),
}

// Config is one bot's settings.
type Config struct {
	Token  string `key:"token" secret:"true" flag:"discord-token" env:"DISCORD_TOKEN" doc:"The Discord bot's token"`
	APIURL string `key:"api_url" is:"base_url" flag:"discord-url" doc:"The URL of Discord's API, if not its own"`
}

// On implements channels.Config.
func (c *Config) On() bool { return c.Token != "" }

// Identity implements channels.Config.
func (c *Config) Identity() string { return c.Token }

// Open implements channels.Config.
func (c *Config) Open(env channels.Env) (channels.Adapter, error) { return New(*c, env), nil }

// Adapter is one bot.
type Adapter struct {
	env     channels.Env
	api     api
	gateway gateway.Client

	// Only Receive uses these.
	intents    discordgo.Intent
	identified time.Time
	server     server // the last that was looked up

	registered atomic.Bool // the slash commands need no further attempt

	channelsByID recent.Cache[string, *discordgo.Channel]
	starters     recent.Cache[string, channels.Quoted] // by thread
	roles        recent.Cache[string, roleInfo]
	dms          recent.Cache[string, string] // a user's DM channel
	nonces       recent.Cache[string, string] // the nonce of a turn's preview, until it is known to have arrived

	started  time.Time
	lastSent recent.Cache[string, uint64] // by channel, our newest message that is known to have arrived
}

var (
	_ channels.Checker   = (*Adapter)(nil)
	_ channels.Typer     = (*Adapter)(nil)
	_ channels.Previewer = (*Adapter)(nil)
)

// New returns an adapter without touching the network.
func New(cfg Config, env channels.Env) *Adapter {
	token := strings.TrimPrefix(strings.TrimSpace(cfg.Token), "Bot ")
	a := &Adapter{
		env:     env,
		started: time.Now(),
		api:     newAPI(cmp.Or(cfg.APIURL, "https://discord.com"), token, env.HTTP),
		intents: discordgo.IntentGuilds | discordgo.IntentGuildMessages |
			discordgo.IntentDirectMessages | discordgo.IntentMessageContent,
	}
	a.channelsByID.TTL, a.channelsByID.Capacity = cacheTTL, cacheSize
	a.starters.TTL, a.starters.Capacity = cacheTTL, cacheSize
	a.roles.TTL, a.roles.Capacity = cacheTTL, cacheSize
	a.dms.TTL, a.dms.Capacity = cacheTTL, cacheSize
	a.nonces.TTL, a.nonces.Capacity = cacheTTL, cacheSize
	a.lastSent.TTL, a.lastSent.Capacity = cacheTTL, math.MaxInt // see lastSentID
	a.gateway = gateway.Client{
		Env:       env,
		Account:   token,
		Locate:    a.locate,
		Query:     "v=" + apiVersion + "&encoding=json",
		Token:     func(context.Context) (string, error) { return token, nil },
		Identify:  a.identify,
		Closed:    a.closed,
		Translate: a.translate,
		CatchUp:   a.backfill,
		Cursors:   cursorsAfter,
	}
	return a
}

// Limits describes Discord. There is no fixed rate per chat, since responses announce those limits.
func (a *Adapter) Limits() channels.Limits {
	return channels.Limits{
		Dialect:      render.Discord,
		Edits:        true,
		MaxText:      2000,
		MaxCaption:   2000,
		MaxDownload:  channels.MaxFile,
		MaxUpload:    10 << 20,
		AccountEvery: time.Second / 40, // of 50 requests a second, some are look-ups

		TypingEvery:       8 * time.Second, // the indicator lasts 10 seconds
		PrivateDraftEvery: 1200 * time.Millisecond,
		GroupDraftEvery:   2 * time.Second,
	}
}

// Receive serves one gateway connection.
func (a *Adapter) Receive(ctx context.Context, sink channels.Sink) error {
	var background sync.WaitGroup
	defer background.Wait()
	connected, cancel := context.WithCancel(ctx)
	defer cancel()
	var registerOnce sync.Once
	a.gateway.Notice = func(ctx context.Context, event gateway.Event) {
		switch event.Type {
		case "READY", "RESUMED":
			registerOnce.Do(func() { background.Go(func() { a.registerCommands(connected) }) })
		case "INTERACTION_CREATE":
			background.Go(func() { a.acknowledge(ctx, event.Data) })
		}
	}
	return a.gateway.Receive(ctx, sink)
}

// locate returns the gateway's URL. For a new session it also enforces Discord's limits on starting one.
func (a *Adapter) locate(ctx context.Context, fresh bool) (string, error) {
	var found discordgo.GatewayBotResponse
	if err := a.api.get(ctx, "/gateway/bot", &found); err != nil {
		return "", err
	}
	if !fresh {
		return found.URL, nil
	}
	if budget := found.SessionStartLimit; budget.Total > 0 && budget.Remaining <= spareIdentifies {
		wait := time.Duration(budget.ResetAfter) * time.Millisecond
		return "", channels.Fail(channels.Transient, "the bot has nearly used its %d Discord logins of the day, and waits %v so that its token is not reset: "+
			"look for a crash loop, or another program with this token", budget.Total, wait.Round(time.Second)).RetryAfter(wait)
	}
	backoff.Sleep(ctx, time.Until(a.identified.Add(identifyEvery)))
	return found.URL, ctx.Err()
}

func (a *Adapter) identify(token string) (payload any, intents int) {
	type properties struct {
		OS      string `json:"os"`
		Browser string `json:"browser"`
		Device  string `json:"device"`
	}
	a.identified = time.Now()
	return struct {
		Token      string           `json:"token"`
		Intents    discordgo.Intent `json:"intents"`
		Properties properties       `json:"properties"`
	}{token, a.intents, properties{runtime.GOOS, "magpie", "magpie"}}, int(a.intents)
}

// closed says whether a session can be resumed after a close code, and gives the error for one that needs the operator.
func (a *Adapter) closed(code int) (resume bool, err error) {
	switch code {
	case 4003, 4007, 4009: // not logged in, bad sequence number, timed out
		return false, nil
	case 4004:
		return false, channels.Fail(channels.Unauthorized, badToken)
	case 4011:
		return false, channels.Fail(channels.Unauthorized, "Discord requires sharding, which Magpie lacks: use a bot that is in fewer than 2500 servers")
	case 4010, 4012, 4013:
		return false, channels.Fail(channels.Unauthorized, "Discord refused the shard, API version or intents (close code %d): upgrade Magpie", code)
	case 4014:
		if a.intents&discordgo.IntentMessageContent == 0 {
			return false, channels.Fail(channels.Unauthorized, "Discord refused even the basic intents (close code 4014): check the bot's page in the Developer Portal")
		}
		a.intents &^= discordgo.IntentMessageContent
		a.env.Log.Warn("Discord refused the Message Content intent, so in servers the bot reads only messages that mention it: " +
			"switch the intent on under Bot in the Developer Portal")
		return false, nil
	default:
		return true, nil
	}
}

// contentFlags are the two application flags that grant the Message Content intent, with and without review.
const contentFlags = 1<<18 | 1<<19

// Check implements channels.Checker.
func (a *Adapter) Check(ctx context.Context) (channels.AccountInfo, error) {
	var self user
	if err := a.api.get(ctx, "/users/@me", &self); err != nil {
		return channels.AccountInfo{}, err
	}
	var application discordgo.Application
	if err := a.api.get(ctx, "/applications/@me", &application); err != nil {
		return channels.AccountInfo{}, err
	}
	info := channels.AccountInfo{Bot: self.Username, HowToChat: "add it to a server of yours at https://discord.com/oauth2/authorize?scope=bot&client_id=" +
		url.QueryEscape(application.ID) + " and choose Message on its profile"}
	if application.Flags&contentFlags == 0 {
		info.Warnings = []channels.Warning{{
			Problem: "the Message Content intent is off, so in servers the bot reads only messages that mention it",
			Fix:     "switch it on under Bot in the Developer Portal, and restart Magpie",
		}}
	}
	return info, nil
}
