package schema

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
)

func TestSchemasAreRewrittenForProviders(t *testing.T) {
	for source, want := range map[string]string{
		`null`: `}`,
		`{"properties":{"a":{"type":"string","format":"uri","minLength":1,"nullable":true}}}`:                                  `,"a":{"type":"string"}}`,
		`{"$schema":"x","additionalProperties":false,"required":["a","gone"],"properties":{"a":{"type":"array","title":"A"}}}`: `,"a":{"type":"array","items":{}}},"required":["a"]`,
		`{"properties":{"a":true,"b":null,"c":{"type":"file","required":true,"description":"d"}}}`:                             `,"a":{},"b":{},"c":{"description":"d"}}`,
		`{"properties":{"a":{"type":["array","null"],"items":{"const":1}}}}`:                                                   `,"a":{"anyOf":[{"type":"array","items":{"enum":[1]}},{"type":"null"}]}}`,
		`{"properties":{"a":{"type":"integer","minimum":0},"b":{"$ref":"#/properties/a","description":"d"}}}`:                  `,"a":{"type":"integer","minimum":0},"b":{"type":"integer","description":"d","minimum":0}}`,
		`{"$ref":"#/$defs/n","$defs":{"n":{"type":"object","properties":{"next":{"$ref":"#/$defs/n"}}}}}`:                      `,"next":{}}`,
		`{"properties":{"a":{"$ref":"other.json#/a"},"b":{"$ref":"#/required/9"}},"required":[]}`:                              `,"a":{},"b":{}}`,
		`{"oneOf":[{"properties":{"a":{}},"required":["a"]},{"properties":{"b":{}},"required":["b"]}]}`:                        `,"a":{},"b":{}}`,
		`{"allOf":[{"properties":{"a":{}}},{"properties":{"b":{}},"required":["a"]}]}`:                                         `,"a":{},"b":{}},"required":["a"]`,
	} {
		got, err := Portable(decoded([]byte(source)))
		if want = `{"type":"object","properties":{"_intent":{"type":"string"}` + want + `}`; err != nil || string(got) != want {
			t.Errorf("%s\n gives %s, %v\n  want %s", source, got, err, want)
		}
	}
}

type everyKind struct {
	Content string   `json:"content" meant:"*"`
	Text    string   `json:"text,omitempty" meant:"*"`
	Until   string   `json:"until,omitempty" meant:"none"`
	At      string   `json:"at,omitempty"`
	Mode    string   `json:"mode,omitempty" enum:"say,do"`
	Count   int64    `json:"count,omitempty"`
	All     bool     `json:"all,omitempty"`
	Names   []string `json:"names,omitempty"`
	Object  Object   `json:"object,omitzero"`
	Steps   []struct {
		ID    string   `json:"id"`
		After []string `json:"after,omitempty" meant:"0"`
	} `json:"steps,omitempty"`
}

func TestBuiltInToolsTakeArgumentsAsWritten(t *testing.T) {
	run := func(raw string) (string, error) {
		a, err := Decode[everyKind](raw)
		set := strings.Replace(string(Encode(a)), `,"object":{}`, "", 1)
		return strings.TrimSuffix(strings.TrimPrefix(set, `{"content":""`), "}") + a.Object.String() + ";", err
	}
	for _, test := range [][2]string{
		{`"count":"3","all":"True","mode":" DO"`, `,"mode":"do","count":3,"all":true;`},
		{`"count":3.0,"all":1`, `,"count":3,"all":true;`},
		{`"count":" +03.0 "`, `,"count":3;`},
		{`"count":"9007199254740993","at":12345678901234567890`, `,"at":"12345678901234567890","count":9007199254740993;`},
		{`"at":["00:00"],"names":"a"`, `,"at":"00:00","names":["a"];`},
		{`"names":" [\"a\", 0]"`, `,"names":["a","0"];`},
		{`"names":"['a', \"b's\"]"`, `,"names":["a","b's"];`},
		{`"names":"[draft] a"`, `,"names":["[draft] a"];`},
		{`"steps":{"id":0,"after":"None","_intent":"x"}`, `,"steps":[{"id":"0"}];`},
		{`"steps":"[{\"id\":1,\"after\":[0]}]"`, `,"steps":[{"id":"1","after":["0"]}];`},
		{`"object":"{\"z\":0,\"a\":\"\"}"`, `{"z":0,"a":""};`},
		{`"object":"None","text":{},"until":"None"`, `;`},
		{`"text":"none","until":"0"`, `,"text":"none";`},
		{`"text":"0","at":"0","until":"none"`, `,"text":"0","until":"none";`},
		{`"text":"null","at":"null"`, `;`},
		{`"content":"null","at":"null"`, `{"content":"null";`},
		{`"content":0`, `{"content":"0";`},
		{`"content":{"b":[1.50],"a":"<"}`, `{"content":"{\"b\":[1.50],\"a\":\"<\"}";`},
		{`"content":["a"]`, `{"content":"[\"a\"]";`},
		{`"count":"3.5"`, `the argument count must be a whole number, such as 3`},
		{`"count":1e30`, `the argument count is out of range; give a smaller number`},
		{`"all":"maybe"`, `the argument all must be a boolean, such as true`},
		{`"at":["a","b"]`, `the argument at must be a string, such as "text"`},
		{`"names":"[\"a\", \"b"`, `the argument names must be a list, such as ["text"]`},
		{`"names":{"a":"b"}`, `the argument names[0] must be a string, such as "text"`},
		{`"steps":["a"]`, `the argument steps[0] must be an object, such as {"id": "text"}`},
		{`"steps":[{"id":"a"},{}]`, `the argument steps[1].id is missing; give a string, such as "text"`},
	} {
		args := `{"content":"",` + test[0] + `}`
		for _, raw := range []string{args, string(Encode(args))} {
			got, err := run(raw)
			if err != nil {
				got = err.Error()
			}
			if got != test[1] {
				t.Errorf("%s\n gives %s\n  want %s", raw, got, test[1])
			}
		}
	}
}

// fitCases hold the schema of an optional argument, a value, and what is sent: nothing if it is dropped.
var fitCases = []struct{ schema, given, want, problem string }{
	{`{"type":"integer"}`, `"0"`, `0`, ""},
	{`{"type":"integer"}`, `"12345678901234567890.0"`, `12345678901234567890`, ""},
	{`{"type":"integer"}`, `null`, ``, ""},
	{`{"type":"integer"}`, `"0s"`, ``, ""},
	{`{"type":"integer","minimum":1}`, `0`, ``, ""},
	{`{"type":"integer","minimum":1}`, `-1`, `-1`, ""},
	{`{"type":["number","null"],"exclusiveMinimum":0}`, `"0"`, ``, ""},
	{`{"type":"number"}`, `".50"`, `0.5`, ""},
	{`{"type":"boolean"}`, `"False"`, `false`, ""},
	{`{"type":"string"}`, `""`, `""`, ""},
	{`{"type":"string"}`, `"None"`, `"None"`, ""},
	{`{"type":"string"}`, `1.10`, `"1.10"`, ""},
	{`{"type":"string"}`, `[]`, ``, ""},
	{`{"type":"string","nullable":true}`, `null`, `null`, ""},
	{`{"type":"string","minLength":1}`, `""`, ``, ""},
	{`{"type":"string","pattern":"^[a-f]+$"}`, `"null"`, ``, ""},
	{`{"type":"string","pattern":"(?=a)"}`, `""`, `""`, ""},
	{`{"type":"string","format":"date-time"}`, `""`, ``, ""},
	{`{"type":"string","enum":["asc","none"]}`, `"None"`, `"none"`, ""},
	{`{"type":"string","enum":["asc"]}`, `""`, ``, ""},
	{`{"enum":["a","A"]}`, `"A"`, `"A"`, ""},
	{`{"enum":[1,2]}`, `"2"`, `2`, ""},
	{`{"enum":["asc"]}`, `"up"`, `"up"`, `the argument a must be one of ["asc"]`},
	{`{"type":["string","integer"]}`, `"3"`, `"3"`, ""},
	{`{"anyOf":[{"type":"integer"},{"type":"null"}]}`, `null`, `null`, ""},
	{`{"anyOf":[{"type":"integer"},{"type":"null"}]}`, `"None"`, ``, ""},
	{`{"anyOf":[{"type":"integer"},{"type":"null"}]}`, `"x"`, `"x"`, "the argument a must be a whole number, such as 3, or null"},
	{`{"type":"array","items":{"type":"integer"}}`, `"[\"1\", 2.0]"`, `[1,2]`, ""},
	{`{"type":"array","items":{"type":"integer"}}`, `0`, `[0]`, ""},
	{`{"type":"array","items":{"type":"string"}}`, `""`, ``, ""},
	{`{"type":"array"}`, `[]`, `[]`, ""},
	{`{"type":"array","minItems":1}`, `[]`, ``, ""},
	{`{"type":"array","prefixItems":[{"type":"string"}],"items":{"type":"integer"}}`, `["1","2"]`, `["1",2]`, ""},
	{`{"type":"object","additionalProperties":{"type":"number"}}`, `{"k":"1"}`, `{"k":1}`, ""},
	{`{"anyOf":[{"$ref":"#/$defs/box"},{"type":"null"}]}`, `"{\"n\":\"2\",\"x\":\"\"}"`, `{"n":2}`, ""},
	{`{"anyOf":[{"$ref":"#/$defs/box"},{"type":"null"}]}`, `{"n":"2","x":1}`, `{"n":2,"x":1}`, "there is no argument a.x; there are n"},
	{`{"allOf":[{"$ref":"#/$defs/box"}]}`, `{}`, ``, ""},
	{`{"oneOf":[{"properties":{"k":{"const":"s"},"v":{"type":"string"}}},{"properties":{"k":{"const":"n"},"v":{"type":"number"}}}]}`, `{"k":"n","v":"1"}`, `{"k":"n","v":1}`, ""},
	{`true`, `"0"`, `"0"`, ""},
}

func withArgument(schema string) *Schema {
	return Read(decoded([]byte(`{"properties":{"a":` + schema + `},
		"$defs":{"box":{"type":"object","properties":{"n":{"type":"integer"}},"required":["n"],"additionalProperties":false}}}`)))
}

func TestFitChangesOnlyWhatTheSchemaRejects(t *testing.T) {
	for _, test := range fitCases {
		got, err := withArgument(test.schema).Fit(map[string]json.RawMessage{"a": []byte(test.given)})
		if string(got["a"]) != test.want || (err != nil || test.problem != "") && fmt.Sprint(err) != test.problem {
			t.Errorf("%s for %s gives %s, %v", test.given, test.schema, got["a"], err)
		}
	}
}

func FuzzFit(f *testing.F) {
	for _, test := range fitCases {
		f.Add(test.schema, `{"a":`+test.given+`}`)
	}
	f.Fuzz(func(t *testing.T, schema, raw string) {
		_, _ = Decode[everyKind](raw)
		given, err := Arguments(raw)
		if err != nil {
			return
		}
		fitted, _ := withArgument(schema).Fit(given)
		for name, value := range given {
			if !json.Valid(fitted[name]) && !isBlank(value) {
				t.Errorf("%s became %q", value, fitted[name])
			}
		}
	})
}

func TestNoTypeStandsBesideAlternatives(t *testing.T) {
	for property, want := range map[string]string{
		`{"type":"string","description":"d","anyOf":[{"enum":["a"]},{"type":"null"}]}`:                                                                            `{"description":"d","anyOf":[{"type":"string","enum":["a"]},{"type":"null"}]}`,
		`{"type":"array","items":{"type":"integer","oneOf":[{"minimum":1}]}}`:                                                                                     `{"type":"array","items":{"anyOf":[{"type":"integer","minimum":1}]}}`,
		`{"type":"object","properties":{"a":{}},"anyOf":[{"properties":{"b":{"const":1}}},{"properties":{"b":{"enum":[1,2]}}},{"properties":{"b":{"const":3}}}]}`: `{"type":"object","properties":{"a":{},"b":{"enum":[1,2,3]}}}`,
	} {
		var source any
		if err := json.Unmarshal([]byte(`{"properties":{"x":`+property+`}}`), &source); err != nil {
			t.Fatal(err)
		}
		if got, err := Portable(source); err != nil || !strings.Contains(string(got), `"x":`+want) {
			t.Errorf("%s: got %s, %v", property, got, err)
		}
	}
}

func TestArgumentsAreOfferedInTheOrderOfTheirFields(t *testing.T) {
	type step struct {
		Tool string `json:"tool" enum:"b,a"`
		Args Object `json:"args,omitzero"`
	}
	type args struct {
		Text  string `json:"text" description:"Words."`
		Steps []step `json:"steps,omitempty"`
		At    int    `json:"at,omitempty"`
	}
	const want = `{"type":"object","properties":{"text":{"type":"string","description":"Words."},"steps":{"type":"array","items":` +
		`{"type":"object","properties":{"tool":{"type":"string","enum":["b","a"]},"args":{"type":"object","additionalProperties":true}},"required":["tool"],"additionalProperties":false}},` +
		`"at":{"type":"integer"},"_intent":{"type":"string"}},"required":["text"],"additionalProperties":false}`
	if got := string(For[args]()); got != want {
		t.Errorf("got %s", got)
	}
}

func TestPointersEmbeddedFieldsAndNoFields(t *testing.T) {
	type paging struct {
		Page *int `json:"page,omitempty" description:"From 1."`
	}
	type args struct{ paging }
	if got, err := Decode[args](`{"page": "2"}`); err != nil || *got.Page != 2 || !strings.Contains(string(For[args]()), `"page":{"type":"integer","description":"From 1."}`) {
		t.Errorf("got %v, %v with the schema %s", got, err, For[args]())
	}
	if _, err := Decode[struct{}](`{"a": 1}`); fmt.Sprint(err) != "there is no argument a; there are none" {
		t.Errorf("got %v", err)
	}
}

func TestValidatorIsStrictAndRefusesReferences(t *testing.T) {
	check, err := Validator(`{"type": "object", "properties": {"$ref": {"type": "integer", "maximum": 3}}}`)
	if err != nil {
		t.Fatal(err)
	}
	for value, valid := range map[string]bool{`{"$ref": 3}`: true, `{"$ref": 4}`: false, `{"$ref": "3"}`: false, `three`: false} {
		if err := check([]byte(value)); (err == nil) != valid {
			t.Errorf("%s gives %v", value, err)
		}
	}
	for _, source := range []string{`{"$ref": "#"}`, `{"not": {"\u0024REF": "#"}}`, `{"allOf": [{"$dynamicRef": "#"}]}`, `{"type": 1}`, `{"pattern": "("}`} {
		if _, err := Validator(source); err == nil {
			t.Errorf("%s was accepted", source)
		}
	}
}
