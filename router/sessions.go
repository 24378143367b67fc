package router

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"magpie/internal/feature"
	"magpie/internal/i18n"
	"magpie/store"
)

// interrupt ends the running turn. The messages that were to follow its answer are still sent.
func (r *request) interrupt(now activity, order store.Interrupt) {
	order.Session = r.session()
	r.Interrupts = append(r.Interrupts, order)
	if now.Turn != nil {
		r.Outbox = append(r.Outbox, now.Turn.After...)
		if order.Open == 0 {
			r.Inbox = append(r.Inbox, r.Features.Stopped(*now.Turn)...)
		}
	}
}

// open switches to another conversation, and stops the running turn.
func (r *request) open(ctx context.Context, number int) error {
	now, err := r.activity(ctx)
	switch {
	case now.principal.Account == r.Origin.Account:
		r.Say("I stopped what I was working on.")
	case now.Turn != nil: // before a turn's first commit, its message is still in the inbox and will be answered
		r.Outbox = append(r.Outbox, now.principal.Say("The conversation was changed before I had finished this. Please ask again."))
	}
	r.interrupt(now, store.Interrupt{Account: r.Origin.Account, Open: number})
	_, stopErr := r.stopOthers(ctx)
	return errors.Join(err, stopErr)
}

func (r *request) newConversation(ctx context.Context) error {
	err := r.open(ctx, store.NewConversation)
	r.Say("This is a new conversation.")
	return err
}

func (r *request) compact(context.Context) error {
	r.Inbox = append(r.Inbox, store.Input{
		Session: r.session(), Kind: store.Message, Origin: r.Origin, At: time.Now(),
		Text: "/compact", Key: "compact", Run: store.Run{Kind: feature.CompactKind},
	})
	return nil
}

func (r *request) stop(ctx context.Context) error {
	stopped, stopErr := r.stopOthers(ctx) // first, so that a turn that a feature starts meanwhile is seen below
	now, err := r.activity(ctx)
	if err := errors.Join(err, stopErr); err != nil {
		return err
	}
	switch {
	case now.principal.Account == "":
		if !stopped && r.behind == nil && !r.answered {
			r.Say("I am not working on anything here.")
		}
	case r.postponed && now.principal.Account != r.Origin.Account: // that turn has begun since /stop was sent
	case now.principal.Account != r.Origin.Account && !r.Admin:
		r.Say("%v", feature.ErrNeedsAdmin) // the effects of stopOthers are kept
	default:
		r.Say("Stopped.")
		r.interrupt(now, store.Interrupt{Account: now.principal.Account})
	}
	if r.behind != nil { // the queued commands may yet start a turn, so /stop runs again after them
		return r.postpone(true, len(r.Outbox) > 0)
	}
	return nil
}

// stopOthers stops the features' work that would start another turn in the chat, such as a goal. It reports whether there was any.
func (r *request) stopOthers(ctx context.Context) (stopped bool, err error) {
	for hooks := range r.Features.Hooks() {
		if hooks.Stop == nil {
			continue
		}
		found, stopErr := hooks.Stop(ctx, r.Call)
		stopped, err = stopped || found, errors.Join(err, stopErr)
	}
	return stopped, err
}

func (r *request) retry(ctx context.Context) error {
	now, err := r.activity(ctx)
	journal, journalErr := r.Store.Journal(ctx, r.session())
	if err := errors.Join(err, journalErr); err != nil {
		return err
	}
	again := store.Input{Session: r.session(), Kind: store.Message, Origin: r.Origin, At: time.Now(), Again: true}
	working := now.principal.Account == r.Origin.Account
	for _, input := range now.inbox {
		if input.Origin.Account != r.Origin.Account {
			continue
		}
		working = working || input.Kind.Wakes()
		if input.Kind == store.Stopped {
			// The stopped message never reached the journal, so it only has to be queued again.
			again = input
			again.Kind, again.Replaces, again.Origin, again.Key = store.Message, input.Seq, r.Origin, ""
		}
	}
	asked := func(entry store.Entry) bool { return entry.Opens && entry.Account == r.Origin.Account }
	switch {
	case working:
		r.Say("I am still working on your last message. Send /stop first.")
	case again.Replaces == 0 && !slices.ContainsFunc(journal, asked):
		r.Say("There is no message of yours to answer again.")
	default:
		r.Inbox = append(r.Inbox, again)
	}
	return nil
}

// changeConversation is /sessions resume and /sessions delete.
func (r *request) changeConversation(ctx context.Context) error {
	action, arg := feature.CutWord(r.args)
	number, _ := strconv.Atoi(arg)
	all, err := r.Store.Conversations(ctx, r.session())
	i := slices.IndexFunc(all, func(c store.Conversation) bool { return c.Number == number })
	switch {
	case err != nil:
		return err
	case i < 0:
		return i18n.Errorf("There is no conversation with that number. /sessions lists them.")
	case action == "resume":
		err = r.open(ctx, number)
		r.Say("We are back in conversation %d: %s", number, all[i].Title)
		return err
	case all[i].Current:
		err = r.open(ctx, store.NewConversation)
	}
	r.Deletions = append(r.Deletions, store.Deletion{Session: r.session(), Conversation: number})
	forgotten, forgetErr := r.forgetArchive(ctx, r.Origin, number)
	r.Add(forgotten)
	r.Say("Conversation %d is deleted.", number)
	return errors.Join(err, forgetErr)
}

func (r *request) listConversations(ctx context.Context) error {
	all, err := r.Store.Conversations(ctx, r.session())
	if len(all) == 0 {
		r.Say("There is no conversation here yet.")
		return err
	}
	slices.SortStableFunc(all, func(a, b store.Conversation) int { return b.Updated.Compare(a.Updated) })
	feature.List(r.Call, all, func(c store.Conversation) string {
		updated := c.Updated.In(r.Origin.Location(r.Zone)).Format(feature.ListTime)
		return r.markCurrent(fmt.Sprintf("%d · %s · %s", c.Number, updated, cmp.Or(c.Title, "…")), c.Current)
	}, r.Origin.Lang.F("Send /sessions resume NUMBER or /sessions delete NUMBER."))
	return err
}

func (r *request) markCurrent(line string, current bool) string {
	if current {
		return r.Origin.Lang.F("%s (current)", line)
	}
	return line
}

func (r *request) status(ctx context.Context) error {
	now, activityErr := r.activity(ctx)
	chat, modelErr := r.settingsOf(ctx, r.Origin.Address)
	usage, usageErr := r.Agent.ContextUsage(ctx, r.session(), r.modelFor(r.Owner, chat, ""), r.Features.Tools())
	messages, outboxErr := r.Store.Outbox(ctx, r.Origin.Address)
	lang := r.Origin.Lang
	model := lang.F("Model: none")
	if usage.Model != "" {
		model = lang.F("Model: %s\nContext: about %d of %d tokens (%d%%)", usage.Model, usage.Tokens, usage.Window, 100*usage.Tokens/usage.Window)
	}
	work := lang.F("Working: no")
	if now.principal.Account != "" {
		work = lang.F("Working: for %s", cmp.Or(now.principal.Name, string(now.principal.Account)))
	}
	unanswered := slices.DeleteFunc(now.inbox, func(input store.Input) bool { return !input.Kind.Wakes() })
	lines := []string{model, work, lang.F("Messages to answer: %d\nMessages to deliver: %d", len(unanswered), len(messages))}
	err := errors.Join(activityErr, modelErr, usageErr, outboxErr)
	for hooks := range r.Features.Hooks() {
		if hooks.Status != nil {
			line, failed := hooks.Status(ctx, r.Origin)
			lines, err = append(lines, line), errors.Join(err, failed)
		}
	}
	r.Reply(lines...)
	return err
}
