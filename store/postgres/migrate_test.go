package postgres

import (
	"testing"

	"magpie/store"
)

func TestFailedMigrationLeavesTheDataUsable(t *testing.T) {
	t.Parallel()
	const notes = store.Kind[string]("note")
	url := server.URL(t) + long
	db := open(t, url)
	must(t, db.Apply(t.Context(), store.Effects{Records: []store.Record{notes.Put("", "a", "kept")}}))
	// The first migration then runs again, and meets its own tables.
	must(t, db.run(t.Context(), func(b *batch) { b.queue(`update format set version = 0`) }))
	_, err := Open(t.Context(), url, db.log)
	says(t, err, "applying migration 1")
	equal(t, "the version and the nodes", count(t, db, `format, nodes where version = 0`), 1)
	note, _, err := notes.Get(t.Context(), db, "", "a")
	must(t, err)
	equal(t, "the note", note, "kept")
}

func TestFirstSchemaIsMigratedUnderARunningNode(t *testing.T) {
	t.Parallel()
	url := server.URL(t) + long
	old := open(t, url)
	must(t, old.run(t.Context(), func(b *batch) {
		b.queue(`alter table holds drop column lost`)
		b.queue(`update format set version = 1`)
	}))
	db := witness(open(t, url))
	must(t, old.run(t.Context(), func(b *batch) { // a hold as that version makes it
		b.queue(`insert into holds select 'a', $1, 'monday', '{all}', 5, 0`, old.node.Load().id)
	}))
	expire(t, db, old)
	must(t, db.reap())
	equal(t, "holds and tallies", []int{count(t, db, "holds"), count(t, db, "tallies")}, []int{0, 0})
}
