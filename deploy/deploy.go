// Package deploy holds the files that install Magpie as a service.
package deploy

import _ "embed"

// Unit is the systemd unit, for a binary in /usr/local/bin.
//
//go:embed magpie.service
var Unit string
