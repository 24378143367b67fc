// Package render turns text into messages that a platform accepts: in its markup and within its limit.
package render

// Dialect is a platform's markup.
type Dialect int

// The dialects.
const (
	Plain    Dialect = iota // no markup
	Telegram                // the Bot API's HTML
	Discord                 // Discord's Markdown
	QQ                      // QQ's Markdown
)
