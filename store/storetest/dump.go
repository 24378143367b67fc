package storetest

import (
	"context"
	"errors"
	"fmt"

	"magpie/store"
)

// odd has what text columns refuse or misread.
const odd = "a\x00\xff\\x41"

func (r *rig) dump() (items []store.Item) {
	r.Helper()
	r.must(r.db.Dump(r.Context(), func(item store.Item) error {
		items = append(items, item)
		return nil
	}))
	return items
}

func namesAreBytes(r *rig) {
	names := list("", "B", "a", odd, "a\x01", "b", "周", "\xff", "\xff\xff")
	for _, name := range names {
		r.apply(records(setting.Put(store.ID(name), name, "nul\x00"), setting.Put("a", name, "x")))
		r.apply(inputs(message(store.SessionID("s"+name), "nul\x00 and \xff")))
	}
	scopes, err := r.db.Scopes(r.Context(), string(setting))
	r.must(err)
	r.equal("scopes", texts(scopes, func(id store.ID) string { return string(id) }), names)
	page, err := r.db.Page(r.Context(), string(setting), "a", "a", 2)
	r.must(err)
	r.equal("a page", texts(page, func(record store.Record) string { return record.Name }), names[3:5])
	value, _ := r.setting(odd, odd)
	r.equal("a value", value, "nul\x00")
	ids, err := r.db.Sessions(r.Context(), "s\xff", "", 9)
	r.must(err)
	r.equal("sessions", ids, []store.SessionID{"s\xff", "s\xff\xff"})
	r.equal("a text", r.inbox("s"+odd), list("nul\x00 and \ufffd"))

	var dumped []string
	for _, item := range r.dump() {
		if item.Input != nil {
			dumped = append(dumped, string(item.Input.Session[1:]))
		}
	}
	r.equal("the order of a dump", dumped, names)
}

func loadIsAllOrNothing(r *rig) {
	const count = 5000 // more than a back end writes at once
	load := func(end error) error {
		return r.db.Load(r.Context(), func(_ context.Context, each func(store.Item) error) error {
			for i := range count {
				if err := each(store.Item{Record: new(setting.Put("a", fmt.Sprintf("%04d", i), "x").If(7))}); err != nil {
					return err
				}
			}
			return end
		})
	}
	broken := errors.New("the source broke")
	r.fails(load(broken), broken)
	r.crash()
	r.equal("items after a failure", len(r.dump()), 0)
	r.must(load(nil))
	r.crash()
	r.fails(load(nil), store.ErrNotEmpty)
	r.equal("items", len(r.dump()), count)
	_, version := r.setting("a", "4999")
	r.equal("a version", version, int64(7))
	r.fails(r.db.Dump(r.Context(), func(store.Item) error { return broken }), broken)
}
