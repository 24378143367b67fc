package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"unicode"

	"github.com/spf13/cobra"

	"magpie/channels/terminal"
)

// listing is a command that prints what one route of the API gives.
type listing struct {
	name, short, route string
	filter, filterHelp string // a query parameter that is offered as a flag
	tables             []table
}

// object is a JSON object of the API. Its fields pass through as they are, so --json shows all that the API has.
type object map[string]json.RawMessage

// items is the field that holds a page of a list.
const items = "items"

func listCommands() (commands []*cobra.Command) {
	const tally = "name requests input cached output micros"
	for _, l := range []listing{
		{name: "status", short: "Show whether the daemon runs, its channels and its queues", route: "overview",
			tables: []table{{"", "running started"}, {"channels", "name state since cause"}, {"backlog", "waiting running letters jobs"}}},
		{name: "usage", short: "Show tokens and cost: of the last 30 days, and today's by person, chat, task and model", route: "overview",
			tables: []table{{"days", tally}, {"people", tally}, {"chats", tally}, {"tasks", tally}, {"models", tally}}},
		{name: "sessions", short: "List the chats' sessions", route: "sessions", filter: "prefix", filterHelp: "only ids that start with `TEXT`",
			tables: []table{{items, "id updated conversations busy title"}}},
		{name: "tasks", short: "List reminders and scheduled tasks", route: "tasks", filter: "scope", filterHelp: "only those of one person or group, as `CHANNEL:ID`",
			tables: []table{{items, "id chat mode next paused text"}}},
		{name: "people", short: "List the people and groups that the bot knows", route: "people",
			tables: []table{{items, "id role revoked linked"}}},
		{name: "skills", short: "List skills", route: "skills", filter: "scope", filterHelp: "those that one person or group can use, as `CHANNEL:ID`",
			tables: []table{{items, "name kind description problem"}}},
		{name: "components", short: "List components, and whether they are trusted", route: "components",
			tables: []table{{items, "name state tools watcher description problem"}}},
		{name: "undelivered", short: "List the messages that were given up", route: "undelivered",
			tables: []table{{items, "chat parts/ at cause file text"}}},
	} {
		commands = append(commands, l.command())
	}
	return commands
}

func (l listing) command() *cobra.Command {
	command := &cobra.Command{Use: l.name, Short: l.short, Args: cobra.NoArgs}
	asJSON, filter := command.Flags().Bool("json", false, "print JSON, with every field in full"), new(string)
	if l.filter != "" {
		command.Flags().StringVar(filter, l.filter, "", l.filterHelp)
		_ = command.RegisterFlagCompletionFunc(l.filter, completeChannel) // the flag exists
	}
	command.RunE = configured(func(cmd *cobra.Command, cfg *config) error {
		query, all := url.Values{}, object{}
		if *filter != "" {
			query.Set(l.filter, *filter)
		}
		running, work := answers(cmd.Context(), socketClient(cfg)), showWork(cmd, "Reading")
		err := withControl(cmd, cfg, func(client *http.Client) error { return l.fetch(cmd.Context(), client, query, all) })
		if work.Stop(); err != nil {
			return err
		}
		if all["running"] = fmt.Append(nil, running); !running {
			delete(all, "started") // which would be this command's own start
		}
		switch {
		case !*asJSON:
			return printTables(cmd.OutOrStdout(), l.tables, all, cfg.zone())
		case all[items] != nil:
			return printJSON(cmd.OutOrStdout(), all[items])
		}
		shown := object{}
		for _, t := range l.tables {
			for _, field := range t.fields() {
				if all[field] != nil {
					shown[field] = all[field]
				}
			}
		}
		return printJSON(cmd.OutOrStdout(), shown)
	})
	return command
}

// fetch reads the route's answer into all, with the items of every page if it has pages.
func (l listing) fetch(ctx context.Context, client *http.Client, query url.Values, all object) error {
	for joined := []json.RawMessage{}; ; {
		body, err := get(ctx, client, "/api/v1/"+l.route+"?"+query.Encode())
		if err != nil {
			return err
		}
		if l.tables[0].field != items {
			return errors.Join(json.NewDecoder(body).Decode(&all), body.Close())
		}
		var page struct {
			Items []json.RawMessage `json:"items"`
			Next  string            `json:"next"`
		}
		if err := errors.Join(json.NewDecoder(body).Decode(&page), body.Close()); err != nil {
			return err
		}
		if joined = append(joined, page.Items...); page.Next == "" {
			all[items], err = json.Marshal(joined)
			return err
		}
		query.Set("after", page.Next)
	}
}

// get returns the body of a route of the control mux, or the API's reason for refusing.
func get(ctx context.Context, client *http.Client, route string) (io.ReadCloser, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, controlURL+route, nil)
	if err != nil {
		return nil, err
	}
	response, err := client.Do(request)
	if err != nil {
		return nil, err
	}
	if response.StatusCode == http.StatusOK {
		return response.Body, nil
	}
	defer response.Body.Close()
	var refusal struct{ Cause, Fix string }
	if json.NewDecoder(io.LimitReader(response.Body, 4096)).Decode(&refusal) != nil {
		return nil, fmt.Errorf("the running daemon answers %s; if it is older than this command, restart it", response.Status)
	}
	return nil, errors.New(terminal.OneLine(refusal.Cause + "\n" + refusal.Fix))
}

// printJSON prints a value on one line. JSON lets some control characters stand, on which a terminal would act.
func printJSON[T any](out io.Writer, value T) error {
	var encoded bytes.Buffer
	encoder := json.NewEncoder(&encoded)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		return err
	}
	var line strings.Builder
	for _, r := range encoded.String() {
		if unicode.IsControl(r) && r != '\n' {
			fmt.Fprintf(&line, `\u%04x`, r)
		} else {
			line.WriteRune(r)
		}
	}
	_, err := io.WriteString(out, line.String())
	return err
}
