package components

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"magpie/internal/schema"
	"magpie/internal/yamlsize"
	"magpie/store"
)

const (
	manifestFile   = "component.yaml"
	defaultTimeout = 2 * time.Minute
	maxTimeout     = 30 * time.Minute
	maxTools       = 20
	maxManifest    = 64 << 10

	lower  = "abcdefghijklmnopqrstuvwxyz"
	upper  = "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
	digits = "0123456789"
)

// manifest is component.yaml.
type manifest struct {
	Description  string       `yaml:"description"`
	Network      bool         `yaml:"network"`
	Secrets      []string     `yaml:"secrets"`
	Dependencies dependencies `yaml:"dependencies"`
	Tools        []toolEntry  `yaml:"tools"`
	Watch        *watchEntry  `yaml:"watch"`
}

type dependencies struct {
	Pip []string `yaml:"pip"`
	Npm []string `yaml:"npm"`
}

// program is what a tool and a watcher have in common.
type program struct {
	Run        []string      `yaml:"run"`
	Timeout    time.Duration `yaml:"timeout"`
	Parameters paramSchema   `yaml:"parameters"`
}

type toolEntry struct {
	Name        string `yaml:"name"`
	Description string `yaml:"description"`
	program     `yaml:",inline"`
}

type watchEntry struct {
	Every  time.Duration `yaml:"every"` // zero keeps the program running
	Mode   store.Mode    `yaml:"mode"`
	Prompt string        `yaml:"prompt"`
	// Acknowledge keeps the program's standard input open, for a line about each event that is safe.
	Acknowledge bool `yaml:"acknowledge"`
	program     `yaml:",inline"`
}

func (r *Registry) parseManifest(data []byte) (m manifest, err error) {
	if err = yamlsize.Decode(data, maxManifest, &m); err == nil {
		err = cmp.Or(m.check(), r.checkTools(m.Tools), r.checkWatch(m.Watch))
	}
	if err != nil {
		return manifest{}, fmt.Errorf("%s: %w", manifestFile, err)
	}
	return m, nil
}

func (m manifest) check() error {
	if strings.TrimSpace(m.Description) == "" {
		return errors.New("description is missing")
	}
	if len(m.Tools) == 0 && m.Watch == nil {
		return errors.New("it needs tools, a watch, or both")
	}
	for _, name := range m.Secrets {
		if !validName(name, upper, upper+digits+"_", 64) {
			return fmt.Errorf("secrets: %q is not a name in capitals, such as API_KEY", name)
		}
		if slices.Contains([]string{"PATH", "HOME", "TMPDIR", "LANG", "PYTHONPATH", "NODE_PATH", "STATE_DIR", "WORKSPACE"}, name) {
			return fmt.Errorf("secrets: %s is a variable that every program gets; choose another name", name)
		}
	}
	for _, name := range m.Dependencies.all() {
		if name == "" || name[0] == '-' || strings.ContainsAny(name, "\r\n") {
			return fmt.Errorf("dependencies: %q is not a package", name)
		}
	}
	return nil
}

func (r *Registry) checkTools(entries []toolEntry) error {
	if len(entries) > maxTools {
		return fmt.Errorf("there are %d tools, and at most %d are allowed", len(entries), maxTools)
	}
	for i, entry := range entries {
		switch {
		case !validName(entry.Name, lower+upper, lower+upper+digits+"_-", 64):
			return fmt.Errorf("the tool name %q must start with a letter and have up to 64 letters, digits, _ and -", entry.Name)
		case entry.Name == toolName || strings.HasPrefix(entry.Name, "mcp__") || r.Reserved(entry.Name):
			return fmt.Errorf("the tool name %s is built in; choose another", entry.Name)
		case slices.ContainsFunc(entries[:i], func(other toolEntry) bool { return other.Name == entry.Name }):
			return fmt.Errorf("two tools are named %s", entry.Name)
		case strings.TrimSpace(entry.Description) == "":
			return fmt.Errorf("the tool %s has no description", entry.Name)
		}
		if err := entry.check(); err != nil {
			return fmt.Errorf("the tool %s: %w", entry.Name, err)
		}
	}
	return nil
}

func (r *Registry) checkWatch(w *watchEntry) error {
	if w == nil {
		return nil
	}
	w.Mode = cmp.Or(w.Mode, store.Say)
	if !slices.Contains([]store.Mode{store.Say, store.Do, store.Check}, w.Mode) {
		return fmt.Errorf("watch: mode is %q, and must be say, do or check", w.Mode)
	}
	if w.Every != 0 && w.Every < r.MinInterval {
		return fmt.Errorf("watch: every is %v, and must be at least %v", w.Every, r.MinInterval)
	}
	if err := w.check(); err != nil {
		return fmt.Errorf("watch: %w", err)
	}
	return nil
}

func (p program) check() error {
	if len(p.Run) == 0 || p.Run[0] == "" || p.Run[0][0] == '-' {
		return errors.New("run must list a program and its arguments, such as [python3, main.py]")
	}
	if p.Timeout < 0 || p.Timeout > maxTimeout {
		return fmt.Errorf("timeout must be between 0 and %v", maxTimeout)
	}
	return nil
}

// losesEvents reports whether there is a watcher, and it cannot know which of its events a kill has lost.
// Acknowledge is not the default, as a program that reads its input to the end would then wait for ever.
func (m manifest) losesEvents() bool {
	return m.Watch != nil && m.Watch.Every == 0 && !m.Watch.Acknowledge
}

func (p program) timeout() time.Duration { return cmp.Or(p.Timeout, defaultTimeout) }

func (d dependencies) all() []string { return slices.Concat(d.Pip, d.Npm) }

// isName reports whether a component may be called so. The longest fits a button, with /trust and a code.
func isName(name string) bool { return validName(name, lower+digits, lower+digits+"_-", 40) }

// validName reports whether a name starts with one of first, holds only those of rest, and is short enough.
func validName(name, first, rest string, longest int) bool {
	return name != "" && len(name) <= longest && strings.Contains(first, name[:1]) && strings.Trim(name, rest) == ""
}

// values are a tool's arguments or a subscription's parameters.
type values map[string]json.RawMessage

// String is JSON with the names in order, so that equal values read alike.
func (v values) String() string {
	if len(v) == 0 {
		return "{}"
	}
	return string(schema.Encode(v))
}

// paramSchema is the JSON Schema of the parameters of a tool or a watcher.
type paramSchema struct {
	Type       string `json:"type"`
	Properties map[string]struct {
		Type    any             `json:"type"` // a name, or a list of names
		Default json.RawMessage `json:"default"`
	} `json:"properties"`
	Required []string `json:"required"`
	written  any
	portable json.RawMessage
}

// UnmarshalYAML refuses what would make a provider refuse every request that offers the tool.
func (s *paramSchema) UnmarshalYAML(node *yaml.Node) error {
	var data []byte
	err := node.Decode(&s.written)
	if err == nil {
		data, err = json.Marshal(s.written)
	}
	if err != nil || json.Unmarshal(data, s) != nil || s.Type != "object" {
		return fmt.Errorf("line %d: parameters must be a JSON Schema such as {type: object, properties: {city: {type: string}}}", node.Line)
	}
	for name, p := range s.Properties {
		kind, named := p.Type.(string)
		if named && !slices.Contains([]string{"string", "number", "integer", "boolean", "array", "object"}, kind) {
			return fmt.Errorf("line %d: the parameter %s has the type %q, which JSON Schema lacks", node.Line, name, kind)
		}
		if named && p.Default != nil && string(p.Default) != "null" && !schema.HasType(p.Default, kind) {
			return fmt.Errorf("line %d: the default of %s does not fit its type, %s", node.Line, name, kind)
		}
	}
	if s.portable, err = schema.Portable(s.written); err != nil {
		return fmt.Errorf("line %d: %w; shorten it", node.Line, err)
	}
	return nil
}

// String is the schema as it was written, in JSON.
func (s paramSchema) String() string {
	if s.written == nil {
		return string(s.offered())
	}
	return string(schema.Encode(s.written))
}

// offered is a tool's schema as the model gets it.
func (s paramSchema) offered() json.RawMessage {
	if s.portable == nil {
		return json.RawMessage(`{"type":"object","properties":{}}`)
	}
	return s.portable
}

// fill fits values to the schema, and returns them with its defaults.
func (s paramSchema) fill(given values) (values, error) {
	filled := values{}
	for name, value := range given {
		if absent := string(value) == "null" || string(value) == `""` && !slices.Contains(s.Required, name); !absent {
			filled[name] = value
		}
	}
	rules := schema.Read(s.written).Closed()
	rules.Required = slices.DeleteFunc(slices.Clone(s.Required), func(name string) bool { return s.Properties[name].Default != nil })
	filled, err := rules.Fit(filled)
	for name, p := range s.Properties {
		if filled[name] == nil && p.Default != nil {
			filled[name] = p.Default
		}
	}
	return filled, err
}
