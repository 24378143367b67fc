package config

import (
	"slices"
	"strings"
	"testing"
)

func TestConsoleSettingsAreChecked(t *testing.T) {
	const on, hook = `listen: ":8700", token: the-operators-token, `, `name: ci, secret: the-secret-of-the-hook, `
	for text, want := range map[string]string{
		`token: short`:    "",
		`listen: ":8700"`: "console.token: must have at least 16",
		`listen: "8700", token: the-operators-token`:                               "console.listen",
		on + `url: "https://Bot.example.com/"`:                                     "",
		on + `url: "https://example.com/bot"`:                                      "console.url: must have no path",
		on + `hooks: [{` + hook + `chat: "telegram:-5/7", as: "telegram:1"}]`:      "",
		on + `hooks: [{` + hook + `chat: "irc:1"}]`:                                "hooks[0].chat",
		on + `hooks: [{` + hook + `chat: "telegram:1", as: ann}]`:                  "hooks[0].as",
		on + `hooks: [{` + hook + `chat: "telegram:1", mode: do}]`:                 "hooks[0].mode",
		on + `hooks: [{name: a/b, secret: the-operators-token, chat: telegram:1}]`: "hooks[0].secret: is the console's token",
	} {
		_, err := Load(configAt(t, "channels: {telegram: {}}\nconsole: {"+text+"}"))
		if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%s gave %v, want %q", text, err, want)
		}
	}
	c := validConfig(t, configAt(t, "channels: {web: {type: telegram}}\nconsole: {"+on+"hooks: [{"+hook+"chat: web:1}]}"))
	if c.WebChannel() != "web2" || !slices.Contains(c.Secrets(), "the-operators-token") || !slices.Contains(c.Secrets(), "the-secret-of-the-hook") {
		t.Errorf("the channel is %s, and the secrets are %v", c.WebChannel(), c.Secrets())
	}
}
