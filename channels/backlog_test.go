package channels

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"magpie/store"
)

// ration is a script that takes four replies to each message, and nothing else.
func ration() func(context.Context, Part) error {
	used := map[string]int{}
	return func(_ context.Context, part Part) error {
		for _, id := range []string{part.ReplyTo, part.Latest.ID} {
			if id != "" && used[id] < 4 {
				used[id]++
				return nil
			}
		}
		return Fail(Held, "no quota")
	}
}

func TestHeldLettersAreMergedAndLetTheAnswerPass(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		r.limits.Rationed, r.send = true, ration()
		r.start()
		for _, n := range numbered(12) {
			r.say(ann, "water", "digest "+n+strings.Repeat(".", 400))
			pass(time.Hour)
		}
		r.hear(message(ann, "1", "hi"))
		equal(t, "the first to arrive", r.texts(ann)[0], "re hi")
		r.hear(message(ann, "2", "more"))
		all := strings.Join(r.texts(ann), "|")
		equal(t, "waters, digests and waiting", []int{strings.Count(all, "water"), strings.Count(all, "digest"), r.waiting(ann)}, []int{1, 12, 0})
	})
}

func TestHeldLettersWaitForARunningTurn(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		r.limits.Rationed, r.send = true, ration()
		r.route = func(m Message) (store.Effects, error) {
			return store.Effects{Inbox: []store.Input{{Session: m.Chat.Session(), Kind: store.Message}}}, nil
		}
		r.start()
		r.say(ann, "reminder")
		r.hear(message(ann, "1", "hi"))
		pass(time.Minute)
		equal(t, "sent meanwhile", len(r.texts(ann)), 0)
		r.must(r.store.Apply(t.Context(), store.Effects{Interrupts: []store.Interrupt{{Session: ann.Session(), Discard: true}}}))
		pass(answerPoll)
		equal(t, "sent once the turn is gone", r.texts(ann), []string{"reminder"})
	})
}

func TestEachHeldReminderAlsoReachesTheLinkedAccountOnce(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		r.limits.Rationed, r.send = true, ration()
		r.other = &platform{limits: Limits{MaxText: 1000}}
		r.start()
		r.post(store.Letter{To: ann, Text: "a question, which nothing merges with", Buttons: []store.Button{{Label: "Yes"}}})
		for _, text := range []string{"tea", "cake"} {
			r.post(store.Letter{To: ann, Text: text, For: ann.ID()})
			pass(3 * time.Hour)
		}
		equal(t, "copies", r.other.texts(store.PrivateChat("other:linked")), []string{"tea", "cake"})
	})
}

func TestFailingUploadDoesNotSilenceItsChat(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		r.send = func(_ context.Context, part Part) error {
			if part.File != nil {
				return errors.New("gateway timeout")
			}
			return nil
		}
		r.start()
		r.post(store.Letter{To: ann, File: r.file("x")}, store.Letter{To: ann, Text: "the answer"})
		pass(time.Minute)
		equal(t, "sent", r.texts(ann), []string{"the answer", "A message of mine could not be delivered: gateway timeout"})
	})
}

func TestFileOutlastsAnOutage(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		r.send = until(time.Hour, errors.New("bad gateway"))
		r.start()
		r.post(store.Letter{To: ann, File: r.file("x")}, store.Letter{To: ann, Text: "the answer"})
		pass(2 * time.Hour)
		equal(t, "arrived", each(r.arrived(ann), func(c call) string { return c.Text + c.content }), []string{"the answer", "x"})
	})
}

func TestRefusedFileGoesAsItsText(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		r.start()
		file := r.file(strings.Repeat("x", 200))
		file.Instead = "**the whole answer**"
		r.post(store.Letter{To: ann, File: file})
		equal(t, "sent", r.texts(ann), []string{"the whole answer"})
	})
}

func TestButtonsGoWithTheLastPart(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		r.start()
		r.post(store.Letter{To: ann, Text: strings.Repeat("word ", 300), Buttons: []store.Button{{Label: "Yes"}}})
		equal(t, "buttons by part", each(r.arrived(ann), func(c call) int { return len(c.Buttons) }), []int{0, 1})
	})
}
