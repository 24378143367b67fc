package telegram

import (
	"bytes"
	"fmt"
	"image"
	"image/jpeg"
	"image/png"
	"net/http"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"magpie/channels"
	"magpie/store"
)

var (
	ann   = store.Address{Chat: "1001"}
	topic = store.Address{Chat: "-7", Thread: "3", Group: true}
)

func fileOf(name string, data []byte) *channels.File {
	return &channels.File{Name: name, Size: int64(len(data)), Content: bytes.NewReader(data)}
}

func pngOf(t *testing.T, width, height int) []byte {
	var data bytes.Buffer
	same(t, png.Encode(&data, image.NewGray(image.Rect(0, 0, width, height))), nil)
	return data.Bytes()
}

func TestSendText(t *testing.T) {
	f := newFake()
	a := f.adapter(t)
	longest := strings.Repeat("🙂", a.Limits().MaxText/2)
	for _, part := range []channels.Part{
		{To: ann, Text: "<b>a&lt;b</b>", ReplyTo: "5", First: true},
		{To: topic, Text: `"<b>a&lt;b"`, Plain: true, ReplyTo: "5", First: true},
		{To: topic, Text: longest, ReplyTo: "5"},
	} {
		same(t, a.Send(t.Context(), part), nil)
	}
	same(t, f.sent, []sent{
		{Method: "sendMessage", Chat: "1001", Text: "a<b"},
		{Method: "sendMessage", Chat: "-7", Thread: "3", Text: `"<b>a&lt;b"`, Quotes: 5},
		{Method: "sendMessage", Chat: "-7", Thread: "3", Text: longest},
	})
	failed(t, a.Send(t.Context(), channels.Part{To: ann, Text: "<b>open"}), channels.BadMarkup, "parse")
	failed(t, a.Send(t.Context(), channels.Part{To: ann, Text: longest + "!"}), channels.TooLong, "too long")
	failed(t, a.Send(t.Context(), channels.Part{To: store.Address{Chat: "-7", Thread: "x"}, Text: "hi"}), channels.Refused, "topic")
}

func TestAnswerToADeletedQuestionArrivesWithoutTheQuote(t *testing.T) {
	for _, serverInsists := range []bool{false, true} {
		f := newFake()
		f.deleted = "5"
		if serverInsists {
			f.next("sendMessage", refuse(400, "Bad Request: message to be replied not found", nil))
		}
		same(t, f.adapter(t).Send(t.Context(), channels.Part{To: topic, Text: "answer", ReplyTo: "5", First: true}), nil)
		same(t, f.sent, []sent{{Method: "sendMessage", Chat: "-7", Thread: "3", Text: "answer"}})
	}
}

func TestSendFollowsAMigration(t *testing.T) {
	f := newFake()
	f.moved = map[string]int64{"-7": -1001234567890}
	part := channels.Part{To: store.Address{Chat: "-7", Group: true}, Text: "tea"}
	part.To.Chat = failed(t, f.adapter(t).Send(t.Context(), part), channels.Moved, "supergroup").MovedTo
	same(t, f.adapter(t).Send(t.Context(), part), nil)
	same(t, f.sent, []sent{{Method: "sendMessage", Chat: "-1001234567890", Text: "tea"}})
}

func TestPhotoOrDocument(t *testing.T) {
	small := pngOf(t, 40, 30)
	var photo bytes.Buffer
	same(t, jpeg.Encode(&photo, image.NewGray(image.Rect(0, 0, 8, 8)), nil), nil)
	for name, c := range map[string]struct {
		data    []byte
		refusal http.HandlerFunc
		calls   []string
	}{
		"small.png":     {small, nil, []string{"sendPhoto"}},
		"jpeg.dat":      {photo.Bytes(), nil, []string{"sendPhoto"}},
		"12 MB.png":     {append(pngOf(t, 40, 30), make([]byte, 12<<20)...), nil, []string{"sendDocument"}},
		"strip.png":     {pngOf(t, 2, 41), nil, []string{"sendDocument"}},
		"wide.png":      {pngOf(t, 9520, 481), nil, []string{"sendDocument"}},
		`"text".png`:    {[]byte("words"), nil, []string{"sendDocument"}},
		"refused.png":   {small, refuse(400, "Bad Request: IMAGE_PROCESS_FAILED", nil), []string{"sendPhoto", "sendDocument"}},
		"forbidden.png": {small, refuse(400, "Bad Request: not enough rights to send photos to the chat", nil), []string{"sendPhoto", "sendDocument"}},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFake()
			if c.refusal != nil {
				f.next("sendPhoto", c.refusal)
			}
			part := channels.Part{To: topic, Text: "<i>chart</i>", ReplyTo: "5", First: true, File: fileOf(name, c.data)}
			same(t, f.adapter(t).Send(t.Context(), part), nil)
			same(t, f.calls, c.calls)
			same(t, f.sent, []sent{{Method: c.calls[len(c.calls)-1], Chat: "-7", Thread: "3", Text: "chart", Quotes: 5, Name: name, Size: len(c.data)}})
		})
	}
}

func TestVoiceOrDocument(t *testing.T) {
	for name, c := range map[string]struct {
		data    string
		refusal http.HandlerFunc
		method  string
	}{
		"opus":          {"OggS", nil, "sendVoice"},
		"other format":  {"RIFF", nil, "sendDocument"},
		"person's wish": {"OggS", bad("VOICE_MESSAGES_FORBIDDEN"), "sendDocument"},
		"group's rule":  {"OggS", bad("not enough rights to send voice notes to the chat"), "sendDocument"},
		"no method":     {"OggS", unknownMethod, "sendDocument"},
	} {
		f, file := newFake(), fileOf(name, []byte(c.data))
		file.Voice = true
		if c.refusal != nil {
			f.next("sendVoice", c.refusal)
		}
		same(t, f.adapter(t).Send(t.Context(), channels.Part{To: topic, File: file}), nil)
		same(t, f.sent, []sent{{Method: c.method, Chat: "-7", Thread: "3", Name: name, Size: 4}})

		f.next("sendVoice", page(504)) // it may have arrived, so no document follows
		failed(t, f.adapter(t).Send(t.Context(), channels.Part{To: topic, File: file}), channels.Transient, "504")
		same(t, len(f.sent), 1)
	}
}

func TestAwkwardFiles(t *testing.T) {
	f := newFake()
	send := func(file *channels.File) error {
		return f.adapter(t).Send(t.Context(), channels.Part{To: ann, File: file})
	}
	f.next("sendPhoto", page(504)) // it may have arrived, so no document follows
	failed(t, send(fileOf("a.png", pngOf(t, 4, 4))), channels.Transient, "504")
	failed(t, send(fileOf("empty", nil)), channels.Rejected, "non-empty")
	same(t, send(fileOf("a\r\nb", []byte{1})), nil)
	same(t, f.sent, []sent{{Method: "sendDocument", Chat: "1001", Name: "a__b", Size: 1}})
}

func TestSendFailures(t *testing.T) {
	for _, c := range []struct {
		answer http.HandlerFunc
		kind   channels.FailureKind
		after  time.Duration
		phrase string
	}{
		{refuse(429, "Too Many Requests", object{"retry_after": 7}), channels.Transient, 7 * time.Second, "429"},
		{refuse(500, "Internal Server Error", nil), channels.Transient, 0, "500"},
		{refuse(401, "Unauthorized", nil), channels.Unauthorized, 0, "@BotFather"},
		{refuse(404, "Not Found: /bot42%3A"+secret, nil), channels.Unauthorized, 0, "api_url"},
		{refuse(403, "Forbidden: bot was blocked by the user", nil), channels.Refused, 0, "unblock"},
		{refuse(413, "Request Entity Too Large", nil), channels.TooLarge, 0, "413"},
		{bad("Can't Parse Entities"), channels.BadMarkup, 0, ""},
		{bad("ENTITIES_TOO_LONG"), channels.BadMarkup, 0, ""},
		{bad("message caption is too long"), channels.TooLong, 0, ""},
		{bad("MESSAGE_TOO_LONG"), channels.TooLong, 0, ""},
		{bad("file is too big"), channels.TooLarge, 0, ""},
		{bad("message thread not found"), channels.Refused, 0, "topic"},
		{bad("TOPIC_CLOSED"), channels.Refused, 0, "reopen"},
		{bad("chat not found"), channels.Refused, 0, "check the id"},
		{bad("not enough rights to send text messages to the chat"), channels.Refused, 0, "admin"},
		{bad("not enough rights to send documents to the chat"), channels.Rejected, 0, "admin"},
		{bad("something new"), channels.Rejected, 0, "something new"},
		{page(200), channels.Transient, 0, "proxy"},
		{page(301), channels.Transient, 0, "api_url"},
		{page(403), channels.Transient, 0, "proxy"},
		{page(413), channels.TooLarge, 0, "proxy"},
		{hang, channels.Transient, 0, "cannot reach Telegram"},
	} {
		synctest.Test(t, func(t *testing.T) {
			f := newFake()
			f.next("sendMessage", c.answer)
			err := f.adapter(t).Send(t.Context(), channels.Part{To: topic, Text: "hi", ReplyTo: "5", First: true})
			same(t, failed(t, err, c.kind, c.phrase).After, c.after)
			same(t, f.calls, []string{"sendMessage"})
		})
	}
}

func TestOnlyATopicIsEverGone(t *testing.T) {
	for description, want := range map[string]bool{"message thread not found": true, "TOPIC_CLOSED": true, "TOPIC_DELETED": true, "chat not found": false} {
		for _, to := range []store.Address{topic, {Chat: "-7", Group: true}} {
			f := newFake()
			f.next("sendMessage", bad(description))
			err := f.adapter(t).Send(t.Context(), channels.Part{To: to, Text: "hi"})
			same(t, failed(t, err, channels.Refused, description).Gone, want && to == topic)
		}
	}
}

// preview uses a new adapter for each draft, as a restart would.
func preview(t *testing.T, f *fake, to store.Address, handle, text string) string {
	t.Helper()
	handle, err := f.adapter(t).Preview(t.Context(), channels.Draft{To: to, Turn: 9, Handle: handle, Text: text})
	same(t, err, nil)
	return handle
}

// shown lists the texts that people see.
func (f *fake) shown() (texts []string) {
	for _, s := range f.sent {
		if !s.Deleted {
			texts = append(texts, s.Text)
		}
	}
	return texts
}

func TestTyping(t *testing.T) {
	f := newFake()
	a := f.adapter(t)
	same(t, a.Typing(t.Context(), topic, "5"), nil)
	same(t, f.typing, []string{"-7 3 typing"})
	for _, answer := range []http.HandlerFunc{unknownMethod, page(404)} {
		f.next("sendChatAction", answer)
		failed(t, a.Typing(t.Context(), topic, ""), channels.Rejected, "does not offer")
	}
	f.next("sendChatAction", refuse(401, "Unauthorized", nil))
	failed(t, a.Typing(t.Context(), topic, ""), channels.Unauthorized, "@BotFather")
}

func TestPrivatePreviewIsADraft(t *testing.T) {
	f, to := newFake(), store.Address{Chat: "1001", Thread: "3"}
	same(t, preview(t, f, to, "", "<b>One</b>"), "")
	f.next("sendMessageDraft", bad("message is not modified"))
	same(t, preview(t, f, to, "", "<b>One</b>"), "")
	same(t, f.adapter(t).Retract(t.Context(), to, ""), nil)
	same(t, f.drafts, []sent{{Method: "sendMessageDraft", Chat: "1001", Thread: "3", Name: "9", Text: "One", Buttons: "stop"}})
	same(t, f.calls, []string{"sendMessageDraft", "sendMessageDraft"})
}

func TestRefusedDraftBecomesAnEditedMessage(t *testing.T) {
	for _, answer := range []http.HandlerFunc{unknownMethod, page(404), bad("TEXTDRAFT_PEER_INVALID")} {
		f := newFake()
		f.next("sendMessageDraft", answer)
		preview(t, f, ann, preview(t, f, ann, "", "One"), "One, two")
		same(t, f.calls, []string{"sendMessageDraft", "sendMessage", "editMessageText"})
		same(t, f.shown(), []string{"One, two"})
	}
}

func TestGroupPreviewEndsAsOneAnswer(t *testing.T) {
	f := newFake()
	handle, err := f.adapter(t).Preview(t.Context(), channels.Draft{To: topic, ReplyTo: "5", Turn: 9, Text: "One"})
	same(t, err, nil)
	for _, text := range []string{"One", "<b>One, two</b>"} {
		same(t, preview(t, f, topic, handle, text), handle)
	}
	same(t, f.shown(), []string{"One, two"})
	for range 2 { // as after a kill
		same(t, f.adapter(t).Send(t.Context(), channels.Part{To: topic, Text: "1 < 2", Plain: true, Replaces: handle}), nil)
	}
	same(t, f.sent, []sent{{Method: "sendMessage", Chat: "-7", Thread: "3", Text: "1 < 2", Quotes: 5}})
}

func TestDeletedPreviewStartsAnew(t *testing.T) {
	f := newFake()
	handle := preview(t, f, topic, "", "One")
	f.sent[0].Deleted = true
	preview(t, f, topic, preview(t, f, topic, handle, "Two"), "Three")
	same(t, f.shown(), []string{"Three"})
}

func TestFailedPreviewKeepsItsHandleAndAddsNoMessage(t *testing.T) {
	for method, to := range map[string]store.Address{"sendMessageDraft": ann, "editMessageText": topic} {
		f := newFake()
		draft := channels.Draft{To: to, Turn: 9, Handle: preview(t, f, to, "", "One"), Text: "Two"}
		before := f.shown()
		f.next(method, refuse(429, "Too Many Requests", object{"retry_after": 7}))
		handle, err := f.adapter(t).Preview(t.Context(), draft)
		same(t, failed(t, err, channels.Transient, "429").After, 7*time.Second)
		same(t, handle, draft.Handle)
		same(t, f.shown(), before)
	}
}

func TestPreviewThatCannotBeEditedGivesWay(t *testing.T) {
	for name, arrange := range map[string]func(*fake, *channels.Part){
		"deleted":   func(f *fake, _ *channels.Part) { f.sent[0].Deleted = true },
		"refused":   func(f *fake, _ *channels.Part) { f.next("editMessageText", bad("message can't be edited")) },
		"no method": func(f *fake, _ *channels.Part) { f.next("editMessageText", unknownMethod) },
		"a file":    func(_ *fake, part *channels.Part) { part.File = fileOf("a", []byte{1}) },
	} {
		t.Run(name, func(t *testing.T) {
			f := newFake()
			part := channels.Part{To: topic, Text: "Answer", Replaces: preview(t, f, topic, "", "One")}
			arrange(f, &part)
			same(t, f.adapter(t).Send(t.Context(), part), nil)
			same(t, f.shown(), []string{"Answer"})
		})
	}
}

func TestReplacementThatMayYetWorkSendsNoCopy(t *testing.T) {
	f := newFake()
	a, handle := f.adapter(t), preview(t, f, topic, "", "One")
	failed(t, a.Send(t.Context(), channels.Part{To: topic, Text: "<b>open", Replaces: handle}), channels.BadMarkup, "parse")
	part := channels.Part{To: topic, Text: "Answer", Replaces: handle}
	f.next("editMessageText", page(504))
	failed(t, a.Send(t.Context(), part), channels.Transient, "504")
	f.next("editMessageText", bad("message can't be edited"))
	f.next("deleteMessage", page(502))
	failed(t, a.Send(t.Context(), part), channels.Transient, "502")
	same(t, f.shown(), []string{"One"})
}

func TestHandleFromBeforeAMoveTouchesNoOtherMessage(t *testing.T) {
	f, moved := newFake(), store.Address{Chat: "-1009", Group: true}
	handle := preview(t, f, topic, "", "One")
	same(t, f.adapter(t).Retract(t.Context(), moved, handle), nil)
	same(t, f.adapter(t).Send(t.Context(), channels.Part{To: moved, Text: "Answer", Replaces: handle}), nil)
	same(t, f.calls, []string{"sendMessage", "sendMessage"})
}

func TestRetract(t *testing.T) {
	f := newFake()
	handle := preview(t, f, topic, "", "One")
	f.next("deleteMessage", bad("message can't be deleted for everyone"))
	same(t, f.adapter(t).Retract(t.Context(), topic, handle), nil)
	same(t, f.shown(), []string{"…"})
	for range 2 {
		same(t, f.adapter(t).Retract(t.Context(), topic, handle), nil)
		same(t, f.shown(), nil)
	}
}

const question = `"message_id":8,"date":1,` + inTopic + `,` + fromSelf + `,"text":"Run it?"`

func (f *fake) press(id int, from, message, data string) {
	f.push(id, fmt.Sprintf(`"callback_query":{"id":"q%d",%s,"message":{%s},"data":%q}`, id, from, message, data))
}

func TestPressIsAMessageFromThePresser(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, s := newFake(), &sink{}
		f.statuses = map[string]string{"1002": "creator"}
		f.press(1, `"from":{"id":1002,"first_name":"Bob","language_code":"ja"}`, question, "/approve")
		drain(t, f, s)
		same(t, s.messages, []channels.Message{{
			ID: "8", Key: `42:-1001234567890:8:1002:"/approve"`, Chat: store.Address{Chat: "-1001234567890", Thread: "3", Group: true},
			Sender: "1002", Name: "Bob", Lang: "ja", At: time.Now(), Addressed: true, Admin: true,
			Text: "/approve", Quote: &store.Quote{Name: "Magpie", Text: "Run it?"},
		}})
		same(t, f.answered, []string{"q1"})
	})
}

func TestOnlyTheSamePressCountsOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, s := newFake(), &sink{}
		f.press(1, fromAnn, question, "yes")
		f.press(2, fromAnn, question, "yes")
		f.press(3, fromAnn, question, "no")
		f.press(4, fromBob, question, "yes")
		f.press(5, fromAnn, `"message_id":9,"date":1,`+inTopic, "yes")
		f.press(6, fromAnn, `"message_id":8,"date":1,`+inPrivate, "yes")
		drain(t, f, s)
		same(t, s.texts(), []string{"yes", "no", "yes", "yes", "yes"})
		same(t, len(f.answered), 6)
	})
}

func TestPressCountsWithoutItsAcknowledgement(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, s := newFake(), &sink{}
		f.next("answerCallbackQuery", hang)
		f.next("answerCallbackQuery", bad("query is too old"))
		f.next("answerCallbackQuery", unknownMethod)
		for i, data := range []string{"a", "b", "c"} {
			f.press(i+1, fromAnn, question, data)
		}
		drain(t, f, s)
		same(t, s.texts(), []string{"a", "b", "c"})
	})
}

func TestPressOnAMessageThatIsGone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, s := newFake(), &sink{}
		f.press(1, fromAnn, `"message_id":8,"date":0,`+inPrivate, "known chat")
		f.press(2, fromAnn, `"message_id":8,"date":0,"chat":{"id":-7,"type":"supergroup","is_forum":true}`, "unknown topic")
		f.push(3, `"callback_query":{"id":"q3",`+fromAnn+`,"data":"no chat"}`)
		f.press(4, fromAnn, question, "")
		drain(t, f, s)
		same(t, s.texts(), []string{"known chat"})
		same(t, s.messages[0].Quote, nil)
		same(t, len(f.answered), 4)
	})
}

func TestStopButtonOfADraft(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, s := newFake(), &sink{}
		f.push(1, `"stopped_message_generation":{"chat":{"id":1001,"type":"private","first_name":"Ann"},"message_thread_id":3,"draft_id":9}`)
		f.push(2, `"stopped_message_generation":{`+inGroup+`,"draft_id":9}`) // anyone's
		drain(t, f, s)
		same(t, s.messages, []channels.Message{{
			Key: "42:1", Chat: store.Address{Chat: "1001", Thread: "3"}, Sender: "1001", Name: "Ann", At: time.Now(), Addressed: true, Text: "/stop",
		}})
	})
}

func TestButtonsAreLaidOutOrDropped(t *testing.T) {
	yes := store.Button{Label: "Yes", Text: "/approve"}
	for _, c := range []struct {
		buttons []store.Button
		want    string
	}{
		{[]store.Button{yes, {Label: "No", Text: "/deny"}}, "Yes=/approve,No=/deny"},
		{[]store.Button{yes, {Label: "Not before Monday", Text: "2"}}, "Yes=/approve|Not before Monday=2"},
		{[]store.Button{yes, {Label: "Long", Text: strings.Repeat("x", 65)}}, ""},
		{slices.Repeat([]store.Button{yes}, 101), ""},
	} {
		for _, replaces := range []bool{false, true} {
			f, part := newFake(), channels.Part{To: topic, Text: "Run it?", Buttons: c.buttons}
			if replaces {
				part.Replaces = preview(t, f, topic, "", "Run")
			}
			same(t, f.adapter(t).Send(t.Context(), part), nil)
			same(t, f.sent, []sent{{Method: "sendMessage", Chat: "-7", Thread: "3", Text: "Run it?", Buttons: c.want}})
		}
	}
}
