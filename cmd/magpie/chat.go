package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/url"
	"os"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/gorilla/websocket"
	"github.com/spf13/cobra"
	"golang.org/x/term"

	"magpie/channels/terminal"
	"magpie/store"
	"magpie/store/bolt"
)

func chatCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "chat [QUESTION]",
		Short: "Chat in the terminal, as an owner",
		Long: `Chat in the terminal, as an owner. This joins a running daemon; otherwise it opens the data itself and connects to no platform.

With a question, it prints the answer alone on standard output and all else on standard error, and fails if there is no answer. Without one, lines from a pipe are answered one by one.`,
		Example: `  magpie chat
  magpie chat "What is due this week?" --attach plan.xlsx
  git diff | magpie chat "Write a commit message" --attach -`,
	}
	paths := command.Flags().StringArrayP("attach", "a", nil, "send a `FILE` with the first message; - is standard input; may be repeated")
	command.RunE = configured(func(cmd *cobra.Command, cfg *config) error {
		question := strings.TrimSpace(strings.Join(cmd.Flags().Args(), " "))
		if question == "" && cmd.Flags().NArg() > 0 {
			return errors.New("the question is empty")
		}
		files := make([]terminal.File, len(*paths))
		for i, path := range *paths {
			if path == "-" && question == "" {
				return errors.New("--attach - needs a question, as standard input cannot also hold the messages")
			}
			var err error
			if files[i], err = readFile(cmd, path); err != nil {
				return err
			}
		}
		if question == "" {
			return converse(cmd, cfg, files)
		}
		defer showWork(cmd, "Waiting for the answer").Stop()
		return joinChat(cmd, cfg, terminal.Question, files, func(client *terminal.Client) error {
			return client.Ask(cmd.Context(), question, cmd.OutOrStdout(), cmd.ErrOrStderr())
		})
	})
	return command
}

// readFile reads a file to send, or standard input for "-".
func readFile(cmd *cobra.Command, path string) (terminal.File, error) {
	if path != "-" {
		return terminal.ReadFile(path)
	}
	file, err := terminal.Read("stdin", cmd.InOrStdin())
	if utf8.Valid(file.Content) {
		file.Name += ".txt"
	}
	return file, err
}

func chat(cmd *cobra.Command, cfg *config) error { return converse(cmd, cfg, nil) }

func converse(cmd *cobra.Command, cfg *config, files []terminal.File) error {
	return joinChat(cmd, cfg, terminal.Conversation, files, func(client *terminal.Client) error {
		if !canRedraw() {
			return client.Pipe(cmd.Context(), cmd.InOrStdin(), cmd.OutOrStdout(), cmd.ErrOrStderr())
		}
		cmd.Println("/help lists the commands, and /attach PATH adds a file. Ctrl-C stops an answer; Ctrl-D leaves.")
		state, err := term.MakeRaw(int(os.Stdin.Fd()))
		if err != nil {
			return err
		}
		defer func() { _ = term.Restore(int(os.Stdin.Fd()), state) }() // it fails only if the terminal is gone
		return client.Talk(cmd.Context(), os.Stdin, os.Stdout, func() (columns, rows int) {
			if columns, rows, _ = term.GetSize(int(os.Stdout.Fd())); columns <= 0 || rows <= 0 {
				return 80, 24
			}
			return columns, rows
		})
	})
}

// joinChat takes a seat in the terminal chat of the running daemon, or else of one that runs for the while.
func joinChat(cmd *cobra.Command, cfg *config, seat string, files []terminal.File, use func(*terminal.Client) error) (err error) {
	ctx, query := cmd.Context(), url.Values{seat: {""}}
	logTo, redraws := cmd.ErrOrStderr(), seat == terminal.Conversation && canRedraw()
	if redraws {
		logTo = io.Discard // it comes through the chat instead, which keeps it off the prompt
	}
	dial := func(ctx context.Context) (net.Conn, error) { return dialControl(ctx, cfg.DataDir) }
	running := socketClient(cfg)
	defer running.CloseIdleConnections()
	for began := time.Now(); !answers(ctx, running); {
		d, openErr := openDaemon(cfg, logTo, slog.LevelWarn)
		if errors.Is(openErr, bolt.ErrLocked) && time.Since(began) < lockWait && store.Sleep(ctx, 10*time.Millisecond) {
			continue
		} else if openErr != nil {
			return openErr
		}
		if redraws {
			query.Set("log", "")
		}
		if seat == terminal.Question || d.listener == nil {
			dial = d.listenAlone().dial
		}
		// It outlasts an interrupt, so that a question's turn can be stopped.
		hosting, cancel := context.WithCancel(context.WithoutCancel(ctx))
		stopped := make(chan error)
		go func() { stopped <- d.run(hosting, true) }()
		defer func() {
			cancel()
			err = errors.Join(err, <-stopped)
		}()
		break
	}
	dialer := websocket.Dialer{NetDialContext: func(ctx context.Context, _, _ string) (net.Conn, error) { return dial(ctx) }}
	conn, response, err := dialer.DialContext(ctx, "ws://magpie"+chatRoute+"?"+query.Encode(), nil)
	if err != nil {
		return fmt.Errorf("joining the daemon: %w", err)
	}
	response.Body.Close()
	client := terminal.NewClient(conn)
	defer client.Close()
	for _, file := range files {
		if err := client.Attach(file); err != nil {
			return err
		}
	}
	return use(client)
}
