// Package events publishes what one daemon is doing. It is only for observing:
// a subscriber that falls behind misses events.
package events

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"
)

// Kind says what an event is about.
type Kind string

// The kinds, with what Name holds.
const (
	Turn     Kind = "turn"     // its kind of work, or "chat"
	Model    Kind = "model"    // the model
	Tool     Kind = "tool"     // the tool
	Delivery Kind = "delivery" // the channel
	Log      Kind = "log"      // nothing
)

// Event is something that has happened. It holds no secret.
type Event struct {
	Time time.Time `json:"time"`
	Kind Kind      `json:"kind"`
	Name string    `json:"name,omitempty"`
	// Outcome is started, ok, error, waiting or stopped; for a line of the log, its level in lower case.
	Outcome string `json:"outcome"`
	Chat    string `json:"chat,omitempty"` // the key of an address
	Who     string `json:"who,omitempty"`  // an account
	Millis  int64  `json:"ms,omitempty"`
	Tokens  int64  `json:"tokens,omitempty"`
	Micros  int64  `json:"micros,omitempty"` // millionths of a US dollar
	Detail  string `json:"detail,omitempty"`
}

// Series is what events are counted by.
type Series struct {
	Kind          Kind
	Name, Outcome string
}

// Total sums the events of a series since the daemon started.
type Total struct{ Count, Millis, Tokens, Micros int64 }

const (
	keepRecent = 200
	// maxSeries bounds the totals, since a model can call tools by any name.
	maxSeries = 1000
)

// Bus hands events to subscribers. The zero value is ready, and a nil one drops what is published.
type Bus struct {
	mu          sync.Mutex
	recent      []Event
	totals      map[Series]Total
	subscribers []chan Event
}

// Publish never blocks.
func (b *Bus) Publish(e Event) {
	if b == nil {
		return
	}
	e.Time = time.Now()
	b.mu.Lock()
	defer b.mu.Unlock()
	b.recent = append(b.recent[max(0, len(b.recent)-keepRecent+1):], e)
	series := Series{e.Kind, e.Name, e.Outcome}
	if b.totals == nil {
		b.totals = map[Series]Total{}
	}
	if _, known := b.totals[series]; !known && len(b.totals) >= maxSeries {
		series.Name = "other"
	}
	total := b.totals[series]
	b.totals[series] = Total{total.Count + 1, total.Millis + e.Millis, total.Tokens + e.Tokens, total.Micros + e.Micros}
	for _, subscriber := range b.subscribers {
		select {
		case subscriber <- e:
		default:
		}
	}
}

// Subscribe returns the latest events, and a channel with those that follow until ctx ends. It is never closed.
func (b *Bus) Subscribe(ctx context.Context) (recent []Event, live <-chan Event) {
	subscriber := make(chan Event, 256)
	b.mu.Lock()
	defer b.mu.Unlock()
	b.subscribers = append(b.subscribers, subscriber)
	context.AfterFunc(ctx, func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.subscribers = slices.DeleteFunc(b.subscribers, func(other chan Event) bool { return other == subscriber })
	})
	return slices.Clone(b.recent), subscriber
}

// Totals returns a copy of the counts.
func (b *Bus) Totals() map[Series]Total {
	b.mu.Lock()
	defer b.mu.Unlock()
	return maps.Clone(b.totals)
}

// Write publishes one line of a slog.TextHandler.
func (b *Bus) Write(line []byte) (int, error) {
	_, rest, _ := strings.Cut(string(line), "level=")
	level, rest, _ := strings.Cut(rest, " ")
	b.Publish(Event{Kind: Log, Outcome: strings.ToLower(level), Detail: strings.TrimSpace(strings.TrimPrefix(rest, "msg="))})
	return len(line), nil
}

// Outcome returns the Event.Outcome of work that ended with err.
func Outcome(ctx context.Context, err error) string {
	switch {
	case err == nil:
		return "ok"
	case ctx.Err() != nil:
		return "stopped"
	}
	return "error"
}
