package e2e

import (
	"testing"

	. "magpie/e2e/rig"
)

func TestAWatchersTurnThatEndsItsSubscriptionStillAnswers(t *testing.T) {
	e, event, answer := OnTelegram(t).Start(), Word(), Word()
	e.Model.On(event, Then(answer, Tool("component", "action", "unsubscribe", "name", "once")))
	Worked(t, e.Use(Owner, component("once", "description: Fires\nwatch: {run: [sh, main.sh], every: 1h, mode: do}\n", "echo "+event)))
	e.Deliver(Incoming{From: Owner, Text: "/trust once"})
	e.AwaitText(DM(Owner), answer)
	Has(t, "the result", e.AwaitRequest(event, 1).Results()[0], "Unsubscribed")
}
