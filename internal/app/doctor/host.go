package doctor

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"magpie/internal/browser"
	"magpie/internal/charset"
	"magpie/internal/safefs"
	"magpie/internal/sandbox"
)

// Sandbox runs a command in it.
func Sandbox(ctx context.Context) Findings {
	if _, err := confined(ctx, "sh", "-c", "true"); err != nil {
		return Found(Fail, err.Error(), "see docs/internals/security.md#the-sandbox for what the kernel must offer; until then commands, Python and documents are refused")
	}
	return Found(OK, "runs commands", "")
}

// pythonProbe prints the version, and then Debian's names for what is missing.
const pythonProbe = `
import importlib.util, platform
modules = {"pandas": "pandas", "matplotlib": "matplotlib", "docx": "docx", "openpyxl": "openpyxl", "ensurepip": "venv"}
print(platform.python_version(), *("python3-" + name for module, name in modules.items() if not importlib.util.find_spec(module)))
`

// Python asks the interpreter that the sandbox finds, which is not one in a home folder, for its packages.
func Python(ctx context.Context) Findings {
	if sandbox.Check() != nil {
		return Found(Warn, "cannot run without the sandbox", "mend the sandbox first")
	}
	output, err := confined(ctx, "python3", "-I", "-c", pythonProbe)
	version, missing, lacks := strings.Cut(output, " ")
	switch {
	case errors.Is(err, exec.ErrNotFound):
		return Found(Warn, "is not installed, so the bot cannot analyse data or draw charts",
			"on Debian: sudo apt install python3-venv python3-pandas python3-matplotlib python3-docx python3-openpyxl")
	case err != nil:
		return Found(Warn, "does not run in the sandbox: "+err.Error(), "install the system's python3; one in a home folder is out of the sandbox's reach")
	case lacks:
		return Found(Warn, version+" lacks "+strings.ReplaceAll(missing, "python3-", ""), "on Debian: sudo apt install "+missing)
	}
	return Found(OK, version+" with pandas, matplotlib, docx, openpyxl and venv", "")
}

func confined(ctx context.Context, argv ...string) (string, error) {
	var output, complaints strings.Builder
	result, err := sandbox.Run(ctx, sandbox.Spec{Argv: argv, Stdout: &output, Stderr: &complaints, Limits: sandbox.Limits{Output: 1 << 16}})
	if err == nil && result.Status != 0 {
		err = fmt.Errorf("%s ended with status %d: %s", argv[0], result.Status, charset.Head(complaints.String(), 300))
	}
	return strings.TrimSpace(output.String()), err
}

// Chromium starts it, with a profile of its own and no network.
func Chromium(ctx context.Context) Findings {
	path, err := browser.Find()
	if err != nil {
		return Found(Warn, "is not on PATH, so the bot has no browser", "on Debian: sudo apt install chromium")
	}
	profiles, err := os.MkdirTemp("", "magpie-doctor")
	if err != nil {
		return Found(Fail, err.Error(), "set TMPDIR to a folder that this user can write")
	}
	defer func() { _ = os.RemoveAll(profiles) }()
	pool := browser.NewPool(profiles, func(context.Context, string, string) (net.Conn, error) { return nil, net.ErrClosed })
	defer pool.Close()
	if err := pool.Start(ctx, "doctor", func(context.Context, *browser.Browser) error { return nil }); err != nil {
		return Found(Fail, err.Error(), "install the distribution's chromium, not a snap, and allow unprivileged user namespaces")
	}
	return Found(OK, path+" starts", "")
}

// Disk tests that the data folder can be written, or else made, and has room.
func Disk(dataDir string) Findings {
	dir := nearestExisting(dataDir)
	probe, err := os.CreateTemp(dir, ".doctor")
	if err != nil {
		return Found(Fail, err.Error(), "give the daemon's user a data_dir that it can write; under systemd, one outside /var/lib/magpie needs ReadWritePaths=")
	}
	if err := errors.Join(probe.Close(), os.Remove(probe.Name())); err != nil {
		return Found(Fail, err.Error(), "check the disk that holds data_dir")
	}
	free, known := safefs.FreeSpace(dir)
	if !known {
		return Found(OK, dataDir+" can be written; its file system does not say how much is free", "")
	}
	return room(free, dataDir)
}

// nearestExisting is a path or, if that is missing, the nearest folder above it that is not.
func nearestExisting(path string) string {
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) && path != filepath.Dir(path) {
		return nearestExisting(filepath.Dir(path))
	}
	return path
}

func room(free int64, dir string) Findings {
	detail := fmt.Sprintf("%.2f GB free for %s", float64(free)/1e9, dir)
	fix := "free some space, or move data_dir to a larger disk"
	switch {
	case free < 100e6:
		return Found(Fail, detail, fix)
	case free < 1e9:
		return Found(Warn, detail, fix)
	}
	return Found(OK, detail, "")
}
