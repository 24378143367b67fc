package channels

import (
	"io"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"magpie/store"
)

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
			r.post(each(c.to, func(to store.Address) store.Letter { return store.Letter{To: to, Text: "x"} })...)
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
		r.post(slices.Repeat([]store.Letter{{To: ann, Text: "flood"}}, 100)...)
		pass(5 * time.Second)
		r.post(store.Letter{To: group("g"), Text: "other"})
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
