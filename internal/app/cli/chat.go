package cli

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strings"
	"unicode/utf8"

	"github.com/gorilla/websocket"
	"github.com/spf13/cobra"
	"golang.org/x/term"

	"magpie/channels/terminal"
	"magpie/internal/app/config"
	"magpie/internal/app/console"
	"magpie/internal/app/daemon"
	"magpie/store"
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
	command.RunE = configured(func(cmd *cobra.Command, cfg *config.Config) error {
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
		defer showProgress(cmd, "Waiting for the answer").Stop()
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

func converse(cmd *cobra.Command, cfg *config.Config, files []terminal.File) error {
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
			columns, rows, _ = term.GetSize(int(os.Stdout.Fd()))
			if columns <= 0 || rows <= 0 {
				return 80, 24
			}
			return columns, rows
		})
	})
}

// joinChat joins the terminal chat of the running daemon, or else of a temporary one.
// mode is terminal.Question or terminal.Conversation.
func joinChat(cmd *cobra.Command, cfg *config.Config, mode string, files []terminal.File, use func(*terminal.Client) error) (err error) {
	ctx, logTo := cmd.Context(), cmd.ErrOrStderr()
	redraws := mode == terminal.Conversation && canRedraw()
	if redraws {
		logTo = io.Discard // the log comes through the chat instead, so it does not overwrite the prompt
	}
	if cfg.Incomplete != nil && !daemonAnswers(ctx, cfg) {
		return cfg.Incomplete
	}
	own, err := openUnlessRunning(ctx, cfg, logTo)
	if err != nil {
		return err
	}
	dial, query := socket(cfg), url.Values{mode: {""}}
	if own != nil {
		if redraws {
			query.Set("log", "")
		}
		if mode == terminal.Question || !own.Listening() {
			dial = own.ListenAlone()
		}
		stop := own.HostChat(ctx)
		defer func() { err = errors.Join(err, stop()) }()
	}
	sockets := websocket.Dialer{NetDialContext: dial}
	conn, response, err := sockets.DialContext(ctx, "ws://magpie"+daemon.ChatRoute+"?"+query.Encode(), nil)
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

func sendCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "send --to CHANNEL:ID [TEXT | -]",
		Short: "Put a message or a file into a chat's outbox",
		Long: "Put a message or a file into a chat's outbox, and note it in that chat's history. - reads the text from standard input. " +
			"A running daemon delivers it at once, and otherwise the next one does.",
		Example: `  magpie send --to telegram:1001 "The backup is done"
  df -h | magpie send --to discord:4200 --group --key "disk-$(date +%F)" -
  magpie send --to telegram:1001 --file report.pdf "This week's report"`,
	}
	var p console.SendRequest
	flags := command.Flags()
	to := flags.String("to", "", "the person or group, as `CHANNEL:ID`; /whoami shows it")
	group := flags.Bool("group", false, "the chat is a group; needed only if the bot has not talked there")
	thread := flags.String("thread", "", "the `ID` of a topic or thread in the chat")
	path := flags.String("file", "", "send a `FILE`, with the text as its caption; - is standard input")
	flags.BoolVar(&p.Markdown, "markdown", false, "render the text as Markdown")
	flags.StringVar(&p.Key, "key", "", "send nothing if this `KEY` was used for the chat in the last 7 days")
	_ = command.RegisterFlagCompletionFunc("to", completeChannel) // the flag exists
	command.RunE = configured(func(cmd *cobra.Command, cfg *config.Config) (err error) {
		if p.To, err = console.AddressOf(*to); err != nil {
			return fmt.Errorf("--to: %w", err)
		}
		p.To.Group = *group
		p.To.Thread = cmp.Or(*thread, p.To.Thread)
		p.Text = strings.Join(flags.Args(), " ")
		if p.Text == "-" {
			if *path == "-" {
				return errors.New("standard input can be the text or the file, not both")
			}
			text, err := io.ReadAll(io.LimitReader(cmd.InOrStdin(), console.MaxSendText+1))
			if err != nil {
				return err
			}
			p.Text = string(text)
		}
		var file terminal.File
		if *path != "" {
			if file, err = readFile(cmd, *path); err != nil {
				return err
			}
		}
		p.File = store.File{Name: file.Name, Size: int64(len(file.Content))}
		if err := p.Check(); err != nil {
			return err
		}
		p.Text = strings.TrimRight(p.Text, "\r\n")
		head, _ := json.Marshal(p) // it has only plain fields
		defer showProgress(cmd, "Queueing").Stop()
		return relay(cmd, cfg, http.MethodPost, daemon.SendRoute, io.MultiReader(bytes.NewReader(head), bytes.NewReader(file.Content)))
	})
	return command
}
