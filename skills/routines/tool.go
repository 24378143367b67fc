package routines

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"magpie/agent/script"
	"magpie/internal/feature"
	"magpie/internal/i18n"
	"magpie/internal/schema"
	"magpie/store"
)

type args struct {
	Action      string   `json:"action" enum:"save,list,remove"`
	Name        string   `json:"name,omitempty"`
	Description string   `json:"description,omitempty"`
	Parameters  []string `json:"parameters,omitempty" description:"name=value, for each value in the calls that may change."`
	Turn        string   `json:"turn,omitempty" enum:"this,previous" description:"Whose calls to save."`
}

func tool() feature.Tool {
	const doc = `Save the tool calls of this turn or of the last one that made any, to replay without you: by /run NAME, or by schedule with mode routine and the text "NAME key=value". ` +
		"Text that you wrote stays fixed, so work that needs your judgement each time is a do task instead."
	return feature.NewTool("routine", doc, feature.Keyed, func(_ context.Context, call *feature.Call, a args) (string, error) {
		switch {
		case a.Action == "list":
			return list(call.Workspace, i18n.English), nil
		case !isName(a.Name):
			return "", errors.New("give a name of letters, digits, - and _")
		case a.Action == "remove":
			return "Removed.", call.Workspace.Remove(pathOf(a.Name))
		case a.Action == "save":
			return save(call, a)
		}
		return "", fmt.Errorf("the action %q is unknown; use save, list or remove", a.Action)
	}).OnDemand("save what you did, to repeat it")
}

func save(call *feature.Call, a args) (string, error) {
	previous, done := successfulCalls(call.History)
	switch {
	case a.Turn == "" && len(previous) > 0 && len(done) > 0:
		return "", errors.New("both this turn and an earlier one have made calls; set turn to this or previous")
	case a.Turn == "previous" || a.Turn == "" && len(done) == 0:
		done = previous
	}
	if len(done) == 0 || len(done) > maxSteps {
		return "", fmt.Errorf("a routine needs 1 to %d calls that have worked, and the last such turn has %d", maxSteps, len(done))
	}
	r := routine{Description: a.Description, Parameters: map[string]string{}}
	for _, parameter := range a.Parameters {
		name, value, _ := strings.Cut(parameter, "=")
		if !isName(name) || value == "" {
			return "", fmt.Errorf("the parameter %q is not name=value", parameter)
		}
		r.Parameters[name] = value
	}
	marks := newMarker(r.Parameters)
	for i, made := range done {
		marked, err := schema.EditStrings(made.Args, func(key, text string) (string, error) {
			if key == "ref" && i > 0 {
				r.Steps[i-1].Expect = marks.mark("", element(done[i-1].result, text))
			}
			if key == "action" || key == "ref" {
				return text, nil
			}
			return marks.mark(key, text), nil
		})
		node, convertErr := fromJSON(marked)
		_, fillErr := (&script.Script{Values: r.Parameters}).Start(call, script.Step{ID: strconv.Itoa(i + 1), Args: marked})
		if err := errors.Join(err, convertErr, fillErr); err != nil {
			return "", err
		}
		r.Steps = append(r.Steps, step{ID: strconv.Itoa(i + 1), Tool: made.Name, Args: node})
	}
	for name, value := range r.Parameters {
		if !marks.used[name] {
			return "", fmt.Errorf("no call holds %q, so the parameter %s would change nothing; give the value as it stands in a call", value, name)
		}
	}
	text, err := write(call.Workspace, a.Name, r)
	return fmt.Sprintf("Saved as %s, which you can edit. A step's expect is text that its result must hold; {{today}} and {{steps.ID}} also work in arguments.\n\n%s", pathOf(a.Name), text), err
}

// element is the line of a page's outline that has a reference. Expecting
// it keeps a replay from clicking whatever has that reference on a changed page.
func element(outline, ref string) string {
	for line := range strings.Lines(outline) {
		if i := strings.Index(line, "["+ref+" "); i >= 0 {
			inner, _, _ := strings.Cut(line[i:], "]")
			return strings.TrimSpace(inner)
		}
	}
	return ""
}

type finishedCall struct {
	store.Call
	result string
}

// successfulCalls returns those of the last earlier turn that has any, and those of this turn.
// It leaves out the tools that only organise work.
func successfulCalls(history []store.Entry) (previous, current []finishedCall) {
	var calls []store.Call
	for _, entry := range history {
		if entry.Opens && len(current) > 0 {
			previous, current = current, nil
		}
		if entry.Role != store.Tool {
			calls = entry.Calls
			continue
		}
		if entry.Answers >= len(calls) || entry.Failed {
			continue
		}
		if call := calls[entry.Answers]; !slices.Contains([]string{"routine", "schedule", "load_tools", "ask", "skill", "component"}, call.Name) {
			current = append(current, finishedCall{call, entry.Text})
		}
	}
	return previous, current
}

// marker puts {{NAME}} where a parameter's value stands in a call.
type marker struct {
	values map[string]string
	names  []string // those with the longest values first, since one may hold another
	used   map[string]bool
}

func newMarker(values map[string]string) marker {
	longest := func(a, b string) int { return cmp.Or(len(values[b])-len(values[a]), cmp.Compare(a, b)) }
	return marker{values, slices.SortedFunc(maps.Keys(values), longest), map[string]bool{}}
}

func (m marker) mark(key, text string) string {
	var marked strings.Builder
	for i := 0; i < len(text); {
		name, length := m.at(key, text, i)
		if name == "" {
			marked.WriteByte(text[i])
		} else {
			marked.WriteString("{{" + name + "}}")
			m.used[name] = true
		}
		i += length
	}
	return marked.String()
}

// at finds the value that stands at a place, as a whole word, or else returns the length 1.
func (m marker) at(key, text string, i int) (name string, length int) {
	for _, name := range m.names {
		forms := []string{m.values[name]}
		if escaped := url.QueryEscape(forms[0]); key == "url" {
			forms = append(forms, escaped, strings.ReplaceAll(escaped, "+", "%20"))
		}
		for _, form := range forms {
			if strings.HasPrefix(text[i:], form) && !insideWord(text, i) && !insideWord(text, i+len(form)) {
				return name, len(form)
			}
		}
	}
	return "", 1
}

func insideWord(text string, i int) bool {
	inWord := func(b byte) bool { return '0' <= b && b <= '9' || 'a' <= b && b <= 'z' || 'A' <= b && b <= 'Z' }
	return i > 0 && i < len(text) && inWord(text[i-1]) && inWord(text[i])
}
