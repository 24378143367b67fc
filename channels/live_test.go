package channels

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"magpie/store"
)

// previewing is a platform that can also type and preview.
type previewing struct {
	*platform
	fail error // of previews

	mu                sync.Mutex
	typed, started    int
	drafts, retracted []string
}

func (r *rig) previewing() *previewing {
	r.limits.TypingEvery, r.limits.PrivateDraftEvery = 4*time.Second, time.Second
	l := &previewing{platform: r.platform}
	r.adapter = l
	return l
}

func (l *previewing) Typing(context.Context, store.Address, string) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.typed++
	return nil
}

func (l *previewing) Preview(_ context.Context, draft Draft) (string, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.drafts = append(l.drafts, draft.Text); draft.Handle == "" && l.fail == nil {
		l.started++
		return fmt.Sprint("preview", l.started), nil
	}
	return draft.Handle, l.fail
}

func (l *previewing) Retract(_ context.Context, _ store.Address, handle string) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.retracted = append(l.retracted, handle)
	return nil
}

func (r *rig) live(ctx context.Context, to store.Address) *Live {
	return r.hub.Live(ctx, store.Origin{Address: to, Message: "1", Lang: "ja"})
}

// end sends a turn's answer, and returns the part that carried it.
func (r *rig) end(live *Live) call {
	r.must(r.store.Apply(r.t.Context(), live.End(live.origin.Reply("the answer"))))
	pass(0)
	calls := r.arrived(live.origin.Address)
	return calls[len(calls)-1]
}

// write feeds a turn a word every tenth of a second.
func write(live *Live, d time.Duration) {
	for i := range int(d / (100 * time.Millisecond)) {
		live.Text(strings.Repeat("word ", i+1))
		pass(100 * time.Millisecond)
	}
}

func TestQuickTurnShowsOnlyItsAnswer(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		l := r.previewing()
		r.start()
		live := r.live(t.Context(), ann)
		live.Status("working")
		write(live, 200*time.Millisecond)
		equal(t, "replaces", r.end(live).Replaces, "")
		equal(t, "marks and drafts", l.typed+len(l.drafts), 0)
	})
}

func TestACrowdsTypingIndicatorsAreBounded(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		l := r.previewing()
		r.start()
		var turns []*Live
		for i := range 200 {
			turns = append(turns, r.live(t.Context(), store.PrivateChat(store.NewID(ann.Channel, fmt.Sprint(i)))))
		}
		pass(2 * time.Second)
		for _, turn := range turns {
			turn.Wait()
		}
		if l.typed <= typingBurst || l.typed > typingBurst+2*typingPerSecond {
			t.Errorf("200 turns showed %d typing marks in two seconds", l.typed)
		}
	})
}

func TestStatusThenStreamEndAsOneMessage(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		l := r.previewing()
		r.hub.Secrets.Add("sk-very-secret")
		r.start()
		live := r.live(t.Context(), ann)
		live.Status("using sk-very-secret")
		pass(5 * time.Second)
		write(live, 10*time.Second)
		equal(t, "replaces", r.end(live).Replaces, "preview1")
		equal(t, "the status", l.drafts[0], "using [redacted]")
		if n := len(l.drafts); n < 8 || n > 11 || l.typed != 4 || l.started != 1 {
			t.Errorf("%d drafts, %d typing marks and %d previews", n, l.typed, l.started)
		}
		equal(t, "the next turn replaces", r.end(r.live(t.Context(), ann)).Replaces, "")
	})
}

func TestAnswerAfterALongWaitIsANewMessage(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		l := r.previewing()
		r.start()
		live := r.live(t.Context(), ann)
		live.Status("working")
		pass(2 * replaceWithin)
		equal(t, "replaces", r.end(live).Replaces, "")
		equal(t, "drafts and retractions", fmt.Sprint(l.drafts, l.retracted), "[working] [preview1]")
	})
}

func TestPreviewSurvivesAKillAndNotAStop(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		l := r.previewing()
		r.start()
		killed := r.live(t.Context(), ann)
		write(killed, 2*time.Second)
		killed.Wait()
		equal(t, "the resumed turn replaces", r.end(r.live(t.Context(), ann)).Replaces, "preview1")

		stopped := r.live(t.Context(), ann)
		write(stopped, 2*time.Second)
		stopped.Abort(t.Context())
		equal(t, "retracted", l.retracted, []string{"preview2"})
		equal(t, "the next turn replaces", r.end(r.live(t.Context(), ann)).Replaces, "")
	})
}

func TestStalledTurnLeavesThePreviewToItsSuccessor(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		l := r.previewing()
		r.start()
		stalled := r.live(t.Context(), ann)
		write(stalled, 2*time.Second)
		heir, drafts := r.live(t.Context(), ann), len(l.drafts)
		stalled.Text("what it reads when it wakes")
		pass(5 * time.Second)
		stalled.Abort(t.Context())
		equal(t, "later drafts and retractions", fmt.Sprint(l.drafts[drafts:], l.retracted), "[] []")
		equal(t, "the heir replaces", r.end(heir).Replaces, "preview1")
	})
}

func TestPreviewsObeyThePlatformAndWaitForMessages(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		l := r.previewing()
		l.fail = &Failure{After: time.Minute, Err: context.DeadlineExceeded}
		r.send = failing(bob, context.DeadlineExceeded)
		r.start()
		r.say(bob, "an earlier answer")
		for _, to := range []store.Address{ann, bob} {
			live := r.live(t.Context(), to)
			write(live, 30*time.Second)
			live.Wait()
		}
		equal(t, "drafts", len(l.drafts), 1)
	})
}

func TestRationedProgressLeavesAReplyForTheAnswer(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		l := r.previewing()
		r.limits.LimitedReplies, r.limits.PrivateDraftEvery, r.limits.GroupDraftEvery = true, 0, 0
		r.start()
		live := r.live(t.Context(), ann)
		live.Text("Let me check.\n")
		pass(5 * time.Second)
		live.Status("working")
		pass(5 * time.Minute)
		write(live, 10*time.Second)
		r.end(live)
		equal(t, "marks, previews and messages", []int{l.typed, l.started, len(r.all())}, []int{1, 0, 2})

		live = r.live(t.Context(), group("7"))
		for i := range 20 {
			live.Status(fmt.Sprint("step ", i))
			pass(10 * time.Second)
		}
		answer := r.end(live)
		equal(t, "the group got", r.texts(group("7")), []string{"step 1", "the answer"})
		equal(t, "the status line's language", r.arrived(group("7"))[0].Lang, answer.Lang)
		equal(t, "serials", []int{r.arrived(group("7"))[0].Serial, answer.Serial}, []int{statusSerial, 1})
	})
}
