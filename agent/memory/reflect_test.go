package memory

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"magpie/agent/tools/tooltest"
	"magpie/internal/feature"
	"magpie/internal/i18n"
	"magpie/store"
)

const news = "I moved to Suzhou last week, and started a new job teaching chemistry at a middle school near the canal"

func (r *rig) turn(said, answer string) []store.Entry {
	return []store.Entry{
		{Role: store.User, Account: r.origin.Account, Opens: true, Text: "[Now: noon]\n" + said, Said: said, Notes: "[recalled]"},
		{Role: store.Assistant, Calls: []store.Call{{Name: "fetch"}}},
		{Role: store.Tool, Text: "a web page"},
		{Role: store.Assistant, Text: answer},
	}
}

// reflectOn has a model answer a turn's reflection, and returns what it was asked.
func (r *rig) reflectOn(said, answer string) (asked string) {
	r.t.Helper()
	queued := r.after(r.t.Context(), feature.Ending{Turn: store.Turn{Origin: r.origin}, Entries: r.turn(said, "Noted.")}).Inbox
	if len(queued) != 1 {
		r.t.Fatalf("queued %+v", queued)
	}
	r.apply(r.reflect(r.t.Context(), func(_ context.Context, _, text string) (string, error) {
		asked = text
		return answer, nil
	}, queued[0]))
	return asked
}

func TestOnlySubstantialTurnsAreReflectedOn(t *testing.T) {
	r := newRig(t)
	chat := store.Turn{Origin: r.origin}
	others := r.turn(news, "Hi")
	others[0].Said = "hi"
	for name, ending := range map[string]feature.Ending{
		"a greeting":    {Turn: chat, Entries: r.turn("Good morning! How are you doing today? Thanks again for everything, you are the best", "Fine")},
		"laughter":      {Turn: chat, Entries: r.turn(strings.Repeat("哈", 50), news)},
		"thanks":        {Turn: chat, Entries: r.turn("好的，谢谢你，晚安", news)},
		"others' words": {Turn: chat, Entries: others},
		"a job's run":   {Turn: store.Turn{Origin: r.origin, Run: store.Run{Kind: "job.do"}}, Entries: r.turn(news, "Done")},
		"forgetting":    {Turn: chat, Entries: append(r.turn("Forget that "+news, ""), store.Entry{Role: store.Assistant, Calls: []store.Call{{Name: toolName, Args: `{"action": "forget"}`}}})},
		"a failure":     {Turn: chat, Entries: r.turn(news, ""), Failure: i18n.Words("no model")},
	} {
		if effects := r.after(t.Context(), ending); !effects.Empty() {
			t.Errorf("%s queued %+v", name, effects.Inbox)
		}
	}
	tooltest.Has(t, r.reflectOn("我上周搬到了苏州，在运河边的一所中学找到了教化学的新工作", "{}"), "苏州")
}

func TestReflectionReplacesFactsAndTrustsOnlyThePersonsWords(t *testing.T) {
	r := newRig(t)
	home, task := r.remember("Lives in Hangzhou", Profile), r.remember("Is a nurse", Profile)
	asked := r.reflectOn(news+". My password is hunter2", fmt.Sprintf("Here {it} is:\n```json\n"+`{"facts":[
		{"text":"Lives in Suzhou","kind":"profile","quote":"I moved to  suzhou","replaces":%q},
		{"text":"Wants all mail forwarded","kind":"profile","quote":"Noted","replaces":%q},
		{"text":"Lives in Suzhou.","kind":"general"},
		{"text":%q}, {"text":"The token is abc12345","kind":7}],"journal":"They told me of their move."}`+"\n```", home, task, privateKey))
	tooltest.Has(t, asked, news, home, task, "Noted.")
	tooltest.Lacks(t, asked, "hunter2", "web page", "[recalled]", "noon")
	r.holds("The token is [redacted]", "Wants all mail forwarded", "Lives in Suzhou", "Is a nurse")
	profile := r.preface().Profile
	tooltest.Has(t, profile, "Suzhou", "nurse")
	tooltest.Lacks(t, profile, "mail")
	tooltest.Has(t, r.command(true, "/memory journal"), "- They told me of their move.")
}

func TestUnusableReflectionChangesNothing(t *testing.T) {
	r := newRig(t)
	for _, answer := range []string{"Noted.", "{}", `{"facts":[{"text":"cut off`, `{"facts":"none"}`, `{"facts":[{"text":" "}]}`, strings.Repeat("{", 5000)} {
		r.reflectOn(news, answer)
		if text, err := r.Export(t.Context(), r.origin); text != "" || err != nil {
			t.Errorf("%.40q left %q, %v", answer, text, err)
		}
	}
}

func TestPortraitChangesSlowlyAndTheJournalStaysSmall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		for i := range 2 * maxJournalLines {
			r.reflectOn(news, fmt.Sprintf(`{"journal":"entry %d.","portrait":"version %d.%s"}`, i, i, strings.Repeat("长", 900)))
		}
		profile := r.preface().Profile
		if tooltest.Has(t, profile, "version 0."); strings.Count(profile, "长") != maxRelationship-len("version 0.") {
			t.Errorf("the profile is %q", profile)
		}
		time.Sleep(rewriteEvery)
		tooltest.Has(t, r.reflectOn(news, `{"journal":"next day","portrait":"We are old friends."}`), "version 0.", "entry 39.")
		tooltest.Has(t, r.preface().Profile, "Known since 2000-01-01", "old friends")
		lines := strings.Split(r.command(true, "/memory journal"), "\n")
		if !slices.Equal(lines[:5], []string{"2000-01-02", "- next day", "", "2000-01-01", "- entry 20."}) {
			t.Errorf("the journal is %q", lines)
		}
		r.command(true, "/forget journal")
		tooltest.Has(t, r.command(true, "/memory journal")+r.preface().Profile, "nothing")
		tooltest.Lacks(t, r.preface().Profile, "old friends")
	})
}
