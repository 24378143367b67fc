package memory

import (
	"context"
	"slices"
	"strings"
	"time"

	"magpie/internal/charset"
	"magpie/store"
)

const (
	maxJournalLine  = 300 // bytes
	maxJournalLines = 20  // a day
	keepJournal     = 366 * 24 * time.Hour
	maxPortrait     = 600 // characters
	portraitEvery   = 24 * time.Hour

	journal   = store.Kind[day]("memory.journal") // by date
	portraits = store.Kind[portrait]("memory.portrait")
)

type day struct {
	Date  string   `json:"date"`
	Lines []string `json:"lines"`
}

// addToJournal is the write that adds a line to a day, whose oldest gives way.
func (m *Memory) addToJournal(ctx context.Context, scope store.ID, date, line string) (store.Record, error) {
	today, _, err := journal.Get(ctx, m.config.Store, scope, date)
	today.Date = date
	today.Lines = append(today.Lines, line)
	today.Lines = today.Lines[max(0, len(today.Lines)-maxJournalLines):]
	return journal.Put(scope, date, today).For(keepJournal), err
}

// showDays gives a journal's days, newest first.
func showDays(days []day) string {
	var parts []string
	for _, d := range slices.Backward(days) {
		parts = append(parts, d.Date+"\n- "+strings.Join(d.Lines, "\n- "))
	}
	return strings.Join(parts, "\n\n")
}

// portrait is how the bot sees itself with a scope.
type portrait struct {
	Text    string    `json:"text,omitempty"`
	Since   time.Time `json:"since"`
	Written time.Time `json:"written,omitzero"`
}

// redraw takes a new text, and reports whether there is one.
func (p *portrait) redraw(text string) bool {
	drawn := []rune(charset.OneLine(text))
	if len(drawn) == 0 {
		return false
	}
	p.Text = string(drawn[:min(len(drawn), maxPortrait)])
	p.Written = time.Now()
	return true
}
