package e2e

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"unsafe"

	. "magpie/e2e/rig"
)

// shipConfig puts the repository's config.yaml in the scenario's folder, and returns the variables that give it the model.
func shipConfig(t *testing.T, e *Env) []string {
	t.Helper()
	e.Write("config.yaml", read(t, filepath.Join(Root, "config.yaml")))
	return []string{"MODEL_URL=" + e.Model.URL, "MODEL_NAME=scripted", "MODEL_KEY=" + ModelKey}
}

func TestCorePipedChatWorksWithAndWithoutADaemon(t *testing.T) {
	t.Parallel()
	// A socket's path may have only about 100 bytes.
	for name, folder := range map[string]string{"short": "d", "long": strings.Repeat("very long 文件夹/", 20)} {
		t.Run(name, func(t *testing.T) {
			dir := filepath.Join(shortTempDir(t), folder)
			e := OnTelegram(t).Set("data_dir", dir)
			var said []string
			chat := func() {
				var input, want string
				for range 2 {
					cue, answer := Word(), Word()
					e.Model.On(cue, Say(answer))
					input, want, said = input+cue+"\n", want+answer+"\n", append(said, cue)
				}
				if got := e.Pipe(input, e.Command("chat")); got != want {
					t.Fatalf("the chat printed %q, want %q", got, want)
				}
				Has(t, "the history", e.Model.Requests(said[len(said)-1])[0].Text(), said...)
			}
			chat()
			if e.Connections() > 0 {
				t.Error("a chat without a daemon connected to the platform")
			}
			e.Start()
			chat()
			e.Turn(Incoming{From: Ann})
			e.Kill() // which leaves the socket's file behind
			chat()
		})
	}
}

// shortTempDir is t.TempDir without the test's long name.
func shortTempDir(t *testing.T) string {
	t.Helper()
	dir, err := os.MkdirTemp("", "magpie")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}

// openTerminal makes a pseudo-terminal: the end that a person has, and the end that a program has.
func openTerminal(t *testing.T) (person, program *os.File) {
	t.Helper()
	open := func(path string) *os.File {
		file, err := os.OpenFile(path, os.O_RDWR|syscall.O_NOCTTY, 0)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { file.Close() })
		return file
	}
	person = open("/dev/ptmx")
	var number uint32 // zero unlocks the terminal, and the second call fills it in
	for _, request := range []uintptr{syscall.TIOCSPTLCK, syscall.TIOCGPTN} {
		if _, _, errno := syscall.Syscall(syscall.SYS_IOCTL, person.Fd(), request, uintptr(unsafe.Pointer(&number))); errno != 0 {
			t.Fatal(errno)
		}
	}
	return person, open(fmt.Sprint("/dev/pts/", number))
}

func TestCoreRunWithTheShippedConfigOpensATerminalChat(t *testing.T) {
	e := OnTelegram(t)
	e.Environ = shipConfig(t, e)
	person, program := openTerminal(t)
	cmd := e.Bare("run")
	cmd.Stdin, cmd.Stdout = program, program
	e.Spawn(cmd)

	screen := create(t, filepath.Join(e.Dir, "screen"))
	go func() { _, _ = io.Copy(screen, person) }()
	await := func(text string) {
		e.Await(text+" on the screen", func() bool { return strings.Contains(read(t, screen.Name()), text) })
	}

	cue, start, end, more := Word(), Word(), Word(), make(chan string)
	e.Model.On(cue, func(r Request) Reply {
		if len(r.Results()) == 0 {
			return Reply{Calls: []Call{Tool("read_file", "path", "downloads/笔记.txt")}}
		}
		return Reply{Text: start + "\x1b]0;title\a ", More: more}
	})
	await("> ")
	fmt.Fprintln(person, "/lang en")
	fmt.Fprintf(person, "/attach %s\r\x1b[200~%s\r第二行\x1b[201~\r", e.Write("笔记.txt", "green tea"), cue)
	await("✓ read_file")
	await(start) // while the model is still writing
	more <- end
	close(more)
	await(end)
	Has(t, "the request", e.AwaitRequest(cue, 1).Text(), cue+"\n第二行", "green tea")
	Lacks(t, "the screen", read(t, screen.Name()), "\x1b]", "\a")

	stalled := Word()
	e.Model.On(stalled, Stall)
	fmt.Fprintln(person, stalled)
	request := e.AwaitRequest(stalled, 0)
	fmt.Fprint(person, "\x03") // Ctrl-C
	await("Stopped.")
	e.Await("the model's call to end", request.Ended)
	fmt.Fprintln(person, "/whoami")
	await("(owner)")
	fmt.Fprint(person, "\x04") // Ctrl-D
	if status := e.Wait(); status != 0 {
		t.Errorf("exit status after Ctrl-D = %d", status)
	}
	if _, err := os.Stat(filepath.Join(e.Dir, "data", "magpie.db")); err != nil {
		t.Errorf("the store is not beside the configuration: %v", err)
	}
}
