package router

import (
	"context"
	"slices"
	"strings"

	"magpie/channels"
	"magpie/internal/feature"
	"magpie/internal/i18n"
	"magpie/store"
)

// ops lists the router's own commands, which act on this request, and then the features'.
func (r *request) ops() []feature.Op {
	own := func(run func(*request, context.Context) error) func(context.Context, *feature.Call, string) error {
		return func(ctx context.Context, call *feature.Call, args string) error {
			asked := *r
			asked.Call, asked.args = call, args
			return run(&asked, ctx)
		}
	}
	refuse := func(usage error) func(context.Context, *feature.Call, string) error {
		return func(context.Context, *feature.Call, string) error { return usage }
	}
	const admin = feature.Admin
	return append([]feature.Op{
		{Command: "help", Run: own((*request).help), Help: i18n.Text("Show the commands")},
		{Command: "start", Run: own((*request).help)}, // what Telegram's Start button sends
		{Command: "new", Need: admin, Run: own((*request).newConversation), Help: i18n.Text("Begin a new conversation; files and reminders stay")},
		{Command: "stop", Run: own((*request).stop), Help: i18n.Text("Stop what I am working on")},
		{Command: "retry", Run: own((*request).retry), Help: i18n.Text("Answer your last message again")},
		{Command: "sessions resume|delete NUMBER", Need: admin, Run: own((*request).changeConversation)},
		{Command: "sessions", Run: own((*request).listConversations), Help: i18n.Text("List, resume or delete earlier conversations")},
		{Command: "status", Run: own((*request).status), Help: i18n.Text("Show the model, its context and pending work")},
		{Command: "compact", Need: admin, Run: own((*request).compact), Help: i18n.Text("Summarise the conversation to make room")},
		{Command: "model NAME", Need: admin, Run: own((*request).chooseModel)},
		{Command: "model", Run: own((*request).listModels), Help: i18n.Text("Show or choose this chat's model")},
		{Command: "plan on|off", Need: admin, Run: own((*request).plan)},
		{Command: "plan", Run: refuse(i18n.Errorf("Send /plan on or /plan off.")), Help: i18n.Text("Have plans wait for your approval, or not")},
		{Command: "voice [on|off]", Need: admin, Run: own((*request).voice), Help: i18n.Text("Switch spoken answers on or off")},
		{Command: "answer always|addressed", Need: feature.Owner, Run: own((*request).answer), Help: i18n.Text("Answer this group always, or only when addressed")},
		{Command: "answer", Run: refuse(errAnswerUsage)},
		{Command: "approve [ID]", Run: own((*request).approve), Help: i18n.Text("Approve what I have asked to do")},
		{Command: "deny [ID]", Run: own((*request).deny), Help: i18n.Text("Refuse what I have asked to do")},
		{Command: "forget all", Need: admin, Run: own((*request).warnOfErasure)},
		{Command: "forget all yes", Need: admin, Run: own((*request).forgetAll)},
	}, r.Features.Ops()...)
}

// Ops lists all chat commands, and the features' routes.
func (r *Router) Ops() []feature.Op { return (&request{Router: r}).ops() }

// Menu lists the commands for a platform's menu.
func (r *Router) Menu() (menu []channels.Command) {
	ops := r.Ops()
	for _, op := range ops {
		hasArgs := func(form feature.Op) bool { return strings.HasPrefix(form.Command, op.Name()+" ") }
		if op.Help != "" {
			menu = append(menu, channels.Command{Name: op.Name(), Help: op.Help, Args: slices.ContainsFunc(ops, hasArgs)})
		}
	}
	return menu
}

func (r *request) help(context.Context) error {
	lang := r.Origin.Lang
	lines := []string{lang.F("Write to me, send me a file, or ask for a reminder. In a group, mention me or reply to me."), ""}
	for _, op := range r.ops() {
		if op.Help != "" && (op.Need != feature.Owner || r.Owner) {
			lines = append(lines, "/"+op.Name()+" — "+lang.F("%s", op.Help))
		}
	}
	r.Reply(lines...)
	return nil
}

// parseCommand splits "/name args". A path such as /etc/hosts is no command.
func parseCommand(message channels.Message) (name, args string, ok bool) {
	if !message.MayBeCommand() {
		return "", "", false
	}
	name, args = feature.CutWord(message.Text[1:])
	notInName := func(r rune) bool { return r != '_' && (r < 'a' || r > 'z') && (r < '0' || r > '9') }
	if name == "" || len(name) > 32 || strings.ContainsFunc(name, notInName) {
		return "", "", false
	}
	return name, args, true
}

// command is a chat command as someone has sent it.
type command struct {
	feature.Op
	text string // all that follows its name
	args string // the part of text that Run gets
}

func (r *request) findCommand(name, text string) (command, bool) {
	if name == "" { // most messages are not commands, so skip building the list
		return command{}, false
	}
	op, args, found := feature.FindCommand(r.ops(), name, text)
	return command{op, text, args}, found
}

// dispatch checks the sender's rights and runs the command. A command that must be queued is queued instead, unless dequeued is set.
func (r *request) dispatch(ctx context.Context, c command, dequeued bool) error {
	call := *r.Call
	call.Effects = store.Effects{} // so that a refusal drops only the command's effects, and not those of routing its message
	proceed, err := true, c.Permit(&call, r.off)
	if err == nil && c.Check != nil {
		proceed, err = c.Check(ctx, &call, c.args)
	}
	switch {
	case err != nil || !proceed:
	case c.Queue != feature.Immediate && !dequeued:
		r.queue(c.text, queued{Name: c.Name(), Unsafe: c.Queue == feature.QueuedOnce})
	default:
		err = r.WithWorkspace(c.Op, &call, call.Origin, func() error { return c.Run(ctx, &call, c.args) })
	}
	err = call.ReplyIfRefused(err)
	r.Add(call.Effects)
	return err
}

// WithWorkspace calls run. If the operation needs a workspace, call.Workspace is that of scope meanwhile.
func (r *Router) WithWorkspace(op feature.Op, call *feature.Call, scope store.Origin, run func() error) (err error) {
	if op.Workspace {
		if call.Workspace, err = r.Workspaces.Open(string(scope.Scope())); err != nil {
			return err
		}
		defer call.Workspace.Close()
		call.Workspace.SetLimit(r.MaxWorkspace)
	}
	return run()
}
