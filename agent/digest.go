package agent

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"magpie/internal/charset"
	"magpie/internal/workspace"
)

// pageLine is the room beyond its share that a result has, for a tool that pages to say how to go on.
const pageLine = 1024

// shorten stores a result that is too long in the workspace, and returns its digest and its path.
func (t *turn) shorten(result string, room int) (shown, path string) {
	if len(result) > room+pageLine {
		result = t.Secrets.Hide(result) // before it is cut; that may leave it short enough
	}
	if len(result) <= room+pageLine {
		return result, ""
	}
	path = workspace.Outputs + "/" + shortID(8) + ".txt"
	where := "the whole is in " + path
	if err := t.files.Write(path, strings.NewReader(result)); err != nil {
		where = fmt.Sprintf("it could not be stored: %v", err)
	}
	return digest(result, room, where), path
}

// readWhole reads back what shorten has stored.
func (t *turn) readWhole(path string) (string, error) {
	if err := t.openWorkspace(); err != nil {
		return "", err
	}
	file, _, err := t.files.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	const most = 32 << 20 // more than any tool returns
	data, err := io.ReadAll(io.LimitReader(file, most))
	return string(data), err
}

// digest keeps a text's head, its tail, and the lines between them that speak of errors, within about room bytes.
func digest(text string, room int, where string) string {
	head := charset.Head(text, room/4)
	if i := strings.LastIndexByte(head, '\n'); i > len(head)/2 {
		head = head[:i+1]
	}
	tail := charset.Tail(text, room/2)
	if i := strings.IndexByte(tail, '\n'); i >= 0 && i < len(tail)/2 {
		tail = tail[i+1:]
	}
	middle := text[len(head) : len(text)-len(tail)]

	var errorLines strings.Builder
	number, more := strings.Count(head, "\n"), 0
	for line := range strings.Lines(middle) {
		number++
		if !speaksOfError(line) {
			continue
		}
		if errorLines.Len() < room/4 {
			fmt.Fprintf(&errorLines, "line %d: %s\n", number, charset.Head(strings.TrimSpace(line), 300))
		} else {
			more++
		}
	}
	if more > 0 {
		fmt.Fprintf(&errorLines, "and %d more such lines\n", more)
	}
	if errorLines.Len() == 0 {
		return fmt.Sprintf("%s\n[%d bytes are left out; %s]\n%s", head, len(middle), where, tail)
	}
	return fmt.Sprintf("%s\n[%d bytes are left out; %s. Among them:]\n%s[The end:]\n%s", head, len(middle), where, errorLines.String(), tail)
}

func speaksOfError(line string) bool {
	line = strings.ToLower(line)
	words := [...]string{"error", "fail", "fatal", "panic", "exception", "traceback", "denied", "错误", "失败", "エラー"}
	return slices.ContainsFunc(words[:], func(word string) bool { return strings.Contains(line, word) })
}
