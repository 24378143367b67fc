//go:build unix

package e2e

import (
	"strings"
	"sync/atomic"
	"testing"

	. "magpie/e2e/rig"
)

func TestSeenDiscordCardIsReadWhole(t *testing.T) {
	t.Parallel()
	e := New(t, NewDiscord(t))
	ReshapeDiscord(t, e, func(m Fields) {
		m["referenced_message"].(Fields)["embeds"] = []Fields{{"type": "rich", "title": "Freezer alarm", "footer": Fields{"text": "sensor B7"},
			"fields": []Fields{{"name": "Temperature", "value": "minus four"}}}}
		m["embeds"] = []Fields{{"type": "link", "title": "Freezer manual"}}
	}, nil)
	prompt := e.Start().Turn(Incoming{From: Ann, Group: 5, Mention: true, Text: "Is this bad?", Quote: "Heads up"}).Prompt()
	Has(t, "the request", prompt, "Heads up", "Freezer alarm", "minus four", "sensor B7", "Freezer manual")
}

func TestSeenEditAfterTheAnswerOutlivesAKillAndIsNotAnswered(t *testing.T) {
	t.Parallel()
	for name, platform := range map[string]func(testing.TB) Platform{"telegram": NewTelegram, "discord": NewDiscord} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			e := Start(t, platform(t))
			e.Turn(Incoming{From: Ann, Text: "My train leaves at 14:10"})
			e.Platform.(interface{ Edit(string) }).Edit("My train leaves at 16:40")
			e.Flush(Ben)
			e.Kill()
			e.Start()
			Has(t, "the next request", e.Turn(Incoming{From: Ann}).Text(), "now reads] My train leaves at 16:40")
			if n := len(e.Model.All()); n != 2 {
				t.Errorf("the model was asked %d times", n)
			}
		})
	}
}

// withDeletableTopic has Telegram refuse whatever is sent to topic 4711 once the result is true.
func withDeletableTopic(t *testing.T, e *Env) *atomic.Bool {
	var gone atomic.Bool
	ReshapeTelegram(t, e, func(_, _ Fields) {}, func(body string) string {
		if gone.Load() && strings.Contains(body, "message_thread_id") && strings.Contains(body, "\n4711\r") {
			return "Bad Request: message thread not found"
		}
		return ""
	})
	return &gone
}

func TestSeenReminderOutlivesItsTopic(t *testing.T) {
	e, text := OnTelegram(t), Word()
	withDeletableTopic(t, e).Store(true)
	e.Start().Deliver(Incoming{From: Ann, Topic: 4711, Text: "/remind 1s " + text})
	e.AwaitText(DM(Ann), alarm+text)
}

func TestSeenApprovalOutlivesItsTopic(t *testing.T) {
	e, done := OnTelegram(t), Word()
	withDeletableTopic(t, e).Store(true)
	e.Start().Send(Incoming{From: Owner, Group: 7, Topic: 4711, Mention: true}, Then(done, Tool("shell", "command", "true", "host", true)))
	e.AwaitText(Group(7), "/approve")
	e.Deliver(Incoming{From: Owner, Group: 7, Text: "/approve"})
	e.AwaitText(Group(7), done)
}
