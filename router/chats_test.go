package router

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	"magpie/channels"
	"magpie/internal/feature"
	"magpie/store"
)

var team = inGroup("team", "", "").Chat

func TestTalkIsHeardAndAnsweredOnlyIfTheOwnerSaysSo(t *testing.T) {
	scenario(t, func(r *rig) {
		r.start()
		r.expect(inGroup("team", "ben", strings.Repeat("长", maxTalk)), "")
		r.expect(inGroup("other", "stranger", "talk"), "")
		if heard := r.inbox(team); len(heard) != 1 || heard[0].Kind != store.Talk || len(heard[0].Text) > maxTalk || r.inbox(inGroup("other", "", "").Chat) != nil {
			r.Errorf("heard %+v", heard)
		}
		r.expect(inGroup("team", "ann", "/answer always"), "Only an owner")
		r.expect(inGroup("other", "olga", "/answer always"), "every message")
		r.expect(inGroup("other", "ann", "hi"), "echo hi")
		r.expect(inGroup("other", "ann", "/anotherbots"), "")
		r.expect(inGroup("other", "stranger", "hi"), "")
		r.expect(inGroup("other", "olga", "/answer addressed"), "only when")
		r.expect(inGroup("other", "ann", "hi"), "")
	})
}

func TestTypedAnswerToAQuestionNeedsNoMention(t *testing.T) {
	scenario(t, func(r *rig) {
		r.start()
		r.must(r.db.Apply(r.Context(), store.Effects{Records: []store.Record{feature.Awaited.Put("test:ann", team.Key(), true)}}))
		r.expect(inGroup("team", "ben", "1"), "")
		r.expect(inGroup("team", "ann", "2"), "echo 2")
		r.expect(inGroup("team", "ann", "thanks"), "")
	})
}

func TestWhatWaitsForMore(t *testing.T) {
	scenario(t, func(r *rig) {
		r.start()
		picture := private("ann", "")
		picture.Files = []store.Attachment{{Name: "a.jpg"}}
		r.expect(picture, "")
		time.Sleep(questionWait / 2)
		r.expect(private("ann", "what is it?"), "echo  (owner: false)|echo what is it?")

		picture.Text, picture.Album = "these", true
		for range 3 {
			r.expect(picture, "")
			time.Sleep(albumWait - time.Millisecond)
		}
		time.Sleep(time.Millisecond)
		if got := r.delivered(annsChat); strings.Count(got, "echo these") != 3 {
			r.Errorf("the album got %q", got)
		}
		voice := private("ann", "")
		voice.Files = []store.Attachment{{Voice: true}}
		r.expect(voice, "echo")
	})
}

func version(message channels.Message, id string, edited bool) channels.Message {
	message.ID, message.Edited = id, edited
	return message
}

func TestEditReplacesWhatIsUnanswered(t *testing.T) {
	scenario(t, func(r *rig) {
		r.slow(time.Minute)
		r.start()
		r.send(version(private("ann", "wether"), "1", false))
		r.send(version(private("ann", "today"), "2", false))
		r.send(version(private("ann", "weather"), "1", true))
		r.expect(version(private("ann", "/new"), "2", true), "")
		r.send(version(inGroup("team", "ben", "help"), "3", false))
		r.send(version(inGroup("team", "ben", "@bot help"), "3", true))
		time.Sleep(time.Hour)
		r.expect(version(private("ann", "too late"), "1", true), "echo weather (owner: false)|echo today (owner: false)")
		time.Sleep(time.Hour)
		if got := r.delivered(annsChat) + r.delivered(team); got != "echo help (owner: false)" {
			r.Errorf("then came %q", got)
		}
	})
}

// midTurn leaves Ann's message to the team as a turn that has committed a step.
func (r *rig) midTurn() {
	r.send(version(inGroup("team", "ann", "@bot work"), "1", false))
	claimed, _, err := r.db.Claim(r.Context(), "", 1)
	r.must(err)
	input := r.inbox(team)[0]
	turn := &store.Turn{Origin: input.Origin, Steps: 1, MessageIDs: []string{"0", "1"}, After: []store.Outgoing{input.Origin.Reply("a finished file")}}
	r.must(r.db.Commit(r.Context(), claimed[0].Lease, store.Step{Consume: []uint64{input.Seq}, Turn: turn}))
}

func TestEditDuringToolsSteers(t *testing.T) {
	scenario(t, func(r *rig) {
		r.midTurn()
		r.send(version(inGroup("team", "ann", "@bot rest"), "0", true))
		if inbox := r.inbox(team); len(inbox) != 1 || inbox[0].Text != "rest" || inbox[0].Kind != store.Edit {
			r.Errorf("the inbox holds %+v", inbox)
		}
	})
}

func TestStopWithdrawsAnEditAndRetryAsksItsWords(t *testing.T) {
	scenario(t, func(r *rig) {
		r.midTurn()
		r.send(version(inGroup("team", "ann", "@bot delete it"), "1", true))
		r.expect(inGroup("team", "ann", "/stop"), "Stopped.|a finished file")
		r.waits(team, "*stopped delete it")
		r.send(inGroup("team", "ann", "/retry"))
		r.send(version(inGroup("team", "ann", "@bot keep it"), "1", true))
		r.waits(team, "*message delete it|*edit keep it")
	})
}

func TestEditRepeatsOnlyTheStartOfItsQuote(t *testing.T) {
	scenario(t, func(r *rig) {
		edit := version(private("ann", "translate"), "1", true)
		edit.Quote = &store.Quote{Text: strings.Repeat("long ", 3000)}
		r.send(edit)
		if size := len(r.inbox(annsChat)[0].Quote.Text); size > maxTalk {
			r.Errorf("the quote has %d bytes", size)
		}
	})
}

// waits is a chat's inbox in short. An edit has a star.
func (r *rig) waits(chat store.Address, want string) {
	r.Helper()
	var got []string
	for _, input := range r.inbox(chat) {
		line := fmt.Sprint(input.Kind, " ", input.Text)
		if input.Edited {
			line = "*" + line
		}
		for _, file := range input.Files {
			line += " +" + file.Name
		}
		got = append(got, line)
	}
	if strings.Join(got, "|") != want {
		r.Errorf("the inbox holds %q, want %q", got, want)
	}
}

func TestEditAfterTheAnswerWaitsForTheNextTurn(t *testing.T) {
	scenario(t, func(r *rig) {
		r.start()
		r.expect(version(private("ann", "at 2"), "1", false), "echo at 2")
		edit := version(private("ann", "at 3"), "1", true)
		edit.Files = []store.Attachment{{Name: "a"}}
		r.expect(edit, "")
		r.waits(annsChat, "*edit at 3 [file: a]")
		edit.Files, edit.FilesChanged = []store.Attachment{{Name: "b"}}, true
		r.expect(edit, "")
		edit.Text, edit.FilesChanged = "at 4", false
		r.expect(edit, "")
		r.waits(annsChat, "*edit at 4 +b")
		edit.Files, edit.FilesChanged = nil, true
		r.expect(edit, "")
		r.expect(version(private("ann", "/new"), "1", true), "")
		r.waits(annsChat, "*edit at 4 [its files were removed]")
	})
}

func TestEditOfTalkThatATurnMayBeReadingIsNotConsumedWithIt(t *testing.T) {
	scenario(t, func(r *rig) {
		r.send(version(inGroup("team", "ben", "at 1"), "5", false))
		r.send(version(inGroup("team", "ben", "at 2"), "5", true))
		r.waits(team, "talk at 2")
		r.send(inGroup("team", "ann", "@bot when?"))
		r.send(version(inGroup("team", "ben", "at 3"), "5", true))
		r.waits(team, "talk at 2|message when?|*talk at 3")
		r.send(version(inGroup("team", "ben", "@bot at 4?"), "5", true))
		r.send(version(inGroup("team", "ben", "@bot at 5?"), "5", true))
		r.waits(team, "talk at 2|message when?|*message at 5?|*edit at 5?")
	})
}

func TestEditIsAnsweredOnlyIfItIsTheFirstToAsk(t *testing.T) {
	scenario(t, func(r *rig) {
		r.start()
		edit := version(inGroup("team", "ben", "@bot help"), "5", true)
		r.expect(edit, "")
		edit.Unasked, edit.Passive = true, true
		r.expect(edit, "")
		edit.Passive = false
		r.expect(edit, "echo help")
	})
}

func TestMovingLocationRestartsNothingAndWaitsOnce(t *testing.T) {
	scenario(t, func(r *rig) {
		r.send(version(private("ann", "here"), "1", false))
		for i := range 2 * maxUnanswered {
			move := version(private("ann", fmt.Sprint("step ", i)), "1", true)
			move.Passive = true
			effects, err := r.router.Route(r.Context(), move)
			r.must(err)
			if len(effects.Interrupts) > 0 {
				r.Fatal("a move restarts the turn")
			}
			r.expect(move, "")
		}
		r.waits(annsChat, "message here|*edit step 199")
	})
}

func TestWhoMayStopAndRestartInAGroup(t *testing.T) {
	scenario(t, func(r *rig) {
		r.expect(inGroup("team", "ben", "/stop"), "not working")
		r.midTurn()
		r.expect(inGroup("team", "ben", "/status"), "Model: main\nContext: about 16000 of 64000 tokens (25%)\nWorking: for ann")
		r.expect(inGroup("team", "ben", "/stop"), "needs an admin")
		r.expect(inGroup("team", "ann", "/new"), "needs an admin")
		r.expect(inGroup("team", "ann", "/stop"), "Stopped.|a finished file")
		r.midTurn()
		admin := inGroup("team", "ben", "/new")
		admin.Admin = true
		r.expect(admin, "Please ask again.|a finished file|This is a new conversation.")
	})
}

func TestStopAndRetry(t *testing.T) {
	scenario(t, func(r *rig) {
		waiting := r.slow(time.Minute)
		stop := r.start()
		r.expect(private("ann", "/retry"), "no message of yours")
		r.send(private("ann", "question"))
		r.expect(private("ann", "/retry"), "still working")
		if r.expect(private("ann", "/stop"), "Stopped."); waiting.Load() != 0 {
			r.Error("the turn is still running")
		}
		time.Sleep(time.Hour)
		r.expect(private("ann", "/retry"), "")
		time.Sleep(time.Hour)
		stop()
		r.expect(private("ann", "/retry"), "echo question")
		if inbox := r.inbox(annsChat); len(inbox) != 1 || !inbox[0].Again {
			r.Errorf("the inbox holds %+v", inbox)
		}
	})
}

func TestSessions(t *testing.T) {
	scenario(t, func(r *rig) {
		r.start()
		r.expect(private("ann", "/sessions"), "no conversation")
		for _, text := range []string{"trip", "/new", "taxes"} {
			r.send(private("ann", text))
			time.Sleep(time.Minute)
		}
		r.expect(private("ann", "/sessions"), "2 · 2000-01-01 00:02 · taxes (current)\n1 · 2000-01-01 00:00 · trip\n")
		r.expect(private("ann", "/sessions resume 7"), "no conversation with that number")
		r.expect(private("ann", "/sessions resume 1"), "conversation 1: trip")
		r.expect(private("ann", "/sessions delete 1"), "deleted")
		if list := r.expect(private("ann", "/sessions"), "taxes\n"); strings.Contains(list, "trip") {
			r.Errorf("the list is %q", list)
		}
		r.send(inGroup("team", "ann", "@bot plans"))
		r.expect(inGroup("team", "ann", "/sessions delete 1"), "needs an admin")
	})
}

func TestFiles(t *testing.T) {
	scenario(t, func(r *rig) {
		r.start()
		r.writeFile("test:team", "downloads/季度 报告.xlsx", "cells")
		r.writeFile("test:team", ".pictures/abc", "hidden")
		r.writeFile("test:ben", "diary.txt", "private")
		if list := r.expect(inGroup("team", "ann", "/files"), "downloads/季度 报告.xlsx · 1 KB"); strings.Contains(list, "abc") {
			r.Errorf("the list is %q", list)
		}
		r.expect(inGroup("team", "ann", "/files send downloads/季度 报告.xlsx"), "<季度 报告.xlsx>")
		r.expect(inGroup("team", "ann", "/files send ../ben/diary.txt"), "outside")
		r.expect(inGroup("team", "ann", "/files delete downloads/季度 报告.xlsx"), "needs an admin")
		r.expect(inGroup("team", "olga", "/files delete downloads/季度 报告.xlsx"), "is deleted")
		r.expect(inGroup("team", "ann", "/files send downloads/季度 报告.xlsx"), "There is no file")
	})
}

func TestVoiceIsSwitchedPerChat(t *testing.T) {
	scenario(t, func(r *rig) {
		r.start()
		r.expect(private("ann", "/voice"), "voice.speech")
		var spoken []string
		r.router.Speak = func(_ context.Context, text, _ string) ([]byte, error) {
			if spoken = append(spoken, text); strings.Contains(text, "fail") {
				return nil, errors.New("no credit")
			}
			return []byte("audio"), nil
		}
		r.expect(inGroup("team", "ann", "/voice on"), "needs an admin")
		r.expect(private("ann", "/voice"), "also speak")
		r.expect(private("ann", "**hi**"), "echo **hi** (owner: false)|<answer.mp3>")
		r.expect(private("ann", "fail"), "echo fail (owner: false)|I could not speak")
		r.send(private("ben", "hi"))
		r.expect(private("ann", "/voice off"), "text only")
		r.send(private("ann", "hi"))
		if len(spoken) != 2 || spoken[0] != "echo hi (owner: false)" {
			r.Errorf("spoke %q", spoken)
		}
	})
}

func TestVeryLongAnswerIsItsBeginningAndAFile(t *testing.T) {
	scenario(t, func(r *rig) {
		chat := r.router.openChat(r.Context(), store.Origin{Address: annsChat}, true)
		for length, messages := range map[int]int{maxAnswer: 1, maxAnswer + 4: 2} {
			text := strings.Repeat("很长。\n", length/4)
			outbox := chat.Answer(r.Context(), store.Outgoing{Text: text, Markdown: true}).Outbox
			if len(outbox) != messages {
				r.Fatalf("%d characters came as %d letters", length, len(outbox))
			}
			if messages == 2 {
				file, err := r.router.Channels.Spool.Open(outbox[1].File.Copy)
				r.must(err)
				whole, err := io.ReadAll(file)
				r.must(errors.Join(err, file.Close()))
				if head := outbox[0].Text; string(whole) != text || !strings.HasPrefix(head, "很长。\n很长") || len([]rune(head)) > 2000 {
					r.Errorf("the beginning has %d bytes and the file %d", len(head), len(whole))
				}
			}
		}
	})
}

type unmarked struct{ channels.Adapter }

func (unmarked) Limits() channels.Limits { return channels.Limits{UnmarkedBots: true, MaxText: 1000} }

func TestAnotherBotsEndlessRepliesEnd(t *testing.T) {
	scenario(t, func(r *rig) {
		r.router.Channels.Add("test", unmarked{}, false)
		for i := range 2 * loopLength {
			r.expect(private("ann", fmt.Sprint("part of a burst ", i)), "")
		}
		r.start()
		if got := r.delivered(annsChat); strings.Count(got, "echo") != 2*loopLength {
			r.Errorf("a burst got %q", got)
		}
		answers := 0
		for ; r.send(inGroup("team", "bot", "@bot you said")) != "" && answers < 100; answers++ {
			time.Sleep(90 * time.Second)
		}
		if answers != loopLength+1 {
			r.Errorf("the exchange took %d answers", answers)
		}
		r.expect(inGroup("team", "ann", "@bot hi"), "echo hi")
		time.Sleep(loopPause)
		r.expect(inGroup("team", "bot", "@bot I am a person"), "echo")
	})
}

func TestLoopThatKeepsTheSessionBusyEndsToo(t *testing.T) {
	scenario(t, func(r *rig) {
		r.router.Channels.Add("test", unmarked{}, false)
		r.agent = func(ctx context.Context, work *feature.Work) error { // answers one message, slowly
			first := r.inbox(team)[0]
			time.Sleep(time.Second)
			return r.db.Commit(ctx, work.Lease, store.Step{Consume: []uint64{first.Seq}, Effects: store.Effects{Outbox: []store.Outgoing{first.Origin.Reply("answer")}}})
		}
		r.start()
		answers := 0
		for due := 2; due > 0 && answers < 200; answers += due {
			var got string
			for range due {
				got += r.send(inGroup("team", "bot", "@bot you said"))
			}
			time.Sleep(time.Second)
			due = strings.Count(got+r.delivered(team), "answer")
		}
		if answers < loopLength/2 || answers > loopLength+5 {
			r.Errorf("the exchange took %d answers", answers)
		}
	})
}

func TestNextTurnWaitsForAStoppedOneToLeave(t *testing.T) {
	scenario(t, func(r *rig) {
		r.agent = func(ctx context.Context, work *feature.Work) error {
			if work.Turn.Origin.Name == "ann" {
				<-ctx.Done()
				time.Sleep(time.Second)
			}
			return r.echo(ctx, work)
		}
		r.start()
		r.send(inGroup("team", "ann", "@bot first"))
		r.send(inGroup("team", "ben", "@bot second"))
		if got := r.send(inGroup("team", "ann", "/stop")); got != "Stopped." {
			r.Errorf("at once came %q", got)
		}
		time.Sleep(time.Second)
		r.expect(inGroup("team", "ann", "talk"), "echo second")
	})
}
