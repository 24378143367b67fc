package main

import (
	"context"
	"encoding/json"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"

	"github.com/spf13/cobra"

	"magpie/internal/console"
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
	spending := []string{"name", "requests", "input", "cached", "output", "micros"}
	list := func(columns ...string) []table { return []table{{field: items, columns: columns}} }
	for _, l := range []listing{
		{name: "status", short: "Show whether the daemon runs, its channels and its queues", route: "overview",
			tables: []table{
				{columns: []string{"running", "started"}},
				{field: "channels", columns: []string{"name", "state", "since", "cause"}},
				{field: "backlog", columns: []string{"waiting", "running", "letters", "jobs"}},
			}},
		{name: "usage", short: "Show tokens and cost: of the last 30 days, and today's by person, chat, task and model", route: "overview",
			tables: []table{
				{field: "days", columns: spending},
				{field: "people", columns: spending},
				{field: "chats", columns: spending},
				{field: "tasks", columns: spending},
				{field: "models", columns: spending},
			}},
		{name: "sessions", short: "List the chats' sessions", route: "sessions", filter: "prefix", filterHelp: "only ids that start with `TEXT`",
			tables: list("id", "updated", "conversations", "busy", "title")},
		{name: "tasks", short: "List reminders and scheduled tasks", route: "tasks", filter: "scope", filterHelp: "only those of one person or group, as `CHANNEL:ID`",
			tables: list("id", "chat", "mode", "next", "paused", "text")},
		{name: "people", short: "List the people and groups that the bot knows", route: "people",
			tables: list("id", "role", "revoked", "linked")},
		{name: "skills", short: "List skills", route: "skills", filter: "scope", filterHelp: "those that one person or group can use, as `CHANNEL:ID`",
			tables: list("name", "kind", "description", "problem")},
		{name: "components", short: "List components, and whether they are trusted", route: "components",
			tables: list("name", "state", "tools", "watcher", "description", "problem")},
		{name: "undelivered", short: "List the messages that were given up", route: "undelivered",
			tables: []table{{field: items, unfold: "parts", columns: []string{"chat", "at", "cause", "file", "text"}}}},
	} {
		commands = append(commands, l.command())
	}
	return commands
}

func (l listing) command() *cobra.Command {
	command := &cobra.Command{Use: l.name, Short: l.short, Args: cobra.NoArgs}
	asJSON := command.Flags().Bool("json", false, "print JSON, with every field in full")
	var filter string
	if l.filter != "" {
		command.Flags().StringVar(&filter, l.filter, "", l.filterHelp)
		_ = command.RegisterFlagCompletionFunc(l.filter, completeChannel) // the flag exists
	}
	command.RunE = configured(func(cmd *cobra.Command, cfg *config) error {
		query := url.Values{}
		if filter != "" {
			query.Set(l.filter, filter)
		}
		defer showWork(cmd, "Reading").Stop()
		var answer object
		err := withControl(cmd, cfg, func(client *http.Client, running bool) (err error) {
			if answer, err = l.fetch(cmd.Context(), client, query); err != nil {
				return err
			}
			answer["running"] = strconv.AppendBool(nil, running)
			if !running {
				delete(answer, "started") // which would be this command's own start
			}
			return nil
		})
		switch {
		case err != nil:
			return err
		case !*asJSON:
			return printTables(cmd.OutOrStdout(), l.tables, answer, cfg.zone())
		case answer[items] != nil:
			return printJSON(cmd.OutOrStdout(), answer[items])
		}
		maps.DeleteFunc(answer, func(field string, _ json.RawMessage) bool {
			return !slices.ContainsFunc(l.tables, func(t table) bool { return t.shows(field) })
		})
		return printJSON(cmd.OutOrStdout(), answer)
	})
	return command
}

// fetch returns the route's answer, with the items of every page if it has pages.
func (l listing) fetch(ctx context.Context, client *http.Client, query url.Values) (object, error) {
	get := func(into any) error {
		body, err := request(ctx, client, http.MethodGet, console.Prefix+"/"+l.route+"?"+query.Encode(), nil)
		if err != nil {
			return err
		}
		defer body.Close()
		return json.NewDecoder(body).Decode(into)
	}
	if l.tables[0].field != items {
		answer := object{}
		err := get(&answer)
		return answer, err
	}
	all := []json.RawMessage{}
	for {
		var page struct {
			Items []json.RawMessage
			Next  string
		}
		if err := get(&page); err != nil {
			return nil, err
		}
		all = append(all, page.Items...)
		if page.Next == "" {
			joined, err := json.Marshal(all)
			return object{items: joined}, err
		}
		query.Set("after", page.Next)
	}
}
