package model

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"magpie/internal/lazyregexp"
	"magpie/store"
)

// parts is a reply's content, split up. Reasoning and calls come as text when the server has no parser for its model's markup.
type parts struct {
	answer   string // up to the first call: what follows one may be an invented result
	thinking string
	calls    []store.Call
	badCall  bool // there is a call that cannot be read
	reasoned bool // reasoning has come, in the content or beside it
	untagged bool // it had a closing tag but no opening one
}

// stage is how much of a reply has come.
type stage int

const (
	streaming stage = iota // trailing text that may yet turn out to be markup is held back
	truncated
	whole
)

// split separates the answer from reasoning and written calls. Markup within Markdown code is part of the answer.
// tools names those that can be called; without any, calls are not looked for.
func split(text string, tools []string, reasoned bool, at stage) parts {
	s := splitter{rest: text, tools: tools, stage: at, parts: parts{reasoned: reasoned}}
	for s.rest != "" && (!s.calling || at != streaming) {
		if n := len(s.kept); !s.calling && (n == 0 || s.kept[n-1] == '\n') {
			s.line()
		}
		i := strings.IndexAny(s.rest, "<[]◁{=`~\n")
		if i < 0 {
			s.keep(len(s.rest))
			break
		}
		s.keep(i)
		switch t := readTag(s.rest); {
		case s.rest[0] == '\n':
			s.keep(1)
		case s.rest[0] == '`' || s.rest[0] == '~':
			s.code()
		case s.stage == streaming && mayBecomeTag(s.rest):
			s.rest = ""
		case t.text != "":
			s.rest = s.rest[len(t.text):]
			s.tag(t)
		default:
			s.untaggedCall()
		}
	}
	if !s.calling {
		s.answer = string(bytes.TrimSpace(s.kept))
	}
	s.thinking = string(s.thought)
	return s.parts
}

// splitter moves text from rest into the answer (kept), the reasoning (thought) or the calls.
type splitter struct {
	parts
	rest            string
	tools           []string
	stage           stage
	kept, thought   []byte
	calling, fenced bool // a call has come, and was in a code block
	unclosed        bool // the rest has no tag that closes reasoning, so it need not be searched again
}

// keep moves n bytes to the answer.
func (s *splitter) keep(n int) {
	s.kept = append(s.kept, s.rest[:n]...)
	s.rest = s.rest[n:]
}

var (
	// bareChannel is gpt-oss's reasoning, from a server that has removed the special tokens.
	bareChannel = lazyregexp.New(`(?s)^analysis([A-Z].*?)(?:assistant(?:final|commentary|analysis)|$)`)
	// plainCallLine names a tool as Python, ReAct or a transcript would.
	plainCallLine = lazyregexp.New(`(?i)^(?:\[?(?:functions\.|call:)?([\w-]+)(?::\d+)?(?:\(\w+ ?=|\(\)\]|\(?\{["\w])|` +
		`(?:\[(?:calling tool|tool[ _]?call|tool): ?|<(?:tool|function)>)([\w-]+)|action: ([\w-]+)\s+action input:)`)
	// openLine matches an unfinished line that may still become a plainCallLine.
	openLine     = lazyregexp.New(`^(?:\[[^\]\n]*|(?:functions\.|call:)[\w:{-]*|[\w-]+[({]{1,2}\w*)$`)
	jsonCallHead = lazyregexp.New(`^[\[\s]*\{\s*["']name["']\s*:\s*["']([\w-]+)["']\s*,\s*["'](?:arguments|parameters)["']`)
	jsonStart    = lazyregexp.New(`^(?:\{|\[\s*(?:\{|$))`)
	recipient    = lazyregexp.New(`to=([\w.-]+)`)
	messageEnds  = lazyregexp.New(`<\|(?:end|start|channel)\|>`)
	// prose matches what follows a tag that is the subject of a sentence, and sentenceRest what follows an element within one.
	prose        = lazyregexp.New(`^(?:,? [a-z]+[ ,]|: | [-–—] |[：，]| ?(?:是|标签|表示|用于))`)
	sentenceRest = lazyregexp.New(`^(?:[,.;?)"'”，。、」]| [a-z(\p{Han}])`)
	// answerNames are the tags that a model may put around the answer that follows its reasoning.
	answerNames = []string{"answer", "final", "finalanswer", "output", "response"}
	trailingTag = lazyregexp.New(`(?:<[^<>\n]*>|functools)\s*$`)
)

// line handles the forms that have no tag, and so count only at the start of a line.
func (s *splitter) line() {
	if len(s.kept) == 0 {
		s.rest = strings.TrimLeftFunc(s.rest, unicode.IsSpace)
		if match := bareChannel().FindStringSubmatch(s.rest); match != nil && (s.stage != whole || !strings.HasSuffix(s.rest, match[1])) {
			s.think(match[1], s.rest[len(match[0]):])
		}
	}
	head := s.rest[:min(len(s.rest), maxTag)]
	begins := func(word string) bool { return strings.HasPrefix(word, s.rest) }
	switch {
	case strings.HasPrefix(head, "> "): // a quote is someone else's words
		quote, _, _ := strings.Cut(s.rest, "\n")
		s.keep(len(quote))
	case s.tools == nil:
	case s.beginsPlainCall(head):
		s.call("")
	case s.stage == streaming && head == s.rest && (openLine().MatchString(head) || slices.ContainsFunc(s.tools, begins) || begins("functions.") || begins("call:")):
		s.rest = ""
	}
}

func (s *splitter) beginsPlainCall(text string) bool {
	match := plainCallLine().FindStringSubmatch(text)
	return match != nil && s.knows(strings.Join(match[1:], ""))
}

func (s *splitter) knows(tool string) bool { return slices.Contains(s.tools, tool) }

// tag handles the tag that has just been read.
func (s *splitter) tag(t tag) {
	first := len(s.kept) == 0
	switch {
	case s.enclosed(), t.isReasoning() && !strings.Contains(t.name, "think") && !t.special && s.inDocument():
		s.kept = append(s.kept, t.text...)
	case t.text == "<|start|>" || t.text == "<|channel|>":
		s.channel(t)
	case t.closes && t.isReasoning() && !s.isMentioned():
		if !s.reasoned { // the opening tag was part of the prompt
			*s = splitter{rest: s.rest, tools: s.tools, stage: s.stage, thought: s.kept, parts: parts{reasoned: true, untagged: true}}
		}
	case !t.closes && (t.isReasoning() || first && openingReasoningName().MatchString(t.name)):
		s.reasoning(t)
	case !t.closes && s.opensCall(t):
		if n := s.example(t); n > 0 {
			s.kept = append(s.kept, t.text...)
			s.keep(n)
		} else {
			s.call(t.text)
		}
	case (t.special || t.closes && t.isCall() && s.tools != nil) && !s.isMentioned(): // such as a token that ends the turn
	case s.reasoned && slices.Contains(answerNames, t.name) && // unless it is the root of some XML
		(first && !strings.HasPrefix(strings.TrimSpace(s.rest), "<") || t.closes && blank(s.rest) && s.root().name != t.name):
	default:
		s.kept = append(s.kept, t.text...)
	}
}

func (s *splitter) think(thought, rest string) {
	s.thought, s.rest, s.reasoned = append(s.thought, thought...), rest, true
}

// reasoning hides the element that t opens, unless a sentence only names the tag.
func (s *splitter) reasoning(t tag) {
	body, after, closed := s.rest, "", false
	if !s.unclosed {
		body, after, closed = t.cutElement(s.rest)
		s.unclosed = !closed
	}
	last, _ := utf8.DecodeLastRune(s.kept)
	switch {
	case strings.HasSuffix(t.text, "/>"):
	case !t.isReasoning() && s.stage == whole && blank(after), // the element is the whole answer
		s.inListItem() && inSentence(s.rest),
		!closed && s.stage == whole && prose().MatchString(body):
		s.kept = append(s.kept, t.text...)
	case s.atLineStart():
		s.think(body, after)
	case closed && last == ' ' && len(body) <= len(" ... ") && inSentence(after),
		// A sentence mentions both tags, with a few words between them.
		closed && len(body) <= maxBetween && !strings.ContainsAny(body, "\n。") && s.afterWord() && (unicode.Is(unicode.Han, last) || inSentence(body) && inSentence(after)):
		s.kept = append(s.kept, t.text...)
		s.keep(len(s.rest) - len(after))
	case !closed && s.stage != streaming && (inSentence(body) || unicode.IsLetter(last)):
		s.kept = append(s.kept, t.text...)
	default:
		s.think(body, after)
	}
}

// channel reads a message of gpt-oss, whose header says whether it is reasoning, a call or the answer.
func (s *splitter) channel(t tag) {
	header, _, found := strings.Cut(s.rest[:min(len(s.rest), maxTag)], "<|message|>")
	body := strings.TrimPrefix(s.rest[len(header):], "<|message|>")
	to := recipient().FindStringSubmatch(header)
	switch {
	case !found && to == nil && s.stage != streaming && inSentence(s.rest):
		s.kept = append(s.kept, t.text...)
	case to != nil && s.tools != nil:
		reader := callReader{rest: body}
		s.addCalls(reader.read(to[1]))
		s.rest = reader.rest
	case strings.Contains(header, "analysis"):
		end := len(body)
		if at := messageEnds().FindStringIndex(body); at != nil {
			end = at[0]
		}
		s.think(body[:end], body[end:])
	case found || s.stage == streaming:
		s.rest = body
	default:
		s.rest = strings.TrimPrefix(strings.TrimPrefix(s.rest, "assistant"), "final")
	}
}

// opensCall reports whether t begins a call, rather than being part of a sentence or of some XML.
func (s *splitter) opensCall(t tag) bool {
	after := strings.TrimLeftFunc(s.rest, unicode.IsSpace)
	structured := after == "" || strings.IndexAny(after, "<{[") == 0
	isTool := func(tool string) bool {
		return strings.HasPrefix(t.text, "<"+tool+">") || strings.HasPrefix(t.text, "<"+tool+" ")
	}
	switch named := functionName().MatchString(t.name) && t.subject != ""; {
	case s.tools == nil:
		return false
	case t.name == "tools" && !t.special:
		return s.stage == streaming && after == "" || strings.HasPrefix(after, "{")
	case slices.ContainsFunc(s.tools, isTool):
		return s.atLineStart() && !s.inDocument() && (structured || strings.Contains(t.text, "="))
	case t.isCall(), named && (s.knows(t.subject) || strings.HasSuffix(t.name, "invoke")):
	case strings.HasPrefix(t.text, "<function="), strings.HasPrefix(t.text, "<parameter="):
	default:
		return false
	}
	word := writtenName().FindStringSubmatch(after)
	known := word != nil && s.knows(word[1])
	if s.atLineStart() {
		return known || t.subject != "" || !prose().MatchString(s.rest)
	}
	if next := readTag(s.rest); next.closes && t.subject == "" {
		return !inSentence(s.rest[len(next.text):])
	}
	return structured || known || !inSentence(s.rest) && s.rest[0] < utf8.RuneSelf
}

// example returns the remaining length of a call that stands in the middle of a sentence, and so is only an example. Otherwise it returns 0.
func (s *splitter) example(t tag) int {
	if s.calling || !s.afterWord() {
		return 0
	}
	if _, after, closed := t.cutElement(s.rest); closed && sentenceRest().MatchString(after) {
		return len(s.rest) - len(after)
	}
	return 0
}

// call reads the calls that begin with the text just read.
func (s *splitter) call(opening string) {
	reader := callReader{rest: s.rest, whole: s.stage == whole}
	var calls []store.Call
	if t := readTag(opening); !parameterName().MatchString(t.name) && !strings.HasPrefix(t.name, "argkey") {
		calls = reader.read(t.subject)
	}
	s.addCalls(calls)
	s.rest = reader.rest
}

// addCalls ends the answer and adds calls. Nil calls mean that a call could not be read.
func (s *splitter) addCalls(calls []store.Call) {
	if !s.calling {
		s.calling, s.answer = true, string(bytes.TrimSpace(trailingTag().ReplaceAll(s.kept, nil)))
	}
	s.calls = append(s.calls, calls...)
	s.badCall = s.badCall || calls == nil
}

// untaggedCall takes a call that has no known tag but names a tool, or else keeps the text.
func (s *splitter) untaggedCall() {
	head := s.rest[:min(len(s.rest), maxTag)]
	switch {
	case s.tools == nil:
	case strings.HasPrefix(head, "=functions.") && bytes.HasSuffix(s.kept, []byte("to")):
		s.kept, s.rest = s.kept[:len(s.kept)-len("to")], s.rest[1:]
		s.call("")
		return
	case jsonStart().MatchString(head):
		s.json()
		return
	case head[0] == '[' && s.beginsPlainCall(head):
		s.addCalls(nil)
	}
	s.keep(1)
}

// json takes a JSON value as calls, or keeps as much of it as is valid.
func (s *splitter) json() {
	var value json.RawMessage
	decoder := json.NewDecoder(strings.NewReader(s.rest))
	err := decoder.Decode(&value)
	length := int(decoder.InputOffset())
	if broken, ok := errors.AsType[*json.SyntaxError](err); ok {
		length = min(max(1, int(broken.Offset)-1), len(s.rest))
	} else if err != nil {
		length = len(s.rest)
	}
	calls := parseCalls(value)
	isCall := s.areCalls(calls) || s.beginsCall(s.rest[:min(len(s.rest), maxTag)])
	switch inText := bytes.HasSuffix(s.kept, []byte(" ")) && !s.atLineStart() && !s.calling; {
	case isCall && !inText:
		s.addCalls(calls)
	case isCall && blank(s.rest[length:]): // it ends a sentence, which may as well give an example
		s.addCalls(nil)
	case s.stage != streaming || !errors.Is(err, io.ErrUnexpectedEOF):
		s.kept = append(s.kept, s.rest[:length]...)
	}
	s.rest = s.rest[length:]
}

// areCalls reports whether untagged JSON holds calls of known tools, rather than data with a field called name.
func (s *splitter) areCalls(calls []store.Call) bool {
	return calls != nil && !slices.ContainsFunc(calls, func(c store.Call) bool { return !s.knows(c.Name) || c.Args == "" })
}

// beginsCall is like areCalls, for JSON that may be broken.
func (s *splitter) beginsCall(text string) bool {
	match := jsonCallHead().FindStringSubmatch(text)
	return match != nil && s.knows(match[1])
}

// isMentioned reports whether the tag just read is used as a word in a sentence.
func (s *splitter) isMentioned() bool {
	last, _ := utf8.DecodeLastRune(s.kept)
	return strings.ContainsRune(` >"'“(`, last) && (!s.atLineStart() || s.inListItem()) && inSentence(s.rest)
}

// enclosed reports whether the tag just read has quotes, brackets or emphasis around it.
func (s *splitter) enclosed() bool {
	last, _ := utf8.DecodeLastRune(s.kept)
	next, _ := utf8.DecodeRuneInString(s.rest)
	return slices.Contains([]string{"**", `""`, "''", "“”", "「」", "()", "（）"}, string([]rune{last, next}))
}

// afterWord reports whether the answer so far stops within a sentence, perhaps at a quotation mark.
func (s *splitter) afterWord() bool {
	last, _ := utf8.DecodeLastRune(bytes.TrimRight(s.kept, ` ,"'“「(`))
	return unicode.IsLetter(last) || bytes.HasSuffix(s.kept, []byte(` "`))
}

// inListItem reports whether the line so far is the bullet or number of a list item.
func (s *splitter) inListItem() bool {
	before := bytes.TrimRight(s.kept, " \t")
	return s.atLineStart() && 0 < len(before) && len(before) < len(s.kept) && before[len(before)-1] != '\n'
}

// root is the tag that the answer begins with.
func (s *splitter) root() tag { return readTag(string(s.kept[:min(len(s.kept), maxTag)])) }

// inDocument reports whether the answer is XML or HTML, whose elements may have any name.
func (s *splitter) inDocument() bool {
	root := s.root()
	return bytes.HasPrefix(s.kept, []byte("<?xml")) || bytes.HasPrefix(s.kept, []byte("<!")) ||
		strings.HasPrefix(root.text, "<") && !slices.Contains(answerNames, root.name) && !bytes.Contains(bytes.ToLower(s.kept[:min(len(s.kept), maxTag)]), []byte("</"+root.name+">"))
}

// inSentence reports whether what follows a tag suggests that the tag is only mentioned.
func inSentence(after string) bool {
	next, _ := utf8.DecodeRuneInString(after)
	return strings.ContainsRune(` ,.;:?)"'”，。、`, next)
}

// atLineStart looks past indentation and the marks of lists and quotes.
func (s *splitter) atLineStart() bool {
	before := bytes.TrimRight(s.kept, " \t>-*+.0123456789")
	return len(before) == 0 || before[len(before)-1] == '\n'
}

// code keeps the fenced block or code span that a run of backticks or tildes opens, or else the run alone.
func (s *splitter) code() {
	mark, n := s.rest[:1], runLength(s.rest)
	if n >= 3 && s.atLineStart() {
		if info, _, _ := strings.Cut(s.rest[n:], "\n"); mark == "~" || !strings.Contains(info, mark) {
			s.fence(n, strings.TrimSpace(info))
			return
		}
	}
	if mark == "~" {
		s.keep(n)
		return
	}
	for i := n; i < len(s.rest); {
		switch {
		case s.rest[i] == '`':
			closing := runLength(s.rest[i:])
			i += closing
			if closing == n {
				s.keep(i)
				return
			}
		case strings.HasPrefix(s.rest[i:], "\n\n"): // a span ends with its paragraph
			s.keep(n)
			return
		default:
			i++
		}
	}
	if s.stage == streaming && n == len(s.rest) {
		s.rest = "" // it may become the fence of a call
		return
	}
	if i := strings.IndexAny(s.rest, "<[{◁"); s.stage == streaming && i >= 0 {
		s.rest = s.rest[:i] // whether this is code is not known yet
	}
	s.keep(n)
}

// fence keeps a block of code in the answer. It is read as a call instead if its label says so, or if it is a call in JSON and the whole reply.
func (s *splitter) fence(n int, label string) {
	length := fenceLength(s.rest, n)
	_, body, _ := strings.Cut(s.rest[:length], "\n")
	body = strings.TrimRight(strings.TrimSpace(body), "`~ \n")
	after := strings.TrimSpace(s.rest[length:])
	alone := len(s.kept) == 0 && (after == "" || strings.HasPrefix(after, "```")) && !s.calling || s.fenced
	switch {
	case s.tools == nil:
	case readTag("<" + label + ">").isCall():
		s.addCalls((&callReader{rest: body}).read(""))
		s.rest = s.rest[length:]
		return
	case s.stage == streaming && (!strings.Contains(s.rest, "\n") || alone && (body == "" || body[0] == '{' || body[0] == '[')):
		s.rest = ""
		return
	case alone:
		if calls := parseCalls([]byte(body)); s.areCalls(calls) || s.beginsCall(body) {
			s.addCalls(calls)
			s.rest, s.fenced = s.rest[length:], true
			return
		}
	}
	s.keep(length)
}

// runLength counts how often text's first byte is repeated.
func runLength(text string) int { return len(text) - len(strings.TrimLeft(text, text[:1])) }

// fenceLength measures the block that text opens with a fence of n marks. An unclosed one takes the rest.
func fenceLength(text string, n int) int {
	length := 0
	for line := range strings.Lines(text) {
		marks := strings.Trim(line, " \t\r\n>")
		if length > 0 && len(marks) >= n && strings.Trim(marks, text[:1]) == "" {
			return length + len(line)
		}
		length += len(line)
	}
	return length
}

// tag is a piece of a model's own markup, reduced to what its many spellings share.
type tag struct {
	text    string // as it was written; empty if there is no tag
	name    string // in lower case, without separators or a word for beginning and ending
	subject string // the f of <function=f> and <invoke name="f">
	closes  bool
	special bool // it has bars, as a tokenizer's special tokens do
}

const (
	maxTag = 200
	// maxBetween is the most that a sentence puts between the two tags that it names.
	maxBetween = 40
	// miniMax comes before each tag of that model's calls.
	miniMax = "]<]minimax[>["
)

var (
	// The spellings are Kimi's <|open|>think<|sep|> and ◁think▷, Mistral's [THINK], and all in angle brackets.
	anyTag = lazyregexp.New(`^(?:<(\|(?:open|close)\|>[^<>\n]+)<\|sep\|>|◁(/?\w+)▷|\[(/?[A-Z_]+)\]|(?:\]<\]minimax\[>\[)?<([^<>\n]+)>)`)
	// tagStart matches what more text may turn into a tag.
	tagStart = lazyregexp.New(`^(?:<\|(?:open|close)\|>[^<>\n]*(?:<[^<>\n]*)?|◁/?\w*|\[/?\w*|(?:\]<\]minimax\[>\[)?<(?:[^<>\s][^<>\n]*)?)$`)
	tagParts = lazyregexp.New(`^([/|｜][/|｜ ]*(?:DSML[/|｜ ]*|open\|>|close\|>)?| [|｜] DSML [|｜] )?(\pL[\pL\w▁-]*(?::[\w-]+)?)([ =].*?)?([/|｜]*)$`)
	subject  = lazyregexp.New(`^(?:=| (?:.* )?(?:name|tool|key) ?= ?)["']?([^"'\s]+)`)

	reasoningName = lazyregexp.New(`(?:^|:)[a-z]*(?:think|thinking|thoughts?|reasoning|scratchpad|monologue|思考)(?:process|content|block|trace|steps?|过程)?(?:$|:)`)
	// These can also be part of an answer, so they count only as its first word.
	openingReasoningName = lazyregexp.New(`(?:^|:)(?:analysis|reflection|reflect|reason|rationale|deliberation|planning|internal|scratch|cot)$`)
	callName             = lazyregexp.New(`(?:tool|function)(?:call|use|request|code|sep)|^(?:usemcptool|usetool|pythontag|args)$|(?:^|:)argkey`)
	specialCallName      = lazyregexp.New(`^(?:tools?|calls?|action|plugin|python|invoke)$`)
	functionName         = lazyregexp.New(`(?:^|:)(?:function|invoke|tool|call)$`)
	parameterName        = lazyregexp.New(`(?:^|:)(?:parameter|param|argument|arg)$`)
)

// readTag returns the tag that text begins with.
func readTag(text string) tag {
	match := anyTag().FindStringSubmatch(text[:min(len(text), maxTag)])
	if match == nil {
		return tag{}
	}
	parts := tagParts().FindStringSubmatch(strings.Join(match[1:], ""))
	if parts == nil {
		return tag{}
	}
	before, name, attributes, after := parts[1], strings.ToLower(parts[2]), parts[3], parts[4]
	t := tag{text: match[0], special: strings.ContainsAny(before+after, "|｜")}
	t.closes = strings.Contains(before, "/") || before == "|close|>" || t.text == "<|call|>" || // gpt-oss
		before == "" && after == "|" // Gemma
	if match := subject().FindStringSubmatch(attributes); match != nil {
		t.subject = match[1]
	}
	t.name = strings.Join(strings.FieldsFunc(name, func(r rune) bool { return r == '_' || r == '▁' || r == '-' }), "")
	for _, edge := range []string{"beginof", "startof", "endof", "begin", "start", "end", "prefix", "suffix"} {
		rest, found := strings.CutPrefix(t.name, edge)
		if !found && t.special {
			rest, found = strings.CutSuffix(t.name, edge)
		}
		if found {
			t.name, t.closes = rest, t.closes || strings.HasPrefix(edge, "end") || edge == "suffix"
			break
		}
	}
	return t
}

// mayBecomeTag reports whether text, which runs to the end of what has come, may be the start of a tag.
func mayBecomeTag(text string) bool {
	return len(text) < maxTag && (tagStart().MatchString(text) || strings.HasPrefix(miniMax, text))
}

// isCall reports whether the tag is one that only tool calls have.
func (t tag) isCall() bool {
	return callName().MatchString(t.name) && (t.name != "args" || t.text == "[ARGS]") || t.special && specialCallName().MatchString(t.name)
}

// cutElement returns what comes before and after the tag that closes t.
func (t tag) cutElement(text string) (body, after string, closed bool) {
	for at := 0; ; at++ {
		next := strings.IndexAny(text[at:], "<[]◁")
		if next < 0 {
			return text, "", false
		}
		at += next
		if end := readTag(text[at:]); end.closes && (end.name == t.name || t.isReasoning() && end.isReasoning()) {
			return text[:at], text[at+len(end.text):], true
		}
	}
}

// isReasoning reports whether the tag is one of reasoning. Gemma's only channel is for that.
func (t tag) isReasoning() bool {
	return reasoningName().MatchString(t.name) || t.text == "<|channel>" || t.text == "<channel|>"
}
