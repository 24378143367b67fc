package shell

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/prometheus/procfs"

	"magpie/internal/backoff"
	"magpie/internal/charset"
)

const (
	// cpuWindow is the time over which the use of the CPU is measured.
	cpuWindow    = 500 * time.Millisecond
	topProcesses = 5
)

func hostState(ctx context.Context) (string, error) { return readHost(ctx, "/") }

// host is a machine, as seen from its root folder.
type host struct {
	root string
	proc procfs.FS
}

// readHost describes a machine. A part that cannot be read says so, and the others still show.
func readHost(ctx context.Context, root string) (string, error) {
	proc, err := procfs.NewFS(filepath.Join(root, "proc"))
	if err != nil {
		return "", fmt.Errorf("the host's state cannot be read: %w", err)
	}
	h := host{root, proc}
	before := h.sample()
	if !backoff.Sleep(ctx, cpuWindow) {
		return "", ctx.Err()
	}
	after := h.sample()

	var state strings.Builder
	for _, part := range []struct {
		name string
		read func() (string, error)
	}{
		{"CPU", func() (string, error) { return cpuUse(before, after) }},
		{"Load", h.load},
		{"Memory", h.memory},
		{"Disks", h.disks},
		{"Processes", func() (string, error) { return h.processes(before, after) }},
		{"Failed units", func() (string, error) { return h.failedUnits(ctx) }},
	} {
		text, err := part.read()
		if err != nil {
			text = fmt.Sprintf("unknown (%v)", err)
		}
		fmt.Fprintf(&state, "%s: %s\n", part.name, text)
	}
	return state.String(), nil
}

// sample holds the counters of one moment.
type sample struct {
	at        time.Time
	stat      procfs.Stat
	processes map[int]procfs.ProcStat

	statErr, processErr error
}

func (h host) sample() sample {
	s := sample{at: time.Now(), processes: map[int]procfs.ProcStat{}}
	s.stat, s.statErr = h.proc.Stat()
	var all procfs.Procs
	all, s.processErr = h.proc.AllProcs()
	for _, process := range all {
		if stat, err := process.Stat(); err == nil { // it may have ended
			s.processes[process.PID] = stat
		}
	}
	return s
}

func cpuUse(before, after sample) (string, error) {
	if err := cmp.Or(before.statErr, after.statErr); err != nil {
		return "", err
	}
	busy := func(c procfs.CPUStat) float64 { return c.User + c.Nice + c.System + c.IRQ + c.SoftIRQ + c.Steal }
	was, is := before.stat.CPUTotal, after.stat.CPUTotal
	worked := busy(is) - busy(was)
	waited := max(0, is.Iowait-was.Iowait)
	total := worked + waited + is.Idle - was.Idle
	up := after.at.Sub(time.Unix(int64(after.stat.BootTime), 0))
	return fmt.Sprintf("%d cores, %.0f%% busy, %.0f%% waiting for disks; up %.1f days",
		len(after.stat.CPU), percent(worked, total), percent(waited, total), up.Hours()/24), nil
}

func (h host) load() (string, error) {
	load, err := h.proc.LoadAvg()
	if err != nil {
		return "", err
	}
	return fmt.Sprintf("%.2f, %.2f, %.2f over 1, 5 and 15 minutes", load.Load1, load.Load5, load.Load15), nil
}

func (h host) memory() (string, error) {
	info, err := h.proc.Meminfo()
	if err != nil {
		return "", err
	}
	value := func(bytes *uint64) uint64 { return *cmp.Or(bytes, new(uint64)) }
	available, swap, freeSwap := value(info.MemAvailableBytes), value(info.SwapTotalBytes), value(info.SwapFreeBytes)
	text := usage(value(info.MemTotalBytes)-available, available)
	if swap == 0 {
		return text + "; no swap", nil
	}
	return text + "; swap " + usage(swap-freeSwap, freeSwap), nil
}

// disks lists each local file system once. Those on the network are left out, as asking one can hang.
func (h host) disks() (string, error) {
	mounts, err := h.proc.GetMounts()
	if err != nil {
		return "", err
	}
	slices.SortStableFunc(mounts, func(a, b *procfs.MountInfo) int { return len(a.MountPoint) - len(b.MountPoint) })
	var lines, seen []string
	for _, mount := range mounts {
		local := mount.MountPoint == "/" || mount.FSType == "zfs" || strings.HasPrefix(mount.Source, "/dev/") && mount.FSType != "squashfs"
		point := strings.ReplaceAll(mount.MountPoint, `\040`, " ")
		var stat syscall.Statfs_t
		if !local || slices.Contains(seen, mount.MajorMinorVer) || syscall.Statfs(filepath.Join(h.root, point), &stat) != nil {
			continue
		}
		block := uint64(stat.Frsize)
		line := point + " " + usage((stat.Blocks-stat.Bfree)*block, stat.Bavail*block)
		if stat.Ffree < stat.Files/10 {
			line += fmt.Sprintf(", only %d inodes left", stat.Ffree)
		}
		lines = append(lines, line)
		seen = append(seen, mount.MajorMinorVer)
	}
	return cmp.Or(strings.Join(lines, "; "), "none visible"), nil
}

// processes gives names only: a command line can hold a secret.
func (h host) processes(before, after sample) (string, error) {
	if after.processErr != nil {
		return "", after.processErr
	}
	type row struct {
		procfs.ProcStat
		cpu float64
	}
	var rows []row
	for pid, stat := range after.processes {
		used := stat.CPUTime()
		if earlier := before.processes[pid]; earlier.Starttime == stat.Starttime {
			used -= earlier.CPUTime()
		}
		rows = append(rows, row{stat, percent(used, after.at.Sub(before.at).Seconds())})
	}
	var text strings.Builder
	fmt.Fprintf(&text, "%d%s", len(rows), h.hiddenNote())
	top := func(heading string, order func(a, b row) int) {
		slices.SortFunc(rows, func(a, b row) int { return cmp.Or(order(a, b), b.RSS-a.RSS, a.PID-b.PID) })
		text.WriteString("\n" + heading)
		for _, p := range rows[:min(len(rows), topProcesses)] {
			fmt.Fprintf(&text, "\n  %s (pid %d): %.0f%% of a core, %s", charset.VisibleLine(p.Comm), p.PID, p.cpu, size(uint64(p.ResidentMemory())))
		}
	}
	top("Top by CPU:", func(a, b row) int { return cmp.Compare(b.cpu, a.cpu) })
	top("Top by memory:", func(row, row) int { return 0 })
	return text.String(), nil
}

// hiddenNote remarks on the processes that cannot be seen, if there are any.
func (h host) hiddenNote() string {
	if h.has(".dockerenv") || h.has("run/.containerenv") {
		return ", which are only those of Magpie's container"
	}
	mounts, _ := h.proc.GetMounts() // disks reports the error
	for _, mount := range slices.Backward(mounts) {
		if mount.MountPoint != "/proc" {
			continue
		}
		if mode := mount.SuperOptions["hidepid"]; mode != "" && mode != "0" && mode != "off" {
			return ", which are only Magpie's own: the others are hidden by ProtectProc in its systemd unit, or by hidepid on /proc"
		}
		break
	}
	return ""
}

func (h host) failedUnits(ctx context.Context) (string, error) {
	if !h.has("run/systemd/system") {
		return "unknown (systemd is not running here)", nil
	}
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	systemctl := cmp.Or(findProgram(h.root, "systemctl"), "systemctl")
	command := exec.CommandContext(ctx, systemctl, "list-units", "--state=failed", "--plain", "--no-legend", "--no-pager", "--full")
	command.Env, command.WaitDelay = []string{"LC_ALL=C"}, time.Second
	output, err := command.CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("systemctl: %w: %s", err, strings.TrimSpace(string(output)))
	}
	var units []string
	for line := range strings.Lines(string(output)) {
		if fields := strings.Fields(line); len(fields) > 0 {
			units = append(units, fields[0])
		}
	}
	return cmp.Or(strings.Join(units, ", "), "none"), nil
}

func (h host) has(path string) bool {
	_, err := os.Stat(filepath.Join(h.root, path))
	return err == nil
}

func usage(used, free uint64) string {
	return fmt.Sprintf("%s used (%.0f%%), %s free", size(used), percent(float64(used), float64(used+free)), size(free))
}

func size(bytes uint64) string {
	if bytes >= 1<<30 {
		return fmt.Sprintf("%.1f GB", float64(bytes)/(1<<30))
	}
	return fmt.Sprintf("%d MB", bytes>>20)
}

func percent(part, whole float64) float64 {
	if whole <= 0 {
		return 0
	}
	return 100 * part / whole
}
