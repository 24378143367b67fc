package router

import (
	"strings"
	"testing"

	"magpie/store"
)

func TestACommandTouchesTheDiskOnlyOnceItIsAccepted(t *testing.T) {
	scenario(t, func(r *rig) {
		r.start()
		r.writeFile("test:ann", "a.txt", "new")
		_, err := r.router.Route(r.Context(), private("ann", "/files delete a.txt")) // as for a repeat, whose effects are dropped
		r.must(err)
		r.expect(private("ann", "/files"), "a.txt")
		r.expect(private("ann", "/files delete a.txt"), "is deleted")
		r.expect(private("ann", "/files"), "no files")
	})
}

func TestAQueuedCommandThatAKillCutShortIsNotRunAgain(t *testing.T) {
	scenario(t, func(r *rig) {
		r.writeFile("test:ann", "a.txt", "new")
		message := private("ann", "/files delete a.txt")
		r.expect(message, "")
		claimed, _, err := r.db.Claim(r.Context(), "", 1)
		r.must(err)
		turn, giveUp, err := r.router.nextTurn(r.Context(), claimed[0])
		r.must(err)
		r.must(r.db.Commit(r.Context(), claimed[0].Lease, store.Step{Consume: giveUp.Consume, Turn: &turn}))
		r.must(r.db.Commit(r.Context(), claimed[0].Lease, store.Step{Release: true}))
		r.start()
		if answer := r.delivered(message.Chat); !strings.Contains(answer, "restarted during /files") {
			t.Errorf("the answer is %q", answer)
		}
		r.expect(private("ann", "/files"), "a.txt")
	})
}
