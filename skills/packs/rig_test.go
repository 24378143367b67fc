package packs

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"errors"
	"io/fs"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"magpie/agent/tools/tooltest"
	"magpie/internal/feature"
	"magpie/internal/sandbox"
	"magpie/internal/workspace"
	"magpie/store"
)

func TestMain(m *testing.M) {
	sandbox.Main()
	os.Exit(m.Run())
}

type args = map[string]string

type rig struct {
	testing.TB
	*Library
	data  string
	calls int64
}

func newRig(t testing.TB) *rig {
	data := t.TempDir()
	return &rig{TB: t, data: data, Library: New(Config{Dir: filepath.Join(data, "skills"), Dial: new(net.Dialer).DialContext,
		Workspaces: workspace.Folders(filepath.Join(data, "workspaces")), Log: slog.New(slog.DiscardHandler)})}
}

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

// from is a new call in a person's private chat.
func (r *rig) from(who string) *feature.Call {
	call := tooltest.NewCall(r, r.config.Workspaces, tooltest.Person(store.NewID("telegram", who)))
	r.must(call.Workspace.Grant(r.folders()...))
	r.calls++
	call.Owner, call.History = who == "owner", []store.Entry{{Role: store.Assistant, At: time.Unix(r.calls, 0)}}
	return call
}

// put writes a file in the shared folder, as an operator does.
func (r *rig) put(name, content string) string {
	name = filepath.Join(r.config.Dir, name)
	r.must(os.MkdirAll(filepath.Dir(name), 0o700))
	r.must(os.WriteFile(name, []byte(content), 0o600))
	return name
}

// upload puts a file in Ann's workspace.
func (r *rig) upload(name, content string) {
	r.must(r.from("ann").Workspace.Write(name, strings.NewReader(content)))
}

func (r *rig) call(call *feature.Call, a args) (string, error) {
	return tooltest.Run(r.Context(), []feature.Tool{r.tool()}, "skill", call, a)
}

// use returns what the model is told.
func (r *rig) use(who string, a args) string { return tooltest.Told(r.call(r.from(who), a)) }

func (r *rig) loaded(who, name string) string {
	return r.use(who, args{"action": "load", "name": name})
}

// ask starts an install for Ann, a member, and returns what an owner is shown and a function that approves it.
func (r *rig) ask(a args) (shown string, approve func() (string, error)) {
	r.Helper()
	call := r.from("ann")
	a["action"] = "install"
	_, err := r.call(call, a)
	needed, ok := errors.AsType[*feature.NeedsApproval](err)
	if !ok {
		r.Fatalf("want a request for approval, got %v", err)
	}
	return needed.Action, func() (string, error) {
		call.Approved = true
		return r.call(call, a)
	}
}

func (r *rig) hints(who, message string) string {
	text, _ := r.Library.hints(r.Context(), feature.Message{Input: store.Input{Origin: r.from(who).Origin, Text: message}})
	return text
}

func (r *rig) chat(who, text string) string {
	r.Helper()
	call := r.from(who)
	tooltest.Command(r, r.Feature(), call, "/skills "+text)
	if len(call.Outbox) != 1 {
		r.Fatalf("/skills %s got %d answers", text, len(call.Outbox))
	}
	return call.Outbox[0].Text
}

// holds checks the names in a folder.
func (r *rig) holds(dir, want string) {
	r.Helper()
	var got []string
	for _, entry := range readDir(os.DirFS(dir), ".") {
		got = append(got, entry.Name())
	}
	if strings.Join(got, " ") != want {
		r.Errorf("%s holds %q, want %q", filepath.Base(dir), got, want)
	}
}

func skillText(name, description, body string) string {
	return "---\nname: " + name + "\ndescription: " + description + "\n---\n" + body + "\n"
}

// member is a file of an archive. Its type is one of tar's.
type member struct {
	name, content string
	typ           byte
}

func (r *rig) zip(members ...member) string {
	var out bytes.Buffer
	archive := zip.NewWriter(&out)
	for _, m := range members {
		header := &zip.FileHeader{Name: m.name}
		if m.typ != 0 {
			header.SetMode(fs.ModeSymlink)
		}
		file, err := archive.CreateHeader(header)
		r.must(err)
		_, err = file.Write([]byte(m.content))
		r.must(err)
	}
	r.must(archive.Close())
	return out.String()
}

func (r *rig) tar(members ...member) string {
	var out bytes.Buffer
	archive := tar.NewWriter(&out)
	r.must(archive.WriteHeader(&tar.Header{Typeflag: tar.TypeXGlobalHeader, PAXRecords: map[string]string{"comment": "a commit"}}))
	for _, m := range members {
		r.must(archive.WriteHeader(&tar.Header{Name: m.name, Typeflag: m.typ, Linkname: "other", Size: int64(len(m.content))}))
		_, err := archive.Write([]byte(m.content))
		r.must(err)
	}
	r.must(archive.Close())
	return out.String()
}

func (r *rig) gzip(content string) string {
	var out bytes.Buffer
	packed := gzip.NewWriter(&out)
	_, err := packed.Write([]byte(content))
	r.must(errors.Join(err, packed.Close()))
	return out.String()
}

func (r *rig) tarGz(members ...member) string { return r.gzip(r.tar(members...)) }
