package packs

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"magpie/internal/feature"
	"magpie/internal/i18n"
	"magpie/internal/workspace"
)

// The hidden folders within the shared one. An install is unpacked in a scrap folder, and takes effect by
// one rename: from then on its skills are ready, and are moved into place even if a crash intervenes.
const (
	scrapPrefix = ".scrap-"
	readyPrefix = ".ready-"
)

// maxPerInstall keeps a request for approval short enough to be read.
const maxPerInstall = 30

// install runs twice: it copies the archive and asks for approval, and then installs from that copy.
func (l *Library) install(ctx context.Context, call *feature.Call, args toolArgs) (string, error) {
	from, err := sourceOf(args)
	if err != nil {
		return "", err
	}
	l.tidy()
	archive := l.pendingPath(call, args)
	if call.Approved {
		defer l.discard(archive)
		return l.place(archive, from, args.Name)
	}
	if err := l.keep(ctx, call, from, archive); err != nil {
		return "", fmt.Errorf("%s cannot be installed: %w", from, err)
	}
	scrap := filepath.Join(l.pendingDir(), scrapPrefix+rand.Text())
	defer l.discard(scrap)
	skills, err := unpackSkills(archive, scrap, from, args.Name)
	if err != nil {
		l.discard(archive)
		return "", fmt.Errorf("%s cannot be installed: %w", from, err)
	}
	return "", &feature.NeedsApproval{Action: l.proposal(call.Origin.Lang, from, skills)}
}

// unpackSkills unpacks an archive into dir and returns its skills, or the one with a name. All of them can load.
func unpackSkills(archive, dir string, from source, only string) (skills []skill, err error) {
	if err := unpack(archive, dir, from.isMarkdown()); err != nil {
		return nil, err
	}
	files := os.DirFS(dir)
	for _, file := range find(files, ".", maxDepth+1) {
		folder := path.Base(path.Dir(file.path))
		if folder == "." {
			folder = from.name()
		}
		skills = append(skills, read(files, shared, file, folder))
	}
	if len(skills) == 0 {
		return nil, errors.New("it holds no SKILL.md or README.md")
	}
	all := names(skills)
	if only != "" && len(skills) > 1 {
		s, err := named(skills, only)
		if err != nil {
			return nil, fmt.Errorf("it holds no skill %q, but %s", only, all)
		}
		skills = []skill{s}
	}
	if len(skills) > maxPerInstall {
		return nil, fmt.Errorf("it holds more than %d skills; give the name of one: %s", maxPerInstall, all)
	}
	for i, s := range skills {
		if s.problem != nil {
			return nil, fmt.Errorf("its skill %s cannot load: %w", s.name, s.problem)
		}
		if slices.ContainsFunc(skills[:i], func(other skill) bool { return other.name == s.name }) {
			return nil, fmt.Errorf("it holds two skills called %s; give a name to install only one", s.name)
		}
	}
	return skills, nil
}

func names(skills []skill) string {
	var all []string
	for _, s := range skills {
		all = append(all, s.name)
	}
	return oneLine(strings.Join(all, ", "), 4000)
}

// proposal is what an owner is asked to approve.
func (l *Library) proposal(lang i18n.Lang, from source, skills []skill) string {
	lines := []string{lang.F("Install for every chat, from %s:", from.String())}
	for _, s := range skills {
		files, size := s.contents()
		lines = append(lines, "", lang.F("%s (files: %d, size: %s)", s.name, len(files), workspace.Size(size)), s.description)
		_, err := os.Lstat(filepath.Join(l.config.Dir, s.name))
		if err == nil || slices.ContainsFunc(l.builtin(), func(b skill) bool { return b.name == s.name }) {
			lines = append(lines, lang.F("It replaces what is installed under that name."))
		}
	}
	return strings.Join(lines, "\n")
}

// place installs the skills of an approved archive, all or none.
func (l *Library) place(archive string, from source, only string) (string, error) {
	if _, err := os.Stat(archive); err != nil {
		return "", errors.New("the copy that was approved is no longer kept, so nothing was installed; ask again")
	}
	id := rand.Text()
	scrap := filepath.Join(l.config.Dir, scrapPrefix+id)
	defer l.discard(scrap)
	unpacked := filepath.Join(scrap, "unpacked")
	chosen := filepath.Join(scrap, "chosen")
	skills, err := unpackSkills(archive, unpacked, from, only)
	if err == nil {
		err = os.Mkdir(chosen, 0o700)
	}
	for _, s := range skills {
		if err == nil {
			err = os.Rename(filepath.Join(unpacked, s.folder), filepath.Join(chosen, s.name))
		}
	}
	if err == nil {
		syncTree(chosen)
		err = os.Rename(chosen, filepath.Join(l.config.Dir, readyPrefix+id))
	}
	if err != nil {
		return "", fmt.Errorf("nothing was installed: %w", err)
	}
	if err := l.finishInstalls(); err != nil {
		return "", fmt.Errorf("the install is unfinished, and goes on at the next start: %w", err)
	}
	l.config.Log.Info("skills installed", "names", names(skills))
	return "Installed for every chat: " + names(skills) + ".", nil
}

// syncTree makes files survive a power cut, on the systems that can sync what is open for reading.
func syncTree(dir string) {
	_ = filepath.WalkDir(dir, func(name string, _ fs.DirEntry, _ error) error {
		if file, err := os.Open(name); err == nil {
			_, _ = file.Sync(), file.Close()
		}
		return nil
	})
}

// finishInstalls moves the skills that are ready into place.
func (l *Library) finishInstalls() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, ready := range listAged(l.config.Dir, readyPrefix, 0) {
		for _, entry := range readDir(os.DirFS(ready), ".") {
			if err := l.removeShared(entry.Name()); err != nil && !errors.Is(err, fs.ErrNotExist) {
				return err
			}
			if err := os.Rename(filepath.Join(ready, entry.Name()), filepath.Join(l.config.Dir, entry.Name())); err != nil {
				return err
			}
		}
		if err := os.Remove(ready); err != nil {
			return err
		}
	}
	return nil
}

// removeShared takes a folder away in one step. Of a link, only the link goes. The caller holds l.mu.
func (l *Library) removeShared(folder string) error {
	// The root keeps a removal from reaching through the operator's links.
	root, err := os.OpenRoot(l.config.Dir)
	if err != nil {
		return err
	}
	defer root.Close()
	scrap := scrapPrefix + rand.Text()
	defer l.discard(filepath.Join(l.config.Dir, scrap))
	if err := root.Rename(folder, scrap); err != nil {
		return err
	}
	// A collection goes with its last skill, if nothing else is in it.
	for dir := path.Dir(folder); dir != "." && len(readDir(root.FS(), dir)) == 0; dir = path.Dir(dir) {
		_ = root.Remove(dir)
	}
	return nil
}

// tidy finishes the installs that a crash cut short, and deletes old scraps and archives.
func (l *Library) tidy() {
	if err := l.finishInstalls(); err != nil {
		l.config.Log.Warn("an install of skills cannot be finished", "error", err)
	}
	for _, name := range slices.Concat(listAged(l.config.Dir, scrapPrefix, pendingLife), listAged(l.pendingDir(), "", pendingLife)) {
		l.discard(name)
	}
}

func (l *Library) discard(name string) {
	if err := os.RemoveAll(name); err != nil {
		l.config.Log.Warn("a skill's leftovers cannot be deleted", "error", err)
	}
}
