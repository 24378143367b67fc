package shell

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"magpie/internal/backoff"
	"magpie/internal/feature"
	"magpie/internal/sandbox"
	"magpie/internal/share"
	"magpie/internal/supervise"
	"magpie/store"
)

const (
	maxInterpreters  = 4
	interpretersEach = 2
	interpreterIdle  = 15 * time.Minute
	venvPython       = ".venv/bin/python"
)

// lastUsed holds, by scope and key, the id of the interpreter that has the current variables.
// One with another id is stale: it has missed calls that ran on another daemon, or holds data that was erased.
const (
	lastUsed     store.Kind[string] = "interpreter"
	keepLastUsed                    = 30 * 24 * time.Hour
)

// interpreterKey says who shares variables.
type interpreterKey struct {
	scope        store.ID
	session      store.SessionID
	subagent     store.SessionID
	conversation int
	scheduled    bool // a task's runs stay out of the chat's interpreter
	owner        bool
}

func (k interpreterKey) name() string {
	return fmt.Sprintf("%q %q %d %t %t", k.session, k.subagent, k.conversation, k.scheduled, k.owner)
}

type pythonArgs struct {
	Code    string     `json:"code"`
	Timeout timeoutArg `json:"timeout,omitempty" description:"Like 90s. Default 2m."`
}

func (r *Runner) pythonTool() feature.Tool {
	const doc = "Run Python in the sandboxed workspace, with its .venv if it has one. Variables last between calls, and the last expression is printed. Save charts with savefig; fonts are set up."
	return feature.NewTool("python", doc, feature.Unsafe, r.python).In(feature.Shell).OnDemand("Python that keeps its variables, for data, charts and documents")
}

func (r *Runner) python(ctx context.Context, call *feature.Call, args pythonArgs) (string, error) {
	timeout, err := args.Timeout.parse(defaultTimeout, maxTimeout)
	if err != nil {
		return "", err
	}
	if strings.TrimSpace(args.Code) == "" {
		return "", errors.New("the code is empty")
	}
	if err := sandbox.Check(); err != nil {
		return "", err
	}
	key, err := r.interpreterKey(ctx, call)
	if err != nil {
		return "", err
	}
	spec, remark, err := r.pythonSpec(call)
	if err != nil {
		return "", err
	}
	ctx, release := withinTurn(ctx)
	defer release()
	leave, err := r.pythonCalls.Acquire(ctx)
	if err != nil {
		return "", notStarted(err)
	}
	defer leave()
	current, _, err := lastUsed.Get(ctx, r.config.Store, key.scope, key.name())
	if err != nil {
		return "", err
	}
	py, fresh, err := r.acquire(share.Of(ctx), key, fmt.Sprintf("%q %q %q", spec.Argv[0], spec.Writable, spec.ReadOnly), current)
	if err != nil {
		return "", err
	}
	defer r.release(py)
	if fresh {
		if call.Workspace.Full() { // the sandbox would keep it from writing even after it has made room
			remark += " The workspace is over its limit, so delete files first; this interpreter lasts for one call."
			defer py.kill(nil)
		}
		if err := py.start(spec); err != nil {
			return "", fmt.Errorf("starting Python: %w", err)
		}
		if err := r.config.Store.Apply(ctx, store.Effects{Records: []store.Record{lastUsed.Put(key.scope, key.name(), py.id).For(keepLastUsed)}}); err != nil {
			return "", err
		}
	}
	if !slices.Contains(py.users, call.Origin.Account) {
		py.users = append(py.users, call.Origin.Account)
		go r.endIfRevoked(py, call.Origin)
	}
	ctx, cancel := supervise.WithTimeout(ctx, timeout)
	defer cancel()
	output, err := py.run(ctx, args.Code)
	if fresh {
		// Every new interpreter says this, which covers idleness, eviction, a cancelled call and a restart of the daemon.
		output = "(New interpreter: any variables of earlier calls are gone." + remark + ")\n" + output
	}
	return result(output, err)
}

// endIfRevoked ends an interpreter once someone who used it may no longer run commands: its threads can work on between calls.
func (r *Runner) endIfRevoked(py *interpreter, user store.Origin) {
	for backoff.Sleep(py.life, recheckEvery) {
		if _, allowed, err := r.config.Allowed(py.life, user); err == nil && !allowed {
			py.kill(errors.New("someone who used the interpreter is no longer allowed"))
		}
	}
}

func (r *Runner) interpreterKey(ctx context.Context, call *feature.Call) (interpreterKey, error) {
	key := interpreterKey{scope: call.Origin.Scope(), session: call.Origin.Address.Session(), scheduled: call.Unattended, owner: call.Owner}
	if call.Subagent {
		key.subagent = call.Session
	}
	conversations, err := r.config.Store.Conversations(ctx, key.session)
	if err != nil {
		return key, fmt.Errorf("finding the conversation: %w", err)
	}
	for _, conversation := range conversations {
		if conversation.Current && !call.Unattended {
			key.conversation = conversation.Number
		}
	}
	return key, nil
}

// pythonSpec describes the caller's interpreter, and remarks on what the model would not expect of it.
func (r *Runner) pythonSpec(call *feature.Call) (spec sandbox.Spec, remark string, err error) {
	spec = r.spec(call)
	spec.Limits.Output = 0 // the transcript caps each call's
	program, imports := r.software().python, "workspace"
	venv := filepath.Join(spec.Dir, venvPython)
	if _, err := os.Lstat(venv); spec.Network && call.Origin.Address.Group {
		// Members write a group's workspace, so loading code from it would lend them the owner's network.
		imports = "system"
		remark = " It has network, so it loads neither .venv nor modules from this group's workspace; shell can."
	} else if err == nil {
		program = venv
	}
	if program == "" {
		return spec, "", errors.New("the sandbox has no Python; use shell, or ask an owner to install python3 on the host")
	}
	spec.Argv = []string{program, "-I", "-u", "-X", "utf8", "-c", driver, imports}
	return spec, remark, nil
}

// acquire gives the caller sole use of key's interpreter until release. If it is fresh, the caller must start it.
// The caller has a place in r.pythonCalls, so not all interpreters are busy.
func (r *Runner) acquire(who share.Who, key interpreterKey, setup, current string) (py *interpreter, fresh bool, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	py = r.interpreters[key]
	switch {
	case r.life.Err() != nil:
		return nil, false, errClosing
	case py != nil && py.busy:
		return nil, false, errors.New("this chat's interpreter is busy with another task; try again shortly, or use shell")
	case py != nil && py.life.Err() == nil && py.setup == setup && py.id == current:
		py.busy, py.person = true, who.Person
		py.idle.Stop()
		return py, false, nil
	case py != nil:
		r.retire(py) // it has died or is out of date, or a .venv or a granted folder has come or gone
	case len(r.interpreters) >= maxInterpreters:
		r.retire(r.longestIdle(who.Person))
	}
	py = &interpreter{id: rand.Text(), key: key, setup: setup, busy: true, person: who.Person, gone: make(chan struct{})}
	py.life, py.kill = context.WithCancelCause(share.For(r.life, who))
	py.output = transcript{limit: r.config.Limits.Output, kill: py.kill, answers: make(chan answer, 1)}
	r.interpreters[key] = py
	r.programs.Go(r.life, py.id, func(context.Context) {
		<-py.gone
		r.mu.Lock()
		defer r.mu.Unlock()
		r.retire(py)
	})
	return py, true, nil
}

func (r *Runner) release(py *interpreter) {
	r.mu.Lock()
	defer r.mu.Unlock()
	py.busy, py.used = false, time.Now()
	if py.life.Err() != nil {
		r.retire(py)
		return
	}
	py.idle = time.AfterFunc(interpreterIdle, func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		if !py.busy { // it may have been acquired as the timer fired
			r.retire(py)
		}
	})
}

// retire ends an interpreter and frees its place. The caller holds mu.
func (r *Runner) retire(py *interpreter) {
	py.kill(nil)
	if py.idle != nil {
		py.idle.Stop()
	}
	if r.interpreters[py.key] == py {
		delete(r.interpreters, py.key)
	}
}

// longestIdle picks the interpreter to evict. A person who has their full share loses
// one of their own, so that nobody can evict everyone else's. The caller holds mu.
func (r *Runner) longestIdle(person string) *interpreter {
	var oldest, own *interpreter
	var has int
	for _, py := range r.interpreters {
		if !py.busy && (oldest == nil || py.used.Before(oldest.used)) {
			oldest = py
		}
		if py.person == person {
			has++
			if !py.busy && (own == nil || py.used.Before(own.used)) {
				own = py
			}
		}
	}
	if has >= interpretersEach && own != nil {
		return own
	}
	return oldest
}

//go:embed driver.py
var driver string

var errRaised = errors.New("the code raised an exception")

// interpreter is a Python process that runs driver.py.
type interpreter struct {
	life     context.Context
	kill     context.CancelCauseFunc
	requests *os.File
	gone     chan struct{} // closed once it and all its children have exited
	ending   error         // why it exited; set before gone is closed
	output   transcript
	users    []store.ID // belongs to whoever has acquired it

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

// start starts the process. gone is closed in the end even if it fails.
func (py *interpreter) start(spec sandbox.Spec) error {
	input, requests, err := os.Pipe()
	var wait func() error
	if err == nil {
		py.requests = requests
		spec.Stdin, spec.Stdout, spec.Stderr = input, &py.output, &py.output
		wait, err = supervise.Start(py.life, spec, 0)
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
		end(cmp.Or(wait(), errors.New("the interpreter exited")))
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
			return supervise.Decode(answer.output), errRaised
		}
		return supervise.Decode(answer.output), nil
	case <-py.gone:
		return supervise.Decode(py.output.rest()), fmt.Errorf("%w; the interpreter's variables are gone", py.ending)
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
