package components

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"magpie/internal/charset"
	"magpie/internal/feature"
	"magpie/internal/i18n"
	"magpie/internal/safefs"
	"magpie/internal/sandbox"
	"magpie/internal/schema"
	"magpie/internal/share"
	"magpie/internal/supervise"
	"magpie/store"
)

// tools lists the tools of the components that are trusted as they are now.
func (r *Registry) tools(ctx context.Context, _ bool, _ string) (offered []feature.Tool) {
	list, err := r.all(ctx)
	if err != nil && ctx.Err() == nil {
		r.Log.Warn("the components' tools are left out, as the store cannot be read", "error", err)
	}
	for c, v := range r.running(list) {
		for _, entry := range v.Tools {
			offered = append(offered, feature.Tool{
				Name: entry.Name, Doc: entry.Description, Schema: entry.Parameters.offered(), Class: feature.Unsafe,
				Group: feature.Components, Summary: charset.Brief(entry.Description, 60),
				Run: func(ctx context.Context, call *feature.Call, args string) (string, error) {
					return r.call(ctx, call, c.Name, v, entry, args)
				},
			})
		}
	}
	return offered
}

func (r *Registry) call(ctx context.Context, call *feature.Call, name string, v version, entry toolEntry, args string) (string, error) {
	c, err := r.load(ctx, name)
	if err != nil {
		return "", err
	}
	if !c.runs(v) || r.currentVersion(name).hash != v.hash {
		return "", errChanged
	}
	given, err := schema.Arguments(args)
	if err != nil {
		return "", err
	}
	input, err := entry.Parameters.fill(given)
	if err != nil {
		return "", err
	}
	workspace, err := filepath.Abs(call.Workspace.Dir())
	if err != nil {
		return "", err
	}
	var stdout strings.Builder
	err = r.run(ctx, launch{
		component: c, version: v, origin: call.Origin, argv: entry.Run, input: input, timeout: entry.timeout(),
		state: r.home(c, "chats", chatName(call.Origin)), workspace: workspace, stdout: &stdout,
	})
	output := strings.TrimSpace(strings.ToValidUTF8(r.redactor(v)(stdout.String()), "\uFFFD"))
	switch {
	case err != nil && output != "":
		return "", fmt.Errorf("%w\nIts output began:\n%s", err, charset.Head(output, supervise.MaxLine))
	case err != nil:
		return "", err
	}
	return cmp.Or(output, "(no output)"), nil
}

const (
	installTimeout = 10 * time.Minute
	maxOutput      = 4 << 20
)

var errChanged = errors.New("the component was changed or disabled, and needs an owner's /trust")

// launch is one run of one of a component's programs.
type launch struct {
	component component
	version   version
	origin    store.Origin // whose log it writes
	argv      []string
	input     values
	timeout   time.Duration // zero is none
	state     string
	workspace string // empty for a watcher
	stdout    io.Writer
	acks      *acks // if not nil, follows the input
}

// run runs a program of a trusted version, and returns why it failed.
func (r *Registry) run(ctx context.Context, l launch) (err error) {
	log := r.logOf(l.component, l.origin)
	defer func() {
		if err != nil && ctx.Err() == nil {
			log.add("failed: " + strings.SplitN(err.Error(), "\n", 2)[0])
		}
	}()
	dir, err := r.prepare(ctx, l.component, l.version, log)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(l.state, 0o700); err != nil {
		return err
	}
	packages := filepath.Join(dir, "packages")
	spec := sandbox.Spec{
		Argv: l.argv, Dir: l.state, ReadOnly: []string{dir}, Network: l.version.Network,
		Stdin: strings.NewReader(l.input.String() + "\n"), Stdout: l.stdout, Limits: r.Limits,
		Env: []string{
			"STATE_DIR=" + l.state, "PYTHONUNBUFFERED=1",
			"PYTHONPATH=" + packages + "/python", "NODE_PATH=" + packages + "/node_modules",
			"PATH=" + packages + "/python/bin:" + packages + "/node_modules/.bin:" + sandbox.SystemPath,
		},
	}
	if r.Workspaces != "" {
		if spec.Peers, err = r.Workspaces.AddPeer(string(l.origin.Scope()), l.state); err != nil {
			return err
		}
	}
	if l.acks != nil {
		defer close(l.acks.ended)
		spec.Stdin = io.MultiReader(spec.Stdin, l.acks)
	}
	spec.Limits.Output = maxOutput
	if l.timeout == 0 {
		spec.Limits.Output = 0 // it may run for months, and what is kept of its output is bounded
	}
	if l.workspace != "" {
		spec.Dir, spec.State = l.workspace, l.state
		spec.Env = append(spec.Env, "WORKSPACE="+l.workspace)
	}
	for _, name := range l.version.Secrets {
		if r.secrets[name] == "" {
			return fmt.Errorf("the secret %s is not set: the bot's owner must add it under components.secrets in the configuration", name)
		}
		spec.Env = append(spec.Env, name+"="+r.secrets[name])
	}
	return r.runSandboxed(ctx, spec, filepath.Join(dir, "source"), l.version, l.timeout, log)
}

// runSandboxed runs a spec in the folder source. Its standard error goes to the log, and the end of that into a failure.
func (r *Registry) runSandboxed(ctx context.Context, spec sandbox.Spec, source string, v version, timeout time.Duration, log logFile) error {
	if timeout > 0 { // a program that keeps running would never release its slot
		release, err := share.Commands.Acquire(ctx)
		if err != nil {
			return err
		}
		defer release()
	}
	// The sandbox would make spec.Dir the working folder and HOME. Interpreters load code from HOME,
	// and whatever a member leaves in their workspace must not run with the component's rights.
	spec.Argv = append([]string{"/bin/sh", "-c", `cd "$0" && export HOME="$TMPDIR" && exec "$@"`, source}, spec.Argv...)
	var last string
	stderr := &supervise.LineWriter{Hide: r.redactor(v), Take: func(lines []string) {
		log.add(lines...)
		last = charset.Tail(last+"\n"+strings.Join(lines, "\n"), 1000)
	}}
	spec.Stderr, spec.Hidden = stderr, r.Hidden
	err := supervise.Run(ctx, spec, timeout)
	stderr.Flush()
	if err != nil {
		return fmt.Errorf("%w%s", err, last)
	}
	return nil
}

// redactor masks the secrets in a version's output: its own even if they are too short for Secrets to take.
func (r *Registry) redactor(v version) func(string) string {
	return func(text string) string {
		text = r.Secrets.Hide(text)
		for _, name := range v.Secrets {
			if value := r.secrets[name]; value != "" {
				text = strings.ReplaceAll(text, value, "[redacted]")
			}
		}
		return text
	}
}

// prepare returns the folder that holds a trusted version's source and packages, and makes it on first use.
func (r *Registry) prepare(ctx context.Context, c component, v version, log logFile) (string, error) {
	if err := os.MkdirAll(r.home(c), 0o700); err != nil {
		return "", err
	}
	lock := flock.New(r.home(c, "preparing")) // a file, as other daemons may share the folder
	if _, err := lock.TryLockContext(ctx, 20*time.Millisecond); err != nil {
		return "", err
	}
	defer func() { _ = lock.Close() }()
	dir := r.home(c, "trusted", v.hash)
	ready := filepath.Join(dir, "ready")
	if _, err := os.Stat(ready); err == nil {
		return dir, nil
	}
	files, now := r.read(c.Name)
	if now.hash != v.hash {
		return "", errChanged
	}
	if err := safefs.RemoveAll(filepath.Dir(dir)); err != nil {
		return "", err
	}
	if err := files.install(filepath.Join(dir, "source")); err != nil {
		return "", err
	}
	if err := r.installPackages(ctx, dir, v, log); err != nil {
		return "", fmt.Errorf("its dependencies could not be installed: %w", err)
	}
	return dir, safefs.CreateFile(ready, strings.NewReader(""))
}

// installPackages gives an installer no secrets, and the network only if it has something to download.
func (r *Registry) installPackages(ctx context.Context, dir string, v version, log logFile) error {
	packages := filepath.Join(dir, "packages")
	install := func(names []string, command ...string) error {
		if len(names) == 0 {
			return nil
		}
		if err := os.MkdirAll(packages, 0o700); err != nil {
			return err
		}
		remote := slices.ContainsFunc(names, func(name string) bool { return !strings.HasPrefix(name, "./") })
		spec := sandbox.Spec{Argv: append(command, names...), Dir: packages, ReadOnly: []string{dir}, Network: remote, Limits: r.Limits}
		return r.runSandboxed(ctx, spec, filepath.Join(dir, "source"), v, installTimeout, log)
	}
	err := install(v.Dependencies.Pip, "python3", "-I", "-m", "pip", "install", "--quiet", "--no-input", "--no-cache-dir",
		"--disable-pip-version-check", "--target", packages+"/python")
	if err != nil || len(v.Dependencies.Npm) == 0 {
		return err
	}
	// Node's import ignores NODE_PATH, and looks in the folders above the source.
	if err := os.Symlink("packages/node_modules", filepath.Join(dir, "node_modules")); err != nil {
		return err
	}
	return install(v.Dependencies.Npm, "npm", "install", "--no-audit", "--no-fund", "--no-update-notifier", "--install-links", "--prefix", packages)
}

// logFile is what a component's programs have logged while they worked for one chat.
type logFile struct {
	*Registry
	path string
}

func (r *Registry) logOf(c component, origin store.Origin) logFile {
	return logFile{r, r.home(c, "logs", chatName(origin)+".log")}
}

func (l logFile) add(lines ...string) {
	l.logging.Lock()
	defer l.logging.Unlock()
	if err := supervise.AppendLog(l.path, lines...); err != nil {
		l.Log.Warn("a component's log cannot be written", "error", err)
	}
}

// logs shows only what was logged for the caller's chat: the rest may hold other chats' parameters and data.
func (r *Registry) logs(ctx context.Context, call *feature.Call, args toolArgs) (string, error) {
	c, err := r.findOwn(ctx, call, args.Name)
	if err != nil {
		return "", err
	}
	log, err := os.Open(r.logOf(c, call.Origin).path)
	if errors.Is(err, fs.ErrNotExist) {
		return call.Origin.Lang.F("The component %s has logged nothing for this chat.", c.Name), nil
	} else if err != nil {
		return "", i18n.Show(err)
	}
	defer log.Close()
	return supervise.Tail(log, 3000, r.Secrets.Hide), nil
}
