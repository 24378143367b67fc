package bolt

import (
	"bytes"
	"encoding/json"
	"errors"
	"os"
	"slices"
	"strings"
	"testing"

	"go.etcd.io/bbolt"

	"magpie/store"
	"magpie/store/internal/upgrade"
)

// writeFormat1 makes a file whose migration takes several commits. Each result in its journal shows
// a memory, and starts as a failure would, so one that is rewritten twice, or without its call, comes out wrong.
func writeFormat1(t *testing.T, path string, results int) {
	db, err := Open(path)
	must(t, err)
	must(t, db.update(t.Context(), func(t *tx) {
		t.set(metaBucket, key(formatKey), []byte("1"))
		t.put(sessionsBucket, key("t/job/a"), json.RawMessage(`{"turn": {"run": {"job": "a", "mode": "do"}}, "current": {"number": 1}, "token": 1}`))
		t.set(heldIndex, key("t/job/a"), nil)
		entries := conversationKey("t:1", 1)
		t.put(journalBucket, entries.number(0), json.RawMessage(`{"role": "assistant", "calls": [{"name": "memory"}]}`))
		result := `{"role": "tool", "failed": false, "text": "error: ` + strings.Repeat("x", migratePerCommit/2) + `\nm · general · 2031-01-01 · a"}`
		for i := range results {
			t.put(journalBucket, entries.number(uint64(1+i)), json.RawMessage(result))
		}
	}))
	must(t, db.Close())
}

func TestMigrationGoesOnAfterAKillAtAnyCommit(t *testing.T) {
	const results = 3
	for commits, ready := 0, false; !ready; commits++ {
		path := newPath(t)
		writeFormat1(t, path, results)
		file, err := bbolt.Open(path, 0o600, nil)
		must(t, err)
		for range commits {
			_, err := transact(file, func(t *tx) { ready = t.prepare() })
			must(t, err)
		}
		must(t, file.Close())
		must(t, Check(path))
		must(t, inspect(path, func(x *tx) {
			if found := string(x.in(metaBucket).Get(key(formatKey))); (found == "1") != (commits == 0) {
				t.Errorf("after %d commits an earlier version finds format %s", commits, found)
			}
		}))

		db := open(t, path)
		session, err := db.Session(t.Context(), "t/job/a")
		must(t, err)
		if session.Turn.Run.Kind != "job.do" || session.Crashes != 1 {
			t.Errorf("after %d commits the session is %+v with %+v", commits, session, session.Turn)
		}
		journal, err := db.Journal(t.Context(), "t:1")
		must(t, err)
		wrong := func(result store.Entry) bool { return result.Failed || len(result.Citations) != 1 }
		if len(journal) != 1+results || slices.ContainsFunc(journal[1:], wrong) {
			t.Errorf("after %d commits the journal is wrong", commits)
		}
		if ready && commits <= len(upgrade.Tables())+1 {
			t.Error("the journal was rewritten in one commit")
		}
	}
}

func TestMigrationHidesNoDamage(t *testing.T) {
	path := newPath(t)
	db, err := Open(path)
	must(t, err)
	must(t, db.update(t.Context(), func(t *tx) {
		t.set(metaBucket, key(formatKey), []byte("1"))
		k := conversationKey("t:1", 1).number(0)
		t.set(journalBucket, k, append([]byte(`{"role": "tool", "text": "error: b"}`), checksum(k, []byte(`{"role": "tool", "text": "error: a"}`))...))
	}))
	must(t, db.Close())
	if err := open(t, path).Verify(); !errors.Is(err, ErrDamaged) {
		t.Errorf("got %v", err)
	}
}

func TestRequestsOfAKilledFormat1DaemonAreCharged(t *testing.T) {
	path := newPath(t)
	writeFormat1(t, path, 0)
	const log = `{"lost":{"ID":"ended","Day":"monday","Accounts":["all"],"requests":10}}
{"lost":{"ID":"running","Day":"monday","Accounts":["all"],"requests":1}}
{"ended":["ended"],"tx":2}
`
	for start := range 2 { // the second follows a kill just after the first one's commit
		must(t, os.WriteFile(path+HoldsSuffix, []byte(log), 0o600))
		if requests := requestsAtStart(t, path); requests != 1 {
			t.Errorf("start %d: %d requests are charged, want 1", start, requests)
		}
	}
}

func TestAnErasureInFormat1OutdatesEarlierSnapshots(t *testing.T) {
	db := open(t, newPath(t))
	snapshot := func() string {
		var copied bytes.Buffer
		path := newPath(t)
		must(t, db.Snapshot(&copied))
		must(t, os.WriteFile(path, copied.Bytes(), 0o600))
		return path
	}
	before := snapshot()
	must(t, db.Apply(t.Context(), store.Effects{Records: []store.Record{store.Kind[bool]("withdrawal").Put("", "", true)}}))
	if !db.RevokedSince(before) || db.RevokedSince(snapshot()) {
		t.Error("the snapshot before the erasure is not the one that is outdated")
	}
}
