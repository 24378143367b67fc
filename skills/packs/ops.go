package packs

import (
	"cmp"
	"context"
	"crypto/rand"
	"path/filepath"
	"strconv"
	"strings"

	"magpie/internal/feature"
	"magpie/internal/i18n"
)

const (
	pageSize = 15
	maxBody  = 2500 // bytes of a body in a chat
)

func (l *Library) ops() []feature.Op {
	ops := []feature.Op{
		{Command: "skills search WORDS", Queue: feature.Queued, Run: l.searchCommand},
		{Command: "skills show NAME", Queue: feature.Queued, Run: l.showCommand, Route: "GET /skills/{name}", Serve: l.serveSkill},
		{Command: "skills remove NAME", Queue: feature.QueuedOnce, Run: l.removeCommand, Route: "DELETE /skills/{name}", Serve: l.serveRemove},
		{Command: "skills list [PAGE]", Queue: feature.Queued, Run: l.listCommand, Route: "GET /skills", Serve: l.serveList},
		{Command: "skills", Queue: feature.Queued, Run: l.bareCommand, Help: i18n.Text("List, search, show or remove skills")},
	}
	for i := range ops {
		ops[i].Group, ops[i].Workspace = feature.Skills, true
	}
	return append(ops, feature.Op{Route: "POST /skills", Need: feature.Owner, Serve: l.serveInstall})
}

func (l *Library) bareCommand(ctx context.Context, call *feature.Call, args string) error {
	if args != "" {
		return i18n.Errorf("Send /skills, /skills search WORDS, /skills show NAME or /skills remove NAME. To install a skill, send me its archive or URL and ask.")
	}
	return l.listCommand(ctx, call, "")
}

func (l *Library) listCommand(_ context.Context, call *feature.Call, args string) error {
	skills := inOrder(l.all(call.Workspace))
	pages := (len(skills) + pageSize - 1) / pageSize
	page, _ := strconv.Atoi(args) // anything else is the first
	page = max(1, min(page, pages))
	text := listing(call.Origin.Lang, skills[(page-1)*pageSize:min(page*pageSize, len(skills))])
	if page < pages {
		text += "\n\n" + call.Origin.Lang.F("Page %d of %d. Send /skills list %d for the next.", page, pages, page+1)
	}
	call.Reply(text)
	return nil
}

func (l *Library) searchCommand(_ context.Context, call *feature.Call, query string) error {
	lang := call.Origin.Lang
	call.Reply(cmp.Or(listing(lang, searchSkills(l.all(call.Workspace), query)), lang.F("No skill matches. /skills lists them all.")))
	return nil
}

func (l *Library) showCommand(_ context.Context, call *feature.Call, name string) error {
	s, err := named(l.all(call.Workspace), name)
	if err != nil {
		return err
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
	call.Reply(strings.TrimSpace(text))
	return nil
}

func (l *Library) removeCommand(_ context.Context, call *feature.Call, name string) error {
	name, err := l.remove(call, name)
	call.Say("Removed the skill %s.", name)
	return err
}

// skillInfo is a skill as the API gives it. A listing leaves out Body and Files.
type skillInfo struct {
	Name        string   `json:"name"`
	Kind        string   `json:"kind"`
	Description string   `json:"description"`
	Problem     string   `json:"problem,omitempty"`
	Body        string   `json:"body,omitempty"`
	Files       []string `json:"files,omitempty"`
}

func (s skill) info() skillInfo {
	info := skillInfo{Name: s.name, Kind: [...]string{builtin: "builtin", shared: "shared", own: "own"}[s.kind], Description: s.description}
	if s.problem != nil {
		info.Problem = s.problem.Error()
	}
	return info
}

func (l *Library) serveList(_ context.Context, r *feature.Request) (any, error) {
	skills := inOrder(l.all(r.Workspace))
	if query := r.Query("q"); query != "" {
		skills = searchSkills(skills, query)
	}
	var infos []skillInfo
	for _, s := range skills {
		infos = append(infos, s.info())
	}
	return feature.Paginate(r, infos, nil)
}

func (l *Library) serveSkill(_ context.Context, r *feature.Request) (any, error) {
	s, err := named(l.all(r.Workspace), r.HTTP.PathValue("name"))
	info := s.info()
	if err != nil || s.problem != nil {
		return info, err
	}
	doc, err := s.document()
	info.Body = doc.body
	info.Files, _ = s.contents()
	return info, i18n.Show(err)
}

func (l *Library) serveRemove(_ context.Context, r *feature.Request) (any, error) {
	_, err := l.remove(r.Call, r.HTTP.PathValue("name"))
	return nil, err
}

// serveInstall installs the skills of an uploaded file for every chat. The operator needs nobody's approval.
func (l *Library) serveInstall(_ context.Context, r *feature.Request) (any, error) {
	from := source{path: r.Query("filename")}
	if from.path == "" {
		return nil, feature.BadRequest("filename is missing", "give the file's name, such as skill.zip or SKILL.md")
	}
	l.cleanUp()
	archive := filepath.Join(l.pendingDir(), tempPrefix+rand.Text())
	if err := writePending(archive, r.Upload(maxArchive)); err != nil {
		return nil, i18n.Show(err)
	}
	defer l.discard(archive)
	text, err := l.installArchive(archive, from, "")
	return feature.Answer{Text: text}, i18n.Show(err)
}
