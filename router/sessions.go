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
	"magpie/store"
)

// maxListed is how many entries a listing shows.
const maxListed = 30

// interrupt ends the running turn. What it had queued behind its answer still goes out.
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

// open changes to another conversation.
func (r *request) open(ctx context.Context, number int) error {
	now, err := r.activity(ctx)
	switch {
	case now.principal.Account == r.origin.Account:
		r.say("I stopped what I was working on.")
	case now.Turn != nil: // until then their message is still in the inbox, and is answered anew
		r.Outbox = append(r.Outbox, now.principal.Say("The conversation was changed before I had finished this. Please ask again."))
	}
	r.interrupt(now, store.Interrupt{Account: r.origin.Account, Open: number})
	_, stopErr := r.stopOthers(ctx)
	return errors.Join(err, stopErr)
}

func (r *request) newConversation(ctx context.Context) error {
	if !r.needsAdmin() {
		return nil
	}
	err := r.open(ctx, store.NewConversation)
	r.say("This is a new conversation.")
	return err
}

func (r *request) compact(context.Context) error {
	if r.needsAdmin() {
		r.Inbox = append(r.Inbox, store.Input{
			Session: r.session(), Kind: store.Message, Origin: r.origin, At: time.Now(),
			Text: "/compact", Key: "compact", Run: store.Run{Kind: feature.CompactKind},
		})
	}
	return nil
}

func (r *request) stop(ctx context.Context) error {
	stopped, stopErr := r.stopOthers(ctx) // first, so that a turn that they start meanwhile is seen
	now, err := r.activity(ctx)
	if err := errors.Join(err, stopErr); err != nil {
		return err
	}
	switch {
	case now.principal.Account == "":
		if !stopped && r.behind == nil {
			r.say("I am not working on anything here.")
		}
	case r.postponed && now.principal.Account != r.origin.Account: // that turn has begun since /stop was sent
	case now.principal.Account == r.origin.Account || r.needsAdmin():
		r.say("Stopped.")
		r.interrupt(now, store.Interrupt{Account: now.principal.Account})
	}
	return nil
}

// stopOthers stops what would start the chat's next turn by itself, and reports whether there was any.
func (r *request) stopOthers(ctx context.Context) (stopped bool, err error) {
	for hooks := range r.Features.Hooks() {
		if hooks.Stop == nil {
			continue
		}
		call := r.call()
		found, stopErr := hooks.Stop(ctx, call)
		r.Add(call.Effects)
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
	again := store.Input{Session: r.session(), Kind: store.Message, Origin: r.origin, At: time.Now(), Again: true}
	working := now.principal.Account == r.origin.Account
	for _, input := range now.inbox {
		if input.Origin.Account != r.origin.Account {
			continue
		}
		working = working || input.Kind.Wakes()
		if input.Kind == store.Stopped {
			// It never reached the journal, so it only needs waking.
			again = input
			again.Kind, again.Replaces, again.Origin, again.Key = store.Message, input.Seq, r.origin, ""
		}
	}
	asked := func(entry store.Entry) bool { return entry.Opens && entry.Account == r.origin.Account }
	switch {
	case working:
		r.say("I am still working on your last message. Send /stop first.")
	case again.Replaces == 0 && !slices.ContainsFunc(journal, asked):
		r.say("There is no message of yours to answer again.")
	default:
		r.Inbox = append(r.Inbox, again)
	}
	return nil
}

func (r *request) sessions(ctx context.Context) error {
	all, err := r.Store.Conversations(ctx, r.session())
	if err != nil {
		return err
	}
	action, arg := cutWord(r.args)
	number, _ := strconv.Atoi(arg)
	i := slices.IndexFunc(all, func(c store.Conversation) bool { return c.Number == number })
	switch {
	case len(all) == 0:
		r.say("There is no conversation here yet.")
	case action != "resume" && action != "delete":
		r.listConversations(all)
	case i < 0:
		r.say("There is no conversation with that number. /sessions lists them.")
	case !r.needsAdmin():
	case action == "resume":
		err = r.open(ctx, number)
		r.say("We are back in conversation %d: %s", number, all[i].Title)
	default:
		err = r.deleteConversation(ctx, all[i])
		r.say("Conversation %d is deleted.", number)
	}
	return err
}

func (r *request) deleteConversation(ctx context.Context, conversation store.Conversation) error {
	if conversation.Current {
		if err := r.open(ctx, store.NewConversation); err != nil {
			return err
		}
	}
	r.Deletions = append(r.Deletions, store.Deletion{Session: r.session(), Conversation: conversation.Number})
	forgotten, err := r.forgetArchive(ctx, r.origin, conversation.Number)
	r.Add(forgotten)
	return err
}

func (r *request) listConversations(all []store.Conversation) {
	slices.SortStableFunc(all, func(a, b store.Conversation) int { return b.Updated.Compare(a.Updated) })
	var lines []string
	for _, c := range all[:min(len(all), maxListed)] {
		line := fmt.Sprintf("%d · %s · %s", c.Number, r.shortTime(c.Updated), cmp.Or(c.Title, "…"))
		if c.Current {
			line = r.origin.Lang.F("%s (current)", line)
		}
		lines = append(lines, line)
	}
	r.showList(lines, len(all), r.origin.Lang.F("Send /sessions resume NUMBER or /sessions delete NUMBER."))
}

func (r *request) shortTime(at time.Time) string {
	return at.In(r.Scheduler.ZoneOf(r.origin)).Format("2006-01-02 15:04")
}

func (r *request) showList(lines []string, total int, hint string) {
	if total > len(lines) {
		lines = append(lines, r.origin.Lang.F("… and %d older ones", total-len(lines)))
	}
	r.show(append(lines, "", hint)...)
}

func (r *request) status(ctx context.Context) error {
	now, activityErr := r.activity(ctx)
	chat, modelErr := r.settingsOf(ctx, r.origin.Address)
	gauge, gaugeErr := r.Agent.Gauge(ctx, r.session(), r.modelFor(r.role == owner, chat, ""), r.Features.Tools())
	letters, outboxErr := r.Store.Outbox(ctx, r.origin.Address)
	jobs, jobsErr := r.Scheduler.List(ctx, r.origin)
	lang := r.origin.Lang
	model := lang.F("Model: none")
	if gauge.Model != "" {
		model = lang.F("Model: %s\nContext: about %d of %d tokens (%d%%)", gauge.Model, gauge.Tokens, gauge.Window, 100*gauge.Tokens/gauge.Window)
	}
	work := lang.F("Working: no")
	if now.principal.Account != "" {
		work = lang.F("Working: for %s", cmp.Or(now.principal.Name, string(now.principal.Account)))
	}
	unanswered := slices.DeleteFunc(now.inbox, func(input store.Input) bool { return !input.Kind.Wakes() })
	r.show(model, work, lang.F("Messages to answer: %d\nMessages to deliver: %d\nReminders and tasks: %d", len(unanswered), len(letters), len(jobs)))
	return errors.Join(activityErr, modelErr, gaugeErr, outboxErr, jobsErr)
}
