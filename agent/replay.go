package agent

import (
	"fmt"
	"slices"
	"time"

	"magpie/agent/marks"
	"magpie/agent/script"
	"magpie/internal/charset"
	"magpie/store"
)

// maxShown is how much of its last result a routine shows, in bytes.
const maxShown = 8000

func startsRoutine(input store.Input) bool {
	return input.Kind.Wakes() && input.Run.Mode == store.Replay
}

func (t *turn) loadRoutine(input store.Input) (err error) {
	if err := t.openWorkspace(); err != nil {
		return err
	}
	t.Turn.Script, err = t.Routine(t.files, input.Text, time.Now().In(input.Origin.Location(t.Zone)))
	if err != nil {
		return plainError{err}
	}
	return nil
}

// replay checks the routine's last step and records its next call, as a reply. If it has no more, it returns the answer.
func (t *turn) replay() (*store.Letter, error) {
	s := t.Turn.Script
	results, failed, err := t.lastResults(s.Done)
	if err != nil {
		return nil, err
	}
	if s.Done > 0 {
		if err := script.Check(s, s.Done-1, results, failed); err != nil {
			return nil, err
		}
	}
	if s.Done < len(s.Steps) {
		call, err := script.Call(s, s.Done, results)
		if err != nil {
			return nil, err
		}
		s.Done++
		t.recordReply(store.Entry{Role: store.Assistant, Calls: []store.Call{call}})
		return nil, nil
	}
	text := t.Turn.Origin.Lang.F("The routine %s is done.", s.Name)
	if last := s.Steps[s.Done-1].Tool; last != "send_file" && last != "notify" { // those have shown their result
		result := results[s.Done-1]
		text += "\n\n" + charset.Head(result, maxShown)
		if len(result) > maxShown {
			text += "…"
		}
	}
	t.recordReply(store.Entry{Role: store.Assistant, Text: text})
	return new(t.Turn.Origin.Reply(text)), nil
}

// handOver leaves the rest of a routine that cannot go on to the model.
func (t *turn) handOver(why error) {
	const note = "[The routine %s has stopped: %v. Its steps are in routines/%[1]s.yaml. Finish what it was meant to do without repeating what has worked, and say what went wrong.]"
	t.record(store.Entry{Role: store.User, Text: fmt.Sprintf(note, t.Turn.Script.Name, why)})
	t.Turn.Script = nil
	t.Turn.Run.HandedOver = why.Error()
}

// lastResults returns the history's last n tool results, whole and oldest first, and whether the newest is a failure.
func (t *turn) lastResults(n int) (results []string, failed bool, err error) {
	for _, entry := range slices.Backward(t.history) {
		if entry.Role != store.Tool || len(results) == n {
			continue
		}
		failed = failed || len(results) == 0 && marks.Failed(entry)
		if entry.Whole != "" {
			if entry.Text, err = t.readWhole(entry.Whole); err != nil {
				return nil, false, err
			}
		}
		results = append(results, entry.Text)
	}
	slices.Reverse(results)
	return results, failed, nil
}
