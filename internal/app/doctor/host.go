package doctor

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"magpie/internal/browser"
	"magpie/internal/charset"
	"magpie/internal/safefs"
	"magpie/internal/sandbox"
)

// checkSandbox runs a command in the sandbox.
func checkSandbox(ctx context.Context) Findings {
	if _, err := runSandboxed(ctx, "sh", "-c", "true"); err != nil {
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

// checkPython asks for the packages of the interpreter that the sandbox finds, which is never one in a home folder.
func checkPython(ctx context.Context) Findings {
	if sandbox.Check() != nil {
		return Found(Warn, "cannot run without the sandbox", "fix the sandbox first")
	}
	output, err := runSandboxed(ctx, "python3", "-I", "-c", pythonProbe)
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

func runSandboxed(ctx context.Context, argv ...string) (string, error) {
	var output, stderr strings.Builder
	result, err := sandbox.Run(ctx, sandbox.Spec{Argv: argv, Stdout: &output, Stderr: &stderr, Limits: sandbox.Limits{Output: 1 << 16}})
	if err == nil && result.Status != 0 {
		err = fmt.Errorf("%s ended with status %d: %s", argv[0], result.Status, charset.Head(stderr.String(), 300))
	}
	return strings.TrimSpace(output.String()), err
}

// checkChromium starts Chromium, with a profile of its own and no network.
func checkChromium(ctx context.Context) Findings {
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

// checkDisk tests that the data folder can be written, or else made, and has room.
func checkDisk(dataDir string) Findings {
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
	return checkRoom(free, dataDir)
}

// nearestExisting is a path or, if that is missing, the nearest folder above it that is not.
func nearestExisting(path string) string {
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) && path != filepath.Dir(path) {
		return nearestExisting(filepath.Dir(path))
	}
	return path
}

func checkRoom(free int64, dir string) Findings {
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

// maxSkew is how far off the clock may be before people notice it in their reminders.
const maxSkew = time.Minute

// clock compares this machine's time with the Date headers of the responses to other checks.
type clock struct {
	mu    sync.Mutex
	ahead map[string]time.Duration // how far this machine is ahead of each host
}

// watch makes a client report the Date of each response to the clock, and returns that client.
func (c *clock) watch(client *http.Client) *http.Client {
	client.Transport = dateTransport{c, client.Transport}
	return client
}

type dateTransport struct {
	*clock
	next http.RoundTripper
}

func (t dateTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	sent := time.Now()
	response, err := t.next.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	if date, err := http.ParseTime(response.Header.Get("Date")); err == nil {
		t.mu.Lock()
		defer t.mu.Unlock()
		if t.ahead == nil {
			t.ahead = map[string]time.Duration{}
		}
		// The header was written at some time during the call, so only a difference beyond the call's start or end counts.
		t.ahead[request.URL.Host] = max(sent.Sub(date), 0) + min(time.Since(date), 0)
	}
	return response, nil
}

// finding judges this machine's clock. If any service agrees with it, another's may be the wrong one, so that is only a warning.
func (c *clock) finding() Finding {
	const fix = "have the time set from the network: sudo timedatectl set-ntp true"
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.ahead) == 0 {
		return Finding{"clock", Warn, "no service told the time; here it is " + time.Now().UTC().Format(time.DateTime) + " UTC", "if that is wrong, " + fix}
	}
	hosts := slices.Sorted(maps.Keys(c.ahead))
	off := slices.DeleteFunc(slices.Clone(hosts), func(host string) bool { return c.ahead[host].Abs() < maxSkew })
	if len(off) == 0 {
		return Finding{"clock", OK, "agrees with " + hosts[0], ""}
	}
	status, way := Fail, "ahead of"
	if len(off) < len(hosts) {
		status = Warn
	}
	if c.ahead[off[0]] < 0 {
		way = "behind"
	}
	return Finding{"clock", status, fmt.Sprintf("is %v %s %s, so reminders come at the wrong time", c.ahead[off[0]].Abs().Round(time.Second), way, off[0]), fix}
}
