package document

import (
	"slices"
	"strconv"

	"github.com/JohannesKaufmann/dom"
	"golang.org/x/net/html"
	"golang.org/x/net/html/atom"

	"magpie/internal/lazyregexp"
)

var (
	hidingStyle = lazyregexp.New(`(?i)(?:^|;)\s*(?:display\s*:\s*none|visibility\s*:\s*(?:hidden|collapse)|opacity\s*:\s*0(?:\.0+)?)\s*(?:[;!]|$)`)
	zeroFont    = lazyregexp.New(`(?i)(?:^|;)\s*font-size\s*:\s*0[a-z%]*\s*(?:[;!]|$)`)
)

// removeUnseen removes what the markup itself keeps from a visitor's eyes. Style sheets are not applied.
func removeUnseen(parent *html.Node) {
	for _, n := range dom.AllChildNodes(parent) {
		switch {
		case n.DataAtom == atom.Body || n.DataAtom == atom.Html || dom.GetAttributeOr(n, "id", "") == "js_content":
			// Whole pages, and WeChat's articles, are hidden only until a script has run.
			n.Attr = nil
			removeUnseen(n)
		case unseen(n):
			parent.RemoveChild(n)
		default:
			removeUnseen(n)
		}
	}
}

func unseen(n *html.Node) bool {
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

// tameTables turns into lines of text the tables that Markdown cannot hold, whose cells would otherwise
// run together, and those past a budget of cells, since a few bytes can declare a grid of any size.
func tameTables(page *html.Node) {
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

// gridSize estimates, from above, how many cells a table has once its spans are filled in.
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
