package agent

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"magpie/agent/background"
	"magpie/agent/hook"
	"magpie/agent/tools"
	"magpie/internal/schema"
	"magpie/store"
)

const (
	delegateTool = "delegate"
	maxChildren  = 4
	maxTask      = 16000 // bytes, of a task and of a shape
	// lookAgain is how often a waiting parent makes sure that its children are still there.
	lookAgain = 5 * time.Minute
)

type delegateArgs struct {
	Action     string        `json:"action,omitempty" enum:"start,list,send,stop" description:"start if absent; the others are for background tasks."`
	Tasks      []string      `json:"tasks,omitempty" description:"Up to 4. Each must say all that its agent needs: it sees no conversation."`
	Pipeline   bool          `json:"pipeline,omitempty" description:"One after another, each given the last one's answer."`
	Background bool          `json:"background,omitempty" description:"Do not wait; each reports to the chat."`
	Shape      schema.Object `json:"shape,omitzero" description:"JSON Schema of each answer."`
	Worktree   string        `json:"worktree,omitempty" description:"Path of a git repository in which each task gets a worktree and a branch."`
	Number     int           `json:"number,omitempty"`
	Text       string        `json:"text,omitempty" meant:"*" description:"To send."`
}

func (t *turn) delegateTool() tools.Tool {
	const doc = "Hand self-contained tasks to subagents that have your tools and workspace, side by side, and get their answers."
	return tools.New(delegateTool, doc, tools.Keyed, t.delegate).OnDemand("subagents").In(tools.Subagents)
}

// delegate runs again each time that a child's report wakes the turn.
func (t *turn) delegate(ctx context.Context, call *tools.Call, args delegateArgs) (string, error) {
	tasks := background.Tasks{Store: t.Store}
	switch args.Action {
	case "list":
		return tasks.List(ctx, call.Origin)
	case "send":
		return "Sent.", tasks.Send(ctx, call, args.Number, args.Text)
	case "stop":
		return "Stopped.", tasks.Stop(ctx, call, args.Number)
	}
	if t.Turn.Children == nil {
		inputs, err := t.brief(ctx, args)
		if err != nil {
			return "", err
		}
		if args.Background {
			return tasks.Start(ctx, call, inputs)
		}
		for _, input := range inputs {
			id := store.SessionID(call.Origin.Address.Channel + "/sub/" + shortID(12))
			t.Turn.Children = append(t.Turn.Children, store.Child{Session: id, Task: input.Text, Run: input.Run})
		}
		if t.Turn.Task == "" && !t.Chat.Rationed() { // a parked turn shows no progress
			t.step.Add(t.Chat.Answer(ctx, call.Origin.Say("Subagents are working on this (%d). /stop stops them.", len(inputs))))
		}
	}
	if err := t.collect(ctx, call.MaxResult); err != nil {
		return "", err
	}
	if !t.launch(args.Pipeline) {
		return t.answers(call)
	}
	t.Turn.Waits = time.Now().Add(lookAgain)
	if err := t.commit(ctx, &t.Turn); err != nil {
		return "", err
	}
	return "", errParked
}

// brief checks what the model asks for, and returns the input that starts each task.
func (t *turn) brief(ctx context.Context, args delegateArgs) (inputs []store.Input, err error) {
	args.Tasks = slices.DeleteFunc(args.Tasks, func(task string) bool { return strings.TrimSpace(task) == "" })
	run := store.Run{Mode: store.Subtask, Model: t.Turn.Run.Model, Approved: t.Turn.Run.Approved, Member: !t.Owner,
		PaidBy: t.Turn.Run.Job, Watcher: t.Turn.Run.Watcher, Shape: args.Shape.String()}
	switch {
	case t.Turn.Run.Mode == store.Subtask:
		return nil, errors.New("a subagent cannot delegate; do it yourself")
	case len(args.Tasks) == 0 || len(args.Tasks) > maxChildren:
		return nil, fmt.Errorf("give 1 to %d tasks", maxChildren)
	case slices.ContainsFunc(append(args.Tasks, run.Shape), func(text string) bool { return len(text) > maxTask }):
		return nil, fmt.Errorf("a task or shape has over %d bytes; put the details in a file", maxTask)
	case args.Background && (args.Pipeline || t.Turn.Task != ""):
		return nil, errors.New("neither a pipeline nor a scheduled run can use background")
	case !args.Background:
		run.Parent, run.Awaited = t.Lease.Session, t.payer().Attended
	}
	if run.Shape != "" {
		if _, err := schema.Validator(run.Shape); err != nil {
			return nil, fmt.Errorf("shape is no usable JSON Schema: %w", err)
		}
	}
	for i, task := range args.Tasks {
		if args.Worktree != "" && (i == 0 || !args.Pipeline) { // a pipeline's tasks build on each other
			if run.Worktree, err = t.addWorktree(ctx, args.Worktree); err != nil {
				return nil, err
			}
		}
		inputs = append(inputs, t.subtask(task, run))
	}
	return inputs, nil
}

// subtask is the input that starts a subagent, but for its session. It replies to no message.
func (t *turn) subtask(task string, run store.Run) store.Input {
	origin := t.Turn.Origin
	origin.Message = ""
	return store.Input{Kind: store.Task, Origin: origin, At: time.Now(), Text: task, Run: run}
}

// addWorktree has the sandboxed shell make a worktree, since a repository's hooks and settings are code. Its path is also its branch.
func (t *turn) addWorktree(ctx context.Context, repository string) (string, error) {
	path := "worktrees/" + shortID(8)
	command := fmt.Sprintf(`git -C '%s' worktree add -b %s "$PWD/%[2]s"`, strings.ReplaceAll(repository, "'", `'\''`), path)
	call := store.Call{Name: "shell", Args: `{"command":` + hook.JSON(command) + "}"}
	_, err := t.invoke(ctx, t.toolbox(ctx), t.setting(), call, attempt{})
	if err != nil {
		return "", fmt.Errorf("no worktree could be made: %w", err)
	}
	return path, nil
}

// collect takes the children's reports from the inbox.
func (t *turn) collect(ctx context.Context, room int) error {
	for i := range t.Turn.Children {
		child := &t.Turn.Children[i]
		if child.State != store.Running {
			continue
		}
		// A report is written as its session ends, so the session is read first.
		session, sessionErr := t.Store.Session(ctx, child.Session)
		inbox, err := t.Store.Inbox(ctx, t.Lease.Session)
		if err := errors.Join(err, sessionErr); err != nil {
			return err
		}
		j := slices.IndexFunc(inbox, func(input store.Input) bool { return input.Kind == store.Report && input.Key == string(child.Session) })
		switch {
		case j >= 0:
			t.step.Consume = append(t.step.Consume, inbox[j].Seq)
			child.State, child.Spent = store.Worked, inbox[j].Spent
			child.Answer, _ = t.shorten(inbox[j].Text, room)
			if inbox[j].Failed {
				child.State = store.Missed
			}
		case !session.Busy && session.Turn == nil:
			child.State = store.Missed
			child.Answer = "It was stopped."
		}
	}
	return nil
}

// launch adds the children whose time has come to the next commit, and reports whether any is running.
func (t *turn) launch(pipeline bool) (running bool) {
	for i := range t.Turn.Children {
		child := &t.Turn.Children[i]
		follows := pipeline && i > 0
		if child.State == "" && (!follows || t.Turn.Children[i-1].State == store.Worked) {
			input := t.subtask(child.Task, child.Run)
			input.Session = child.Session
			child.State = store.Running
			if follows {
				input.Run.Context = "[The answer of the task before yours:]\n" + t.Turn.Children[i-1].Answer + "\n[Your task:]"
			}
			t.step.Inbox = append(t.step.Inbox, input)
		}
		running = running || child.State == store.Running
	}
	return running
}

func (t *turn) childrenSpent() (spent store.Spend) {
	for _, child := range t.Turn.Children {
		spent = spent.Plus(child.Spent)
	}
	return spent
}

// answers words the call's result, in which each child has its share.
func (t *turn) answers(call *tools.Call) (string, error) {
	var lines []string
	children := t.Turn.Children
	for i, child := range children {
		state := map[store.StepState]string{"": "was skipped", store.Worked: "has answered", store.Missed: "has failed"}[child.State]
		if child.Run.Worktree != "" {
			state += ", in the worktree and branch " + child.Run.Worktree
		}
		answer, _ := t.shorten(child.Answer, call.MaxResult/len(children))
		lines = append(lines, fmt.Sprintf("[Task %d %s]\n%s", i+1, state, answer))
	}
	text := strings.Join(lines, "\n")
	call.MaxResult = len(text) // a digest would drop whole answers
	if !slices.ContainsFunc(children, func(child store.Child) bool { return child.State == store.Worked }) {
		return "", errors.New("no task has worked.\n" + text)
	}
	return text, nil
}
