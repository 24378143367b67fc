package components

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"magpie/agent/tools/tooltest"
	"magpie/internal/workspace"
	"magpie/store"
)

func watching(fields string) string {
	return "description: Watches\nwatch: {run: [sh, main.sh], " + fields + "}\n"
}

// count leaves the number of this run in $n.
const count = `echo >> "$STATE_DIR/n"; n=$(wc -l < "$STATE_DIR/n"); `

// state is the path of a file in the state of a component's first subscription.
func (r *rig) state(name, file string) string {
	c, err := r.load(r.t.Context(), name)
	r.must(err)
	return r.home(c, "subscriptions", c.Subscriptions[0].ID, file)
}

func (r *rig) runs(name string) int {
	data, _ := os.ReadFile(r.state(name, "n"))
	return len(data)
}

func TestSubscriptionsKeepTheirOwnParametersStateAndEvents(t *testing.T) {
	r := newRig(t)
	manifest := watching("every: 10ms, parameters: {type: object, properties: {symbol: {type: string}, percent: {type: number, default: 5}}, required: [symbol]}")
	r.trusted(ann, "price", manifest, count+`if [ $n = 2 ]; then cat; fi`, "parameters", args{"symbol": "ABC"})
	subscribe := func(parameters args) string {
		return r.use(ben, toolName, args{"action": "subscribe", "name": "price", "parameters": parameters})
	}
	tooltest.Has(t, subscribe(nil), "error: the argument symbol is missing")
	tooltest.Has(t, subscribe(args{"symbol": "X", "percent": "much"}), "error: the argument percent must be a number")
	tooltest.Has(t, subscribe(args{"symbl": "X"}), "error: there is no argument symbl")
	if first, again := subscribe(args{"symbol": "XYZ", "percent": 1}), subscribe(args{"percent": "1", "symbol": "XYZ"}); first != again {
		t.Errorf("the same subscription twice: %q, then %q", first, again)
	}
	r.start("")
	tooltest.Lacks(t, r.hear(ann, `{"percent":5,"symbol":"ABC"}`), "XYZ")
	tooltest.Lacks(t, r.hear(ben, `{"percent":1,"symbol":"XYZ"}`), "ABC")
	tooltest.Lacks(t, r.use(ben, toolName, args{"action": "list"}), "ABC")
	notes, err := r.Store.Inbox(t.Context(), ann.Address.Session())
	if err != nil || len(notes) != 1 || notes[0].Kind != store.Note {
		t.Errorf("the chat's inbox is %+v, %v", notes, err)
	}

	state := r.state("price", "")
	tooltest.Has(t, r.slash(ann, "components unsubscribe price"), "Unsubscribed")
	tooltest.Has(t, r.slash(ann, "components unsubscribe price"), "no such subscription")
	tooltest.Await(t, "the state to go", func() bool { _, err := os.Stat(state); return err != nil })
	tooltest.Has(t, r.slash(ben, "components"), "XYZ")
}

func TestEventsWaitBehindARunningTurnAndSurviveARestart(t *testing.T) {
	r := newRig(t)
	r.trusted(ann, "feed", watching("mode: do, prompt: Explain."), count+`
		if [ $n = 1 ]; then echo first; until [ -e "$STATE_DIR/go" ]; do sleep 0.02; done; seq 100; fi; sleep 600`)
	stop := r.start("")
	claim := func() (held store.Session, task store.Input) {
		tooltest.Await(t, "a task", func() bool {
			claimed, _, err := r.Store.Claim(t.Context(), "chat", 1)
			if r.must(err); len(claimed) == 1 {
				held = claimed[0]
			}
			return len(claimed) == 1
		})
		inbox, err := r.Store.Inbox(t.Context(), held.Session)
		if err != nil || len(inbox) != 1 {
			t.Fatalf("the inbox is %+v, %v", inbox, err)
		}
		return held, inbox[0]
	}
	held, task := claim()
	if task.Text != "first" || task.Kind != store.Instruction || task.Run.Kind != "watcher.do" || task.Origin.Address != ann.Address || task.Origin.Message != "" {
		t.Errorf("the task is %+v", task)
	}
	tooltest.Has(t, task.Run.Context, "Explain.")
	r.must(os.WriteFile(r.state("feed", "go"), nil, 0o600))
	tooltest.Await(t, "the events to be stored", func() bool {
		stored, err := progresses.List(t.Context(), r.Store, "")
		return err == nil && len(stored[0].Waiting) == 100
	})
	stop()
	r.start("")
	r.must(r.Store.Commit(t.Context(), held.Lease, store.Step{Consume: []uint64{task.Seq}, Discard: true}))
	if _, task = claim(); len(strings.Fields(task.Text)) != 100 {
		t.Errorf("the second task is %q", task.Text)
	}
	tooltest.Await(t, "the state to be found again", func() bool { return r.runs("feed") == 2 })
}

func TestAnEventIsAcknowledgedOnceItIsStored(t *testing.T) {
	r := newRig(t)
	r.trusted(ann, "feed", watching("acknowledge: true"), `read parameters
		printf 'one\n\ntwo\n'; read first; read second; echo "$first $second" > "$STATE_DIR/draft"; mv "$STATE_DIR/draft" "$STATE_DIR/noted"; sleep 600`)
	stop := r.start("")
	var noted []byte
	tooltest.Await(t, "the acknowledgements", func() bool { noted, _ = os.ReadFile(r.state("feed", "noted")); return len(noted) > 0 })
	stop()
	stored, err := progresses.List(t.Context(), r.Store, "")
	r.must(err)
	tooltest.Has(t, string(noted), "stored stored\n")
	tooltest.Has(t, strings.Join(stored[0].Waiting, "\n")+r.read(ann), "one\ntwo")
}

func TestAFailingWatcherRestartsAndIsReportedOnce(t *testing.T) {
	for name, fields := range map[string]string{"kept running": "", "repeated": "every: 10ms"} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.trusted(ann, "bad", watching(fields)+"secrets: [API_KEY]", count+`printf half; echo "no luck with $API_KEY" >&2; exit 1`)
			stop := r.start("")
			said := r.hear(ann, "keeps failing")
			tooltest.Has(t, said, "status 1\nno luck with [redacted]")
			stop()
			r.start("")
			before := r.runs("bad")
			tooltest.Await(t, "more failures", func() bool { return r.runs("bad") > before+reportAfter })
			tooltest.Lacks(t, r.read(ann), "keeps failing", "half")
		})
	}
}

func TestAWatcherStopsWithItsRightsOrItsTrust(t *testing.T) {
	r := newRig(t)
	r.trusted(ann, "clock", watching(""), count+`echo "run $n as $$."; sleep 600`)
	r.start("chat")
	for i, c := range []struct{ end, resume func() }{
		{func() { r.revoked.Store(ann.Person, true) }, r.revoked.Clear},
		{func() { r.write("clock/more", "") }, func() { r.must(os.Remove(filepath.Join(r.Dir, "clock", "more"))) }},
		{func() { r.slash(ann, "components disable clock") }, func() {}},
	} {
		_, pid, _ := strings.Cut(r.hear(ann, fmt.Sprintf("run %d as", i+1)), " as ")
		pid, _, _ = strings.Cut(pid, ".")
		c.end()
		tooltest.Await(t, "the program to end", func() bool { _, err := os.Stat("/proc/" + pid); return err != nil })
		c.resume()
	}
}

func TestADroppedFolderIsShownAndReportsWhereItIsTrusted(t *testing.T) {
	r := newRig(t)
	r.start("")
	r.drop("news", map[string]string{manifestFile: watching("every: 24h"), "main.sh": "printf 'no line break'"})
	r.hear(owner, "/trust news")
	tooltest.Has(t, r.create(ann, "news", shouter, ""), "someone else's")
	tooltest.Has(t, r.slash(ann, "components try news"), "waiting for an owner's /trust")
	tooltest.Has(t, r.slash(owner, "trust news"), "is trusted, for")
	r.hear(owner, "no line break")

	tooltest.Has(t, r.use(ann, toolName, args{"action": "try", "name": "news"}), "printed:\nno line break")
	tooltest.Has(t, r.slash(ben, "components try news"), "Trying")
	r.hear(ben, "printed:\nno line break")
	if c, _ := r.load(t.Context(), "news"); len(c.Subscriptions) != 1 {
		t.Errorf("trials left %+v", c.Subscriptions)
	}
	r.write("news/more", "")
	r.hear(owner, "┌ more")
	r.must(os.RemoveAll(filepath.Join(r.Dir, "news")))
	tooltest.Has(t, r.slash(owner, "components"), "its folder is gone")
}

func TestOnlyTheChannelsWatchersRun(t *testing.T) {
	r := newRig(t)
	r.trusted(ann, "clock", watching("every: 10ms"), count+"echo tick $n.")
	elsewhere := person("terminal:me")
	tooltest.Has(t, r.slash(elsewhere, "components subscribe clock"), "gets the events")
	r.start("terminal")
	r.hear(elsewhere, "tick 3.")
	if n := r.runs("clock"); n != 0 {
		t.Errorf("another channel's watcher ran %d times", n)
	}
}

func TestTheStateOfAKilledTrialIsSwept(t *testing.T) {
	r := newRig(t)
	r.trusted(ann, "clock", watching("every: 24h"), "")
	c, err := r.load(t.Context(), "clock")
	r.must(err)
	r.must(os.MkdirAll(r.home(c, "trials", "killed"), 0o700))
	r.must(os.MkdirAll(r.home(c, "trials", "running"), 0o700))
	r.must(os.Chtimes(r.home(c, "trials", "killed"), time.Time{}, time.Now().Add(-25*time.Hour)))
	r.must(r.sweep(t.Context()))
	if left := names(r.home(c, "trials")); len(left) != 1 || left[0] != "running" {
		t.Errorf("the trials are %q", left)
	}
}

func TestAllOfAChatsStateCountsAgainstItsWorkspace(t *testing.T) {
	r := newRig(t)
	r.Limits.Disk = 1 << 20
	space, err := r.folders.Open(string(ann.Scope()))
	r.must(err)
	defer space.Close()
	space.SetLimit(r.Limits.Disk)
	write := func(name string) error { return space.Write(name, strings.NewReader(strings.Repeat("x", 400<<10))) }
	const script = `head -c 400K /dev/zero >$STATE_DIR/big; echo filled`
	r.trusted(ann, "one", "description: Fills\ntools: [{name: fill, description: Fills, run: [sh, main.sh]}]", script)
	r.trusted(ann, "two", watching("every: 1h"), script)
	r.must(write("a"))
	tooltest.Has(t, r.use(ann, "fill", args{}), "filled")
	try := args{"action": "try", "name": "two"}
	tooltest.Has(t, r.use(ann, toolName, try), "the disk limit")
	tooltest.Has(t, r.use(ben, toolName, try), "printed:\nfilled")
	if err := write("b"); !errors.Is(err, workspace.ErrFull) {
		t.Errorf("a file beside the state: %v", err)
	}
}

func TestAWatcherThatCanLoseEventsIsPointedOut(t *testing.T) {
	r := newRig(t)
	for line, want := range map[string]bool{"mode: say": true, "acknowledge: true": false, "every: 1h": false} {
		told := r.create(owner, "feed", watching(line), "sleep 1")
		shown := strings.Join(r.permissions("", component{}, r.currentVersion("feed")), "\n")
		if strings.Contains(told, "lose an event") != want || strings.Contains(shown, "lose an event") != want {
			t.Errorf("with %q the model is told %q, and the owner %q", line, told, shown)
		}
	}
}
