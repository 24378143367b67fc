package router

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"magpie/channels"
	"magpie/scheduler"
	"magpie/store"
)

// request is a message that is being routed, and what has followed from it so far.
type request struct {
	*Router
	origin store.Origin
	role   role
	args   string // what follows the command's name
	store.Effects
}

func (r *request) say(format string, args ...any) {
	r.Outbox = append(r.Outbox, r.origin.Reply(fmt.Sprintf(format, args...)))
}

// command is a chat command. run returns only the store's errors: a refusal is an answer.
type command struct {
	name string
	help string // empty if /help leaves it out
	run  func(*request, context.Context) error
}

func commands() []command {
	return []command{
		{"help", "Show this list", (*request).help},
		{"start", "", (*request).help}, // what Telegram's Start button sends
		{"new", "Begin a new conversation; files and reminders stay", (*request).restart},
		{"remind", "Set a reminder: /remind 20m tea", (*request).remind},
		{"tasks", "List reminders and tasks; /tasks cancel ID removes one", (*request).tasks},
		{"whoami", "Show your id and role", (*request).whoami},
		{"claim", "", (*request).claim},
	}
}

func findCommand(name string) (command, bool) {
	all := commands()
	if i := slices.IndexFunc(all, func(c command) bool { return c.name == name }); i >= 0 {
		return all[i], true
	}
	return command{}, false
}

// parseCommand splits "/name args". A path such as /etc/hosts is no command.
func parseCommand(message channels.Message) (name, args string, ok bool) {
	rest, ok := strings.CutPrefix(message.Text, "/")
	name, args = cutWord(rest)
	name = strings.ToLower(name)
	notInName := func(r rune) bool { return r != '_' && (r < 'a' || r > 'z') && (r < '0' || r > '9') }
	if !ok || message.Forwarded || name == "" || len(name) > 32 || strings.ContainsFunc(name, notInName) {
		return "", "", false
	}
	return name, args, true
}

func cutWord(text string) (word, rest string) {
	if i := strings.IndexFunc(text, unicode.IsSpace); i >= 0 {
		return text[:i], strings.TrimSpace(text[i:])
	}
	return text, ""
}

func (r *request) help(context.Context) error {
	var list strings.Builder
	for _, c := range commands() {
		if c.help != "" {
			fmt.Fprintf(&list, "\n/%s — %s", c.name, c.help)
		}
	}
	r.say("Write to me, send me a file, or ask for a reminder. In a group, mention me or reply to me.\n%s", list.String())
	return nil
}

func (r *request) whoami(ctx context.Context) error {
	if !r.origin.Address.Group {
		r.say("You are %s (%s).", r.origin.Person, r.role)
		return nil
	}
	chat, err := r.Channels.PlatformAddress(ctx, r.origin.Address)
	places := []string{string(chat.ID())}
	for _, id := range r.origin.Within {
		places = append(places, string(id))
	}
	r.say("You are %s (%s). This group is %s.", r.origin.Person, r.role, strings.Join(places, ", in "))
	return err
}

func (r *request) restart(ctx context.Context) error {
	id := r.origin.Address.Session()
	session, err := r.Store.Session(ctx, id)
	r.Interrupts = append(r.Interrupts, store.Interrupt{Session: id, Person: r.origin.Person, Open: store.NewConversation})
	if session.Busy {
		r.say("I stopped what I was working on. This is a new conversation.")
	} else {
		r.say("This is a new conversation.")
	}
	return err
}

func (r *request) remind(ctx context.Context) error {
	when, text := scheduler.CutTime(r.args)
	if when == (scheduler.Request{}) || text == "" {
		r.say("Say when and what: /remind 20m tea, /remind 18:30 call Ben, or /remind 2031-07-01 10:00 renew the passport.")
		return nil
	}
	when.Text = text
	job, err := r.Scheduler.Plan(ctx, r.origin, when)
	if err != nil {
		r.say("No reminder was set: %v.", err)
		return nil
	}
	r.Jobs = append(r.Jobs, job)
	r.say("%s", scheduler.Describe(job))
	return nil
}

func (r *request) tasks(ctx context.Context) error {
	switch action, id := cutWord(r.args); {
	case action == "":
		jobs, err := r.Scheduler.List(ctx, r.origin)
		r.say("%s", scheduler.Describe(jobs...))
		return err
	case action == "cancel" && id != "":
		job, err := r.Scheduler.Cancel(ctx, r.origin, r.role == owner, id)
		if err != nil {
			r.say("Nothing was cancelled: %v.", err)
			return nil
		}
		r.Jobs = append(r.Jobs, job)
		r.say("Cancelled: %s", job.Text)
	default:
		r.say("Send /tasks for the list, or /tasks cancel ID.")
	}
	return nil
}
