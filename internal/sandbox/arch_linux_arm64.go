package sandbox

import "golang.org/x/sys/unix"

const auditArch = unix.AUDIT_ARCH_AARCH64

// The architecture has only the *at form of each call.
var (
	legacyChanges           map[uint32]change
	legacyOpen, legacyLinks []uint32
)

func (*request) normalize() {}
