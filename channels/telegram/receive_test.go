package telegram

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync"
	"syscall"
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

func TestUndecodableUpdateIsSkipped(t *testing.T) {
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

const secretHeader = "X-Telegram-Bot-Api-Secret-Token"

// sharedSink is a sink for a test whose requests cross a real socket.
type sharedSink struct {
	sync.Mutex
	sink
	up chan struct{}
}

func (s *sharedSink) Connected() { close(s.up) }

func (s *sharedSink) Accept(ctx context.Context, messages []channels.Message, _ ...channels.Cursor) error {
	s.Lock()
	defer s.Unlock()
	return s.sink.Accept(ctx, messages)
}

// hooked is an adapter that receives by webhook.
type hooked struct {
	address string
	secrets []string
	sink    *sharedSink
	ended   chan error
}

// hook returns once Receive is connected, or with its error.
func hook(ctx context.Context, t *testing.T, f *fake, url string, broken error) (*hooked, error) {
	for {
		free, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
		if err != nil {
			t.Fatal(err)
		}
		h := &hooked{address: free.Addr().String(), sink: &sharedSink{sink: sink{broken: broken}, up: make(chan struct{})}, ended: make(chan error, 1)}
		same(t, free.Close(), nil)
		env := f.env()
		env.Secret = func(secret string) { h.secrets = append(h.secrets, secret) }
		a := newAdapter(t, Config{Token: f.token(), Listen: h.address, WebhookURL: url}, env)
		go func() { h.ended <- a.Receive(ctx, h.sink) }()
		select {
		case <-h.sink.up:
			return h, nil
		case err := <-h.ended:
			if !errors.Is(err, syscall.EADDRINUSE) { // or the port was taken meanwhile
				return nil, err
			}
		}
	}
}

// post delivers an update as Telegram does, and returns the status.
func (h *hooked) post(t *testing.T, f *fake, update string) int {
	request, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, "http://"+h.address+"/tg", strings.NewReader(update))
	request.Header.Set(secretHeader, f.webhook.Get("secret_token"))
	response, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(request)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	return response.StatusCode
}

func TestWebhookAnswersAfterTheCommit(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	f, full, update := newFake(), errors.New("disk full"), `{"update_id":1,`+says("hello")+`}`
	h, err := hook(ctx, t, f, "https://bot.test/tg", full)
	same(t, err, nil)
	same(t, h.post(t, f, update), http.StatusServiceUnavailable)
	same(t, <-h.ended, full)
	before := h.secrets

	h, err = hook(ctx, t, f, "https://bot.test/tg", nil)
	same(t, err, nil)
	for _, update := range []string{update, update, `{"update_id":2,"message":{"text":["odd"]}}`} {
		same(t, h.post(t, f, update), http.StatusOK)
		h.sink.Lock()
		same(t, h.sink.texts(), []string{"hello"})
		h.sink.Unlock()
	}
	cancel()
	same(t, <-h.ended, context.Canceled)

	same(t, f.calls, []string{"getMe", "setWebhook", "getMe", "setWebhook"})
	same(t, h.secrets, before)
	allowed, _ := json.Marshal(allowedUpdates)
	same(t, map[string][]string(f.webhook), map[string][]string{
		"url": {"https://bot.test/tg"}, "secret_token": h.secrets, "max_connections": {"1"}, "allowed_updates": {string(allowed)},
	})
}

func TestRefusedWebhookNamesTheKey(t *testing.T) {
	_, err := hook(t.Context(), t, newFake(), "http://bot.test", nil)
	failed(t, err, channels.Rejected, "webhook_url")
}

func TestWebhookRefusesWhatIsNotTelegramsUpdate(t *testing.T) {
	h, update := &webhook{secret: webhookSecret("42:a")}, `{"update_id":1}`
	handler := h.handler(func(update json.RawMessage) error {
		t.Errorf("%s was committed", update)
		return nil
	})
	for _, c := range []struct {
		method, secret, body string
		status               int
	}{
		{"POST", "", update, 401},
		{"POST", h.secret[:32], update, 401},
		{"POST", webhookSecret("42:b"), update, 401},
		{"GET", h.secret, update, 405},
		{"POST", h.secret, "{", 400},
		{"POST", h.secret, "{}", 400},
		{"POST", h.secret, update + strings.Repeat(" ", channels.MaxWebhookBody), 413},
	} {
		w, r := httptest.NewRecorder(), httptest.NewRequestWithContext(t.Context(), c.method, "/", strings.NewReader(c.body))
		r.Header.Set(secretHeader, c.secret)
		handler.ServeHTTP(w, r)
		same(t, w.Code, c.status)
	}
}

func commands(from string) string { return `"message":{` + inGroup + `,` + from + `,"text":"/new"}` }

func (f *fake) count(method string) int { return strings.Count(fmt.Sprint(f.calls), method) }

func TestRolesOfACommand(t *testing.T) {
	for name, c := range map[string]struct {
		update, sender, bot    string
		seesAll, admin, hidden bool
		lookUps                int
	}{
		"member":          {update: commands(fromAnn), sender: "member", bot: "member", hidden: true, lookUps: 2},
		"creator":         {update: commands(fromAnn), sender: "creator", bot: "administrator", admin: true, lookUps: 2},
		"privacy off":     {update: commands(fromAnn), sender: "administrator", bot: "member", seesAll: true, admin: true, lookUps: 1},
		"unknown":         {update: commands(fromAnn), lookUps: 2},
		"anonymous admin": {update: commands(`"sender_chat":{"id":-1001234567890}`), seesAll: true, admin: true},
		"as a channel":    {update: commands(`"sender_chat":{"id":-1009}`), seesAll: true},
		"forwarded":       {update: commands(fromAnn + `,"forward_origin":{"type":"hidden_user"}`), sender: "creator", bot: "member"},
		"talk":            {update: `"message":{` + inGroup + `,` + fromAnn + `,"text":"hi"}`, sender: "creator", bot: "member"},
		"private":         {update: says("/new"), sender: "creator", bot: "member"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				f, s := newFake(), &sink{}
				f.seesAll, f.statuses = c.seesAll, map[string]string{"1001": c.sender, "42": c.bot}
				f.push(1, c.update)
				f.push(2, c.update)
				drain(t, f, s)
				same(t, len(s.messages), 2)
				for _, m := range s.messages {
					same(t, []any{m.Admin, m.Hidden, f.count("getChatMember")}, []any{c.admin, c.hidden, c.lookUps})
				}
			})
		})
	}
}

func TestDemotionHoldsAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, s := newFake(), &sink{}
		stop := receive(t, f.adapter(t), s)
		for i, status := range []string{"administrator", "member"} {
			f.statuses = map[string]string{"1001": status}
			f.push(i+1, commands(fromAnn))
			synctest.Wait()
		}
		_ = stop()
		same(t, []bool{s.messages[0].Admin, s.messages[1].Admin}, []bool{true, false})
	})
}

func TestFailedLookUpsHoldNothingUp(t *testing.T) {
	for _, answer := range []http.HandlerFunc{hang, unknownMethod, page(502), succeed(true), succeed(nil)} {
		synctest.Test(t, func(t *testing.T) {
			f, s := newFake(), &sink{}
			f.statuses = map[string]string{"1001": "creator", "1002": "creator", "42": "member"}
			for range 3 {
				f.next("getChatMember", answer)
			}
			f.push(1, commands(fromAnn))
			f.push(2, commands(fromBob))
			stop := receive(t, f.adapter(t), s)
			time.Sleep(roleTimeout)
			synctest.Wait()
			same(t, len(s.messages), 2)
			_ = stop()
			for _, m := range s.messages {
				same(t, m.Admin || m.Hidden, false)
			}
		})
	}
}
