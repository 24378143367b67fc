package postgres

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"testing"

	"magpie/store"
	"magpie/store/bolt"
	"magpie/store/storetest"
)

func openBolt(t *testing.T) *bolt.DB {
	db, err := bolt.Open(filepath.Join(t.TempDir(), "magpie.db"))
	must(t, err)
	t.Cleanup(func() { must(t, db.Close()) })
	return db
}

func copyTo[S store.Store](t *testing.T, from store.Store, to S) S {
	t.Helper()
	var copied, verified int
	must(t, store.Copy(t.Context(), from, to, func(c, v int) { copied, verified = c, v }))
	if copied == 0 || verified != copied {
		t.Fatalf("%d items were copied and %d verified", copied, verified)
	}
	return to
}

func TestBackEndsAgreeBeforeAndAfterCopies(t *testing.T) {
	t.Parallel()
	for seed := range uint64(3) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			file := openBolt(t)
			database := open(t, server.URL(t)+long)
			storetest.Compare(t, seed, 300, file, database)

			there := copyTo(t, file, open(t, server.URL(t)+long))
			back := copyTo(t, there, openBolt(t))
			storetest.Compare(t, seed+100, 100, back, there)
			copyTo(t, database, openBolt(t))
		})
	}
}

func TestWorkGoesOnAfterACopy(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	var from store.Store = openBolt(t)
	must(t, errors.Join(from.Apply(ctx, message("s", "first")), from.Apply(ctx, reply("first"))))
	for i, to := range []store.Store{open(t, server.URL(t)+long), openBolt(t)} {
		claimed, _, err := from.Claim(ctx, "", 9)
		must(t, err)
		equal(t, "sessions due", len(claimed), 1)
		must(t, from.Commit(ctx, claimed[0].Lease, store.Step{Journal: []store.Entry{{Text: "a"}, {Text: "b"}}, Trim: 1, Turn: &store.Turn{Steps: i + 1}}))
		before, err := from.Outbox(ctx, ann().Address)
		must(t, err)

		from = copyTo(t, from, to)
		must(t, errors.Join(to.Apply(ctx, message("s", fmt.Sprint(i))), to.Apply(ctx, reply(fmt.Sprint(i)))))
		after, err := to.Outbox(ctx, ann().Address)
		must(t, err)
		before[0].Reached++
		equal(t, "the letters that were copied", after[:len(before)], before)
		inbox, err := to.Inbox(ctx, "s")
		must(t, err)
		journal, err := to.Journal(ctx, "s")
		must(t, err)
		state, err := to.Session(ctx, "s")
		must(t, err)
		equal(t, "the last input, entries in use, and steps", []any{inbox[i+1].Text, len(journal), state.Turn.Steps}, []any{fmt.Sprint(i), i + 1, i + 1})
	}
}

// lossy drops messages as it loads.
type lossy struct{ store.Store }

func (l lossy) Load(ctx context.Context, dump store.Dump) error {
	return l.Store.Load(ctx, func(ctx context.Context, each func(store.Item) error) error {
		return dump(ctx, func(item store.Item) error {
			if item.Message != nil {
				return nil
			}
			return each(item)
		})
	})
}

func TestCopyNoticesALoss(t *testing.T) {
	t.Parallel()
	from := openBolt(t)
	must(t, from.Apply(t.Context(), reply("hi")))
	says(t, store.Copy(t.Context(), from, lossy{openBolt(t)}, func(int, int) {}), "differs from the original")
}

func TestDumpIsOfOneInstant(t *testing.T) {
	t.Parallel()
	db := open(t, server.URL(t)+long)
	must(t, db.Apply(t.Context(), message("s", "hello")))
	items := 0
	must(t, db.Dump(t.Context(), func(store.Item) error {
		items++
		return db.Apply(t.Context(), reply("meanwhile"))
	}))
	equal(t, "items", items, 2)
}

func TestLoadAndDaemonsExcludeEachOther(t *testing.T) {
	t.Parallel()
	url := server.URL(t) + long
	db, other := open(t, url), open(t, url)
	join := func(ctx context.Context, _ func(store.Item) error) error {
		_, err := Open(ctx, url, db.log)
		return err
	}
	says(t, db.Load(t.Context(), join), "stop all its daemons")
	must(t, other.Close())
	says(t, db.Load(t.Context(), join), "being copied into it")
}
