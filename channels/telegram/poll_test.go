package telegram

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"magpie/channels"
	"magpie/store"
)

func says(text string) string {
	return fmt.Sprintf(`"message":{"message_id":5,%s,%s,"text":%q}`, inPrivate, fromAnn, text)
}

func TestPollConfirmsEachBatchAfterOneAccept(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, s := newFake(), &sink{}
		var want []string
		for id := 1; id <= 130; id++ {
			want = append(want, fmt.Sprint(id))
			f.push(id, says(fmt.Sprint(id)))
		}
		drain(t, f, s)
		same(t, s.texts(), want)
		same(t, s.events, []string{"accept 100", "connected", "accept 30"})
		same(t, f.calls, []string{"getMe", "getUpdates", "getUpdates 101", "getUpdates 131"})
	})
}

func TestPollLeavesWhatWasNotStored(t *testing.T) {
	for _, update := range []string{says("hello"), `"message":{` + inGroup + `,"migrate_to_chat_id":-1009}`} {
		synctest.Test(t, func(t *testing.T) {
			f, s := newFake(), &sink{broken: errors.New("disk full")}
			f.push(1, update)
			same(t, f.adapter(t).Receive(t.Context(), s), s.broken)
			same(t, len(f.queue), 1)
			s.broken = nil
			drain(t, f, s)
			same(t, len(f.queue), 0)
		})
	}
}

func TestRedeliveryKeepsItsKey(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, s := newFake(), &sink{}
		f.push(1, says("once"))
		f.next("getUpdates", succeed([]any{f.queue[0].raw}))
		f.next("getUpdates", page(502)) // the confirmation is lost
		failed(t, f.adapter(t).Receive(t.Context(), s), channels.Transient, "502")
		drain(t, f, s)
		same(t, s.events, []string{"accept 1", "connected", "accept 1", "connected"})
		same(t, s.texts(), []string{"once"})
	})
}

func TestSwappedTokenStartsAtTheNewBotsIDs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, s := newFake(), &sink{}
		f.push(12, says("old 12"))
		f.push(900000, says("old 900000"))
		drain(t, f, s)
		f.botID++
		f.push(12, says("new 12"))
		drain(t, f, s)
		same(t, s.texts(), []string{"old 12", "old 900000", "new 12"})
	})
}

func TestIDsMayRestartAfterASilence(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, s := newFake(), &sink{}
		f.push(900000, says("before"))
		stop := receive(t, f.adapter(t), s)
		time.Sleep(time.Hour)
		f.push(12, says("after"))
		time.Sleep(time.Minute)
		failed(t, stop(), channels.Transient, "canceled")
		same(t, s.texts(), []string{"before", "after"})
	})
}

func TestConnectedComesBeforeALongPollEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, s := newFake(), &sink{}
		drain(t, f, s)
		same(t, s.events, []string{"connected"})
		same(t, strings.Count(f.log.String(), "privacy mode"), 1)
	})
}

func TestUndecodableUpdateIsPassedOver(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, s := newFake(), &sink{}
		f.push(1, `"message":{"text":["odd"]}`)
		f.push(2, says("fine"))
		f.push(3, `"some_new_kind":{}`)
		f.push(4, `"my_chat_member":{"new_chat_member":{}}`)
		drain(t, f, s)
		same(t, s.texts(), []string{"fine"})
		same(t, len(f.queue), 0)
		same(t, strings.Count(f.log.String(), "cannot be decoded"), 2)
	})
}

func TestServerThatNeverWaitsIsNotHammered(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFake()
		for range 100 {
			f.next("getUpdates", succeed([]int{}))
		}
		ctx, cancel := context.WithTimeout(t.Context(), 9500*time.Millisecond)
		defer cancel()
		same(t, f.adapter(t).Receive(ctx, &sink{}), context.DeadlineExceeded)
		same(t, len(f.calls), 12)
	})
}

func TestReceiveFailures(t *testing.T) {
	for _, c := range []struct {
		method string
		answer http.HandlerFunc
		kind   channels.FailureKind
		after  time.Duration
		phrase string
	}{
		{"getMe", refuse(401, "Unauthorized", nil), channels.Unauthorized, 0, "@BotFather"},
		{"getMe", page(404), channels.Unauthorized, 0, "api_url"},
		{"getMe", hang, channels.Transient, 0, "deadline"},
		{"getUpdates", refuse(401, "Unauthorized", nil), channels.Unauthorized, 0, "@BotFather"},
		{"getUpdates", refuse(409, "Conflict: terminated by other getUpdates request", nil), channels.Transient, conflictPause, "another program"},
		{"getUpdates", refuse(429, "Too Many Requests", object{"retry_after": 9}), channels.Transient, 9 * time.Second, "429"},
		{"getUpdates", succeed("no list"), channels.Transient, 0, "api_url"},
		{"getUpdates", succeed([]object{{}}), channels.Transient, 0, "api_url"},
		{"getUpdates", hang, channels.Transient, 0, "deadline"},
	} {
		synctest.Test(t, func(t *testing.T) {
			f, s := newFake(), &sink{}
			f.next(c.method, c.answer)
			same(t, failed(t, f.adapter(t).Receive(t.Context(), s), c.kind, c.phrase).After, c.after)
			same(t, s.events, nil)
		})
	}
}

func TestWebhookIsRemovedAndItsQueueKept(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, s := newFake(), &sink{}
		f.webhook = url.Values{}
		f.push(1, says("waiting"))
		failed(t, f.adapter(t).Receive(t.Context(), s), channels.Transient, "had a webhook")
		drain(t, f, s)
		same(t, s.texts(), []string{"waiting"})
	})
}

func TestMalformedTokenFailsWithoutACall(t *testing.T) {
	for _, token := range []string{"", secret, "bot42:" + secret, "42:", "42:" + secret + "\nx", "42:" + secret + "/../%zz"} {
		f := newFake()
		a := f.adapterWith(t, token)
		failed(t, a.Receive(t.Context(), &sink{}), channels.Unauthorized, "@BotFather")
		failed(t, a.Send(t.Context(), channels.Part{}), channels.Unauthorized, "@BotFather")
		_, err := a.Open(t.Context(), store.Attachment{})
		failed(t, err, channels.Unauthorized, "@BotFather")
		failed(t, a.Typing(t.Context(), ann, ""), channels.Unauthorized, "@BotFather")
		_, err = a.Preview(t.Context(), channels.Draft{To: ann})
		failed(t, err, channels.Unauthorized, "@BotFather")
		failed(t, a.Retract(t.Context(), ann, "1001/1"), channels.Unauthorized, "@BotFather")
		same(t, f.calls, nil)
	}
}

func TestNewRefusesABadServer(t *testing.T) {
	_, err := New(Config{Token: "1:a", APIURL: "http://me:" + secret + "%zz@telegram.test"}, channels.Env{})
	failed(t, err, channels.Transient, "api_url")
}

func TestMigrationIsReportedBeforeTheMessages(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, s := newFake(), &sink{}
		f.push(1, `"message":{"chat":{"id":-7,"type":"group"},`+fromAnn+`,"migrate_to_chat_id":-1001234567890}`)
		f.push(2, `"message":{`+inGroup+`,"from":{"id":1087968824,"is_bot":true},"migrate_from_chat_id":-7}`)
		f.push(3, `"message":{`+inGroup+`,`+fromAnn+`,"text":"hello"}`)
		drain(t, f, s)
		same(t, s.events, []string{"moved -7 -1001234567890", "moved -7 -1001234567890", "accept 1", "connected"})
	})
}

func TestMembershipMakesAChatReachable(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, s := newFake(), &sink{}
		for i, c := range []struct{ chat, status string }{
			{"private", `"member"`},
			{"supergroup", `"administrator"`},
			{"group", `"restricted","is_member":true,"can_send_messages":true`},
			{"group", `"restricted","is_member":true`},
			{"private", `"kicked"`},
			{"group", `"left"`},
			{"channel", `"administrator"`},
		} {
			f.push(i+1, fmt.Sprintf(`"my_chat_member":{"chat":{"id":%d,"type":%q},"new_chat_member":{"status":%s}}`, i+1, c.chat, c.status))
		}
		drain(t, f, s)
		same(t, s.events, []string{"reachable 1 false", "reachable 2 true", "reachable 3 true", "connected"})
	})
}
