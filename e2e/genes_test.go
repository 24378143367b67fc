//go:build unix

package e2e

import (
	"fmt"
	"strings"
	"testing"

	. "magpie/e2e/rig"
)

func TestControlGeneIsInjectedOnlyForItsOwnerAndItsKindOfTask(t *testing.T) {
	e, cue := OnTelegram(t).Start(), Word()
	Worked(t, e.Use(Ann, Tool("gene", "action", "save", "name", "invoices", "triggers", []string{"invoice", "发票"},
		"strategy", "Open the file first.", "avoid", []string{"Never use " + cue})))
	e.Slash(Ann, "/new")
	Lacks(t, "an unrelated request", e.Turn(Incoming{From: Ann, Text: "What is the weather like?"}).Text(), cue)
	Has(t, "a matching request", e.Turn(Incoming{From: Ann, Text: "帮我整理这个月的发票"}).Text(), cue)
	Lacks(t, "another person's request", e.Turn(Incoming{From: Ben, Text: "帮我整理这个月的发票"}).Text(), cue)
}

func awaitGene(e *Env, name string) {
	e.Await("the gene "+name, func() bool { return strings.Contains(e.Slash(Ann, "/genes"), name) })
}

func TestControlFailureYieldsACueThatTheNextRequestCarries(t *testing.T) {
	e, cue := OnTelegram(t).Start(), Word()
	e.Model.Housekeeping(Say(fmt.Sprintf(`{"avoid":"guessing at %s","triggers":["ledger"]}`, cue)))
	e.Send(Incoming{From: Ann, Text: "Reconcile the supplier ledger"}, Forever(func(int) Call { return Tool("read_file", "path", "missing.txt") }))
	awaitGene(e, "ledger v1")
	e.Kill()
	e.Start().Slash(Ann, "/new")
	Has(t, "the next matching request", e.Turn(Incoming{From: Ann, Text: "Are the ledgers right?"}).Text(), cue)

	e.Slash(Ann, "/forget all")
	e.Slash(Ann, "/forget all yes")
	Lacks(t, "a request after /forget all", e.Turn(Incoming{From: Ann, Text: "Are the ledgers right?"}).Text(), cue)
}

func TestControlStoppedTurnYieldsACue(t *testing.T) {
	e := OnTelegram(t).Start()
	cue := e.Send(Incoming{From: Ann, Text: "Reconcile the supplier ledger"}, func(r Request) Reply {
		if len(r.Results()) > 0 {
			return Stall(r)
		}
		return Reply{Calls: []Call{Tool("write_file", "path", "ledger.txt", "content", "x")}}
	})
	e.AwaitRequest(cue, 1)
	e.Slash(Ann, "/stop")
	e.Turn(Incoming{From: Ann})
	awaitGene(e, "reconcile-supplier")
	Has(t, "the next matching request", e.Turn(Incoming{From: Ann, Text: "Now the other supplier's ledger"}).Text(), "going on with write_file")
}
