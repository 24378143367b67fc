package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"go.etcd.io/bbolt"
	"golang.org/x/sys/unix"

	. "magpie/e2e/rig"
)

// figures is the table of docs/internals/performance.md.
type figures struct{ strings.Builder }

func (f *figures) add(figure, value, goal, method string) {
	fmt.Fprintf(f, "| %s | %s | %s | %s |\n", figure, value, goal, method)
}

// BenchmarkFigures prints each figure beside its goal. It fails only if a message goes unanswered.
func BenchmarkFigures(b *testing.B) {
	var table figures
	load, _ := os.ReadFile("/proc/loadavg")
	b.Run("idle", table.idle)
	b.Run("reply", table.reply)
	b.Run("burst", func(b *testing.B) { table.burst(b, 200, "1.25 s") })
	b.Run("crowd", func(b *testing.B) { table.burst(b, 2000, "3 s") })
	b.Run("chats", func(b *testing.B) { table.tenfold(b, "chats", 10_000, fillChats, chatsMethod) })
	b.Run("messages", func(b *testing.B) { table.tenfold(b, "messages in a chat", 1000, fillMessages, messagesMethod) })
	b.Run("skills", func(b *testing.B) { table.tenfold(b, "skills", 100, fillSkills, skillsMethod) })
	fmt.Printf("\n| Figure | Value | Goal | Method |\n|---|---|---|---|\n%s\nLoad average at the start: %s\n", &table, strings.Fields(string(load))[0])
}

func (f *figures) idle(b *testing.B) {
	e := New(b, NewTelegram(b)).OnFile()
	f.add("Ready", ms(startTime(e)), "100 ms", "From exec to the first poll, median of 5")
	time.Sleep(3 * time.Second)
	f.add("Private memory, idle", fmt.Sprintf("%.1f MB", memoryMB(e.PID(), "RssAnon")), "10 MB", "`RssAnon`, 3 s after the start")
	f.add("Resident memory, idle", fmt.Sprintf("%.1f MB", memoryMB(e.PID(), "VmRSS")), "", "`VmRSS`, which adds the binary's own pages")
	f.add("A greeting's request", fmt.Sprint(len(e.Turn(Incoming{From: Owner, Text: "hi"}).Raw), " bytes"), "8000 bytes", "The body for an owner's \"hi\"")
}

func (f *figures) reply(b *testing.B) {
	e := New(b, NewTelegram(b)).OnFile().Start()
	wait, cpu := turnCost(e, func(turn int) int64 { return int64(5000 + turn) })
	commit := bareCommit(b, e.DataDir())
	f.add("A reply's overhead", fmt.Sprintf("%s, or %.1f commits", ms(wait), float64(wait)/float64(commit)), "15 commits",
		fmt.Sprintf("From a new chat's message to its answer, with a model that takes no time, median of %d. A bare bbolt commit in the same folder takes %s", timedTurns, ms(commit)))
	f.add("A turn's CPU time", ms(cpu), "", "The daemon's, user and system, in the same turns")
}

func (f *figures) burst(b *testing.B, chats int64, goal string) {
	const runs = 3
	var took, cpu []time.Duration
	var peak []float64
	for range runs {
		e, cue, answer := New(b, NewTelegram(b)).OnFile(), Word(), Word()
		if chats > 400 { // the default has no room for more at once
			e.Set("budget.shared_tokens_per_day", 0)
		}
		e.Start()
		e.Model.On(cue, func(Request) Reply { return Reply{Text: answer, Delay: time.Second} })
		began, before := time.Now(), cpuTime(e)
		for user := range chats {
			e.Deliver(Incoming{From: 6000 + user, Text: cue})
		}
		for user := range chats {
			e.AwaitText(DM(6000+user), answer)
		}
		took, cpu, peak = append(took, time.Since(began)), append(cpu, cpuTime(e)-before), append(peak, memoryMB(e.PID(), "VmHWM"))
		e.Kill()
	}
	f.add(fmt.Sprint(chats, " chats at once"), fmt.Sprintf("%.2f s", median(took).Seconds()), goal,
		fmt.Sprintf("New chats, each waiting 1 s for the model, until the last answer, median of %d. The daemon uses %.2f s of CPU time and at most %.0f MB resident",
			runs, median(cpu).Seconds(), median(peak)))
}

// tenfold measures a daemon at a size and at ten times that. fill returns who sends each turn's message.
func (f *figures) tenfold(b *testing.B, what string, size int, fill func(*testing.B, *Env, int) func(turn int) int64, method string) {
	var starts, turns []string
	for _, n := range []int{size, 10 * size} {
		e := New(b, NewTelegram(b)).OnFile().Set("budget.member_tokens_per_day", 1_000_000_000).Set("budget.shared_tokens_per_day", 1_000_000_000_000)
		sender := fill(b, e, n)
		starts = append(starts, ms(startTime(e)))
		_, cpu := turnCost(e, sender)
		turns = append(turns, ms(cpu))
		e.Kill()
	}
	sizes := fmt.Sprintf("%d and %d %s", size, 10*size, what)
	f.add("Ready, with "+sizes, strings.Join(starts, " and "), "flat", method)
	f.add("A turn's CPU time, with "+sizes, strings.Join(turns, " and "), "flat", "The same")
}

// startTime starts the daemon several times, and leaves it running.
func startTime(e *Env) time.Duration {
	var times []time.Duration
	for e.Start(); len(times) < 5; {
		e.Stop()
		time.Sleep(50 * time.Millisecond) // a poll that was on its way must not pass for the next daemon's
		began := time.Now()
		e.Start()
		times = append(times, time.Since(began))
	}
	return median(times)
}

const timedTurns = 100

// turnCost takes plain turns one by one. The first few build the lazy tables, and do not count.
func turnCost(e *Env, sender func(turn int) int64) (wait, cpu time.Duration) {
	const warmUp = 5
	var waits []time.Duration
	for turn := range warmUp + timedTurns {
		if turn == warmUp {
			waits, cpu = nil, cpuTime(e)
		}
		in, sent := Incoming{From: sender(turn), Text: "How is the garden?"}, time.Now()
		e.Turn(in)
		shown := e.Board().In(in.Room())
		waits = append(waits, shown[len(shown)-1].At.Sub(sent))
		time.Sleep(10 * time.Millisecond) // the delivery is recorded after the answer shows
	}
	return median(waits), (cpuTime(e) - cpu) / timedTurns
}

// bareCommit times a transaction that puts one small value.
func bareCommit(b *testing.B, dir string) time.Duration {
	db, err := bbolt.Open(filepath.Join(dir, "bare.db"), 0o600, nil)
	must(b, err)
	var times []time.Duration
	for range 200 {
		began := time.Now()
		must(b, db.Update(func(tx *bbolt.Tx) error {
			bucket, err := tx.CreateBucketIfNotExists([]byte("bare"))
			if err != nil {
				return err
			}
			return bucket.Put([]byte(Word()), make([]byte, 200))
		}))
		times = append(times, time.Since(began))
	}
	must(b, db.Close())
	return median(times)
}

// cpuTime reads the daemon's CPU clock, whose id is made as in clock_getcpuclockid(3).
func cpuTime(e *Env) time.Duration {
	var used unix.Timespec
	_ = unix.ClockGettime(int32(^e.PID()<<3|2), &used)
	return time.Duration(used.Nano())
}

// memoryMB reads a field of a process's status.
func memoryMB(pid int, field string) float64 {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	match := regexp.MustCompile(field + `:\s+(\d+)`).FindSubmatch(status)
	if match == nil {
		return 0
	}
	kb, _ := strconv.ParseFloat(string(match[1]), 64)
	return kb / 1024
}

func milliseconds(d time.Duration) float64 { return d.Seconds() * 1000 }

func ms(d time.Duration) string {
	if d >= 10*time.Millisecond {
		return fmt.Sprintf("%.0f ms", milliseconds(d))
	}
	return fmt.Sprintf("%.2g ms", milliseconds(d))
}
