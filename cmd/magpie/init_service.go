package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"magpie/internal/setup"
)

var errNoSystemd = errors.New("systemd is not running here; docs/deploy.md has other ways to keep Magpie running")

func (w *wizard) installService(cfg *config) error {
	if !w.machine.HasSystemd() {
		return errNoSystemd
	}
	if cfg.text == "" || cfg.blank() {
		return fmt.Errorf("%s gives no model and no channel: run `magpie init`, or, if it reads variables, pass them with sudo --preserve-env", cfg.path)
	}
	binary, err := os.Executable()
	if err != nil {
		return err
	}
	trial := setup.Trial{Path: cfg.path, Text: cfg.text, DataDir: cfg.DataDir}
	if w.machine.Root == "/" && os.Geteuid() != 0 {
		return errors.New("installing the service needs root. Run:\n\n    " + sudoLine(trial, binary, w.force) + "\n")
	}
	inPlace := cfg.DataDir == filepath.Join(w.machine.Root, setup.StateDir)
	if !inPlace && listening(w.cmd.Context(), cfg.DataDir) { // a shared store has no lock that would tell
		return fmt.Errorf("a daemon is using %s: stop it, and try again", cfg.DataDir)
	}
	err = w.machine.Install(w.cmd.Context(), trial, binary, w.force)
	if errors.Is(err, setup.ErrConfigured) && w.asking {
		const replace = "Replace it, and keep it as config.yaml.old"
		var choice string
		if w.choose("The service has a configuration already", setup.ConfigPath, &choice, "Leave it", replace) == nil && choice == replace {
			err = w.machine.Install(w.cmd.Context(), trial, binary, true)
		}
	}
	if errors.Is(err, setup.ErrConfigured) {
		return fmt.Errorf("%w; to replace it, run: %s", err, sudoLine(trial, binary, true))
	}
	if err != nil {
		return err
	}
	w.say("\nThe service is running, and starts with the machine. Do not run %s beside it: they would compete for the bots.", cfg.path)
	if slices.ContainsFunc(cfg.Folders, func(f folderConfig) bool {
		return f.Writable || strings.HasPrefix(f.Path, "/home/") || strings.HasPrefix(f.Path, "/root/")
	}) {
		w.say("It sees no home folder and writes only its own, so an entry of folders needs the change in docs/setup.md.")
	}
	w.say("To read its log:  sudo journalctl -u magpie -f\nTo test it:       sudo magpie doctor --config %s", setup.ConfigPath)
	return nil
}

// sudoLine is the command that installs a trial. sudo has another PATH, and drops variables unless it is told.
func sudoLine(trial setup.Trial, binary string, force bool) string {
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
