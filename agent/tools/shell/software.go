package shell

import (
	"cmp"
	"context"
	_ "embed" // for sitecustomize
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"magpie/internal/feature"
	"magpie/internal/sandbox"
)

// software is what the sandbox has to work with.
type software struct {
	shell, python     string   // paths; python is empty if there is none
	packages, lacking []string // of the Python packages that matter
	node, git         bool
	font              string // a family with Chinese and Japanese, as matplotlib names it
}

// prompt tells a model what the sandbox has, or why there is none. It is the same at every call.
func (r *Runner) prompt(_ context.Context, work *feature.Work) string {
	if slices.Contains(work.Off, feature.Shell) {
		return ""
	}
	if err := sandbox.Check(); err != nil {
		return "There is no sandbox here, so python is refused, and shell too unless an owner uses host: " + err.Error()
	}
	network := " It has no network."
	if r.config.OwnerNetwork {
		network = " Only owners' commands have network."
	}
	return r.software().describe() + " /tmp is not writable: use the workspace, or $TMPDIR within one command." + network
}

func (s software) describe() string {
	var has, lacks []string
	note := func(present bool, as, otherwise string) {
		if present {
			has = append(has, as)
		} else {
			lacks = append(lacks, otherwise)
		}
	}
	python := "python3"
	if len(s.packages) > 0 {
		python += " (with " + strings.Join(s.packages, ", ") + ")"
	}
	note(s.python != "", python, "python3")
	lacks = append(lacks, s.lacking...)
	note(s.node, "Node", "Node")
	note(s.git, "git", "git")
	note(s.font != "", "the CJK font "+s.font, "a CJK font")
	text := "The sandbox has " + strings.Join(append([]string{filepath.Base(s.shell)}, has...), ", ") + "."
	if len(lacks) > 0 {
		text += " It lacks " + strings.Join(lacks, ", ") + "."
	}
	return text
}

// findSoftware looks at the files under a root folder, and runs nothing.
func findSoftware(root string) software {
	s := software{shell: cmp.Or(findProgram(root, "bash"), "sh"), python: findProgram(root, "python3"),
		node: findProgram(root, "node") != "", git: findProgram(root, "git") != "", font: findFont(root)}
	if s.python == "" {
		return s
	}
	folders := packageFolders(root, s.python)
	for _, p := range []struct{ name, module string }{{"pandas", "pandas"}, {"matplotlib", "matplotlib"}, {"python-docx", "docx"}, {"openpyxl", "openpyxl"}} {
		installed := func(folder string) bool {
			_, err := os.Stat(filepath.Join(folder, p.module, "__init__.py"))
			return err == nil
		}
		if slices.ContainsFunc(folders, installed) {
			s.packages = append(s.packages, p.name)
		} else {
			s.lacking = append(s.lacking, p.name)
		}
	}
	return s
}

// findProgram returns the path of a program on the sandbox's PATH, or "".
// A link that leads out of the system's folders, into a home for example, is of no use there.
func findProgram(root, name string) string {
	for folder := range strings.SplitSeq(sandbox.SystemPath, ":") {
		path := filepath.Join(root, folder, name)
		if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() || info.Mode()&0o111 == 0 {
			continue
		}
		target, _ := filepath.EvalSymlinks(path) // on failure it lies in no folder
		for _, system := range []string{"usr", "bin", "sbin", "lib", "opt", "nix/store"} {
			if strings.HasPrefix(target, filepath.Join(root, system)+"/") {
				return path
			}
		}
	}
	return ""
}

// packageFolders lists where a Python imports from: under its own prefix, and for the system's also under /usr/local.
func packageFolders(root, python string) (folders []string) {
	if target, err := filepath.EvalSymlinks(python); err == nil {
		python = target
	}
	prefixes := []string{filepath.Dir(filepath.Dir(python))}
	if prefixes[0] == filepath.Join(root, "usr") {
		prefixes = append(prefixes, filepath.Join(root, "usr/local"))
	}
	version := filepath.Base(python) // such as python3.13
	if !strings.Contains(version, ".") {
		version = "python3.*"
	}
	for _, prefix := range prefixes {
		for _, pattern := range []string{"lib*/" + version + "/*-packages", "lib/python3/dist-packages"} {
			found, _ := filepath.Glob(filepath.Join(prefix, pattern)) // a malformed pattern finds nothing
			folders = append(folders, found...)
		}
	}
	return folders
}

// findFont knows the CJK fonts that distributions ship by their files' names, and returns the best one's family.
func findFont(root string) string {
	var files strings.Builder
	for _, folder := range []string{"usr/share/fonts", "usr/local/share/fonts"} {
		_ = fs.WalkDir(os.DirFS(filepath.Join(root, folder)), ".", func(_ string, entry fs.DirEntry, err error) error {
			if err == nil && !entry.IsDir() {
				files.WriteString("/" + strings.ToLower(entry.Name()))
			}
			return nil // what cannot be read holds no font for the sandbox either
		})
	}
	for _, font := range []struct{ file, family string }{
		{"notosanscjksc-", "Noto Sans CJK SC"},
		{"notosanscjk-", "Noto Sans CJK JP"}, // matplotlib sees only a collection's first face, which has Chinese too
		{"notosanssc", "Noto Sans SC"},
		{"sourcehansanssc-", "Source Han Sans SC"},
		{"sourcehansanscn-", "Source Han Sans CN"},
		{"wqy-microhei", "WenQuanYi Micro Hei"},
		{"wqy-zenhei", "WenQuanYi Zen Hei"},
		{"notoserifcjk-", "Noto Serif CJK JP"},
		{"droidsansfallback", "Droid Sans Fallback"},
	} {
		if strings.Contains(files.String(), "/"+font.file) {
			return font.family
		}
	}
	return ""
}

//go:embed sitecustomize.py
var sitecustomize string

// gitDefaults stands in for the system's file, which ranks lowest, so that a workspace's or a repository's own settings win.
const gitDefaults = `[user]
	name = Magpie
	email = magpie@localhost
[include]
	path = /etc/gitconfig
`

// gitTrust covers the repositories anywhere in granted folders, which are all the foreign ones that a sandbox
// reaches. Git before 2.46 has no pattern for those below one folder.
const gitTrust = `[safe]
	directory = *
`

// addSettings makes git and matplotlib work in a sandbox as they would on a machine that someone has set up.
func (s software) addSettings(spec *sandbox.Spec) {
	git := gitDefaults
	if len(spec.Writable)+len(spec.ReadOnly) > 0 {
		git += gitTrust
	}
	spec.Env = append(spec.Env, "MPLBACKEND=Agg", "CJK_FONT="+s.font)
	spec.Settings = append(spec.Settings,
		sandbox.Setting{Variable: "GIT_CONFIG_SYSTEM", Content: git},
		sandbox.Setting{Variable: "PYTHONPATH", Member: "sitecustomize.py", Content: sitecustomize})
	if s.font != "" {
		// Labels with formulas, and all before matplotlib 3.6, have no fallback and use the first font alone.
		spec.Settings = append(spec.Settings, sandbox.Setting{Variable: "MATPLOTLIBRC", Content: fmt.Sprintf("font.sans-serif: %s, DejaVu Sans\n", s.font)})
	}
}
