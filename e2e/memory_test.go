//go:build unix

package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	. "magpie/e2e/rig"
)

func saveMemory(text string) Call    { return Tool("memory", "action", "save", "text", text) }
func searchMemory(query string) Call { return Tool("memory", "action", "search", "query", query) }

// onTwoPlatforms starts a daemon, and waits for both of its channels: the fake gateway keeps no message for a bot that is not there yet.
func onTwoPlatforms(t *testing.T) (telegram, discord *Env) {
	telegram = OnTelegram(t)
	discord = telegram.Beside("discord", NewDiscord(t))
	telegram.Start().Await("the second channel", func() bool { return discord.Connections() > 0 })
	return telegram, discord
}

func TestMemoryIsRecalledForItsOwnerOnly(t *testing.T) {
	e := OnTelegram(t).Start()
	Worked(t, e.Use(Ann, saveMemory("周三去苏州见供应商李经理")))
	e.Slash(Ann, "/new")
	e.Stop()
	const question = "我哪天去苏州？"
	Has(t, "her own request", e.Start().Turn(Incoming{From: Ann, Text: question}).Text(), "李经理")
	Lacks(t, "Ben's request", e.Turn(Incoming{From: Ben, Text: question}, searchMemory("苏州")).Text(), "李经理")
	Lacks(t, "her request in a group", e.Turn(Incoming{From: Ann, Group: 7, Mention: true, Text: question}, searchMemory("苏州")).Text(), "李经理")
	Has(t, "a search by pinyin", e.Use(Ann, searchMemory("suzhou")), "李经理")
}

func TestMemoryProfileFollowsALinkAndAnUnlink(t *testing.T) {
	e, discord := onTwoPlatforms(t)
	fact := Word()
	Worked(t, e.Use(Ann, Tool("memory", "action", "save", "text", "Suffers from "+fact, "kind", "profile")))
	discord.Turn(Incoming{From: Ann})
	discord.Slash(Ann, regexp.MustCompile(`/link [A-Z0-9]+`).FindString(e.Slash(Ann, "/link")))
	Has(t, "the linked account's request", discord.Turn(Incoming{From: Ann}).Text(), fact)
	e.Slash(Ann, "/unlink")
	Lacks(t, "its request afterwards", discord.Turn(Incoming{From: Ann}).Text(), fact)
}

func TestMemoryKeepsNoSecrets(t *testing.T) {
	e := OnTelegram(t).Start()
	token := "ghp_" + strings.Repeat("x9Y8z7", 6)
	Worked(t, e.Use(Ann, saveMemory("the release token is "+token+", 数据库密码是hunter2")))
	Refused(t, "saving a private key", e.Use(Ann, saveMemory("-----BEGIN EC "+"PRIVATE KEY-----\nMHcC\n-----END EC "+"PRIVATE KEY-----")))
	e.Slash(Ann, "/memory export")
	kept := string(e.AwaitFiles(DM(Ann), 1)[0].Data)
	Has(t, "the export", kept, "release token")
	Lacks(t, "the export", kept, token, "hunter2", "MHcC")
}

func TestMemoryFindsEachScriptOfAMixedText(t *testing.T) {
	e := OnTelegram(t).Start()
	Worked(t, e.Use(Ann, saveMemory("周五把nginx证书续了")))
	for _, query := range []string{"nginx", "证书"} {
		Has(t, "a search for "+query, e.Use(Ann, searchMemory(query)), "周五把nginx证书续了")
	}
}

func TestMemoryRecalledAHundredTimesIsKeptOnce(t *testing.T) {
	e := OnTelegram(t).Set("budget.member_tokens_per_day", 0).Start()
	boat := Word()
	Worked(t, e.Use(Ann, saveMemory("My boat is called "+boat)))
	e.Slash(Ann, "/new")
	for i := range 100 {
		if n := strings.Count(e.Turn(Incoming{From: Ann, Text: "What is my boat called?"}).Text(), boat); n != 1 {
			t.Fatalf("request %d holds the fact %d times", i, n)
		}
		if i%40 == 39 {
			e.Slash(Ann, "/compact")
		}
	}
	kept := e.Run("memory", "export", "--scope", e.Person(Ann))
	if Has(t, "the export", kept, "Source: archive"); strings.Count(kept, boat) != 1 {
		t.Errorf("the fact is stored %d times", strings.Count(kept, boat))
	}
}

func TestMemoryFlashAndPersona(t *testing.T) {
	e := OnTelegram(t).Start()
	Worked(t, e.Use(Ann, saveMemory("My boat is called Petrel")))
	e.Slash(Ann, "/new")
	e.Write("data/personality.md", "You are a gruff harbour master.")
	quick := e.Turn(Incoming{From: Ann, Text: "/flash what is my boat called?"}).Text()
	Has(t, "the quick request", quick, "gruff harbour master", "what is my boat called?")
	Lacks(t, "the quick request", quick, "Petrel")
	e.Slash(Ann, "/persona You are a poet.")
	usual := e.Turn(Incoming{From: Ann, Text: "what is my boat called?"}).Text()
	Has(t, "the next request", usual, "Petrel", "a poet")
	Lacks(t, "the next request", usual, "gruff")
}

func TestMemoryReflectionFollowsTheAnswerAndSurvivesAKill(t *testing.T) {
	e := OnTelegram(t).Start()
	saved := Worked(t, e.Use(Ann, Tool("memory", "action", "save", "text", "Lives in Hangzhou", "kind", "profile")))
	id := regexp.MustCompile(`Saved as (\w+)`).FindStringSubmatch(saved)[1]
	asked := make(chan Request, 10)
	e.Model.Housekeeping(func(r Request) Reply { asked <- r; return Stall(r) })
	e.Turn(Incoming{From: Ann, Text: "Good morning!"})
	e.Turn(Incoming{From: Ann, Text: "I moved to Suzhou last week, and started teaching chemistry at a middle school near the canal."})
	e.Await("a reflection", func() bool { return len(asked) > 0 })
	Has(t, "the first reflection", (<-asked).Text(), "moved to Suzhou", id)
	e.Flush(Ann)
	e.Kill()

	e.Model.Housekeeping(Say(fmt.Sprintf(`{"facts":[{"text":"Lives in Suzhou","kind":"profile","quote":"I moved to Suzhou","replaces":%q}],
		"journal":"She told me of her move.","portrait":"I am getting to know her."}`, id)))
	e.Start().Await("the journal", func() bool { return strings.Contains(e.Slash(Ann, "/memory journal"), "her move") })
	e.Slash(Ann, "/new")
	prompt := e.Turn(Incoming{From: Ann, Text: "hi"}).Text()
	Has(t, "a new conversation", prompt, "Lives in Suzhou", "getting to know her", "Known since")
	Lacks(t, "a new conversation", prompt, "Hangzhou")

	e.Slash(Ann, "/memory forget "+id)
	Lacks(t, "the same conversation", e.Turn(Incoming{From: Ann, Text: "hi"}).Text(), "Suzhou")
}

// twoPagePDF has a line of text on each page.
func twoPagePDF(first, second string) []byte {
	objects := []string{"<</Type/Catalog/Pages 2 0 R>>", "<</Type/Pages/Count 2/Kids[3 0 R 5 0 R]>>"}
	for _, text := range []string{first, second} {
		content := fmt.Sprintf("BT /F 12 Tf 10 50 Td (%s) Tj ET", text)
		objects = append(objects,
			fmt.Sprintf("<</Type/Page/Parent 2 0 R/MediaBox[0 0 600 100]/Resources<</Font<</F<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>>>>>/Contents %d 0 R>>", len(objects)+2),
			fmt.Sprintf("<</Length %d>>\nstream\n%s\nendstream", len(content), content))
	}
	body, table := "%PDF-1.4\n", "xref\n0 7\n0000000000 65535 f \n"
	for i, object := range objects {
		table += fmt.Sprintf("%010d 00000 n \n", len(body))
		body += fmt.Sprintf("%d 0 obj\n%s\nendobj\n", i+1, object)
	}
	return fmt.Appendf(nil, "%s%strailer\n<</Size 7/Root 1 0 R>>\nstartxref\n%d\n%%%%EOF\n", body, table, len(body))
}

func TestMemoryOfADocumentNamesFileAndPage(t *testing.T) {
	e := OnTelegram(t).Start()
	manual := File{Name: "oven.pdf", Data: twoPagePDF("Unpack the oven.", "The warranty lasts seven years.")}
	Worked(t, e.Turn(Incoming{From: Ann, Text: "remember this", File: &manual}, Tool("memory", "action", "learn", "path", "downloads/oven.pdf")).Results()[0])
	e.Slash(Ann, "/new")
	Has(t, "the request", e.Turn(Incoming{From: Ann, Text: "How long does the warranty last?"}).Prompt(), "downloads/oven.pdf, page 2", "seven years")
}

func TestMemoryForgetAllErasesOneScope(t *testing.T) {
	e, discord := onTwoPlatforms(t)
	link := regexp.MustCompile(`/link [A-Z0-9]+`).FindString(e.Slash(Ann, "/link"))
	Has(t, "the answer to /link", discord.Slash(Ann, link), "linked")
	secret, bens := Word(), Word()
	e.Turn(Incoming{From: Ann, Text: secret, File: &File{Name: "diary.txt", Data: []byte(secret)}}, saveMemory("My boat is called "+secret))
	e.Slash(Ann, "/new")
	discord.Turn(Incoming{From: Ann, Text: secret})
	e.Turn(Incoming{From: Ben, File: &File{Name: "list.txt", Data: []byte(bens)}}, saveMemory("My boat is called "+bens))
	Has(t, "a search by her other account", e.Run("memory", "search", "--scope", discord.Person(Ann), "boat"), secret)

	e.Slash(Ann, "/remind 1s "+secret)
	e.AwaitText(DM(Ann), alarm+secret)
	Has(t, "her jobs' outcomes", e.Slash(Ann, "/tasks history"), secret)

	Has(t, "a confirmation out of the blue", e.Slash(Ann, "/forget all yes"), "five minutes")
	Has(t, "her memories", e.Slash(Ann, "/memory"), secret)
	Has(t, "the report", e.Slash(Ann, "/forget all yes"), "are erased", "What stays")

	Has(t, "her conversations", e.Slash(Ann, "/sessions"), "no conversation")
	Lacks(t, "her jobs' outcomes", e.Slash(Ann, "/tasks history"), secret)
	for _, chat := range []*Env{e, discord} {
		Lacks(t, "her next request", chat.Turn(Incoming{From: Ann, Text: "my boat?"}, searchMemory("boat")).Text(), secret, "Known since")
	}
	Has(t, "Ben's search", e.Use(Ben, searchMemory("boat")), bens)
	onDisk(t, e, "downloads/list.txt")
	_ = filepath.WalkDir(filepath.Join(e.DataDir(), "workspaces"), func(path string, _ os.DirEntry, _ error) error {
		Lacks(t, "a path", path, "diary.txt")
		return nil
	})
}

func TestMemoryForgetAllInAGroupTakesItsTopicsOnly(t *testing.T) {
	e := OnTelegram(t).Start()
	here, there := Word(), Word()
	e.Turn(Incoming{From: Ann, Group: 7, Topic: 3, Mention: true, Text: here})
	e.Turn(Incoming{From: Ann, Group: 77, Mention: true, Text: there})
	for _, step := range []struct {
		from          int64
		send, expects string
	}{{Ann, "/forget all", "needs an admin"}, {Owner, "/forget all", "five minutes"}, {Owner, "/forget all yes", "are erased"}} {
		e.Deliver(Incoming{From: step.from, Group: 7, Text: step.send})
		e.AwaitText(Group(7), step.expects)
	}
	Lacks(t, "the topic", e.Turn(Incoming{From: Ann, Group: 7, Topic: 3, Mention: true}).Text(), here)
	Has(t, "another group", e.Turn(Incoming{From: Ann, Group: 77, Mention: true}).Text(), there)
}

func TestMemoryCommandLineWorksWithAndWithoutTheDaemon(t *testing.T) {
	e := OnTelegram(t)
	load := func(lines string) []string {
		return []string{"memory", "import", "--scope", e.Person(Ann), e.Write("records.jsonl", lines)}
	}
	search := func(query string) string {
		var hits []struct{ ID, Text string }
		if err := json.Unmarshal([]byte(e.Run("memory", "search", "--scope", e.Person(Ann), "--limit", "1", "--json", query)), &hits); err != nil || hits == nil {
			t.Fatalf("no JSON array: %v", err)
		}
		return fmt.Sprint(hits)
	}
	for i := range 2 {
		e.Run(load(fmt.Sprintf(`{"id":"D1:1","text":"The kettle holds %d litres"}`, i))...)
		Has(t, "the search", search("kettle"), fmt.Sprintf("[{D1:1 The kettle holds %d litres}]", i))
		output, err := e.Command(load(`{"id":"2","text":"A zebra"}` + "\nnot JSON")...).CombinedOutput()
		if Has(t, "the refusal", string(output), "line 2"); err == nil || search("zebra") != "[]" {
			t.Errorf("a bad file gave %v, and left %s", err, search("zebra"))
		}
		if i == 0 {
			e.Start()
		}
	}
	Has(t, "her request", e.Turn(Incoming{From: Ann, Text: "How much does the kettle hold?"}).Prompt(), "1 litres")
}
