package doctor

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"slices"
	"strings"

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
		if channel.Type == "onebot" { // whose check would be a second connection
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
func Account(ctx context.Context, channel config.Channel, secrets *redact.Secrets, clock *Clock) (channels.Checkup, error) {
	adapter, err := config.NewAdapter(channel, channels.Env{HTTP: clock.Watch(config.HTTPClient(channel.Proxy)), Proxy: config.ProxyFunc(channel.Proxy),
		Log: slog.New(slog.DiscardHandler), Secret: secrets.Add})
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
