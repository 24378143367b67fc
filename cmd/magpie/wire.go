package main

import (
	"context"
	"fmt"
	"math"
	"net/http"
	"net/url"
	"path/filepath"
	"time"

	"magpie/agent"
	"magpie/agent/budget"
	"magpie/agent/hook"
	"magpie/agent/model"
	"magpie/channels"
	"magpie/channels/terminal"
	"magpie/internal/redact"
	"magpie/internal/workspace"
	"magpie/router"
	"magpie/scheduler"
	"magpie/store"
)

// wire builds the stages from the configuration.
func (d *daemon) wire(cfg *config, secrets *redact.Secrets) error {
	workspaces := workspace.Folders(filepath.Join(cfg.DataDir, "workspaces"))
	hub := &channels.Hub{Store: d.store, Spool: workspace.Spool(filepath.Join(cfg.DataDir, "outbox")), Secrets: secrets, Log: d.log}
	access := &router.Access{Store: d.store, Channels: hub, Configured: as[store.ID](cfg.Owners), Operator: terminal.Operator, Allow: map[string][]string{}}
	for name, channel := range cfg.Channels {
		access.Allow[name] = channel.Allow
	}
	jobs := &scheduler.Scheduler{
		Store:       d.store,
		Zone:        cfg.zone(),
		ZoneIsHosts: cfg.Timezone == "",
		MinInterval: cfg.Scheduler.MinInterval,
		Allowed:     access.Allowed,
		MayHold:     func(channel string) bool { return hub.Limits(channel).Rationed },
		Log:         d.log,
	}
	assistant := &agent.Agent{
		Store:       d.store,
		Housekeeper: cfg.Agent.HousekeepingModel,
		Meter: &budget.Meter{Store: d.store, Zone: cfg.zone(),
			Member: store.Limit{Tokens: int64(cfg.Budget.MemberTokensPerDay), Micros: micros(cfg.Budget.MemberCostPerDay)},
			Daemon: store.Limit{Tokens: int64(cfg.Budget.TokensPerDay), Micros: micros(cfg.Budget.CostPerDay)}},
		Owners:     access.Owners,
		IsOwner:    access.IsOwner,
		Chores:     map[string]hook.Chore{},
		Workspaces: workspaces,
		Ended:      jobs.Ended,
		Deadline:   cfg.Agent.Deadline,
		Zone:       cfg.zone(),
		Secrets:    secrets,
		Log:        d.log,
	}
	for _, m := range cfg.Models {
		assistant.Models = append(assistant.Models, m.client())
	}
	for _, m := range assistant.Models {
		jobs.Models = append(jobs.Models, m.Name())
	}
	d.router = &router.Router{Access: access, Models: jobs.Models, Scheduler: jobs, Agent: assistant, Workspaces: workspaces, Log: d.log}
	d.addCommands("", assistant.Meter.Command())
	d.wireTools(cfg, assistant)
	d.wireSkills(cfg, assistant)
	d.wireMemory(cfg, assistant)
	d.wireControl(cfg, assistant)
	d.services = append(d.services, d.router.Run, jobs.Run)
	if ear := cfg.Voice.Transcription; ear.on() {
		assistant.Transcribe = ear.client().Transcribe
	}
	if mouth := cfg.Voice.Speech; mouth.on() {
		client := mouth.client()
		d.router.Speak = func(ctx context.Context, text, format string) ([]byte, error) {
			return client.Speak(ctx, text, mouth.Voice, format)
		}
	}
	return d.addChannels(cfg, hub, workspaces)
}

func (d *daemon) addChannels(cfg *config, hub *channels.Hub, workspaces workspace.Folders) error {
	console := terminal.New(d.store, workspaces)
	hub.Add(terminal.Name, console, false)
	d.control.Handle("GET "+chatRoute, console)
	for _, name := range d.channels {
		channel := cfg.Channels[name]
		adapter, err := newAdapter(channel, channels.Env{HTTP: newHTTPClient(channel.Proxy), Proxy: proxyFunc(channel.Proxy),
			Log: d.log.With("channel", name), Secret: hub.Secrets.Add, Commands: d.router.Menu()})
		if err != nil {
			return fmt.Errorf("channels.%s: %w", name, err)
		}
		hub.Add(name, adapter, channel.Pace)
	}
	return nil
}

func (c voiceConfig) client() *model.Client {
	return model.New(model.Config{BaseURL: c.BaseURL, APIKey: c.APIKey, Model: c.Model, HTTP: newHTTPClient(c.Proxy)})
}

// newHTTPClient has no timeout, as each call sets its own, and keeps enough connections for chats that run side by side.
func newHTTPClient(proxy string) *http.Client {
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.Proxy, transport.MaxIdleConnsPerHost = proxyFunc(proxy), 32
	// Without pings, every call would wait on an HTTP/2 connection that has silently died.
	transport.HTTP2 = &http.HTTP2Config{SendPingTimeout: 30 * time.Second}
	return &http.Client{Transport: transport}
}

func proxyFunc(proxy string) func(*http.Request) (*url.URL, error) {
	if proxy == "" {
		return http.ProxyFromEnvironment
	}
	return func(*http.Request) (*url.URL, error) { return url.Parse(proxy) }
}

func micros(dollars float64) int64 { return int64(math.Ceil(dollars * 1e6)) }
