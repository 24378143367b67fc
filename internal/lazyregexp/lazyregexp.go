// Package lazyregexp compiles a regular expression on first use, so that a package-level one does not slow the start.
package lazyregexp

import (
	"regexp"
	"sync"
)

// New returns a function that gives the compiled expression, and panics if it is not valid.
func New(expression string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(expression) })
}
