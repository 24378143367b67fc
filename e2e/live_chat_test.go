//go:build unix

package e2e

import (
	"encoding/json"
	"errors"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	. "magpie/e2e/rig"
)

// onLiveChat prepares a daemon whose model is that of .ci/real-chat. It is slow, so its turns and replies are kept short.
func onLiveChat(t *testing.T, api string) *Env {
	m := liveServer(t, "MAGPIE_LIVE_CHAT")
	m["api"], m["api_key"], m["temperature"], m["max_tokens"] = api, os.Getenv("MAGPIE_LIVE_CHAT_KEY"), 0, 250
	return New(t, NewTelegram(t)).Set("models", []Fields{m}).Set("agent.max_steps", 4).Set("memory.reflect", false).
		Set("tools", []Fields{{"for": "members", "deny": []string{"web", "browser"}}})
}

// askLive has one person after another ask for a thing, each in other words, until it is done.
func askLive(t *testing.T, e *Env, person int64, done func(Sent) bool, ways ...string) {
	t.Helper()
	for i, text := range ways {
		person := person + int64(i)
		e.Deliver(Incoming{From: person, Text: text})
		for !strings.Contains(e.Slash(person, "/status"), "Working: no\nMessages to answer: 0") { // which the turn's deadline bounds
			time.Sleep(5 * time.Second)
		}
		worked := Eventually(10*time.Second, func() bool { return slices.ContainsFunc(e.Board().In(DM(person)), done) })
		t.Logf("%q worked: %v\n%s", text, worked, e.Slash(person, "/why"))
		if worked {
			return
		}
	}
	t.Error("it was never done")
}

func TestLiveChatMainJob(t *testing.T) {
	for _, api := range []string{"openai", "responses", "anthropic"} {
		t.Run(api, func(t *testing.T) {
			e := onLiveChat(t, api)
			report, _ := e.Command("doctor").CombinedOutput() // other checks depend on the machine
			Has(t, "the doctor's report", string(report), "8192")
			e.Start()
			isFile := func(s Sent) bool {
				return len(s.Files) == 1 && s.Files[0].Name == "a.txt" && string(s.Files[0].Data) == "hello"
			}
			askLive(t, e, 2010, isFile, "Write the word hello to the file a.txt, then send the file to me.",
				`Use write_file to put "hello" in a.txt. Then use send_file on a.txt.`)
			isReminder := func(s Sent) bool {
				return strings.HasPrefix(s.Text, "⏰") && strings.Contains(strings.ToLower(s.Text), "tea")
			}
			askLive(t, e, 2020, isReminder, "Remind me in 5 seconds to drink my tea.", "Create a reminder in 5s with the text tea.",
				`Use schedule with only these arguments: action "create", text "tea", in "5s".`)
		})
	}
}

// The score is the model's, so any will do, as long as each task reaches it. With MAGPIE_LIVE_REPORT, the transcripts are written to that file.
func TestLiveChatEval(t *testing.T) {
	eval := onLiveChat(t, "openai").Command("eval", "--yes", "--json")
	eval.Stderr = os.Stderr
	output, err := eval.Output()
	if path := os.Getenv("MAGPIE_LIVE_REPORT"); path != "" {
		err = errors.Join(err, os.WriteFile(path, output, 0o644))
	}
	var report evalReport
	if err := errors.Join(err, json.Unmarshal(output, &report)); err != nil {
		t.Fatal(err)
	}
	t.Logf("%d of %d passed, in %d steps and %d tokens", report.Passed, len(report.Tasks), report.Steps, report.Tokens)
	for _, task := range report.Tasks {
		if task.Tokens == 0 {
			t.Errorf("%s never reached the model: %q", task.Task, task.Faults)
		}
	}
}
