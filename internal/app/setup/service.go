package setup

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"

	"magpie/deploy"
	"magpie/internal/app/backup"
	"magpie/internal/safefs"
	"magpie/store/bolt"
)

// Where the unit expects things.
const (
	ConfigPath = "/etc/magpie/config.yaml"
	StateDir   = "/var/lib/magpie"
	envPath    = "/etc/magpie/env"
	binaryPath = "/usr/local/bin/magpie"
	unitPath   = "/etc/systemd/system/magpie.service"
	user       = "magpie"
	storeFile  = backup.StoreFile
)

// ErrConfigured means that the service has another configuration, and that nothing was changed.
var ErrConfigured = errors.New("the service has a configuration already, " + ConfigPath)

// Machine is where a service is installed.
type Machine struct {
	// Root holds every path, those of systemctl and useradd too.
	Root string
	Out  io.Writer // is told of each step
}

func (m Machine) path(path string) string { return filepath.Join(m.Root, path) }

// HasSystemd reports whether systemd is running.
func (m Machine) HasSystemd() bool { return Exists(m.path("/run/systemd/system")) }

// Install makes a service of a trial, which it leaves as it is, and starts it. It can be run again after a failure.
// A configuration that is replaced is kept beside the new one. The service's data is never replaced.
func (m Machine) Install(ctx context.Context, trial Trial, binary string, replace bool) error {
	config, variables, err := trial.forService()
	if err != nil {
		return fmt.Errorf("adapting %s: %w", trial.Path, err)
	}
	oldConfig, _ := os.ReadFile(m.path(ConfigPath)) // either may be absent; any other trouble shows on writing
	oldEnv, _ := os.ReadFile(m.path(envPath))
	env := environmentFile(string(oldEnv), variables)
	replaces := len(oldConfig) > 0 && (!bytes.Equal(oldConfig, config) || !bytes.Equal(oldEnv, env))
	if replaces && !replace {
		return ErrConfigured
	}
	// Holding the store keeps the copy whole, and shows that no daemon is left to compete for the bots.
	if file := filepath.Join(trial.DataDir, storeFile); trial.DataDir != m.path(StateDir) && Exists(file) {
		db, err := bolt.Open(file)
		if errors.Is(err, bolt.ErrLocked) {
			return fmt.Errorf("a daemon is using %s: stop it, and try again", trial.DataDir)
		}
		if err != nil {
			return err
		}
		defer func() { _ = db.Close() }() // nothing was written
	}
	uid, gid, err := m.account(ctx)
	if err != nil {
		return err
	}
	if err := m.putProgram(binary); err != nil {
		return err
	}
	if replaces {
		if err := errors.Join(Save(m.path(ConfigPath+".old"), oldConfig, true), Save(m.path(envPath+".old"), oldEnv, true)); err != nil {
			return err
		}
		fmt.Fprintf(m.Out, "Kept the earlier configuration as %s.old and %s.old\n", ConfigPath, envPath)
	}
	if err := m.put(envPath, env, 0o600, -1); err != nil {
		return err
	}
	if err := m.put(ConfigPath, config, 0o640, gid); err != nil {
		return err
	}
	if err := m.putData(ctx, trial.DataDir, uid, gid); err != nil {
		return fmt.Errorf("copying the data: %w", err)
	}
	for _, args := range [][]string{{"daemon-reload"}, {"enable", "magpie"}, {"restart", "magpie"}} {
		if err := m.run(ctx, "systemctl", args...); err != nil {
			return fmt.Errorf("%w\nThe service's log may say why: sudo journalctl -u magpie -e", err)
		}
	}
	return nil
}

// account returns the ids of the service's user, whom it adds if need be.
func (m Machine) account(ctx context.Context) (uid, gid int, err error) {
	if uid, gid, found := m.findUser(); found {
		return uid, gid, nil
	}
	if err := m.run(ctx, "useradd", "--system", "--user-group", "--home-dir", StateDir, "--shell", "/usr/sbin/nologin", user); err != nil {
		return 0, 0, err
	}
	uid, gid, found := m.findUser()
	if !found {
		return 0, 0, errors.New("useradd did not put the user magpie in /etc/passwd")
	}
	return uid, gid, nil
}

// findUser reads /etc/passwd itself, as os/user knows no other root.
func (m Machine) findUser() (uid, gid int, found bool) {
	users, _ := os.ReadFile(m.path("/etc/passwd")) // without it, useradd fails
	for line := range strings.Lines(string(users)) {
		if fields := strings.Split(line, ":"); len(fields) > 3 && fields[0] == user {
			uid, uidErr := strconv.Atoi(fields[2])
			gid, gidErr := strconv.Atoi(fields[3])
			return uid, gid, uidErr == nil && gidErr == nil
		}
	}
	return 0, 0, false
}

// putProgram installs the binary and the unit, unless a package has, and would upgrade them.
func (m Machine) putProgram(binary string) error {
	if Exists(m.path("/usr/lib/systemd/system/magpie.service")) || Exists(m.path("/lib/systemd/system/magpie.service")) {
		fmt.Fprintln(m.Out, "Using the package's binary and unit")
		return nil
	}
	program, err := os.ReadFile(binary)
	if err != nil {
		return err
	}
	if err := m.put(binaryPath, program, 0o755, -1); err != nil {
		return err
	}
	return m.put(unitPath, []byte(deploy.Unit), 0o644, -1)
}

// put writes a file, in a folder that the service can enter whatever the umask. A gid of -1 leaves the group.
func (m Machine) put(path string, content []byte, mode fs.FileMode, gid int) error {
	if folder := filepath.Dir(m.path(path)); !Exists(folder) {
		if err := errors.Join(os.MkdirAll(folder, 0o755), os.Chmod(folder, 0o755)); err != nil {
			return err
		}
	}
	err := save(m.path(path), content, func(file *os.File) error { return errors.Join(file.Chown(-1, gid), file.Chmod(mode)) })
	if err == nil {
		fmt.Fprintln(m.Out, "Wrote", path)
	}
	return err
}

// run looks in the system's folders, since root's PATH lacks them after a plain su.
func (m Machine) run(ctx context.Context, name string, args ...string) error {
	line := name + " " + strings.Join(args, " ")
	for _, folder := range []string{"/usr/sbin", "/usr/bin", "/sbin", "/bin"} {
		if path := m.path(folder + "/" + name); Exists(path) {
			if output, err := exec.CommandContext(ctx, path, args...).CombinedOutput(); err != nil {
				return fmt.Errorf("%s: %w: %s", line, err, bytes.TrimSpace(output))
			}
			fmt.Fprintln(m.Out, "Ran", line)
			return nil
		}
	}
	return fmt.Errorf("%s is not installed; docs/guides/install.md has the steps by hand", name)
}

// putData copies a trial's data folder to the service, unless that has a store.
func (m Machine) putData(ctx context.Context, dataDir string, uid, gid int) error {
	state := m.path(StateDir)
	if !Exists(dataDir) || dataDir == state {
		return nil // systemd makes the folder
	}
	if Exists(filepath.Join(state, storeFile)) {
		fmt.Fprintf(m.Out, "Kept the service's own data in %s, so nothing is copied from %s\n", StateDir, dataDir)
		return nil
	}
	if err := errors.Join(os.MkdirAll(state, 0o700), os.Chown(state, uid, gid)); err != nil {
		return err
	}
	// Workspaces hold what the model has made, and this runs as root: no link may lead out of either folder.
	from, err := os.OpenRoot(dataDir)
	if err != nil {
		return err
	}
	defer from.Close()
	to, err := os.OpenRoot(state)
	if err != nil {
		return err
	}
	defer to.Close()
	// The store comes last, so that a copy that was cut short is resumed by the next run.
	for _, store := range []bool{false, true} {
		out := &safefs.Extractor{Root: to, Sync: store}
		skip := func(entry safefs.Entry) bool { return entry.IsSpecial() || (entry.Path == storeFile) != store }
		for entry, err := range safefs.Walk(from, skip) {
			if err := errors.Join(err, ctx.Err()); err != nil {
				return err
			}
			// An earlier run may have copied the entry and stopped before it changed the owner.
			if err := errors.Join(copyMissing(out, entry), to.Lchown(entry.Path, uid, gid)); err != nil {
				return err
			}
		}
	}
	fmt.Fprintf(m.Out, "Copied %s to %s\n", dataDir, StateDir)
	return nil
}

// copyMissing copies an entry unless its name is taken. A kill leaves no half file under that name.
func copyMissing(out *safefs.Extractor, entry safefs.Entry) error {
	if safefs.Exists(out.Root, entry.Path) {
		return nil
	}
	header, file, err := entry.Open()
	if err != nil {
		return err
	}
	defer file.Close()
	header.Name = ".copying"
	_ = out.Root.Remove(header.Name) // left by a run that was killed
	if err := out.Extract(header, file); err != nil {
		return err
	}
	return out.Root.Rename(header.Name, entry.Path)
}
