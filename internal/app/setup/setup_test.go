//go:build unix

package setup

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"go.yaml.in/yaml/v3"

	"magpie/internal/app/backup"
	"magpie/internal/app/config"
	"magpie/store/bolt"
)

func write(t *testing.T, path, content string) {
	t.Helper()
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(content), 0o755)); err != nil {
		t.Fatal(err)
	}
}

func read(path string) string {
	content, _ := os.ReadFile(path)
	return string(content)
}

func TestValuesStayText(t *testing.T) {
	for _, value := range []string{"0123", "true", "null", "*a", "a: b # c", `"'\`, "a\nb\x00\x7f", "密钥😀\u2028", "$HOME $"} {
		var got struct{ Models []map[string]any }
		d := newDraft()
		d.model.APIKey = value
		err := yaml.Unmarshal(d.file(), &got)
		if err != nil || got.Models[0]["api_key"] != value {
			t.Errorf("%q came back as %v, %v", value, got, err)
		}
	}
}

func TestSaveReplacesOnlyWhenTold(t *testing.T) {
	path := filepath.Join(t.TempDir(), "config.yaml")
	write(t, path, "old")
	if err := savePrivate(path, []byte("new"), false); !errors.Is(err, fs.ErrExist) || read(path) != "old" {
		t.Errorf("untold: %v, and the file holds %q", err, read(path))
	}
	err := savePrivate(path, []byte("new"), true)
	if files, _ := os.ReadDir(filepath.Dir(path)); err != nil || read(path) != "new" || len(files) != 1 {
		t.Errorf("told: %v, and the folder holds %v", err, files)
	}
}

func TestServiceConfigurationMeansWhatTheOriginalDid(t *testing.T) {
	for name, value := range map[string]string{"HOME": "/home/ann", "MODEL_KEY": "first", "NO_PROXY": "localhost", "UNRELATED": "x"} {
		t.Setenv(name, value)
	}
	cfg := &config.Config{Path: "/srv/bot/config.yaml", Text: `# mine
models: [{api_key: second}, {api_key: "${MODEL_KEY}"}]
channels: {work-qq: {app_id: 102, secret: third, allow: [1]}}
console: {token: fourth}
folders: [{path: docs}, {path: "${HOME}/notes"}]
`}
	adapted, variables, err := forService(cfg)
	want := `data_dir: ${STATE_DIRECTORY:-/var/lib/magpie}
# mine
models: [{api_key: "${MODEL_KEY_2}"}, {api_key: "${MODEL_KEY}"}]
channels: {work-qq: {app_id: "${WORK_QQ_APP_ID}", secret: "${WORK_QQ_SECRET}", allow: [1]}}
console: {token: "${CONSOLE_TOKEN}"}
folders: [{path: "/srv/bot/docs"}, {path: "/home/ann/notes"}]
`
	if err != nil || string(adapted) != want {
		t.Errorf("got %v and\n%s", err, adapted)
	}
	for name, want := range map[string]string{"MODEL_KEY": "first", "MODEL_KEY_2": "second", "WORK_QQ_APP_ID": "102", "WORK_QQ_SECRET": "third",
		"CONSOLE_TOKEN": "fourth", "NO_PROXY": "localhost", "HOME": "", "UNRELATED": ""} {
		if variables[name] != want {
			t.Errorf("%s = %q, want %q", name, variables[name], want)
		}
	}
}

func TestInstallBesideAPackage(t *testing.T) {
	root, dir := t.TempDir(), t.TempDir()
	uid, gid := os.Getuid(), os.Getgid()
	if uid == 0 {
		uid, gid = 4321, 4322
	}
	write(t, root+"/etc/passwd", fmt.Sprintf("magpie2:x:1:1:::\nmagpie:x:%d:%d:::\n", uid, gid))
	write(t, root+"/usr/bin/systemctl", "#!/bin/sh\n")
	write(t, root+"/lib/systemd/system/magpie.service", "packaged")
	write(t, root+configPath, "shipped")
	write(t, root+envPath, "# a comment\nMODEL_KEY=\nOTHER=1")
	write(t, dir+"/outside", "private")
	write(t, dir+"/data/workspaces/a/note", "trial")
	db, err := bolt.Open(dir + "/data/" + backup.StoreFile)
	if err != nil {
		t.Fatal(err)
	}
	machine := machine{root: root, out: io.Discard}
	cfg := &config.Config{Path: dir + "/config.yaml", Text: "data_dir: data\nmodels: [{api_key: key}]", DataDir: dir + "/data"}
	if err := machine.install(t.Context(), cfg, "", true); err == nil || !strings.Contains(err.Error(), "a daemon is using") {
		t.Errorf("with the store held: %v", err)
	}
	if err := errors.Join(db.Close(), os.Symlink(dir+"/outside", dir+"/data/workspaces/a/link"), syscall.Mkfifo(dir+"/data/pipe", 0o600)); err != nil {
		t.Fatal(err)
	}

	if err := machine.install(t.Context(), cfg, "", false); !errors.Is(err, errConfigured) || read(root+configPath) != "shipped" {
		t.Fatalf("untold: %v", err)
	}
	if err := machine.install(t.Context(), cfg, "", true); err != nil {
		t.Fatal(err)
	}
	if env := read(root + envPath); !strings.HasPrefix(env, "# a comment\nOTHER=1\n") || !strings.Contains(env, `MODEL_KEY="key"`) || read(root+configPath+".old") != "shipped" {
		t.Errorf("env is %q, and the old configuration %q", env, read(root+configPath+".old"))
	}
	if exists(root+unitPath) || exists(root+binaryPath) {
		t.Error("the package's unit or binary is shadowed")
	}
	owner := func(path string) string {
		var stat syscall.Stat_t
		_ = syscall.Lstat(path, &stat)
		return fmt.Sprint(stat.Uid, stat.Gid)
	}
	for _, name := range []string{"", backup.StoreFile, "workspaces/a", "workspaces/a/note", "workspaces/a/link"} {
		if got := owner(filepath.Join(root, stateDir, name)); got != fmt.Sprint(uid, gid) {
			t.Errorf("%q belongs to %s", name, got)
		}
	}
	if _, err := os.Readlink(root + stateDir + "/workspaces/a/link"); err != nil || owner(dir+"/outside") != owner(dir) {
		t.Errorf("the link was followed: %v", err)
	}

	write(t, dir+"/data/workspaces/a/later", "trial")
	if err := machine.install(t.Context(), cfg, "", false); err != nil || exists(root+stateDir+"/workspaces/a/later") {
		t.Errorf("a second run failed, or added to the service's data: %v", err)
	}
	write(t, root+"/usr/bin/systemctl", "#!/bin/sh\necho it broke; exit 1\n")
	if err := machine.install(t.Context(), cfg, "", false); err == nil || !strings.Contains(err.Error(), "it broke") {
		t.Errorf("a failing systemctl gave %v", err)
	}
}
