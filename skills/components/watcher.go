package components

import (
	"context"
	"errors"
	"strings"
	"sync"
	"time"

	"magpie/internal/backoff"
	"magpie/internal/charset"
	"magpie/internal/safefs"
	"magpie/internal/supervise"
	"magpie/store"
)

const (
	maxBackoff = 5 * time.Minute
	// reportAfter is how many failures in a row the chat is told of.
	reportAfter = 3
	// healthyAfter is how long a program that is kept running must last for its earlier failures to be forgotten.
	healthyAfter = time.Minute
	// trialTime is how long a trial listens to a program that is kept running.
	trialTime = 10 * time.Second
)

var errEnded = errors.New("it ended, though a watcher without `every` must keep running")

// watcher runs one version's watch for one subscription.
type watcher struct {
	*Registry
	component    component
	version      version
	subscription subscription

	arrived  chan struct{} // signals that events were stored
	mu       sync.Mutex
	progress progress // as stored
}

// work returns when ctx ends, or when a trial is over.
func (w *watcher) work(ctx context.Context) {
	if w.subscription.Trial {
		w.trial(ctx)
		return
	}
	err := store.RetryWrite(ctx, w.Log, func(ctx context.Context) (err error) {
		w.progress, _, err = progresses.Get(ctx, w.Store, "", w.subscription.ID)
		return err
	})
	if err != nil {
		return
	}
	var sending sync.WaitGroup
	defer sending.Wait()
	w.arrived = make(chan struct{}, 1)
	var wait time.Duration
	if every := w.version.Watch.Every; w.progress.Hash == w.version.hash {
		wait = min(every, time.Until(w.progress.Ran.Add(every)))
	}
	sending.Go(func() { w.send(ctx) })
	for failures := 0; backoff.Sleep(ctx, wait); {
		failures, wait = w.round(ctx, failures)
	}
}

// round runs the program once, if it may run. It returns the failures in a row, and the wait until the next round.
func (w *watcher) round(ctx context.Context, failures int) (int, time.Duration) {
	origin, ok := w.mayRun(ctx)
	if !ok {
		return failures, w.delays.scan
	}
	started, every := time.Now(), w.version.Watch.Every
	w.mu.Lock()
	ran := w.progress.Ran
	w.mu.Unlock()
	var held backlog // the events of a run that can be undone, which are stored only with its end
	undoable, err := undoOf(w.state(), ran).begin(every > 0)
	if err == nil {
		take := func(lines []string) bool { held.add(lines); return true }
		if !undoable {
			take = func(lines []string) bool { return w.storeEvents(ctx, lines) }
		}
		ran, err = started, w.once(ctx, origin, take)
	}
	if ctx.Err() != nil || errors.Is(err, errChanged) {
		return failures, w.delays.scan
	}
	healthy := err == nil || every == 0 && time.Since(started) > healthyAfter
	if healthy {
		failures = 0
	}
	wait := every - time.Since(started)
	if err != nil {
		failures++
		wait = max(wait, backoff.Policy{First: w.delays.backoff, Max: maxBackoff}.Delay(failures))
	}
	w.update(ctx, func(p *progress) store.Effects {
		p.add(held.Waiting)
		p.Dropped += held.Dropped
		if healthy || p.Hash != w.version.hash {
			p.Reported = false
		}
		p.Ran, p.Hash = ran, w.version.hash
		if failures < reportAfter || p.Reported {
			return store.Effects{}
		}
		p.Reported = true
		return tell(origin, origin.Lang.F("The watcher %s keeps failing. I will keep trying, and say no more about it. The last failure: %v", w.component.Name, err))
	})
	store.Nudge(w.arrived)
	return failures, wait
}

// state is the subscription's $STATE_DIR.
func (w *watcher) state() string { return w.home(w.component, "subscriptions", w.subscription.ID) }

// once runs the program and gives take its events. It ends it if the subscriber loses the right to it.
func (w *watcher) once(ctx context.Context, origin store.Origin, take func(lines []string) (stored bool)) error {
	running, stop := supervise.While(ctx, w.delays.scan, func(ctx context.Context) error {
		if _, allowed, err := w.Allowed(ctx, origin); err == nil && !allowed {
			return errChanged
		}
		return nil
	})
	defer stop()
	err := w.runProgram(running, origin, w.state(), take)
	switch {
	case running.Err() != nil:
		return errChanged
	case err == nil && w.version.Watch.Every == 0:
		return errEnded
	}
	return err
}

// runProgram runs the watcher's program with a state folder, and acknowledges the events that take has stored.
func (w *watcher) runProgram(ctx context.Context, origin store.Origin, state string, take func(lines []string) (stored bool)) error {
	watch := w.version.Watch
	input, err := watch.Parameters.fill(w.subscription.Parameters)
	if err != nil {
		return err
	}
	acks := newAcks(watch)
	events := &supervise.LineWriter{Hide: w.redactor(w.version), Take: func(lines []string) {
		if take(lines) {
			acks.add(len(lines))
		}
	}}
	l := launch{component: w.component, version: w.version, origin: origin, argv: watch.Run, input: input, state: state, stdout: events, acks: acks}
	if watch.Every > 0 {
		l.timeout = watch.timeout()
	} else if w.subscription.Trial {
		l.timeout = trialTime
	}
	err = w.run(ctx, l)
	timeout, timedOut := errors.AsType[*supervise.TimeoutError](err)
	if trialOver := timedOut && watch.Every == 0 && timeout.After == trialTime; err != nil && !trialOver {
		return err // a line that a failure cut short is no event
	}
	events.Flush()
	return nil
}

// mayRun reports whether the subscription, its version and its subscriber's rights all still hold.
func (w *watcher) mayRun(ctx context.Context) (store.Origin, bool) {
	c, err := w.load(ctx, w.component.Name)
	if err != nil || !c.runs(w.version) || !c.has(w.subscription.ID) {
		return store.Origin{}, false
	}
	origin, allowed, err := w.Allowed(ctx, w.subscription.Origin)
	return origin, allowed && err == nil
}

// trial tries the watcher for a chat command. The answer and the trial's end are one commit.
func (w *watcher) trial(ctx context.Context) {
	var effects store.Effects
	if origin, ok := w.mayRun(ctx); ok {
		text, err := w.try(ctx)
		if err != nil {
			text = origin.Lang.F("The watcher %s failed: %v", w.component.Name, err)
		}
		effects = tell(origin, text)
	}
	for ctx.Err() == nil {
		_, _, err := w.endSubscriptions(ctx, w.component.Name, func(s subscription) bool { return s.ID == w.subscription.ID }, effects)
		if err == nil {
			return
		}
		backoff.Sleep(ctx, w.delays.scan)
	}
}

// try runs a trial's program once with empty state, and says what it printed.
func (w *watcher) try(ctx context.Context) (string, error) {
	var printed string
	origin, state := w.subscription.Origin, w.home(w.component, "trials", newID())
	err := w.runProgram(ctx, origin, state, func(lines []string) bool {
		printed = charset.Head(printed+strings.Join(lines, "\n")+"\n", supervise.MaxLine)
		return true
	})
	if err := errors.Join(err, safefs.RemoveAll(state)); err != nil {
		return "", err
	}
	if printed == "" {
		return origin.Lang.F("The watcher %s ran and printed nothing.", w.component.Name), nil
	}
	return origin.Lang.F("The watcher %s printed:\n%s", w.component.Name, strings.TrimSpace(printed)), nil
}
