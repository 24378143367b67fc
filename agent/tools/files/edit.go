package files

import (
	"context"
	"errors"
	"fmt"
	"strings"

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
		return "", fmt.Errorf("%s would grow past %s; use a command", args.Path, workspace.Size(maxEdited))
	case !file.takes(replacement):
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
		return source{}, fmt.Errorf("%s has over %s; change it with a command", path, workspace.Size(maxEdited))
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

// spanOf is the length that unix, the start of text with "\n" for "\r\n", has in text.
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

// linesOf names the lines of old's first few places.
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
