package model

import "testing"

func TestNoTypeStandsBesideAnyOf(t *testing.T) {
	within := func(schema string) string {
		return `{"properties":{"anyOf":{"items":` + schema + `,"type":"array"},"type":{"type":"string"}},"type":"object"}`
	}
	for schema, want := range map[string]string{
		within(`{"type":"string","description":"d","anyOf":[{"enum":["a"]},{"type":"null"},{"$ref":"#"}]}`): within(`{"anyOf":[{"enum":["a"],"type":"string"},{"type":"null"},{"$ref":"#"}],"description":"d"}`),
		within(`{"type":"object","properties":{"a":{}},"required":["a"],"anyOf":[{"required":["b"]}]}`):     within(`{"anyOf":[{"properties":{"a":{}},"required":["a","b"],"type":"object"}]}`),
		within(`{"anyOf":[{"type":"string"}]}`):                                                             within(`{"anyOf":[{"type":"string"}]}`),

		`{"type":"object","properties":{"a":{}},"anyOf":[{"required":["a"]},{"properties":{"b":{}}}]}`: `{"properties":{"a":{},"b":{}},"type":"object"}`,
		`{"type":"object","properties":{"z":{},"a":{}}}`:                                               `{"type":"object","properties":{"z":{},"a":{}}}`,
	} {
		for api := range thoughtful {
			client, _ := serveAs(Config{API: api})
			holds(t, bodyOf(t, client, Request{Tools: []Tool{{Name: "f", Schema: []byte(schema)}}}), want)
		}
	}
}
