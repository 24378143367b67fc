package ui

import (
	"encoding/json"
	"flag"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var update = flag.Bool("update", false, "write types.d.ts")

func read(t *testing.T, files fs.FS, name string) []byte {
	t.Helper()
	data, err := fs.ReadFile(files, name)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

// scripts joins every script that is served.
func scripts(t *testing.T) string {
	t.Helper()
	var all strings.Builder
	err := fs.WalkDir(Files, ".", func(name string, _ fs.DirEntry, err error) error {
		if path.Ext(name) == ".js" {
			all.Write(read(t, Files, name))
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return all.String()
}

func TestEveryTextIsTranslated(t *testing.T) {
	source := strings.Replace(scripts(t), "function t(", "", 1)
	texts := map[string]bool{}
	for _, call := range regexp.MustCompile(`\bt\((?:'([^']+)'[,)]|.{0,40})`).FindAllStringSubmatch(source, -1) {
		if call[1] == "" {
			t.Errorf("%s: the text must be a literal in single quotes", call[0])
		}
		texts[call[1]] = true
	}
	slot := regexp.MustCompile(`\{\d\}`)
	slots := func(text string) []string { return slices.Sorted(slices.Values(slot.FindAllString(text, -1))) }
	for _, name := range []string{"zh.json", "ja.json"} {
		var catalogue map[string]string
		if err := json.Unmarshal(read(t, Files, name), &catalogue); err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		for text := range texts {
			if catalogue[text] == "" || !slices.Equal(slots(text), slots(catalogue[text])) {
				t.Errorf("%s has %q for %q", name, catalogue[text], text)
			}
		}
		for text := range catalogue {
			if !texts[text] {
				t.Errorf("%s has %q, which no page uses", name, text)
			}
		}
	}
}

func TestOnlyProseReadsMarkup(t *testing.T) {
	sinks := regexp.MustCompile(`.*(innerHTML|outerHTML|insertAdjacentHTML|setHTML|srcdoc|document\.write|DOMParser|ContextualFragment).*`).FindAllString(scripts(t), -1)
	if !slices.Equal(sinks, []string{"  element.innerHTML = html;"}) {
		t.Errorf("strings become markup in %q", sinks)
	}
}

type schema struct {
	Ref            string `json:"$ref"`
	Type           string
	Enum, Required []string
	Items          *schema
	Properties     map[string]schema
}

// String is the schema in TypeScript.
func (s schema) String() string {
	switch {
	case s.Ref != "":
		return path.Base(s.Ref)
	case s.Enum != nil:
		return "'" + strings.Join(s.Enum, "' | '") + "'"
	case s.Type == "array" && s.Items.Enum != nil:
		return "(" + s.Items.String() + ")[]"
	case s.Type == "array":
		return s.Items.String() + "[]"
	case s.Type == "integer":
		return "number"
	case s.Type != "object":
		return s.Type
	}
	var fields []string
	for _, name := range slices.Sorted(maps.Keys(s.Properties)) {
		mark := "?"
		if slices.Contains(s.Required, name) {
			mark = ""
		}
		fields = append(fields, fmt.Sprintf("%s%s: %v", name, mark, s.Properties[name]))
	}
	return "{ " + strings.Join(fields, "; ") + " }"
}

// With these types, tsc holds the pages to the API.
func TestTypesFollowTheOpenAPIFile(t *testing.T) {
	var api struct {
		Components struct{ Schemas map[string]schema }
	}
	if err := json.Unmarshal(read(t, os.DirFS(".."), "openapi.json"), &api); err != nil {
		t.Fatal(err)
	}
	const command = "go test ./internal/app/console/ui -update"
	want := fmt.Appendf(nil, "// Code generated from openapi.json by `%s`. DO NOT EDIT.\ndeclare namespace Api {\n", command)
	for _, name := range slices.Sorted(maps.Keys(api.Components.Schemas)) {
		want = fmt.Appendf(want, "  type %s = %v;\n", name, api.Components.Schemas[name])
	}
	want = append(want, "}\n"...)
	if *update {
		if err := os.WriteFile("types.d.ts", want, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	if string(read(t, os.DirFS("."), "types.d.ts")) != string(want) {
		t.Errorf("types.d.ts is out of date: run %s", command)
	}
}
