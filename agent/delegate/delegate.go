// Package delegate hands tasks to subagents. A turn waits for them, parked, or leaves them to work in the background.
package delegate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"magpie/agent/budget"
	"magpie/agent/script"
	"magpie/internal/feature"
	"magpie/internal/i18n"
	"magpie/internal/schema"
	"magpie/store"
)

const (
	maxChildren = 4
	maxTask     = 16000 // bytes, of a task and of a shape
	// maxRetries is how often a subagent is asked again for an answer of the right shape.
	maxRetries = 2
	// recheckEvery is how often a waiting parent makes sure that its children are still there.
	recheckEvery = 5 * time.Minute

	// The kinds of work: a subagent that reports to its parent, and one that reports to the chat.
	awaitedKind    = "subagent"
	backgroundKind = "background"

	// assigned is in the state of a subagent's run, and awaitedChildren in that of the call that waits for some.
	assigned        = store.Field[assignment]("subagent")
	awaitedChildren = store.Field[[]child]("children")
)

// assignment is what a subagent is given beside its task.
type assignment struct {
	Shape    string `json:"shape,omitempty"` // the JSON Schema of its answer
	Worktree string `json:"worktree,omitempty"`
	Retries  int    `json:"misfits,omitempty"` // answers so far that lacked the shape
}

// child is a subagent that a turn waits for.
type child struct {
	Session store.SessionID `json:"session"`
	Task    string          `json:"task"`
	Run     store.Run       `json:"run"`
	State   script.State    `json:"state,omitempty"`
	Answer  string          `json:"answer,omitempty"`
	Spent   store.Spend     `json:"spent,omitzero"`
}

type delegateArgs struct {
	Action     string        `json:"action,omitempty" enum:"start,list,send,stop" description:"start if absent; the others are for background subagents."`
	Tasks      []string      `json:"tasks,omitempty" description:"Up to 4. Each must say all that its agent needs: it sees no conversation."`
	Pipeline   bool          `json:"pipeline,omitempty" description:"One after another, each given the last one's answer."`
	Background bool          `json:"background,omitempty" description:"Do not wait; each reports to the chat."`
	Shape      schema.Object `json:"shape,omitzero" description:"JSON Schema of each answer."`
	Worktree   string        `json:"worktree,omitempty" description:"Path of a git repository in which each task gets a worktree and a branch."`
	Number     int           `json:"number,omitempty"`
	Text       string        `json:"text,omitempty" meant:"*" description:"To send."`
}

// Feature brings the tool delegate, both kinds of subagent and /agents.
func Feature(db store.Store) feature.Feature {
	const doc = "Hand self-contained tasks to subagents that have your tools and workspace, side by side, and get their answers."
	p := pool{db}
	awaited := feature.Kind{Name: awaitedKind, Group: feature.Subagents, Unattended: true, Subagent: true, Brief: brief, Verify: verify, End: reportToParent}
	background := awaited
	background.Name, background.Tools, background.End = backgroundKind, []feature.Tool{feature.Notify()}, reportToChat
	return feature.Feature{
		Name:  "subagents",
		Tools: []feature.Tool{feature.NewTool("delegate", doc, feature.Keyed, p.delegate).OnDemand("subagents").In(feature.Subagents).Exclusively()},
		Kinds: []feature.Kind{awaited, background},
		Ops: []feature.Op{
			{Command: "agents send NUMBER TEXT", Group: feature.Subagents, Run: p.sendCommand},
			{Command: "agents stop NUMBER", Group: feature.Subagents, Run: p.stopCommand},
			{Command: "agents", Group: feature.Subagents, Run: p.listCommand, Help: i18n.Text("List, message or stop background subagents")},
		},
	}
}

// delegate runs again each time that a child's report wakes the turn.
func (p pool) delegate(ctx context.Context, call *feature.Call, args delegateArgs) (string, error) {
	switch args.Action {
	case "list":
		return p.list(ctx, call.Origin)
	case "send":
		return "Sent.", p.send(ctx, call, args.Number, args.Text)
	case "stop":
		return "Stopped.", p.stop(ctx, call, args.Number)
	}
	work := call.Work
	children := awaitedChildren.Get(work.Turn.Call)
	if children == nil {
		var err error
		if children, err = assign(ctx, call, args); err != nil {
			return "", err
		}
		if args.Background {
			return p.start(ctx, call, children)
		}
		for i := range children {
			children[i].Session = store.WorkSession(call.Origin.Address.Channel, "sub", feature.ShortID(12))
			work.Turn.Children = append(work.Turn.Children, children[i].Session)
		}
		if !call.Unattended && !work.Chat.LimitedReplies() { // a parked turn shows no progress
			work.Step.Add(work.Chat.Answer(ctx, call.Origin.Say("Subagents are working on this (%d). /stop stops them.", len(children))))
		}
	}
	if err := collect(ctx, call, children); err != nil {
		return "", err
	}
	if !launch(call, children, args.Pipeline) {
		return answers(call, children)
	}
	awaitedChildren.Set(&work.Turn.Call, children)
	work.Turn.Waits = time.Now().Add(recheckEvery)
	return "", cmp.Or(work.Commit(ctx), feature.ErrParked)
}

// assign checks what the model asks for, and returns a child for each task, with no session yet.
func assign(ctx context.Context, call *feature.Call, args delegateArgs) (children []child, err error) {
	args.Tasks = slices.DeleteFunc(args.Tasks, func(task string) bool { return strings.TrimSpace(task) == "" })
	given := assignment{Shape: args.Shape.String()}
	run := store.Run{Kind: backgroundKind, Model: call.Run.Model, Task: call.Run.Task, Approved: call.Run.Approved,
		Member: !call.Owner, Needs: string(call.Work.Kind.Group)}
	switch {
	case call.Subagent:
		return nil, errors.New("a subagent cannot delegate; do it yourself")
	case len(args.Tasks) == 0 || len(args.Tasks) > maxChildren:
		return nil, fmt.Errorf("give 1 to %d tasks", maxChildren)
	case slices.ContainsFunc(append(args.Tasks, given.Shape), func(text string) bool { return len(text) > maxTask }):
		return nil, fmt.Errorf("a task or shape has over %d bytes; put the details in a file", maxTask)
	case args.Background && (args.Pipeline || call.Unattended):
		return nil, errors.New("neither a pipeline nor a scheduled run can use background")
	case !args.Background:
		run.Kind, run.Parent, run.Awaited = awaitedKind, call.Session, call.Work.Attended()
	}
	if given.Shape != "" {
		if _, err := schema.Validator(given.Shape); err != nil {
			return nil, fmt.Errorf("shape is no usable JSON Schema: %w", err)
		}
	}
	for i, task := range args.Tasks {
		if args.Worktree != "" && (i == 0 || !args.Pipeline) { // a pipeline's tasks build on each other
			if given.Worktree, err = addWorktree(ctx, call.Loop, args.Worktree); err != nil {
				return nil, err
			}
		}
		assigned.Set(&run.State, given)
		children = append(children, child{Task: task, Run: run})
	}
	return children, nil
}

// input is the one that starts a subagent. It replies to no message.
func (c child) input(origin store.Origin) store.Input {
	origin.Message = ""
	return store.Input{Session: c.Session, Kind: store.Instruction, Origin: origin, At: time.Now(), Text: c.Task, Run: c.Run}
}

// addWorktree has the sandboxed shell make a worktree, since a repository's hooks and settings are code. Its path is also its branch.
func addWorktree(ctx context.Context, loop feature.Loop, repository string) (string, error) {
	path := "worktrees/" + feature.ShortID(8)
	command := fmt.Sprintf(`git -C '%s' worktree add -b %s "$PWD/%[2]s"`, strings.ReplaceAll(repository, "'", `'\''`), path)
	made := store.Call{Name: "shell", Args: `{"command":` + feature.JSON(command) + "}"}
	if _, err := loop.Invoke(ctx, loop.NewCall(), made, feature.Attempt{}); err != nil {
		return "", fmt.Errorf("no worktree could be made: %w", err)
	}
	return path, nil
}

// collect takes the children's reports from the inbox.
func collect(ctx context.Context, call *feature.Call, children []child) error {
	work := call.Work
	for i := range children {
		c := &children[i]
		if c.State != script.Running {
			continue
		}
		// A report is written as its session ends, so the session is read first.
		session, sessionErr := work.Store.Session(ctx, c.Session)
		inbox, err := work.Store.Inbox(ctx, call.Session)
		if err := errors.Join(err, sessionErr); err != nil {
			return err
		}
		j := slices.IndexFunc(inbox, func(input store.Input) bool { return input.Kind == store.Report && input.Key == string(c.Session) })
		switch {
		case j >= 0:
			work.Step.Consume = append(work.Step.Consume, inbox[j].Seq)
			c.State, c.Spent = script.Succeeded, inbox[j].Spent
			c.Answer, _ = call.Shorten(inbox[j].Text, call.MaxResult)
			if inbox[j].Failed {
				c.State = script.Failed
			}
		case !session.Busy && session.Turn == nil:
			c.State, c.Answer = script.Failed, "It was stopped."
		}
	}
	return nil
}

// launch adds the children that can start to the next commit, and reports whether any is running.
func launch(call *feature.Call, children []child, pipeline bool) (running bool) {
	for i := range children {
		c := &children[i]
		follows := pipeline && i > 0
		if c.State == "" && (!follows || children[i-1].State == script.Succeeded) {
			c.State = script.Running
			input := c.input(call.Origin)
			if follows {
				input.Run.Context = "[The answer of the task before yours:]\n" + children[i-1].Answer + "\n[Your task:]"
			}
			call.Work.Step.Inbox = append(call.Work.Step.Inbox, input)
		}
		running = running || c.State == script.Running
	}
	return running
}

// answers gives the call's result, in which each child has its share.
func answers(call *feature.Call, children []child) (string, error) {
	var lines []string
	for i, c := range children {
		state := map[script.State]string{"": "was skipped", script.Succeeded: "has answered", script.Failed: "has failed"}[c.State]
		if worktree := assigned.Get(c.Run.State).Worktree; worktree != "" {
			state += ", in the worktree and branch " + worktree
		}
		answer, _ := call.Shorten(c.Answer, call.MaxResult/len(children))
		lines = append(lines, fmt.Sprintf("[Task %d %s]\n%s", i+1, state, answer))
		call.Spent = call.Spent.Plus(c.Spent)
	}
	text := strings.Join(lines, "\n")
	call.MaxResult = len(text) // a digest would drop whole answers
	if !slices.ContainsFunc(children, func(c child) bool { return c.State == script.Succeeded }) {
		return "", errors.New("no task has worked.\n" + text)
	}
	return text, nil
}

// brief tells a subagent what it is, and its task.
func brief(input store.Input) string {
	text := "[You are a subagent. Do this task by yourself; your last message goes to the agent that gave it, so make it complete."
	if input.Run.Kind == backgroundKind {
		text = "[You are a subagent in the background. Do this task by yourself; your last message goes to the chat."
	}
	given := assigned.Get(input.Run.State)
	if given.Worktree != "" {
		text += fmt.Sprintf(" Change files only in the git worktree %s, and commit there.", given.Worktree)
	}
	if given.Shape != "" {
		text += " Answer with only JSON that fits this schema: " + given.Shape
	}
	return feature.Briefing(text+"]", input)
}

// verify checks a subagent's answer against its shape, if it was given one.
func verify(work *feature.Work, answer string) (notes string, err error) {
	given := assigned.Get(work.Turn.Run.State)
	if given.Shape == "" {
		return "", nil
	}
	validate, err := schema.Validator(given.Shape)
	if err == nil {
		err = validate([]byte(unfenced(answer)))
	}
	switch {
	case err == nil:
		return "", nil
	case given.Retries == maxRetries:
		return "", fmt.Errorf("the answer does not have the shape that was asked for (%w)", err)
	}
	given.Retries++
	assigned.Set(&work.Turn.Run.State, given)
	return fmt.Sprintf("[Your answer must be only JSON of the shape that was asked for: %.300s]", err), nil
}

// unfenced takes JSON out of the code block that models like to put it in.
func unfenced(answer string) string {
	answer = strings.TrimSuffix(strings.TrimSpace(answer), "```")
	return strings.TrimSpace(strings.TrimPrefix(strings.TrimPrefix(answer, "```json"), "```"))
}

// finalAnswer is a subagent's answer, or why it has none.
func finalAnswer(e *feature.Ending) string {
	if assigned.Get(e.Turn.Run.State).Shape != "" {
		return unfenced(e.Answer.Text)
	}
	return e.Answer.Text
}

// reportToParent wakes the parent with the answer, in the place of telling the chat.
func reportToParent(_ context.Context, e *feature.Ending) store.Effects {
	e.Quiet = true
	report := store.Input{Session: e.Turn.Run.Parent, Kind: store.Report, Origin: e.Turn.Origin, At: time.Now(),
		Text: finalAnswer(e), Key: string(e.Session), Failed: e.Failed()}
	_, report.Spent = budget.TurnCost(e.Entries)
	return store.Effects{Inbox: []store.Input{report}}
}
