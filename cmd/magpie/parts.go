package main

import (
	"context"
	"reflect"
	"sync"
)

// part is a piece of the daemon that runs. A reload leaves it running if its settings are as they were.
type part struct {
	settings any // compared with reflect.DeepEqual
	value    any
	run      func(context.Context)
	cancel   context.CancelFunc // nil until it starts
	running  sync.WaitGroup
}

// keep returns the last wiring's part of that name if its settings are the same, and otherwise builds one that will take
// its place. What build returns outlives the wiring, so it must reach the other stages only through the daemon.
func keep[T any](w *wiring, name string, settings any, build func() (T, func(context.Context))) T {
	p := w.earlier[name]
	if p == nil || !reflect.DeepEqual(p.settings, settings) {
		p = &part{settings: settings}
		p.value, p.run = build()
	}
	w.parts[name] = p
	return p.value.(T)
}

// serve is keep for a part that others do not use.
func (w *wiring) serve(name string, settings any, run func(context.Context)) {
	keep(w, name, settings, func() (struct{}, func(context.Context)) { return struct{}{}, run })
}

// start runs the parts that the last wiring has not left running.
func (w *wiring) start(ctx context.Context) {
	for _, p := range w.parts {
		if p.cancel != nil {
			continue
		}
		running, cancel := context.WithCancel(ctx)
		p.cancel = cancel
		p.running.Go(func() { p.run(running) })
	}
}

// stop ends the parts that the next wiring has not kept, and waits for them.
func (w *wiring) stop(kept map[string]*part) {
	for name, p := range w.parts {
		if kept[name] != p {
			p.cancel()
			defer p.running.Wait() // once all have been told
		}
	}
}
