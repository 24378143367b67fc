package e2e

import (
	"encoding/json"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	. "magpie/e2e/rig"
)

// billedStream is an event stream with one delta, and with an end and its usage unless that is empty.
func billedStream(field, text, usage string) string {
	body := fmt.Sprintf("data: {\"choices\":[{\"index\":0,\"delta\":{%q:%q}}]}\n\n", field, text)
	if usage == "" {
		return body
	}
	return body + `data: {"choices":[{"index":0,"delta":{},"finish_reason":"stop"}],"usage":` + usage + "}\n\ndata: [DONE]\n\n"
}

func TestBudgetChargesFailedReplies(t *testing.T) {
	e := OnTelegram(t).Set("budget.member_tokens_per_day", 20000).Start()
	var billed atomic.Int64
	e.Send(Incoming{From: Ann}, func(r Request) Reply {
		var limit struct {
			Tokens int `json:"max_tokens"`
		}
		_ = json.Unmarshal(r.Raw, &limit)
		written := min(6000, limit.Tokens)
		billed.Add(int64(len(r.Raw)/4 + written))
		return Reply{Body: billedStream("reasoning_content", strings.Repeat("hmm ", written), "")}
	})
	e.AwaitText(DM(Ann), "It resets at")
	if n := billed.Load(); n < 6000 || n > 21000 {
		t.Errorf("the provider served %d tokens under a limit of 20000", n)
	}
}

func TestBudgetChargesTheRequestOfAKilledDaemon(t *testing.T) {
	e, answer := OnTelegram(t).Set("memory.reflect", false).Start(), Word()
	var killed atomic.Bool
	e.AwaitRequest(e.Send(Incoming{From: Ann}, func(r Request) Reply {
		if killed.Swap(true) {
			return Reply{Text: answer}
		}
		return Stall(r)
	}), 0)
	e.Await("the request to stall", killed.Load)
	e.Kill()
	e.Start().AwaitText(DM(Ann), answer)
	Has(t, "her usage", e.Slash(Ann, "/usage"), "requests: 2")
}

func TestBudgetChargesEachKillOfATurnThatIsGivenUp(t *testing.T) {
	e := OnTelegram(t).Start()
	var asked atomic.Int64
	e.Send(Incoming{From: Owner}, func(r Request) Reply { asked.Add(1); return Stall(r) })
	for kills := range int64(3) {
		e.Await("the request to stall", func() bool { return asked.Load() > kills })
		e.Kill()
		e.Start()
	}
	e.AwaitText(DM(Owner), "given it up")
	Has(t, "the usage", e.Slash(Owner, "/usage"), "6144 out), requests: 3")
}

func TestBudgetHasACeilingOnUnattendedWork(t *testing.T) {
	e, task := OnTelegram(t).Set("scheduler.min_interval", "1s").Start(), Word()
	Worked(t, e.Use(Owner, Tool("schedule", "action", "create", "mode", "check", "text", task, "every", "1s")))
	e.Model.On(task, func(Request) Reply {
		return Reply{Body: billedStream("content", "nothing new", `{"prompt_tokens":2500000,"completion_tokens":10}`)}
	})
	e.AwaitText(DM(Owner), "has reached its limit")
	e.Turn(Incoming{From: Owner})
	Has(t, "the answer", e.Slash(Owner, "/budget shared off"), "no limit")
	e.Turn(Incoming{From: Ann})
}
