// Package i18n translates the bot's own messages into each person's language.
//
// The English text is the key. A catalogue is a folder with a JSON object per topic, from English formats to
// translated ones, which may reorder arguments with %[2]s. A test finds every text in the source and checks the catalogues against them.
package i18n

import (
	"embed"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync"
	"unicode"
)

// Lang is a language. The empty one is English.
type Lang string

// The languages.
const (
	English  Lang = "en"
	Chinese  Lang = "zh"
	Japanese Lang = "ja"
)

// Translated lists the languages that have a catalogue.
func Translated() []Lang { return []Lang{Chinese, Japanese} }

// Parse reads a language tag such as zh-Hans, or a language's name. It returns "" for any other language.
func Parse(tag string) Lang {
	primary, _, _ := strings.Cut(strings.ReplaceAll(strings.ToLower(tag), "_", "-"), "-")
	switch primary {
	case "en", "english", "英文", "英语", "英語":
		return English
	case "zh", "cn", "chinese", "中文", "简体中文", "中国語":
		return Chinese
	case "ja", "jp", "japanese", "日本語", "日文", "日语":
		return Japanese
	}
	return ""
}

// Guess detects a text's language by its script, or returns "" if the text is too short.
// Words in any other script count as English, the fallback language.
func Guess(text string) Lang {
	var han, kana, words int
	inWord := false
	for _, r := range text {
		switch {
		case unicode.In(r, unicode.Hiragana, unicode.Katakana) || r == 'ー': // Unicode puts the long vowel in neither
			kana, inWord = kana+1, false
		case unicode.Is(unicode.Han, r):
			han, inWord = han+1, false
		case unicode.IsLetter(r) && !inWord:
			words, inWord = words+1, true
		default:
			inWord = !unicode.IsSpace(r) // so a URL or a path is at most one word
		}
	}
	switch {
	case han+kana >= max(2, words) && kana*5 >= han:
		return Japanese
	case han >= max(2, words):
		return Chinese
	case words >= 4 && han+kana == 0:
		return English
	}
	return ""
}

//go:embed */*.json
var files embed.FS

// catalogues are read when the first text is translated, which an English-speaking bot never does.
var catalogues = sync.OnceValue(func() map[Lang]map[string]string {
	all := map[Lang]map[string]string{}
	for _, lang := range Translated() {
		all[lang], _ = read(lang) // embedded, and checked by the test
	}
	return all
})

func read(lang Lang) (texts map[string]string, err error) {
	topics, err := files.ReadDir(string(lang))
	for _, topic := range topics {
		data, _ := files.ReadFile(string(lang) + "/" + topic.Name())
		if err := json.Unmarshal(data, &texts); err != nil {
			return nil, fmt.Errorf("%s/%s: %w", lang, topic.Name(), err)
		}
	}
	return texts, err
}

// Text is an English text that is translated when it is an argument of F.
type Text string

// F is fmt.Sprintf in the language. It also translates the arguments that are a Text or a Phrase, or come from Errorf.
func (l Lang) F(format string, args ...any) string {
	translated := make([]any, len(args))
	for i, arg := range args {
		switch arg := arg.(type) {
		case Text:
			translated[i] = l.translate(string(arg))
		case interface{ in(Lang) string }: // a Phrase, or an error that embeds one
			translated[i] = arg.in(l)
		default:
			translated[i] = arg
		}
	}
	return fmt.Sprintf(l.translate(format), translated...)
}

func (l Lang) translate(english string) string {
	if l != "" && l != English {
		if text, ok := catalogues()[l][english]; ok {
			return text
		}
	}
	return english
}

// Phrase is a text with its arguments, for when the language is not known yet.
type Phrase struct {
	format string
	args   []any
}

// Words returns a Phrase.
func Words(format string, args ...any) Phrase { return Phrase{format, args} }

// IsZero reports whether the phrase is empty.
func (p Phrase) IsZero() bool { return p.format == "" }

// String gives the phrase in English.
func (p Phrase) String() string { return p.in(English) }

func (p Phrase) in(l Lang) string { return l.F(p.format, p.args...) }

// Error is a refusal: an error that is fit to show to the person or the model that asked.
type Error struct {
	Phrase
	cause error
}

func (e *Error) Error() string { return e.String() }
func (e *Error) Unwrap() error { return e.cause }

// IsSentence tells an error that stands by itself from one in Go's style, which needs words around it.
func (e *Error) IsSentence() bool { return strings.HasSuffix(e.format, ".") }

// Errorf returns an Error.
func Errorf(format string, args ...any) error { return &Error{Phrase: Words(format, args...)} }

// Show wraps an error, unless it is nil or one already, as an Error with its own text.
func Show(err error) error {
	if _, shown := errors.AsType[*Error](err); shown || err == nil {
		return err
	}
	return &Error{Words("%v", err), err}
}
