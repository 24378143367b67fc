package audit

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestWhatMayBeAPasswordIsLeftOut(t *testing.T) {
	for _, c := range []struct{ tool, args, stays string }{
		{"browser", `{"action": "type", "ref": "e3", "text": "opensesame", "_intent": "Typing opensesame"}`, `"ref":"e3"`},
		{"browser", `{"action": "type", "words": "opensesame"}`, "type"},
		{"browser", `"{\"action\": \"script\", \"script\": \"p.value = 'opensesame'\"}"`, `"action":"script"`},
		{"browser", `{"action": "type", "text": "opensesame`, omitted},
		{"plan", `{"steps": [{"id": "a", "tool": "browser", "args": {"action": "type", "text": "opensesame"}}]}`, "browser"},
		{"plan", `{"steps": [{"id": "a", "tool": "browser", "args": "{\"text\": \"opensesame\"}"}]}`, "browser"},
		{"fetch", `{"url": "https://example.org/?q=tea&pw=opensesame", "headers": ["X-A: opensesame"], "body": "p=opensesame"}`, "q=tea"},
		{"routine", `{"name": "login", "parameters": ["word=opensesame"]}`, "login"},
		{"site_fill", `{"user": "ann", "login": {"Passcode": "opensesame"}}`, "ann"},
		{"shell", `{"command": "curl -u ann:opensesame a; sshpass -p 'opensesame' ssh b; mysql -h c -popensesame; d --password opensesame"}`, "ssh b"},
		{"memory", `{"text": "Ann likes tea"}`, "likes tea"},
	} {
		if args, _ := Mask(c.tool, c.args, ""); strings.Contains(args, "opensesame") || !strings.Contains(args, c.stays) {
			t.Errorf("%s became %s", c.args, args)
		}
	}
	if _, failure := Mask("browser", `{"text": "opensesame"}`, "no option is opensesame"); failure != "no option is "+omitted {
		t.Errorf("the error became %q", failure)
	}
}

func TestEraseTakesOneChatsWordsFromEveryFile(t *testing.T) {
	dir := t.TempDir()
	names := []string{"audit.jsonl", "audit-2.jsonl"}
	write := func(name string) func(where, words string) {
		log := New(filepath.Join(dir, name))
		return func(where, words string) {
			log.Info("a<b", "who", "t:5", "where", where, "session", where, "args", words, "ms", 3, "outcome", "error", "error", words)
		}
	}
	for _, name := range names {
		call := write(name)
		call("t:1", "mine")
		call("t:10", "theirs")
		call("t:1/7", "mine")
		if err := Erase(dir, "t:1"); err != nil {
			t.Fatal(err)
		}
		call("t:2", "later")
		data, _ := os.ReadFile(filepath.Join(dir, name))
		var words []string
		for line := range strings.Lines(string(data)) {
			var call struct{ Tool, Args, Error string }
			if err := json.Unmarshal([]byte(line), &call); err != nil || call.Tool != "a<b" {
				t.Errorf("the line %s: %v", line, err)
			}
			words = append(words, call.Args+call.Error)
		}
		if got := strings.Join(words, "|"); got != "|theirstheirs||laterlater" {
			t.Errorf("%s holds %s", name, got)
		}
	}
}

func TestEraseTakesAPersonsWordsFromGroups(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "audit.jsonl")
	log := New(path)
	for _, c := range [][3]string{{"t:1", "", "mine"}, {"q:9", "t:1", "mine"}, {"t:10", "", "theirs"}} {
		log.Info("a", "who", c[0], "where", "t:-7", "session", "t:-7", "args", c[2], "ms", 3, "person", c[1], "outcome", "ok")
	}
	if err := Erase(dir, "t:1"); err != nil {
		t.Fatal(err)
	}
	if data, _ := os.ReadFile(path); strings.Contains(string(data), "mine") || !strings.Contains(string(data), "theirs") {
		t.Errorf("the log holds %s", data)
	}
}

func TestTheErrorOfMalformedArgumentsIsLeftOut(t *testing.T) {
	if args, failure := Mask("browser", `{"text": hunter22}`, `cannot read {"text": hunter22}`); args != omitted || failure != omitted {
		t.Errorf("the line holds %q and %q", args, failure)
	}
}
