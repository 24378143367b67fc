package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"magpie/internal/doctor"
	"magpie/internal/redact"
)

const doctorRoute = "/doctor"

// checking is a line of the daemon's answer: the checks that are still running and, in the last, the findings.
type checking struct {
	Running  []string        `json:"running,omitempty"`
	Findings doctor.Findings `json:"findings,omitempty"`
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
			work := showWork(cmd, "Checking")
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
	cfg, err := loadIncomplete(configFlag(cmd))
	if err != nil {
		return invalid(err)
	}
	if !listening(ctx, cfg.DataDir) {
		if cfg.incomplete != nil {
			return invalid(cfg.incomplete)
		}
		return examine(ctx, cfg, nil, progress)
	}
	found, err := askDaemon(ctx, cfg, progress)
	if err != nil {
		return doctor.Findings{{Check: "daemon", Status: doctor.Fail, Detail: "is running, but gave no findings: " + err.Error(), Fix: "restart it"}}
	}
	return found
}

func askDaemon(ctx context.Context, cfg *config, progress func(running []string)) (doctor.Findings, error) {
	ctx, cancel := context.WithTimeout(ctx, 90*time.Second)
	defer cancel()
	answer, err := request(ctx, cfg.socket().client(), http.MethodPost, doctorRoute, nil)
	if err != nil {
		return nil, err
	}
	defer answer.Close()
	lines := json.NewDecoder(io.LimitReader(answer, 1<<20))
	for {
		var line checking
		if err := lines.Decode(&line); err != nil {
			return nil, err
		}
		if line.Findings != nil {
			return line.Findings, nil
		}
		progress(line.Running)
	}
}

func (w *wiring) serveDoctor(out http.ResponseWriter, r *http.Request) {
	send := func(line checking) { // if the command has gone, the request's context ends the checks
		_ = json.NewEncoder(out).Encode(line)
		_ = http.NewResponseController(out).Flush()
	}
	found := examine(r.Context(), w.cfg, w.daemon, func(running []string) { send(checking{Running: running}) })
	send(checking{Findings: found})
}

// examine runs every check. d is the daemon in which it does so, or nil.
func examine(ctx context.Context, cfg *config, d *daemon, progress func(running []string)) doctor.Findings {
	e := examination{cfg: cfg, daemon: d, secrets: new(redact.Secrets), clock: new(doctor.Clock)}
	if d != nil {
		e.secrets = d.secrets
	}
	for _, secret := range cfg.secrets() {
		e.secrets.Add(secret)
	}
	found := doctor.Run(ctx, e.checks(), e.secrets.Hide, progress)
	return append(found, e.clock.Finding()) // last, as it goes by what the others have seen
}
