package routines

import (
	"context"
	"fmt"
	"slices"
	"time"

	"magpie/agent/history"
	"magpie/agent/script"
	"magpie/internal/charset"
	"magpie/internal/feature"
	"magpie/internal/i18n"
	"magpie/store"
)

const (
	kindName = "routine"
	// maxShown is how much of its last result a routine shows, in bytes.
	maxShown = 8000

	// A run's state has the routine while it goes well, and then why it has stopped and left the rest to the model.
	replaying  = store.Field[*script.Script]("routine")
	handedOver = store.Field[string]("routine.handed_over")
)

// Feature brings the tool routine, /run and the kind of work that it starts. zone is that of people who have chosen none.
func Feature(zone *time.Location) feature.Feature {
	return feature.Feature{
		Name:  "routines",
		Tools: []feature.Tool{tool()},
		Ops: []feature.Op{
			{Command: "run NAME [KEY=VALUE…]", Run: runCommand},
			{Command: "run", Queue: feature.Queued, Workspace: true, Run: listCommand, Help: i18n.Text("List the routines, or replay one")},
		},
		Kinds: []feature.Kind{Replaying(feature.Kind{Name: kindName}, zone)},
	}
}

func runCommand(_ context.Context, call *feature.Call, request string) error {
	call.Inbox = append(call.Inbox, store.Input{Session: call.Origin.Address.Session(), Kind: store.Message,
		Origin: call.Origin, At: time.Now(), Text: request, Run: store.Run{Kind: kindName, Member: call.Origin.Address.Group}})
	return nil
}

func listCommand(_ context.Context, call *feature.Call, _ string) error {
	call.Reply(list(call.Workspace, call.Origin.Lang))
	return nil
}

// Replaying returns a kind of work that replays the routine which its text names, as Load reads that.
// In a group its Run must have Member set, since every member can write the routine.
func Replaying(kind feature.Kind, zone *time.Location) feature.Kind {
	kind.Brief = func(input store.Input) string {
		return fmt.Sprintf("[%s replays a routine: %s]", input.Origin.Account, input.Text)
	}
	kind.Reply = func(call *feature.Call) (store.Entry, error) { return reply(call, zone) }
	return kind
}

// HandedOver is why a run's routine has left the rest to the model, or "".
func HandedOver(run store.Run) string { return handedOver.Get(run.State) }

// reply is the routine's next call, its answer, or the note that hands it over to the model.
func reply(call *feature.Call, zone *time.Location) (_ store.Entry, err error) {
	turn := &call.Work.Turn
	if HandedOver(turn.Run) != "" {
		return store.Entry{}, nil
	}
	s := replaying.Get(turn.Run.State)
	if s == nil {
		if s, err = Load(call.Workspace, turn.Task, time.Now().In(call.Origin.Location(zone))); err != nil {
			return store.Entry{}, err
		}
	}
	entry, err := next(call, *s)
	if err != nil {
		const note = "[The routine %s has stopped: %v. Its steps are in routines/%[1]s.yaml. Finish what it was meant to do without repeating what has worked, and say what went wrong.]"
		replaying.Set(&turn.Run.State, nil)
		handedOver.Set(&turn.Run.State, err.Error())
		return store.Entry{Role: store.User, Text: fmt.Sprintf(note, s.Name, err)}, nil
	}
	s.Done++
	replaying.Set(&turn.Run.State, s)
	return entry, nil
}

// next checks a routine's last step, and returns the reply that follows. The results are the journal's, and are not stored twice.
func next(call *feature.Call, s script.Script) (_ store.Entry, err error) {
	s.Steps = slices.Clone(s.Steps)
	results := slices.DeleteFunc(slices.Clone(history.Last(call.History)), func(entry store.Entry) bool { return entry.Role != store.Tool })
	results = results[len(results)-s.Done:]
	for i, result := range results {
		s.Steps[i].State, s.Steps[i].Result, s.Steps[i].Whole = script.Succeeded, result.Text, result.Whole
	}
	var output string
	if last := s.Done - 1; last >= 0 {
		if output, err = s.Steps[last].Output(call); err == nil {
			err = s.Check(call, s.Steps[last], output, results[last].Failed)
		}
		if err != nil {
			return store.Entry{}, err
		}
	}
	if s.Done < len(s.Steps) {
		made, err := s.Start(call, s.Steps[s.Done])
		return store.Entry{Role: store.Assistant, Calls: []store.Call{made}}, err
	}
	text := call.Origin.Lang.F("The routine %s is done.", s.Name)
	if last := s.Steps[s.Done-1].Tool; last != "send_file" && last != "notify" { // those have shown their result
		text += "\n\n" + charset.Head(output, maxShown)
		if len(output) > maxShown {
			text += "…"
		}
	}
	return store.Entry{Role: store.Assistant, Text: text}, nil
}
