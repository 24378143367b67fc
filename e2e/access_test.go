//go:build unix

package e2e

import (
	"regexp"
	"strings"
	"testing"
	"time"

	. "magpie/e2e/rig"
)

func TestCoreTwoAccountsOfOnePlatformRunSideBySide(t *testing.T) {
	OnEach(t, func(t *testing.T, e *Env) {
		work := e.Beside("work", e.Another(t))
		e.Start().Await("the second account", func() bool { return work.Connections() > 0 })
		// Both servers number their messages alike, and Ann has the same id on both.
		private := Word()
		e.Turn(Incoming{From: Ann, Text: private}, Tool("write_file", "path", "a.txt", "content", "x"))
		last := work.Turn(Incoming{From: Ann}, Tool("read_file", "path", "a.txt"))
		Lacks(t, "the other account's request", last.Text(), private)
		Refused(t, "reading the other account's file", last.Results()[0])
		Has(t, "the first account's request", e.Turn(Incoming{From: Ann}).Text(), private)
		Has(t, "/whoami on the other account", work.Slash(Owner, "/whoami"), "work:", e.Says("member", "成员"))
	})
}

func TestCoreBadTokenLeavesTheOtherChannelsRunning(t *testing.T) {
	OnEach(t, func(t *testing.T, e *Env) {
		const wrong = "777777:WRONGWRONGWRONGWRONGWRONGWRONGWRONG"
		key := map[string]string{"telegram": "token", "discord": "token", "qq": "secret"}[e.Name()]
		e.Beside("broken", e.Another(t))
		e.Set("channels.broken."+key, wrong).Start()
		e.AwaitLog(`"channel is down" channel=broken`)
		e.Turn(Incoming{From: Ann})
		Lacks(t, "the log", e.Log(), wrong)
	})
}

func TestCoreClaimWorksOnceAndSurvivesARestart(t *testing.T) {
	OnEach(t, func(t *testing.T, e *Env) {
		e.Set("owners", []string{}).Set("channels."+e.Name()+".allow", []string{}).Start()
		offers := func() []string { return regexp.MustCompile(`/claim \w+`).FindAllString(e.Log(), -1) }
		e.AwaitLog("/claim ")
		claim := offers()[0]
		Has(t, "the answer to a guess", e.Slash(Ben, "/claim GUESS"), e.Says("not the code", "验证码不对"))
		Has(t, "the answer to the code", e.Slash(Ann, claim), e.Says("You are the owner", "你是我的主人"))
		Has(t, "the answer to a used code", e.Slash(Ben, claim), e.Says("private", "私人"))
		e.AwaitText(DM(Ann), "/allow "+e.Person(Ben))

		e.Stop()
		e.Start()
		Has(t, "/whoami after a restart", e.Slash(Ann, "/whoami"), e.Person(Ann), e.Says("owner", "主人"))
		e.Deliver(Incoming{From: Ben, Text: claim})
		cue := e.Send(Incoming{From: Ben}, Say("hello"))
		e.Turn(Incoming{From: Ann})
		if len(e.Model.Requests(cue)) > 0 {
			t.Error("a used code let Ben reach the model")
		}
		if got := offers(); len(got) != 1 {
			t.Errorf("the log offers %q, want the first code only", got)
		}
	})
}

func TestCoreStrangerIsToldTheirIDOnce(t *testing.T) {
	OnEach(t, func(t *testing.T, e *Env) {
		e.Set("channels."+e.Name()+".allow", []string{}).Start()
		Has(t, "the answer", e.Slash(Ann, "hello"), e.Person(Ann))
		Has(t, "the log", e.Log(), "id="+strings.TrimPrefix(e.Person(Ann), e.Name()+":"))
		e.Deliver(Incoming{From: Ann, Text: "hello?"})
		e.Stop()
		e.Start().Deliver(Incoming{From: Ann, Text: "/help"})
		e.Flush(Owner)
		time.Sleep(Settle)
		if sent := e.Board().In(DM(Ann)); len(sent) != 1 || len(e.Model.All()) > 0 {
			t.Errorf("a stranger got %d answers and cost %d requests, want 1 and 0", len(sent), len(e.Model.All()))
		}
	})
}
