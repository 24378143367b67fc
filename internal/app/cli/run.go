package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"magpie/channels/terminal"
	"magpie/internal/app/config"
	"magpie/internal/app/daemon"
	"magpie/internal/app/datadir"
	"magpie/internal/app/doctor"
	"magpie/internal/app/setup"
	"magpie/internal/sandbox"
)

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
	wizard := setup.NewWizard(command, showProgress)
	wizard.AddFlags()
	command.RunE = func(*cobra.Command, []string) error {
		cfg, err := wizard.Run()
		if cfg == nil || err != nil {
			return err
		}
		return runDaemon(command, cfg)
	}
	command.AddCommand(&cobra.Command{
		Use:   "service",
		Short: "Install an existing configuration as a systemd service, with its secrets and data",
		Long: "Add the user magpie, install this binary and the unit, copy the configuration to /etc/magpie and its data to /var/lib/magpie, and start the service.\n" +
			"Data that the service already has is never replaced. Without root, this prints the command to run.",
		Args: cobra.NoArgs,
		RunE: fullyConfigured(func(cmd *cobra.Command, cfg *config.Config) error { return wizard.InstallService(cmd.Context(), cfg) }),
	})
	return command
}

func runCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "run",
		Short: "Run the daemon; with no chat token, on a terminal, chat there",
		Long:  "Run the daemon. On a terminal, with no chat token and no console it opens a chat there, and with nothing configured it offers the wizard of \"magpie init\".",
		Args:  cobra.NoArgs,
		RunE: fullyConfigured(func(cmd *cobra.Command, cfg *config.Config) error {
			if cfg.Blank() && terminal.Interactive() {
				var err error
				if cfg, err = setup.NewWizard(cmd, showProgress).Offer(cfg); cfg == nil || err != nil {
					return err
				}
			}
			return runDaemon(cmd, cfg)
		}),
	}
}

func runDaemon(cmd *cobra.Command, cfg *config.Config) error {
	if cfg.TerminalOnly() && terminal.Interactive() {
		cmd.Println("No chat token is set, so this is a terminal chat.")
		return converse(cmd, cfg, nil)
	}
	d, err := daemon.Open(cfg, cmd.ErrOrStderr(), slog.LevelInfo)
	if err != nil {
		return err
	}
	return d.Serve(cmd.Context())
}

func checkCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "check",
		Short: "Validate the configuration, offline",
		Args:  cobra.NoArgs,
		RunE: fullyConfigured(func(cmd *cobra.Command, cfg *config.Config) error {
			var models []string
			for _, m := range cfg.Models {
				models = append(models, m.Describe())
			}
			confinement := "available"
			if err := sandbox.Check(); err != nil {
				confinement = err.Error()
			}
			channels := cfg.ChannelsOn()
			if cfg.Console.Listen != "" {
				channels = append(channels, "the console at "+cfg.Console.Listen)
			}
			list := func(items []string, none string) string { return cmp.Or(strings.Join(items, ", "), none) }
			fmt.Fprintf(cmd.OutOrStdout(), "The configuration is valid.\nModels:    %s\nChannels:  %s\nOwners:    %s\nTime zone: %s\nData:      %s\nSandbox:   %s\n",
				list(models, "none, so only chat commands work"),
				list(channels, "none, so only the terminal chat works"),
				list(cfg.Owners, "none, so the first is whoever sends the /claim code from the log"),
				cfg.Zone(), cfg.DataDir, confinement)
			return nil
		}),
	}
}

func doctorCommand() *cobra.Command {
	var asJSON bool
	command := &cobra.Command{
		Use:   "doctor",
		Short: "Test the models, the channels and this machine, and say how to fix what fails",
		Long: "Test each model with a small request, each channel's credentials and settings, the sandbox, Chromium, Python, the disk, the store and the clock.\n" +
			"A running daemon does this itself, with its own secrets and limits, and stays connected. The status is 1 if a check fails; a warning leaves it 0.",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			work := showProgress(cmd, "Checking")
			found := diagnose(cmd, func(running []string) { work.Show("Checking " + strings.Join(running, ", ")) })
			work.Stop()
			if cmd.Context().Err() != nil {
				return errors.New("interrupted")
			}
			if asJSON {
				encoder := json.NewEncoder(cmd.OutOrStdout())
				encoder.SetIndent("", "  ")
				_ = encoder.Encode(found) // a failed print has nowhere to be reported
			} else {
				found.Print(cmd.OutOrStdout())
			}
			if failed := found.Count(doctor.Fail); failed > 0 {
				return fmt.Errorf("%d of the checks failed", failed)
			}
			return nil
		},
	}
	command.Flags().BoolVar(&asJSON, "json", false, "print a JSON array of {check, status, detail, fix}")
	return command
}

func diagnose(cmd *cobra.Command, progress func(running []string)) doctor.Findings {
	ctx := cmd.Context()
	invalid := func(err error) doctor.Findings {
		return doctor.Findings{{Check: "configuration", Status: doctor.Fail, Detail: doctor.Plain(strings.ReplaceAll(err.Error(), "\n", "; ")),
			Fix: "correct it, or write a new one with `magpie init`"}}
	}
	cfg, err := loadConfig(cmd)
	if err != nil {
		return invalid(err)
	}
	if !datadir.Listening(ctx, cfg.DataDir) {
		if cfg.Incomplete != nil {
			return invalid(cfg.Incomplete)
		}
		return doctor.Examine(ctx, cfg, nil, progress)
	}
	found, err := askDaemon(ctx, cfg, progress)
	if err != nil {
		return doctor.Findings{{Check: "daemon", Status: doctor.Fail, Detail: "is running, but gave no findings: " + err.Error(), Fix: "restart it"}}
	}
	return found
}

func askDaemon(ctx context.Context, cfg *config.Config, progress func(running []string)) (doctor.Findings, error) {
	ctx, cancel := context.WithTimeout(ctx, 90*time.Second)
	defer cancel()
	answer, err := request(ctx, clientOf(socket(cfg)), http.MethodPost, daemon.DoctorRoute, nil)
	if err != nil {
		return nil, err
	}
	defer answer.Close()
	lines := json.NewDecoder(io.LimitReader(answer, 1<<20))
	for {
		var line daemon.DoctorUpdate
		if err := lines.Decode(&line); err != nil {
			return nil, err
		}
		if line.Findings != nil {
			return line.Findings, nil
		}
		progress(line.Running)
	}
}
