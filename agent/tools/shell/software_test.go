//go:build unix

package shell

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"magpie/agent/tools/tooltest"
	"magpie/internal/feature"
	"magpie/internal/sandbox"
)

func TestSoftwareIsFoundByItsFiles(t *testing.T) {
	for files, want := range map[string]string{
		"": "The sandbox has sh. It lacks python3, Node, git, a CJK font.",
		"bin/bash usr/bin/python3 usr/bin/git home/ann/bin/node usr/lib/python3/dist-packages/pandas/__init__.py " +
			"usr/local/lib/python3.13/dist-packages/docx/__init__.py usr/share/fonts/a/wqy-zenhei.ttc usr/share/fonts/b/NotoSansCJK-Bold.ttc": "The sandbox has bash, python3 (with pandas, python-docx), git, the CJK font Noto Sans CJK JP. It lacks matplotlib, openpyxl, Node.",
		// The first Python on the PATH does not see the second's packages.
		"usr/local/bin/python3 usr/bin/python3 usr/bin/node usr/lib/python3/dist-packages/pandas/__init__.py " +
			"usr/local/lib/python3.14/site-packages/openpyxl/__init__.py": "The sandbox has sh, python3 (with openpyxl), Node. It lacks pandas, matplotlib, python-docx, git, a CJK font.",
	} {
		root, err := filepath.EvalSymlinks(t.TempDir())
		if err != nil {
			t.Fatal(err)
		}
		for file := range strings.FieldsSeq(files) {
			plant(t, root, file, "")
		}
		if got := findSoftware(root).describe(); got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
}

func TestAProgramLinkedFromAHomeDoesNotCount(t *testing.T) {
	root := t.TempDir()
	plant(t, root, "home/ann/node", "", "usr/local/bin/other", "")
	if err := os.Symlink(root+"/home/ann/node", root+"/usr/local/bin/node"); err != nil {
		t.Fatal(err)
	}
	if found := findProgram(root, "node"); found != "" {
		t.Errorf("found %s", found)
	}
}

func TestDescriptionAgreesWithTheSandbox(t *testing.T) {
	r := pythonRig(t, Config{})
	ann, s := r.from("ann", ""), r.software()
	r.expect(ann, "shell", args{"command": `echo "<$PATH>"; command -v python3`}, "<"+sandbox.SystemPath+">", s.python)
	found := r.expect(ann, "python", code(`import importlib.util
", ".join(n for n in ["pandas", "matplotlib", "python-docx", "openpyxl"] if importlib.util.find_spec(n.split("-")[-1]))`))
	tooltest.Has(t, found, "'"+strings.Join(s.packages, ", ")+"'")
	tooltest.Has(t, r.prompt(t.Context(), new(feature.Work)), append(s.packages, "python3", "/tmp is not writable", "no network")...)
	tooltest.Has(t, New(Config{OwnerNetwork: true}).prompt(t.Context(), new(feature.Work)), "Only owners' commands have network")
}
