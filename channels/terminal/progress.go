package terminal

import (
	"context"
	"fmt"
	"io"
	"sync"
	"time"

	"magpie/store"
)

const (
	// Work that is over within spinAfter shows nothing.
	spinAfter = 300 * time.Millisecond
	spinEvery = 100 * time.Millisecond
)

func spinner(waited time.Duration) string {
	marks := []rune("⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏")
	return fmt.Sprintf("%c %v", marks[int(waited/spinEvery)%len(marks)], waited.Truncate(time.Second))
}

// Progress is a line on a terminal that shows that work goes on.
type Progress struct {
	terminal io.Writer
	cancel   context.CancelFunc

	mu    sync.Mutex
	label string
	shown bool
	held  bool // while a line of other output is unfinished
}

// ShowProgress shows a label and the time that has passed, until Stop.
func ShowProgress(terminal io.Writer, label string) *Progress {
	ctx, cancel := context.WithCancel(context.Background())
	p := &Progress{terminal: terminal, cancel: cancel, label: label}
	began := time.Now()
	go func() {
		for wait := spinAfter; store.Sleep(ctx, wait); wait = spinEvery {
			p.mu.Lock()
			if ctx.Err() == nil && !p.held {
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
func (p *Progress) Above(out io.Writer) io.Writer { return above{p, out} }

type above struct {
	*Progress
	out io.Writer
}

func (a above) Write(text []byte) (int, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if len(text) > 0 {
		a.clear()
		a.held = text[len(text)-1] != '\n'
	}
	return a.out.Write(text)
}
