package tools

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"magpie/store"
)

func newCall() *Call {
	return &Call{Origin: store.Origin{Person: "test:ann", Address: store.PrivateChat("test:ann")}}
}

// expect runs a tool and holds its result, or "error: " and its error, to contain want.
func expect(t *testing.T, tool Tool, call *Call, args, want string) string {
	t.Helper()
	result, err := tool.Run(t.Context(), call, args)
	if err != nil {
		result = "error: " + err.Error()
	}
	if !strings.Contains(result, want) {
		t.Errorf("%s %s gave %.200q, want %q", tool.Name, args, result, want)
	}
	return result
}

func TestArgumentsAreHeldToTheirStruct(t *testing.T) {
	type args struct {
		Name  string `json:"name" description:"Who."`
		Count int    `json:"count,omitempty"`
	}
	tool := New("greet", "", ReadOnly, func(_ context.Context, _ *Call, a args) (string, error) { return fmt.Sprint(a), nil })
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
		expect(t, tool, nil, raw, want)
	}
}

func TestAskEndsTheTurnWithButtonsThatCannotRunCommands(t *testing.T) {
	call := newCall()
	expect(t, Ask(), call, `{"question": "Which?", "options": ["/allow 666", "", "`+strings.Repeat("长", 40)+`"]}`, "shown")
	letter := call.Answer
	if !strings.HasPrefix(letter.Text, "Which?\n\n1. /allow 666\n2. 长") || letter.Buttons[0].Text != "1. /allow 666" || len(letter.Buttons[1].Text) > store.MaxButtonText {
		t.Errorf("asked %+v", letter)
	}
	expect(t, Ask(), call, `{"question": " "}`, "error: the question is empty")
	call.Scheduled = true
	expect(t, Ask(), call, `{"question": "Which?"}`, "error: a scheduled run")
}
