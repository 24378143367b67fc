//go:build unix

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"magpie/agent/budget"
	. "magpie/e2e/rig"
	"magpie/store"
	"magpie/store/bolt"
)

const (
	pagesToken = "pages-token-4f1c9a7e2b6d8035"
	// hostile leaves a mark on the window if any of it runs.
	hostile = `<img src=x onerror="window.ran=1"><script>window.ran=1</script> [press](javascript:window.ran=1) ![](/pixel.png)`
	sales   = "month,orders,revenue\nJuly,412,18540\nAugust,468,21060\nSeptember,590,27140\n"
)

// The steps share one browser and one daemon, and each begins where the last one ended.
func TestPagesInChromium(t *testing.T) {
	e, address := OnTelegram(t), FreeAddress(t)
	p := newTab(t)
	e.Set("console.listen", address).Set("console.token", pagesToken).Set("memory.reflect", false)
	e.MainModel()["price"] = map[string]any{"input": 1, "output": 4}
	e.Set("tools", []map[string]any{{"for": "members", "deny": []string{"components"}}})
	spendAMonth(t, e)
	giveThePagesData(e.TakeFile().Start())
	base := "http://" + address + "/"

	p.do(chromedp.Navigate(base))
	p.write("input[type=password]", "wrong"+kb.Enter)
	p.await(`document.querySelector('[role=alert]').textContent`)
	p.look("signin")
	p.write("input[type=password]", pagesToken+kb.Enter)
	p.shows(".room", "What can I do for you?")
	p.look("chat-empty")

	chatSafely(t, e, p)
	chatWithApproval(t, e, p)
	readEveryPage(e, p)
	actOnThePages(e, p)
	chatAcrossARestart(e, p)

	p.press("header", "Sign out")
	p.shows("main", "Operator token")
	link := regexp.MustCompile(`#/link/[\w-]+`).FindString(e.Slash(Ann, "/web"))
	p.do(chromedp.Navigate("about:blank"), chromedp.Navigate(base+link))
	seeOnlyOnesOwn(t, e, p)
	p.press("header", "Sign out")
	p.shows("main", "Operator token")
	p.open(strings.TrimPrefix(link, "#/"))
	p.await(`location.hash == '#/chat' && document.querySelector('.gate [role=alert]').textContent`) // a link works once
}

// spendAMonth gives the plots a past.
func spendAMonth(t *testing.T, e *Env) {
	if err := os.MkdirAll(e.DataDir(), 0o700); err != nil {
		t.Fatal(err)
	}
	db, err := bolt.Open(filepath.Join(e.DataDir(), "magpie.db"))
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = db.Close() }()
	var effects store.Effects
	for back := range int64(30) {
		day := time.Now().UTC().Add(time.Duration(8-24*back) * time.Hour).Format(time.DateOnly) // in the rig's zone
		in, out := 190_000-3000*back+back*back*7919%130_000, 9000+back*104729%17_000
		effects.Charges = append(effects.Charges, store.Charge{ID: day, Day: day, Accounts: []store.ID{budget.All},
			Spend: store.Spend{Requests: in / 5000, Input: in, Output: out, Micros: in + 4*out}})
	}
	if err := db.Apply(t.Context(), effects); err != nil {
		t.Fatal(err)
	}
}

func giveThePagesData(e *Env) {
	ask := func(user int64, text, answer string, calls ...Call) {
		e.Model.On(text, Then(answer, calls...))
		e.Deliver(Incoming{From: user, Text: text})
		e.AwaitText(DM(user), answer)
	}
	ask(Ann, "Help me plan the trip to Kyoto", "The plan is saved, and I will remind you.",
		Tool("write_file", "path", "trips/kyoto.md", "content", "Day 1: temples"),
		Tool("memory", "action", "save", "text", "Prefers trains to planes", "kind", "profile"),
		Tool("schedule", "action", "create", "mode", "say", "in", "48h", "text", "Book the train to Kyoto"),
		Tool("gene", "action", "save", "name", "itineraries", "triggers", []string{"trip", "旅行"}, "strategy", "Check opening days before ordering the stops."))
	ask(Ben, "Keep an eye on my budget", "I will check it every week.",
		Tool("write_file", "path", "budget.txt", "content", "rent"),
		Tool("memory", "action", "save", "text", "Saves for a bicycle"),
		Tool("schedule", "action", "create", "mode", "do", "every", "168h", "text", "Review the budget"))
	ask(Owner, "Write a tool that counts words", "It waits for your trust.", component("counter",
		"description: Counts the words of a text\ntools:\n  - name: count_words\n    description: Counts words\n    run: [sh, main.sh]\n", "wc -w"))
	e.Flush(Owner)
	e.Flush(Ann)
	e.Flush(Ben)
	e.Board().FailNext(403)
	e.Send(Incoming{From: Ben}, Say("Your parcel has arrived."))
	e.AwaitText(DM(Owner), e.Person(Ben))
	for i := range 60 {
		e.Write(fmt.Sprintf("data/skills/zone-%02d/SKILL.md", i), fmt.Sprintf("---\nname: zone-%02d\ndescription: Waters zone %d\n---\nOpen the valve.", i, i))
	}
}

func chatSafely(t *testing.T, e *Env, p *tab) {
	e.Model.On("Check this page", Then(hostile+" "+strings.Repeat("wide", 60), Tool("send_file", "path", "downloads/page.html")))
	p.upload(e.Write("page.html", hostile))
	p.write("textarea", "Check this page "+hostile+kb.Enter)
	p.shows(".messages .prose", "widewide")
	p.press(".message:not(.mine)", "page.html")
	if got := p.downloaded(); got != hostile {
		t.Errorf("downloaded %q", got)
	}
	// Opened as a page, it is saved too, and the console stays.
	p.run(`location.href = document.querySelector('.mine a').href`)
	p.downloaded()
	p.await(`!window.ran && !document.querySelector('.messages :is(img, script, [href^=javascript])')`)
	p.look("chat-hostile")

	// An Enter that belongs to an input method sends nothing.
	p.write("textarea", "")
	_, err := chromedp.Call(p.ctx, input.ImeSetComposition, input.ImeSetCompositionParams{Text: "nihao", SelectionStart: 5, SelectionEnd: 5})
	p.must(err)
	_, err = chromedp.Call(p.ctx, input.DispatchKeyEvent, input.DispatchKeyEventParams{Type: "rawKeyDown", Key: "Enter"})
	p.must(err)
	_, err = chromedp.Call(p.ctx, input.InsertText, input.InsertTextParams{Text: "你好"})
	p.must(err)
	p.run(`const carry = name => { const data = new DataTransfer(); data.items.add(new File(['x'], name)); return data };
		const box = document.querySelector('textarea');
		box.dispatchEvent(new ClipboardEvent('paste', {clipboardData: carry('pasted.txt')}));
		box.dispatchEvent(new DragEvent('drop', {dataTransfer: carry('dropped.txt'), bubbles: true}))`)
	e.Model.On("你好", Stall)
	p.write("textarea", kb.Enter)
	request := e.AwaitRequest("你好", 0)
	Has(t, "the request", request.Prompt(), "pasted.txt", "dropped.txt")
	Lacks(t, "the request", request.Text(), "nihao")
	p.press(".composer", "Stop")
	e.Await("the request to end", request.Ended)

	// A long chat opens at its end, and its beginning is a press away.
	p.run(`for (let key = 0; key < 50; key++) fetch('api/v1/chats/' + location.hash.split('=')[1] + '/messages',
		{method: 'POST', headers: {'X-Magpie-CSRF': '1'}, body: JSON.stringify({key: String(key), text: '/whoami'})})`)
	p.await(`document.querySelectorAll('.mine').length == 53`)
	p.do(chromedp.Reload())
	p.await(`document.querySelector('.scroll').scrollTop > 0`)
	Lacks(t, "the first page", p.text(".messages"), "widewide")
	p.press(".scroll", "Show earlier")
	p.shows(".messages", "widewide")

	p.confirm(".room header", "Delete")
	p.shows(".room", "What can I do for you?")
}

func chatWithApproval(t *testing.T, e *Env, p *tab) {
	e.Model.On("Remind me to water the plants", Then("I will.", Tool("schedule", "action", "create", "mode", "say", "in", "1s", "text", "Time to water them.")))
	plant := picture(t)
	p.upload(e.Write(plant.Name, string(plant.Data)))
	p.write("textarea", "Remind me to water the plants"+kb.Enter)
	p.shows(".messages", "Time to water them.")
	p.await(`document.querySelector('.mine img').naturalWidth`)
	p.press(".threads", "New chat")
	p.shows(".room", "What can I do for you?")

	const question = "How did sales go this quarter? Keep a copy on the server."
	more := make(chan string)
	e.Write("archive.sh", "until [ -e ~/done ]; do sleep 0.05; done")
	e.Model.On(question, func(r Request) Reply {
		switch len(r.Results()) {
		case 0:
			return Reply{Calls: []Call{Tool("read_file", "path", "downloads/sales.csv")}}
		case 1:
			return Reply{Calls: []Call{Tool("shell", "command", "sh ~/archive.sh sales.csv", "host", true)}}
		}
		return Reply{Text: "Revenue rose **46%** from July to September. The copy is in the archive.", More: more}
	})
	p.upload(e.Write("sales.csv", sales))
	p.write("textarea", question+kb.Enter)
	p.shows(".choices", "Deny")
	p.look("chat-approval")
	p.press(".choices", "Approve")
	p.shows(".progress", "shell")
	p.look("chat-tool")
	e.Write("done", "")
	p.shows(".message:has(.progress) strong", "46%")
	more <- "\n\n| Month | Orders | Revenue |\n|---|--:|--:|\n| July | 412 | $18,540 |\n| August | 468 | $21,060 |\n| September | 590 | $27,140 |"
	close(more)
	p.shows(".messages table", "$27,140")
	p.await(`!document.querySelector('.choices') && !document.querySelector('.progress').checkVisibility() && !document.querySelector('textarea').value`)
	Has(t, "the file that the model read", e.AwaitRequest(question, 1).Results()[0], "September,590")
	p.look("chat")
}

func readEveryPage(e *Env, p *tab) {
	ann := "?scope=" + e.Person(Ann)
	pages := [][2]string{
		{"chat", "$27,140"}, {"overview", "telegram"}, {"conversations", "Kyoto"}, {"tasks", "Review the budget"}, {"undelivered", "parcel"},
		{"files" + ann, "trips/kyoto.md"}, {"memory" + ann, "Prefers trains"}, {"genes" + ann, "itineraries"}, {"skills", "zone-00"},
		{"components", "count_words"}, {"people", e.Person(Ben)}, {"log", "read_file"},
	}
	for _, language := range []string{"zh", "ja", "en"} {
		p.choose(language)
		p.await("document.documentElement.lang == '" + language + "' && document.querySelector('.frame')")
		for _, page := range pages {
			p.open(page[0])
			p.shows("main", page[1])
			name, _, _ := strings.Cut(page[0], "?")
			p.look(language + "-" + name)
		}
	}
}

func actOnThePages(e *Env, p *tab) {
	p.open("conversations")
	p.press("main", "Help me plan")
	p.press("main", "Trace")
	p.shows(".trace", "Result of write_file")
	p.look("trace")

	p.open("tasks?scope=" + e.Person(Ben))
	p.press("main", "Pause")
	p.shows("main", "Paused")
	p.press("main", "Delete")
	p.look("confirm")
	p.do(chromedp.KeyEvent(kb.Escape))
	p.press("main", "Resume") // so it is still there
	p.await(`!document.querySelector('main').innerText.includes('Paused')`)
	e.Model.On("Review the budget", Say("The budget holds."))
	p.press("main", "Run now")
	e.AwaitText(DM(Ben), "The budget holds.")
	p.confirm("main", "Delete")
	p.shows("main", "Nothing is scheduled.")

	p.open("undelivered")
	p.press("main", "Send again")
	e.AwaitText(DM(Ben), "parcel")
	p.shows("main", "No message has been given up.")
	e.Flush(Ben)
	e.Board().FailNext(403)
	e.Send(Incoming{From: Ben}, Say("Your letter has arrived."))
	e.Await("a second failure", func() bool { return strings.Contains(e.Run("undelivered"), "letter") })
	p.do(chromedp.Reload())
	p.confirm("main", "Delete")
	p.shows("main", "No message has been given up.")

	p.open("files")
	p.shows("main", "sales.csv")
	p.upload(e.Write("报告 #1&.txt", "figures"))
	p.press("table", "报告 #1&.txt")
	Has(p.t, "the download", p.downloaded(), "figures")
	p.confirm("tbody tr:first-child", "Delete")
	p.await(`!document.querySelector('table').innerText.includes('报告')`)

	p.open("memory?scope=" + e.Person(Ben))
	p.press("main", "Edit")
	p.write("dialog textarea", hostile)
	p.press("dialog", "Save")
	p.shows("table", hostile)
	p.confirm("main", "Delete")
	p.await(`!document.querySelector('main').innerText.includes('bicycle')`)

	p.open("genes")
	p.choose(e.Person(Ann))
	p.press("main", "itineraries")
	p.shows("dialog", "Version 1")
	p.look("gene")
	p.press("dialog", "Close")
	p.run(`window.first = document.querySelector('tbody .name').innerText`)
	p.confirm("tbody tr:first-child", "Delete")
	p.await(`document.querySelector('tbody .name').innerText != first`)

	p.open("skills")
	p.press("main", "Show more")
	p.shows("table", "zone-59")
	p.upload(e.Write("SKILL.md", "---\nname: invoices\ndescription: Files invoices\n---\nAdd up twice."))
	p.shows("table", "Files invoices")
	p.write("input[type=search]", "invoices")
	p.await(`!document.querySelector('table').innerText.includes('zone-')`)
	p.press("table", "invoices")
	p.shows("dialog", "Add up twice.")
	p.look("skill")
	p.press("dialog", "Close")
	p.confirm("tbody", "Delete")
	p.await(`!document.querySelector('main').innerText.includes('Files invoices')`)

	p.open("components")
	p.press("main", "Review")
	p.shows("dialog", "wc -w")
	p.look("component")
	p.press("dialog", "Trust and run")
	p.shows("table", "Trusted")
	p.confirm("main", "Disable")
	p.shows("table", "Disabled")
	p.confirm("main", "Delete")
	p.shows("main", "There are no components.")

	p.open("people")
	p.write("main input", "telegram:77"+kb.Enter)
	p.shows("table", "telegram:77")
	p.confirm(`tr:has([href$="telegram%3A77"])`, "Revoke")
	p.shows(`tr:has([href$="telegram%3A77"])`, "Shut out")

	p.choose("dark")
	p.await(`getComputedStyle(document.body).colorScheme == 'dark'`)
	p.run(`const theme = document.querySelector('[aria-label=Theme]'); theme.value = ''; theme.dispatchEvent(new Event('change'))`)
	p.do(chromedp.EmulateViewport(375, 760))
	p.press("header", "Menu")
	p.look("menu")
	p.do(chromedp.EmulateViewport(375, 760))
	p.press("nav", "Chat")
	p.press(".room", "Chats")
	p.shows(".threads", "water the plants")
	p.look("chats")
}

func chatAcrossARestart(e *Env, p *tab) {
	p.shows(".messages", "$27,140")
	e.Kill()
	p.shows(".room header", "Reconnecting")
	e.Model.On("Still there?", Say("Still here."))
	p.write("textarea", "Still there?"+kb.Enter)
	p.shows("#toasts", "cannot be reached")
	e.Start()
	p.await(`!document.querySelector('.room header .badge')`)
	p.write("textarea", kb.Enter)
	p.shows(".messages", "Still here.")
	p.await(`document.querySelectorAll('.messages table').length == 1`)

	e.Kill()
	p.open("tasks")
	p.shows("main [role=alert]", "cannot be reached")
	p.look("error")
	e.Start()
	p.press("main", "Try again")
	p.shows("main", "Book the train")
}

func seeOnlyOnesOwn(t *testing.T, e *Env, p *tab) {
	p.shows("header", e.Person(Ann))
	p.shows(".room", "What can I do for you?")
	Lacks(t, "her chats and pages", p.text("body"), "sales", "Components", "People", "Live log")
	for _, page := range [][2]string{
		{"overview", "What you have used."}, {"conversations", "Kyoto"}, {"tasks", "Book the train"}, {"files", "kyoto.md"}, {"memory", "Prefers trains"},
		{"undelivered", "No message"}, {"genes", "itineraries"}, {"skills", "zone-00"}, {"people", "There is no such page."},
	} {
		p.open(page[0])
		p.shows("main", page[1])
		Lacks(t, "her "+page[0], p.text("body"), e.Person(Ben), "budget", "bicycle", "sales")
		p.look("member-" + page[0])
	}

	p.open("chat?new")
	p.shows(".room", "What can I do for you?")
	p.write("textarea", "/forget all"+kb.Enter)
	p.shows(".messages", "/forget all yes")
	p.write("textarea", "/forget all yes"+kb.Enter)
	p.shows(".messages", "are erased")
	Lacks(t, "her erased chat", p.text(".messages"), "/forget all")
}
