//go:build amd64 || arm64

package sandbox

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// detach leaves an orphan in a session of its own, and prints its number and the temporary folder.
const detach = `(setsid sleep 600 & echo /proc/$! $TMPDIR); `

func remains(t *testing.T, output io.Reader) func() bool {
	line, err := bufio.NewReader(output).ReadString('\n')
	must(t, err)
	paths := strings.Fields(line)
	if len(paths) != 2 {
		t.Fatalf("got %q", line)
	}
	return func() bool { return exists(paths[0]) || exists(paths[1]) }
}

func TestNothingOutlivesTheProgram(t *testing.T) {
	for _, where := range []string{"sandbox", "host"} {
		t.Run(where+"/exit", func(t *testing.T) {
			b := newBox(t)
			b.Host = where == "host"
			out, result := b.run(t, "bash", "-c", detach+`mkdir -p $TMPDIR/a/b; chmod 0 $TMPDIR/a $TMPDIR; exit 3`)
			if remains(t, strings.NewReader(out))() || result.Status != 3 {
				t.Errorf("%+v, and %s may remain", result, out)
			}
		})
		t.Run(where+"/cancel", func(t *testing.T) {
			needSandbox(t)
			ctx, cancel := context.WithCancel(t.Context())
			r, w := io.Pipe()
			silent, keyboard := io.Pipe()
			defer func() { _ = keyboard.Close() }()
			p, err := Start(ctx, Spec{Argv: []string{"bash", "-c", detach + "sleep 600"}, Host: where == "host", Stdin: silent, Stdout: w})
			must(t, err)
			left := remains(t, r)
			cancel()
			if _, err := p.Wait(); !errors.Is(err, context.Canceled) || left() {
				t.Errorf("error %v, remains %v", err, left())
			}
		})
		t.Run(where+"/daemon killed", func(t *testing.T) {
			needSandbox(t)
			cmd := daemon(t, detach+"sleep 600", where)
			out, err := cmd.StdoutPipe()
			must(t, err)
			must(t, cmd.Start())
			left := remains(t, out)
			must(t, cmd.Process.Kill())
			_ = cmd.Wait()
			eventually(t, "the tree's end", func() bool { return !left() })
		})
	}
}

func TestLimits(t *testing.T) {
	need(t, "python3")
	const hog = `import os, time, threading, ctypes
def hog(): time.sleep(0.05); a = b"x" * (%d << 20); time.sleep(60)
`
	for name, c := range map[string]struct {
		limits       Limits
		script, want string
	}{
		"memory of a tree": {Limits{Memory: 64 << 20}, python(fmt.Sprintf(hog, 30) + "os.fork(); os.fork(); hog()"), "the memory limit of 64 MB"},
		"memory of a thread": {Limits{Memory: 64 << 20},
			python(fmt.Sprintf(hog, 90) + "threading.Thread(target=hog).start(); ctypes.CDLL(None).pthread_exit(0)"), "the memory limit of 64 MB"},
		"shared memory counts once": {Limits{Memory: 64 << 20}, python(`import os, time; a = b"x" * (30 << 20); os.fork(); os.fork(); time.sleep(0.2)`), ""},
		"processes":                 {Limits{Processes: 8}, `for i in {1..20}; do (setsid sleep 60 &); done; sleep 60`, "the limit of 8 processes"},
		"output":                    {Limits{Output: 1536}, `seq 9999 >&2; sleep 60`, "the output limit of 1.5 KB"},
		"one file":                  {Limits{Disk: 1 << 20}, `head -c 9M /dev/zero >a`, "the disk limit of 1 MB"},
		"both folders":              {Limits{Disk: 1 << 20}, `mkdir -m 300 d; head -c 700K /dev/zero | tee d/a >$TMPDIR/b; sleep 60`, "the disk limit of 1 MB"},
		"nameless files":            {Limits{Disk: 1 << 20}, `exec 3>a 4>b; rm a b; head -c 700K /dev/zero | tee /dev/fd/3 >&4; sleep 60`, "the disk limit of 1 MB"},
		"files in /dev/shm":         {Limits{Disk: 1 << 20}, `for f in a b; do head -c 700K /dev/zero 1<>/dev/shm/magpie-test-$f; done`, "the disk limit of 1 MB"},
		"links count once":          {Limits{Disk: 1 << 20}, `head -c 700K /dev/zero >a; ln a b; ln -s /usr c`, ""},
	} {
		t.Run(name, func(t *testing.T) {
			b := newBox(t)
			b.Limits = c.limits
			out, result := b.run(t, "bash", "-c", c.script)
			if result.Exceeded != c.want || c.limits.Output > 0 && int64(len(out)) != c.limits.Output {
				t.Errorf("got %+v, want %q\n%s", result, c.want, out)
			}
		})
	}
}

func TestAProgramIsEndedOnlyIfItMayHaveFilledTheDisk(t *testing.T) {
	q := quota{ceiling: 100 << 20}
	for megabytes, want := range map[[2]int64]bool{{9000, 400}: true, {9000, 600}: false, {450, 400}: false, {450, 300}: true} {
		if got := q.fillsDisk(megabytes[0]<<20, megabytes[1]<<20); got != want {
			t.Errorf("from %d MB free to %d: %v", megabytes[0], megabytes[1], got)
		}
	}
}

func TestFullFolderCanBeEmptiedButNotGrow(t *testing.T) {
	b := newBox(t)
	b.Limits.Disk = 1 << 20
	write(t, b.Dir+"/big", strings.Repeat("x", 2<<20), 0o600)
	if _, result := b.run(t, "bash", "-c", `head -c 500K /dev/zero >more`); result.Exceeded == "" {
		t.Errorf("got %+v", result)
	}
	if _, err := os.Stat(b.Dir + "/more"); err == nil {
		t.Error("a file was added")
	}
	b.works(t, `sleep 0.15; echo a >$TMPDIR/a; rm big`)
	b.works(t, `echo a >more`)
}

func TestManyFilesDoNotLiftTheDiskLimit(t *testing.T) {
	b := newBox(t)
	b.Limits.Disk = 4 << 20
	b.works(t, `seq 2100 | xargs touch`)
	if _, result := b.run(t, "bash", "-c", `head -c 3900K /dev/zero >a`); result.Exceeded == "" {
		t.Errorf("got %+v", result)
	}
}

func TestStateCountsTowardsTheDiskLimit(t *testing.T) {
	b := newBox(t)
	b.Limits.Disk, b.State = 1<<20, t.TempDir()
	if _, result := b.run(t, "bash", "-c", `head -c 700K /dev/zero | tee $0/a >$0/b`, b.State); result.Exceeded == "" {
		t.Errorf("got %+v", result)
	}
}

func TestAReadOnlyFolderWithinAWritableOneStaysSo(t *testing.T) {
	b, outer := newBox(t), t.TempDir()
	write(t, outer+"/open/a", "", 0o600)
	write(t, outer+"/shut/a", "", 0o600)
	b.Writable, b.ReadOnly = []string{outer}, []string{outer + "/shut"}
	b.works(t, "cd "+outer+`; ln -s ../shut open/link && cat open/link/a && ! touch open/link/b && ! chmod 0 shut/a && ! rm shut/a`)
}

func TestProgramsHaveALowerPriority(t *testing.T) {
	own, err := exec.Command("nice").Output()
	must(t, err)
	newBox(t).works(t, `n=$(nice); [ $n = 19 ] || [ $n -gt `+strings.TrimSpace(string(own))+` ]`)
}

func TestStreamsAndEnvironment(t *testing.T) {
	b := newBox(t)
	write(t, b.Dir+"/bin/mine", "#!/bin/sh\n/bin/cat; echo $A >&2; kill -TERM $$", 0o700)
	var out, errs strings.Builder
	result, err := Run(t.Context(), Spec{Argv: []string{"mine"}, Dir: b.Dir, Env: []string{"PATH=bin", "A=1", "A=2"},
		Stdin: strings.NewReader("in"), Stdout: &out, Stderr: &errs})
	if must(t, err); result.Status != 143 || out.String() != "in" || errs.String() != "2\n" {
		t.Errorf("got %+v, %q and %q", result, &out, &errs)
	}
}

func TestBadSpecsSayWhy(t *testing.T) {
	needSandbox(t)
	for want, spec := range map[string]Spec{
		"no program":             {},
		exec.ErrNotFound.Error(): {Argv: []string{"no-such-program"}},
		"cannot run ./missing":   {Argv: []string{"./missing"}},
		"not a folder":           {Argv: []string{"true"}, Dir: filepath.Join(t.TempDir(), "missing")},
	} {
		if _, err := Run(t.Context(), spec); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestSweepTakesOnlyAbandonedFolders(t *testing.T) {
	parent := t.TempDir()
	stale, busy, fresh := filepath.Join(parent, tempPrefix+"1"), filepath.Join(parent, tempPrefix+"2"), filepath.Join(parent, tempPrefix+"3")
	for _, dir := range []string{stale, busy, fresh} {
		write(t, dir+"/file", "", 0o600)
		if dir != fresh {
			must(t, os.Chtimes(dir, time.Time{}, time.Now().Add(-time.Hour)))
		}
	}
	lockTemp(busy)
	sweepTemps(parent)
	if exists(stale) || !exists(busy) || !exists(fresh) {
		t.Errorf("stale %v, busy %v, fresh %v", exists(stale), exists(busy), exists(fresh))
	}
}
