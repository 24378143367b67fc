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
	"slices"
	"strconv"
	"strings"

	"magpie/deploy"
	"magpie/internal/app/backup"
	"magpie/internal/app/config"
	"magpie/internal/app/datadir"
	"magpie/internal/safefs"
	"magpie/store/bolt"
)

// Where the unit expects things.
const (
	configPath = "/etc/magpie/config.yaml"
	stateDir   = "/var/lib/magpie"
	envPath    = "/etc/magpie/env"
	binaryPath = "/usr/local/bin/magpie"
	unitPath   = "/etc/systemd/system/magpie.service"
	user       = "magpie"
)

var (
	errNoSystemd = errors.New("systemd is not running here; docs/guides/install.md has other ways to keep Magpie running")
	// errConfigured means that the service has another configuration, and that nothing was changed.
	errConfigured = errors.New("the service has a configuration already, " + configPath)
)

// InstallService makes a systemd service of a configuration, with its secrets and data.
func (w *Wizard) InstallService(ctx context.Context, cfg *config.Config) error {
	w.cmd.SetContext(ctx) // cobra gives it only to the subcommand that runs
	if !w.machine.hasSystemd() {
		return errNoSystemd
	}
	if cfg.Text == "" || cfg.Blank() {
		return fmt.Errorf("%s gives no model and no channel: run `magpie init`, or, if it reads variables, pass them with sudo --preserve-env", cfg.Path)
	}
	binary, err := os.Executable()
	if err != nil {
		return err
	}
	if w.machine.root == "/" && os.Geteuid() != 0 {
		return errors.New("installing the service needs root. Run:\n\n    " + sudoLine(cfg, binary, w.force) + "\n")
	}
	inPlace := cfg.DataDir == filepath.Join(w.machine.root, stateDir)
	if !inPlace && datadir.Listening(ctx, cfg.DataDir) { // a shared store has no lock that would tell
		return fmt.Errorf("a daemon is using %s: stop it, and try again", cfg.DataDir)
	}
	err = w.machine.install(ctx, cfg, binary, w.force)
	if errors.Is(err, errConfigured) && w.asking() {
		const replace = "Replace it, and keep it as config.yaml.old"
		if w.choose("The service has a configuration already", configPath, "", "Leave it", replace) == replace {
			err = w.machine.install(ctx, cfg, binary, true)
		}
	}
	if errors.Is(err, errConfigured) {
		return fmt.Errorf("%w; to replace it, run: %s", err, sudoLine(cfg, binary, true))
	}
	if err != nil {
		return err
	}
	w.say("\nThe service is running, and starts with the machine. Do not run %s beside it: they would compete for the bots.", cfg.Path)
	if slices.ContainsFunc(cfg.Folders, func(f config.Folder) bool {
		return f.Writable || strings.HasPrefix(f.Path, "/home/") || strings.HasPrefix(f.Path, "/root/")
	}) {
		w.say("It sees no home folder and writes only its own, so an entry of folders needs the change in docs/guides/install.md.")
	}
	w.say("To read its log:  sudo journalctl -u magpie -f\nTo test it:       sudo magpie doctor --config %s", configPath)
	return nil
}

// sudoLine is the command that installs a configuration. It spells out the binary's path and the variables, as sudo resets both.
func sudoLine(cfg *config.Config, binary string, force bool) string {
	words := []string{"sudo"}
	if names := neededVariables(cfg); len(names) > 0 {
		words = append(words, "--preserve-env="+strings.Join(names, ","))
	}
	words = append(words, binary, "init", "service", "--config", cfg.Path)
	if force {
		words = append(words, "--force")
	}
	return shellLine(words...)
}

// machine is where a service is installed.
type machine struct {
	root string    // is put before every path, those of systemctl and useradd too
	out  io.Writer // is told of each step
}

func (m machine) path(path string) string { return filepath.Join(m.root, path) }

// hasSystemd reports whether systemd is running.
func (m machine) hasSystemd() bool { return exists(m.path("/run/systemd/system")) }

// install copies a configuration and its data to the service, and starts that. It can be run again after a failure.
// A configuration that is replaced is kept beside the new one. The service's data is never replaced.
func (m machine) install(ctx context.Context, cfg *config.Config, binary string, replace bool) error {
	adapted, variables, err := forService(cfg)
	if err != nil {
		return fmt.Errorf("adapting %s: %w", cfg.Path, err)
	}
	oldConfig, _ := os.ReadFile(m.path(configPath)) // either may be absent; any other trouble shows on writing
	oldEnv, _ := os.ReadFile(m.path(envPath))
	env := environmentFile(string(oldEnv), variables)
	replaces := len(oldConfig) > 0 && (!bytes.Equal(oldConfig, adapted) || !bytes.Equal(oldEnv, env))
	if replaces && !replace {
		return errConfigured
	}
	// Holding the store's lock keeps the copy consistent, and shows that no daemon is left to compete for the bots.
	if file := cfg.StoreFile(); cfg.DataDir != m.path(stateDir) && exists(file) {
		db, err := bolt.Open(file)
		if errors.Is(err, bolt.ErrLocked) {
			return fmt.Errorf("a daemon is using %s: stop it, and try again", cfg.DataDir)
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
		if err := errors.Join(savePrivate(m.path(configPath+".old"), oldConfig, true), savePrivate(m.path(envPath+".old"), oldEnv, true)); err != nil {
			return err
		}
		fmt.Fprintf(m.out, "Kept the earlier configuration as %s.old and %s.old\n", configPath, envPath)
	}
	if err := m.put(envPath, env, 0o600, -1); err != nil {
		return err
	}
	if err := m.put(configPath, adapted, 0o640, gid); err != nil {
		return err
	}
	if err := m.putData(ctx, cfg.DataDir, uid, gid); err != nil {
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
func (m machine) account(ctx context.Context) (uid, gid int, err error) {
	if uid, gid, found := m.findUser(); found {
		return uid, gid, nil
	}
	if err := m.run(ctx, "useradd", "--system", "--user-group", "--home-dir", stateDir, "--shell", "/usr/sbin/nologin", user); err != nil {
		return 0, 0, err
	}
	uid, gid, found := m.findUser()
	if !found {
		return 0, 0, errors.New("useradd did not put the user magpie in /etc/passwd")
	}
	return uid, gid, nil
}

// findUser reads /etc/passwd itself, as os/user knows no other root.
func (m machine) findUser() (uid, gid int, found bool) {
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

// putProgram installs the binary and the unit, unless a package has: these would shadow its upgrades.
func (m machine) putProgram(binary string) error {
	if exists(m.path("/usr/lib/systemd/system/magpie.service")) || exists(m.path("/lib/systemd/system/magpie.service")) {
		fmt.Fprintln(m.out, "Using the package's binary and unit")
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
func (m machine) put(path string, content []byte, mode fs.FileMode, gid int) error {
	if folder := filepath.Dir(m.path(path)); !exists(folder) {
		if err := errors.Join(os.MkdirAll(folder, 0o755), os.Chmod(folder, 0o755)); err != nil {
			return err
		}
	}
	err := replaceFile(m.path(path), content, func(file *os.File) error { return errors.Join(file.Chown(-1, gid), file.Chmod(mode)) })
	if err == nil {
		fmt.Fprintln(m.out, "Wrote", path)
	}
	return err
}

// run runs a program from the system's folders, since root's PATH lacks them after a plain su.
func (m machine) run(ctx context.Context, name string, args ...string) error {
	line := name + " " + strings.Join(args, " ")
	for _, folder := range []string{"/usr/sbin", "/usr/bin", "/sbin", "/bin"} {
		if path := m.path(folder + "/" + name); exists(path) {
			if output, err := exec.CommandContext(ctx, path, args...).CombinedOutput(); err != nil {
				return fmt.Errorf("%s: %w: %s", line, err, bytes.TrimSpace(output))
			}
			fmt.Fprintln(m.out, "Ran", line)
			return nil
		}
	}
	return fmt.Errorf("%s is not installed; docs/guides/install.md has the steps by hand", name)
}

// putData copies a data folder to the service, unless that has a store.
func (m machine) putData(ctx context.Context, dataDir string, uid, gid int) error {
	state := m.path(stateDir)
	if !exists(dataDir) || dataDir == state {
		return nil // systemd makes the folder
	}
	if exists(filepath.Join(state, backup.StoreFile)) {
		fmt.Fprintf(m.out, "Kept the service's own data in %s, so nothing is copied from %s\n", stateDir, dataDir)
		return nil
	}
	// Workspaces hold what the model has made, and this runs as root: no link may lead out of either folder.
	from, err := os.OpenRoot(dataDir)
	if err != nil {
		return err
	}
	defer from.Close()
	to, err := safefs.MkdirRoot(state)
	if err != nil {
		return err
	}
	defer to.Close()
	if err := os.Chown(state, uid, gid); err != nil {
		return err
	}
	// The store comes last, so that a copy that was cut short is resumed by the next run.
	for _, store := range []bool{false, true} {
		out := &safefs.Extractor{Root: to, Sync: store}
		skip := func(entry safefs.Entry) bool { return entry.IsSpecial() || (entry.Path == backup.StoreFile) != store }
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
	fmt.Fprintf(m.out, "Copied %s to %s\n", dataDir, stateDir)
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

// replaceFile atomically creates or replaces a private file. It calls prepare before the file gets its name.
func replaceFile(path string, content []byte, prepare func(*os.File) error) error {
	root, err := safefs.MkdirRoot(filepath.Dir(path))
	if err != nil {
		return err
	}
	defer root.Close()
	draft, err := safefs.WriteDraft(root, filepath.Base(path), bytes.NewReader(content))
	if err != nil {
		return err
	}
	defer draft.Discard()
	if err := prepare(draft.File); err != nil {
		return err
	}
	return draft.Replace(filepath.Base(path))
}

// exists reports whether a name is taken, if only by a broken link.
func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}
