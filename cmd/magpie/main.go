// Magpie is a self-hosted AI agent for QQ, Telegram and Discord. Its commands are in internal/app/cli.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"

	"magpie/internal/app/cli"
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
	if err := cli.Command().ExecuteContext(ctx); err != nil {
		fmt.Fprintln(os.Stderr, "magpie:", err)
		os.Exit(1)
	}
}
