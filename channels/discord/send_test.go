package discord

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/bwmarrin/discordgo"

	"magpie/channels"
	"magpie/store"
)

const (
	postMessage = "POST /channels/10/messages"
	getHistory  = "GET /channels/10/messages"
)

func text(key, text string) channels.Part {
	return channels.Part{To: store.Address{Chat: "10", Group: true}, Text: text, Key: key, Created: time.Now()}
}

func withFile(part channels.Part, name string) channels.Part {
	part.File = &channels.File{Name: name, Size: 4, Content: strings.NewReader("data")}
	return part
}

func (f *fake) send(part channels.Part) error { return f.adapter.Send(f.Context(), part) }

func (f *fake) mustSend(part channels.Part) {
	f.Helper()
	if err := f.send(part); err != nil {
		f.Fatal(err)
	}
}

func TestAddressesAndReferences(t *testing.T) {
	reference := object{"message_id": "100", "fail_if_not_exists": false}
	for _, c := range []struct {
		to        store.Address
		first     bool
		channel   string
		reference object
		dmsOpened int
	}{
		{store.Address{Chat: "10", Group: true}, true, "10", reference, 0},
		{store.Address{Chat: "10", Group: true}, false, "10", nil, 0},
		{store.Address{Chat: "10", Thread: "11", Group: true}, true, "11", reference, 0},
		{store.Address{Chat: "1", Route: "555"}, true, "555", nil, 0},
		{store.Address{Chat: "1"}, true, "9001", nil, 1},
	} {
		run(t, func(f *fake) {
			for _, key := range []string{"a", "b"} {
				f.mustSend(channels.Part{To: c.to, First: c.first, ReplyTo: "100", Text: "@everyone", Key: key})
			}
			if p := f.posts[1]; p.Channel != c.channel || !reflect.DeepEqual(p.Reference, c.reference) || f.count("POST /users/@me/channels") != c.dmsOpened {
				f.Errorf("to %+v: posted %+v with %q", c.to, p, f.calls)
			}
		})
	}
}

func TestNameInPlaceOfAnIDIsExplained(t *testing.T) {
	run(t, func(f *fake) {
		f.wantKind(f.send(channels.Part{To: store.Address{Chat: "ann"}, Text: "x"}), channels.Refused, "/whoami")
	})
}

func TestAnswerToADeletedQuestionArrivesWithoutTheQuote(t *testing.T) {
	for _, refusal := range []fault{
		{status: 400, body: `{"code":50035,"message":"Invalid Form Body","errors":{"message_reference":{"_errors":[{"code":"REPLIES_UNKNOWN_MESSAGE"}]}}}`},
		apiError(400, 160002),
		apiError(404, 10008),
	} {
		run(t, func(f *fake) {
			f.badReply = &refusal
			part := withFile(text("k", "the answer"), "a.txt")
			part.First, part.ReplyTo = true, "100"
			f.mustSend(part)
			if len(f.posts) != 1 || f.posts[0].Reference != nil || f.posts[0].Content != "the answer" || f.files["/1"] != "data" {
				f.Errorf("after %s: posted %+v with %q", refusal.body, f.posts, f.files)
			}
		})
	}
}

func TestFileNameStaysOutOfHeaders(t *testing.T) {
	run(t, func(f *fake) {
		f.mustSend(withFile(text("k", ""), "a\r\n\r\nb.txt"))
		if name := f.posts[0].Attachments[0].Filename; name != "a____b.txt" || f.files["/0"] != "data" {
			f.Errorf("sent %q with %q", name, f.files)
		}
	})
}

func TestErrors(t *testing.T) {
	limited := `{"message":"You are being rate limited.","retry_after":1.5,"global":%v}`
	for _, c := range []struct {
		fault  fault
		kind   channels.FailureKind
		advice string
		after  time.Duration
	}{
		{fault{status: 429, body: fmt.Sprintf(limited, false)}, channels.Transient, "this chat", 1500 * time.Millisecond},
		{fault{status: 429, body: fmt.Sprintf(limited, true)}, channels.Throttled, "all", 1500 * time.Millisecond},
		{fault{status: 429, body: fmt.Sprintf(limited, false), header: http.Header{"X-Ratelimit-Global": {"true"}}}, channels.Throttled, "all", 1500 * time.Millisecond},
		{fault{status: 429, body: "<html>", header: http.Header{"Retry-After": {"600"}}}, channels.Throttled, "all", 10 * time.Minute},
		{fault{status: 502, body: "<html>"}, channels.Transient, "502", 0},
		{apiError(500, 0), channels.Transient, "500", 0},
		{fault{status: 403, body: "<html>"}, channels.Transient, "proxy", 0},
		{fault{status: 200, body: "<html>"}, channels.Transient, "api_url", 0},
		{fault{status: 200, body: strings.Repeat(" ", maxResponse+1)}, channels.Transient, "too large", 0},
		{apiError(403, 40333), channels.Transient, "proxy", 0},
		{apiError(401, 0), channels.Unauthorized, "Developer Portal", 0},
		{apiError(403, 50001), channels.Refused, "View Channel", 0},
		{apiError(403, 50013), channels.Refused, "Send Messages", 0},
		{apiError(403, 160005), channels.Refused, "unlock", 0},
		{apiError(400, 50083), channels.Refused, "unlock", 0},
		{apiError(404, 10003), channels.Refused, "no longer exists", 0},
		{apiError(403, 50007), channels.Refused, "allow DMs", 0},
		{apiError(403, 50278), channels.Refused, "share a server", 0},
		{apiError(403, 0), channels.Refused, "403", 0},
		{apiError(400, 50035), channels.Rejected, "50035", 0},
		{fault{status: 413, body: "<html>"}, channels.TooLarge, "too large", 0},
		{apiError(400, 40005), channels.TooLarge, "too large", 0},
		{apiError(400, 50045), channels.TooLarge, "too large", 0},
		{apiError(400, 200000), channels.Rejected, "moderation", 0},
		{apiError(403, 240000), channels.Rejected, "moderation", 0},
	} {
		t.Run(fmt.Sprintf("%d %.20s", c.fault.status, c.fault.body), func(t *testing.T) {
			run(t, func(f *fake) {
				f.faults[postMessage] = c.fault
				start := time.Now()
				err := f.send(text("k", "x"))
				f.wantKind(err, c.kind, c.advice)
				if after := channels.Classify(err).After; after != c.after || len(f.calls) != 1 || time.Since(start) != 0 {
					f.Errorf("After is %v, having made %q in %v", after, f.calls, time.Since(start))
				}
			})
		})
	}
	run(t, func(f *fake) {
		f.wantKind(f.send(text("k", strings.Repeat("x", 2001))), channels.TooLong, "too long")
		f.faults[postMessage] = apiError(403, 50013)
		f.wantKind(f.send(withFile(text("k", ""), "a.txt")), channels.Rejected, "Attach Files")
	})
}

func TestAnnouncedLimitHoldsOnlyItsRoute(t *testing.T) {
	run(t, func(f *fake) {
		exhaust := func(seconds string) {
			f.faults[postMessage] = fault{status: 200, body: "{}", header: http.Header{"X-Ratelimit-Remaining": {"0"}, "X-Ratelimit-Reset-After": {seconds}}}
			f.mustSend(text("a", "x"))
		}
		start := time.Now()
		exhaust("2.5")
		f.mustSend(channels.Part{To: store.Address{Chat: "1"}, Text: "x", Key: "b"})
		ctx, cancel := context.WithTimeout(f.Context(), time.Second)
		defer cancel()
		if err := f.adapter.Send(ctx, text("c", "x")); !errors.Is(err, context.DeadlineExceeded) || time.Since(start) != time.Second {
			f.Errorf("a cancelled wait gave %v after %v", err, time.Since(start))
		}
		exhaust("60")
		if waited := time.Since(start); waited != 2500*time.Millisecond {
			f.Errorf("waited %v", waited)
		}
		if err := f.send(text("d", "x")); err == nil || channels.Classify(err).After != time.Minute {
			f.Errorf("a long wait gave %v", err)
		}
	})
}

func TestRetryShowsAPartOnce(t *testing.T) {
	for _, wait := range []time.Duration{time.Second, time.Hour} {
		for _, arrived := range []bool{true, false} {
			for _, file := range []string{"", "报告.pdf"} {
				run(t, func(f *fake) {
					f.mustSend(text("yesterday's", "tea\n"))
					time.Sleep(24 * time.Hour)
					part := text("k", "tea\n")
					if file != "" {
						part = withFile(part, file)
					}
					for range 150 { // more than a page of people saying the same
						f.record(fromAnn(f, `"content":"tea","components":[{"type":99}]`))
					}
					f.faults[postMessage] = fault{status: 502, after: arrived}
					f.wantKind(f.send(part), channels.Transient, "502")
					time.Sleep(wait)
					part.Retry = true
					f.mustSend(part)
					if looked := f.count(getHistory) > 0; len(f.posts) != 2 || looked != (wait == time.Hour) {
						f.Errorf("wait %v, arrived %v, file %q: %d posts after %q", wait, arrived, file, len(f.posts), f.calls)
					}
				})
			}
		}
	}
}

func TestRetryIsNotTakenForAnEqualEarlierPart(t *testing.T) {
	send := func(f *fake) { f.mustSend(text("1", "tea")) }
	for name, before := range map[string]func(*fake){
		"a part":                  send,
		"a part before a restart": func(f *fake) { send(f); f.restart(token) },
		"a part that was forgotten": func(f *fake) {
			send(f)
			time.Sleep(cacheTTL)
		},
		"a preview":          func(f *fake) { f.mustPreview("", "tea") },
		"a finished preview": func(f *fake) { f.mustSend(replacing(f.mustPreview("", "t"), "tea")) },
		"a part that overtook a preview": func(f *fake) {
			handle := f.mustPreview("", "c")
			send(f)
			f.mustSend(replacing(handle, "coffee"))
		},
	} {
		run(t, func(f *fake) {
			time.Sleep(time.Minute)
			second := text("2", "tea")
			before(f)
			posts := len(f.posts)
			time.Sleep(time.Hour)
			second.Retry = true
			f.mustSend(second)
			if len(f.posts) != posts+1 {
				f.Errorf("the part was taken for %s", name)
			}
		})
	}
}

func TestButtons(t *testing.T) {
	many := []store.Button{{Label: strings.Repeat("😀", 81), Text: "0"}}
	for i := range 30 {
		many = append(many, store.Button{Label: strings.Repeat("x", 80+i%2), Text: fmt.Sprint(i)})
	}
	for _, c := range []struct {
		buttons []store.Button
		shown   int
	}{{many[:1], 1}, {many[:7], 6}, {many, 25}, {[]store.Button{{Text: "no label"}}, 0}} {
		for _, previewed := range []bool{false, true} {
			run(t, func(f *fake) {
				part := text("k", "Which?")
				if part.Buttons = c.buttons; previewed {
					part.Replaces = f.mustPreview("", "Wh")
				}
				f.mustSend(part)
				f.wantShown("Which?")
				data, _ := json.Marshal(f.history[0]["components"])
				if shown := strings.Count(string(data), "custom_id"); shown != c.shown || len(f.posts) != 1 {
					f.Errorf("%d buttons in %d posts, want %d", shown, len(f.posts), c.shown)
				}
			})
		}
	}
}

func TestRetryWaitsForAFailingHistoryButNotAClosedOne(t *testing.T) {
	run(t, func(f *fake) {
		part := text("k", "tea")
		part.Retry = true
		time.Sleep(time.Hour)
		f.faults[getHistory] = apiError(500, 0)
		f.wantKind(f.send(part), channels.Transient, "500")
		f.faults[getHistory] = apiError(403, 50001)
		f.mustSend(part)
		if f.count(postMessage) != 1 {
			f.Errorf("made %q", f.calls)
		}
	})
}

func TestDeletedOrLockedThreadIsGone(t *testing.T) {
	for code, want := range map[int]bool{10003: true, 50083: true, 160005: true, 50008: true, 50001: false, 50013: false} {
		run(t, func(f *fake) {
			f.faults["POST /channels/11/messages"] = apiError(400, code)
			err := f.adapter.Send(f.Context(), channels.Part{To: store.Address{Chat: "10", Thread: "11", Group: true}, Text: "hi"})
			f.wantKind(err, channels.Refused, "")
			if channels.Classify(err).Gone != want {
				f.Errorf("code %d: gone is %v", code, !want)
			}
		})
	}
}

func (f *fake) preview(handle, text string) (string, error) {
	return f.adapter.Preview(f.Context(), channels.Draft{To: store.Address{Chat: "10", Group: true}, ReplyTo: "100", Turn: 1, Handle: handle, Text: text})
}

func (f *fake) mustPreview(handle, text string) string {
	f.Helper()
	handle, err := f.preview(handle, text)
	if err != nil {
		f.Fatal(err)
	}
	return handle
}

func replacing(handle, answer string) channels.Part {
	part := text("k", answer)
	part.Replaces = handle
	return part
}

// wantShown checks the history, in which a preview ends in "~".
func (f *fake) wantShown(want ...string) {
	f.Helper()
	var got []string
	for _, m := range f.history {
		shown := m["content"].(string)
		if discordgo.MessageFlags(*m["flags"].(*int)) == previewFlag {
			shown += "~"
		}
		got = append(got, shown)
	}
	if !slices.Equal(got, want) {
		f.Errorf("the chat shows %q, want %q", got, want)
	}
}

func TestTyping(t *testing.T) {
	run(t, func(f *fake) {
		for channel, to := range map[string]store.Address{"11": {Chat: "10", Thread: "11", Group: true}, "9001": {Chat: "1"}} {
			if err := f.adapter.Typing(f.Context(), to, ""); err != nil || f.count("POST /channels/"+channel+"/typing") != 1 {
				f.Errorf("got %v after %q", err, f.calls)
			}
		}
	})
}

func TestPreviewEndsAsTheAnswer(t *testing.T) {
	run(t, func(f *fake) {
		handle := f.mustPreview(f.mustPreview("", "@every"), "@everyone")
		f.wantShown("@everyone~")
		f.mustSend(replacing(handle, "@everyone lunch"))
		handle = f.mustPreview("", "And")
		f.restart(token)
		f.mustPreview(handle, "And then")
		f.wantShown("@everyone lunch", "And then~")
		if f.posts[0].Reference["message_id"] != "100" {
			f.Errorf("the question is not quoted: %+v", f.posts[0])
		}
	})
}

func TestPreviewIsStartedOnceAndAgainIfDeleted(t *testing.T) {
	run(t, func(f *fake) {
		f.faults[postMessage] = fault{status: 502, after: true}
		handle, err := f.preview("", "a")
		f.wantKind(err, channels.Transient, "502")
		handle = f.mustPreview(f.mustPreview(handle, "ab"), "abc")
		f.wantShown("abc~")
		f.faults["PATCH /channels/10/messages/"+handle] = apiError(429, 0)
		if kept, err := f.preview(handle, "abcd"); err == nil || kept != handle {
			f.Errorf("a limited edit gave %q, %v", kept, err)
		}
		f.history = nil
		handle = f.mustPreview(handle, "abcde")
		f.wantShown("abcde~")
		for range 2 {
			if err := f.adapter.Retract(f.Context(), store.Address{Chat: "10", Group: true}, handle); err != nil {
				f.Error(err)
			}
		}
		f.wantShown()
	})
}

func TestAnswerArrivesOnceWhateverBecomesOfItsPreview(t *testing.T) {
	archived := apiError(400, 50083)
	for name, c := range map[string]struct {
		faults  map[string]fault
		deleted bool
		file    bool
		retry   bool
		want    []string
	}{
		"deleted":           {deleted: true, want: []string{"tea"}},
		"a file":            {file: true, want: []string{"tea"}},
		"not editable":      {faults: map[string]fault{"PATCH": archived}, want: []string{"tea"}},
		"not removable":     {faults: map[string]fault{"PATCH": archived, "DELETE": archived}, want: []string{"tea~", "tea"}},
		"edit fails":        {faults: map[string]fault{"PATCH": {status: 502}}, retry: true, want: []string{"tea"}},
		"edit's reply lost": {faults: map[string]fault{"PATCH": {status: 502, after: true}}, retry: true, want: []string{"tea"}},
		"a proxy's page":    {faults: map[string]fault{"PATCH": {status: 200, body: "<html>"}}, retry: true, want: []string{"tea"}},
		"removal fails":     {faults: map[string]fault{"PATCH": archived, "DELETE": {status: 502}}, retry: true, want: []string{"tea"}},
	} {
		t.Run(name, func(t *testing.T) {
			run(t, func(f *fake) {
				time.Sleep(time.Minute)
				part := replacing(f.mustPreview("", "tea"), "tea")
				for method, planned := range c.faults {
					f.faults[method+" /channels/10/messages/"+part.Replaces] = planned
				}
				if c.deleted {
					f.history = nil
				}
				if c.file {
					part = withFile(part, "a.txt")
				}
				time.Sleep(time.Hour)
				part.Retry = true
				if c.retry {
					f.wantKind(f.send(part), channels.Transient, "")
				}
				f.mustSend(part)
				f.wantShown(c.want...)
			})
		})
	}
	run(t, func(f *fake) {
		f.wantKind(f.send(replacing(f.mustPreview("", "x"), strings.Repeat("x", 2001))), channels.TooLong, "too long")
		f.wantShown("x~")
	})
}
