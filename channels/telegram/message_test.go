package telegram

import (
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/go-telegram/bot/models"

	"magpie/channels"
	"magpie/store"
)

const (
	inPrivate = `"chat":{"id":1001,"type":"private"}`
	inGroup   = `"chat":{"id":-1001234567890,"type":"supergroup"}`
	inTopic   = inGroup + `,"is_topic_message":true,"message_thread_id":3`
	fromAnn   = `"from":{"id":1001,"first_name":"Ann","last_name":"Lee"}`
	fromBob   = `"from":{"id":1002,"first_name":"Bob"}`
	fromSelf  = `"from":{"id":42,"is_bot":true,"first_name":"Magpie"}`
)

// arrives sends a message with these JSON fields through a poll, and returns nil if it is dropped.
func arrives(t *testing.T, fields ...string) (m *channels.Message) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		f, s := newFake(), &sink{}
		f.push(77, `"message":{"message_id":5,"date":1700000000,`+strings.Join(fields, ",")+`}`)
		drain(t, f, s)
		same(t, strings.Contains(f.log.String(), "cannot be decoded"), false)
		if len(s.messages) > 0 {
			m = &s.messages[0]
		}
	})
	return m
}

func marked(text, kind string, offset, length int) string {
	return fmt.Sprintf(`"text":%q,"entities":[{"type":%q,"offset":%d,"length":%d}]`, text, kind, offset, length)
}

func TestPrivateMessage(t *testing.T) {
	same(t, arrives(t, inPrivate, fromAnn, `"text":"你好"`), &channels.Message{
		ID: "5", Key: "42:77", Chat: store.Address{Chat: "1001"}, Sender: "1001", Name: "Ann Lee",
		At: time.Unix(1700000000, 0), Addressed: true, Text: "你好",
	})
}

func TestWhatAddressesTheBotInAGroup(t *testing.T) {
	for name, c := range map[string]struct {
		fields, text string
		addressed    bool
	}{
		"talk":                    {`"text":"lunch?"`, "lunch?", false},
		"mention":                 {marked("🙂🙂 @magpie_BOT hi", "mention", 5, 11), "🙂🙂 hi", true},
		"mention alone":           {marked("@magpie_bot", "mention", 0, 11), "", true},
		"mention, then command":   {marked("@magpie_bot /new", "mention", 0, 11), "/new", true},
		"mention of another":      {marked("@magpie_bot2 hi", "mention", 0, 12), "@magpie_bot2 hi", false},
		"name in code":            {marked("@magpie_bot", "code", 0, 11), "`@magpie_bot`", false},
		"entity past the end":     {marked("@magpie_bot", "mention", 0, 99), "@magpie_bot", false},
		"entity before the text":  {marked("@magpie_bot", "mention", -1, 11), "@magpie_bot", false},
		"command":                 {marked("/remind 20m tea", "bot_command", 0, 7), "/remind 20m tea", false},
		"command by name":         {marked("/remind@magpie_bot 20m tea", "bot_command", 0, 18), "/remind 20m tea", true},
		"talk of a command":       {marked("try /go@other_bot", "bot_command", 4, 13), "try /go@other_bot", false},
		"mention by id":           {`"text":"Pie, hi","entities":[{"type":"text_mention","offset":0,"length":4,"user":{"id":42}}]`, "hi", true},
		"another's mention by id": {`"text":"ask Bob","entities":[{"type":"text_mention","offset":4,"length":3,"user":{"id":7}}]`, "ask @Bob", false},
		"mention in a caption":    {`"caption":"see @magpie_bot","caption_entities":[{"type":"mention","offset":4,"length":11}]`, "see", true},
		"link":                    {`"text":"🙂 this one","entities":[{"type":"text_link","offset":3,"length":4,"url":"https://a.test"}]`, "🙂 this (https://a.test) one", false},
		"reply to the bot":        {`"text":"why?","reply_to_message":{` + fromSelf + `}`, "why?", true},
		"reply to it, renamed":    {`"text":"why?","reply_to_message":{"from":{"id":42,"first_name":"Pie"}}`, "why?", true},
		"reply to its namesake":   {`"text":"why?","reply_to_message":{"from":{"id":7,"first_name":"Magpie"}}`, "why?", false},
		"reply to Bob":            {`"text":"why?","reply_to_message":{` + fromBob + `}`, "why?", false},
		"rich mention":            {`"rich_message":{"blocks":[{"text":["🙂 @bob ",{"type":"mention","text":"@magpie_bot"}," hi"]}]}`, "🙂 @bob hi", true},
		"rich address":            {`"rich_message":{"blocks":[{"text":"me@magpie_bot.test"}]}`, "me@magpie_bot.test", false},
	} {
		t.Run(name, func(t *testing.T) {
			m := arrives(t, inGroup, fromAnn, c.fields)
			same(t, m.Chat, store.Address{Chat: "-1001234567890", Group: true})
			same(t, m.Text, c.text)
			same(t, m.Addressed, c.addressed)
		})
	}
}

func TestMentionIsFoundAfterAnyText(t *testing.T) {
	random, messages := rand.New(rand.NewPCG(1, 2)), []rune("aé中🙂𠀀\u200d")
	for range 500 {
		before := make([]rune, random.IntN(20))
		for i := range before {
			before[i] = messages[random.IntN(len(messages))]
		}
		m := message{Message: models.Message{From: &models.User{}, Text: string(before) + "@pie_bot!", Entities: []models.MessageEntity{
			{Type: models.MessageEntityTypeMention, Offset: len(utf16.Encode(before)), Length: 8},
		}}}
		got, _ := m.translate(&models.User{ID: 42, Username: "pie_bot"})
		same(t, got.Text, string(before)+"!")
	}
}

func TestWhatIsDropped(t *testing.T) {
	for name, fields := range map[string]string{
		"another bot's reply":       `"from":{"id":9,"is_bot":true},` + marked("@magpie_bot pong", "mention", 0, 11) + `,"reply_to_message":{` + fromSelf + `}`,
		"the bot's own message":     fromSelf + `,"text":"ping"`,
		"a command for another bot": fromAnn + "," + marked("/new@other_bot", "bot_command", 0, 14),
		"a service message":         fromAnn + `,"new_chat_title":"Team"`,
		"no sender":                 `"text":"hello"`,
	} {
		if m := arrives(t, inGroup, fields); m != nil {
			t.Errorf("%s arrived: %+v", name, m)
		}
	}
}

func TestTopics(t *testing.T) {
	for _, opener := range []string{`"forum_topic_created":{"name":"Plans"}`, `"message_id":3`} {
		m := arrives(t, inTopic, fromAnn, `"text":"talk","reply_to_message":{`+fromSelf+`,`+opener+`}`)
		same(t, m.Chat.Thread, "3")
		same(t, m.Addressed, false)
		same(t, m.Quote, nil)
	}
	same(t, arrives(t, inTopic, fromAnn, `"text":"why?","reply_to_message":{"message_id":4,`+fromSelf+`}`).Addressed, true)
	same(t, arrives(t, inPrivate, fromAnn, `"text":"hi","is_topic_message":true,"message_thread_id":3`).Chat, store.Address{Chat: "1001", Thread: "3"})

	chain := arrives(t, inGroup, fromAnn, `"text":"why?","message_thread_id":4,"reply_to_message":{"message_id":4,`+fromSelf+`}`)
	same(t, chain.Chat.Thread, "")
	same(t, chain.Addressed, true)
}

func TestQuotes(t *testing.T) {
	const reply = `"reply_to_message":{` + fromAnn + `,`
	for fields, want := range map[string]*store.Quote{
		reply + `"text":"dinner at 7"}`:                                                                                                           {Name: "Ann Lee", Text: "dinner at 7"},
		reply + `"text":"dinner at 7"},"quote":{"text":"at 7"}`:                                                                                   {Name: "Ann Lee", Text: "at 7"},
		reply + `"caption":"menu","document":{"file_name":"a.pdf"}}`:                                                                              {Name: "Ann Lee", Text: "menu [file: a.pdf]"},
		reply + `"text":"x"},"quote":{"text":"6 7","entities":[{"type":"strikethrough","length":1}]}`:                                             {Name: "Ann Lee", Text: "~~6~~ 7"},
		reply + `"checklist":{"tasks":[{"id":1,"text":"eggs"}]}},"reply_to_checklist_task_id":1`:                                                  {Name: "Ann Lee", Text: "[about the task: eggs]\n[checklist: [ ] eggs]"},
		reply + `"text":"Pay?","reply_markup":{"inline_keyboard":[[{"text":"Yes","url":"https://a.test"}],[{"text":"No","callback_data":"n"}]]}}`: {Name: "Ann Lee", Text: "Pay?\n[buttons: Yes (https://a.test); No]"},
		`"reply_to_story":{"chat":{"first_name":"Cy"}}`:                                                                                           {Name: "Cy", Text: "[story]"},
		reply + `"rich_message":{"blocks":[{"text":"rich"}]}}`:                                                                                    {Name: "Ann Lee", Text: "rich"},
		reply + `"text":"hi","forward_origin":{"type":"hidden_user","sender_user_name":"Cy"}}`:                                                    {Name: "Cy", Text: "hi"},
		reply + `"text":"hi","forward_origin":{"type":"user","sender_user":{"username":"di"}}}`:                                                   {Name: "di", Text: "hi"},
		`"external_reply":{"origin":{"type":"channel","chat":{"title":"News"}}},"quote":{"text":"it rains"}`:                                      {Name: "News", Text: "it rains"},
		`"external_reply":{"origin":{"type":"chat","sender_chat":{"title":"Team"}}}`:                                                              nil,
	} {
		same(t, arrives(t, inGroup, fromBob, `"text":"translate this"`, fields).Quote, want)
	}
}

func TestForwardedWordsAreNotTheSenders(t *testing.T) {
	for _, command := range []string{"/new@magpie_bot", "/new@other_bot"} {
		m := arrives(t, inGroup, fromBob, marked(command, "bot_command", 0, len(command)), `"forward_origin":{"type":"user","sender_user":{"id":1001}}`)
		same(t, []any{m.Sender, m.Text, m.Forwarded, m.Addressed}, []any{"1002", command, true, false})
	}
}

func TestAnonymousAdminWritesAsTheGroup(t *testing.T) {
	m := arrives(t, inGroup, `"from":{"id":1087968824,"is_bot":true},"sender_chat":{"id":-1001234567890,"title":"Team"},"text":"hi"`)
	same(t, m.Sender+" "+m.Name, "-1001234567890 Team")
}

func TestRichMessageReadsAsText(t *testing.T) {
	m := arrives(t, inPrivate, fromAnn, `"rich_message":{"blocks":[
		{"type":"heading","size":1,"text":"Plan"},
		{"type":"paragraph","text":[{"type":"bold","text":["a ",{"type":"url","text":"link","url":"https://a.test"}]},{"type":"custom_emoji","alternative_text":"🙂"}]},
		{"type":"divider"},
		{"type":"list","items":[{"label":"1.","blocks":[{"type":"paragraph","text":"eggs"}]}]},
		{"type":"table","cells":[[{"text":"city"},{},{"text":"n"}],[{"text":"北京"},{"text":null},{"text":"4"}]],"caption":"Sales"},
		{"type":"details","summary":"More","blocks":[{"type":"mathematical_expression","expression":"x^2"}]},
		{"type":"photo","photo":[],"caption":{"text":"A cat","credit":"Bob"}},
		{"type":"not_invented_yet","text":"new"}]}`)
	same(t, m.Text, "Plan\n**a link (https://a.test)**🙂\n1. eggs\ncity |  | n\n北京 |  | 4\nSales\nMore\nx^2\nA cat\nBob\nnew")
}

func TestLanguageAlbumAndAuthor(t *testing.T) {
	m := arrives(t, inPrivate, `"from":{"id":1001,"language_code":"zh-hans"},"media_group_id":"9","photo":[{}]`,
		`"forward_origin":{"type":"channel","chat":{"title":"News"}}`)
	same(t, []any{m.Lang, m.Album, m.Author}, []any{"zh-hans", true, "News"})
}

func TestWhatIsNotTextReadsAsAFewWords(t *testing.T) {
	const place = `"location":{"latitude":48.858370,"longitude":-2.2944813}`
	for fields, want := range map[string]string{
		`"sticker":{"file_id":"id","emoji":"👍"}`: "[sticker: 👍]",
		`"sticker":{"file_id":"id"}`:             "[sticker]",
		place:                                    "[location: 48.85837, -2.29448]",
		place + `,"venue":{"title":"Café","address":"1 Quay",` + place + `}`:          "[place: Café; 1 Quay; 48.85837, -2.29448]",
		`"contact":{"first_name":"Cy","phone_number":"+1555"}`:                        "[contact: Cy; +1555]",
		`"poll":{"question":"@magpie_bot?","options":[{"text":"yes"},{"text":"no"}]}`: "[poll: @magpie_bot?; yes; no]",
		`"dice":{"emoji":"🎲","value":4}`:                                              "[dice: 🎲 4]",
		`"poll":{"question":"2+2","options":[{"text":"4","voter_count":3},{"text":"5"}],"correct_option_ids":[0],"explanation":"count","is_closed":true}`: "[poll: 2+2; 4 (votes: 3) (correct); 5; count; (closed)]",
		`"checklist":{"title":"Shop","tasks":[{"text":"eggs","completed_by_user":{"first_name":"Cy"}},{"text":"milk"}]}`:                                  "[checklist: Shop; [x] eggs (done by Cy); [ ] milk]",
		`"invoice":{"title":"Mug","description":"Blue","currency":"EUR","total_amount":1250}`:                                                             "[invoice: Mug; Blue; 1250 in the smallest unit of EUR]",
		`"game":{"title":"Go","description":"Stones","text":"Top: Cy"}`:                                                                                   "[game: Go; Stones; Top: Cy]",
		`"story":{"chat":{"title":"News"}}`: "[story, which bots cannot open: News]",
		`"giveaway":{"prize_description":"Mugs","winner_count":2,"winners_selection_date":1700000000}`:                                                                  "[giveaway: Mugs; 2 winners; drawn 2023-11-14 22:13 UTC]",
		`"checklist_tasks_done":{"checklist_message":{"checklist":{"tasks":[{"id":2,"text":"milk"}]}},"marked_as_done_task_ids":[2],"marked_as_not_done_task_ids":[9]}`: "[changed a checklist: [x] milk; [ ] task 9]",
	} {
		m := arrives(t, inGroup, fromAnn, fields)
		same(t, []any{m.Text, m.Addressed, len(m.Files)}, []any{want, false, 0})
		same(t, arrives(t, inGroup, fromBob, `"text":"what?","reply_to_message":{`+fromAnn+`,`+fields+`}`).Quote.Text, want)
	}
}

func TestQuotedFilesComeWithAnAddressedMessage(t *testing.T) {
	const file = `"message_id":4,"document":{"file_id":"id","file_name":"a.pdf"}}`
	asks, pdf := marked("@magpie_bot read", "mention", 0, 11), []store.Attachment{{Name: "a.pdf", Ref: "id"}}
	for fields, want := range map[string][]store.Attachment{
		asks + `,"reply_to_message":{` + fromBob + `,` + file:                                  pdf,
		asks + `,"reply_to_message":{` + fromSelf + `,` + file:                                 nil,
		`"text":"nice","reply_to_message":{` + fromBob + `,` + file:                            nil,
		asks + `,"external_reply":{"origin":{"type":"user","sender_user":{"id":1002}},` + file: pdf,
		asks + `,"external_reply":{"origin":{"type":"user","sender_user":{"id":42}},` + file:   nil,
	} {
		m := arrives(t, inGroup, fromAnn, fields)
		same(t, m.Files, want)
		same(t, m.Quote.Text, "[file: a.pdf]")
	}
	same(t, arrives(t, inPrivate, fromAnn, `"boost_added":{},"reply_to_message":{`+fromAnn+`,`+file), nil)
}

func TestEachEditIsAVersionAndAMoveIsAPassiveOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, s := newFake(), &sink{}
		const edit = `"edited_message":{"message_id":5,` + inPrivate + `,` + fromAnn
		f.push(1, says("tea"))
		f.push(2, edit+`,"text":"coffee"}`)
		f.push(3, edit+`,"text":"tea"}`)
		f.push(4, edit+`,"location":{"latitude":1,"live_period":900}}`)
		f.push(5, edit+`,"location":{"latitude":2}}`)
		drain(t, f, s)
		same(t, s.texts(), []string{"tea", "coffee", "tea", "[live location: 1.00000, 0.00000]", "[location: 2.00000, 0.00000]"})
		for i, m := range s.messages {
			same(t, []any{m.ID, m.Edited, m.Passive}, []any{"5", i > 0, i > 2})
		}
	})
}

func TestFormattingReadsAsMarkdown(t *testing.T) {
	for _, c := range [][3]string{
		{"🙂 at 6 7", `{"type":"strikethrough","offset":6,"length":2}`, "🙂 at ~~6~~ 7"},
		{"a b c", `{"type":"italic","offset":2,"length":1},{"type":"spoiler","length":5},{"type":"underline","offset":4,"length":1}`, "||a *b* <u>c</u>||"},
		{"he said\none\ntwo\ntrue?", `{"type":"expandable_blockquote","offset":8,"length":8}`, "he said\n> one\n> two\ntrue?"},
		{"a b c", `{"type":"blockquote","offset":2,"length":1}`, "a \n> b\n c"},
		{"fix\n  x := 1", `{"type":"pre","offset":4,"length":8,"language":"go"}`, "fix\n```go\n  x := 1\n```"},
		{"noon", `{"type":"date_time","length":4,"unix_time":1700000000}`, "noon (2023-11-14 22:13 UTC)"},
		{"@magpie_bot go", `{"type":"bold","length":14},{"type":"mention","length":11}`, "**go**"},
		{"/link abc", `{"type":"code","length":9}`, "/link abc"},
		{"/etc/hosts", `{"type":"code","length":10}`, "`/etc/hosts`"},
		{"/new", `{"type":"blockquote","length":4}`, "> /new"},
		{"/new", `{"type":"strikethrough","length":4}`, "~~/new~~"},
	} {
		same(t, arrives(t, inPrivate, fromAnn, fmt.Sprintf(`"text":%q,"entities":[%s]`, c[0], c[1])).Text, c[2])
		same(t, arrives(t, inPrivate, fromAnn, fmt.Sprintf(`"photo":[{}],"caption":%q,"caption_entities":[%s]`, c[0], c[1])).Text, c[2])
	}
}

func TestRichMessageKeepsItsMarksAndMedia(t *testing.T) {
	m := arrives(t, inPrivate, fromAnn, `"rich_message":{"blocks":[
		{"type":"blockquote","blocks":[{"text":{"type":"strikethrough","text":"6"}},{"text":"7"}]},
		{"type":"list","items":[{"label":"-","has_checkbox":true,"is_checked":true,"blocks":[{"text":"eggs"},{"type":"photo","photo":[{"file_id":"p"}]}]}]},
		{"type":"buttons","buttons":[{"text":"Open","url":"https://a.test"}]}]}`)
	same(t, m.Text, "> ~~6~~\n> 7\n- [x] eggs\nOpen (https://a.test)")
	same(t, m.Files, []store.Attachment{{Name: "photo-5.jpg", Ref: "p"}})
}

func TestInlineBotsResultIsNotTheSendersWords(t *testing.T) {
	m := arrives(t, inPrivate, fromAnn, `"text":"/new","via_bot":{"first_name":"Wiki"},"link_preview_options":{"url":"https://a.test"}`)
	same(t, []any{m.MayBeCommand(), m.Author, m.Cards}, []any{false, "Wiki", "[link preview: https://a.test]"})
}

func TestThreadsMessagesCarryItsOpening(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const (
			opener = `,"text":"hi","reply_to_message":{"message_id":3,"forum_topic_created":{"name":"Plans"}}`
			reply  = `,"text":"hi","reply_to_message":{"message_id":9,"text":"so"}`
			post   = `,"text":"hi","reply_to_message":{"message_id":8,"is_automatic_forward":true,"sender_chat":{"title":"News"},"text":"It rains"}`
			thread = inGroup + `,"message_thread_id":8`
		)
		f, s := newFake(), &sink{}
		for i, fields := range []string{
			inTopic + opener, inTopic + reply, inTopic + `,"forum_topic_edited":{"name":"Trip"}`, inTopic + opener,
			thread + post, thread + reply, inGroup + `,"message_thread_id":9` + reply,
		} {
			f.push(i+1, `"message":{"message_id":20,`+fromAnn+`,`+fields+`}`)
		}
		drain(t, f, s)
		var got []string
		for _, m := range s.messages {
			got = append(got, m.Opening.Title+m.Opening.Name+m.Opening.Text)
		}
		same(t, got, []string{"Plans", "Plans", "Trip", "Trip", "", "NewsIt rains", ""})
		same(t, []any{s.messages[2].Passive, s.messages[4].Quote.Text}, []any{true, "It rains"})
	})
}

func TestEveryKindOfFileHasAName(t *testing.T) {
	const file = `{"file_id":"id","file_size":9`
	for fields, name := range map[string]string{
		`"document":` + file + `,"mime_type":"application/pdf"}`:                   "document-5.pdf",
		`"document":` + file + `,"mime_type":"text/plain"}`:                        "document-5.txt",
		`"document":` + file + `,"mime_type":"a/../x"}`:                            "document-5",
		`"photo":[{"width":9,"height":9},` + file + `,"width":90,"height":90},{}]`: "photo-5.jpg",
		`"animation":` + file + `},"document":` + file + `}`:                       "animation-5.mp4",
		`"audio":` + file + `,"file_name":"song.flac"}`:                            "song.flac",
		`"audio":` + file + `,"mime_type":"audio/mp4"}`:                            "audio-5.m4a",
		`"voice":` + file + `}`:                                                    "voice-5.ogg",
		`"voice":` + file + `,"mime_type":"audio/mpeg"}`:                           "voice-5.mp3",
		`"video":` + file + `,"mime_type":"video/quicktime"}`:                      "video-5.mov",
		`"video_note":` + file + `}`:                                               "video-5.mp4",
	} {
		spoken := strings.HasPrefix(fields, `"voice"`) || strings.HasPrefix(fields, `"video_note"`)
		same(t, arrives(t, inPrivate, fromAnn, fields).Files, []store.Attachment{{Name: name, Size: 9, Ref: "id", Voice: spoken}})
	}
	same(t, arrives(t, inPrivate, fromAnn, `"live_photo":{"file_id":"clip","photo":[{"file_id":"still"}]}`).Files,
		[]store.Attachment{{Name: "photo-5.jpg", Ref: "still"}, {Name: "video-5.mp4", Ref: "clip"}})
}

func fetch(t *testing.T, f *fake, file store.Attachment) ([]byte, error) {
	body, err := f.adapter(t).Open(t.Context(), file)
	if err != nil {
		return nil, err
	}
	defer body.Close()
	return io.ReadAll(body)
}

func TestChineseFileNameGoesInAndComesBack(t *testing.T) {
	const name = "季度 报告（终）.xlsx"
	f := newFake()
	f.files = map[string][]byte{"a #1?%": []byte("cells")}
	file := arrives(t, inPrivate, fromAnn, `"document":{"file_id":"a #1?%","file_name":"`+name+`"}`).Files[0]
	data, err := fetch(t, f, file)
	same(t, err, nil)
	same(t, string(data), "cells")
	same(t, f.adapter(t).Send(t.Context(), channels.Part{To: ann, File: fileOf(file.Name, data)}), nil)
	same(t, f.sent, []sent{{Method: "sendDocument", Chat: "1001", Name: name, Size: 5}})
}

func TestOversizedVideoKeepsItsCaption(t *testing.T) {
	m := arrives(t, inPrivate, fromAnn, `"caption":"summarise","video":{"file_id":"id","file_size":36700160}`)
	same(t, m.Text, "summarise")
	// By these two the hub refuses it without a call.
	same(t, m.Files[0].Size, 35<<20)
	same(t, newFake().adapter(t).Limits().MaxDownload, 20<<20)
}

func TestOpenFailures(t *testing.T) {
	for _, c := range []struct {
		method string
		answer http.HandlerFunc
		kind   channels.FailureKind
		phrase string
	}{
		{"getFile", refuse(400, "Bad Request: file is too big", nil), channels.TooLarge, "too big"},
		{"getFile", refuse(400, "Bad Request: invalid file_id", nil), channels.Refused, "file_id"},
		{"getFile", hang, channels.Transient, "deadline"},
		{"getFile", page(502), channels.Transient, "502"},
		{"getFile", succeed(object{"file_path": "/srv/42:" + secret + "/a"}), channels.Refused, "--local"},
		{"id", page(404), channels.Refused, "404"},
		{"id", page(503), channels.Transient, "503"},
		{"id", func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Location", "%zz"+r.URL.Path)
			w.WriteHeader(http.StatusFound)
		}, channels.Transient, "[redacted]"},
	} {
		synctest.Test(t, func(t *testing.T) {
			f := newFake()
			f.files = map[string][]byte{"id": {1}}
			f.next(c.method, c.answer)
			_, err := fetch(t, f, store.Attachment{Ref: "id"})
			failed(t, err, c.kind, c.phrase)
		})
	}
}

func FuzzUpdate(f *testing.F) {
	for _, seed := range []string{
		`{"message":{` + inTopic + `,` + fromAnn + `,"text":"🙂 @bot /new","entities":[{"type":"mention","offset":3,"length":4},{"type":"bot_command","offset":8,"length":4}]}}`,
		`{"message":{` + inGroup + `,` + fromAnn + `,"text":"🙂ab","entities":[{"type":"text_link","offset":1,"length":9,"url":"u"},{"type":"text_mention","offset":-1,"length":2,"user":{"id":42}}]}}`,
		`{"edited_message":{` + inPrivate + `,` + fromAnn + `,"photo":[{"file_id":"f"}],"caption":"c","forward_origin":{"type":"user"},"reply_to_message":{` + fromSelf + `,"poll":{}}}}`,
		`{"message":{` + inPrivate + `,` + fromBob + `,"rich_message":{"blocks":[{"text":["a",{"text":"b"}]}]},"external_reply":{"origin":{"type":"chat"},"sticker":{}}}}`,
		`{"callback_query":{"id":"1",` + fromAnn + `,"data":"/stop","message":{"date":1,` + inGroup + `}}}`,
		`{"stopped_message_generation":{` + inPrivate + `}}`,
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, data string) {
		var u update
		if json.Unmarshal([]byte(data), &u) != nil {
			return
		}
		m, ok := u.translate(&models.User{ID: 42, Username: "bot"})
		if ok && (m.Sender == "" || strings.Trim(m.Sender+m.Chat.Chat+m.Chat.Thread, "-0123456789") != "" || !utf8.ValidString(m.Text) || !m.Chat.Group && !m.Addressed) {
			t.Errorf("read as %+v", m)
		}
	})
}
