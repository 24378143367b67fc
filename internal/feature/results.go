package feature

import (
	"crypto/rand"
	"fmt"
	"io"
	"slices"
	"strings"

	"magpie/internal/charset"
	"magpie/internal/workspace"
)

// Page returns at most size bytes of a text from offset, followed by ReadOn. It ends at a line break if that keeps more than half.
// Hide secrets first, as one that is cut in two is not recognised.
func Page(text string, offset int64, size int, how string) (string, error) {
	if err := CheckOffset(offset, int64(len(text))); err != nil {
		return "", err
	}
	start := charset.Start(text, int(offset))
	shown := charset.Head(text[start:], size)
	if line := strings.LastIndexByte(shown, '\n'); start+len(shown) < len(text) && line > size/2 {
		shown = shown[:line+1]
	}
	return shown + ReadOn(int64(start+len(shown)), int64(len(text)), how), nil
}

// CheckOffset returns an error if offset is outside a text of that size.
func CheckOffset(offset, size int64) error {
	if offset < 0 || offset >= size {
		return fmt.Errorf("the offset must be below %d, and not negative", size)
	}
	return nil
}

// ReadOn returns the line that tells the model how to get the next page, or "" after the last. how is a phrase such as "read on".
func ReadOn(end, size int64, how string) string {
	if end >= size {
		return ""
	}
	return fmt.Sprintf("\n[%d bytes in all; %s with offset %d]", size, how, end)
}

// pageLine is how many bytes a result may exceed its limit by, which leaves room for the line from ReadOn.
const pageLine = 1024

// Shorten returns a result as it is if it fits in room. Otherwise it saves it in the workspace, and returns an excerpt and the path.
func (c *Call) Shorten(result string, room int) (shown, path string) {
	if len(result) > room+pageLine {
		result = c.Secrets.Hide(result) // before it is cut; that may leave it short enough
	}
	if len(result) <= room+pageLine {
		return result, ""
	}
	path = workspace.Outputs + "/" + ShortID(8) + ".txt"
	where := "the whole is in " + path
	if err := c.Workspace.Write(path, strings.NewReader(result)); err != nil {
		where = fmt.Sprintf("it could not be stored: %v", err)
	}
	return digest(result, room, where), path
}

// ReadWhole reads back what Shorten has stored.
func (c *Call) ReadWhole(path string) (string, error) {
	file, _, err := c.Workspace.Open(path)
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

// ShortID returns a random id of lower-case letters and digits.
func ShortID(length int) string { return strings.ToLower(rand.Text()[:length]) }
