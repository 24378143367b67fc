package console

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/procfs"

	"magpie/agent/budget"
	"magpie/channels"
	"magpie/internal/events"
	"magpie/store"
)

const (
	usageDays = 30
	maxRanked = 10
)

type overview struct {
	Days        []budget.Tally    `json:"days"`
	DailyTokens int64             `json:"daily_tokens,omitempty"`
	DailyMicros int64             `json:"daily_micros,omitempty"`
	Started     time.Time         `json:"started,omitzero"`
	Channels    []channels.Health `json:"channels,omitempty"`
	Backlog     *store.Backlog    `json:"backlog,omitempty"`
	People      []budget.Tally    `json:"people,omitempty"`
	Chats       []budget.Tally    `json:"chats,omitempty"`
	Tasks       []budget.Tally    `json:"tasks,omitempty"`
	Models      []budget.Tally    `json:"models,omitempty"`
}

func (c *call) overview() (any, error) {
	meter := c.Meter
	if !c.Owner {
		days, err := meter.Days(c.ctx, budget.Person+c.Origin.Person, usageDays)
		if c.Router.IsOwner(c.ctx, c.Origin) {
			return overview{Days: days}, err
		}
		own, limitErr := meter.Own(c.ctx, budget.Payer{Origin: c.Origin})
		return overview{Days: days, DailyTokens: own.Tokens, DailyMicros: own.Micros}, errors.Join(err, limitErr)
	}
	days, daysErr := meter.Days(c.ctx, budget.All, usageDays)
	total, limitErr := meter.Total(c.ctx)
	backlog, err := c.Store.Backlog(c.ctx)
	dearest := func(prefix store.ID) []budget.Tally {
		all, readErr := meter.Accounts(c.ctx, meter.Day(time.Now()), prefix)
		err = errors.Join(err, readErr)
		return all[:min(len(all), maxRanked)]
	}
	shown := overview{
		Days: days, DailyTokens: total.Tokens, DailyMicros: total.Micros,
		Started: c.Started, Channels: c.Router.Channels.Health(), Backlog: &backlog,
		People: dearest(budget.Person), Chats: dearest(budget.Chat), Tasks: dearest(budget.Task), Models: dearest(budget.Model),
	}
	return shown, errors.Join(daysErr, limitErr, err)
}

const (
	probes = store.Kind[time.Time]("console.probe")
	// probeEvery is the least time between test writes, since anyone can call /healthz.
	probeEvery = 5 * time.Second
)

// probe is the latest attempt to write to the store.
type probe struct {
	mu  sync.Mutex
	at  time.Time
	err error
}

func (p *probe) try(ctx context.Context, s store.Store) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if time.Since(p.at) >= probeEvery {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), probeEvery)
		defer cancel()
		p.err = s.Apply(ctx, store.Effects{Records: []store.Record{probes.Put("", "", time.Now())}})
		p.at = time.Now()
	}
	return p.err
}

// health serves /healthz. It does not test the models: that costs money, and neither a restart nor another daemon would fix a provider.
func (c *Console) health(w http.ResponseWriter, r *http.Request) {
	down := 0
	for _, channel := range c.Router.Channels.Health() {
		if channel.State == channels.Down && slices.Contains(c.Platforms, channel.Name) {
			down++
		}
	}
	switch {
	case c.probe.try(r.Context(), c.Store) != nil:
		http.Error(w, "the store cannot be written", http.StatusServiceUnavailable)
	case down > 0 && down == len(c.Platforms):
		http.Error(w, "every channel is down", http.StatusServiceUnavailable)
	default:
		fmt.Fprintln(w, "ok")
	}
}

// exposition writes Prometheus's text format. Their client library would cost more memory than the rest of the console.
type exposition struct {
	strings.Builder
	name string
}

func (e *exposition) family(name, kind, help string) {
	e.name = name
	fmt.Fprintf(e, "# HELP %s %s\n# TYPE %s %s\n", name, help, name, kind)
}

// sample adds a value to the last family. labels alternates names and values.
func (e *exposition) sample(value any, labels ...string) {
	escape := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)
	var pairs []string
	for pair := range slices.Chunk(labels, 2) {
		pairs = append(pairs, pair[0]+`="`+escape.Replace(strings.ToValidUTF8(pair[1], "?"))+`"`)
	}
	series := e.name
	if len(pairs) > 0 {
		series += "{" + strings.Join(pairs, ",") + "}"
	}
	fmt.Fprintln(e, series, value)
}

func (e *exposition) single(name, kind, help string, value any, labels ...string) {
	e.family(name, kind, help)
	e.sample(value, labels...)
}

func (c *Console) metrics(_ http.ResponseWriter, r *http.Request) (any, error) {
	if err := c.checkToken(r); err != nil {
		return nil, err
	}
	var out exposition
	out.single("magpie_build_info", "gauge", "The version.", 1, "version", c.Version)
	out.family("magpie_channel_up", "gauge", "Whether this daemon has the channel connected.")
	for _, channel := range c.Router.Channels.Health() {
		up := 0
		if channel.State == channels.Up {
			up = 1
		}
		out.sample(up, "channel", channel.Name)
	}
	if backlog, err := c.Store.Backlog(r.Context()); err == nil { // if the store fails, the other metrics are still served
		out.family("magpie_backlog", "gauge", "Work in the store.")
		out.sample(backlog.Waiting, "queue", "waiting")
		out.sample(backlog.Running, "queue", "running")
		out.sample(backlog.Outgoing, "queue", "letters")
		out.sample(backlog.Tasks, "queue", "jobs")
	}
	out.totals(c.Events.Totals())
	out.single("go_goroutines", "gauge", "Goroutines that exist.", runtime.NumGoroutine())
	out.single("process_start_time_seconds", "gauge", "When the daemon started.", c.Started.Unix())
	if self, err := procfs.Self(); err == nil {
		if stat, err := self.Stat(); err == nil {
			out.single("process_cpu_seconds_total", "counter", "Processor time used.", stat.CPUTime())
			out.single("process_resident_memory_bytes", "gauge", "Resident memory.", stat.ResidentMemory())
		}
	}
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
		fmt.Fprint(w, c.Router.Channels.Secrets.Hide(out.String()))
	}), nil
}

func (e *exposition) totals(totals map[events.Series]events.Total) {
	all := slices.SortedFunc(maps.Keys(totals), func(a, b events.Series) int {
		return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Name, b.Name), cmp.Compare(a.Outcome, b.Outcome))
	})
	counter := func(name, help string, per float64, of func(events.Total) int64) {
		e.family(name, "counter", help)
		for _, series := range all {
			if value := of(totals[series]); value > 0 {
				e.sample(float64(value)/per, "kind", string(series.Kind), "name", series.Name, "outcome", series.Outcome)
			}
		}
	}
	counter("magpie_events_total", "Turns, model calls, tool calls, deliveries and log lines.", 1, func(t events.Total) int64 { return t.Count })
	counter("magpie_event_seconds_total", "The time that they took.", 1e3, func(t events.Total) int64 { return t.Millis })
	counter("magpie_tokens_total", "Tokens read and written.", 1, func(t events.Total) int64 { return t.Tokens })
	counter("magpie_cost_dollars_total", "Their cost in US dollars.", 1e6, func(t events.Total) int64 { return t.Micros })
}
