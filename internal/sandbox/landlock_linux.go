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

// view is the file system as a program may use it. Its paths are free of symbolic links.
type view struct {
	writable, readOnly, system []string
	hidden                     []string
	// private are the system's files and folders that not everyone may read. Unlike hidden ones, their names show.
	private []string
	// full are the writable folders in which files may only be read and deleted.
	full []string
	// sealed are the read-only folders that lie within writable grants.
	sealed []string
}

func newView(j job) view {
	granted, readOnly := resolve(j.Writable...), resolve(j.ReadOnly...)
	v := view{
		writable: append(resolve(j.Dir, j.State, j.Temp), granted...),
		readOnly: readOnly,
		sealed: slices.DeleteFunc(slices.Clone(readOnly), func(path string) bool {
			return !withinAny(path, granted) || slices.Contains(granted, path)
		}),
		hidden: resolve(j.Hidden...),
		system: resolve("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/etc", "/opt", "/nix/store",
			"/etc/resolv.conf", "/var/cache/fontconfig", "/var/lib/ca-certificates",
			"/sys/devices/system/cpu", "/sys/kernel/mm/transparent_hugepage"),
		private: slices.Concat(findPrivate("/etc", 8), findPrivate("/usr/local/etc", 8), findPrivate("/opt", 2)),
	}
	if procHidesOthers() {
		v.system = append(v.system, "/proc")
	}
	return v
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

// findPrivate lists what is not world-readable in dir, down to a depth. Root owns such files,
// and so needs no capability to read them.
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
func (v view) grants(path string) bool {
	return withinAny(path, slices.Concat(v.writable, v.readOnly, v.system))
}

// mayChange reports whether the program may write path.
func (v view) mayChange(path string) bool {
	return slices.ContainsFunc(v.writable, func(dir string) bool {
		return within(path, dir) && !withinAny(path, inside(dir, slices.Concat(v.hidden, v.sealed)))
	})
}

// ruleset expresses the view in a version of Landlock.
func (v view) ruleset(version int) (*os.File, error) {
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
	r := rules{fd: fd, handled: attr.HandledAccessFS, hidden: v.hidden}
	r.allow(Self(), mayRead, 0)
	r.allow("/proc", ll.AccessFSReadDir, 0)
	for _, device := range []string{"null", "zero", "full", "random", "urandom"} {
		r.allow("/dev/"+device, mayUpdate, 0)
	}
	for _, path := range v.system {
		if !withinAny(path, v.hidden) {
			r.carve(path, mayRead, slices.Concat(v.hidden, v.private))
		}
	}
	for _, path := range v.readOnly {
		r.carve(path, mayRead, v.hidden)
	}
	for _, path := range v.writable {
		rights := uint64(mayWrite)
		if slices.Contains(v.full, path) {
			rights = mayRead | ll.AccessFSRemoveDir | ll.AccessFSRemoveFile
		}
		r.carve(path, rights, slices.Concat(v.hidden, v.sealed))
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

// carve allows path except for the holes in it. Landlock can only add rights, so a folder with a hole
// is allowed entry by entry.
func (r *rules) carve(path string, rights uint64, holes []string) {
	holes = inside(path, holes)
	if len(holes) == 0 {
		r.allow(path, rights, unix.O_NOFOLLOW)
		return
	}
	if slices.Contains(holes, path) {
		return
	}
	// The right to list a folder reaches all the way down, so one above a hidden folder cannot have it.
	if !slices.ContainsFunc(inside(path, r.hidden), isDir) {
		r.allow(path, ll.AccessFSReadDir, unix.O_NOFOLLOW)
	}
	entries, _ := os.ReadDir(path)
	for _, entry := range entries {
		if entry.Type() != fs.ModeSymlink {
			r.carve(filepath.Join(path, entry.Name()), rights, holes)
		}
	}
}

// allow grants rights on path, unless it is out of the daemon's own reach.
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
