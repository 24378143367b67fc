//go:build unix

package e2e

import (
	"regexp"
	"strings"
	"syscall"
	"testing"

	. "magpie/e2e/rig"
)

// reload saves the settings, as `check` does, and waits until the daemon has taken them.
func reload(e *Env) {
	const done = "the configuration is reloaded"
	before := strings.Count(e.Log(), done)
	e.Run("check")
	e.Await("a reload", func() bool { return strings.Count(e.Log(), done) > before })
}

func TestOperateConfigReloadsAndSurvivesABrokenEdit(t *testing.T) {
	e, gate, answer, reminder := OnTelegram(t).Start(), make(chan struct{}), Word(), Word()
	Worked(t, e.Use(Ann, Tool("shell", "command", "sleep 600", "background", true)))
	e.Slash(Ann, "/remind 2s "+reminder)
	e.Slash(Ann, "/remind 2h never")
	cue := e.Send(Incoming{From: Ben}, func(Request) Reply { return Reply{Text: answer, Gate: gate} })
	e.Write("config.yaml", "models: [")
	e.AwaitText(DM(Owner), "line 1")
	e.Turn(Incoming{From: Ann})

	e.MainModel()["model"] = "newer"
	reload(e)
	Has(t, "the model", e.Turn(Incoming{From: Ann}).Model, "newer")
	Has(t, "her jobs", e.Slash(Ann, "/jobs"), "sleep 600")
	close(gate)
	e.AwaitText(DM(Ben), answer)
	e.AwaitText(DM(Ann), alarm+reminder)
	e.Flush(Ann)
	e.Once(DM(Ann), alarm+reminder)
	e.Once(DM(Owner), "line 1")
	Lacks(t, "her chat", e.Board().Text(DM(Ann)), alarm+"never")
	if requests, ups := len(e.Model.Requests(cue)), strings.Count(e.Log(), `"channel is up" channel=telegram`); requests != 1 || ups != 1 {
		t.Errorf("the running turn made %d requests, and the channel connected %d times", requests, ups)
	}
}

func TestOperateChangedChannelAloneReconnects(t *testing.T) {
	e := OnTelegram(t)
	discord := e.Beside("discord", NewDiscord(t))
	e.Start().AwaitLog(`"channel is up" channel=discord`)
	discord.Turn(Incoming{From: Ann})
	e.Set("channels.discord.pace", true).Set("channels.telegram.allow", []int64{Ann})
	reload(e)
	ups := func(channel string) int { return strings.Count(e.Log(), `"channel is up" channel=`+channel) }
	e.Await("a new connection", func() bool { return ups("discord") == 2 })
	discord.Turn(Incoming{From: Ann})
	Has(t, "the answer to one who is no longer allowed", e.Slash(Ben, "/help"), e.Person(Ben))

	if err := syscall.Kill(e.PID(), syscall.SIGHUP); err != nil {
		t.Fatal(err)
	}
	e.Await("a reload", func() bool { return strings.Count(e.Log(), "is reloaded") == 2 })
	if e.Turn(Incoming{From: Ann}); ups("telegram") != 1 || ups("discord") != 2 {
		t.Errorf("Telegram connected %d times, and Discord %d", ups("telegram"), ups("discord"))
	}
}

func TestMemoryFollowsALinkAndForgettingEndsPrograms(t *testing.T) {
	e, fact := OnTelegram(t), Word()
	discord := e.Beside("discord", NewDiscord(t))
	e.Start().AwaitLog(`"channel is up" channel=discord`)
	Worked(t, discord.Use(Ann, Tool("memory", "action", "save", "text", "The boat is called "+fact)))
	code := regexp.MustCompile(`/link [A-Z0-9]+`).FindString(e.Slash(Ann, "/link"))
	Has(t, "the warning", discord.Slash(Ann, code), "memories")
	discord.Slash(Ann, code+" yes")
	e.AwaitText(DM(Ann), "are linked now")
	Has(t, "a search", e.Use(Ann, Tool("memory", "action", "search", "query", "boat")), fact)

	Worked(t, e.Use(Ann, Tool("shell", "command", "sleep 600", "background", true)))
	e.Slash(Ann, "/forget all")
	Has(t, "the report", e.Slash(Ann, "/forget all yes"), "are erased")
	Lacks(t, "her jobs", e.Slash(Ann, "/jobs"), "sleep 600")
}

func TestReloadHandsTheNameWebBackToTheConsole(t *testing.T) {
	e := OnTelegram(t)
	operator := withConsole(t, e)
	e.Beside("web", NewDiscord(t))
	e.Start().AwaitLog(`"channel is up" channel=web2`)
	delete(e.Settings["channels"].(map[string]any), "web")
	reload(e)
	operator.awaitUp(e)
	chat := operator.beginChat()
	operator.say(chat, "k", "/whoami")
	operator.follow(chat + "/events")("terminal:local")
}

func TestReloadTakesAnEmptiedFileForABrokenEdit(t *testing.T) {
	e := OnTelegram(t).Set("data_dir", "data").Start()
	e.Write("config.yaml", "\n")
	e.AwaitText(DM(Owner), "is empty")
	e.Turn(Incoming{From: Ann})
}

func TestReloadKeepsAListenersPort(t *testing.T) {
	t.Parallel()
	bridge := NewOneBot(t).Reverse()
	e := New(t, bridge)
	e.Launch()
	e.AwaitLog("waiting for the bridge")
	e.Set("channels.onebot.pace", true)
	reload(e)
	e.Await("a new listener", func() bool { return strings.Count(e.Log(), "waiting for the bridge") == 2 })
	bridge.Dial()
	e.AwaitLog(`"channel is up" channel=onebot`)
	e.Turn(Incoming{From: Ann})
	Lacks(t, "the log", e.Log(), "already in use")
}
