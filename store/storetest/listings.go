package storetest

import (
	"fmt"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"magpie/store"
)

func recordsArePagedAndPurged(r *rig) {
	const kind, other = store.Kind[int]("paged"), store.Kind[int]("paged2")
	r.apply(store.Effects{Records: []store.Record{
		kind.Put("b", "a", 1), kind.Put("b", "B", 1), kind.Put("b", "ab", 1).For(-time.Second), kind.Put("b", "周", 1), kind.Put("b", "c", 1).For(time.Hour),
		kind.Put("aa", "a", 1), kind.Put("", "a", 1), other.Put("b", "a", 1), other.Put("z", "a", 1),
	}})
	page := func(after string, limit int) []string {
		records, err := r.db.Page(r.Context(), string(kind), "b", after, limit)
		r.must(err)
		return texts(records, func(record store.Record) string { return record.Name })
	}
	scopes := func() []store.ID {
		all, err := r.db.Scopes(r.Context(), string(kind))
		r.must(err)
		return all
	}
	r.equal("the first page", page("", 2), list("B", "a"))
	r.equal("the next", page("a", 2), list("c", "周"))
	r.equal("the scopes", scopes(), []store.ID{"", "aa", "b"})

	r.apply(store.Effects{Purges: []store.Purge{kind.Purge("b"), kind.Purge("aa")}, Records: []store.Record{kind.Put("b", "new", 1)}})
	r.equal("after a purge", page("", 9), list("new"))
	r.equal("the scopes after it", scopes(), []store.ID{"", "b"})
	kept, err := other.List(r.Context(), r.db, "b")
	r.must(err)
	r.equal("another kind", kept, []int{1})
}

func sessionsAreListed(r *rig) {
	for _, id := range []store.SessionID{"a:1", "a:1/x", "a:10", "a_1", "b:1", "a:%"} {
		r.apply(store.Effects{Inbox: []store.Input{{Session: id, Kind: store.Message}}})
	}
	find := func(prefix string, after store.SessionID, limit int) []string {
		ids, err := r.db.Sessions(r.Context(), prefix, after, limit)
		r.must(err)
		return texts(ids, func(id store.SessionID) string { return string(id) })
	}
	r.equal("all", find("", "", 9), list("a:%", "a:1", "a:1/x", "a:10", "a_1", "b:1"))
	r.equal("a page", find("a:1", "a:1", 1), list("a:1/x"))
	r.equal("a prefix is no pattern", find("a:%", "", 9), list("a:%"))
	r.equal("the prefix itself", find("b:1", "a", 9), list("b:1"))
}

func holdsKeepALimit(r *rig) {
	hold := func(id, day string) store.Hold {
		charge := store.Charge{ID: id, Day: day, Accounts: []store.ID{"ann", "all"}, Spend: store.Spend{Requests: 1, Input: 100, Micros: 7}}
		return store.Hold{Charge: charge, Limits: []store.Limit{{Account: "all", Micros: 1000}, {Account: "ann", Tokens: 500}}}
	}
	var (
		granted atomic.Int64
		wg      sync.WaitGroup
	)
	for i := range 20 {
		wg.Go(func() {
			h := hold(fmt.Sprint(i), "monday")
			passed, err := r.db.Reserve(r.Context(), h)
			if err == nil && passed == nil && granted.Add(1) > 2 {
				err = r.db.Apply(r.Context(), store.Effects{Charges: []store.Charge{h.Charge}})
			}
			if err != nil || passed != nil && passed.Account != "ann" {
				r.Errorf("passed %v, error %v", passed, err)
			}
		})
	}
	wg.Wait()
	// A hold and its charge may both be seen for a moment, which refuses too much and never too little.
	for i := 20; ; i++ {
		h := hold(fmt.Sprint(i), "monday")
		passed, err := r.db.Reserve(r.Context(), h)
		r.must(err)
		if passed != nil {
			break
		}
		granted.Add(1)
		r.apply(store.Effects{Charges: []store.Charge{h.Charge}})
	}
	r.equal("requests within the limit", granted.Load(), int64(5))
	passed, err := r.db.Reserve(r.Context(), hold("next", "tuesday"))
	r.must(err)
	r.equal("the limit passed on the next day", passed, (*store.Limit)(nil))

	r.crash()
	spent, _, err := store.Tallies.Get(r.Context(), r.db, "monday", "all")
	r.must(err)
	r.equal("the tally", spent, store.Spend{Requests: 3, Input: 300, Micros: 21})
	passed, err = r.db.Reserve(r.Context(), hold("again", "monday"))
	r.must(err)
	r.equal("the limit passed once the dead daemon's holds are gone", passed, (*store.Limit)(nil))

	large := hold("lowered", "friday")
	for _, size := range []int64{500, 400} {
		large.Input = size
		_, err = r.db.Reserve(r.Context(), large)
		r.must(err)
		large.Limits = nil
	}
	for _, fits := range []bool{true, false} {
		passed, err = r.db.Reserve(r.Context(), hold(fmt.Sprint(fits), "friday"))
		r.must(err)
		r.equal("room beside a hold that was lowered", passed == nil, fits)
	}
}

func holdsAreChargedAfterACrash(r *rig) {
	hold := func(id string, lost int64) store.Charge {
		charge := store.Charge{ID: id, Day: "monday", Accounts: []store.ID{"ann", "all"}, Spend: store.Spend{Requests: 1, Input: 1000}}
		_, err := r.db.Reserve(r.Context(), store.Hold{Charge: charge, Lost: store.Spend{Requests: 1, Output: lost, Micros: 7}})
		r.must(err)
		return charge
	}
	hold("open", 1)
	hold("changed", 10)
	hold("changed", 20)
	r.apply(store.Effects{Charges: []store.Charge{hold("charged", 300), {ID: hold("free", 4000).ID}}})
	for range 2 {
		r.crash()
		spent, _, err := store.Tallies.Get(r.Context(), r.db, "monday", "all")
		r.must(err)
		r.equal("the tally", spent, store.Spend{Requests: 3, Input: 1000, Output: 21, Micros: 14})
	}
}

func historyIsPagedAndPruned(r *rig) {
	write := func(step store.Step) {
		r.apply(inputs(message("a", "go")))
		r.commit(r.claim(1, "a")[0], step)
	}
	page := func(conversation, before, limit int) string {
		found, first, err := r.db.Transcript(r.Context(), "a", conversation, before, limit)
		r.must(err)
		return fmt.Sprint(first, texts(found, func(entry store.Entry) string { return entry.Text }))
	}
	write(store.Step{Journal: entries("earlier")})
	r.apply(store.Effects{Interrupts: []store.Interrupt{{Session: "a", Open: store.NewConversation}}})
	journal := entries("old", "trimmed", "kept", "last")
	journal[1].At = inAnHour()
	write(store.Step{Journal: journal, Trim: 2})
	r.equal("pages", list(page(2, math.MaxInt32, 3), page(2, 1, 3), page(1, 9, 3), page(3, 9, 3)), list("1 [trimmed kept last]", "0 [old]", "0 [earlier]", "0 []"))

	r.must(r.db.Prune(r.Context(), "a", time.Now().Add(-time.Minute)))
	r.equal("pruned", list(page(2, 9, 9), page(1, 9, 9)), list("1 [trimmed kept last]", "0 [earlier]"))
	r.must(r.db.Prune(r.Context(), "a", time.Now().Add(2*time.Hour)))
	conversations, err := r.db.Conversations(r.Context(), "a")
	r.must(err)
	r.equal("pruned again", list(page(2, 9, 9), page(1, 9, 9), fmt.Sprint(len(conversations))), list("2 [kept last]", "0 []", "1"))
	r.equal("the journal", r.journal("a"), list("kept", "last"))
}

func backlogCountsTheWork(r *rig) {
	later := message("d", "later")
	later.NotBefore = inAnHour()
	r.apply(store.Effects{
		Inbox:  []store.Input{message("a", "1"), message("b", "2"), message("c", "3"), later},
		Outbox: []store.Outgoing{origin("ann").Reply("1"), origin("ann").Reply("2"), origin("ben").Reply("3")},
		Tasks:  []store.Task{{ID: "j", Origin: origin("ann"), Next: inAnHour()}},
	})
	r.claim(1, "a")
	backlog, err := r.db.Backlog(r.Context())
	r.must(err)
	r.equal("the backlog", backlog, store.Backlog{Waiting: 2, Running: 1, Outgoing: 3, Tasks: 1})
}
