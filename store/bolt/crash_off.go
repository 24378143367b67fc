//go:build !crashtest

package bolt

// crashPoint marks where the crash sweep's build may die. In any other it is nothing.
func crashPoint() {}
