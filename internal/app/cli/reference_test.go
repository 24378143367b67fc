package cli

import (
	"flag"
	"fmt"
	"os"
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

const referenceHead = "# Commands\n\n" +
	"<!-- Generated from the commands' help: go test ./internal/app/cli -run TestCommandReference -update -->\n\n" +
	"Every command takes `--config FILE` in any position; the default is `./config.yaml`. A failure gives status 1, with its reason on standard error.\n\n"

func TestCommandReferenceIsCurrent(t *testing.T) {
	root := Command()
	root.InitDefaultCompletionCmd()
	var index, sections strings.Builder
	var visit func(*cobra.Command)
	visit = func(command *cobra.Command) {
		for _, sub := range command.Commands() {
			name := strings.TrimPrefix(sub.CommandPath(), "magpie ")
			if sub.Hidden || strings.HasPrefix(name, "completion ") {
				continue
			}
			if !sub.HasSubCommands() || sub.Long != "" || sub.LocalNonPersistentFlags().HasFlags() {
				fmt.Fprintf(&index, "| [`%s`](#%s) | %s |\n", name, strings.ReplaceAll(name, " ", "-"), sub.Short)
				fmt.Fprintf(&sections, "\n## %s\n\n%s", name, section(sub))
			}
			visit(sub)
		}
	}
	visit(root)
	wantPage(t, "commands.md", referenceHead+"| Command | Does |\n|---|---|\n"+index.String()+sections.String())
}

const docs = "../../../docs/"

func wantPage(t *testing.T, page, want string) {
	t.Helper()
	if *update {
		if err := os.WriteFile(docs+page, []byte(want), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if got, err := os.ReadFile(docs + page); string(got) != want {
		t.Errorf("docs/%s is stale (read error: %v); run: go test ./internal/app/cli -run %s -update", page, err, t.Name())
	}
}

func TestKeyReferenceIsCurrent(t *testing.T) {
	const marker = "<!-- Generated: go test ./internal/app/cli -run TestKeyReference -update -->\n"
	page, _ := os.ReadFile(docs + "configuration.md")
	head, _, found := strings.Cut(string(page), marker)
	if !found {
		t.Fatalf("docs/configuration.md lacks the line %s", marker)
	}
	wantPage(t, "configuration.md", head+marker+keyReference(config.Keys(daemon.Platforms())))
}

// keyReference gives each section that holds keys a heading. A platform's leaves out the keys of every channel.
func keyReference(keys []settings.Field) string {
	text, about, current := "\n", map[string]string{}, ""
	for _, key := range keys {
		about[key.Key] = key.Doc
		dot := strings.LastIndex(key.Key, ".")
		section, name := key.Key[:max(0, dot)], key.Key[dot+1:]
		common := strings.HasPrefix(section, "channels.") && section != "channels.NAME" && about["channels.NAME."+name] != ""
		if key.HoldsKeys() || common {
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
	if _, isList := key.Value.Interface().([]string); isList {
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

func section(command *cobra.Command) string {
	usage, about := strings.TrimSuffix(command.UseLine(), " [flags]"), command.Long
	if command.Name() == "completion" {
		usage += " bash|zsh|fish|powershell"
		about = "Print the shell's completion script. `source <(magpie completion bash)` loads it, and `magpie completion SHELL --help` says how to keep it."
	} else if about == "" {
		about = command.Short + "."
	}
	var flags strings.Builder
	row := func(f *pflag.Flag) {
		if f.Hidden || f.Name == "config" {
			return
		}
		value, help := pflag.UnquoteUsage(f)
		name := strings.TrimSpace("--" + f.Name + " " + strings.ToUpper(value))
		if f.Shorthand != "" {
			name = "-" + f.Shorthand + ", " + name
		}
		if !slices.Contains([]string{"", "false", "0", "0s", "[]"}, f.DefValue) {
			help += " (default " + f.DefValue + ")"
		}
		fmt.Fprintf(&flags, "| `%s` | %s |\n", name, strings.ReplaceAll(help, "|", `\|`))
	}
	command.InheritedFlags().VisitAll(row)
	command.LocalFlags().VisitAll(row)
	text := fmt.Sprintf("`%s`\n\n%s\n", usage, strings.TrimSpace(about))
	if flags.Len() > 0 {
		text += "\n| Flag | Meaning |\n|---|---|\n" + flags.String()
	}
	if command.Example != "" {
		text += "\n```sh" + strings.ReplaceAll("\n"+command.Example, "\n  ", "\n") + "\n```\n"
	}
	return text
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
