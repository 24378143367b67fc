package packs

import (
	"crypto/rand"
	"io"
	"path/filepath"

	"magpie/internal/workspace"
)

// Info describes a skill. Only Describe gives Body and Files.
type Info struct {
	Name        string   `json:"name"`
	Kind        string   `json:"kind"`
	Description string   `json:"description"`
	Problem     string   `json:"problem,omitempty"`
	Body        string   `json:"body,omitempty"`
	Files       []string `json:"files,omitempty"`
}

func (s skill) info() Info {
	info := Info{Name: s.name, Kind: [...]string{builtin: "builtin", shared: "shared", own: "own"}[s.kind], Description: s.description}
	if s.problem != nil {
		info.Problem = s.problem.Error()
	}
	return info
}

// List describes the skills that a workspace can see or, if there is a query, those that match it.
func (l *Library) List(space *workspace.Workspace, query string) (infos []Info) {
	skills := inOrder(l.all(space))
	if query != "" {
		skills = searchSkills(skills, query)
	}
	for _, s := range skills {
		infos = append(infos, s.info())
	}
	return infos
}

// Describe returns a skill with its instructions and the names of its files.
func (l *Library) Describe(space *workspace.Workspace, name string) (Info, error) {
	s, err := named(l.all(space), name)
	if err != nil || s.problem != nil {
		return s.info(), err
	}
	info := s.info()
	doc, err := s.document()
	info.Body = doc.body
	info.Files, _ = s.contents()
	return info, err
}

// Remove deletes one of a workspace's own skills or, for an owner, a shared one.
func (l *Library) Remove(space *workspace.Workspace, owner bool, name string) error {
	_, err := l.remove(space, owner, name)
	return err
}

// Install installs the skills of a file for every chat, without asking anyone, and says which they were.
func (l *Library) Install(filename string, content io.Reader) (string, error) {
	l.tidy()
	archive := filepath.Join(l.pendingDir(), scrapPrefix+rand.Text())
	if err := writePending(archive, content); err != nil {
		return "", err
	}
	defer l.discard(archive)
	return l.place(archive, source{path: filename}, "")
}
