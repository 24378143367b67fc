package agent

import (
	"context"
	"fmt"
	"io"
	"slices"

	"magpie/agent/model"
	"magpie/agent/script"
	"magpie/internal/charset"
	"magpie/store"
)

// maxShown is how much of its last result a routine shows, in bytes.
const maxShown = 8000

// next returns the turn's next reply: from its script while that goes well, and otherwise from the model.
// If the script has ended, it returns the answer instead.
func (t *turn) next(ctx context.Context) (reply model.Reply, answer *store.Letter, err error) {
	if t.Turn.Script == nil {
		if err := t.listen(ctx); err != nil {
			return reply, nil, err
		}
	}
	if s := t.Turn.Script; s != nil {
		reply.Entry, answer, err = t.replay(s)
		if err == nil {
			return reply, answer, nil
		}
		t.Turn.Script, t.Turn.Run.HandedOver = nil, err.Error()
		t.record(store.Entry{Role: store.User, Text: fmt.Sprintf(
			"[The routine %s has stopped: %v. Its steps are in routines/%[1]s.yaml. Finish what it was meant to do without repeating what has worked, and say what went wrong.]", s.Name, err)})
		if t.Turn.Steps > 0 {
			return t.next(ctx)
		}
	}
	if err := t.review(ctx); err != nil {
		return reply, nil, err
	}
	reply, err = t.ask(ctx)
	return reply, nil, err
}

func (t *turn) replay(s *store.Script) (entry store.Entry, answer *store.Letter, err error) {
	results, err := t.lastResults(s.Done)
	if err != nil {
		return entry, nil, err
	}
	if s.Done > 0 {
		if err := script.Check(s, s.Done-1, results); err != nil {
			return entry, nil, err
		}
	}
	entry.Role = store.Assistant
	if s.Done < len(s.Steps) {
		call, err := script.Call(s, s.Done, results)
		entry.Calls = []store.Call{call}
		s.Done++
		return entry, nil, err
	}
	entry.Text = t.Turn.Origin.Lang.F("The routine %s is done.", s.Name)
	if last := s.Steps[s.Done-1].Tool; last != "send_file" && last != "notify" { // those have shown their result
		result := results[s.Done-1]
		if entry.Text += "\n\n" + charset.Head(result, maxShown); len(result) > maxShown {
			entry.Text += "…"
		}
	}
	return entry, new(t.Turn.Origin.Reply(entry.Text)), nil
}

// lastResults returns the history's last n tool results, whole and oldest first.
func (t *turn) lastResults(n int) (results []string, err error) {
	for _, entry := range slices.Backward(t.history) {
		if entry.Role != store.Tool || len(results) == n {
			continue
		}
		if entry.Whole != "" {
			if entry.Text, err = t.readWhole(entry.Whole); err != nil {
				return nil, err
			}
		}
		results = append(results, entry.Text)
	}
	slices.Reverse(results)
	return results, nil
}

func (t *turn) readWhole(path string) (string, error) {
	file, _, err := t.files.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	const most = 32 << 20 // more than any tool returns
	data, err := io.ReadAll(io.LimitReader(file, most))
	return string(data), err
}
