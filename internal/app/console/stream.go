package console

import (
	"fmt"
	"net/http"
	"sync"
	"time"

	"magpie/store"
)

const (
	// pollEvery is how soon a stream notices what another daemon has done, and that its viewer has lost their rights.
	pollEvery = 250 * time.Millisecond
	// pingEvery keeps proxies from closing a quiet stream.
	pingEvery = 20 * time.Second
	// maxStreams is how many one person may have open, since each polls the store.
	maxStreams = 32
)

// streams counts the open ones by person. The zero value is ready.
type streams struct {
	mu   sync.Mutex
	open map[store.ID]int
}

// add changes a person's count and returns it.
func (s *streams) add(person store.ID, change int) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.open == nil {
		s.open = map[store.ID]int{}
	}
	s.open[person] += change
	return s.open[person]
}

// emitter sends a server-sent event: lines that describe it, and its data.
type emitter func(fields string, data any)

// stream serves the events of repeated passes. Each may return a channel that brings the next one forward.
func (c *call) stream(pass func(emitter) (<-chan struct{}, error)) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		defer c.streams.add(c.viewer.Person, -1)
		if c.streams.add(c.viewer.Person, 1) > maxStreams {
			c.respond(nil, &failure{http.StatusTooManyRequests, fmt.Sprintf("you have %d streams open already", maxStreams), "close some tabs"})
			return
		}
		w.Header().Set("Content-Type", "text/event-stream")
		w.Header().Set("X-Accel-Buffering", "no") // or nginx would hold the events back
		if r.Method == http.MethodHead {
			return
		}
		connection := http.NewResponseController(w)
		var pinged time.Time
		for {
			_ = connection.SetWriteDeadline(time.Now().Add(time.Minute)) // without deadlines none needs moving
			if time.Since(pinged) >= pingEvery {
				pinged = time.Now()
				fmt.Fprint(w, "retry: 1000\n\n")
			}
			wake, err := pass(func(fields string, data any) { fmt.Fprintf(w, "%sdata: %s\n", fields, c.encode(data)) })
			if err != nil || connection.Flush() != nil {
				return
			}
			select {
			case <-c.ctx.Done():
				return
			case <-wake:
			case <-time.After(pollEvery):
			}
			if _, err := c.identify(c.Current(), r); err != nil {
				return
			}
		}
	})
}

func (c *call) followEvents() (any, error) {
	pending, live := c.Events.Subscribe(c.ctx)
	return c.stream(func(emit emitter) (<-chan struct{}, error) {
		for range len(live) {
			pending = append(pending, <-live)
		}
		for _, event := range pending {
			emit("", event)
		}
		pending = nil
		return nil, nil
	}), nil
}
