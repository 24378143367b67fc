package feature

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
)

func TestArgumentsAreHeldToTheirStruct(t *testing.T) {
	type args struct {
		Name  string `json:"name" description:"Who."`
		Count int    `json:"count,omitempty"`
	}
	tool := NewTool("greet", "", ReadOnly, func(_ context.Context, _ *Call, a args) (string, error) { return fmt.Sprint(a), nil })
	var schema struct {
		Required   []string
		Properties map[string]struct{ Type, Description string }
	}
	if err := json.Unmarshal(tool.Schema, &schema); err != nil || fmt.Sprint(schema) != "{[name] map[_intent:{string } count:{integer } name:{string Who.}]}" {
		t.Errorf("the schema is %s", tool.Schema)
	}
	for raw, want := range map[string]string{
		`{"name": "Ann", "count": 2}`:                              "{Ann 2}",
		`{"name": "", "count": "", "other": null, "_intent": "x"}`: "{ 0}",
		`{"name": "Ann", "count": "two"}`:                          "error: the argument count must be a whole number, such as 3",
		`{"name": "Ann", "until": "May"}`:                          "error: there is no argument until; there are count, name",
		`{"name": null}`:                                           "error: the argument name is missing",
		``:                                                         "error: the argument name is missing",
		`{"name": "A`:                                              "error: the arguments are not a valid JSON object",
		`[1]`:                                                      "error: the arguments are not a valid JSON object",
	} {
		result, err := tool.Run(t.Context(), nil, raw)
		if err != nil {
			result = "error: " + err.Error()
		}
		if !strings.Contains(result, want) {
			t.Errorf("%s gave %q, want %q", raw, result, want)
		}
	}
}

func TestDigestStaysSmallWhateverTheText(t *testing.T) {
	for _, text := range []string{strings.Repeat("长", 50000), strings.Repeat("error\n", 50000), strings.Repeat("\n", 50000)} {
		if short := digest(text, 4000, "gone"); len(short) > 4000+pageLine || strings.ToValidUTF8(short, "") != short {
			t.Errorf("%.20q became %d bytes", text, len(short))
		}
	}
}

func TestHooksAreOffWithTheirGroup(t *testing.T) {
	var groups []Group
	for hooks := range (Set{{}, {Hooks: Hooks{Group: Memory}}, {Hooks: Hooks{Group: Skills}}}).Hooks(Memory) {
		groups = append(groups, hooks.Group)
	}
	if !slices.Equal(groups, []Group{"", Skills}) {
		t.Errorf("the hooks are those of %q", groups)
	}
}
