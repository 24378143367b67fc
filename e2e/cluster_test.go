//go:build unix

package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	. "magpie/e2e/rig"
	"magpie/store/postgres/pgtest"
)

// startCluster starts daemons on one database, and returns when all have joined. The first has the channel.
func startCluster(first *Env, url string, count int) []*Env {
	nodes := []*Env{first.Set("store.url", url).Start()}
	for len(nodes) < count {
		nodes = append(nodes, join(first))
	}
	return nodes
}

// holder is the node that connected the channel last.
func holder(nodes []*Env) *Env {
	connected := func(e *Env) string {
		log := e.Log()
		before := log[:max(0, strings.LastIndex(log, `msg="channel is up" channel=`+e.Name()))]
		return before[strings.LastIndex(before, "\n")+1:] // starts with the time
	}
	return slices.MaxFunc(nodes, func(a, b *Env) int { return strings.Compare(connected(a), connected(b)) })
}

// underLoad disturbs a cluster while turns wait for the model and reminders fall due, and checks that each happens once and in order.
func underLoad(t *testing.T, e *Env, disturb func()) {
	const chats = 8
	gate, reminder := make(chan struct{}), Word()
	answers, marks := map[int64]string{}, map[int64]string{}
	for user := int64(2000); user < 2000+chats; user++ {
		e.Slash(user, "/remind 2s "+reminder)
		answers[user], marks[user] = Word(), Word()
		script := Then(answers[user], shell("echo "+marks[user]+" >> ran"))
		e.AwaitRequest(e.Send(Incoming{From: user}, func(r Request) Reply {
			reply := script(r)
			reply.Gate = gate
			return reply
		}), 0)
	}
	first, second := Word(), Word()
	e.Deliver(Incoming{From: Ann, Text: "/" + first})
	close(gate)
	disturb()
	e.Deliver(Incoming{From: Ann, Text: "/" + second})

	e.AwaitText(DM(Ann), second)
	if before, _, _ := strings.Cut(e.Board().Text(DM(Ann)), second); !strings.Contains(before, first) {
		t.Errorf("out of order, after: %s", before)
	}
	for user, answer := range answers {
		e.AwaitText(DM(user), answer)
		e.AwaitText(DM(user), alarm+reminder)
		e.Flush(user)
		e.Once(DM(user), answer)
		e.Once(DM(user), alarm+reminder)
		ran, _ := os.ReadFile(filepath.Join(e.DataDir(), "workspaces", strings.Replace(e.Person(user), ":", "/", 1), "ran"))
		if n := strings.Count(string(ran), marks[user]); n > 1 {
			t.Errorf("a command ran %d times", n)
		}
	}
}

// Discord drops a send that is repeated, so there every count is exact.
func TestClusterLosesAndDoublesNothing(t *testing.T) {
	for name, disturb := range map[string]func(*testing.T, *pgtest.Server, []*Env){
		"kill": func(_ *testing.T, _ *pgtest.Server, nodes []*Env) { holder(nodes).Kill() },
		"stall": func(t *testing.T, _ *pgtest.Server, nodes []*Env) {
			stalled := holder(nodes)
			signal(t, stalled, syscall.SIGSTOP)
			stalled.Await("another node to take the channel", func() bool { return holder(nodes) != stalled })
			signal(t, stalled, syscall.SIGCONT)
			stalled.AwaitLog("joined the store again")
		},
		"database restart": func(t *testing.T, server *pgtest.Server, nodes []*Env) {
			server.Stop(t)
			nodes[0].AwaitLog("lost its lease")
			server.Start(t)
		},
		"rolling restart": func(t *testing.T, _ *pgtest.Server, nodes []*Env) {
			for _, node := range nodes {
				if status := node.Stop(); status != 0 {
					t.Errorf("status %d", status)
				}
				node.Launch()
				node.Await("its start", func() bool { return strings.Count(node.Log(), "magpie is starting") == 2 })
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server := &Postgres
			if name == "database restart" {
				server = pgtest.Private(t)
			}
			nodes := startCluster(New(t, NewDiscord(t)), server.URL(t)+QuickLease, 3)
			underLoad(t, nodes[0], func() { disturb(t, server, nodes) })
		})
	}
}

func TestClusterAcknowledgesNothingWhileTheDatabaseIsAway(t *testing.T) {
	e, server, address, answer := OnTelegram(t), pgtest.Private(t), FreeAddress(t), Word()
	e.Set("console.listen", address).Set("console.token", Word()+Word())
	startCluster(e, server.URL(t)+QuickLease, 1)
	healthIs := func(status int) func() bool {
		return func() bool {
			response, err := http.Get("http://" + address + "/healthz")
			return err == nil && response.Body.Close() == nil && response.StatusCode == status
		}
	}
	e.Await("health", healthIs(http.StatusOK))
	server.Stop(t)
	e.Send(Incoming{From: Ann}, Say(answer))
	e.Await("ill health", healthIs(http.StatusServiceUnavailable))
	e.AwaitLog("lost its lease")
	server.Start(t)
	e.AwaitText(DM(Ann), answer)
	e.Await("health again", healthIs(http.StatusOK))
}

func TestClusterControlsReachTheNodeThatRunsTheTurn(t *testing.T) {
	e := OnTelegram(t).Set("budget.member_tokens_per_day", 1_000_000)
	nodes := startCluster(e, Postgres.URL(t)+"&pool_max_conns=4", 2)
	Worked(t, e.Use(Ann, Tool("memory", "action", "save", "text", "The boat is called Puffin")))
	Worked(t, e.Use(Ann, Tool("shell", "command", "sleep 600", "background", true)))

	// Turns go to whichever node claims first, so enough of them reach both.
	var stalled []Request
	for user := range int64(12) {
		stalled = append(stalled, e.AwaitRequest(e.Send(Incoming{From: 3000 + user}, Stall), 0))
	}
	for user, request := range stalled {
		Has(t, "the answer", e.Slash(3000+int64(user), "/stop"), "Stopped")
		e.Await("the request to end", request.Ended)
	}
	for range 4 {
		Has(t, "a search", e.Use(Ann, Tool("memory", "action", "search", "query", "boat")), "Puffin")
		Has(t, "her jobs", e.Use(Ann, Tool("jobs", "action", "list")), "sleep 600")
	}
	Lacks(t, "her chat", e.Board().Text(DM(Ann)), "cut short")

	answer := Word()
	e.Send(Incoming{From: Owner}, Then(answer, Tool("shell", "command", "true", "host", true)))
	e.AwaitText(DM(Owner), "/approve")
	e.Flush(Owner)
	nodes[0].Stop()
	e.Slash(Owner, "/approve")
	e.AwaitText(DM(Owner), answer)

	cue := Word()
	e.Model.On(cue, Say(answer))
	Has(t, "the terminal", e.Run("chat", cue), answer)
	Has(t, "the doctor", doctorSays(e), "daemons on it: 1")
}

func doctorSays(e *Env) string {
	output, _ := e.Command("doctor").Output() // other checks may fail on this machine
	return string(output)
}

func TestClusterWarnsOfAVolumeThatIsNotShared(t *testing.T) {
	e := OnTelegram(t)
	startCluster(e, Postgres.URL(t)+"&pool_max_conns=4", 1)
	e.Await("its witness", func() bool { return strings.Contains(doctorSays(e), "daemons on it: 1") })
	apart := New(t, NewTelegram(t)).Set("store.url", e.Settings["store"].(map[string]any)["url"])
	apart.Launch()
	apart.AwaitLog("does not see the same data_dir")
	Has(t, "the doctor", doctorSays(apart), "mount one shared volume")
}

func TestClusterStoreMovesThereAndBack(t *testing.T) {
	e, said, url := OnTelegram(t).OnFile().Start(), Word(), Postgres.URL(t)
	e.Turn(Incoming{From: Ann, Text: said}, Tool("memory", "action", "save", "text", "The boat is called Puffin"))
	e.Slash(Ann, "/remind 2h water the fern")
	whole := func() {
		t.Helper()
		Has(t, "the request", e.Start().Turn(Incoming{From: Ann}, Tool("memory", "action", "search", "query", "boat")).Text(), said, "Puffin")
		Has(t, "/tasks", e.Slash(Ann, "/tasks"), "water the fern")
	}
	refused := func(want string, args ...string) {
		t.Helper()
		output, err := e.Command(args...).CombinedOutput()
		Has(t, fmt.Sprint(args, err), string(output), want)
	}
	e.Stop()
	e.Set("store.url", url)
	refused("store copy --to postgres", "run")
	Has(t, "the copy", e.Run("store", "copy", "--to", "postgres"), "verified")
	whole()
	refused("stop them", "store", "copy", "--to", "file")
	archive := filepath.Join(e.Dir, "backup.tar.gz")
	e.Run("backup", archive)
	if err := os.Remove(filepath.Join(e.DataDir(), "run", "control.sock")); err != nil { // another host could not dial it either
		t.Fatal(err)
	}
	refused("stop it", "restore", "--force", archive)
	e.Stop()

	e.Run("store", "copy", "--to", "file")
	refused("not empty", "store", "copy", "--to", "postgres")
	e.OnFile()
	whole()
	e.Stop()

	Has(t, "the restore", e.Set("store.url", Postgres.URL(t)).Run("restore", "--force", archive), "store copy")
	e.Run("store", "copy", "--to", "postgres")
	whole()
}

// BenchmarkCluster runs plain turns from 64 chats at once, with a model that takes no time, and then kills the node that has the channel.
func BenchmarkCluster(b *testing.B) {
	server := &pgtest.Server{Durable: true}
	defer server.Close()
	for _, count := range []int{0, 1, 3} {
		b.Run(map[int]string{0: "bbolt", 1: "postgres-1", 3: "postgres-3"}[count], func(b *testing.B) {
			const chats, rounds = 64, 10
			e := New(b, NewTelegram(b)).OnFile().Set("budget.member_tokens_per_day", 100_000_000).Set("budget.shared_tokens_per_day", 1_000_000_000_000)
			nodes := []*Env{e}
			if count == 0 {
				e.Start()
			} else {
				nodes = startCluster(e, server.URL(b), count)
			}
			e.Model.On("ping", Say("pong"))
			began, user := time.Now(), int64(10000)
			for range b.N {
				var wg sync.WaitGroup
				for range chats {
					user++
					from := user
					wg.Go(func() {
						for round := range rounds {
							e.Deliver(Incoming{From: from, Text: "ping"})
							for deadline := time.Now().Add(Patience); e.Count(DM(from), "pong") <= round && time.Now().Before(deadline); {
								time.Sleep(20 * time.Millisecond)
							}
						}
					})
				}
				wg.Wait()
			}
			b.ReportMetric(float64(b.N*chats*rounds)/time.Since(began).Seconds(), "turns/s")

			for _, end := range []string{"term", "kill"} {
				last := holder(nodes)
				if began = time.Now(); end == "kill" {
					last.Kill()
				} else {
					last.Stop()
				}
				last.Launch() // as systemd would, but at once
				e.Turn(Incoming{From: Ann})
				b.ReportMetric(time.Since(began).Seconds(), "s-after-"+end)
			}
		})
	}
}
