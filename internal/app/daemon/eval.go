package daemon

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"slices"
	"time"

	"magpie/internal/app/config"
	"magpie/internal/app/eval"
	"magpie/internal/feature"
	"magpie/internal/safefs"
)

// WithScratch runs a daemon that has one model and none of the configuration's data, channels or extensions.
// Those who ask are members, so the model's commands are sandboxed without network, and it fetches only the tasks' pages.
func WithScratch(ctx context.Context, cfg *config.Config, m config.Model, tasks []eval.Task, use func(*eval.Runner) error) (err error) {
	dir, err := os.MkdirTemp("", "magpie-eval")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, safefs.RemoveAll(dir)) }()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	site := &http.Server{Handler: eval.Pages(tasks), ReadHeaderTimeout: time.Minute}
	go func() { _ = site.Serve(listener) }() // until it is closed
	defer func() { _ = site.Close() }()

	d, err := open(scratchConfig(cfg, m, dir, listener.Addr().String()), io.Discard, slog.LevelError, scratchFeatures)
	if err != nil {
		return err
	}
	d.unlisten()
	w, chat := d.current.Load(), eval.NewChat()
	w.router.Allow[eval.Channel] = []string{"*"}
	d.hub.Add(eval.Channel, chat, false)
	w.serve("eval", nil, func(ctx context.Context) { d.hub.Run(ctx, d, eval.Channel) })
	w.start(ctx)
	err = use(&eval.Runner{Chat: chat, Store: d.store, Memory: w.memory, Scheduler: w.scheduler, Events: d.events, Site: "http://" + listener.Addr().String()})
	w.stop(nil)
	return errors.Join(err, d.Close())
}

// scratchFeatures returns all features, without the search tool and without chores. Search would reach beyond
// the allowed test pages, and chores would spend tokens on lessons that are never used.
func scratchFeatures(w *wiring) feature.Set {
	all := allFeatures(w)
	for i, f := range all {
		all[i].Tools = slices.DeleteFunc(f.Tools, func(tool feature.Tool) bool { return tool.Name == "search" })
		all[i].Kinds = slices.DeleteFunc(f.Kinds, func(kind feature.Kind) bool { return kind.Work != nil })
	}
	return all
}

func scratchConfig(cfg *config.Config, m config.Model, dir, site string) *config.Config {
	scratch := cfg.Scratch(dir)
	scratch.Models = []config.Model{m}
	scratch.Agent = config.Agent{MaxSteps: min(cfg.Agent.MaxSteps, eval.MaxSteps), MaxTurnTokens: eval.MaxTokens, Deadline: cfg.Agent.Deadline}
	scratch.Budget = config.Budget{MemberTokensPerDay: eval.MaxTokens}
	scratch.Scheduler = config.Scheduler{MinInterval: time.Minute}
	scratch.Web = config.Web{AllowDomains: []string{"127.0.0.1"}, AllowPrivate: []string{site}}
	return scratch
}
