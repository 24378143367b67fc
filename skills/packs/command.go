package packs

import (
	"cmp"
	"context"
	"strconv"
	"strings"

	"magpie/internal/charset"
	"magpie/internal/feature"
	"magpie/internal/workspace"
)

const (
	pageSize = 15
	maxBody  = 2500 // bytes of a body in a chat
)

func (l *Library) command(_ context.Context, call *feature.Call, args string) error {
	verb, rest, _ := strings.Cut(charset.OneLine(args), " ")
	verb = strings.ToLower(verb)
	switch {
	case call.Routing && verb == "remove":
		return feature.ErrQueueUnsafe
	case call.Routing:
		return feature.ErrQueue
	}
	var space *workspace.Workspace
	if l.config.Workspaces != "" {
		var err error
		if space, err = l.config.Workspaces.Open(string(call.Origin.Scope())); err != nil {
			l.config.Log.Warn("a chat's own skills cannot be read", "error", err)
		} else {
			defer space.Close()
		}
	}
	switch {
	case verb == "" || verb == "list":
		page, _ := strconv.Atoi(rest) // anything else is the first
		sayPage(call, inOrder(l.all(space)), page)
	case verb == "search" && rest != "":
		lang := call.Origin.Lang
		call.Say("%s", cmp.Or(listing(lang, searchSkills(l.all(space), rest)), lang.F("No skill matches. /skills lists them all.")))
	case verb == "show" && rest != "":
		sayDetails(call, l.all(space), rest)
	case verb == "remove" && rest != "":
		if name, err := l.remove(space, call.Owner, rest); err != nil {
			call.Say("%v", err)
		} else {
			call.Say("Removed the skill %s.", name)
		}
	default:
		call.Say("Send /skills, /skills search WORDS, /skills show NAME or /skills remove NAME. To install a skill, send me its archive or URL and ask.")
	}
	return nil
}

func sayPage(call *feature.Call, skills []skill, page int) {
	pages := (len(skills) + pageSize - 1) / pageSize
	page = max(1, min(page, pages))
	text := listing(call.Origin.Lang, skills[(page-1)*pageSize:min(page*pageSize, len(skills))])
	if page < pages {
		text += "\n\n" + call.Origin.Lang.F("Page %d of %d. Send /skills list %d for the next.", page, pages, page+1)
	}
	call.Say("%s", text)
}

func sayDetails(call *feature.Call, skills []skill, name string) {
	s, err := named(skills, name)
	if err != nil {
		call.Say("%v", err)
		return
	}
	text := s.title(call.Origin.Lang) + "\n" + s.summary(call.Origin.Lang, maxDescription)
	if s.problem == nil {
		doc, _ := s.document() // if it has just gone, there is no body to show
		// Whole lines, since a secret that is cut in two would not be hidden on its way to the chat.
		if len(doc.body) > maxBody {
			doc.body = doc.body[:strings.LastIndexByte(doc.body[:maxBody], '\n')+1] + "…"
		}
		text += "\n\n" + doc.body
	}
	call.Say("%s", strings.TrimSpace(text))
}
