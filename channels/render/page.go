package render

import (
	"net/url"
	"strings"
	"sync"

	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/extension"
	"github.com/yuin/goldmark/renderer"
	"github.com/yuin/goldmark/renderer/html"
	"github.com/yuin/goldmark/util"
)

var pageWriter = sync.OnceValue(func() goldmark.Markdown {
	return goldmark.New(goldmark.WithParser(newParser()), goldmark.WithExtensions(extension.Linkify),
		goldmark.WithRendererOptions(html.WithHardWraps(), renderer.WithNodeRenderers(
			util.Prioritized(safeNodes{}, 0),
			util.Prioritized(extension.NewTaskCheckBoxHTMLRenderer(), 1),
			util.Prioritized(extension.NewTableHTMLRenderer(extension.WithTableCellAlignMethod(extension.TableCellAlignAttribute)), 1))))
})

// Page renders a model's answer as HTML that a web page can hold: it runs nothing and loads nothing. HTML
// in the source shows as typed, and an image as a link. A source that is too complex gives "".
func Page(source string) string {
	var out strings.Builder
	source = sanitize(source)
	if tooComplex(source) || pageWriter().Convert([]byte(source), &out) != nil {
		return ""
	}
	return out.String()
}

// safeNodes overrides how goldmark renders the nodes that could run or load something, and renders styled.
type safeNodes struct{}

func (safeNodes) RegisterFuncs(r renderer.NodeRendererFuncRegisterer) {
	for _, kind := range []ast.NodeKind{ast.KindEmphasis, ast.KindLink, ast.KindImage, ast.KindAutoLink, ast.KindRawHTML, ast.KindHTMLBlock} {
		r.Register(kind, func(w util.BufWriter, source []byte, node ast.Node, entering bool) (ast.WalkStatus, error) {
			markup, closing := safeMarkup(node, source)
			if !entering {
				markup = closing
			}
			_, err := w.WriteString(markup)
			return ast.WalkContinue, err
		})
	}
}

func safeMarkup(node ast.Node, source []byte) (opening, closing string) {
	escape := func(text []byte) string { return string(util.EscapeHTML(text)) }
	link := func(target []byte) (opening, closing string) {
		target = util.URLEscape(target, true)
		if !isWebOrMail(string(target)) {
			return "", ""
		}
		return `<a href="` + escape(target) + `" target="_blank" rel="noopener noreferrer">`, "</a>"
	}
	switch node := node.(type) {
	case *styled:
		tag := map[style]string{bold: "strong", italic: "em", strike: "del", spoiler: "span"}[node.style]
		return "<" + tag + ">", "</" + tag + ">"
	case *ast.Link:
		return link(node.Destination)
	case *ast.Image:
		opening, closing = link(node.Destination)
		if !node.HasChildren() {
			opening += escape(node.Destination)
		}
	case *ast.AutoLink:
		opening, closing = link(node.URL(source))
		opening += escape(node.Label(source))
	case *ast.RawHTML:
		opening = escape(node.Segments.Value(source))
	case *ast.HTMLBlock:
		opening = "<pre>" + escape(node.Lines().Value(source))
		closing = "</pre>\n"
		if node.HasClosure() {
			opening += escape(node.ClosureLine.Value(source))
		}
	}
	return opening, closing
}

func isWebOrMail(target string) bool {
	to, err := url.Parse(target)
	if err != nil {
		return false
	}
	web := (to.Scheme == "http" || to.Scheme == "https") && to.Host != ""
	return web || to.Scheme == "mailto"
}
