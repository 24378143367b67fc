package genes

import (
	"strings"

	"magpie/agent/marks"
	"magpie/agent/tools"
	"magpie/store"
)

// A copy is a run of this many bytes of letters and digits: about five words, or eight Chinese characters.
const copyRun = 24

// sources tells copied text from a model's own. Case, spacing and punctuation make no difference.
type sources struct{ foreign, own string }

func newSources(foreign []string, own string) sources {
	return sources{bare(strings.Join(foreign, "")), bare(own)}
}

// sourcesOf takes all that the model has read as foreign, but for the person's words and the gene as it stands.
func sourcesOf(call *tools.Call, g Gene) sources {
	var foreign []string
	for _, entry := range call.History {
		foreign = append(foreign, entry.Notes)
		if entry.Preface != nil {
			foreign = append(foreign, entry.Preface.Summary, entry.Preface.Profile)
		} else if entry.Role != store.Assistant {
			foreign = append(foreign, entry.Text)
		}
	}
	said, _ := marks.Own(call.History, call.Origin)
	if call.Scheduled {
		said = "" // a model may have written the task
	}
	return newSources(foreign, said+g.Current().line(g.Name))
}

func bare(text string) string { return strings.Join(strings.FieldsFunc(fold(text), separates), "") }

// copies reports whether a text has a run from the foreign sources that is not the person's too.
// A shorter text is a copy if all of it is there, unless it is below least bytes.
func (s sources) copies(text string, least int) bool {
	text = bare(text)
	size := min(copyRun, len(text))
	for i := 0; size >= least && i+size <= len(text); i++ {
		if run := text[i : i+size]; strings.Contains(s.foreign, run) && !strings.Contains(s.own, run) {
			return true
		}
	}
	return false
}

// copied reports whether any part of a gene is a copy. A name or a trigger is a word or two, which any page may have.
func (s sources) copied(name string, v Version) bool {
	for _, advice := range append([]string{v.Strategy, strings.Join(v.Avoid, " ")}, v.Avoid...) {
		if s.copies(advice, copyRun/2) {
			return true
		}
	}
	return s.copies(name, copyRun) || s.copies(strings.Join(v.Triggers, " "), copyRun)
}
