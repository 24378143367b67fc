package feature

import (
	"context"
	"encoding/json"
	"errors"
	"io"

	"magpie/internal/picture"
	"magpie/internal/redact"
	"magpie/internal/schema"
	"magpie/internal/workspace"
	"magpie/store"
)

// Class says what happens to a call that a crash may have interrupted.
type Class int

// The classes of tools.
const (
	Unsafe   Class = iota // it does not run again, and the model is told that its outcome is unknown
	ReadOnly              // it runs again
	Keyed                 // it runs again, since running it twice has the same effect as once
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
	// Summary, if set, describes the tool in a few words. Requests then carry only that, until the model loads or calls the tool.
	Summary string
	// Exclusive marks a tool that changes or ends the turn itself, and so cannot run beside others.
	Exclusive bool
	// Run gets the arguments as the model wrote them. Its error goes back to the model.
	Run func(ctx context.Context, call *Call, args string) (string, error)
}

// LoadTools names the loop's own tool, which loads those that have a Summary.
const LoadTools = "load_tools"

// NewTool declares a tool whose arguments are the fields of A. See schema.For for their tags.
func NewTool[A any](name, doc string, class Class, run func(context.Context, *Call, A) (string, error)) Tool {
	return Tool{Name: name, Doc: doc, Schema: schema.For[A](), Class: class,
		Run: func(ctx context.Context, call *Call, raw string) (string, error) {
			args, err := schema.Decode[A](raw)
			if err != nil {
				return "", err
			}
			return run(ctx, call, args)
		}}
}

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

// Exclusively returns the tool with Exclusive set.
func (t Tool) Exclusively() Tool {
	t.Exclusive = true
	return t
}

// Call is the context of one call of a tool or an Op.
type Call struct {
	Origin    store.Origin
	Owner     bool  // the caller is an owner of the bot
	Admin     bool  // Ops only: the caller may change things for everyone in the chat
	Hidden    bool  // Ops only: the platform hides most of this group's messages from the bot
	MaxUpload int64 // the largest file that the chat takes
	Workspace *workspace.Workspace
	// Secrets hides secrets in a text. Use it before cutting the text, as part of a secret is not recognised.
	Secrets *redact.Secrets

	Session store.SessionID // of the turn
	// Unattended and Subagent are as in the turn's Kind.
	Unattended, Subagent bool
	Run                  store.Run
	TasksMade            int // by the turn so far
	// History is the conversation up to this call, which must not be changed.
	History []store.Entry
	// MaxResult is how many bytes of a result the model has room for. A tool that pages uses it as the page size.
	// A longer result is saved to a file, and the model gets an excerpt and the path.
	MaxResult int
	Vision    bool // a model can see what is given to Show
	Approved  bool // an owner has approved this very call; see NeedsApproval

	// Only an Exclusive tool may use Work and Loop. What it changes in the turn is committed with the result.
	Work *Work
	Loop Loop

	// Effects are committed together with the result, so they happen exactly once.
	store.Effects
	// Afterwards are messages that follow the turn's answer.
	Afterwards []store.Outgoing
	// Answer, if set, ends the turn.
	Answer *store.Outgoing
	// Pictures go to the model with the result.
	Pictures []store.Picture
	// Citations and Spent are journaled with the result, as in store.Entry.
	Citations []store.Citation
	Spent     store.Spend
}

// Loop lets a tool call other tools, with the same rights, approvals and audit as the model's calls.
// Such a tool saves its progress in Turn.Call, because it runs again after a crash and whenever its parked turn wakes.
type Loop interface {
	// Find looks up one of the turn's tools by name.
	Find(ctx context.Context, name string) (Tool, error)
	// NewCall returns the context for one call.
	NewCall() *Call
	// Invoke runs a tool. It is the only method here that is safe for concurrent use.
	Invoke(ctx context.Context, call *Call, made store.Call, how Attempt) (string, error)
	// Settle passes the result of Invoke to note, which records it, and commits that with the call's effects.
	// If the effects conflict, they are dropped, and note is called again with a failure.
	Settle(ctx context.Context, call *Call, output string, err error, note func(result string, failed bool)) error
	// Park asks the chat to approve an action, and suspends the turn in the store. It returns ErrParked, or else the error that fails the call.
	Park(context.Context, *NeedsApproval) error
	// Unpark is called when a parked turn resumes. It returns who approved, or else the error that fails the call.
	Unpark(context.Context) (approver store.ID, err error)
}

// Attempt holds the circumstances of one Invoke.
type Attempt struct {
	Again    bool // a crash may have interrupted an earlier attempt
	Approver store.ID
	Refusal  error // if set, the call fails with this and does not run
}

// The errors of a call that waits for an approval or for subagents.
var (
	ErrParked     = errors.New("the turn waits for an approval or for subagents")
	ErrDenied     = errors.New("this was denied, so it was not run; do not ask again unless told to")
	ErrSuperseded = errors.New("the person wrote again instead of approving this, so it was not run")
	ErrExpired    = errors.New("nobody approved this in time, so it was not run")
)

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

// Send adds a message with a file from the spool. The caption is Markdown.
func (c *Call) Send(file *store.File, caption string) {
	message := c.Origin.Reply(caption)
	message.Markdown, message.File = true, file
	c.Outbox = append(c.Outbox, message)
}

// NeedsApproval is the error that a tool returns, before it has done anything, to ask for an owner's approval.
// The owner is shown Action verbatim. If they approve, the call runs again with Call.Approved set.
type NeedsApproval struct {
	Action string
	Own    bool // the person who asked may approve it too, as it is within their rights
}

func (*NeedsApproval) Error() string { return "this needs an owner's approval" }
