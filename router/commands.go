package router

import (
	"context"
	"errors"
	"slices"
	"strings"
	"unicode"

	"magpie/channels"
	"magpie/internal/feature"
	"magpie/internal/i18n"
	"magpie/store"
)

// command is a chat command. run returns only the store's errors or feature.ErrQueue: a refusal is an answer.
type command struct {
	name         string
	help         i18n.Text // empty if /help and the menus leave it out
	run          func(*request, context.Context) error
	args         bool
	group        feature.Group // if that is off for someone, so is the command
	forOwners    bool          // /help shows it only to them
	forStrangers bool          // run decides what a stranger gets
}

func commands(features feature.Set) []command {
	all := []command{
		{name: "help", run: (*request).help, help: i18n.Text("Show the commands")},
		{name: "start", run: (*request).help}, // what Telegram's Start button sends
		{name: "new", run: (*request).newConversation, help: i18n.Text("Begin a new conversation; files and reminders stay")},
		{name: "stop", run: (*request).stop, help: i18n.Text("Stop what I am working on")},
		{name: "retry", run: (*request).retry, help: i18n.Text("Answer your last message again")},
		{name: "remind", run: (*request).remind, args: true, group: feature.Schedules, help: i18n.Text("Set a reminder: /remind 20m tea")},
		{name: "tasks", run: (*request).tasks, args: true, group: feature.Schedules, help: i18n.Text("List or change reminders and tasks")},
		{name: "files", run: (*request).files, args: true, group: feature.Files, help: i18n.Text("List, resend or delete this chat's files")},
		{name: "sessions", run: (*request).sessions, args: true, help: i18n.Text("List, resume or delete earlier conversations")},
		{name: "status", run: (*request).status, help: i18n.Text("Show the model, its context and pending work")},
		{name: "model", run: (*request).model, args: true, help: i18n.Text("Show or choose this chat's model")},
		{name: "plan", run: (*request).plan, args: true, help: i18n.Text("Have plans wait for your approval, or not")},
		{name: "compact", run: (*request).compact, help: i18n.Text("Summarise the conversation to make room")},
		{name: "voice", run: (*request).voice, args: true, help: i18n.Text("Switch spoken answers on or off")},
		{name: "timezone", run: (*request).timezone, args: true, help: i18n.Text("Show or set your time zone")},
		{name: "lang", run: (*request).lang, args: true, help: i18n.Text("Choose the language of my own words")},
		{name: "link", run: (*request).link, args: true, forStrangers: true, help: i18n.Text("Join your accounts on two platforms")},
		{name: "unlink", run: (*request).unlink, args: true, help: i18n.Text("Undo /link")},
		{name: "whoami", run: (*request).whoami, help: i18n.Text("Show your id and role")},
		{name: "approve", run: (*request).approve, args: true, forOwners: true, help: i18n.Text("Approve what I have asked to do")},
		{name: "deny", run: (*request).deny, args: true, forOwners: true, help: i18n.Text("Refuse what I have asked to do")},
		{name: "allow", run: (*request).allow, args: true, forOwners: true, help: i18n.Text("Let a person in by id, or this group with /allow here")},
		{name: "revoke", run: (*request).revoke, args: true, forOwners: true, help: i18n.Text("Shut a person or a group out")},
		{name: "answer", run: (*request).answer, args: true, forOwners: true, help: i18n.Text("Answer this group always, or only when addressed")},
		{name: "claim", run: (*request).claim, args: true, forStrangers: true},
	}
	for _, c := range features.Commands() {
		brought := command{name: c.Name, args: true, group: c.Group, forOwners: c.ForOwners, run: func(r *request, ctx context.Context) error {
			call := r.call()
			err := c.Run(ctx, call, r.args)
			r.Add(call.Effects)
			return err
		}}
		brought.help = c.Help // package i18n's test finds it where it is written
		all = append(all, brought)
	}
	return all
}

// Menu lists the commands for a platform's menu.
func (r *Router) Menu() (menu []channels.Command) {
	for _, c := range commands(r.Features) {
		if c.help != "" {
			menu = append(menu, channels.Command{Name: c.name, Help: c.help, Args: c.args})
		}
	}
	return menu
}

func (r *Router) findCommand(name string) (command, bool) {
	if name == "" { // as for most messages, which need no table built
		return command{}, false
	}
	all := commands(r.Features)
	if i := slices.IndexFunc(all, func(c command) bool { return c.name == name }); i >= 0 {
		return all[i], true
	}
	return command{}, false
}

// alwaysWork lists, by command, the actions with which people see and end what they have started.
var alwaysWork = map[string][]string{
	"tasks":      {"", "list", "cancel"},
	"components": {"", "list", "unsubscribe", "disable", "remove"},
}

// obey runs a command unless its group of tools is off.
func (r *request) obey(ctx context.Context, c command) error {
	today, err := r.Channels.PlatformAddress(ctx, r.origin.Address)
	if err != nil {
		return err
	}
	action, _ := cutWord(r.args)
	if !slices.Contains(alwaysWork[c.name], action) && slices.Contains(r.toolsOff(r.origin, r.role, today.ID()), c.group) {
		r.say("The bot's owner has switched that off for you here.")
		return nil
	}
	if err = c.run(r, ctx); !errors.Is(err, feature.ErrQueue) {
		return err
	}
	r.queue(r.args, queued{Name: c.name, Unsafe: errors.Is(err, feature.ErrQueueUnsafe)})
	return nil
}

// parseCommand splits "/name args". A path such as /etc/hosts is no command.
func parseCommand(message channels.Message) (name, args string, ok bool) {
	if !message.MayBeCommand() {
		return "", "", false
	}
	name, args = cutWord(message.Text[1:])
	notInName := func(r rune) bool { return r != '_' && (r < 'a' || r > 'z') && (r < '0' || r > '9') }
	if name == "" || len(name) > 32 || strings.ContainsFunc(name, notInName) {
		return "", "", false
	}
	return name, args, true
}

// cutWord splits off the first word, in lower case.
func cutWord(text string) (word, rest string) {
	if i := strings.IndexFunc(text, unicode.IsSpace); i >= 0 {
		text, rest = text[:i], strings.TrimSpace(text[i:])
	}
	return strings.ToLower(text), rest
}

// needsOwner reports whether the sender is an owner, and tells them if not.
func (r *request) needsOwner() bool {
	if r.role != owner {
		r.say("Only an owner of the bot can do that.")
	}
	return r.role == owner
}

func (r *request) call() *feature.Call {
	return &feature.Call{Origin: r.origin, Owner: r.role == owner, Admin: r.isAdmin(), Routing: r.routing}
}

func (r *request) isAdmin() bool {
	return !r.origin.Address.Group || r.role == owner || r.message.Admin
}

// needsAdmin reports whether the sender may change things for everyone in the chat, and tells them if not.
func (r *request) needsAdmin() bool {
	may := r.isAdmin()
	if !may {
		r.say("That affects everyone here, so it needs an admin of this group or an owner of the bot.")
	}
	return may
}

func (r *request) help(context.Context) error {
	lines := []string{r.origin.Lang.F("Write to me, send me a file, or ask for a reminder. In a group, mention me or reply to me."), ""}
	for _, c := range commands(r.Features) {
		if c.help != "" && (!c.forOwners || r.role == owner) {
			lines = append(lines, "/"+c.name+" — "+r.origin.Lang.F("%s", c.help))
		}
	}
	r.show(lines...)
	return nil
}

func (r *request) whoami(ctx context.Context) error {
	lang := r.origin.Lang
	lines := []string{lang.F("You are %s (%s).", r.origin.Account, r.role.name())}
	if r.origin.Address.Group {
		chat, err := r.Channels.PlatformAddress(ctx, r.origin.Address)
		lines = append(lines, lang.F("This group is %s.", chat.ID()))
		for _, id := range r.origin.Within {
			lines = append(lines, lang.F("It lies within %s.", id))
		}
		r.show(lines...)
		return err
	}
	known, err := r.person(ctx, r.origin.Person)
	for _, other := range slices.Concat([]store.ID{r.origin.Person}, known.Linked, known.InGroups) {
		if other != r.origin.Account {
			lines = append(lines, lang.F("You are also %s.", other))
		}
	}
	r.show(lines...)
	return err
}
