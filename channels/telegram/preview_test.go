package telegram

import (
	"net/http"
	"testing"
	"time"

	"magpie/channels"
	"magpie/store"
)

// preview uses a new adapter for each draft, as a restart would.
func preview(t *testing.T, f *fake, to store.Address, handle, text string) string {
	t.Helper()
	handle, err := f.adapter(t).Preview(t.Context(), channels.Draft{To: to, Turn: 9, Handle: handle, Text: text})
	same(t, err, nil)
	return handle
}

// shown lists the texts that people see.
func (f *fake) shown() (texts []string) {
	for _, s := range f.sent {
		if !s.Deleted {
			texts = append(texts, s.Text)
		}
	}
	return texts
}

func TestTyping(t *testing.T) {
	f := newFake()
	a := f.adapter(t)
	same(t, a.Typing(t.Context(), topic, "5"), nil)
	same(t, f.typing, []string{"-7 3 typing"})
	for _, answer := range []http.HandlerFunc{unknownMethod, page(404)} {
		f.next("sendChatAction", answer)
		failed(t, a.Typing(t.Context(), topic, ""), channels.Rejected, "does not offer")
	}
	f.next("sendChatAction", refuse(401, "Unauthorized", nil))
	failed(t, a.Typing(t.Context(), topic, ""), channels.Unauthorized, "@BotFather")
}

func TestPrivatePreviewIsADraft(t *testing.T) {
	f, to := newFake(), store.Address{Chat: "1001", Thread: "3"}
	same(t, preview(t, f, to, "", "<b>One</b>"), "")
	f.next("sendMessageDraft", bad("message is not modified"))
	same(t, preview(t, f, to, "", "<b>One</b>"), "")
	same(t, f.adapter(t).Retract(t.Context(), to, ""), nil)
	same(t, f.drafts, []sent{{Method: "sendMessageDraft", Chat: "1001", Thread: "3", Name: "9", Text: "One", Buttons: "stop"}})
	same(t, f.calls, []string{"sendMessageDraft", "sendMessageDraft"})
}

func TestRefusedDraftBecomesAnEditedMessage(t *testing.T) {
	for _, answer := range []http.HandlerFunc{unknownMethod, page(404), bad("TEXTDRAFT_PEER_INVALID")} {
		f := newFake()
		f.next("sendMessageDraft", answer)
		preview(t, f, ann, preview(t, f, ann, "", "One"), "One, two")
		same(t, f.calls, []string{"sendMessageDraft", "sendMessage", "editMessageText"})
		same(t, f.shown(), []string{"One, two"})
	}
}

func TestGroupPreviewEndsAsOneAnswer(t *testing.T) {
	f := newFake()
	handle, err := f.adapter(t).Preview(t.Context(), channels.Draft{To: topic, ReplyTo: "5", Turn: 9, Text: "One"})
	same(t, err, nil)
	for _, text := range []string{"One", "<b>One, two</b>"} {
		same(t, preview(t, f, topic, handle, text), handle)
	}
	same(t, f.shown(), []string{"One, two"})
	for range 2 { // as after a kill
		same(t, f.adapter(t).Send(t.Context(), channels.Part{To: topic, Text: "1 < 2", Plain: true, Replaces: handle}), nil)
	}
	same(t, f.sent, []sent{{Method: "sendMessage", Chat: "-7", Thread: "3", Text: "1 < 2", Quotes: 5}})
}

func TestDeletedPreviewStartsAnew(t *testing.T) {
	f := newFake()
	handle := preview(t, f, topic, "", "One")
	f.sent[0].Deleted = true
	preview(t, f, topic, preview(t, f, topic, handle, "Two"), "Three")
	same(t, f.shown(), []string{"Three"})
}

func TestFailedPreviewKeepsItsHandleAndAddsNoMessage(t *testing.T) {
	for method, to := range map[string]store.Address{"sendMessageDraft": ann, "editMessageText": topic} {
		f := newFake()
		draft := channels.Draft{To: to, Turn: 9, Handle: preview(t, f, to, "", "One"), Text: "Two"}
		before := f.shown()
		f.next(method, refuse(429, "Too Many Requests", object{"retry_after": 7}))
		handle, err := f.adapter(t).Preview(t.Context(), draft)
		same(t, failed(t, err, channels.Transient, "429").After, 7*time.Second)
		same(t, handle, draft.Handle)
		same(t, f.shown(), before)
	}
}

func TestPreviewThatCannotBeEditedGivesWay(t *testing.T) {
	for name, arrange := range map[string]func(*fake, *channels.Part){
		"deleted":   func(f *fake, _ *channels.Part) { f.sent[0].Deleted = true },
		"refused":   func(f *fake, _ *channels.Part) { f.next("editMessageText", bad("message can't be edited")) },
		"no method": func(f *fake, _ *channels.Part) { f.next("editMessageText", unknownMethod) },
		"a file":    func(_ *fake, part *channels.Part) { part.File = fileOf("a", []byte{1}) },
	} {
		t.Run(name, func(t *testing.T) {
			f := newFake()
			part := channels.Part{To: topic, Text: "Answer", Replaces: preview(t, f, topic, "", "One")}
			arrange(f, &part)
			same(t, f.adapter(t).Send(t.Context(), part), nil)
			same(t, f.shown(), []string{"Answer"})
		})
	}
}

func TestReplacementThatMayYetWorkSendsNoCopy(t *testing.T) {
	f := newFake()
	a, handle := f.adapter(t), preview(t, f, topic, "", "One")
	failed(t, a.Send(t.Context(), channels.Part{To: topic, Text: "<b>open", Replaces: handle}), channels.BadMarkup, "parse")
	part := channels.Part{To: topic, Text: "Answer", Replaces: handle}
	f.next("editMessageText", page(504))
	failed(t, a.Send(t.Context(), part), channels.Transient, "504")
	f.next("editMessageText", bad("message can't be edited"))
	f.next("deleteMessage", page(502))
	failed(t, a.Send(t.Context(), part), channels.Transient, "502")
	same(t, f.shown(), []string{"One"})
}

func TestHandleFromBeforeAMoveTouchesNoOtherMessage(t *testing.T) {
	f, moved := newFake(), store.Address{Chat: "-1009", Group: true}
	handle := preview(t, f, topic, "", "One")
	same(t, f.adapter(t).Retract(t.Context(), moved, handle), nil)
	same(t, f.adapter(t).Send(t.Context(), channels.Part{To: moved, Text: "Answer", Replaces: handle}), nil)
	same(t, f.calls, []string{"sendMessage", "sendMessage"})
}

func TestRetract(t *testing.T) {
	f := newFake()
	handle := preview(t, f, topic, "", "One")
	f.next("deleteMessage", bad("message can't be deleted for everyone"))
	same(t, f.adapter(t).Retract(t.Context(), topic, handle), nil)
	same(t, f.shown(), []string{"…"})
	for range 2 {
		same(t, f.adapter(t).Retract(t.Context(), topic, handle), nil)
		same(t, f.shown(), nil)
	}
}
