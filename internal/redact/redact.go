// Package redact keeps known secrets out of logs, chats and prompts. Start at Secrets.
// Credentials masks the secrets that nobody has named, by how they look.
package redact

import (
	"cmp"
	"io"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
)

const (
	mask = "[redacted]"
	// minLength spares placeholders such as the key "ollama", which are ordinary words.
	minLength = 8
)

// Secrets is a set of values to hide. The zero value is empty and ready, and it is safe for concurrent use.
type Secrets struct {
	mu     sync.RWMutex
	values []string // longest first, so that a secret that holds another goes whole
}

// Add hides a value from now on, also as it is written in a URL or a quoted string.
func (s *Secrets) Add(secret string) {
	secret = strings.TrimSpace(secret)
	if len(secret) < minLength {
		return
	}
	quoted := strconv.Quote(secret)
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, form := range []string{secret, url.QueryEscape(secret), url.PathEscape(secret), quoted[1 : len(quoted)-1]} {
		if !slices.Contains(s.values, form) {
			s.values = append(s.values, form)
		}
	}
	slices.SortFunc(s.values, func(a, b string) int { return cmp.Compare(len(b), len(a)) })
}

// Hide masks every secret in text.
func (s *Secrets) Hide(text string) string {
	s.mu.RLock()
	defer s.mu.RUnlock()
	for _, value := range s.values {
		text = strings.ReplaceAll(text, value, mask)
	}
	return text
}

// Writer masks secrets on their way to w. A secret must lie within one write, as it does in a log line.
func (s *Secrets) Writer(w io.Writer) io.Writer { return writer{s, w} }

type writer struct {
	secrets *Secrets
	to      io.Writer
}

func (w writer) Write(p []byte) (int, error) {
	if _, err := io.WriteString(w.to, w.secrets.Hide(string(p))); err != nil {
		return 0, err
	}
	return len(p), nil
}
