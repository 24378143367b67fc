package discord

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"magpie/channels"
	"magpie/store"
)

// say puts Ann's message in the history of a channel, which is a DM if it has four digits or more.
func (f *fake) say(channel, text string) object {
	m := fromAnn(f, fmt.Sprintf(`"channel_id":%q,"content":%q`, channel, text))
	if len(channel) >= 4 {
		delete(m, "guild_id")
	}
	return f.record(m)
}

// outage restarts the adapter, too late for a resume.
func (f *fake) outage() {
	time.Sleep(time.Hour)
	f.restart(token)
	conn, _, done := f.connect()
	closeWith(conn, 4009)
	f.wantKind(<-done, channels.Transient, "4009")
}

func (f *fake) wantTexts(messages []channels.Message, want ...string) {
	f.Helper()
	var got []string
	for _, m := range messages {
		got = append(got, m.Text)
	}
	if !slices.Equal(got, want) {
		f.Fatalf("got %q, want %q", got, want)
	}
}

func TestMissedMessagesComeBeforeLiveOnes(t *testing.T) {
	run(t, func(f *fake) {
		_, _ = f.deliver(f.say("9001", "old"), f.say("11", "old"), f.say("10", "old"))
		f.outage()
		f.say("10", "one")
		f.say("11", "in a thread")
		f.record(fromAnn(f, `"content":7`))
		f.mustSend(text("k", "ours"))
		f.say("10", "two")
		f.say("9001", "in private")
		got, _ := f.deliver(fromAnn(f, `"channel_id":"12","content":"live"`))
		f.wantTexts(got, "one", "two", "in a thread", "in private", "live")
		if got[0].Addressed || !slices.Equal(got[0].Within, []string{"7"}) ||
			got[2].Chat != (store.Address{Chat: "10", Thread: "11", Group: true}) ||
			got[3].Chat != (store.Address{Chat: "1", Route: "9001"}) || !got[3].Addressed {
			f.Errorf("got %+v", got)
		}
		f.outage()
		got, _ = f.deliver()
		f.wantTexts(got)
	})
}

func TestPlainMessageCostsOneCommitAndAResumeNoHistory(t *testing.T) {
	run(t, func(f *fake) {
		_, _ = f.deliver(f.say("10", "old"))
		f.restart(token)
		f.commits = 0
		m := f.say("10", "new")
		_, _ = f.deliver(m)
		if f.commits != 1 || f.cursors["place/10"] != fmt.Sprint(m["id"], " 7") || f.count(getHistory) != 0 {
			f.Errorf("%d commits left %q, after %q", f.commits, f.cursors, f.calls)
		}
	})
}

func TestInterruptedBackfillGoesOnAfterAResume(t *testing.T) {
	for name, interrupt := range map[string]func(*fake){
		"history": func(f *fake) { f.faults["GET /channels/11/messages"] = apiError(500, 0) },
		"look-up": func(f *fake) { f.faults["GET /channels/11"] = apiError(429, 0) },
		"store": func(f *fake) {
			f.storeFault = func(messages []channels.Message) error {
				if len(messages) > 0 && messages[0].Text == "second" {
					return errors.New("killed")
				}
				return nil
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			run(t, func(f *fake) {
				_, _ = f.deliver(f.say("11", "old"), f.say("10", "old"))
				f.outage()
				f.say("10", "first")
				f.say("11", "second")
				live := fromAnn(f, fmt.Sprintf(`"id":"%d","channel_id":"11","content":"live"`, f.lastID+1))
				interrupt(f)
				got, _ := f.deliver(live)
				f.wantTexts(got, "first")
				f.storeFault = nil
				f.restart(token)
				logins := f.count("GET /gateway/bot")
				got, _ = f.deliver(live)
				f.wantTexts(got, "second", "live")
				if f.count("GET /gateway/bot") != logins {
					f.Error("the session was not resumed")
				}
			})
		})
	}
}

func TestClosedChannelIsSkipped(t *testing.T) {
	for _, refusal := range []fault{apiError(404, 10003), apiError(403, 50001)} {
		run(t, func(f *fake) {
			_, _ = f.deliver(f.say("11", "old"), f.say("10", "old"))
			f.outage()
			f.say("10", "closed")
			f.say("11", "open")
			f.faults[getHistory] = refusal
			got, _ := f.deliver()
			f.wantTexts(got, "open")
		})
	}
}

func TestBackfillKeepsTheNewest(t *testing.T) {
	for _, missed := range []int{99, 100, 101, 300, 450} {
		run(t, func(f *fake) {
			_, _ = f.deliver(f.say("10", "old"))
			f.say("10", "stale")
			time.Sleep(maxMissedAge)
			f.outage()
			var want []string
			for i := range missed {
				want = append(want, fmt.Sprint(i))
				f.say("10", want[i])
			}
			got, _ := f.deliver()
			f.wantTexts(got, want[max(missed-300, 0):]...)
		})
	}
	run(t, func(f *fake) {
		var old []any
		for i := range maxMissedChannels + 1 {
			old = append(old, f.say(fmt.Sprint(9000+i), "old"))
		}
		_, _ = f.deliver(old...)
		f.outage()
		f.say("9000", "in the quietest")
		f.say("9001", "in the next")
		got, _ := f.deliver()
		f.wantTexts(got, "in the next")
	})
}

func TestPrivateThreadsMissedMessagesKeepTheirServer(t *testing.T) {
	for _, stored := range []string{"", "10", "1010"} { // what follows the server's id in the cursor
		run(t, func(f *fake) {
			old := f.say("19", "old")
			_, _ = f.deliver(old)
			if at := f.cursors["place/19"]; at != fmt.Sprint(old["id"], " 7") {
				f.Fatalf("the cursor is at %q", at)
			}
			f.cursors["place/19"] += stored
			f.outage()
			missed := f.say("19", "missed")
			got, _ := f.deliver()
			f.wantTexts(got, "missed")
			if !slices.Equal(got[0].Within, []string{"7", "10"}) || f.cursors["place/19"] != fmt.Sprint(missed["id"], " 7") {
				f.Errorf("got %+v, and the cursors %q", got, f.cursors)
			}
		})
	}
}

func TestEditDuringAnOutageIsFetched(t *testing.T) {
	run(t, func(f *fake) {
		early, late := f.say("10", "mended before"), f.say("10", "tee")
		early["edited_timestamp"] = time.Now()
		time.Sleep(time.Second)
		_, _ = f.deliver(early, late, f.say("10", "last"))
		f.outage()
		late["content"], late["edited_timestamp"] = "tea", time.Now()
		f.say("10", "missed")["edited_timestamp"] = time.Now()
		got, _ := f.deliver()
		f.wantTexts(got, "tea", "missed")
		if !got[0].Edited || got[0].Passive || got[1].Edited {
			f.Errorf("got %+v", got)
		}
	})
}
