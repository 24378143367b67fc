//go:build unix

package rig

import (
	"fmt"
	"html"
	"regexp"
	"slices"
	"strings"
)

var (
	htmlTag     = regexp.MustCompile(`<(/?)([a-z-]*)[^<>]*>|<`)
	allowedTags = strings.Fields("b strong i em u ins s strike del span tg-spoiler tg-emoji a code pre blockquote")
	markdownV2  = regexp.MustCompile("\\\\(.)|[*_~`|]")
)

// telegramVisible is the text that a person sees. MarkdownV2 is only unescaped, not validated.
func telegramVisible(source, mode string) (string, error) {
	if mode == "MarkdownV2" {
		return markdownV2.ReplaceAllString(source, "$1"), nil
	}
	if !strings.EqualFold(mode, "HTML") {
		return source, nil
	}
	var open []string
	for _, tag := range htmlTag.FindAllStringSubmatch(source, -1) {
		switch closing, name := tag[1] == "/", tag[2]; {
		case !slices.Contains(allowedTags, name):
			return "", fmt.Errorf("unsupported start tag %q", name)
		case !closing:
			open = append(open, name)
		case len(open) == 0 || open[len(open)-1] != name:
			return "", fmt.Errorf("unmatched end tag %q", name)
		default:
			open = open[:len(open)-1]
		}
	}
	if len(open) > 0 {
		return "", fmt.Errorf("can't find end tag corresponding to start tag %q", open[0])
	}
	return html.UnescapeString(htmlTag.ReplaceAllString(source, "")), nil
}
