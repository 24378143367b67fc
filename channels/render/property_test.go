package render

import (
	"bytes"
	"encoding/json"
	"encoding/xml"
	"errors"
	"html"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"magpie/store"
)

var (
	dialects = []Dialect{Plain, Telegram, Discord, QQ}

	tag             = regexp.MustCompile(`<[^<>]*>`)
	safeLink        = regexp.MustCompile(`(?i)^(https?|mailto):`)
	webURL          = regexp.MustCompile(`https?://\S+`)
	telegramMention = regexp.MustCompile(`(?i)\B@\w|tg://`)
	qqMention       = regexp.MustCompile(`(?i)<@|<qqbot-|@everyone`)
	fenceLine       = regexp.MustCompile("^(?:> )?(`{3,})[\\w+#.-]*$")
)

// check fails unless the platform would take every part. It returns their text without tags or fences.
func check(t *testing.T, parts []store.Part, d Dialect, limit int) (shown []string) {
	t.Helper()
	for _, p := range parts {
		text, counted, err := p.Markup, p.Markup, error(nil)
		switch d {
		case Plain:
			if p.Markup != p.Plain {
				err = errors.New("markup in the plain dialect")
			}
		case Telegram:
			text, err = readHTML(p.Markup)
			counted = text
		default:
			text, err = readFences(p.Markup)
		}
		switch {
		case err != nil:
		case Length(counted) > limit || Length(p.Plain) > limit:
			err = errors.New("too long")
		case strings.TrimSpace(text) == "" || strings.TrimSpace(p.Plain) == "":
			err = errors.New("blank")
		case !utf8.ValidString(p.Markup) || !utf8.ValidString(p.Plain):
			err = errors.New("a character is cut")
		case d == Telegram && mentions(p.Plain), d == QQ && qqMention.MatchString(p.Markup+"\n"+p.Plain):
			err = errors.New("pings")
		}
		if err != nil {
			t.Fatalf("dialect %d, limit %d: %v: %q", d, limit, err, p)
		}
		shown = append(shown, text)
	}
	return shown
}

func mentions(text string) bool {
	return telegramMention.MatchString(webURL.ReplaceAllString(text, " "))
}

// readHTML applies Telegram's rules and returns the visible text.
func readHTML(markup string) (string, error) {
	var open []string
	var text, prose string
	entities := 0
	// XML has no place for these two, which Telegram takes.
	markup = strings.NewReplacer("\ufffe", "\ufffd", "\uffff", "\ufffd").Replace(markup)
	for decoder := xml.NewDecoder(strings.NewReader(markup)); ; {
		token, err := decoder.Token()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return "", err
		}
		switch token := token.(type) {
		case xml.StartElement:
			name := token.Name.Local
			path := strings.TrimPrefix(strings.Join(append(open, name), " "), "blockquote ")
			isStyle := slices.Contains([]string{"a", "b", "i", "s", "tg-spoiler"}, name) && !slices.Contains(open, "code") && !slices.Contains(open, "pre")
			if slices.Contains(open, name) || !isStyle && !slices.Contains([]string{"blockquote", "code", "pre", "pre code"}, path) {
				return "", errors.New("bad nesting: " + path)
			}
			if name == "a" && !safeLink.MatchString(token.Attr[0].Value) {
				return "", errors.New("bad link")
			}
			open = append(open, name)
			entities++
		case xml.EndElement:
			open = open[:len(open)-1]
		case xml.CharData:
			text += string(token)
			if slices.Contains(open, "code") || slices.Contains(open, "pre") {
				token = []byte(" ")
			}
			prose += string(token)
		}
	}
	if entities > 90 || len(markup) > 32768 {
		return "", errors.New("too much markup")
	}
	if mentions(prose) {
		return "", errors.New("pings")
	}
	return text, nil
}

// readFences checks that each code block is closed and not empty, and returns the other lines.
func readFences(markup string) (string, error) {
	var lines []string
	fence, start := "", 0
	for line := range strings.SplitSeq(markup, "\n") {
		switch m := fenceLine.FindStringSubmatch(line); {
		case m != nil && fence == "":
			fence, start = m[1], len(lines)
		case m != nil && m[1] == fence:
			if fence = ""; strings.TrimSpace(strings.Join(lines[start:], "")) == "" {
				return "", errors.New("empty code block")
			}
		default:
			lines = append(lines, line)
		}
	}
	if fence != "" {
		return "", errors.New("open code block")
	}
	return strings.Join(lines, "\n"), nil
}

// lost returns the visible characters of want, from the first that got does not have in order.
func lost(want, got string) string {
	for i, r := range want {
		if unicode.IsGraphic(r) && !unicode.IsSpace(r) {
			_, rest, ok := strings.Cut(got, string(r))
			if !ok {
				return want[i:]
			}
			got = rest
		}
	}
	return ""
}

func plainOf(parts []store.Part) (text string) {
	for _, p := range parts {
		text += p.Plain
	}
	return text
}

type example struct{ Section, Markdown, HTML string }

// specificationExamples returns those of CommonMark and its extensions.
func specificationExamples(t *testing.T) (examples []example) {
	data, err := os.ReadFile("../../../shared/data/markdown.jsonl")
	if errors.Is(err, fs.ErrNotExist) {
		t.Skip("the CommonMark examples are not beside this checkout")
	} else if err != nil {
		t.Fatal(err)
	}
	for line := range bytes.Lines(data) {
		var e example
		if err := json.Unmarshal(line, &e); err != nil {
			t.Fatal(err)
		}
		examples = append(examples, e)
	}
	return examples
}

func TestSpecificationExamples(t *testing.T) {
	limits := []int{16, 60, 2000}
	for i, example := range specificationExamples(t) {
		want := []string{html.UnescapeString(tag.ReplaceAllString(example.HTML, ""))}
		if strings.Contains(example.HTML, "<table>\n<thead>") { // cells change their order
			want = strings.Fields(want[0])
		}
		for j, d := range dialects { // each example meets every dialect and every limit
			limit := limits[(i+j)%len(limits)]
			parts := Markdown(example.Markdown, d, limit)
			for _, got := range []string{strings.Join(check(t, parts, d, limit), ""), plainOf(parts)} {
				for _, text := range want {
					if rest := lost(text, got); rest != "" {
						t.Errorf("dialect %d, limit %d: %q lost %q: %q", d, limit, example.Markdown, rest, got)
					}
				}
			}
		}
	}
}

// Keeping every marker would lose nothing either, so this counts the examples of emphasis that read as specified.
// The others have a marker within a word, __foo__, runs of unequal length, or a link or tag that plain text shows.
func TestMostSpecifiedEmphasisIsRead(t *testing.T) {
	read, total := 0, 0
	for _, example := range specificationExamples(t) {
		if strings.Contains(example.Section, "mphasis") {
			total++
			want := strings.TrimSpace(html.UnescapeString(tag.ReplaceAllString(example.HTML, "")))
			if plainOf(Markdown(example.Markdown, Plain, 0)) == want {
				read++
			}
		}
	}
	if read <= total*2/3 {
		t.Errorf("only %d of %d are read", read, total)
	}
}

// holds checks what is true of every input: parts are valid, and cutting loses nothing.
func holds(t *testing.T, source string, d Dialect, limit int) {
	t.Helper()
	parts := Markdown(source, d, limit)
	check(t, parts, d, limit)
	if !slices.Equal(parts, Markdown(source, d, limit)) {
		t.Fatalf("%q renders in two ways", source)
	}
	unquoted := strings.ReplaceAll(plainOf(Markdown(source, d, 0)), ">", "")
	// Whether a table with links is a grid depends on the limit, and with it the order of its cells.
	if rest := lost(unquoted, plainOf(parts)); rest != "" && !strings.Contains(source, "-") {
		t.Fatalf("dialect %d, limit %d: %q lost %q", d, limit, source, rest)
	}
	parts = Literal(source, d, limit)
	if rest := lost(source, strings.Join(check(t, parts, d, limit), "")) + lost(source, plainOf(parts)); rest != "" {
		t.Fatalf("dialect %d, limit %d: literal %q lost %q", d, limit, source, rest)
	}
}

func TestRandomMarkup(t *testing.T) {
	pieces := strings.Split("word,字,。,😀,e\u0301, , , ,\n,\n,\n\n,\t,*,**,_,~~,||,`,```,\n```\n,\n> ,\n- ,\n1. ,\n# ,    ,[,],](https://e.org/a),](tg://x),!,<,>,<b>,&,&#10;,\\,@,@ann,<@1>,@everyone,a.sh,C:\\,/,a[0](,|,\n|a|b|\n|-|-|\n,\xff", ",")
	random := rand.New(rand.NewPCG(1, 2))
	for range 150 {
		var source strings.Builder
		for range random.IntN(50) {
			source.WriteString(pieces[random.IntN(len(pieces))])
		}
		holds(t, source.String(), dialects[random.IntN(len(dialects))], 4+random.IntN(120))
	}
}

func FuzzRender(f *testing.F) {
	for d := range dialects {
		f.Add("> **a** [b](https://e.org) @c `d`\n\n1. ||e||\n   ```go\n   f\n   ```\n\n"+wideTable, uint8(d), uint8(40))
	}
	f.Fuzz(func(t *testing.T, source string, d, limit uint8) {
		holds(t, source, dialects[int(d)%len(dialects)], 4+int(limit))
	})
}
