package memory

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"magpie/agent/hook"
	"magpie/agent/tools"
	"magpie/internal/charset"
	"magpie/store"
)

const (
	// warned holds, by account, who has been told what /forget all does.
	warned      = store.Kind[bool]("memory.warned")
	confirmTime = 5 * time.Minute
	confirm     = "/forget all yes"
)

func (m *Memory) forgetCommand(ctx context.Context, call *tools.Call, args string) error {
	scope := call.Origin.Scope()
	switch words := strings.ToLower(charset.OneLine(args)); {
	case words == "":
		call.Say("Send /forget with a memory's id, a learned file's path, journal, or all.")
	case !call.NeedsAdmin(): // which has told them
	case words == "all" || words == "all yes":
		return m.forgetAll(ctx, call, words == "all yes")
	case words == "journal":
		call.Purges = append(call.Purges, journal.Purge(scope), portraits.Purge(scope))
		call.Records = append(call.Records, restamp(scope))
		call.Say("Forgotten.")
	default:
		effects, err := m.Forget(ctx, scope, args)
		call.Add(effects)
		call.Say("Forgotten.")
		return err
	}
	return nil
}

// forgetAll removes all that is in the store at once. No commit can remove files, so it queues a chore for those.
func (m *Memory) forgetAll(ctx context.Context, call *tools.Call, confirmed bool) error {
	origin := call.Origin
	_, version, err := warned.Get(ctx, m.config.Store, origin.Scope(), string(origin.Account))
	if err != nil {
		return err
	}
	if !confirmed || version == 0 {
		warning := origin.Say("This erases all memories, conversations, files and browser logins, and components' subscriptions, state and logs. In private that covers all your private chats: this one, those of linked accounts, and every web chat. In a group it covers the group with all its topics. My snapshots hold the data for up to an hour more, and the owner's backups until those are deleted. To go on, send this within five minutes:\n%s", confirm)
		call.Outbox = append(call.Outbox, warning)
		call.Records = append(call.Records, warned.Put(origin.Scope(), string(origin.Account), true).For(confirmTime))
		return nil
	}
	scopes, effects, err := m.config.Erase(ctx, origin)
	call.Add(effects)
	own := []string{string(records), string(changes), string(chats), string(journal), string(portraits), string(tombstones), string(warned)}
	for _, scope := range scopes {
		call.Interrupts = append(call.Interrupts, store.Interrupt{Session: hook.Chores(scope), Discard: true})
		for _, kind := range slices.Concat(own, m.config.Kinds) {
			call.Purges = append(call.Purges, store.Purge{Kind: kind, Scope: scope})
		}
		call.Records = append(call.Records, restamp(scope))
		call.Records = append(call.Records, announce(scope, nil)...)
	}
	wipe := hook.Queue(choreWipe, origin, scopes)
	wipe.Session = origin.Address.Commands() // the chat waits for its report, and its later commands for the wipe
	call.Inbox = append(call.Inbox, wipe)
	return err
}

func (m *Memory) wipe(_ context.Context, _ hook.Ask, input store.Input) (store.Effects, error) {
	scopes, err := hook.Subject[[]store.ID](input)
	if err != nil {
		return store.Effects{}, err
	}
	var failed error
	for _, scope := range scopes {
		m.drop(scope)
		failed = errors.Join(failed, m.config.Wipe(scope))
	}
	report := input.Origin.Say("The memories, conversations, files and components' data are erased. What stays: reminders and tasks (see /tasks), settings such as your language, usage tallies, the audit log's list of which tools ran (without your words), the owner's backups, and the messages on the chat platform.")
	if failed != nil {
		m.config.Log.Error("some files cannot be erased", "scope", input.Origin.Scope(), "error", failed)
		report = input.Origin.Say("The memories and conversations are erased, but some files could not be; the log has the details. Send /forget all to try again.")
	}
	// Wipe deletes records too, which a snapshot taken since the erasure began still holds.
	return store.Effects{Outbox: []store.Letter{report}, Records: []store.Record{store.MarkRevocation()}}, nil
}
