package files

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"magpie/agent/tools/tooltest"
	"magpie/internal/document"
	"magpie/internal/feature"
	"magpie/internal/sandbox"
	"magpie/internal/workspace"
)

func TestMain(m *testing.M) {
	sandbox.Main()
	document.Main()
	os.Exit(m.Run())
}

type args = map[string]any

// desk is a workspace with the tools.
type desk struct {
	*testing.T
	*feature.Call
	spool workspace.Spool
}

// newDesk takes paths, each followed by its content.
func newDesk(t *testing.T, files ...string) desk {
	t.Helper()
	d := desk{T: t, spool: workspace.Spool(t.TempDir())}
	d.Call = tooltest.NewCall(t, workspace.Folders(t.TempDir()), tooltest.Person("test:ann"))
	d.MaxUpload, d.MaxResult = 2048, 1000
	for i := 0; i < len(files); i += 2 {
		d.must(d.Workspace.Write(files[i], strings.NewReader(files[i+1])))
	}
	return d
}

func (d desk) must(err error) {
	d.Helper()
	if err != nil {
		d.Fatal(err)
	}
}

// expect runs a tool and holds its result, or "error: " and its error, to contain want.
func (d desk) expect(name string, with args, want string) string {
	d.Helper()
	result := tooltest.Told(tooltest.Run(d.Context(), Feature(Config{Spool: d.spool}).Tools, name, d.Call, with))
	tooltest.Has(d, result, want)
	return result
}

func (d desk) content(path string) string {
	d.Helper()
	data, err := os.ReadFile(filepath.Join(d.Workspace.Dir(), path))
	d.must(err)
	return string(data)
}

func TestToolsThatAreAlwaysListedAreShort(t *testing.T) {
	for _, tool := range Feature(Config{}).Tools {
		if size := len(tool.Name) + len(tool.Doc) + len(tool.Schema); tool.Group != feature.Files || tool.Summary == "" && size > 480 {
			t.Errorf("%s has %d bytes and the group %q", tool.Name, size, tool.Group)
		}
	}
}

func TestSentFileIsWhatItWasWhenSent(t *testing.T) {
	d := newDesk(t)
	d.expect("write_file", args{"path": "out/报告.txt", "content": "first"}, "Wrote 5 bytes")
	d.expect("send_file", args{"path": "~/out/报告.txt", "caption": "**Here**"}, "on its way")
	d.expect("write_file", args{"path": "out/报告.txt", "content": "second"}, "Wrote")
	message := d.Outbox[0]
	sent, err := d.spool.Open(message.File.Copy)
	d.must(err)
	defer sent.Close()
	if content, _ := io.ReadAll(sent); string(content) != "first" || message.File.Name != "报告.txt" || message.Text != "**Here**" {
		t.Errorf("sent %+v with %q", message, content)
	}
}

func TestFilesThatCannotBeSent(t *testing.T) {
	d, outside := newDesk(t, "big.bin", strings.Repeat("x", 3000), "in/empty", ""), filepath.Join(t.TempDir(), "diary")
	d.must(os.WriteFile(outside, []byte("private"), 0o600))
	for _, path := range []string{"big.bin", "in", "in/empty", "nope", outside} {
		d.expect("send_file", args{"path": path}, "error: "+path)
	}
	if len(d.Outbox) != 1 || d.Outbox[0].Text != "I cannot send big.bin: the limit here is 2 KB." {
		t.Errorf("the chat gets %+v", d.Outbox)
	}
}

func TestRestoreFile(t *testing.T) {
	d := newDesk(t)
	d.expect("restore_file", args{"path": "a.csv"}, "nothing here can be restored")
	path, err := d.Workspace.SaveDownload("a.csv", strings.NewReader("sent"))
	d.must(err)
	d.expect("write_file", args{"path": path, "content": "mine"}, "Wrote")
	d.expect("restore_file", args{"path": "a.csv"}, "can be restored:\n"+path)
	d.expect("restore_file", args{"path": path}, "is now downloads/a-changed.csv")
	if d.content(path) != "sent" || d.content("downloads/a-changed.csv") != "mine" {
		t.Error("a version is lost")
	}
}

func TestToolsReachGrantedFolders(t *testing.T) {
	d, repo, logs := newDesk(t), t.TempDir(), t.TempDir()
	d.must(os.WriteFile(logs+"/app.log", []byte("ok\nfailed\n"), 0o600))
	d.must(d.Workspace.Grant(workspace.Folder{Name: "repo", Path: repo, Writable: true}, workspace.Folder{Name: "logs", Path: logs}))
	d.expect("write_file", args{"path": repo + "/a", "content": "one"}, "Wrote")
	d.expect("edit_file", args{"path": repo + "/a", "old": "one", "new": "two"}, "Edited")
	d.expect("read_file", args{"path": repo + "/a"}, "two")
	d.expect("find_files", args{"path": logs, "content": "fail"}, logs+"/app.log:2: failed")
	d.expect("send_file", args{"path": logs + "/app.log"}, "on its way")
	d.expect("write_file", args{"path": logs + "/a", "content": "x"}, "read-only folder logs")
	d.expect("edit_file", args{"path": logs + "/app.log", "old": "failed", "new": "ok"}, "read-only folder logs")
}
