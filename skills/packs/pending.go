package packs

import (
	"context"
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
	"magpie/internal/safefs"
	"magpie/internal/web"
	"magpie/internal/workspace"
	"magpie/store"
)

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

// keep copies an archive to where its sender cannot change it. It never replaces a copy, which an owner may be judging.
func (l *Library) keep(ctx context.Context, call *feature.Call, from source, to string) error {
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
	tooLarge := fmt.Errorf("it is over %s; pack only the skill's folder", workspace.Size(MaxArchive))
	err := safefs.CreateFile(to, safefs.Limit(content, MaxArchive, tooLarge))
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
	theirs := listAged(l.pendingDir(), prefix, 0)
	for _, name := range theirs[:max(0, len(theirs)-maxPending+1)] {
		l.discard(name)
	}
}

// listAged returns the paths of what in dir has a prefix and, unless that is 0, at least an age. The oldest comes first.
func listAged(dir, prefix string, age time.Duration) (paths []string) {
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
