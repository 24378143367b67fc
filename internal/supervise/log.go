package supervise

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"magpie/internal/charset"
)

const (
	// MaxLine is the length in bytes at which a LineWriter cuts a line.
	MaxLine = 4000
	// maxRawLine is how much of a line is searched for secrets before it is cut.
	maxRawLine = 64 << 10
	// maxLog is the size in bytes that AppendLog keeps a file within.
	maxLog = 128 << 10
)

// LineWriter splits a program's output into lines that are valid text, bounded and not blank.
type LineWriter struct {
	Hide func(string) string  // if not nil, masks secrets before a line is cut
	Take func(lines []string) // gets the lines that one write has completed; the program's output waits meanwhile

	partial []byte
}

func (w *LineWriter) Write(p []byte) (int, error) {
	var lines []string
	for piece := range bytes.Lines(p) {
		w.partial = append(w.partial, piece[:min(len(piece), maxRawLine-len(w.partial))]...)
		if piece[len(piece)-1] != '\n' {
			break
		}
		line := string(w.partial)
		w.partial = w.partial[:0]
		if w.Hide != nil {
			line = w.Hide(line)
		}
		line = strings.TrimRight(strings.ToValidUTF8(line, "\uFFFD"), " \t\r\n")
		if len(line) > MaxLine {
			line = charset.Head(line, MaxLine) + "…"
		}
		if line != "" {
			lines = append(lines, line)
		}
	}
	if lines != nil {
		w.Take(lines)
	}
	return len(p), nil
}

// Flush ends a last line that has no line break.
func (w *LineWriter) Flush() { _, _ = w.Write([]byte{'\n'}) }

// AppendLog adds lines to a file, each with the time. If the file would grow too large, its older half is dropped.
// Calls for one file must not overlap.
func AppendLog(path string, lines ...string) error {
	var stamped strings.Builder
	now := time.Now().Format(time.RFC3339)
	for _, line := range lines {
		fmt.Fprintln(&stamped, now, line)
	}
	text := charset.Tail(stamped.String(), maxLog/2)
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	if info, err := os.Stat(path); err == nil && info.Size()+int64(len(text)) > maxLog {
		old, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		return os.WriteFile(path, []byte(charset.Tail(string(old), maxLog/2)+text), 0o600)
	}
	log, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	_, err = log.WriteString(text)
	return errors.Join(err, log.Close())
}

// Tail returns the end of a log as text of at most limit bytes, in whole lines if possible. hide masks secrets.
func Tail(log *os.File, limit int, hide func(string) string) string {
	// More is read than is kept, so that a secret across the cut is seen whole.
	const margin = 4 << 10
	info, err := log.Stat()
	if err != nil {
		return ""
	}
	data := make([]byte, min(info.Size(), int64(limit+margin)))
	from := info.Size() - int64(len(data))
	n, _ := log.ReadAt(data, from) // a log that shrank meanwhile gives what is left
	data = data[:n]
	if i := bytes.IndexByte(data, '\n'); from > 0 && i >= 0 && i < margin {
		data = data[i+1:] // half a character could mislead the decoder
	}
	text := strings.TrimRight(hide(Decode(data)), "\r\n")
	text = strings.ReplaceAll(text, "\r", "\n") // each state of a progress bar is a line
	if len(text) <= limit {
		return text
	}
	if _, lines, ok := strings.Cut(text[len(text)-limit-1:], "\n"); ok {
		return lines
	}
	return charset.Tail(text, limit)
}

// Decode reads a program's output as text, whatever its bytes.
func Decode(output []byte) string {
	text, ok := charset.DecodeLines(output)
	if !ok {
		text = strings.ToValidUTF8(string(bytes.ReplaceAll(output, []byte{0}, []byte("␀"))), "\uFFFD")
	}
	return text
}
