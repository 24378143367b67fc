package i18n

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"
)

// maxHelp is the length of a command's description that Discord accepts.
const maxHelp = 100

var (
	verbPattern    = regexp.MustCompile(`(?s)%([-+# 0-9.]*)(?:\[(\d+)\])?(.?)`)
	commandPattern = regexp.MustCompile(`\B/[a-z]\w*`) // not the slash in Asia/Tokyo
)

// verb is one use of an argument, which is counted from 1.
type verb struct {
	arg  int
	spec string // the flags and the letter
}

// verbs lists a format's verbs in the order of their arguments.
func verbs(format string) (all []verb) {
	arg := 0
	for _, match := range verbPattern.FindAllStringSubmatch(format, -1) {
		if match[0] == "%%" {
			continue
		}
		if arg++; match[2] != "" {
			arg, _ = strconv.Atoi(match[2])
		}
		all = append(all, verb{arg, match[1] + match[3]})
	}
	slices.SortFunc(all, func(a, b verb) int { return cmp.Or(a.arg-b.arg, cmp.Compare(a.spec, b.spec)) })
	return all
}

func hasWords(format string) bool {
	return strings.ContainsFunc(verbPattern.ReplaceAllString(format, ""), unicode.IsLetter)
}

func fitsMenu(help string) bool { return utf8.RuneCountInString(help) <= maxHelp }

func readCatalogue(t *testing.T, lang Lang) (entries map[string]string) {
	t.Helper()
	entries, err := read(lang)
	if err != nil {
		t.Fatal(err)
	}
	return entries
}

// check holds a catalogue to the texts of a source. Each fault ends with the line that it is about.
func check(entries map[string]string, texts map[string]bool) (faults []string) {
	all := slices.AppendSeq(slices.Collect(maps.Keys(texts)), maps.Keys(entries))
	slices.Sort(all)
	for _, english := range slices.Compact(all) {
		isHelp, used := texts[english]
		translation, present := entries[english]
		var advice string
		switch {
		case !present:
			advice = "add and translate"
		case !used:
			advice = "nothing uses this; remove"
		default:
			advice = review(english, translation, isHelp)
		}
		if advice != "" {
			faults = append(faults, fmt.Sprintf("%s:\n  %s: %s,", advice, quote(english), quote(translation)))
		}
	}
	return faults
}

// review says what to do about a translation, or "" if it is sound.
func review(english, translation string, isHelp bool) string {
	foreign := func(r rune) bool { return r > unicode.MaxASCII && unicode.IsLetter(r) }
	switch {
	case translation == english || !strings.ContainsFunc(translation, foreign):
		return "translate"
	case !slices.Equal(verbs(english), verbs(translation)):
		return "use the verbs of the English, reordered only with indexes such as %[2]s, in"
	case isHelp && !fitsMenu(translation):
		return fmt.Sprintf("shorten to %d characters", maxHelp)
	}
	kept := commandPattern.FindAllString(translation, -1)
	for _, command := range commandPattern.FindAllString(english, -1) {
		if !slices.Contains(kept, command) {
			return "keep " + command + " in"
		}
	}
	return ""
}

func quote(text string) string {
	var out strings.Builder
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(text) // a string always encodes
	return strings.TrimSpace(out.String())
}

func TestCheckPrintsTheLine(t *testing.T) {
	got := check(map[string]string{"Old": "旧", "Kept": "留", "Blank": ""}, map[string]bool{"New\n<\"%s\">": false, "Kept": false, "Blank": false})
	want := []string{
		"translate:\n" + `  "Blank": "",`,
		"add and translate:\n" + `  "New\n<\"%s\">": "",`,
		"nothing uses this; remove:\n" + `  "Old": "旧",`,
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestReview(t *testing.T) {
	for _, c := range []struct{ english, translation, want string }{
		{"%s has %d", "%s 有 %d", ""},
		{"%s has %d", "%[2]d 属于 %[1]s", ""},
		{"%d%% in Asia/tokyo", "东京 %d%%", ""},
		{"Send /help.", "请发送/help。", ""},
		{"Show", strings.Repeat("长", maxHelp), ""},
		{"Show", strings.Repeat("长", maxHelp+1), "shorten"},
		{"Stop", " ", "translate"},
		{"Stop", "Stop", "translate"},
		{"Stop.", "Stop。", "translate"},
		{"%s has %d", "%d 属于 %s", "use"},
		{"%s has %d", "%s 有", "use"},
		{"%s and %s", "%[2]s 和 %s", "use"},
		{"Not %q", "不是 %s", "use"},
		{"All", "全部 100%", "use"},
		{"Send /help.", "请发送帮助。", "keep"},
		{"Send /link.", "请发送 /links。", "keep"},
	} {
		if got, _, _ := strings.Cut(review(c.english, c.translation, true), " "); got != c.want {
			t.Errorf("review(%q, %q) begins with %q, want %q", c.english, c.translation, got, c.want)
		}
	}
}
