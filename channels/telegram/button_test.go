package telegram

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"magpie/channels"
	"magpie/store"
)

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
