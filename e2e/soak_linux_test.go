package e2e

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"testing"
	"time"

	. "magpie/e2e/rig"
)

var soakFor = flag.Duration("soak", 0, "run TestSoak for this long, such as 30m")

// gauge is something that a leak would make grow.
type gauge struct {
	name    string
	slack   float64 // by how much it may differ without a leak
	read    func() float64
	samples []float64
}

// TestSoak compares the second fifth of a long run, when every lazy table is built, with the last fifth.
func TestSoak(t *testing.T) {
	if *soakFor == 0 {
		t.Skip("give its length, as in -soak 30m")
	}
	e := New(t, NewTelegram(t))
	discord, qq := e.Beside("discord", NewDiscord(t)), e.Beside("qq", NewQQ(t))
	operator := withConsole(t, e)
	e.Set("budget.member_tokens_per_day", 1_000_000_000).Set("budget.shared_tokens_per_day", 1_000_000_000_000).Start()
	gauges := []*gauge{
		{name: "private memory, MB", slack: 2, read: func() float64 { return memoryMB(e.PID(), "RssAnon") }},
		{name: "goroutines", slack: 4, read: func() float64 {
			_, metrics := operator.try("GET", "/metrics", "")
			n, _ := strconv.ParseFloat(operator.find(`\ngo_goroutines (\d+)`, metrics), 64)
			return n
		}},
		{name: "descriptors", slack: 2, read: func() float64 {
			open, _ := os.ReadDir(fmt.Sprintf("/proc/%d/fd", e.PID()))
			return float64(len(open))
		}},
		{name: "child processes", read: func() float64 { return float64(children(e.PID())) }},
	}
	for _, gateway := range []*Env{discord, qq} {
		e.Await("a gateway", func() bool { return gateway.Connections() > 0 })
	}

	rounds := 0
	for end := time.Now().Add(*soakFor); time.Now().Before(end) || rounds < 5; rounds++ {
		soakRound(t, rounds, e, discord, qq)
		time.Sleep(2 * time.Second)
		for _, g := range gauges {
			g.samples = append(g.samples, g.read())
		}
	}
	fmt.Printf("%d rounds and %d requests in %v\n%-20s %8s %8s\n", rounds, len(e.Model.All()), *soakFor, "", "early", "late")
	for _, g := range gauges {
		fifth := rounds / 5
		early, late := median(g.samples[fifth:2*fifth]), median(g.samples[rounds-fifth:])
		if fmt.Printf("%-20s %8.1f %8.1f\n", g.name, early, late); late > early+g.slack {
			t.Errorf("%s grew: %.1f", g.name, g.samples)
		}
	}
}

// soakRound has one of ten people talk, run a command and get a reminder on each platform, and then disturbs the daemon.
func soakRound(t *testing.T, round int, e, discord, qq *Env) {
	person := int64(2000 + round%10)
	for _, on := range []*Env{e, discord, qq} {
		reminder := Word()
		on.Turn(Incoming{From: person})
		Worked(t, on.Use(person, Tool("shell", "command", "date > now; cat now")))
		Worked(t, on.Use(person, Tool("schedule", "action", "create", "mode", "say", "in", "1s", "text", reminder)))
		on.AwaitText(DM(person), reminder)
		if round%30 >= 20 { // or else the histories, and so the turns, would grow to the model's window
			on.Slash(person, "/new")
		}
	}
	reconnect := func(gateway *Env, cut func()) {
		before := gateway.Connections()
		cut()
		e.Await("a new connection", func() bool { return gateway.Connections() > before })
	}
	switch round % 4 {
	case 0:
		reconnect(discord, discord.Platform.(*Discord).Drop)
	case 1:
		reconnect(qq, qq.Platform.(*QQ).Drop)
	case 2:
		e.MainModel()["model"] = Word()
		reload(e)
	case 3:
		reconnect(discord, func() { reload(e.Set("channels.discord.pace", round/4%2 == 0)) })
	}
}

// children counts a process's children, zombies included.
func children(pid int) (n int) {
	parent := regexp.MustCompile(fmt.Sprintf(`\nPPid:\s+%d\n`, pid))
	paths, _ := filepath.Glob("/proc/[0-9]*/status")
	for _, path := range paths {
		if status, _ := os.ReadFile(path); parent.Match(status) {
			n++
		}
	}
	return n
}

func median[T float64 | time.Duration](values []T) T {
	return slices.Sorted(slices.Values(values))[len(values)/2]
}
