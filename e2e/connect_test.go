//go:build unix

package e2e

import (
	"strings"
	"testing"
	"time"

	. "magpie/e2e/rig"
)

func TestChatProxiesCarryCallsSocketsAndDownloads(t *testing.T) {
	t.Parallel()
	for _, scheme := range []string{"http", "socks5"} {
		t.Run(scheme, func(t *testing.T) {
			OnEach(t, func(t *testing.T, e *Env) {
				forChannel, forModel := NewProxy(t, scheme), NewProxy(t, scheme)
				e.Behind(forChannel)
				e.Model.Behind(forModel)
				e.Set("channels."+e.Name()+".proxy", forChannel.URL(forChannel.Password))
				e.MainModel()["proxy"] = forModel.URL(forModel.Password)
				content := Word()
				e.Start().Turn(Incoming{From: Ann, File: &File{Name: "a.txt", Data: []byte(content)}}, Tool("send_file", "path", "downloads/a.txt"))
				Has(t, "the file that came back", string(e.AwaitFiles(DM(Ann), 1)[0].Data), content)
				Lacks(t, "the log", e.Log(), forChannel.Password, forModel.Password)
			})
		})
	}
}

func TestChatRefusedProxyIsNotBypassedAndItsPasswordStaysSecret(t *testing.T) {
	t.Parallel()
	for _, scheme := range []string{"http", "socks5"} {
		t.Run(scheme, func(t *testing.T) {
			e, proxy, wrong := OnTelegram(t), NewProxy(t, scheme), Word()+Word()
			e.Beside("broken", NewDiscord(t)).Behind(proxy)
			e.Model.Behind(proxy)
			e.Set("channels.broken.proxy", proxy.URL(wrong))
			e.MainModel()["proxy"] = proxy.URL(wrong)
			explanation := e.Start().Slash(Owner, "hello")
			e.AwaitLog(`"channel is down" channel=broken`)
			Lacks(t, "the chat and the log", explanation+e.Log(), wrong)
		})
	}
}

func TestChatWebhooksLeadToAnAnswer(t *testing.T) {
	t.Parallel()
	for name, platform := range map[string]func(testing.TB) Platform{"telegram": NewTelegram, "qq": NewQQ} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			e := New(t, platform(t).(interface{ Webhook() Platform }).Webhook())
			e.Launch()
			e.AwaitLog(`"channel is up" channel=` + name)
			e.Turn(Incoming{From: Ann})
			// A platform does not repeat what was acknowledged, so by then it must be stored.
			gate, answer := make(chan struct{}), Word()
			e.Send(Incoming{From: Ben}, func(Request) Reply { return Reply{Text: answer, Gate: gate} })
			e.Kill()
			close(gate)
			e.Launch()
			e.AwaitText(DM(Ben), answer)
			if e.Connections() > 0 {
				t.Error("the daemon also polled or opened the gateway")
			}
		})
	}
}

func TestChatOneBotLeadsToAnAnswer(t *testing.T) {
	t.Parallel()
	talk := func(t *testing.T, e *Env) {
		t.Helper()
		e.Turn(Incoming{From: Ann})
		e.Turn(Incoming{From: Ann, Group: 7, Mention: true})
		Has(t, "/whoami", e.Slash(Owner, "/whoami"), e.Person(Owner), e.Says("owner", "主人"))
	}
	t.Run("forward", func(t *testing.T) {
		t.Parallel()
		talk(t, Start(t, NewOneBot(t)))
	})
	t.Run("reverse", func(t *testing.T) {
		t.Parallel()
		bridge := NewOneBot(t).Reverse()
		e := New(t, bridge)
		e.Launch()
		e.AwaitLog("waiting for the bridge")
		bridge.Dial()
		e.Await("the daemon's greeting", func() bool { return e.Connections() > 0 })
		talk(t, e)
	})
}

func TestChatDiscordCatchesUpAfterDowntime(t *testing.T) {
	t.Parallel()
	for name, resumable := range map[string]bool{"resumed": true, "new session": false} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			e := Start(t, NewDiscord(t))
			private, group := Incoming{From: Ann}, Incoming{From: Ann, Group: 7, Mention: true}
			e.Turn(private)
			e.Turn(group)
			e.Stop()
			if !resumable {
				e.Platform.(*Discord).EndSession()
			}
			first, second, inPrivate, inGroup := Word(), Word(), Word(), Word()
			e.Deliver(Incoming{From: Ann, Text: first})
			cue := e.Send(Incoming{From: Ann, Text: second}, Say(inPrivate))
			e.Send(group, Say(inGroup))
			e.Start().AwaitText(DM(Ann), inPrivate)
			e.AwaitText(Group(7), inGroup)
			before, _, _ := strings.Cut(e.AwaitRequest(cue, 0).Text(), second)
			Has(t, "what precedes the second message", before, first)

			if text := e.Turn(private).Text(); strings.Count(text, first) != 1 {
				t.Errorf("the history does not have the missed message once: %q", text)
			}
			Lacks(t, "the group's request", e.Turn(group).Text(), first)
			e.Once(DM(Ann), inPrivate)
			e.Once(Group(7), inGroup)
		})
	}
}

func TestChatInTheTerminalLeavesOtherChannelsWorkForTheDaemon(t *testing.T) {
	e := OnTelegram(t).Set("channels.telegram.token", "${RIG_TOKEN:-}").Set("channels.telegram.allow", []string{"${RIG_ALLOW:-1}"})
	credentials := []string{"RIG_TOKEN=" + TelegramToken, "RIG_ALLOW=*"}
	e.Environ = credentials
	unanswered := e.Start().Send(Incoming{From: Ben}, Stall)
	e.AwaitRequest(unanswered, 0)
	reminder := missReminder(t, e, func() { e.Stop() })
	answer := Word()
	e.Model.On(unanswered, Say(answer))

	e.Environ = nil
	cue, reply := Word(), Word()
	e.Model.On(cue, func(Request) Reply { return Reply{Text: reply, Delay: Settle} })
	if got := e.Pipe(cue+"\n", e.Command("chat")); got != reply+"\n" {
		t.Errorf("the chat printed %q, want only %q", got, reply)
	}
	restarted := time.Now()
	e.Environ = credentials
	e.Start().AwaitText(DM(Ben), answer)
	e.AwaitText(DM(Ann), alarm+reminder)
	if requests := e.Model.Requests(unanswered); requests[len(requests)-1].At.Before(restarted) {
		t.Error("the terminal chat ran another channel's turn")
	}
	e.Flush(Ann)
	e.Once(DM(Ann), alarm+reminder)
	e.Once(DM(Ben), answer)
}
