//go:build unix

package e2e

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode"

	. "magpie/e2e/rig"
)

func TestChatGroupIsAnsweredOnlyWhenAddressedButHeard(t *testing.T) {
	OnEach(t, func(t *testing.T, e *Env) {
		aside, quoted := Word(), Word()
		e.Start().Deliver(Incoming{From: Ben, Group: 7, Text: aside})
		e.Flush(Ben)
		time.Sleep(Settle)
		if len(e.Model.All())+len(e.Board().In(Group(7))) > 0 {
			t.Fatal("the bot reacted to talk that was not addressed to it")
		}
		last := e.Turn(Incoming{From: Ann, Group: 7, Mention: true, Quote: quoted})
		Has(t, "the request", last.Text(), aside, quoted, fmt.Sprint("Person", Ann), fmt.Sprint("Person", Ben))
	})
}

func TestChatTopicsAreSeparateAndKeepTheirReminders(t *testing.T) {
	e := OnTelegram(t).Start()
	secret, reminder := Word(), Word()
	e.Turn(Incoming{From: Ann, Group: 7, Topic: 11, Mention: true, Text: secret},
		Tool("schedule", "action", "create", "mode", "say", "in", "2s", "text", reminder))
	Lacks(t, "another topic's request", e.Turn(Incoming{From: Ann, Group: 7, Topic: 12, Mention: true}).Text(), secret)
	e.AwaitText(Group(7), alarm+reminder)
	for _, sent := range e.Board().In(Group(7)) {
		if strings.Contains(sent.Text, reminder) && sent.Topic != 11 {
			t.Errorf("the reminder went to topic %d", sent.Topic)
		}
	}
}

func TestChatStopEndsTheTurnAtOnce(t *testing.T) {
	OnEach(t, func(t *testing.T, e *Env) {
		gate, answer := make(chan struct{}), Word()
		cue := e.Start().Send(Incoming{From: Ann}, func(Request) Reply { return Reply{Text: answer, Gate: gate} })
		request := e.AwaitRequest(cue, 0)
		e.Slash(Ann, "/stop")
		e.Await("the request to be cut off", request.Ended)
		close(gate)
		e.Turn(Incoming{From: Ann})
		Lacks(t, "the chat", e.Board().Ever(DM(Ann)), answer)
	})
}

func TestChatMessageDuringATurnSteersItsNextStep(t *testing.T) {
	e := OnTelegram(t).Start()
	gate, correction := make(chan struct{}), Word()
	cue := e.Send(Incoming{From: Ann}, func(r Request) Reply {
		if len(r.Results()) > 0 {
			return Reply{Text: "done"}
		}
		return Reply{Calls: []Call{Tool("write_file", "path", "a.txt", "content", "x")}, Gate: gate}
	})
	e.AwaitRequest(cue, 0)
	e.Deliver(Incoming{From: Ann, Text: correction})
	e.Flush(Ann)
	close(gate)
	Has(t, "the second step", e.AwaitRequest(cue, 1).Text(), correction)
}

func TestChatEditReplacesAnUnansweredMessage(t *testing.T) {
	t.Parallel()
	for name, platform := range map[string]func(testing.TB) Platform{"telegram": NewTelegram, "discord": NewDiscord} { // QQ has no edits
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			e := Start(t, platform(t))
			old := e.Send(Incoming{From: Ann}, Stall)
			e.AwaitRequest(old, 0)
			edited, answer := Word(), Word()
			e.Model.On(edited, Say(answer))
			e.Platform.(interface{ Edit(string) }).Edit(edited)
			e.AwaitText(DM(Ann), answer)
			Lacks(t, "the request", e.AwaitRequest(edited, 0).Text(), old)
			Lacks(t, "the next request", e.Turn(Incoming{From: Ann}).Text(), old)
			e.Once(DM(Ann), answer)
		})
	}
}

func TestChatQuestionEndsTheTurnAndIsRemembered(t *testing.T) {
	OnEach(t, func(t *testing.T, e *Env) {
		question := Word()
		cue := e.Start().Send(Incoming{From: Ann}, Then("too early", Tool("ask", "question", question, "options", []string{"tea", "coffee"})))
		e.AwaitText(DM(Ann), question)
		e.Flush(Ann)
		time.Sleep(Settle)
		if n := len(e.Model.Requests(cue)); n != 1 {
			t.Errorf("%d requests before anyone answered", n)
		}
		e.Kill()
		Has(t, "the next request", string(e.Start().Turn(Incoming{From: Ann, Text: "tea"}).Raw), question)
		e.Once(DM(Ann), question)
	})
}

func TestChatButtonAnswersAQuestion(t *testing.T) {
	OnEach(t, func(t *testing.T, e *Env) {
		question, other, choice, answer := Word(), Word(), Word(), Word()
		e.Start().Send(Incoming{From: Ann}, Then("too early", Tool("ask", "question", question, "options", []string{other, choice})))
		e.AwaitText(DM(Ann), question)
		asked := e.Board().In(DM(Ann))[0]
		i := slices.IndexFunc(asked.Buttons, func(button Button) bool { return button.Label == choice })
		if len(asked.Buttons) != 2 || i < 0 {
			t.Fatalf("the question has the buttons %q", asked.Buttons)
		}
		e.Model.On(choice, Say(answer))
		e.Platform.(interface{ Press(Sent, Button) }).Press(asked, asked.Buttons[i])
		e.AwaitText(DM(Ann), answer)
		if prompt := e.AwaitRequest(choice, 0).Prompt(); !strings.HasSuffix(strings.TrimSpace(prompt), choice) {
			t.Errorf("the press reached the model as %q, want %q", prompt, choice)
		}
	})
}

func TestChatOwnerAdmitsAStranger(t *testing.T) {
	e := OnTelegram(t).Set("channels.telegram.allow", []string{}).Start()
	e.Deliver(Incoming{From: Ann, Text: "hello"})
	e.AwaitText(DM(Owner), "/allow ")
	command := regexp.MustCompile(`/allow [\w:-]+`).FindString(e.Board().Text(DM(Owner)))
	e.Deliver(Incoming{From: Ann, Text: command})
	cue := e.Send(Incoming{From: Ann}, Say("hello"))
	e.Flush(Owner)
	time.Sleep(Settle)
	if len(e.Model.Requests(cue)) > 0 {
		t.Fatal("a stranger let themselves in")
	}
	e.Slash(Owner, command)
	e.Stop()
	e.Start().Turn(Incoming{From: Ann})
}

func TestChatModelTextPingsNobody(t *testing.T) {
	t.Parallel()
	e := Start(t, NewDiscord(t))
	e.Send(Incoming{From: Ann, Group: 7, Mention: true}, Say("@everyone lunch"))
	e.AwaitText(Group(7), "lunch")
	for _, sent := range e.Board().In(Group(7)) {
		if sent.Pings {
			t.Error("the answer pinged @everyone")
		}
	}
}

func TestChatOwnWordsFollowThePersonsLanguage(t *testing.T) {
	e := OnTelegram(t).Start()
	speaks := func(user int64, command string, chinese bool) {
		t.Helper()
		if said := e.Slash(user, command); strings.ContainsFunc(said, func(r rune) bool { return unicode.Is(unicode.Han, r) }) != chinese {
			t.Errorf("%s was answered with %q; want Chinese: %v", command, said, chinese)
		}
	}
	speaks(Ann, "/lang zh", true)
	speaks(Ben, "/help", false)
	e.Flush(Ann)
	e.Flush(Ben)
	e.Stop()
	e.Start().Turn(Incoming{From: Ann, Text: "what is the weather like today"})
	speaks(Ann, "/help", true)
	e.Slash(Ann, "/lang auto")
	speaks(Ann, "/new", false)
	e.Turn(Incoming{From: Ben, Text: "今天天气怎么样"})
	speaks(Ben, "/new", true)
}
