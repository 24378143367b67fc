package scheduler

import (
	"slices"
	"strings"
	"testing"
	"time"

	"magpie/store"
)

// talk commits a turn of Ann's chat.
func (r *rig) talk(entries ...store.Entry) {
	r.Helper()
	r.must(r.Store.Apply(r.Context(), store.Effects{Inbox: []store.Input{{Session: ann.Address.Session(), Kind: store.Message, Origin: ann}}}))
	sessions, _, err := r.Store.Claim(r.Context(), "", 1)
	r.must(err)
	inbox, err := r.Store.Inbox(r.Context(), ann.Address.Session())
	r.must(err)
	r.must(r.Store.Commit(r.Context(), sessions[0].Lease, store.Step{Consume: []uint64{inbox[len(inbox)-1].Seq}, Journal: entries}))
}

func said(text string) store.Entry { return store.Entry{Role: store.User, Opens: true, Text: text} }

func TestCheckInTimes(t *testing.T) {
	for name, c := range map[string]struct {
		request Request
		talks   []int // hours after Saturday 08:00
		want    []string
	}{
		"one for a silence, also the next day": {Request{Idle: "3h", PerDay: 3}, []int{0}, []string{"Sat 11:00"}},
		"none while people talk":               {Request{Idle: "3h"}, []int{0, 2, 4, 6}, []string{"Sat 17:00"}},
		"after the quiet hours":                {Request{Idle: "3h"}, []int{0, 2, 4, 6, 8, 10, 12}, []string{"Sun 08:00"}},
		"quiet hours by day":                   {Request{Idle: "3h", Quiet: "10:00-14:30"}, []int{0}, []string{"Sat 14:30"}},
		"a daily cap":                          {Request{Idle: "1h", PerDay: 2, Quiet: unset}, []int{0, 2, 4}, []string{"Sat 09:00", "Sat 11:00", "Sun 00:00"}},
		"an end":                               {Request{Idle: "1h", Until: "2000-01-01"}, []int{0, 2}, []string{"Sat 09:00"}},
	} {
		scenario(t, func(r *rig) {
			c.request.Text = "ask how it went"
			r.create(ann, c.request)
			var got []string
			for hour := range 28 {
				if slices.Contains(c.talks, hour) {
					r.talk(said("hello"))
				}
				for _, run := range r.workHourly(1, success) {
					got = append(got, run.At.In(r.Zone).Format("Mon 15:04"))
				}
			}
			if !slices.Equal(got, c.want) {
				r.Errorf("%s: ran at %q, want %q", name, got, c.want)
			}
		})
	}
}

func TestCheckInKnowsWhatTheChatWasAbout(t *testing.T) {
	scenario(t, func(r *rig) {
		r.talk(said("my exam is at ten"), store.Entry{Role: store.Tool, Text: "left out"}, store.Entry{Role: store.Assistant, Text: "good luck"})
		r.talk(said("left out"), store.Entry{Role: store.Assistant, Text: "left out", Withdraws: true})
		r.create(ann, Request{Idle: "1h", Text: "ask how it went"})
		if run := r.workHourly(1, success)[0].Run; run.Kind != "job.check" || !strings.HasSuffix(run.Context, "\nuser: my exam is at ten\nassistant: good luck") {
			r.Errorf("ran %+v", run)
		}
		if _, err := r.newTask(r.Context(), ann, Request{Idle: "2h", Text: "another"}); err == nil {
			r.Error("a chat got a second check-in")
		}
	})
}

func TestTalkInAGroupPutsOffItsCheckIn(t *testing.T) {
	scenario(t, func(r *rig) {
		r.create(annInGroup, Request{Idle: "2h", Text: "ask"})
		time.Sleep(time.Hour)
		talk := store.Input{Session: annInGroup.Address.Session(), Kind: store.Talk, Origin: benInGroup, At: time.Now()}
		r.must(r.Store.Apply(r.Context(), store.Effects{Inbox: []store.Input{talk}}))
		if runs := r.workHourly(3, success); len(runs) != 1 || runs[0].At.Sub(talk.At) != 2*time.Hour {
			r.Errorf("ran %+v", runs)
		}
	})
}
