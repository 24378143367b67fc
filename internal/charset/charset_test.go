package charset

import (
	"strings"
	"testing"
	"unicode/utf8"

	"golang.org/x/text/encoding/simplifiedchinese"
)

const prose = "明天上午九点停水，请各位住户提前储水。模块目录为只读，谢谢。"

func TestDecode(t *testing.T) {
	for name, c := range map[string]struct{ data, want string }{
		"empty":              {"", ""},
		"UTF-8":              {"你好 é 🙂 \uFFFD", "你好 é 🙂 \uFFFD"},
		"UTF-8, marked":      {"\xef\xbb\xbfa: 你", "a: 你"},
		"UTF-16LE":           {"\xff\xfea\x00\r\x00\n\x00\x60\x4f", "a\n你"},
		"UTF-16BE":           {"\xfe\xff\x00a\xd8\x3d\xde\x42", "a🙂"},
		"CRLF":               {"a\r\nb\rc\r\n", "a\nb\rc\n"},
		"GBK":                {"name,\xc4\xe3\xba\xc3\r\n", "name,你好\n"},
		"GBK, a stray byte":  {"\xc4\xe3\xba\xc3\xff\xc4\xe3", "你好\uFFFD你"},
		"GB18030":            {"\x94\x39\xfc\x36", "😀"},
		"a stray byte":       {prose + "\xa0" + prose, prose + "\uFFFD" + prose},
		"a stray, and short": {"café \xff", "café \uFFFD"},
		"a stray, marked":    {"\xef\xbb\xbf你\xff好", "你\uFFFD好"},
		"cut in a character": {prose[:len(prose)-1], strings.TrimSuffix(prose, "。") + "\uFFFD"},
	} {
		if got, ok := Decode([]byte(c.data)); !ok || got != c.want {
			t.Errorf("%s: got %q, %v; want %q", name, got, ok, c.want)
		}
	}
}

func TestShortGBKIsNotTakenForDamagedUTF8(t *testing.T) {
	runes := []rune(prose)
	for from := range runes {
		for to := from + 1; to <= len(runes); to++ {
			want := string(runes[from:to])
			data, err := simplifiedchinese.GBK.NewEncoder().Bytes([]byte(want))
			if err != nil {
				t.Fatal(err)
			}
			// A character or two may happen to be valid UTF-8, and then nothing tells.
			if got, _ := Decode(data); got != want && !utf8.Valid(data) {
				t.Errorf("got %q, want %q", got, want)
			}
		}
	}
}

func TestBinaryIsNotText(t *testing.T) {
	for _, data := range []string{"\x89PNG\r\n\x1a\n\x00\x00\x00\rIHDR", "PK\x03\x04\x14\x00", "\xff\xd8\xff\xe0\x00\x10JFIF", "\xff\xfe\x00\x00a\x00\x00\x00"} {
		if got, ok := Decode([]byte(data)); ok {
			t.Errorf("%q was read as %q", data, got)
		}
	}
}

func TestHead(t *testing.T) {
	for limit, want := range map[int]string{0: "", 1: "a", 3: "a", 4: "a你", 7: "a你", 8: "a你🙂", 99: "a你🙂"} {
		if got := Head("a你🙂", limit); got != want {
			t.Errorf("limit %d: got %q, want %q", limit, got, want)
		}
	}
}

func TestDecodeLines(t *testing.T) {
	for data, want := range map[string]string{
		"北京销售"[:11]:        "北京销\uFFFD",
		"北京"[:5] + " done": "北\uFFFD done",
		"北京销售"[:10] + "\n" + "上海销售"[:10] + "\n": "北京销\uFFFD\n上海销\uFFFD\n",
		"北京销售"[1:]:                          "\uFFFD京销售",
		"上海\r\n\xb1\xb1\xbe\xa9,42\r\ncafé": "上海\n北京,42\ncafé",
		"\xbf\xe9\xbf\xaa":                  "块开",
		"\xff\xfea\x00\n\x00\x60\x4f":       "a\n你",
	} {
		if got, ok := DecodeLines([]byte(data)); !ok || got != want {
			t.Errorf("%q: got %q, %v; want %q", data, got, ok, want)
		}
	}
}

func TestCutsFallBetweenCharacters(t *testing.T) {
	const text = " 北京\n\tis big "
	for i, c := range [][2]string{
		{Tail("北京", 5), "京"}, {Tail("北京", 2), ""}, {Tail("北京", 9), "北京"},
		{text[Start(text, 6):], text[4:]}, {OneLine(text), "北京 is big"}, {Brief(text, 5), "北"},
	} {
		if c[0] != c[1] {
			t.Errorf("case %d: got %q, want %q", i, c[0], c[1])
		}
	}
}

func TestWhatIsApprovedCanBeSeen(t *testing.T) {
	for command, want := range map[string]string{
		"ls 北京\n\techo 'é' \\n":    "ls 北京\n\techo 'é' \\n",
		"a\rb\x1b[2K\x7f":          "a⟨U+000D⟩b⟨U+001B⟩[2K⟨U+007F⟩",
		"\u200b\u2066\u00a0\u2028": "⟨U+200B⟩⟨U+2066⟩⟨U+00A0⟩⟨U+2028⟩",
		"\u3164\ufe0f\u2800":       "⟨U+3164⟩⟨U+FE0F⟩⟨U+2800⟩",
		"\U000e0041":               "⟨U+E0041⟩",
		"⟨U+200B⟩":                 "⟨U+27E8⟩U+200B⟩",
	} {
		if got := Visible(command); got != want {
			t.Errorf("%q shows as %q, want %q", command, got, want)
		}
	}
}
