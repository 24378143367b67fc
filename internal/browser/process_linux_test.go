package browser

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// TestChromiumGoesWithTheDaemon runs this test again as the daemon, and kills it.
func TestChromiumGoesWithTheDaemon(t *testing.T) {
	t.Parallel()
	if profiles := os.Getenv("TEST_PROFILES"); profiles != "" {
		visitor{t, NewPool(profiles, newSite(t).dial), "a"}.must(func(_ context.Context, b *Browser) error {
			fmt.Println(b.session.Process().Pid)
			_, err := io.Copy(io.Discard, os.Stdin)
			return err
		})
		return
	}
	if _, err := Find(); err != nil {
		t.Skip(err)
	}
	profiles, bin := t.TempDir(), t.TempDir()
	// Chromium writes over its environment, so a script in front of it keeps a copy.
	chromium, _ := Find()
	script := fmt.Sprintf("#!/bin/sh\n{ env; echo \"$@\"; } >%s/seen\nexec %s \"$@\"\n", bin, chromium)
	daemon := exec.Command("sh", "-c", `printf %s "$1" >"$2/chromium" && chmod +x "$2/chromium" && PATH="$2:$PATH" exec "$3" "$4"`,
		"sh", script, bin, os.Args[0], "-test.run=^"+t.Name()+"$")
	daemon.Env = append(os.Environ(), "TEST_PROFILES="+profiles, "BOT_TOKEN=for-nobody")
	input, _ := daemon.StdinPipe()
	defer input.Close()
	output, _ := daemon.StdoutPipe()
	if err := daemon.Start(); err != nil {
		t.Fatal(err)
	}
	line, _ := bufio.NewReader(output).ReadString('\n')
	if !running(profiles) {
		t.Errorf("Chromium is not running: %s", line)
	}
	data, _ := os.ReadFile(filepath.Join(bin, "seen"))
	seen := string(data)
	for text, want := range map[string]bool{"for-nobody": false, "--remote-debugging-port": false,
		"--remote-debugging-pipe": true, "--no-sandbox": os.Getuid() == 0} {
		if strings.Contains(seen, text) != want {
			t.Errorf("%s should be there: %v\n%s", text, want, seen)
		}
	}

	_ = daemon.Process.Kill()
	_ = daemon.Wait()
	for start := time.Now(); running(profiles); time.Sleep(20 * time.Millisecond) {
		if time.Since(start) > time.Minute {
			t.Fatal("Chromium outlives the daemon")
		}
	}
}

// running reports whether any process was given a path within a folder.
func running(folder string) bool {
	files, _ := filepath.Glob("/proc/[0-9]*/cmdline")
	for _, file := range files {
		if command, _ := os.ReadFile(file); strings.Contains(string(command), folder) {
			return true
		}
	}
	return false
}
