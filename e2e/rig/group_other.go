//go:build unix && !linux

package rig

import "syscall"

// ownGroup lets Kill end the daemon with its children.
func ownGroup() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setpgid: true} }
