package channels

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	"magpie/store"
)

const counter = store.Kind[int]("counter")

// count is a route that adds one to a record, and answers with the sum.
func (r *rig) count(m Message) (store.Effects, error) {
	n, version, err := counter.Get(r.t.Context(), r.store, "", "n")
	return store.Effects{
		Records: []store.Record{counter.Put("", "n", n+1).If(version)},
		Outbox:  []store.Outgoing{{To: m.Chat, Text: fmt.Sprint(n + 1)}},
	}, err
}

func TestRepeatIsDroppedWithItsEffects(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		r.route = r.count
		r.start()
		first := message(ann, "1", "/count")
		r.hear(first, first, message(ann, "2", "count"))
		r.start()
		r.hear(first, message(ann, "3", "count"))
		equal(t, "answers", r.texts(ann), []string{"1", "2", "3"})
	})
}

func TestCommitsOfABatch(t *testing.T) {
	for _, c := range []struct {
		texts   string // "-" is talk that does not concern the bot
		commits int64
		cursor  string
	}{
		{"", 1, "7"},
		{"a", 1, "7"},
		{"a b - c -", 1, "7"},
		{"- - -", 0, ""},
		{"/x", 1, "7"},
		{"a b /x c d", 3, "7"},
		{"/x /y", 2, "7"},
	} {
		scenario(t, func(t *testing.T, r *rig) {
			r.start()
			var batch []Message
			var want []string
			for i, text := range strings.Fields(c.texts) {
				m := message(ann, fmt.Sprint(i), text)
				if m.Addressed = text != "-"; m.Addressed {
					want = append(want, "re "+text)
				}
				batch = append(batch, m)
			}
			r.must(r.sink().Accept(t.Context(), batch, Cursor{"offset", "7"}))
			pass(0)
			cursor, err := r.sink().Cursor(t.Context(), "offset")
			r.must(err)
			equal(t, c.texts+": commits", r.store.accepts.Load(), c.commits)
			equal(t, c.texts+": cursor", cursor, c.cursor)
			equal(t, c.texts+": answers", r.texts(ann), want)
		})
	}
}

func TestFailedBatchLeavesTheCursor(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		r.route = func(m Message) (store.Effects, error) {
			if m.ID == "2" {
				return store.Effects{}, io.ErrUnexpectedEOF
			}
			return r.count(m)
		}
		r.start()
		err := r.sink().Accept(t.Context(), []Message{message(ann, "1", "/a"), message(ann, "2", "b")}, Cursor{"offset", "2"})
		equal(t, "the error comes back", errors.Is(err, io.ErrUnexpectedEOF), true)
		cursor, err := r.sink().Cursor(t.Context(), "offset")
		r.must(err)
		equal(t, "cursor", cursor, "")
	})
}

func TestConflictRoutesAgain(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		r.route = func(m Message) (store.Effects, error) {
			r.route = r.count
			effects, err := r.count(m)
			r.must(r.store.Apply(t.Context(), store.Effects{Records: []store.Record{counter.Put("", "n", 10)}}))
			return effects, err
		}
		r.start()
		r.hear(message(ann, "1", "/count"))
		equal(t, "answers", r.texts(ann), []string{"11"})
	})
}

func TestSecretsAreMasked(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		const secret = "sk-very_secret_1"
		r.hub.Secrets.Add(secret)
		var routed Message
		r.route = func(m Message) (store.Effects, error) { routed = m; return store.Effects{}, nil }
		r.send = failing(bob, Fail(Refused, "no to %s", secret))
		r.start()

		m := message(ann, "1", "is "+secret+" right?")
		m.Quote = &store.Quote{Name: "Bob", Text: secret}
		r.hear(m)
		equal(t, "text", routed.Text, "is [redacted] right?")
		equal(t, "quote", *routed.Quote, store.Quote{Name: "Bob", Text: "[redacted]"})

		r.say(ann, strings.Repeat("x", 992)+secret) // across the end of a part
		equal(t, "sent", strings.Join(r.texts(ann), ""), strings.Repeat("x", 992)+"[redacted]")
		r.say(bob, secret)
		equal(t, "recorded", r.dead(bob)[0].Text+" "+r.dead(bob)[0].Cause, "[redacted] no to [redacted]")
	})
}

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
			{"a pin on a forgotten message", func() { pass(2 * versionTTL); m.Passive, m.Files = true, nil }, ""},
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
