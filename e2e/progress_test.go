//go:build unix

package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	. "magpie/e2e/rig"
)

// onEachPreview runs a scenario wherever an answer streams: as a draft, and as a message that is edited.
func onEachPreview(t *testing.T, scenario func(*testing.T, *Env, Incoming)) {
	t.Parallel()
	private, group := Incoming{From: Ann}, Incoming{From: Ann, Group: 7, Mention: true}
	for _, place := range []struct {
		name     string
		platform func(testing.TB) Platform
		in       Incoming
	}{{"telegram", NewTelegram, private}, {"telegram group", NewTelegram, group}, {"discord", NewDiscord, private}} {
		t.Run(place.name, func(t *testing.T) {
			t.Parallel()
			scenario(t, Start(t, place.platform(t)), place.in)
		})
	}
}

// streamParagraph has the model write a paragraph, waits until its beginning shows, and returns it.
func streamParagraph(e *Env, room Room, more chan<- string) string {
	first := Word()
	paragraph := first + strings.Repeat(" and more words", 8) + "\n\n"
	more <- paragraph
	e.AwaitGlimpse(room, first)
	return paragraph
}

// showsOnly checks that a room ends up with one finished message of this text. The
// answer to a later message proves that nothing else was still on its way.
func showsOnly(t *testing.T, e *Env, in Incoming, text string) {
	t.Helper()
	only := func(sent []Sent) bool { return len(sent) == 1 && sent[0].Text == text && !sent[0].Unfinished }
	if !Eventually(Patience, func() bool { return only(e.Board().In(in.Room())) }) {
		t.Fatalf("the chat shows %+v, want only %q", e.Board().In(in.Room()), text)
	}
	e.Turn(in)
	if sent := e.Board().In(in.Room()); !only(sent[:len(sent)-1]) {
		t.Errorf("the chat ends up showing %+v, want %q and the next answer", sent, text)
	}
}

func TestChatSlowAnswerShowsEarlyAndEndsAsOneMessage(t *testing.T) {
	onEachPreview(t, func(t *testing.T, e *Env, in Incoming) {
		more, reasoning, inline := make(chan string, 1), Word(), Word()
		e.Send(in, func(Request) Reply {
			return Reply{Reasoning: reasoning, Text: "<think>" + inline + "</think>", More: more}
		})
		answer := streamParagraph(e, in.Room(), more) + "finis"
		e.Await("a typing mark", func() bool { return e.Board().Typed(in.Room()) })
		more <- "finis"
		close(more)
		showsOnly(t, e, in, answer)
		Lacks(t, "what the chat ever showed", e.Board().Ever(in.Room()), reasoning, inline, "think")
	})
}

func TestChatKillInMidStreamLeavesOneAnswer(t *testing.T) {
	onEachPreview(t, func(t *testing.T, e *Env, in Incoming) {
		more, answer := make(chan string, 1), Word()
		cue := e.Send(in, func(Request) Reply { return Reply{More: more} })
		streamParagraph(e, in.Room(), more)
		streamParagraph(e, in.Room(), more) // by now the preview is on record
		e.Kill()
		e.Model.On(cue, Say(answer)) // a model seldom says the same twice
		showsOnly(t, e.Start(), in, answer)
	})
}

func TestChatStopRemovesThePreview(t *testing.T) {
	onEachPreview(t, func(t *testing.T, e *Env, in Incoming) {
		more := make(chan string, 1)
		cue := e.Send(in, func(Request) Reply { return Reply{More: more} })
		first := strings.Fields(streamParagraph(e, in.Room(), more))[0]
		e.Deliver(Incoming{From: in.From, Group: in.Group, Text: "/stop"})
		e.Await("the request to be cut off", e.AwaitRequest(cue, 0).Ended)
		e.Await("only the answer to /stop to be left", func() bool { return len(e.Board().In(in.Room())) == 1 && e.Count(in.Room(), first) == 0 })
		e.Turn(in)
		Lacks(t, "the chat", e.Board().Text(in.Room()), first)
	})
}

// QQ is left out, since it shows a status line only after 15 seconds.
func TestChatStatusLineGivesTheIntentAndYieldsToTheAnswer(t *testing.T) {
	t.Parallel()
	for name, platform := range map[string]func(testing.TB) Platform{"telegram": NewTelegram, "discord": NewDiscord} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			e, in := Start(t, platform(t)), Incoming{From: Ann}
			gate, intent, answer := make(chan struct{}), Word(), Word()
			cue := e.Send(in, func(r Request) Reply {
				if len(r.Results()) > 0 {
					return Reply{Text: answer, Gate: gate}
				}
				return Reply{Calls: []Call{Tool("write_file", "path", "a.txt", "content", "x", "_intent", intent)}}
			})
			e.AwaitGlimpse(DM(Ann), intent)
			Worked(t, e.AwaitRequest(cue, 1).Results()[0])
			close(gate)
			showsOnly(t, e, in, answer)
		})
	}
}

func TestChatVeryLongAnswerComesAsItsBeginningAndAFile(t *testing.T) {
	OnEach(t, func(t *testing.T, e *Env) {
		var answer strings.Builder
		for i := 0; answer.Len() <= 17000; i++ {
			fmt.Fprintf(&answer, "Paragraph %d of a **long** report goes on for a while.\n\n", i)
		}
		answer.WriteString("finis")
		e.Start().Send(Incoming{From: Ann}, Say(answer.String()))
		if file := e.AwaitFiles(DM(Ann), 1)[0]; string(file.Data) != answer.String() {
			t.Errorf("%s has %d bytes, want the answer's %d", file.Name, len(file.Data), answer.Len())
		}
		texts := slices.DeleteFunc(e.Board().In(DM(Ann)), func(sent Sent) bool { return len(sent.Files) > 0 })
		if len(texts) != 1 {
			t.Fatalf("%d texts came before the file, want 1", len(texts))
		}
		Has(t, "the text", texts[0].Text, "Paragraph 0 ")
		Lacks(t, "the text", texts[0].Text, "finis")
	})
}
