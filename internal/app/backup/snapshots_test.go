package backup

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"magpie/store"
	"magpie/store/bolt"
)

// overwrite puts zeros wherever a store holds a word.
func overwrite(t *testing.T, path, word string) {
	t.Helper()
	data, err := os.ReadFile(path)
	must(t, err)
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	must(t, err)
	_, err = file.Write(bytes.ReplaceAll(data, []byte(word), make([]byte, len(word))))
	must(t, errors.Join(err, file.Close()))
}

func TestThreeSoundSnapshotsAreKeptAndOneIsGoneBackTo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		path, db := filepath.Join(dir, StoreFile), openStore(t, dir)
		for _, word := range []string{strings.Repeat("deleted", 20000), "second", "third", "fourth", "fifth"} {
			must(t, db.Apply(t.Context(), store.Effects{Records: []store.Record{notes.Put("", "word", word)}}))
			if word == "fifth" {
				overwrite(t, path, word)
				refused(t, TakeSnapshot(dir, db), "magpie store rollback")
			} else {
				must(t, TakeSnapshot(dir, db))
			}
			time.Sleep(24 * time.Hour)
		}
		all := Snapshots(dir)
		if len(all) != 3 {
			t.Fatalf("the snapshots are %q", all)
		}
		for _, snapshot := range all {
			if data, _ := os.ReadFile(snapshot); bytes.Contains(data, []byte("deleted")) {
				t.Errorf("%s holds what was deleted before it", snapshot)
			}
		}
		if _, err := Rollback(dir, all[0]); !errors.Is(err, ErrRunning) {
			t.Errorf("beside a daemon: %v", err)
		}
		must(t, db.Close())
		overwrite(t, all[1], "third")
		_, err := Rollback(dir, all[1])
		refused(t, err, "take an earlier one")
		aside, err := Rollback(dir, all[0])
		must(t, err)
		if err := bolt.Check(filepath.Join(aside, StoreFile)); !errors.Is(err, bolt.ErrDamaged) {
			t.Errorf("what was kept aside: %v", err)
		}
		if word, _, err := notes.Get(t.Context(), openStore(t, dir), "", "word"); word != "fourth" {
			t.Errorf("the store holds %q, %v", word, err)
		}
	})
}

func TestAnErasureReachesTheSnapshotsUnlessTheStoreIsDamaged(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		db := openStore(t, dir)
		write := func(records ...store.Record) { must(t, db.Apply(t.Context(), store.Effects{Records: records})) }
		holding := func(word string) (count int) {
			for _, snapshot := range Snapshots(dir) {
				if data, _ := os.ReadFile(snapshot); bytes.Contains(data, []byte(word)) {
					count++
				}
			}
			return count
		}
		for _, word := range []string{"opensesame", "abracadabra"} {
			write(notes.Put("", "word", word), store.MarkRevocation())
			must(t, TakeSnapshot(dir, db))
			time.Sleep(24 * time.Hour)
			must(t, TakeSnapshot(dir, db))
		}
		if erased, kept := holding("opensesame"), holding("abracadabra"); erased != 0 || kept != 2 {
			t.Errorf("%d snapshots hold what was erased, and %d what came after", erased, kept)
		}
		write(notes.Put("", "word", "marker"), store.MarkRevocation())
		overwrite(t, filepath.Join(dir, StoreFile), "marker")
		refused(t, TakeSnapshot(dir, db), "damaged")
		if kept := holding("abracadabra"); kept != 2 {
			t.Errorf("%d snapshots of a damaged store are left", kept)
		}
	})
}

func TestSnapshotsOfALostStoreStayUntilTheNewOneHasAnErasure(t *testing.T) {
	dir := t.TempDir()
	erase := store.Effects{Records: []store.Record{store.MarkRevocation()}}
	db := openStore(t, dir)
	must(t, errors.Join(db.Apply(t.Context(), erase), TakeSnapshot(dir, db), db.Close(), os.Remove(filepath.Join(dir, StoreFile))))
	old := filepath.Join(dir, snapshotFolder, "2001-01-01.db")
	must(t, os.Rename(Snapshots(dir)[0], old))

	db = openStore(t, dir)
	must(t, TakeSnapshot(dir, db))
	if !slices.Contains(Snapshots(dir), old) {
		t.Error("an empty store has cost the snapshot that could bring the data back")
	}
	erase.Records[0] = store.MarkRevocation()
	must(t, errors.Join(db.Apply(t.Context(), erase), TakeSnapshot(dir, db)))
	if slices.Contains(Snapshots(dir), old) {
		t.Error("the snapshot has outlived an erasure")
	}
}

func TestABackupHoldsNoSnapshotsAndNoDamagedStore(t *testing.T) {
	dir := newData(t, "marker")
	put(t, dir, snapshotFolder+"/2026-01-01.db", "a snapshot")
	archive := save(t, backupOf(t, dir))
	overwrite(t, filepath.Join(dir, StoreFile), "marker")
	_, err := backupOf(t, dir).Write(t.Context(), archive)
	refused(t, err, "damaged")
	_, _, err = Compact(dir)
	refused(t, err, "damaged")
	if all := Snapshots(restored(t, archive)); all != nil {
		t.Errorf("the backup held %q", all)
	}
}
