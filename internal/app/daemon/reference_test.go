package daemon

import (
	"flag"
	"os"
	"strings"
	"testing"

	"magpie/internal/feature"
)

var update = flag.Bool("update", false, "rewrite what is generated in docs")

func TestChatReferenceIsCurrent(t *testing.T) {
	const path, command = "../../../docs/reference/chat-commands.md", "go test ./internal/app/daemon -run TestChatReference -update"
	const marker, nextSection = "<!-- Generated: " + command + " -->\n", "\n## "
	w := openEmpty(t)
	w.console.Listen = "on"
	generated := chatReference(append(w.router.Ops(), w.console.Feature().Ops...))
	page, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	head, rest, _ := strings.Cut(string(page), marker)
	switch got, tail, _ := strings.Cut(rest, nextSection); {
	case *update:
		if err := os.WriteFile(path, []byte(head+marker+generated+nextSection+tail), 0o644); err != nil {
			t.Fatal(err)
		}
	case got != generated:
		t.Errorf("%s is stale; run: %s", path, command)
	}
}

// chatReference has a row for each command that /help lists, with its other forms.
func chatReference(ops []feature.Op) string {
	text := "\n| Command | What it does | Forms |\n|---|---|---|\n"
	mark := map[feature.Need]string{feature.Admin: " *", feature.Owner: " †"}
	for _, listed := range ops {
		if listed.Help == "" {
			continue
		}
		name, forms := "`/"+listed.Name()+"`", []string{}
		bare, _, _ := feature.FindCommand(ops, listed.Name(), "") // its rights are those of the command by itself
		name += mark[bare.Need]
		for _, op := range ops {
			if form, hasMore := strings.CutPrefix(op.Command, listed.Name()+" "); hasMore {
				forms = append(forms, "`"+strings.ReplaceAll(form, "|", `\|`)+"`"+mark[op.Need])
			}
		}
		text += "| " + strings.Join([]string{name, string(listed.Help), strings.Join(forms, ", ")}, " | ") + " |\n"
	}
	return text
}
