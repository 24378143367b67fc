package channels

import (
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"magpie/channels/render"
	"magpie/internal/backoff"
	"magpie/store"
)

func TestOrderAndNoDoubleSend(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		var mu sync.Mutex
		random, sending := rand.New(rand.NewPCG(1, 2)), map[store.Address]bool{}
		r.send = func(_ context.Context, part Part) error {
			mu.Lock()
			if sending[part.To] {
				t.Errorf("two sends at once to %v", part.To)
			}
			sending[part.To] = true
			luck := random.IntN(5)
			mu.Unlock()
			time.Sleep(time.Duration(luck) * time.Second)
			mu.Lock()
			defer mu.Unlock()
			if sending[part.To] = false; luck == 0 {
				return io.EOF
			}
			return nil
		}
		r.start()
		var wg sync.WaitGroup
		for _, id := range numbered(20) {
			wg.Go(func() {
				for _, text := range numbered(8) {
					if err := r.store.Apply(t.Context(), store.Effects{Outbox: []store.Outgoing{{To: group(id), Text: text}}}); err != nil {
						t.Error(err)
					}
					time.Sleep(time.Second)
				}
			})
		}
		wg.Wait()
		r.start()
		pass(time.Hour)
		keys := map[string]bool{}
		for _, id := range numbered(20) {
			equal(t, "sent to "+id, r.texts(group(id)), numbered(8))
			for _, c := range r.tried(group(id)) {
				keys[c.Key] = true
			}
		}
		equal(t, "keys", len(keys), 20*8)
	})
}

func TestAddressesAreServedSideBySideUpToABound(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		r.send = func(context.Context, Part) error { time.Sleep(time.Second); return nil }
		r.start()
		r.post(each(numbered(maxSends+10), func(id string) store.Outgoing { return store.Outgoing{To: group(id), Text: "x"} })...)
		for _, want := range []int{maxSends, maxSends + 10} {
			pass(time.Second)
			equal(t, "sent", len(r.all()), want)
		}
	})
}

func TestSendInFlightAtShutdown(t *testing.T) {
	for takes, attempts := range map[time.Duration]int{sendGrace - time.Second: 1, time.Hour: 2} {
		scenario(t, func(t *testing.T, r *rig) {
			r.send = func(ctx context.Context, _ Part) error { backoff.Sleep(ctx, takes); return ctx.Err() }
			r.start()
			r.say(ann, "a", "b")
			began := time.Now()
			r.stop()
			equal(t, "time to stop", time.Since(began), min(takes, sendGrace))
			r.send = nil
			r.start()
			pass(time.Second)
			equal(t, "sent", r.texts(ann), []string{"a", "b"})
			tried := r.tried(ann)
			equal(t, "attempts", len(tried), attempts+1)
			equal(t, "key", tried[attempts-1].Key, tried[0].Key)
			equal(t, "marked as a retry", tried[attempts-1].Retry, attempts > 1)
		})
	}
}

func TestSendThatHangsOrPanicsIsTriedAgain(t *testing.T) {
	for _, fault := range []func(context.Context){func(ctx context.Context) { <-ctx.Done() }, func(context.Context) { panic("nil map") }} {
		scenario(t, func(t *testing.T, r *rig) {
			r.send = func(ctx context.Context, part Part) error {
				if !part.Retry {
					fault(ctx)
				}
				return ctx.Err()
			}
			r.start()
			r.say(ann, "a")
			pass(textTimeout + time.Second)
			equal(t, "sent", r.texts(ann), []string{"a"})
			equal(t, "log lines", r.log.count("will be tried again"), 1)
		})
	}
}

func TestFullDiskRepeatsNoSend(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		r.store.full.Store(true)
		r.start()
		r.say(ann, "a", "b")
		pass(10 * time.Minute)
		r.store.full.Store(false)
		pass(time.Minute)
		equal(t, "sent", r.texts(ann), []string{"a", "b"})
	})
}

func TestRationedPartsAcrossARestart(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		r.limits.LimitedReplies = true
		r.send = func(_ context.Context, part Part) error {
			if part.Text == "b" {
				return io.EOF
			}
			return nil
		}
		r.start()
		chat := group("g")
		r.hear(message(chat, "m1", "a"))
		r.post(store.Outgoing{To: chat, ReplyTo: "m1", Text: "b"}, store.Outgoing{To: chat, ReplyTo: "m1", File: r.file("pdf")})
		talk := message(chat, "m2", "talk")
		talk.Addressed = false
		r.hear(talk)
		r.stop()
		r.send = nil
		r.start()
		pass(time.Second)
		tried := r.tried(chat)
		equal(t, "attempts", each(tried, func(c call) string { return fmt.Sprint(c.Serial, " ", c.ReplyTo, " ", c.Latest.ID) }),
			[]string{"1 m1 m1", "2 m1 m1", "2 m1 m2", "3 m1 m2"})
		equal(t, "key", tried[2].Key, tried[1].Key)
		equal(t, "the key fits", len(tried[1].Key) <= 25, true)
		equal(t, "the latest message's time", tried[3].Latest.At.Equal(talk.At), true)
		r.say(ann, "x")
		equal(t, "another chat's serial", r.tried(ann)[0].Serial, 1)
	})
}

func TestRefusedMarkupGoesPlain(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		r.limits.Dialect = render.Telegram
		r.send = func(_ context.Context, part Part) error {
			if !part.Plain {
				return Fail(BadMarkup, "bad tag")
			}
			return nil
		}
		r.start()
		r.post(store.Outgoing{To: ann, Text: "**Ann** & a<b", Markdown: true})
		equal(t, "attempts", each(r.tried(ann), func(c call) string { return c.Text }), []string{"<b>Ann</b> &amp; a&lt;b", "Ann & a<b"})
		equal(t, "waiting", r.waiting(ann), 0)
	})
}

func TestCaptions(t *testing.T) {
	for _, c := range []struct {
		limit   int
		caption string
		want    []string
	}{
		{10, "short", []string{"pdf|short"}},
		{10, "", []string{"pdf|"}},
		{10, "rather too long for it", []string{"pdf|", "|rather too long for it"}},
		{0, "short", []string{"pdf|", "|short"}},
		{0, " ", []string{"pdf|"}},
	} {
		scenario(t, func(t *testing.T, r *rig) {
			r.limits.MaxCaption, r.send = c.limit, until(time.Second, io.EOF)
			r.start()
			r.post(store.Outgoing{To: ann, Text: c.caption, File: r.file("pdf")})
			pass(time.Minute)
			equal(t, "sent", each(r.arrived(ann), func(c call) string { return c.content + "|" + c.Text }), c.want)
			equal(t, "name", r.arrived(ann)[0].File.Name, "报告.pdf")
			copies, err := os.ReadDir(string(r.hub.Spool))
			r.must(err)
			equal(t, "copies left", len(copies), 0)
		})
	}
}

func TestBlankMessageIsSkipped(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		r.start()
		r.say(ann, "", strings.Repeat(" \n", 9), "a")
		equal(t, "sent", r.texts(ann), []string{"a"})
	})
}

// seconds lists when each send began, earliest first.
func seconds(began time.Time, calls []call) []int {
	return slices.Sorted(slices.Values(each(calls, func(c call) int { return int(c.at.Sub(began).Round(time.Second).Seconds()) })))
}

func TestPace(t *testing.T) {
	five := func(to store.Address) []store.Address { return slices.Repeat([]store.Address{to}, 5) }
	topics := each(numbered(5), func(id string) store.Address {
		return store.Address{Channel: "chat", Chat: "g", Group: true, Thread: id}
	})
	for name, c := range map[string]struct {
		paced bool
		to    []store.Address
		want  []int
	}{
		"private": {true, five(ann), []int{0, 0, 0, 2, 4}},
		"group":   {true, five(group("g")), []int{0, 0, 0, 5, 10}},
		"topics":  {true, topics, []int{0, 0, 0, 5, 10}},
		"account": {true, each(numbered(5), group), []int{0, 0, 0, 1, 2}},
		"off":     {false, five(ann), []int{0, 0, 0, 0, 0}},
	} {
		scenario(t, func(t *testing.T, r *rig) {
			r.paced, r.limits.AccountEvery, r.limits.PrivateEvery, r.limits.GroupEvery = c.paced, time.Second, 2*time.Second, 5*time.Second
			r.start()
			began := time.Now()
			r.post(each(c.to, func(to store.Address) store.Outgoing { return store.Outgoing{To: to, Text: "x"} })...)
			pass(time.Minute)
			equal(t, name, seconds(began, r.all()), c.want)
		})
	}
}

func TestAFloodersAnswersDoNotDelayAnothers(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		r.paced = true
		r.limits.AccountEvery = time.Second / 25
		r.limits.PrivateEvery = time.Second
		r.start()
		r.post(slices.Repeat([]store.Outgoing{{To: ann, Text: "flood"}}, 100)...)
		pass(5 * time.Second)
		r.post(store.Outgoing{To: group("g"), Text: "other"})
		pass(r.limits.AccountEvery)
		sent := r.all()
		if len(sent) > 10 || sent[len(sent)-1].Text != "other" {
			t.Errorf("of %d parts the last is %q, want the other chat's while most of the flood waits", len(sent), sent[len(sent)-1].Text)
		}
	})
}

func TestRateLimitIsObeyedEvenUnpaced(t *testing.T) {
	for kind, others := range map[FailureKind]int{Transient: 2, Throttled: 30} {
		scenario(t, func(t *testing.T, r *rig) {
			r.send = until(time.Second, &Failure{Kind: kind, After: 30 * time.Second, Err: io.EOF})
			r.start()
			began := time.Now()
			r.say(ann, "a")
			pass(2 * time.Second)
			r.say(bob, "b")
			pass(time.Minute)
			equal(t, "attempts", seconds(began, r.tried(ann)), []int{0, 30})
			equal(t, "another chat's", seconds(began, r.tried(bob)), []int{others})
		})
	}
}

func TestPauseStopsSendsThatAwaitTheirTurn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, began := newPacer(Limits{AccountEvery: 10 * time.Second}), time.Now()
		time.AfterFunc(time.Second, func() { p.pause(time.Minute) })
		for range burst + 1 {
			p.wait(t.Context(), ann)
		}
		equal(t, "wait", time.Since(began), time.Second+time.Minute)
	})
}

func TestPacerForgetsIdleChats(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for _, limits := range []Limits{{}, {GroupEvery: time.Second}} {
			p := newPacer(limits)
			for _, id := range numbered(1000) {
				p.wait(t.Context(), group(id))
				time.Sleep(time.Second)
			}
			if len(p.chats) > 100 {
				t.Errorf("%d chats are remembered", len(p.chats))
			}
		}
	})
}
