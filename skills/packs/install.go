package packs

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"magpie/internal/feature"
	"magpie/internal/i18n"
	"magpie/internal/safefs"
	"magpie/internal/web"
	"magpie/internal/workspace"
	"magpie/store"
)

// The hidden folders within the shared one. An install is unpacked in a temporary folder, and takes effect by
// one rename: from then on its skills are ready, and are moved into place even if a crash intervenes.
const (
	tempPrefix  = ".scrap-"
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
	l.cleanUp()
	archive := l.pendingPath(call, args)
	if call.Approved {
		defer l.discard(archive)
		return l.installArchive(archive, from, args.Name)
	}
	if err := l.saveArchive(ctx, call, from, archive); err != nil {
		return "", fmt.Errorf("%s cannot be installed: %w", from, err)
	}
	temp := filepath.Join(l.pendingDir(), tempPrefix+rand.Text())
	defer l.discard(temp)
	skills, err := unpackSkills(archive, temp, from, args.Name)
	if err != nil {
		l.discard(archive)
		return "", fmt.Errorf("%s cannot be installed: %w", from, err)
	}
	return "", &feature.NeedsApproval{Action: l.approvalText(call.Origin.Lang, from, skills)}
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

// approvalText is what an owner is asked to approve.
func (l *Library) approvalText(lang i18n.Lang, from source, skills []skill) string {
	lines := []string{lang.F("Install for every chat, from %s:", from.String())}
	for _, s := range skills {
		files, size := s.contents()
		lines = append(lines, "", lang.F("%s (files: %d, size: %s)", s.name, len(files), workspace.FormatSize(size)), s.description)
		_, err := os.Lstat(filepath.Join(l.config.Dir, s.name))
		if err == nil || slices.ContainsFunc(l.builtin(), func(b skill) bool { return b.name == s.name }) {
			lines = append(lines, lang.F("It replaces what is installed under that name."))
		}
	}
	return strings.Join(lines, "\n")
}

// installArchive installs the skills of an approved archive, all or none.
func (l *Library) installArchive(archive string, from source, only string) (string, error) {
	if _, err := os.Stat(archive); err != nil {
		return "", errors.New("the copy that was approved is no longer kept, so nothing was installed; ask again")
	}
	id := rand.Text()
	temp := filepath.Join(l.config.Dir, tempPrefix+id)
	defer l.discard(temp)
	unpacked := filepath.Join(temp, "unpacked")
	chosen := filepath.Join(temp, "chosen")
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
	for _, ready := range listOlder(l.config.Dir, readyPrefix, 0) {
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
	temp := tempPrefix + rand.Text()
	defer l.discard(filepath.Join(l.config.Dir, temp))
	if err := root.Rename(folder, temp); err != nil {
		return err
	}
	// A collection goes with its last skill, if nothing else is in it.
	for dir := path.Dir(folder); dir != "." && len(readDir(root.FS(), dir)) == 0; dir = path.Dir(dir) {
		_ = root.Remove(dir)
	}
	return nil
}

// cleanUp finishes the installs that a crash cut short, and deletes old temporary folders and archives.
func (l *Library) cleanUp() {
	if err := l.finishInstalls(); err != nil {
		l.config.Log.Warn("an install of skills cannot be finished", "error", err)
	}
	for _, name := range slices.Concat(listOlder(l.config.Dir, tempPrefix, pendingLife), listOlder(l.pendingDir(), "", pendingLife)) {
		l.discard(name)
	}
}

func (l *Library) discard(name string) {
	if err := os.RemoveAll(name); err != nil {
		l.config.Log.Warn("a skill's leftovers cannot be deleted", "error", err)
	}
}

const (
	downloadTimeout = 2 * time.Minute
	// pendingLife outlasts a request for approval, and the approval too.
	pendingLife = time.Hour
	// maxPending is how many archives are kept for one person, since a denial leaves its archive behind.
	maxPending = 4
)

// source is where an archive comes from: a URL, or else a file of the caller's.
type source struct {
	url  *url.URL
	path string
}

func sourceOf(args toolArgs) (source, error) {
	if (args.Path == "") == (args.URL == "") {
		return source{}, errors.New("install needs either path or url")
	}
	if args.URL == "" && !strings.Contains(args.Path, "://") {
		return source{path: args.Path}, nil
	}
	link, err := url.Parse(strings.TrimSpace(args.URL + args.Path))
	if err != nil || !web.IsHTTP(link) {
		return source{}, errors.New("url must be a whole http or https address")
	}
	return source{url: link, path: link.Path}, nil
}

func (s source) String() string {
	if s.url != nil {
		return oneLine(s.url.Redacted(), 500)
	}
	return oneLine(s.path, 500)
}

func (s source) isMarkdown() bool { return strings.EqualFold(path.Ext(s.path), ".md") }

// name is what to call a skill that has neither a name nor a folder.
func (s source) name() string {
	name := path.Base(s.path)
	if strings.EqualFold(name, skillFile) || strings.EqualFold(name, readmeFile) {
		return path.Base(path.Dir(s.path))
	}
	return strings.TrimSuffix(strings.TrimSuffix(name, path.Ext(name)), ".tar")
}

// pendingDir is outside the shared folder, which everyone can read.
func (l *Library) pendingDir() string { return l.config.Dir + ".pending" }

// pendingPath is where a call's copy of its archive lies. It is the same when the call runs again, even
// after a restart, and no other call has it: the time of the model's reply tells a repeat from the original.
func (l *Library) pendingPath(call *feature.Call, args toolArgs) string {
	var asked time.Time
	for _, entry := range call.History {
		if entry.Role == store.Assistant {
			asked = entry.At
		}
	}
	key := fmt.Appendf(nil, "%q %q %q %q %d", call.Origin.Address.Key(), args.Path, args.URL, args.Name, asked.UnixMicro())
	return filepath.Join(l.pendingDir(), fmt.Sprintf("%s%x", personPrefix(call), sha256.Sum256(key)))
}

func personPrefix(call *feature.Call) string {
	return fmt.Sprintf("%.8x-", sha256.Sum256([]byte(call.Origin.Account)))
}

// saveArchive copies an archive to where its sender cannot change it. It never replaces a copy, since an owner may be reviewing it.
func (l *Library) saveArchive(ctx context.Context, call *feature.Call, from source, to string) error {
	ctx, cancel := context.WithTimeout(ctx, downloadTimeout)
	defer cancel()
	content, err := l.open(ctx, call.Workspace, from)
	if err != nil {
		return err
	}
	defer content.Close()
	l.makeRoom(personPrefix(call))
	return writePending(to, content)
}

// writePending writes a new file in the pending folder, whole or not at all.
func writePending(to string, content io.Reader) error {
	tooLarge := fmt.Errorf("it is over %s; pack only the skill's folder", workspace.FormatSize(maxArchive))
	err := safefs.CreateFile(to, safefs.Limit(content, maxArchive, tooLarge))
	if errors.Is(err, fs.ErrExist) {
		return errors.New("this very install has been asked for already")
	}
	return err
}

func (l *Library) open(ctx context.Context, space *workspace.Workspace, from source) (io.ReadCloser, error) {
	if from.url == nil {
		file, info, err := space.Open(from.path)
		if err == nil && info.IsDir() {
			return nil, errors.Join(errors.New("it is a folder; pack it with tar or zip first"), file.Close())
		}
		return file, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, from.url.String(), nil)
	if err != nil {
		return nil, err
	}
	response, err := web.Send(&http.Client{Transport: web.NewTransport(l.config.Dial)}, request)
	if err != nil {
		return nil, err
	}
	if response.StatusCode != http.StatusOK {
		return nil, errors.Join(errors.New("the server answered "+web.Status(response)), response.Body.Close())
	}
	return response.Body, nil
}

// makeRoom drops a person's oldest archives, so that one more may come.
func (l *Library) makeRoom(prefix string) {
	theirs := listOlder(l.pendingDir(), prefix, 0)
	for _, name := range theirs[:max(0, len(theirs)-maxPending+1)] {
		l.discard(name)
	}
}

// listOlder returns the paths of what in dir has a prefix and, unless that is 0, at least an age. The oldest comes first.
func listOlder(dir, prefix string, age time.Duration) (paths []string) {
	var infos []fs.FileInfo
	for _, entry := range readDir(os.DirFS(dir), ".") {
		if !strings.HasPrefix(entry.Name(), prefix) {
			continue
		}
		if info, err := entry.Info(); err == nil && (age == 0 || time.Since(info.ModTime()) >= age) {
			infos = append(infos, info)
		}
	}
	slices.SortFunc(infos, func(a, b fs.FileInfo) int { return a.ModTime().Compare(b.ModTime()) })
	for _, info := range infos {
		paths = append(paths, filepath.Join(dir, info.Name()))
	}
	return paths
}
