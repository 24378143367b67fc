//go:build unix

package backup

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"

	"magpie/store"
	"magpie/store/bolt"
)

const notes = store.Kind[string]("note")

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func refused(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want an error with %q", err, want)
	}
}

func put(t *testing.T, dir, name, content string) {
	t.Helper()
	path := filepath.Join(dir, name)
	must(t, errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(content), 0o600)))
}

func openStore(t *testing.T, dir string) *bolt.DB {
	t.Helper()
	db, err := bolt.Open(filepath.Join(dir, StoreFile))
	must(t, err)
	t.Cleanup(func() { _ = db.Close() })
	return db
}

// newData makes a data folder whose store and files all hold a word.
func newData(t *testing.T, word string) string {
	t.Helper()
	dir := t.TempDir()
	db := openStore(t, dir)
	must(t, errors.Join(db.Apply(t.Context(), store.Effects{Records: []store.Record{notes.Put("", "word", word)}}), db.Close()))
	put(t, dir, "personality.md", word)
	put(t, dir, "workspaces/telegram/1/"+word, word)
	return dir
}

func wordIn(t *testing.T, dir string) string {
	t.Helper()
	db := openStore(t, dir)
	word, _, err := notes.Get(t.Context(), db, "", "word")
	must(t, errors.Join(err, db.Close()))
	return word
}

// tree describes all that is in a folder but the store and what a restore has put aside.
func tree(t *testing.T, dir string) map[string]string {
	t.Helper()
	found := map[string]string{}
	must(t, filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
		name := strings.TrimPrefix(path, dir+"/")
		switch {
		case err != nil || path == dir || name == StoreFile || name == StoreFile+bolt.HoldsSuffix:
		case strings.HasPrefix(name, asidePrefix):
			return fs.SkipDir
		case info.Mode().IsRegular():
			content, _ := os.ReadFile(path)
			found[name] = fmt.Sprint(info.Mode(), info.ModTime(), string(content))
		default:
			target, _ := os.Readlink(path)
			found[name] = info.Mode().String() + target
		}
		return err
	}))
	return found
}

func sameTree(t *testing.T, dir string, want map[string]string) {
	t.Helper()
	if got := tree(t, dir); !maps.Equal(got, want) {
		t.Errorf("the folder holds\n%q\nwant\n%q", got, want)
	}
}

func backupOf(t *testing.T, dir string) Backup {
	return Backup{Dir: dir, Version: "v1", Progress: func(Count) {},
		Snapshot: func(to io.Writer) error { return bolt.Snapshot(filepath.Join(dir, StoreFile), to) },
		Warn:     func(path, why string) { t.Errorf("warned that %s %s", path, why) }}
}

func save(t *testing.T, b Backup) string {
	t.Helper()
	archive := filepath.Join(t.TempDir(), "backup.tar.gz")
	_, err := b.Write(t.Context(), archive)
	must(t, err)
	return archive
}

func restore(t *testing.T, archive, dir string, force bool) (Restored, error) {
	return Restore{Dir: dir, Force: force, Progress: func(string, Count, Count) {}}.From(t.Context(), archive)
}

func restored(t *testing.T, archive string) string {
	t.Helper()
	dir := filepath.Join(t.TempDir(), "new", "data")
	_, err := restore(t, archive, dir, false)
	must(t, err)
	return dir
}

func TestEverythingComesBackAsItWas(t *testing.T) {
	dir, outside := newData(t, "kept"), t.TempDir()
	put(t, outside, "secret", "not ours")
	for _, name := range []string{"季度 报告（终）.xlsx", "two\nlines\\", "run/inner", StoreFile, strings.Repeat("long/", 60) + "x"} {
		put(t, dir, "workspaces/"+name, name)
	}
	_ = os.WriteFile(filepath.Join(dir, "workspaces", "\xb1\xb1.txt"), nil, 0o600) // GBK, where the file system takes it
	must(t, errors.Join(os.Symlink(outside, filepath.Join(dir, "workspaces/out")), os.Symlink("nowhere", filepath.Join(dir, "workspaces/dangling")),
		os.Mkdir(filepath.Join(dir, "skills"), 0o750), os.Chmod(filepath.Join(dir, "personality.md"), 0o555)))
	want := tree(t, dir)

	put(t, dir, "run/x", "")
	put(t, dir, "skills.pending/x", "")
	must(t, syscall.Mkfifo(filepath.Join(dir, "workspaces/pipe"), 0o600))
	archive := filepath.Join(dir, "workspaces", "backup.tar.gz")
	for range 2 {
		_, err := backupOf(t, dir).Write(t.Context(), archive)
		must(t, err)
	}
	if info, err := os.Stat(archive); err != nil || info.Mode() != 0o600 {
		t.Errorf("the archive is not private: %v, %v", info, err)
	}
	again := restored(t, archive)
	sameTree(t, again, want)
	if word := wordIn(t, again); word != "kept" {
		t.Errorf("the store holds %q", word)
	}
	if _, err := exec.LookPath("sha256sum"); err == nil {
		byHand := exec.Command("sh", "-c", `tar -xzf "$0" && sha256sum -c `+manifestName, archive)
		byHand.Dir = t.TempDir()
		if output, err := byHand.CombinedOutput(); err != nil {
			t.Errorf("tar and sha256sum: %v\n%s", err, output)
		}
	}
}

func TestFilesThatTheSnapshotsMessagesNeedAreSaved(t *testing.T) {
	for name, heldFirst := range map[string]bool{"sent during the snapshot": true, "queued and sent during it": false} {
		t.Run(name, func(t *testing.T) {
			dir := newData(t, "x")
			db, to := openStore(t, dir), store.PrivateChat("telegram:1")
			queue := func(name string) {
				put(t, dir, "outbox/"+name, name)
				must(t, db.Apply(t.Context(), store.Effects{Outbox: []store.Outgoing{{To: to, File: &store.File{Copy: name}}}}))
			}
			if heldFirst {
				queue("first")
			}
			b, calls := backupOf(t, dir), 0
			b.Snapshot = func(w io.Writer) error {
				if calls++; calls > 1 {
					return db.Snapshot(w)
				}
				if !heldFirst {
					queue("first")
				}
				queue("second")
				must(t, db.Snapshot(w))
				messages, err := db.Outbox(t.Context(), to)
				return errors.Join(err, db.Settle(t.Context(), store.Outcome{Message: messages[0], Finished: true}), os.Remove(filepath.Join(dir, "outbox/first")))
			}
			b.Progress = func(Count) { _ = os.Remove(filepath.Join(dir, "outbox/second")) }
			again := restored(t, save(t, b))
			messages, err := openStore(t, again).Outbox(t.Context(), to)
			if err != nil || len(messages) == 0 {
				t.Fatal("no messages: ", err)
			}
			for _, message := range messages {
				if content, err := os.ReadFile(filepath.Join(again, "outbox", message.File.Copy)); string(content) != message.File.Copy {
					t.Errorf("%s holds %q: %v", message.File.Copy, content, err)
				}
			}
		})
	}
}

func TestMessageWhoseFileWasLostBeforeStopsNoBackup(t *testing.T) {
	dir := newData(t, "kept")
	db, b := openStore(t, dir), backupOf(t, dir)
	must(t, db.Apply(t.Context(), store.Effects{Outbox: []store.Outgoing{{To: store.PrivateChat("qq:1"), File: &store.File{Copy: "lost"}}}}))
	b.Snapshot = db.Snapshot
	if word := wordIn(t, restored(t, save(t, b))); word != "kept" {
		t.Errorf("the store holds %q", word)
	}
}

func TestFilesMayChangeVanishOrBecomeLinks(t *testing.T) {
	dir, outside := newData(t, "x"), t.TempDir()
	put(t, outside, "secret", "not ours")
	for _, name := range []string{"a", "b", "c/inner", "d"} {
		put(t, dir, "audit/"+name, "before")
	}
	b, in := backupOf(t, dir), filepath.Join(dir, "audit")
	b.Progress = func(done Count) {
		if done.Files == 2 { // the folder is listed, and its first file is being saved
			must(t, errors.Join(os.Remove(in+"/b"), os.RemoveAll(in+"/c"), os.Symlink(outside, in+"/c")))
			put(t, in, "d", "new")
		}
	}
	again := restored(t, save(t, b))
	sameTree(t, again, tree(t, dir))
}

func TestFileThatKeepsChangingLeavesASoundArchive(t *testing.T) {
	dir := newData(t, "x")
	put(t, dir, "busy", "")
	ctx, stop := context.WithCancel(t.Context())
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		for i := 0; ctx.Err() == nil; i++ {
			_ = os.Truncate(filepath.Join(dir, "busy"), int64(i%7)<<16)
		}
	}()
	defer func() { stop(); <-stopped }()
	b := backupOf(t, dir)
	b.Warn = func(string, string) {}
	if _, ok := tree(t, restored(t, save(t, b)))["busy"]; !ok {
		t.Error("the file is left out")
	}
}

func TestLinkedFolderIsWarnedOf(t *testing.T) {
	dir := newData(t, "x")
	must(t, os.Symlink(t.TempDir(), filepath.Join(dir, "skills")))
	b, warned := backupOf(t, dir), ""
	b.Warn = func(path, _ string) { warned += path }
	if save(t, b); warned != "skills" {
		t.Errorf("warned of %q", warned)
	}
}

func TestFailedBackupLeavesTheLastOne(t *testing.T) {
	dir := newData(t, "x")
	archive := save(t, backupOf(t, dir))
	want := tree(t, filepath.Dir(archive))
	ctx, interrupt := context.WithCancel(t.Context())
	b := backupOf(t, dir)
	b.Progress = func(Count) { interrupt() }
	_, err := b.Write(ctx, archive)
	refused(t, err, "canceled")
	sameTree(t, filepath.Dir(archive), want)

	for _, target := range []string{dir, filepath.Join(dir, StoreFile), filepath.Join(dir, "personality.md")} {
		_, err = b.Write(t.Context(), target)
		refused(t, err, "is not a backup")
	}
}

func TestCompactFreesSpaceAndKeepsTheRest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := newData(t, "kept")
		db, secret := openStore(t, dir), rand.Text()
		input := store.Input{Session: "telegram:1", Kind: store.Message}
		must(t, db.Apply(t.Context(), store.Effects{Inbox: []store.Input{input}, Records: []store.Record{notes.Put("", "big", strings.Repeat(secret, 40_000))}}))
		must(t, db.Apply(t.Context(), store.Effects{Records: []store.Record{notes.Delete("", "big")}}))
		held, _, err := db.Claim(t.Context(), "", 1)
		must(t, err)
		if _, _, err := Compact(dir); !errors.Is(err, ErrRunning) {
			t.Errorf("beside a daemon: %v", err)
		}
		must(t, db.Close())

		put(t, dir, compacting, "of a killed run")
		before, after, err := Compact(dir)
		must(t, err)
		content, _ := os.ReadFile(filepath.Join(dir, StoreFile))
		if after > before/10 || strings.Contains(string(content), secret) || wordIn(t, dir) != "kept" {
			t.Errorf("%d bytes became %d, or the wrong data is left", before, after)
		}
		again, _, err := openStore(t, dir).Claim(t.Context(), "", 1)
		if err != nil || len(again) != 1 || again[0].Token <= held[0].Token {
			t.Errorf("the session that was held as %v is now %v: %v", held, again, err)
		}
	})
}

func TestDaemonThatWaitsForCompactionWritesToNoDeletedFile(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir, opened := newData(t, "x"), make(chan error)
		path := filepath.Join(dir, StoreFile)
		must(t, bolt.Compact(path, filepath.Join(dir, compacting), func(*os.File) error {
			go func() {
				_, err := bolt.Open(path)
				opened <- err
			}()
			synctest.Wait()
			return nil
		}))
		if err := <-opened; !errors.Is(err, bolt.ErrLocked) {
			t.Errorf("it opened with %v", err)
		}
	})
}
