package main

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/spf13/cobra"

	"magpie/channels/terminal"
	"magpie/internal/console"
	"magpie/store"
)

// sendRoute takes a console.Parcel, followed by its file's content.
const sendRoute = "/send"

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
	var p console.Parcel
	flags := command.Flags()
	to := flags.String("to", "", "the person or group, as `CHANNEL:ID`; /whoami shows it")
	group := flags.Bool("group", false, "the chat is a group; needed only if the bot has not talked there")
	thread := flags.String("thread", "", "the `ID` of a topic or thread in the chat")
	path := flags.String("file", "", "send a `FILE`, with the text as its caption; - is standard input")
	flags.BoolVar(&p.Markdown, "markdown", false, "render the text as Markdown")
	flags.StringVar(&p.Key, "key", "", "send nothing if this `KEY` was used for the chat in the last 7 days")
	_ = command.RegisterFlagCompletionFunc("to", completeChannel) // the flag exists
	command.RunE = configured(func(cmd *cobra.Command, cfg *config) (err error) {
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
		head, _ := json.Marshal(p) // of plain fields
		defer showWork(cmd, "Queueing").Stop()
		return relay(cmd, cfg, http.MethodPost, sendRoute, io.MultiReader(bytes.NewReader(head), bytes.NewReader(file.Content)))
	})
	return command
}

func (w *wiring) serveSend(out http.ResponseWriter, r *http.Request) {
	var p console.Parcel
	var queued bool
	head := json.NewDecoder(r.Body)
	err := head.Decode(&p)
	if err == nil {
		queued, err = w.console.Send(r.Context(), p, io.MultiReader(head.Buffered(), r.Body))
	}
	_, _ = io.Copy(io.Discard, r.Body) // a client that is still sending would miss the answer
	channel, listed := w.cfg.Channels[p.To.Channel]
	switch {
	case err != nil:
		http.Error(out, err.Error(), http.StatusUnprocessableEntity)
	case !queued:
		fmt.Fprintf(out, "Not queued again for %s: that key was used.\n", p.To.Key())
	case listed && !channel.on():
		fmt.Fprintf(out, "Queued for %s. It waits for a daemon that has the channel's credentials.\n", p.To.Key())
	default:
		fmt.Fprintf(out, "Queued for %s.\n", p.To.Key())
	}
}
