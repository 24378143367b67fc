package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/clipperhouse/displaywidth"

	"magpie/channels/terminal"
)

const maxCell = 60 // columns

// table shows a part of an answer.
type table struct {
	field   string   // holds the rows; without one, the answer itself is the only row
	unfold  string   // if set, a list in each row, each of whose objects gets a row
	columns []string // fields of the rows
}

// shows reports whether the table is made from a field of the answer.
func (t table) shows(field string) bool {
	if t.field == "" {
		return slices.Contains(t.columns, field)
	}
	return field == t.field
}

// objects reads an object or a list of them. An absent field has none.
func objects(value json.RawMessage) (list []object) {
	var one object
	if json.Unmarshal(value, &list) != nil && json.Unmarshal(value, &one) == nil {
		return []object{one}
	}
	return list
}

// rows leaves out those that have only a name, such as a day without usage.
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

func (o object) cell(column string, zone *time.Location) string {
	text := cell(column, o[column], zone)
	switch {
	case column != "micros" || string(o["unpriced"]) != "true":
		return text
	case text == "":
		return "unknown"
	}
	return "at least " + text
}

func cell(column string, value json.RawMessage, zone *time.Location) string {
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
		cells := t.cells(answer, zone)
		if len(cells) == 1 {
			continue
		}
		printed = append(printed, aligned(cells))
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
