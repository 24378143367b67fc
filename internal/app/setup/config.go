// Package setup writes a first configuration, and installs one as a systemd service.
//
// Wizard.Run is the first, and Machine.Install the second: carry.go adapts the file for the service.
package setup

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"magpie/internal/safefs"
	"magpie/internal/settings"
)

// file is the configuration that the answers make. It leaves out those that are empty.
func (d *draft) file() []byte {
	var text strings.Builder
	list := func(indent string, questions []*question) {
		for _, q := range questions {
			if *q.value != "" {
				fmt.Fprintf(&text, "%s%s: %s\n", indent, q.key, literal(*q.value))
				indent = "    "
			}
		}
	}
	var owners []string
	for _, owner := range d.owners {
		owners = append(owners, literal(owner))
	}
	fmt.Fprintf(&text, `# Magpie's configuration. docs/reference/configuration.md lists every key, and "magpie doctor" tests it.
# Keep it private: it gives access to the model and the bots.

data_dir: ${STATE_DIRECTORY:-./data}

# Who may do everything, as "channel:id". Send /whoami to the bot to see yours.
owners: [%s]

models:
`, strings.Join(owners, ", "))
	list("  - ", d.modelQuestions())
	text.WriteString("\n# allow lists the ids of people and groups that may chat beside the owners; \"*\" is everyone.\nchannels:\n")
	for _, p := range d.platforms {
		if !p.given() {
			continue
		}
		fmt.Fprintf(&text, "  %s:\n", p.Name)
		list("    ", p.questions)
		text.WriteString("    allow: []\n")
	}
	return []byte(text.String())
}

// literal quotes a value for YAML, whose escapes include Go's.
func literal(value string) string { return strconv.Quote(settings.Escape(value)) }

// Save writes a file that only its owner can read, whole or not at all. Unless replace is set, it fails
// with fs.ErrExist if there is one.
func Save(path string, content []byte, replace bool) error {
	if !replace {
		return safefs.CreateFile(path, bytes.NewReader(content))
	}
	return save(path, content, func(*os.File) error { return nil })
}

// save calls prepare before the file gets its name.
func save(path string, content []byte, prepare func(*os.File) error) error {
	root, err := safefs.MkdirRoot(filepath.Dir(path))
	if err != nil {
		return err
	}
	defer root.Close()
	draft, err := safefs.WriteDraft(root, filepath.Base(path), bytes.NewReader(content))
	if err != nil {
		return err
	}
	defer draft.Discard()
	if err := prepare(draft.File); err != nil {
		return err
	}
	return draft.Replace(filepath.Base(path))
}

// Exists reports whether a name is taken, if only by a broken link.
func Exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}
