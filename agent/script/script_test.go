package script

import (
	"strings"
	"testing"
)

func TestValuesStayText(t *testing.T) {
	values := map[string]string{"city": "São Paulo", "odd": `a"; rm -rf ~ & {{city}}`, "repo": "golang/go?", "site": "https://example.org/a"}
	for args, want := range map[string]string{
		`{"text": "{{odd}} in {{city}}", "n": 1e3, "x": null}`: `{"n":1e3,"text":"a\"; rm -rf ~ & {{city}} in São Paulo","x":null}`,
		`{"url": "{{site}}?q={{city}}&r={{steps.1}}"}`:         `{"url":"https://example.org/a?q=S%C3%A3o%20Paulo&r=a%26b"}`,
		`{"url": "https://example.org/{{repo}}"}`:              `{"url":"https://example.org/golang/go%3F"}`,
		`{"command": "grep '{{city}}' x"}`:                     `{"command":"grep 'São Paulo' x"}`,
		`{"code": "f'{{{city}}} {{.Name}} {{'"}`:               `{"code":"f'{São Paulo} {{.Name}} {{'"}`,
		`{"list": [{"a": "{{city}}"}]}`:                        `{"list":[{"a":"São Paulo"}]}`,
		`{"command": "echo {{odd}}"}`:                          "step 2: odd goes into a command",
		`{"script": "go('{{steps.1}}')"}`:                      "steps.1 goes into a script",
		strings.Repeat("[", 5000) + strings.Repeat("]", 5000):  "nested more than 32",
		`{"text": "{{steps.2}}"}`:                              "has not run yet",
	} {
		s := &Script{Values: values, Steps: []Step{{ID: "1", State: Succeeded, Result: "a&b\n"}, {ID: "2", Args: args}}}
		call, err := s.Start(nil, s.Steps[1])
		if err != nil && !strings.Contains(err.Error(), want) || err == nil && call.Args != want {
			t.Errorf("%s gave %s, %v", args, call.Args, err)
		}
	}
}

func TestCheck(t *testing.T) {
	s := &Script{Values: map[string]string{"city": "Paris"}, Done: 1, Steps: []Step{{ID: "1", Expect: "in {{city}}"}}}
	for result, ok := range map[string]bool{"sunny in Paris": true, "sunny in Rome": false, "error: not in Paris": true} {
		if s.Check(nil, s.Steps[0], result, true) == nil {
			t.Errorf("%q passed as the result of a failed call", result)
		}
		if err := s.Check(nil, s.Steps[0], result, false); (err == nil) != ok {
			t.Errorf("%q gave %v", result, err)
		}
	}
}

func TestArgumentsEncodedTwiceAreFilledByField(t *testing.T) {
	s := &Script{Values: map[string]string{"x": "a; b"}, Steps: []Step{{ID: "1", Args: `"{\"command\": \"echo {{x}}\"}"`}}}
	if call, err := s.Start(nil, s.Steps[0]); err == nil {
		t.Errorf("the command took shell syntax: %s", call.Args)
	}
}
