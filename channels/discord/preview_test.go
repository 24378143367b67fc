package discord

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/bwmarrin/discordgo"

	"magpie/channels"
	"magpie/store"
)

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
