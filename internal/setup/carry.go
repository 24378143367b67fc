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
)

// Trial is a configuration that has been loaded, and the data that it has gathered.
type Trial struct {
	Path    string // of the file, absolute
	Text    string
	DataDir string
	// Expand gives a value of the file with its variables replaced.
	Expand func(string) (string, error)
}

// Variables names those that are set, and that the service needs too: the file's, and those that the runtime reads.
func (t Trial) Variables() (names []string) {
	wanted := strings.Fields("HTTPS_PROXY HTTP_PROXY NO_PROXY https_proxy http_proxy no_proxy TZ")
	var root yaml.Node
	_ = yaml.Unmarshal([]byte(t.Text), &root) // it has been loaded
	eachValue(&root, nil, func(node *yaml.Node, _ []string) {
		for _, reference := range strings.Split(node.Value, "${")[1:] {
			name, _, _ := strings.Cut(reference, "}")
			name, _, _ = strings.Cut(name, ":-")
			wanted = append(wanted, name)
		}
	})
	slices.Sort(wanted)
	return slices.DeleteFunc(slices.Compact(wanted), func(name string) bool { return os.Getenv(name) == "" })
}

// forService returns the configuration as the service needs it, and the variables that it then reads.
// The credentials of models and channels become variables, as the service's user can read the file but not those.
func (t Trial) forService() (config []byte, variables map[string]string, err error) {
	var root yaml.Node
	if err := yaml.Unmarshal([]byte("data_dir: ${STATE_DIRECTORY:-"+StateDir+"}"), &root); err != nil {
		return nil, nil, err
	}
	dataDir := root.Content[0].Content
	if err := yaml.Unmarshal([]byte(t.Text), &root); err != nil {
		return nil, nil, err
	}
	top := root.Content[0]
	if at := slices.IndexFunc(top.Content, func(key *yaml.Node) bool { return key.Value == "data_dir" }); at >= 0 {
		top.Content[at+1] = dataDir[1]
	} else {
		top.Content = append(dataDir, top.Content...)
	}

	variables = map[string]string{}
	for _, name := range t.Variables() {
		variables[name] = os.Getenv(name)
	}
	eachValue(top, nil, func(node *yaml.Node, keys []string) {
		value, _ := t.Expand(node.Value) // it has been loaded
		section, key := keys[0], keys[len(keys)-1]
		switch {
		case value == "" || section == "data_dir":
			return
		case section == "folders" && key == "path" && !filepath.IsAbs(value):
			node.Value = unexpanded(filepath.Join(filepath.Dir(t.Path), value))
		case strings.Contains(node.Value, "${HOME}") && section == "folders": // the service has another
			node.Value = unexpanded(value)
		case section != "models" && section != "channels" || !slices.Contains([]string{"api_key", "token", "app_id", "secret"}, key):
			return
		case variables[strings.TrimSuffix(strings.TrimPrefix(node.Value, "${"), "}")] == value:
			return
		default:
			name := "MODEL_KEY"
			if section == "channels" {
				name = strings.ToUpper(strings.TrimLeft(strings.ReplaceAll(keys[1], "-", "_")+"_"+key, "0123456789"))
			}
			for base, n := name, 2; variables[name] != "" || strings.Contains(t.Text, "${"+name); n++ {
				name = fmt.Sprint(base, "_", n)
			}
			variables[name], node.Value = value, "${"+name+"}"
		}
		node.Tag, node.Style = "!!str", yaml.DoubleQuotedStyle
	})
	delete(variables, "STATE_DIRECTORY") // systemd sets these
	delete(variables, "HOME")

	var text bytes.Buffer
	encoder := yaml.NewEncoder(&text)
	encoder.SetIndent(2)
	err = cmp.Or(encoder.Encode(&root), encoder.Close())
	return text.Bytes(), variables, err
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

// environmentFile adds variables to the lines of an earlier file that set others. systemd and sh read its quoting alike.
func environmentFile(earlier string, variables map[string]string) []byte {
	var text bytes.Buffer
	for line := range strings.Lines(earlier) {
		if name, _, _ := strings.Cut(line, "="); variables[strings.TrimSpace(name)] == "" {
			fmt.Fprintln(&text, strings.TrimSuffix(line, "\n"))
		}
	}
	escape := strings.NewReplacer(`\`, `\\`, `"`, `\"`, `$`, `\$`, "`", "\\`")
	for _, name := range slices.Sorted(maps.Keys(variables)) {
		fmt.Fprintf(&text, "%s=\"%s\"\n", name, escape.Replace(variables[name]))
	}
	return text.Bytes()
}
