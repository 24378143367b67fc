package main

import (
	"context"
	"log/slog"
	"path/filepath"
	"slices"
	"time"

	"gopkg.in/natefinch/lumberjack.v2"

	"magpie/agent"
	"magpie/agent/tools"
	"magpie/agent/tools/browser"
	"magpie/agent/tools/files"
	"magpie/agent/tools/shell"
	"magpie/agent/tools/web"
	"magpie/internal/document"
	"magpie/internal/workspace"
	"magpie/router"
	"magpie/skills/routines"
	"magpie/store"
)

// wireTools gives the agent its tools, and the router the rules for who gets which.
func (d *daemon) wireTools(cfg *config, assistant *agent.Agent) {
	hidden, spool := cfg.hidden(), d.router.Channels.Spool
	documents := document.Reader{Hidden: hidden}
	assistant.MaxWorkspace = cfg.Sandbox.limits().Disk

	commands := shell.New(shell.Config{
		Store:        d.store,
		Limits:       cfg.Sandbox.limits(),
		OwnerNetwork: cfg.Sandbox.Network,
		Hidden:       hidden,
		Approved:     cfg.Sandbox.Approved,
		Allowed:      d.router.Allowed,
		Secrets:      assistant.Secrets,
		Log:          d.log,
	})
	fetching := web.Config{Guard: cfg.Web.guard(), Documents: documents}
	for _, provider := range cfg.Web.Search {
		fetching.Search = append(fetching.Search, web.Provider(provider))
	}
	browsers := browser.New(browser.Config{Profiles: filepath.Join(cfg.DataDir, "browser"), Dial: fetching.Guard.DialContext, Spool: spool})
	audit := &lumberjack.Logger{Filename: filepath.Join(cfg.DataDir, "audit", "audit.jsonl"), MaxSize: 10, MaxBackups: 10}

	assistant.Host = commands.Describe
	assistant.Audit = slog.New(slog.NewJSONHandler(audit, &slog.HandlerOptions{ReplaceAttr: auditKeys}))
	assistant.Tools = slices.Concat(files.Tools(spool, documents), commands.Tools(),
		[]tools.Tool{tools.Schedule(d.router.Scheduler, routines.Load), tools.Ask(), web.Fetch(fetching), web.Search(fetching), browsers.Tool()})

	d.addCommands("", commands.Commands()...)
	d.services = append(d.services,
		func(ctx context.Context, channel string) {
			commands.ReportLost(ctx, channel)
			commands.Run(ctx)
		},
		func(ctx context.Context, _ string) {
			<-ctx.Done()
			browsers.Close()
		},
		func(ctx context.Context, _ string) { d.sweep(ctx, assistant.Workspaces) },
	)
	for _, rule := range cfg.Tools {
		d.router.ToolRules = append(d.router.ToolRules, router.ToolRule{For: rule.For, Allow: as[tools.Group](rule.Allow), Deny: as[tools.Group](rule.Deny)})
	}
	for _, folder := range cfg.Folders {
		granted := workspace.Folder{Name: folder.Name, Path: folder.Path, Writable: folder.Writable}
		d.router.Folders = append(d.router.Folders, router.FolderGrant{Folder: granted, Chats: as[store.ID](folder.Chats)})
	}
}

func auditKeys(_ []string, attr slog.Attr) slog.Attr {
	switch attr.Key {
	case slog.LevelKey:
		return slog.Attr{}
	case slog.MessageKey:
		attr.Key = "tool"
	}
	return attr
}

// sweep tidies the workspaces soon after the start, and then daily.
func (d *daemon) sweep(ctx context.Context, workspaces workspace.Folders) {
	for wait := 10 * time.Minute; store.Sleep(ctx, wait); wait = 24 * time.Hour {
		if err := workspaces.Sweep(); err != nil {
			d.log.Warn("the workspaces cannot be tidied", "error", err)
		}
	}
}

func as[T ~string](texts []string) (converted []T) {
	for _, text := range texts {
		converted = append(converted, T(text))
	}
	return converted
}
