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
)

// markdownParser reads CommonMark with tables and task lists, and emphasis as a chat means it.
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

// styled is the node for what stands between two delimiters.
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
		return &styled{style: struck}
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
	run := parser.ScanDelimiter(line, before, 1, marks{delimiter: d})
	if run == nil {
		return nil
	}
	after, size := utf8.DecodeRune(line[run.Length:])
	run.Segment = segment.WithStop(segment.Start + run.Length)
	block.Advance(run.Length)

	if (d == '~' || d == '|') && run.Length != 2 { // 3~5 is a range
		return ast.NewTextSegment(run.Segment)
	}
	// CommonMark wants a space beyond a delimiter that touches punctuation. Chinese has no spaces.
	if d != '_' && (isCJK(before) || isCJK(after) || after == '“') {
		run.CanOpen = run.CanOpen || isCJK(before) && unicode.IsLetter(before) && size > 0 && !unicode.IsSpace(after)
		run.CanClose = run.CanClose || isCJK(after) && unicode.IsLetter(after) && !unicode.IsSpace(before)
		run.CanOpen = run.CanOpen || unicode.In(after, unicode.Ps, unicode.Pi)
		run.CanClose = run.CanClose || isCJK(before) && !unicode.In(before, unicode.Ps, unicode.Pi)
	}
	spareNames(run, block.Source())
	pc.PushDelimiter(run)
	return run
}

// isCJK reports whether r is a letter or a punctuation mark of Chinese, Japanese or Korean.
func isCJK(r rune) bool {
	return unicode.In(r, unicode.Han, unicode.Hiragana, unicode.Katakana, unicode.Hangul) ||
		'、' <= r && r <= '〿' || '！' <= r && r <= '･'
}

// bareURL steps over an address, so that /__init__.py in it is not read as emphasis.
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

// tangled reports whether source could make the parser slow or deep.
func tangled(source string) bool {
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
