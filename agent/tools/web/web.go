// Package web holds the tools fetch and search. Start at fetch.go or search.go; package internal/web has the address rule.
package web

import (
	"fmt"

	"magpie/internal/document"
	"magpie/internal/feature"
	"magpie/internal/web"
	"magpie/internal/workspace"
)

const userAgent = "Mozilla/5.0 (compatible; Magpie)"

// Config is what the tools need.
type Config struct {
	// Guard rules fetch. Search goes only where the operator sends it, and uses just the Proxy.
	Guard     web.Guard
	Documents document.Reader
	// Search is tried in order. DuckDuckGo follows it, unless it is listed.
	Search []Provider
	Meters map[Provider]Meter // of those that are paid
}

// Feature brings the tools fetch and search.
func Feature(config Config) feature.Feature {
	return feature.Feature{Name: "web", Tools: []feature.Tool{fetchTool(config), searchTool(config)}}
}

func tooLarge(limit int64) error {
	return fmt.Errorf("the content is over the limit of %s", workspace.Size(limit))
}
