package agent

import (
	"context"
	"errors"
	"slices"
	"time"

	"magpie/agent/handoff"
	"magpie/agent/tools"
	"magpie/store"
)

// approvalLife is how long a request for approval waits, and how long an approval holds beyond that.
const approvalLife = 15 * time.Minute

var (
	errParked     = errors.New("the turn waits for an approval or for subagents")
	errDenied     = errors.New("this was denied, so it was not run; do not ask again unless told to")
	errSuperseded = errors.New("the person wrote again instead of approving this, so it was not run")
	errExpired    = errors.New("nobody approved this in time, so it was not run")
)

// park asks the chat to approve an action, and leaves the turn in the store until it has answered.
// It returns errParked, or why the call has failed instead.
func (t *turn) park(ctx context.Context, needed *tools.NeedsApproval) error {
	inbox, err := t.Store.Inbox(ctx, t.Lease.Session)
	if err != nil {
		return err
	}
	if slices.ContainsFunc(inbox, t.Turn.SteeredBy) {
		return errSuperseded
	}
	approval := store.Approval{ID: shortID(6), Own: needed.Own, Asked: time.Now(), Expires: time.Now().Add(approvalLife)}
	t.Turn.Approval = &approval
	t.step.Add(t.Chat.Answer(ctx, approvalLetter(t.Turn.Origin, needed, approval.ID)))
	t.step.Outbox = append(t.step.Outbox, t.Turn.After...)
	t.Turn.After = nil
	waiting := handoff.Approvals.Put(store.ID(t.Turn.Origin.Address.Key()), string(t.Lease.Session), t.Lease.Session)
	t.step.Records = append(t.step.Records, waiting.For(approvalLife))
	if err := t.commit(ctx, &t.Turn); err != nil {
		return err
	}
	return errParked
}

func approvalLetter(origin store.Origin, needed *tools.NeedsApproval, id string) store.Letter {
	minutes := int(approvalLife.Minutes())
	letter := origin.Say("This needs an owner's approval:\n\n%s\n\nSend /approve or /deny within %d minutes (request %s).", needed.Action, minutes, id)
	if needed.Own {
		letter = origin.Say("This is my plan:\n\n%s\n\nSend /approve or /deny within %d minutes (request %s).", needed.Action, minutes, id)
	}
	letter.Buttons = []store.Button{
		{Label: origin.Lang.F("Approve"), Text: "/approve " + id},
		{Label: origin.Lang.F("Deny"), Text: "/deny " + id},
	}
	return letter
}

// unpark reads why a parked turn runs again. It returns who approved, or why the call fails.
func (t *turn) unpark(ctx context.Context) (approver store.ID, err error) {
	approval := t.Turn.Approval
	t.Turn.Approval = nil
	switch late := time.Since(approval.Expires); {
	case approval.By != "" && !approval.Granted:
		return "", errDenied
	case approval.Granted && late < approvalLife:
		// From this commit on the call counts as started, so a crash cannot run it twice.
		return approval.By, t.commit(ctx, &t.Turn)
	case late > -time.Second: // the clock of the daemon that woke the turn may be a little ahead
		return "", errExpired
	}
	return "", errSuperseded
}
