package daemon

import (
	"context"
	"path/filepath"
	"slices"
	"sync"
	"time"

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
func (w *wiring) wireTools() {
	cfg, assistant := w.cfg, w.agent
	hidden, spool := cfg.Hidden(), w.hub.Spool
	documents := document.Reader{Hidden: hidden}
	assistant.MaxWorkspace = cfg.Sandbox.Limits().Disk
	w.router.MaxWorkspace = assistant.MaxWorkspace

	d := w.Daemon
	commands := keep(w, "shell", cfg.Sandbox, func() (*shell.Runner, func(context.Context)) {
		runner := shell.New(shell.Config{
			Store:        d.store,
			Limits:       cfg.Sandbox.Limits(),
			OwnerNetwork: cfg.Sandbox.Network,
			Hidden:       hidden,
			Approved:     cfg.Sandbox.Approved,
			Allowed:      d.allowed(tools.Shell),
			Secrets:      d.secrets,
			Log:          d.log,
		})
		return runner, func(ctx context.Context) {
			var wg sync.WaitGroup
			wg.Go(func() { runner.Run(ctx) })
			for wait := time.Duration(0); store.Sleep(ctx, wait); wait = 30 * time.Second {
				runner.ReportLost(ctx, d.only)
			}
			wg.Wait()
		}
	})
	fetching := web.Config{Meters: w.searchMeters(), Guard: cfg.Web.Guard(), Documents: documents}
	for _, provider := range cfg.Web.Search {
		fetching.Search = append(fetching.Search, provider.Service())
	}
	browsers := keep(w, "browser", cfg.Web, func() (*browser.Browsers, func(context.Context)) {
		browsers := browser.New(browser.Config{Profiles: filepath.Join(cfg.DataDir, "browser"), Dial: fetching.Guard.DialContext, Spool: spool})
		return browsers, func(ctx context.Context) {
			<-ctx.Done()
			browsers.Close()
		}
	})

	w.shell, w.browsers, assistant.Host = commands, browsers, commands.Describe
	assistant.Audit = d.audit
	assistant.Tools = slices.Concat(files.Tools(spool, documents), commands.Tools(),
		[]tools.Tool{tools.Schedule(w.router.Scheduler, routines.Load), tools.Ask(), web.Fetch(fetching), web.Search(fetching), browsers.Tool()})

	w.addCommands("", commands.Commands()...)
	for _, rule := range cfg.Tools {
		w.router.ToolRules = append(w.router.ToolRules, router.ToolRule{For: rule.For, Allow: as[tools.Group](rule.Allow), Deny: as[tools.Group](rule.Deny)})
	}
	for _, folder := range cfg.Folders {
		granted := workspace.Folder{Name: folder.Name, Path: folder.Path, Writable: folder.Writable}
		w.router.Folders = append(w.router.Folders, router.FolderGrant{Folder: granted, Chats: as[store.ID](folder.Chats)})
	}
}
