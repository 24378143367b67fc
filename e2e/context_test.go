//go:build unix

package e2e

import (
	"bytes"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	. "magpie/e2e/rig"
)

// extends reports whether a request repeats the earlier one.
func extends(next, earlier Request) bool {
	same := func(a, b Message) bool { return a.Role == b.Role && bytes.Equal(a.Content, b.Content) }
	return bytes.Equal(next.Tools, earlier.Tools) && len(next.Messages) > len(earlier.Messages) &&
		slices.EqualFunc(next.Messages[:len(earlier.Messages)], earlier.Messages, same)
}

func TestMemoryLongChatStaysInsideTheWindowAndKeepsItsPrefix(t *testing.T) {
	e := OnTelegram(t).Set("budget.member_tokens_per_day", 0)
	e.MainModel()["context_window"] = 16000
	fact := Word()
	previous, rewritten := e.Start().Turn(Incoming{From: Ann, Text: "The locker code is " + fact}), 0
	for i := range 30 {
		request := e.Turn(Incoming{From: Ann, Text: strings.Repeat(fmt.Sprintf("filler sentence %d. ", i), 150)})
		if len(request.Raw)/4 > 16000 {
			t.Fatalf("turn %d sent about %d tokens", i, len(request.Raw)/4)
		}
		if !extends(request, previous) {
			rewritten++
		}
		previous = request
	}
	if rewritten == 0 || rewritten > 6 {
		t.Errorf("the cacheable prefix changed in %d of 30 turns", rewritten)
	}
	Has(t, "a search of what was compacted", e.Use(Ann, Tool("memory", "action", "search", "query", "locker code")), fact)
}

func TestMemoryCompactOnRequest(t *testing.T) {
	e := OnTelegram(t).Start()
	said, kept := Word(), Word()
	Has(t, "the answer", e.Slash(Ann, "/compact"), "nothing to summarise")
	e.Turn(Incoming{From: Ann, Text: said})
	e.Model.Housekeeping(Say("open: " + kept))
	Has(t, "the answer", e.Slash(Ann, "/compact"), "summarised")
	e.Kill()
	next := e.Start().Turn(Incoming{From: Ann}).Text()
	Has(t, "the next request", next, kept)
	Lacks(t, "the next request", next, said)
}

func TestMemoryOverflowErrorLeadsToASmallerRequest(t *testing.T) {
	e := OnTelegram(t).Start()
	for range 12 {
		e.Turn(Incoming{From: Ann, Text: strings.Repeat(Word()+" ", 300)})
	}
	answer := Word()
	e.Send(Incoming{From: Ann}, func(r Request) Reply {
		if len(r.Raw) > 32000 {
			return Reply{Status: 400, Body: `{"error":{"message":"This model's maximum context length is 8000 tokens."}}`}
		}
		return Reply{Text: answer}
	})
	e.AwaitText(DM(Ann), answer)
}

func withSpare(t *testing.T) *Env {
	e := OnTelegram(t)
	return e.Set("models", []map[string]any{e.MainModel(), {"name": "spare", "base_url": e.Model.URL, "api_key": "sk-spare-5c1d8e2f9a7b", "model": "spare", "offered": true}})
}

func TestModelsFallbackTakesOver(t *testing.T) {
	e, answer := withSpare(t).Start(), Word()
	e.Send(Incoming{From: Ann}, func(r Request) Reply {
		if r.Model == "spare" {
			return Reply{Text: answer}
		}
		return Reply{Status: 402, Body: `{"error":{"message":"Insufficient Balance"}}`}
	})
	e.AwaitText(DM(Ann), answer)
	e.AwaitText(DM(Owner), "Insufficient Balance")
	Has(t, "the model of the next turn", e.Turn(Incoming{From: Ben}).Model, "spare")
}

func TestModelsAreChosenByChatAndByJob(t *testing.T) {
	e := withSpare(t).Start()
	Has(t, "the list", e.Slash(Ann, "/model"), "2 · spare")
	Has(t, "the answer", e.Slash(Ann, "/model Spare"), "spare")
	Has(t, "her model", e.Turn(Incoming{From: Ann}).Model, "spare")
	Has(t, "her status", e.Slash(Ann, "/status"), "spare")
	Lacks(t, "his model", e.Turn(Incoming{From: Ben}).Model, "spare")

	task := Word()
	scheduled := func(model string) Call {
		return Tool("schedule", "action", "create", "mode", "do", "in", "1s", "text", task, "model", model)
	}
	Refused(t, "an unknown model", e.Use(Ben, scheduled("nope")))
	e.Model.On(task, Say("Ran."))
	Worked(t, e.Use(Ben, scheduled("spare")))
	Has(t, "the job's model", e.AwaitRequest(task, 0).Model, "spare")
}

func TestModelsThatAreNotOfferedAreForOwners(t *testing.T) {
	e := OnTelegram(t)
	e.Set("models", []map[string]any{e.MainModel(), {"name": "dear", "base_url": e.Model.URL, "model": "dear"}}).Start()
	Lacks(t, "her answer", e.Slash(Ann, "/model dear"), "dear")
	Lacks(t, "her model", e.Turn(Incoming{From: Ann}).Model, "dear")
	Refused(t, "her task", e.Use(Ann, Tool("schedule", "action", "create", "mode", "do", "in", "1h", "text", "x", "model", "dear")))
	e.Slash(Owner, "/model dear")
	Has(t, "the owner's model", e.Turn(Incoming{From: Owner}).Model, "dear")
}

func TestModelsPaidSearchIsChargedWithinTheBudget(t *testing.T) {
	var searches atomic.Int64
	service := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		searches.Add(1)
		_, _ = w.Write([]byte(`{"results": [{"title": "Tea", "url": "https://example.com/", "content": "Green."}]}`))
	}))
	defer service.Close()
	e := OnTelegram(t).Set("web.search", []map[string]any{{"provider": "tavily", "api_key": "tvly-5c1d8e2f9a7b", "url": service.URL, "price": 0.25}}).Start()
	Has(t, "the result", e.Use(Ann, Tool("search", "query", "tea")), "Green.")
	Has(t, "everyone's usage", e.Slash(Owner, "/usage all"), "tavily: $0.25 · 1000 tokens", "cost unknown")
	if n := searches.Load(); n != 1 {
		t.Errorf("%d searches were made", n)
	}
}

func TestModelsBudgetStopsOnePersonAcrossARestart(t *testing.T) {
	e := OnTelegram(t).Set("budget.member_tokens_per_day", 12000).Start()
	var spent atomic.Int64
	busy := Forever(func(int) Call { return Tool("write_file", "path", Word(), "content", Word()) })
	count := func(r Request) Reply { spent.Add(int64(len(r.Raw) / 4)); return busy(r) }
	e.Send(Incoming{From: Ann}, count)
	e.AwaitText(DM(Ann), "It resets at")
	e.Kill()
	told := e.Count(DM(Ann), "It resets at")
	e.Start().Send(Incoming{From: Ann}, count)
	e.Await("a second refusal", func() bool { return e.Count(DM(Ann), "It resets at") > told })
	if n := spent.Load(); n == 0 || n > 13000 {
		t.Errorf("%d prompt tokens spent on a budget of 12000", n)
	}
	reminder := Word()
	e.Slash(Ann, "/remind 1s "+reminder)
	e.AwaitText(DM(Ann), alarm+reminder)
	Has(t, "her usage", e.Slash(Ann, "/usage"), "Daily limit: 12000 tokens")
	e.Turn(Incoming{From: Ben})
	Has(t, "everyone's", e.Slash(Owner, "/usage all"), e.Person(Ann), e.Person(Ben))
}
