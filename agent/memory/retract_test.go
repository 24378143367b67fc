package memory

import (
	"encoding/json"
	"testing"
	"time"

	"magpie/agent/history"
	"magpie/agent/tools/tooltest"
	"magpie/internal/feature"
	"magpie/store"
)

func TestADeletedOrChangedMemoryLeavesConversations(t *testing.T) {
	const fact, question = "The garage locker is named Zebulon.", "What is the garage locker named?"
	for name, change := range map[string]func(r *rig, id string){
		"forget": func(r *rig, id string) { r.command(true, "/forget "+id) },
		"edit":   func(r *rig, id string) { r.command(true, "/memory edit "+id+" The garage locker is named Quincy.") },
		"tool":   func(r *rig, id string) { r.call(toolArgs{Action: "save", ID: id, Text: "The locker was sold."}) },
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			id := r.remember(fact, Profile)
			r.remember("The garage door is green.", General)
			said := []store.Entry{{Role: store.User, Text: "I sail. " + fact}}
			r.apply(r.archive(t.Context(), feature.Compaction{Origin: r.origin, Entries: said, Items: []feature.Item{{Category: "finding", Text: "Ann said that Zebulon is the name of the garage locker"}}}), nil)
			line, err := r.addToJournal(t.Context(), r.origin.Scope(), "2031-01-01", "Learned that the garage locker is named Zebulon")
			r.apply(store.Effects{Records: []store.Record{line}}, err)
			searched := &feature.Call{Origin: r.origin}
			found, err := r.find(t.Context(), searched, "garage")
			r.check(err)
			notes, cited := r.Memory.notes(t.Context(), feature.Message{Input: store.Input{Origin: r.origin, Text: question}})
			entries := []store.Entry{
				{Role: store.System, Preface: &store.Preface{Profile: r.preface().Profile, Summary: "goal: sail\nfinding: Her garage locker is Zebulon"}},
				{Role: store.User, Opens: true, Text: "Save it"},
				{Role: store.Assistant, Calls: []store.Call{{Name: "memory", Args: feature.JSON(toolArgs{Action: "save", Text: fact})}}},
				{Role: store.Tool, Text: found, Citations: searched.Citations},
				{Role: store.User, Opens: true, Text: question, Notes: notes, Citations: cited},
				{Role: store.Assistant, Text: "It is Zebulon. Anything else?", Opaque: json.RawMessage(`{"think": "Zebulon"}`)},
			}
			for i := range entries {
				entries[i].At = time.Now().Add(-time.Minute)
			}
			shown := func() string {
				left := r.retract(t.Context(), r.origin, entries)
				return feature.JSON(history.View(left)) + history.Preface(left).Profile
			}
			if before := feature.JSON(history.View(entries)) + history.Preface(entries).Profile; shown() != before {
				t.Errorf("with nothing deleted, %s became %s", before, shown())
			}
			change(r, id)
			kept, err := r.Export(t.Context(), r.origin)
			r.check(err)
			tooltest.Lacks(t, shown()+kept, "Zebulon")
			tooltest.Has(t, shown()+kept, question, "goal: sail", "door is green", "Anything else?", "I sail.")

			r.apply(r.archive(t.Context(), feature.Compaction{Origin: r.origin, Conversation: 2, Entries: said}), nil)
			tooltest.Lacks(t, r.found("Zebulon"), "Zebulon")
		})
	}
}

func TestForgettingLeavesArchivedTextThatOnlySharesItsWords(t *testing.T) {
	const other, long = "Ann went to Paris. A dog barked at the station.", "The safe is behind the piano. Its key lies under the oboe."
	r := newRig(t)
	short, spanning := r.remember("Ann has a dog.", General), r.remember(long, General)
	r.apply(r.archive(t.Context(), feature.Compaction{Origin: r.origin, Entries: []store.Entry{{Role: store.User, Text: other}, {Role: store.User, Text: long}}}), nil)
	r.command(true, "/forget "+short)
	r.command(true, "/forget "+spanning)
	kept, err := r.Export(t.Context(), r.origin)
	r.check(err)
	tooltest.Has(t, kept, other)
	tooltest.Lacks(t, kept, "piano", "oboe")
}

func TestAShortMemoryStrikesOnlyWhatStatesIt(t *testing.T) {
	for _, c := range []struct{ memory, states, other string }{
		{"Vegetarian", "Ann is a vegetarian.", "The hotel serves vegetarian food until nine."},
		{"Ann has a dog.", "I know that Ann has a dog, which she walks daily.", "Ann heard a loud dog at the station."},
		{"Ann has a dog.", "Ann has a big dog.", "Ann went to Paris. A dog barked at the station."},
		{"Ann drinks green tea.", "What Ann drinks? Green tea.", "Ann took the green line north. Ben sells tea, coffee, cold drinks and cakes near the old harbour wall."},
		{"素食", "素食。", "这家酒店晚上九点以前供应素食和甜点。"},
	} {
		gone := []tombstone{{Terms: checksums(c.memory), Gone: checksums(c.memory)}}
		if got := scrub(c.states+"\n"+c.other, gone, shownShare); got != retracted+"\n"+c.other {
			t.Errorf("forgetting %q left %q", c.memory, got)
		}
	}
}

func TestAPlansOtherResultsAreNotTakenForStaleMemories(t *testing.T) {
	const page = "Sailing in winter · Ben · 2031-01-01 · 5 minutes"
	r := newRig(t)
	left := r.retract(t.Context(), r.origin, []store.Entry{
		{Role: store.Assistant, Calls: []store.Call{{Name: "plan", Args: `{"steps": [{"tool": "memory"}, {"tool": "fetch"}]}`}}},
		{Role: store.Tool, Text: page + "\ngone12 · general · 2031-01-01 · The locker is Zebulon",
			Citations: []store.Citation{{Kind: string(records), Name: "gone12", Start: "gone12 · general · 2031-01-01 · "}}},
	})
	if left[1].Text != page {
		t.Errorf("the result became %q", left[1].Text)
	}
}

func TestDeletingAMemoryLeavesOneWhoseIDEndsInItsOwn(t *testing.T) {
	r := newRig(t)
	r.check(r.load(`{"id": "1", "text": "The boat is red"}` + "\n" + `{"id": "11", "text": "The boat has two masts"}`))
	searched := &feature.Call{Origin: r.origin}
	found, err := r.find(t.Context(), searched, "boat")
	r.check(err)
	r.command(true, "/forget 1")
	left := r.retract(t.Context(), r.origin, []store.Entry{{Role: store.Tool, Text: found, Citations: searched.Citations}})
	tooltest.Has(t, left[0].Text, "two masts")
	tooltest.Lacks(t, left[0].Text, "red")
}
