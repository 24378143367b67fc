package setup

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"magpie/internal/app/config"
	"magpie/internal/app/daemon"
	"magpie/internal/settings"
)

// neededVariables names the variables that are set and that the service needs too: those that the file or the Go runtime reads.
func neededVariables(cfg *config.Config) (names []string) {
	wanted := strings.Fields("HTTPS_PROXY HTTP_PROXY NO_PROXY https_proxy http_proxy no_proxy TZ")
	var root yaml.Node
	_ = yaml.Unmarshal([]byte(cfg.Text), &root) // it has been loaded
	eachValue(&root, nil, func(node *yaml.Node, _ []string) {
		wanted = append(wanted, settings.Variables(node.Value)...)
	})
	slices.Sort(wanted)
	return slices.DeleteFunc(slices.Compact(wanted), func(name string) bool { return os.Getenv(name) == "" })
}

// forService returns the configuration as the service needs it, and the variables that it then reads.
// Credentials become variables, as the service's user can read the configuration but not the file of variables.
func forService(cfg *config.Config) (adapted []byte, env map[string]string, err error) {
	var root yaml.Node
	if err := yaml.Unmarshal([]byte(cfg.Text), &root); err != nil {
		return nil, nil, err
	}
	env = map[string]string{}
	for _, name := range neededVariables(cfg) {
		env[name] = os.Getenv(name)
	}
	credentials := credentialKeys()
	eachValue(&root, nil, func(node *yaml.Node, keys []string) {
		value, _ := settings.Expand(node.Value, os.Getenv) // it has been loaded
		if value == "" {
			return
		}
		switch section, key := keys[0], keys[len(keys)-1]; {
		case section == "folders" && key == "path" && !filepath.IsAbs(value):
			setText(node, settings.Escape(filepath.Join(filepath.Dir(cfg.Path), value)))
		case section == "folders" && strings.Contains(node.Value, "${HOME}"): // the service has another HOME
			setText(node, settings.Escape(value))
		case credentials[[2]string{section, key}]:
			name := strings.TrimSuffix(strings.TrimPrefix(node.Value, "${"), "}")
			if env[name] != value { // or it is a variable already
				name = newVariable(cfg, keys, env)
				env[name] = value
				setText(node, "${"+name+"}")
			}
		}
	})
	setDataDir(root.Content[0])
	delete(env, "STATE_DIRECTORY") // systemd sets these
	delete(env, "HOME")

	var text bytes.Buffer
	encoder := yaml.NewEncoder(&text)
	encoder.SetIndent(2)
	err = cmp.Or(encoder.Encode(&root), encoder.Close())
	return text.Bytes(), env, err
}

// credentialKeys is the set of keys that hold credentials, each as its first and last part, such as {"models", "api_key"}.
func credentialKeys() map[[2]string]bool {
	keys := map[[2]string]bool{}
	for _, field := range config.Keys(daemon.Platforms()) {
		if names := strings.Split(strings.ReplaceAll(field.Key, "[]", ""), "."); field.IsCredential() {
			keys[[2]string{names[0], names[len(names)-1]}] = true
		}
	}
	return keys
}

// newVariable picks an unused variable's name for the credential at these keys, such as MODEL_KEY_2 or TELEGRAM_TOKEN.
func newVariable(cfg *config.Config, keys []string, env map[string]string) string {
	base := strings.TrimPrefix(strings.Join(keys, "_"), "channels_")
	base = strings.ToUpper(strings.TrimLeft(strings.ReplaceAll(base, "-", "_"), "0123456789"))
	if keys[0] == "models" {
		base = "MODEL_KEY"
	}
	name := base
	for n := 2; env[name] != "" || strings.Contains(cfg.Text, "${"+name); n++ {
		name = fmt.Sprint(base, "_", n)
	}
	return name
}

func setText(node *yaml.Node, text string) {
	node.Value, node.Tag, node.Style = text, "!!str", yaml.DoubleQuotedStyle
}

// setDataDir points the top mapping's data_dir at the service's folder.
func setDataDir(top *yaml.Node) {
	value := &yaml.Node{Kind: yaml.ScalarNode, Value: "${STATE_DIRECTORY:-" + stateDir + "}"}
	for pair := range slices.Chunk(top.Content, 2) {
		if pair[0].Value == "data_dir" {
			pair[1] = value
			return
		}
	}
	top.Content = slices.Insert(top.Content, 0, &yaml.Node{Kind: yaml.ScalarNode, Value: "data_dir"}, value)
}

// eachValue visits the single values below a node, with the keys that lead to each.
func eachValue(node *yaml.Node, keys []string, visit func(*yaml.Node, []string)) {
	switch node.Kind {
	case yaml.ScalarNode:
		visit(node, keys)
	case yaml.MappingNode:
		for pair := range slices.Chunk(node.Content, 2) {
			eachValue(pair[1], append(keys, pair[0].Value), visit)
		}
	default:
		for _, child := range node.Content {
			eachValue(child, keys, visit)
		}
	}
}

// environmentFile sets variables in an earlier file's text, and keeps its other lines. systemd and sh read its quoting alike.
func environmentFile(earlier string, env map[string]string) []byte {
	var text bytes.Buffer
	for line := range strings.Lines(earlier) {
		if name, _, _ := strings.Cut(line, "="); env[strings.TrimSpace(name)] == "" {
			fmt.Fprintln(&text, strings.TrimSuffix(line, "\n"))
		}
	}
	escape := strings.NewReplacer(`\`, `\\`, `"`, `\"`, `$`, `\$`, "`", "\\`")
	for _, name := range slices.Sorted(maps.Keys(env)) {
		fmt.Fprintf(&text, "%s=\"%s\"\n", name, escape.Replace(env[name]))
	}
	return text.Bytes()
}
