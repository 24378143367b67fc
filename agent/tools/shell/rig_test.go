package shell

import (
	"context"
	"encoding/json"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"magpie/agent/tools"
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
	run.Go(func() { runner.Run(ctx) })
	r.Runner, r.shutDown = runner, func() { cancel(); run.Wait() }
	r.t.Cleanup(r.shutDown)
}

// from is a call by a person, in a group if one is named. The person "owner" is one.
func (r *rig) from(person, group string) *tools.Call {
	id := store.NewID("test", person)
	origin := store.Origin{Person: id, Account: id, Name: person, Address: store.PrivateChat(id)}
	if group != "" {
		origin.Address = store.Address{Channel: "test", Chat: group, Group: true}
	}
	space, err := r.folders.Open(string(origin.Scope()))
	if err != nil {
		r.t.Fatal(err)
	}
	r.t.Cleanup(space.Close)
	return &tools.Call{Origin: origin, Owner: person == "owner", Workspace: space, MaxResult: 8000, Secrets: r.config.Secrets}
}

func (r *rig) call(ctx context.Context, call *tools.Call, name string, arguments args) (string, error) {
	raw, _ := json.Marshal(arguments)
	for _, tool := range r.Tools() {
		if tool.Name == name {
			return tool.Run(ctx, call, string(raw))
		}
	}
	panic("no tool " + name)
}

// expect holds a result, as a model would get it, to contain each of want. It may be an error only if the first says so.
func (r *rig) expect(call *tools.Call, name string, arguments args, want ...string) string {
	r.t.Helper()
	result, err := r.call(r.t.Context(), call, name, arguments)
	if err != nil {
		result = "error: " + err.Error()
		if len(want) == 0 || !strings.HasPrefix(want[0], "error:") {
			r.t.Fatalf("%s %.200v gave %.600q", name, arguments, result)
		}
	}
	has(r.t, result, want...)
	return result
}

func has(t *testing.T, text string, want ...string) {
	t.Helper()
	for _, part := range want {
		if !strings.Contains(text, part) {
			t.Errorf("%.1500q lacks %q", text, part)
		}
	}
}

func lacks(t *testing.T, text string, unwanted ...string) {
	t.Helper()
	for _, part := range unwanted {
		if strings.Contains(text, part) {
			t.Errorf("%.1500q has %q", text, part)
		}
	}
}

// await waits for what a real process brings about.
func await(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("waited in vain for ", what)
		}
	}
}

func exists(call *tools.Call, name string) bool {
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
