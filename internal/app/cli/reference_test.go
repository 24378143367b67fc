package cli

import (
	"cmp"
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"os"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"magpie/internal/app/config"
	"magpie/internal/app/daemon"
	"magpie/internal/settings"
)

var update = flag.Bool("update", false, "rewrite what is generated in docs")

// wantPage checks the generated part of a reference page, which follows the comment that names the test.
func wantPage(t *testing.T, name, generated string) {
	t.Helper()
	path := "docs/reference/" + name
	command := "go test ./internal/app/cli -run " + strings.TrimSuffix(t.Name(), "IsCurrent") + " -update"
	marker := "<!-- Generated: " + command + " -->\n"
	page, err := os.ReadFile("../../../" + path)
	if err != nil {
		t.Fatal(err)
	}
	head, got, found := strings.Cut(string(page), marker)
	switch {
	case !found:
		t.Errorf("%s lacks the line %s", path, marker)
	case *update:
		if err := os.WriteFile("../../../"+path, []byte(head+marker+generated), 0o644); err != nil {
			t.Fatal(err)
		}
	case got != generated:
		t.Errorf("%s is stale; run: %s", path, command)
	}
}

func TestCommandReferenceIsCurrent(t *testing.T) {
	wantPage(t, "cli.md", commandReference(Command()))
}

// commandReference has a section for each command below parent, except those that only group others.
func commandReference(parent *cobra.Command) string {
	var text strings.Builder
	for _, command := range parent.Commands() {
		if command.Hidden {
			continue
		}
		if !command.HasSubCommands() || command.Long != "" || command.LocalNonPersistentFlags().HasFlags() {
			text.WriteString(commandSection(command))
		}
		text.WriteString(commandReference(command))
	}
	return text.String()
}

// commandSection leaves --config to the head of the page, and shows --json only in its heading.
func commandSection(command *cobra.Command) string {
	usage := strings.TrimSuffix(strings.TrimPrefix(command.UseLine(), "magpie "), " [flags]")
	var flags string
	add := func(f *pflag.Flag) {
		if f.Name == "json" {
			usage += " [--json]"
		} else if !f.Hidden && f.Name != "config" {
			flags += flagLine(f)
		}
	}
	command.InheritedFlags().VisitAll(add)
	command.LocalFlags().VisitAll(add)
	about := strings.TrimSpace(cmp.Or(command.Long, command.Short+"."))
	return "\n" + strings.TrimSpace("## `"+usage+"`\n\n"+about+"\n\n"+flags) + "\n"
}

func flagLine(f *pflag.Flag) string {
	value, help := pflag.UnquoteUsage(f)
	name := strings.TrimSpace("--" + f.Name + " " + strings.ToUpper(value))
	if f.Shorthand != "" {
		name = "-" + f.Shorthand + ", " + name
	}
	if !slices.Contains([]string{"", "false", "0", "0s", "[]"}, f.DefValue) {
		help += " (default " + f.DefValue + ")"
	}
	return "- `" + name + "`: " + help + "\n"
}

func TestRouteReferenceIsCurrent(t *testing.T) {
	var spec struct {
		Paths map[string]map[string]struct {
			Summary string `json:"summary"`
			Role    string `json:"x-role"`
		} `json:"paths"`
	}
	data, err := os.ReadFile("../console/openapi.json")
	if err := cmp.Or(err, json.Unmarshal(data, &spec)); err != nil {
		t.Fatal(err)
	}
	table := "\n| Route | What it does or returns |\n|---|---|\n"
	for _, path := range slices.Sorted(maps.Keys(spec.Paths)) {
		for _, method := range slices.Sorted(maps.Keys(spec.Paths[path])) {
			route := spec.Paths[path][method]
			summary, _, _ := strings.Cut(route.Summary, ": ") // details follow a colon
			if path == "/openapi.json" {
				summary = "The OpenAPI description" // its own summary is "This file"
			}
			if route.Role != "member" {
				summary += " (**" + route.Role + "**)"
			}
			table += fmt.Sprintf("| `%s %s` | %s |\n", strings.ToUpper(method), path, summary)
		}
	}
	wantPage(t, "api.md", table)
}

func TestKeyReferenceIsCurrent(t *testing.T) {
	wantPage(t, "configuration.md", keyReference(config.Keys(daemon.Platforms())))
}

// keyReference gives each section that holds keys a heading. A platform's leaves out the keys of every channel.
func keyReference(keys []settings.Field) string {
	text, about, current := "\n", map[string]string{}, ""
	for _, key := range keys {
		about[key.Key] = key.Doc
		dot := strings.LastIndex(key.Key, ".")
		section, name := key.Key[:max(0, dot)], key.Key[dot+1:]
		common := strings.HasPrefix(section, "channels.") && section != "channels.NAME" && about["channels.NAME."+name] != ""
		if holdsKeys(key) || common {
			continue
		}
		if section != current {
			current = section
			text += strings.TrimSpace("### "+section+"\n\n"+sentence(about[strings.TrimSuffix(section, "[]")])) + "\n\n"
		}
		text += keyLine(name, key)
	}
	return strings.ReplaceAll(strings.ReplaceAll(text, "\n###", "\n\n###"), "\n\n\n", "\n\n")
}

func keyLine(name string, key settings.Field) string {
	if _, isList := reflect.TypeAssert[[]string](key.Value); isList {
		name += "[]"
	}
	line := "- `" + name + "`"
	if key.Default != "" {
		line += " (`" + key.Default + "`)"
	}
	line += ": " + sentence(key.Doc)
	if len(key.Choices) > 0 && !strings.Contains(key.Doc, "](") { // or the linked page lists them
		line += " One of `" + strings.Join(key.Choices, "`, `") + "`."
	}
	return line + "\n"
}

// sentence ends a doc, and marks the words that are typed as they are.
func sentence(doc string) string {
	if doc == "" {
		return ""
	}
	typed := regexp.MustCompile(`(^| )("[^"]+"|[\w/:@=]*(?:\w[_:=][\w/]|/)[\w/:@=]*)`)
	return typed.ReplaceAllString(doc, "$1`$2`") + "."
}

func TestCompletionOffersWordsOrFiles(t *testing.T) {
	for line, want := range map[string]string{
		"mon":                    "monitor",
		"monitor --kind ":        "delivery",
		"send --to ":             "terminal:local",
		"send --file ":           "ShellCompDirectiveDefault",
		"send --key ":            "ShellCompDirectiveNoFileComp",
		"chat ":                  "ShellCompDirectiveNoFileComp",
		"memory import ":         "ShellCompDirectiveDefault",
		"memory export --scope ": "terminal:local",
		"status --config ":       "yaml",
	} {
		root, out := Command(), new(strings.Builder)
		root.SetOut(out)
		root.SetErr(out)
		root.SetArgs(strings.Split("__complete "+line, " "))
		if err := root.Execute(); err != nil || !strings.Contains(out.String(), want) {
			t.Errorf("%q offers %q (%v), want %q", line, out, err, want)
		}
	}
}

// holdsKeys reports whether a field is a section, or a list or map of sections.
func holdsKeys(field settings.Field) bool {
	kind := field.Value.Kind()
	return kind == reflect.Struct || kind == reflect.Map || kind == reflect.Slice && field.Value.Type().Elem().Kind() == reflect.Struct
}
