package shell

import (
	"context"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"magpie/agent/tools/tooltest"
	"magpie/internal/feature"
	"magpie/internal/redact"
	"magpie/internal/sandbox"
	"magpie/internal/workspace"
	"magpie/store"
	"magpie/store/bolt/bolttest"
)

func TestMain(m *testing.M) {
	sandbox.Main()
	os.Exit(m.Run())
}

const secret = "sk-very-secret-key"

type args = map[string]any

// rig is a running Runner with a real store and sandbox.
type rig struct {
	*Runner
	t        *testing.T
	folders  workspace.Folders
	shutDown func()
}

func newRig(t *testing.T, config Config) *rig {
	t.Helper()
	if err := sandbox.Check(); err != nil {
		t.Skip("there is no sandbox: ", err)
	}
	t.Parallel()
	config.Store, config.Secrets, config.Log = bolttest.Open(t), new(redact.Secrets), slog.New(slog.DiscardHandler)
	config.Secrets.Add(secret)
	if config.Allowed == nil {
		config.Allowed = func(_ context.Context, o store.Origin) (store.Origin, bool, error) { return o, true, nil }
	}
	r := &rig{t: t, folders: workspace.Folders(t.TempDir())}
	r.boot(config)
	return r
}

func (r *rig) boot(config Config) {
	runner := New(config)
	ctx, cancel := context.WithCancel(context.Background())
	var run sync.WaitGroup
	run.Go(func() { runner.run(ctx) })
	r.Runner, r.shutDown = runner, func() { cancel(); run.Wait() }
	r.t.Cleanup(r.shutDown)
}

// from is a call by a person, in a group if one is named. The person "owner" is one.
func (r *rig) from(person, group string) *feature.Call {
	origin := tooltest.Person(store.NewID("test", person))
	origin.Name = person
	if group != "" {
		origin.Address = store.Address{Channel: "test", Chat: group, Group: true}
	}
	call := tooltest.NewCall(r.t, r.folders, origin, secret)
	call.Owner, call.MaxResult = person == "owner", 8000
	return call
}

func (r *rig) call(ctx context.Context, call *feature.Call, name string, arguments args) (string, error) {
	return tooltest.Run(ctx, r.Feature().Tools, name, call, arguments)
}

// expect holds a result, as a model would get it, to contain each of want. It may be an error only if the first says so.
func (r *rig) expect(call *feature.Call, name string, arguments args, want ...string) string {
	r.t.Helper()
	result, err := r.call(r.t.Context(), call, name, arguments)
	if err != nil {
		result = "error: " + err.Error()
		if len(want) == 0 || !strings.HasPrefix(want[0], "error:") {
			r.t.Fatalf("%s %.200v gave %.600q", name, arguments, result)
		}
	}
	tooltest.Has(r.t, result, want...)
	return result
}

func exists(call *feature.Call, name string) bool {
	_, err := os.Stat(filepath.Join(call.Workspace.Dir(), name))
	return err == nil
}

// plant writes executable files, given as path and content in turn.
func plant(t *testing.T, root string, files ...string) {
	t.Helper()
	for i := 0; i < len(files); i += 2 {
		path := filepath.Join(root, files[i])
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(files[i+1]), 0o755); err != nil {
			t.Fatal(err)
		}
	}
}
