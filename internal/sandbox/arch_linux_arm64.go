package sandbox

import "golang.org/x/sys/unix"

const auditArch = unix.AUDIT_ARCH_AARCH64

// The architecture has only the *at form of each call.

func legacyChanges() map[uint32]change { return nil }

func legacyOpen() []uint32 { return nil }

func legacyLinks() []uint32 { return nil }

func (*request) normalize() {}
