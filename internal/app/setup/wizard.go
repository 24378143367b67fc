package setup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"magpie/channels/terminal"
	"magpie/internal/app/config"
	"magpie/internal/app/daemon"
	"magpie/internal/app/datadir"
	"magpie/internal/app/doctor"
	"magpie/internal/redact"
)

// Wizard writes a first configuration, from questions or from flags.
type Wizard struct {
	cmd      *cobra.Command
	showWork func(*cobra.Command, string) *terminal.Progress
	draft
	machine Machine
	path    string // of the file, as it was given

	noInput, noTest, force, claim, install bool
}

// NewWizard returns a wizard that works for a command, and calls showWork while it tests an answer.
func NewWizard(cmd *cobra.Command, showWork func(*cobra.Command, string) *terminal.Progress) *Wizard {
	return &Wizard{cmd: cmd, showWork: showWork, draft: newDraft(), machine: Machine{Root: "/", Out: cmd.OutOrStdout()}}
}

// AddFlags gives the command the flags that stand for answers.
func (w *Wizard) AddFlags() {
	flags, shared := w.cmd.Flags(), w.cmd.PersistentFlags()
	flags.SortFlags = false
	w.addQuestions(flags)
	flags.BoolVar(&w.claim, "claim", false, "without questions, print a code and wait for the owner to send it to the bot")
	flags.BoolVar(&w.install, "install", false, "afterwards install the systemd service, as \"magpie init service\" does")
	flags.BoolVar(&w.noTest, "no-test", false, "do not test the key and the tokens")
	shared.BoolVar(&w.noInput, "no-input", false, "ask nothing, even on a terminal")
	shared.BoolVar(&w.force, "force", false, "replace a configuration that exists, keeping it with the suffix .old")
	shared.StringVar(&w.machine.Root, "root", "/", "install below this folder, with the systemctl and useradd found there")
	_ = shared.MarkHidden("root") // it is for tests, and exists
}

func (w *Wizard) asking() bool { return terminal.Interactive() && !w.noInput }

func (w *Wizard) say(format string, args ...any) {
	fmt.Fprintf(w.cmd.OutOrStdout(), format+"\n", args...)
}

// Run returns the configuration if the person wants the daemon started with it.
func (w *Wizard) Run() (*config.Config, error) {
	if err := w.gather(); err != nil {
		return nil, err
	}
	if w.install && !w.machine.HasSystemd() {
		return nil, errNoSystemd
	}
	replace, err := w.choosePlace()
	if err != nil {
		return nil, err
	}
	if w.asking() {
		err = w.interview()
	} else {
		err = w.testAll()
	}
	if err != nil {
		return nil, fmt.Errorf("%w; nothing was written", err)
	}
	cfg, err := w.save(replace)
	if err != nil {
		return nil, err
	}
	if cfg, err = w.findOwner(cfg); err != nil {
		return nil, fmt.Errorf("%w; the configuration is saved, and %s prints a new code", err, w.commandLine("run"))
	}
	return w.finish(cfg)
}

// choosePlace settles the file's path, and reports whether the file that is there may be replaced.
func (w *Wizard) choosePlace() (replace bool, err error) {
	w.path = cmp.Or(w.cmd.Flag("config").Value.String(), config.DefaultPath)
	for {
		absolute, err := filepath.Abs(w.path)
		switch {
		case err != nil:
			return false, err
		case absolute == filepath.Join(w.machine.Root, ConfigPath) && w.machine.HasSystemd():
			return false, errors.New("that file is the service's, which could not read a private one: run this in another folder without --config, and choose to install the service")
		case !Exists(w.path) || w.force:
			return w.force, nil
		case !w.asking():
			return false, fmt.Errorf("%s exists: name another file with --config, or replace it with --force", w.path)
		}
		if replace, err = w.askPlace(); replace || err != nil {
			return replace, err
		}
	}
}

// testAll is the interview without questions.
func (w *Wizard) testAll() error {
	if m := w.model; m.Provider == "" && (m.BaseURL == "" || m.Model == "") {
		return errors.New("without a terminal to ask on, give --provider, or --model-url and --model")
	}
	found := w.testModel()
	for _, p := range w.platforms {
		if p.given() {
			found = append(found, w.testPlatform(p)...)
		}
	}
	if found.Count(doctor.Fail) > 0 {
		return errors.New("a test failed")
	}
	return nil
}

func (w *Wizard) testModel() doctor.Findings {
	m, mistake := w.checkedModel()
	return w.test("model "+m.Name, mistake, func(ctx context.Context, _ *redact.Secrets) doctor.Findings {
		return doctor.Model(ctx, m.Client(), m.ContextWindow)
	})
}

func (w *Wizard) testPlatform(p *channelDraft) doctor.Findings {
	return w.test(p.Name, p.mistake(), func(ctx context.Context, secrets *redact.Secrets) doctor.Findings {
		checkup, err := doctor.Account(ctx, p.Channel, secrets, new(doctor.Clock))
		p.checkup = checkup
		return doctor.Channel(checkup, err)
	})
}

// test prints and returns what is wrong with the form of some answers, or else what a check finds.
func (w *Wizard) test(name string, mistake error, check func(context.Context, *redact.Secrets) doctor.Findings) doctor.Findings {
	secrets := new(redact.Secrets)
	for _, q := range w.questions() {
		if q.secret() {
			secrets.Add(*q.value)
		}
	}
	run := func(ctx context.Context) doctor.Findings {
		if mistake != nil {
			return doctor.Found(doctor.Fail, mistake.Error(), "")
		}
		if w.noTest {
			return nil
		}
		return check(ctx, secrets)
	}
	work := w.showWork(w.cmd, "Checking "+name)
	found := doctor.Check{Name: name, Run: run}.Report(w.cmd.Context(), func(text string) string { return withoutRestart(secrets.Hide(text)) })
	work.Stop()
	found.Print(w.cmd.OutOrStdout())
	return found
}

func (w *Wizard) save(replace bool) (*config.Config, error) {
	if err := w.checkOwners(); err != nil {
		return nil, err
	}
	if replace && Exists(w.path) {
		old, err := os.ReadFile(w.path)
		if err == nil {
			err = Save(w.path+".old", old, true)
		}
		if err != nil {
			return nil, err
		}
		w.say("Kept the earlier file as %s.old", w.path)
	}
	if err := Save(w.path, w.file(), replace); errors.Is(err, fs.ErrExist) {
		return nil, fmt.Errorf("%s has appeared meanwhile, and was left as it is", w.path)
	} else if err != nil {
		return nil, fmt.Errorf("cannot write %s; name another file with --config: %w", w.path, err)
	}
	w.say("Wrote %s, which only you can read.", w.path)
	return config.Load(w.path, daemon.Platforms())
}

// finish returns the configuration if the daemon is to start with it.
func (w *Wizard) finish(cfg *config.Config) (*config.Config, error) {
	const start, install, leave = "Start it here, until Ctrl-C", "Install it as a systemd service", "Finish"
	next := leave
	if w.install {
		next = install
	} else if w.asking() {
		next = start
		steps := []string{start, leave}
		if w.machine.HasSystemd() {
			steps = []string{start, install, leave}
		}
		if err := w.choose("Magpie is set up. What now?", "", &next, steps...); err != nil {
			next = leave
		}
	}
	if next == install {
		return nil, w.InstallService(w.cmd.Context(), cfg)
	}
	w.say("To start it:  %s\nTo test it:   %s", w.commandLine("run"), w.commandLine("doctor"))
	if next == start {
		return cfg, nil
	}
	return nil, nil
}

// withoutRestart drops the advice that only a running daemon needs.
func withoutRestart(text string) string {
	return strings.NewReplacer(", and restart Magpie", "", ", and restart", "", " and restart", "").Replace(text)
}

// commandLine is how to run a command with the new configuration.
func (w *Wizard) commandLine(command string) string {
	if w.path == config.DefaultPath {
		return shellLine(os.Args[0], command)
	}
	return shellLine(os.Args[0], command, "--config", w.path)
}

func shellLine(words ...string) string {
	for i, word := range words {
		if word == "" || strings.Trim(strings.ToLower(word), "abcdefghijklmnopqrstuvwxyz0123456789-_=,./") != "" {
			words[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
	}
	return strings.Join(words, " ")
}

// findOwner has the owner send a code to the bot, and returns the configuration with them in it.
func (w *Wizard) findOwner(cfg *config.Config) (*config.Config, error) {
	if len(cfg.Owners) > 0 || len(cfg.ChannelsOn()) == 0 {
		return cfg, nil
	}
	if w.asking() && !w.claim {
		const now = "Now, by sending the bot a code"
		var choice string
		if err := w.choose("When will you become the bot's owner?", "It serves only its owner and those whom they let in.", &choice, now, "Later"); err != nil {
			return nil, err
		}
		w.claim = choice == now
	}
	if !w.claim {
		w.say("The bot has no owner yet. When it starts, its log shows the code that makes you that.")
		return cfg, nil
	}
	owner, err := daemon.AwaitOwner(w.cmd.Context(), cfg, w.cmd.ErrOrStderr(), w.showCode)
	if w.cmd.Context().Err() != nil {
		return nil, errCancelled
	}
	if err != nil {
		return nil, err
	}
	if channel, _ := owner.Split(); !cfg.Channels[channel].On() {
		w.say("The data in %s has an owner already, %s. To have another, list them under owners.", cfg.DataDir, owner)
		return cfg, nil
	}
	w.say("The owner is %s.", owner)
	w.owners = []string{string(owner)}
	if err := Save(w.path, w.file(), true); err != nil {
		return nil, err
	}
	return config.Load(w.path, daemon.Platforms())
}

func (w *Wizard) showCode(code string) {
	w.say("\nSend the bot this in a private chat:\n\n    /claim %s\n", code)
	for _, p := range w.platforms {
		if p.checkup.Reach != "" && p.given() {
			w.say("%s: %s", p.Platform.Title, doctor.Plain(p.checkup.Reach))
		}
	}
	w.say("Waiting for it ...")
}

var errNoSystemd = errors.New("systemd is not running here; docs/guides/install.md has other ways to keep Magpie running")

// InstallService makes a systemd service of a configuration, with its secrets and data.
func (w *Wizard) InstallService(ctx context.Context, cfg *config.Config) error {
	w.cmd.SetContext(ctx) // cobra gives it only to the subcommand that runs
	if !w.machine.HasSystemd() {
		return errNoSystemd
	}
	if cfg.Text == "" || cfg.Blank() {
		return fmt.Errorf("%s gives no model and no channel: run `magpie init`, or, if it reads variables, pass them with sudo --preserve-env", cfg.Path)
	}
	binary, err := os.Executable()
	if err != nil {
		return err
	}
	trial := Trial{Path: cfg.Path, Text: cfg.Text, DataDir: cfg.DataDir}
	if w.machine.Root == "/" && os.Geteuid() != 0 {
		return errors.New("installing the service needs root. Run:\n\n    " + sudoLine(trial, binary, w.force) + "\n")
	}
	inPlace := cfg.DataDir == filepath.Join(w.machine.Root, StateDir)
	if !inPlace && datadir.Listening(ctx, cfg.DataDir) { // a shared store has no lock that would tell
		return fmt.Errorf("a daemon is using %s: stop it, and try again", cfg.DataDir)
	}
	err = w.machine.Install(ctx, trial, binary, w.force)
	if errors.Is(err, ErrConfigured) && w.asking() {
		const replace = "Replace it, and keep it as config.yaml.old"
		var choice string
		if w.choose("The service has a configuration already", ConfigPath, &choice, "Leave it", replace) == nil && choice == replace {
			err = w.machine.Install(ctx, trial, binary, true)
		}
	}
	if errors.Is(err, ErrConfigured) {
		return fmt.Errorf("%w; to replace it, run: %s", err, sudoLine(trial, binary, true))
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
	w.say("To read its log:  sudo journalctl -u magpie -f\nTo test it:       sudo magpie doctor --config %s", ConfigPath)
	return nil
}

// sudoLine is the command that installs a trial. sudo has another PATH, and drops variables unless it is told.
func sudoLine(trial Trial, binary string, force bool) string {
	words := []string{"sudo"}
	if names := trial.Variables(); len(names) > 0 {
		words = append(words, "--preserve-env="+strings.Join(names, ","))
	}
	words = append(words, binary, "init", "service", "--config", trial.Path)
	if force {
		words = append(words, "--force")
	}
	return shellLine(words...)
}
