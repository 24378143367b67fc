package memory

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"time"
	"unicode"

	"magpie/internal/charset"
	"magpie/internal/feature"
	"magpie/internal/i18n"
	"magpie/store"
)

const (
	// What an answer shows: records, the bytes of each, and days of the journal.
	maxShown     = 15
	maxShownText = 300
	maxShownDays = 7
)

// commands lists the chat commands. /forget and /persona work even where the tool is off.
func (m *Memory) commands() []feature.Command {
	return []feature.Command{
		{Name: "memory", Group: feature.Memory, Run: feature.Explained(m.memoryCommand), Help: i18n.Text("List, search, edit or export what I remember")},
		{Name: "flash", Group: feature.Memory, Run: m.flashCommand, Help: i18n.Text("Answer without recalling memories")},
		{Name: "persona", Run: feature.Explained(m.personaCommand), Help: i18n.Text("Show or set my personality in this chat")},
		{Name: "forget", Run: feature.Explained(m.forgetCommand), Help: i18n.Text("Erase memories, history and files: /forget all")},
	}
}

func cutWord(text string) (word, rest string) {
	if i := strings.IndexFunc(text, unicode.IsSpace); i >= 0 {
		return text[:i], strings.TrimSpace(text[i:])
	}
	return text, ""
}

// show answers with a text, or says that there is none.
func show(call *feature.Call, text string) {
	if text == "" {
		call.Say("I remember nothing of that kind here.")
	} else {
		call.Outbox = append(call.Outbox, call.Origin.Reply(text))
	}
}

func (m *Memory) memoryCommand(ctx context.Context, call *feature.Call, args string) error {
	action, rest := cutWord(args)
	id, text := cutWord(rest)
	switch action = strings.ToLower(action); {
	case action == "" || action == "list":
		page, _ := strconv.ParseInt(rest, 10, 16)
		return m.list(ctx, call, max(int(page), 1))
	case call.Routing && (action == "search" || action == "export"): // one may ask for a vector, and the other writes a file
		return feature.ErrQueue
	case action == "search" && rest != "":
		hits, err := m.Search(ctx, call.Origin, rest, maxFound)
		var lines []string
		for _, hit := range hits {
			lines = append(lines, m.shortLine(call.Origin, hit.Record))
		}
		show(call, strings.Join(lines, "\n"))
		return err
	case action == "edit" && text != "":
		if !call.NeedsAdmin() {
			return nil
		}
		effects, err := m.Edit(ctx, call.Origin.Scope(), id, text)
		call.Add(effects)
		call.Say("Memory %s is changed.", id)
		return err
	case action == "forget" && rest != "":
		return m.forgetCommand(ctx, call, rest)
	case action == "export":
		return m.export(ctx, call)
	case action == "profile":
		profile, err := m.profile(ctx, call.Origin)
		show(call, profile)
		return err
	case action == "journal":
		days, err := journal.List(ctx, m.config.Store, call.Origin.Scope())
		show(call, showDays(days[max(0, len(days)-maxShownDays):]))
		return err
	}
	show(call, usage(call.Origin.Lang))
	return nil
}

func (m *Memory) forgetCommand(ctx context.Context, call *feature.Call, args string) error {
	scope := call.Origin.Scope()
	switch words := strings.ToLower(charset.OneLine(args)); {
	case words == "":
		call.Say("Send /forget with a memory's id, a learned file's path, journal, or all.")
	case !call.NeedsAdmin(): // which has told them
	case words == "all" || words == "all yes":
		return m.config.ForgetAll(ctx, call, words == "all yes")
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

func usage(lang i18n.Lang) string {
	return lang.F("Send /memory with: list PAGE, search WORDS, edit ID TEXT, forget ID, profile, journal or export.")
}

func (m *Memory) shortLine(origin store.Origin, r Record) string {
	if len(r.Text) > maxShownText {
		r.Text = charset.Head(r.Text, maxShownText) + "…"
	}
	return m.line(origin, r)
}

// list shows a page of the facts, and counts the passages.
func (m *Memory) list(ctx context.Context, call *feature.Call, page int) error {
	scope, lang := call.Origin.Scope(), call.Origin.Lang
	facts, total, factsErr := m.List(ctx, scope, (page-1)*maxShown, maxShown, Saved, Reflected, Summarised, Imported)
	_, passages, err := m.List(ctx, scope, 0, 0, Learned, Archived)
	var lines []string
	for _, r := range facts {
		lines = append(lines, m.shortLine(call.Origin, r))
	}
	pages := max(1, (total+maxShown-1)/maxShown)
	lines = append(lines, "", lang.F("Page %d of %d. Facts: %d. Passages of documents and earlier conversations: %d.", page, pages, total, passages), usage(lang))
	show(call, strings.TrimSpace(strings.Join(lines, "\n")))
	return errors.Join(factsErr, err)
}

func (m *Memory) export(ctx context.Context, call *feature.Call) error {
	text, err := m.Export(ctx, call.Origin)
	if text == "" || err != nil {
		show(call, "")
		return err
	}
	copied, err := m.config.Spool.Add(strings.NewReader(text))
	if m.failed(ctx, call.Origin, err) {
		call.Say("Something went wrong on my side, and the log has the details. Please ask again.")
		return nil
	}
	letter := call.Origin.Reply("")
	letter.File = &store.File{Name: "memory.md", Size: int64(len(text)), Copy: copied}
	call.Outbox = append(call.Outbox, letter)
	return nil
}

func (m *Memory) changeChat(ctx context.Context, call *feature.Call, change func(*settings)) error {
	chat, version, err := chats.Get(ctx, m.config.Store, call.Origin.Scope(), "")
	change(&chat)
	call.Records = append(call.Records, chats.Put(call.Origin.Scope(), "", chat).If(version))
	return err
}

func (m *Memory) flashCommand(ctx context.Context, call *feature.Call, args string) error {
	switch word := strings.ToLower(args); {
	case word == "":
		call.Say("Send /flash QUESTION for one answer without recalled memories, or /flash on or /flash off for all.")
	case word != "on" && word != "off":
		call.Inbox = append(call.Inbox, store.Input{Session: call.Origin.Address.Session(), Kind: store.Message, Origin: call.Origin, At: time.Now(), Text: args, Flash: true})
	case call.NeedsAdmin():
		if word == "on" {
			call.Say("I will recall no memories here unless I am asked to.")
		} else {
			call.Say("I will recall memories here again.")
		}
		return m.changeChat(ctx, call, func(chat *settings) { chat.Flash = word == "on" })
	}
	return nil
}

func (m *Memory) personaCommand(ctx context.Context, call *feature.Call, args string) error {
	switch {
	case args == "": // the owner's file is not every member's to read
		chat, _, err := chats.Get(ctx, m.config.Store, call.Origin.Scope(), "")
		if chat.Persona == "" {
			call.Say("I have my usual personality here. Send /persona with a description to change it.")
		} else {
			call.Say("My personality here:\n%s\n\n/persona reset brings back the usual one.", chat.Persona)
		}
		return err
	case !call.NeedsAdmin():
		return nil
	case strings.EqualFold(args, "reset"):
		call.Say("I have my usual personality here. Send /persona with a description to change it.")
		return m.changeChat(ctx, call, func(chat *settings) { chat.Persona = "" })
	}
	text, err := m.clean(args, maxPersona)
	if err != nil {
		return err
	}
	call.Say("That is my personality here from now on.")
	return m.changeChat(ctx, call, func(chat *settings) { chat.Persona = text })
}
