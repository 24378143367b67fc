package components

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"magpie/agent/tools/tooltest"
	"magpie/internal/safefs"
	"magpie/internal/sandbox"
)

// stateDir is a state as a script leaves it, which tests go on to change with more scripts.
type stateDir struct {
	t    *testing.T
	path string
}

func newState(t *testing.T, script string) stateDir {
	s := stateDir{t, filepath.Join(t.TempDir(), "state")}
	t.Cleanup(func() { _ = safefs.RemoveAll(filepath.Dir(s.path)) })
	if err := os.Mkdir(s.path, 0o700); err != nil {
		t.Fatal(err)
	}
	s.run(script)
	return s
}

func (s stateDir) run(script string) string {
	s.t.Helper()
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir = s.path
	out, err := cmd.CombinedOutput()
	if err != nil {
		s.t.Fatalf("%s: %v: %s", script, err, out)
	}
	return string(out)
}

func (s stateDir) begin(lastRun int64, repeated, want bool) undo {
	s.t.Helper()
	u := undoOf(s.path, time.Unix(lastRun, 0))
	if undoable, err := u.begin(repeated); err != nil || undoable != want {
		s.t.Fatalf("undoable is %v, %v; want %v", undoable, err, want)
	}
	return u
}

func TestUndoPutsBackFilesLinksModesAndTimes(t *testing.T) {
	const describe = `find . -mindepth 1 ! -type p ! -type l -printf '%p %m %T@\n' | sort; cat deep/er/n; readlink out gone`
	s := newState(t, `mkdir -p deep/er; echo 1 > deep/er/n; chmod 500 deep/er; mkdir "$(printf 'not\377text')"
		echo kept > ../outside; ln -s ../outside out; ln -s nowhere gone; mkfifo pipe`)
	before := s.run(describe)
	u := s.begin(1, true, true)
	for _, crash := range []string{
		`echo 2 > deep/er/n; rm out; echo > new; chmod 500 .`,
		`chmod -R u+w .; rm -r ../state`, // while it was being put back
	} {
		s.run(crash)
		s.begin(1, true, true)
		if after := s.run(describe); after != before {
			t.Errorf("after %q the state is\n%s\nwant\n%s", crash, after, before)
		}
	}
	if packed, _ := os.ReadFile(u.archive); bytes.Contains(packed, []byte("kept")) || len(names(u.folder)) != 1 {
		t.Errorf("a link was followed, or more than the archive is in %q", names(u.folder))
	}
}

func TestUndoLeavesAFinishedRunAndCopiesOnlyWhatChanged(t *testing.T) {
	s := newState(t, `echo 1 > n`)
	first, _ := os.Stat(s.begin(1, true, true).archive)
	s.run(`echo half > ../state.undo/draft`) // of a crash while copying
	u := s.begin(2, true, true)
	if second, _ := os.Stat(u.archive); !os.SameFile(first, second) || len(names(u.folder)) != 1 {
		t.Errorf("an unchanged state was copied again, or more than the archive is in %q", names(u.folder))
	}
	s.run(`echo 2 > n`)
	s.begin(3, true, true)
	s.run(`echo 3 > n`)
	// A version that is kept running finds the interrupted run undone, and its own work never is.
	s.begin(3, false, false)
	s.run(`echo 4 >> n`)
	s.begin(3, true, true)
	if got := s.run(`cat n`); got != "2\n4\n" {
		t.Errorf("the state is %q", got)
	}
}

func TestALargeStateIsUndone(t *testing.T) {
	s := newState(t, `head -c 5000000 /dev/zero > large; touch $(seq 1100)`)
	s.begin(1, true, true)
	s.run(`echo > large; rm 1100`)
	s.begin(1, true, true)
	s.run(`test -e 1100; test $(wc -c < large) = 5000000`)
}

func TestAHugeStateIsNotUndone(t *testing.T) {
	for _, script := range []string{
		fmt.Sprint("truncate large -s ", maxUndoBytes+1),
		`mkdir -p "$(printf '%0250d/' $(seq 380))"`, // only its paths are large
	} {
		s := newState(t, "")
		s.begin(1, true, true)
		s.run(script)
		s.begin(2, true, false)
		s.run(`echo > later`)
		s.begin(2, true, false)
		s.run(`test -e later`)
	}
}

func TestAnInterruptedRunLosesAndRepeatsNoEvent(t *testing.T) {
	r := newRig(t)
	// The second run waits for a file, which the test drops once that run has been undone.
	r.trusted(ann, "clock", watching("every: 10ms"), count+`echo tick $n.
		if [ $n = 2 ]; then echo > "$STATE_DIR/waiting"; until [ -e "$STATE_DIR/go" ]; do sleep 0.02; done; fi`)
	exists := func(file string) bool { _, err := os.Stat(r.state("clock", file)); return err == nil }
	stop := r.start("")
	tooltest.Await(t, "the second run", func() bool { return exists("waiting") })
	stop()
	r.must(os.Rename(r.state("clock", "waiting"), r.state("clock", "interrupted")))
	r.start("")
	tooltest.Await(t, "the second run again", func() bool { return exists("waiting") })
	r.must(os.WriteFile(r.state("clock", "go"), nil, 0o600))
	tooltest.Has(t, r.hear(ann, "tick 3."), "clock.\ntick 1.\ntick 2.\ntick 3.\n")
	if exists("interrupted") {
		t.Error("the state was not put back")
	}
}

func TestAProgramThatOutlivesItsRunCannotChangeTheRestoredState(t *testing.T) {
	if err := sandbox.Check(); err != nil {
		t.Skip(err)
	}
	s := newState(t, `echo 1 > n`)
	s.begin(1, true, true)
	cue, give, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer cue.Close()
	orphan, err := sandbox.Start(t.Context(), sandbox.Spec{Argv: []string{"sh", "-c", `read cue; echo 2 >> n; echo 3 >> "$HOME/n"`}, Dir: s.path, Stdin: cue})
	if err != nil {
		t.Fatal(err)
	}
	s.begin(1, true, true)
	give.Close()
	if _, err := orphan.Wait(); err != nil || s.run(`cat n`) != "1\n" {
		t.Errorf("the state is %q, %v", s.run(`cat n`), err)
	}
}
