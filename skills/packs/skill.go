package packs

import (
	"cmp"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"time"
	"unicode"

	"go.yaml.in/yaml/v3"

	"magpie/internal/charset"
	"magpie/internal/i18n"
	"magpie/internal/workspace"
)

const (
	skillFile  = "SKILL.md"
	readmeFile = "README.md"

	maxFile    = 256 << 10 // of a skill's instructions
	maxDepth   = 5         // of a skill's folder within a collection
	maxEntries = 20_000    // that are read of one folder
	// clockTick is the coarsest step of file times. A file read this soon after a change could change again unseen.
	clockTick = 2 * time.Second
)

// kind says whose a skill is.
type kind int

const (
	builtin kind = iota
	shared
	own
)

// skill is what is known of a skill without its body.
type skill struct {
	kind              kind
	name, description string
	problem           error // why it cannot load

	files  fs.FS
	folder string // in files
	file   foundFile
	readAt time.Time

	terms   []term   // of its name and description
	phrases [][]term // its name and its keywords
}

// foundFile is a file of instructions.
type foundFile struct {
	path string
	info fs.FileInfo
}

// current reports whether reading a file again would give the same skill.
func (s skill) current(file foundFile) bool {
	was, is := s.file.info, file.info
	return s.problem == nil && os.SameFile(was, is) && was.Size() == is.Size() &&
		was.ModTime().Equal(is.ModTime()) && s.readAt.Sub(is.ModTime()).Abs() > clockTick
}

// emptySkill stands for a folder that has no instructions.
func emptySkill(kind kind, folder string) skill {
	return skill{kind: kind, name: oneLine(path.Base(folder), maxName), folder: folder,
		problem: i18n.Errorf("its folder has no SKILL.md or README.md")}
}

// read describes the skill of a file. It takes defaultName if the file gives none.
func read(files fs.FS, kind kind, file foundFile, defaultName string) skill {
	s := skill{kind: kind, files: files, folder: path.Dir(file.path), file: file, readAt: time.Now()}
	doc, err := s.document()
	s.name = cmp.Or(slug(doc.name), slug(defaultName))
	s.description = doc.description
	s.problem = err
	if s.name == "" {
		s.name = oneLine(defaultName, maxName)
		s.problem = cmp.Or(err, i18n.Errorf("it has no name; add name: to its header"))
	}
	s.terms = termsOf(s.name + " " + s.description)
	for _, phrase := range append(doc.keywords, s.name) {
		if terms := termsOf(phrase); len(terms) > 0 {
			s.phrases = append(s.phrases, terms)
		}
	}
	return s
}

// document reads the skill's file.
func (s skill) document() (document, error) {
	var data []byte
	file, err := s.files.Open(s.file.path)
	if err == nil {
		defer func() { _ = file.Close() }()
		data, err = io.ReadAll(io.LimitReader(file, maxFile+1))
	}
	if failed, ok := errors.AsType[*fs.PathError](err); ok {
		err = failed.Err
	}
	name := path.Base(s.file.path)
	if err != nil {
		return document{}, i18n.Errorf("%s cannot be read: %v", name, err)
	}
	if len(data) > maxFile {
		return document{}, i18n.Errorf("%s is over %s; move the details to other files", name, workspace.FormatSize(maxFile))
	}
	text, ok := charset.Decode(data)
	if !ok {
		return document{}, i18n.Errorf("%s is not text; save it as UTF-8", name)
	}
	return parse(text)
}

// find returns the instructions of the skill in dir, or else those of the skills up to depth folders below it.
// A README counts only if no SKILL.md lies beside or below it, as a collection has a README too.
func find(files fs.FS, dir string, depth int) (found []foundFile) {
	if found := statFile(files, dir, skillFile); found != nil {
		return found
	}
	entries := readDir(files, dir)
	anyCase := func(name string) []foundFile {
		if i := slices.IndexFunc(entries, func(e fs.DirEntry) bool { return strings.EqualFold(e.Name(), name) }); i >= 0 {
			return statFile(files, dir, entries[i].Name())
		}
		return nil
	}
	if found := anyCase(skillFile); found != nil {
		return found
	}
	for _, entry := range entries {
		if depth > 0 && entry.IsDir() && !ignored(entry.Name()) {
			found = append(found, find(files, path.Join(dir, entry.Name()), depth-1)...)
		}
	}
	isReadme := func(file foundFile) bool { return strings.EqualFold(path.Base(file.path), readmeFile) }
	if proper := slices.DeleteFunc(slices.Clone(found), isReadme); len(proper) > 0 {
		return proper
	}
	if readme := anyCase(readmeFile); readme != nil {
		return readme
	}
	return found
}

// statFile returns a regular file, or nil.
func statFile(files fs.FS, dir, name string) []foundFile {
	name = path.Join(dir, name)
	if info, err := fs.Stat(files, name); err == nil && info.Mode().IsRegular() {
		return []foundFile{{name, info}}
	}
	return nil
}

// ignored reports whether a folder is some program's clutter.
func ignored(name string) bool {
	return slices.Contains([]string{".git", ".github", ".venv", "node_modules", "__MACOSX", "__pycache__", "lost+found"}, name)
}

// readDir lists a folder by name, as far as it can be read.
func readDir(files fs.FS, dir string) (entries []fs.DirEntry) {
	// Opening a named pipe would wait for a writer.
	if info, err := fs.Stat(files, dir); err != nil || !info.IsDir() {
		return nil
	}
	file, err := files.Open(dir)
	if err != nil {
		return nil
	}
	defer func() { _ = file.Close() }()
	if folder, ok := file.(fs.ReadDirFile); ok {
		entries, _ = folder.ReadDir(maxEntries)
	}
	slices.SortFunc(entries, func(a, b fs.DirEntry) int { return cmp.Compare(a.Name(), b.Name()) })
	return entries
}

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
