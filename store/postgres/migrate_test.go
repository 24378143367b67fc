package postgres

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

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

// toFirstSchema takes a database back to how the first version has it, with a node of that version which lives for a time.
func toFirstSchema(t *testing.T, url string, life time.Duration, entries int) *pgx.Conn {
	must(t, open(t, url).Close())
	conn, err := pgx.Connect(t.Context(), strings.TrimSuffix(url, long))
	must(t, err)
	t.Cleanup(func() { _ = conn.Close(context.Background()) })
	_, err = conn.Exec(t.Context(), fmt.Sprintf(`set search_path = magpie;
		alter table holds drop column lost;
		alter table nodes drop column format;
		alter table receipts drop column format;
		update format set version = 1;
		insert into nodes select 1, 'old', clock_timestamp() + interval '%d ms';
		insert into holds select 'a', 1, 'monday', '{all}', 5, 0;
		insert into holds select 'b', 1, 'monday', array['ann', '{"ID": "b", "Day": "monday", "Accounts": ["ann"], "requests": 1}']::bytea[], 5, 0;
		insert into inbox values ('t/job/a', 1, '{"kind": "task", "run": {"job": "a", "mode": "do"}}');
		insert into journal select 't:1', 1, n, 0, '{"role": "tool", "text": "error: no"}' from generate_series(0, %d) n`, life.Milliseconds(), entries-1))
	must(t, err)
	return conn
}

func TestFirstSchemaIsMigratedOnceItsNodesAreGone(t *testing.T) {
	t.Parallel()
	const entries = 2*itemsPerTrip + 1
	url := server.URL(t) + long
	old := toFirstSchema(t, url, time.Second, entries)
	db := longConnected(open(t, url))
	must(t, db.reap())
	equal(t, "holds and tallies", []int{count(t, db, "holds"), count(t, db, "tallies")}, []int{0, 1})
	spent, _, err := store.Tallies.Get(t.Context(), db, "monday", "ann")
	equal(t, "the charge for the killed node's request", []any{spent.Requests, err}, []any{int64(1), nil})
	inbox, err := db.Inbox(t.Context(), "t/job/a")
	must(t, err)
	equal(t, "the kind", inbox[0].Run.Kind, "job.do")
	equal(t, "the failures", count(t, db, `journal where position('"failed":true' in data) > 0`), entries)

	// An old node that wakes up can neither join nor begin a write.
	_, err = old.Exec(t.Context(), `insert into nodes select 2, 'old', clock_timestamp()`)
	says(t, err, "format")
	_, err = old.Exec(t.Context(), `insert into receipts (id) values (1) on conflict do nothing`)
	says(t, err, "format")
}

func TestNoMigrationUnderARunningNode(t *testing.T) {
	t.Parallel()
	url := server.URL(t)
	old := toFirstSchema(t, url+long, time.Hour, 1)
	// pg_dump holds such a lock. A node that waited behind it would hold up the old node's renewals.
	_, err := old.Exec(t.Context(), `begin; lock table nodes in access share mode`)
	must(t, err)
	_, err = Open(t.Context(), url+short, slog.New(slog.DiscardHandler))
	says(t, err, "stop all of its daemons")
	var version int
	must(t, old.QueryRow(t.Context(), `select version from format`).Scan(&version))
	equal(t, "the version", version, 1)
}

func TestNodesThatStartTogetherMigrateOnce(t *testing.T) {
	t.Parallel()
	const entries = 2 * itemsPerTrip
	url := server.URL(t) + long
	toFirstSchema(t, url, 0, entries)
	var (
		wg    sync.WaitGroup
		nodes [3]*DB
	)
	for i := range nodes {
		wg.Go(func() {
			var err error
			if nodes[i], err = Open(t.Context(), url, slog.New(slog.DiscardHandler)); err != nil {
				t.Error(err)
			}
		})
	}
	wg.Wait()
	for _, db := range nodes {
		if db != nil {
			defer func() { must(t, db.Close()) }()
			inbox, err := db.Inbox(t.Context(), "t/job/a")
			must(t, err)
			equal(t, "the kind", inbox[0].Run.Kind, "job.do") // a second rewrite would find no mode
		}
	}
}

func TestAMigrationThatIsCutOffChangesNothing(t *testing.T) {
	t.Parallel()
	url := server.URL(t) + long
	old := toFirstSchema(t, url, 0, 1)
	// The journal is rewritten last, so this lock stops the migration after all else.
	_, err := old.Exec(t.Context(), `begin; select from journal for update`)
	must(t, err)
	opened := make(chan error)
	go func() {
		_, err := Open(t.Context(), url, slog.New(slog.DiscardHandler))
		opened <- err
	}()
	eventually(t, "the migration is cut off", func() bool {
		tag, err := old.Exec(t.Context(), `select pg_terminate_backend(pid) from pg_locks where pg_backend_pid() = any(pg_blocking_pids(pid))`)
		return err == nil && tag.RowsAffected() > 0
	})
	says(t, <-opened, "applying migration 4")
	var untouched bool
	must(t, old.QueryRow(t.Context(), `select version = 1 and position('"mode"' in data) > 0 from format, inbox`).Scan(&untouched))
	equal(t, "whether format 1 is untouched", untouched, true)
	_, err = old.Exec(t.Context(), `commit`)
	must(t, err)
	equal(t, "the failures", count(t, open(t, url), `journal where position('"failed":true' in data) > 0`), 1)
}
