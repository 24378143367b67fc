package packs

import (
	"cmp"
	"slices"
	"strings"
	"unicode"

	"go.yaml.in/yaml/v3"

	"magpie/internal/charset"
	"magpie/internal/i18n"
)

// Limits in bytes, and for keywords in number.
const (
	maxName        = 64
	maxDescription = 1024
	maxKeywords    = 100
)

// document is a parsed SKILL.md.
type document struct {
	name, description string
	keywords          []string
	body              string
}

// parse reads a skill as people write it. Many headers are not valid YAML, so each field is read on its own.
func parse(text string) (document, error) {
	header, body := splitHeader(strings.ReplaceAll(text, "\r", "\n")) // decoding has dealt with CRLF
	doc := document{body: strings.TrimSpace(body)}
	doc.name, _, _ = strings.Cut(scalar(field(header, "name", false)), " #")
	doc.description = oneLine(scalar(field(header, "description", false)), maxDescription)
	if doc.description == "" {
		doc.description = oneLine(describe(doc.body), maxDescription)
	}
	if doc.description == "" {
		return doc, i18n.Errorf("it has no description; add description: to its header")
	}
	doc.keywords = strings.FieldsFunc(field(header, "keywords", true)+"\n"+field(header, "triggers", true),
		func(r rune) bool { return strings.ContainsRune(",，、\n", r) })
	doc.keywords = doc.keywords[:min(len(doc.keywords), maxKeywords)]
	for i, keyword := range doc.keywords {
		doc.keywords[i] = oneLine(strings.Trim(keyword, "[]-\"' \t"), maxName)
	}
	return doc, nil
}

// splitHeader parts the front matter's lines from the body. Comments may stand before it.
// If it is never closed, the text serves as both.
func splitHeader(text string) (header []string, body string) {
	text = strings.TrimLeft(text, "\ufeff \t\n")
	for strings.HasPrefix(text, "<!--") {
		_, text, _ = strings.Cut(text, "-->")
		text = strings.TrimSpace(text)
	}
	isFence := func(line string) bool { return strings.HasPrefix(line, "---") && strings.Trim(line, "- \t") == "" }
	lines := strings.Split(text, "\n")
	if !isFence(lines[0]) {
		return nil, text
	}
	lines = lines[1:]
	if end := slices.IndexFunc(lines, isFence); end >= 0 {
		return lines[:end], strings.Join(lines[end+1:], "\n")
	}
	return lines, strings.Join(lines, "\n")
}

// field returns what follows a key, with the lines that continue it. nested also looks within other fields.
func field(header []string, key string, nested bool) string {
	indent := func(line string) int { return len(line) - len(strings.TrimLeft(line, " \t")) }
	for i, line := range header {
		name, value, ok := strings.Cut(line, ":")
		if !ok || !strings.EqualFold(strings.Trim(name, " \t\"'"), key) || !nested && indent(line) > indent(header[0]) {
			continue
		}
		lines := []string{value}
		for _, next := range header[i+1:] {
			if rest := strings.TrimSpace(next); rest != "" && indent(next) <= indent(line) && !strings.HasPrefix(rest, "- ") {
				break
			}
			lines = append(lines, next)
		}
		return strings.TrimSpace(strings.Join(lines, "\n"))
	}
	return ""
}

// scalar unquotes a value. A plain one is taken whole, with the colons and hashes that YAML would trip on.
func scalar(value string) string {
	if value == "" || !strings.ContainsAny(value[:1], `"'|>`) {
		return value
	}
	// Without a key, YAML would drop whatever follows a closing quote.
	var parsed struct{ Value string }
	if yaml.Unmarshal([]byte("value: "+value), &parsed) == nil {
		return parsed.Value
	}
	return strings.Trim(value, "\"'|>- \n")
}

// describe finds a description in a body: a line labelled as one, else the first paragraph of prose, else the title.
func describe(body string) string {
	var title string
	var paragraph []string
	var inCode bool
	lines := strings.Split(body, "\n")
	for _, line := range lines[:min(len(lines), 40)] {
		line = strings.TrimSpace(line)
		plain := strings.ReplaceAll(strings.TrimLeft(line, "#>-* "), "**", "")
		label, value, _ := strings.Cut(strings.Replace(plain, "：", ":", 1), ":")
		label = strings.ToLower(label)
		prose := false
		switch {
		case strings.HasPrefix(line, "```"):
			inCode = !inCode
		case inCode, !strings.ContainsFunc(plain, unicode.IsLetter):
		case slices.Contains([]string{"description", "purpose", "描述", "简介"}, label) && strings.TrimSpace(value) != "" && len(paragraph) == 0:
			return scalar(strings.TrimSpace(value))
		case line[0] == '#':
			title = cmp.Or(title, plain)
		case slices.Contains([]string{"name", "version", "author", "license", "description"}, label):
		case strings.ContainsAny(line[:1], "<|!"), strings.HasPrefix(line, "[!["): // markup, tables and badges
		default:
			prose, paragraph = true, append(paragraph, plain)
		}
		if !prose && len(paragraph) > 0 {
			break
		}
	}
	return cmp.Or(strings.Join(paragraph, " "), title)
}

// slug makes a name fit to type and to be a folder's: small letters, digits, underscores and single hyphens.
func slug(name string) string {
	words := strings.FieldsFunc(strings.ToLower(name), func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) && r != '_' })
	return strings.Clone(strings.TrimRight(charset.Head(strings.Join(words, "-"), maxName), "-"))
}

// oneLine makes a stranger's text safe to show among ours: one line, nothing invisible, cut after limit bytes.
// The result is a copy, so that keeping it does not keep the file that it came from.
func oneLine(text string, limit int) string {
	text = charset.OneLine(strings.Map(func(r rune) rune {
		if unicode.IsPrint(r) || unicode.IsSpace(r) {
			return r
		}
		return -1
	}, text))
	if len(text) > limit {
		return charset.Head(text, limit) + "…"
	}
	return strings.Clone(text)
}
