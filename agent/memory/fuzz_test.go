package memory

import (
	"encoding/json"
	"strings"
	"testing"
)

// FuzzImport checks that a file is taken whole or not at all, and that what is taken would be taken again unchanged.
func FuzzImport(f *testing.F) {
	f.Add("\ufeff" + `{"id": 1, "text": " 周五\n续了 ", "when": "2031-07-01"}` + "\r\n\r\n" + `{"id": "b", "text": "password: hunter2abc"}`)
	f.Add(`{"id": "a", "text": "x"}` + "\n[")
	r := newRig(f)
	f.Fuzz(func(t *testing.T, file string) {
		effects, count, err := r.Import(t.Context(), "t:1", strings.NewReader(file))
		if (err == nil) != (count > 0) || err != nil && !effects.Empty() {
			t.Fatalf("%d records and %d writes, with the error %v", count, len(effects.Records), err)
		}
		for line := range strings.Lines(file) {
			if record, err := r.readLine(line); err == nil {
				exported, _ := json.Marshal(map[string]string{"id": record.ID, "text": record.Text, "when": record.When})
				if again, err := r.readLine(string(exported)); err != nil || again.ID != record.ID || again.Text != record.Text {
					t.Errorf("%s comes back as %+v, %v", exported, again, err)
				}
			}
		}
	})
}
