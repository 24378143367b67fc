package sandbox

import "golang.org/x/sys/unix"

const auditArch = unix.AUDIT_ARCH_X86_64

// legacyChanges are the calls that newer architectures have only in their *at form.
var legacyChanges = map[uint32]change{
	unix.SYS_CHMOD:     {path: 1, apply: chmod},
	unix.SYS_CHOWN:     {path: 1, apply: chown},
	unix.SYS_LCHOWN:    {path: 1, noFollow: true, apply: chown},
	unix.SYS_UTIME:     {path: 1, apply: setTimes(0)},
	unix.SYS_UTIMES:    {path: 1, apply: setTimes(1000)},
	unix.SYS_FUTIMESAT: {fd: 1, path: 2, apply: setTimes(1000)},
}

var legacyOpen, legacyLinks = []uint32{unix.SYS_OPEN}, []uint32{unix.SYS_LINK, unix.SYS_UNLINK}

// normalize turns open, link and unlink into their *at form.
func (r *request) normalize() {
	switch a := r.args; r.number {
	case unix.SYS_OPEN:
		r.number, r.args = unix.SYS_OPENAT, [6]uint64{atCwd, a[0], a[1], a[2]}
	case unix.SYS_LINK:
		r.number, r.args = unix.SYS_LINKAT, [6]uint64{atCwd, a[0], atCwd, a[1]}
	case unix.SYS_UNLINK:
		r.number, r.args = unix.SYS_UNLINKAT, [6]uint64{atCwd, a[0]}
	}
}
