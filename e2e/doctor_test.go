//go:build unix

package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	. "magpie/e2e/rig"
)

// isolate fails the scenario on any request to a host other than the fakes', and leaves Chromium off the PATH.
func isolate(t *testing.T, e *Env) *Env {
	t.Helper()
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		t.Errorf("a request was meant for %s", r.Host)
		w.WriteHeader(http.StatusForbidden)
	}))
	t.Cleanup(proxy.Close)
	e.Environ = append(e.Environ, "HTTPS_PROXY="+proxy.URL, "HTTP_PROXY="+proxy.URL, "PATH="+e.Dir)
	return e
}

// examine runs the doctor, checks its status, and returns each check's findings as lines of "status: detail | fix".
func examine(t *testing.T, e *Env) map[string]string {
	t.Helper()
	cmd := e.Command("doctor", "--json")
	output, _ := cmd.Output()
	var findings []struct{ Check, Status, Detail, Fix string }
	if err := json.Unmarshal(output, &findings); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	Lacks(t, "the report", string(output), ModelKey, TelegramToken[7:], DiscordToken, QQSecret)
	found, want := map[string]string{}, 0
	for _, f := range findings {
		found[f.Check] += fmt.Sprintf("%s: %s | %s\n", f.Status, f.Detail, f.Fix)
		if f.Status != "ok" && f.Fix == "" {
			t.Errorf("%+v has no fix", f)
		}
		if f.Status == "fail" {
			want = 1
		}
	}
	if got := cmd.ProcessState.ExitCode(); got != want {
		t.Errorf("exit status = %d, want %d, after %s", got, want, output)
	}
	return found
}

func withSideModels(e *Env) {
	for _, key := range []string{"memory.embedding", "voice.transcription", "voice.speech"} {
		e.Set(key+".model", "side").Set(key+".base_url", e.Model.URL)
	}
}

func TestDoctorLeavesARunningDaemonConnected(t *testing.T) {
	e := isolate(t, OnTelegram(t))
	others := []*Env{e.Beside("discord", NewDiscord(t)), e.Beside("qq", NewQQ(t)), e.Beside("onebot", NewOneBot(t))}
	withSideModels(e)
	e.Model.Answer("/embeddings", 200, `{"data": [{"index": 0, "embedding": [1, 0]}]}`)
	e.Model.Answer("/audio/transcriptions", 200, `{"text": ""}`)

	found := examine(t, e)
	for _, check := range []string{"configuration", "model main", "embedding", "transcription", "speech", "channel telegram", "channel discord", "channel qq", "channel onebot", "store", "clock"} {
		if !strings.HasPrefix(found[check], "ok: ") || strings.Contains(found[check], "fail: ") {
			t.Errorf("without a daemon, %s gave %q", check, found[check])
		}
	}
	if _, err := os.Stat(e.DataDir()); err == nil || e.Connections()+others[0].Connections()+others[1].Connections() > 0 {
		t.Error("the doctor made the data folder, polled or logged in to a gateway")
	}

	e.Start()
	e.Await("every channel, and the long poll", func() bool {
		up := strings.Count(e.Log(), "channel is up") - strings.Count(e.Log(), `is up" channel=terminal`)
		return up >= 4 && e.Connections() >= 2
	})
	connections := func() string {
		return fmt.Sprint(others[0].Connections(), others[1].Connections(), others[2].Connections())
	}
	before := connections()
	e.Environ = append(e.Environ, "RIG_MODEL_KEY=") // as with a service, only the daemon has the secrets
	found = examine(t, e)
	if after := connections(); after != before {
		t.Errorf("the logins went from %s to %s", before, after)
	}
	for _, name := range []string{"telegram", "discord", "qq", "onebot"} {
		Has(t, name, found["channel "+name], "ok: the daemon is connected")
	}
	Has(t, "the store", found["store"], "ok: takes writes")
	Has(t, "the model", found["model main"], "ok: answered")
	e.Turn(Incoming{From: Ann})
}

func TestDoctorNamesEachFaultWithItsFix(t *testing.T) {
	e := isolate(t, OnTelegram(t).OnFile()) // one fault is a damaged file
	late := []string{"Date", time.Now().Add(time.Hour).UTC().Format(http.TimeFormat)}
	e.Model.Answer("/chat/completions", 401, `{"error": {"message": "Incorrect API key: `+ModelKey+`"}}`, late...)
	withSideModels(e)
	e.Model.Answer("/embeddings", 404, `{"error": {"message": "no such model"}}`)
	e.Model.Answer("/audio/transcriptions", 401, `{"error": {"message": "bad key"}}`)
	e.Platform.(*Telegram).Answer("/getWebhookInfo", 200, `{"ok": true, "result": {"url": "https://other.example/hidden-path"}}`)
	e.Beside("discord", NewDiscord(t)).Platform.(*Discord).Answer("/applications/@me", 200, `{"id": "4242", "flags": 0}`)
	e.Beside("qq", NewQQ(t)).Platform.(*QQ).Answer("/users/@me", 401, `{"code": 11298}`)
	for name, platform := range map[string]Platform{"t": NewTelegram(t), "d": NewDiscord(t), "o": NewOneBot(t)} {
		e.Beside(name, platform)
		e.Set("channels."+name+".token", "1:wrong-token")
	}
	e.Write("data/magpie.db", strings.Repeat("not a store ", 2000))

	found := examine(t, e)
	for check, parts := range map[string][]string{
		"model main":       {"fail: key refused", "API key"},
		"embedding":        {"fail: ", "no such model", "check the model's name"},
		"transcription":    {"fail: key refused", "API key"},
		"channel telegram": {"warn: privacy mode", "/setprivacy", "webhook at other.example"},
		"channel discord":  {"warn: the Message Content intent is off", "Developer Portal"},
		"channel qq":       {"fail: ", "public IP to the allow list"},
		"channel t":        {"fail: ", "@BotFather"},
		"channel d":        {"fail: ", "Developer Portal"},
		"channel o":        {"fail: the bridge refused the token"},
		"chromium":         {"warn: ", "apt install chromium"},
		"store":            {"fail: ", "magpie store rollback"},
		"clock":            {"behind", "set-ntp"},
	} {
		Has(t, check, found[check], parts...)
	}
	Lacks(t, "the report", fmt.Sprint(found), "hidden-path", "wrong-token")

	e.Set("data_dir", filepath.Join(e.ConfigPath(), "data")).Set("channels", nil).Set("owners", nil)
	Has(t, "the disk", examine(t, e)["disk"], "fail: ", "data_dir")
	Has(t, "a misspelt key", examine(t, e.Set("modles", 1))["configuration"], "fail: ", "did you mean models")
}
