package render

import (
	"fmt"
	"html"
	"net/url"
	"strings"

	"github.com/yuin/goldmark/ast"
	east "github.com/yuin/goldmark/extension/ast"

	"magpie/internal/lazyregexp"
)

// maxURL bounds a link's address, which Telegram counts only against its limit on raw bytes.
const maxURL = 2048

// inlines appends the content of parent to spans.
func (l *layout) inlines(spans []span, parent ast.Node, st style) []span {
	add := func(text string, st style) {
		if text != "" {
			spans = append(spans, span{text, look{style: st}})
		}
	}
	for n := parent.FirstChild(); n != nil && l.room >= 0; n = n.NextSibling() {
		switch n := n.(type) {
		case *ast.Text:
			add(unescape(n.Value(l.source)), st)
			if n.SoftLineBreak() || n.HardLineBreak() {
				add("\n", st)
			}
		case *ast.String:
			add(string(n.Value), st)
		case *ast.CodeSpan:
			for c := n.FirstChild(); c != nil; c = c.NextSibling() {
				if t, ok := c.(*ast.Text); ok {
					add(strings.ReplaceAll(string(t.Value(l.source)), "\n", " "), st|code)
				}
			}
		case *styled:
			spans = l.inlines(spans, n, st|n.style)
		case *ast.Link:
			spans = l.link(spans, n, destination(n.Destination), st)
		case *ast.Image:
			spans = l.link(spans, n, destination(n.Destination), st)
		case *ast.AutoLink:
			add("<"+string(n.Label(l.source))+">", st)
		case *ast.RawHTML:
			add(string(n.Segments.Value(l.source)), st)
		case *east.TaskCheckBox:
			if n.IsChecked {
				add("☑ ", st)
			} else {
				add("☐ ", st)
			}
		}
	}
	return spans
}

// destination reads the target of a link, which may be a path.
func destination(source []byte) string {
	if keepsBackslashes(string(source)) {
		return string(source)
	}
	return unescape(source)
}

// link appends the label of n and its address. The label becomes a link only where that is safe and fits.
func (l *layout) link(spans []span, n ast.Node, target string, st style) []span {
	l.room -= len(target)
	first := len(spans)
	spans = l.inlines(spans, n, st)
	label := textOf(spans[first:])
	switch {
	case target == "" || target == label || target == "mailto:"+label:
		return spans
	case !strings.ContainsFunc(label, visible):
		return append(spans, span{target, look{style: st}})
	}
	// Discord refuses a label that looks like an address, and has no way to escape brackets in one.
	plainLabel := !strings.Contains(label, "://") && (l.dialect == Telegram || !strings.ContainsAny(label, "[]"))
	if href := linkable(target); href != "" && len(href) <= min(maxURL, l.limit/2) && plainLabel {
		for i := first; i < len(spans); i++ {
			spans[i].url = href
			spans[i].style &^= address // an image in a link keeps its own address in sight
		}
		st |= address
	}
	return append(spans, span{" (" + target + ")", look{style: st}})
}

// linkable returns target in a form that no dialect misreads, or "" unless it is a web or mail address.
// A host without a dot is none: Telegram would drop the link, and the address with it.
func linkable(target string) string {
	u, err := url.Parse(target)
	if err != nil {
		return ""
	}
	web := (u.Scheme == "http" || u.Scheme == "https") && strings.Contains(u.Host, ".")
	mail := u.Scheme == "mailto" && u.Opaque != ""
	if !web && !mail {
		return ""
	}
	var b strings.Builder
	for _, c := range []byte(target) {
		if c <= ' ' || strings.IndexByte("\"<>()\\`*|", c) >= 0 {
			fmt.Fprintf(&b, "%%%02X", c)
		} else {
			b.WriteByte(c)
		}
	}
	return b.String()
}

var escapes = lazyregexp.New(`\\[[:punct:]]|&(#\d{1,7}|#[xX][[:xdigit:]]{1,6}|[[:alnum:]]{2,32});`)

// unescape resolves backslash escapes and character references, in one pass so that neither feeds the other.
func unescape(source []byte) string {
	s := string(source)
	if !strings.ContainsAny(s, `\&`) {
		return s
	}
	return escapes().ReplaceAllStringFunc(s, func(m string) string {
		if m[0] == '\\' {
			return m[1:]
		}
		// HTML would also resolve the start of an unknown name, as in &notes;.
		if resolved := html.UnescapeString(m); resolved == ";" || !strings.HasSuffix(resolved, ";") {
			return clean(resolved)
		}
		return m
	})
}
