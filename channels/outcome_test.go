package channels

import (
	"context"
	"errors"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"magpie/store"
)

// slowly is a transient failure whose wait keeps the attempts of a day few.
var busyForAnHour = Fail(Transient, "busy").RetryAfter(time.Hour)

func TestSecondPartRefusedThenRestart(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		r.limits.MaxText = 10
		r.send = func(_ context.Context, part Part) error {
			if part.To == ann && part.Text == "part two" {
				return Fail(Refused, "blocked")
			}
			return nil
		}
		r.start()
		r.say(ann, "part one\n\npart two")
		r.start()
		r.say(ann, "next")
		pass(day)
		equal(t, "attempts", each(r.tried(ann), func(c call) string { return c.Text }), []string{"part one", "part two", "next"})
		equal(t, "first parts", each(r.tried(ann), func(c call) bool { return c.First }), []bool{true, false, true})
		equal(t, "recorded", each(r.dead(ann), func(d UndeliveredPart) string { return d.Text + ": " + d.Cause }), []string{"part two: blocked"})
		equal(t, "the owner is told", strings.Contains(strings.Join(r.texts(owner), ""), "blocked"), true)
	})
}

func TestTooLongIsSplitSmaller(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		r.send = func(_ context.Context, part Part) error {
			if len(part.Text) > 300 {
				return Fail(TooLong, "too long")
			}
			return nil
		}
		r.start()
		r.say(ann, strings.Join(numbered(400), " "))
		equal(t, "words", strings.Fields(strings.Join(r.texts(ann), " ")), numbered(400))
	})
}

func TestChatIsToldOfAFileThatCannotGo(t *testing.T) {
	for name, c := range map[string]struct {
		prepare func(*rig) *store.File
		told    string
	}{
		"over the limit": {func(r *rig) *store.File { return r.file(strings.Repeat("x", 101)) }, "报告.pdf is too large"},
		"over the platform's": {func(r *rig) *store.File {
			r.send = func(_ context.Context, part Part) error {
				if part.File != nil {
					return Fail(TooLarge, "413")
				}
				return nil
			}
			return r.file("x")
		}, "报告.pdf is too large"},
		"gone": {func(*rig) *store.File { return &store.File{Name: "报告.pdf", Copy: "gone"} }, "ask for the file again"},
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(t *testing.T, r *rig) {
				r.post(store.Outgoing{To: ann, ReplyTo: "7", File: c.prepare(r)})
				r.start()
				if sent := r.arrived(ann); len(sent) != 1 || sent[0].ReplyTo != "7" || !strings.Contains(sent[0].Text, c.told) {
					t.Errorf("sent %+v, want one reply with %q", sent, c.told)
				}
				equal(t, "recorded", r.dead(ann)[0].File, "报告.pdf")
			})
		})
	}
}

func TestNoticesDoNotLoop(t *testing.T) {
	for _, kind := range []FailureKind{Rejected, BadMarkup, TooLong, TooLarge, Refused} {
		scenario(t, func(t *testing.T, r *rig) {
			r.send = func(context.Context, Part) error { return Fail(kind, "no") }
			r.start()
			r.say(ann, strings.Repeat("x", 150))
			r.say(owner, "y")
			pass(time.Hour)
			equal(t, "waiting", r.waiting(ann)+r.waiting(owner), 0)
			equal(t, "recorded", len(r.dead(ann))+len(r.dead(owner)), 2)
			if len(r.all()) > 10 { // two messages and three notices, each with and without markup
				t.Errorf("kind %d: %d attempts", kind, len(r.all()))
			}
		})
	}
}

func TestHeldUntilTheChatWrites(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		r.send = until(2*day+time.Minute, Fail(Held, "no quota"))
		r.start()
		r.say(ann, "a", "b")
		pass(2*day + 2*time.Minute)
		equal(t, "hourly attempts", len(r.tried(ann)), 49)
		r.start()
		r.hear(message(bob, "1", "hi"))
		equal(t, "after another chat wrote", len(r.texts(ann)), 0)
		r.hear(message(ann, "1", "hi"))
		equal(t, "sent", r.texts(ann), []string{"a\n\nb\n\nre hi"})
	})
}

func TestChatWritesDuringTheSendThatIsHeld(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		quota := until(time.Second, Fail(Held, "no quota"))
		r.send = func(ctx context.Context, part Part) error {
			defer time.Sleep(2 * time.Second)
			return quota(ctx, part)
		}
		r.start()
		r.say(ann, "a")
		r.hear(message(ann, "1", "hi"))
		pass(time.Minute)
		equal(t, "sent", r.texts(ann), []string{"a\n\nre hi"})
	})
}

func TestHoldEnds(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		r.send = failing(ann, Fail(Held, "no quota"))
		r.start()
		r.say(ann, "a")
		r.stop()
		pass(holdFor)
		r.start()
		equal(t, "waiting, recorded, told", []int{r.waiting(ann), len(r.dead(ann)), len(r.texts(owner))}, []int{0, 1, 1})
	})
}

func TestADayOfFailures(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		r.send = failing(ann, busyForAnHour)
		r.start()
		r.say(ann, "a")
		pass(day / 2)
		r.start()
		pass(day/2 - time.Minute)
		equal(t, "recorded within the day", len(r.dead(ann)), 0)
		equal(t, "warnings", r.log.count("level=WARN")+r.log.count("level=ERROR"), 1)
		pass(2 * time.Minute)
		equal(t, "recorded", len(r.dead(ann)), 1)
		equal(t, "told", r.texts(owner), []string{"A message to chat:ann could not be delivered: busy"})
		pass(day + time.Hour) // in which the notice to the chat fails too
		equal(t, "waiting, recorded, told", []int{r.waiting(ann), len(r.dead(ann)), len(r.texts(owner))}, []int{0, 1, 1})
	})
}

func TestOldMessagesDoNotEachTakeADay(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		r.send = failing(ann, busyForAnHour)
		r.say(ann, numbered(5)...)
		pass(holdFor)
		r.start()
		equal(t, "recorded", len(r.dead(ann)), 5)
	})
}

func TestRecordsAndNoticesAreBounded(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		r.send = failing(ann, Fail(Refused, "blocked"))
		for texts := range slices.Chunk(numbered(30), 5) {
			r.start()
			r.say(ann, texts...)
			r.stop()
			pass(day / 2)
		}
		equal(t, "recorded", each(r.dead(ann), func(d UndeliveredPart) string { return d.Text }), numbered(30))
		equal(t, "notices in three days", len(r.texts(owner)), 3)
		pass(holdFor)
		equal(t, "recorded a month later", len(r.dead(ann)), 0)
	})
}

func TestPartsBeyondTheRecordsRoomAreCountedAndAnnounced(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		full := Undelivered{To: ann, Parts: slices.Repeat([]UndeliveredPart{{Text: "old"}}, maxDeadParts), Told: time.Now()}
		r.must(r.store.Apply(t.Context(), store.Effects{Records: []store.Record{UndeliveredByChat.Put("", ann.Key(), full)}}))
		r.send = failing(ann, Fail(Refused, "blocked"))
		r.start()
		r.say(ann, "one", "two")
		pass(time.Minute)
		record, _, err := UndeliveredByChat.Get(t.Context(), r.store, "", ann.Key())
		r.must(err)
		equal(t, "kept", len(record.Parts), maxDeadParts)
		equal(t, "listed first", record.Shown()[0].Cause, "2 earlier messages are not kept, as there were too many")
		equal(t, "notices", len(r.texts(owner)), 1)
	})
}

func TestAnUndeliveredFileIsKeptUntilItIsSentAgainOrDeleted(t *testing.T) {
	for _, again := range []bool{true, false} {
		scenario(t, func(t *testing.T, r *rig) {
			copies := func() int {
				r.must(r.hub.SweepUndelivered(t.Context()))
				entries, err := os.ReadDir(string(r.hub.Spool))
				r.must(err)
				return len(entries)
			}
			r.limits.MaxCaption, r.send = 0, until(time.Minute, Fail(Refused, "blocked"))
			r.start()
			r.post(store.Outgoing{To: ann, Text: "caption", File: r.file("pdf")})
			pass(time.Hour)
			r.stop()
			equal(t, "copies kept", copies(), 1)
			effects := store.Effects{Records: []store.Record{UndeliveredByChat.Delete("", ann.Key())}}
			var want []string
			if again {
				effects.Add(Undelivered{To: ann, Parts: r.dead(ann)}.Resend())
				want = []string{"pdf|", "|caption"}
			}
			r.must(r.store.Apply(t.Context(), effects))
			copies()
			r.start()
			pass(time.Minute)
			equal(t, "sent", each(r.arrived(ann), func(c call) string { return c.content + "|" + c.Text }), want)
			equal(t, "copies left", copies(), 0)
		})
	}
}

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

func TestHeldMessagesAreMergedAndLetTheAnswerPass(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		r.limits.LimitedReplies, r.send = true, ration()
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

func TestHeldMessagesWaitForARunningTurn(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		r.limits.LimitedReplies, r.send = true, ration()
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
		r.limits.LimitedReplies, r.send = true, ration()
		r.other = &platform{limits: Limits{MaxText: 1000}}
		r.start()
		r.post(store.Outgoing{To: ann, Text: "a question, which nothing merges with", Buttons: []store.Button{{Label: "Yes"}}})
		for _, text := range []string{"tea", "cake"} {
			r.post(store.Outgoing{To: ann, Text: text, For: ann.ID()})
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
		r.post(store.Outgoing{To: ann, File: r.file("x")}, store.Outgoing{To: ann, Text: "the answer"})
		pass(time.Minute)
		equal(t, "sent", r.texts(ann), []string{"the answer", "A message of mine could not be delivered: gateway timeout"})
	})
}

func TestFileOutlastsAnOutage(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		r.send = until(time.Hour, errors.New("bad gateway"))
		r.start()
		r.post(store.Outgoing{To: ann, File: r.file("x")}, store.Outgoing{To: ann, Text: "the answer"})
		pass(2 * time.Hour)
		equal(t, "arrived", each(r.arrived(ann), func(c call) string { return c.Text + c.content }), []string{"the answer", "x"})
	})
}

func TestRefusedFileGoesAsItsText(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		r.start()
		file := r.file(strings.Repeat("x", 200))
		file.Instead = "**the whole answer**"
		r.post(store.Outgoing{To: ann, File: file})
		equal(t, "sent", r.texts(ann), []string{"the whole answer"})
	})
}

func TestButtonsGoWithTheLastPart(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		r.start()
		r.post(store.Outgoing{To: ann, Text: strings.Repeat("word ", 300), Buttons: []store.Button{{Label: "Yes"}}})
		equal(t, "buttons by part", each(r.arrived(ann), func(c call) int { return len(c.Buttons) }), []int{0, 1})
	})
}
