package packs

import (
	"cmp"
	"math"
	"slices"
	"strings"

	"magpie/internal/charset"
	"magpie/internal/workspace"
	"magpie/store"
)

const (
	maxHints   = 3
	maxHint    = 240  // bytes of a description in a hint or a list
	maxMessage = 2000 // bytes of a message that are matched
	maxFound   = 10
)

// Hints returns a block for the model that names the few skills which match a message, or "".
func (l *Library) Hints(scope store.ID, message string) string {
	terms := termsOf(charset.Head(message, maxMessage))
	if len(terms) == 0 {
		return ""
	}
	var space *workspace.Workspace // stays nil for the many scopes that have no skills of their own
	if l.config.Workspaces.Has(string(scope), ownFolder) {
		if opened, err := l.config.Workspaces.Open(string(scope)); err == nil {
			space = opened
			defer space.Close()
		}
	}
	matches := slices.DeleteFunc(rank(l.all(space), terms), func(m match) bool { return !m.telling })
	if len(matches) == 0 {
		return ""
	}
	lines := []string{"[Skills that may help. To use one, first call skill with action load and its name."}
	brackets := strings.NewReplacer("[", "(", "]", ")") // a description must not close the block
	for _, m := range matches[:min(len(matches), maxHints)] {
		if m.score >= matches[0].score/2 {
			lines = append(lines, "- "+m.name+": "+brackets.Replace(oneLine(m.description, maxHint)))
		}
	}
	return strings.Join(lines, "\n") + "]"
}

// match is a skill that shares terms with a text.
type match struct {
	*skill
	score float64
	// telling is true if the likeness is more than chance, and worth tokens that nobody asked to spend.
	telling bool
}

// rank returns the skills that can load and share terms with a text, best first. Rare terms weigh most.
func rank(skills []skill, terms []term) (matches []match) {
	holders := make(map[term]int, len(terms))
	for i := range skills {
		for _, t := range skills[i].terms {
			if holds(terms, t) {
				holders[t]++
			}
		}
	}
	weight := func(t term) float64 { return math.Log(1 + float64(len(skills))/float64(max(holders[t], 1))) }
	for i := range skills {
		m := match{skill: &skills[i]}
		hits, rare := 0, false
		for _, t := range m.terms {
			if holds(terms, t) {
				m.score += weight(t)
				hits, rare = hits+1, rare || holders[t] <= maxHints
			}
		}
		// The longer a text, the more words it shares with anything.
		m.telling = hits >= 2+len(terms)/20 || rare && len(terms) <= 4
		for _, phrase := range m.phrases {
			if !slices.ContainsFunc(phrase, func(t term) bool { return !holds(terms, t) }) {
				m.score, m.telling = m.score+2*weight(phrase[0]), true
			}
		}
		if m.score > 0 && m.problem == nil {
			matches = append(matches, m)
		}
	}
	slices.SortStableFunc(matches, func(a, b match) int { return cmp.Compare(b.score, a.score) })
	return matches
}

// search returns the best skills for a query: those that share its terms, then those that contain it.
func search(skills []skill, query string) (found []skill) {
	for _, m := range rank(skills, termsOf(query)) {
		found = append(found, *m.skill)
	}
	query = strings.ToLower(strings.TrimSpace(query))
	for _, s := range skills {
		if len(found) < maxFound && strings.Contains(strings.ToLower(s.name+" "+s.description), query) &&
			!slices.ContainsFunc(found, func(f skill) bool { return f.kind == s.kind && f.folder == s.folder }) {
			found = append(found, s)
		}
	}
	return found[:min(len(found), maxFound)]
}
