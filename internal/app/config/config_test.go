package config

import (
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/simplifiedchinese"
	"golang.org/x/text/encoding/unicode"

	"magpie/channels"
	"magpie/channels/discord"
	"magpie/channels/onebot"
	"magpie/channels/qq"
	"magpie/channels/telegram"
	"magpie/internal/settings"
)

var platforms = []*channels.Platform{telegram.Platform, discord.Platform, qq.Platform, onebot.Platform}

func load(path string) (*Config, error)           { return Load(path, platforms) }
func loadIncomplete(path string) (*Config, error) { return LoadIncomplete(path, platforms) }

// channelOf is a channel as it is loaded.
func channelOf(name string, platform *channels.Platform, account channels.Config, pace bool, allow ...string) *Channel {
	return &Channel{Name: name, Type: platform.Name, Platform: platform, Account: account, Pace: pace, Allow: allow}
}

func configAt(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "config.yaml")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func validConfig(t *testing.T, path string) *Config {
	t.Helper()
	c, err := load(path)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func sameSetting[T any](t *testing.T, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got  %+v\nwant %+v", got, want)
	}
}

func TestConfigDefaults(t *testing.T) {
	for _, text := range []string{"", "# nothing\n", "{}", "---\n", "agent:\nmodels:\nchannels: {}\n---\n", "owners: ${MAGPIE_UNSET}"} {
		path := configAt(t, text)
		c := validConfig(t, path)
		sameSetting(t, c.DataDir, filepath.Join(filepath.Dir(path), "data"))
		sameSetting(t, c.Agent, Agent{MaxSteps: 60, MaxTurnTokens: 2000000, Deadline: 15 * time.Minute})
		sameSetting(t, c.Scheduler.MinInterval, time.Minute)
		sameSetting(t, len(c.Models)+len(c.Channels)+len(c.Owners), 0)
	}
}

func TestConfigFileIsOptionalUnlessNamed(t *testing.T) {
	dir := t.TempDir()
	t.Chdir(dir)
	sameSetting(t, validConfig(t, "").DataDir, filepath.Join(dir, "data"))
	if _, err := load("config.yaml"); err == nil || !strings.Contains(err.Error(), "config.yaml") {
		t.Errorf("a missing file gave %v", err)
	}
	t.Chdir(filepath.Dir(configAt(t, "data_dir: /srv/magpie/")))
	sameSetting(t, validConfig(t, "").DataDir, "/srv/magpie")
}

func TestConfigReadsEveryKey(t *testing.T) {
	c := validConfig(t, configAt(t, `
timezone: Asia/Shanghai
owners: [telegram:1001, "${MAGPIE_UNSET}", "qq:${MAGPIE_UNSET}", "qq:0A1B"]
models:
  - {model: "${MAGPIE_UNSET}", base_url: "http://me:off%2Fpassword@localhost"}
  - {model: gpt-4.1, api_key: " model-key\n"}
  - {name: local, model: qwen, base_url: "http://localhost:8080/v1/", api: openai, context_window: 8000, max_tokens: 500}
channels:
  telegram: {token: "1:a", allow: &team [1002, -1001234567890, "0123", ""], pace: false, api_url: "http://localhost:8081"}
  work_2: {type: telegram, token: "2:b", allow: ["work_2:7", "*"]}
  discord: {allow: *team}
  qq: {app_id: 102000001, secret: qq-secret, token_url: "https://me:url-password@localhost"}
agent: {max_steps: 015, deadline: 1h30m}
scheduler: {min_interval: 1s}`))
	team := []string{"1002", "-1001234567890", "0123"}
	sameSetting(t, c.Zone().String(), "Asia/Shanghai")
	sameSetting(t, c.Owners, []string{"telegram:1001", "qq:0A1B"})
	sameSetting(t, c.Models, []Model{
		{Name: "gpt-4.1", Model: "gpt-4.1", BaseURL: "https://api.openai.com/v1", APIKey: "model-key", API: "openai"},
		{Name: "local", Model: "qwen", BaseURL: "http://localhost:8080/v1", API: "openai", ContextWindow: 8000, MaxTokens: 500},
	})
	sameSetting(t, c.Channels, map[string]*Channel{
		"telegram": channelOf("telegram", telegram.Platform, &telegram.Config{Token: "1:a", APIURL: "http://localhost:8081"}, false, team...),
		"work_2":   channelOf("work_2", telegram.Platform, &telegram.Config{Token: "2:b"}, true, "7", "*"),
		"discord":  channelOf("discord", discord.Platform, &discord.Config{}, true, team...),
		"qq":       channelOf("qq", qq.Platform, &qq.Config{AppID: "102000001", Secret: "qq-secret", TokenURL: "https://me:url-password@localhost"}, true),
	})
	for name, channel := range c.Channels {
		sameSetting(t, channel.On(), name != "discord")
	}
	sameSetting(t, c.Agent, Agent{MaxSteps: 15, MaxTurnTokens: 2000000, Deadline: 90 * time.Minute})
	sameSetting(t, c.Scheduler.MinInterval, time.Second)
	sameSetting(t, slices.Sorted(slices.Values(c.Secrets())), []string{"1:a", "2:b", "model-key", "off/password", "qq-secret", "url-password"})
}

func TestConfigVariablesAreTextNotYAML(t *testing.T) {
	const awkward = "a: [b] #c\nowners: ${STEPS} $HOME"
	for name, value := range map[string]string{"TOKEN": awkward + "\r\n", "STEPS": "7", "PACE": "false", "APP": "0123", "EMPTY": ""} {
		t.Setenv(name, value)
	}
	c := validConfig(t, configAt(t, `
agent:
  max_steps: ${STEPS}
  deadline: ${EMPTY:-2}${STEPS:-9}s
scheduler:
  min_interval: ${EMPTY}
channels:
  telegram: {token: "${TOKEN}", pace: "${PACE}"}
  qq:
    app_id: ${APP}
    secret: pa$$word$STEPS`))
	sameSetting(t, c.Agent, Agent{MaxSteps: 7, MaxTurnTokens: 2000000, Deadline: 27 * time.Second})
	sameSetting(t, c.Scheduler.MinInterval, time.Minute)
	sameSetting(t, c.Channels, map[string]*Channel{
		"telegram": channelOf("telegram", telegram.Platform, &telegram.Config{Token: awkward}, false),
		"qq":       channelOf("qq", qq.Platform, &qq.Config{AppID: "0123", Secret: "pa$$word$STEPS"}, true),
	})
}

func TestConfigMistakes(t *testing.T) {
	// Each file has one mistake, and HUSH stands where a secret might.
	for _, c := range []struct{ text, want string }{
		{"channels:\n  telegram:\n    tokn: HUSH", "line 3: channels.telegram.tokn: unknown key; did you mean token?"},
		{"agent:\n  max_step:", "line 2: agent.max_step: unknown key; did you mean max_steps?"},
		{"Timezone: UTC", "did you mean timezone?"},
		{"dashboard: {}", "the keys here are data_dir, timezone"},
		{"models:\n- model: m\n  apikey: HUSH", "line 3: models[0].apikey: unknown key; did you mean api_key?"},
		{"timezone: UTC\n\ntimezone: UTC", "line 3: timezone: is already set on line 1"},
		{"timezone: Mars/Olympus", "timezone: is not a known zone"},
		{"timezone: Local", "timezone: is not a known zone"},
		{"data_dir: ~/data", "write ${HOME}"},
		{"agent: {max_steps: HUSH}", "agent.max_steps: must be a whole number"},
		{"agent: {max_steps: 1.9}", "must be a whole number"},
		{"agent: {max_steps: 0}", "1 or more"},
		{"agent: {deadline: 30}", "agent.deadline: must be a time above zero with a unit"},
		{"scheduler: {min_interval: -1m}", "scheduler.min_interval: must be a time above zero"},
		{"agent: [1]", `agent: must hold "key: value" lines`},
		{"HUSH", `the file: must hold "key: value" lines`},
		{"models: {model: m}", "models: must be a list"},
		{"models: [{api_key: HUSH}]", "line 1: models[0].model: is empty although api_key is set"},
		{"models: [{model: [m], api_key: HUSH}]", "models[0].model: must be a single value"},
		{"models: [{model: m, api: claude}]", "models[0].api: must be openai"},
		{"models: [{provider: HUSH, api_key: HUSH}]", "models[0].provider: must be one of openai, anthropic"},
		{"models: [{provider: anthropic, base_url: 'http://localhost/v1/messages'}]", "must end before /messages"},
		{"models: [{model: m, temperature: 7}]", "temperature: must be from 0 to 2"},
		{"models: [{model: m, temperature: .nan}]", "must be a number"},
		{"models: [{model: m, first_token_timeout: 0s}]", "must be a time above zero"},
		{"models: [{model: m, price: {input: 1}}]", "models[0].price: needs both input and output"},
		{"models: [{model: gpt-5, price: {input: -1}}]", "price.input: must be a number"},
		{"models: [{model: m, extra: [HUSH]}]", "models[0].extra: must hold"},
		{"models: [{model: m, extra: {stream: false}}]", "cannot set stream"},
		{"models: [{model: m, extra: {HUSH: 1, HUSH: 2}}]", "is repeated"},
		{"models: [{model: m, extra: {a: .inf}}]", "JSON cannot hold"},
		{"models: [{model: m, extra: {a: !!int HUSH}}]", "JSON cannot hold"},
		{"models: [{model: m, extra: {a: '${HUSH'}}]", "write a variable as"},
		{"models: [{model: m, extra: &loop {a: *loop, b: *loop}}]", "nested more than"},
		{"models: [{model: m}]\nagent: {housekeeping_model: HUSH}", "line 2: agent.housekeeping_model: must be the name of an entry"},
		{"budget: {member_tokens_per_day: -1}", "0 or more"},
		{"budget: {cost_per_day: $5}", "budget.cost_per_day: must be a number"},
		{"budget: {cost_per_day: NaN}", "must be a number"},
		{"budget: {cost_per_day: 5}\nmodels: [{model: m}]", "line 2: models[0].price: is not known, and budget has a limit in money; set it"},
		{"budget: {member_cost_per_day: 1}\nmodels: [{provider: ollama, model: glm-5}]", "models[0].price: is not known"},
		{"budget: {cost_per_day: 5}\nmemory: {embedding: {model: m}}", "memory.embedding.price: is not known"},
		{"memory: {embedding: {base_url: 'http://localhost/v1/embeddings'}}", "must end before /embeddings"},
		{"models: [{model: m, max_tokens: -1}]", "0 or more"},
		{"models: [{model: m, max_tokens: 64000}]", "max_tokens: leaves no room"},
		{"models: [{model: m, base_url: localhost/v1}]", "models[0].base_url: must be a URL"},
		{"models: [{model: m, base_url: 'http://me:HUSH%zz@localhost'}]", "must be a URL"},
		{"models: [{model: m, base_url: 'http://localhost?key=HUSH'}]", "must be a URL"},
		{"models: [{model: m, base_url: 'http://localhost:99999'}]", "port below"},
		{"models: [{model: m, base_url: 'http://localhost/v1/chat/completions'}]", "must end before"},
		{"channels: {telegram: {pace: maybe}}", "must be true or false"},
		{"channels: {telegram: {token: true}}", "quote it"},
		{"channels: {telegram: {token: !secret HUSH}}", "quote it"},
		{"channels: {telegram: {token: '${HUSH'}}", "write a variable as"},
		{"channels: {telegram: {token: '${A:HUSH}'}}", "write a variable as"},
		{"channels: {telegram: {token: '${A:-${B}}'}}", "without nesting"},
		{"channels: {telegram: {token:1:HUSH}}", "then a colon and a space"},
		{"channels:\n  telegram:\n    token:1:HUSH", "line 2: channels.telegram: must hold"},
		{"channels: {telegram: {allow: [1, 0123]}}", "allow[1]: YAML does not read this value as the text that is written; quote it"},
		{"channels: {telegram: {allow: [+8613800000000]}}", "quote it"},
		{"channels: {telegram: {allow: [123456789012345678901234]}}", "quote it"},
		{"channels: {telegram: {allow: ['@ann']}}", "not a user name"},
		{"channels: {qq: {allow: ['telegram:1']}}", "one id of this channel"},
		{"channels: {qq: {allow: '*'}}", "allow: must be a list"},
		{"channels: {qq: {app_id: 1}}", "channels.qq.secret: is empty"},
		{"channels: {qq: {secret: HUSH}}", "channels.qq.app_id: is empty"},
		{"channels: {qq: {token: HUSH}}", "token: is a key of telegram, discord, onebot, not of qq"},
		{"channels: {discord: {secret: }}", "secret: is a key of qq, not of discord"},
		{"channels:\n  work:", "line 2: channels.work.type: must be one of telegram, discord, qq"},
		{"channels: {Work: {type: qq}}", "channels.Work: a name has only lower-case"},
		{"channels: {a.b: {type: qq}}", "letters, digits, - and _"},
		{"channels: {terminal: {type: qq}}", "reserved"},
		{"channels: {discord: {token: HUSH}, two: {type: discord, token: ' HUSH'}}", "channels.two: has the same credentials as channels.discord"},
		{"channels: {discord: {listen: ':80'}}", "listen: is a key of telegram, qq, onebot, not of discord"},
		{"channels: {qq: {webhook_url: 'https://localhost'}}", "webhook_url: is a key of telegram, not of qq"},
		{"channels: {qq: {listen: 8080}}", "channels.qq.listen: must be host:port"},
		{"channels: {qq: {listen: 'http://localhost:80'}}", "must be host:port"},
		{"channels: {qq: {listen: 'localhost:0'}}", "from 1 to 65535"},
		{"channels: {qq: {listen: 'localhost:65536'}}", "from 1 to 65535"},
		{"channels: {qq: {app_id: 1, secret: HUSH, listen: ':80'}, onebot: {token: HUSH, listen: 'localhost:80'}}", "channels.qq.listen: is taken by channels.onebot"},
		{"channels: {telegram: {listen: ':80'}}", "channels.telegram.webhook_url: is empty"},
		{"channels: {telegram: {webhook_url: 'https://localhost'}}", "channels.telegram.listen: is empty"},
		{"channels: {telegram: {listen: ':80', webhook_url: 'http://localhost'}}", "starts with https:// and"},
		{"channels: {telegram: {api_url: 'ws://localhost'}}", "starts with https:// or http://"},
		{"channels: {onebot: {token: HUSH}}", "either api_url"},
		{"channels: {onebot: {token: HUSH, api_url: 'ws://localhost', listen: ':80'}}", "and not both"},
		{"channels: {onebot: {api_url: 'http://localhost'}}", "starts with ws:// or wss://"},
		{"channels: {onebot: {api_url: 'ws://localhost?access_token=HUSH'}}", "no space, ? or #"},
		{"channels: {onebot: {api_url: 'ws://me:HUSH@localhost'}}", "no user or password"},
		{"channels: {onebot: {allow: [g]}}", "one id of this channel"},
		{"channels: {onebot: &a {type: onebot, token: HUSH, api_url: 'ws://localhost'}, two: *a}", "same credentials"},
		{"channels: {discord: {proxy: 'https://me:HUSH@localhost:1'}}", "channels.discord.proxy: must be a URL that starts with http:// or socks5:// or socks5h://"},
		{"models: [{model: m, proxy: 'localhost:1080'}]", "models[0].proxy: must be a URL"},
		{"models: [{model: m, proxy: 'socks5://localhost'}]", "must have a port"},
		{"voice: {speech: {proxy: 'http://me:1/HUSH@localhost'}}", "voice.speech.proxy: must have no path"},
		{"voice: {speech: {base_url: 'http://localhost/v1/audio/speech'}}", "must end before /audio"},
		{"voice: {transcription: {base_url: localhost}}", "voice.transcription.base_url: must be a URL"},
		{"voice: {transcription: {voice: alloy}}", "is a key of speech, not of transcription"},
		{"owners: [1001]", "owners[0]: must be channel:id"},
		{"owners: ['telegram:1']", "listed under channels"},
		{"owners: ['qq:*']\nchannels: {qq: }", "must be channel:id"},
		{"agent:\n\tmax_steps: 1", "line 2 is indented with a tab"},
		{"# 注意：\ntimezone:\u00a0HUSH\nagent: {}", "line 2 has a no-break or full-width space or colon"},
		{"owners: [*]", "line 1: "},
		{"\n\nowners: [${A}]", `quote values such as "*" and "${NAME}"`},
		{"channels:\n  qq:\n    secret: *HUSH", "line 3: a value that starts with * needs quotes"},
		{"agent:\n---\nagent:", "line 2: a second document"},
		{"agent: &loop {max_steps: *loop}", "must be a single value"},
		{strings.Repeat("#", maxConfigSize+1), "over 1 MB"},
	} {
		_, err := load(configAt(t, c.text))
		if got := fmt.Sprint(err); !strings.Contains(got, c.want) || strings.Contains(got, "HUSH") || strings.Contains(got, "\n") {
			t.Errorf("%.80q\ngot  %s\nwant %s", c.text, got, c.want)
		}
	}
}

func TestConfigThatLacksOnlyVariablesServesCommands(t *testing.T) {
	for _, text := range []string{
		"console: {listen: ':80', token: '${MAGPIE_UNSET}'}",
		"channels: {qq: {app_id: 1, secret: '${MAGPIE_UNSET}'}}",
		"web: {search: [{provider: brave, api_key: '${MAGPIE_UNSET}'}]}",
		"mcp: [{name: a, url: '${MAGPIE_UNSET}'}]",
	} {
		path := configAt(t, text)
		if _, err := load(path); !strings.Contains(fmt.Sprint(err), "(MAGPIE_UNSET is not set)") {
			t.Errorf("%s gives a daemon %v", text, err)
		}
		if _, err := loadIncomplete(path); err != nil {
			t.Errorf("%s gives a command %v", text, err)
		}
		if _, err := loadIncomplete(configAt(t, text+"\ndata_dri: elsewhere")); err == nil {
			t.Errorf("%s hides another mistake", text)
		}
	}
}

func TestNoCommandGoesOnWithAWrongPlaceForItsData(t *testing.T) {
	for _, text := range []string{"data_dir: ${MAGPIE_UNSET:-~/data}", "store: {url: '${MAGPIE_UNSET}/magpie'}"} {
		if _, err := loadIncomplete(configAt(t, text)); !strings.Contains(fmt.Sprint(err), "(MAGPIE_UNSET is not set)") {
			t.Errorf("%s gives a command %v", text, err)
		}
	}
}

func TestConfigMistakesComeAllAtOnceAndInOrder(t *testing.T) {
	_, err := load(configAt(t, "timezone: Nowhere\nagent: {max_steps: many}\nmodles:\nowners: [1]"))
	lines := strings.Split(fmt.Sprint(err), "\n")
	sameSetting(t, len(lines), 4)
	for i, line := range lines {
		if !strings.Contains(line, fmt.Sprintf("config.yaml: line %d: ", i+1)) {
			t.Errorf("mistake %d is %q", i+1, line)
		}
	}
}

func TestConfigAliasesCannotMultiplyWithoutBound(t *testing.T) {
	var text strings.Builder
	text.WriteString("channels:\n  qq: &all {type: qq, allow: [" + strings.Repeat("a,", 1000) + "]}\n")
	for i := range 1000 {
		fmt.Fprintf(&text, "  c%d: *all\n", i)
	}
	if _, err := load(configAt(t, text.String())); !strings.Contains(fmt.Sprint(err), "too many values") {
		t.Errorf("got %.200v", err)
	}
}

func TestConfigFromWindowsEditors(t *testing.T) {
	for name, format := range map[string]encoding.Encoding{
		"UTF-8":     unicode.UTF8,
		"UTF-8 BOM": unicode.UTF8BOM,
		"UTF-16LE":  unicode.UTF16(unicode.LittleEndian, unicode.UseBOM),
		"UTF-16BE":  unicode.UTF16(unicode.BigEndian, unicode.UseBOM),
		"GBK":       simplifiedchinese.GBK,
	} {
		t.Run(name, func(t *testing.T) {
			text, err := format.NewEncoder().String("data_dir: /数据\r\n# 时区\r\ntimezone: UTC\r\n")
			if err != nil {
				t.Fatal(err)
			}
			c := validConfig(t, configAt(t, text))
			sameSetting(t, c.DataDir+" "+c.Timezone, "/数据 UTC")
		})
	}
}

func TestConfigHostZoneHasItsName(t *testing.T) {
	const unset = "unset"
	for _, c := range []struct{ tz, link, file, want string }{
		{"Europe/Paris", "/usr/share/zoneinfo/Asia/Tokyo", "", "Europe/Paris"},
		{":/usr/share/zoneinfo/Europe/Paris", "", "", "Europe/Paris"},
		{"", "/usr/share/zoneinfo/Asia/Tokyo", "", "UTC"},
		{"CST-8", "/usr/share/zoneinfo/Asia/Tokyo", "", ""},
		{unset, "../usr/share/zoneinfo/posix/Asia/Tokyo", "Europe/Paris", "Asia/Tokyo"},
		{unset, "", "Europe/Paris\n", "Europe/Paris"},
		{unset, "", "", ""},
	} {
		t.Setenv("TZ", c.tz)
		if c.tz == unset {
			sameSetting(t, os.Unsetenv("TZ"), nil)
		}
		link := filepath.Join(t.TempDir(), "localtime")
		if c.link != "" {
			sameSetting(t, os.Symlink(c.link, link), nil)
		}
		got := hostZone(link, configAt(t, c.file))
		if c.want == "" && got != time.Local || c.want != "" && got.String() != c.want {
			t.Errorf("%+v: got %v", c, got)
		}
	}
}

func TestConfigShipped(t *testing.T) {
	environment := map[string]string{
		"MODEL_PROVIDER": "deepseek", "MODEL_URL": "http://localhost/v1", "MODEL_KEY": "key", "MODEL_NAME": "m", "STATE_DIRECTORY": "/var/lib/magpie",
		"TELEGRAM_TOKEN": "1:t", "DISCORD_TOKEN": "d", "QQ_APP_ID": "1", "QQ_SECRET": "s",
		"ONEBOT_TOKEN": "o", "ONEBOT_URL": "ws://localhost:3001",
	}
	for name := range environment {
		t.Setenv(name, "")
	}
	t.Setenv("STORE_URL", "")
	c := validConfig(t, "../../../config.yaml")
	sameSetting(t, len(c.Models)+len(c.Secrets()), 0)
	sameSetting(t, filepath.Base(c.DataDir), "data")

	for name, value := range environment {
		t.Setenv(name, value)
	}
	c = validConfig(t, "../../../config.yaml")
	sameSetting(t, c.DataDir, "/var/lib/magpie")
	sameSetting(t, c.Models[0].BaseURL+" "+c.Models[0].Model, "http://localhost/v1 m")
	sameSetting(t, slices.Sorted(slices.Values(c.Secrets())), []string{"1:t", "d", "key", "o", "s"})
	sameSetting(t, c.Channels["onebot"].Account.(*onebot.Config).URL, "ws://localhost:3001")
}

func TestShippedVariablesAreDocumented(t *testing.T) {
	read := func(path string) string {
		text, err := os.ReadFile("../../../" + path)
		sameSetting(t, err, nil)
		return string(text)
	}
	for _, found := range regexp.MustCompile(`(?m)^[^#\n]*\$\{(\w+)`).FindAllStringSubmatch(read("config.yaml"), -1) {
		name := found[1]
		if !strings.Contains(read("docs/reference/configuration.md"), "`"+name+"`") {
			t.Errorf("docs/reference/configuration.md lacks %s", name)
		}
		if name != "STATE_DIRECTORY" && !strings.Contains(read("deploy/env.example"), "#"+name+"=") {
			t.Errorf("deploy/env.example lacks %s", name)
		}
	}
}

func TestConfigReadsProxiesListenersAndVoice(t *testing.T) {
	c := validConfig(t, configAt(t, `
owners: [onebot:1001]
models: [{model: m, vision: true, proxy: "socks5h://me:model%2Fproxy@localhost:1080"}]
voice:
  transcription: {api_key: off-key, proxy: "http://me:voice-proxy@localhost"}
  speech: {model: tts-1, api_key: speech-key, base_url: "http://localhost/v1/"}
channels:
  telegram: {token: t, listen: "127.0.0.1:8443", webhook_url: "https://localhost/hook/", proxy: "socks5://me:chat-proxy@localhost:1080/"}
  qq: {listen: ":8443"}
  onebot: {token: o, api_url: "ws://localhost:3001/", allow: [1002, g1002, "onebot:g7"]}
  second: {type: onebot, token: o, listen: "[::1]:8443"}
  third: {type: onebot}`))
	sameSetting(t, c.Models[0].Client().Vision(), true)
	sameSetting(t, c.Models[0].Proxy, "socks5h://me:model%2Fproxy@localhost:1080")
	sameSetting(t, c.Voice.Speech.Service, Service{BaseURL: "http://localhost/v1", APIKey: "speech-key", Model: "tts-1"})
	sameSetting(t, c.Voice.Speech.Voice, "alloy")
	sameSetting(t, []bool{c.Voice.Transcription.On(), c.Voice.Speech.On()}, []bool{false, true})
	sameSetting(t, c.Channels["telegram"].Account.(*telegram.Config).WebhookURL, "https://localhost/hook/")
	sameSetting(t, c.Channels["onebot"], channelOf("onebot", onebot.Platform, &onebot.Config{Token: "o", URL: "ws://localhost:3001/"}, true, "1002", "g1002", "g7"))
	sameSetting(t, c.Channels["second"].Account.(*onebot.Config).Listen, "[::1]:8443")
	sameSetting(t, c.ChannelsOn(), []string{"onebot", "second", "telegram"})
	sameSetting(t, slices.Sorted(slices.Values(c.Secrets())), []string{"chat-proxy", "model/proxy", "o", "o", "off-key", "speech-key", "t", "voice-proxy"})
}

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
		_, err := load(configAt(t, "channels: {telegram: {}}\nconsole: {"+text+"}"))
		if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%s gave %v, want %q", text, err, want)
		}
	}
	c := validConfig(t, configAt(t, "channels: {web: {type: telegram}}\nconsole: {"+on+"hooks: [{"+hook+"chat: web:1}]}"))
	if c.WebChannel() != "web2" || !slices.Contains(c.Secrets(), "the-operators-token") || !slices.Contains(c.Secrets(), "the-secret-of-the-hook") {
		t.Errorf("the channel is %s, and the secrets are %v", c.WebChannel(), c.Secrets())
	}
}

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
		if _, err := load(path); (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%s gave %v, want %q", text, err, want)
		}
	}
}

// A key that is named like a secret, and not tagged as one, would reach the log.
func TestKeysDescribeThemselves(t *testing.T) {
	described := map[string]string{}
	for _, key := range Keys(platforms) {
		described[key.Key] = fmt.Sprintf("%s|%s|%s|%s", key.Value.Type(), key.Default, key.Secrecy, strings.Join(key.Choices, " "))
		if key.Doc == "" && !holdsKeys(key) {
			t.Errorf("%s has no doc", key.Key)
		}
		if regexp.MustCompile(`(key|token|secrets?|password|proxy)$`).MatchString(key.Key) && key.Secrecy == "" {
			t.Errorf("%s has no secret tag", key.Key)
		}
	}
	for key, want := range map[string]string{
		"agent.deadline":       "time.Duration|15m||",
		"console.hooks[].mode": "string|message||message task",
		"channels.NAME.type":   "string|||telegram discord qq onebot",
		"channels.qq.secret":   "string||true|",
		"models[].base_url":    "string||part|",
	} {
		sameSetting(t, described[key], want)
	}
}

func TestSecretsAreFoundInEverySection(t *testing.T) {
	c := validConfig(t, configAt(t, `
store: {url: "postgres://me:a@localhost/db?password=b"}
web: {proxy: "http://me:c@localhost", search: [{provider: brave, api_key: d, url: "http://me:e@localhost"}]}
components: {secrets: [ONE=f, EMPTY=]}
mcp: [{name: one, command: [x], env: [API_KEY=g, COLOUR=red]}]`))
	sameSetting(t, strings.Join(slices.Sorted(slices.Values(c.Secrets())), ""), "abcdefg")
}

func TestAChannelWhoseTypeIsNotSetIsOffForCommands(t *testing.T) {
	c, err := loadIncomplete(configAt(t, "owners: [work:1]\nchannels: {work: {type: '${MAGPIE_UNSET}', token: t}}"))
	if err != nil || c.Incomplete == nil || len(c.ChannelsOn()) > 0 {
		t.Errorf("got %+v, %v", c, err)
	}
}

// holdsKeys reports whether a field is a section, or a list or map of sections.
func holdsKeys(field settings.Field) bool {
	kind := field.Value.Kind()
	return kind == reflect.Struct || kind == reflect.Map || kind == reflect.Slice && field.Value.Type().Elem().Kind() == reflect.Struct
}
