package render

import (
	"bytes"
	"strings"
	"sync"
	"unicode"
	"unicode/utf8"

	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/extension"
	"github.com/yuin/goldmark/parser"
	"github.com/yuin/goldmark/text"
	"github.com/yuin/goldmark/util"

	"magpie/internal/lazyregexp"
)

// markdownParser reads CommonMark with tables and task lists, and with rules for emphasis that suit chat.
var markdownParser = sync.OnceValue(newParser)

func newParser() parser.Parser {
	return parser.NewParser(
		parser.WithBlockParsers(parser.DefaultBlockParsers()...),
		parser.WithInlineParsers(
			util.Prioritized(extension.NewTaskCheckBoxParser(), 0),
			util.Prioritized(parser.NewCodeSpanParser(), 1),
			util.Prioritized(names{}, 1),
			util.Prioritized(parser.NewLinkParser(), 2),
			util.Prioritized(parser.NewAutoLinkParser(), 3),
			util.Prioritized(parser.NewRawHTMLParser(), 4),
			util.Prioritized(bareURL{}, 5),
			util.Prioritized(delimiter('*'), 6),
			util.Prioritized(delimiter('_'), 6),
			util.Prioritized(delimiter('~'), 6),
			util.Prioritized(delimiter('|'), 6),
		),
		parser.WithParagraphTransformers(parser.DefaultParagraphTransformers()...),
		parser.WithParagraphTransformers(util.Prioritized(extension.NewTableParagraphTransformer(), 200)),
		parser.WithASTTransformers(util.Prioritized(extension.NewTableASTTransformer(), 0), util.Prioritized(names{}, 1)),
	)
}

// styled is the node for the text between two delimiters.
type styled struct {
	ast.Emphasis
	style style
}

// delimiter parses the runs of one character that open and close a style.
type delimiter byte

func (d delimiter) Trigger() []byte { return []byte{byte(d)} }

func (d delimiter) IsDelimiter(b byte) bool { return b == byte(d) }

func (d delimiter) OnMatch(length int) ast.Node {
	switch {
	case d == '~':
		return &styled{style: strike}
	case d == '|':
		return &styled{style: spoiler}
	case length == 2:
		return &styled{style: bold}
	}
	return &styled{style: italic}
}

func (d delimiter) Parse(_ ast.Node, block text.Reader, pc parser.Context) ast.Node {
	before := block.PrecendingCharacter()
	line, segment := block.PeekLine()
	run := parser.ScanDelimiter(line, before, 1, pairing{delimiter: d})
	if run == nil {
		return nil
	}
	after, size := utf8.DecodeRune(line[run.Length:])
	run.Segment = segment.WithStop(segment.Start + run.Length)
	block.Advance(run.Length)

	if (d == '~' || d == '|') && run.Length != 2 { // 3~5 is a range
		return ast.NewTextSegment(run.Segment)
	}
	// CommonMark needs a space outside a delimiter that touches punctuation, but Chinese has no spaces.
	if d != '_' && (isCJK(before) || isCJK(after) || after == '“') {
		run.CanOpen = run.CanOpen || isCJK(before) && unicode.IsLetter(before) && size > 0 && !unicode.IsSpace(after)
		run.CanClose = run.CanClose || isCJK(after) && unicode.IsLetter(after) && !unicode.IsSpace(before)
		run.CanOpen = run.CanOpen || unicode.In(after, unicode.Ps, unicode.Pi)
		run.CanClose = run.CanClose || isCJK(before) && !unicode.In(before, unicode.Ps, unicode.Pi)
	}
	protectNames(run, block.Source())
	pc.PushDelimiter(run)
	return run
}

// isCJK reports whether r is a letter or a punctuation mark of Chinese, Japanese or Korean.
func isCJK(r rune) bool {
	return unicode.In(r, unicode.Han, unicode.Hiragana, unicode.Katakana, unicode.Hangul) ||
		'、' <= r && r <= '〿' || '！' <= r && r <= '･'
}

// bareURL is a parser that keeps a URL as text, so that /__init__.py in it is not read as emphasis.
type bareURL struct{}

func (bareURL) Trigger() []byte { return []byte{':'} }

func (bareURL) Parse(_ ast.Node, block text.Reader, _ parser.Context) ast.Node {
	line, segment := block.PeekLine()
	if !bytes.HasPrefix(line, []byte("://")) {
		return nil
	}
	if end := bytes.IndexFunc(line, func(r rune) bool { return r > '~' || strings.ContainsRune(" \t\n*<[]`|\\", r) }); end >= 0 {
		line = line[:end]
	}
	n := len(bytes.TrimRight(line, "_~.,;!?)"))
	block.Advance(n)
	return ast.NewTextSegment(segment.WithStop(segment.Start + n))
}

// goldmark's work grows with the square of these, so bounding them keeps it linear in the source.
const (
	maxMarks = 4096 // inline markers between two blank lines
	maxDepth = 64   // lists and quotes around a line
)

// tooComplex reports whether source could make the parser slow or deep.
func tooComplex(source string) bool {
	marks, columns := 0, 0
	for line := range strings.Lines(source) {
		if strings.Trim(line, " \t\n") == "" {
			marks, columns = 0, 0
			continue
		}
		for _, c := range []byte(line) {
			if strings.IndexByte("*_~|[]<`", c) >= 0 {
				marks++
			}
		}
		// The parser fills a short table row with empty cells.
		marks += max(0, columns-len(line))
		if strings.Trim(line, " \t\n>|:-") == "" {
			columns = max(columns, strings.Count(line, "|"))
		}
		if marks > maxMarks || depth(line) > maxDepth {
			return true
		}
	}
	return strings.Count(source, `\|`) > maxMarks
}

// depth is an upper bound on the nesting of any list or quote that line opens.
func depth(line string) int {
	prefix := line[:len(line)-len(strings.TrimLeft(line, " \t\n>+-*.)0123456789"))]
	n := strings.Count(prefix, ">")
	for field := range strings.FieldsSeq(prefix) {
		field = strings.TrimLeft(field, ">0123456789")
		if len(field) == 1 {
			n++
		}
	}
	if n == 0 {
		return 0
	}
	indent := prefix[:len(prefix)-len(strings.TrimLeft(prefix, " \t>"))]
	return n + len(indent)/2 + 2*strings.Count(indent, "\t")
}

// Models write names, paths, globs and patterns in prose, where CommonMark would eat their characters.
// Two rules protect them: markup goes around words and not within them, and a word with any backslash
// that escapes nothing has no escapes at all.

// These match the text on one side of a marker.
var (
	wordContinues = lazyregexp.New(`^([_*]*\.?[[:alnum:]]|[/\\]|\(\))`)                // *test*.py
	wordStarted   = lazyregexp.New(`([[:alnum:]][_(\[]*|[/\\)\]=]|(^|[^.])\.)$`)       // a*b, src/*, count(*), .*
	globContinues = lazyregexp.New(`^([/)\],]|\.[^.]|_[[:alnum:]]+\.[[:alnum:]]|\.$)`) // *.go, */5, *_test.go
	// identifier is snake_case, or a name between double underscores. A capitalised __Word__ is bold.
	identifier = lazyregexp.New(`[[:alnum:]]_+[[:alnum:]]|^__([a-z0-9]+|[A-Z0-9]+)__$`)
	// call is an index and arguments, as in handlers[name](event), whose brackets lead to no address.
	call = lazyregexp.New(`^\[[^\[\]]{1,80}\]\([^:)]{0,80}\)`)
)

// contextBytes is how many bytes on each side of a marker can make it part of a name.
const contextBytes = 100

// protectNames stops a run of markers from opening or closing a style where it belongs to a name.
func protectNames(run *parser.Delimiter, source []byte) {
	from, to := run.Segment.Start, run.Segment.Stop
	before, after := string(source[max(0, from-contextBytes):from]), string(source[to:min(len(source), to+contextBytes)])
	left, right := lastRune(before), firstRune(after)
	var opens, closes bool
	switch {
	case run.Char == '_' && identifier().MatchString(before[len(strings.TrimRightFunc(before, inWord)):]+
		string(source[from:to])+after[:len(after)-len(strings.TrimLeftFunc(after, inWord))]):
	case isAlnum(left) && unicode.IsDigit(right): // 2*3, x**2
	case run.Char == '~' || run.Char == '*' && run.Length > 1:
		// Bold may mark letters of a word, or follow a slash as in **yes**/**no**, so only globs and powers are protected.
		isPower := (isAlnum(left) || left == ')') && right <= unicode.MaxASCII && !unicode.IsLetter(right)
		isGlob := strings.HasPrefix(after, "/*") || left == '/' && strings.ContainsRune(`/,;|"')]}`, right)
		opens = !isPower && !isGlob
		closes = right != '/' || !strings.ContainsRune(`/,;:|="'([{!`, left)
	default:
		opens = !wordStarted().MatchString(before) && !globContinues().MatchString(after)
		closes = !wordContinues().MatchString(after) && !strings.ContainsRune(`/\(`, left) && (left != '_' || run.Char != '*')
	}
	run.CanOpen, run.CanClose = run.CanOpen && opens, run.CanClose && closes
	run.Processor = pairing{delimiter(run.Char), left == '/', right == '/'}
}

func inWord(r rune) bool { return isAlnum(r) || r == '_' }

// pairing decides which runs of markers form a pair.
type pairing struct {
	delimiter
	slashBefore, slashAfter bool
}

// CanOpenCloser pairs neither *args with a closing **, nor the ends of **/node_modules/**.
func (m pairing) CanOpenCloser(opener, closer *parser.Delimiter) bool {
	other, _ := closer.Processor.(pairing)
	return opener.Char == closer.Char && opener.OriginalLength+closer.OriginalLength != 3 && (!m.slashAfter || !other.slashBefore)
}

var (
	// Chinese has no spaces, so its punctuation ends a word too.
	word = lazyregexp.New(`[^\s\x60\x{3000}-\x{303f}\x{ff00}-\x{ffef}]+`)
	// windowsPath starts with a drive, a variable, a dot or a server, and has single backslashes after it.
	windowsPath = lazyregexp.New(`(\b[A-Za-z]:|%\w+%|^[("'*]*(\.\.?|~))\\([^\\]|$)|^[("'*]*\\\\([[:alnum:]][\w.-]|[.?]\\)`)
	noEscape    = lazyregexp.New(`\\([\pL\pN?/]|\.[[:alnum:]])|^[("'*]*\^`)
)

// keepsBackslashes reports whether a word is a path or a regular expression.
func keepsBackslashes(word string) bool {
	return strings.Contains(word, `\`) && (windowsPath().MatchString(word) || noEscape().MatchString(strings.ReplaceAll(word, `\\`, "")))
}

var backslashesKey = parser.NewContextKey()

// keptBackslashes marks the bytes of the source whose backslashes show as typed.
func keptBackslashes(source []byte, pc parser.Context) []bool {
	kept, _ := pc.ComputeIfAbsent(backslashesKey, func() any {
		kept := make([]bool, len(source))
		pathEnd := -2 // of a path that may go on after a space, as in C:\Program Files (x86)\_old
		for _, at := range word().FindAllIndex(source, -1) {
			w := string(source[at[0]:at[1]])
			follows := at[0] == pathEnd+1 && source[pathEnd] == ' '
			isPath := strings.Contains(w, `\`) && windowsPath().MatchString(w) || follows && strings.IndexByte(w, '\\') > 0
			if isPath || keepsBackslashes(w) {
				for i := at[0]; i < at[1]; i++ {
					kept[i] = true
				}
			}
			if (isPath || follows && (unicode.IsUpper(firstRune(w)) || w[0] == '(')) && !strings.ContainsRune(`.,;:!?*"'`, lastRune(w)) {
				pathEnd = at[1]
			}
		}
		return kept
	}).([]bool)
	return kept
}

// names is a parser that keeps the backslashes and brackets of a name from being read as markup.
type names struct{}

func (names) Trigger() []byte { return []byte{'\\', '['} }

func (names) Parse(_ ast.Node, block text.Reader, pc parser.Context) ast.Node {
	line, segment := block.PeekLine()
	var n int
	switch {
	case line[0] == '\\' && keptBackslashes(block.Source(), pc)[segment.Start]:
		n = 1
	case line[0] == '[' && isAlnum(block.PrecendingCharacter()) && call().Match(line):
		n = bytes.IndexByte(line, ']') + 1
	default:
		return nil
	}
	block.Advance(n)
	node := ast.NewString(line[:n])
	node.SetRaw(true)
	return node
}

// Transform restores a path's backslash at the end of a line, which the parser has read as a line break.
func (names) Transform(document *ast.Document, reader text.Reader, pc parser.Context) {
	source := reader.Source()
	_ = ast.Walk(document, func(n ast.Node, entering bool) (ast.WalkStatus, error) { // which returns no error
		if t, ok := n.(*ast.Text); ok && entering && t.HardLineBreak() && source[t.Segment.Stop] == '\\' && keptBackslashes(source, pc)[t.Segment.Stop] {
			t.Segment.Stop++
		}
		return ast.WalkContinue, nil
	})
}
