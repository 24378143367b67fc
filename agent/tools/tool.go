// Package tools holds what the model can do. A tool is a typed function; its schema is generated from its arguments.
package tools

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync"

	"github.com/sashabaranov/go-openai/jsonschema"

	"magpie/internal/charset"
	"magpie/internal/i18n"
	"magpie/internal/picture"
	"magpie/internal/redact"
	"magpie/internal/workspace"
	"magpie/store"
)

// Class says what to do with a call that a crash may have cut short.
type Class int

// The classes of tools.
const (
	Unsafe   Class = iota // it does not run again, and the model is told that its outcome is unknown
	ReadOnly              // it runs again
	Keyed                 // it runs again, since twice leaves what once does
)

// Group is a set of tools that are allowed together.
type Group string

// The groups.
const (
	Files      Group = "files"
	Schedules  Group = "schedule"
	Shell      Group = "shell"
	Web        Group = "web"
	Browser    Group = "browser"
	System     Group = "system"
	Skills     Group = "skills"
	Components Group = "components"
	MCP        Group = "mcp"
	Memory     Group = "memory"
	Subagents  Group = "subagents"
)

// Tool is something that the model can call.
type Tool struct {
	Name, Doc string
	Schema    json.RawMessage
	Class     Class
	// Group is the name by which the configuration switches the tool off, or grants it. It may be empty.
	Group Group
	// Summary, a few words, marks a tool that is left out of requests until the model loads or calls it.
	Summary string
	// Run gets the arguments as the model wrote them. Its error goes back to the model.
	Run func(ctx context.Context, call *Call, args string) (string, error)
}

// Call is the setting of one call.
type Call struct {
	Origin    store.Origin
	Owner     bool // the principal is an owner
	Admin     bool // of a command: its sender may change things for everyone in the chat
	Scheduled bool // the turn is a job's run
	// Subagent is the session of the one that calls, if it is one.
	Subagent store.SessionID
	// Run is the job's run, or nil. What a tool changes in it is committed with the result.
	Run      *store.Run
	JobsMade int // by the turn so far
	// History is the conversation up to this call, which must not be changed.
	History   []store.Entry
	MaxUpload int64 // the largest file that the chat takes
	// MaxResult is how many bytes of a result the model has room for. A tool that pages goes by it, with
	// a short line more. Any longer result is stored whole, and the model gets a digest and its path.
	MaxResult int
	Vision    bool // a model can see what is given to Show
	Approved  bool // an owner has approved this very call; see NeedsApproval
	Workspace *workspace.Workspace
	// Secrets must be hidden before a text is cut, as the rest of one that was cut is not recognised.
	Secrets *redact.Secrets

	// Effects are committed together with the result, so they happen exactly once.
	store.Effects
	// Afterwards are letters that follow the turn's answer.
	Afterwards []store.Letter
	// Answer, if set, ends the turn.
	Answer *store.Letter
	// Pictures go to the model with the result.
	Pictures []store.Picture
}

// Show adds a picture, in any format that package picture reads, to the result.
func (c *Call) Show(ctx context.Context, content io.ReaderAt, size int64) error {
	data, mediaType, err := picture.Shrink(ctx, content, size)
	if err != nil {
		return err
	}
	sum, err := c.Workspace.KeepPicture(data)
	if err == nil {
		c.Pictures = append(c.Pictures, store.Picture{Sum: sum, Type: mediaType})
	}
	return err
}

// Source gives the tools that come and go, for one turn. It is called before each request and each call, so it must be quick.
type Source func(ctx context.Context, origin store.Origin, owner bool) []Tool

// Command is a chat command that a family of tools brings. Run is called while the message is being routed, so it
// must be quick, and may be called again for a repeated message. It answers by adding to the call's Outbox, a
// refusal too, and returns only the store's errors. Of the call, only Origin, Owner, Admin and Effects are in use.
type Command struct {
	Name      string
	Help      i18n.Text
	Group     Group // if that is off for someone, so is the command
	ForOwners bool  // /help shows it only to them; Run checks rights itself
	Run       func(ctx context.Context, call *Call, args string) error
}

// Say adds a letter in the bot's own words.
func (c *Call) Say(format string, args ...any) {
	c.Outbox = append(c.Outbox, c.Origin.Say(format, args...))
}

// NeedsAdmin reports whether a command's sender may change things for everyone in the chat, and tells them if not.
func (c *Call) NeedsAdmin() bool {
	if !c.Admin {
		c.Say("That affects everyone here, so it needs an admin of this group or an owner of the bot.")
	}
	return c.Admin
}

// NeedsApproval is the error of a call that has done nothing, and may go on only if an owner
// approves Action, which they are shown as it is. The call then runs again, with Call.Approved.
type NeedsApproval struct {
	Action string
	Own    bool // the person who asked may approve it too, as it is within their rights
}

func (*NeedsApproval) Error() string { return "this needs an owner's approval" }

// In returns the tool as one of a group.
func (t Tool) In(group Group) Tool {
	t.Group = group
	return t
}

// OnDemand returns the tool with a Summary.
func (t Tool) OnDemand(summary string) Tool {
	t.Summary = summary
	return t
}

// intentArg is an argument of every tool: what the model is doing, in its own words, for the person to see.
const intentArg = "_intent"

// Intent returns a call's intent as one short line, or "".
func Intent(args string) string {
	var fields struct {
		Intent string `json:"_intent"`
	}
	_ = json.Unmarshal([]byte(args), &fields) // the call's own error says what is wrong
	return charset.Head(strings.Join(strings.Fields(fields.Intent), " "), 200)
}

// New declares a tool whose arguments are the fields of A. The tags description and enum
// document a field, and omitempty makes it optional.
func New[A any](name, doc string, class Class, run func(context.Context, *Call, A) (string, error)) Tool {
	shape := shapeOf[A]()
	return Tool{Name: name, Doc: doc, Schema: shape.schema, Class: class,
		Run: func(ctx context.Context, call *Call, raw string) (string, error) {
			var args A
			if err := decode(raw, shape.definition, &args); err != nil {
				return "", err
			}
			return run(ctx, call, args)
		}}
}

// shape is what follows from the type of a tool's arguments.
type shape struct {
	definition *jsonschema.Definition
	schema     json.RawMessage // as offered, with the intent
}

// shapes holds each type's, as some tools are declared anew for every turn.
var shapes sync.Map

func shapeOf[A any]() shape {
	of := reflect.TypeFor[A]()
	if known, ok := shapes.Load(of); ok {
		return known.(shape)
	}
	var zero A
	definition, err := jsonschema.GenerateSchemaForType(zero)
	var schema []byte
	if err == nil {
		*definition = inline(*definition, definition.Defs)
		offered := *definition
		offered.Properties = map[string]jsonschema.Definition{intentArg: {Type: jsonschema.String}}
		maps.Copy(offered.Properties, definition.Properties)
		schema, err = json.Marshal(&offered)
	}
	if err != nil {
		panic(fmt.Sprintf("tools: the arguments %v have no schema: %v", of, err))
	}
	shapes.Store(of, shape{definition, schema})
	return shape{definition, schema}
}

// decode holds arguments to their definition. Models fill the optional ones with empty values, which mean absent.
func decode(raw string, definition *jsonschema.Definition, args any) error {
	var fields map[string]json.RawMessage
	if err := json.Unmarshal([]byte(raw), &fields); err != nil && strings.TrimSpace(raw) != "" {
		return fmt.Errorf("the arguments are not a valid JSON object (%w); send the call again", err)
	}
	for _, name := range definition.Required {
		if value := string(fields[name]); value == "" || value == "null" {
			return fmt.Errorf("the argument %s is missing", name)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		_, known := definition.Properties[name]
		empty := slices.Contains([]string{`null`, `""`, `0`, `false`, `[]`, `{}`}, string(fields[name]))
		if empty && !slices.Contains(definition.Required, name) || name == intentArg {
			delete(fields, name)
		} else if !known {
			return fmt.Errorf("there is no argument %s; there are %s", name, strings.Join(slices.Sorted(maps.Keys(definition.Properties)), ", "))
		}
	}
	cleaned, err := json.Marshal(fields)
	if err == nil {
		err = json.Unmarshal(cleaned, args)
	}
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		name, _, _ := strings.Cut(wrong.Field, ".")
		return fmt.Errorf("the argument %s does not fit its type, %s", name, definition.Properties[name].Type)
	}
	return err
}
