package memory

import (
	"cmp"
	"context"
	"errors"
	"strconv"
	"strings"
	"time"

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

// ops lists the chat commands and the routes. Forgetting and /persona work even where the tool is off.
func (m *Memory) ops() []feature.Op {
	const group, admin = feature.Memory, feature.Admin
	return []feature.Op{
		{Command: "memory list [PAGE]", Group: group, Run: m.listPage},
		{Command: "memory search WORDS", Group: group, Queue: feature.Queued, Run: m.searchCommand}, // it may ask for a vector
		{Command: "memory edit ID TEXT", Group: group, Need: admin, Run: m.editCommand},
		{Command: "memory forget journal", Group: group, Need: admin, Run: forgetJournal},
		{Command: "memory forget ID|PATH", Group: group, Need: admin, Run: m.forgetCommand},
		{Command: "memory profile", Group: group, Run: m.showProfile},
		{Command: "memory journal", Group: group, Run: m.showJournal},
		{Command: "memory export", Group: group, Queue: feature.Queued, Run: m.exportCommand},
		{Command: "memory", Group: group, Run: m.overview, Help: i18n.Text("List, search, edit or export what I remember")},

		{Command: "flash on|off", Group: group, Need: admin, Run: m.setFlash},
		{Command: "flash [QUESTION]", Group: group, Run: askInFlash, Help: i18n.Text("Answer without recalling memories")},

		{Command: "persona reset", Need: admin, Run: m.resetPersona},
		{Command: "persona TEXT", Need: admin, Run: m.setPersona},
		{Command: "persona", Run: m.showPersona, Help: i18n.Text("Show or set my personality in this chat")},

		// The router has /forget all, which concerns every feature.
		{Command: "forget journal", Need: admin, Run: forgetJournal},
		{Command: "forget ID|PATH", Need: admin, Run: m.forgetCommand},
		{Command: "forget", Run: explainForget, Help: i18n.Text("Erase memories, history and files: /forget all")},

		{Route: "GET /memories", Group: group, Serve: m.serveList},
		{Route: "PUT /memory", Group: group, Serve: m.serveEdit},
		{Route: "DELETE /memory", Serve: m.serveForget},
	}
}

// show answers with a text, or says that there is none.
func show(call *feature.Call, text string) {
	call.Reply(cmp.Or(text, call.Origin.Lang.F("I remember nothing of that kind here.")))
}

func (m *Memory) overview(ctx context.Context, call *feature.Call, args string) error {
	if args != "" {
		call.Reply(usage(call.Origin.Lang))
		return nil
	}
	return m.listPage(ctx, call, "")
}

func (m *Memory) searchCommand(ctx context.Context, call *feature.Call, query string) error {
	hits, err := m.Search(ctx, call.Origin, query, maxFound)
	var lines []string
	for _, hit := range hits {
		lines = append(lines, m.shortLine(call.Origin, hit.Record))
	}
	show(call, strings.Join(lines, "\n"))
	return err
}

func (m *Memory) editCommand(ctx context.Context, call *feature.Call, args string) error {
	id := strings.Fields(args)[0]
	call.Say("Memory %s is changed.", id)
	return m.edit(ctx, call, call.Origin.Scope(), id, strings.TrimPrefix(args, id))
}

func (m *Memory) showProfile(ctx context.Context, call *feature.Call, _ string) error {
	profile, err := m.profile(ctx, call.Origin)
	show(call, profile)
	return err
}

func (m *Memory) showJournal(ctx context.Context, call *feature.Call, _ string) error {
	days, err := journal.List(ctx, m.config.Store, call.Origin.Scope())
	show(call, showDays(days[max(0, len(days)-maxShownDays):]))
	return err
}

func explainForget(_ context.Context, call *feature.Call, _ string) error {
	call.Say("Send /forget with a memory's id, a learned file's path, journal, or all.")
	return nil
}

func forgetJournal(_ context.Context, call *feature.Call, _ string) error {
	scope := call.Origin.Scope()
	call.Purges = append(call.Purges, journal.Purge(scope), relationships.Purge(scope))
	call.Records = append(call.Records, restamp(scope))
	call.Say("Forgotten.")
	return nil
}

func (m *Memory) forgetCommand(ctx context.Context, call *feature.Call, id string) error {
	if words := strings.ToLower(charset.OneLine(id)); words == "all" || words == "all yes" { // after /memory forget
		return i18n.Errorf("To erase everything, send /forget all.")
	}
	call.Say("Forgotten.")
	return m.forget(ctx, call, call.Origin.Scope(), id)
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

// listPage shows a page of the facts, and counts the passages.
func (m *Memory) listPage(ctx context.Context, call *feature.Call, args string) error {
	number, _ := strconv.ParseInt(args, 10, 16)
	page := max(int(number), 1)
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

func (m *Memory) exportCommand(ctx context.Context, call *feature.Call, _ string) error {
	text, err := m.Export(ctx, call.Origin)
	if text == "" || err != nil {
		show(call, "")
		return err
	}
	copied, err := m.config.Spool.Add(strings.NewReader(text))
	if m.failed(ctx, call.Origin, err) {
		return i18n.Errorf("Something went wrong on my side, and the log has the details. Please ask again.")
	}
	message := call.Origin.Reply("")
	message.File = &store.File{Name: "memory.md", Size: int64(len(text)), Copy: copied}
	call.Outbox = append(call.Outbox, message)
	return nil
}

func (m *Memory) setFlash(ctx context.Context, call *feature.Call, word string) error {
	on := strings.EqualFold(word, "on")
	if on {
		call.Say("I will recall no memories here unless I am asked to.")
	} else {
		call.Say("I will recall memories here again.")
	}
	return chats.Update(ctx, m.config.Store, &call.Effects, call.Origin.Scope(), "", func(chat *settings) { chat.Flash = on })
}

func askInFlash(_ context.Context, call *feature.Call, question string) error {
	if question == "" {
		return i18n.Errorf("Send /flash QUESTION for one answer without recalled memories, or /flash on or /flash off for all.")
	}
	call.Inbox = append(call.Inbox, store.Input{Session: call.Origin.Address.Session(), Kind: store.Message, Origin: call.Origin, At: time.Now(), Text: question, Flash: true})
	return nil
}

// showPersona does not show the usual one, as the owner's file is not every member's to read.
func (m *Memory) showPersona(ctx context.Context, call *feature.Call, _ string) error {
	chat, _, err := chats.Get(ctx, m.config.Store, call.Origin.Scope(), "")
	if chat.Persona == "" {
		call.Say("I have my usual personality here. Send /persona with a description to change it.")
	} else {
		call.Say("My personality here:\n%s\n\n/persona reset brings back the usual one.", chat.Persona)
	}
	return err
}

func (m *Memory) resetPersona(ctx context.Context, call *feature.Call, _ string) error {
	call.Say("I have my usual personality here. Send /persona with a description to change it.")
	return chats.Update(ctx, m.config.Store, &call.Effects, call.Origin.Scope(), "", func(chat *settings) { chat.Persona = "" })
}

func (m *Memory) setPersona(ctx context.Context, call *feature.Call, args string) error {
	text, err := m.clean(args, maxPersona)
	if err != nil {
		return err
	}
	call.Say("That is my personality here from now on.")
	return chats.Update(ctx, m.config.Store, &call.Effects, call.Origin.Scope(), "", func(chat *settings) { chat.Persona = text })
}

func (m *Memory) serveList(ctx context.Context, r *feature.Request) (any, error) {
	if query := r.Query("q"); query != "" {
		var found []Record
		hits, err := m.Search(ctx, r.Scope, query, feature.MaxPage)
		for _, hit := range hits {
			found = append(found, hit.Record)
		}
		return feature.Paginate(r, found, err)
	}
	after, err := r.Number("after", 0)
	if err != nil {
		return nil, err
	}
	found, total, err := m.List(ctx, r.Scope.Scope(), after, r.Limit)
	page := feature.NewListing(found)
	if after+r.Limit < total {
		page.Next = strconv.Itoa(after + r.Limit)
	}
	return page, err
}

func (m *Memory) serveEdit(ctx context.Context, r *feature.Request) (any, error) {
	var given struct{ Text string }
	if err := r.Decode(&given); err != nil {
		return nil, err
	}
	return nil, m.edit(ctx, r.Call, r.Scope.Scope(), r.Query("id"), given.Text)
}

func (m *Memory) serveForget(ctx context.Context, r *feature.Request) (any, error) {
	if r.Query("id") == "" {
		return nil, feature.NotFound("memory")
	}
	return nil, m.forget(ctx, r.Call, r.Scope.Scope(), r.Query("id"))
}
