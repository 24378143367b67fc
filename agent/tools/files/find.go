package files

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"regexp"
	"strings"
	"time"

	"github.com/bmatcuk/doublestar/v4"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"magpie/internal/charset"
	"magpie/internal/feature"
	"magpie/internal/workspace"
)

// The bounds of a search. One match of a pattern cannot be interrupted, so patterns and lines are bounded too.
const (
	maxSearchTime  = 20 * time.Second
	maxSearchBytes = 512 << 20
	maxLine        = 1 << 20
	maxPattern     = 500
	maxBraces      = 4
)

type findArgs struct {
	Path    string `json:"path,omitempty" description:"A folder or a file; the workspace by default."`
	Glob    string `json:"glob,omitempty" description:"Such as *.csv, at any depth, or src/**/*.go."`
	Content string `json:"content,omitempty" meant:"*" description:"A regular expression (RE2) for a line; (?i) ignores case."`
}

// search is one call of find_files.
type search struct {
	call    *feature.Call
	top     string
	glob    string
	content *regexp.Regexp // nil lists files

	found   []string
	room    int      // bytes left in the result
	unread  int64    // bytes that may still be searched
	skipped []string // files and folders that could not be searched, or not to their end
	hidden  bool     // a hidden folder was passed over
	stop    context.CancelCauseFunc
}

func find(ctx context.Context, call *feature.Call, args findArgs) (string, error) {
	s, err := newSearch(call, args)
	if err != nil {
		return "", err
	}
	timed, cancel := context.WithTimeoutCause(ctx, maxSearchTime, fmt.Errorf("it took %v", maxSearchTime))
	defer cancel()
	bounded, stop := context.WithCancelCause(timed)
	defer stop(nil)
	s.stop = stop
	if err := s.visit(bounded, "."); err != nil {
		return "", err
	}
	return s.report(context.Cause(bounded)), ctx.Err()
}

func newSearch(call *feature.Call, args findArgs) (s *search, err error) {
	// The notes at the end of a report need room too.
	s = &search{call: call, top: path.Clean(args.Path), glob: strings.TrimPrefix(args.Glob, "./"), room: call.MaxResult * 3 / 4, unread: maxSearchBytes}
	switch {
	case len(s.glob) > maxPattern || len(args.Content) > maxPattern || strings.Count(s.glob, "{") > maxBraces:
		return nil, fmt.Errorf("a pattern may have %d bytes, and a glob %d pairs of braces", maxPattern, maxBraces)
	case !doublestar.ValidatePattern(s.glob):
		return nil, errors.New("glob is not valid; close each [ and {, or put \\ before it")
	case strings.HasPrefix(s.glob, "/") || strings.HasPrefix(s.glob, "~/"):
		return nil, errors.New("glob starts at path; give the folder as path, and the rest as glob")
	case s.glob == "":
		s.glob = "**"
	case !strings.Contains(args.Glob, "/"):
		s.glob = "**/" + s.glob
	}
	if args.Content != "" {
		if s.content, err = regexp.Compile(args.Content); err != nil {
			return nil, fmt.Errorf("content is not valid (%w); put \\ before a character that is meant literally", err)
		}
	}
	return s, nil
}

// visit searches a file or a folder, which is named from the top of the search.
func (s *search) visit(ctx context.Context, below string) error {
	name := path.Join(s.top, below)
	file, info, err := s.call.Workspace.Open(name)
	if err != nil {
		return err
	}
	if !info.IsDir() {
		defer file.Close()
		return s.searchFile(ctx, file, name, info)
	}
	all, err := entries(file)
	file.Close() // before going deeper, so that depth costs no descriptors
	for _, entry := range all {
		if next := path.Join(below, entry.Name()); ctx.Err() == nil && s.wants(next, entry) && s.visit(ctx, next) != nil {
			s.skipped = append(s.skipped, path.Join(s.top, next))
		}
	}
	return err
}

// wants reports whether to visit an entry. It follows no links, and enters a hidden folder only if the glob names it.
func (s *search) wants(below string, entry fs.DirEntry) bool {
	if !entry.IsDir() {
		return entry.Type().IsRegular() && doublestar.MatchUnvalidated(s.glob, below)
	}
	if strings.HasPrefix(entry.Name(), ".") && !strings.Contains("/"+s.glob, "/"+entry.Name()+"/") {
		s.hidden = true
		return false
	}
	return true
}

func (s *search) searchFile(ctx context.Context, file *os.File, name string, info fs.FileInfo) error {
	if s.content == nil {
		s.add(s.call.Secrets.Hide(name) + " · " + workspace.FormatSize(info.Size()))
		return nil
	}
	blocks := bufio.NewScanner(transform.NewReader(file, unicode.BOMOverride(transform.Nop)))
	blocks.Buffer(make([]byte, 64<<10), maxLine)
	blocks.Split(wholeLines)
	for number := 0; ctx.Err() == nil && blocks.Scan(); {
		text, ok := charset.Decode(blocks.Bytes())
		if !ok {
			return fmt.Errorf("%s is not plain text; use read_file", name)
		}
		for line := range strings.Lines(s.call.Secrets.Hide(text)) {
			if ctx.Err() != nil {
				return nil
			}
			number++
			line = strings.TrimSuffix(line, "\n")
			if at := s.content.FindStringIndex(line); at != nil {
				s.add(fmt.Sprintf("%s:%d: %s", name, number, excerpt(line, at[0])))
			}
		}
		s.unread -= int64(len(blocks.Bytes()))
		if s.unread < 0 {
			s.stop(fmt.Errorf("it read %s", workspace.FormatSize(maxSearchBytes)))
		}
	}
	if errors.Is(blocks.Err(), bufio.ErrTooLong) {
		return fmt.Errorf("%s has a line of over %s; search it with a command", name, workspace.FormatSize(maxLine))
	}
	return blocks.Err()
}

// wholeLines splits a text into blocks of many lines, since one line is too little to tell an encoding by.
func wholeLines(data []byte, atEOF bool) (int, []byte, error) {
	if atEOF && len(data) > 0 {
		return len(data), data, nil
	}
	if len(data) < 32<<10 || bytes.IndexByte(data, '\n') < 0 { // which is far quicker than LastIndexByte over a long line
		return 0, nil, nil
	}
	end := bytes.LastIndexByte(data, '\n') + 1
	return end, data[:end], nil
}

func (s *search) add(line string) {
	s.room -= len(line) + 1
	if len(s.found) == maxListed || s.room < 0 && len(s.found) > 0 {
		s.stop(errors.New("there are more results"))
		return
	}
	s.found = append(s.found, line)
}

// report lists the results. It also says what was not searched, so that "nothing found" does not mislead.
func (s *search) report(stopped error) string {
	lines := s.found
	if len(lines) == 0 {
		lines = append(lines, "Nothing found.")
		if s.hidden {
			lines = append(lines, "[Hidden folders are searched only if path or glob names them.]")
		}
	}
	if len(s.skipped) > 0 {
		lines = append(lines, fmt.Sprintf("[%d not searched, as unreadable or not plain text, such as %s]", len(s.skipped), s.skipped[0]))
	}
	if stopped != nil {
		lines = append(lines, fmt.Sprintf("[The search stopped early: %v. Narrow it.]", stopped))
	}
	return strings.Join(lines, "\n")
}
