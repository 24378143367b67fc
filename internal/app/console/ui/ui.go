// Package ui holds the console's pages: plain ES modules and one stylesheet,
// served as they are written. Start at main.js, which routes to a module in pages/.
package ui

import "embed"

// Files is what the browser loads, with index.html at its root.
//
//go:embed index.html style.css mark.svg *.js pages zh.json ja.json
var Files embed.FS
