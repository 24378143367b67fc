package audit

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestWhatMayBeAPasswordIsLeftOut(t *testing.T) {
	for args, stays := range map[string]string{
		`{"action": "type", "ref": "e3", "text": "opensesame", "_intent": "Typing opensesame"}`:               `"ref":"e3"`,
		`"{\"action\": \"script\", \"script\": \"p.value = 'opensesame'\"}"`:                                  `"action":"script"`,
		`{"action": "type", "text": "opensesame`:                                                              omitted,
		`{"steps": [{"id": "a", "tool": "browser", "args": {"action": "type", "text": "opensesame"}}]}`:       "browser",
		`{"steps": [{"id": "a", "tool": "shell", "args": "{\"command\": \"login opensesame\"}"}]}`:            "login",
		`{"url": "https://ann:opensesame@example.org/tea?p=opensesame", "headers": ["X-A: opensesame"]}`:      "https://example.org/tea",
		`{"url": "ann:opensesame@example.org"}`:                                                               omitted,
		`{"name": "login", "parameters": ["word=opensesame"], "form": {"name": "opensesame"}, "pin": 4711}`:   `"pin":"[omitted]"`,
		`{"code": "ftp.login('ann', 'opensesame')"}`:                                                          "code",
		`{"path": ".netrc", "content": "opensesame"}`:                                                         ".netrc",
		`{"command": "echo opensesame | sudo -S id && P=opensesame ./go; Q=opensesame"}`:                      `"echo sudo ./go [omitted]"`,
		`{"command": "a 'x; opensesame ' \"\\\"| opensesame \" y\\;opensesame # it's\nb <<E\nopensesame\nE"}`: `"a b [omitted]"`,
	} {
		if masked, failure := Mask(args, "no such opensesame"); strings.Contains(masked+failure, "opensesame") || !strings.Contains(masked, stays) {
			t.Errorf("%s became %s, with the error %q", args, masked, failure)
		}
	}
	if args, failure := Mask(`{"path": "a.txt", "_intent": "Reading"}`, "no such file"); args != `{"path":"a.txt"}` || failure != "no such file" {
		t.Errorf("a call without free text became %s, with the error %q", args, failure)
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
