// Package ui holds the console's pages: plain ES modules and one stylesheet,
// served as they are written.
package ui

import (
	"embed"
	"io/fs"
)

//go:embed index.html style.css mark.svg *.js pages zh.json ja.json
var files embed.FS

// Files is what the browser loads, with index.html at its root.
var Files fs.FS = files
