//go:build unix

package e2e

import (
	"fmt"
	"strings"
	"testing"

	. "magpie/e2e/rig"
)

func TestControlGoalGoesOnUntilACheckFindsItMet(t *testing.T) {
	OnEach(t, func(t *testing.T, e *Env) {
		goal, missing, finished, proof := Word(), Word(), Word(), Word()
		e.Model.On(goal, func(r Request) Reply {
			if strings.Contains(r.Text(), missing) {
				return Reply{Text: finished}
			}
			return Reply{Text: "Half of it."}
		})
		e.Model.Housekeeping(func(r Request) Reply {
			if strings.Contains(r.Text(), finished) {
				return Reply{Text: fmt.Sprintf(`{"met":true,"reason":%q}`, proof)}
			}
			return Reply{Text: fmt.Sprintf(`{"met":false,"reason":%q}`, missing)}
		})
		e.Start().Deliver(Incoming{From: Ann, Text: "/goal " + goal})
		e.AwaitText(DM(Ann), proof)
		e.Once(DM(Ann), finished)
		Has(t, "/goal", e.Slash(Ann, "/goal"), goal, e.Says("2 of 10 turns", "2/10"))
	})
}

func TestControlGoalSurvivesAKillAndEndsWithItsBudget(t *testing.T) {
	e, goal := OnTelegram(t).Start(), Word()
	e.Model.On(goal, Say("Some of it."))
	e.Model.Housekeeping(Stall)
	Has(t, "the answer", e.Slash(Ann, "/goal turns=3 "+goal), "3 turns")
	e.AwaitText(DM(Ann), "Some of it.")
	e.Kill()
	e.Model.Housekeeping(Say(`{"met":false,"reason":"Not yet."}`))
	e.Start().AwaitText(DM(Ann), "budget is spent")
	if turns := len(e.Model.Requests(goal)); turns != 3 {
		t.Errorf("%d turns, want 3", turns)
	}
}

func TestControlGoalIsPausedUnderACheckInFlight(t *testing.T) {
	for _, command := range []string{"/stop", "/new"} {
		t.Run(command[1:], func(t *testing.T) {
			e, goal, gate := OnTelegram(t).Start(), Word(), make(chan struct{})
			e.Model.On(goal, Say("Some of it."))
			e.Model.Housekeeping(func(Request) Reply { return Reply{Text: `{"met":false}`, Gate: gate} })
			e.Slash(Ann, "/goal "+goal)
			e.Await("the check", func() bool { return len(e.Model.All()) == 2 })
			e.Slash(Ann, command)
			e.Flush(Ann) // or a late letter passes for the answer to the next command
			close(gate)
			e.Await("the turn to be charged", func() bool { return strings.Contains(e.Slash(Ann, "/goal"), "1 of 10") })
			Has(t, "/goal", e.Slash(Ann, "/goal"), "paused")
			Has(t, "/status", e.Slash(Ann, "/status"), "Working: no")
			if turns := len(e.Model.Requests(goal)); turns != 1 {
				t.Errorf("%d turns, want 1", turns)
			}
		})
	}
}

func TestControlGoalIsRecalledInALongTurn(t *testing.T) {
	e, goal := OnTelegram(t).Start(), Word()
	var calls []Call
	for i := range 6 {
		calls = append(calls, Tool("write_file", "path", fmt.Sprint("page", i), "content", "x"))
	}
	e.Model.On(goal, Then("Done.", calls...))
	e.Slash(Ann, "/goal "+goal)
	Has(t, "the sixth request", e.AwaitRequest(goal, 5).Text(), "Keep to the goal")
}
