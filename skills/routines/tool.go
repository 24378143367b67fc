package routines

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"magpie/agent/script"
	"magpie/agent/tools"
	"magpie/internal/i18n"
	"magpie/internal/workspace"
	"magpie/store"
)

type args struct {
	Action      string   `json:"action" enum:"save,list,remove"`
	Name        string   `json:"name,omitempty"`
	Description string   `json:"description,omitempty"`
	Parameters  []string `json:"parameters,omitempty" description:"name=value, for each value in the calls that may change."`
}

// Tool is the tool routine.
func Tool() tools.Tool {
	const doc = `Save the tool calls of the last turn that made any, to replay without you: by /run NAME, or by schedule with mode routine and the text "NAME key=value". ` +
		"Text that you wrote stays fixed, so work that needs your judgement each time is a do task instead."
	return tools.New("routine", doc, tools.Keyed, func(_ context.Context, call *tools.Call, a args) (string, error) {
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

func save(call *tools.Call, a args) (string, error) {
	done := lastWork(call.History)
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
	var pairs []string // the longest values first, since one may hold another
	for _, name := range slices.SortedFunc(maps.Keys(r.Parameters), func(x, y string) int {
		return cmp.Or(len(r.Parameters[y])-len(r.Parameters[x]), cmp.Compare(x, y))
	}) {
		pairs = append(pairs, r.Parameters[name], "{{"+name+"}}")
	}
	mark := strings.NewReplacer(pairs...)
	for i, made := range done {
		marked, err := script.EditStrings(made.Args, func(key, text string) (string, error) {
			if key == "ref" && i > 0 {
				r.Steps[i-1].Expect = mark.Replace(element(done[i-1].result, text))
			}
			if key == "action" || key == "ref" {
				return text, nil
			}
			return mark.Replace(text), nil
		})
		node, convertErr := fromJSON(marked)
		if err := errors.Join(err, convertErr); err != nil {
			return "", err
		}
		r.Steps = append(r.Steps, step{ID: strconv.Itoa(i + 1), Tool: made.Name, Args: node})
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

type madeCall struct {
	store.Call
	result string
}

// lastWork returns the calls that worked in the last turn that has any, without those that only organise.
func lastWork(history []store.Entry) []madeCall {
	var last, current []madeCall
	var calls []store.Call
	for _, entry := range history {
		if entry.Opens {
			current = nil
		}
		if entry.Role != store.Tool {
			calls = entry.Calls
			continue
		}
		if entry.Answers >= len(calls) || strings.HasPrefix(entry.Text, "error:") {
			continue
		}
		if call := calls[entry.Answers]; !slices.Contains([]string{"routine", "schedule", "load_tools", "ask", "skill", "component"}, call.Name) {
			current = append(current, madeCall{call, entry.Text})
			last = current
		}
	}
	return last
}

// Command is /run.
func Command(workspaces workspace.Folders) tools.Command {
	return tools.Command{Name: "run", Help: i18n.Text("List the routines, or replay one"), Run: func(_ context.Context, call *tools.Call, request string) error {
		if request != "" {
			call.Inbox = append(call.Inbox, store.Input{Session: call.Origin.Address.Session(), Kind: store.Message,
				Origin: call.Origin, At: time.Now(), Text: request, Run: store.Run{Mode: store.Replay}})
			return nil
		}
		space, err := workspaces.Open(string(call.Origin.Scope()))
		if err != nil {
			call.Say("That did not work: %v.", err)
			return nil
		}
		defer space.Close()
		call.Outbox = append(call.Outbox, call.Origin.Reply(list(space, call.Origin.Lang)))
		return nil
	}}
}
