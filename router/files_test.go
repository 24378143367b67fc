package router

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestSentFilesAreRestored(t *testing.T) {
	scenario(t, func(r *rig) {
		r.start()
		space, err := r.router.Workspaces.Open("test:team")
		r.must(err)
		defer space.Close()
		_, err = space.SaveDownload("q3 report.csv", strings.NewReader("as sent"))
		r.must(err)
		const path, aside = "downloads/q3 report.csv", "downloads/q3 report-changed.csv"
		if list := r.expect(inGroup("team", "ann", "/files"), path); strings.Contains(list, "restore") {
			r.Errorf("an unchanged file is offered for restoring: %q", list)
		}

		r.must(os.Remove(filepath.Join(space.Dir(), path)))
		r.expect(inGroup("team", "ann", "/files"), "/files restore PATH")
		r.expect(private("ann", "/files restore "+path), "no original")
		r.expect(inGroup("team", "ann", "/files restore "+path), "is as it was sent.")

		r.writeFile("test:team", path, "edited")
		r.expect(inGroup("team", "ann", "/files restore "+path), "is now "+aside)
		for file, want := range map[string]string{path: "as sent", aside: "edited"} {
			if got, err := os.ReadFile(filepath.Join(space.Dir(), file)); string(got) != want {
				r.Errorf("%s holds %q, %v", file, got, err)
			}
		}

		r.expect(inGroup("team", "olga", "/files delete "+path), "is deleted")
		r.expect(inGroup("team", "ann", "/files restore "+path), "no original")
	})
}
