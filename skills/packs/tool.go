package packs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"magpie/internal/feature"
	"magpie/internal/i18n"
	"magpie/internal/workspace"
)

// maxShownFiles is how many of a skill's files load names.
const maxShownFiles = 40

type toolArgs struct {
	Action       string `json:"action" enum:"load,search,list,save,install,remove"`
	Name         string `json:"name,omitempty" description:"For install, picks one skill of several."`
	Query        string `json:"query,omitempty"`
	Path         string `json:"path,omitempty" description:"To install: a zip, tar, tar.gz or SKILL.md."`
	URL          string `json:"url,omitempty" description:"To install, instead of path."`
	Description  string `json:"description,omitempty" description:"To save: what it does and when to use it, in the words and language that people ask in."`
	Instructions string `json:"instructions,omitempty" description:"To save: the whole procedure, in Markdown."`
}

func (l *Library) tool() feature.Tool {
	const doc = "Skills are instructions for a kind of task. load one before you follow it. " +
		"save keeps a procedure that worked, for this chat; save it again to repair it. " +
		"install adds skills for every chat, once an owner approves."
	return feature.NewTool("skill", doc, feature.Unsafe, l.run).In(feature.Skills).OnDemand("load, find, save or install skills")
}

func (l *Library) run(ctx context.Context, call *feature.Call, args toolArgs) (string, error) {
	if args.Name == "" && slices.Contains([]string{"load", "save", "remove"}, args.Action) {
		return "", fmt.Errorf("%s needs name", args.Action)
	}
	switch args.Action {
	case "load":
		return l.load(call.Workspace, args.Name)
	case "search":
		if strings.TrimSpace(args.Query) == "" {
			return "", errors.New("search needs query")
		}
		return cmp.Or(listing(i18n.English, searchSkills(l.all(call.Workspace), args.Query)), "No skill matches; try other words, or list."), nil
	case "list":
		return listing(i18n.English, inOrder(l.all(call.Workspace))), nil
	case "save":
		return l.save(call, args)
	case "install":
		return l.install(ctx, call, args)
	case "remove":
		name, err := l.remove(call, args.Name)
		if err != nil {
			return "", err
		}
		return "Removed " + name + ".", nil
	}
	return "", errors.New("action must be load, search, list, save, install or remove")
}

// inOrder sorts skills for a list: first those that need repair, then the chat's own, the shared and the built-in ones.
func inOrder(skills []skill) []skill {
	group := func(s skill) int {
		if s.problem != nil {
			return 0
		}
		return 1 + int(own-s.kind)
	}
	slices.SortStableFunc(skills, func(a, b skill) int { return cmp.Or(group(a)-group(b), cmp.Compare(a.name, b.name)) })
	return skills
}

func listing(lang i18n.Lang, skills []skill) string {
	var lines []string
	for _, s := range skills {
		lines = append(lines, s.title(lang)+": "+s.summary(lang, maxHint))
	}
	return strings.Join(lines, "\n")
}

func (s skill) title(lang i18n.Lang) string {
	return lang.F("%s (%s)", s.name, [...]i18n.Text{builtin: "built in", shared: "shared", own: "this chat's"}[s.kind])
}

func (s skill) summary(lang i18n.Lang, limit int) string {
	if s.problem != nil {
		return lang.F("cannot load: %v", s.problem)
	}
	return oneLine(s.description, limit)
}

// contents lists a skill's files, the shallowest first, and adds up their sizes.
func (s skill) contents() (files []string, size int64) {
	for queue := []string{"."}; len(queue) > 0 && len(files)+len(queue) <= 2*maxMembers; queue = queue[1:] {
		for _, entry := range readDir(s.files, path.Join(s.folder, queue[0])) {
			name := path.Join(queue[0], entry.Name())
			if entry.IsDir() {
				queue = append(queue, name)
			} else if info, err := entry.Info(); err == nil {
				files, size = append(files, name), size+info.Size()
			}
		}
	}
	return files, size
}

func (l *Library) load(space *workspace.Workspace, name string) (string, error) {
	s, err := named(l.all(space), name)
	if err != nil {
		return "", err
	}
	var doc document
	err = s.problem
	if err == nil {
		doc, err = s.document()
	}
	if err != nil {
		return "", fmt.Errorf("%s cannot load: %w", s.name, err)
	}
	body := cmp.Or(doc.body, doc.description)
	if s.kind == builtin {
		return "[Skill " + s.name + "]\n\n" + body, nil
	}
	dir := filepath.Join(space.Dir(), s.folder)
	advice := "If a step proves wrong, save the skill again with the fix."
	if s.kind == shared {
		dir = l.sharedPath(s.folder)
		advice = "It is read-only: run its scripts from the workspace, by their full paths."
	}
	heading := fmt.Sprintf("[Skill %s. The paths that it gives for its own files start at this folder:\n%s\n%s", s.name, dir, advice)
	files, _ := s.contents()
	files = slices.DeleteFunc(files, func(file string) bool {
		return file == path.Base(s.file.path) || slices.ContainsFunc(strings.Split(file, "/"), ignored)
	})
	if len(files) > maxShownFiles {
		files = append(files[:maxShownFiles], "…")
	}
	if len(files) > 0 {
		heading += "\nFiles: " + oneLine(strings.Join(files, ", "), 2000)
	}
	// These are other agents' names for a skill's folder.
	return heading + "]\n\n" + strings.NewReplacer("{baseDir}", dir, "${CLAUDE_SKILL_DIR}", dir).Replace(body), nil
}

// save writes a skill of the caller's scope. Of one that exists, what is not given stays.
func (l *Library) save(call *feature.Call, args toolArgs) (string, error) {
	name := slug(args.Name)
	if name == "" {
		return "", errors.New("name needs letters or digits, as in weekly-report")
	}
	skills := l.all(call.Workspace)
	folder, old := path.Join(ownFolder, name), document{}
	switch s, err := named(skills, name); {
	case err == nil && s.kind == own:
		folder = s.folder
		if s.files != nil {
			old, _ = s.document() // of a broken one, nothing stays
		}
	case err == nil && s.name == name && s.problem == nil:
		return "", fmt.Errorf("%s is a skill of every chat; save your version under another name", name)
	case len(slices.DeleteFunc(skills, func(s skill) bool { return s.kind != own })) >= maxOwn:
		return "", fmt.Errorf("this chat has %d skills of its own, which is the most; remove one", maxOwn)
	}
	description := cmp.Or(oneLine(call.Secrets.Hide(args.Description), maxDescription), old.description)
	body := cmp.Or(strings.TrimSpace(call.Secrets.Hide(args.Instructions)), old.body)
	if description == "" || body == "" {
		return "", errors.New("a new skill needs description and instructions")
	}
	text := "---\nname: " + name + "\ndescription: " + strconv.Quote(description) + "\n"
	if len(old.keywords) > 0 {
		text += "keywords: " + strconv.Quote(strings.Join(old.keywords, ", ")) + "\n"
	}
	text += "---\n\n" + body + "\n"
	if len(text) > maxFile {
		return "", fmt.Errorf("the instructions are over %s; move the details to other files", workspace.FormatSize(maxFile))
	}
	if err := call.Workspace.Write(path.Join(folder, skillFile), strings.NewReader(text)); err != nil {
		return "", err
	}
	return fmt.Sprintf("Saved %s for this chat. Put any scripts that it needs in %s/.", name, folder), nil
}

// remove deletes a skill's folder and returns its name. Its errors are refusals.
func (l *Library) remove(call *feature.Call, name string) (string, error) {
	skills := l.all(call.Workspace)
	s, err := named(skills, name)
	if err != nil {
		return "", err
	}
	// A chat's own skill goes first, or one that has lost its name to a shared one could never be removed.
	if i := slices.IndexFunc(skills, func(mine skill) bool { return mine.kind == own && mine.name == s.name }); i >= 0 && s.kind != own {
		s = skills[i]
	}
	switch {
	case s.kind == builtin:
		return "", i18n.Errorf("%s is built in; a shared skill of the same name replaces it", s.name)
	case s.kind == shared && !call.Owner:
		return "", i18n.Errorf("%s is shared by every chat, so only an owner can remove it", s.name)
	case s.kind == shared:
		l.mu.Lock()
		defer l.mu.Unlock()
		err = l.removeShared(s.folder)
	default:
		err = call.Workspace.RemoveAll(s.folder)
	}
	if err != nil {
		return "", i18n.Errorf("%s cannot be removed: %v", s.name, err)
	}
	return s.name, nil
}
