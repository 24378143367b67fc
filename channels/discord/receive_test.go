package discord

import (
	"encoding/json"
	"io"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"magpie/channels"
	"magpie/store"
)

// fromAnn is Ann's message in channel 10, with some fields added or replaced.
func fromAnn(t testing.TB, fields string) object {
	m := object{"id": "100", "type": 0, "channel_id": "10", "guild_id": "7", "timestamp": "2030-01-01T00:00:00Z",
		"author": object{"id": "1", "username": "ann1", "global_name": "Ann"}}
	if err := json.Unmarshal([]byte("{"+fields+"}"), &m); err != nil {
		t.Fatal(err)
	}
	return m
}

func TestMessages(t *testing.T) {
	const (
		us      = `{"id":"42","username":"magpie","bot":true}`
		them    = `{"id":"43","username":"other","bot":true}`
		bob     = `{"id":"2","username":"Bob"}`
		mention = `"mentions":[` + us + `],`
		file    = `"attachments":[{"id":"5","filename":"a.txt","size":3,"url":"link"}]`
		v2      = `"components":[{"type":17,"components":[{"type":10,"content":"Build failed"},{"type":99,"components":7}]}]`
	)
	type want = *channels.Message
	for _, c := range []struct {
		name, fields string
		want         want // nil if dropped; Ann's details and channel 10 are filled in
	}{
		{"DM", `"guild_id":"","channel_id":"9001","content":"hi"`,
			&channels.Message{Chat: store.Address{Chat: "1", Route: "9001"}, Addressed: true, Text: "hi"}},
		{"talk", `"content":"lunch? <@>"`, &channels.Message{Text: "lunch? <@>"}},
		{"nickname", `"content":"x","member":{"nick":"Annie"}`, &channels.Message{Name: "Annie", Text: "x"}},
		{"mention", mention + `"member":{"roles":[]},"content":"<@42> /new"`, &channels.Message{Addressed: true, Text: "/new"}},
		{"bare mention", mention + `"content":"<@42>"`, &channels.Message{Addressed: true}},
		{"two mentions", `"mentions":[` + us + `,` + bob + `],"content":"so <@!42> ask <@2>"`, &channels.Message{Addressed: true, Text: "so ask @Bob"}},
		{"our role", `"mention_roles":["71","70"],"content":"<@&70> hi"`, &channels.Message{Addressed: true, Text: "hi"}},
		{"other roles", `"mention_roles":["71","72"],"mention_everyone":true,"content":"@everyone"`, &channels.Message{Text: "@everyone"}},
		{"private thread", `"channel_id":"19","content":"x"`, &channels.Message{Chat: store.Address{Chat: "19", Group: true}, Within: []string{"10"}, Text: "x", Opening: store.Opening{Title: "Pay"}}},
		{"thread", `"channel_id":"11","content":"x"`, &channels.Message{Chat: store.Address{Chat: "10", Thread: "11", Group: true}, Text: "x", Opening: store.Opening{Title: "Kiln"}}},
		{"deleted channel", `"channel_id":"12","content":"x"`, &channels.Message{Chat: store.Address{Chat: "12", Group: true}, Text: "x"}},
		{"reply to us with no ping", `"type":19,"content":"why?","referenced_message":{"author":` + us + `,"content":"No.",` + file + `}`,
			&channels.Message{Addressed: true, Text: "why?", Quote: &store.Quote{Name: "magpie", Text: "No. [file: a.txt]"}}},
		{"quote", mention + `"type":19,"content":"<@42> translate","referenced_message":{"id":"99","channel_id":"10","author":` + bob + `,"content":"dinner at 7",` + file + `}`,
			&channels.Message{Addressed: true, Text: "translate", Quote: &store.Quote{Name: "Bob", Text: "dinner at 7 [file: a.txt]"},
				Files: []store.Attachment{{Name: "a.txt", Size: 3, Ref: "10 99 5 link"}}}},
		{"deleted quote", `"type":19,"content":"x","referenced_message":null`, &channels.Message{Text: "x"}},
		{"quoted components", `"type":19,"content":"x","referenced_message":{"author":` + them + `,` + v2 + `}`,
			&channels.Message{Text: "x", Quote: &store.Quote{Name: "other", Text: "Build failed"}}},
		{"quoted embed", `"type":19,"content":"x","referenced_message":{"author":` + them + `,"embeds":[{"title":"T","description":"D"}],"reactions":[{"count":2,"emoji":{"name":"👍"}}]}`,
			&channels.Message{Text: "x", Quote: &store.Quote{Name: "other", Text: "[card: T; D]\n[reactions: 👍 2]"}}},
		{"forward", `"message_reference":{"type":1},"message_snapshots":[{"message":{` + mention + `"content":"/new",` + file + `,` + v2 + `}}]`,
			&channels.Message{Forwarded: true, Text: "/new\nBuild failed", Files: []store.Attachment{{Name: "a.txt", Size: 3, Ref: "10 100 5 link"}}}},
		{"names and times", `"content":"<@&71> <#10> <t:1700000000:R> <#19> <#30> <#12> ` + "`<#10>`" + `"`,
			&channels.Message{Text: "@Cooks #team 2023-11-14 22:13 UTC <#19> <#30> <#12> `<#10>`"}},
		{"card", `"content":"see","embeds":[{"provider":{"name":"P"},"author":{"name":"A","url":"a"},"title":"T","url":"t","description":"in <#10>",
			"fields":[{"name":"N","value":"V"}],"image":{"url":"i"},"footer":{"text":"F"},"timestamp":"2030","color":16711680}]`,
			&channels.Message{Text: "see", Cards: "[card: site: P; author: A (a); T (t); in #team; N: V; image: i; footer: F; time: 2030; colour: #ff0000]"}},
		{"forwarded controls", `"message_snapshots":[{"message":{"components":[{"components":[{"content":"Hi"}],"accessory":{"label":"Logs","url":"u"}},
			{"placeholder":"Size","options":[{"label":"S","description":"small"},{"label":"L","default":true}]},{"items":[{"media":{"url":"m"},"description":"chart"}]}]}}]`,
			&channels.Message{Forwarded: true, Text: "Hi\n[button: Logs (u)]\n[menu: Size; S (small); L (selected)]\n[media: chart; m]"}},
		{"votes", `"poll":{"question":{"text":"Tea?"},"answers":[{"answer_id":1,"poll_media":{"emoji":{"name":"👍"}}}],"results":{"is_finalized":true,"answer_counts":[{"id":1,"count":3}]}}`,
			&channels.Message{Text: "[poll: Tea?; 👍 (votes: 3); (closed)]"}},
		{"sticker", `"sticker_items":[{"id":"3","name":"Wave"}]`, &channels.Message{Text: "[sticker: Wave]"}},
		{"emoji", `"content":"ok <:thumb_up:123><a:party:45> <:3"`, &channels.Message{Text: "ok :thumb_up::party: <:3"}},
		{"poll", `"poll":{"question":{"text":"Lunch?"},"answers":[{"poll_media":{"text":"Rice"}},{"poll_media":{"text":"Soup"}}]}`,
			&channels.Message{Text: "[poll: Lunch?; Rice; Soup]"}},
		{"voice", `"flags":8192,"edited_timestamp":null,` + file, &channels.Message{Files: []store.Attachment{{Name: "a.txt", Size: 3, Ref: "10 100 5 link", Voice: true}}}},
		{"another bot's reply ping", mention + `"type":19,"author":` + them + `,"content":"hi","referenced_message":{"author":` + us + `}`, nil},
		{"our echo", `"author":` + us + `,"content":"hi"`, nil},
		{"webhook", mention + `"webhook_id":"8","content":"hi"`, nil},
		{"pin notice", mention + `"type":6`, nil},
		{"another bot's command", `"mentions":[` + them + `],"content":"/new <@43>"`, nil},
		{"talk without the content intent", `"content":""`, nil},
		{"malformed", `"content":7`, nil},
	} {
		t.Run(c.name, func(t *testing.T) {
			run(t, func(f *fake) {
				got, _ := f.deliver(fromAnn(f, c.fields), fromAnn(f, `"content":"next"`))
				if len(got) == 0 || got[len(got)-1].Text != "next" {
					f.Fatalf("the next message is missing from %+v", got)
				}
				want := []channels.Message{}
				if m := c.want; m != nil {
					m.ID, m.Key, m.Sender, m.At = "100", "100", "1", time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
					if m.Name == "" {
						m.Name = "Ann"
					}
					if m.Chat.Chat == "" {
						m.Chat = store.Address{Chat: "10", Group: true}
					}
					if m.Chat.Group {
						m.Within = append([]string{"7"}, m.Within...)
					}
					want = append(want, *m)
				}
				if got = got[:len(got)-1]; !reflect.DeepEqual(got, want) {
					f.Errorf("\n got %+v\nwant %+v", got, want)
				}
			})
		})
	}
}

func TestFailedLookUpLosesNothingAndAGoodOneIsKept(t *testing.T) {
	for _, call := range []string{"GET /channels/11", "GET /guilds/7/roles"} {
		run(t, func(f *fake) {
			_, _ = f.deliver()
			f.restart(token) // a resumed session is told nothing of threads or roles
			m := fromAnn(f, `"channel_id":"11","mention_roles":["70"],"content":"<@&70> hi"`)
			f.faults[call] = fault{status: 502}
			got, err := f.deliver(m)
			f.wantKind(err, channels.Transient, "502")
			if len(got) != 0 {
				f.Errorf("stored a guess: %+v", got)
			}
			got, _ = f.deliver(m, m)
			if len(got) != 2 || !got[0].Addressed || got[0].Chat.Thread != "11" || f.count(call) != 2 {
				f.Errorf("got %+v after %q", got, f.calls)
			}
		})
	}
}

func TestEdits(t *testing.T) {
	run(t, func(f *fake) {
		update := func(fields string) event { return event{"MESSAGE_UPDATE", fromAnn(f, fields)} }
		got, _ := f.deliver(
			fromAnn(f, `"content":"tee"`),
			fromAnn(f, `"id":"101","content":"later"`),
			update(`"content":"tee","edited_timestamp":null,"embeds":[{"title":"a link"}]`),
			update(`"content":"tea","edited_timestamp":"2030-01-01T00:00:01.1+00:00"`),
			update(`"content":"tea","edited_timestamp":"2030-01-01T00:00:01.1+00:00","pinned":true`),
			update(`"content":"tea!","edited_timestamp":"2030-01-01T00:00:01.2+00:00"`),
			update(`"author":{"id":"42","bot":true},"content":"a draft","edited_timestamp":"2030-01-01T00:00:02+00:00"`))
		f.wantTexts(got, "tee", "later", "tee", "tea", "tea", "tea!")
		if late := got[2]; !late.Edited || !late.Passive || late.Cards != "[card: a link]" || late.Key == got[0].Key || got[3].Passive {
			f.Errorf("got %+v", got)
		}
		got = slices.Delete(got, 2, 3)
		if got[0].Edited || !got[2].Edited || got[2].ID != "100" || got[2].Key == got[0].Key || got[2].Key != got[3].Key || got[3].Key == got[4].Key {
			f.Errorf("got %+v", got)
		}
		if at := f.cursors["place/10"]; at != "101 7" {
			f.Errorf("the cursor is at %q", at)
		}
	})
}

func TestThreadsMessagesCarryItsOpening(t *testing.T) {
	for _, c := range []struct{ thread, starterIn, title string }{{"11", "10", "Kiln"}, {"21", "21", "Crash [tag: bug]"}} {
		run(t, func(f *fake) {
			starter := fromAnn(f, `"content":"/new","embeds":[{"title":"T"}],"id":"`+c.thread+`","channel_id":"`+c.starterIn+`"`)
			f.history = append(f.history, starter)
			m, fetch := fromAnn(f, `"content":"why?","channel_id":"`+c.thread+`"`), "GET /channels/"+c.starterIn+"/messages/"+c.thread
			f.faults[fetch] = fault{status: 502}
			got, _ := f.deliver(m, m, m)
			want := store.Opening{Title: c.title, Name: "Ann", Text: "/new\n[card: T]"}
			if len(got) != 3 || got[0].Opening.Title != c.title || !reflect.DeepEqual(got[2].Opening, want) || got[2].MayBeCommand() || f.count(fetch) != 2 {
				f.Fatalf("got %+v after %q", got, f.calls)
			}
			starter["content"] = "mended"
			got, _ = f.deliver(event{"MESSAGE_UPDATE", starter}, event{"THREAD_UPDATE", object{"id": c.thread}}, m)
			if got[1].Opening.Text != "mended\n[card: T]" || f.count("GET /channels/"+c.thread) != 2 {
				f.Errorf("got %+v after %q", got, f.calls)
			}
		})
	}
}

func TestAdmins(t *testing.T) {
	for fields, want := range map[string]bool{
		`"member":{"roles":[]}`:          false,
		`"member":{"roles":["71"]}`:      false,
		`"member":{"roles":["71","73"]}`: true,
		`"member":{"roles":["74"]}`:      true,
		`"member":{"roles":["75"]}`:      true,
		`"author":{"id":"3"}`:            true,  // the owner
		`"author":{"id":"1"}`:            true,  // roles have to be looked up
		`"author":{"id":"2"}`:            false, // has left
	} {
		run(t, func(f *fake) {
			command := fromAnn(f, `"content":"/new",`+fields)
			got, _ := f.deliver(command, command)
			if got[0].Admin != want || got[1].Admin != want || got[0].Hidden || f.count(getServer) != 1 {
				f.Errorf("%s: got %+v after %q", fields, got, f.calls)
			}
		})
	}
}

func TestFailedAdminLookUpBlocksNothing(t *testing.T) {
	for _, delay := range []time.Duration{0, time.Hour} {
		run(t, func(f *fake) {
			f.slow[getServer], f.faults[getServer] = delay, apiError(500, 0)
			command := fromAnn(f, `"content":"/new","member":{"roles":["73"]}`)
			start := time.Now()
			if got, _ := f.deliver(command, command); len(got) != 2 || got[0].Admin || time.Since(start) > lookupTimeout {
				f.Errorf("got %+v after %v", got, time.Since(start))
			}
			time.Sleep(time.Minute)
			if got, _ := f.deliver(command); delay == 0 && !got[0].Admin {
				f.Error("the failure was kept")
			}
		})
	}
}

func TestHiddenTalkIsKnownAfterARestart(t *testing.T) {
	run(t, func(f *fake) {
		conn, _, done := f.connect()
		closeWith(conn, 4014)
		f.wantKind(<-done, channels.Transient, "4014")
		for range 2 {
			if got, _ := f.deliver(fromAnn(f, `"mentions":[{"id":"42"}],"content":"<@42> /allow here"`)); !got[0].Hidden {
				f.Errorf("got %+v", got)
			}
			f.restart(token)
		}
	})
}

func (f *fake) mustRead(file store.Attachment) string {
	f.Helper()
	reader, err := f.adapter.Open(f.Context(), file)
	if err != nil {
		f.Fatal(err)
	}
	defer reader.Close()
	content, _ := io.ReadAll(reader)
	return string(content)
}

func TestFileNamesSurviveBothWays(t *testing.T) {
	for name, title := range map[string]string{
		"季度 报告（终）.xlsx":    "季度 报告（终）",
		"отчёт.tar.gz":     "отчёт.tar",
		"全名.pdf":           "全名.pdf",
		`my "best" 5%.txt`: `my "best" 5%`,
		"plain.txt":        "",
	} {
		run(t, func(f *fake) {
			m := fromAnn(f, "")
			m["attachments"] = []object{f.attach(name, title, "data")}
			got, _ := f.deliver(m)
			file := got[0].Files[0]
			if content := f.mustRead(file); file.Name != name || file.Size != 4 || content != "data" {
				f.Fatalf("%s came in as %+v, holding %q", name, file, content)
			}
			f.mustSend(withFile(text("k", ""), file.Name))
			m["attachments"] = f.history[0]["attachments"]
			got, _ = f.deliver(m)
			if file = got[0].Files[0]; file.Name != name || f.mustRead(file) != "data" {
				f.Errorf("%s went out as %+v", name, file)
			}
		})
	}
}

func TestExpiredLinkIsRenewed(t *testing.T) {
	run(t, func(f *fake) {
		m := f.record(fromAnn(f, `"attachments":[{"id":"5","filename":"a.txt","url":"http://cdn.test/expired?hm=signature"}]`))
		got, _ := f.deliver(m)
		file := got[0].Files[0]
		m["attachments"] = []object{f.attach("a.txt", "", "data")}
		if content := f.mustRead(file); content != "data" {
			f.Errorf("read %q", content)
		}
		f.history = nil
		_, err := f.adapter.Open(f.Context(), file)
		f.wantKind(err, channels.Refused, "deleted")
		if strings.Contains(err.Error(), "signature") {
			f.Errorf("the error holds the link: %v", err)
		}
		_, err = f.adapter.Open(f.Context(), store.Attachment{Ref: "elsewhere"})
		f.wantKind(err, channels.Refused, "")
	})
}

func FuzzEvent(f *testing.F) {
	const head = `{"id":"1","channel_id":"10","author":{"id":"2"},`
	for _, seed := range []string{
		head + `"guild_id":"7","content":"<@42> /new <a:x:1>","mentions":[{"id":"42","bot":true}],"attachments":[{"id":"5","filename":"a.txt","title":"甲","url":"u"}]}`,
		head + `"type":19,"referenced_message":{"author":{"id":"42"},"embeds":[{"title":"T"}],"components":[{"components":[{"content":"c"}]}]},"poll":{"answers":[{}]}}`,
		head + `"content":"<#1> ` + "`<t:1>`" + ` <t:-99999999999:R> <@&2>","embeds":[{"fields":[{"name":"n"}],"image":{"url":"u"}}],"components":[{"accessory":{"label":"l"}}]}`,
		head + `"message_snapshots":[{"message":{"content":"/new","sticker_items":[{"name":"s"}]}}]}`,
		`{"id":"1","type":2,"data":{"name":"remind","custom_id":"/stop","options":[{"value":"2h tea"}]}}`,
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, data string) {
		var i interaction
		if json.Unmarshal([]byte(data), &i) == nil && !utf8.ValidString(i.text()) {
			t.Errorf("an interaction reads as %q", i.text())
		}
		var m message
		if json.Unmarshal([]byte(data), &m) != nil || !m.byPerson() {
			return
		}
		heard, ok := m.translate("42", "", nil)
		if m.GuildID == "" && !ok || heard.Sender == "" || heard.Key == "" || !utf8.ValidString(heard.Text) {
			t.Errorf("read as %+v, %v", heard, ok)
		}
		for _, file := range heard.Files {
			if file.Ref == "" || !utf8.ValidString(file.Name) {
				t.Errorf("a file is %+v", file)
			}
		}
	})
}
