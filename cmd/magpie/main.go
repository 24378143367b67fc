// Magpie is a self-hosted AI agent for QQ, Telegram and Discord.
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
	root.AddCommand(initCommand(), doctorCommand(), runCommand(), chatCommand(), checkCommand(), memoryCommand(), backupCommand(), restoreCommand(), storeCommand(), versionCommand())
	root.AddCommand(append(listCommands(), monitorCommand(), sendCommand())...)
	completeFiles(root)
	return root
}

// configured adapts a command that needs the configuration.
func configured(run func(*cobra.Command, *config) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, _ []string) error {
		cfg, err := loadConfig(cmd.Flag("config").Value.String())
		if err != nil {
			return err
		}
		return run(cmd, cfg)
	}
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
