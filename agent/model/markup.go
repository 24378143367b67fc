package model

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"strings"
	"unicode/utf8"
)

// The tags that reach us when a server has no parser for its model's reasoning or calls.
const (
	thinkOpen  = "<think>"
	thinkClose = "</think>"
	callOpen   = "<tool_call>"
	callClose  = "</tool_call>"
)

// parts is a reply's content, taken apart.
type parts struct {
	answer   string
	thinking string
	calls    []string // the bodies of <tool_call> tags
	reasoned bool     // reasoning has come, in the content or beside it
	untagged bool     // it had a closing tag but no opening one
}

// split separates the answer from reasoning and written tool calls. Tags within Markdown code
// are part of the answer. Unless text is whole, an end that may yet turn out to be markup is held back.
func split(text string, reasoned, whole bool) parts {
	s := splitter{rest: text, whole: whole, parts: parts{reasoned: reasoned}}
	for s.rest != "" {
		switch i := strings.IndexAny(s.rest, "<`~"); {
		case i < 0:
			s.keep(len(s.rest))
		case i > 0:
			s.keep(i)
		case s.rest[0] == '<':
			s.tag()
		default:
			s.code()
		}
	}
	s.answer = string(bytes.TrimSpace(s.kept))
	s.thinking = string(s.thought)
	return s.parts
}

type splitter struct {
	parts
	rest          string
	whole         bool
	kept, thought []byte
}

// keep moves n bytes to the answer.
func (s *splitter) keep(n int) {
	s.kept = append(s.kept, s.rest[:n]...)
	s.rest = s.rest[n:]
}

// skip drops tag if it comes next.
func (s *splitter) skip(tag string) (found bool) {
	s.rest, found = strings.CutPrefix(s.rest, tag)
	return found
}

func (s *splitter) tag() {
	switch {
	case s.skip(thinkOpen):
		if body, ok := s.element(thinkOpen, thinkClose, 0); ok {
			s.thought = append(s.thought, body...)
			s.reasoned = true
		}
	case s.skip(thinkClose):
		if bytes.HasSuffix(s.kept, []byte(" ")) && !s.atLineStart() && inSentence(s.rest) {
			s.kept = append(s.kept, thinkClose...)
		} else if !s.reasoned { // the opening tag was part of the prompt
			s.thought, s.kept, s.calls = s.kept, nil, nil
			s.reasoned, s.untagged = true, true
		}
	case s.skip(callOpen):
		if body, ok := s.element(callOpen, callClose, s.jsonLength()); ok {
			s.calls = append(s.calls, body)
		}
	case s.skip(callClose):
	case !s.whole && startsTag(s.rest):
		s.rest = ""
	default:
		s.keep(1)
	}
}

// element takes the body of an element, whose closing tag lies past offset if it has one.
// It reports false if the body may be cut, or the tag is only spoken of.
func (s *splitter) element(opening, closing string, offset int) (string, bool) {
	body := s.rest
	if i := strings.Index(body[offset:], closing); i >= 0 {
		s.rest = body[offset+i+len(closing):]
		return body[:offset+i], true
	}
	if s.whole && !s.atLineStart() && inSentence(body) && !strings.ContainsAny(body, "{<") {
		s.kept = append(s.kept, opening...)
		return "", false
	}
	s.rest = ""
	return body, s.whole
}

// jsonLength measures the JSON value that comes next, since a string in it may hold a closing tag.
func (s *splitter) jsonLength() int {
	decoder := json.NewDecoder(strings.NewReader(s.rest))
	if err := decoder.Decode(new(json.RawMessage)); errors.Is(err, io.ErrUnexpectedEOF) && !s.whole {
		return len(s.rest)
	} else if err != nil {
		return 0
	}
	return int(decoder.InputOffset())
}

// inSentence reports whether what follows a tag suggests that it is only spoken of.
func inSentence(after string) bool {
	next, _ := utf8.DecodeRuneInString(after)
	return strings.ContainsRune(" ,.，。", next)
}

func startsTag(text string) bool {
	return strings.HasPrefix(thinkOpen, text) || strings.HasPrefix(thinkClose, text) ||
		strings.HasPrefix(callOpen, text) || strings.HasPrefix(callClose, text)
}

// atLineStart looks past indentation and the marks of lists and quotes.
func (s *splitter) atLineStart() bool {
	before := bytes.TrimRight(s.kept, " \t>-*+.0123456789")
	return len(before) == 0 || before[len(before)-1] == '\n'
}

// code keeps the fenced block or code span that a run of backticks or tildes opens, or else the run alone.
func (s *splitter) code() {
	mark, n := s.rest[:1], run(s.rest)
	if n >= 3 && s.atLineStart() {
		if info, _, _ := strings.Cut(s.rest[n:], "\n"); mark == "~" || !strings.Contains(info, mark) {
			s.keep(fenceLength(s.rest, n))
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
			closing := run(s.rest[i:])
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
	if i := strings.IndexByte(s.rest, '<'); !s.whole && i >= 0 {
		s.rest = s.rest[:i] // whether this is code is not known yet
	}
	s.keep(n)
}

// run counts how often text's first byte is repeated.
func run(text string) int { return len(text) - len(strings.TrimLeft(text, text[:1])) }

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
