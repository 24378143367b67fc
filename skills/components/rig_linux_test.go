package components

import (
	"context"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"magpie/agent/tools/tooltest"
	"magpie/internal/feature"
	"magpie/internal/redact"
	"magpie/internal/sandbox"
	"magpie/internal/workspace"
	"magpie/store"
	"magpie/store/bolt"
)

func TestMain(m *testing.M) {
	sandbox.Main()
	os.Exit(m.Run())
}

const secret = "sk-very-secret-key"

type args = map[string]any

func person(id store.ID) store.Origin {
	return store.Origin{Person: id, Account: id, Address: store.PrivateChat(id), Message: "7"}
}

var owner, ann, ben = person("chat:1"), person("chat:2"), person("chat:3")

// rig is a Registry with a real store and sandbox. It commits effects as the turn loop and the router do.
type rig struct {
	*Registry
	t       *testing.T
	folders workspace.Folders
	revoked sync.Map
}

func newRig(t *testing.T) *rig {
	t.Helper()
	t.Parallel()
	if err := sandbox.Check(); err != nil {
		t.Skip(err)
	}
	dir := t.TempDir()
	db, err := bolt.Open(filepath.Join(dir, "store.db"))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = db.Close() })
	r := &rig{t: t, folders: workspace.Folders(filepath.Join(dir, "workspaces"))}
	r.Registry = New(Config{
		Dir: filepath.Join(dir, "components"), StateDir: filepath.Join(dir, "state"), Store: db, Workspaces: r.folders, Hidden: []string{dir},
		MinInterval: 10 * time.Millisecond, Values: map[string]string{"api_key": secret, "PIN": "4711"},
		Reserved: func(name string) bool { return name == "shell" },
		Owners:   func(context.Context) ([]store.Origin, error) { return []store.Origin{owner}, nil },
		Allowed: func(_ context.Context, origin store.Origin) (store.Origin, bool, error) {
			_, revoked := r.revoked.Load(origin.Person)
			return origin, !revoked, nil
		},
		Secrets: &redact.Secrets{}, Log: slog.New(slog.DiscardHandler),
	})
	r.delays = delays{scan: 20 * time.Millisecond, gather: 5 * time.Millisecond, backoff: 5 * time.Millisecond}
	return r
}

func (r *rig) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

// start runs the Registry until stop is called or the test ends.
func (r *rig) start(channel string) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { r.Run(ctx, channel) })
	stop = func() { cancel(); running.Wait() }
	r.t.Cleanup(stop)
	return stop
}

// use calls a tool, and returns what the model would get.
func (r *rig) use(who store.Origin, name string, arguments args) string {
	r.t.Helper()
	call := tooltest.NewCall(r.t, r.folders, who)
	call.Owner = who.Person == owner.Person
	result, err := tooltest.Run(r.t.Context(), append(r.tools(r.t.Context(), call.Owner, name), r.Feature().Tools[0]), name, call, arguments)
	if err == nil {
		r.must(r.Store.Apply(r.t.Context(), call.Effects))
	}
	return tooltest.Told(result, err)
}

func (r *rig) create(who store.Origin, name, manifest, script string, more ...any) string {
	r.t.Helper()
	arguments := args{"action": "create", "name": name, "files": args{manifestFile: manifest, "main.sh": script}}
	for pair := range slices.Chunk(more, 2) {
		arguments[pair[0].(string)] = pair[1]
	}
	return r.use(who, toolName, arguments)
}

func (r *rig) trusted(who store.Origin, name, manifest, script string, more ...any) {
	r.t.Helper()
	tooltest.Has(r.t, r.create(who, name, manifest, script, more...), "Created")
	tooltest.Has(r.t, r.slash(owner, "trust "+name), "is trusted, for")
}

// slash sends a chat command, and returns the answer, which is not queued.
func (r *rig) slash(who store.Origin, line string) (answer string) {
	r.t.Helper()
	call := &feature.Call{Origin: who, Owner: who.Person == owner.Person, Secrets: r.Secrets}
	tooltest.Command(r.t, r.Feature(), call, "/"+line)
	call.Outbox = slices.DeleteFunc(call.Outbox, func(message store.Outgoing) bool {
		if message.To == who.Address {
			answer += message.Text + "\n"
		}
		return message.To == who.Address
	})
	r.must(r.Store.Apply(r.t.Context(), call.Effects))
	return answer
}

// read delivers a chat's messages.
func (r *rig) read(who store.Origin) (text string) {
	r.t.Helper()
	messages, err := r.Store.Outbox(r.t.Context(), who.Address)
	r.must(err)
	for _, message := range messages {
		text += message.Text + "\n"
		r.must(r.Store.Settle(r.t.Context(), store.Outcome{Message: message, Finished: true}))
	}
	return text
}

// hear delivers a chat's messages until they hold a text, and returns them all.
func (r *rig) hear(who store.Origin, want string) (text string) {
	r.t.Helper()
	tooltest.Await(r.t, want, func() bool { text += r.read(who); return strings.Contains(text, want) })
	return text
}

func (r *rig) write(path, text string) {
	r.t.Helper()
	path = filepath.Join(r.Dir, path)
	r.must(os.MkdirAll(filepath.Dir(path), 0o700))
	r.must(os.WriteFile(path, []byte(text), 0o600))
}

// drop puts a whole folder in place at once.
func (r *rig) drop(name string, files map[string]string) {
	r.t.Helper()
	for path, text := range files {
		r.write(".new/"+path, text)
	}
	r.must(os.Rename(filepath.Join(r.Dir, ".new"), filepath.Join(r.Dir, name)))
}
