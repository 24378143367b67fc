package shell

import (
	_ "embed" // for sitecustomize
	"fmt"

	"magpie/internal/sandbox"
)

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
