package channels

import (
	"fmt"
	"testing"
	"time"

	"magpie/store"
)

func TestEditIsComparedWithTheVersionBefore(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		r.limits.Edits = true
		var routed string
		r.route = func(m Message) (store.Effects, error) {
			routed = fmt.Sprintf("passive %t, unasked %t, files %t", m.Passive, m.Unasked, m.FilesChanged)
			kind := store.Talk
			if m.Addressed && !m.Passive && (!m.Edited || m.Unasked) {
				kind = store.Message
			}
			return store.Effects{Inbox: []store.Input{{Session: m.Chat.Session(), Kind: kind}}}, nil
		}
		r.start()
		m := message(group("team"), "1", "tea")
		m.Addressed, m.Files = false, []store.Attachment{{Name: "a", Ref: "link?signed=1"}}
		r.hear(m)
		m.Edited = true
		for _, step := range []struct {
			what   string
			change func()
			want   string
		}{
			{"a reaction", func() { m.Files[0].Ref = "link?signed=2" }, ""},
			{"new words", func() { m.Text = "coffee" }, "passive false, unasked true, files false"},
			{"the old words again", func() { m.Text = "tea" }, "passive false, unasked true, files false"},
			{"a mention", func() { m.Addressed = true }, "passive false, unasked true, files false"},
			{"a late preview, after a restart", func() { r.start(); m.Cards = "[card]" }, "passive true, unasked false, files false"},
			{"no mention", func() { m.Addressed = false }, "passive false, unasked false, files false"},
			{"the mention again", func() { m.Addressed = true }, "passive false, unasked false, files false"},
			{"another file", func() { m.Files[0].Ref = "other" }, "passive false, unasked false, files true"},
			{"a pin on a forgotten message", func() { pass(2 * keepVersions); m.Passive, m.Files = true, nil }, ""},
			{"an edit of it", func() { m.Passive = false }, "passive false, unasked false, files false"},
			{"an edit of one that was hidden", func() { m.ID, m.At = "2", time.Now() }, "passive false, unasked true, files false"},
			{"the same in private", func() { m.Chat = ann }, "passive false, unasked false, files false"},
		} {
			routed, m.Key = "", step.what
			step.change()
			r.hear(m)
			equal(t, step.what, routed, step.want)
		}
	})
}

func TestVersionsCostNoCommit(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		r.limits.Edits = true
		r.start()
		r.hear(message(ann, "1", "one"), message(ann, "2", "two"), message(bob, "1", "three"))
		equal(t, "commits", r.store.accepts.Load(), 1)
	})
}

func TestCacheIsBounded(t *testing.T) {
	var c Cache[string]
	for _, key := range numbered(3 * MaxCached) {
		c.Put(key, "x")
		if _, ok := c.Get(key); !ok || len(c.known) > MaxCached {
			t.Fatalf("entry %s: kept %v, among %d", key, ok, len(c.known))
		}
	}
}

func TestErasedChatKeepsNoVersionAndAnswersNothingAgain(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		r.limits.Edits = true
		var unasked bool
		r.route = func(m Message) (store.Effects, error) {
			unasked = m.Unasked
			return store.Effects{Inbox: []store.Input{{Session: m.Chat.Session(), Kind: store.Message}}}, nil
		}
		r.start()
		topic := group("team")
		topic.Thread = "3"
		m := message(topic, "1", "my PIN is 1234")
		m.At = time.Now()
		r.hear(m)
		kept := func() int {
			all, err := versions.List(t.Context(), r.store, topic.ID())
			r.must(err)
			return len(all)
		}
		equal(t, "versions", kept(), 1)
		pass(time.Minute)
		r.must(r.store.Apply(t.Context(), Erase(topic.ID())))
		equal(t, "versions once erased", kept(), 0)
		m.Edited, m.Key = true, "a reaction"
		r.hear(m)
		equal(t, "an earlier message is unasked", unasked, false)
		m.ID, m.Key, m.At = "2", "an edit", time.Now()
		r.hear(m)
		equal(t, "a later, hidden one is unasked", unasked, true)
	})
}
