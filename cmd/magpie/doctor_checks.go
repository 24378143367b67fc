package main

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
	"magpie/internal/doctor"
	"magpie/internal/redact"
	"magpie/store"
	"magpie/store/bolt"
)

// examination is what the checks work with.
type examination struct {
	cfg     *config
	daemon  *daemon // nil unless they run in one
	secrets *redact.Secrets
	clock   *doctor.Clock
}

// checks lists them in the order of the report.
func (e examination) checks() (all []doctor.Check) {
	add := func(name string, run func(context.Context) doctor.Findings) {
		all = append(all, doctor.Check{Name: name, Run: run})
	}
	cfg := e.cfg
	add("configuration", e.configuration)
	for _, m := range cfg.Models {
		add("model "+m.Name, func(ctx context.Context) doctor.Findings { return doctor.Model(ctx, e.client(m), m.ContextWindow) })
	}
	if m := cfg.Memory.Embedding; m.on() {
		add("embedding", func(ctx context.Context) doctor.Findings { return doctor.Embedding(ctx, m.client()) })
	}
	if m := cfg.Voice.Transcription; m.on() {
		add("transcription", func(ctx context.Context) doctor.Findings { return doctor.Transcription(ctx, m.client()) })
	}
	if m := cfg.Voice.Speech; m.on() {
		add("speech", func(ctx context.Context) doctor.Findings { return doctor.Speech(ctx, m.client(), m.Voice) })
	}
	for _, name := range cfg.channelsOn() {
		add("channel "+name, func(ctx context.Context) doctor.Findings { return e.channel(ctx, name) })
	}
	add("sandbox", doctor.Sandbox)
	add("chromium", doctor.Chromium)
	add("python", doctor.Python)
	add("disk", func(context.Context) doctor.Findings { return doctor.Disk(cfg.DataDir) })
	add("store", e.store)
	return all
}

func (e examination) configuration(context.Context) doctor.Findings {
	source := e.cfg.path + " is valid; no daemon answers"
	if e.daemon != nil {
		source = e.cfg.path + ", as the running daemon has it"
	} else if e.cfg.text == "" {
		source = "the defaults, as " + e.cfg.path + " is missing or empty"
	}
	found := doctor.Found(doctor.OK, source, "")
	if len(e.cfg.Models) == 0 {
		found = append(found, doctor.Found(doctor.Fail, "has no model, so only chat commands work", "run `magpie init`, or set the variables that the file reads")...)
	}
	if len(e.cfg.channelsOn()) == 0 {
		found = append(found, doctor.Found(doctor.Warn, "has no channel with credentials, so no platform reaches the bot", "add one under channels")...)
	}
	return found
}

// client is the daemon's, with the clock watching.
func (e examination) client(m modelConfig) *model.Client {
	return m.clientOver(e.clock.Watch(newHTTPClient(m.Proxy)))
}

func (e examination) channel(ctx context.Context, name string) doctor.Findings {
	channel := e.cfg.Channels[name]
	var connection doctor.Findings
	if e.daemon != nil && e.daemon.only == "" {
		all := e.daemon.hub.Health()
		if i := slices.IndexFunc(all, func(h channels.Health) bool { return h.Name == name }); i >= 0 {
			connection = doctor.Connection(all[i])
		}
		if channel.Type == "onebot" { // whose check would be a second connection
			return connection
		}
	}
	found := doctor.Channel(e.account(ctx, channel))
	if found.Count(doctor.Fail) > 0 {
		return found // the connection has nothing to add
	}
	return append(found, connection...)
}

// account tests a channel's credentials, with an adapter of its own.
func (e examination) account(ctx context.Context, channel channelConfig) (channels.Checkup, error) {
	adapter, err := newAdapter(channel, channels.Env{HTTP: e.clock.Watch(newHTTPClient(channel.Proxy)), Proxy: proxyFunc(channel.Proxy),
		Log: slog.New(slog.DiscardHandler), Secret: e.secrets.Add})
	if err != nil {
		return channels.Checkup{}, err
	}
	if checker, ok := adapter.(channels.Checker); ok {
		return checker.Check(ctx)
	}
	return channels.Checkup{Bot: "untested"}, nil
}

func (e examination) store(ctx context.Context) doctor.Findings {
	if e.daemon != nil {
		if db, ok := e.daemon.store.(*bolt.DB); ok {
			if err := db.Verify(); err != nil {
				return doctor.BrokenStore(err)
			}
		}
		return e.inspect(ctx, e.daemon.store)
	}
	if _, err := os.Stat(e.cfg.storeFile()); errors.Is(err, fs.ErrNotExist) && !e.cfg.shared() { // one made now might belong to the wrong user
		return doctor.Found(doctor.OK, "will be made at the first start", "")
	}
	if !e.cfg.shared() { // before opening it, which writes; that reports any other failure
		if err := bolt.Check(e.cfg.storeFile()); errors.Is(err, bolt.ErrDamaged) || errors.Is(err, bolt.ErrHeader) {
			return doctor.BrokenStore(err)
		}
	}
	db, err := openStore(ctx, e.cfg, slog.New(slog.DiscardHandler))
	if err != nil && e.cfg.shared() {
		return doctor.Found(doctor.Fail, err.Error(), "check store.url and the server")
	} else if err != nil {
		return doctor.BrokenStore(err)
	}
	defer func() { _ = db.Close() }() // what was written is durable already
	return e.inspect(ctx, db)
}

func (e examination) inspect(ctx context.Context, s store.Store) doctor.Findings {
	found := doctor.Store(ctx, s)
	if !e.cfg.shared() {
		return found
	}
	switch daemons, hosts, err := unseenHosts(ctx, s, e.cfg.DataDir); {
	case len(hosts) > 0:
		return append(found, doctor.Found(doctor.Fail, "data_dir is not the volume of the daemons on "+strings.Join(hosts, ", "), "mount one shared volume there on every node")...)
	case err == nil:
		return append(found, doctor.Found(doctor.OK, fmt.Sprintf("daemons on it: %d, all with this data_dir", daemons), "")...)
	}
	return found
}
