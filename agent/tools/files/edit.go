package files

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"magpie/internal/charset"
	"magpie/internal/feature"
	"magpie/internal/workspace"
)

// maxEdited bounds a file before and after an edit, which holds it in memory.
const maxEdited = 16 << 20

type editArgs struct {
	Path string `json:"path"`
	Old  string `json:"old" meant:"*"`
	New  string `json:"new" meant:"*"`
	All  bool   `json:"all,omitempty"`
}

func edit(_ context.Context, call *feature.Call, args editArgs) (string, error) {
	// The model reads every file with "\n", so that is what it matches.
	old := unixLines(args.Old)
	replacement := unixLines(args.New)
	switch old {
	case "":
		return "", errors.New("old is empty; give the text to replace, or use write_file")
	case replacement:
		return "", errors.New("old and new are the same; to create a file, use write_file")
	}
	file, err := openSource(call.Workspace, args.Path)
	if err != nil {
		return "", err
	}
	text := unixLines(file.text)
	count := strings.Count(text, old)
	first := strings.Index(text, old)
	switch {
	case count == 0:
		return "", fmt.Errorf("old is not in %s. %s", args.Path, explainMiss(call.Secrets.Hide(text), old))
	case !args.All && strings.LastIndex(text, old) != first:
		return "", fmt.Errorf("old is in %s more than once, at lines %s; add the text around it, or set all", args.Path, linesOf(text, old))
	case int64(len(text))+int64(count)*int64(len(replacement)-len(old)) > maxEdited:
		return "", fmt.Errorf("%s would grow past %s; use a command", args.Path, workspace.FormatSize(maxEdited))
	case !file.accepts(replacement):
		return "", fmt.Errorf("%s is in an unknown encoding, so new must be ASCII; convert the file with iconv first", args.Path)
	}
	file.text = replaceAll(file.text, old, replacement)
	content, err := file.encode()
	if err == nil {
		err = call.Workspace.Write(args.Path, strings.NewReader(content))
	}
	if err != nil {
		return "", err
	}
	if count > 1 {
		return fmt.Sprintf("Replaced %d places in %s.", count, args.Path), nil
	}
	return fmt.Sprintf("Edited %s at line %d.", args.Path, lineAt(text, first)), nil
}

func openSource(space *workspace.Workspace, path string) (source, error) {
	data, err := space.ReadFile(path, maxEdited)
	if errors.Is(err, workspace.ErrTooLarge) {
		return source{}, fmt.Errorf("%s has over %s; change it with a command", path, workspace.FormatSize(maxEdited))
	} else if err != nil {
		return source{}, err
	}
	decoded, err := decodeSource(data)
	if err != nil {
		err = fmt.Errorf("%s cannot be edited: %w", path, err)
	}
	return decoded, err
}

// replaceAll replaces old, in which "\n" stands for either line ending. The lines
// around it keep their endings, and new lines get the one that most lines have.
func replaceAll(text, old, replacement string) string {
	if 2*strings.Count(text, "\r\n") > strings.Count(text, "\n") {
		replacement = strings.ReplaceAll(replacement, "\n", "\r\n")
	}
	var out strings.Builder
	for between := range strings.SplitSeq(unixLines(text), old) {
		kept := spanOf(text, between)
		out.WriteString(text[:kept])
		text = text[kept:]
		if text != "" {
			out.WriteString(replacement)
			text = text[spanOf(text, old):]
		}
	}
	return out.String()
}

// spanOf returns how many bytes of text match unix, which is a prefix of text with each "\r\n" written as "\n".
func spanOf(text, unix string) (n int) {
	for range len(unix) {
		if strings.HasPrefix(text[n:], "\r\n") {
			n++
		}
		n++
	}
	return n
}

func lineAt(text string, index int) int { return 1 + strings.Count(text[:index], "\n") }

// linesOf lists the line numbers of the first few occurrences of old.
func linesOf(text, old string) string {
	var lines []string
	for from := 0; ; from++ {
		next := strings.Index(text[from:], old)
		switch {
		case next < 0:
			return strings.Join(lines, ", ")
		case len(lines) == 10:
			return strings.Join(lines, ", ") + " and more"
		}
		from += next
		lines = append(lines, fmt.Sprint(lineAt(text, from)))
	}
}

const (
	maxQuoted   = 20  // lines
	maxLineText = 300 // bytes that are shown of a line
)

// explainMiss helps when old is not found, by showing the most similar lines of the text.
func explainMiss(text, old string) string {
	if strings.Contains(text, old) {
		return "It holds a hidden secret; replace the text on one side of that."
	}
	lines := strings.Split(text, "\n")
	wanted := strings.Split(strings.Trim(old, "\n"), "\n")
	if first, last, ok := findIgnoringSpace(lines, stripSpace(old)); ok {
		return fmt.Sprintf("These lines differ from it only in whitespace%s:\n%s", whitespaceHint(strings.Join(lines[first:last+1], "\n"), old), quote(lines, first, last+1))
	}
	if first, ok := closest(lines, wanted[:min(len(wanted), maxQuoted)]); ok {
		return "The closest lines are:\n" + quote(lines, first, min(first+len(wanted), len(lines)))
	}
	return "Nothing in it is similar; read it again."
}

// stripSpace takes all whitespace out of a text.
func stripSpace(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsSpace(r) {
			return -1
		}
		return r
	}, text)
}

// findIgnoringSpace returns the first and the last of the lines that hold wanted once their whitespace is removed.
func findIgnoringSpace(lines []string, wanted string) (first, last int, ok bool) {
	start := strings.Index(stripSpace(strings.Join(lines, "")), wanted)
	if start < 0 || wanted == "" {
		return 0, 0, false
	}
	for passed := 0; ; last++ {
		if passed <= start {
			first = last
		}
		passed += len(stripSpace(lines[last]))
		if passed >= start+len(wanted) {
			return first, last, true
		}
	}
}

func whitespaceHint(found, old string) string {
	trailing := func(text string) bool { return strings.Contains(text, " \n") || strings.Contains(text, "\t\n") }
	odd := func(r rune) bool { return unicode.IsSpace(r) && r > unicode.MaxASCII }
	switch {
	case strings.Contains(found, "\t") && !strings.Contains(old, "\t"):
		return " (the file has tabs)"
	case strings.Contains(old, "\t") && !strings.Contains(found, "\t"):
		return " (the file has no tabs there)"
	case strings.ContainsFunc(found, odd) && !strings.ContainsFunc(old, odd):
		return " (the file has non-breaking or full-width spaces)"
	case trailing(found) && !trailing(old):
		return " (the file has spaces at the end of a line)"
	}
	return " (indentation, spacing or line breaks)"
}

// closest returns where lines are most like wanted, by the pairs of neighbouring characters that they share.
func closest(lines, wanted []string) (first int, ok bool) {
	// has maps a pair to a bit set of the wanted lines that contain it, so one pass compares a line with them all.
	has := map[[2]rune]uint32{}
	sizes := make([]int, len(wanted))
	total := 0
	for i, line := range wanted {
		sizes[i] = eachPair(line, func(pair [2]rune) { has[pair] |= 1 << i })
		total += sizes[i]
	}
	scores := make([]float32, len(lines))
	shared := make([]int, len(wanted))
	for n, line := range lines {
		clear(shared)
		size := eachPair(line, func(pair [2]rune) {
			for i, bits := 0, has[pair]; bits != 0; i, bits = i+1, bits>>1 {
				shared[i] += int(bits & 1)
			}
		})
		for i, count := range shared {
			count = min(count, sizes[i])
			if count > 0 {
				// The share of the wanted line counts most, since old may be a part of a line.
				scores[max(n-i, 0)] += float32(count) * (0.7 + 0.3*float32(count)/float32(size))
			}
		}
	}
	best := slices.Max(scores)
	return slices.Index(scores, best), best > 0.4*float32(total)
}

// eachPair visits the pairs of neighbouring characters in a line, ignoring case and whitespace, and counts them.
func eachPair(line string, visit func([2]rune)) (count int) {
	var previous rune
	for _, r := range line {
		if unicode.IsSpace(r) {
			continue
		}
		r = unicode.ToLower(r)
		if previous != 0 {
			visit([2]rune{previous, r})
			count++
		}
		previous = r
	}
	return count
}

// quote shows lines[from:to] with their numbers.
func quote(lines []string, from, to int) string {
	var shown []string
	for n := from; n < min(to, from+maxQuoted); n++ {
		shown = append(shown, fmt.Sprintf("%d|%s", n+1, excerpt(lines[n], 0)))
	}
	return strings.Join(shown, "\n")
}

// excerpt is a line, or the part of a long one that has index in it.
func excerpt(line string, index int) string {
	if len(line) > maxLineText && index > maxLineText/3 {
		line = "…" + line[charset.Start(line, index-maxLineText/3):]
	}
	if len(line) > maxLineText {
		return charset.Head(line, maxLineText) + "…"
	}
	return line
}
