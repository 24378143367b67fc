//go:build unix

package e2e

import (
	"errors"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"go.etcd.io/bbolt"

	. "magpie/e2e/rig"
)

func TestCoreSecondDaemonOnTheSameDataRefusesAndSaysWhy(t *testing.T) {
	e := OnTelegram(t).OnFile().Start()
	twin := e.Twin()
	twin.Launch()
	if status := twin.Wait(); status != 1 {
		t.Errorf("exit status = %d, want 1", status)
	}
	Has(t, "its message", twin.Log(), e.DataDir(), "in use by another Magpie")
	e.Turn(Incoming{From: Ann})
}

// Three stops, since that many kills would end the turn.
func TestCoreSIGTERMDuringATurnExitsCleanlyAndTheTurnResumes(t *testing.T) {
	OnEach(t, func(t *testing.T, e *Env) {
		const stops = 3
		gate, answer := make(chan struct{}), Word()
		cue := e.Start().Send(Incoming{From: Ann}, func(Request) Reply { return Reply{Text: answer, Gate: gate} })
		for stop := range stops {
			e.Await("the request", func() bool { return len(e.Model.Requests(cue)) > stop })
			if status := e.Stop(); status != 0 {
				t.Fatalf("exit status after SIGTERM = %d", status)
			}
			e.Start()
		}
		close(gate)
		e.AwaitText(DM(Ann), answer)
		if shown := e.Board().Text(DM(Ann)); shown != answer {
			t.Errorf("the chat shows %q, want only %q", shown, answer)
		}
	})
}

func TestCoreTurnIsGivenUpAfterThreeKills(t *testing.T) {
	e := OnTelegram(t).Start()
	cue := e.Send(Incoming{From: Ann}, func(Request) Reply { return Reply{Gate: make(chan struct{})} })
	for kill := range 3 {
		e.Await("the request", func() bool { return len(e.Model.Requests(cue)) > kill })
		e.Kill()
		e.Start()
	}
	e.AwaitText(DM(Ann), "given it up")
	e.Turn(Incoming{From: Ann})
	if n := len(e.Model.Requests(cue)); n != 3 {
		t.Errorf("the turn was tried %d times, want 3", n)
	}
}

// lastCommit is the id of the last transaction in a stopped daemon's store.
func lastCommit(t *testing.T, e *Env) (id int) {
	t.Helper()
	db, err := bbolt.Open(filepath.Join(e.DataDir(), "magpie.db"), 0o600, &bbolt.Options{ReadOnly: true, Timeout: Patience})
	if err != nil {
		t.Fatal(err)
	}
	if err := errors.Join(db.View(func(tx *bbolt.Tx) error { id = tx.ID(); return nil }), db.Close()); err != nil {
		t.Fatal(err)
	}
	return id
}

func TestCorePlainTurnCostsAtMostFourCommits(t *testing.T) {
	OnEach(t, func(t *testing.T, e *Env) {
		run := func(turns int) int {
			e.OnFile().Start()
			for range turns {
				e.Turn(Incoming{From: Ann})
				time.Sleep(50 * time.Millisecond) // turns that overlap share commits, which would flatter the count
			}
			e.Stop()
			return lastCommit(t, e)
		}
		// What a start writes may share a commit in one run and not in the other.
		const turns, slack = 20, 2
		first, second, third := run(1), run(1), run(1+turns)
		baseline := second - first
		commits := third - second - baseline
		t.Logf("%d turns cost %d commits", turns, commits)
		if commits < turns || commits > 4*turns+slack {
			t.Error("want between one and four a turn")
		}
	})
}

func TestCoreModelKeyIsInNoFile(t *testing.T) {
	e := OnTelegram(t).OnFile().Start()
	pasted := Word()
	e.Turn(Incoming{From: Ann, Text: pasted + " " + ModelKey})
	for _, status := range []int{http.StatusUnauthorized, http.StatusBadRequest} {
		cue := Word()
		e.Model.On(cue, func(Request) Reply {
			return Reply{Status: status, Body: `{"error":{"message":"Refused for the key ` + ModelKey + `"}}`}
		})
		Lacks(t, "the explanation", e.Slash(Ben, cue), ModelKey)
	}
	e.Stop()

	var all strings.Builder // the data folder, the configuration and the log
	err := filepath.WalkDir(e.Dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		content, err := os.ReadFile(path)
		all.Write(content)
		Lacks(t, path, string(content), ModelKey)
		return err
	})
	if err != nil || !strings.Contains(all.String(), pasted) {
		t.Errorf("the search must cover the stored history, and did not: %v", err)
	}
}
