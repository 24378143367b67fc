package model

import (
	"regexp"
	"strings"
	"sync"
)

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

func pattern(expression string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(expression) })
}

var (
	// The spellings are Kimi's <|open|>think<|sep|> and ◁think▷, Mistral's [THINK], and all in angle brackets.
	anyTag = pattern(`^(?:<(\|(?:open|close)\|>[^<>\n]+)<\|sep\|>|◁(/?\w+)▷|\[(/?[A-Z_]+)\]|(?:\]<\]minimax\[>\[)?<([^<>\n]+)>)`)
	// tagStart matches what more text may turn into a tag.
	tagStart = pattern(`^(?:<\|(?:open|close)\|>[^<>\n]*(?:<[^<>\n]*)?|◁/?\w*|\[/?\w*|(?:\]<\]minimax\[>\[)?<(?:[^<>\s][^<>\n]*)?)$`)
	tagParts = pattern(`^([/|｜][/|｜ ]*(?:DSML[/|｜ ]*|open\|>|close\|>)?| [|｜] DSML [|｜] )?(\pL[\pL\w▁-]*(?::[\w-]+)?)([ =].*?)?([/|｜]*)$`)
	subject  = pattern(`^(?:=| (?:.* )?(?:name|tool|key) ?= ?)["']?([^"'\s]+)`)

	reasoningName = pattern(`(?:^|:)[a-z]*(?:think|thinking|thoughts?|reasoning|scratchpad|monologue|思考)(?:process|content|block|trace|steps?|过程)?(?:$|:)`)
	// These can also be part of an answer, so they count only as its first word.
	openingReasoningName = pattern(`(?:^|:)(?:analysis|reflection|reflect|reason|rationale|deliberation|planning|internal|scratch|cot)$`)
	callName             = pattern(`(?:tool|function)(?:call|use|request|code|sep)|^(?:usemcptool|usetool|pythontag|args)$|(?:^|:)argkey`)
	specialCallName      = pattern(`^(?:tools?|calls?|action|plugin|python|invoke)$`)
	functionName         = pattern(`(?:^|:)(?:function|invoke|tool|call)$`)
	parameterName        = pattern(`(?:^|:)(?:parameter|param|argument|arg)$`)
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
