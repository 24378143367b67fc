//go:build unix

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	. "magpie/e2e/rig"
	"magpie/store/postgres/pgtest"
)

// join starts another daemon with the settings as they are now.
func join(first *Env) *Env {
	node := first.Twin()
	node.Launch()
	node.AwaitLog("magpie is starting")
	return node
}

func signal(t *testing.T, node *Env, signal syscall.Signal) {
	t.Helper()
	if err := syscall.Kill(node.PID(), signal); err != nil {
		t.Fatal(err)
	}
}

// The watcher numbers its runs in its state, so an event that is lost or doubled breaks the count.
// It pauses between counting and printing, and the kill is aimed at that pause.
func TestClusterWatcherMovesAndFiresOnce(t *testing.T) {
	e := OnTelegram(t).Set("scheduler.min_interval", "1s")
	startCluster(e, Postgres.URL(t)+QuickLease, 1)
	const manifest = "description: Counts\nwatch: {run: [sh, main.sh], every: 1s, mode: say}\n"
	Worked(t, e.Use(Owner, component("count", manifest, `echo >> "$STATE_DIR/n"; sleep 0.5; echo "tick$(wc -l < "$STATE_DIR/n")."`)))
	e.Deliver(Incoming{From: Owner, Text: "/trust count"})
	e.AwaitText(DM(Owner), "tick1.")
	join(e)
	states, _ := filepath.Glob(filepath.Join(e.DataDir(), "components.state", "count.*", "subscriptions", "*", "n"))
	if len(states) != 1 {
		t.Fatalf("the watcher has the states %q", states)
	}
	begun := func() int { runs, _ := os.ReadFile(states[0]); return len(runs) }
	before := begun()
	e.Await("a run to begin", func() bool { return begun() > before })
	e.Kill()
	// A kill may repeat the part that was being sent.
	ticks := func() []string {
		parts := slices.CompactFunc(e.Board().In(DM(Owner)), func(a, b Sent) bool { return a.Text == b.Text })
		var found []string
		for _, part := range parts {
			found = append(found, regexp.MustCompile(`tick\d+\.`).FindAllString(part.Text, -1)...)
		}
		return found
	}
	e.Await("runs on the other node", func() bool { return len(ticks()) > before+2 })
	for i, tick := range ticks() {
		if tick != fmt.Sprintf("tick%d.", i+1) {
			t.Fatalf("event number %d is %q in: %s", i+1, tick, e.Board().Text(DM(Owner)))
		}
	}
}

func TestClusterWebhookLandsOnANodeThatDoesNotSend(t *testing.T) {
	t.Parallel()
	for name, platform := range map[string]func(testing.TB) Platform{"telegram": NewTelegram, "qq": NewQQ} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			e := New(t, platform(t).(interface{ Webhook() Platform }).Webhook()).Set("store.url", Postgres.URL(t)+QuickLease)
			listen, up := "channels."+name+".listen", `"channel is up" channel=`+name
			e.Set(listen, FreeAddress(t)).Launch()
			e.AwaitLog(up)
			e.Run("send", "--to", e.Person(Owner), "I have the channel")
			e.AwaitText(DM(Owner), "I have the channel")
			join(e.Set(listen, e.Config()["listen"])).AwaitLog(up)
			e.Turn(Incoming{From: Ann})
			Has(t, "/whoami", e.Slash(Ben, "/whoami"), e.Person(Ben))
		})
	}
}

// A request that is still open on one node counts on the other.
func TestClusterKeepsOneBudget(t *testing.T) {
	e, gate := OnTelegram(t).Set("budget.shared_tokens_per_day", 8000), make(chan struct{})
	startCluster(e, Postgres.URL(t)+"&lease=1m&pool_max_conns=4", 1)
	e.AwaitRequest(e.Send(Incoming{From: Ann}, func(Request) Reply {
		return Reply{Body: billedStream("content", "Done.", `{"prompt_tokens":2000,"completion_tokens":5500}`), Gate: gate}
	}), 0)
	join(e)
	const first, users = int64(3000), int64(10)
	for i := range users {
		e.Send(Incoming{From: first + i}, Say("That was over the budget."))
	}
	time.Sleep(Settle) // in which they wait for what Ann's request has set aside
	close(gate)
	for i := range users {
		e.AwaitText(DM(first+i), "budget")
		Has(t, "the answer", e.Board().Text(DM(first+i)), "It resets at")
	}
}

func TestClusterWebChatIsTheSameOnEveryNode(t *testing.T) {
	e := OnTelegram(t)
	one := withConsole(t, e)
	one.awaitUp(startCluster(e, Postgres.URL(t)+QuickLease, 1)[0])
	other, address := one, FreeAddress(t)
	other.base = "http://" + address
	other.awaitUp(join(e.Set("console.listen", address)))

	annHere := one.holding("")
	annThere := annHere // with the same cookies, as behind a load balancer
	annThere.base = other.base
	annHere.call("POST", "/signin", `{"code": "`+one.find(`/#/link/(\w+)`, e.Slash(Ann, "/web"))+`"}`)
	chat, cue, more := annHere.beginChat(), Word(), make(chan string)
	e.Model.On(cue, func(Request) Reply { return Reply{Text: "Half of it, ", More: more} })
	here, there := annHere.follow(chat+"/events"), annThere.follow(chat+"/events")
	annThere.say(chat, "k1", cue)
	annHere.say(chat, "k1", cue)
	here(`"busy":true,"text":"Half`)
	there(`"busy":true,"text":"Half`)
	close(more)
	Has(t, "the answer here", here(`"from":"bot"`), "Half of it")
	Has(t, "the answer there", there(`"from":"bot"`), "Half of it")
	if shown := annThere.call("GET", chat+"/messages", ""); strings.Count(shown, `"from"`) != 2 {
		t.Errorf("the chat shows %s", shown)
	}
}

// The node that takes a turn over edits its preview into the answer.
func TestClusterStalledNodeLeavesTheAnswerAlone(t *testing.T) {
	t.Parallel()
	e, in, more, answer := New(t, NewDiscord(t)), Incoming{From: Ann}, make(chan string, 1), Word()
	startCluster(e, Postgres.URL(t)+QuickLease, 1)
	cue := e.Send(in, func(Request) Reply { return Reply{More: more} })
	streamParagraph(e, in.Room(), more)
	streamParagraph(e, in.Room(), more) // by now the preview is on record
	join(e)
	signal(t, e, syscall.SIGSTOP)
	more <- "Words that it reads when it wakes.\n\n"
	e.Model.On(cue, Say(answer))
	e.AwaitText(in.Room(), answer)
	signal(t, e, syscall.SIGCONT)
	e.AwaitLog("joined the store again")
	e.Stop()
	showsOnly(t, e, in, answer)
}

// Each step after the first needs the database before it can ask the model.
func TestClusterTurnGoesOnAfterAnOutage(t *testing.T) {
	e, server, password := OnTelegram(t).Set("budget.member_tokens_per_day", 1_000_000), pgtest.Private(t), Word()
	startCluster(e, server.URL(t)+QuickLease+"&password="+password, 1)
	gate, answer := make(chan struct{}), Word()
	script := Then(answer, Tool("memory", "action", "save", "text", "The boat is called Puffin"))
	cue := e.Send(Incoming{From: Ann}, func(r Request) Reply {
		reply := script(r)
		reply.Gate = gate
		return reply
	})
	e.AwaitRequest(cue, 0)
	server.Stop(t)
	close(gate)
	e.AwaitLog("cannot join the store")
	said := doctorSays(e)
	server.Start(t)
	showsOnly(t, e, Incoming{From: Ann}, answer)
	Has(t, "the doctor", said, "check that the server is running")
	Lacks(t, "the log and the doctor", e.Log()+said, password)
}
