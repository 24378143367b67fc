package qq

import (
	"fmt"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"magpie/channels"
	"magpie/channels/render"
	"magpie/store"
)

func TestGroupMessageEarnsTwoTextsAndAFile(t *testing.T) {
	simulate(t, func(t *testing.T, p *platform) {
		p.noActive = true
		p.hear(group, "ann's")
		latest := p.hear(group, "bob's")
		parts := []channels.Part{{Text: "**one**"}, {Text: "two", Plain: true}, {File: file("a.txt", "three")}}
		for range 2 { // as after a crash, when nothing says that these are repeats
			for i, part := range parts {
				part.To, part.ReplyTo, part.Latest, part.Serial = group, "ann's", latest, i+1
				p.mustSend(part)
			}
		}
		const path = "/v2/groups/CLUB"
		want := []shown{
			{path, "ann's", 2, 2, "**one**", stored{}},
			{path, "ann's", 9, 0, "two", stored{}},
			{path, "ann's", 15, 7, "", stored{path, "a.txt", 4, "three"}},
		}
		if !slices.Equal(p.shown, want) {
			t.Errorf("got  %v\nwant %v", p.shown, want)
		}
	})
}

func TestSeqStaysInRangeAndDoesNotRepeatSoon(t *testing.T) {
	for _, first := range []int{1, 4_990, 29_999, 1 << 28} {
		seen := map[int]bool{}
		for serial := first; serial < first+5_000; serial++ {
			for as := range forms {
				seq := as.seq(serial)
				if seq < 1 || seq > 30_000 || seen[seq] {
					t.Fatalf("serial %d, form %d: msg_seq %d", serial, as, seq)
				}
				seen[seq] = true
			}
		}
	}
}

func TestWhichMessageIsRepliedTo(t *testing.T) {
	for name, c := range map[string]struct {
		to             store.Address
		replyTo        string
		spent          bool
		before, after  time.Duration // the waits around a newer message
		want           string
		wantedAttempts int
	}{
		"the question":         {to: group, replyTo: "old", want: "old", wantedAttempts: 1},
		"spent":                {to: group, replyTo: "old", spent: true, want: "new", wantedAttempts: 2},
		"late":                 {to: group, replyTo: "old", before: 6 * time.Minute, want: "new", wantedAttempts: 2},
		"invalid":              {to: group, replyTo: "gone", want: "new", wantedAttempts: 2},
		"both late":            {to: group, replyTo: "old", after: 6 * time.Minute, wantedAttempts: 2},
		"the newest, but late": {to: group, replyTo: "new", after: 6 * time.Minute, wantedAttempts: 2},
		"a reminder":           {to: private, after: 59 * time.Minute, want: "new", wantedAttempts: 1},
		"a later reminder":     {to: private, after: 61 * time.Minute, wantedAttempts: 1},
		"late in a guild":      {to: channel, replyTo: "old", before: 6 * time.Minute, want: "new", wantedAttempts: 2},
		"a guild's reminder":   {to: direct, after: 6 * time.Minute, wantedAttempts: 1},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(t *testing.T, p *platform) {
				p.hear(c.to, "old")
				if c.spent {
					p.tickets["old"].left = 0
				}
				time.Sleep(c.before)
				latest := p.hear(c.to, "new")
				time.Sleep(c.after)
				p.mustSend(channels.Part{To: c.to, ReplyTo: c.replyTo, Latest: latest, Serial: 1, Text: "hi", Plain: true})
				if len(p.shown) != 1 || p.shown[0].Cites != c.want || p.count("messages") != c.wantedAttempts {
					t.Errorf("shown %v after %d attempts", p.shown, p.count("messages"))
				}
			})
		})
	}
}

func TestPartIsHeldUntilTheChatWrites(t *testing.T) {
	simulate(t, func(t *testing.T, p *platform) {
		p.noActive = true
		part := channels.Part{To: private, ReplyTo: "q", Latest: p.hear(private, "q"), Text: "hi"}
		for part.Serial = 1; part.Serial <= 4; part.Serial++ {
			p.mustSend(part)
		}
		wantFailure(t, p.Send(t.Context(), part), channels.Held, "allow active messages")
		part.Latest = p.hear(private, "next")
		p.mustSend(part)
		if len(p.shown) != 5 || p.shown[4].Cites != "next" {
			t.Errorf("shown %v", p.shown)
		}
	})
}

const linkNote = "\n\n(QQ refused a link or a file name here. To use it, take out the square brackets.)"

func TestOnlyRefusedLinksAreBroken(t *testing.T) {
	const text = "See USER.md, kiln/__init__.py, a.sh and https://example.org/a"
	for want, links := range map[string][]string{
		text: nil,
		"See USER[.]md, kiln/__init__.py, a.sh and https://example.org/a" + linkNote:         {"USER.md"},
		"See USER.md, kiln/__init__[.]py, a.sh and https[:]//example[.]org/a" + linkNote:     {"example.org", "__init__.py"},
		"See USER[.]md, kiln/__init__[.]py, a[.]sh and https[:]//example[.]org/a" + linkNote: {"USER.md", "a.sh", "example.org"},
	} {
		for _, to := range []store.Address{group, channel} {
			for _, replyTo := range []string{"q", ""} { // an answer, and a scheduled message
				simulate(t, func(t *testing.T, p *platform) {
					p.links = links
					p.hear(to, "q")
					p.mustSend(channels.Part{To: to, ReplyTo: replyTo, Serial: 1, Text: text})
					if len(p.shown) != 1 || p.shown[0].Text != want {
						t.Errorf("with %v refused, shown %v", links, p.shown)
					}
				})
			}
		}
	}
}

func TestRefusalOfMarkdownIsRemembered(t *testing.T) {
	simulate(t, func(t *testing.T, p *platform) {
		p.noMarkdown = true
		part := channels.Part{To: group, Text: "Which?", Buttons: choices(2)}
		p.mustSend(part)
		p.mustSend(part)
		if len(p.shown) != 2 || p.count("messages") != 3 {
			t.Fatalf("shown %v after %v", p.shown, p.requests)
		}
		p.noMarkdown = false
		time.Sleep(24 * time.Hour)
		if p.mustSend(part); p.shown[2].Type != markdownMessage {
			t.Error("Markdown was not tried again")
		}
	})
}

func TestCodeThatTheFilterTakesForALinkGoesPlain(t *testing.T) {
	simulate(t, func(t *testing.T, p *platform) {
		p.mustSend(channels.Part{To: group, Text: "`f[0](x)`"})
		if len(p.shown) != 1 || p.shown[0].Type != textMessage || p.shown[0].Text != "`f[0](x)`" {
			t.Errorf("shown %v", p.shown)
		}
	})
}

func TestUnknownRefusalGetsAPlainerForm(t *testing.T) {
	text, image := channels.Part{Text: "see a.md", Buttons: choices(2)}, channels.Part{File: file("a.png", png)}
	for name, c := range map[string]struct {
		to      store.Address
		part    channels.Part
		refused func(shown) bool
		want    shown
	}{
		"Markdown":           {group, text, func(m shown) bool { return m.Type == 2 }, shown{Cites: "q", Text: "see a.md"}},
		"a link":             {group, text, func(m shown) bool { return strings.Contains(m.Text, "a.md") }, shown{Cites: "q", Text: "see a[.]md" + linkNote}},
		"a citation":         {group, text, func(m shown) bool { return m.Cites != "" }, shown{Text: "see a.md"}},
		"an image":           {group, image, func(m shown) bool { return m.File.Type == 1 }, shown{Cites: "q", File: stored{Type: 4}}},
		"a file's citation":  {group, image, func(m shown) bool { return m.Cites != "" }, shown{File: stored{Type: 4}}},
		"a guild's citation": {channel, image, func(m shown) bool { return m.Cites != "" }, shown{}},
	} {
		for _, status := range []int{200, 400, 403} {
			t.Run(fmt.Sprint(name, status), func(t *testing.T) {
				simulate(t, func(t *testing.T, p *platform) {
					p.refuses = func(m shown) fault { return map[bool]fault{true: {status, 123}}[c.refused(m)] }
					part := c.part
					part.To, part.ReplyTo, part.Latest = c.to, "q", p.hear(c.to, "q")
					p.mustSend(part)
					if m := p.shown[0]; len(p.shown) != 1 || m.Cites != c.want.Cites || m.Text != c.want.Text || m.File.Type != c.want.File.Type {
						t.Errorf("shown %v", p.shown)
					}
				})
			})
		}
	}
}

func TestRefusalOfEveryFormIsReported(t *testing.T) {
	for code, attempts := range map[int]int{123: 4, 40034006: 2, 40034101: 1} {
		simulate(t, func(t *testing.T, p *platform) {
			p.noActive, p.refuses = true, func(shown) fault { return refuse(code) }
			p.hear(group, "q")
			err := p.send(channels.Part{To: group, ReplyTo: "q", Text: "hi"})
			if !channels.Permanent(err) || !strings.Contains(err.Error(), fmt.Sprint(code)) || p.count("messages") != attempts {
				t.Errorf("%d: %v after %v", code, err, p.requests)
			}
		})
	}
}

func TestPlainerFormIsNeitherLostNorRepeated(t *testing.T) {
	simulate(t, func(t *testing.T, p *platform) {
		p.hear(group, "q")
		p.refuses = func(m shown) fault {
			if m.Type == 2 {
				p.faults["messages"] = []fault{{503, 0}}
				return refuse(123)
			}
			return fault{}
		}
		part := channels.Part{To: group, ReplyTo: "q", Text: "hi"}
		wantFailure(t, p.send(part), channels.Transient, "busy")
		part.Retry = true
		for range 2 { // the second time, as if QQ's answer had been lost
			if p.mustSend(part); len(p.shown) != 1 {
				t.Errorf("shown %v", p.shown)
			}
		}
	})
}

func TestServerErrorWithAnUnknownCodeIsRepeatedBeforeItIsSimplified(t *testing.T) {
	simulate(t, func(t *testing.T, p *platform) {
		p.faults["messages"] = slices.Repeat([]fault{{500, 123}}, 5)
		part := channels.Part{To: group, Text: "hi"}
		for _, attempts := range []int{1, 4} {
			wantFailure(t, p.send(part), channels.Transient, "123")
			if part.Retry = true; p.count("messages") != attempts {
				t.Fatalf("requests %v", p.requests)
			}
		}
		if p.mustSend(part); len(p.shown) != 1 || p.shown[0].Type != textMessage {
			t.Errorf("shown %v", p.shown)
		}
	})
}

func TestFileWhoseNamePassesForALink(t *testing.T) {
	simulate(t, func(t *testing.T, p *platform) {
		p.links = []string{"USER.md"}
		if p.mustSend(channels.Part{To: group, File: file("USER.md", "me")}); p.shown[0].File.Name != "USER_md" {
			t.Errorf("shown %v", p.shown)
		}
	})
}

func TestLinkRefusedEvenWhenBroken(t *testing.T) {
	simulate(t, func(t *testing.T, p *platform) {
		p.faults["messages"] = slices.Repeat([]fault{refuse(304003)}, 9)
		wantFailure(t, p.Send(t.Context(), channels.Part{To: channel, Text: "a.cn", Plain: true}), channels.Rejected, "link")
	})
}

func TestWithoutLinks(t *testing.T) {
	for text, want := range map[string]string{
		"见www.qq.com。":             "见www[.]qq[.]com。",
		"http://例子.中国/路径":          "http[:]//例子[.]中国/路径",
		"10.0.0.1:80 and setup.sh": "10[.]0[.]0[.]1:80 and setup[.]sh",
		"[1] (see)":                "[1]（see)",
		"It is 3.14. Really, e.g.": "It is 3.14. Really, e.g.",
	} {
		if got := withoutLinks(text); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestTextPingsNobody(t *testing.T) {
	const text = `@everyone <@!11> <qqbot-at-everyone /> <qqbot-at-user id="A" /> a<b &amp;`
	for _, part := range []channels.Part{{To: group}, {To: group, Plain: true}, {To: channel, Plain: true}, {To: direct, Plain: true}} {
		simulate(t, func(t *testing.T, p *platform) {
			rendered := render.Literal(text, p.Limits().Dialect, 0)[0]
			part.Text = rendered.Markup
			if part.Plain {
				part.Text = rendered.Plain
			}
			p.mustSend(part)
			got := p.shown[0].Text
			if strings.Contains(got, "@everyone") || strings.Contains(got, "<@") || strings.Contains(got, "<qqbot") {
				t.Errorf("%q pings", got)
			}
			if part.To.Route != "" {
				if strings.ContainsAny(got, "<>") {
					t.Errorf("%q is not escaped", got)
				}
				got = unescapeGuild(got)
			}
			if strings.ReplaceAll(got, "\u2060", "") != text {
				t.Errorf("it reads %q", got)
			}
		})
	}
}

func TestGuildsTakeNoMarkdownAndOnlyImages(t *testing.T) {
	for to, path := range map[store.Address]string{channel: "/channels/70", direct: "/dms/90"} {
		simulate(t, func(t *testing.T, p *platform) {
			p.hear(to, "q")
			wantFailure(t, p.Send(t.Context(), channels.Part{To: to, Text: "**hi**"}), channels.BadMarkup, "Markdown")
			wantFailure(t, p.Send(t.Context(), channels.Part{To: to, File: file("a.png", "text")}), channels.Rejected, "images")
			speech := file("a.mp3", "ID3")
			speech.Voice = true
			wantFailure(t, p.Send(t.Context(), channels.Part{To: to, File: speech}), channels.Rejected, "images")
			p.mustSend(channels.Part{To: to, ReplyTo: "q", File: file(`图 "1".png`, png)})
			if want := []shown{{Path: path, Cites: "q", File: stored{Name: `图 "1".png`, Data: png}}}; !slices.Equal(p.shown, want) {
				t.Errorf("shown %v", p.shown)
			}
			p.mustSend(channels.Part{To: to, File: file("a\r\n\r\nb.png", png)})
			if got := p.shown[1].File.Data; got != png {
				t.Errorf("a name with line breaks made the image %q", got)
			}
		})
	}
}

func TestRefusals(t *testing.T) {
	for _, c := range []struct {
		status int
		codes  []int
		kind   channels.FailureKind
		after  time.Duration
		words  string
	}{
		{401, []int{11244, 0}, channels.Unauthorized, 0, "access token"},
		{401, []int{11298}, channels.Unauthorized, 0, "allow list"},
		{429, []int{0, 50055001}, channels.Throttled, 7 * time.Second, "limiting"},
		{400, []int{100017}, channels.Throttled, 0, "limiting"},
		{502, []int{0, 123}, channels.Transient, 0, "busy"},
		{200, []int{50001, 50002, 50055001, 50055002, 40054006}, channels.Transient, 0, "busy"},
		{400, []int{40034128, 40034005, 40034031, 304103, 304027, 40034024, 40034025, 40034026, 40034027}, channels.Held, 0, "replies"},
		{400, []int{40034102, 40034105, 40054013}, channels.Held, 0, "active"},
		{429, []int{40034100, 22009}, channels.Held, time.Minute, "quota"},
		{403, []int{40054002, 850018}, channels.Held, 10 * time.Minute, "muted"},
		{400, []int{40054016}, channels.Held, time.Minute, "offline"},
		{500, []int{40034011, 40034012, 40034124, 40034127, 304036, 50055, 50056}, channels.BadMarkup, 0, "Markdown"},
		{400, []int{304037, 305007, 40034029}, channels.BadMarkup, 0, "keyboard"},
		{400, []int{40034028, 40054010, 304003}, channels.BadMarkup, 0, "link"},
		{400, []int{40054007, 40054018}, channels.TooLong, 0, "too long"},
		{400, []int{40093001, 850026, 850027, 40034004, 304080}, channels.Transient, 0, "transfer"},
		{400, []int{850031}, channels.TooLarge, 0, "too large"},
		{400, []int{850019, 40093002}, channels.Rejected, 0, "file"},
		{400, []int{40034006}, channels.BadMarkup, 0, "filter"},
		{400, []int{40034101, 40054003, 40054004}, channels.Refused, 0, "add it again"},
		{403, []int{123}, channels.BadMarkup, 0, "permissions"},
		{400, []int{123}, channels.BadMarkup, 0, "code 123"},
	} {
		for _, code := range c.codes {
			t.Run(fmt.Sprint(c.status, "/", code), func(t *testing.T) {
				simulate(t, func(t *testing.T, p *platform) {
					p.faults["messages"] = slices.Repeat([]fault{{c.status, code}}, 2)
					err := p.Send(t.Context(), channels.Part{To: private, Text: "hi"})
					wantFailure(t, err, c.kind, c.words)
					if after := channels.Classify(err).After; after != c.after {
						t.Errorf("after %v, want %v", after, c.after)
					}
				})
			})
		}
	}
}

func TestEitherCodeCounts(t *testing.T) {
	for _, said := range []errorBody{{Code: 11244, ErrCode: 40011027}, {Code: 40011027, ErrCode: 11244}} {
		if got := remedyFor(said.failure(http.StatusInternalServerError, 0)); got != renewToken {
			t.Errorf("%+v: remedy %d", said, got)
		}
	}
}

func TestAcceptedForLaterCountsAsSent(t *testing.T) {
	for _, said := range []fault{{http.StatusOK, 304023}, {http.StatusAccepted, 123}} {
		simulate(t, func(t *testing.T, p *platform) {
			p.faults["messages"] = []fault{said}
			if p.mustSend(channels.Part{To: channel, Text: "hi", Plain: true}); p.count("messages") != 1 {
				t.Errorf("requests %v", p.requests)
			}
		})
	}
}

func TestTypingSpendsOneReplyAndOnlyInPrivateChats(t *testing.T) {
	simulate(t, func(t *testing.T, p *platform) {
		p.hear(private, "q")
		for to, replyTo := range map[store.Address]string{group: "q", channel: "q", direct: "q", private: ""} {
			if err := p.Typing(t.Context(), to, replyTo); err != nil || len(p.requests) > 0 {
				t.Errorf("%v: %v after %v", to, err, p.requests)
			}
		}
		for range 3 { // as in a turn that is resumed
			p.restart()
			if err := p.Typing(t.Context(), private, "q"); err != nil {
				t.Fatal(err)
			}
		}
		if left := p.tickets["q"].left; p.marks != 1 || left != 3 {
			t.Errorf("%d marks, and %d replies left", p.marks, left)
		}
	})
}

func choices(n int) []store.Button {
	var buttons []store.Button
	for i := range n {
		buttons = append(buttons, store.Button{Label: fmt.Sprint(i, "号是一个很长很长的选项"), Text: fmt.Sprint("choice ", i)})
	}
	return buttons
}

// press is the data of an INTERACTION_CREATE.
func press(id string, in store.Address, by, button, text string) string {
	where := map[store.Address]string{
		private: `"chat_type":2,"user_openid":"` + by + `"`,
		group:   `"chat_type":1,"group_openid":"CLUB","group_member_openid":"` + by + `"`,
		channel: `"chat_type":0,"guild_id":"90","channel_id":"70"`,
	}[in]
	return fmt.Sprintf(`{"id":%q,"type":11,%s,"data":{"resolved":{"button_id":%q,"button_data":%q,"user_id":"11"}}}`, id, where, button, text)
}

func TestKeyboardFitsThePlatform(t *testing.T) {
	for n := 1; n <= 27; n++ {
		simulate(t, func(t *testing.T, p *platform) {
			p.mustSend(channels.Part{To: group, Text: "Which?", Key: "k", Buttons: choices(n)})
			if len(p.keyboards) != 1 || len(slices.Concat(p.keyboards[0]...)) != min(n, 25) {
				t.Fatalf("%d buttons gave %v", n, p.keyboards)
			}
			for i, b := range slices.Concat(p.keyboards[0]...) {
				if a := b.Action; a.Type != 1 || a.Permission.Type != 2 || a.Data != fmt.Sprint("choice ", i) {
					t.Errorf("button %d is %+v", i, b)
				}
			}
		})
	}
}

func TestRefusedKeyboardIsDropped(t *testing.T) {
	simulate(t, func(t *testing.T, p *platform) {
		p.hear(group, "q")
		p.noKeyboards, p.faults["messages"] = true, []fault{refuse(123)} // first for no cause that is known
		part := channels.Part{To: group, ReplyTo: "q", Text: "**Which?**", Buttons: choices(2)}
		for part.Serial = 1; part.Serial <= 3; part.Serial++ {
			p.mustSend(part)
		}
		if len(p.shown) != 3 || p.shown[2].Type != 2 || len(p.keyboards) != 0 || p.count("messages") != 5 {
			t.Fatalf("shown %v after %v", p.shown, p.requests)
		}
		p.noKeyboards = false
		time.Sleep(time.Hour)
		if p.mustSend(part); len(p.keyboards) != 1 {
			t.Error("keyboards were not tried again")
		}
	})
}

func TestReplyToAPressNamesTheEvent(t *testing.T) {
	for in, sender := range map[store.Address]string{private: "ANN", group: "ANN", channel: "11"} {
		simulate(t, func(t *testing.T, p *platform) {
			p.noActive = true
			p.hear(in, cited("", "outer"))
			got, err := magpie.translate(event("INTERACTION_CREATE", press("i1", in, "ANN", "1", "/approve")))
			if err != nil {
				t.Fatal(err)
			}
			want := channels.Message{ID: got.message.ID, Key: "102:i1", Chat: in, Sender: sender, At: time.Now(), Addressed: true, Text: "/approve"}
			if in == channel {
				want.Within = []string{"90"}
			}
			if !reflect.DeepEqual(got, translated{message: &want, press: "i1"}) {
				t.Errorf("got %+v", got.message)
			}
			p.mustSend(channels.Part{To: in, ReplyTo: want.ID, Serial: 1, Text: "Done", Plain: true})
			p.mustSend(channels.Part{To: in, Latest: channels.MessageRef{ID: want.ID, At: want.At}, Serial: 2, File: file("a.png", png)})
		})
	}
}

func TestOnlyADoublePressSharesAKey(t *testing.T) {
	simulate(t, func(t *testing.T, p *platform) {
		for _, key := range []string{"first", "second"} {
			p.mustSend(channels.Part{To: group, Text: "Which?", Key: key, Buttons: choices(2)})
		}
		keys, presses := map[string]bool{}, 0
		for _, b := range slices.Concat(slices.Concat(p.keyboards...)...) {
			for _, by := range []string{"ANN", "BOB", "ANN"} {
				presses++
				got, err := magpie.translate(event("INTERACTION_CREATE", press(fmt.Sprint(presses), group, by, b.ID, b.Action.Data)))
				if err != nil {
					t.Fatal(err)
				}
				keys[got.message.Key] = true
			}
		}
		if len(keys) != 8 {
			t.Errorf("two people and four buttons gave %v", keys)
		}
	})
}

func TestInteractionsThatAreNoMessage(t *testing.T) {
	for data, wantErr := range map[string]bool{
		`{"id":"i1","type":12}`:               false,
		`{"id":"i1","type":11,"chat_type":7}`: true,
		press("i1", group, "", "1", "yes"):    true,
		press("i1", group, "ANN", "1", ""):    true,
		`""`:                                  true,
	} {
		if got, err := magpie.translate(event("INTERACTION_CREATE", data)); got.message != nil || (err != nil) != wantErr {
			t.Errorf("%s gave %+v, %v", data, got.message, err)
		}
	}
}
