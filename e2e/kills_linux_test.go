package e2e

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	. "magpie/e2e/rig"
)

var (
	killCount = flag.Int("kills", 10, "how often TestKills kills the daemon")
	crashSeed = flag.Uint64("crash-seed", 1, "the seed of TestKills and of TestCrashSweep's sample")
)

const (
	turnGivenUp    = "given it up"
	outcomeUnknown = "outcome is unknown"
)

// errand is a message whose turn ends in an answer of its own. Every other one also makes an unsafe call.
type errand struct {
	cue, answer string
	unsafe      bool
	life        int // how many kills came before it
}

// customer sends one errand at a time in a private chat.
type customer struct {
	id      int64
	errands []errand
}

// crowd keeps a number of turns under way.
type crowd struct {
	*Env
	active, all []*customer
	kills       int
	progress    atomic.Int64 // requests to the model, and sends
}

// attend has each customer who was answered write again, if more is set, and reports whether all were answered.
func (c *crowd) attend(more bool) (answered bool) {
	answered = true
	for i, who := range c.active {
		shown := ""
		if who != nil {
			if shown = c.Board().Text(DM(who.id)); !strings.Contains(shown, who.errands[len(who.errands)-1].answer) && !strings.Contains(shown, turnGivenUp) {
				answered = false
				continue
			}
		}
		if !more {
			continue
		}
		// All turns are given up in the same words, so a second one could not be told from a repeat of the first.
		if who == nil || len(who.errands) == 10 || strings.Contains(shown, turnGivenUp) {
			who = &customer{id: int64(2000 + len(c.all))}
			c.active[i], c.all = who, append(c.all, who)
		}
		next := errand{answer: Word(), unsafe: (int(who.id)+len(who.errands))%2 == 0, life: c.kills}
		steps := Then(next.answer)
		if next.unsafe {
			steps = Then(next.answer, shell("echo "+next.answer+" >> ledger"), Tool("read_file", "path", "ledger"))
		}
		next.cue = c.Send(Incoming{From: who.id}, func(r Request) Reply { c.progress.Add(1); return steps(r) })
		who.errands = append(who.errands, next)
	}
	return answered
}

func TestKillsAtRandomMomentsLoseNothing(t *testing.T) {
	c := &crowd{Env: OnTelegram(t).OnFile(), active: make([]*customer, 8)}
	c.Board().Intercept(func() bool { c.progress.Add(1); return false })
	random := rand.New(rand.NewPCG(*crashSeed, 0))
	var killed []time.Time
	for ; c.kills < *killCount; c.kills++ {
		// Moments are counted in work done, so that a slow machine is not killed only while it starts. One in six is, though.
		until, pause := c.progress.Load()+max(0, random.Int64N(30)-4), time.Duration(random.Int64N(int64(20*time.Millisecond)))
		c.Launch()
		c.Await("the daemon to work", func() bool { c.attend(true); return c.progress.Load() >= until || !c.Alive() })
		if time.Sleep(pause); !c.Alive() {
			t.Fatalf("the daemon ended by itself after %d kills", c.kills)
		}
		c.Kill()
		if killed = append(killed, time.Now()); len(killed)%100 == 0 {
			t.Logf("%d kills", len(killed))
		}
	}
	c.Start().Await("every answer", func() bool { return c.attend(false) })

	var messages, givenUp, repeats, calls, unknown int
	for _, who := range c.all {
		history := c.Turn(Incoming{From: who.id}).Text() // which the model checks, and which follows all that was queued
		shown := c.Board().In(DM(who.id))
		shown = shown[:len(shown)-1]
		ledger, _ := os.ReadFile(filepath.Join(c.DataDir(), "workspaces", "telegram", fmt.Sprint(who.id), "ledger"))
		for _, errand := range who.errands {
			if len(shown) == 0 || shown[0].Text != errand.answer && !strings.Contains(shown[0].Text, turnGivenUp) {
				t.Fatalf("chat %d shows %+v in place of %q", who.id, shown, errand.answer)
			}
			copies := 1
			for copies < len(shown) && shown[copies].Text == shown[0].Text {
				copies++
			}
			lived, _ := slices.BinarySearchFunc(killed, shown[copies-1].At, time.Time.Compare)
			if lived -= errand.life; copies-1 > lived {
				t.Errorf("chat %d shows %q %d times after %d kills", who.id, shown[0].Text, copies, lived)
			}
			ran := strings.Count(string(ledger), errand.answer)
			switch requests := c.Model.Requests(errand.cue); {
			case ran > 1:
				t.Errorf("chat %d: an unsafe call ran %d times", who.id, ran)
			case shown[0].Text != errand.answer:
				if givenUp++; lived < 3 {
					t.Errorf("chat %d: a turn was given up after %d kills", who.id, lived)
				}
			case strings.Count(history, errand.cue) != 1:
				t.Errorf("chat %d: the history does not hold %q once: %s", who.id, errand.cue, history)
			case errand.unsafe:
				result := requests[len(requests)-1].Results()[0]
				if calls++; strings.Contains(result, outcomeUnknown) {
					unknown++
				} else if ran == 0 {
					t.Errorf("chat %d: a call that never ran gave %q", who.id, result)
				}
			}
			messages, repeats, shown = messages+1, repeats+copies-1, shown[copies:]
		}
		if len(shown) > 0 {
			t.Errorf("chat %d also shows %+v", who.id, shown)
		}
	}
	t.Logf("%d kills, %d messages in %d chats: %d given up, %d parts repeated; %d unsafe calls in answered turns, %d of unknown outcome",
		c.kills, messages, len(c.all), givenUp, repeats, calls, unknown)
}
