package qq

import (
	"regexp"
	"strings"
	"sync"
)

const linkNote = "(QQ refused this message's links. To use one, take out the square brackets.)"

// escapeGuild makes text show as it is in a guild.
func escapeGuild(text string) string {
	return strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;").Replace(text)
}

func unescapeGuild(text string) string {
	return strings.NewReplacer("&amp;", "&", "&lt;", "<", "&gt;", ">").Replace(text)
}

// linkLike matches what QQ may take for a link: a URL, an IP address, or a dotted name such as a file's.
var linkLike = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`://[^\s/]*|\d{1,3}(\.\d{1,3}){3}|([\pL\pN_-]+\.)+[A-Za-z]{2,}`)
})

// withoutLinks breaks links in a way that a reader can undo, and says so.
func withoutLinks(text string) string {
	bracket := strings.NewReplacer("://", "[:]//", ".", "[.]")
	return linkLike().ReplaceAllStringFunc(text, bracket.Replace) + "\n\n" + linkNote
}
