package config

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestToolSettingsAreChecked(t *testing.T) {
	dir := t.TempDir()
	if err := os.Symlink(dir, filepath.Join(dir, "link")); err != nil {
		t.Skip(err)
	}
	const chat = `chats: ["telegram:1"]`
	for text, want := range map[string]string{
		`folders: [{name: a, path: logs, ` + chat + `}]`:                           "",
		`folders: [{name: a, path: ., ` + chat + `}]`:                              "folders[0].path: would give away",
		`folders: [{name: a, path: /, ` + chat + `}]`:                              "would give away",
		`folders: [{name: a, path: link/data/workspaces, ` + chat + `}]`:           "would give away",
		`folders: [{name: a, path: logs}]`:                                         "a list of chats",
		`folders: [{name: a, path: logs, chats: [ann]}]`:                           "folders[0].chats[0]",
		`tools: [{for: members, deny: [shell], allow: [browser]}]`:                 "",
		`tools: [{for: everyone, deny: [shell]}]`:                                  "tools[0].for",
		`tools: [{for: "telegram:1", deny: [python]}]`:                             "tools[0].deny[0]: must be one of",
		`web: {allow_private: ["10.0.0.5:8080", "10.1.0.0/16"]}`:                   "",
		`web: {deny_domains: ["https://example.org/a"]}`:                           "web.deny_domains",
		`web: {search: [{provider: brave}]}`:                                       "web.search[0]",
		`mcp: [{name: a, command: [x]}, {name: b, url: "http://127.0.0.1:1/mcp"}]`: "",
		`mcp: [{name: a, command: [x]}, {name: a, command: [y]}]`:                  "mcp[1].name",
		`mcp: [{name: a}]`:                 "mcp[0]",
		`components: {secrets: [hunter2]}`: "components.secrets[0]",
		`sandbox: {memory_mb: 0}`:          "sandbox.memory_mb",
	} {
		path := filepath.Join(dir, "config.yaml")
		if err := os.WriteFile(path, []byte("channels: {telegram: {}}\n"+text), 0o600); err != nil {
			t.Fatal(err)
		}
		if _, err := Load(path); (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%s gave %v, want %q", text, err, want)
		}
	}
}
