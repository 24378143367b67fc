package memory

import (
	"context"
	"encoding/json"
	"log/slog"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"magpie/agent/tools/tooltest"
	"magpie/internal/feature"
	"magpie/internal/redact"
	"magpie/internal/workspace"
	"magpie/store"
	"magpie/store/bolt/bolttest"
)

// counting is a store that counts the records that are read.
type counting struct {
	store.Store
	reads int
}

func (c *counting) Record(ctx context.Context, kind string, scope store.ID, name string) (store.Record, error) {
	c.reads++
	return c.Store.Record(ctx, kind, scope, name)
}

func (c *counting) Page(ctx context.Context, kind string, scope store.ID, after string, limit int) ([]store.Record, error) {
	page, err := c.Store.Page(ctx, kind, scope, after, limit)
	c.reads += len(page)
	return page, err
}

// rig is a Memory on a real store, as one person in one chat uses it.
type rig struct {
	*Memory
	t      testing.TB
	db     *counting
	origin store.Origin
	files  *workspace.Workspace
}

func newRig(t testing.TB) *rig {
	dir := t.TempDir()
	r := &rig{t: t, db: &counting{Store: bolttest.Open(t)}, origin: store.Origin{Person: "t:1", Account: "t:1", Name: "Ann", Address: store.PrivateChat("t:1")}}
	r.Memory = New(Config{Store: r.db, Personality: filepath.Join(dir, "personality.md"), Spool: workspace.Spool(filepath.Join(dir, "spool")),
		Reflect: true, Zone: time.UTC, Secrets: new(redact.Secrets), Log: slog.New(slog.DiscardHandler)})
	var err error
	r.files, err = workspace.Folders(dir).Open("t:1")
	r.check(err)
	t.Cleanup(r.files.Close)
	return r
}

// twin is a second daemon on the same store.
func (r rig) twin() *rig {
	r.Memory = New(r.config)
	return &r
}

func (r rig) inGroup(account store.ID) *rig {
	r.origin = store.Origin{Person: account, Account: account, Name: "Sam", Address: store.Address{Channel: "t", Chat: "-7", Group: true}}
	return &r
}

func (r *rig) check(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func (r *rig) apply(effects store.Effects, err error) {
	r.t.Helper()
	r.check(err)
	r.check(r.db.Apply(r.t.Context(), effects))
}

// draft calls the tool without committing.
func (r *rig) draft(args toolArgs) (string, store.Effects) {
	raw, _ := json.Marshal(args)
	call := &feature.Call{Origin: r.origin, Workspace: r.files, MaxResult: 16000}
	result, err := r.tool().Run(r.t.Context(), call, string(raw))
	if err != nil {
		result = "error: " + err.Error()
	}
	return result, call.Effects
}

func (r *rig) call(args toolArgs) string {
	r.t.Helper()
	result, effects := r.draft(args)
	r.apply(effects, nil)
	return result
}

// remember saves a fact and returns its id.
func (r *rig) remember(text string, kind Kind) string {
	r.t.Helper()
	result := r.call(toolArgs{Action: "save", Text: text, Kind: kind})
	id, ok := strings.CutPrefix(result, "Saved as ")
	if !ok {
		r.t.Fatal(result)
	}
	return id[:strings.IndexByte(id, '.')]
}

func (r *rig) found(query string) string { return r.call(toolArgs{Action: "search", Query: query}) }

// texts lists the records' texts, newest first.
func (r *rig) texts() (texts []string) {
	r.t.Helper()
	all, _, err := r.List(r.t.Context(), r.origin.Scope(), 0, 1<<30)
	r.check(err)
	for _, record := range all {
		texts = append(texts, record.Text)
	}
	return texts
}

func (r *rig) holds(want ...string) {
	r.t.Helper()
	if got := r.texts(); strings.Join(got, "|") != strings.Join(want, "|") {
		r.t.Errorf("the records are %q, want %q", got, want)
	}
}

func (r *rig) notes(text string, history ...store.Entry) string {
	notes, _ := r.Memory.notes(r.t.Context(), feature.Message{Input: store.Input{Origin: r.origin, Text: text}, History: history})
	return notes
}

func (r *rig) preface() store.Preface {
	return r.withProfile(r.t.Context(), r.origin, store.Preface{}, true)
}

// command runs a chat command and returns its answer.
func (r *rig) command(admin bool, line string) string {
	r.t.Helper()
	call := &feature.Call{Origin: r.origin, Admin: admin}
	answer := tooltest.Command(r.t, r.Feature(), call, line)
	r.apply(call.Effects, nil)
	return answer
}

func (r *rig) load(lines string) error {
	effects, _, err := r.Import(r.t.Context(), r.origin.Scope(), strings.NewReader(lines))
	r.apply(effects, nil)
	return err
}
