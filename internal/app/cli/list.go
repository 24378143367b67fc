package cli

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/clipperhouse/displaywidth"
	"github.com/spf13/cobra"

	"magpie/channels/terminal"
	"magpie/internal/app/config"
	"magpie/internal/app/console"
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
	command.RunE = configured(func(cmd *cobra.Command, cfg *config.Config) error {
		query := url.Values{}
		if filter != "" {
			query.Set(l.filter, filter)
		}
		defer showProgress(cmd, "Reading").Stop()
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
			return printTables(cmd.OutOrStdout(), l.tables, answer, cfg.Zone())
		case answer[items] != nil:
			return terminal.PrintJSON(cmd.OutOrStdout(), answer[items])
		}
		maps.DeleteFunc(answer, func(field string, _ json.RawMessage) bool {
			return !slices.ContainsFunc(l.tables, func(t table) bool { return t.shows(field) })
		})
		return terminal.PrintJSON(cmd.OutOrStdout(), answer)
	})
	return command
}

// fetch returns the route's answer, with the items of every page if it has pages.
func (l listing) fetch(ctx context.Context, client *http.Client, query url.Values) (object, error) {
	all := []json.RawMessage{}
	for {
		var body bytes.Buffer
		if err := copyAnswer(ctx, client, http.MethodGet, console.Prefix+"/"+l.route+"?"+query.Encode(), nil, &body); err != nil {
			return nil, err
		}
		if answer := (object{}); l.tables[0].field != items {
			return answer, json.Unmarshal(body.Bytes(), &answer)
		}
		var page struct {
			Items []json.RawMessage
			Next  string
		}
		if err := json.Unmarshal(body.Bytes(), &page); err != nil {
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

const maxCell = 60 // columns

// table shows a part of an answer.
type table struct {
	field   string   // holds the rows; without one, the answer itself is the only row
	unfold  string   // if set, names a list in each row; each of its objects becomes a row
	columns []string // fields of the rows
}

// shows reports whether the table is made from a field of the answer.
func (t table) shows(field string) bool {
	return t.field == field || t.field == "" && slices.Contains(t.columns, field)
}

// objects reads an object or a list of them. An absent field has none.
func objects(value json.RawMessage) (list []object) {
	var one object
	if json.Unmarshal(value, &list) != nil && json.Unmarshal(value, &one) == nil {
		return []object{one}
	}
	return list
}

// rows returns the table's rows, without those that have only a name, such as a day without usage.
func (t table) rows(answer object) (rows []object) {
	if t.field == "" {
		return []object{answer}
	}
	for _, row := range objects(answer[t.field]) {
		if t.unfold != "" {
			for _, inner := range objects(row[t.unfold]) {
				maps.Copy(inner, row)
				rows = append(rows, inner)
			}
		} else if len(row) > 1 || row["name"] == nil {
			rows = append(rows, row)
		}
	}
	return rows
}

// cells returns the headings and the rows, without the columns that are empty.
func (t table) cells(answer object, zone *time.Location) [][]string {
	rows := t.rows(answer)
	cells := make([][]string, len(rows)+1)
	for _, column := range t.columns {
		if !slices.ContainsFunc(rows, func(row object) bool { return row.cell(column, zone) != "" }) {
			continue
		}
		heading := column
		if column == "micros" {
			heading = "cost"
		} else if column == "name" && t.field != items {
			heading = t.field
		}
		cells[0] = append(cells[0], strings.ToUpper(heading))
		for i, row := range rows {
			cells[i+1] = append(cells[i+1], cmp.Or(row.cell(column, zone), "-"))
		}
	}
	return cells
}

// cell formats a field of a row. A cost is marked if some of its requests had no known price.
func (o object) cell(column string, zone *time.Location) string {
	text := formatValue(column, o[column], zone)
	switch {
	case column != "micros" || string(o["unpriced"]) != "true":
		return text
	case text == "":
		return "unknown"
	}
	return "at least " + text
}

func formatValue(column string, value json.RawMessage, zone *time.Location) string {
	var (
		text   string
		list   []string
		number int64
	)
	switch {
	case column == "micros" && json.Unmarshal(value, &number) == nil:
		text = dollars(number)
	case json.Unmarshal(value, &list) == nil:
		text = strings.Join(list, ", ")
	case json.Unmarshal(value, &text) != nil:
		text = strings.NewReplacer("true", "yes", "false", "no").Replace(string(value))
	}
	if at, err := time.Parse(time.RFC3339, text); err == nil {
		return at.In(zone).Format("2006-01-02 15:04")
	}
	text = terminal.OneLine(text)
	if column == "id" || column == "chat" || column == "cause" {
		return text // of no use unless it is whole
	}
	return displaywidth.TruncateString(text, maxCell, "…")
}

func dollars(micros int64) string { return fmt.Sprintf("$%.4f", float64(micros)/1e6) }

func printTables(out io.Writer, tables []table, answer object, zone *time.Location) error {
	var printed []string
	for _, t := range tables {
		if cells := t.cells(answer, zone); len(cells) > 1 {
			printed = append(printed, aligned(cells))
		}
	}
	_, err := fmt.Fprintln(out, cmp.Or(strings.Join(printed, "\n\n"), "None."))
	return err
}

// aligned pads cells into columns.
func aligned(cells [][]string) string {
	widths := make([]int, len(cells[0]))
	for _, row := range cells {
		for i, cell := range row {
			widths[i] = max(widths[i], displaywidth.String(cell))
		}
	}
	lines := make([]string, len(cells))
	for i, row := range cells {
		for j, cell := range row {
			row[j] = terminal.Pad(cell, widths[j])
		}
		lines[i] = strings.TrimRight(strings.Join(row, "  "), " ")
	}
	return strings.Join(lines, "\n")
}
