package routines

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"magpie/agent/script"
	"magpie/internal/feature"
	"magpie/internal/workspace"
	"magpie/store"
)

func newCall(t *testing.T) *feature.Call {
	space, err := workspace.Folders(t.TempDir()).Open("test:ann")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(space.Close)
	return &feature.Call{Workspace: space}
}

// turn is a turn's entries, from triples of a tool, its arguments and its result.
func turn(calls ...string) []store.Entry {
	entries := []store.Entry{{Role: store.User, Opens: true}}
	for i := 0; i < len(calls); i += 3 {
		entries = append(entries, store.Entry{Role: store.Assistant, Calls: []store.Call{{Name: calls[i], Args: calls[i+1]}}}, store.Entry{Role: store.Tool, Text: calls[i+2], Failed: strings.HasPrefix(calls[i+2], "error: ")})
	}
	return entries
}

func TestSavedTurnLoadsWithOtherValues(t *testing.T) {
	call := newCall(t)
	call.History = append(turn("shell", `{"command": "earlier"}`, "ok"), turn(
		"browser", `{"action": "open", "url": "https://example.org/?q=Paris"}`, "Weather\n[e1 link Home] [e12 button Show Paris]\n",
		"read_file", `{"path": "missing"}`, "error: no",
		"browser", `{"action": "click", "ref": "e12", "submit": true}`, "sunny",
		"write_file", `{"path": "007", "content": "true\n  two: Paris\n2026-01-01"}`, "ok")...)
	call.History = append(call.History, turn("load_tools", `{}`, "Loaded.")...)
	saved, err := tool().Run(t.Context(), call, `{"action": "save", "name": "天气", "description": "The forecast", "parameters": ["city=Paris"]}`)
	if err != nil || !strings.Contains(saved, "      action: open\n") {
		t.Fatalf("saved %s: %v", saved, err)
	}
	s, err := Load(call.Workspace, "天气 city=New York", time.Unix(0, 0).UTC())
	if err != nil {
		t.Fatal(err)
	}
	want := `map[city:New York today:1970-01-01] [{1 browser {"action":"open","url":"https://example.org/?q={{city}}"} [e12 button Show {{city}}} ` +
		`{2 browser {"action":"click","ref":"e12","submit":true} } {3 write_file {"content":"true\n  two: {{city}}\n2026-01-01","path":"007"} }]`
	if got := fmt.Sprint(s.Values, " ", shown(s.Steps)); got != want {
		t.Errorf("loaded %s", got)
	}
	if listed, _ := tool().Run(t.Context(), call, `{"action": "list"}`); listed != "/run 天气 city=Paris — The forecast" {
		t.Errorf("listed %q", listed)
	}
	if _, err := Load(call.Workspace, "天气 town=Rome", time.Now()); err == nil || !strings.Contains(err.Error(), "/run 天气 city=Paris") {
		t.Errorf("an unknown parameter gave %v", err)
	}
	if _, err := tool().Run(t.Context(), call, `{"action": "remove", "name": "天气"}`); err != nil || strings.Contains(list(call.Workspace, ""), "天气") {
		t.Errorf("removing gave %v", err)
	}
}

func TestFilesAsPeopleWriteThem(t *testing.T) {
	call := newCall(t)
	for text, want := range map[string]string{
		"\ufeffsteps:\r\n- tool: system\r\n- {tool: x, args: {at: 2031-07-01, n: 007}}\r\n": `[{1 system {} } {2 x {"at":"2031-07-01","n":"007"} }]`,
		"steps: [{tool: x, args: {a: \xb1\xb1\xbe\xa9}}]":                                   `{"a":"北京"}`,
		"":                    "needs 1 to 40 steps",
		"steps: [{args: {}}]": "each with a tool",
		"step: []":            "line 1",
		"steps: [{tool: x, args: {a: {{city}}}}]":       "needs quotes",
		"steps: [{tool: x, args: {a: &x [1], b: *x}}]":  "without aliases",
		"#" + strings.Repeat("x", maxSize) + "\nsteps:": "256 KB",
	} {
		if err := call.Workspace.Write(pathOf("a"), strings.NewReader(text)); err != nil {
			t.Fatal(err)
		}
		s, err := Load(call.Workspace, "a", time.Now())
		got := fmt.Sprint(err)
		if err == nil {
			got = shown(s.Steps)
		}
		if !strings.Contains(got, want) {
			t.Errorf("%.60q gave %s", text, got)
		}
	}
	for _, name := range []string{"", "nope", "../a"} {
		if _, err := Load(call.Workspace, name, time.Now()); err == nil || !strings.Contains(err.Error(), "/run lists") {
			t.Errorf("%q gave %v", name, err)
		}
	}
}

func TestSavingMarksOnlyWholeValuesAndKeepsTheRest(t *testing.T) {
	for _, c := range []struct{ args, parameter, want string }{
		{`{"url":"https://a/?q=New%20York&r=New+York"}`, "city=New York", `q={{city}}\u0026r={{city}}`},
		{`{"text":"top 1 of 2021"}`, "n=1", "top {{n}} of 2021"},
		{`{"text":"北京天气"}`, "city=北京", "{{city}}天气"},
		{`{"a":"\tx\ty\n1\t2\n","b":"  x\ny\r\n","c":"\n\nx"}`, "n=2", `{"a":"\tx\ty\n1\t{{n}}\n","b":"  x\ny\r\n","c":"\n\nx"}`},
		{`{"text":"Paris"}`, "city=Rome", "would change nothing"},
		{`{"command":"ls *.csv"}`, "files=*.csv", "goes into a command"},
	} {
		call := newCall(t)
		call.History = turn("tool", c.args, "ok")
		_, err := tool().Run(t.Context(), call, `{"action": "save", "name": "a", "parameters": ["`+c.parameter+`"]}`)
		got := fmt.Sprint(err)
		if s, err := Load(call.Workspace, "a", time.Now()); err == nil {
			got = s.Steps[0].Args
		}
		if !strings.Contains(got, c.want) {
			t.Errorf("%s with %s gave %s", c.args, c.parameter, got)
		}
	}
}

func TestSavingAsksWhichTurnIsMeant(t *testing.T) {
	call := newCall(t)
	call.History = append(turn("work", `{}`, "ok"), turn("lookup", `{}`, "ok")...)
	for which, want := range map[string]string{"": "set turn", "this": "tool: lookup", "previous": "tool: work"} {
		if saved, err := tool().Run(t.Context(), call, `{"action": "save", "name": "a", "turn": "`+which+`"}`); !strings.Contains(fmt.Sprint(saved, err), want) {
			t.Errorf("%q gave %s, %v", which, saved, err)
		}
	}
}

func shown(steps []script.Step) string {
	var all []string
	for _, step := range steps {
		all = append(all, fmt.Sprintf("{%s %s %s %s}", step.ID, step.Tool, step.Args, step.Expect))
	}
	return fmt.Sprint(all)
}
