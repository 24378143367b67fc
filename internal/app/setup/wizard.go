// Package setup writes a first configuration, and installs one as a systemd service.
//
// Start at Wizard.Run, which collects answers (draft.go) from flags or by asking (ask.go),
// and at Wizard.InstallService (service.go), which adapts the file for the service (adapt.go).
package setup

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"magpie/channels/terminal"
	"magpie/internal/app/config"
	"magpie/internal/app/daemon"
	"magpie/internal/app/doctor"
	"magpie/internal/redact"
	"magpie/internal/safefs"
)

// Wizard writes a first configuration, from questions or from flags.
type Wizard struct {
	cmd          *cobra.Command
	showProgress func(*cobra.Command, string) *terminal.Progress
	draft
	machine machine
	prober  doctor.Prober
	path    string // of the file, as it was given
	err     error  // why a question got no answer; see ask

	noInput, noTest, force, claim, install bool
}

// NewWizard returns a wizard that works for a command, and calls showProgress while it tests an answer.
func NewWizard(cmd *cobra.Command, showProgress func(*cobra.Command, string) *terminal.Progress) *Wizard {
	return &Wizard{
		cmd: cmd, showProgress: showProgress, draft: newDraft(),
		machine: machine{root: "/", out: cmd.OutOrStdout()}, prober: doctor.Prober{Secrets: new(redact.Secrets)},
	}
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
	shared.StringVar(&w.machine.root, "root", "/", "install below this folder, with the systemctl and useradd found there")
	_ = shared.MarkHidden("root") // it is for tests, and exists
}

func (w *Wizard) asking() bool { return terminal.Interactive() && !w.noInput }

func (w *Wizard) say(format string, args ...any) {
	fmt.Fprintf(w.cmd.OutOrStdout(), format+"\n", args...)
}

// Run returns the configuration if the person wants the daemon started with it.
func (w *Wizard) Run() (*config.Config, error) {
	if err := w.readInputs(); err != nil {
		return nil, err
	}
	if w.install && !w.machine.hasSystemd() {
		return nil, errNoSystemd
	}
	replace, err := w.choosePath()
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

// choosePath settles the file's path, and reports whether the file that is there may be replaced.
func (w *Wizard) choosePath() (replace bool, err error) {
	w.path = cmp.Or(w.cmd.Flag("config").Value.String(), config.DefaultPath)
	for {
		absolute, err := filepath.Abs(w.path)
		switch {
		case err != nil:
			return false, err
		case absolute == filepath.Join(w.machine.root, configPath) && w.machine.hasSystemd():
			return false, errors.New("that file is the service's, which could not read a private one: run this in another folder without --config, and choose to install the service")
		case !exists(w.path) || w.force:
			return w.force, nil
		case !w.asking():
			return false, fmt.Errorf("%s exists: name another file with --config, or replace it with --force", w.path)
		}
		if replace := w.askPath(); replace || w.err != nil {
			return replace, w.err
		}
	}
}

// testAll tests the answers that flags and variables have given.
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
	return w.test("model "+m.Name, mistake, func(ctx context.Context) doctor.Findings { return w.prober.Model(ctx, m) })
}

func (w *Wizard) testPlatform(p *channelDraft) doctor.Findings {
	return w.test(p.Name, p.mistake(), func(ctx context.Context) (found doctor.Findings) {
		p.reach, found = w.prober.Account(ctx, p.Channel)
		return found
	})
}

// test runs a check, and prints and returns its findings. If the answers have a mistake, that is the only finding.
func (w *Wizard) test(name string, mistake error, run func(context.Context) doctor.Findings) doctor.Findings {
	switch {
	case w.err != nil, w.noTest && mistake == nil:
		return nil
	case mistake != nil:
		run = func(context.Context) doctor.Findings { return doctor.Found(doctor.Fail, mistake.Error(), "") }
	}
	secrets := w.prober.Secrets
	for _, q := range w.questions() {
		if q.secret {
			secrets.Add(*q.value)
		}
	}
	work := w.showProgress(w.cmd, "Checking "+name)
	found := doctor.Check{Name: name, Run: run}.Report(w.cmd.Context(), func(text string) string { return withoutRestart(secrets.Hide(text)) })
	work.Stop()
	found.Print(w.cmd.OutOrStdout())
	return found
}

func (w *Wizard) save(replace bool) (*config.Config, error) {
	if err := w.checkOwners(); err != nil {
		return nil, err
	}
	if replace && exists(w.path) {
		old, err := os.ReadFile(w.path)
		if err == nil {
			err = savePrivate(w.path+".old", old, true)
		}
		if err != nil {
			return nil, err
		}
		w.say("Kept the earlier file as %s.old", w.path)
	}
	if err := savePrivate(w.path, w.file(), replace); errors.Is(err, fs.ErrExist) {
		return nil, fmt.Errorf("%s has appeared meanwhile, and was left as it is", w.path)
	} else if err != nil {
		return nil, fmt.Errorf("cannot write %s; name another file with --config: %w", w.path, err)
	}
	w.say("Wrote %s, which only you can read.", w.path)
	return config.Load(w.path, daemon.Platforms())
}

// savePrivate atomically writes a file that only its owner can read. Unless replace is set, it fails with fs.ErrExist if there is one.
func savePrivate(path string, content []byte, replace bool) error {
	if replace {
		return replaceFile(path, content, func(*os.File) error { return nil })
	}
	return safefs.CreateFile(path, bytes.NewReader(content))
}

// finish returns the configuration if the daemon is to start with it.
func (w *Wizard) finish(cfg *config.Config) (*config.Config, error) {
	const start, install, leave = "Start it here, until Ctrl-C", "Install it as a systemd service", "Finish"
	next := leave
	if w.install {
		next = install
	} else if w.asking() {
		steps := []string{start, leave}
		if w.machine.hasSystemd() {
			steps = []string{start, install, leave}
		}
		next = w.choose("Magpie is set up. What now?", "", start, steps...) // cancelling is the same as leaving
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

// shellLine joins words into a command line, and quotes those that need it.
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
		w.claim = w.choose("When will you become the bot's owner?", "It serves only its owner and those whom they let in.", now, now, "Later") == now
		if w.err != nil {
			return nil, w.err
		}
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
	if err := savePrivate(w.path, w.file(), true); err != nil {
		return nil, err
	}
	return config.Load(w.path, daemon.Platforms())
}

func (w *Wizard) showCode(code string) {
	w.say("\nSend the bot this in a private chat:\n\n    /claim %s\n", code)
	for _, p := range w.platforms {
		if p.reach != "" && p.given() {
			w.say("%s: %s", p.Platform.Title, doctor.Plain(p.reach))
		}
	}
	w.say("Waiting for it ...")
}
