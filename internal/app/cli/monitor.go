package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"magpie/channels/terminal"
	"magpie/internal/app/config"
	"magpie/internal/app/daemon"
	"magpie/internal/events"
)

var eventKinds = []string{string(events.Turn), string(events.Model), string(events.Tool), string(events.Delivery), string(events.Log), "error"}

func monitorCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "monitor",
		Short:   "Watch the daemon's model calls, tool calls, deliveries and errors",
		Long:    "Watch the running daemon's turns, model calls, tool calls, deliveries and log, starting with its last 200 events. Ctrl-C leaves.",
		Example: "  magpie monitor --kind tool,error --chat telegram:1001",
		Args:    cobra.NoArgs,
	}
	kinds := command.Flags().StringSlice("kind", nil, "show only these `KINDS`: "+strings.Join(eventKinds, ", ")+" (a failure or warning of any kind)")
	chat := command.Flags().String("chat", "", "show only one `CHAT` with its threads, as channel:id, or one channel")
	asJSON := command.Flags().Bool("json", false, "print a JSON object a line")
	_ = command.RegisterFlagCompletionFunc("kind", cobra.FixedCompletions(eventKinds, cobra.ShellCompDirectiveNoFileComp)) // the flags exist
	_ = command.RegisterFlagCompletionFunc("chat", completeChannel)
	command.RunE = configured(func(cmd *cobra.Command, cfg *config.Config) error {
		for _, kind := range *kinds {
			if !slices.Contains(eventKinds, kind) {
				return fmt.Errorf("--kind takes %s, not %q", strings.Join(eventKinds, ", "), kind)
			}
		}
		return watch(cmd, cfg, func(e events.Event) error {
			if !ofKind(e, *kinds) || !ofChat(e, *chat) {
				return nil
			}
			if *asJSON {
				return terminal.PrintJSON(cmd.OutOrStdout(), e)
			}
			_, err := fmt.Fprintln(cmd.OutOrStdout(), eventLine(e, cfg.Zone()))
			return err
		})
	})
	return command
}

func ofKind(e events.Event, kinds []string) bool {
	failed := e.Outcome == "error" || e.Outcome == "warn"
	return len(kinds) == 0 || slices.Contains(kinds, string(e.Kind)) || failed && slices.Contains(kinds, "error")
}

// ofChat reports whether an event belongs to the wanted chat, one of its threads, or the wanted channel.
func ofChat(e events.Event, wanted string) bool {
	chat, _, _ := strings.Cut(e.Chat, "/")
	channel, _, _ := strings.Cut(chat, ":")
	return slices.Contains([]string{"", e.Chat, chat, channel, channel + ":"}, wanted)
}

func eventLine(e events.Event, zone *time.Location) string {
	line := fmt.Sprintf("%s  %-8s  %-7s  ", e.Time.In(zone).Format(time.TimeOnly), e.Kind, e.Outcome)
	if e.Kind != events.Log {
		took := fmt.Sprintf("%.1f s", float64(e.Millis)/1000)
		if e.Outcome == "started" {
			took = ""
		}
		line += fmt.Sprintf("%s  %s  %7s  ", terminal.Pad(terminal.OneLine(e.Name), 14), terminal.Pad(terminal.OneLine(e.Chat), 20), took)
	}
	if e.Tokens > 0 {
		line += fmt.Sprintf("%d tokens  ", e.Tokens)
	}
	if e.Micros > 0 {
		line += dollars(e.Micros) + "  "
	}
	return strings.TrimSpace(line + terminal.OneLine(e.Detail))
}

// watch calls show with each of the running daemon's events until the command is interrupted.
func watch(cmd *cobra.Command, cfg *config.Config, show func(events.Event) error) error {
	ctx := cmd.Context()
	if !daemonAnswers(ctx, cfg) {
		return fmt.Errorf("no daemon is running on %s; start one with `magpie run`", cfg.DataDir)
	}
	body, err := request(ctx, clientOf(socket(cfg)), http.MethodGet, daemon.MonitorRoute, nil)
	if err != nil {
		return err
	}
	defer body.Close()
	cmd.PrintErrln("Watching the daemon. Ctrl-C leaves.")
	stream := json.NewDecoder(body)
	for {
		var e events.Event
		if err := stream.Decode(&e); err != nil && ctx.Err() != nil {
			return nil
		} else if err != nil {
			return errors.New("the daemon has stopped")
		}
		if err := show(e); err != nil {
			return err
		}
	}
}
