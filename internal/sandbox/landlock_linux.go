//go:build amd64 || arm64

package sandbox

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	ll "github.com/landlock-lsm/go-landlock/landlock/syscall"
	"golang.org/x/sys/unix"
)

// The versions of Landlock that first covered each thing.
const (
	landlockRefer    = 2
	landlockTruncate = 3
	landlockIoctl    = 5
	landlockScopes   = 6 // signals and abstract sockets
	landlockSockets  = 9 // sockets with a path; those made inside the sandbox need no rule
)

const (
	mayRead   = ll.AccessFSExecute | ll.AccessFSReadFile | ll.AccessFSReadDir
	mayUpdate = ll.AccessFSReadFile | ll.AccessFSWriteFile | ll.AccessFSTruncate
	mayWrite  = mayRead | mayUpdate | ll.AccessFSRemoveDir | ll.AccessFSRemoveFile | ll.AccessFSMakeDir |
		ll.AccessFSMakeReg | ll.AccessFSMakeSock | ll.AccessFSMakeFifo | ll.AccessFSMakeSym | ll.AccessFSRefer
	fileRights = ll.AccessFSExecute | mayUpdate
)

// filePolicy says which files a program may use. Its paths contain no symbolic links.
type filePolicy struct {
	writable, readOnly, system []string
	hidden                     []string
	// private are the system's files and folders that are not world-readable. Unlike hidden ones, they can be listed.
	private []string
	// full are the writable folders in which files may only be read and deleted.
	full []string
	// readOnlyHoles are the read-only folders that lie within writable grants.
	readOnlyHoles []string
}

func newFilePolicy(prog program) filePolicy {
	granted, readOnly := resolve(prog.Writable...), resolve(prog.ReadOnly...)
	files := filePolicy{
		writable: append(resolve(prog.Dir, prog.State, prog.Temp), granted...),
		readOnly: readOnly,
		readOnlyHoles: slices.DeleteFunc(slices.Clone(readOnly), func(path string) bool {
			return !withinAny(path, granted) || slices.Contains(granted, path)
		}),
		hidden: resolve(prog.Hidden...),
		system: resolve("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/etc", "/opt", "/nix/store",
			"/etc/resolv.conf", "/var/cache/fontconfig", "/var/lib/ca-certificates",
			"/sys/devices/system/cpu", "/sys/kernel/mm/transparent_hugepage"),
		private: slices.Concat(findPrivate("/etc", 8), findPrivate("/usr/local/etc", 8), findPrivate("/opt", 2)),
	}
	if procHidesOthers() {
		files.system = append(files.system, "/proc")
	}
	return files
}

// resolve makes paths absolute and follows their links, as far as they exist.
func resolve(paths ...string) []string {
	var found []string
	for _, path := range paths {
		if path == "" {
			continue
		}
		path, _ = filepath.Abs(path)
		if target, err := filepath.EvalSymlinks(path); err == nil {
			found = append(found, target)
		} else if parent := filepath.Dir(path); parent != path {
			found = append(found, filepath.Join(resolve(parent)[0], filepath.Base(path)))
		}
	}
	return found
}

// findPrivate lists what is not world-readable in dir, down to a depth.
// Root owns such files, so dropping capabilities does not keep it from reading them.
func findPrivate(dir string, depth int) []string {
	var found []string
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if entry.Type() == fs.ModeSymlink {
			continue
		}
		path := filepath.Join(dir, entry.Name())
		if info, err := entry.Info(); err != nil || info.Mode()&0o004 == 0 {
			found = append(found, path)
		} else if entry.IsDir() && depth > 1 {
			found = append(found, findPrivate(path, depth-1)...)
		}
	}
	return found
}

// within reports whether path is dir or lies in it.
func within(path, dir string) bool {
	rest, ok := strings.CutPrefix(path, dir)
	return ok && (rest == "" || rest[0] == '/' || dir == "/")
}

func withinAny(path string, dirs []string) bool {
	return slices.ContainsFunc(dirs, func(dir string) bool { return within(path, dir) })
}

// inside returns those of paths that are dir or lie in it.
func inside(dir string, paths []string) []string {
	return slices.DeleteFunc(slices.Clone(paths), func(path string) bool { return !within(path, dir) })
}

// grants reports whether path lies in a folder that Landlock opens to the program.
func (files filePolicy) grants(path string) bool {
	return withinAny(path, slices.Concat(files.writable, files.readOnly, files.system))
}

// mayChange reports whether the program may write path.
func (files filePolicy) mayChange(path string) bool {
	return slices.ContainsFunc(files.writable, func(dir string) bool {
		return within(path, dir) && !withinAny(path, inside(dir, slices.Concat(files.hidden, files.readOnlyHoles)))
	})
}

// ruleset builds the policy's Landlock ruleset for a version of Landlock.
func (files filePolicy) ruleset(version int) (*os.File, error) {
	attr := ll.RulesetAttr{HandledAccessFS: ll.AccessFSRefer - 1}
	for since, right := range map[int]uint64{
		landlockRefer: ll.AccessFSRefer, landlockTruncate: ll.AccessFSTruncate,
		landlockIoctl: ll.AccessFSIoctlDev, landlockSockets: ll.AccessFSResolveUnix,
	} {
		if version >= since {
			attr.HandledAccessFS |= right
		}
	}
	if version >= landlockScopes {
		attr.Scoped = ll.ScopeSignal | ll.ScopeAbstractUnixSocket
	}
	fd, err := ll.LandlockCreateRuleset(&attr, 0)
	if err != nil {
		return nil, os.NewSyscallError("landlock_create_ruleset", err)
	}
	r := rules{fd: fd, handled: attr.HandledAccessFS, hidden: files.hidden}
	r.allow(Self(), mayRead, 0)
	r.allow("/proc", ll.AccessFSReadDir, 0)
	for _, device := range []string{"null", "zero", "full", "random", "urandom"} {
		r.allow("/dev/"+device, mayUpdate, 0)
	}
	for _, path := range files.system {
		if !withinAny(path, files.hidden) {
			r.allowExcept(path, mayRead, slices.Concat(files.hidden, files.private))
		}
	}
	for _, path := range files.readOnly {
		r.allowExcept(path, mayRead, files.hidden)
	}
	for _, path := range files.writable {
		rights := uint64(mayWrite)
		if slices.Contains(files.full, path) {
			rights = mayRead | ll.AccessFSRemoveDir | ll.AccessFSRemoveFile
		}
		r.allowExcept(path, rights, slices.Concat(files.hidden, files.readOnlyHoles))
	}
	return os.NewFile(uintptr(fd), "ruleset"), r.err
}

// rules fills a Landlock ruleset.
type rules struct {
	fd      int
	handled uint64
	hidden  []string
	err     error
}

// allowExcept allows path except for the holes in it. Landlock can only add rights, so a folder with a hole
// is allowed entry by entry.
func (r *rules) allowExcept(path string, rights uint64, holes []string) {
	holes = inside(path, holes)
	if len(holes) == 0 {
		r.allow(path, rights, unix.O_NOFOLLOW)
		return
	}
	if slices.Contains(holes, path) {
		return
	}
	// The right to list a folder also covers its subfolders, so the parent of a hidden folder cannot have it.
	if !slices.ContainsFunc(inside(path, r.hidden), isDir) {
		r.allow(path, ll.AccessFSReadDir, unix.O_NOFOLLOW)
	}
	entries, _ := os.ReadDir(path)
	for _, entry := range entries {
		if entry.Type() != fs.ModeSymlink {
			r.allowExcept(filepath.Join(path, entry.Name()), rights, holes)
		}
	}
}

// allow grants rights on path. It skips a path that the daemon itself cannot open.
func (r *rules) allow(path string, rights uint64, flags int) {
	fd, err := unix.Open(path, pathOnly|flags, 0)
	if err != nil {
		return
	}
	defer func() { _ = unix.Close(fd) }()
	var stat unix.Stat_t
	if unix.Fstat(fd, &stat) != nil || stat.Mode&unix.S_IFMT != unix.S_IFDIR {
		rights &= fileRights
	}
	rights &= r.handled
	if rights == 0 {
		return
	}
	if err := ll.LandlockAddPathBeneathRule(r.fd, &ll.PathBeneathAttr{AllowedAccess: rights, ParentFd: fd}, 0); err != nil {
		r.err = errors.Join(r.err, fmt.Errorf("cannot allow %s: %w", path, err))
	}
}
