package router

import (
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	"magpie/channels"
	"magpie/internal/feature"
	"magpie/store"
)

func TestEraseCoversWhatChannelsRemember(t *testing.T) {
	scenario(t, func(r *rig) {
		effects, err := r.router.erase(r.Context(), team.ID(), team)
		r.must(err)
		for _, want := range channels.Erase(team.ID()).Purges {
			if !slices.Contains(effects.Purges, want) {
				r.Errorf("it purges %v, without %v", effects.Purges, want)
			}
		}
	})
}

func TestEachPersonIsWarnedBeforeTheyErase(t *testing.T) {
	asAdmin := func(from, text string) channels.Message {
		message := inGroup("team", from, text)
		message.Admin = true
		return message
	}
	scenario(t, func(r *rig) {
		r.start()
		r.expect(inGroup("team", "ann", "/forget all"), "needs an admin")
		r.expect(inGroup("team", "ann", "/forget all yes"), "needs an admin")
		r.expect(asAdmin("ann", "/forget all yes"), "five minutes")
		r.expect(asAdmin("ben", "/forget all yes"), "five minutes")
		r.expect(asAdmin("ann", "/forget all yes"), "are erased")
		r.expect(asAdmin("ben", "/forget all yes"), "five minutes")
	})
}

func TestErasingAsksEveryFeatureAndWipesFromTheLast(t *testing.T) {
	scenario(t, func(r *rig) {
		const notes = store.Kind[string]("note")
		var wiped []string
		var markMeanwhile string
		for _, name := range []string{"first", "last"} {
			r.add(feature.Feature{Name: name, Erase: feature.Purge(notes), Wipe: func(ctx context.Context, scope store.ID) (err error) {
				wiped = append(wiped, name+" "+string(scope))
				markMeanwhile, _, err = store.Revocations.Get(ctx, r.db, "", store.LastRevocation)
				return err
			}})
		}
		r.must(r.db.Apply(r.Context(), store.Effects{Records: []store.Record{notes.Put("test:ann", "", "hers"), notes.Put("test:ben", "", "his")}}))
		r.start()
		r.expect(private("ann", "/forget all"), "five minutes")
		r.expect(private("ann", "/forget all yes"), "are erased")
		for scope, want := range map[store.ID]string{"test:ann": "", "test:ben": "his"} {
			if left, _, err := notes.Get(r.Context(), r.db, scope, ""); left != want || err != nil {
				r.Errorf("%s has the note %q, %v", scope, left, err)
			}
		}
		if !slices.Equal(wiped, []string{"last test:ann", "first test:ann", "last web:test:ann", "first web:test:ann"}) {
			r.Errorf("wiped %q", wiped)
		}
		// The snapshots that were taken before the wipe must be out of date.
		if mark, _, err := store.Revocations.Get(r.Context(), r.db, "", store.LastRevocation); mark == markMeanwhile || markMeanwhile == "" || err != nil {
			r.Errorf("the mark is %q, and was %q, %v", mark, markMeanwhile, err)
		}
	})
}

func TestErasingEndsAChatsWorkOfAnyKindAndNoOthers(t *testing.T) {
	scenario(t, func(r *rig) {
		r.slow(time.Hour)
		r.queue("test/job/1", "job.do")
		r.queue("test/novel/1", "job.do")
		hersInTheTeam := store.Origin{Person: "test:ann", Account: "test:ann", Address: team}
		r.must(r.db.Apply(r.Context(), store.Effects{Inbox: []store.Input{{Session: "test/job/2", Kind: store.Instruction, Origin: hersInTheTeam, Run: store.Run{Kind: "job.do"}}}}))
		r.start()
		r.expect(private("ann", "/forget all"), "five minutes")
		r.expect(private("ann", "/forget all yes"), "are erased")
		if left, err := r.db.Sessions(r.Context(), store.WorkPrefix("test"), "", 9); !slices.Equal(left, []store.SessionID{"test/job/2"}) || err != nil {
			r.Errorf("%q are left, %v", left, err)
		}
	})
}

func TestWhatFollowsAPostponedErasureIsKept(t *testing.T) {
	scenario(t, func(r *rig) {
		r.addSlowCommand()
		r.start()
		r.expect(private("ann", "/forget all"), "five minutes")
		for _, text := range []string{"/slow", "/forget all yes", "hi"} {
			r.expect(private("ann", text), "")
		}
		time.Sleep(time.Hour)
		if got := r.delivered(annsChat); !strings.Contains(got, "are erased") || !strings.HasSuffix(got, "|echo hi (owner: false)") {
			r.Errorf("the chat got %q", got)
		}
	})
}

func TestErasingLeavesAnotherChatsWipeToFinish(t *testing.T) {
	scenario(t, func(r *rig) {
		r.add(feature.Feature{Wipe: func(context.Context, store.ID) error { time.Sleep(time.Minute); return nil }})
		r.start()
		inTopic := func(thread, text string) channels.Message {
			message := inGroup("team", "olga", text)
			message.Chat.Thread = thread
			return message
		}
		for _, thread := range []string{"1", "2"} {
			r.expect(inTopic(thread, "/forget all"), "five minutes")
			r.expect(inTopic(thread, "/forget all yes"), "")
		}
		time.Sleep(time.Hour)
		for _, thread := range []string{"1", "2"} {
			if got := r.delivered(inTopic(thread, "").Chat); !strings.Contains(got, "are erased") {
				r.Errorf("topic %s got %q", thread, got)
			}
		}
	})
}
