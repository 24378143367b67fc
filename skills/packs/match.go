package packs

import (
	"cmp"
	"context"
	"hash/fnv"
	"math"
	"slices"
	"strings"
	"sync"
	"unicode"
	"unicode/utf8"

	"magpie/internal/charset"
	"magpie/internal/feature"
	"magpie/internal/search"
	"magpie/internal/workspace"
	"magpie/store"
)

const (
	maxHints   = 3
	maxHint    = 240  // bytes of a description in a hint or a list
	maxMessage = 2000 // bytes of a message that are matched
	maxFound   = 10
)

// hints returns a block for the model that names the few skills which match a message, or "".
func (l *Library) hints(_ context.Context, message feature.Message) (string, []store.Citation) {
	scope, terms := message.Origin.Scope(), termsOf(charset.Head(message.Text, maxMessage))
	if len(terms) == 0 {
		return "", nil
	}
	var space *workspace.Workspace // stays nil for the many scopes that have no skills of their own
	if l.config.Workspaces.Has(string(scope), ownFolder) {
		if opened, err := l.config.Workspaces.Open(string(scope)); err == nil {
			space = opened
			defer space.Close()
		}
	}
	matches := slices.DeleteFunc(rank(l.all(space), terms), func(m match) bool { return !m.strong })
	if len(matches) == 0 {
		return "", nil
	}
	lines := []string{"[Skills that may help. To use one, first call skill with action load and its name."}
	brackets := strings.NewReplacer("[", "(", "]", ")") // a description must not close the block
	for _, m := range matches[:min(len(matches), maxHints)] {
		if m.score >= matches[0].score/2 {
			lines = append(lines, "- "+m.name+": "+brackets.Replace(oneLine(m.description, maxHint)))
		}
	}
	return strings.Join(lines, "\n") + "]", nil
}

// match is a skill that shares terms with a text.
type match struct {
	*skill
	score float64
	// strong is true if the match is unlikely to be chance, and so is worth a hint.
	strong bool
}

// rank returns the skills that can load and share terms with a text, best first. Rare terms weigh most.
func rank(skills []skill, terms []term) (matches []match) {
	counts := make([]int, len(terms)) // of the skills that have each term
	for i := range skills {
		for _, t := range skills[i].terms {
			if at, ok := slices.BinarySearch(terms, t); ok {
				counts[at]++
			}
		}
	}
	weights := make([]float64, len(terms))
	for at, count := range counts {
		weights[at] = math.Log(1 + float64(len(skills))/float64(max(count, 1)))
	}
	for i := range skills {
		m := match{skill: &skills[i]}
		hits, rare := 0, false
		for _, t := range m.terms {
			if at, ok := slices.BinarySearch(terms, t); ok {
				m.score += weights[at]
				hits, rare = hits+1, rare || counts[at] <= maxHints
			}
		}
		// The longer a text, the more words it shares with anything.
		m.strong = hits >= 2+len(terms)/20 || rare && len(terms) <= 4
		for _, phrase := range m.phrases {
			if !slices.ContainsFunc(phrase, func(t term) bool { return !has(terms, t) }) {
				m.score, m.strong = m.score+2*weights[slices.Index(terms, phrase[0])], true
			}
		}
		if m.score > 0 && m.problem == nil {
			matches = append(matches, m)
		}
	}
	slices.SortStableFunc(matches, func(a, b match) int { return cmp.Compare(b.score, a.score) })
	return matches
}

// searchSkills returns the best skills for a query: those that share its terms, then those that contain it.
func searchSkills(skills []skill, query string) (found []skill) {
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

// term is the hash of a stem or a bigram. Every message is compared with every skill, and numbers compare faster than strings.
type term uint64

// particles are the Chinese characters that belong to no topic. They separate words as spaces do.
const particles = "的了吗呢吧啊呀哦嗯哈啦我你您他她它们是很也就都把这那个请"

// stopWords are what greetings, small talk and descriptions of skills say whatever their topic.
var stopWords = sync.OnceValue(func() map[string]bool {
	words := map[string]bool{}
	for word := range strings.FieldsSeq(`
		about after afternoon again all also am an and any anything are as ask asks at be been before but by bye can
		could day did do does doing don done downloads evening excellent fine for from get give go going good got great had has
		have he hello help her here hey hi him his how http https if in into is it its just know let like ll lol look
		make many me more morning much my need needs new nice night no not now of ok okay on one or our out please re
		really see she should show skill skills so some something sorry sure take tell than thank thanks that the
		their them then there these they thing things think this those to today too up us use used user users using
		ve very via want wants was we well were what when where which who why will with would www yes you your
		一下 一些 什么 怎么 么样 如何 可以 能不 不能 需要 想要 帮忙 帮助 使用 用户 用于 技能 支持 进行 今天 现在 最近
		谢谢 早上 上好 中午 下午 午好 晚上 晚安 早安 再见 没有 不错 知道 看看 大家 家好`) {
		words[word] = true
	}
	return words
})

// termsOf returns a text's terms, sorted and each once. A number or a single character is too common to count.
func termsOf(text string) []term {
	isStop := func(word string) bool {
		return stopWords()[word] || utf8.RuneCountInString(word) == 1 || !strings.ContainsFunc(word, unicode.IsLetter)
	}
	isParticle := func(r rune) bool { return unicode.Is(unicode.Hiragana, r) || strings.ContainsRune(particles, r) }
	text = search.Fold(text)
	words := search.Tokenize(text, isStop, isParticle)
	for word := range strings.FieldsFuncSeq(text, func(r rune) bool { return search.IsUnspaced(r) || search.IsSeparator(r) }) {
		if strings.ContainsFunc(word, unicode.IsDigit) && !isStop(word) {
			words = append(words, word) // a name such as "s3" or "k8s", which Tokenize splits
		}
	}
	terms := make([]term, len(words))
	for i, word := range words {
		hash := fnv.New64a()
		_, _ = hash.Write([]byte(word)) // a hash never fails
		terms[i] = term(hash.Sum64())
	}
	slices.Sort(terms)
	return slices.Clone(slices.Compact(terms))
}

func has(sorted []term, t term) bool {
	_, ok := slices.BinarySearch(sorted, t)
	return ok
}
