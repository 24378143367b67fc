package model

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"magpie/internal/lazyregexp"
	"magpie/store"
)

// callReader reads tool calls that a model has written as text. Under their tags, nearly all forms are one of three:
// JSON with a name and arguments, a name and then JSON, or a name and then an element for each argument.
type callReader struct {
	rest   string
	whole  bool // the reply was not cut short, so a call may end with it
	fenced bool
}

var (
	// The name may be written as functions.f:0 or call:f.
	writtenName = lazyregexp.New(`^(?:functions\.|call:)?([A-Za-z_][\w.-]*)(?::\d+)?`)
	fenceMark   = lazyregexp.New("^(?:```|json\\b)")
)

// read returns the calls that come next, or nil if they have none of the known forms. name is the tool's, if the opening tag gave it.
func (r *callReader) read(name string) []store.Call {
	if name == "" {
		name = r.skipTags()
	}
	if name == "" && strings.IndexAny(r.rest, "{[") == 0 {
		return parseCalls(r.json())
	}
	if name == "" {
		if name = r.name(); name == "function" { // DeepSeek V3 gives the type first
			r.skipTags()
			name = r.name()
		}
	}
	if name == "" {
		return nil
	}
	r.skipTags()
	args := r.arguments()
	if !isObject(args) {
		return nil
	}
	return []store.Call{{Name: strings.TrimPrefix(name, "functions."), Args: args}}
}

// next moves past white space, and returns the tag that is there.
func (r *callReader) next() tag {
	r.rest = strings.TrimLeft(r.rest, " \t\r\n")
	return readTag(r.rest)
}

// skipTags moves past the tags and fences that only open a call or separate its parts, up to one that names the tool.
func (r *callReader) skipTags() (name string) {
	for {
		t := r.next()
		switch fence := fenceMark().FindString(r.rest); {
		case fence != "":
			r.rest, r.fenced = r.rest[len(fence):], true
		case t.closes || strings.HasPrefix(t.name, "argkey"):
			return ""
		case t.subject != "" && (t.isCall() || functionName().MatchString(t.name)):
			r.rest = r.rest[len(t.text):]
			return t.subject
		case t.isCall():
			r.rest = r.rest[len(t.text):]
		default:
			return ""
		}
	}
}

func (r *callReader) name() string {
	match := writtenName().FindStringSubmatch(r.rest)
	if match == nil {
		return ""
	}
	r.rest = r.rest[len(match[0]):]
	return match[1]
}

// json takes the value that comes next, or returns nil if it is broken.
func (r *callReader) json() json.RawMessage {
	var value json.RawMessage
	decoder := json.NewDecoder(strings.NewReader(r.rest))
	if decoder.Decode(&value) != nil {
		return nil
	}
	r.rest = r.rest[decoder.InputOffset():]
	if r.fenced {
		r.rest = strings.TrimLeft(r.rest, "` \r\n")
	}
	return value
}

// arguments returns a JSON object, or nothing if they cannot be read. The values of elements are strings, which a tool converts.
func (r *callReader) arguments() string {
	if strings.HasPrefix(r.rest, "{") {
		return string(r.json())
	}
	args := map[string]string{}
	for {
		t := r.next()
		key, read := t.subject, true
		switch {
		case t.closes, r.rest == "" && r.whole && len(args) > 0:
			return string(toJSON(args))
		case strings.HasPrefix(t.name, "argkey"):
			key, read = r.element(t)
			t = r.next()
			read = read && strings.HasPrefix(t.name, "argvalue")
		case key == "" || !parameterName().MatchString(t.name):
			return ""
		}
		value, closed := r.element(t)
		if !read || !closed {
			return ""
		}
		if strings.Contains(t.text, "parameter=") { // Qwen puts the value on lines of its own
			value = strings.TrimSuffix(strings.TrimPrefix(value, "\n"), "\n")
		}
		args[strings.TrimSpace(key)] = value
	}
}

// element takes the body of the element that t opens. It fails if the closing tag is missing, or is that of the next one.
func (r *callReader) element(t tag) (body string, closed bool) {
	body, r.rest, closed = t.cutElement(r.rest[len(t.text):])
	opening, _, _ := strings.Cut(t.text, "=")
	return body, closed && !strings.Contains(body, opening+"=")
}

// jsonCall is a call in JSON, under the names that models give its parts.
type jsonCall struct {
	Name, Tool                         string
	ToolName                           string `json:"tool_name"`
	Arguments, Parameters, Args, Input anyString
	Function                           json.RawMessage // a name, or the call itself
	Calls                              json.RawMessage `json:"tool_calls"`
}

// parseCalls returns the calls in an object or a list, or nil if there is anything else. Args is empty if none were given.
func parseCalls(value json.RawMessage) (calls []store.Call) {
	var list []jsonCall
	if !strings.HasPrefix(string(value), "[") {
		value = slices.Concat([]byte("["), value, []byte("]"))
	}
	if json.Unmarshal(value, &list) != nil {
		return nil
	}
	var fields []map[string]json.RawMessage
	_ = json.Unmarshal(value, &fields) // it has just been read as objects
	for i, c := range list {
		if c.Calls != nil && len(list) == 1 && !strings.Contains(string(c.Calls), `"tool_calls"`) {
			return parseCalls(c.Calls)
		}
		if isObject(string(c.Function)) && json.Unmarshal(c.Function, &c) != nil {
			return nil
		}
		call := store.Call{Name: cmp.Or(c.Name, c.Tool, c.ToolName, textOf(c.Function)), Args: string(cmp.Or(c.Arguments, c.Parameters, c.Args, c.Input))}
		// Arguments that stand beside the name, or under some other one, would be lost.
		if call.Name == "" || call.Args == "" && len(fields[i]) > 1 || call.Args != "" && !isObject(call.Args) {
			return nil
		}
		calls = append(calls, call)
	}
	return calls
}

// mergeCalls adds written calls to those that the server has parsed, leaving out those that repeat one of them.
func mergeCalls(parsed, written []store.Call) []store.Call {
	calls := parsed
	for _, call := range written {
		call.Args = cmp.Or(call.Args, "{}")
		if !slices.ContainsFunc(parsed, func(c store.Call) bool { return c.Name == call.Name && sameArguments(c.Args, call.Args) }) {
			calls = append(calls, call)
		}
	}
	return calls
}

// sameArguments ignores quotes around values, case and white space, which a server's parser may change.
func sameArguments(a, b string) bool {
	var x, y map[string]anyString
	plain := func(value anyString) string { return strings.Join(strings.Fields(string(value)), "") }
	return json.Unmarshal([]byte(a), &x) == nil && json.Unmarshal([]byte(b), &y) == nil &&
		maps.EqualFunc(x, y, func(v, w anyString) bool { return strings.EqualFold(plain(v), plain(w)) })
}
