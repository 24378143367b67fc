package components

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"magpie/internal/charset"
	"magpie/store"
)

const (
	maxLine = 4000
	// maxRawLine is how much of a line is searched for secrets before it is cut to maxLine.
	maxRawLine = 64 << 10
	maxLog     = 128 << 10
)

// lineWriter hands a program's output on as lines that are valid text, bounded, not blank and free of secrets.
// The program's output is not read while take runs.
type lineWriter struct {
	hide    func(string) string
	take    func(lines []string)
	partial []byte
}

func (w *lineWriter) Write(p []byte) (int, error) {
	var lines []string
	for piece := range bytes.Lines(p) {
		w.partial = append(w.partial, piece[:min(len(piece), maxRawLine-len(w.partial))]...)
		if piece[len(piece)-1] != '\n' {
			break
		}
		line := strings.ToValidUTF8(w.hide(string(w.partial)), "\uFFFD")
		line = strings.TrimRight(line, " \t\r\n")
		if len(line) > maxLine {
			line = charset.Head(line, maxLine) + "…"
		}
		w.partial = w.partial[:0]
		if line != "" {
			lines = append(lines, line)
		}
	}
	if lines != nil {
		w.take(lines)
	}
	return len(p), nil
}

// flush ends a last line that has no line break.
func (w *lineWriter) flush() { _, _ = w.Write([]byte{'\n'}) }

// logFile is what a component's programs have logged while they worked for one chat.
type logFile struct {
	*Registry
	path string
}

func (r *Registry) logOf(c component, origin store.Origin) logFile {
	return logFile{r, r.home(c, "logs", chatName(origin)+".log")}
}

func (l logFile) add(lines ...string) {
	var text strings.Builder
	now := time.Now().Format(time.RFC3339)
	for _, line := range lines {
		fmt.Fprintln(&text, now, line)
	}
	if err := l.append(charset.Tail(text.String(), maxLog/2)); err != nil {
		l.Log.Warn("a component's log cannot be written", "error", err)
	}
}

// append keeps the file within maxLog, by dropping its older half.
func (l logFile) append(text string) error {
	l.logging.Lock()
	defer l.logging.Unlock()
	if err := os.MkdirAll(filepath.Dir(l.path), 0o700); err != nil {
		return err
	}
	mode := os.O_APPEND
	if info, err := os.Stat(l.path); err == nil && info.Size()+int64(len(text)) > maxLog {
		old, err := l.last(maxLog / 2)
		if err != nil {
			return err
		}
		text, mode = old+text, os.O_TRUNC
	}
	f, err := os.OpenFile(l.path, os.O_WRONLY|os.O_CREATE|mode, 0o600)
	if err != nil {
		return err
	}
	_, err = f.WriteString(text)
	return errors.Join(err, f.Close())
}

// last reads the end of the log.
func (l logFile) last(limit int) (string, error) {
	data, err := os.ReadFile(l.path)
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	return charset.Tail(string(data), limit), err
}
