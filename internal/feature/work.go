package feature

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"strings"
	"time"

	"magpie/internal/charset"
	"magpie/internal/i18n"
	"magpie/internal/redact"
	"magpie/internal/workspace"
	"magpie/store"
)

// Kind is a type of work that a session can hold, such as a scheduled task's run, a subagent or a chore. Input.Run.Kind names it.
// The zero Kind is an ordinary turn, which answers a person's message.
type Kind struct {
	Name  string // stored with the work, so it must never change
	Group Group  // the work is dropped if this group is switched off for its person
	// Unattended work has a session of its own, starts with no history, shows no progress and cannot ask the person a question.
	Unattended bool
	// Subagent marks work that a turn has delegated. It can receive store.Mail while it runs.
	Subagent bool
	// Quiet work sends no answer, unless it fails.
	Quiet bool

	// Work, if not nil, runs instead of the agent's loop, and adds its writes to Work.Step. After a conflict it runs again.
	Work func(context.Context, *Work) error

	// Brief turns the input into the text that the model reads.
	Brief func(store.Input) string
	// Tools are offered in addition to the features' tools.
	Tools []Tool
	// Reply, if not nil, makes the turn's next reply instead of the model. To let the model reply after all, it returns a
	// zero entry, or a user entry that tells the model why. Its error is shown to the person.
	Reply func(*Call) (store.Entry, error)
	// Verify, if not nil, checks the model's answer. If it returns notes, the model reads
	// them and tries again. Its error is shown to the person.
	Verify func(w *Work, answer string) (notes string, err error)

	// End, if not nil, is called once, however the work has ended, unless an Interrupt has discarded it.
	// It may change what the chat is told. Its writes must be unconditional.
	End func(context.Context, *Ending) store.Effects
}

// NewTask returns a kind of unattended work that gives the agent an input's text, and sends the chat its answer.
// In the mode store.Check, the chat gets only what the agent passes to notify. Its name is the prefix and the mode.
func NewTask(prefix string, mode store.Mode, group Group, end func(context.Context, *Ending) store.Effects) Kind {
	const due = "[A task is due. This is the run itself: do it now, schedule nothing, and %s.]"
	heading := fmt.Sprintf(due, "your answer goes to the chat")
	if mode == store.Check {
		heading = fmt.Sprintf(due, "call notify only if there is something new that the chat should know; nothing else that you say is shown")
	}
	return Kind{
		Name: TaskName(prefix, mode), Group: group, Unattended: true, Quiet: mode == store.Check, Tools: []Tool{Notify()}, End: end,
		Brief: func(input store.Input) string { return Briefing(heading, input) },
	}
}

// TaskName is the name of the kind that NewTask returns.
func TaskName(prefix string, mode store.Mode) string { return prefix + "." + string(mode) }

// Briefing returns a task's text for the model, under a heading that says what kind of task it is.
func Briefing(heading string, input store.Input) string {
	return strings.TrimSpace(heading+"\n"+input.Run.Context) + "\n" + input.Text
}

const (
	notifyTool = "notify"
	// Reported holds the first maxReported bytes of what a run has passed to notify.
	Reported    = store.Field[string]("reported")
	maxReported = 4000
)

type notifyArgs struct {
	Text string `json:"text" meant:"*"`
}

// Notify is the tool with which unattended work writes to its chat.
func Notify() Tool {
	return NewTool(notifyTool, "Send a message to the chat now.", Keyed, func(_ context.Context, call *Call, args notifyArgs) (string, error) {
		if strings.TrimSpace(args.Text) == "" {
			return "", errors.New("the text is empty")
		}
		message := call.Origin.Reply(call.Secrets.Hide(args.Text))
		message.Markdown, message.For = true, call.Origin.Person
		call.Outbox, call.Inbox = append(call.Outbox, message), append(call.Inbox, call.Origin.Note(message.Text))
		state := &call.Work.Turn.Run.State
		Reported.Set(state, charset.Head(strings.TrimSpace(Reported.Get(*state)+"\n"+message.Text), maxReported))
		return "Sent.", nil
	}).Exclusively()
}

// Work is the turn of a claimed session, with the rights and services that it runs with.
type Work struct {
	Services
	Lease store.Lease
	Kind  Kind
	Turn  store.Turn  // it has not begun if Steps is 0
	Input store.Input // the input that starts the turn; zero if an earlier commit has consumed it
	Step  store.Step  // what the next commit will write

	Owner bool // the person who asked is an owner
	// ReviewPlans makes a plan wait for the approval of the person who asked.
	ReviewPlans bool
	Model       string // the name of the model to try first; empty for the default
	// Off lists the groups of tools that the turn may not use, and Folders the host's folders that it may use.
	Off     []Group
	Folders []workspace.Folder
	// Permit, if not nil, is called before each tool call, possibly concurrently. The call runs under the
	// returned context, which is cancelled as soon as the tool's group is switched off.
	Permit func(context.Context, Group) (context.Context, context.CancelFunc)
	Chat   Chat
	Ask    Ask
}

// Services is what all work of one configuration shares.
type Services struct {
	Store    store.Store
	Features Set
	Secrets  *redact.Secrets
	Log      *slog.Logger
}

// Chat is a turn's access to the chat that it answers.
type Chat interface {
	// Fetch downloads an attachment and passes its content to save. Its error is shown to the person.
	Fetch(ctx context.Context, file store.Attachment, save func(io.Reader) error) error
	// MaxUpload is the largest file that can be sent there.
	MaxUpload() int64
	// LimitedReplies reports whether the platform limits the replies to a message, so that an early one could leave none for the answer.
	LimitedReplies() bool
	// Text shows the answer so far, and Status what the agent is doing. Neither blocks.
	Text(sofar string)
	Status(line string)
	// Answer returns the effects that deliver the turn's last message.
	Answer(ctx context.Context, message store.Outgoing) store.Effects
	// Owners lists the private chats of the bot's owners.
	Owners(context.Context) ([]store.Origin, error)
}

// ContextUsage says how full a session's context is.
type ContextUsage struct {
	Model          string // empty if none is configured
	Tokens, Window int
}

// Attended reports whether an owner started the work with a message, and is waiting for the answer.
func (w *Work) Attended() bool {
	run := w.Turn.Run
	return w.Owner && (!w.Kind.Unattended && !run.Unprompted || run.Awaited)
}

// Commit writes Step and the current Turn to the store, and then clears Step.
func (w *Work) Commit(ctx context.Context) error { return w.commit(ctx, &w.Turn) }

func (w *Work) commit(ctx context.Context, turn *store.Turn) error {
	w.Step.Turn = turn
	err := store.RetryWrite(ctx, w.Log, func(ctx context.Context) error { return w.Store.Commit(ctx, w.Lease, w.Step) })
	if err == nil {
		w.Step = store.Step{}
	}
	return err
}

// Ending describes how a piece of work has ended.
type Ending struct {
	Session store.SessionID
	Turn    store.Turn
	Kind    Kind
	// Entries are the turn's journal entries, and Earlier those before it. Both are empty unless the agent's loop ended the work.
	Entries, Earlier []store.Entry

	// Answer is sent to the chat, unless it has no text or Quiet is set. After a failure it holds the reason.
	Answer store.Outgoing
	Quiet  bool

	// Failure is why there is no answer, or zero. The fields below it identify particular causes.
	Failure    i18n.Phrase
	Stuck      bool // a Verdict or the deadline has stopped the turn
	Unapproved bool // nobody answered its request for approval
	Revoked    bool // its person is no longer allowed, and so is told nothing
}

// Failed reports whether the work has no answer.
func (e Ending) Failed() bool { return !e.Failure.IsZero() }

// PrefixFailure adds a heading, which says what has failed, above the failure's message. It does nothing after a success.
func (e *Ending) PrefixFailure(heading i18n.Phrase) {
	if e.Failed() {
		e.Answer.Text = e.Turn.Origin.Lang.F("%s\n%s", heading, e.Answer.Text)
	}
}

// End is the only way to finish work. In one commit it writes Step, the answer, and the effects of Kind.End and the After hooks.
func (w *Work) End(ctx context.Context, e Ending) error {
	origin := w.Turn.Origin
	e.Session, e.Turn, e.Kind = w.Lease.Session, w.Turn, w.Kind
	e.Quiet = e.Revoked || w.Kind.Quiet && !e.Failed()
	if e.Failed() {
		e.Answer = origin.Reply(w.Secrets.Hide(origin.Lang.F("%s", e.Failure))) // it may quote a provider or a tool
	}
	if w.Kind.End != nil {
		w.Step.Add(w.Kind.End(context.WithoutCancel(ctx), &e)) // like the commit, it is tried even if ctx has ended
	}
	if !e.Quiet && e.Answer.Text != "" {
		if w.Kind.Unattended && w.Kind.Work == nil { // the chat's own turns must know what the agent has said there
			e.Answer.For = origin.Person
			w.Step.Inbox = append(w.Step.Inbox, origin.Note(e.Answer.Text))
		}
		w.Step.Add(w.Chat.Answer(ctx, e.Answer))
	}
	for hooks := range w.Features.Hooks(w.Off...) {
		if hooks.After != nil && len(e.Entries) > 0 {
			w.Step.Add(hooks.After(ctx, e))
		}
	}
	if !e.Revoked {
		w.Step.Outbox = append(w.Step.Outbox, w.Turn.After...)
	}
	w.Step.Discard = w.Kind.Unattended
	return w.commit(ctx, nil)
}

// Chore is background work that nobody waits for. A scope's chores run one at a time, survive a crash, and stop when their person is no
// longer allowed. The effects are committed once. After a conflict the chore runs again, and after an error it is dropped.
type Chore func(ctx context.Context, ask Ask, input store.Input) (store.Effects, error)

// Ask sends one request, without tools, to the housekeeping model. It is charged to the person who caused the work.
type Ask func(ctx context.Context, instructions, text string) (answer string, err error)

// NewChore returns the kind of work that does a chore.
func NewChore(name string, do Chore) Kind {
	work := func(ctx context.Context, w *Work) error {
		input := w.Input
		input.Origin = w.Turn.Origin
		switch effects, err := do(ctx, w.Ask, input); {
		case ctx.Err() != nil:
			return ctx.Err()
		case err != nil:
			w.Log.Info("a chore is dropped", "session", w.Lease.Session, "chore", name, "error", err)
		default:
			w.Step.Add(effects)
		}
		return nil
	}
	hush := func(_ context.Context, e *Ending) store.Effects {
		e.Quiet = true
		return store.Effects{}
	}
	return Kind{Name: name, Unattended: true, Work: work, End: hush}
}

// Chores is the session in which a scope's chores run.
func Chores(scope store.ID) store.SessionID {
	channel, id := scope.Split()
	return store.WorkSession(channel, "chores", id)
}

// Queue returns the input that starts the named chore. The chore reads subject back with Subject.
func Queue[T any](name string, origin store.Origin, subject T) store.Input {
	return store.Input{Session: Chores(origin.Scope()), Kind: store.Instruction, Origin: origin, At: time.Now(), Text: JSON(subject), Run: store.Run{Kind: name}}
}

// Subject returns what a chore was queued with.
func Subject[T any](input store.Input) (subject T, err error) {
	if err := json.Unmarshal([]byte(input.Text), &subject); err != nil {
		return subject, fmt.Errorf("reading the input of the chore %s: %w", input.Run.Kind, err)
	}
	return subject, nil
}

// JSON encodes a value made of strings and finite numbers, which cannot fail.
func JSON[T any](value T) string {
	text, _ := json.Marshal(value)
	return string(text)
}

// Object decodes the first non-empty JSON object in a model's answer, ignoring the text around it.
// If a field has the wrong type, the other fields are returned with the error.
func Object[T any](answer string) (object T, err error) {
	const maxTries = 20 // each may read all of the answer
	for range maxTries {
		start := strings.IndexByte(answer, '{')
		if start < 0 {
			break
		}
		var raw json.RawMessage
		if json.NewDecoder(strings.NewReader(answer[start:])).Decode(&raw) == nil && string(raw) != "{}" {
			err := json.Unmarshal(raw, &object)
			return object, err
		}
		answer = answer[start+1:]
	}
	return object, errors.New("the model's answer holds no JSON object")
}
