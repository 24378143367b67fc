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

// Op is something that people ask for without the model: a chat command, a route of the API, or both.
//
// Its rights are data, which are checked before it runs. It writes by adding to the call's Effects. To refuse, it returns
// an [i18n.Error], which is shown in the place of all those effects. Any other error is taken for the store's.
type Op struct {
	// Command is one form of a chat command, as in "files delete PATH". After the name come words that must be
	// there, then the arguments in capitals, then optional ones in brackets. The first form that fits a message is taken,
	// and a form with neither words nor required arguments fits all. Run gets the text that follows the words.
	// A choice of words, as in "plan on|off", is part of that text.
	Command string
	// Help lists the command in /help and in the platforms' menus. One form of each command has it.
	Help i18n.Text
	// Run answers by adding to the call's Outbox. Of the call, only the fields of its first group are set, and Effects.
	Run func(ctx context.Context, call *Call, args string) error

	// Route is a method and a path under /api/v1, as for http.ServeMux.
	Route string
	// Serve returns what to send as JSON, nil for nothing, or an http.Handler.
	// Without it, the route calls Run with the path's last wildcard, and answers with what that says.
	Serve func(context.Context, *Request) (any, error)

	Need  Need
	Group Group // if that is off for someone, so is the operation
	// Workspace has Call.Workspace opened. A command that sets it must be queued.
	Workspace bool
	Queue     Queueing
	// Check, if not nil, is asked before a command is queued, and again before it runs. If it says no, it has given the answer itself.
	Check func(ctx context.Context, call *Call, args string) (bool, error)
}

// Need is who may ask for an operation.
type Need int

// The needs.
const (
	Member Need = iota // whoever may use the bot
	Admin              // in a group, only its admins and the bot's owners
	Owner              // an owner; in the API, the operator
	Anyone             // even a stranger
)

// Queueing is when a chat command runs.
type Queueing int

// The ways of queueing. A command that touches the disk, a process or the network must not be Immediate.
const (
	// Immediate runs while the message is routed. It must be quick, and may run again for a repeated message.
	Immediate Queueing = iota
	// Queued runs once its message is stored, and never for a repeat. After a kill it starts over.
	Queued
	// QueuedOnce is Queued for a command that must not start over. After a kill, its sender is told instead.
	QueuedOnce
)

// The refusals of those who lack a right.
var (
	ErrNeedsAdmin  = i18n.Errorf("That affects everyone here, so it needs an admin of this group or an owner of the bot.")
	ErrNeedsOwner  = i18n.Errorf("Only an owner of the bot can do that.")
	ErrSwitchedOff = i18n.Errorf("The bot's owner has switched that off for you here.")
)

// Permit refuses a call that lacks the operation's rights. off lists the groups that are off for the caller.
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

// FindCommand returns the first form of a chat command that fits the text after its name, and the arguments for its Run.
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

// Say adds a message in the bot's own words.
func (c *Call) Say(format string, args ...any) {
	c.Outbox = append(c.Outbox, c.Origin.Say(format, args...))
}

// Reply adds a message of lines that are in the person's language already.
func (c *Call) Reply(lines ...string) {
	c.Outbox = append(c.Outbox, c.Origin.Reply(strings.Join(lines, "\n")))
}

// List shows at most maxListed entries. ListTime is the layout of their times.
const (
	maxListed = 30
	ListTime  = "2006-01-02 15:04"
)

// List replies with a line for each of the newest entries, which come first, and then a hint.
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

// Explain makes a chat command's refusal its answer, in the place of all else that it has done. It returns any other error.
func (c *Call) Explain(err error) error {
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
