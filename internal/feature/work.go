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

// Kind is one sort of work that a session can hold, such as a scheduled task's run, a subagent or a chore. An input's Run names it.
// The zero Kind is the answer to a person's message.
type Kind struct {
	Name  string // is stored
	Group Group  // if that is off for its person, the work is dropped
	// Unattended work has a session of its own, starts with no history and shows no progress. Nobody is there to be asked.
	Unattended bool
	// Subagent marks work that a turn has delegated. It can be sent mail.
	Subagent bool
	// Quiet work sends no answer, unless it fails.
	Quiet bool

	// Work, if not nil, runs in the place of the agent's loop, and adds its writes to the Step. After a conflict it runs again.
	Work func(context.Context, *Work) error

	// Brief words the input for the model.
	Brief func(store.Input) string
	// Tools are offered beside the features'.
	Tools []Tool
	// Reply, if not nil, makes the turn's next reply in the model's place. It may instead leave
	// that to the model, by returning a user entry that says why, or else a zero one. Its error is fit to show.
	Reply func(*Call) (store.Entry, error)
	// Verify, if not nil, may send the model back to its answer with notes. Its error is fit to show.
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

// Briefing words a task for the model, under a heading that says what kind it is.
func Briefing(heading string, input store.Input) string {
	return strings.TrimSpace(heading+"\n"+input.Run.Context) + "\n" + input.Text
}

const (
	notifyTool = "notify"
	// Reported is the start of what a run has passed to notify, up to maxReported bytes.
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
	}).Alone()
}

// Work is a claimed session's turn, and what it may do.
type Work struct {
	Services
	Lease store.Lease
	Kind  Kind
	Turn  store.Turn  // with no steps, it is yet to begin
	Input store.Input // that begins the turn; zero if a commit has taken it before
	Step  store.Step  // what the next commit will write

	Owner bool // the principal is an owner
	// ReviewPlans makes a plan wait for the approval of the person who asked.
	ReviewPlans bool
	Model       string // the name of the one to ask first; empty for the first of all
	// Off lists the groups of tools that the turn may not use, and Folders those of the host that it may.
	Off     []Group
	Folders []workspace.Folder
	// Permit, if not nil, is asked before each call, and may be from several at once. The call runs under
	// the context that it returns, which ends, perhaps at once, when the right to its group is gone.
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

// Chat is what a turn needs of the place where it was asked for.
type Chat interface {
	// Fetch hands an attachment's content to save. Its error is fit to show to the person.
	Fetch(ctx context.Context, file store.Attachment, save func(io.Reader) error) error
	// MaxUpload is the largest file that can be sent there.
	MaxUpload() int64
	// LimitedReplies is true if a message sent before the answer could use up the reply that the answer needs.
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

// Attended reports whether an owner began the work by writing, and waits for it.
func (w *Work) Attended() bool {
	run := w.Turn.Run
	return w.Owner && (!w.Kind.Unattended && !run.Unprompted || run.Awaited)
}

// Commit writes the step, and the turn as it is now.
func (w *Work) Commit(ctx context.Context) error { return w.commit(ctx, &w.Turn) }

func (w *Work) commit(ctx context.Context, turn *store.Turn) error {
	w.Step.Turn = turn
	err := store.RetryWrite(ctx, w.Log, func(ctx context.Context) error { return w.Store.Commit(ctx, w.Lease, w.Step) })
	if err == nil {
		w.Step = store.Step{}
	}
	return err
}

// Ending is how a piece of work has ended.
type Ending struct {
	Session store.SessionID
	Turn    store.Turn
	Kind    Kind
	// Entries are the turn's own, and Earlier those of the conversation before it. There are none unless the loop has ended it.
	Entries, Earlier []store.Entry

	// Answer, which says why if there is a Failure, is sent to the chat unless it has no text or Quiet is set.
	Answer store.Outgoing
	Quiet  bool

	// Failure is why there is no answer, or zero. The rest tell some causes apart.
	Failure    i18n.Phrase
	Stuck      bool // a Verdict or the deadline has stopped the turn
	Unapproved bool // nobody answered its request for approval
	Revoked    bool // its person is no longer allowed, and so is told nothing
}

// Failed reports whether the work has no answer.
func (e Ending) Failed() bool { return !e.Failure.IsZero() }

// Explain puts a heading above the words of a failure, if there is one, that says what has failed.
func (e *Ending) Explain(heading i18n.Phrase) {
	if e.Failed() {
		e.Answer.Text = e.Turn.Origin.Lang.F("%s\n%s", heading, e.Answer.Text)
	}
}

// End is the one way in which work ends. It commits the step together with the answer and all that follows from it.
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

// Chore is work that nobody waits for. A scope's chores run one at a time, survive a kill, and
// stop when their person is no longer allowed. The effects are committed once; after a conflict
// the chore runs again. After an error it is dropped.
type Chore func(ctx context.Context, ask Ask, input store.Input) (store.Effects, error)

// Ask makes one housekeeping request, which offers no tools and is charged to whoever caused it.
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

// Queue is the input that starts the chore of that name. The chore gets its subject back with Subject.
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

// Object reads the first JSON object that has any field, among whatever a model has put around it.
// If a field has the wrong type, the others are returned with the error.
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
