package scheduler

import (
	"path/filepath"
	"testing"
	"time"

	"magpie/store/bolt"
)

// Each scenario's clock starts at the same instant, so the second finds it set back by two hours.
func TestClockSetBackRepeatsNoRun(t *testing.T) {
	path := filepath.Join(t.TempDir(), "magpie.db")
	live := func(play func(*rig)) {
		scenario(t, func(r *rig) {
			db, err := bolt.Open(path)
			r.must(err)
			r.Store = db
			defer func() { r.must(db.Close()) }()
			play(r)
		})
	}
	live(func(r *rig) {
		r.create(ann, Request{Cron: "0 9 * * *", Text: "tea"})
		r.runFor(2 * time.Hour)
		r.sent(1)
	})
	live(func(r *rig) {
		r.runFor(day)
		r.sent(1)
		r.runFor(2 * time.Hour)
		r.sent(2)
	})
}
