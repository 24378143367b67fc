package router

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"magpie/agent/tools/files"
	"magpie/internal/access"
	"magpie/internal/backoff"
	"magpie/internal/feature"
	"magpie/internal/workspace"
	"magpie/skills/components"
	"magpie/store"
)

func TestRevokeEndsThatPersonsTurnAlone(t *testing.T) {
	scenario(t, func(r *rig) {
		r.agent = func(ctx context.Context, work *feature.Work) error {
			if !backoff.Sleep(ctx, time.Minute) {
				return ctx.Err()
			}
			return r.echo(ctx, work)
		}
		r.start()
		r.expect(private("ann", "work"), "")
		r.expect(private("ben", "work"), "")
		time.Sleep(10 * time.Second)
		r.expect(private("olga", "/revoke ann"), "no longer allowed")
		time.Sleep(2 * recheckEvery)
		if session, err := r.db.Session(r.Context(), annsChat.Session()); err != nil || session.Busy {
			r.Errorf("her session is %+v, %v", session, err)
		}
		time.Sleep(time.Minute)
		if ann, ben := r.delivered(annsChat), r.delivered(store.PrivateChat("test:ben")); ann != "" || ben == "" {
			r.Errorf("Ann got %q and Ben %q", ann, ben)
		}
	})
}

func TestSwitchingAGroupOffEndsItsCallsAlone(t *testing.T) {
	scenario(t, func(r *rig) {
		turn, end := context.WithCancelCause(r.Context())
		defer end(nil)
		monitor := &rightsMonitor{router: func() *Router { return r.router }, end: end}
		monitor.begin(feature.Work{Turn: store.Turn{Origin: store.Origin{Account: "test:ann", Address: annsChat}}})
		shell, done := monitor.permit(turn, feature.Shell)
		defer done()
		files, done := monitor.permit(turn, feature.Files)
		defer done()
		r.router.ToolRules = []access.ToolRule{{For: "members", Deny: []feature.Group{feature.Shell}}}
		monitor.check(turn)
		if !errors.Is(context.Cause(shell), errSwitchedOff) || files.Err() != nil {
			r.Errorf("shell: %v; files: %v", context.Cause(shell), files.Err())
		}
		if _, allowed, err := r.router.MayUse(turn, monitor.began.Turn.Origin, feature.Shell); allowed || err != nil {
			r.Errorf("her jobs may go on: %v, %v", allowed, err)
		}
	})
}

func TestAWatcherCanBeStoppedWithItsGroupOff(t *testing.T) {
	scenario(t, func(r *rig) {
		r.router.ToolRules = []access.ToolRule{{For: "members", Deny: []feature.Group{feature.Components}}}
		r.add(components.New(components.Config{Dir: r.TempDir(), StateDir: r.TempDir(), Store: r.db, Secrets: r.router.Channels.Secrets}).Feature())
		r.start()
		r.expect(private("ann", "/components subscribe feed"), "switched that off")
		r.expect(private("ann", "/components unsubscribe feed"), "There is no component")
	})
}

func TestRestoringKeepsToTheWorkspacesLimit(t *testing.T) {
	scenario(t, func(r *rig) {
		r.router.MaxWorkspace = 10
		r.start()
		space, err := r.router.Workspaces.Open("test:ann")
		r.must(err)
		defer space.Close()
		_, err = space.SaveDownload("a.txt", strings.NewReader("as sent"))
		r.must(err)
		r.writeFile("test:ann", "downloads/a.txt", "changed")
		r.expect(private("ann", "/files restore downloads/a.txt"), "workspace is full")
	})
}

func TestAnUnlinkedAccountsTurnGoesOnAsAMembers(t *testing.T) {
	scenario(t, func(r *rig) {
		r.agent = func(ctx context.Context, work *feature.Work) error {
			if !backoff.Sleep(ctx, time.Minute) {
				return ctx.Err()
			}
			return r.echo(ctx, work)
		}
		r.start()
		r.expect(private("olga", "/link test:ben"), "In groups")
		work := inGroup("team", "ben", "@bot work")
		r.expect(work, "")
		time.Sleep(10 * time.Second)
		r.expect(private("olga", "/unlink"), "on its own")
		time.Sleep(2 * time.Minute)
		if got := r.delivered(work.Chat); got != "echo work (owner: false)" {
			r.Errorf("got %q", got)
		}
	})
}

func TestATurnLetsGoOfAFolderThatIsNoLongerGranted(t *testing.T) {
	scenario(t, func(r *rig) {
		turn, end := context.WithCancelCause(r.Context())
		defer end(nil)
		monitor := &rightsMonitor{router: func() *Router { return r.router }, end: end}
		monitor.begin(feature.Work{
			Turn:    store.Turn{Origin: store.Origin{Account: "test:ann", Address: annsChat}},
			Folders: []workspace.Folder{{Name: "site", Path: "/srv/site", Writable: true}},
		})
		if monitor.check(turn); !errors.Is(context.Cause(turn), errFewerRights) {
			r.Errorf("the turn's end: %v", context.Cause(turn))
		}
	})
}

func TestATasksSubagentsNeedSchedules(t *testing.T) {
	scenario(t, func(r *rig) {
		r.router.ToolRules = []access.ToolRule{{For: "members", Deny: []feature.Group{feature.Schedules}}}
		for needs, want := range map[string]bool{"": true, "schedule": false} {
			turn := store.Turn{Origin: store.Origin{Account: "test:ann", Address: annsChat}, Run: store.Run{Needs: needs}}
			if _, allowed, err := r.router.authorize(r.Context(), turn, feature.Kind{Group: feature.Subagents}); allowed != want || err != nil {
				r.Errorf("needing %q: %v, %v", needs, allowed, err)
			}
		}
	})
}

func TestLinkingKeepsToTheWorkspacesLimit(t *testing.T) {
	scenario(t, func(r *rig) {
		r.router.Features = feature.Set{files.Feature(files.Config{Workspaces: r.router.Workspaces, MaxWorkspace: 10}), r.router.Feature()}
		r.start()
		r.writeFile("test:ann", "a.txt", "six or")
		r.writeFile("second:a2", "b.txt", "seven")
		_, code, _ := strings.Cut(r.expect(private("ann", "/link"), "/link "), "\n")
		r.expect(onSecond("a2", code+" yes"), "workspace is full")
		r.expect(private("ann", "/unlink"), "no such link")
	})
}

func TestAWatchersTurnEndsWithComponents(t *testing.T) {
	scenario(t, func(r *rig) {
		r.router.Features[0].Kinds = []feature.Kind{feature.NewTask("watcher", store.Do, feature.Components, nil)}
		waiting := r.slow(time.Hour)
		r.start()
		event := store.Input{Session: "test/watch/1", Kind: store.Instruction, Text: "news", Origin: store.Origin{Account: "test:ann", Address: annsChat}}
		event.Run = store.Run{Kind: "watcher.do"}
		r.must(r.db.Apply(r.Context(), store.Effects{Inbox: []store.Input{event}}))
		r.expect(private("ann", "hi"), "")
		r.reload(access.ToolRule{For: "members", Deny: []feature.Group{feature.Components}})
		before := waiting.Load()
		time.Sleep(2 * recheckEvery)
		if before != 2 || waiting.Load() != 1 {
			r.Errorf("%d turns ran, and then %d", before, waiting.Load())
		}
	})
}
