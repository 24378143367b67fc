// Package cli is the commands of the magpie program.
//
// Start at Command. "magpie run" opens a daemon, and most other commands reach one through its socket (client.go).
package cli

import (
	"fmt"
	"io"
	"os"
	"runtime"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"golang.org/x/term"

	"magpie/channels/terminal"
	"magpie/internal/app/config"
	"magpie/internal/app/daemon"
)

// Command is the root of the commands.
func Command() *cobra.Command {
	root := &cobra.Command{
		Use:           "magpie",
		Short:         "A self-hosted AI agent for QQ, Telegram and Discord",
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.PersistentFlags().String("config", "", "the configuration `FILE` (default ./config.yaml)")
	root.AddCommand(initCommand(), checkCommand(), doctorCommand(), evalCommand(), runCommand(), versionCommand())
	root.AddCommand(chatCommand(), sendCommand(), monitorCommand(), memoryCommand())
	root.AddCommand(backupCommand(), restoreCommand(), storeCommand())
	root.AddCommand(listCommands()...)
	completeFiles(root)
	return root
}

// commandGroup is a command that only holds others. Cobra would answer a misspelt one with the help and status 0.
func commandGroup(name, short string) *cobra.Command {
	return &cobra.Command{Use: name, Short: short, Args: cobra.NoArgs, RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() }}
}

// oneFile checks the arguments of a command that takes a FILE.
func oneFile(cmd *cobra.Command, args []string) error {
	if len(args) != 1 {
		return fmt.Errorf("name one file: %s", cmd.UseLine())
	}
	return nil
}

// loadConfig reads the file of --config, which may be incomplete.
func loadConfig(cmd *cobra.Command) (*config.Config, error) {
	return config.LoadIncomplete(cmd.Flag("config").Value.String(), daemon.Platforms())
}

// configured adapts a command that needs the configuration, which may be incomplete.
func configured(run func(*cobra.Command, *config.Config) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, _ []string) error {
		cfg, err := loadConfig(cmd)
		if err != nil {
			return err
		}
		return run(cmd, cfg)
	}
}

// fullyConfigured is configured for a command that fails if the configuration is incomplete.
func fullyConfigured(run func(*cobra.Command, *config.Config) error) func(*cobra.Command, []string) error {
	return configured(func(cmd *cobra.Command, cfg *config.Config) error {
		if cfg.Incomplete != nil {
			return cfg.Incomplete
		}
		return run(cmd, cfg)
	})
}

func versionCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Print the version",
		Args:  cobra.NoArgs,
		Run: func(cmd *cobra.Command, _ []string) {
			fmt.Fprintf(cmd.OutOrStdout(), "magpie %s %s %s/%s\n", daemon.Version(), runtime.Version(), runtime.GOOS, runtime.GOARCH)
		},
	}
}

// completeFiles has the shell offer file names only where a command's help names a FILE or a DIR.
func completeFiles(command *cobra.Command) {
	takesPath := func(help string) bool { return strings.Contains(help, "FILE") || strings.Contains(help, "DIR") }
	if command.ValidArgsFunction == nil && command.ValidArgs == nil && !takesPath(command.Use) {
		command.ValidArgsFunction = cobra.NoFileCompletions
	}
	mark := func(flag *pflag.Flag) {
		if flag.Name == "config" {
			_ = command.MarkPersistentFlagFilename(flag.Name, "yaml", "yml") // the flag exists
		} else if !takesPath(flag.Usage) {
			_ = command.RegisterFlagCompletionFunc(flag.Name, cobra.NoFileCompletions) // refused if it has its own
		}
	}
	command.Flags().VisitAll(mark)
	command.PersistentFlags().VisitAll(mark)
	for _, sub := range command.Commands() {
		completeFiles(sub)
	}
}

// completeChannel offers the owners, and the start of an id on each channel that is on.
func completeChannel(cmd *cobra.Command, _ []string, _ string) ([]string, cobra.ShellCompDirective) {
	choices := []string{string(terminal.Operator)}
	if cfg, err := loadConfig(cmd); err == nil {
		choices = append(choices, cfg.Owners...)
		for _, name := range cfg.ChannelsOn() {
			choices = append(choices, name+":")
		}
	}
	return choices, cobra.ShellCompDirectiveNoFileComp | cobra.ShellCompDirectiveNoSpace
}

// canRedraw reports whether this is a terminal whose cursor can be moved.
func canRedraw() bool { return terminal.Interactive() && os.Getenv("TERM") != "dumb" }

// showProgress shows a progress line, if standard error is a terminal. What the command prints appears above it.
func showProgress(cmd *cobra.Command, label string) *terminal.Progress {
	if !term.IsTerminal(int(os.Stderr.Fd())) || os.Getenv("TERM") == "dumb" {
		return terminal.ShowProgress(io.Discard, label)
	}
	progress := terminal.ShowProgress(os.Stderr, label)
	cmd.SetOut(progress.Above(cmd.OutOrStdout()))
	cmd.SetErr(progress.Above(cmd.ErrOrStderr()))
	return progress
}
