package channels

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"

	"magpie/store"
)

const counter = store.Kind[int]("counter")

// count is a route that adds one to a record, and answers with the sum.
func (r *rig) count(m Message) (store.Effects, error) {
	n, version, err := counter.Get(r.t.Context(), r.store, "", "n")
	return store.Effects{
		Records: []store.Record{counter.Put("", "n", n+1).If(version)},
		Outbox:  []store.Letter{{To: m.Chat, Text: fmt.Sprint(n + 1)}},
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
