package document

import (
	"bytes"
	"cmp"
	"fmt"
	"mime"
	"net/url"
	"slices"
	"strconv"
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
	removeHidden(page)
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
	flattenTables(page)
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

// decodeHTML trusts the bytes over the declared charset, since converted pages often keep their old label.
func decodeHTML(data []byte, contentType string) string {
	marked := bytes.HasPrefix(data, []byte("\xff\xfe")) || bytes.HasPrefix(data, []byte("\xfe\xff")) || bytes.HasPrefix(data, []byte("\xef\xbb\xbf"))
	surelyUTF8 := utf8.Valid(data) && slices.ContainsFunc(data, func(b byte) bool { return b >= utf8.RuneSelf })
	_, header, _ := mime.ParseMediaType(contentType) // a malformed header names no charset
	encoding, name := htmlcharset.Lookup(header["charset"])
	if encoding == nil || name == "windows-1252" { // which some servers send for any page
		if match := declaredCharset().FindSubmatch(data[:min(len(data), 64<<10)]); match != nil {
			// A page whose label is readable as ASCII cannot be UTF-16.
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
	if !ok { // browsers ignore a stray NUL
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

var (
	hidingStyle = lazyregexp.New(`(?i)(?:^|;)\s*(?:display\s*:\s*none|visibility\s*:\s*(?:hidden|collapse)|opacity\s*:\s*0(?:\.0+)?)\s*(?:[;!]|$)`)
	zeroFont    = lazyregexp.New(`(?i)(?:^|;)\s*font-size\s*:\s*0[a-z%]*\s*(?:[;!]|$)`)
)

// removeHidden removes what the markup itself hides from a visitor. Style sheets are not applied.
func removeHidden(parent *html.Node) {
	for _, n := range dom.AllChildNodes(parent) {
		switch {
		case n.DataAtom == atom.Body || n.DataAtom == atom.Html || dom.GetAttributeOr(n, "id", "") == "js_content":
			// Whole pages, and WeChat's articles, are hidden only until a script has run.
			n.Attr = nil
			removeHidden(n)
		case isHidden(n):
			parent.RemoveChild(n)
		default:
			removeHidden(n)
		}
	}
}

func isHidden(n *html.Node) bool {
	if n.Type != html.ElementNode {
		return n.Type == html.CommentNode
	}
	style := dom.GetAttributeOr(n, "style", "")
	_, hidden := dom.GetAttribute(n, "hidden")
	switch {
	case hidden, dom.GetAttributeOr(n, "aria-hidden", "") == "true", hidingStyle().MatchString(style):
		return true
	case zeroFont().MatchString(style) && dom.FirstChildElement(n) == nil: // children may set a size of their own
		return true
	}
	return slices.Contains([]string{"script", "style", "template", "noscript", "noembed", "noframes", "iframe", "svg", "canvas", "datalist"}, n.Data)
}

// flattenTables turns some tables into lines of text: those that Markdown cannot express, whose cells would
// otherwise run together, and those past a budget of cells, since a few bytes can declare a grid of any size.
func flattenTables(page *html.Node) {
	budget := 1_000_000
	for _, table := range dom.FindAllNodes(page, func(n *html.Node) bool { return n.DataAtom == atom.Table }) {
		if cells := gridSize(table); cells <= budget && !isLayout(table) {
			budget -= cells
			continue
		}
		rename(table, "div")
		for _, row := range tableRows(table) {
			rename(row, "div")
			for _, cell := range dom.AllChildElements(row) {
				rename(cell, "span")
				cell.AppendChild(&html.Node{Type: html.TextNode, Data: " "})
			}
		}
	}
}

func isLayout(table *html.Node) bool {
	for n := range table.Descendants() {
		if dom.NameIsHeading(dom.NodeName(n)) || slices.Contains([]atom.Atom{atom.Table, atom.Hr, atom.Ul, atom.Ol, atom.Blockquote}, n.DataAtom) {
			return true
		}
	}
	for n := range table.Ancestors() {
		if slices.Contains([]atom.Atom{atom.A, atom.B, atom.Strong, atom.I, atom.Em, atom.S, atom.Del, atom.Strike}, n.DataAtom) {
			return true
		}
	}
	return dom.GetAttributeOr(table, "role", "") == "presentation"
}

// gridSize returns an upper bound on a table's cells once its spans are filled in.
func gridSize(table *html.Node) int {
	const huge = 1 << 15 // whose square fits any int
	span := func(cell *html.Node, name string) int {
		n, _ := strconv.Atoi(dom.GetAttributeOr(cell, name, ""))
		return min(max(n, 1), huge)
	}
	var width, height int
	widths := map[int]int{} // by row
	for y, row := range tableRows(table) {
		for _, cell := range dom.AllChildElements(row) {
			bottom := y + span(cell, "rowspan")
			for i := y; i < bottom; i++ {
				widths[i] += span(cell, "colspan")
				width = max(width, widths[i])
			}
			height = max(height, bottom)
			if width >= huge || bottom-y >= 1000 || width*height >= huge*huge>>10 {
				return huge * huge
			}
		}
	}
	return width * height
}

func tableRows(parent *html.Node) (rows []*html.Node) {
	for n := range parent.ChildNodes() {
		switch n.DataAtom {
		case atom.Tr:
			rows = append(rows, n)
		case atom.Thead, atom.Tbody, atom.Tfoot:
			rows = append(rows, tableRows(n)...)
		}
	}
	return rows
}

func rename(n *html.Node, name string) { n.Data, n.DataAtom = name, atom.Lookup([]byte(name)) }
