package components

import (
	"encoding/json"
	"testing"
	"time"
)

// FuzzManifest checks that the tools of an accepted manifest can be offered to a model, and run.
func FuzzManifest(f *testing.F) {
	f.Add("description: d\nsecrets: [KEY]\ndependencies: {pip: [a]}\nwatch: {run: [sh], every: 5m, mode: do, timeout: 1s}")
	f.Add("description: d\ntools:\n- name: t\n  description: d\n  run: [sh]\n  parameters: {type: object, required: [a], properties: {a: &x {type: integer, default: 1}, b: *x}}")
	registry := new(Registry)
	registry.MinInterval, registry.Reserved = time.Minute, func(string) bool { return false }
	f.Fuzz(func(t *testing.T, text string) {
		m, err := registry.parseManifest([]byte(text))
		if err != nil {
			return
		}
		for _, tool := range m.Tools {
			var offered map[string]any
			if err := json.Unmarshal(tool.Parameters.offered(), &offered); err != nil || offered["type"] != "object" || tool.Run[0] == "" || tool.timeout() <= 0 {
				t.Errorf("%+v is offered with %s", tool, tool.Parameters.offered())
			}
			if filled, err := tool.Parameters.fill(nil); err == nil && !json.Valid([]byte(filled.String())) {
				t.Errorf("the defaults are %s", filled)
			}
		}
	})
}
