package e2e

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	. "magpie/e2e/rig"
)

var crashAll = flag.Bool("crash-all", false, "TestCrashSweep tries every point on every platform, and not a sample on Telegram")

// TestCrashSweep holds one conversation again and again, with one crash at a later point each time.
// Odd points lie before a commit or a send, and even ones after it.
func TestCrashSweep(t *testing.T) {
	t.Parallel()
	binary := Tagged(t, "crashtest")
	if !*crashAll {
		random := rand.New(rand.NewPCG(*crashSeed, 0))
		for _, at := range []crashAt{{commit: 1 + 2*random.IntN(30)}, {commit: 2 + 2*random.IntN(30)}, {send: 1 + 2*random.IntN(8)}, {send: 2 + 2*random.IntN(8)}} {
			t.Run(fmt.Sprintf("%+v", at), func(t *testing.T) {
				t.Parallel()
				if !crashOnce(t, NewTelegram(t), binary, at).crashed {
					t.Error("the conversation ended before its crash")
				}
			})
		}
		return
	}
	for name, platform := range map[string]func(testing.TB) Platform{"telegram": NewTelegram, "discord": NewDiscord, "qq": NewQQ} {
		for kind, point := range map[string]func(int) crashAt{"commit": func(n int) crashAt { return crashAt{commit: n} }, "send": func(n int) crashAt { return crashAt{send: n} }} {
			t.Run(name+"/"+kind, func(t *testing.T) {
				sweep(t, func(t *testing.T, n int) *crashRun { return crashOnce(t, platform(t), binary, point(n)) })
			})
		}
	}
}

// sweep tries point after point, several at a time, until a run ends without reaching its own.
func sweep(t *testing.T, run func(*testing.T, int) *crashRun) {
	const maxPoints = 500 // ends a sweep whose runs all fail, or are left out by -run
	var (
		next, crashes, repeats, unknown atomic.Int64
		over                            atomic.Bool
		wg                              sync.WaitGroup
	)
	for range 8 {
		wg.Go(func() {
			for n := int(next.Add(1)); !over.Load() && n <= maxPoints; n = int(next.Add(1)) {
				t.Run(fmt.Sprint(n), func(t *testing.T) {
					r := run(t, n)
					if !r.crashed {
						over.Store(true)
						return
					}
					crashes.Add(1)
					repeats.Add(r.repeats)
					unknown.Add(r.unknown)
				})
			}
		})
	}
	wg.Wait()
	t.Logf("%d crashes: %d parts repeated, %d calls of unknown outcome", crashes.Load(), repeats.Load(), unknown.Load())
}

// crashAt is a point among those around commits, or among those around sends.
type crashAt struct{ commit, send int }

// crashRun is one conversation in the owner's private chat.
type crashRun struct {
	*Env
	t       *testing.T
	crashed bool
	cues    []string

	repeats, unknown int64
}

// until waits for the chat to show a text, or for the channel to be up if that is empty. It starts a crashed daemon again.
func (r *crashRun) until(text string) {
	r.t.Helper()
	if !Eventually(Patience, func() bool {
		if !r.Alive() {
			if r.crashed || r.Wait() != -1 {
				r.t.Fatal("the daemon ended by itself")
			}
			r.crashed = true
			r.Start()
		}
		if text == "" {
			return strings.Contains(r.Log(), `"channel is up" channel=`+r.Name())
		}
		return slices.ContainsFunc(r.Board().In(DM(Owner)), func(s Sent) bool { return !s.Unfinished && strings.Contains(s.Text, text) })
	}) {
		r.t.Fatalf("%q never appeared in: %s", text, r.Board().Text(DM(Owner)))
	}
}

// ask sends a message, and returns what waits for its answer and gives the turn's last request.
func (r *crashRun) ask(file *File, script func(answer string) Script) func() Request {
	answer := Word()
	cue := r.Send(Incoming{From: Owner, File: file}, script(answer))
	r.cues = append(r.cues, cue)
	return func() Request {
		r.t.Helper()
		r.until(answer)
		return r.last(cue)
	}
}

func (r *crashRun) last(cue string) Request {
	requests := r.Model.Requests(cue)
	return requests[len(requests)-1]
}

func calling(calls ...Call) func(string) Script {
	return func(answer string) Script { return Then(answer, calls...) }
}

// ranOnce checks an unsafe call that adds a line to a file. It may have been left out only if the model was told so.
func (r *crashRun) ranOnce(path, result string) {
	r.t.Helper()
	ledger, _ := os.ReadFile(path)
	unknown := strings.Contains(result, outcomeUnknown)
	if unknown {
		r.unknown++
	}
	if n := strings.Count(string(ledger), "\n"); n > 1 || n == 0 && !unknown {
		r.t.Errorf("the call that writes %s ran %d times, and gave %q", filepath.Base(path), n, result)
	}
}

func crashOnce(t *testing.T, platform Platform, binary string, at crashAt) *crashRun {
	r := &crashRun{Env: New(t, platform).Set("scheduler.min_interval", "1s"), t: t}
	cmd := r.Command("run")
	cmd.Path, cmd.Env = binary, append(cmd.Env, fmt.Sprint("MAGPIE_CRASH_AT=", at.commit))
	r.Spawn(cmd)
	sends, pid := 0, r.PID()
	r.Board().Intercept(func() bool {
		sends++
		return sends == at.send && syscall.Kill(pid, syscall.SIGKILL) == nil
	})
	r.until("") // a gateway replays nothing from before its first session was stored

	content, reminder, task, finding, event := Word(), Word(), Word(), Word(), Word()
	numbers := regexp.MustCompile(event + `-(\d+)`)
	r.Model.On(task, Then(finding, shell("echo >> child.ledger")))
	r.Model.On(event, func(request Request) Reply {
		return Reply{Text: "Seen: " + numbers.ReplaceAllString(strings.Join(numbers.FindAllString(request.Prompt(), -1), " "), "tick$1.")}
	})

	filed := r.ask(&File{Name: "notes.txt", Data: []byte(content)}, calling(
		Tool("read_file", "path", "downloads/notes.txt"), shell("echo >> ledger"), Tool("send_file", "path", "downloads/notes.txt")))().Results()
	Has(t, "the file", filed[0], content)

	hostLedger := filepath.Join(r.Dir, "host.ledger")
	approving := r.ask(nil, func(answer string) Script {
		onHost := Tool("shell", "command", "echo >> "+hostLedger, "host", true)
		return func(Request) Reply {
			// A crash before the question is stored leaves the call's outcome unknown. Nobody was asked, so it is made again.
			if !strings.Contains(r.Board().Text(DM(Owner)), "/approve") {
				return Reply{Calls: []Call{onHost}}
			}
			return Reply{Text: answer}
		}
	})
	r.until("/approve")
	r.Deliver(Incoming{From: Owner, Text: "/approve"})
	approved := approving().Results()

	Worked(t, r.ask(nil, calling(Tool("schedule", "action", "create", "mode", "say", "in", "2s", "text", reminder)))().Results()[0])
	Has(t, "the subagent's report", r.ask(nil, calling(Tool("delegate", "tasks", []string{task})))().Results()[0], finding)

	watcher := component("ticker", "description: Ticks\nwatch: {run: [sh, main.sh], every: 1s, mode: do, prompt: Explain.}\n",
		`echo >> "$STATE_DIR/n"; echo `+event+`-$(wc -l < "$STATE_DIR/n")`)
	r.ask(nil, func(answer string) Script { return insisting(answer, watcher) })()
	r.Deliver(Incoming{From: Owner, Text: "/trust ticker"})
	r.until("tick2.")
	r.Deliver(Incoming{From: Owner, Text: "/components disable ticker"})
	r.until(alarm + reminder)
	history := r.ask(nil, calling())().Text()
	flush := Word()
	r.Deliver(Incoming{From: Owner, Text: "/" + flush})
	r.until(flush)
	r.crashed = r.Stop() == -1 || r.crashed

	for _, cue := range r.cues {
		if n := strings.Count(history, cue); n != 1 {
			t.Errorf("the history holds a message %d times", n)
		}
	}
	home := filepath.Join(r.DataDir(), "workspaces", strings.Replace(r.Person(Owner), ":", "/", 1))
	r.ranOnce(filepath.Join(home, "ledger"), filed[1])
	r.ranOnce(filepath.Join(home, "child.ledger"), r.last(task).Results()[0])
	r.ranOnce(hostLedger, approved[len(approved)-1])
	r.checkChat(at, content, alarm+reminder)
	return r
}

// insisting makes a call again while its outcome is unknown, as a model does that has checked.
func insisting(answer string, call Call) Script {
	return func(r Request) Reply {
		if results := r.Results(); len(results) == 0 || strings.Contains(results[len(results)-1], outcomeUnknown) {
			return Reply{Calls: []Call{call}}
		}
		return Reply{Text: answer}
	}
}

// checkChat allows one repeat: on Telegram, of the part whose send the crash cut off from its record.
func (r *crashRun) checkChat(at crashAt, content, reminder string) {
	shown := r.Board().In(DM(Owner))
	distinct := slices.CompactFunc(slices.Clone(shown), func(a, b Sent) bool { return a.Text == b.Text && len(a.Files) == len(b.Files) })
	if r.repeats = int64(len(shown) - len(distinct)); r.repeats > 1 || r.repeats == 1 && (r.Name() != "telegram" || at.send%2 == 1 || !r.crashed) {
		r.t.Errorf("%d parts are repeated in: %s", r.repeats, r.Board().Text(DM(Owner)))
	}
	var text, files string
	for i, sent := range distinct {
		if slices.ContainsFunc(distinct[:i], func(earlier Sent) bool { return earlier.Text == sent.Text }) {
			r.t.Errorf("%q is shown again later", sent.Text)
		}
		text += sent.Text + "\n"
		for _, file := range sent.Files {
			files += string(file.Data)
		}
	}
	if files != content {
		r.t.Errorf("the files that came back hold %q, want %q", files, content)
	}
	if strings.Count(text, reminder) != 1 {
		r.t.Errorf("the reminder is not shown once in: %s", text)
	}
	// The watcher counts an event in its own state before it prints it, so a lost one leaves a gap.
	for i, tick := range regexp.MustCompile(`tick\d+\.`).FindAllString(text, -1) {
		if tick != fmt.Sprintf("tick%d.", i+1) {
			r.t.Fatalf("the watcher's event number %d is %q in: %s", i+1, tick, text)
		}
	}
}
