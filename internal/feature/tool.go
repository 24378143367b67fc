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
	// Solo marks a tool that changes or ends the turn itself, and so cannot run beside others.
	Solo bool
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

// Alone returns the tool as a Solo one.
func (t Tool) Alone() Tool {
	t.Solo = true
	return t
}

// Call is the setting of one call of a tool or an Op.
type Call struct {
	Origin    store.Origin
	Owner     bool  // the principal is an owner
	Admin     bool  // of an Op: the caller may change things for everyone in the chat
	Hidden    bool  // of an Op: the platform hides most of this group's messages from the bot
	MaxUpload int64 // the largest file that the chat takes
	Workspace *workspace.Workspace
	// Secrets must be hidden before a text is cut, as the rest of one that was cut is not recognised.
	Secrets *redact.Secrets

	Session store.SessionID // of the turn
	// Unattended and Subagent are as in the turn's Kind.
	Unattended, Subagent bool
	Run                  store.Run
	TasksMade            int // by the turn so far
	// History is the conversation up to this call, which must not be changed.
	History []store.Entry
	// MaxResult is how many bytes of a result the model has room for. A tool that pages goes by it, with
	// a short line more. Any longer result is stored whole, and the model gets a digest and its path.
	MaxResult int
	Vision    bool // a model can see what is given to Show
	Approved  bool // an owner has approved this very call; see NeedsApproval

	// Work and Loop are for a Solo tool alone. What it changes in the turn is committed with the result.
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

// Loop lets a tool make calls of its own, with the rights, the approvals and the audit of the model's.
// Such a tool keeps how far it has come in Turn.Call, and runs again after a kill and whenever the parked turn wakes.
type Loop interface {
	// Find returns the turn's tool of a name.
	Find(ctx context.Context, name string) (Tool, error)
	// NewCall returns the setting for one call.
	NewCall() *Call
	// Invoke runs a tool. Of all these methods, it alone may be called from several goroutines.
	Invoke(ctx context.Context, call *Call, made store.Call, how Attempt) (string, error)
	// Settle has note record what Invoke has returned, and commits that with the call's effects.
	// If those conflict, they are dropped, and note is called again with a failure.
	Settle(ctx context.Context, call *Call, output string, err error, note func(result string, failed bool)) error
	// Park asks the chat to approve an action, and leaves the turn in the store. It returns ErrParked, or why the call fails instead.
	Park(context.Context, *NeedsApproval) error
	// Unpark reads why a parked turn runs again. It returns who approved, or why the call fails.
	Unpark(context.Context) (approver store.ID, err error)
}

// Attempt is what is known of a call beside its arguments.
type Attempt struct {
	Again    bool // a crash may have cut it short
	Approver store.ID
	Refusal  error // why it must not run
}

// What becomes of a call that waits.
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

// NeedsApproval is the error of a call that has done nothing, and may go on only if an owner
// approves Action, which they are shown as it is. The call then runs again, with Call.Approved.
type NeedsApproval struct {
	Action string
	Own    bool // the person who asked may approve it too, as it is within their rights
}

func (*NeedsApproval) Error() string { return "this needs an owner's approval" }
