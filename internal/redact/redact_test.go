package redact

import (
	"errors"
	"log/slog"
	"strings"
	"testing"
)

func TestHide(t *testing.T) {
	var secrets Secrets
	for _, secret := range []string{"123456:ABCDEF\n", "123456:ABCDEF-longer", "ollama", ""} {
		secrets.Add(secret)
	}
	for text, want := range map[string]string{
		"/bot123456:ABCDEF/getMe":  "/bot[redacted]/getMe",
		"?token=123456%3AABCDEF&x": "?token=[redacted]&x",
		"123456:ABCDEF-longer!":    "[redacted]!",
		"I run ollama":             "I run ollama",
	} {
		if got := secrets.Hide(text); got != want {
			t.Errorf("Hide(%q) = %q, want %q", text, got, want)
		}
	}
}

func TestLogLinesHoldNoSecretEvenIfQuotingChangesIt(t *testing.T) {
	var (
		secrets Secrets
		out     strings.Builder
	)
	const secret = `pass"word\42`
	secrets.Add(secret)
	slog.New(slog.NewTextHandler(secrets.Writer(&out), nil)).Info("using "+secret, "error", errors.New("bad key "+secret))
	if line := out.String(); strings.Contains(line, "word") || strings.Count(line, mask) != 2 {
		t.Errorf("the log shows %s", line)
	}
}
