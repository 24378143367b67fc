//go:build unix

// Package e2e tests the built binary from outside, as people, platforms and providers see it.
package e2e

import (
	"log"
	"testing"

	"magpie/e2e/rig"
)

func TestMain(m *testing.M) {
	if err := rig.Main(m); err != nil {
		log.Fatal(err)
	}
}
