//go:build unix

package backup

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"errors"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"testing/synctest"

	"go.etcd.io/bbolt"
)

type entry struct {
	kind       byte
	name, text string // a link's text is its target
}

// craft writes an archive with a true manifest, unless the entries have one.
func craft(t *testing.T, entries ...entry) string {
	var out bytes.Buffer
	zipped := gzip.NewWriter(&out)
	archive, manifest := tar.NewWriter(zipped), ""
	for _, e := range entries[1:] {
		if sum := sha256.Sum256([]byte(e.text)); e.kind == tar.TypeReg {
			manifest += manifestLine(e.name, sum[:])
		}
	}
	if !slices.ContainsFunc(entries, func(e entry) bool { return e.name == manifestName }) {
		entries = append(entries, entry{tar.TypeReg, manifestName, manifest})
	}
	for _, e := range entries {
		header := &tar.Header{Typeflag: e.kind, Name: e.name, Mode: 0o600, Size: int64(len(e.text))}
		if e.kind != tar.TypeReg {
			header.Size, header.Linkname, e.text = 0, e.text, ""
		}
		must(t, archive.WriteHeader(header))
		_, _ = archive.Write([]byte(e.text))
	}
	must(t, errors.Join(archive.Close(), zipped.Close()))
	dir := t.TempDir()
	put(t, dir, "a.tar.gz", out.String())
	return filepath.Join(dir, "a.tar.gz")
}

func TestUnsoundArchiveChangesNothing(t *testing.T) {
	const file, link, folder = tar.TypeReg, tar.TypeSymlink, tar.TypeDir
	path, outside := filepath.Join(newData(t, "new"), StoreFile), t.TempDir()
	sound, _ := os.ReadFile(path)
	raw, err := bbolt.Open(path, 0, nil)
	must(t, err)
	must(t, errors.Join(raw.Update(func(tx *bbolt.Tx) error { return tx.Bucket([]byte("meta")).Put([]byte("format"), []byte("99")) }), raw.Close()))
	newer, _ := os.ReadFile(path)
	label, db := entry{file, labelName, `{"format":1}`}, entry{file, "data/magpie.db", string(sound)}
	sum := sha256.Sum256(sound)
	listed := manifestLine(db.name, sum[:])

	dir := newData(t, "old")
	want := tree(t, dir)
	for _, c := range []struct {
		want    string
		entries []entry
	}{
		{"not a Magpie backup", []entry{db}},
		{`use Magpie "v9"`, []entry{{file, labelName, `{"format":2,"version":"v9"}`}, db}},
		{"format 99", []entry{label, {file, db.name, string(newer)}}},
		{"store cannot be used", []entry{label, {file, db.name, "text"}}},
		{"no store", []entry{label, {link, db.name, path}}},
		{"outside", []entry{label, db, {file, "data/../escaped", "x"}}},
		{"outside", []entry{label, db, {folder, "data/../", ""}}},
		{"outside", []entry{label, db, {file, outside + "/escaped", "x"}}},
		{"behind a link", []entry{label, db, {link, "data/l", outside}, {file, "data/l/escaped", "x"}}},
		{"twice", []entry{label, db, {link, "data/l", outside + "/escaped"}, {file, "data/l", "x"}}},
		{"nothing that a backup holds", []entry{label, db, {tar.TypeLink, "data/hard", path}}},
		{"nothing that a backup holds", []entry{label, db, {tar.TypeFifo, "data/pipe", ""}}},
		{"nothing that a backup holds", []entry{label, db, {folder, "data/" + unfinished + "/", ""}}},
		{`"data/magpie.db" does not match`, []entry{label, {file, db.name, string(newer)}, {file, manifestName, listed}}},
		{"lacks files", []entry{label, db, {file, manifestName, listed + listed}}},
		{"follows the manifest", []entry{label, db, {file, manifestName, listed}, {file, "data/late", "x"}}},
	} {
		_, err := restore(t, craft(t, c.entries...), dir, true)
		refused(t, err, c.want)
	}
	sameTree(t, dir, want)
	sameTree(t, outside, nil)
	if word := wordIn(t, dir); word != "old" {
		t.Errorf("the store holds %q", word)
	}
}

func TestCutOrFlippedArchiveIsRefused(t *testing.T) {
	whole, err := os.ReadFile(save(t, backupOf(t, newData(t, "x"))))
	must(t, err)
	dir := t.TempDir()
	for at := len(whole) - 1; at > 10; at -= 41 { // gzip does not check the ten bytes of its header
		flipped := bytes.Clone(whole)
		flipped[at] ^= 0xff
		for _, content := range [][]byte{whole[:at], flipped} {
			put(t, dir, "a", string(content))
			_, err := restore(t, filepath.Join(dir, "a"), filepath.Join(dir, "data"), false)
			refused(t, err, "is not restored")
		}
	}
	if _, err := os.Stat(filepath.Join(dir, "data")); err == nil {
		t.Error("the folder was made")
	}
}

func TestDataIsReplacedOnlyByForceAndKeptAside(t *testing.T) {
	source, dir := newData(t, "new"), newData(t, "old")
	archive, old := save(t, backupOf(t, source)), tree(t, dir)
	_, err := restore(t, archive, dir, false)
	refused(t, err, "--force")
	db := openStore(t, dir)
	_, err = restore(t, archive, dir, true)
	refused(t, err, "is running")
	must(t, db.Close())
	sameTree(t, dir, old)

	mount, _ := os.Stat(dir)
	done, err := restore(t, archive, dir, true)
	must(t, err)
	sameTree(t, dir, tree(t, source))
	sameTree(t, done.Aside, old)
	if now, _ := os.Stat(dir); !os.SameFile(mount, now) || wordIn(t, dir) != "new" || wordIn(t, done.Aside) != "old" {
		t.Error("the folder itself was replaced, or a store is in the wrong place")
	}
	if later, _ := filepath.Glob(restored(t, save(t, backupOf(t, dir))) + "/" + asidePrefix + "*"); later != nil {
		t.Errorf("the next backup holds %v", later)
	}
}

func TestDamagedStoreIsReplaced(t *testing.T) {
	dir := t.TempDir()
	put(t, dir, StoreFile, "noise")
	_, err := restore(t, save(t, backupOf(t, newData(t, "new"))), dir, true)
	if err != nil || wordIn(t, dir) != "new" {
		t.Error("it is not: ", err)
	}
}

func TestConfigurationAndArchiveInTheFolderStay(t *testing.T) {
	source, dir := newData(t, "new"), t.TempDir()
	put(t, source, "config.yaml", "theirs")
	put(t, dir, "config.yaml", "ours")
	must(t, errors.Join(os.Rename(save(t, backupOf(t, source)), dir+"/a.tar.gz"), os.Mkdir(dir+"/lost+found", 0o700)))
	done, err := Restore{Dir: dir, Config: dir + "/config.yaml", Progress: func(string, Count, Count) {}}.From(t.Context(), dir+"/a.tar.gz")
	if config, _ := os.ReadFile(dir + "/config.yaml"); err != nil || string(config) != "ours" || done.Aside != "" {
		t.Errorf("the configuration is %q, and %q is aside: %v", config, done.Aside, err)
	}
}

func TestRivalsDuringARestoreChangeNothing(t *testing.T) {
	archive, dir := save(t, backupOf(t, newData(t, "new"))), newData(t, "old")
	want, started := tree(t, dir), false
	_, err := Restore{Dir: dir, Force: true, Progress: func(stage string, _, _ Count) {
		if stage == "Unpacking" && !started {
			started = true
			_, err := restore(t, archive, dir, true)
			refused(t, err, "another restore")
			openStore(t, dir)
		}
	}}.From(t.Context(), archive)
	refused(t, err, "is running")
	sameTree(t, dir, want)
}

func TestKilledRestoreStartsNothingAndIsFinishedByTheNext(t *testing.T) {
	source := newData(t, "new")
	archive := save(t, backupOf(t, source))
	for name, moved := range map[string][]string{"marked": nil, "half moved": {StoreFile}, "all moved": {StoreFile, "personality.md", "workspaces"}} {
		t.Run(name, func(t *testing.T) {
			dir := newData(t, "old")
			old := tree(t, dir)
			put(t, dir, unpacking+"/personality.md", "ne")
			must(t, os.MkdirAll(filepath.Join(dir, oldData), 0o700))
			for _, name := range moved {
				must(t, os.Rename(filepath.Join(dir, name), filepath.Join(dir, oldData, name)))
			}
			must(t, openStore(t, dir).Close()) // as a daemon does before it finds the mark
			refused(t, CheckWhole(dir), "magpie restore")
			_, err := backupOf(t, dir).Write(t.Context(), archive)
			refused(t, err, "magpie restore")

			done, err := restore(t, archive, dir, false)
			must(t, errors.Join(err, os.RemoveAll(filepath.Join(done.Aside, StoreFile+"~"))))
			sameTree(t, dir, tree(t, source))
			sameTree(t, done.Aside, old)
			if wordIn(t, dir) != "new" || wordIn(t, done.Aside) != "old" {
				t.Error("a store is in the wrong place")
			}
		})
	}
}

func TestTooLittleRoomIsRefused(t *testing.T) {
	refused(t, checkRoom(t.TempDir(), math.MaxInt64-1), "make room")
}

func TestRootLeavesTheFilesToTheService(t *testing.T) {
	service := ownerNamed("nobody")
	if os.Geteuid() != 0 || service.user == 0 {
		t.Skip("needs root, and a user named nobody")
	}
	synctest.Test(t, func(t *testing.T) {
		source, existing, other := newData(t, "x"), newData(t, "old"), owner{4242, 4343}
		must(t, errors.Join(os.Chown(source, service.user, service.group), os.Chown(existing, other.user, other.group), os.Symlink("nowhere", source+"/workspaces/link")))
		archive := save(t, backupOf(t, source))
		for dir, want := range map[string]owner{existing: other, t.TempDir(): service, t.TempDir() + "/new": service} {
			done, err := restore(t, archive, dir, true)
			must(t, err)
			_, _, err = Compact(dir)
			must(t, errors.Join(err, filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
				if ownerOf(info) != want {
					t.Errorf("%s belongs to %v, want %v", path, ownerOf(info), want)
				}
				if path == done.Aside {
					return fs.SkipDir
				}
				return err
			})))
		}
	})
}
