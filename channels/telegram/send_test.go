package telegram

import (
	"bytes"
	"image"
	"image/jpeg"
	"image/png"
	"net/http"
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
