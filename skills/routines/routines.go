// Package routines keeps a turn's tool calls as a file in its workspace, to be replayed without the model.
// Start at save in tool.go, which writes one, at Load, which turns it into a script, and at replay.go, which runs that.
package routines

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"go.yaml.in/yaml/v3"

	"magpie/agent/script"
	"magpie/internal/charset"
	"magpie/internal/i18n"
	"magpie/internal/workspace"
	"magpie/internal/yamlsize"
)

const (
	folder   = "routines"
	maxSteps = 40
	maxSize  = 256 << 10
)

// routine is the file's format.
type routine struct {
	Description string            `yaml:"description,omitempty"`
	Parameters  map[string]string `yaml:"parameters,omitempty"` // with their defaults
	Steps       []step            `yaml:"steps"`
}

type step struct {
	ID     string    `yaml:"id,omitempty"` // its number, if empty
	Tool   string    `yaml:"tool"`
	Args   yaml.Node `yaml:"args,omitempty"`
	Expect string    `yaml:"expect,omitempty"`
}

func isName(name string) bool {
	odd := func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) && r != '-' && r != '_' }
	return name != "" && len(name) <= 64 && !strings.ContainsFunc(name, odd)
}

func pathOf(name string) string { return folder + "/" + name + ".yaml" }

func read(space *workspace.Workspace, name string) (r routine, err error) {
	data, err := space.ReadFile(pathOf(name), maxSize)
	text, isText := charset.Decode(data)
	switch {
	case !isName(name) || errors.Is(err, fs.ErrNotExist):
		return r, i18n.Errorf("there is no routine %q here; /run lists them", name)
	case !isText || errors.Is(err, workspace.ErrTooLarge):
		return r, i18n.Errorf("%s is not text of up to 256 KB", pathOf(name))
	case err != nil:
		return r, err
	}
	if err := yamlsize.Decode([]byte(text), maxSize, &r); err != nil {
		return r, i18n.Errorf("%s has a mistake: %v", pathOf(name), err)
	}
	if len(r.Steps) == 0 || len(r.Steps) > maxSteps || slices.ContainsFunc(r.Steps, func(s step) bool { return s.Tool == "" }) {
		return r, i18n.Errorf("%s needs 1 to %d steps, each with a tool", pathOf(name), maxSteps)
	}
	return r, nil
}

// Load turns a request, "NAME key=value …", into a script. now gives {{today}} its value.
func Load(space *workspace.Workspace, request string, now time.Time) (*script.Script, error) {
	words := strings.Fields(request)
	name := cmp.Or(words...) // the first, if there is one
	r, err := read(space, name)
	if err != nil {
		return nil, err
	}
	s := &script.Script{Name: name, Values: map[string]string{"today": now.Format(time.DateOnly)}}
	maps.Copy(s.Values, r.Parameters)
	last := ""
	for _, word := range words[1:] {
		key, value, named := strings.Cut(word, "=")
		switch _, known := r.Parameters[key]; {
		case named && known:
			last, s.Values[key] = key, value
		case last != "" && (!named || !isName(key)): // a value goes on until the next name
			s.Values[last] += " " + word
		default:
			return nil, i18n.Errorf("the routine %s takes no %q; it is run as: %s", name, word, usage(name, r))
		}
	}
	for i, step := range r.Steps {
		args, err := toJSON(&step.Args)
		if err != nil {
			return nil, i18n.Errorf("%s has a mistake: %v", pathOf(name), err)
		}
		s.Steps = append(s.Steps, script.Step{ID: cmp.Or(step.ID, strconv.Itoa(i+1)), Tool: step.Tool, Args: string(args), Expect: step.Expect})
	}
	return s, nil
}

func usage(name string, r routine) string {
	words := []string{"/run", name}
	for _, key := range slices.Sorted(maps.Keys(r.Parameters)) {
		words = append(words, key+"="+r.Parameters[key])
	}
	return strings.Join(words, " ")
}

func write(space *workspace.Workspace, name string, r routine) (text string, err error) {
	var out bytes.Buffer
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(2)
	if err := errors.Join(encoder.Encode(r), encoder.Close()); err != nil {
		return "", err
	}
	if out.Len() > maxSize {
		return "", errors.New("the calls are over 256 KB; put the long content in a file that a step uses")
	}
	text = out.String()
	return text, space.Write(pathOf(name), &out)
}

// list gives each routine's usage and description, or why it cannot be read.
func list(space *workspace.Workspace, lang i18n.Lang) string {
	var lines []string
	if dir, _, err := space.Open(folder); err == nil {
		defer dir.Close()
		names, _ := dir.Readdirnames(200)
		for _, file := range slices.Sorted(slices.Values(names)) {
			if name, ok := strings.CutSuffix(file, ".yaml"); ok {
				r, err := read(space, name)
				if err != nil {
					r.Description = lang.F("%v", err)
				}
				lines = append(lines, usage(name, r)+" — "+r.Description)
			}
		}
	}
	return cmp.Or(strings.Join(lines, "\n"), lang.F("There are no routines here. After I have done something, ask me to save it as one."))
}

// toJSON converts arguments. What YAML would read as a date or the like stays the text that it is.
func toJSON(node *yaml.Node) (_ json.RawMessage, err error) {
	children := make([]json.RawMessage, len(node.Content))
	for i, child := range node.Content {
		if children[i], err = toJSON(child); err != nil {
			return nil, err
		}
	}
	switch tag := node.ShortTag(); {
	case node.Kind == yaml.AliasNode:
		return nil, fmt.Errorf("line %d: write the arguments out, without aliases", node.Line)
	case node.IsZero():
		return json.RawMessage("{}"), nil
	case node.Kind == yaml.SequenceNode:
		return json.Marshal(children)
	case node.Kind == yaml.MappingNode:
		fields := map[string]json.RawMessage{}
		for i := 0; i < len(children); i += 2 {
			if node.Content[i].Kind != yaml.ScalarNode {
				return nil, fmt.Errorf("line %d: a value that starts with {{ needs quotes", node.Line)
			}
			fields[node.Content[i].Value] = children[i+1]
		}
		return json.Marshal(fields)
	case tag == "!!null":
		return json.RawMessage("null"), nil
	case tag != "!!str" && json.Valid([]byte(node.Value)):
		return json.RawMessage(node.Value), nil
	}
	return json.Marshal(node.Value)
}

// fromJSON converts arguments to YAML as a person would write it.
func fromJSON(args string) (yaml.Node, error) {
	var document yaml.Node
	if err := yaml.Unmarshal([]byte(args), &document); err != nil || len(document.Content) == 0 {
		return yaml.Node{}, err
	}
	var plain func(*yaml.Node)
	plain = func(node *yaml.Node) {
		if !strings.ContainsAny(node.Value, "\t\r") && node.Value == strings.TrimLeft(node.Value, " \n") { // a block cannot hold those
			node.Style = 0
		}
		for _, child := range node.Content {
			plain(child)
		}
	}
	plain(&document)
	return *document.Content[0], nil
}
