package scheduler

import (
	"context"
	"net/http"
	"net/http/httptest"
	"testing"

	"magpie/internal/feature"
	"magpie/store"
)

func TestOnlyListingAndCancellingWorkWithTheGroupOff(t *testing.T) {
	ops := new(Scheduler).ops()
	for text, works := range map[string]bool{
		"": true, "list": true, "cancel a": true,
		"history": false, "edit a in 1h": false, "pause a": false, "resume a": false, "run a": false, "snooze": false, "done": false,
	} {
		op, _, _ := feature.FindCommand(ops, "tasks", text)
		if err := op.Permit(newCall(), []feature.Group{feature.Schedules}); (err == nil) != works {
			t.Errorf("/tasks %s: %v", text, err)
		}
	}
}

func TestBadInputIsAnsweredInTheChat(t *testing.T) {
	scenario(t, func(r *rig) {
		id := r.create(ann, Request{In: "1h", Text: "tea"}).ID
		for line, want := range map[string]string{
			"/remind":                           "Say when and what",
			"/remind 1999-01-01 10:00 tea":      "No reminder was set",
			"/tasks cancel":                     "/tasks cancel ID",
			"/tasks history x":                  "nothing scheduled here",
			"/tasks pause x":                    "nothing scheduled here",
			"/tasks done":                       "no such reminder",
			"/tasks edit " + id + " colour red": "To change one",
			"/tasks edit " + id + " every 1s":   "at least 1m apart",
		} {
			r.has(r.slash(line), want)
		}
	})
}

func TestTheOperatorSeesEachTaskOnce(t *testing.T) {
	scenario(t, func(r *rig) {
		r.create(annInGroup, Request{In: "1h", Text: "tea"})
		r.create(benInGroup, Request{In: "2h", Text: "cake"})
		r.People = func(context.Context) ([]store.ID, error) { return []store.ID{ann.Person, benInGroup.Person}, nil }
		for operator, want := range map[bool]int{false: 1, true: 2} {
			request := &feature.Request{Call: &feature.Call{Origin: ann, Owner: operator}, Scope: ann, Limit: 9, HTTP: httptest.NewRequest(http.MethodGet, "/tasks", nil)}
			page, err := r.serveList(r.Context(), request)
			r.must(err)
			if items := page.(feature.Listing[taskInfo]).Items; len(items) != want {
				r.Errorf("as operator %v, Ann sees %+v", operator, items)
			}
		}
	})
}
