package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"magpie/internal/doctor"
	"magpie/internal/redact"
	"magpie/internal/setup"
)

// wizard writes a first configuration, from questions or from flags.
type wizard struct {
	cmd *cobra.Command
	draft
	machine setup.Machine
	path    string // of the file, as it was given

	asking                                 bool
	noInput, noTest, force, claim, install bool
}

func newWizard(cmd *cobra.Command) *wizard {
	return &wizard{cmd: cmd, draft: newDraft(), machine: setup.Machine{Root: "/", Out: cmd.OutOrStdout()}}
}

func initCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "init",
		Short: "Set Magpie up: choose a model, connect a bot and become its owner",
		Long: "Choose a model and the chat platforms, test each key and token, write a configuration that only you can read, and find the owner.\n" +
			"On a terminal this asks, and offers what flags and variables say. Otherwise it takes those as the answers.\n" +
			"Other users can see a command's arguments, so give a secret by its variable or by a file.",
		Example: "  magpie init\n  MODEL_KEY=... TELEGRAM_TOKEN=... magpie init --no-input --provider deepseek --owner telegram:1001",
		Args:    cobra.NoArgs,
	}
	w, flags := newWizard(command), command.Flags()
	command.RunE = func(*cobra.Command, []string) error {
		cfg, err := w.run()
		if cfg == nil || err != nil {
			return err
		}
		return runDaemon(command, cfg)
	}
	flags.SortFlags = false
	w.addFlags(flags)
	flags.BoolVar(&w.claim, "claim", false, "without questions, print a code and wait for the owner to send it to the bot")
	flags.BoolVar(&w.install, "install", false, "afterwards install the systemd service, as \"magpie init service\" does")
	flags.BoolVar(&w.noTest, "no-test", false, "do not test the key and the tokens")
	shared := command.PersistentFlags()
	shared.BoolVar(&w.noInput, "no-input", false, "ask nothing, even on a terminal")
	shared.BoolVar(&w.force, "force", false, "replace a configuration that exists, keeping it with the suffix .old")
	shared.StringVar(&w.machine.Root, "root", "/", "install below this folder, with the systemctl and useradd found there")
	_ = shared.MarkHidden("root") // it is for tests, and exists
	command.AddCommand(&cobra.Command{
		Use:   "service",
		Short: "Install an existing configuration as a systemd service, with its secrets and data",
		Long: "Add the user magpie, install this binary and the unit, copy the configuration to /etc/magpie and its data to /var/lib/magpie, and start the service.\n" +
			"Data that the service already has is never replaced. Without root, this prints the command to run.",
		Args: cobra.NoArgs,
		RunE: fullyConfigured(func(cmd *cobra.Command, cfg *config) error {
			w.cmd, w.asking = cmd, onTerminal() && !w.noInput
			return w.installService(cfg)
		}),
	})
	return command
}

func (w *wizard) say(format string, args ...any) {
	fmt.Fprintf(w.cmd.OutOrStdout(), format+"\n", args...)
}

// run returns the configuration if the person wants the daemon started with it.
func (w *wizard) run() (*config, error) {
	w.asking = onTerminal() && !w.noInput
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
	if w.asking {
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
func (w *wizard) choosePlace() (replace bool, err error) {
	w.path = cmp.Or(configFlag(w.cmd), defaultConfig)
	for {
		absolute, err := filepath.Abs(w.path)
		switch {
		case err != nil:
			return false, err
		case absolute == filepath.Join(w.machine.Root, setup.ConfigPath) && w.machine.HasSystemd():
			return false, errors.New("that file is the service's, which could not read a private one: run this in another folder without --config, and choose to install the service")
		case !setup.Exists(w.path) || w.force:
			return w.force, nil
		case !w.asking:
			return false, fmt.Errorf("%s exists: name another file with --config, or replace it with --force", w.path)
		}
		if replace, err = w.askPlace(); replace || err != nil {
			return replace, err
		}
	}
}

// testAll is the interview without questions.
func (w *wizard) testAll() error {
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

func (w *wizard) testModel() doctor.Findings {
	m, mistake := w.checkedModel()
	return w.test("model "+m.Name, mistake, func(ctx context.Context, e examination) doctor.Findings {
		return doctor.Model(ctx, e.client(m), m.ContextWindow)
	})
}

func (w *wizard) testPlatform(p *channelDraft) doctor.Findings {
	channel, mistake := p.checked()
	return w.test(p.name, mistake, func(ctx context.Context, e examination) doctor.Findings {
		checkup, err := e.account(ctx, channel)
		p.checkup = checkup
		return doctor.Channel(checkup, err)
	})
}

// test prints and returns what is wrong with the form of some answers, or else what a check finds.
func (w *wizard) test(name string, mistake error, check func(context.Context, examination) doctor.Findings) doctor.Findings {
	e := examination{secrets: new(redact.Secrets), clock: new(doctor.Clock)}
	for _, s := range w.settings() {
		if s.secret {
			e.secrets.Add(*s.value)
		}
	}
	run := func(ctx context.Context) doctor.Findings {
		if mistake != nil {
			return doctor.Found(doctor.Fail, mistake.Error(), "")
		}
		if w.noTest {
			return nil
		}
		return check(ctx, e)
	}
	work := showWork(w.cmd, "Checking "+name)
	found := doctor.Check{Name: name, Run: run}.Report(w.cmd.Context(), func(text string) string { return withoutRestart(e.secrets.Hide(text)) })
	work.Stop()
	found.Print(w.cmd.OutOrStdout())
	return found
}

func (w *wizard) save(replace bool) (*config, error) {
	if err := w.checkOwners(); err != nil {
		return nil, err
	}
	if replace && setup.Exists(w.path) {
		old, err := os.ReadFile(w.path)
		if err == nil {
			err = setup.Save(w.path+".old", old, true)
		}
		if err != nil {
			return nil, err
		}
		w.say("Kept the earlier file as %s.old", w.path)
	}
	if err := setup.Save(w.path, w.file().Text(), replace); errors.Is(err, fs.ErrExist) {
		return nil, fmt.Errorf("%s has appeared meanwhile, and was left as it is", w.path)
	} else if err != nil {
		return nil, fmt.Errorf("cannot write %s; name another file with --config: %w", w.path, err)
	}
	w.say("Wrote %s, which only you can read.", w.path)
	return loadConfig(w.path)
}

// finish returns the configuration if the daemon is to start with it.
func (w *wizard) finish(cfg *config) (*config, error) {
	const start, install, leave = "Start it here, until Ctrl-C", "Install it as a systemd service", "Finish"
	next := leave
	if w.install {
		next = install
	} else if w.asking {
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
		return nil, w.installService(cfg)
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
func (w *wizard) commandLine(command string) string {
	if w.path == defaultConfig {
		return shellLine(os.Args[0], command)
	}
	return shellLine(os.Args[0], command, "--config", w.path)
}

func shellLine(words ...string) string {
	for i, word := range words {
		if !madeOf(strings.ToLower(word), nameCharacters+"=,./") {
			words[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
	}
	return strings.Join(words, " ")
}
