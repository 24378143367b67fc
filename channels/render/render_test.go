package render

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"magpie/store"
)

func markups(parts []store.Part) []string {
	var out []string
	for _, p := range parts {
		out = append(out, p.Markup)
	}
	return out
}

const wideTable = "| City | Country | Population | Founded | Known for |\n|-|-|-|-|-|\n| Lisbon | Portugal | 545,000 | 1200 BC | trams |\n| Oslo | Norway | | 1040 | fjords |"

func TestMarkdown(t *testing.T) {
	for _, c := range []struct {
		d            Dialect
		source, want string
	}{
		{Telegram, "**Ann <ann@example.org>** & a<b", "<b>Ann &lt;ann@example.org&gt;</b> &amp; a&lt;b"},
		{Telegram, "**注意：**明天停水", "<b>注意：</b>明天停水"},
		{Telegram, "他说**“好”**了，**备注:**无，**注：**OK", "他说<b>“好”</b>了，<b>备注:</b>无，<b>注：</b>OK"},
		{Telegram, "**甲**，**乙**。", "<b>甲</b>，<b>乙</b>。"},
		{Discord, "**注意：**明天停水", "**注意：**明天停水"},
		{QQ, "**注意：**明天停水", "**注意：**\u200a明天停水"},
		{Plain, "**注意：**明天停水", "注意：明天停水"},

		{Telegram, "# T\n\n*a* ~~b~~ ||c|| `d<`\nnext\n\n---", "<b>T</b>\n\n<i>a</i> <s>b</s> <tg-spoiler>c</tg-spoiler> <code>d&lt;</code>\nnext\n\n" + rule},
		{Discord, "# T\n\n_a_ ~~b~~ ||c|| ``d`e`` **f `g` h**", "**T**\n\n*a* ~~b~~ ||c|| `` d`e `` **f `g` h**"},
		{QQ, "||c|| **a**_b_", "c **a**\u200a*b*"},
		{Telegram, "**a `b`** ||`c`||", "<b>a </b><code>b</code> <tg-spoiler>c</tg-spoiler>"},
		{Telegram, "2*3*4 in 3~5 or 6~7 days, a || b", "2*3*4 in 3~5 or 6~7 days, a || b"},
		{Telegram, "<b>x</b> &lt; &notes; \\&amp;", "&lt;b&gt;x&lt;/b&gt; &lt; &amp;notes; &amp;amp;"},
		{Plain, "<div>\n  *x* &amp;\n</div>", "<div>\n  *x* &amp;\n</div>"},
		{Plain, "a\x1b[2J\r\nb&#27;", "a[2J\nb"},
		{Plain, "[only]: /definition", "[only]: /definition"},

		{Telegram, "To do:\n- a\n  1. b\n  2. c\n- [x] d\n- [ ] e", "To do:\n• a\n  1. b\n  2. c\n• ☑ d\n• ☐ e"},
		{Discord, "7. a\n\n   ```sh\n   ls\n   ```\n8. b", "7. a\n\n```sh\nls\n```\n\n8. b"},
		{Telegram, "> a\n>\n> > b\n\nc", "<blockquote>a\n\n│ b</blockquote>\n\nc"},
		{Discord, "> a\n> b\n\nc", "> a\n> b\n\nc"},
		{Discord, "````\n```\n````", "```\n``\u2060`\n```"},
		{QQ, "````\n```\n````", "````\n```\n````"},
		{Telegram, "```go\n@a < b\n```", `<pre><code class="language-go">@a &lt; b</code></pre>`},
		{Telegram, "```\"><x\na\n```", "<pre>a</pre>"},

		{Telegram, "[a](https://e.org/?b=1&c=\"2\") ![pic](http://e.org/p.png)", `<a href="https://e.org/?b=1&amp;c=%222%22">a</a> <a href="http://e.org/p.png">pic</a>`},
		{Discord, "[a](https://e.org/(b)) [m](mailto:m@e.org)", "[a](https://e.org/%28b%29) [m](mailto:m@e.org)"},
		{QQ, "[1] (see above), f (x)", `[1] \(see above), f (x)`},
		{Plain, "[a](https://e.org) [https://e.org](https://e.org)", "a (https://e.org) https://e.org"},
		{Telegram, "[a](javascript:x) [b](http://localhost:80)", "a (javascript:x) b (http://localhost:80)"},

		{Telegram, "@ann 请@bob a@e.org https://e.org/@ann @**cy**", "@\u2060ann 请@\u2060bob a@e.org https://e.org/@ann @\u2060<b>cy</b>"},
		{Telegram, "[Ann](tg://user?id=1)", "Ann (tg:\u2060//user?id=1)"},
		{QQ, "<@1> <qqbot-at-everyone /> `@everyone`", "<\u2060@1> <\u2060qqbot-at-everyone /> `@\u2060everyone`"},
		{Discord, "<@1> @everyone", "<@1> @everyone"},
		{Telegram, "run ./a/setup.sh. See example.com, e.org/a.py, https://e.org/b.md, a@b.pl", "run <code>./a/setup.sh</code>. See example.com, e.org/a.py, https://e.org/b.md, a@b.pl"},

		{Discord, "| 名 | n |\n|-|-:|\n| a | 100 |\n| 北京 | 2 |", "```\n名      n\n----  ---\na     100\n北京    2\n```"},
		{QQ, "| a | b |\n|-|-|\n| 1 | 2 | 3 |", "**a**: 1\n**b**: 2 | 3"},
		{Telegram, wideTable + "\n\nsee setup.sh", "<b>City</b>: Lisbon\n<b>Country</b>: Portugal\n<b>Population</b>: 545,000\n<b>Founded</b>: 1200 BC\n<b>Known for</b>: trams\n\n" +
			"<b>City</b>: Oslo\n<b>Country</b>: Norway\n<b>Founded</b>: 1040\n<b>Known for</b>: fjords\n\nsee <code>setup.sh</code>"},
	} {
		if got := markups(Markdown(c.source, c.d, 2000)); !slices.Equal(got, []string{c.want}) {
			t.Errorf("dialect %d, %q:\n got %q\nwant %q", c.d, c.source, got, c.want)
		}
	}
}

func TestProseIsLeftAlone(t *testing.T) {
	for _, text := range []string{
		"a<b & c>d", "/allow like_this telegram:12 and_that", "5 * 3 = 15 (roughly) [sic] #1 ~2 a|b", `C:\Users\ann`, "*.go",
		"https://e.org/_a_/__init__.py?x=1&y=~z", "你好，世界！\n第二行\n\n第三段", "Steps:\n1. one\n2. two", "- a\n  - b",
	} {
		for _, d := range []Dialect{Plain, Discord, QQ} {
			want := []store.Part{{Markup: text, Plain: text}}
			if a, b := Markdown(text, d, 2000), Literal(text, d, 2000); !slices.Equal(a, want) || !slices.Equal(b, want) {
				t.Errorf("dialect %d changed %q: Markdown %q, Literal %q", d, text, a, b)
			}
		}
	}
}

func TestLiteral(t *testing.T) {
	for _, c := range []struct {
		d          Dialect
		text, want string
	}{
		{Telegram, "**a** <b> &amp; /new@my_bot", "**a** &lt;b&gt; &amp;amp; /new@my_bot"},
		{Discord, "**a** _b_ `c` ||d|| [e](f) \\.", "\\*\\*a\\*\\* _b\\_ \\`c\\` \\|\\|d\\|\\| [e]\\(f) \\\\."},
		{Discord, "# a\n> b\n-# c\n3. d\n7. e\n8. f", "\\# a\n\\> b\n\\-# c\n3. d\n7\\. e\n8\\. f"},
		{QQ, "[a]: /b \"c\"\n[d]: two words", "\\[a]: /b \"c\"\n[d]: two words"},
		{QQ, "a\n===\n```\n+ b", "a\n\\===\n\\`\\`\\`\n\\+ b"},
	} {
		if got, want := Literal(c.text, c.d, 2000), []store.Part{{Markup: c.want, Plain: c.text}}; !slices.Equal(got, want) {
			t.Errorf("dialect %d:\n got %q\nwant %q", c.d, got, want)
		}
	}
}

func TestWhereTextIsCut(t *testing.T) {
	const family = "👨‍👩‍👧"
	for _, c := range []struct {
		source string
		limit  int
		want   []string
	}{
		{" \n\t\u200b", 20, nil},
		{"one two three", 0, []string{"one two three"}},
		{"one two three\n\nfour\nfive six", 22, []string{"one two three", "four\nfive six"}},
		{"one two three\nfour. five six", 22, []string{"one two three", "four. five six"}},
		{"One two three. Four five six", 22, []string{"One two three.", "Four five six"}},
		{"一二三四五。六七八九十", 8, []string{"一二三四五。", "六七八九十"}},
		{family + family, 13, []string{family, family}},
		{"**one two three four**", 14, []string{"**one two**", "**three four**"}},
		{"> one two three four", 12, []string{"> one two", "> three four"}},
		{"```go\na\n  b c d e f g h\n```", 25, []string{"```go\na\n```", "```go\n  b c d e f g h\n```"}},
		{"see the [two words](http://e.org/a)", 30, []string{"see the", "[two words](http://e.org/a)"}},
	} {
		if got := markups(Markdown(c.source, Discord, c.limit)); !slices.Equal(got, c.want) {
			t.Errorf("%q at %d:\n got %q\nwant %q", c.source, c.limit, got, c.want)
		}
	}
}

func TestLongCodeKeepsItsLines(t *testing.T) {
	var lines []string
	for i := range 125 {
		lines = append(lines, fmt.Sprintf("if x < %d { /* 行😀😀😀😀 */ row%03dz() }", i, i))
	}
	for _, opening := range []string{"go", strings.Repeat("x", 1987)} {
		source := "```" + opening + "\n" + strings.Join(lines, "\n") + "\n```"
		for _, d := range dialects {
			parts := Markdown(source, d, 2000)
			all := strings.Join(check(t, parts, d, 2000), "\n")
			if len(parts) > 5 || !strings.HasSuffix(strings.Join(strings.Fields(all), " "), strings.Join(lines, " ")) {
				t.Errorf("dialect %d: %d parts: %q", d, len(parts), all)
			}
			for _, line := range lines {
				if strings.Count(all, line) != 1 {
					t.Errorf("dialect %d cut %q", d, line)
				}
			}
		}
	}
}

func TestTelegramsOtherLimits(t *testing.T) {
	for _, source := range []string{
		strings.Repeat("**a** ", 300),
		strings.Repeat("[a](https://e.org/"+strings.Repeat("&", 1000)+") ", 12),
	} {
		parts := Markdown(source, Telegram, 30000)
		if check(t, parts, Telegram, 30000); len(parts) < 2 {
			t.Errorf("%.20q fits one part", source)
		}
	}
}

func TestTangledSourceShowsAsTyped(t *testing.T) {
	for name, source := range map[string]string{
		"quotes":     strings.Repeat(">", 5000) + " a",
		"lists":      strings.Repeat("- ", 5000) + "a",
		"links":      strings.Repeat("[a](", 5000),
		"emphasis":   strings.Repeat("*a **b ", 5000),
		"cells":      strings.Repeat("|a", 500) + "\n" + strings.Repeat("|-", 500) + strings.Repeat("\nb", 500),
		"headings":   "|" + strings.Repeat("h", 5000) + "|\n|-|" + strings.Repeat("\nb", 500),
		"references": "[a]: /" + strings.Repeat("u", 5000) + strings.Repeat("\n\n[a]", 500),
	} {
		if got := markups(Markdown(source, Plain, 0)); !slices.Equal(got, []string{strings.TrimSpace(source)}) {
			t.Errorf("%s was parsed", name)
		}
	}
}

func BenchmarkMarkdown(b *testing.B) {
	section := "## Plan\n\nSome **bold** words, `code`, 中文，and a [link](https://e.org) for a@e.org.\n\n- one\n- two\n\n```go\nif a < b {\n\treturn\n}\n```\n\n" + wideTable + "\n\n"
	for d, name := range []string{"plain", "telegram", "discord", "qq"} {
		for _, n := range []int{1, 50, 500} {
			source := strings.Repeat(section, n)
			b.Run(fmt.Sprintf("%s/%dB", name, len(source)), func(b *testing.B) {
				b.SetBytes(int64(len(source)))
				for b.Loop() {
					Markdown(source, Dialect(d), 2000)
				}
			})
		}
	}
}
