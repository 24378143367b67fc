package config

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"github.com/go-viper/mapstructure/v2"
	"github.com/spf13/viper"
	"go.yaml.in/yaml/v3"

	"magpie/internal/charset"
	"magpie/internal/yamlsize"
)

const (
	DefaultPath   = "config.yaml"
	maxConfigSize = 1 << 20
)

// Load reads and validates a configuration file, and reports all its mistakes at once.
// An empty path means ./config.yaml if that exists, and otherwise the defaults.
func Load(path string) (*Config, error) {
	c, err := LoadIncomplete(path)
	if err != nil {
		return nil, err
	}
	if c.Incomplete != nil {
		return nil, c.Incomplete
	}
	return c, nil
}

// LoadIncomplete is Load for a command that may lack the daemon's variables, as one run by sudo or cron does.
func LoadIncomplete(path string) (*Config, error) {
	file := &configFile{path: cmp.Or(path, DefaultPath), lines: map[string]int{}, unset: map[string]string{}, mistakes: map[string]configMistake{}}
	text, err := ReadText(file.path)
	if err != nil && (path != "" || !errors.Is(err, fs.ErrNotExist)) {
		return nil, fmt.Errorf("cannot read the configuration: %w", err)
	}
	root, err := parseConfigText(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", file.path, err)
	}

	// Viper knows no lines and overlooks empty keys, so it gets values that are already checked.
	settings := viper.New()
	if err := settings.MergeConfigMap(file.section(root, reflect.TypeFor[Config](), "")); err != nil {
		return nil, fmt.Errorf("%s: %w", file.path, err)
	}
	var c Config
	if err := settings.UnmarshalExact(&c, func(d *mapstructure.DecoderConfig) { d.TagName = "key" }); err != nil {
		return nil, fmt.Errorf("%s: %w", file.path, err)
	}
	if c.Path, err = filepath.Abs(file.path); err != nil {
		return nil, fmt.Errorf("cannot locate the configuration: %w", err)
	}
	c.Text = string(text)
	file.check(&c)
	for key := range file.mistakes {
		if file.unset[key] == "" || key == "data_dir" || key == "store.url" { // every command acts on those two
			return nil, file.err()
		}
	}
	c.Incomplete = file.err()
	return &c, nil
}

// absolute resolves a path of the configuration, which starts at the file's folder.
func (f *configFile) absolute(c *Config, key, path string) string {
	if strings.HasPrefix(path, "~") {
		f.reject(key, "~ is not expanded; write ${HOME}")
	}
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(filepath.Dir(c.Path), path)
}

// ReadText returns a configuration, or the file of a secret, as UTF-8, however a Windows editor saved it.
func ReadText(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, maxConfigSize+1))
	if err != nil {
		return nil, err
	}
	if len(data) > maxConfigSize {
		return nil, fmt.Errorf("%s is over 1 MB; check that it is the right file", path)
	}
	text, ok := charset.Decode(data)
	if !ok {
		return nil, fmt.Errorf("%s is not text; save it as UTF-8, and check that it is the right file", path)
	}
	return []byte(text), nil
}

// parseConfigText returns the root of the only document, or nil if there is none.
func parseConfigText(text []byte) (*yaml.Node, error) {
	var root *yaml.Node
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	for {
		var document yaml.Node
		switch err := decoder.Decode(&document); {
		case errors.Is(err, io.EOF):
			return root, nil
		case err != nil:
			return nil, explainYAML(err, text)
		case root == nil:
			root = document.Content[0]
		case document.Content[0].ShortTag() != "!!null":
			return nil, fmt.Errorf("line %d: a second document starts here; remove the ---", document.Line)
		}
	}
}

func explainYAML(err error, text []byte) error {
	cause := strings.TrimPrefix(err.Error(), "yaml: ")
	// The only complaint that quotes the file, and what it quotes may be a secret.
	if _, rest, found := strings.Cut(cause, "unknown anchor '"); found {
		anchor, _, _ := strings.Cut(rest, "'")
		before, _, _ := bytes.Cut(text, []byte("*"+anchor))
		return fmt.Errorf("line %d: a value that starts with * needs quotes", 1+bytes.Count(before, []byte("\n")))
	}
	if !strings.HasPrefix(cause, "line ") && !strings.Contains(cause, "control characters") {
		cause = "line 1: " + cause // the parser does not number the first line
	}
	const usual = `; at or just below that place, indent with spaces, put a space after each colon, and quote values such as "*" and "${NAME}"`
	return errors.New(cause + cmp.Or(yamlsize.Hint(text), usual))
}

// configFile gathers what is wrong with one file. A key is written as "models[0].base_url".
type configFile struct {
	path     string
	lines    map[string]int    // of each key that the file holds
	unset    map[string]string // by key, a variable that is not set and that its value, or one below it, reads
	mistakes map[string]configMistake
	values   int // read so far, counting each use of an alias
}

type configMistake struct {
	line int
	text string
}

// has reports whether the file holds a key, if only with an empty value.
func (f *configFile) has(key string) bool { return f.lines[key] != 0 }

// reject records a mistake. A key keeps only its first, since any other follows from it.
// The text must hold no value from the file: a secret may be pasted under any key.
func (f *configFile) reject(key, format string, args ...any) {
	if _, known := f.mistakes[key]; known {
		return
	}
	// A key that is missing takes the line of the section that lacks it.
	near := key
	for !f.has(near) && near != "" {
		near = parentKey(near)
	}
	f.mistakes[key] = configMistake{f.lines[near], cmp.Or(key, "the file") + ": " + fmt.Sprintf(format, args...)}
}

// err lists the mistakes in the file's order, one to a line.
func (f *configFile) err() error {
	keys := slices.Sorted(maps.Keys(f.mistakes))
	slices.SortStableFunc(keys, func(a, b string) int { return f.mistakes[a].line - f.mistakes[b].line })
	var all []error
	for _, key := range keys {
		mistake := f.mistakes[key]
		if name := f.unset[key]; name != "" {
			mistake.text += " (" + name + " is not set)"
		}
		all = append(all, fmt.Errorf("%s: line %d: %s", f.path, max(1, mistake.line), mistake.text))
	}
	return errors.Join(all...)
}

// mistakesIn applies some of the configuration's rules to answers.
func mistakesIn(check func(*configFile)) error {
	f := &configFile{mistakes: map[string]configMistake{}}
	check(f)
	if keys := slices.Sorted(maps.Keys(f.mistakes)); len(keys) > 0 {
		return errors.New(f.mistakes[keys[0]].text)
	}
	return nil
}

// Checked returns a model as the daemon will have it, and its first mistake.
func (m Model) Checked() (Model, error) {
	err := mistakesIn(func(f *configFile) { f.checkModel("model", &m) })
	return m, err
}

// Checked returns a channel as the daemon will have it, and its first mistake.
func (c Channel) Checked(name string) (Channel, error) {
	err := mistakesIn(func(f *configFile) { c = f.checkChannel(name, c) })
	return c, err
}

// CheckOwners returns the first mistake in Owners.
func (c *Config) CheckOwners() error {
	return mistakesIn(func(f *configFile) { f.checkOwners(c) })
}
