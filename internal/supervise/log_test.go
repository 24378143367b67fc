package supervise

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"magpie/internal/redact"
)

func TestLinesAreTheSameHoweverOutputIsCut(t *testing.T) {
	output := "one\r\n\n  \n价格 SECRET\n\xff\n" + strings.Repeat("x", 2*maxRawLine) + "\nlast"
	want := []string{"one", "价格 *", "\uFFFD", strings.Repeat("x", MaxLine) + "…", "last"}
	random := rand.New(rand.NewPCG(1, 2))
	for range 20 {
		var got []string
		w := &LineWriter{Hide: strings.NewReplacer("SECRET", "*").Replace, Take: func(lines []string) { got = append(got, lines...) }}
		for piece := range slices.Chunk([]byte(output), 1+random.IntN(1<<random.IntN(18))) {
			_, _ = w.Write(piece)
		}
		if w.Flush(); !slices.Equal(got, want) {
			t.Fatalf("got %.20q", got)
		}
	}
}

func TestALogIsBounded(t *testing.T) {
	path := filepath.Join(t.TempDir(), "logs", "a.log")
	for i := range 200 {
		if err := AppendLog(path, strings.Repeat("x", MaxLine), fmt.Sprint("line ", i)); err != nil {
			t.Fatal(err)
		}
	}
	data, err := os.ReadFile(path)
	if err != nil || len(data) > maxLog || !strings.HasSuffix(string(data), "line 199\n") {
		t.Errorf("the log has %d bytes: %v", len(data), err)
	}
}

func TestTailCutsNeitherCharactersNorSecrets(t *testing.T) {
	const secret = "sk-0123456789abcdef"
	var secrets redact.Secrets
	secrets.Add(secret)
	for content, want := range map[string]string{
		"":                          "",
		"first line\nsecond\nend\n": "second\nend",
		"10 of 30\r20 of 30\rdone":  "done",
		strings.Repeat("北", 5000):   "北北北",
		"key " + secret:             "[redacted]",
		strings.Repeat("\xb1\xb1\xbe\xa9\n", 5000): "北京",
	} {
		path := filepath.Join(t.TempDir(), "log")
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		log, err := os.Open(path)
		if err != nil {
			t.Fatal(err)
		}
		if got := Tail(log, 10, secrets.Hide); got != want {
			t.Errorf("%.30q ends in %q, want %q", content, got, want)
		}
		log.Close()
	}
}
