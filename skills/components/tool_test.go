package components

import (
	"strings"
	"testing"

	"magpie/internal/feature"
)

func TestTheToolTeachesAManifestThatIsValid(t *testing.T) {
	r := New(Config{Reserved: func(string) bool { return false }})
	example := toolDoc[strings.Index(toolDoc, "description:"):strings.Index(toolDoc, "Programs run")]
	if _, err := r.parseManifest([]byte(example)); err != nil {
		t.Error(err)
	}
	schema := string(r.Feature().Tools[0].Schema)
	if strings.Contains(schema, "$ref") || strings.Contains(schema, "$defs") || !strings.Contains(schema, `"required":["action"]`) {
		t.Errorf("the schema is %s", schema)
	}
}

func TestATasksRunCannotBreedWatchers(t *testing.T) {
	for _, action := range []string{"create", "subscribe"} {
		_, err := New(Config{}).Feature().Tools[0].Run(t.Context(), &feature.Call{Unattended: true}, `{"action": "`+action+`", "name": "a"}`)
		if err == nil || !strings.Contains(err.Error(), "a task's run cannot") {
			t.Errorf("%s: %v", action, err)
		}
	}
}
