package render

import (
	"bytes"
	"strings"
	"unicode"

	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/parser"
	"github.com/yuin/goldmark/text"

	"magpie/internal/lazyregexp"
)

// Models write names, paths, globs and patterns in prose, where CommonMark would eat their characters.
// Two rules keep them: markup stands around words and not within them, and a word with one backslash
// that escapes nothing has no escapes at all.

// These match the text on one side of a marker.
var (
	wordGoesOn   = lazyregexp.New(`^([_*]*\.?[[:alnum:]]|[/\\]|\(\))`)                // *test*.py
	wordHasBegun = lazyregexp.New(`([[:alnum:]][_(\[]*|[/\\)\]=]|(^|[^.])\.)$`)       // a*b, src/*, count(*), .*
	globGoesOn   = lazyregexp.New(`^([/)\],]|\.[^.]|_[[:alnum:]]+\.[[:alnum:]]|\.$)`) // *.go, */5, *_test.go
	// identifier is snake_case, or a name between double underscores. A capitalised __Word__ is bold.
	identifier = lazyregexp.New(`[[:alnum:]]_+[[:alnum:]]|^__([a-z0-9]+|[A-Z0-9]+)__$`)
	// call is an index and arguments, as in handlers[name](event), whose brackets lead to no address.
	call = lazyregexp.New(`^\[[^\[\]]{1,80}\]\([^:)]{0,80}\)`)
)

// nearby is how many bytes on each side of a marker can make it part of a name.
const nearby = 100

// spareNames stops a run of markers from opening or closing a style where it belongs to a name.
func spareNames(run *parser.Delimiter, source []byte) {
	from, to := run.Segment.Start, run.Segment.Stop
	before, after := string(source[max(0, from-nearby):from]), string(source[to:min(len(source), to+nearby)])
	left, right := lastRune(before), firstRune(after)
	var opens, closes bool
	switch {
	case run.Char == '_' && identifier().MatchString(before[len(strings.TrimRightFunc(before, inWord)):]+
		string(source[from:to])+after[:len(after)-len(strings.TrimLeftFunc(after, inWord))]):
	case isAlnum(left) && unicode.IsDigit(right): // 2*3, x**2
	case run.Char == '~' || run.Char == '*' && run.Length > 1:
		// Bold may mark letters of a word, or follow a slash as in **yes**/**no**, so only globs and powers are spared.
		isPower := (isAlnum(left) || left == ')') && right <= unicode.MaxASCII && !unicode.IsLetter(right)
		isGlob := strings.HasPrefix(after, "/*") || left == '/' && strings.ContainsRune(`/,;|"')]}`, right)
		opens = !isPower && !isGlob
		closes = right != '/' || !strings.ContainsRune(`/,;:|="'([{!`, left)
	default:
		opens = !wordHasBegun().MatchString(before) && !globGoesOn().MatchString(after)
		closes = !wordGoesOn().MatchString(after) && !strings.ContainsRune(`/\(`, left) && (left != '_' || run.Char != '*')
	}
	run.CanOpen, run.CanClose = run.CanOpen && opens, run.CanClose && closes
	run.Processor = marks{delimiter(run.Char), left == '/', right == '/'}
}

func inWord(r rune) bool { return isAlnum(r) || r == '_' }

// marks decides which runs are a pair.
type marks struct {
	delimiter
	slashBefore, slashAfter bool
}

// CanOpenCloser pairs neither *args with a closing **, nor the ends of **/node_modules/**.
func (m marks) CanOpenCloser(opener, closer *parser.Delimiter) bool {
	other, _ := closer.Processor.(marks)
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

// names steps over the backslashes and brackets that belong to a name.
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

// Transform gives a path the last backslash of its line back, which the parser has taken for a line break.
func (names) Transform(document *ast.Document, reader text.Reader, pc parser.Context) {
	source := reader.Source()
	_ = ast.Walk(document, func(n ast.Node, entering bool) (ast.WalkStatus, error) { // which returns no error
		if t, ok := n.(*ast.Text); ok && entering && t.HardLineBreak() && source[t.Segment.Stop] == '\\' && keptBackslashes(source, pc)[t.Segment.Stop] {
			t.Segment.Stop++
		}
		return ast.WalkContinue, nil
	})
}
