package setup

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/pflag"

	"magpie/channels"
	"magpie/internal/app/config"
	"magpie/internal/app/daemon"
	"magpie/internal/settings"
)

// draft holds the answers, from which the configuration is written.
type draft struct {
	model                             *config.Model
	provider, address, key, modelName *question
	platforms                         []*channelDraft
	owners                            []string
}

// question is a value of the configuration, with the ways to give it.
type question struct {
	value               *string
	key, flag, variable string // variable is as in the shipped configuration; without one, the interview skips the question
	title               string
	secret              bool
	file                string // the path given with --FLAG-file
	source              string // where the value came from, if it was not typed
}

// channelDraft is a channel that the wizard can add.
type channelDraft struct {
	*config.Channel
	questions []*question
	reach     string // how a person starts a private chat with the bot, once it is tested
}

func newDraft() draft {
	m := new(config.Model)
	d := draft{
		model:     m,
		provider:  &question{value: &m.Provider, key: "provider", flag: "provider", variable: "MODEL_PROVIDER", title: "The model's provider, such as openai, deepseek or ollama"},
		address:   &question{value: &m.BaseURL, key: "base_url", flag: "model-url", variable: "MODEL_URL", title: "The model server's base URL"},
		key:       &question{value: &m.APIKey, key: "api_key", flag: "model-key", variable: "MODEL_KEY", title: "The API key", secret: true},
		modelName: &question{value: &m.Model, key: "model", flag: "model", variable: "MODEL_NAME", title: "The model's name"},
	}
	for _, platform := range daemon.Platforms() {
		channel := config.NewChannel(platform.Name, platform)
		d.platforms = append(d.platforms, &channelDraft{Channel: channel, questions: questionsOf(channel.Account)})
	}
	return d
}

// questionsOf makes a question of each field that has a flag tag; see channels.Config.
func questionsOf(account channels.Config) (all []*question) {
	for _, field := range settings.Fields(account) {
		if flag := field.Tag.Get("flag"); flag != "" {
			title, _, _ := strings.Cut(field.Doc, ". ")
			value := field.Value.Addr().Interface().(*string)
			all = append(all, &question{value: value, key: field.Key, flag: flag, variable: field.Tag.Get("env"), title: title, secret: field.Secrecy == settings.Secret})
		}
	}
	return all
}

func (d *draft) modelQuestions() []*question {
	return []*question{d.provider, d.address, d.key, d.modelName}
}

func (d *draft) questions() []*question {
	all := d.modelQuestions()
	for _, p := range d.platforms {
		all = append(all, p.questions...)
	}
	return all
}

func (d *draft) addQuestions(flags *pflag.FlagSet) {
	for _, q := range d.questions() {
		title := "the" + strings.TrimPrefix(q.title, "The")
		help := title
		if q.variable != "" {
			help += " (default $" + q.variable + ")"
		}
		flags.StringVar(q.value, q.flag, "", help)
		if q.secret {
			flags.StringVar(&q.file, q.flag+"-file", "", "a `FILE` that holds "+title)
		}
	}
	flags.StringSliceVar(&d.owners, "owner", nil, "an owner, as `CHANNEL:ID`; may be repeated")
}

// readInputs fills in from files and the environment what no flag has given.
func (d *draft) readInputs() error {
	for _, q := range d.questions() {
		switch {
		case *q.value != "":
			q.source = "--" + q.flag
		case q.file != "":
			text, err := config.ReadText(q.file)
			if err != nil {
				return fmt.Errorf("--%s-file: %w", q.flag, err)
			}
			if len(bytes.TrimSpace(text)) == 0 {
				return fmt.Errorf("--%s-file: the file is empty", q.flag)
			}
			*q.value, q.source = string(text), q.file
		default:
			*q.value, q.source = os.Getenv(q.variable), q.variable
		}
		*q.value = strings.TrimSpace(*q.value)
	}
	d.useProviderKey()
	return nil
}

// useProviderKey takes the key from the provider's own variable, unless it would go to another server.
func (d *draft) useProviderKey() {
	if name := config.ProviderNamed(d.model.Provider).KeyVariable; d.model.APIKey == "" && d.model.BaseURL == "" {
		d.model.APIKey = strings.TrimSpace(os.Getenv(name))
		d.key.source = name
	}
}

// given reports whether the platform has any credentials.
func (p *channelDraft) given() bool {
	return slices.ContainsFunc(settings.Fields(p.Account), func(f settings.Field) bool { return f.IsCredential() && !f.Value.IsZero() })
}

// asked lists the questions that the interview asks.
func (p *channelDraft) asked() []*question {
	return slices.DeleteFunc(slices.Clone(p.questions), func(q *question) bool { return q.variable == "" })
}

// leaveOut forgets the answers, which a flag or a variable may have given.
func (p *channelDraft) leaveOut() {
	for _, q := range p.asked() {
		*q.value = ""
	}
}

func (p *channelDraft) mistake() error { return settings.Check("channels."+p.Name, p.Channel) }

// checkedModel returns the model with its provider's defaults, as the daemon will load it.
func (d *draft) checkedModel() (config.Model, error) {
	m := *d.model
	err := settings.Check("model", &m)
	return m, err
}

func (d *draft) checkOwners() error {
	for _, owner := range d.owners {
		name, id, _ := strings.Cut(owner, ":")
		if !slices.ContainsFunc(d.platforms, func(p *channelDraft) bool { return p.Name == name && p.given() && p.IsID(id) }) {
			return errors.New("--owner must name a channel that has credentials and an id there, such as telegram:1001; nothing was written")
		}
	}
	return nil
}

// file is the configuration that the answers make. It leaves out those that are empty.
func (d *draft) file() []byte {
	var text strings.Builder
	list := func(indent string, questions []*question) {
		for _, q := range questions {
			if *q.value != "" {
				fmt.Fprintf(&text, "%s%s: %s\n", indent, q.key, literal(*q.value))
				indent = "    "
			}
		}
	}
	var owners []string
	for _, owner := range d.owners {
		owners = append(owners, literal(owner))
	}
	fmt.Fprintf(&text, `# Magpie's configuration. docs/reference/configuration.md lists every key, and "magpie doctor" tests it.
# Keep it private: it gives access to the model and the bots.

data_dir: ${STATE_DIRECTORY:-./data}

# Who may do everything, as "channel:id". Send /whoami to the bot to see yours.
owners: [%s]

models:
`, strings.Join(owners, ", "))
	list("  - ", d.modelQuestions())
	text.WriteString("\n# allow lists the ids of people and groups that may chat beside the owners; \"*\" is everyone.\nchannels:\n")
	for _, p := range d.platforms {
		if !p.given() {
			continue
		}
		fmt.Fprintf(&text, "  %s:\n", p.Name)
		list("    ", p.questions)
		text.WriteString("    allow: []\n")
	}
	return []byte(text.String())
}

// literal quotes a value for YAML, whose escapes include Go's.
func literal(value string) string { return strconv.Quote(settings.Escape(value)) }
