//go:build !crashtest

// Package crash lets the crash sweep kill a daemon around any commit. Only a build with the tag crashtest can.
package crash

// Point marks where the crash sweep's build may die. In any other it is nothing.
func Point() {}
