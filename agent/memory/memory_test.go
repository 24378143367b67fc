package memory

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/text/encoding/simplifiedchinese"
	"golang.org/x/text/encoding/unicode"

	"magpie/agent/tools/tooltest"
	"magpie/internal/feature"
	"magpie/store"
)

const privateKey = "-----BEGIN " + "PRIVATE KEY-----\nMIIB\n-----END " + "PRIVATE KEY-----"

func TestToolIsSmall(t *testing.T) {
	tool := New(Config{}).tool()
	if size := len(`{"type":"function","function":{"name":"memory","description":"","parameters":}},`) + len(tool.Doc) + len(tool.Schema); size > 650 {
		t.Errorf("it adds %d bytes to every request", size)
	}
}

func TestToolRefusesClearly(t *testing.T) {
	r := newRig(t)
	r.check(errors.Join(r.files.Write("key.txt", strings.NewReader(privateKey)), r.files.Write("blank.txt", strings.NewReader(" \n")),
		r.files.Write("big/a.txt", strings.NewReader(strings.Repeat("word ", maxDocument/4)))))
	for args, want := range map[toolArgs]string{
		{Action: "save"}:                                  "save with text",
		{Action: "recall", Query: "x"}:                    "search with query",
		{Action: "save", Text: " "}:                       "save with text",
		{Action: "save", Text: strings.Repeat("x", 1001)}: "limit is 1000",
		{Action: "save", Text: privateKey}:                "private key",
		{Action: "save", Text: "x", Kind: "other"}:        "no kind",
		{Action: "forget", ID: "nosuch"}:                  "no memory nosuch",
		{Action: "learn", Path: "key.txt"}:                "private key",
		{Action: "learn", Path: "blank.txt"}:              "empty",
		{Action: "learn", Path: "big"}:                    "folder",
		{Action: "learn", Path: "big/a.txt"}:              "limit",
		{Action: "learn", Path: "absent.txt"}:             "does not exist",
	} {
		tooltest.Has(t, r.call(args), "error: ", want)
	}
	r.holds()
}

func TestFactWithAMadeUpIDIsSavedAsANewOne(t *testing.T) {
	r := newRig(t)
	tooltest.Has(t, r.call(toolArgs{Action: "save", Text: "Ines is my sister", ID: "sister"}), "Saved as", "No memory had the id")
	r.holds("Ines is my sister")
}

func TestRepeatsMergeAndDistinctFactsDoNot(t *testing.T) {
	r := newRig(t)
	for _, c := range []struct {
		first, second string
		kept          int
	}{
		{"Ann likes green tea", "ann likes green tea.", 1},
		{"Ann likes green tea", "Ann liked green teas a lot", 1},
		{"周五去杭州见客户", "周五去杭州见客户。", 1},
		{"🙂", "🙂", 1},
		{"Ann likes green tea", "Ann's sister likes green tea", 2},
		{"Ann owes Ben money", "Ben owes Ann money", 2},
		{"Invoice 1041 for the Hangzhou office rent was paid by bank transfer early last spring", "Invoice 1042 for the Hangzhou office rent was paid by bank transfer early last spring", 2},
		{"周五去杭州见客户", "周六去杭州见客户", 2},
	} {
		r.origin.Person += "1"
		r.remember(c.first, "")
		r.remember(c.second, "")
		if got := r.texts(); len(got) != c.kept || got[0] != c.second {
			t.Errorf("%q and %q left %q", c.first, c.second, got)
		}
	}
}

func TestANewerFactReplacesTheOneItContradicts(t *testing.T) {
	r := newRig(t)
	old := r.remember("Ann lives in Hangzhou", Profile)
	tooltest.Has(t, r.call(toolArgs{Action: "save", Text: "Ann lives in Suzhou"}), "contradicts", old+" · profile")
	tooltest.Has(t, r.call(toolArgs{Action: "save", Text: "Ann lives in Suzhou", ID: old}), "It replaces: Ann lives in Hangzhou")
	r.holds("Ann lives in Suzhou")
	tooltest.Has(t, r.preface().Profile, "Known since", "- Ann lives in Suzhou ("+old+")")
}

func TestGroupFactsNameTheirSpeaker(t *testing.T) {
	r := newRig(t)
	one, other := r.inGroup("t:1"), r.inGroup("t:2")
	one.remember("Likes tea", Profile)
	other.remember("Likes tea", Profile)
	tooltest.Has(t, one.preface().Profile, `"Sam" (t:1): Likes tea`, `"Sam" (t:2): Likes tea`)
	r.holds()
}

func TestProfileIsCappedAndTheRestIsRecalled(t *testing.T) {
	r := newRig(t)
	r.remember("Ann is allergic to peanuts and to all kinds of shellfish, crabs too, and has been since her childhood", Profile)
	for i := range 60 {
		r.remember(fmt.Sprint("Ann owns the rare stamp number ", i), Profile)
	}
	preface := store.Entry{Role: store.System, Preface: &store.Preface{Profile: r.preface().Profile}}
	if tooltest.Has(t, preface.Preface.Profile, "number 59"); len(preface.Preface.Profile) > maxProfile+100 {
		t.Errorf("the profile has %d bytes", len(preface.Preface.Profile))
	}
	tooltest.Has(t, r.notes("peanuts?", preface), "allergic")
	tooltest.Lacks(t, r.notes("stamp 59", preface), "number 59")
}

func TestARunningConversationLearnsOfANewProfileFactOnce(t *testing.T) {
	r := newRig(t)
	home := r.remember("Lives in Hangzhou", Profile)
	r.remember("Is a nurse", Profile)
	preface := store.Entry{Role: store.System, Preface: &store.Preface{Profile: r.preface().Profile}}
	r.remember("Allergic to peanuts", Profile)
	r.call(toolArgs{Action: "save", ID: home, Text: "Lives in Suzhou"})
	if notes := r.notes("peanuts?", preface); strings.Count(notes, "Allergic") != 1 {
		t.Errorf("the notes are %q", notes)
	}
	r.command(true, "/flash on")
	notes := r.notes("suggest a snack", preface)
	tooltest.Has(t, notes, "peanuts", home, "Suzhou")
	tooltest.Lacks(t, notes, "nurse")
	tooltest.Lacks(t, r.notes("another", preface, store.Entry{Role: store.User, Opens: true, Notes: notes}), "peanuts")
}

func TestOnlyItsSpeakerChangesAProfileFactInAGroup(t *testing.T) {
	r := newRig(t)
	one, other := r.inGroup("t:1"), r.inGroup("t:2")
	hers, shared := one.remember("Allergic to peanuts", Profile), one.remember("We meet on Friday", Project)
	tooltest.Has(t, other.call(toolArgs{Action: "forget", ID: hers}), "error:")
	tooltest.Has(t, other.call(toolArgs{Action: "save", ID: hers, Text: "Loves peanuts"}), "error:")
	other.call(toolArgs{Action: "save", ID: shared, Text: "We meet on Monday"})
	one.holds("We meet on Monday", "Allergic to peanuts")
	one.call(toolArgs{Action: "forget", ID: hers})
	one.holds("We meet on Monday")
}

func TestNotesAreFewRelevantAndNew(t *testing.T) {
	r := newRig(t)
	for i := range 30 {
		r.remember(fmt.Sprint("Server ", i, " ", strings.Repeat("runs\nnginx well ", 20)), "")
	}
	notes := r.notes("what runs nginx?")
	for line := range strings.SplitSeq(notes, "\n") {
		if !strings.HasPrefix(line, "[") || !strings.HasSuffix(line, "]") || len(notes) > 4*recallTokens {
			t.Fatalf("the notes are %q", notes)
		}
	}
	flash, _ := r.Memory.notes(t.Context(), feature.Message{Input: store.Input{Origin: r.origin, Text: "nginx", Flash: true}})
	if got := flash + r.notes("good morning") + r.notes("what runs nginx?", store.Entry{Role: store.User, Opens: true, Notes: notes}); got != "" {
		t.Errorf("recalled %q", got)
	}
	r.command(true, "/flash on")
	tooltest.Lacks(t, r.notes("nginx"), "Server")
	r.command(true, "/flash off")
	tooltest.Has(t, r.notes("nginx"), "Server")
}

func TestArchiveKeepsWordsOnceAndNothingRecalled(t *testing.T) {
	r := newRig(t)
	r.remember("The boat is called Petrel", "")
	part := feature.Compaction{Origin: r.origin, Session: "t:1", Conversation: 2, Items: []feature.Item{
		{Category: "goal", Text: "Repaint the hull before spring"}, {Category: "finding", Text: "The boat is called Petrel."},
	}, Entries: []store.Entry{
		{Role: store.System, Preface: &store.Preface{Profile: "Petrel"}},
		{Role: store.User, Opens: true, Text: "[Now: noon]\nThe locker code is 4711, my password is hunter2", Notes: r.notes("boat")},
		{Role: store.Assistant, Calls: []store.Call{{Name: toolName}, {Name: "fetch"}}},
		{Role: store.Tool, Text: r.found("boat")},
		{Role: store.Tool, Answers: 1, Text: "A page on varnish\n" + privateKey},
		{Role: store.User, Opens: true, Text: "a log that the provider refuses"},
		{Role: store.Assistant, Withdraws: true},
	}}
	for range 2 {
		r.apply(r.archive(t.Context(), part), nil)
	}
	r.holds("A page on varnish\n[redacted]", "The locker code is 4711, my password is [redacted]", "Repaint the hull before spring", "The boat is called Petrel")
	part.Items[0].Text = "Repaint the whole hull before spring"
	r.apply(r.archive(t.Context(), part), nil)
	tooltest.Lacks(t, r.found("hull"), "Repaint the hull")
	tooltest.Has(t, r.found("varnish"), "A page")
	tooltest.Lacks(t, r.notes("varnish"), "A page")

	r.apply(r.deleted(t.Context(), r.origin, "t:1", 1))
	tooltest.Has(t, r.notes("locker code"), "4711")
	r.apply(r.deleted(t.Context(), r.origin, "t:1", 2))
	r.holds("The boat is called Petrel")
}

func TestSplitLosesNothing(t *testing.T) {
	for _, unit := range []string{"A sentence. ", "一句话。", "x", "字", "line\n", "one\n\ntwo "} {
		text := strings.Repeat(unit, 900)
		passages := split(text)
		for _, passage := range passages {
			if len(passage) > maxPassage || strings.ToValidUTF8(passage, "?") != passage {
				t.Errorf("a passage of %q is %q", unit, passage)
			}
		}
		if strings.Join(strings.Fields(strings.Join(passages, "")), "") != strings.Join(strings.Fields(text), "") {
			t.Errorf("the passages of %q lose something", unit)
		}
	}
}

func TestLearnedPassagesNameFileAndPage(t *testing.T) {
	r := newRig(t)
	r.check(r.files.Write("docs/oven.txt", strings.NewReader("[A PDF. Pages: 2.]\n\n--- Page 1 ---\nUnpack it.\n\n--- Page 2 ---\nThe warranty lasts two years. Password: hunter2\n")))
	tooltest.Has(t, r.call(toolArgs{Action: "learn", Path: "./docs/oven.txt"}), "in 2 passages", "Pages: 2")
	tooltest.Has(t, r.notes("how long is the warranty?"), "(docs/oven.txt, page 2) The warranty lasts two years. Password: [redacted]")
	r.check(r.files.Write("docs/oven.txt", strings.NewReader("The warranty lasts five years.")))
	r.call(toolArgs{Action: "learn", Path: r.files.Dir() + "/docs/oven.txt"})
	r.holds("The warranty lasts five years.")
	r.call(toolArgs{Action: "forget", Path: "docs/oven.txt"})
	r.holds()
}

func TestImportReadsFilesAsPeopleSaveThem(t *testing.T) {
	const clean = `{"id":"a","text":"周五去杭州","when":"五月"}` + "\n" + `{"id":7,"text":"续证书","other":[1]}` + "\n"
	gbk, _ := simplifiedchinese.GBK.NewEncoder().String(clean)
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	r := newRig(t)
	for _, file := range []string{clean, "\ufeff" + clean + "\ufeff" + clean, strings.ReplaceAll(clean, "\n", "\r\n \r\n"), strings.TrimSpace(clean), gbk, utf16} {
		r.check(r.load(file))
		r.holds("续证书", "周五去杭州")
		tooltest.Has(t, r.found("杭州 证书"), "\na · ", "(五月)", "\n7 · ")
	}
	for line, want := range map[string]string{
		`{"id":"b","text":"cut`:                         "one JSON object",
		`[{"id":"b","text":"x"}]`:                       "one JSON object",
		`{"id":"b","text":["x"]}`:                       "one JSON object",
		`{"text":"x"}`:                                  "id is missing",
		`{"id":"a\u0000","text":"x"}`:                   "an id",
		`{"id":"b"}`:                                    "empty",
		fmt.Sprintf(`{"id":"b","text":%q}`, privateKey): "private key",
	} {
		tooltest.Has(t, fmt.Sprint(r.load(`{"id":"new","text":"new"}`+"\n\n"+line)), "line 3: ", want)
	}
	r.holds("续证书", "周五去杭州")
}

func TestCommands(t *testing.T) {
	r := newRig(t).inGroup("t:1")
	tooltest.Has(t, r.command(true, "/memory export"), "nothing")
	id := r.remember("Plays the oboe", Profile)
	for _, line := range []string{"/memory edit " + id + " x", "/memory forget " + id, "/forget " + id, "/memory forget journal", "/forget journal", "/flash on", "/persona Gruff", "/persona reset"} {
		tooltest.Has(t, r.command(false, line), "needs an admin")
	}
	tooltest.Has(t, r.command(false, "/memory"), id, "oboe", "Page 1 of 1. Facts: 1.")
	tooltest.Has(t, r.command(false, "/memory search oboe"), id)
	tooltest.Has(t, r.command(false, "/memory edit"), "edit ID TEXT")
	tooltest.Has(t, r.command(true, "/memory edit nosuch x"), "there is no memory nosuch")
	tooltest.Has(t, r.command(true, "/memory forget all"), "send /forget all")
	tooltest.Lacks(t, r.command(true, "/memory edit "+id+" "+privateKey), "changed")

	stamp := r.preface().Stamp
	r.config.Secrets.Add("known-to-the-daemon")
	r.command(true, "/memory edit "+id+" Plays the Horn known-to-the-daemon")
	if tooltest.Has(t, r.command(false, "/memory profile"), "Plays the Horn [redacted]"); r.preface().Stamp == stamp {
		t.Error("the stamp is the same after an edit")
	}
	tooltest.Has(t, r.command(true, "/memory forget "+id), "Forgotten")
	r.holds()
}

func TestPersona(t *testing.T) {
	r := newRig(t)
	gbk, _ := simplifiedchinese.GBK.NewEncoder().String("你是一只喜鹊。\r\n")
	for file, want := range map[string]string{gbk: "你是一只喜鹊。", strings.Repeat("x", 1<<20): strings.Repeat("x", maxPersona), "\x00\x01": ""} {
		r.check(os.WriteFile(r.config.Personality, []byte(file), 0o600))
		r.command(true, "/persona A pirate")
		tooltest.Has(t, r.persona(t.Context(), &feature.Work{Turn: store.Turn{Origin: r.origin}}), "A pirate")
		other := r.persona(t.Context(), &feature.Work{Turn: store.Turn{Origin: r.inGroup("t:1").origin}})
		r.command(true, "/persona reset")
		if got := r.persona(t.Context(), &feature.Work{Turn: store.Turn{Origin: r.origin}}); got != want || other != want {
			t.Errorf("got %.40q and, in another chat, %.40q; want %.40q", got, other, want)
		}
	}
}

func TestAdoptCopiesOnce(t *testing.T) {
	r := newRig(t)
	joining := r.twin()
	joining.origin.Person = "d:2"
	r.check(errors.Join(r.load(`{"id":1,"text":"mine"}`), joining.load(`{"id":1,"text":"theirs"}`)))
	for range 2 {
		r.apply(r.adopt(t.Context(), "d:2", "t:1"))
	}
	r.holds("theirs", "mine")
	joining.holds("theirs")
	for scope, want := range map[store.ID]bool{"d:2": true, "d:3": false} {
		if got, err := r.has(t.Context(), scope); got != want || err != nil {
			t.Errorf("Has(%s) is %v, %v", scope, got, err)
		}
	}
}

func TestEmbeddingsAreFusedInAndMayFail(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		stalls := false
		r.config.EmbedModel, r.config.Embed = "small", func(ctx context.Context, _ store.Origin, texts []string) (vectors [][]float32, err error) {
			if stalls {
				<-ctx.Done()
			}
			for _, text := range texts {
				if vectors = append(vectors, []float32{0.01, -0.3}); strings.Contains(text, "Toyota") || strings.Contains(text, "car") {
					vectors[len(vectors)-1] = []float32{0.2, 0.01}
				}
			}
			return vectors, ctx.Err()
		}
		queued := func() []store.Input {
			return r.after(t.Context(), feature.Ending{Turn: store.Turn{Origin: r.origin}}).Inbox
		}
		id := r.remember("Drives a Toyota", "")
		r.remember("Likes plums", "")
		tooltest.Lacks(t, r.found("my car"), "Toyota")

		late, err := r.embedRecords(t.Context(), nil, queued()[0])
		r.check(err)
		r.command(true, "/memory edit "+id+" Drives a red Toyota")
		if err := r.db.Apply(t.Context(), late); !errors.Is(err, store.ErrConflict) {
			t.Errorf("a vector of the old text was written: %v", err)
		}
		r.apply(r.embedRecords(t.Context(), nil, queued()[0]))
		tooltest.Has(t, r.notes("my car"), "red Toyota")
		if tooltest.Lacks(t, r.twin().notes("my car"), "plums"); len(queued()) > 0 {
			t.Error("vectors are made twice")
		}

		stalls = true
		began := time.Now()
		if tooltest.Has(t, r.found("plums"), "Likes"); time.Since(began) != queryTimeout {
			t.Errorf("the search took %v", time.Since(began))
		}
		stalls, r.config.EmbedModel = false, "large"
		if tooltest.Lacks(t, r.found("my car"), "Toyota"); len(queued()) != 1 {
			t.Error("another model's vectors are not made anew")
		}
	})
}
