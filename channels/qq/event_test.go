package qq

import (
	"encoding/json"
	"reflect"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"magpie/channels"
	"magpie/channels/gateway"
	"magpie/store"
)

var magpie = bot{"102", user{ID: "42", Name: "Magpie"}}

func event(kind, data string) gateway.Event {
	return gateway.Event{Type: kind, Data: []byte(data), ID: "outer"}
}

func TestWords(t *testing.T) {
	for data, want := range map[string]string{
		`{"content":"hi<faceType=1,faceId=\"277\",ext=\"eyJ0ZXh0Ijoi5rGq5rGqIn0=\">!"}`:                                                                                         "hi[emoji: 汪汪]!",
		`{"content":"<faceType=4,faceId=\"\",ext=\"eyJ0ZXh0IjoiW+mFt10ifQ==\">"}`:                                                                                               "[sticker: 酷]",
		`{"content":"<faceType=6, faceId=\"0\", ext=\"eyJ0ZXh0IjoiIn0=\"/>"}`:                                                                                                   "[sticker]",
		`{"content":"<faceType=1,ext=\"?\"> <faceType=1"}`:                                                                                                                      "[emoji] <faceType=1",
		`{"content":"<faceType=1,faceId=\"76\",ext=\"\">"}`:                                                                                                                     "[emoji: 赞]",
		`{"message_type":3,"content":"/new","ark_data":{"prompt":"p","fields":{"nickname":"Bob","tag":"Friend"}}}`:                                                              "[card: prompt: p; nickname: Bob; tag: Friend]\n/new",
		`{"message_type":103,"ark_data":{"prompt":"Quoted"}}`:                                                                                                                   "[card: prompt: Quoted]",
		`{"content":"hi","ark_data":null,"embeds":[{"title":"Up","fields":[{"name":"Level 2"}]}],"ark":{"kv":[{"value":"Gold"}]}}`:                                              "hi\n[card: title: Up; name: Level 2]\n[card: value: Gold]",
		`{"message_type":101,"msg_elements":[{"content":"/new"},{"content":"two"}]}`:                                                                                            "[messages: /new\ntwo]",
		`{"message_type":102,"content":"=== 1 === one","msg_elements":[{"content":"one"}]}`:                                                                                     "[chat history]\none",
		`{"message_type":102,"content":"Trip","msg_elements":[{"message_type":103,"content":"no","msg_elements":[{"content":"7?"}]},{"attachments":[{"asr_refer_text":"8"}]}]}`: "[chat history]\n[in reply to: 7?]\nno\n[voice: 8]\nTrip",
		`{"message_type":3}`:   "[card]",
		`{"message_type":102}`: "[chat history]",
		`{"message_type":102,"msg_elements":[{"author":{"username":"Bob"},"content":"see","attachments":[{"url":"a","filename":"a.pdf"}]},{},{"message_type":3}]}`: "[chat history]\nBob: see [file: a.pdf]\n[card]",
		`{"message_type":102,"msg_elements":[{"content":"` + strings.Repeat("长", 2*maxHistory) + `"}]}`:                                                            "[chat history]\n" + strings.Repeat("长", maxHistory-1) + "…",
	} {
		var e element
		if err := json.Unmarshal([]byte(data), &e); err != nil || channels.JoinLines(e.textAndCards()) != want {
			t.Errorf("got %q, %v; want %q", channels.JoinLines(e.textAndCards()), err, want)
		}
	}
}

func TestMessages(t *testing.T) {
	const (
		inGroup = `"group_openid":"CLUB","author":{"member_openid":"ANN"},`
		inGuild = `"guild_id":"90","channel_id":"70","author":{"id":"11","username":"ann"},`
		talk    = "GROUP_MESSAGE_CREATE"
	)
	type message = channels.Message
	for name, c := range map[string]struct {
		kind, fields string
		want         *message
	}{
		"private": {"C2C_MESSAGE_CREATE", `"author":{"id":"x","user_openid":"ANN","username":"安"},"content":"a &lt; b"`,
			&message{Chat: private, Sender: "ANN", Name: "安", Addressed: true, Text: "a &lt; b"}},
		"group mention": {"GROUP_AT_MESSAGE_CREATE", inGroup + `"content":" /help "`,
			&message{Chat: group, Sender: "ANN", Addressed: true, Hidden: true, Text: "/help"}},
		"mention among all messages": {talk, inGroup + `"content":"<@ME> ask <@!BOB>","mentions":[{"id":"ME","is_you":true,"bot":true},{"id":"BOB","username":"Bob"}]`,
			&message{Chat: group, Sender: "ANN", Addressed: true, Text: "ask @Bob"}},
		"talk": {talk, inGroup + `"content":"<@BOB> hi","mentions":[{"id":"BOB"}]`,
			&message{Chat: group, Sender: "ANN", Text: "@BOB hi"}},
		"quote of a namesake": {talk, inGroup + `"message_type":103,"msg_elements":[{"content":"at 7","author":{"username":"Magpie"}}]`,
			&message{Chat: group, Sender: "ANN", Quote: &store.Quote{Name: "Magpie", Text: "at 7"}}},
		"quote of the bot": {talk, inGroup + `"message_type":103,"msg_elements":[{"content":"at 7","author":{"username":"Magpie","bot":true}}]`,
			&message{Chat: group, Sender: "ANN", Addressed: true, Quote: &store.Quote{Name: "Magpie", Text: "at 7"}}},
		"quote of another bot": {talk, inGroup + `"message_type":103,"msg_elements":[{"content":"at 7","author":{"username":"Crow","bot":true}}]`,
			&message{Chat: group, Sender: "ANN", Quote: &store.Quote{Name: "Crow", Text: "at 7"}}},
		"files, its own and quoted": {talk, inGroup + `"mentions":[{"is_you":true}],"attachments":[{"url":"files.test/a","filename":"季度 报告（终）.xlsx","size":"9"},{}],
			"message_type":103,"msg_elements":[{"attachments":[{"url":"//files.test/b","content_type":"image/png","size":3}]}]`,
			&message{Chat: group, Sender: "ANN", Addressed: true, Quote: &store.Quote{Text: "[file: image.png]"}, Files: []store.Attachment{
				{Name: "季度 报告（终）.xlsx", Size: 9, Ref: "https://files.test/a"}, {Name: "image.png", Size: 3, Ref: "https://files.test/b"}}}},
		"chat history": {talk, inGroup + `"message_type":102,"content":"/new"`,
			&message{Chat: group, Sender: "ANN", Forwarded: true, Text: "[chat history]\n/new"}},
		"names in the group": {talk, `"group_openid":"CLUB","author":{"member_openid":"ANN","username":"ann","member_nickname":"Chair"},"content":"<@all> <@BOB>",
			"mentions":[{"member_openid":"BOB","username":"bob","member_nickname":"Cook"}]`,
			&message{Chat: group, Sender: "ANN", Name: "Chair", Text: "@all @Cook"}},
		"quote of several messages": {"GROUP_AT_MESSAGE_CREATE", inGroup + `"message_type":103,"msg_elements":[{"author":{"username":"Bob"},"content":"<@42> see"},
			{"attachments":[{"url":"files.test/a","filename":"a.pdf"}]}]`,
			&message{Chat: group, Sender: "ANN", Addressed: true, Hidden: true, Quote: &store.Quote{Text: "Bob: @Magpie see\n[file: a.pdf]"},
				Files: []store.Attachment{{Name: "a.pdf", Ref: "https://files.test/a"}}}},
		"quote of a recording": {talk, inGroup + `"message_type":103,"msg_elements":[{"attachments":[{"voice_wav_url":"files.test/w","asr_refer_text":"at 7"}]}]`,
			&message{Chat: group, Sender: "ANN", Quote: &store.Quote{Text: "[voice: at 7] [file: voice.wav]"}}},
		"files of a history": {talk, inGroup + `"message_type":102,"msg_elements":[{"message_type":102,"msg_elements":[{"attachments":[{"url":"files.test/a","filename":"a.png"}]}]}]`,
			&message{Chat: group, Sender: "ANN", Forwarded: true, Text: "[chat history]\n[chat history]\n[file: a.png]",
				Files: []store.Attachment{{Name: "a.png", Ref: "https://files.test/a"}}}},
		"a card": {talk, inGroup + `"message_type":3,"content":"/new","ark_data":{"prompt":"Park"}`,
			&message{Chat: group, Sender: "ANN", Cards: "[card: prompt: Park]\n/new"}},
		"group owner":  {talk, `"group_openid":"CLUB","author":{"member_openid":"ANN","member_role":"owner"}`, &message{Chat: group, Sender: "ANN", Admin: true}},
		"group admin":  {talk, `"group_openid":"CLUB","author":{"member_openid":"ANN","member_role":"admin"}`, &message{Chat: group, Sender: "ANN", Admin: true}},
		"group member": {talk, `"group_openid":"CLUB","author":{"member_openid":"ANN","member_role":"member"}`, &message{Chat: group, Sender: "ANN"}},
		"guild owner": {"MESSAGE_CREATE", inGuild + `"member":{"roles":["1","4"]}`,
			&message{Chat: channel, Within: []string{"90"}, Sender: "11", Name: "ann", Admin: true}},
		"guild admin": {"MESSAGE_CREATE", inGuild + `"member":{"roles":["2"]}`,
			&message{Chat: channel, Within: []string{"90"}, Sender: "11", Name: "ann", Admin: true}},
		"admin of some channels": {"MESSAGE_CREATE", inGuild + `"member":{"roles":["5","24"]}`,
			&message{Chat: channel, Within: []string{"90"}, Sender: "11", Name: "ann"}},
		"guild emoji, and one typed": {"DIRECT_MESSAGE_CREATE", inGuild + `"content":"<emoji:4> &lt;emoji:4&gt;"`,
			&message{Chat: direct, Sender: "11", Name: "ann", Addressed: true, Text: "[emoji: 得意] <emoji:4>"}},
		"voice": {talk, inGroup + `"attachments":[{"url":"files.test/a","filename":"a.amr","size":9,"content_type":"voice","voice_wav_url":"//files.test/w","asr_refer_text":"你好"},
			{"url":"files.test/b","filename":"b.amr","size":9,"content_type":"voice"}]`,
			&message{Chat: group, Sender: "ANN", Files: []store.Attachment{
				{Name: "voice.wav", Ref: "https://files.test/w", Voice: true, Transcript: "你好"}, {Name: "b.amr", Size: 9, Ref: "https://files.test/b", Voice: true}}}},
		"a file quoted in talk": {talk, inGroup + `"message_type":103,"msg_elements":[{"content":"<faceType=6>","attachments":[{"url":"files.test/a"}]}]`,
			&message{Chat: group, Sender: "ANN", Quote: &store.Quote{Text: "[sticker] [file: file]"}}},
		"a quoted file of the bot's": {talk, inGroup + `"message_type":103,"msg_elements":[{"author":{"is_you":true},"attachments":[{"url":"files.test/a"}]}]`,
			&message{Chat: group, Sender: "ANN", Addressed: true, Quote: &store.Quote{Text: "[file: file]"}}},
		"guild mention": {"AT_MESSAGE_CREATE", inGuild + `"member":{"nick":"Annie"},"content":"<@!42> a &lt;@!42&gt; &amp;lt;"`,
			&message{Chat: channel, Within: []string{"90"}, Sender: "11", Name: "Annie", Addressed: true, Hidden: true, Text: "a <@!42> &lt;"}},
		"guild talk": {"MESSAGE_CREATE", inGuild + `"content":"hi"`,
			&message{Chat: channel, Within: []string{"90"}, Sender: "11", Name: "ann", Text: "hi"}},
		"guild talk with a mention": {"MESSAGE_CREATE", inGuild + `"content":"hi <@42>","mentions":[{"id":"42","bot":true}]`,
			&message{Chat: channel, Within: []string{"90"}, Sender: "11", Name: "ann", Addressed: true, Text: "hi"}},
		"guild direct": {"DIRECT_MESSAGE_CREATE", inGuild + `"content":"hi"`,
			&message{Chat: direct, Sender: "11", Name: "ann", Addressed: true, Text: "hi"}},
		"another bot":           {"GROUP_AT_MESSAGE_CREATE", `"group_openid":"CLUB","author":{"member_openid":"CROW","bot":true}`, nil},
		"the bot itself":        {"MESSAGE_CREATE", `"channel_id":"70","author":{"id":"42"}`, nil},
		"another bot's command": {talk, inGroup + `"content":"/new <@CROW>","mentions":[{"id":"CROW","bot":true}]`, nil},
		"no message":            {"GUILD_CREATE", `"author":7`, nil},
	} {
		t.Run(name, func(t *testing.T) {
			got, err := magpie.translate(event(c.kind, `{"id":"m1","timestamp":"2031-07-01T10:00:00+08:00",`+c.fields+`}`))
			if err != nil {
				t.Fatal(err)
			}
			if got.message != nil && c.want != nil {
				got.message.At = got.message.At.UTC()
				c.want.ID, c.want.Key, c.want.At = "m1", "102:m1", time.Date(2031, 7, 1, 2, 0, 0, 0, time.UTC)
			}
			if !reflect.DeepEqual(got, translated{message: c.want}) {
				t.Errorf("got  %+v\nwant %+v", got.message, c.want)
			}
		})
	}
}

func TestMessageWithAnOddTimeIsKept(t *testing.T) {
	simulate(t, func(t *testing.T, _ *platform) {
		got, err := magpie.translate(event("C2C_MESSAGE_CREATE", `{"id":"m1","timestamp":5,"author":{"user_openid":"ANN"}}`))
		if err != nil || !got.message.At.Equal(time.Now()) {
			t.Errorf("got %+v, %v", got.message, err)
		}
	})
}

func TestUnreadableEvents(t *testing.T) {
	for _, kind := range []string{"C2C_MESSAGE_CREATE", "GROUP_MESSAGE_CREATE", "AT_MESSAGE_CREATE", "DIRECT_MESSAGE_CREATE", "GROUP_MSG_RECEIVE"} {
		for _, data := range []string{``, `""`, `null`, `{"id":"m1"}`, `{"author":{"id":"11"}}`} {
			if got, err := magpie.translate(event(kind, data)); err == nil {
				t.Errorf("%s %s gave %+v", kind, data, got)
			}
		}
	}
}

func FuzzEvent(f *testing.F) {
	f.Add("C2C_MESSAGE_CREATE", `{"id":"1","timestamp":1,"author":{"user_openid":"A"},"content":"<faceType=1,ext=\"eyJ0ZXh0Ijoi5rGq5rGqIn0=\">","attachments":[{"url":"//a","size":"3"}]}`)
	f.Add("GROUP_MESSAGE_CREATE", `{"id":"1","group_openid":"G","author":{"member_openid":"A"},"content":"<@B> /new","mentions":[{"id":"B","is_you":true}],"message_type":103,"msg_elements":[{"message_type":3,"ark_data":{"prompt":"p"}}]}`)
	f.Add("AT_MESSAGE_CREATE", `{"id":"1","guild_id":"9","channel_id":"7","author":{"id":"1"},"content":"&lt;","message_type":102,"msg_elements":[{"content":"a"}]}`)
	f.Add("INTERACTION_CREATE", `{"id":"1","type":11,"group_openid":"G","group_member_openid":"A","data":{"resolved":{"button_data":"/stop"}}}`)
	f.Fuzz(func(t *testing.T, kind, data string) {
		got, err := magpie.translate(event(kind, data))
		if m := got.message; m != nil && (err != nil || m.Sender == "" || m.Key == "" || m.Chat.Chat == "" || !utf8.ValidString(m.Text) || !m.Chat.Group && !m.Addressed) {
			t.Errorf("read as %+v, %v", m, err)
		}
	})
}
