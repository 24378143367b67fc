package onebot

import (
	"context"
	"sync"
	"time"

	"magpie/channels"
	"magpie/internal/backoff"
	"magpie/store"
)

const (
	// grace is how long a shutdown waits for messages that have arrived to be stored.
	grace = 2 * time.Second
	// maxStoreWait caps the backoff between attempts to store a message.
	maxStoreWait = 30 * time.Second
)

// Receive dials the bridge or listens for it. While listening, it outlasts the bridge's connections.
func (a *Adapter) Receive(ctx context.Context, sink channels.Sink) error {
	connection, end := context.WithCancelCause(ctx)
	var running sync.WaitGroup
	defer running.Wait()
	defer end(nil)
	running.Go(func() { end(a.connect(connection, sink)) })

	storing, stop := channels.WithGrace(ctx, grace)
	defer stop()
	for {
		if err := a.store(storing, connection, sink); err != nil {
			return err
		}
		select {
		case data := <-a.events:
			a.unstored = a.translate(storing, data)
		case <-connection.Done():
			if len(a.events) == 0 {
				return context.Cause(connection)
			}
		}
	}
}

// store keeps trying while the connection lasts. After that, the next Receive goes on.
func (a *Adapter) store(ctx, connection context.Context, sink channels.Sink) error {
	retry := backoff.Policy{First: time.Second, Max: maxStoreWait}
	for tries := 1; a.unstored != nil; tries++ {
		err := sink.Accept(ctx, a.unstored)
		if err == nil {
			a.unstored = nil
			break
		}
		if tries == 1 {
			a.env.Log.Warn("a message could not be stored and will be tried again", "error", err)
		}
		if !store.Sleep(connection, retry.Delay(tries)) {
			return err
		}
	}
	return nil
}
