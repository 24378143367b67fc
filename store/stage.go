package store

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"magpie/internal/backoff"
)

const (
	// longestSleep bounds a stage's sleep, as timers follow neither a changed clock nor a suspended host.
	longestSleep = 30 * time.Second
	// retryPause is the wait after the store has failed, on a full disk for example.
	retryPause = 2 * time.Second
)

// Stage is a loop that takes its work from the store.
type Stage struct {
	Name  string
	Topic Topic
	// Pass does the work that is due and says when there is more: zero if it knows of none.
	Pass func(ctx context.Context) (next time.Time, err error)
	// Nudge, if not nil, also wakes the stage.
	Nudge <-chan struct{}
}

// Run makes passes until ctx ends, sleeping between them until there may be work.
func (stage Stage) Run(ctx context.Context, s Store, log *slog.Logger) {
	changed := s.Watch(ctx, stage.Topic)
	hourly := rate.Sometimes{Interval: time.Hour}
	for ctx.Err() == nil {
		next, err := stage.Pass(ctx)
		if err != nil {
			if ctx.Err() == nil {
				hourly.Do(func() { log.Error(stage.Name+" cannot use the store and will try again", "error", err) })
			}
			backoff.Sleep(ctx, retryPause)
			continue
		}
		sleep := longestSleep
		if !next.IsZero() {
			sleep = min(sleep, time.Until(next))
		}
		if sleep <= 0 {
			continue
		}
		select {
		case <-ctx.Done():
		case <-changed:
		case <-stage.Nudge:
		case <-time.After(sleep):
		}
	}
}

// Nudge signals on a channel with room for one, unless a signal is waiting there already.
func Nudge(signal chan<- struct{}) {
	select {
	case signal <- struct{}{}:
	default:
	}
}

// RetryWrite repeats a write whose result cannot be made again, such as the record of a send, until the
// store takes it, refuses it for good, or ctx ends. It tries once even if ctx has ended already.
// write may read the store, but must write to it only once.
func RetryWrite(ctx context.Context, log *slog.Logger, write func(context.Context) error) error {
	hourly := rate.Sometimes{Interval: time.Hour}
	writing := context.WithValue(context.WithoutCancel(ctx), receiptKey{}, new(int64))
	for {
		err := write(writing)
		if err == nil || errors.Is(err, ErrConflict) || errors.Is(err, ErrLeaseLost) {
			return err
		}
		hourly.Do(func() { log.Error("the store refused a write, which will be tried again", "error", err) })
		if !backoff.Sleep(ctx, retryPause) {
			return err
		}
	}
}

type receiptKey struct{}

// ReceiptOf returns a variable that all tries of one RetryWrite share, or else a new one. If a back end cannot tell
// whether a write was committed, it keeps its id for that write there, so that the next try does not make it twice.
func ReceiptOf(ctx context.Context) *int64 {
	receipt, _ := ctx.Value(receiptKey{}).(*int64)
	return cmp.Or(receipt, new(int64))
}

// Topic is a reason to wake a stage. Each is a bit, so several can be signalled at once.
type Topic uint32

// The topics of Store.Watch. Daemons send each other these numbers.
const (
	SessionReady Topic = 1 << iota
	LeaseLost
	OutgoingDue
	TaskChanged

	EveryTopic = ^Topic(0)
)

// Watchers implements Store.Watch for a back end. The zero value is ready to use.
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
