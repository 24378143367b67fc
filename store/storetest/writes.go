package storetest

import (
	"errors"
	"fmt"
	"sync"
	"time"

	"magpie/store"
)

const setting = store.Kind[string]("setting")

func (r *rig) setting(scope store.ID, name string) (string, int64) {
	r.Helper()
	value, version, err := setting.Get(r.Context(), r.db, scope, name)
	r.must(err)
	return value, version
}

func records(all ...store.Record) store.Effects { return store.Effects{Records: all} }

func acceptDropsRepeats(r *rig) {
	accept := func(channel, cursor string, keys ...string) {
		var arrivals []store.Arrival
		for _, key := range keys {
			arrivals = append(arrivals, store.Arrival{Channel: channel, Key: key, Effects: inputs(message("a", channel+key))})
		}
		r.must(r.db.Accept(r.Context(), arrivals, []store.Record{setting.Put("", "cursor", cursor)}))
	}
	accept("x", "first", "2", "1", "2")
	r.crash()
	accept("y", "second", "1")
	accept("x", "third", "1")
	r.equal("inbox", r.inbox("a"), list("x2", "x1", "y1"))
	cursor, _ := r.setting("", "cursor")
	r.equal("cursor", cursor, "third")
}

func effectsAreAtomic(r *rig) {
	arrival := store.Arrival{Channel: "x", Key: "1", Effects: store.Effects{
		Inbox:   []store.Input{message("a", "hello")},
		Outbox:  []store.Outgoing{origin("ann").Reply("hi")},
		Tasks:   []store.Task{task("j", "ann", inAnHour())},
		Records: []store.Record{setting.Put("", "stale", "x").If(7)},
	}}
	cursors := []store.Record{setting.Put("", "cursor", "1")}
	r.fails(r.db.Accept(r.Context(), []store.Arrival{arrival}, cursors), store.ErrConflict)
	cursor, _ := r.setting("", "cursor")
	r.equal("what was written", fmt.Sprint(r.inbox("a"), r.due(), r.tasks("test:ann"), cursor), "[] [] []")

	arrival.Records = nil
	r.must(r.db.Accept(r.Context(), []store.Arrival{arrival}, cursors))
	r.equal("what was written", fmt.Sprint(r.inbox("a"), r.due(), r.tasks("test:ann")), "[hello] [hi] [j]")
}

// Fifty chats write at once, each beside a write that fails.
func concurrentWritersLoseNothing(r *rig) {
	const chats, each = 50, 4
	var wg sync.WaitGroup
	for chat := range chats {
		wg.Go(func() {
			for i := range each {
				effects := inputs(message(store.SessionID(fmt.Sprint(chat)), fmt.Sprint(i)))
				if err := r.db.Apply(r.Context(), effects); err != nil {
					r.Error(err)
				}
				effects.Add(records(setting.Put("", "stale", "x").If(7)))
				if err := r.db.Apply(r.Context(), effects); !errors.Is(err, store.ErrConflict) {
					r.Errorf("a stale write gave %v", err)
				}
			}
		})
	}
	wg.Wait()
	for chat := range chats {
		r.equal("inbox", r.inbox(store.SessionID(fmt.Sprint(chat))), list("0", "1", "2", "3"))
	}
}

func recordsAreVersioned(r *rig) {
	r.apply(records(setting.Put("a", "y", "one").If(0), setting.Put("a", "x", "北京"), setting.Put("ay", "", "another scope's")))
	_, version := r.setting("a", "y")
	r.fails(r.db.Apply(r.Context(), records(setting.Put("a", "y", "again").If(0))), store.ErrConflict)
	r.apply(records(setting.Put("a", "y", "two").If(version)))
	r.fails(r.db.Apply(r.Context(), records(setting.Delete("a", "y").If(version))), store.ErrConflict)
	r.crash()
	values, err := setting.List(r.Context(), r.db, "a")
	r.must(err)
	r.equal("the scope's values", values, list("北京", "two"))

	r.apply(records(setting.Delete("a", "y")))
	_, version = r.setting("a", "y")
	r.equal("a deleted record's version", version, int64(0))
}

func recordsExpire(r *rig) {
	r.apply(records(
		setting.Put("a", "gone", "x").For(-time.Hour),
		setting.Put("a", "live", "live").For(time.Hour),
		setting.Put("a", "renewed", "x").For(-time.Hour),
		setting.Put("a", "renewed", "renewed").If(0),
	))
	_, version := r.setting("a", "gone")
	r.equal("an expired record's version", version, int64(0))
	values, err := setting.List(r.Context(), r.db, "a")
	r.must(err)
	r.equal("the scope's values", values, list("live", "renewed"))
}

func watchSignals(r *rig) {
	for topic, effects := range map[store.Topic]store.Effects{
		store.SessionReady: inputs(message("a", "hello")),
		store.LeaseLost:    {Interrupts: []store.Interrupt{{Session: "b"}}},
		store.OutgoingDue:  {Outbox: []store.Outgoing{origin("ann").Reply("hi")}},
		store.TaskChanged:  {Tasks: []store.Task{task("j", "ann", inAnHour())}},
	} {
		first := r.db.Watch(r.Context(), topic)
		second := r.db.Watch(r.Context(), topic)
		r.apply(effects)
		for _, signal := range []<-chan struct{}{first, second} {
			select {
			case <-signal:
			case <-time.After(time.Minute):
				r.Fatalf("no signal for topic %d", topic)
			}
		}
	}
}
