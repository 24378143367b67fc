package qq

import (
	"regexp"
	"strings"
	"sync"
)

// gap is a zero-width space: it shows as nothing, and QQ no longer sees a tag.
const gap = "\u200b"

const linkNote = "(QQ refused this message's links. To use one, take out the square brackets.)"

// withoutPings breaks the tags with which a message mentions people or offers a command.
func withoutPings(text string) string {
	return strings.NewReplacer("<@", "<"+gap+"@", "<qqbot-", "<"+gap+"qqbot-", "@everyone", "@"+gap+"everyone").Replace(text)
}

// escapeGuild makes text show as it is in a guild, where escaping already disarms the tags.
func escapeGuild(text string) string {
	return strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;", "@everyone", "@"+gap+"everyone").Replace(text)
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
