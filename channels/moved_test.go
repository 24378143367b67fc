package channels

import (
	"context"
	"io"
	"slices"
	"testing"
	"time"

	"magpie/store"
)

func cites(c call) string { return c.ReplyTo + ":" + c.Text }

func TestSendFindsThatAGroupHasMoved(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		r.send = failing(group("old"), &Failure{Kind: Moved, MovedTo: "new", Err: io.EOF})
		r.start()
		r.hear(message(group("old"), "1", "a"), message(group("old"), "2", "b"))
		pass(time.Second)
		r.hear(message(group("new"), "1", "c"))
		equal(t, "sent", each(r.arrived(group("new")), cites), []string{":re a", ":re b", "1:re c"})
		equal(t, "attempts at the old id", len(r.tried(group("old"))), 1)
	})
}

func TestGroupMovesTwice(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		var routed []Message
		r.route = func(m Message) (store.Effects, error) { routed = append(routed, m); return store.Effects{}, nil }
		r.start()
		r.hear(message(group("a"), "1", ""))
		r.must(r.sink().Moved(t.Context(), "a", "b"))
		r.hear(message(group("b"), "2", ""))
		r.must(r.sink().Moved(t.Context(), "b", "c"))
		r.must(r.sink().Moved(t.Context(), "a", "b")) // delivered again, late
		r.start()
		r.hear(message(group("c"), "3", ""))

		for _, m := range routed {
			equal(t, "the history's address", m.Chat, group("a"))
			r.post(store.Letter{To: m.Chat, ReplyTo: m.ID, Text: "x"})
		}
		equal(t, "sent", each(r.arrived(group("c")), cites), []string{":x", ":x", "3:x"})

		for own, want := range map[store.Address]store.Address{
			{Channel: "chat", Chat: "a", Group: true, Thread: "9"}: {Channel: "chat", Chat: "c", Group: true, Thread: "9"},
			{Channel: "other", Chat: "a", Group: true}:             {Channel: "other", Chat: "a", Group: true},
			{Channel: "chat", Chat: "a"}:                           {Channel: "chat", Chat: "a"},
		} {
			got, err := r.hub.PlatformAddress(t.Context(), own)
			r.must(err)
			equal(t, "today's address", got, want)
		}
	})
}

func TestHeldLetterFollowsItsGroup(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		r.send = failing(group("old"), Fail(Held, "muted"))
		r.start()
		r.say(group("old"), "reminder")
		r.must(r.sink().Moved(t.Context(), "old", "new"))
		r.must(r.sink().Reachable(t.Context(), store.Address{Chat: "new", Group: true}))
		pass(0)
		equal(t, "sent", r.texts(group("new")), []string{"reminder"})
	})
}

func TestLetterForAPlaceThatIsGoneReachesTheNearest(t *testing.T) {
	team, hidden := group("team"), group("private thread")
	topic, annsTopic := team, ann
	topic.Thread, annsTopic.Thread = "3", "4"
	for name, c := range map[string]struct {
		gone []store.Address // the letters are for the first
		want store.Address
	}{
		"a topic":            {[]store.Address{topic}, team},
		"a topic in private": {[]store.Address{annsTopic}, ann},
		"a forum's post":     {[]store.Address{topic, team}, ann},
		"a private thread":   {[]store.Address{hidden}, ann},
		"nowhere left":       {[]store.Address{hidden, ann}, owner},
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(t *testing.T, r *rig) {
				r.send = func(_ context.Context, part Part) error {
					if slices.Contains(c.gone, part.To) {
						return &Failure{Kind: Refused, Gone: true, Err: io.EOF}
					}
					return nil
				}
				r.start()
				origin := store.Origin{Account: "chat:ann", Address: c.gone[0]}
				reminder, file := origin.Reply("reminder"), origin.Reply("")
				origin.Message, file.File = "7", r.file("content")
				question := origin.Reply("approve?")
				question.Buttons = []store.Button{{Text: "/approve a1"}}
				r.post(reminder, file, question)
				pass(time.Minute)
				arrived := slices.DeleteFunc(r.all(), func(c call) bool { return c.err != nil })
				equal(t, "the messages elsewhere", len(arrived), len(r.arrived(c.want)))
				if c.want == owner {
					equal(t, "the parts given up", len(r.dead(c.gone[0])), 3)
					return
				}
				equal(t, "what arrived", each(arrived, func(c call) string { return c.Text + c.content + c.ReplyTo }), []string{"reminder", "content", "approve?"})
				redirects, err := Redirects.List(t.Context(), r.store, store.ID(c.want.Key()))
				r.must(err)
				equal(t, "the redirects", redirects, []Redirect{{c.gone[0], question.Buttons}})
			})
		})
	}
}
