package shell

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"magpie/agent/tools/tooltest"
	"magpie/internal/sandbox"
	"magpie/internal/share"
	"magpie/internal/workspace"
	"magpie/store"
	"magpie/store/bolt/bolttest"
)

const anew = "New interpreter"

func pythonRig(t *testing.T, config Config) *rig {
	t.Helper()
	r := newRig(t, config)
	if r.software().python == "" {
		t.Skip("Python is not installed")
	}
	return r
}

func code(text string) args { return args{"code": text} }

func TestPythonKeepsVariablesAndExplainsErrors(t *testing.T) {
	r := pythonRig(t, Config{Limits: sandbox.Limits{Output: 1 << 20}})
	ann := r.from("ann", "")
	plant(t, ann.Workspace.Dir(), "json.py", "raise SystemExit('shadowed')", "mine.py", "n = 7")
	r.expect(ann, "python", code("x = 20"), anew)
	for _, c := range []struct{ code, want string }{
		{"x += 1\nx * 2", "42\n"},
		{"None", "(no output)"},
		{"import os, sys\nprint('北京'); os.system('echo child'); print('end', file=sys.stderr, end='')", "北京\nchild\nend"},
		{"import mine; mine.n", "7\n"},
		{"import pickle\nclass A: n: int\npickle.loads(pickle.dumps(A())).__class__.__annotations__", "<class 'int'>"},
		{"print('before'); 1/0", "error: the code raised an exception\nbefore\n  File \"<call 7>\", line 1"},
		{"def (", "error: the code raised an exception\n  File \"<call 8>\", line 1\n    def (\n"},
		{"input()", "error: the code raised an exception"},
		{"sys.exit(0)", "(no output)"},
		{"sys.exit('bad')", "error: the code raised an exception"},
		{"if os.fork(): os.wait()", "(no output)"},
		{"print('a' * 700_000)", "aaa\n"},
		{"print('b' * 700_000)", "bbb\n"},
		{"len('" + strings.Repeat("c", 200_000) + "')", "200000"},
		{"x", "21\n"},
	} {
		tooltest.Lacks(t, r.expect(ann, "python", code(c.code), c.want), anew, "<string>")
	}
	if trace := r.expect(ann, "python", code("def f(n): g(n)\ndef g(n): f(n)\nf(1)"), "error:", "RecursionError"); len(trace) > 1000 {
		t.Errorf("the traceback has %d bytes", len(trace))
	}
}

func TestPythonSaysWhenItsVariablesAreGone(t *testing.T) {
	r := pythonRig(t, Config{Limits: sandbox.Limits{Output: 1 << 10}})
	ann := r.from("ann", "")
	restarted := func() { t.Helper(); r.expect(ann, "python", code("print('x' in dir()); x = 1"), anew, "False") }
	restarted()
	for _, c := range []struct{ code, timeout, want string }{
		{"import time; time.sleep(600)", "200ms", "error: timed out after 200ms"},
		{"import os; print('bye'); os._exit(3)", "", "error: exit status 3; the interpreter's variables are gone\nbye"},
		{"while True: print('y')", "", "error: ended for exceeding the output limit of 1 KB"},
	} {
		r.expect(ann, "python", args{"code": c.code, "timeout": c.timeout}, c.want, "variables are gone")
		restarted()
	}
	ctx, cancel := context.WithCancel(t.Context())
	ended := make(chan error)
	go func() {
		_, err := r.call(ctx, ann, "python", code("import time; open('up', 'w'); time.sleep(600)"))
		ended <- err
	}()
	tooltest.Await(t, "the code", func() bool { return exists(ann, "up") })
	r.expect(ann, "python", code("1"), "error: this chat's interpreter is busy")
	cancel()
	if err := <-ended; !errors.Is(err, context.Canceled) {
		t.Errorf("the call ended with %v", err)
	}
	restarted()
	r.shutDown()
	r.expect(ann, "python", code("1"), "error: the daemon is shutting down")
}

func TestInterpretersAreApartByRightsAndConversation(t *testing.T) {
	r := pythonRig(t, Config{OwnerNetwork: true})
	owner, ann, ben := r.from("owner", "g"), r.from("ann", "g"), r.from("ben", "g")
	plant(t, ann.Workspace.Dir(), "mine.py", "n = 7")
	r.expect(owner, "python", code("x = 'owner'"), anew, "neither .venv nor modules")
	r.expect(owner, "python", code("import mine"), "error:", "ModuleNotFoundError")
	r.expect(ann, "python", code("y = 'member'; x"), "error:", "NameError")
	r.expect(ben, "python", code("import mine; y"), "'member'")
	r.expect(owner, "python", code("x"), "'owner'")

	db := r.config.Store
	if err := db.Apply(t.Context(), store.Effects{Inbox: []store.Input{{Session: ann.Origin.Address.Session(), Kind: store.Message, Origin: ann.Origin}}}); err != nil {
		t.Fatal(err)
	}
	claimed, _, err := db.Claim(t.Context(), "", 1)
	if err != nil {
		t.Fatal(err)
	}
	if err := db.Commit(t.Context(), claimed[0].Lease, store.Step{Journal: []store.Entry{{Role: store.User, Text: "a conversation begins"}}}); err != nil {
		t.Fatal(err)
	}
	r.expect(ben, "python", code("y"), "error:", anew, "NameError")
}

func TestPythonUsesTheWorkspacesVenv(t *testing.T) {
	r := pythonRig(t, Config{OwnerNetwork: true})
	ann, where := r.from("ann", "g"), code("import sys; sys.prefix")
	tooltest.Lacks(t, r.expect(ann, "python", where), ".venv")
	r.expect(ann, "shell", args{"command": "python3 -m venv --without-pip .venv"})
	r.expect(ann, "python", where, anew, ".venv'")
	for _, name := range r.software().packages {
		r.expect(ann, "python", code("import importlib.util; bool(importlib.util.find_spec('"+strings.TrimPrefix(name, "python-")+"'))"), "True")
	}
	tooltest.Lacks(t, r.expect(r.from("owner", "g"), "python", where), ".venv'")
}

func TestChartsNeedNoDisplayAndShowChinese(t *testing.T) {
	r := pythonRig(t, Config{})
	if s := r.software(); s.font == "" || !slices.Contains(s.packages, "matplotlib") {
		t.Skip("matplotlib or a CJK font is not installed")
	}
	ann := r.from("ann", "")
	result := r.expect(ann, "python", code("import matplotlib.pyplot as plt\nplt.bar(['北京', 'とうきょう'], [3, -1])\nplt.savefig('a.png')\nplt.show()"))
	tooltest.Lacks(t, result, "Warning", "missing", "findfont")
	if !exists(ann, "a.png") {
		t.Error("there is no chart")
	}
	const styled = `import matplotlib.pyplot as plt
for style in ['default', 'classic', {'font.family': 'sans-serif', 'font.sans-serif': ['SimHei']}, {'font.family': 'SimHei'}]:
    plt.close(); plt.style.use(style); plt.plot([-1, 1]); plt.title('销量'); plt.xlabel('月份', fontproperties='SimSun'); plt.savefig('b.png')`
	r.expect(ann, "python", code(styled), "(no output)")
	plant(t, ann.Workspace.Dir(), "chart.py", styled)
	r.expect(ann, "shell", args{"command": "python3 chart.py"}, "(no output)")
}

func TestAGroupsSettingsDoNotReachAnInterpreterWithNetwork(t *testing.T) {
	r := pythonRig(t, Config{OwnerNetwork: true})
	if !slices.Contains(r.software().packages, "matplotlib") {
		t.Skip("matplotlib is not installed")
	}
	ann, probe := r.from("ann", "g"), code("import matplotlib, os; matplotlib.rcParams['lines.linewidth'], os.path.exists(os.path.expanduser('~/matplotlibrc')), os.path.exists('matplotlibrc')")
	plant(t, ann.Workspace.Dir(), "matplotlibrc", "lines.linewidth: 9")
	r.expect(ann, "python", probe, "(9.0, True, True)")
	r.expect(r.from("owner", "g"), "python", probe, "(1.5, False, True)")
}

func TestInterpretersAreCappedAndEndWhenIdle(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := New(Config{Store: bolttest.Open(t)})
		current := map[int]string{}
		acquire := func(conversation int) (*interpreter, error) {
			py, fresh, err := r.acquire(share.Who{}, interpreterKey{conversation: conversation}, "python3", current[conversation])
			if fresh {
				current[conversation] = py.id
				context.AfterFunc(py.life, func() { close(py.gone) })
			}
			return py, err
		}
		var all []*interpreter
		alive := func(want string) {
			t.Helper()
			synctest.Wait()
			var got []int
			for i, py := range all {
				if py.life.Err() == nil {
					got = append(got, i)
				}
			}
			if fmt.Sprint(got) != want {
				t.Errorf("alive: %v, want %s", got, want)
			}
		}
		for i := range maxInterpreters {
			py, _ := acquire(i)
			all = append(all, py)
		}
		for _, i := range []int{1, 0, 2} {
			r.release(all[i])
			time.Sleep(time.Minute)
		}
		py, _ := acquire(4)
		all = append(all, py)
		alive("[0 2 3 4]")
		time.Sleep(interpreterIdle - 2*time.Minute)
		alive("[2 3 4]")
		_, _ = acquire(2)
		time.Sleep(time.Hour)
		alive("[2 3 4]")
		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		r.run(ctx)
		alive("[]")
	})
}

func TestAnswersAreTheSameHoweverOutputIsSplit(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 2000 {
		const limit = 30
		var killed error
		out := transcript{limit: limit, kill: func(why error) { killed = why }, answers: make(chan answer, 1)}
		out.expect("MARK")
		printed := strings.Repeat("MAR", 20)[:random.IntN(limit+10)]
		for stream := printed + "MARK-late"; stream != ""; {
			n := 1 + random.IntN(min(len(stream), 8))
			_, _ = out.Write([]byte(stream[:n]))
			stream = stream[n:]
		}
		if len(printed) > limit {
			if killed == nil || len(out.answers) > 0 || string(out.rest()) != printed[:limit] {
				t.Fatalf("%q is over the limit, and left %q, %v", printed, out.rest(), killed)
			}
		} else if len(out.answers) == 0 {
			t.Fatalf("%q has no answer: %v", printed, killed)
		} else if got := <-out.answers; string(got.output) != printed || !got.raised || string(out.rest()) != "late" {
			t.Fatalf("%q gave %+v and left %q", printed, got, out.rest())
		}
	}
}

func TestPythonOnAnotherDaemonLeavesNoOldVariables(t *testing.T) {
	here := pythonRig(t, Config{})
	there, ann := *here, here.from("ann", "")
	there.boot(here.config)
	here.expect(ann, "python", code("x = 1"), anew)
	there.expect(ann, "python", code("x = 2"), anew)
	here.expect(ann, "python", code("print('x' in dir()); x = 3"), anew, "False")
	if err := there.forget(t.Context(), ann.Origin.Scope()); err != nil {
		t.Fatal(err)
	}
	here.expect(ann, "python", code("'x' in dir()"), anew, "False")
}

func TestAMemberWithTheirShareReplacesTheirOwnInterpreter(t *testing.T) {
	r := New(Config{})
	for i, person := range []string{"owner", "ann", "ann", "ben"} {
		r.interpreters[interpreterKey{conversation: i}] = &interpreter{person: person, used: time.Unix(int64(i), 0)}
	}
	for person, want := range map[string]string{"ann": "ann", "ben": "owner"} {
		if got := r.longestIdle(person).person; got != want {
			t.Errorf("%s ends an interpreter of %s", person, got)
		}
	}
}

func TestPythonWritesAgainOnceItHasMadeRoom(t *testing.T) {
	r := pythonRig(t, Config{Limits: sandbox.Limits{Disk: 1 << 20}})
	ann := r.from("ann", "")
	ann.Workspace.SetLimit(1 << 20)
	plant(t, ann.Workspace.Dir(), "big", strings.Repeat("x", 2<<20))
	r.expect(ann, "python", args{"code": "import os; os.remove('big')"}, "over its limit")
	r.expect(ann, "python", args{"code": "open('a', 'w').write('x' * 100000)"}, "100000")
}

func TestAGroupsInterpreterEndsWithTheRightsOfAnyoneWhoUsedIt(t *testing.T) {
	var revoked atomic.Bool
	r := pythonRig(t, Config{Allowed: func(_ context.Context, o store.Origin) (store.Origin, bool, error) {
		return o, o.Name != "ben" || !revoked.Load(), nil
	}})
	r.expect(r.from("ann", "team"), "python", code("x = 7"))
	r.expect(r.from("ben", "team"), "python", code("x"), "7")
	var gone chan struct{}
	r.mu.Lock()
	for _, py := range r.interpreters {
		gone = py.gone
	}
	r.mu.Unlock()
	revoked.Store(true)
	select {
	case <-gone:
	case <-time.After(time.Minute):
		t.Error("it is still running")
	}
}

func TestAnInterpreterDoesNotKeepAFolderThatIsNoLongerGranted(t *testing.T) {
	r, folder := pythonRig(t, Config{}), t.TempDir()
	granted, write := r.from("ann", ""), code("open('"+folder+"/a', 'w').write('x')")
	if err := granted.Workspace.Grant(workspace.Folder{Name: "site", Path: folder, Writable: true}); err != nil {
		t.Fatal(err)
	}
	r.expect(granted, "python", write, "1")
	r.expect(r.from("ann", ""), "python", write, "error:", "PermissionError")
}
