package doctor

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"slices"
	"strings"
	"time"

	"magpie/agent/model"
	"magpie/channels"
	"magpie/internal/app/config"
	"magpie/internal/app/datadir"
	"magpie/internal/redact"
	"magpie/store"
	"magpie/store/bolt"
)

// Daemon is what the checks need of a daemon that they run in.
type Daemon struct {
	Store   store.Store
	Secrets *redact.Secrets
	Hub     *channels.Hub // nil if it connects to no platform
}

// Prober tests models and chat accounts over the network.
type Prober struct {
	Secrets *redact.Secrets // gains the tokens that a platform hands out
	clock   clock
}

// checker is one run of Examine.
type checker struct {
	Prober
	cfg    *config.Config
	daemon *Daemon // nil outside a daemon
}

// Examine runs every check. d is the daemon in which it does so, or nil.
func Examine(ctx context.Context, cfg *config.Config, d *Daemon, progress func(running []string)) Findings {
	c := &checker{Prober: Prober{Secrets: new(redact.Secrets)}, cfg: cfg, daemon: d}
	if d != nil {
		c.Secrets = d.Secrets
	}
	for _, secret := range cfg.Secrets() {
		c.Secrets.Add(secret)
	}
	found := runAll(ctx, c.checks(), c.Secrets.Hide, progress)
	return append(found, c.clock.finding()) // last, as it uses the responses to the other checks
}

// wavHeader starts a WAV file of one second: mono, 16 kHz, 16 bits.
const wavHeader = "RIFF\x24\x7d\x00\x00WAVEfmt \x10\x00\x00\x00\x01\x00\x01\x00\x80\x3e\x00\x00\x00\x7d\x00\x00\x02\x00\x10\x00data\x00\x7d\x00\x00"

// checks lists them in the order of the report.
func (c *checker) checks() (all []Check) {
	add := func(name string, run func(context.Context) Findings) { all = append(all, Check{name, run}) }
	addService := func(name string, service config.Service, call func(context.Context, *model.Client) error) {
		if service.On() {
			add(name, func(ctx context.Context) Findings {
				began := time.Now()
				return answered(began, call(ctx, service.Client()))
			})
		}
	}
	cfg := c.cfg
	add("configuration", c.configuration)
	for _, m := range cfg.Models {
		add("model "+m.Name, func(ctx context.Context) Findings { return c.Model(ctx, m) })
	}
	addService("embedding", cfg.Memory.Embedding.Service, func(ctx context.Context, client *model.Client) error {
		_, err := client.Embed(ctx, []string{"OK"})
		return err
	})
	addService("transcription", cfg.Voice.Transcription.Service, func(ctx context.Context, client *model.Client) error {
		_, err := client.Transcribe(ctx, "silence.wav", bytes.NewReader(append([]byte(wavHeader), make([]byte, 32000)...)))
		return err
	})
	addService("speech", cfg.Voice.Speech.Service, func(ctx context.Context, client *model.Client) error {
		_, err := client.Speak(ctx, "OK", cfg.Voice.Speech.Voice, "mp3")
		return err
	})
	for _, name := range cfg.ChannelsOn() {
		add("channel "+name, func(ctx context.Context) Findings { return c.channel(ctx, cfg.Channels[name]) })
	}
	disk := func(context.Context) Findings { return checkDisk(cfg.DataDir) }
	return append(all, []Check{{"sandbox", checkSandbox}, {"chromium", checkChromium}, {"python", checkPython}, {"disk", disk}, {"store", c.store}}...)
}

func (c *checker) configuration(context.Context) Findings {
	source := c.cfg.Path + " is valid; no daemon answers"
	if c.daemon != nil {
		source = c.cfg.Path + ", as the running daemon has it"
	} else if c.cfg.Text == "" {
		source = "the defaults, as " + c.cfg.Path + " is missing or empty"
	}
	found := Found(OK, source, "")
	if len(c.cfg.Models) == 0 {
		found = append(found, Found(Fail, "has no model, so only chat commands work", "run `magpie init`, or set the variables that the file reads")...)
	}
	if len(c.cfg.ChannelsOn()) == 0 {
		found = append(found, Found(Warn, "has no channel with credentials, so no platform reaches the bot", "add one under channels")...)
	}
	return found
}

// channel tests a channel's credentials and, in a daemon, its connection.
func (c *checker) channel(ctx context.Context, channel *config.Channel) Findings {
	var connection Findings
	if c.daemon != nil && c.daemon.Hub != nil {
		all := c.daemon.Hub.Health()
		if i := slices.IndexFunc(all, func(h channels.Health) bool { return h.Name == channel.Name }); i >= 0 {
			connection = checkConnection(all[i])
		}
		if channel.Platform.CheckConnects {
			return connection
		}
	}
	_, found := c.Account(ctx, channel)
	if found.Count(Fail) > 0 {
		return found // the connection has nothing to add
	}
	return append(found, connection...)
}

// Account tests a channel's credentials, with an adapter of its own. reach says how a person starts a private chat with the bot.
func (p *Prober) Account(ctx context.Context, channel *config.Channel) (reach string, found Findings) {
	env := channel.Env()
	env.HTTP, env.Log, env.Secret = p.clock.watch(env.HTTP), slog.New(slog.DiscardHandler), p.Secrets.Add
	result := channels.AccountInfo{Bot: "untested"}
	adapter, err := channel.Account.Open(env)
	if testable, ok := adapter.(channels.Checker); ok && err == nil {
		result, err = testable.Check(ctx)
	}
	if err != nil {
		if channels.Classify(err).Kind == channels.Unauthorized {
			return "", Found(Fail, err.Error(), "correct the credentials, or the bot's settings at the platform, as the message says")
		}
		return "", Found(Fail, err.Error(), "check the network and the channel's api_url; where the platform is blocked, set its proxy or HTTPS_PROXY")
	}
	found = Found(OK, result.Bot, "")
	for _, flaw := range result.Warnings {
		found = append(found, Found(Warn, flaw.Problem, flaw.Fix)...)
	}
	return result.HowToChat, found
}

// checkConnection reports on a running daemon's connection to a channel.
func checkConnection(health channels.Health) Findings {
	switch health.State {
	case channels.Up:
		return Found(OK, "the daemon is connected", "")
	case channels.Down:
		return Found(Fail, "the daemon is not connected: "+health.Cause, "fix that, and restart the daemon to have it try at once")
	case channels.Standby:
		return Found(OK, "another daemon has the connection", "")
	}
	return Found(Warn, "the daemon is still connecting", "try again in a minute; a bridge or webhook must be able to reach the channel's listen")
}

// store checks the daemon's store, or else opens the configured one.
func (c *checker) store(ctx context.Context) Findings {
	if c.daemon != nil {
		if db, ok := c.daemon.Store.(*bolt.DB); ok {
			if err := db.Verify(); err != nil {
				return brokenStore(err)
			}
		}
		return c.useStore(ctx, c.daemon.Store)
	}
	if !c.cfg.Shared() {
		// Opening the file would create it, perhaps for the wrong user, or write to a damaged one. It reports other failures.
		switch err := bolt.Check(c.cfg.StoreFile()); {
		case errors.Is(err, fs.ErrNotExist):
			return Found(OK, "will be made at the first start", "")
		case errors.Is(err, bolt.ErrDamaged), errors.Is(err, bolt.ErrHeader):
			return brokenStore(err)
		}
	}
	db, err := datadir.OpenStore(ctx, c.cfg, slog.New(slog.DiscardHandler))
	if err != nil && c.cfg.Shared() {
		return Found(Fail, err.Error(), "check store.url and the server")
	} else if err != nil {
		return brokenStore(err)
	}
	defer func() { _ = db.Close() }() // what was written is durable already
	return c.useStore(ctx, db)
}

// useStore writes to the store and counts its work. If it is shared, all its daemons must have the same data_dir.
func (c *checker) useStore(ctx context.Context, db store.Store) Findings {
	probe := store.Kind[bool]("doctor").Put("", "probe", true).For(time.Minute)
	backlog, err := db.Backlog(ctx)
	if err := errors.Join(err, db.Apply(ctx, store.Effects{Records: []store.Record{probe}})); err != nil {
		return brokenStore(err)
	}
	found := Found(OK, fmt.Sprintf("takes writes; turns: %d running, %d waiting; unsent messages: %d; tasks: %d",
		backlog.Running, backlog.Waiting, backlog.Outgoing, backlog.Tasks), "")
	if !c.cfg.Shared() {
		return found
	}
	switch daemons, hosts, err := datadir.UnseenHosts(ctx, db, c.cfg.DataDir); {
	case len(hosts) > 0:
		return append(found, Found(Fail, "data_dir is not the volume of the daemons on "+strings.Join(hosts, ", "), "mount one shared volume there on every node")...)
	case err == nil:
		return append(found, Found(OK, fmt.Sprintf("daemons on it: %d, all with this data_dir", daemons), "")...)
	}
	return found
}

// brokenStore is the finding for a store that cannot be opened or written.
func brokenStore(err error) Findings {
	if damage, ok := errors.AsType[bolt.DamageError](err); ok {
		return Found(Fail, "is damaged: "+damage.What,
			"stop Magpie, and go back to its last daily snapshot with `magpie store rollback`, or to a backup with `magpie restore --force FILE`")
	}
	if errors.Is(err, bolt.ErrHeader) {
		return Found(Fail, err.Error(), "check the disk that holds data_dir")
	}
	return Found(Fail, err.Error(), "run this as the daemon's user, and check that the disk has room; if the store is damaged, restore a backup")
}

// Model asks for one word, and then checks the context window. It offers a tool, since a server that refuses tools fails every turn.
func (p *Prober) Model(ctx context.Context, m config.Model) Findings {
	client := m.ClientOver(p.clock.watch(config.HTTPClient(m.Proxy)))
	began := time.Now()
	_, err := client.Complete(ctx, model.Request{
		Entries: []store.Entry{{Role: store.User, Text: "This is a connection test. Answer with the word OK."}},
		Tools:   []model.Tool{{Name: "wait", Doc: "Do nothing.", Schema: json.RawMessage(`{"type":"object","properties":{}}`)}},
	})
	found := answered(began, err)
	if refusal, ok := errors.AsType[*model.Error](err); ok && refusal.Kind == model.BadKey {
		return found
	} else if ok && refusal.Kind == model.BadCall {
		found = Found(Warn, "answered with a tool call that cannot be read", "turn on tool calling at the server, or choose a stronger model")
	}
	server, _ := client.Probe(ctx) // only now, as the request made the server load the model; a server that is down has failed above
	return append(found, checkWindow(server, m.ContextWindow)...)
}

// checkWindow fails a context window that is too small, or is configured larger than the server's. Zero means unknown.
func checkWindow(server model.Server, configured int) Findings {
	enlarge := fmt.Sprintf("in %s, set %s to 32768, or at least 8192, and restart it", server.Name, server.Setting)
	switch {
	case 0 < server.Window && server.Window < model.MinWindow:
		return Found(Fail, fmt.Sprintf("the server's context window of %d tokens is too small for Magpie's prompt and a conversation", server.Window), enlarge)
	case 0 < server.Window && server.Window < configured:
		return Found(Fail, fmt.Sprintf("context_window is %d, but the server's is %d tokens, so long requests are cut or refused", configured, server.Window),
			fmt.Sprintf("remove context_window, so that the server is asked; or in %s, set %s to %d", server.Name, server.Setting, configured))
	case 0 < configured && configured < model.MinWindow:
		return Found(Fail, fmt.Sprintf("a context_window of %d tokens is too small for Magpie's prompt and a conversation", configured),
			"remove context_window, or give the model at least 8192 tokens and set that")
	case server.Window > 0:
		return Found(OK, fmt.Sprintf("the server's context window is %d tokens", server.Window), "")
	}
	return nil
}

// Models lists a server's models. Not every server has a list, so it reports only a bad key or connection.
func Models(ctx context.Context, client *model.Client) ([]string, Findings) {
	began := time.Now()
	names, err := client.List(ctx)
	if refusal, ok := errors.AsType[*model.Error](err); ok {
		unreachable := refusal.Kind.Transient() && refusal.Status == 0 && refusal.Kind != model.Garbled
		if unreachable || refusal.Kind == model.BadTLS || refusal.Kind == model.BadKey {
			return nil, answered(began, err)
		}
	}
	return slices.DeleteFunc(names, func(name string) bool { return name != Plain(name) }), nil
}

// answered reports how long a request to a model took, or how to fix its failure.
func answered(began time.Time, err error) Findings {
	if err == nil {
		return Found(OK, fmt.Sprintf("answered in %.1f s", time.Since(began).Seconds()), "")
	}
	fix := "check the base URL and the network; where the provider is blocked, set the model's proxy or HTTPS_PROXY"
	if refusal, ok := errors.AsType[*model.Error](err); ok {
		switch refusal.Kind {
		case model.BadKey:
			fix = "copy the whole API key from the provider's console"
		case model.NoCredit:
			fix = "top up the account at the provider"
		case model.NotFound:
			fix = "check the model's name, and the base URL, which often ends in /v1"
		case model.BadTLS:
			fix = "check whether the base URL should begin with http or https, and the server's certificate; SSL_CERT_FILE names a private authority's"
		case model.RateLimited, model.OverRate:
			fix = "wait a minute, or raise the account's rate limit at the provider"
		case model.Unavailable:
			fix = "try again later; if the server is your own, read its log"
		case model.Garbled:
			fix = "check the model's api and base URL"
		case model.Invalid, model.Overflow, model.Filtered:
			fix = "choose a model that can do this (for chat, one that takes tools), and check its api, max_tokens, temperature and extra"
		}
	}
	if errors.Is(err, context.DeadlineExceeded) {
		return Found(Fail, fmt.Sprint("no answer within ", checkTimeout), fix)
	}
	return Found(Fail, strings.TrimPrefix(err.Error(), "model: "), fix)
}
