package setup

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"magpie/channels"
	"magpie/internal/app/config"
)

// draft is what the wizard has been told.
type draft struct {
	model                             *config.Model
	provider, address, key, modelName *setting
	platforms                         []*channelDraft
	owners                            []string
}

// setting is a value of the configuration, with the ways to give it.
type setting struct {
	value               *string
	key, flag, variable string // the variable is the one that the shipped configuration reads, if any
	title               string
	secret              bool
	file                string // holds the secret
	source              string // where the value came from, if it was not typed
}

// channelDraft is a channel that the wizard can add.
type channelDraft struct {
	name, title string
	where       string // its credentials come from
	channel     *config.Channel
	asked, rest []*setting
	checkup     channels.Checkup
}

func newDraft() draft {
	m := new(config.Model)
	telegram := new(config.Channel)
	discord := new(config.Channel)
	qq := new(config.Channel)
	onebot := new(config.Channel)
	plain := func(value *string, key, flag, variable, title string) *setting {
		return &setting{value: value, key: key, flag: flag, variable: variable, title: title}
	}
	secret := func(value *string, key, flag, variable, title string) *setting {
		return &setting{value: value, key: key, flag: flag, variable: variable, title: title, secret: true}
	}
	return draft{
		model:     m,
		provider:  plain(&m.Provider, "provider", "provider", "MODEL_PROVIDER", "The model's provider, such as openai, deepseek or ollama"),
		address:   plain(&m.BaseURL, "base_url", "model-url", "MODEL_URL", "The model server's base URL"),
		key:       secret(&m.APIKey, "api_key", "model-key", "MODEL_KEY", "The API key"),
		modelName: plain(&m.Model, "model", "model", "MODEL_NAME", "The model's name"),
		platforms: []*channelDraft{
			{name: "telegram", title: "Telegram", where: "Send /newbot to https://t.me/BotFather", channel: telegram,
				asked: []*setting{secret(&telegram.Token, "token", "telegram-token", "TELEGRAM_TOKEN", "The Telegram bot's token")},
				rest:  []*setting{plain(&telegram.APIURL, "api_url", "telegram-url", "", "The URL of Telegram's API, if not its own")}},
			{name: "discord", title: "Discord", where: "Bot > Reset Token at https://discord.com/developers/applications", channel: discord,
				asked: []*setting{secret(&discord.Token, "token", "discord-token", "DISCORD_TOKEN", "The Discord bot's token")},
				rest:  []*setting{plain(&discord.APIURL, "api_url", "discord-url", "", "The URL of Discord's API, if not its own")}},
			{name: "qq", title: "QQ", where: "The bot's development settings at https://q.qq.com", channel: qq,
				asked: []*setting{plain(&qq.AppID, "app_id", "qq-app-id", "QQ_APP_ID", "The QQ bot's AppID"),
					secret(&qq.Secret, "secret", "qq-secret", "QQ_SECRET", "The QQ bot's AppSecret")},
				rest: []*setting{plain(&qq.APIURL, "api_url", "qq-url", "", "The URL of QQ's API, if not its own"),
					plain(&qq.TokenURL, "token_url", "qq-token-url", "", "The URL of QQ's token service, if not its own")}},
			{name: "onebot", title: "QQ through a OneBot bridge", where: "The bridge's websocket server, such as ws://127.0.0.1:3001", channel: onebot,
				asked: []*setting{plain(&onebot.APIURL, "api_url", "onebot-url", "ONEBOT_URL", "The OneBot bridge's URL"),
					secret(&onebot.Token, "token", "onebot-token", "ONEBOT_TOKEN", "The OneBot bridge's token")}},
		},
	}
}

func (d *draft) modelSettings() []*setting {
	return []*setting{d.provider, d.address, d.key, d.modelName}
}

func (d *draft) settings() []*setting {
	all := d.modelSettings()
	for _, p := range d.platforms {
		all = slices.Concat(all, p.asked, p.rest)
	}
	return all
}

func (d *draft) addSettings(flags *pflag.FlagSet) {
	for _, s := range d.settings() {
		title := "the" + strings.TrimPrefix(s.title, "The")
		help := title
		if s.variable != "" {
			help += " (default $" + s.variable + ")"
		}
		flags.StringVar(s.value, s.flag, "", help)
		if s.secret {
			flags.StringVar(&s.file, s.flag+"-file", "", "a `FILE` that holds "+title)
		}
	}
	flags.StringSliceVar(&d.owners, "owner", nil, "an owner, as `CHANNEL:ID`; may be repeated")
}

// gather fills in from files and the environment what no flag has given.
func (d *draft) gather() error {
	for _, s := range d.settings() {
		switch {
		case *s.value != "":
			s.source = "--" + s.flag
		case s.file != "":
			text, err := config.ReadText(s.file)
			if err != nil {
				return fmt.Errorf("--%s-file: %w", s.flag, err)
			}
			if len(bytes.TrimSpace(text)) == 0 {
				return fmt.Errorf("--%s-file: the file is empty", s.flag)
			}
			*s.value, s.source = string(text), s.file
		default:
			*s.value, s.source = os.Getenv(s.variable), s.variable
		}
		*s.value = strings.TrimSpace(*s.value)
	}
	d.usualKey()
	return nil
}

// usualKey takes the key from the provider's own variable, unless it would go to another server.
func (d *draft) usualKey() {
	if name := config.ProviderNamed(d.model.Provider).KeyVariable; d.model.APIKey == "" && d.model.BaseURL == "" {
		d.model.APIKey = strings.TrimSpace(os.Getenv(name))
		d.key.source = name
	}
}

// given reports whether the platform has any credentials.
func (p *channelDraft) given() bool { return p.channel.Token+p.channel.AppID+p.channel.Secret != "" }

func (d *draft) checkOwners() error {
	cfg := config.Config{Owners: d.owners, Channels: map[string]config.Channel{}}
	for _, p := range d.platforms {
		if p.given() {
			cfg.Channels[p.name] = config.Channel{Type: p.name}
		}
	}
	if cfg.CheckOwners() != nil {
		return errors.New("--owner must name a channel that has credentials and an id there, such as telegram:1001; nothing was written")
	}
	return nil
}

func (d *draft) file() Config {
	list := func(settings []*setting) (all []Setting) {
		for _, s := range settings {
			all = append(all, Setting{Key: s.key, Value: *s.value})
		}
		return all
	}
	file := Config{Owners: d.owners, Model: list(d.modelSettings())}
	for _, p := range d.platforms {
		if p.given() {
			file.Channels = append(file.Channels, Channel{Name: p.name, Settings: list(slices.Concat(p.asked, p.rest))})
		}
	}
	return file
}
