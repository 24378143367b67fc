package document

import (
	"strings"
	"testing"
)

func TestArticleLosesItsSurroundings(t *testing.T) {
	prose := "<p>" + strings.Repeat("The river rose, and the town moved uphill. ", 12) + "</p>"
	page := `<title>Flood report</title><nav><a href="/login">Sign in</a></nav><article>` + prose +
		`<p>See <a href="../map?x=1">the map</a>.</p><table><tr><th>Day</th><th>Level</th></tr><tr><td>Mon</td><td>4.2</td></tr></table>` +
		prose + `</article><footer>Cookie policy</footer>`
	text := must(readHTML([]byte(page), origin{URL: "https://example.com/news/today/"}))
	wantInOrder(t, text, "# Flood report", "The river rose", "[the map](https://example.com/news/map?x=1)", "| Day | Level |", "| Mon | 4.2 |")
	wantNone(t, text, "Sign in", "Cookie")
}

func TestPageWithoutAnArticle(t *testing.T) {
	for page, want := range map[string]string{
		`<nav><a href="a">A</a></nav><ul><li>one<li>two</ul>`:                                   "[A](https://example.com/a)\n\n- one\n- two",
		`<base href="/docs/"><a href="a">A</a>`:                                                 "[A](https://example.com/docs/a)",
		`<title>Hi</title><h1>Hi</h1>`:                                                          "# Hi",
		`<a name=top></a><a href="javascript:go()">A</a><img src="data:image/png;base64,AAAA">`: "A",
		`<table><tr><td>a</td><td>b</td></tr><tr><td><ul><li>c</ul></table>`:                    "a b\n\n- c",
		`<table><tr><td colspan=999999999 rowspan=999999999>a<td>b</table>`:                     "a b",
		`<body style="opacity:0"><div id="js_content" style="visibility:hidden">a`:              "a",
		`<div style="font-size:0"><b style="font-size:9px;opacity:0.5">a</b></div>`:             "**a**",
		`<script>app()</script>`:                                                                "[The page shows no text. It may need a browser to run its scripts.]",
		`a<script>x</script><style>x</style><!--x--><template>x</template><noscript>x</noscript><i hidden>x</i><i aria-hidden=true>x</i>` +
			`<i style="color:red; DISPLAY : none !important">x</i><i style="visibility:hidden">x</i><i style="font-size:0px">x</i><i style="opacity:0">x</i>`: "a",
	} {
		if got, err := readHTML([]byte(page), origin{URL: "https://example.com/"}); err != nil || got != want {
			t.Errorf("%s: got %q, %v; want %q", page, got, err, want)
		}
	}
}

func TestPageCharsets(t *testing.T) {
	padding := "<!--" + strings.Repeat(" ", 2000) + "-->"
	for name, c := range map[string]struct{ page, header, want string }{
		"header":                {"\xa5\x78\xa5\x5f", "text/html; charset=big5", "台北"},
		"header before meta":    {"<meta charset=gbk>\xa5\x78\xa5\x5f", "text/html; charset=big5", "台北"},
		"a server's default":    {"<meta charset=gbk>\xb1\xb1\xbe\xa9", "text/html; charset=ISO-8859-1", "北京"},
		"late meta":             {padding + `<meta http-equiv="Content-Type" content="text/html; charset=euc-kr">` + "\xbc\xad\xbf\xef", "", "서울"},
		"GB18030 called GB2312": {"<meta charset=gb2312>\x94\x39\xfc\x36", "", "😀"},
		"no label, GBK":         {"\xb1\xb1\xbe\xa9", "text/html", "北京"},
		"no label, late UTF-8":  {padding + "北京", "", "北京"},
		"stale label":           {"<meta charset=gbk>北京", "", "北京"},
		"Latin-1":               {"<meta charset=latin1>caf\xe9", "", "café"},
		"UTF-16":                {"\xff\xfe\x17\x53\xac\x4e", "text/html; charset=gbk", "北京"},
		"a stray NUL":           {"a\x00b", "", "ab"},
	} {
		if got, err := readHTML([]byte(c.page), origin{ContentType: c.header}); err != nil || got != c.want {
			t.Errorf("%s: got %q, %v", name, got, err)
		}
	}
}

func TestEndlessNestingIsAnError(t *testing.T) {
	_, err := readHTML([]byte(strings.Repeat("<div>", 10_000)), origin{})
	wantError(t, err, "cannot be parsed")
}
