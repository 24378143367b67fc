package feature

import (
	"context"
	"errors"
	"slices"
	"strings"
	"unicode"

	"magpie/internal/i18n"
	"magpie/store"
)

// Op is an operation that people ask for directly, without the model: a chat command, an API route, or both.
//
// Need and Group are checked before it runs. It writes by adding to the call's Effects. To refuse, it returns an [i18n.Error], which is
// shown to the person, and the effects are dropped. Any other error is treated as a store failure, and the message is retried.
type Op struct {
	// Command is one form of a chat command, as in "files delete PATH": the name, then fixed words, then required arguments in capitals, then
	// optional ones in brackets. The first form that matches a message is used, and a form with no fixed words or required arguments matches
	// any. Run gets the text after the fixed words. A choice of words, as in "plan on|off", is part of that text.
	Command string
	// Help describes the command in /help and in the platforms' menus. Set it on only one form of each command.
	Help i18n.Text
	// Run answers by adding to the call's Outbox. The call has only Origin, Owner, Admin, Hidden, MaxUpload, Workspace and Secrets set.
	Run func(ctx context.Context, call *Call, args string) error

	// Route is a method and a path under /api/v1, as for http.ServeMux.
	Route string
	// Serve returns a value to send as JSON, nil for no content, or an http.Handler.
	// If Serve is nil, the route calls Run with the path's last wildcard, and responds with Run's messages.
	Serve func(context.Context, *Request) (any, error)

	Need  Need
	Group Group // whoever has this group switched off cannot use the operation
	// Workspace asks for Call.Workspace to be opened. A command that sets it must be queued.
	Workspace bool
	Queue     Queueing
	// Check, if not nil, is called before a command is queued, and again before it runs. If it returns false, it must have answered.
	// The API does not call it, so an Op with a Route must not have one.
	Check func(ctx context.Context, call *Call, args string) (bool, error)
}

// Need says who may use an operation.
type Need int

// The needs.
const (
	Member Need = iota // whoever may use the bot
	Admin              // in a group, only its admins and the bot's owners
	Owner              // an owner; in the API, the operator
	Anyone             // even a stranger; not for an Op with a Route, which would be served with no sign-in and no Scope
)

// Queueing says when a chat command runs.
type Queueing int

// The ways of queueing. A command that touches the disk, a process or the network must not be Immediate.
const (
	// Immediate runs while the message is routed. It must be quick, and may run again for a repeated message.
	Immediate Queueing = iota
	// Queued runs after its message is stored, and never for a repeated message. After a crash it starts over.
	Queued
	// QueuedOnce is like Queued, but after a crash the sender is told, and the command does not start over.
	QueuedOnce
)

// The errors that Permit returns.
var (
	ErrNeedsAdmin  = i18n.Errorf("That affects everyone here, so it needs an admin of this group or an owner of the bot.")
	ErrNeedsOwner  = i18n.Errorf("Only an owner of the bot can do that.")
	ErrSwitchedOff = i18n.Errorf("The bot's owner has switched that off for you here.")
)

// Permit returns an error if the caller may not use the operation. off lists the groups that are switched off for the caller.
func (op Op) Permit(call *Call, off []Group) error {
	switch {
	case slices.Contains(off, op.Group):
		return ErrSwitchedOff
	case op.Need == Owner && !call.Owner:
		return ErrNeedsOwner
	case op.Need == Admin && !call.Admin:
		return ErrNeedsAdmin
	}
	return nil
}

// Name is the name of the chat command, without its slash.
func (op Op) Name() string {
	name, _, _ := strings.Cut(op.Command, " ")
	return name
}

// FindCommand returns the first form of a chat command that matches the text after its name, and the arguments for its Run.
func FindCommand(ops []Op, name, text string) (_ Op, args string, found bool) {
	for _, op := range ops {
		if op.Command == "" || op.Name() != name {
			continue
		}
		if args, fits := fit(strings.Fields(op.Command)[1:], text); fits {
			return op, args, true
		}
	}
	return Op{}, "", false
}

func fit(form []string, text string) (args string, fits bool) {
	args, inArgs := text, false
	for _, part := range form {
		word, rest := CutWord(text)
		isWord := unicode.IsLower(rune(part[0]))
		switch {
		case part[0] == '[':
			return args, true
		case word == "" || isWord && !slices.Contains(strings.Split(part, "|"), word):
			return "", false
		}
		if inArgs = inArgs || part != word || !isWord; !inArgs {
			args = rest
		}
		text = rest
	}
	endsInWord := len(form) > 0 && unicode.IsLower(rune(form[len(form)-1][0]))
	return args, text == "" || !endsInWord
}

// CutWord splits off a text's first word, in lower case.
func CutWord(text string) (word, rest string) {
	if i := strings.IndexFunc(text, unicode.IsSpace); i >= 0 {
		text, rest = text[:i], strings.TrimSpace(text[i:])
	}
	return strings.ToLower(text), rest
}

// Say adds a message to the caller, translated into their language.
func (c *Call) Say(format string, args ...any) {
	c.Outbox = append(c.Outbox, c.Origin.Say(format, args...))
}

// Reply adds a message to the caller, made of lines that are already translated.
func (c *Call) Reply(lines ...string) {
	c.Outbox = append(c.Outbox, c.Origin.Reply(strings.Join(lines, "\n")))
}

// List shows at most maxListed entries. ListTime is the layout of their times.
const (
	maxListed = 30
	ListTime  = "2006-01-02 15:04"
)

// List replies with a line for each entry, and then a hint. Pass the newest first, as a long list is cut short.
func List[T any](call *Call, entries []T, line func(T) string, hint string) {
	var lines []string
	for _, entry := range entries[:min(len(entries), maxListed)] {
		lines = append(lines, line(entry))
	}
	if len(entries) > maxListed {
		lines = append(lines, call.Origin.Lang.F("… and %d older ones", len(entries)-maxListed))
	}
	call.Reply(append(lines, "", hint)...)
}

// ReplyIfRefused replaces the call's effects with a reply that shows err, if that is an [i18n.Error]. It returns any other error.
func (c *Call) ReplyIfRefused(err error) error {
	refusal, refused := errors.AsType[*i18n.Error](err)
	if !refused {
		return err
	}
	text := c.Origin.Lang.F("%s", refusal.Phrase)
	if !refusal.IsSentence() {
		text = c.Origin.Lang.F("That did not work: %v.", refusal.Phrase)
	}
	c.Effects = store.Effects{}
	c.Reply(c.Secrets.Hide(text))
	return nil
}
