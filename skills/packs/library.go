// Package packs serves skills in the Agent Skills format: folders of instructions, and perhaps
// scripts, that the model loads when a task calls for them. The disk is the only record of them.
//
// Start at Library.all, which finds them, and at tool.go. match.go picks those for a message, and install.go adds them.
package packs

import (
	"embed"
	"io/fs"
	"log/slog"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"magpie/internal/feature"
	"magpie/internal/i18n"
	"magpie/internal/web"
	"magpie/internal/workspace"
)

//go:embed builtin
var builtinFiles embed.FS

const (
	// ownFolder holds a scope's skills, in its workspace.
	ownFolder = "skills"
	// maxOwn is small because a workspace's skills are read anew for each message.
	maxOwn = 50
	// A scan costs a stat for each skill. With more than manySkills, it is reused for scanLife unless the folder itself changes.
	manySkills = 50
	scanLife   = 2 * time.Second
)

// Config is what a Library needs.
type Config struct {
	// Dir holds the shared skills. Archives that await approval lie beside it, in Dir.pending.
	Dir string
	// Dial connects for an install from a URL.
	Dial web.Dial
	// Workspaces holds each chat's own skills.
	Workspaces workspace.Folders
	Log        *slog.Logger
}

// Library is the built-in skills, the shared ones and each workspace's own.
type Library struct {
	config  Config
	builtin func() []skill
	// cleanUpOnce clears up after a crash, once, before the shared folder is first used.
	cleanUpOnce func()

	mu sync.Mutex // held while the shared folder is scanned or changed
	// The last scan: when it began, and what it found, in order and by file.
	scanned time.Time
	changed time.Time // the folder's own time then
	listed  []*skill
	parsed  map[string]*skill
}

// New returns a Library. It touches the disk only when it is used.
func New(config Config) *Library {
	if dir, err := filepath.Abs(config.Dir); err == nil {
		config.Dir = dir
	}
	l := &Library{config: config, builtin: sync.OnceValue(readBuiltin)}
	l.cleanUpOnce = sync.OnceFunc(l.cleanUp)
	return l
}

// Feature brings the tool skill, /skills and its routes, and names the skills that match a message.
func (l *Library) Feature() feature.Feature {
	return feature.Feature{
		Name:  "skills",
		Tools: []feature.Tool{l.tool()},
		Ops:   l.ops(),
		Hooks: feature.Hooks{Group: feature.Skills, Folders: l.folders, Notes: l.hints},
	}
}

// folders lists what every turn must be able to read: the shared folder, and
// the targets of the operator's links in it. It is asked for each turn, as links come and go.
func (l *Library) folders() []workspace.Folder {
	if err := os.MkdirAll(l.config.Dir, 0o700); err != nil {
		l.config.Log.Warn("the folder of skills cannot be created", "error", err)
		return nil
	}
	folders := []workspace.Folder{{Name: "skills", Path: l.config.Dir}}
	files := os.DirFS(l.config.Dir)
	for _, entry := range readDir(files, ".") {
		if entry.Type() == fs.ModeSymlink && len(find(files, entry.Name(), maxDepth)) > 0 {
			folders = append(folders, workspace.Folder{Name: "skill " + entry.Name(), Path: l.sharedPath(entry.Name())})
		}
	}
	return folders
}

// sharedPath is the host's path of a shared skill's folder. The file tools follow
// no link out of a granted folder, so a path through a link is given as its target.
func (l *Library) sharedPath(folder string) string {
	top, rest, _ := strings.Cut(folder, "/")
	dir := filepath.Join(l.config.Dir, top)
	if info, err := os.Lstat(dir); err == nil && info.Mode().Type() == fs.ModeSymlink {
		if target, err := filepath.EvalSymlinks(dir); err == nil {
			dir = target
		}
	}
	return filepath.Join(dir, rest)
}

// all lists the skills that a workspace, which may be nil, can see. Those that can load have distinct names.
// A shared skill replaces a built-in one. A workspace's replaces neither, since members write there.
func (l *Library) all(space *workspace.Workspace) []skill {
	skills := l.shared()
	taken := make(map[string]bool, len(skills))
	claimNames(skills, taken)
	for _, s := range l.builtin() {
		if !taken[s.name] {
			skills, taken[s.name] = append(skills, s), true
		}
	}
	mine := readOwn(space)
	claimNames(mine, taken)
	return append(skills, mine...)
}

// claimNames gives each name to one skill, preferring the one whose folder has that name. The others go by their folders' names.
func claimNames(skills []skill, taken map[string]bool) {
	for _, matchesFolder := range []bool{true, false} {
		for i := range skills {
			s := &skills[i]
			if s.problem != nil || (s.name == path.Base(s.folder)) != matchesFolder {
				continue
			}
			if other := slug(path.Base(s.folder)); taken[s.name] && other != "" {
				s.name = other
			}
			if taken[s.name] {
				s.problem = i18n.Errorf("another skill has its name; rename it")
			}
			taken[s.name] = true
		}
	}
}

// shared lists the shared folder's skills as they are now. Callers that wait together share a scan that began after they came.
func (l *Library) shared() []skill {
	l.cleanUpOnce()
	called := time.Now()
	l.mu.Lock()
	var changed time.Time
	if info, err := os.Stat(l.config.Dir); err == nil {
		changed = info.ModTime()
	}
	recent := len(l.listed) > manySkills && time.Since(l.scanned) < scanLife && changed.Equal(l.changed)
	if !l.scanned.After(called) && !recent {
		l.changed = changed
		l.scan()
	}
	listed := l.listed
	l.mu.Unlock()
	skills := make([]skill, len(listed), len(listed)+len(l.builtin()))
	for i, s := range listed {
		skills[i] = *s
	}
	return skills
}

// scan costs a stat for each skill, and reads only the files that have changed.
func (l *Library) scan() {
	files := os.DirFS(l.config.Dir)
	began := time.Now()
	listed := make([]*skill, 0, len(l.listed))
	parsed := make(map[string]*skill, len(l.parsed))
	for _, entry := range readDir(files, ".") {
		if entry.Type().IsRegular() || strings.HasPrefix(entry.Name(), ".") || ignored(entry.Name()) {
			continue
		}
		found := find(files, entry.Name(), maxDepth)
		if len(found) == 0 {
			listed = append(listed, new(emptySkill(shared, entry.Name())))
		}
		for _, file := range found {
			s, ok := l.parsed[file.path]
			if !ok || !s.current(file) {
				s = new(read(files, shared, file, path.Base(path.Dir(file.path))))
			}
			listed, parsed[s.file.path] = append(listed, s), s
		}
	}
	l.scanned, l.listed, l.parsed = began, listed, parsed
}

func readBuiltin() (skills []skill) {
	for _, file := range find(builtinFiles, "builtin", 1) {
		s := read(builtinFiles, builtin, file, "")
		// Everyone has these, so only their keywords bring them up, never a chance word of a description.
		s.terms = nil
		skills = append(skills, s)
	}
	return skills
}

func readOwn(space *workspace.Workspace) (skills []skill) {
	if space == nil {
		return nil
	}
	files := workspaceFS{space}
	for _, entry := range readDir(files, ownFolder) {
		if !entry.IsDir() {
			continue
		}
		folder := path.Join(ownFolder, entry.Name())
		s := emptySkill(own, folder)
		if len(skills) == maxOwn {
			s.problem = i18n.Errorf("a chat has at most %d skills of its own; remove one", maxOwn)
			return append(skills, s)
		}
		if found := find(files, folder, 0); len(found) > 0 {
			s = read(files, own, found[0], entry.Name())
		}
		skills = append(skills, s)
	}
	return skills
}

// workspaceFS reads a workspace, whose links lead nowhere outside it.
type workspaceFS struct{ space *workspace.Workspace }

func (w workspaceFS) Open(name string) (fs.File, error) {
	file, _, err := w.space.Open(name)
	if err != nil {
		return nil, err
	}
	return file, nil
}

// named finds a skill. One that can load goes before one that cannot.
func named(skills []skill, name string) (skill, error) {
	want := slug(name)
	i := slices.IndexFunc(skills, func(s skill) bool { return s.name == want && s.problem == nil })
	if i < 0 {
		i = slices.IndexFunc(skills, func(s skill) bool { return s.name == want || s.name == name || path.Base(s.folder) == name })
	}
	if i < 0 {
		return skill{}, i18n.Errorf("there is no skill %q; list or search the skills for its name", oneLine(name, maxName))
	}
	return skills[i], nil
}
