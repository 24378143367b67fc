package components

import (
	"os"
	"path/filepath"
	"testing"

	"magpie/store"
)

func TestForgetTakesOneScopesStateLogsAndSubscriptions(t *testing.T) {
	r := newRig(t)
	c := component{Name: "notes", ID: "x", Subscriptions: []subscription{{ID: "hers", Origin: ann}, {ID: "his", Origin: ben}}}
	r.must(r.Store.Apply(t.Context(), store.Effects{Records: []store.Record{c.save()}}))
	stays := map[string]bool{}
	for _, s := range c.Subscriptions {
		for _, path := range []string{r.home(c, "chats", chatName(s.Origin), "a"), r.home(c, "subscriptions", s.ID, "a"), r.logOf(c, s.Origin).path} {
			r.must(os.MkdirAll(filepath.Dir(path), 0o700))
			r.must(os.WriteFile(path, nil, 0o600))
			stays[path] = s.ID == "his"
		}
	}
	r.must(r.forget(t.Context(), ann.Scope()))
	for path, want := range stays {
		if _, err := os.Stat(path); (err == nil) != want {
			t.Errorf("%s: %v", path, err)
		}
	}
	if c, err := r.load(t.Context(), c.Name); err != nil || c.has("hers") || !c.has("his") {
		t.Errorf("the subscriptions are %v, %v", c.Subscriptions, err)
	}
}
