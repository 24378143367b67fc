package sandbox

import (
	"fmt"
	"io"
	"os/exec"
	"sync"

	"magpie/internal/i18n"
)

// meter passes a program's output on, and stops the program when there is too much or a writer fails.
type meter struct {
	limit int64
	stop  func()

	mu      sync.Mutex
	written int64
	passed  bool
	err     error
}

// connect gives one writer one pipe, which keeps the order of the two streams.
func (m *meter) connect(cmd *exec.Cmd, stdout, stderr io.Writer) {
	cmd.Stdout, cmd.Stderr = &stream{m, stdout}, &stream{m, stderr}
	defer func() { _ = recover() }() // writers that cannot be compared count as different
	if stdout == stderr {
		cmd.Stderr = cmd.Stdout
	}
}

type stream struct {
	*meter
	to io.Writer
}

func (s *stream) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	kept := p
	if s.limit > 0 && s.written+int64(len(p)) > s.limit {
		kept, s.passed = p[:s.limit-s.written], true
		s.stop()
	}
	s.written += int64(len(kept))
	if s.to != nil && s.err == nil && len(kept) > 0 {
		if _, err := s.to.Write(kept); err != nil {
			s.err = i18n.Errorf("ended as its output could not be saved: %v", err)
			s.stop()
		}
	}
	return len(p), nil
}

// size writes a number of bytes for a person.
func size(n int64) string {
	value := float64(n)
	units := []string{"bytes", "KB", "MB", "GB", "TB"}
	for value >= 1024 && len(units) > 1 {
		value, units = value/1024, units[1:]
	}
	return fmt.Sprintf("%.4g %s", value, units[0])
}
