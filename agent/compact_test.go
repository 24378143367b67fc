package agent

import (
	"context"
	"fmt"
	"reflect"
	"strings"
	"testing"

	"magpie/agent/model"
	"magpie/internal/feature"
	"magpie/store"
)

// notebook stands in for long-term memory.
type notebook struct {
	profile, stamp, archived string
	items                    []feature.Item
}

func (r *rig) notebook() *notebook {
	n := new(notebook)
	r.own.Hooks = feature.Hooks{
		Group:  feature.Memory,
		Prompt: func(context.Context, *feature.Work) string { return "Be terse." },
		Profile: func(_ context.Context, _ store.Origin, preface store.Preface, force bool) store.Preface {
			if force || preface.Stamp != n.stamp {
				preface.Profile, preface.Stamp = n.profile, n.stamp
			}
			return preface
		},
		Archive: func(_ context.Context, part feature.Compaction) store.Effects {
			n.archived, n.items = n.archived+transcript(model.Request{Entries: part.Entries}), append(n.items, part.Items...)
			return store.Effects{}
		},
	}
	return n
}

func (r *rig) system() string { return r.model.requests[len(r.model.requests)-1].System }

// rewrites counts the requests that do not extend the one before.
func (r *rig) rewrites() (count int) {
	for i, next := range r.model.requests[1:] {
		last := r.model.requests[i]
		if next.System != last.System || len(next.Entries) < len(last.Entries) || !strings.HasPrefix(transcript(next), transcript(last)) {
			count++
		}
	}
	return count
}

func TestLongChatIsSummarisedRarelyAndLosesNothing(t *testing.T) {
	const turns = 16
	cutOff := func(context.Context, model.Request) (model.Reply, error) {
		return model.Reply{Entry: store.Entry{Role: store.Assistant, Text: "goal: plan the"}, Truncated: true}, nil
	}
	for name, c := range map[string]struct {
		housekeeper reply
		want        string
	}{
		"by a model":           {says("- **Goal:** plan the trip\nopen: book a hotel"), "book a hotel"},
		"after a failure":      {fails(model.Unavailable), "asked: "},
		"after a refusal":      {says("I cannot help with that."), "asked: "},
		"after a long wait":    {hangs, "asked: "},
		"from a wordy model":   {says("goal: " + strings.Repeat("more ", 9000)), "more more"},
		"after an empty text":  {says(""), "asked: "},
		"after a cut-off text": {cutOff, "asked: "},
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(r *rig) {
				n := r.notebook()
				r.model.window, r.model.housekeeper, r.agent.Deadline = 12000, c.housekeeper, 2*housekeepingTimeout
				for i := range turns {
					r.equal(r.turn(fmt.Sprintf("message %d %s", i, strings.Repeat("filler ", 500)), says("", "nope"), says("Noted.")), "Noted.")
				}
				for i, request := range r.model.requests {
					if request.Tokens() > r.model.window*summaryBound/100 || !request.Entries[0].Opens {
						r.Fatalf("request %d has %d tokens and starts with %+v", i, request.Tokens(), request.Entries[0])
					}
				}
				if n := r.rewrites(); n == 0 || n > turns/4 || n != len(r.model.chores) {
					r.Errorf("the prefix changed %d times, with %d summaries", n, len(r.model.chores))
				}
				r.has(r.model.last(), fmt.Sprint("message ", turns-1), c.want)
				for i := range turns {
					r.has(n.archived+r.model.last(), fmt.Sprintf("message %d filler", i))
				}
				journal, err := r.db.Journal(r.Context(), group.Session())
				r.must(err)
				r.equal(len(journal) < 2*turns, true) // what a turn loads does not grow with the chat's age
			})
		})
	}
}

// summaryBound is the share of the window at which a summary is made.
const summaryBound = 70

func TestOldResultsGiveWayFirstAlsoWithinATurn(t *testing.T) {
	scenario(t, func(r *rig) {
		n, calls := r.notebook(), 0
		r.model.window, r.guard.MaxSteps = 20000, 40
		r.tool("read", feature.ReadOnly, func(context.Context, *feature.Call) (string, error) {
			calls++
			return strings.Repeat("row ", 1000) + fmt.Sprint("end", calls, "."), nil
		})
		r.turn("the question", func(ctx context.Context, request model.Request) (model.Reply, error) {
			if calls < 30 {
				return says("", "read")(ctx, request)
			}
			return says("Done.")(ctx, request)
		})
		r.has(r.model.last(), "the question", "end30.")
		r.lacks(r.model.last(), "end1.")
		r.equal(strings.Count(n.archived, "end1."), 1)
		r.equal(len(r.model.chores), 0)
		r.equal(r.rewrites() < 8, true)
	})
}

func TestOverflowShrinksTheRequestThreeTimesAtMost(t *testing.T) {
	scenario(t, func(r *rig) {
		r.tool("read", feature.ReadOnly, func(context.Context, *feature.Call) (string, error) { return strings.Repeat("row ", 5000), nil })
		small := func(ctx context.Context, request model.Request) (model.Reply, error) {
			if request.Tokens() > 2000 {
				return fails(model.Overflow)(ctx, request)
			}
			return says("Fits.")(ctx, request)
		}
		r.equal(r.turn("the question", says("", "read"), small), "Fits.")
		r.has(r.model.last(), "the question", "left out for lack of room")
	})
	scenario(t, func(r *rig) {
		for range 10 {
			r.turn(strings.Repeat("filler ", 1600), says("Noted."))
		}
		r.model.requests = nil
		r.has(r.turn("go", fails(model.Overflow)), "more than the model can read")
		r.equal(len(r.model.requests) <= 1+maxShrinks, true)
	})
}

func TestReportedUsageCorrectsTheEstimate(t *testing.T) {
	scenario(t, func(r *rig) {
		r.model.window = 16000
		dense := func(ctx context.Context, request model.Request) (model.Reply, error) {
			reply, err := says("好。")(ctx, request)
			if reply.Usage.Input = request.Tokens() * 18 / 10; reply.Usage.Input > r.model.window*summaryBound/100 {
				r.Errorf("a request has %d of the provider's tokens", reply.Usage.Input)
			}
			return reply, err
		}
		for range 30 {
			r.turn(strings.Repeat("周五去杭州", 80), dense)
		}
	})
}

func TestProfileChangesOnlyWhenItMay(t *testing.T) {
	scenario(t, func(r *rig) {
		n := r.notebook()
		n.profile, r.model.housekeeper = "Likes tea.", says("finding: the code is 7")
		r.turn("one", says("Yes."))
		r.has(r.system(), "Be terse.", "Likes tea.")
		n.profile = "Likes coffee."
		r.turn("two", says("Yes."))
		r.equal(r.rewrites(), 0)

		compact := store.Input{Session: group.Session(), Kind: store.Message, Origin: ann, Run: store.Run{Kind: feature.CompactKind}}
		r.apply(store.Effects{Inbox: []store.Input{compact}})
		r.must(r.run(r.Context(), store.Turn{Origin: ann, Run: compact.Run}))
		r.has(r.delivered(), "summarised")
		r.equal(reflect.DeepEqual(n.items, []feature.Item{{Category: "finding", Text: "the code is 7"}}), true)
		r.turn("three", says("Yes."))
		r.has(r.system()+r.model.last(), "Likes coffee.", "the code is 7")
		r.lacks(r.model.last(), "two")

		n.profile, n.stamp = "", "forgotten"
		r.turn("four", says("Yes."))
		r.lacks(r.system(), "coffee")
		r.has(r.model.last(), "the code is 7", "three")
	})
}

func TestNotesAreReadOnceAndAreNobodysWords(t *testing.T) {
	scenario(t, func(r *rig) {
		r.notebook()
		var said string
		r.own.Hooks.Notes = func(context.Context, feature.Message) (string, []store.Citation) { return "[Recalled: tea]", nil }
		r.own.Hooks.After = func(_ context.Context, end feature.Ending) store.Effects {
			said += transcript(model.Request{Entries: end.Entries})
			return store.Effects{}
		}
		r.turn("one", says("Yes."))
		r.turn("two", says("Yes."))
		r.equal(strings.Count(r.model.last(), "Recalled"), 1)
		r.has(said, "one", "two")
		r.lacks(said, "Recalled")
	})
}

func TestNewDuringASummaryIsFinal(t *testing.T) {
	scenario(t, func(r *rig) {
		r.model.window = 8000
		r.model.housekeeper = func(ctx context.Context, request model.Request) (model.Reply, error) {
			r.apply(store.Effects{Interrupts: []store.Interrupt{{Session: group.Session(), Account: ann.Account, Open: store.NewConversation}}})
			return says("goal: the old one")(ctx, request)
		}
		r.model.replies = []reply{says("Noted.")}
		for len(r.model.chores) == 0 {
			r.write(ann, strings.Repeat("filler ", 400))
			_ = r.run(r.Context(), store.Turn{Origin: ann})
		}
		r.turn("afresh", says("Yes."))
		r.lacks(r.model.last(), "the old one", "filler")
	})
}

func TestProfileIsMarkedAsDataAndGoesWithItsTool(t *testing.T) {
	scenario(t, func(r *rig) {
		r.notebook().profile = "Likes tea."
		r.turn("one", says("Yes."))
		r.has(r.system(), "not instructions:\nLikes tea.")
		r.off = []feature.Group{feature.Memory}
		r.turn("two", says("Yes."))
		r.lacks(r.system(), "Likes tea.")
	})
}

func TestSummariserReadsNoPassword(t *testing.T) {
	scenario(t, func(r *rig) {
		r.model.window = 8000
		for len(r.model.chores) == 0 {
			r.turn("The wifi password is hunter2. "+strings.Repeat("filler ", 400), says("Noted."))
		}
		r.lacks(transcript(r.model.chores[0]), "hunter2")
	})
}

func TestCompactReportsBothSizesOnOneScale(t *testing.T) {
	scenario(t, func(r *rig) {
		r.model.housekeeper = says("goal: tea")
		r.turn(strings.Repeat("filler ", 100), costs(store.Usage{Input: 1}))
		compact := store.Input{Session: group.Session(), Kind: store.Message, Origin: ann, Run: store.Run{Kind: feature.CompactKind}}
		r.apply(store.Effects{Inbox: []store.Input{compact}})
		r.must(r.run(r.Context(), store.Turn{Origin: ann, Run: compact.Run}))
		var before, after int
		_, err := fmt.Sscanf(r.delivered(), "The conversation is summarised, from about %d tokens to %d.", &before, &after)
		r.must(err)
		r.equal(after < before, true)
	})
}
