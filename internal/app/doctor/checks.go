package doctor

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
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

// examination is what the checks work with.
type examination struct {
	cfg     *config.Config
	daemon  *Daemon // nil unless they run in one
	secrets *redact.Secrets
	clock   *Clock
}

// checks lists them in the order of the report.
func (e examination) checks() (all []Check) {
	add := func(name string, run func(context.Context) Findings) {
		all = append(all, Check{Name: name, Run: run})
	}
	cfg := e.cfg
	add("configuration", e.configuration)
	for _, m := range cfg.Models {
		add("model "+m.Name, func(ctx context.Context) Findings { return Model(ctx, e.Client(m), m.ContextWindow) })
	}
	if m := cfg.Memory.Embedding; m.On() {
		add("embedding", func(ctx context.Context) Findings { return Embedding(ctx, m.Client()) })
	}
	if m := cfg.Voice.Transcription; m.On() {
		add("transcription", func(ctx context.Context) Findings { return Transcription(ctx, m.Client()) })
	}
	if m := cfg.Voice.Speech; m.On() {
		add("speech", func(ctx context.Context) Findings { return Speech(ctx, m.Client(), m.Voice) })
	}
	for _, name := range cfg.ChannelsOn() {
		add("channel "+name, func(ctx context.Context) Findings { return e.channel(ctx, name) })
	}
	add("sandbox", Sandbox)
	add("chromium", Chromium)
	add("python", Python)
	add("disk", func(context.Context) Findings { return Disk(cfg.DataDir) })
	add("store", e.store)
	return all
}

func (e examination) configuration(context.Context) Findings {
	source := e.cfg.Path + " is valid; no daemon answers"
	if e.daemon != nil {
		source = e.cfg.Path + ", as the running daemon has it"
	} else if e.cfg.Text == "" {
		source = "the defaults, as " + e.cfg.Path + " is missing or empty"
	}
	found := Found(OK, source, "")
	if len(e.cfg.Models) == 0 {
		found = append(found, Found(Fail, "has no model, so only chat commands work", "run `magpie init`, or set the variables that the file reads")...)
	}
	if len(e.cfg.ChannelsOn()) == 0 {
		found = append(found, Found(Warn, "has no channel with credentials, so no platform reaches the bot", "add one under channels")...)
	}
	return found
}

// Client is the daemon's, with the clock watching.
func (e examination) Client(m config.Model) *model.Client {
	return m.ClientOver(e.clock.Watch(config.HTTPClient(m.Proxy)))
}

func (e examination) channel(ctx context.Context, name string) Findings {
	channel := e.cfg.Channels[name]
	var connection Findings
	if e.daemon != nil && e.daemon.Hub != nil {
		all := e.daemon.Hub.Health()
		if i := slices.IndexFunc(all, func(h channels.Health) bool { return h.Name == name }); i >= 0 {
			connection = Connection(all[i])
		}
		if channel.Platform.CheckConnects {
			return connection
		}
	}
	found := Channel(Account(ctx, channel, e.secrets, e.clock))
	if found.Count(Fail) > 0 {
		return found // the connection has nothing to add
	}
	return append(found, connection...)
}

// Account tests a channel's credentials, with an adapter of its own.
func Account(ctx context.Context, channel *config.Channel, secrets *redact.Secrets, clock *Clock) (channels.Checkup, error) {
	env := channel.Env()
	env.HTTP, env.Log, env.Secret = clock.Watch(env.HTTP), slog.New(slog.DiscardHandler), secrets.Add
	adapter, err := channel.Account.Open(env)
	if err != nil {
		return channels.Checkup{}, err
	}
	if checker, ok := adapter.(channels.Checker); ok {
		return checker.Check(ctx)
	}
	return channels.Checkup{Bot: "untested"}, nil
}

func (e examination) store(ctx context.Context) Findings {
	if e.daemon != nil {
		if db, ok := e.daemon.Store.(*bolt.DB); ok {
			if err := db.Verify(); err != nil {
				return BrokenStore(err)
			}
		}
		return e.inspect(ctx, e.daemon.Store)
	}
	if _, err := os.Stat(e.cfg.StoreFile()); errors.Is(err, fs.ErrNotExist) && !e.cfg.Shared() { // one made now might belong to the wrong user
		return Found(OK, "will be made at the first start", "")
	}
	if !e.cfg.Shared() { // before opening it, which writes; that reports any other failure
		if err := bolt.Check(e.cfg.StoreFile()); errors.Is(err, bolt.ErrDamaged) || errors.Is(err, bolt.ErrHeader) {
			return BrokenStore(err)
		}
	}
	db, err := datadir.OpenStore(ctx, e.cfg, slog.New(slog.DiscardHandler))
	if err != nil && e.cfg.Shared() {
		return Found(Fail, err.Error(), "check store.url and the server")
	} else if err != nil {
		return BrokenStore(err)
	}
	defer func() { _ = db.Close() }() // what was written is durable already
	return e.inspect(ctx, db)
}

func (e examination) inspect(ctx context.Context, s store.Store) Findings {
	found := Store(ctx, s)
	if !e.cfg.Shared() {
		return found
	}
	switch daemons, hosts, err := datadir.UnseenHosts(ctx, s, e.cfg.DataDir); {
	case len(hosts) > 0:
		return append(found, Found(Fail, "data_dir is not the volume of the daemons on "+strings.Join(hosts, ", "), "mount one shared volume there on every node")...)
	case err == nil:
		return append(found, Found(OK, fmt.Sprintf("daemons on it: %d, all with this data_dir", daemons), "")...)
	}
	return found
}

// Examine runs every check. d is the daemon in which it does so, or nil.
func Examine(ctx context.Context, cfg *config.Config, d *Daemon, progress func(running []string)) Findings {
	e := examination{cfg: cfg, daemon: d, secrets: new(redact.Secrets), clock: new(Clock)}
	if d != nil {
		e.secrets = d.Secrets
	}
	for _, secret := range cfg.Secrets() {
		e.secrets.Add(secret)
	}
	found := Run(ctx, e.checks(), e.secrets.Hide, progress)
	return append(found, e.clock.Finding()) // last, as it goes by what the others have seen
}

// Model asks for one word, and then checks the window, of which configured is the context_window or 0.
// It offers a tool, since a server that refuses tools fails every turn.
func Model(ctx context.Context, client *model.Client, configured int) Findings {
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
	server, _ := client.Probe(ctx) // now that the request has had the model loaded; a server that is down has failed above
	return append(found, window(server, configured)...)
}

// window fails one that is too small, or that is configured larger than the server's.
func window(server model.Server, configured int) Findings {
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

// Models lists a server's models. Not every server has a list, so it finds fault only with what no choice of a model can mend.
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

// Embedding asks for one vector.
func Embedding(ctx context.Context, client *model.Client) Findings {
	began := time.Now()
	_, _, err := client.Embed(ctx, []string{"OK"})
	return answered(began, err)
}

// Speech has one word read aloud.
func Speech(ctx context.Context, client *model.Client, voice string) Findings {
	began := time.Now()
	_, err := client.Speak(ctx, "OK", voice, "mp3")
	return answered(began, err)
}

// Transcription sends a second of silence.
func Transcription(ctx context.Context, client *model.Client) Findings {
	const header = "RIFF\x24\x7d\x00\x00WAVEfmt \x10\x00\x00\x00\x01\x00\x01\x00\x80\x3e\x00\x00\x00\x7d\x00\x00\x02\x00\x10\x00data\x00\x7d\x00\x00" // mono, 16 kHz, 16 bits
	began := time.Now()
	_, err := client.Transcribe(ctx, "silence.wav", bytes.NewReader(append([]byte(header), make([]byte, 32000)...)))
	return answered(began, err)
}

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
		return Found(Fail, fmt.Sprint("no answer within ", patience), fix)
	}
	return Found(Fail, strings.TrimPrefix(err.Error(), "model: "), fix)
}

// Channel grades what a channels.Checker has returned.
func Channel(checkup channels.Checkup, err error) Findings {
	if err != nil {
		if channels.Classify(err).Kind == channels.Unauthorized {
			return Found(Fail, err.Error(), "correct the credentials, or the bot's settings at the platform, as the message says")
		}
		return Found(Fail, err.Error(), "check the network and the channel's api_url; where the platform is blocked, set its proxy or HTTPS_PROXY")
	}
	found := Found(OK, checkup.Bot, "")
	for _, flaw := range checkup.Flaws {
		found = append(found, Found(Warn, flaw.Problem, flaw.Fix)...)
	}
	return found
}

// Connection grades a running daemon's connection to a channel.
func Connection(health channels.Health) Findings {
	switch health.State {
	case channels.Up:
		return Found(OK, "the daemon is connected", "")
	case channels.Down:
		return Found(Fail, "the daemon is not connected: "+health.Cause, "mend that, and restart the daemon to have it try at once")
	case channels.Standby:
		return Found(OK, "another daemon has the connection", "")
	}
	return Found(Warn, "the daemon is still connecting", "try again in a minute; a bridge or webhook must be able to reach the channel's listen")
}

// Store writes to the store and counts its work.
func Store(ctx context.Context, db store.Store) Findings {
	probe := store.Kind[bool]("doctor").Put("", "probe", true).For(time.Minute)
	backlog, err := db.Backlog(ctx)
	if err := errors.Join(err, db.Apply(ctx, store.Effects{Records: []store.Record{probe}})); err != nil {
		return BrokenStore(err)
	}
	return Found(OK, fmt.Sprintf("takes writes; turns: %d running, %d waiting; unsent messages: %d; tasks: %d",
		backlog.Running, backlog.Waiting, backlog.Letters, backlog.Jobs), "")
}

// BrokenStore is the finding for a store that cannot be opened or written.
func BrokenStore(err error) Findings {
	if damage, ok := errors.AsType[bolt.DamageError](err); ok {
		return Found(Fail, "is damaged: "+damage.What,
			"stop Magpie, and go back to its last daily snapshot with `magpie store rollback`, or to a backup with `magpie restore --force FILE`")
	}
	if errors.Is(err, bolt.ErrHeader) {
		return Found(Fail, err.Error(), "check the disk that holds data_dir")
	}
	return Found(Fail, err.Error(), "run this as the daemon's user, and check that the disk has room; if the store is damaged, restore a backup")
}
