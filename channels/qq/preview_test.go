package qq

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"magpie/channels"
	"magpie/store"
)

// draft streams texts in answer to "q", each from a new process, and returns the last handle.
func (p *platform) draft(handle string, texts ...string) string {
	p.t.Helper()
	for _, text := range texts {
		var err error
		p.restart()
		if handle, err = p.Preview(p.t.Context(), channels.Draft{To: private, ReplyTo: "q", Turn: 1, Handle: handle, Text: text}); err != nil {
			p.t.Fatal(err)
		}
	}
	return handle
}

func (p *platform) wantTexts(want ...string) {
	p.t.Helper()
	var got []string
	for _, m := range p.shown {
		got = append(got, m.Text)
	}
	if !slices.Equal(got, want) {
		p.t.Fatalf("the chat shows %q, want %q", got, want)
	}
}

func answer(handle, text string) channels.Part {
	return channels.Part{To: private, ReplyTo: "q", Serial: 1, Created: time.Now(), Replaces: handle, Text: text}
}

// streaming runs a test in a private chat that has written "q" and takes only replies.
func streaming(t *testing.T, test func(*testing.T, *platform)) {
	t.Helper()
	simulate(t, func(t *testing.T, p *platform) {
		p.noActive = true
		p.hear(private, "q")
		test(t, p)
	})
}

func TestResumedTurnSpendsOneReplyOnTypingAndOneOnItsStream(t *testing.T) {
	streaming(t, func(t *testing.T, p *platform) {
		for range 3 {
			p.restart()
			if err := p.Typing(t.Context(), private, "q"); err != nil {
				t.Fatal(err)
			}
		}
		handle := p.draft("", "One", "One", "One, two")
		_, err := p.Preview(t.Context(), channels.Draft{To: private, ReplyTo: "q", Turn: 2, Text: "Anew"})
		wantFailure(t, err, channels.Refused, "has had its stream")
		p.wantTexts("One, two")
		part := answer(handle, "One, two, three")
		part.Buttons = choices(2)
		p.mustSend(part)
		p.wantTexts("One, two, three")
		if right := p.tickets["q"]; p.marks != 1 || right.left != 2 || slices.Min(right.seqs) <= 30000 || !p.streams["flow0"].done {
			t.Errorf("%d marks, %+v, %+v", p.marks, right, p.streams["flow0"])
		}
	})
}

func TestTypingAndStreamsAreOnlyRepliesInPrivateChats(t *testing.T) {
	streaming(t, func(t *testing.T, p *platform) {
		for to, replyTo := range map[store.Address]string{group: "q", channel: "q", direct: "q", private: ""} {
			_, err := p.Preview(t.Context(), channels.Draft{To: to, ReplyTo: replyTo, Text: "One"})
			wantFailure(t, err, channels.Refused, "private chat")
			if err := p.Typing(t.Context(), to, replyTo); err != nil || len(p.requests) > 0 {
				t.Errorf("%v: %v after %v", to, err, p.requests)
			}
		}
		p.noActive, p.tickets["q"].left = false, 0
		_, err := p.Preview(t.Context(), channels.Draft{To: private, ReplyTo: "q", Text: "One"})
		wantFailure(t, err, channels.Held, "replies")
		wantFailure(t, p.Typing(t.Context(), private, "q"), channels.Held, "replies")
		p.wantTexts()
	})
}

func TestRepeatedFinishShowsOneCopy(t *testing.T) {
	for _, c := range []struct {
		closedCode int
		wait       time.Duration
	}{{40034020, 0}, {40034020, 8 * time.Minute}, {40054005, 8 * time.Minute}, {123, time.Minute}} {
		t.Run(fmt.Sprint(c), func(t *testing.T) {
			streaming(t, func(_ *testing.T, p *platform) {
				p.closedCode = c.closedCode
				part := answer(p.draft("", "One"), "One, two")
				p.mustSend(part)
				time.Sleep(c.wait)
				for range 2 {
					p.restart()
					part.Retry = true
					p.mustSend(part)
					p.wantTexts("One, two")
				}
			})
		})
	}
}

func TestAnswerThatCannotFinishItsStream(t *testing.T) {
	for name, c := range map[string]struct {
		text          string
		plain, retry  bool
		unrecorded    []string // drafts that the handle does not know of
		wait          time.Duration
		faults        []fault
		wantLeftovers []string
	}{
		"another text":           {text: "Uno"},
		"a shorter text":         {text: "On"},
		"plain":                  {text: "One *", plain: true},
		"beside a stale handle":  {text: "One, two", unrecorded: []string{"One a", "One ab", "One abc", "One abcd"}},
		"died early":             {text: "One, two", faults: []fault{refuse(40034020)}},
		"too old to delete":      {text: "Uno", wait: 3 * time.Minute, wantLeftovers: []string{"One\n"}},
		"died of age":            {text: "One, two", wait: 11 * time.Minute, wantLeftovers: []string{"One"}},
		"died during a downtime": {text: "One, two", wait: 11 * time.Minute, retry: true, wantLeftovers: []string{"One"}},
	} {
		t.Run(name, func(t *testing.T) {
			streaming(t, func(_ *testing.T, p *platform) {
				part := answer(p.draft("", "One"), c.text)
				p.draft(part.Replaces, c.unrecorded...)
				time.Sleep(c.wait)
				part.Plain, part.Retry, p.faults["stream_messages"] = c.plain, c.retry, c.faults
				for range 2 {
					p.mustSend(part)
					p.wantTexts(append(c.wantLeftovers, c.text)...)
					part.Retry = true
				}
			})
		})
	}
}

func TestStaleHandleStillFinishes(t *testing.T) {
	streaming(t, func(_ *testing.T, p *platform) {
		handle := p.draft("", "1")
		p.draft(handle, "12", "123", "1234", "12345", "123456")
		p.mustSend(answer(handle, "1234567"))
		p.wantTexts("1234567")
		if p.count("messages") != 0 {
			p.t.Errorf("requests %v", p.requests)
		}
	})
}

func TestAnswerIsNotLostBetweenItsStreamAndItsSend(t *testing.T) {
	streaming(t, func(t *testing.T, p *platform) {
		p.noLinks, p.faults["messages"] = true, []fault{{503, 0}}
		part := answer(p.draft("", "See"), "See https://a.test")
		wantFailure(t, p.Send(t.Context(), part), channels.Transient, "busy")
		part.Retry = true
		wantFailure(t, p.Send(t.Context(), part), channels.BadMarkup, "link")
		part.Plain = true
		p.mustSend(part)
		p.wantTexts(withoutLinks(part.Text))
	})
}

func TestFailingStreamDelaysTheAnswerForAMinute(t *testing.T) {
	streaming(t, func(t *testing.T, p *platform) {
		part := answer(p.draft("", "One"), "One, two")
		p.faults["stream_messages"] = slices.Repeat([]fault{{503, 0}}, 9)
		wantFailure(t, p.Send(t.Context(), part), channels.Transient, "busy")
		time.Sleep(time.Minute)
		p.mustSend(part)
		p.wantTexts("One, two")
	})
}

func TestRejectedAnswerTakesItsStreamAlong(t *testing.T) {
	streaming(t, func(t *testing.T, p *platform) {
		part := answer(p.draft("", "One"), "One, two")
		p.faults["stream_messages"], p.faults["messages"] = []fault{refuse(40034006)}, []fault{refuse(40034006)}
		wantFailure(t, p.Send(t.Context(), part), channels.Rejected, "filter")
		p.wantTexts()
	})
}

func TestStreamInWholeLines(t *testing.T) {
	streaming(t, func(_ *testing.T, p *platform) {
		p.wholeLines = true
		handle := p.draft("", "One")
		p.wantTexts()
		handle = p.draft(handle, "One\nTw", "One\nTwo", "One\nTwo\nTh")
		p.wantTexts("One\nTwo\n")
		p.mustSend(answer(handle, "One\nTwo\nThree"))
		p.wantTexts("One\nTwo\nThree\n")
	})
}

func TestDraftMayOnlyGrow(t *testing.T) {
	streaming(t, func(t *testing.T, p *platform) {
		handle := p.draft("", "One")
		kept, err := p.Preview(t.Context(), channels.Draft{To: private, ReplyTo: "q", Handle: handle, Text: "Uno, dos"})
		wantFailure(t, err, channels.Rejected, "grow")
		p.draft(kept, "One, two")
		p.wantTexts("One, two")
	})
}

func TestRetract(t *testing.T) {
	for wait, want := range map[time.Duration][]string{0: nil, 3 * time.Minute: {"One, two\n"}} {
		streaming(t, func(t *testing.T, p *platform) {
			handle := p.draft("", "One")
			p.draft(handle, "One, two")
			time.Sleep(wait)
			p.faults["stream_messages"], p.faults["flow0"] = []fault{{503, 0}}, []fault{{503, 0}}
			wantFailure(t, p.Retract(t.Context(), private, handle), channels.Transient, "busy")
			for _, handle := range []string{handle, handle, "", "no handle"} {
				if err := p.Retract(t.Context(), private, handle); err != nil {
					t.Error(err)
				}
			}
			if p.wantTexts(want...); !p.streams["flow0"].done {
				t.Error("the stream still runs")
			}
		})
	}
}
