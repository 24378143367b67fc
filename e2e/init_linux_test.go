package e2e

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	. "magpie/e2e/rig"
)

// operator sits at the pseudo-terminal of a command.
type operator struct {
	t      *testing.T
	e      *Env
	keys   *os.File
	screen string // a file of all that was printed
	seen   int
}

func sitAt(t *testing.T, e *Env, cmd *exec.Cmd) *operator {
	t.Helper()
	person, program := openTerminal(t)
	if err := unix.IoctlSetWinsize(int(program.Fd()), unix.TIOCSWINSZ, &unix.Winsize{Row: 24, Col: 100}); err != nil {
		t.Fatal(err)
	}
	screen, err := os.Create(filepath.Join(e.Dir, "screen"))
	if err != nil {
		t.Fatal(err)
	}
	go func() { _, _ = io.Copy(screen, person) }()
	t.Cleanup(func() {
		if screen.Close(); t.Failed() {
			t.Logf("the screen: %q", read(t, screen.Name()))
		}
	})
	cmd.Stdin, cmd.Stdout, cmd.Env = program, program, append(cmd.Env, "TERM=xterm")
	e.Spawn(cmd)
	return &operator{t: t, e: e, keys: person, screen: screen.Name()}
}

// on waits for a text that comes after the last one, and then types.
func (o *operator) on(text, keys string) {
	o.t.Helper()
	o.e.Await(text+" on the screen", func() bool {
		at := strings.Index(read(o.t, o.screen)[o.seen:], text)
		if at >= 0 {
			o.seen += at + len(text)
		}
		return at >= 0
	})
	fmt.Fprint(o.keys, keys)
}

// pasted is what a terminal sends for a paste and Enter.
func pasted(text string) string { return "\x1b[200~" + text + "\x1b[201~\r" }

var claimCode = regexp.MustCompile(`/claim \w{12}`)

// platformFlags points init at a fake, with its credentials.
func platformFlags(platform Platform) (flags []string) {
	names := strings.NewReplacer("api_url", "url", "_", "-")
	for key, value := range platform.Config() {
		if value != "" {
			flags = append(flags, fmt.Sprintf("--%s-%s=%s", platform.Name(), names.Replace(key), value))
		}
	}
	return flags
}

func wantMode(t *testing.T, path string, want os.FileMode) {
	t.Helper()
	if info, err := os.Stat(path); err != nil || info.Mode().Perm() != want {
		t.Errorf("%s: %v, %v; want the mode %v", path, info, err, want)
	}
}

func TestInitWizardGoesFromAFreshCloneToAFirstAnswer(t *testing.T) {
	e := isolate(t, OnTelegram(t))
	shipConfig(t, e)
	shipped := read(t, e.ConfigPath())
	e.Environ = append(e.Environ, "MODEL_URL="+e.Model.URL, "MODEL_KEY="+ModelKey)
	e.Model.Answer("/models", 200, `{"data": [{"id": "first"}, {"id": "second"}]}`)
	e.Model.On("connection test", func(r Request) Reply {
		if r.Model == "first" {
			return Reply{Status: 404, Body: `{"error": {"message": "no such model"}}`}
		}
		return Reply{Text: "OK"}
	})
	answer := Word()
	cue := e.Send(Incoming{From: Owner}, Say(answer))
	e.Deliver(Incoming{From: Ann, Text: "anyone there?"})

	const enter, down = "\r", "\x1b[B"
	o := sitAt(t, e, e.Bare("init", "--telegram-url", e.Config()["api_url"].(string)))
	o.on("config.yaml exists already", enter)
	pickModel := func(keys string) {
		o.on("Which model provider?", enter)
		o.on("base URL", enter)
		o.on("Enter keeps the one from MODEL_KEY", enter)
		o.on("Which model?", keys)
	}
	pickModel(enter)
	o.on("no such model", "")
	o.on("That did not work", enter)
	pickModel(down + enter)
	o.on("Where will you talk to it?", enter)
	o.on("bot's token", pasted("1:mistyped-token"))
	o.on("That did not work", enter)
	o.on("bot's token", pasted(TelegramToken))
	o.on("@rig_bot", "")
	o.on("Anywhere else?", enter)
	o.on("become the bot's owner?", enter)
	o.on("Waiting for it", "")
	e.Deliver(Incoming{From: Ben, Text: "/claim GUESS"})
	e.Deliver(Incoming{From: Owner, Text: claimCode.FindString(read(t, o.screen))})
	o.on("The owner is telegram:1001", "")
	if said := e.Board().Text(DM(Ann)); said != "" || len(e.Model.Requests(cue)) > 0 {
		t.Errorf("the wizard dealt with waiting messages, and told Ann %q", said)
	}
	o.on("What now?", enter)

	e.AwaitText(DM(Owner), answer)
	e.AwaitText(DM(Owner), "/allow telegram:1002")
	e.Once(DM(Owner), "You are the owner now")
	if got := e.Model.Requests(cue)[0].Model; got != "second" {
		t.Errorf("the model is %q", got)
	}
	path := filepath.Join(e.Dir, ".config/magpie/config.yaml")
	wantMode(t, path, 0o600)
	Has(t, "the new file", read(t, path), ModelKey, TelegramToken, `owners: ["telegram:1001"]`)
	Lacks(t, "the screen", read(t, o.screen)+e.Log(), ModelKey, TelegramToken[7:], "mistyped")
	if read(t, e.ConfigPath()) != shipped {
		t.Error("the shipped file was changed")
	}
	if status := e.Stop(); status != 0 {
		t.Errorf("exit status = %d", status)
	}
}

func TestInitIsOfferedByRunWithNothingConfigured(t *testing.T) {
	e := isolate(t, OnTelegram(t))
	e.Model.Answer("/models", 404, `{}`)
	o := sitAt(t, e, e.Bare("run"))
	o.on("no model and no chat platform yet", "\r")
	o.on("Which model provider?", "/Another\r")
	o.on("base URL", "no URL\r")
	o.on("The API key", "\r")
	o.on("must be a URL", "")
	o.on("That did not work", "\r")
	o.on("Which model provider?", "\r")
	o.on("base URL", "\x15"+pasted(e.Model.URL)) // Ctrl-U clears the line
	o.on("The API key", "\r")
	o.on("no list to choose from", "typed\r")
	o.on("Where will you talk to it?", "/terminal\r")
	o.on("What now?", "\r")
	cue, answer := Word(), Word()
	e.Model.On(cue, Say(answer))
	o.on("To test it", "")
	o.on("> ", cue+"\r")
	o.on(answer, "")
	Has(t, "the file", read(t, e.ConfigPath()), `model: "typed"`)
}

func TestInitCancelledWritesNothing(t *testing.T) {
	e := isolate(t, OnTelegram(t))
	sitAt(t, e, e.Bare("init")).on("Which model provider?", "\x03")
	if _, err := os.Stat(e.ConfigPath()); e.Wait() != 1 || err == nil {
		t.Error("Ctrl-C left a file, or a status other than 1")
	}
}

func TestInitByFlagsFindsTheOwnerOnEachPlatform(t *testing.T) {
	OnEach(t, func(t *testing.T, e *Env) {
		isolate(t, e)
		e.Spawn(e.Bare(append(platformFlags(e.Platform), "init", "--model-url", e.Model.URL, "--model", "scripted", "--claim")...))
		e.AwaitLog("Waiting for it")
		e.Await("the connection", func() bool { return e.Connections() > 0 })
		e.Deliver(Incoming{From: Owner, Text: claimCode.FindString(e.Log())})
		if status := e.Wait(); status != 0 {
			t.Fatalf("exit status = %d", status)
		}
		Has(t, "the file", read(t, e.ConfigPath()), e.Person(Owner))
		before := e.Connections()
		e.Spawn(e.Bare("run"))
		e.Await("the daemon's connection", func() bool { return e.Connections() > before })
		e.Turn(Incoming{From: Owner})
	})
}

// failing runs a command that must fail, and returns what it printed.
func failing(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	output, err := cmd.CombinedOutput()
	if err == nil {
		t.Errorf("%v did not fail: %s", cmd.Args[1:], output)
	}
	return string(output)
}

func TestInitByFlagsRefusesMistakesAndKeepsWhatExists(t *testing.T) {
	e := isolate(t, OnTelegram(t))
	command := func(more ...string) *exec.Cmd {
		return e.Bare(append(append(platformFlags(e.Platform), "init", "--model-url", e.Model.URL, "--model", "scripted"), more...)...)
	}
	for flag, want := range map[string]string{
		"--model=":                 "give --provider",
		"--provider=nobody":        "must be one of",
		"--telegram-token=1:wrong": "@BotFather",
		"--owner=discord:1":        "--owner must name a channel",
		"--model-key-file=absent":  "--model-key-file",
		"--qq-app-id=1":            "set both app_id and secret",
	} {
		Has(t, flag, failing(t, command(flag)), want)
		if _, err := os.Stat(e.ConfigPath()); err == nil {
			t.Fatalf("%s left a file", flag)
		}
	}
	e.Write("config.yaml", "# mine")
	Has(t, "the refusal", failing(t, command()), "--force")
	e.Pipe("", command("--force", "--no-test", "--telegram-token=1:wrong"))
	Has(t, "the earlier file", read(t, e.ConfigPath()+".old"), "# mine")
	wantMode(t, e.ConfigPath(), 0o600)
}

// standIn makes a root whose systemctl and useradd only record their calls. The new user has the test's own ids.
func standIn(t *testing.T) string {
	t.Helper()
	root := shortTempDir(t)
	record := "#!/bin/sh\necho \"${0##*/} $*\" >>" + root + "/calls\n"
	for name, script := range map[string]string{
		"run/systemd/system/x": "", "etc/passwd": "", "usr/bin/systemctl": record,
		"usr/sbin/useradd": record + fmt.Sprintf("echo magpie:x:%d:%d::: >>%s/etc/passwd\n", os.Getuid(), os.Getgid(), root),
	} {
		path := filepath.Join(root, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(script), 0o755); err != nil {
			t.Fatal(err)
		}
	}
	return root
}

func TestInitServiceCarriesATrialOver(t *testing.T) {
	e, root := isolate(t, OnTelegram(t)), standIn(t)
	const key = "sk-a$b${HOME}\"'\\`id` #: 密钥"
	e.Pipe("", e.Bare(append(platformFlags(e.Platform), "init", "--model-url", e.Model.URL, "--model", "scripted", "--model-key-file", e.Write("key", key+"\n"))...))
	e.Spawn(e.Bare("run"))
	e.AwaitLog("/claim ")
	e.Slash(Owner, claimCode.FindString(e.Log()))
	e.Use(Owner, Tool("write_file", "path", "notes/trial.txt", "content", "from the trial"))
	e.Flush(Owner)

	install := func(more ...string) *exec.Cmd { return e.Bare(append(more, "init", "service", "--root", root)...) }
	Has(t, "the refusal", failing(t, install()), "a daemon is using")
	if _, err := os.Stat(root + "/calls"); err == nil {
		t.Error("something was run all the same")
	}
	e.Stop()
	Lacks(t, "the output", e.Pipe("", install()), key, TelegramToken)
	if got, want := read(t, root+"/calls"), "useradd --system --user-group --home-dir /var/lib/magpie --shell /usr/sbin/nologin magpie\n"+
		"systemctl daemon-reload\nsystemctl enable magpie\nsystemctl restart magpie\n"; got != want {
		t.Errorf("the calls are %q, want %q", got, want)
	}
	for path, mode := range map[string]os.FileMode{"/etc/magpie": 0o755, "/etc/magpie/config.yaml": 0o640, "/etc/magpie/env": 0o600, "/var/lib/magpie": 0o700} {
		wantMode(t, root+path, mode)
	}
	Has(t, "the unit", read(t, root+"/etc/systemd/system/magpie.service"), "ExecStart=/usr/local/bin/magpie run")
	Lacks(t, "the service's configuration", read(t, root+"/etc/magpie/config.yaml"), "sk-a", TelegramToken)

	// A shell stands in for the unit.
	service := exec.Command("/bin/sh", "-ac", `. "$0/etc/magpie/env"; printf %s "$MODEL_KEY" >"$0/key"; exec "$0/usr/local/bin/magpie" run --config "$0/etc/magpie/config.yaml"`, root)
	e.Environ = append(e.Environ, "STATE_DIRECTORY="+root+"/var/lib/magpie")
	service.Env = e.Bare().Env
	e.Spawn(service)
	Has(t, "the file", e.Use(Owner, Tool("read_file", "path", "notes/trial.txt")), "from the trial")
	if got := read(t, root+"/key"); got != key {
		t.Errorf("the service's key is %q, want %q", got, key)
	}
}

func TestInitInstallsTheServiceIfToldOrChosen(t *testing.T) {
	for _, asked := range []bool{false, true} {
		t.Run(fmt.Sprint("asked=", asked), func(t *testing.T) {
			e, root := isolate(t, OnTelegram(t)), standIn(t)
			command := func(more ...string) *exec.Cmd {
				return e.Bare(append([]string{"init", "--model-url", e.Model.URL, "--model", "scripted", "--model-key", ModelKey, "--no-test"}, more...)...)
			}
			if asked {
				o := sitAt(t, e, command("--root", root))
				for _, question := range []string{"Which model provider?", "base URL", "Enter keeps the one", "no list to choose from"} {
					o.on(question, "\r")
				}
				o.on("Where will you talk to it?", "/terminal\r")
				o.on("What now?", "/Install\r")
				o.on("The service is running", "")
			} else {
				Has(t, "the refusal", failing(t, command("--install", "--root", e.Dir)), "systemd is not running")
				Has(t, "the output", e.Pipe("", command("--install", "--root", root)), "The service is running")
			}
			Has(t, "the calls", read(t, root+"/calls"), "systemctl enable magpie", "systemctl restart magpie")
			Has(t, "the secrets", read(t, root+"/etc/magpie/env"), ModelKey)
		})
	}
}

func TestRunOnATerminalServesTheConsoleWithoutAPlatform(t *testing.T) {
	e := OnTelegram(t).Set("channels", nil).Set("owners", nil)
	operator := withConsole(t, e)
	sitAt(t, e, e.Command("run"))
	operator.awaitUp(e)
}
