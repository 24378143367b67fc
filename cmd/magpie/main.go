// Magpie is a self-hosted AI agent for QQ, Telegram and Discord.
//
// This package has a file for each command, the configuration and the wiring. Start at run.go, which opens
// a daemon (daemon.go) from a configuration (config.go). wire.go builds its stages, and reload.go builds them
// anew when the file changes. Other commands reach a daemon through its socket (client.go).
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"runtime/debug"
	"syscall"

	"github.com/spf13/cobra"

	"magpie/internal/document"
	"magpie/internal/sandbox"
)

func main() {
	// The binary is also the sandbox's supervisor and the documents' parser. As either, it goes no further.
	sandbox.Main()
	document.Main()

	// So little is live that at Go's default the collector would run every few turns.
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(200)
	}

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	if err := rootCommand().ExecuteContext(ctx); err != nil {
		fmt.Fprintln(os.Stderr, "magpie:", err)
		os.Exit(1)
	}
}

func rootCommand() *cobra.Command {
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

// configFlag is the value of --config, which may be empty.
func configFlag(cmd *cobra.Command) string { return cmd.Flag("config").Value.String() }

// configured adapts a command that needs the configuration, which may be incomplete.
func configured(run func(*cobra.Command, *config) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, _ []string) error {
		cfg, err := loadIncomplete(configFlag(cmd))
		if err != nil {
			return err
		}
		return run(cmd, cfg)
	}
}

// fullyConfigured adapts a command that needs every variable that the configuration does.
func fullyConfigured(run func(*cobra.Command, *config) error) func(*cobra.Command, []string) error {
	return configured(func(cmd *cobra.Command, cfg *config) error {
		if cfg.incomplete != nil {
			return cfg.incomplete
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
			fmt.Fprintf(cmd.OutOrStdout(), "magpie %s %s %s/%s\n", version(), runtime.Version(), runtime.GOOS, runtime.GOARCH)
		},
	}
}

// release is set by deploy/release, through the linker.
var release string

// version is the release, or else the tag or commit that the Go toolchain stamped into the binary.
func version() string {
	if release != "" {
		return release
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}
