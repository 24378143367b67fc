package postgres

import (
	"errors"
	"fmt"
	"log/slog"
	"reflect"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"magpie/store"
	"magpie/store/postgres/pgtest"
	"magpie/store/storetest"
)

var server pgtest.Server

func TestMain(m *testing.M) {
	defer server.Close()
	m.Run()
}

// Tests that wait for a lease to end give that node a short one. Others' outlast any stall of the machine.
const (
	short = "&lease=1s"
	long  = "&lease=1h"
)

func open(t testing.TB, url string) *DB {
	t.Helper()
	db, err := Open(t.Context(), url, slog.New(slog.DiscardHandler))
	must(t, err)
	t.Cleanup(func() { must(t, db.Close()) })
	return db
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestContract(t *testing.T) {
	storetest.Run(t, func(t *testing.T) func() store.Store {
		url := server.URL(t) + long
		return func() store.Store { return open(t, url) }
	})
}

func equal(t *testing.T, what string, got, want any) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("%s: got %+v, want %+v", what, got, want)
	}
}

func fails(t *testing.T, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got error %v, want %v", err, want)
	}
}

func says(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Fatalf("got error %v, want one with %q", err, want)
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for began := time.Now(); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Since(began) > 2*time.Minute {
			t.Fatalf("never: %s", what)
		}
	}
}

func count(t *testing.T, db *DB, from string) int {
	t.Helper()
	counts, err := list(t.Context(), db, pgx.RowTo[int], `select count(*) from `+from)
	must(t, err)
	return counts[0]
}

func TestNodesStartAtOnce(t *testing.T) {
	t.Parallel()
	url := server.URL(t) + long
	var (
		wg    sync.WaitGroup
		nodes [6]*DB
		errs  [6]error
	)
	for i := range nodes {
		wg.Go(func() { nodes[i], errs[i] = Open(t.Context(), url, slog.New(slog.DiscardHandler)) })
	}
	wg.Wait()
	must(t, errors.Join(errs[:]...))
	for i, db := range nodes {
		others, err := db.Others(t.Context())
		must(t, errors.Join(err, db.Close()))
		equal(t, "other nodes", others, len(nodes)-1-i)
	}
}

func TestNewerSchemaIsRefusedUntouched(t *testing.T) {
	t.Parallel()
	url := server.URL(t) + long
	db := open(t, url)
	must(t, db.run(t.Context(), func(b *batch) { b.queue(`update format set version = 999`) }))
	_, err := Open(t.Context(), url, db.log)
	says(t, err, "run the newer Magpie")
	equal(t, "the version and the nodes", count(t, db, `format, nodes where version = 999`), 1)
}

func TestErrorsNameTheFixAndNoPassword(t *testing.T) {
	t.Parallel()
	url := server.URL(t) + "&password=hunter2"
	nowhere := "?host=" + t.TempDir()
	for url, want := range map[string]string{
		"postgres://u:hunter2@[/db" + nowhere:             "percent-encoded",
		"postgres://u:hunter2%zz@/db" + nowhere:           "percent-encoded",
		"postgres://u:hunter2@/db" + nowhere:              "check that the server is running",
		url + "&dbname=x@hunter2":                         "percent-encoded",
		url + "&lease=soon":                               "such as lease=7s",
		url + "&lease=1ms":                                "such as lease=7s",
		url + "&user=unknown":                             "check the user and password",
		url + "&dbname=unknown":                           "create the database",
		url + "&default_transaction_read_only=on" + short: "primary server",
	} {
		_, err := Open(t.Context(), url, slog.New(slog.DiscardHandler))
		says(t, err, want)
		if strings.Contains(err.Error(), "hunter2") {
			t.Errorf("the password is in %q", err)
		}
	}
}

func TestBookkeepingIsDeleted(t *testing.T) {
	t.Parallel()
	url := server.URL(t)
	db := open(t, url+long)
	const kind = store.Kind[int]("k")
	effects := store.Effects{Records: []store.Record{kind.Put("", "lasting", 1), kind.Put("", "fresh", 1).For(time.Hour)}}
	for i := range 100 {
		effects.Records = append(effects.Records, kind.Put("", fmt.Sprint(i), 1).For(-time.Second))
	}
	must(t, db.Apply(t.Context(), effects))
	must(t, db.Close())
	must(t, insist(t, open(t, url+short), message("a", "hello")))
	db = open(t, url+long)
	eventually(t, "only what lasts is left", func() bool { return count(t, db, "records") == 2 && count(t, db, "receipts") == 0 })
}

// The dry run must find all of a write's keys, though it sees none of the stored rows.
func TestAWriteTakesTwoRoundTrips(t *testing.T) {
	t.Parallel()
	db, ctx := open(t, server.URL(t)+long), t.Context()
	db.stop() // so that no announcement is counted
	db.background.Wait()
	twoTrips := func(what string, write func() error) {
		t.Helper()
		before := db.roundTrips.Load()
		must(t, write())
		equal(t, "the round trips of "+what, db.roundTrips.Load()-before, int64(2))
	}
	const notes = store.Kind[string]("note")
	task := store.Task{ID: "j", Origin: ann(), Next: time.Now()}
	first := message("s", "hello")
	first.Tasks, first.Records = []store.Task{task}, []store.Record{notes.Put("", "a", "one")}
	twoTrips("Accept", func() error { return db.Accept(ctx, []store.Arrival{{Key: "1", Effects: first}}, nil) })

	held := claim(t, db)
	step := store.Step{Journal: []store.Entry{{Text: "hello"}}, Effects: reply("hi")}
	task.Version = 1
	step.Tasks, step.Records = []store.Task{task}, []store.Record{notes.Put("", "a", "two").If(1), notes.Put("", "b", "one")}
	twoTrips("Commit", func() error { return db.Commit(ctx, held.Lease, step) })

	outbox, err := db.Outbox(ctx, ann().Address)
	must(t, err)
	outcome := store.Outcome{Message: outbox[0], Finished: true, Effects: message("other", "sent")}
	twoTrips("Settle", func() error { return db.Settle(ctx, outcome) })

	for _, number := range []int{store.NewConversation, 1} {
		opening := store.Effects{Interrupts: []store.Interrupt{{Session: "s", Open: number}}}
		twoTrips("an interrupt", func() error { return db.Apply(ctx, opening) })
	}
}
