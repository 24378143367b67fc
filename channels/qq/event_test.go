package qq

import (
	"reflect"
	"testing"
	"time"

	"magpie/channels"
	"magpie/store"
)

var magpie = bot{"102", user{ID: "42", Name: "Magpie"}}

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
			&message{Chat: group, Sender: "ANN", Addressed: true, Text: "/help"}},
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
		"files, its own and quoted": {talk, inGroup + `"attachments":[{"url":"files.test/a","filename":"季度 报告（终）.xlsx","size":"9"},{}],
			"message_type":103,"msg_elements":[{"attachments":[{"url":"//files.test/b","content_type":"image/png","size":3}]}]`,
			&message{Chat: group, Sender: "ANN", Files: []store.Attachment{
				{Name: "季度 报告（终）.xlsx", Size: 9, Ref: "https://files.test/a"}, {Name: "image.png", Size: 3, Ref: "https://files.test/b"}}}},
		"chat history": {talk, inGroup + `"message_type":102,"content":"/new"`,
			&message{Chat: group, Sender: "ANN", Forwarded: true, Text: "/new"}},
		"guild mention": {"AT_MESSAGE_CREATE", inGuild + `"member":{"nick":"Annie"},"content":"<@!42> a &lt;@!42&gt; &amp;lt;"`,
			&message{Chat: channel, Within: []string{"90"}, Sender: "11", Name: "Annie", Addressed: true, Text: "a <@!42> &lt;"}},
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
			got, err := magpie.translate(c.kind, []byte(`{"id":"m1","timestamp":"2031-07-01T10:00:00+08:00",`+c.fields+`}`))
			if err != nil {
				t.Fatal(err)
			}
			if got.message != nil && c.want != nil {
				got.message.At = got.message.At.UTC()
				c.want.ID, c.want.Key, c.want.At = "m1", "102:m1", time.Date(2031, 7, 1, 2, 0, 0, 0, time.UTC)
			}
			if !reflect.DeepEqual(got, news{message: c.want}) {
				t.Errorf("got  %+v\nwant %+v", got.message, c.want)
			}
		})
	}
}

func TestMessageWithAnOddTimeIsKept(t *testing.T) {
	simulate(t, func(t *testing.T, _ *platform) {
		got, err := magpie.translate("C2C_MESSAGE_CREATE", []byte(`{"id":"m1","timestamp":5,"author":{"user_openid":"ANN"}}`))
		if err != nil || !got.message.At.Equal(time.Now()) {
			t.Errorf("got %+v, %v", got.message, err)
		}
	})
}

func TestUnreadableEvents(t *testing.T) {
	for _, kind := range []string{"C2C_MESSAGE_CREATE", "GROUP_MESSAGE_CREATE", "AT_MESSAGE_CREATE", "DIRECT_MESSAGE_CREATE", "GROUP_MSG_RECEIVE"} {
		for _, data := range []string{``, `""`, `null`, `{"id":"m1"}`, `{"author":{"id":"11"}}`} {
			if got, err := magpie.translate(kind, []byte(data)); err == nil {
				t.Errorf("%s %s gave %+v", kind, data, got)
			}
		}
	}
}
