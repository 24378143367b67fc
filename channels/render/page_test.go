package render

import (
	"slices"
	"strings"
	"testing"

	"golang.org/x/net/html"
)

func TestPage(t *testing.T) {
	const away = `" target="_blank" rel="noopener noreferrer">`
	for source, want := range map[string]string{
		"**注意：**后 ~~a~~ 3~5":                "<p><strong>注意：</strong>后 <del>a</del> 3~5</p>",
		"a <img src=x onerror=y>":           "<p>a &lt;img src=x onerror=y&gt;</p>",
		"<script>\nx()\n</script>":          "<pre>&lt;script&gt;\nx()\n&lt;/script&gt;</pre>",
		"[a](javascript:x) [b](/api/v1/me)": "<p>a b</p>",
		"[a](&#106;avascript:x) <data:x,y>": "<p>a data:x,y</p>",
		"![cat](https://e.org/c?a&b)":       `<p><a href="https://e.org/c?a&amp;b` + away + "cat</a></p>",
		"see https://e.org/a_b_":            `<p>see <a href="https://e.org/a_b` + away + "https://e.org/a_b</a>_</p>",
		"|a|\n|-:|\n|1|":                    `<td align="right">1</td>`,
	} {
		if got := Page(source); !strings.Contains(got, want) {
			t.Errorf("%q gave %q, want %q", source, got, want)
		}
	}
}

func FuzzPageRunsAndLoadsNothing(f *testing.F) {
	f.Add("```\"><b x=\n1\n```\n- [x] [![a](http://b \"c\")](<http://d\" e=\">) <!-- <i> --> ||s||")
	tags := strings.Fields("p br hr h1 h2 h3 h4 h5 h6 ul ol li blockquote pre code strong em del span a input table thead tbody tr th td")
	f.Fuzz(func(t *testing.T, source string) {
		for page := html.NewTokenizer(strings.NewReader(Page(source))); page.Next() != html.ErrorToken; {
			token := page.Token()
			if token.Type != html.TextToken && !slices.Contains(tags, token.Data) {
				t.Errorf("%q gave %v", source, token)
			}
			for _, a := range token.Attr {
				link := a.Key == "href" && (strings.HasPrefix(strings.ToLower(a.Val), "http") || strings.HasPrefix(strings.ToLower(a.Val), "mailto:"))
				if !link && !slices.Contains(strings.Fields("target rel class start align type checked disabled"), a.Key) {
					t.Errorf("%q gave %v", source, token)
				}
			}
		}
	})
}
