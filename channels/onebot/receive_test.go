package onebot

import (
	"fmt"
	"io"
	"log/slog"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"magpie/channels"
	"magpie/store"
)

func TestEnvelopes(t *testing.T) {
	connected(t, "a person and a group with one number", func(r *rig) {
		at := time.Unix(1700000000, 0)
		same(r.t, r.push(private(say("hi")), inGroup(say("/new"))), []channels.Message{
			{ID: "-5", Key: "10:20:1700000000:-5", Chat: store.Address{Chat: "20"}, Sender: "20", Name: "Ann", At: at, Addressed: true, Text: "hi"},
			{ID: "6", Key: "10:g20:1700000000:6", Chat: store.Address{Chat: "g20", Group: true}, Sender: "20", Name: "Annie", At: at, Admin: true, Text: "/new"},
		})
	})
	connected(t, "roles and odd senders", func(r *rig) {
		got := r.push(
			strings.Replace(inGroup(say("a")), "admin", "member", 1),
			strings.Replace(inGroup(say("b")), "{", `{"sub_type":"anonymous",`, 1),
			strings.Replace(private(say("c")), "{", `{"sub_type":"group","group_id":7,`, 1))
		same(r.t, []any{got[0].Admin, got[1].Admin, got[1].Sender, got[2].Chat}, []any{false, false, "g20", store.Address{Chat: "20"}})
	})
	connected(t, "what is dropped", func(r *rig) {
		hi := inGroup(say("hi"))
		asString := strings.Replace(private(""), "[]", `"hi[CQ:face,id=1]"`, 1)
		same(r.t, r.push(asString, asString, inGroup(""),
			strings.Replace(hi, `"user_id":"20"`, `"user_id":10`, 1),
			strings.Replace(hi, `"user_id":"20"`, `"user_id":"g20"`, 1),
			strings.Replace(hi, `"group_id":"20"`, `"group_id":null`, 1),
			strings.Replace(hi, `"message"`, `"message_sent"`, 1),
			strings.Replace(hi, `"group"`, `"guild"`, 1)), nil)
		same(r.t, r.logged("messagePostFormat) to array"), 1)
	})
}

func TestText(t *testing.T) {
	bot := seg("at", `"qq":10`)
	jsonCard := func(card string) string { return seg("json", fmt.Sprintf(`"data":%q`, card)) }
	for _, c := range []struct{ segments, want string }{
		{join(bot, say(" /new")), "/new"},
		{join(say("so "), bot, say(" what? [CQ:at,qq=all] &amp;")), "so what? [CQ:at,qq=all] &amp;"},
		{join(seg("at", `"qq":"30"`), say(" "), seg("at", `"qq":"31"`), say(" "), seg("at", `"qq":"all"`)), "@Bob @31 @all"},
		{seg("at", `"qq":"30","name":"@Bobby"`), "@Bobby"},
		{join(seg("face", `"id":14,"raw":{"faceText":"/微笑"}`), seg("face", `"id":"1","raw":7`)), "[emoji: 微笑][emoji: 撇嘴]"},
		{seg("image", `"file":"a.gif","sub_type":1,"summary":"[动画表情]"`), "[sticker: 动画表情]"},
		{seg("image", `"file":"a.gif","emoji_id":"ab","summary":"hug"`), "[sticker: hug]"},
		{seg("dice", `"result":"4"`), "[dice: 4]"},
		{seg("location", `"lat":39.9,"lon":"116.3","title":"Gate"`), "[location: Gate; 39.9; 116.3]"},
		{seg("contact", `"type":"qq","id":30`), "[contact: qq 30]"},
		{seg("share", `"title":"A\nB","url":"https://a.test"`), "[link: A B; https://a.test]"},
		{jsonCard(`{"prompt":"News","meta":{"news":{"desc":"Rain","jumpUrl":"https://a.test"}}}`), "[card: prompt: News; desc: Rain; jumpUrl: https://a.test]"},
		{jsonCard(`{"meta":{"Location.Search":{"name":"Gate","lat":"39.9","lng":"116.3"}}}`), "[card: name: Gate; lat: 39.9; lng: 116.3]"},
		{seg("json", `"data":{"prompt":"News"}`), "[card: prompt: News]"},
		{seg("xml", `"data":"<msg><title>Rain</title></msg>"`), "[card: title: Rain]"},
		{seg("markdown", `"content":"~~7~~ 8"`), "~~7~~ 8"},
		{seg("keyboard", `"rows":[{"buttons":[{"label":"Yes"}]}]`), "[card: label: Yes]"},
		{seg("rps", `"result":"3"`), "[rock, paper, scissors: rock]"},
		{seg("music", `"type":"163","id":"28"`), "[link: 163 28]"},
		{seg("onlinefile", `"fileName":"a.zip"`), "[file that only QQ's own app can fetch: a.zip]"},
		{`{"type":"novel","data":[]}`, "[unsupported content: novel]"},
	} {
		connected(t, "", func(r *rig) {
			r.on("get_group_member_info", func(p object) any {
				if p["user_id"] == 30.0 {
					return object{"nickname": "Bob"}
				}
				return code(1200)
			})
			m := r.push(inGroup(c.segments))[0]
			same(r.t, []any{m.Text + m.Cards, m.Addressed, len(m.Files)}, []any{c.want, strings.Contains(c.segments, bot), 0})
		})
	}
}

func TestQuotes(t *testing.T) {
	reply := join(seg("reply", `"id":"3"`), say("this"))
	toBot := join(seg("at", `"qq":"10"`), reply)
	by := func(user, group int) string {
		return fmt.Sprintf(`{"message_type":"group","group_id":%d,"sender":{"user_id":%d,"nickname":"N"},"message":[%s]}`,
			group, user, join(say("at 7"), seg("file", `"file":"a.pdf","file_id":"f"`)))
	}
	quote := &store.Quote{Name: "N", Text: "at 7 [file: a.pdf]"}
	for name, c := range map[string]struct {
		event     string
		quoted    any
		quote     *store.Quote
		addressed bool
		files     int
	}{
		"of the bot":          {inGroup(reply), by(10, 20), quote, true, 0},
		"among people":        {inGroup(reply), by(30, 20), quote, false, 0},
		"handed to the bot":   {inGroup(toBot), by(30, 20), quote, true, 1},
		"of another group":    {inGroup(toBot), by(30, 21), nil, true, 0},
		"of a group, in a DM": {private(reply), by(30, 20), nil, true, 0},
		"of the same DM":      {private(reply), strings.Replace(by(20, 0), `"group"`, `"private"`, 1), quote, true, 1},
		"of another's DM":     {private(reply), strings.Replace(by(30, 0), `"group"`, `"private"`, 1), nil, true, 0},
		"that is gone":        {inGroup(toBot), code(1200), nil, true, 0},
		"with an excerpt":     {inGroup(join(seg("reply", `"id":"3","text":"at 7"`), say("this"))), code(1200), &store.Quote{Text: "at 7"}, false, 0},
		"never answered":      {inGroup(reply), silence{}, nil, false, 0},
	} {
		connected(t, name, func(r *rig) {
			r.answer("get_msg", c.quoted)
			r.push(c.event, private(say("next")))
			time.Sleep(lookupTimeout)
			got := r.push()
			same(r.t, texts(got), []string{"this", "next"})
			same(r.t, []any{got[0].Quote, got[0].Addressed, len(got[0].Files)}, []any{c.quote, c.addressed, c.files})
		})
	}
}

func TestCardsAreNotTheSendersWords(t *testing.T) {
	card := seg("json", `"data":{"prompt":"Park"}`)
	connected(t, "in a message and in its quote", func(r *rig) {
		r.answer("get_msg", `{"message_type":"private","message":[`+card+`]}`)
		m := r.push(private(join(seg("reply", `"id":"3"`), say("this"), card)))[0]
		same(r.t, []string{m.Text, m.Cards, m.Quote.Text}, []string{"this", "[card: prompt: Park]", "[card: prompt: Park]"})
	})
}

func TestForwards(t *testing.T) {
	forward := seg("forward", `"id":"7400000000000000001"`)
	connected(t, "are read with their pictures and address nobody", func(r *rig) {
		inner := seg("forward", `"id":"2","content":[{"sender":{"nickname":"Cy"},"message":[`+join(seg("reply", `"text":"7?"`), say("no"))+`]}]`)
		r.answer("get_forward_msg", `{"messages":[{"sender":{"nickname":"Bob"},"message":[`+join(seg("at", `"qq":"10"`), say(" /stop"))+
			`]},{"content":[`+join(inner, seg("image", `"file":"a.png"`))+`]}]}`)
		m := r.push(inGroup(forward))[0]
		same(r.t, []any{m.Text, m.Forwarded, m.Addressed, len(m.Files)},
			[]any{"Bob: @10 /stop\nsomeone: [forwarded messages: Cy: [in reply to: 7?] no] [file: picture.png]", true, false, 1})
		same(r.t, get(r, &r.calls), []string{`get_forward_msg {"id":"7400000000000000001","message_id":"7400000000000000001"}`})
	})
	connected(t, "may be the standard's nodes", func(r *rig) {
		r.answer("get_forward_msg", `{"message":[`+join(seg("node", `"nickname":"Bob","content":[`+say("one")+`]`), seg("node", `"nickname":"Cy","content":"two"`))+`]}`)
		same(r.t, texts(r.push(private(forward))), []string{"Bob: one\nCy: two"})
	})
	connected(t, "keep a text that looks like segments as text", func(r *rig) {
		typed := `[` + seg("image", `"url":"http://bridge.test/files/a"`) + `]`
		r.answer("get_forward_msg", fmt.Sprintf(`{"messages":[{"content":%q}]}`, typed))
		m := r.push(private(forward))[0]
		same(r.t, []any{m.Text, len(m.Files)}, []any{"someone: " + typed, 0})
	})
	connected(t, "may hold themselves", func(r *rig) {
		r.answer("get_forward_msg", `{"messages":[{"message":[`+forward+`]}]}`)
		same(r.t, []int{len(r.push(private(forward))), len(get(r, &r.calls))}, []int{1, maxNesting})
	})
	connected(t, "are bounded", func(r *rig) {
		r.answer("get_forward_msg", `{"messages":[`+strings.Repeat(`{"message":[`+say(strings.Repeat("x", 1024))+`]},`, 99)+`{}]}`)
		same(r.t, strings.HasSuffix(r.push(private(forward))[0].Text, "x\n[84 more messages]"), true)
	})
	connected(t, "may have expired", func(r *rig) {
		r.answer("get_forward_msg", code(1200))
		same(r.t, texts(r.push(private(forward))), []string{"[forwarded messages]"})
	})
}

func TestEachUploadIsOneMessage(t *testing.T) {
	message := inGroup(seg("file", `"file":"a.pdf","file_id":"uuid","file_size":"9"`))
	notice := `{"post_type":"notice","notice_type":"group_upload","time":1700000001,"self_id":10,"user_id":20,"group_id":20,"file":{"id":"md5","name":"a.pdf","size":9}}`
	for name, c := range map[string]struct {
		events []string
		want   int
	}{
		"notice alone":    {[]string{notice}, 1},
		"notice first":    {[]string{notice, message}, 1},
		"message first":   {[]string{message, notice}, 1},
		"sent twice":      {[]string{message, message, notice, notice}, 2},
		"sent much later": {[]string{message, strings.Replace(notice, "1700000001", "1700009999", 1)}, 2},
		"the bot's own":   {[]string{strings.Replace(notice, `"user_id":20`, `"user_id":10`, 1)}, 0},
	} {
		connected(t, name, func(r *rig) {
			r.answer("get_group_member_info", `{"card":"Annie"}`)
			got := r.push(c.events...)
			same(r.t, len(got), c.want)
			for _, m := range got {
				same(r.t, []any{m.Chat.Chat, m.Name, m.Files[0].Name, m.Files[0].Size}, []any{"g20", "Annie", "a.pdf", int64(9)})
			}
		})
	}
}

func TestOpen(t *testing.T) {
	const files = "http://bridge.test/files/"
	link := func(name string) string { return `"url":"` + files + name + `"` }
	onDisk := `"url":"/etc/hostname","file":"/etc/hostname"`
	doc := seg("file", `"file":"季度 报告.xlsx","file_id":"f"`)
	for name, c := range map[string]struct {
		event         string
		answers       object
		name, content string
		kind          channels.FailureKind // of the failure, if content is only its words
	}{
		"picture":       {private(seg("image", `"file":"A.PNG",`+link("a"))), nil, "picture.png", "content of a", -1},
		"own sticker":   {private(seg("image", `"file":"A.GIF","sub_type":1,`+link("a"))), nil, "picture.gif", "content of a", -1},
		"expired link":  {private(seg("image", `"file":"A",`+link("expired"))), object{"get_image": `{` + link("b") + `}`}, "picture.jpg", "content of b", -1},
		"busy server":   {private(seg("image", `"file":"A",`+link("busy"))), nil, "picture.jpg", "503", channels.Transient},
		"voice":         {private(seg("record", `"file":"a.amr",`+link("silk"))), object{"get_record": `{"base64":"SUQz",` + onDisk + `}`}, "voice.mp3", "ID3", -1},
		"video on disk": {private(seg("video", onDisk)), object{"get_file": `{` + onDisk + `}`}, "video.mp4", "only on its own disk", channels.Refused},
		"group file":    {inGroup(doc), object{"get_group_file_url": `{` + link("g") + `}`}, "季度 报告.xlsx", "content of g", -1},
		"private file":  {private(doc), object{"get_private_file_url": `{` + link("p") + `}`}, "季度 报告.xlsx", "content of p", -1},
		"no file links": {private(doc), object{"get_private_file_url": code(1404), "get_file": `{"base64":"aGk="}`}, "季度 报告.xlsx", "hi", -1},
		"file gone":     {private(doc), object{"get_private_file_url": code(1200), "get_file": code(1200)}, "季度 报告.xlsx", "no luck", channels.Refused},
		"only a name":   {private(seg("file", `"file":"a","url":"file:///etc/hostname"`)), nil, "a", "only on its own disk", channels.Refused},
		"offline file": {`{"post_type":"notice","notice_type":"offline_file","self_id":10,"user_id":20,"file":{"name":"a",` + link("o") + `}}`,
			nil, "a", "content of o", -1},
	} {
		connected(t, name, func(r *rig) {
			for action, result := range c.answers {
				r.answer(action, result)
			}
			file := r.push(c.event)[0].Files[0]
			same(r.t, []any{file.Name, file.Voice}, []any{c.name, name == "voice"})
			content, err := r.adapter.Open(r.t.Context(), file)
			same(r.t, len(get(r, &r.calls)), len(c.answers))
			if c.kind >= 0 || err != nil {
				fails(r.t, err, c.kind, c.content)
				return
			}
			defer content.Close()
			got, err := io.ReadAll(content)
			same(r.t, []any{string(got), err}, []any{c.content, nil})
		})
	}
}

func FuzzEvent(f *testing.F) {
	f.Add(private(join(say("hi"), seg("json", `"data":"{\"prompt\":\"p\",\"meta\":{\"a\":{\"desc\":\"d\"}}}"`), seg("face", `"id":14,"raw":{"faceText":"/微笑"}`))))
	f.Add(inGroup(join(seg("reply", `"id":1`), seg("at", `"qq":10`), seg("forward", `"id":"f"`), seg("image", `"file":"a.gif","file_size":"3"`))))
	f.Add(`{"notice_type":"group_upload","self_id":10,"user_id":20,"group_id":30,"file":{"id":"f","name":"a","size":3}}`)
	f.Fuzz(func(t *testing.T, data string) {
		for _, m := range New(Config{}, channels.Env{Log: slog.New(slog.DiscardHandler)}).translate(t.Context(), []byte(data)) {
			// People and groups share their numbers, so only the prefix keeps their data apart.
			if m.Chat.Group != strings.HasPrefix(m.Chat.Chat, groupPrefix) || m.Sender == "" || m.Key == "" || !utf8.ValidString(m.Text) {
				t.Errorf("read as %+v", m)
			}
		}
	})
}
