package packs

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// FuzzUnpack checks that an archive, taken or refused, leaves only plain files, and only in its folder.
func FuzzUnpack(f *testing.F) {
	r, members := newRig(f), []member{{name: "a/SKILL.md", content: "text"}, {name: `a\b/../c`}}
	for _, seed := range []string{r.zip(members...), r.tar(members...), r.tarGz(members[0]), r.zip(member{name: "link", content: "..", typ: '2'})} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		dir := t.TempDir()
		archive, into := filepath.Join(dir, "archive"), filepath.Join(dir, "into")
		if err := os.WriteFile(archive, data, 0o600); err != nil {
			t.Fatal(err)
		}
		_ = unpack(archive, into, true)
		_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
			inside := path == dir || path == archive || strings.HasPrefix(path+"/", into+"/")
			if err == nil && (!inside || entry.Type()&^fs.ModeDir != 0) {
				t.Errorf("it left %s (%v)", path, entry.Type())
			}
			return nil
		})
	})
}
