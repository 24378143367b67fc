// Package eval tries everyday tasks on a model, through a whole daemon, and grades each by what happened.
//
// The tasks are in tasks.yaml. Start at Runner.Try; task.go says what a task must leave behind, and grades that.
package eval

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"

	"magpie/agent/memory"
	"magpie/internal/backoff"
	"magpie/internal/events"
	"magpie/scheduler"
	"magpie/store"
)

// The bounds of one task. The daemon must be configured with them.
const (
	MaxSteps  = 10
	MaxTokens = 100_000
)

const (
	pollEvery = 50 * time.Millisecond
	// dueSoon is how long a task waits for a reminder to be delivered.
	dueSoon = 30 * time.Second
)

// Runner tries tasks, one at a time, on a running daemon that does nothing else.
type Runner struct {
	Chat      *Chat
	Store     store.Store
	Memory    *memory.Memory
	Scheduler *scheduler.Scheduler
	Events    *events.Bus
	// Site is the URL at which the daemon reaches Pages.
	Site string
}

// Result is how a task went.
type Result struct {
	Task   string   `json:"task"`
	Pass   bool     `json:"pass"`
	Faults []string `json:"faults,omitempty"`
	// Steps counts the requests to the model.
	Steps      int64    `json:"steps"`
	Tokens     int64    `json:"tokens"`
	Micros     int64    `json:"-"`
	Seconds    float64  `json:"seconds"`
	Transcript []string `json:"transcript"`
	Cost       *float64 `json:"cost"` // Micros in US dollars; set by the caller, if it knows the model's price
	// Unanswered is true if the model gave no reply at all, so that the result says nothing of its skill.
	Unanswered bool `json:"-"`
}

// Pages serves each task's page under the task's name.
func Pages(tasks []Task) http.Handler {
	mux := http.NewServeMux()
	for _, task := range tasks {
		if task.Page != "" {
			mux.HandleFunc("GET /"+task.Name, func(w http.ResponseWriter, _ *http.Request) {
				w.Header().Set("Content-Type", "text/html; charset=utf-8")
				_, _ = io.WriteString(w, task.Page) // the reader has gone
			})
		}
	}
	return mux
}

// attempt is one run of a task. Each has a person of its own, so tasks share no data.
type attempt struct {
	*Runner
	Task
	origin store.Origin
}

// Try runs a task. An error is the daemon's, never the model's.
func (r *Runner) Try(ctx context.Context, task Task) (Result, error) {
	person := store.NewID(Channel, task.Name)
	t := attempt{r, task, store.Origin{Person: person, Account: person, Address: store.PrivateChat(person)}}
	if err := t.remember(ctx); err != nil {
		return Result{}, err
	}
	earliest, err := t.wantedRuns(ctx)
	if err != nil {
		return Result{}, err
	}
	watching, stop := context.WithCancel(ctx)
	defer stop()
	_, happened := r.Events.Subscribe(watching)
	began := time.Now()
	result := Result{Task: task.Name, Unanswered: true}
	if err := t.converse(ctx, func() { result.count(happened) }); err != nil {
		return result, err
	}
	result.Seconds = time.Since(began).Round(100 * time.Millisecond).Seconds()

	faults, err := t.grade(ctx, earliest)
	if err != nil {
		return result, err
	}
	result.Faults = append(result.Faults, faults...)
	result.Pass = len(result.Faults) == 0
	if result.Transcript, err = t.transcript(ctx); err != nil {
		return result, err
	}
	return result, t.cancelReminders(ctx)
}

// count adds the events that have come so far.
func (r *Result) count(happened <-chan events.Event) {
	for len(happened) > 0 {
		switch event := <-happened; {
		case event.Kind == events.Model && event.Outcome != "started":
			r.Steps++
			r.Tokens += event.Tokens
			r.Micros += event.Micros
			r.Unanswered = r.Unanswered && event.Tokens == 0
		case event.Kind == events.Turn && event.Outcome == "error":
			r.Faults = append(r.Faults, "no answer: "+event.Detail)
		}
	}
}

// remember gives the person the task's memories.
func (t attempt) remember(ctx context.Context) error {
	if len(t.Memories) == 0 {
		return nil
	}
	var lines bytes.Buffer
	for i, text := range t.Memories {
		quoted, _ := json.Marshal(text) // a string cannot fail
		fmt.Fprintf(&lines, `{"id": "m%d", "text": %s}`+"\n", i+1, quoted)
	}
	effects, _, err := t.Memory.Import(ctx, t.origin.Scope(), &lines)
	if err != nil {
		return err
	}
	return t.Store.Apply(ctx, effects)
}

// converse sends the messages, and after each waits until nothing more happens. It calls observe after each poll.
func (t attempt) converse(ctx context.Context, observe func()) error {
	for i, text := range t.Messages {
		var files map[string]string
		if i == len(t.Messages)-1 {
			files = t.Attached
		}
		if err := t.Chat.say(ctx, t.Name, strings.ReplaceAll(text, "{page}", t.Site+"/"+t.Name), files); err != nil {
			return err
		}
		for busy := true; busy; observe() {
			if !backoff.Sleep(ctx, pollEvery) {
				return ctx.Err()
			}
			var err error
			if busy, err = t.busy(ctx); err != nil {
				return err
			}
		}
	}
	return nil
}

// busy reports whether the daemon has work, or a reminder that the task waits for is about to give it some.
// It checks the queues in the order in which work moves through them, so that it misses none.
func (t attempt) busy(ctx context.Context) (bool, error) {
	scheduled, err := t.Store.Tasks(ctx, t.origin.Person)
	if err != nil {
		return false, err
	}
	awaited := func(reminder store.Task) bool {
		return len(t.Want.Pushed.Holds) > 0 && !reminder.Paused && time.Until(reminder.Next) < dueSoon
	}
	session, err := t.Store.Session(ctx, t.origin.Address.Session())
	if err != nil {
		return false, err
	}
	backlog, err := t.Store.Backlog(ctx)
	return slices.ContainsFunc(scheduled, awaited) || session.Busy || backlog.Waiting+backlog.Running+backlog.Outgoing > 0, err
}

// transcript is the conversation as the model saw it, a line for each message, call and result.
func (t attempt) transcript(ctx context.Context) (lines []string, err error) {
	journal, err := t.Store.Journal(ctx, t.origin.Address.Session())
	for _, entry := range journal {
		if text := strings.TrimSpace(entry.Text + "\n" + entry.Notes); text != "" {
			lines = append(lines, fmt.Sprintf("%s: %s", entry.Role, text))
		}
		for _, call := range entry.Calls {
			lines = append(lines, fmt.Sprintf("call: %s %s", call.Name, call.Args))
		}
	}
	return lines, err
}

// cancelReminders keeps what a task has scheduled from running, and spending, during later tasks.
func (t attempt) cancelReminders(ctx context.Context) error {
	scheduled, err := t.Store.Tasks(ctx, t.origin.Person)
	if err != nil {
		return err
	}
	for i := range scheduled {
		scheduled[i].Next, scheduled[i].Version = time.Time{}, store.AnyVersion
	}
	return t.Store.Apply(ctx, store.Effects{Tasks: scheduled})
}

// UsualSpend estimates what a number of tasks take: three requests each, none of them cached.
func UsualSpend(tasks int) store.Usage {
	return store.Usage{Input: tasks * 3 * 2500, Output: tasks * 3 * 200}
}
