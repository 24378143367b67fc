package components

import (
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	"magpie/store"
)

func TestLinesAreTheSameHoweverOutputIsCut(t *testing.T) {
	output := "one\r\n\n  \n价格 SECRET\n\xff\n" + strings.Repeat("x", 2*maxRawLine) + "\nlast"
	want := []string{"one", "价格 *", "\uFFFD", strings.Repeat("x", maxLine) + "…", "last"}
	random := rand.New(rand.NewPCG(1, 2))
	for range 20 {
		var got []string
		w := &lineWriter{hide: strings.NewReplacer("SECRET", "*").Replace, take: func(lines []string) { got = append(got, lines...) }}
		for piece := range slices.Chunk([]byte(output), 1+random.IntN(1<<random.IntN(18))) {
			_, _ = w.Write(piece)
		}
		if w.flush(); !slices.Equal(got, want) {
			t.Fatalf("got %.20q", got)
		}
	}
}

func TestAFloodKeepsTheNewestAndCountsTheRest(t *testing.T) {
	var p progress
	for i := range 5000 {
		p.add([]string{fmt.Sprint("event ", i)})
	}
	size := len(strings.Join(p.Waiting, "\n"))
	if size > maxWaiting || size < maxWaiting-20 || p.Dropped+len(p.Waiting) != 5000 || p.Waiting[0] != fmt.Sprint("event ", p.Dropped) {
		t.Errorf("%d bytes wait, from %q, and %d events are dropped", size, p.Waiting[0], p.Dropped)
	}
}

func TestALogIsBounded(t *testing.T) {
	log := New(Config{StateDir: t.TempDir()}).logOf(component{Name: "a", ID: "b"}, store.Origin{Person: "chat:1"})
	for i := range 200 {
		log.add(strings.Repeat("x", maxLine), fmt.Sprint("line ", i))
	}
	data, err := os.ReadFile(log.path)
	if err != nil || len(data) > maxLog || !strings.HasSuffix(string(data), "line 199\n") {
		t.Errorf("the log has %d bytes: %v", len(data), err)
	}
}
