package shell

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"magpie/agent/tools/tooltest"
	"magpie/internal/feature"
	"magpie/internal/sandbox"
	"magpie/internal/workspace"
	"magpie/store"
)

func TestCommandsGiveTheirOutputAndHowTheyEnded(t *testing.T) {
	r := newRig(t, Config{Limits: sandbox.Limits{Output: 1 << 20}})
	ann := r.from("ann", "")
	for _, c := range []struct{ command, timeout, want string }{
		{"echo a; echo b >&2; echo example.org/a?b=1 | cat", "90s", "a\nb\nexample.org/a?b=1\n"},
		{"pwd", "90", ann.Workspace.Dir()},
		{"cat", "", "(no output)"},
		{"sleep 600 & echo up", "", "up\n"},
		{"seq 100000", "", "\n49999\n50000\n"},
		{`printf '\261\261\276\251\r\n'`, "", "北京\n"},
		{"printf 北京销售 | head -c 11", "", "北京销\uFFFD"},
		{`printf 'a\0b'`, "", "a␀b"},
		{"echo partial; exit 3", "", "error: exit status 3\npartial"},
		{"sleep 600", "200ms", "error: timed out after 200ms"},
		{"yes", "", "error: ended for exceeding the output limit of 1 MB\ny\ny\n"},
		{" ", "", "error: the command is empty"},
		{"a\x00", "", "error: a command cannot hold a NUL"},
		{strings.Repeat("x", maxCommand+1), "", "error: the command is too long"},
		{"true", "soon", `error: the timeout "soon" is not a length of time`},
		{"true", "-1s", "error: the timeout"},
		{"true", "1h", "error: the timeout can be at most 30m"},
	} {
		r.expect(ann, "shell", args{"command": c.command, "timeout": c.timeout}, c.want)
	}
}

func TestAnExceededLimitIsNamed(t *testing.T) {
	r := newRig(t, Config{Limits: sandbox.Limits{Disk: 1 << 20}})
	r.expect(r.from("ann", ""), "shell", args{"command": "for i in 1 2 3 4; do head -c 600000 /dev/zero >$i; done; sleep 60"},
		"error: ended for exceeding the", "1 MB")
}

func TestCancelEndsACommand(t *testing.T) {
	r := newRig(t, Config{})
	ann := r.from("ann", "")
	ctx, cancel := context.WithCancel(t.Context())
	ended := make(chan error)
	go func() {
		_, err := r.call(ctx, ann, "shell", args{"command": "touch up; sleep 600"})
		ended <- err
	}()
	tooltest.Await(t, "the command", func() bool { return exists(ann, "up") })
	cancel()
	if err := <-ended; !errors.Is(err, context.Canceled) {
		t.Errorf("the call ended with %v", err)
	}
}

func TestOnlyOwnersHaveNetworkAndOnlyIfConfigured(t *testing.T) {
	for _, c := range []struct {
		person, want string
		configured   bool
	}{{"owner", "reached", true}, {"owner", "error: exit status", false}, {"ann", "error: exit status", true}} {
		t.Run(fmt.Sprint(c.person, c.configured), func(t *testing.T) {
			r := newRig(t, Config{OwnerNetwork: c.configured})
			if r.software().shell == "sh" {
				t.Skip("bash is not installed")
			}
			server, err := net.Listen("tcp", "127.0.0.1:0")
			if err != nil {
				t.Fatal(err)
			}
			defer server.Close()
			r.expect(r.from(c.person, ""), "shell", args{"command": ": >/dev/tcp/" + strings.Replace(server.Addr().String(), ":", "/", 1) + " && echo reached"}, c.want)
		})
	}
}

func TestGrantedFoldersAreAsGranted(t *testing.T) {
	r := newRig(t, Config{})
	ann, root := r.from("ann", ""), t.TempDir()
	plant(t, root, "logs/a", "logged", "repo/a", "", "other/a", "")
	if err := ann.Workspace.Grant(workspace.Folder{Name: "logs", Path: root + "/logs"}, workspace.Folder{Name: "repo", Path: root + "/repo", Writable: true}); err != nil {
		t.Fatal(err)
	}
	for command, want := range map[string]string{
		"cat %s/logs/a":               "logged",
		"touch %s/logs/b":             "error: exit status 1",
		"touch %s/repo/b && echo yes": "yes",
		"cat %s/other/a":              "error: exit status 1",
	} {
		r.expect(ann, "shell", args{"command": fmt.Sprintf(command, root)}, want)
	}
}

func TestHostCommandsNeedAnOwnerAndApproval(t *testing.T) {
	outside := t.TempDir()
	plant(t, outside, "canary", "tweet")
	preapproved := "cat " + filepath.Join(outside, "canary")
	r := newRig(t, Config{Approved: []string{preapproved}, Limits: sandbox.Limits{Output: 1 << 10}})
	ann, owner := r.from("ann", ""), r.from("owner", "")
	ann.Approved = true
	r.expect(ann, "shell", args{"command": preapproved, "host": true}, "error: only an owner")
	r.expect(owner, "shell", args{"command": preapproved}, "error: exit status 1")
	r.expect(owner, "shell", args{"command": preapproved, "host": true}, "tweet")

	longer := preapproved + "; touch ran #\u202e"
	for background, heading := range map[bool]string{false: "sandbox:\n", true: "in the background:\n"} {
		_, err := r.call(t.Context(), owner, "shell", args{"command": longer, "host": true, "background": background})
		asked, ok := errors.AsType[*feature.NeedsApproval](err)
		if !ok || !strings.HasSuffix(asked.Action, heading+preapproved+"; touch ran #⟨U+202E⟩") || exists(owner, "ran") {
			t.Fatalf("without approval: %v, %+v", err, asked)
		}
	}
	owner.Approved = true
	r.expect(owner, "shell", args{"command": longer, "host": true}, "tweet")
	r.expect(owner, "shell", args{"command": `test -e ran && test "$HOME" != "$PWD"`, "host": true}, "(no output)")
	r.expect(owner, "shell", args{"command": "yes", "host": true}, "error: ended for exceeding the output limit of 1 KB")
}

func TestOnlyShellIsAlwaysOfferedAndItIsSmall(t *testing.T) {
	var offered []string
	for _, tool := range New(Config{}).Feature().Tools {
		if tool.Summary != "" {
			continue
		}
		offered = append(offered, tool.Name)
		if declared, _ := json.Marshal(args{"name": tool.Name, "description": tool.Doc, "parameters": tool.Schema}); len(declared) > 550 {
			t.Errorf("%s takes %d bytes", tool.Name, len(declared))
		}
	}
	if fmt.Sprint(offered) != "[shell]" {
		t.Errorf("always offered: %v", offered)
	}
}

func TestUnaskedHostCommandsStartInAnEmptyFolder(t *testing.T) {
	const configured, recorded = `echo "<$(ls -A)>"`, `echo "[$(ls -A)]"`
	r := newRig(t, Config{Approved: []string{configured}})
	owner := r.from("owner", "")
	owner.Run = store.Run{Approved: []string{recorded}}
	plant(t, owner.Workspace.Dir(), "pip.py", "")
	r.expect(owner, "shell", args{"command": configured, "host": true}, "<>")
	r.expect(owner, "shell", args{"command": recorded, "host": true}, "[]")
	r.expect(owner, "shell", args{"command": configured, "host": true, "background": true}, "Started")
	r.awaitProcesses(owner)
	tooltest.Has(t, r.told(owner, 1), "\n<>")
}

func TestGitHasAnIdentityAndTrustsGrantedFolders(t *testing.T) {
	r := newRig(t, Config{})
	if !r.software().git {
		t.Skip("git is not installed")
	}
	ann := r.from("ann", "")
	const commit = " && git commit -q --allow-empty -m x && git log -1 --format='by %an'"
	r.expect(ann, "shell", args{"command": "git init -q" + commit}, "by Magpie")
	r.expect(ann, "shell", args{"command": "git config user.name Ann" + commit}, "by Ann")
	if os.Geteuid() != 0 {
		t.Skip("making another user's repository needs root")
	}
	dir := t.TempDir()
	if out, err := exec.CommandContext(t.Context(), "sh", "-c", `cd "$0" && git init -q site && chmod -R a+rX . && chown -R 1234 .`, dir).CombinedOutput(); err != nil {
		t.Fatal(err, string(out))
	}
	if err := ann.Workspace.Grant(workspace.Folder{Name: "sites", Path: dir}); err != nil {
		t.Fatal(err)
	}
	r.expect(ann, "shell", args{"command": "git -C " + dir + "/site status"}, "No commits yet")
}

func TestATimeoutMayBeANumber(t *testing.T) {
	r := newRig(t, Config{})
	ann := r.from("ann", "")
	r.expect(ann, "shell", args{"command": "sleep 600", "timeout": 0.2}, "error: timed out after 200ms")
	r.expect(ann, "python", args{"code": "1", "timeout": 3600}, "error: the timeout can be at most 30m")
	r.expect(ann, "shell", args{"command": "true", "timeout": true}, `error: the argument timeout must be a string: Like 90s`)
}

func TestProgramsEndBeforeTheTurnDoes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for left, want := range map[time.Duration]time.Duration{time.Hour: time.Hour - turnMargin, 4 * time.Second: 3 * time.Second} {
			began := time.Now()
			turn, cancel := context.WithTimeout(t.Context(), left)
			ctx, release := withinTurn(turn)
			<-ctx.Done()
			if took := time.Since(began); took != want || !errors.Is(context.Cause(ctx), errTurnEnding) {
				t.Errorf("with %v left it ended after %v: %v", left, took, context.Cause(ctx))
			}
			release()
			cancel()
		}
	})
	r := newRig(t, Config{})
	ctx, cancel := context.WithTimeout(t.Context(), time.Second)
	defer cancel()
	if _, err := r.call(ctx, r.from("ann", ""), "shell", args{"command": "sleep 600", "timeout": "25m"}); !errors.Is(err, errTurnEnding) {
		t.Errorf("the command ended with %v", err)
	}
}
