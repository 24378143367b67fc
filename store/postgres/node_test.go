package postgres

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"magpie/store"
	"magpie/store/postgres/pgtest"
)

func ann() store.Origin {
	return store.Origin{Person: "test:ann", Account: "test:ann", Address: store.PrivateChat("test:ann")}
}

func message(session store.SessionID, text string) store.Effects {
	return store.Effects{Inbox: []store.Input{{Session: session, Kind: store.Message, Origin: ann(), Text: text}}}
}

func reply(text string) store.Effects {
	return store.Effects{Outbox: []store.Outgoing{ann().Reply(text)}}
}

func insist(t *testing.T, db *DB, effects store.Effects) error {
	return store.RetryWrite(t.Context(), db.log, func(ctx context.Context) error { return db.Apply(ctx, effects) })
}

func claim(t *testing.T, db *DB) store.Session {
	t.Helper()
	var claimed []store.Session
	eventually(t, "a session is claimed", func() bool {
		claimed, _, _ = db.Claim(t.Context(), "", 1)
		return len(claimed) == 1
	})
	return claimed[0]
}

func await[T any](t *testing.T, what string, from <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-from:
	case <-time.After(2 * time.Minute):
		t.Fatalf("never: %s", what)
	}
	return value
}

// lead reports the context of each term that a node has in a role.
func lead(ctx context.Context, t *testing.T, db *DB) <-chan context.Context {
	terms := make(chan context.Context, 100)
	var wg sync.WaitGroup
	t.Cleanup(wg.Wait)
	wg.Go(func() {
		db.Lead(ctx, "role", func(ctx context.Context) {
			terms <- ctx
			<-ctx.Done()
		})
	})
	return terms
}

// expire stands for the passing of a node's lease, by the database's clock.
func expire(t *testing.T, by, of *DB) {
	t.Helper()
	must(t, by.run(t.Context(), func(b *batch) {
		b.queue(`update nodes set expires = clock_timestamp() where id = $1`, of.node.Load().id)
	}))
}

// longConnected makes a node one that has long been in touch with the database.
func longConnected(db *DB) *DB {
	n := db.node.Load()
	n.mu.Lock()
	defer n.mu.Unlock()
	n.healthySince = time.Now().Add(-db.lease)
	return db
}

func TestRolePassesAtOnce(t *testing.T) {
	t.Parallel()
	url := server.URL(t) + long
	a, b := open(t, url), open(t, url)
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	first := await(t, "a leads", lead(ctx, t, a))
	terms := lead(t.Context(), t, b)
	must(t, a.Apply(first, reply("hi")))
	equal(t, "b's terms", len(terms), 0)
	stop()
	second := await(t, "b leads", terms)
	fails(t, a.Apply(context.WithoutCancel(first), reply("stale")), store.ErrLeaseLost)

	must(t, b.Apply(second, message("s", "hello")))
	claim(t, b)
	terms, ready := lead(t.Context(), t, a), a.Watch(t.Context(), store.SessionReady)
	must(t, b.Close())
	await(t, "b's term ends", second.Done())
	await(t, "a leads again", terms)
	await(t, "a is woken", ready)
	equal(t, "crashes", claim(t, a).Crashes, 1)
}

func TestStalledNodeIsFencedAndJoinsAgain(t *testing.T) {
	t.Parallel()
	url := server.URL(t)
	link := newLink(t, url)
	a := open(t, link.url+long)
	b := longConnected(open(t, url+long))
	must(t, a.Apply(t.Context(), message("s", "hello")))
	must(t, a.Apply(t.Context(), reply("once")))
	hold := store.Hold{Charge: store.Charge{ID: "a", Accounts: []store.ID{"all"}, Spend: store.Spend{Input: 6}}, Limits: []store.Limit{{Account: "all", Tokens: 10}}}
	_, err := a.Reserve(t.Context(), hold)
	must(t, err)
	held := claim(t, a)
	terms := lead(t.Context(), t, a)
	term := await(t, "a leads", terms)
	stale := context.WithoutCancel(term)
	due, _, err := a.Due(term, "test", 1, nil)
	must(t, err)

	// a stops in the middle of a commit, with the session locked, and its own clock stands still.
	link.stall.Store(true)
	late := make(chan error)
	go func() { late <- a.Commit(t.Context(), held.Lease, store.Step{Effects: reply("late")}) }()
	await(t, "a stalls", link.stalled)
	ctx, resign := context.WithCancel(t.Context())
	defer resign()
	others := lead(ctx, t, b)
	expire(t, b, a)
	must(t, b.reap())
	await(t, "b leads", others)
	equal(t, "crashes", claim(t, b).Crashes, 1)
	hold.ID = "b"
	passed, err := b.Reserve(t.Context(), hold)
	equal(t, "the limit passed, and the error", []any{passed, err}, []any{(*store.Limit)(nil), nil})

	link.down.Store(false)
	lost := a.Watch(t.Context(), store.LeaseLost)
	again, _, err := a.Due(stale, "test", 1, nil)
	equal(t, "letters for the stale leader, and the error", []any{len(again), err}, []any{0, nil})
	fails(t, a.Settle(stale, store.Outcome{Message: due[0], Requeue: true}), store.ErrLeaseLost)
	fails(t, a.Accept(stale, []store.Arrival{{Key: "1", Effects: reply("stale")}}, nil), store.ErrLeaseLost)
	if await(t, "the stalled commit ends", late) == nil {
		t.Error("the stalled commit was made")
	}
	fails(t, a.Commit(t.Context(), held.Lease, store.Step{}), store.ErrLeaseLost)
	await(t, "a's term ends", term.Done())
	await(t, "a is told", lost)
	gone, err := a.Renew(t.Context(), []store.Lease{held.Lease})
	equal(t, "lost leases, and the error", []any{gone, err}, []any{[]store.Lease{held.Lease}, nil})
	outbox, err := b.Outbox(t.Context(), ann().Address)
	equal(t, "the outbox, and the error", []any{outbox, err}, []any{due, nil})

	resign()
	must(t, a.Apply(await(t, "a leads again", terms), message("s2", "hello")))
	fails(t, a.Apply(stale, reply("stale")), store.ErrLeaseLost)
	equal(t, "a's new session", claim(t, a).Session, store.SessionID("s2"))
}

// This one leaves everything to the nodes' own timers.
func TestSilentNodeStopsBeforeItIsTakenOver(t *testing.T) {
	t.Parallel()
	url := server.URL(t)
	link := newLink(t, url)
	a := open(t, link.url+"&lease=2s")
	b := open(t, url+"&lease=2s")
	must(t, insist(t, b, message("s", "hello")))
	terms := lead(t.Context(), t, a)
	await(t, "a leads", terms)
	before := a.node.Load()
	held := claim(t, a)
	thaw := link.freeze(t)

	await(t, "b leads", lead(t.Context(), t, b))
	claim(t, b)
	equal(t, "a still works", before.alive(), false)
	gone, err := a.Renew(t.Context(), []store.Lease{held.Lease})
	equal(t, "lost leases, and the error", []any{gone, err}, []any{[]store.Lease{held.Lease}, nil})
	thaw()
	eventually(t, "a joins again", func() bool { return a.node.Load() != before })
	fails(t, a.Commit(t.Context(), held.Lease, store.Step{}), store.ErrLeaseLost)
}

func TestShortOutageIsNotNoticed(t *testing.T) {
	t.Parallel()
	server := pgtest.Private(t)
	url := server.URL(t) + long
	db := open(t, url)
	must(t, db.Apply(t.Context(), message("s", "hello")))
	held := claim(t, db)
	term := await(t, "it leads", lead(t.Context(), t, db))
	server.Stop(t)
	done := make(chan error, 1)
	go func() {
		done <- store.RetryWrite(term, db.log, func(ctx context.Context) error { return db.Commit(ctx, held.Lease, store.Step{Effects: reply("hi")}) })
	}()
	server.Start(t)
	must(t, errors.Join(await(t, "the commit", done), term.Err()))
	equal(t, "letters", count(t, db, "outbox"), 1)
}

// A read that failed while the lease lasts would have its turn answered with an error.
func TestCallWaitsAsLongAsTheLeaseLasts(t *testing.T) {
	t.Parallel()
	server := pgtest.Private(t)
	db := open(t, server.URL(t)+long)
	db.timeout = 2 * time.Second
	server.Stop(t)
	done := make(chan error, 1)
	go func() {
		_, err := db.Inbox(t.Context(), "s")
		done <- err
	}()
	time.Sleep(db.timeout)
	server.Start(t)
	must(t, await(t, "the read", done))
}

func TestLongOutageCountsNoCrash(t *testing.T) {
	t.Parallel()
	server := pgtest.Private(t)
	url := server.URL(t)
	db := open(t, url+"&lease=2s")
	must(t, insist(t, db, message("s", "hello")))
	held := claim(t, db)
	terms := lead(t.Context(), t, db)
	await(t, "it leads", terms)
	server.Stop(t)
	await(t, "the node ends", db.node.Load().life.Done())
	fails(t, db.Commit(t.Context(), held.Lease, store.Step{}), store.ErrLeaseLost)
	says(t, db.Accept(t.Context(), []store.Arrival{{Key: "1"}}, nil), "check that the server is running")
	server.Start(t)

	// A node that is first to be back must leave the others to retire themselves.
	must(t, open(t, url+long).reap())
	await(t, "it leads again", terms)
	equal(t, "crashes", claim(t, db).Crashes, 0)
	await(t, "a signal with no announcement", db.Watch(t.Context(), store.TaskChanged))
}

func TestNewcomerWaitsBeforeItCountsCrashes(t *testing.T) {
	t.Parallel()
	url := server.URL(t) + long
	a, b := open(t, url), open(t, url)
	must(t, a.Apply(t.Context(), message("s", "hello")))
	claim(t, a)
	expire(t, b, a)
	must(t, b.reap())
	equal(t, "held sessions", count(t, b, "sessions where node is not null"), 1)
	must(t, a.renew(a.node.Load()))
	equal(t, "crashes", claim(t, b).Crashes, 0)
}

func TestWritesAreMadeOnceWhateverIsLost(t *testing.T) {
	t.Parallel()
	link := newLink(t, server.URL(t))
	db := open(t, link.url+long)
	effects := reply("hi")
	effects.Charges = []store.Charge{{Day: "monday", Accounts: []store.ID{"all"}, Spend: store.Spend{Requests: 1}}}
	for round, loss := range []*atomic.Bool{&link.loseAnswer, &link.loseCommit} {
		lose := func(write func() error) {
			t.Helper()
			loss.Store(true)
			must(t, write())
			equal(t, "the loss is still to come", loss.Load(), false)
		}
		lose(func() error { return db.Apply(t.Context(), message("s", "hello")) })
		var claimed []store.Session
		lose(func() (err error) {
			claimed, _, err = db.Claim(t.Context(), "", 1)
			return err
		})
		equal(t, "sessions claimed", len(claimed), 1)
		lose(func() error {
			return db.Commit(t.Context(), claimed[0].Lease, store.Step{Journal: []store.Entry{{Text: "hi"}}, Effects: effects})
		})
		outbox, _, err := db.Due(t.Context(), "test", 1, nil)
		must(t, err)
		lose(func() error { return db.Settle(t.Context(), store.Outcome{Message: outbox[0], Effects: effects}) })
		spent, _, err := store.Tallies.Get(t.Context(), db, "monday", "all")
		must(t, err)
		n := round + 1
		equal(t, "inputs, entries, letters and charges", []int{count(t, db, "inbox"), count(t, db, "journal"), count(t, db, "outbox"), int(spent.Requests)}, []int{n, n, 2 * n, 2 * n})
	}
}

func TestAReceiptOutlastsTheLease(t *testing.T) {
	t.Parallel()
	link := newLink(t, server.URL(t))
	db := open(t, link.url+long)
	must(t, db.Apply(t.Context(), message("s", "hello")))
	held := claim(t, db)
	link.stayDown.Store(true)
	link.loseAnswer.Store(true)
	done := make(chan error)
	tries := make(chan error, 100)
	go func() {
		done <- store.RetryWrite(t.Context(), db.log, func(ctx context.Context) error {
			err := db.Commit(ctx, held.Lease, store.Step{Effects: reply("hi")})
			tries <- err
			return err
		})
	}()
	eventually(t, "the answer is lost", link.down.Load)
	db.node.Load().lapse()
	if err := await(t, "the first try ends", tries); err == nil || errors.Is(err, store.ErrLeaseLost) {
		t.Fatalf("an unknown outcome gave %v", err)
	}
	link.down.Store(false)
	must(t, await(t, "the commit", done))
	equal(t, "letters", count(t, db, "outbox"), 1)
}
