package terminal

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"time"
	"unicode"

	"github.com/clipperhouse/displaywidth"
	"golang.org/x/term"

	"magpie/internal/backoff"
	"magpie/internal/charset"
)

// Printable drops the control characters with which a model's text could control the terminal.
func Printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) && r != '\n' && r != '\t' {
			return -1
		}
		return r
	}, text)
}

// OneLine is Printable for a text that must stay on one line.
func OneLine(text string) string { return charset.OneLine(Printable(text)) }

// Pad adds spaces until a text fills a number of columns.
func Pad(text string, columns int) string {
	return text + strings.Repeat(" ", max(0, columns-displaywidth.String(text)))
}

// wrap breaks a printable text into rows of at most width columns.
func wrap(text string, width int) (rows []string) {
	for line := range strings.SplitSeq(strings.ReplaceAll(text, "\t", "    "), "\n") {
		start, end, used := 0, 0, 0
		for g := displaywidth.StringGraphemes(line); g.Next(); {
			if used+g.Width() > width {
				rows, start, used = append(rows, line[start:end]), end, 0
			}
			end, used = end+len(g.Value()), used+g.Width()
		}
		rows = append(rows, line[start:])
	}
	return rows
}

// Interactive reports whether standard input and output are both a terminal.
func Interactive() bool {
	return term.IsTerminal(int(os.Stdin.Fd())) && term.IsTerminal(int(os.Stdout.Fd()))
}

// PrintJSON prints a value on one line. It also escapes the control characters that JSON allows, since a terminal would act on them.
func PrintJSON[T any](out io.Writer, value T) error {
	var encoded bytes.Buffer
	encoder := json.NewEncoder(&encoded)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		return err
	}
	var line strings.Builder
	for _, r := range encoded.String() {
		if unicode.IsControl(r) && r != '\n' {
			fmt.Fprintf(&line, `\u%04x`, r)
		} else {
			line.WriteRune(r)
		}
	}
	_, err := io.WriteString(out, line.String())
	return err
}

const (
	// Work that ends within spinAfter shows no spinner.
	spinAfter = 300 * time.Millisecond
	spinEvery = 100 * time.Millisecond
)

func spinner(waited time.Duration) string {
	marks := []rune("⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏")
	return fmt.Sprintf("%c %v", marks[int(waited/spinEvery)%len(marks)], waited.Truncate(time.Second))
}

// Progress is a spinner with a label, on one line of a terminal.
type Progress struct {
	terminal io.Writer
	cancel   context.CancelFunc

	mu     sync.Mutex
	label  string
	shown  bool
	paused bool // while a line of other output is unfinished
}

// ShowProgress shows a label and the time that has passed, until Stop.
func ShowProgress(terminal io.Writer, label string) *Progress {
	ctx, cancel := context.WithCancel(context.Background())
	p := &Progress{terminal: terminal, cancel: cancel, label: label}
	began := time.Now()
	go func() {
		for wait := spinAfter; backoff.Sleep(ctx, wait); wait = spinEvery {
			p.mu.Lock()
			if ctx.Err() == nil && !p.paused {
				p.shown = true
				// Wrapping is off meanwhile, so that a narrow terminal cuts the line.
				fmt.Fprintf(terminal, "\r%[1]s[?7l%s %s%[1]s[K%[1]s[?7h", escape, spinner(time.Since(began)), p.label)
			}
			p.mu.Unlock()
		}
	}()
	return p
}

// Show replaces the label.
func (p *Progress) Show(label string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.label = label
}

// Stop removes the line.
func (p *Progress) Stop() {
	p.cancel()
	p.mu.Lock()
	defer p.mu.Unlock()
	p.clear()
}

func (p *Progress) clear() {
	if p.shown {
		p.shown = false
		fmt.Fprint(p.terminal, "\r"+escape+"[K")
	}
}

// Above returns a writer for output that may reach the same terminal.
func (p *Progress) Above(out io.Writer) io.Writer { return aboveWriter{p, out} }

type aboveWriter struct {
	*Progress
	out io.Writer
}

func (a aboveWriter) Write(text []byte) (int, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if len(text) > 0 {
		a.clear()
		a.paused = text[len(text)-1] != '\n'
	}
	return a.out.Write(text)
}
