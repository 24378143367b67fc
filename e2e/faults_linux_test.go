package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	. "magpie/e2e/rig"
)

const diskAdvice = "see that data_dir's disk has room, and that this user can write"

func TestFaultFullDiskLosesNothingAndEndsByItself(t *testing.T) {
	e := OnTelegram(t).OnFile().Start()
	var limit unix.Rlimit
	setLimit := func(to unix.Rlimit) {
		if err := unix.Prlimit(e.PID(), unix.RLIMIT_FSIZE, &to, nil); err != nil {
			t.Fatal(err)
		}
	}
	if err := unix.Prlimit(e.PID(), unix.RLIMIT_FSIZE, nil, &limit); err != nil {
		t.Fatal(err)
	}
	gate, running, later := make(chan struct{}), Word(), Word()
	cue := e.Send(Incoming{From: Ann}, func(Request) Reply { return Reply{Text: running, Gate: gate} })
	e.AwaitRequest(cue, 0)

	setLimit(unix.Rlimit{Cur: 8192, Max: limit.Max}) // the log fits below that, and none of the store's data does
	close(gate)
	e.AwaitLog("the store refused a write")
	e.Send(Incoming{From: Ben}, Say(later))
	e.AwaitLog("channel is down")
	Has(t, "the log", e.Log(), "magpie.db", diskAdvice)

	setLimit(limit)
	e.AwaitText(DM(Ann), running)
	e.AwaitText(DM(Ben), later)
	e.Flush(Ann)
	e.Flush(Ben)
	e.Once(DM(Ann), running)
	e.Once(DM(Ben), later)
	if n := len(e.Model.Requests(cue)); n != 1 {
		t.Errorf("the answer was paid for %d times", n)
	}
}

func TestFaultDamagedPageIsNamedByEveryCommandAndItsAdviceWorks(t *testing.T) {
	e := OnTelegram(t).OnFile().Start()
	answer, archive, file := leaveATurn(e), filepath.Join(e.Dir, "backup.tar.gz"), filepath.Join(e.DataDir(), "magpie.db")
	e.Run("backup", archive)
	snapshots := filepath.Join(e.DataDir(), "store.snapshots")
	e.Pipe("", exec.Command("sh", "-c", `mkdir -p "$0" && cp "$1" "$0/2020-01-01.db" && echo > "$0/2020-01-02.db"`, snapshots, file))
	data, err := os.ReadFile(file)
	if err != nil {
		t.Fatal(err)
	}
	clear(data[2*os.Getpagesize():])
	if err := os.WriteFile(file, data, 0o600); err != nil {
		t.Fatal(err)
	}
	for _, args := range [][]string{{"backup", archive}, {"store", "compact"}, {"doctor"}} {
		output, _ := e.Command(args...).CombinedOutput()
		Has(t, args[0]+"'s output", string(output), "damaged", "magpie store rollback")
	}
	Has(t, "the report", e.Run("store", "rollback"), "2020-01-01.db", "before-restore-")
	e.Start().AwaitText(DM(Ann), answer)
}

// refusesToStart runs the daemon to its end, which must be a plain error.
func refusesToStart(t *testing.T, e *Env, cmd *exec.Cmd, words ...string) {
	t.Helper()
	before := e.Log()
	if e.Spawn(cmd); e.Wait() != 1 {
		t.Errorf("exit status = %d, want 1", e.Wait())
	}
	Has(t, "its message", strings.TrimPrefix(e.Log(), before), words...)
}

// leaveATurn stops the daemon during a turn, and returns the answer that the next one owes Ann.
func leaveATurn(e *Env) string {
	gate, answer := make(chan struct{}), Word()
	e.AwaitRequest(e.Send(Incoming{From: Ann}, func(Request) Reply { return Reply{Text: answer, Gate: gate} }), 0)
	e.Stop()
	close(gate)
	return answer
}

func TestFaultReadOnlyFolderIsNamedAndKeepsItsWork(t *testing.T) {
	e := OnTelegram(t).OnFile().Start()
	answer, cmd := leaveATurn(e), e.Command("run")
	if os.Getuid() == 0 { // in a user namespace of its own, root is bound by a file's mode
		unshare := exec.Command("unshare", "--user", "true")
		if err := unshare.Run(); err != nil {
			t.Skip("root can write anywhere, and cannot give that up here: ", err)
		}
		cmd.Path, cmd.Args = unshare.Path, append([]string{"unshare", "--user"}, cmd.Args...)
	}
	chmod := func(mode string) { e.Pipe("", exec.Command("chmod", "-R", mode, e.DataDir())) }
	chmod("u-w")
	refusesToStart(t, e, cmd, e.DataDir(), "permission denied", diskAdvice)
	chmod("u+w")
	e.Start().AwaitText(DM(Ann), answer)
}

func TestFaultTruncatedStoreIsRefusedAndItsAdviceWorks(t *testing.T) {
	e := OnTelegram(t).OnFile().Start()
	answer, archive, file := leaveATurn(e), filepath.Join(e.Dir, "backup.tar.gz"), filepath.Join(e.DataDir(), "magpie.db")
	e.Run("backup", archive)
	for _, size := range []int64{0, 100, 3 * 4096} {
		if err := os.Truncate(file, size); err != nil {
			t.Fatal(err)
		}
		refusesToStart(t, e, e.Command("run"), file, "damaged", "magpie restore --force FILE")
		if info, err := os.Stat(file); err != nil || info.Size() != size {
			t.Errorf("the file of %d bytes was changed: %v", size, err)
		}
		e.Run("restore", "--force", archive)
	}
	e.Start().AwaitText(DM(Ann), answer)
}

func TestFaultHungModelIsExplainedAndHoldsUpNobody(t *testing.T) {
	e := OnTelegram(t)
	e.MainModel()["silence_timeout"] = "2s"
	cue := e.Start().Send(Incoming{From: Ann}, Stall)
	e.AwaitRequest(cue, 0)
	e.Turn(Incoming{From: Ben})
	e.AwaitText(DM(Ann), "timed out")
	Has(t, "the log", e.Log(), "silent")
	Has(t, "her next turn", e.Turn(Incoming{From: Ann}).Text(), cue)
}

func TestFaultNoLandlockIsNamedAtTheStartAndNothingRunsUnconfined(t *testing.T) {
	e := OnTelegram(t)
	launchWithoutLandlock(t, e)
	e.AwaitLog("there is no sandbox")
	Has(t, "the log", e.Log(), "no Landlock", "use Linux 5.13")
	result := e.Use(Owner, shell("echo $((6*7))"))
	Refused(t, "a command", result)
	if !strings.Contains(result, "no Landlock") || strings.Contains(result, "42") {
		t.Errorf("the command gave %q", result)
	}
}

// launchWithoutLandlock starts the daemon from a thread that sees a kernel without it. That thread
// must never end: every daemon that an earlier scenario started from it would be killed with it.
func launchWithoutLandlock(t *testing.T, e *Env) {
	refused := make(chan error, 1)
	go func() {
		runtime.LockOSThread()
		var err error
		defer func() { // also if Launch fails the scenario
			refused <- err
			select {}
		}()
		if err = hideLandlock(); err == nil {
			e.Launch()
		}
	}()
	if err := <-refused; err != nil {
		t.Skip("seccomp filters are refused here: ", err)
	}
}

// hideLandlock holds for the calling thread, and for the programs that it starts.
func hideLandlock() error {
	filter := []unix.SockFilter{
		{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS}, // the call's number
		{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: unix.SYS_LANDLOCK_CREATE_RULESET, Jf: 1},
		{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ERRNO | uint32(unix.ENOSYS)},
		{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ALLOW},
	}
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return err
	}
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	if _, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, 0, uintptr(unsafe.Pointer(&program))); errno != 0 {
		return errno
	}
	return nil
}
