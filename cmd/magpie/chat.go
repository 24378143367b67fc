package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"

	"github.com/gorilla/websocket"
	"github.com/spf13/cobra"
	"golang.org/x/term"

	"magpie/channels/terminal"
)

func chatCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "chat",
		Short: "Chat in the terminal, as an owner",
		Long: "Chat in the terminal, as an owner. This joins a running daemon; otherwise it opens the data itself and connects to no platform.\n" +
			"Lines from a pipe are answered one by one.",
		Args: cobra.NoArgs,
		RunE: configured(chat),
	}
}

func onTerminal() bool {
	return term.IsTerminal(int(os.Stdin.Fd())) && term.IsTerminal(int(os.Stdout.Fd()))
}

func chat(cmd *cobra.Command, cfg *config) (err error) {
	ctx, cancel := context.WithCancel(cmd.Context())
	defer cancel()
	socket, err := dialControl(ctx, cfg.DataDir)
	if err != nil {
		d, openErr := openDaemon(cfg, cmd.ErrOrStderr(), slog.LevelWarn)
		if openErr != nil {
			return openErr
		}
		stopped := make(chan error)
		go func() { stopped <- d.run(ctx, true) }()
		defer func() {
			cancel()
			err = errors.Join(err, <-stopped)
		}()
		if socket, err = dialControl(ctx, cfg.DataDir); err != nil {
			return err
		}
	}
	dialer := websocket.Dialer{NetDial: func(_, _ string) (net.Conn, error) { return socket, nil }}
	conn, response, err := dialer.DialContext(ctx, "ws://magpie"+chatRoute, nil)
	if err != nil {
		return fmt.Errorf("joining the daemon: %w", err)
	}
	response.Body.Close()
	prompt := ""
	if onTerminal() {
		prompt = "> "
		cmd.Println("Send /help for the commands. Ctrl-D leaves.")
		defer cmd.Println()
	}
	return terminal.Chat(ctx, conn, cmd.InOrStdin(), cmd.OutOrStdout(), prompt)
}
