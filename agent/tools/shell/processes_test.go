package shell

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"magpie/agent/tools/tooltest"
	"magpie/internal/feature"
	"magpie/internal/i18n"
	"magpie/internal/share"
	"magpie/internal/workspace"
	"magpie/store"
	"magpie/store/bolt/bolttest"
)

func (r *rig) background(call *feature.Call, command, timeout string) (id string) {
	r.t.Helper()
	result := r.expect(call, "shell", args{"command": command, "background": true, "timeout": timeout}, "Started background process ")
	return strings.TrimSuffix(strings.Fields(result)[3], ",")
}

func (r *rig) awaitProcesses(call *feature.Call) {
	r.t.Helper()
	tooltest.Await(r.t, "the processes' end", func() bool { return strings.HasPrefix(r.expect(call, "jobs", args{"action": "list"}), "No processes") })
}

// told holds a chat to have had so many messages, each with its note, and returns their text.
func (r *rig) told(call *feature.Call, count int) (text string) {
	r.t.Helper()
	messages, err := r.config.Store.Outbox(r.t.Context(), call.Origin.Address)
	notes, err2 := r.config.Store.Inbox(r.t.Context(), call.Origin.Address.Session())
	if err != nil || err2 != nil || len(messages) != count || len(notes) != count {
		r.t.Fatalf("want %d reports; got letters %+v (%v) and notes %+v (%v)", count, messages, err, notes, err2)
	}
	for i, message := range messages {
		if notes[i].Kind != store.Note || notes[i].Text != message.Text || message.Markdown {
			r.t.Errorf("the letter %+v has the note %+v", message, notes[i])
		}
		text += message.Text + "\n"
	}
	return text
}

func TestAProcessOutlivesItsCallAndReportsOnce(t *testing.T) {
	r := newRig(t, Config{})
	ann := r.from("ann", "")
	ctx, cancel := context.WithCancel(t.Context())
	result, err := r.call(ctx, ann, "shell", args{"command": "seq 100; until [ -e go ]; do sleep 0.02; done; echo " + secret, "background": true})
	if cancel(); err != nil {
		t.Fatal(err)
	}
	id := strings.TrimSuffix(strings.Fields(result)[3], ",")
	output := args{"action": "output", "id": id}
	tooltest.Await(t, "output", func() bool { return strings.Contains(r.expect(ann, "jobs", output, "is running"), "99\n100") })
	r.expect(ann, "jobs", args{"action": "list"}, id+", started by ann", "seq 100")
	r.reportLost(t.Context(), "")
	r.told(ann, 0)

	plant(t, ann.Workspace.Dir(), "go", "")
	r.awaitProcesses(ann)
	r.reportLost(t.Context(), "")
	report := r.told(ann, 1)
	tooltest.Has(t, report, id+" has finished: seq 100", logPath(id)+":\n92\n", "100\n[redacted]")
	tooltest.Lacks(t, report, secret)
	r.expect(ann, "jobs", output, "has ended", "1\n2\n3\n")
}

func TestAFailedProcessIsReportedAsItsStarterNowStands(t *testing.T) {
	r := newRig(t, Config{Allowed: func(_ context.Context, o store.Origin) (store.Origin, bool, error) {
		if o.Name == "li" {
			o.Lang = i18n.Chinese
		}
		return o, o.Name != "gone", nil
	}})
	ann, li, gone := r.from("ann", ""), r.from("li", ""), r.from("gone", "")
	r.background(ann, "echo oops; exit 4", "")
	r.background(ann, "sleep 600", "200ms")
	r.background(li, "exit 4", "")
	r.background(gone, "true", "")
	for _, call := range []*feature.Call{ann, li, gone} {
		r.awaitProcesses(call)
	}
	tooltest.Has(t, r.told(ann, 2), "failed (exit status 4)", ":\noops", "failed (timed out after 200ms)")
	tooltest.Has(t, r.told(li, 1), "退出状态 4")
	r.told(gone, 0)
}

func TestProcessesAreCappedAndKeptToTheirChatAndStarter(t *testing.T) {
	r := newRig(t, Config{})
	ann, ben, owner, elsewhere := r.from("ann", "g"), r.from("ben", "g"), r.from("owner", "g"), r.from("owner", "")
	var ids []string
	for range maxProcesses {
		ids = append(ids, r.background(ann, "sleep 600", "24h"))
	}
	r.expect(ben, "shell", args{"command": "true", "background": true}, "error: this workspace has 4 processes")
	r.expect(elsewhere, "shell", args{"command": "true", "background": true, "timeout": "25h"}, "error: the timeout can be at most 24h")
	r.expect(elsewhere, "jobs", args{"action": "list"}, "No processes")
	r.expect(elsewhere, "jobs", args{"action": "output", "id": ids[0]}, "error: this chat has no output")
	r.expect(elsewhere, "jobs", args{"action": "stop", "id": ids[0]}, "error: no process")
	r.expect(ben, "jobs", args{"action": "stop", "id": ids[0]}, "error: only the person who started")
	r.expect(ben, "jobs", args{"action": "stop"}, "error: give the process's id")
	r.expect(ben, "jobs", args{"action": "pause"}, `error: the action "pause" is unknown`)
	r.expect(ann, "jobs", args{"action": "stop", "id": ids[0]}, "Stopped")
	r.expect(owner, "jobs", args{"action": "stop", "id": ids[1]}, "Stopped")
	tooltest.Lacks(t, r.expect(ben, "jobs", args{"action": "list"}, ids[2:]...), ids[:2]...)
	r.background(ben, "sleep 600", "")
	r.reportLost(t.Context(), "")
	r.told(ann, 0)
}

func TestProcessesLostWithTheDaemonAreReportedOnce(t *testing.T) {
	r := newRig(t, Config{})
	ann := r.from("ann", "")
	id := r.background(ann, "sleep 600", "")
	r.shutDown()
	r.expect(ann, "shell", args{"command": "true", "background": true}, "error: the daemon is shutting down")
	r.boot(r.config)
	r.reportLost(t.Context(), "other")
	r.told(ann, 0)
	var reports sync.WaitGroup
	for _, channel := range []string{"test", "", "test"} {
		reports.Go(func() { r.reportLost(t.Context(), channel) })
	}
	reports.Wait()
	tooltest.Has(t, r.told(ann, 1), id+" was cut short", "sleep 600", logPath(id))
}

// fullDisk refuses to save records.
type fullDisk struct{ store.Store }

func (f fullDisk) Apply(ctx context.Context, effects store.Effects) error {
	if effects.Records[0].Data != nil {
		return errors.New("the disk is full")
	}
	return f.Store.Apply(ctx, effects)
}

func TestAProcessThatCannotBeRecordedDoesNotRun(t *testing.T) {
	r := newRig(t, Config{})
	config := r.config
	config.Store = fullDisk{config.Store}
	r.boot(config)
	ann := r.from("ann", "")
	r.expect(ann, "shell", args{"command": "touch ran", "background": true}, "error: the process was not started: the disk is full")
	r.expect(ann, "jobs", args{"action": "list"}, "No processes")
	if exists(ann, "ran") {
		t.Error("it ran")
	}
}

func TestARevokedStartersProcessIsStopped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began := time.Now()
		db, running := bolttest.Open(t), process{ID: "a"}
		r := New(Config{Store: db, Log: slog.New(slog.DiscardHandler), Allowed: func(_ context.Context, o store.Origin) (store.Origin, bool, error) {
			if time.Since(began) < 5*time.Minute {
				return o, false, errors.New("a failing store revokes nobody")
			}
			return o, time.Since(began) < 10*time.Minute, nil
		}})
		if err := db.Apply(t.Context(), store.Effects{Records: []store.Record{processes.Put("", running.ID, running)}}); err != nil {
			t.Fatal(err)
		}
		ctx, stop := r.whileAllowed(t.Context(), running)
		defer stop()
		<-ctx.Done()
		if took := time.Since(began); took != 10*time.Minute || !errors.Is(context.Cause(ctx), errStopped) {
			t.Errorf("after %v: %v", took, context.Cause(ctx))
		}
	})
}

func TestLogsStayInTheWorkspace(t *testing.T) {
	linked := t.TempDir()
	if err := os.Symlink(t.TempDir(), filepath.Join(linked, workspace.ProcessLogs)); err != nil {
		t.Fatal(err)
	}
	if _, err := createLog(linked, "new"); err == nil {
		t.Error("a link led out of the workspace")
	}
}

func TestPeopleListAndStopProcessesWithoutTheModel(t *testing.T) {
	r := newRig(t, Config{})
	ann := r.from("ann", "g")
	first, second := r.background(ann, "sleep 600", ""), r.background(ann, "sleep 601", "")
	for _, c := range []struct {
		person, group, args, want string
		notes                     int
	}{
		{"ben", "g", "", second + ", started by ann", 0},
		{"ben", "g", "stop", "Use /jobs", 0},
		{"ben", "g", "stop " + first, "Only the person", 0},
		{"owner", "", "list", "No background processes", 0},
		{"owner", "", "stop " + first, "No such process", 0},
		{"ann", "g", "Stop " + first, "Stopped background process " + first, 1},
		{"owner", "g", "stop " + second, "Stopped background process " + second, 1},
	} {
		call := r.from(c.person, c.group)
		tooltest.Has(t, tooltest.Command(t, r.Feature(), call, "/jobs "+c.args), c.want)
		if len(call.Outbox) != 1 || len(call.Inbox) != c.notes {
			t.Fatalf("%+v: %+v", c, call.Effects)
		}
	}
	r.awaitProcesses(ann)
	r.told(ann, 0)
}

func TestAMembersProcessesAreCountedAcrossChats(t *testing.T) {
	r := newRig(t, Config{})
	start := func(person, group string) error {
		ctx := share.For(t.Context(), share.Who{Person: person})
		_, err := r.call(ctx, r.from(person, group), "shell", args{"command": "sleep 600", "background": true})
		return err
	}
	for i, group := range []string{"a", "b", "c", "d", "e"} {
		if err := start("ann", group); (err == nil) != (i < maxProcesses) {
			t.Errorf("process %d: %v", i+1, err)
		}
	}
	if err := start("ben", "e"); err != nil {
		t.Error(err)
	}
}
