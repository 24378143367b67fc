package storetest

import (
	"fmt"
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
		if r.must(err); passed != nil {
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
}
