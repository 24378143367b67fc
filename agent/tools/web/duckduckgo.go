package web

import (
	"bytes"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/net/html"
)

// askDuckDuckGo asks for the page that is meant for browsers without scripts. There is no API for web results.
func askDuckDuckGo(endpoint *url.URL, _ string, args searchArgs) (*http.Request, error) {
	return get(endpoint, url.Values{"q": {args.Query}})
}

// parseDuckDuckGo believes in an empty list only if the page says so: a challenge or a new layout has no results either.
func parseDuckDuckGo(body []byte) (hits []hit, err error) {
	root, err := html.Parse(bytes.NewReader(body))
	if err != nil {
		return nil, errUnreadable
	}
	for node := range root.Descendants() {
		if !hasClass(node, "result") || hasClass(node, "result--ad") {
			continue
		}
		if link := firstOfClass(node, "result__a"); link != nil && !hasClass(node, "result--no-result") {
			hits = append(hits, hit{textOf(link), destination(attribute(link, "href")), textOf(firstOfClass(node, "result__snippet"))})
		}
	}
	if len(hits) == 0 && firstOfClass(root, "no-results") == nil {
		return nil, errors.New("its page has no list of results, and may be a test for robots")
	}
	return hits, nil
}

// destination takes a link out of DuckDuckGo's redirect.
func destination(href string) string {
	if link, err := url.Parse(href); err == nil && link.Query().Has("uddg") {
		return link.Query().Get("uddg")
	}
	return href
}

func firstOfClass(root *html.Node, class string) *html.Node {
	for node := range root.Descendants() {
		if hasClass(node, class) {
			return node
		}
	}
	return nil
}

func hasClass(node *html.Node, class string) bool {
	return slices.Contains(strings.Fields(attribute(node, "class")), class)
}

func attribute(node *html.Node, name string) string {
	for _, attr := range node.Attr {
		if attr.Key == name {
			return attr.Val
		}
	}
	return ""
}

func textOf(root *html.Node) string {
	if root == nil {
		return ""
	}
	var text strings.Builder
	for node := range root.Descendants() {
		if node.Type == html.TextNode {
			text.WriteString(node.Data)
		}
	}
	return text.String()
}
