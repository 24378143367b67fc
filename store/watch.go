package store

import (
	"context"
	"sync"
)

// Topic is a reason to wake a stage. Each is a bit, so several can be signalled at once.
type Topic uint32

// The topics of Store.Watch. Daemons send each other these numbers.
const (
	SessionReady Topic = 1 << iota
	LeaseLost
	LetterDue
	JobChanged

	EveryTopic = ^Topic(0)
)

// Watchers is a back end's list of those who watch it. The zero value is ready to use.
type Watchers struct {
	mu     sync.Mutex
	topics map[chan struct{}]Topic
}

// Watch is as Store.Watch.
func (w *Watchers) Watch(ctx context.Context, topic Topic) <-chan struct{} {
	signal := make(chan struct{}, 1)
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.topics == nil {
		w.topics = map[chan struct{}]Topic{}
	}
	w.topics[signal] = topic
	context.AfterFunc(ctx, func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		delete(w.topics, signal)
	})
	return signal
}

// Signal wakes those who watch any of the topics.
func (w *Watchers) Signal(topics Topic) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for signal, topic := range w.topics {
		if topics&topic != 0 {
			Nudge(signal)
		}
	}
}
