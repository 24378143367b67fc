package agent

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"magpie/internal/schema"
	"magpie/store"
)

const (
	// maxMisfits is how often a subagent is asked again for an answer of the right shape.
	maxMisfits = 2
	misfit     = "[Your answer must be only JSON of the shape that was asked for: "
)

// subagentBriefing tells a subagent what it is.
func subagentBriefing(run store.Run) string {
	text := "[You are a subagent. Do this task by yourself; your last message goes to the agent that gave it, so make it complete."
	if run.Parent == "" {
		text = "[You are a subagent in the background. Do this task by yourself; your last message goes to the chat."
	}
	if run.Worktree != "" {
		text += fmt.Sprintf(" Change files only in the git worktree %s, and commit there.", run.Worktree)
	}
	if run.Shape != "" {
		text += " Answer with only JSON that fits this schema: " + run.Shape
	}
	return text + "]"
}

// unfinished reports whether a subagent that has given an answer must go on: it has mail, or is told why its answer does not fit.
func (t *turn) unfinished(ctx context.Context, answer string) (bool, error) {
	if t.Turn.Run.Mode != store.Subtask {
		return false, nil
	}
	inbox, err := t.Store.Inbox(ctx, t.Lease.Session)
	if err != nil {
		return false, err
	}
	if slices.ContainsFunc(inbox, func(input store.Input) bool { return input.Kind == store.Mail }) {
		return true, nil
	}
	err = checkShape(t.Turn.Run.Shape, answer)
	if err == nil {
		return false, nil
	}
	if t.count(func(entry store.Entry) bool { return strings.HasPrefix(entry.Notes, misfit) }) == maxMisfits {
		return false, plainError{fmt.Errorf("the answer does not have the shape that was asked for (%w)", err)}
	}
	t.record(store.Entry{Role: store.User, Notes: fmt.Sprintf("%s%.300s]", misfit, err)})
	return true, nil
}

// checkShape holds an answer to a JSON Schema, if there is one.
func checkShape(shape, answer string) error {
	if shape == "" {
		return nil
	}
	validate, err := schema.Validator(shape)
	if err != nil {
		return err
	}
	return validate([]byte(unfenced(answer)))
}

// unfenced takes JSON out of the code block that models like to put it in.
func unfenced(answer string) string {
	answer = strings.TrimSuffix(strings.TrimSpace(answer), "```")
	return strings.TrimSpace(strings.TrimPrefix(strings.TrimPrefix(answer, "```json"), "```"))
}
