package channels

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/iotest"
	"time"

	"magpie/channels/channeltest"
	"magpie/store"
)

func TestFetch(t *testing.T) {
	type opener = func() (io.ReadCloser, error)
	gives := func(parts ...io.Reader) opener {
		return func() (io.ReadCloser, error) { return io.NopCloser(io.MultiReader(parts...)), nil }
	}
	bytes := func(n int) io.Reader { return strings.NewReader(strings.Repeat("x", n)) }
	fails := func(kind FailureKind, after time.Duration) opener {
		return func() (io.ReadCloser, error) { return nil, &Failure{Kind: kind, After: after, Err: errors.New("no")} }
	}
	for name, c := range map[string]struct {
		stated int64
		opens  []opener
		err    string
		wait   time.Duration
	}{
		"at the limit":    {stated: 100, opens: []opener{gives(bytes(100))}},
		"stated over it":  {stated: 101, err: "the file is too large"},
		"secretly over":   {stated: 1, opens: []opener{gives(bytes(101))}, err: "the file is too large"},
		"broken midway":   {opens: []opener{gives(bytes(60), iotest.ErrReader(io.ErrUnexpectedEOF)), gives(bytes(100))}},
		"throttled":       {opens: []opener{fails(Throttled, 20*time.Second), gives(bytes(100))}, wait: 20 * time.Second},
		"throttled, long": {opens: []opener{fails(Throttled, time.Hour)}, err: "no"},
		"a panic":         {opens: []opener{func() (io.ReadCloser, error) { panic("nil map") }, gives(bytes(100))}},
		"refused":         {opens: []opener{fails(Refused, 0)}, err: "no"},
		"always down":     {opens: []opener{fails(Transient, 0), fails(Transient, 0), fails(Transient, 0)}, err: "no"},
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(t *testing.T, r *rig) {
				opened, began := 0, time.Now()
				r.open = func() (io.ReadCloser, error) { opened++; return c.opens[opened-1]() }
				r.start()
				var saved []byte
				err := r.hub.Fetch(t.Context(), "chat", store.Attachment{Size: c.stated}, func(content io.Reader) (err error) {
					saved, err = io.ReadAll(content)
					return err
				})
				equal(t, "downloads", opened, len(c.opens))
				equal(t, "waited", time.Since(began) >= c.wait, true)
				if c.err == "" {
					r.must(err)
					equal(t, "saved", len(saved), 100)
				} else if err == nil || err.Error() != c.err {
					t.Errorf("got %v, want %q", err, c.err)
				}
			})
		})
	}
}

func TestChannelThatIsOff(t *testing.T) {
	var hub Hub
	equal(t, "fetch", Classify(hub.Fetch(t.Context(), "qq", store.Attachment{}, nil)).Kind, Refused)
	equal(t, "limit", hub.Limits("qq").MaxUpload, MaxFile)
}

// status is a transport that answers with itself, or fails if it is zero.
type status int

func (s status) RoundTrip(*http.Request) (*http.Response, error) {
	if s == 0 {
		return nil, io.ErrUnexpectedEOF
	}
	return &http.Response{StatusCode: int(s), Body: io.NopCloser(strings.NewReader("body"))}, nil
}

func TestDownload(t *testing.T) {
	download := func(s status, link string) (io.ReadCloser, error) {
		return Env{HTTP: &http.Client{Transport: s}}.Download(t.Context(), link)
	}
	for _, c := range []struct {
		status status
		link   string
		want   FailureKind
	}{{0, "", Transient}, {429, "", Transient}, {502, "", Transient}, {404, "", Refused}, {200, "\n", Refused}} {
		_, err := download(c.status, "https://files.test/SECRET"+c.link)
		if err == nil || Classify(err).Kind != c.want || strings.Contains(err.Error(), "SECRET") {
			t.Errorf("%+v: got %v", c, err)
		}
	}
	body, err := download(200, "https://files.test/a")
	equal(t, "error", err, nil)
	defer body.Close()
	equal(t, "content", iotest.TestReader(body, []byte("body")), nil)
}

func TestCallRefusesAnAnswerOverItsLimit(t *testing.T) {
	network := channeltest.Serve(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "12345") }))
	request, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://api.test/secret", nil)
	if got, err := Call(network.Client(), request, 0, 5); err != nil || string(got.Body) != "12345" {
		t.Errorf("at the limit: %q, %v", got.Body, err)
	}
	if _, err := Call(network.Client(), request, 0, 4); err == nil || !strings.Contains(err.Error(), "over 4 bytes") {
		t.Errorf("over the limit: %v", err)
	}
}

func TestDownloadThatHangsEnds(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		r.adapter = hanging{r.platform}
		r.start()
		err := r.hub.Fetch(t.Context(), "chat", store.Attachment{}, nil)
		equal(t, "timed out", errors.Is(err, context.DeadlineExceeded), true)
	})
}

// hanging is a platform whose downloads never begin.
type hanging struct{ *platform }

func (hanging) Open(ctx context.Context, _ store.Attachment) (io.ReadCloser, error) {
	<-ctx.Done()
	return nil, ctx.Err()
}

func TestTwentyFailedDialsThenOneAnswer(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		var dials []time.Time
		r.receive = func(ctx context.Context, sink Sink) error {
			if dials = append(dials, time.Now()); len(dials) <= 20 {
				return errors.New("no route")
			}
			sink.Connected()
			if err := sink.Accept(ctx, []Message{message(ann, "1", "hi")}); err != nil || len(dials) > 21 {
				return err
			}
			time.Sleep(time.Minute)
			return io.EOF // before the acknowledgement, so the message comes again
		}
		r.start()
		pass(5 * time.Minute)
		health := r.hub.Health()[0]
		equal(t, "state meanwhile", []string{health.State, health.Cause}, []string{Down, "no route"})
		pass(time.Hour)
		equal(t, "state", r.hub.Health()[0].State, Up)
		r.stop()
		equal(t, "answers", r.texts(ann), []string{"re hi"})
		equal(t, "dials", len(dials), 22)
		for i := range 20 {
			most := min(time.Second/2<<i, time.Minute)
			if wait := dials[i+1].Sub(dials[i]); wait < most*3/4 || wait > most {
				t.Errorf("wait %d was %v, want a little under %v", i+1, wait, most)
			}
		}
		if wait := dials[21].Sub(dials[20]) - time.Minute; wait > time.Second/2 {
			t.Errorf("after a steady connection the wait was %v", wait)
		}
		equal(t, "times shown as down", r.log.count("channel is down"), 2)
	})
}

func TestDialsInADay(t *testing.T) {
	for name, c := range map[string]struct {
		receive           func(Sink, int64) error
		least, most, logs int64
	}{
		"words that change": {func(_ Sink, n int64) error { return fmt.Errorf("read from port %d: reset", n) }, 1440, 1930, 24},
		"a bad token":       {func(Sink, int64) error { return Fail(Unauthorized, "bad token") }, 96, 97, 25},
		"told to wait":      {func(Sink, int64) error { return &Failure{After: 5 * time.Hour, Err: io.EOF} }, 5, 5, 5},
		"a panic":           {func(Sink, int64) error { panic("nil map") }, 1440, 1930, 24},
		"dropped at once":   {func(sink Sink, _ int64) error { sink.Connected(); return io.EOF }, 1440, 1930, 1930},
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(t *testing.T, r *rig) {
				var dials atomic.Int64
				r.receive = func(_ context.Context, sink Sink) error { return c.receive(sink, dials.Add(1)) }
				r.start()
				pass(day)
				if n := dials.Load(); n < c.least || n > c.most {
					t.Errorf("%d dials, want %d to %d", n, c.least, c.most)
				}
				if n := int64(r.log.count("channel is down")); n == 0 || n > c.logs {
					t.Errorf("%d log lines, want 1 to %d", n, c.logs)
				}
			})
		})
	}
}

func TestBadTokenPausesOneChannel(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		refusal := Fail(Unauthorized, "bad token")
		r.receive = func(context.Context, Sink) error { return refusal }
		r.send = func(context.Context, Part) error { return refusal }
		r.other = &platform{receive: func(ctx context.Context, sink Sink) error {
			return sink.Accept(ctx, []Message{message(ann, "1", "hi")})
		}}
		r.start()
		r.say(ann, "waits")
		pass(90 * time.Minute)
		equal(t, "on the other channel", r.other.texts(store.PrivateChat("other:ann")), []string{"re hi"})
		equal(t, "attempts", len(r.tried(ann)), 91)
		equal(t, "log lines", r.log.count("sending is paused"), 2)

		r.stop()
		pass(2 * day)
		r.start()
		r.stop()
		r.send = nil
		r.start()
		equal(t, "with a new token", r.texts(ann), []string{"waits"})
	})
}

func TestPlatformDownForOverADayLosesNoMessage(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		const outage = retryFor + 6*time.Hour
		back := time.Now().Add(outage)
		r.send = until(outage, busyForAnHour)
		r.receive = func(_ context.Context, sink Sink) error {
			if time.Now().Before(back) {
				return errors.New("no route")
			}
			sink.Connected()
			return nil
		}
		r.start()
		r.say(ann, "a", "b")
		pass(outage + 2*time.Hour)
		equal(t, "arrived", r.texts(ann), []string{"a", "b"})
		equal(t, "recorded", len(r.dead(ann)), 0)
		if n := r.log.count("no route"); n < 29 || n > 30 {
			t.Errorf("the cause is logged %d times, want hourly", n)
		}
	})
}

// To the daemon, days in which it did not run are the same as a clock that jumps ahead.
func TestClockJumpingAheadDoesNotUseUpAMessagesDay(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		r.send = until(3*day+10*time.Minute, errors.New("bad gateway"))
		r.start()
		r.say(ann, "a")
		r.stop()
		pass(3 * day)
		r.start()
		pass(15 * time.Minute)
		equal(t, "arrived", r.texts(ann), []string{"a"})
	})
}

// A listener is not down by itself: Receive goes on while it waits for the other side to dial.
func TestMessagesWaitForABridgeThatHasNotDialled(t *testing.T) {
	for state, receive := range map[string]func(context.Context, Sink) error{
		Connecting: func(context.Context, Sink) error { return nil },
		Down: func(_ context.Context, sink Sink) error {
			sink.Connected()
			sink.Disconnected(errors.New("the bridge has left"))
			return nil
		},
	} {
		scenario(t, func(t *testing.T, r *rig) {
			r.send, r.receive = until(retryFor+3*time.Hour, busyForAnHour), receive
			r.start()
			r.say(ann, "a")
			equal(t, "state", r.hub.Health()[0].State, state)
			pass(retryFor + 4*time.Hour)
			equal(t, "arrived", r.texts(ann), []string{"a"})
		})
	}
}

func replyAndText(c call) string { return c.ReplyTo + ":" + c.Text }

func TestSendFindsThatAGroupHasMoved(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		r.send = failing(group("old"), &Failure{Kind: Moved, MovedTo: "new", Err: io.EOF})
		r.start()
		r.hear(message(group("old"), "1", "a"), message(group("old"), "2", "b"))
		pass(time.Second)
		r.hear(message(group("new"), "1", "c"))
		equal(t, "sent", each(r.arrived(group("new")), replyAndText), []string{":re a", ":re b", "1:re c"})
		equal(t, "attempts at the old id", len(r.tried(group("old"))), 1)
	})
}

func TestGroupMovesTwice(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		var routed []Message
		r.route = func(m Message) (store.Effects, error) { routed = append(routed, m); return store.Effects{}, nil }
		r.start()
		r.hear(message(group("a"), "1", ""))
		r.must(r.sink().Moved(t.Context(), "a", "b"))
		r.hear(message(group("b"), "2", ""))
		r.must(r.sink().Moved(t.Context(), "b", "c"))
		r.must(r.sink().Moved(t.Context(), "a", "b")) // delivered again, late
		r.start()
		r.hear(message(group("c"), "3", ""))

		for _, m := range routed {
			equal(t, "the history's address", m.Chat, group("a"))
			r.post(store.Outgoing{To: m.Chat, ReplyTo: m.ID, Text: "x"})
		}
		equal(t, "sent", each(r.arrived(group("c")), replyAndText), []string{":x", ":x", "3:x"})

		for own, want := range map[store.Address]store.Address{
			{Channel: "chat", Chat: "a", Group: true, Thread: "9"}: {Channel: "chat", Chat: "c", Group: true, Thread: "9"},
			{Channel: "other", Chat: "a", Group: true}:             {Channel: "other", Chat: "a", Group: true},
			{Channel: "chat", Chat: "a"}:                           {Channel: "chat", Chat: "a"},
		} {
			got, err := r.hub.PlatformAddress(t.Context(), own)
			r.must(err)
			equal(t, "today's address", got, want)
		}
	})
}

func TestHeldMessageFollowsItsGroup(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		r.send = failing(group("old"), Fail(Held, "muted"))
		r.start()
		r.say(group("old"), "reminder")
		r.must(r.sink().Moved(t.Context(), "old", "new"))
		r.must(r.sink().Reachable(t.Context(), store.Address{Chat: "new", Group: true}))
		pass(0)
		equal(t, "sent", r.texts(group("new")), []string{"reminder"})
	})
}

func TestMessageForAPlaceThatIsGoneReachesTheNearest(t *testing.T) {
	team, hidden := group("team"), group("private thread")
	topic, annsTopic := team, ann
	topic.Thread, annsTopic.Thread = "3", "4"
	for name, c := range map[string]struct {
		gone []store.Address // the messages are for the first
		want store.Address
	}{
		"a topic":            {[]store.Address{topic}, team},
		"a topic in private": {[]store.Address{annsTopic}, ann},
		"a forum's post":     {[]store.Address{topic, team}, ann},
		"a private thread":   {[]store.Address{hidden}, ann},
		"nowhere left":       {[]store.Address{hidden, ann}, owner},
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(t *testing.T, r *rig) {
				r.send = func(_ context.Context, part Part) error {
					if slices.Contains(c.gone, part.To) {
						return &Failure{Kind: Refused, Gone: true, Err: io.EOF}
					}
					return nil
				}
				r.start()
				origin := store.Origin{Account: "chat:ann", Address: c.gone[0]}
				reminder, file := origin.Reply("reminder"), origin.Reply("")
				origin.Message, file.File = "7", r.file("content")
				question := origin.Reply("approve?")
				question.Buttons = []store.Button{{Text: "/approve a1"}}
				r.post(reminder, file, question)
				pass(time.Minute)
				arrived := slices.DeleteFunc(r.all(), func(c call) bool { return c.err != nil })
				equal(t, "the messages elsewhere", len(arrived), len(r.arrived(c.want)))
				if c.want == owner {
					equal(t, "the parts given up", len(r.dead(c.gone[0])), 3)
					return
				}
				equal(t, "what arrived", each(arrived, func(c call) string { return c.Text + c.content + c.ReplyTo }), []string{"reminder", "content", "approve?"})
				redirects, err := Redirects.List(t.Context(), r.store, store.ID(c.want.Key()))
				r.must(err)
				equal(t, "the redirects", redirects, []Redirect{{c.gone[0], question.Buttons}})
			})
		})
	}
}
