package document

import (
	"bytes"
	"cmp"
	"fmt"
	"mime"
	"net/url"
	"slices"
	"strings"
	"unicode/utf8"

	readability "codeberg.org/readeck/go-readability/v2"
	"github.com/JohannesKaufmann/dom"
	"github.com/JohannesKaufmann/html-to-markdown/v2/converter"
	"github.com/JohannesKaufmann/html-to-markdown/v2/plugin/base"
	"github.com/JohannesKaufmann/html-to-markdown/v2/plugin/commonmark"
	"github.com/JohannesKaufmann/html-to-markdown/v2/plugin/strikethrough"
	"github.com/JohannesKaufmann/html-to-markdown/v2/plugin/table"
	"golang.org/x/net/html"
	"golang.org/x/net/html/atom"
	htmlcharset "golang.org/x/net/html/charset"
	"golang.org/x/text/encoding/simplifiedchinese"

	"magpie/internal/charset"
	"magpie/internal/lazyregexp"
)

// origin is where a page came from. It is zero for a file.
type origin struct{ ContentType, URL string }

func readHTML(data []byte, from origin) (string, error) {
	page, err := html.Parse(strings.NewReader(decodeHTML(data, from.ContentType)))
	if err != nil {
		return "", fmt.Errorf("the page cannot be parsed (%w): read its source, or open it in a browser", err)
	}
	removeUnseen(page)
	resolveLinks(page, from.URL)
	title := ""
	if n := firstNamed(page, "title"); n != nil {
		title = dom.CollectText(n)
	}
	if readability.CheckDocument(page) {
		if article, err := readability.FromDocument(page, nil); err == nil && article.Node != nil {
			page, title = article.Node, cmp.Or(article.Title(), title)
		}
	}
	tameTables(page)
	markdown, err := converter.NewConverter(converter.WithPlugins(
		base.NewBasePlugin(), commonmark.NewCommonmarkPlugin(), strikethrough.NewStrikethroughPlugin(),
		table.NewTablePlugin(
			table.WithHeaderPromotion(true), table.WithSkipEmptyRows(true),
			table.WithNewlineBehavior(table.NewlineBehaviorPreserve), table.WithCellPaddingBehavior(table.CellPaddingBehaviorMinimal)),
	)).ConvertNode(page)
	if err != nil {
		return "", damaged("page", err)
	}
	text := cmp.Or(strings.TrimSpace(string(markdown)), "[The page shows no text. It may need a browser to run its scripts.]")
	first, _, _ := strings.Cut(text, "\n")
	title = charset.OneLine(title)
	if title != "" && strings.TrimLeft(first, "# ") != title {
		text = "# " + title + "\n\n" + text
	}
	return text, nil
}

var declaredCharset = lazyregexp.New(`(?i)<(?:meta\s[^>]*charset|\?xml\s[^>]*encoding)\s*=\s*["']?\s*([\w-]+)`)

// decodeHTML believes the bytes before a label, since pages are often converted and left with their old one.
func decodeHTML(data []byte, contentType string) string {
	marked := bytes.HasPrefix(data, []byte("\xff\xfe")) || bytes.HasPrefix(data, []byte("\xfe\xff")) || bytes.HasPrefix(data, []byte("\xef\xbb\xbf"))
	surelyUTF8 := utf8.Valid(data) && slices.ContainsFunc(data, func(b byte) bool { return b >= utf8.RuneSelf })
	_, header, _ := mime.ParseMediaType(contentType) // a malformed header names no charset
	encoding, name := htmlcharset.Lookup(header["charset"])
	if encoding == nil || name == "windows-1252" { // which some servers send for any page
		if match := declaredCharset().FindSubmatch(data[:min(len(data), 64<<10)]); match != nil {
			// A label that could be read as ASCII is not in UTF-16.
			if e, n := htmlcharset.Lookup(string(match[1])); e != nil && !strings.HasPrefix(n, "utf-16") {
				encoding, name = e, n
			}
		}
	}
	if name == "gbk" {
		encoding = simplifiedchinese.GB18030
	}
	if encoding != nil && name != "utf-8" && !marked && !surelyUTF8 {
		if text, err := encoding.NewDecoder().Bytes(data); err == nil {
			return string(text)
		}
	}
	text, ok := charset.Decode(data)
	if !ok { // browsers pass over a stray NUL
		text, _ = charset.Decode(bytes.ReplaceAll(data, []byte{0}, nil))
	}
	return text
}

// resolveLinks makes addresses absolute, and drops those that hold a script or a whole file.
func resolveLinks(page *html.Node, address string) {
	root, err := url.Parse(address)
	if err != nil {
		root = new(url.URL)
	}
	if n := firstNamed(page, "base"); n != nil {
		if declared, err := root.Parse(dom.GetAttributeOr(n, "href", "")); err == nil {
			root = declared
		}
	}
	for n := range page.Descendants() {
		for i, a := range n.Attr {
			if a.Key != "href" && a.Key != "src" {
				continue
			}
			switch target, err := root.Parse(strings.TrimSpace(a.Val)); {
			case err != nil:
			case target.Scheme == "data" || target.Scheme == "javascript":
				n.Attr[i].Val = ""
			case root.IsAbs() && len(root.String()) <= 2048: // a longer one would multiply the page's size
				n.Attr[i].Val = target.String()
			}
		}
		if n.DataAtom == atom.A && dom.GetAttributeOr(n, "href", "") == "" {
			rename(n, "span")
		}
	}
}

func firstNamed(root *html.Node, name string) *html.Node {
	return dom.FindFirstNode(root, func(n *html.Node) bool { return dom.NodeName(n) == name })
}
