package shell

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	_ "embed" // for the driver
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"magpie/internal/sandbox"
	"magpie/store"
)

//go:embed driver.py
var driver string

var errRaised = errors.New("the code raised an exception")

// interpreter is a Python process that runs driver.py.
type interpreter struct {
	life     context.Context
	kill     context.CancelCauseFunc
	requests *os.File
	gone     chan struct{} // closed once its whole tree is
	ending   error         // why; set before gone is closed
	output   transcript
	users    []store.ID // belongs to whoever has borrowed it

	// The rest is guarded by Runner.mu.
	id     string
	key    interpreterKey
	setup  string // its program and granted folders
	person string // who used it last
	busy   bool
	used   time.Time
	idle   *time.Timer
}

// request is a line of the driver's input. It answers with the code's output, Mark, and '+' or '-' for success or failure.
type request struct {
	Code string `json:"code"`
	Mark string `json:"mark"`
}

func newInterpreter(ctx context.Context, maxOutput int64) *interpreter {
	life, kill := context.WithCancelCause(ctx)
	return &interpreter{life: life, kill: kill, gone: make(chan struct{}),
		output: transcript{limit: maxOutput, kill: kill, answers: make(chan answer, 1)}}
}

// start starts the process. gone is closed in the end even if it fails.
func (py *interpreter) start(spec sandbox.Spec) error {
	input, requests, err := os.Pipe()
	var process *sandbox.Process
	if err == nil {
		py.requests = requests
		spec.Stdin, spec.Stdout, spec.Stderr = input, &py.output, &py.output
		process, err = sandbox.Start(py.life, spec)
	}
	end := func(why error) {
		py.ending = why
		py.kill(why)
		input.Close()
		requests.Close()
		close(py.gone)
	}
	if err != nil {
		end(err)
		return err
	}
	go func() {
		end(cmp.Or(failure(process.Wait()), errors.New("the interpreter exited")))
	}()
	return nil
}

// run runs code and returns what it printed. If ctx ends first, so does the interpreter.
func (py *interpreter) run(ctx context.Context, code string) (string, error) {
	spare := context.AfterFunc(ctx, func() { py.kill(context.Cause(ctx)) })
	defer spare()
	mark := rand.Text()
	py.output.expect(mark)
	if err := json.NewEncoder(py.requests).Encode(request{code, mark}); err != nil {
		py.kill(err)
	}
	select {
	case answer := <-py.output.answers:
		if answer.raised {
			return decode(answer.output), errRaised
		}
		return decode(answer.output), nil
	case <-py.gone:
		return decode(py.output.rest()), fmt.Errorf("%w; the interpreter's variables are gone", py.ending)
	}
}

type answer struct {
	output []byte
	raised bool
}

// transcript cuts an interpreter's output into answers. What is printed between two calls goes with the second.
type transcript struct {
	limit   int64 // of one answer
	kill    context.CancelCauseFunc
	answers chan answer

	mu   sync.Mutex
	mark []byte // ends the awaited answer; nil if none is
	data []byte
	full bool
}

func (t *transcript) expect(mark string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.mark = []byte(mark)
}

func (t *transcript) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.full {
		return len(p), nil
	}
	from := max(0, len(t.data)-len(t.mark)) // a mark may lie across writes
	t.data = append(t.data, p...)
	before, after, found := bytes.Cut(t.data[from:], t.mark)
	if t.mark == nil || !found {
		before, after = t.data[from:], nil
	}
	switch size := from + len(before); {
	case len(after) > 0 && int64(size) <= t.limit:
		t.answers <- answer{t.data[:size], after[0] != '+'}
		t.mark, t.data = nil, bytes.Clone(after[1:])
	case len(after) > 0 || int64(size-len(t.mark)) > t.limit:
		t.data, t.full = t.data[:t.limit], true
		t.kill(tooMuchOutput(t.limit))
	}
	return len(p), nil
}

// rest is the output that belongs to no answer.
func (t *transcript) rest() []byte {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.data
}
