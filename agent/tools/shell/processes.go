package shell

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"magpie/internal/charset"
	"magpie/internal/feature"
	"magpie/internal/i18n"
	"magpie/internal/sandbox"
	"magpie/internal/share"
	"magpie/internal/supervise"
	"magpie/internal/workspace"
	"magpie/store"
)

const (
	maxProcesses             = 4 // at once in one workspace, and of one member
	maxAllProcesses          = 16
	defaultBackgroundTimeout = time.Hour
	maxBackgroundTimeout     = 24 * time.Hour
	// recheckEvery is how soon a process stops after its starter has lost their rights, or another daemon has stopped it.
	recheckEvery = time.Second
	// How much of a process's output its report shows.
	reportLines = 10
	reportBytes = 1000
	// probeTime is how long reportLost tries to take another Runner's role. If it cannot, that Runner is alive.
	probeTime = 2 * time.Second
)

var (
	errStopped    = errors.New("stopped")
	errNotStarted = errors.New("the process was not started")
)

// processes holds, by id, each background process whose end has yet to be reported to its chat.
const processes store.Kind[process] = "background"

type process struct {
	ID      string       `json:"id"`
	Origin  store.Origin `json:"origin"`
	Title   string       `json:"title"` // the start of its command
	Started time.Time    `json:"started,omitzero"`
	// Runner is the role in the store that the process's Runner holds while it is alive.
	Runner string `json:"runner,omitempty"`
}

func describeProcesses(lang i18n.Lang, list []process) string {
	var lines []string
	for _, p := range list {
		starter := cmp.Or(p.Origin.Name, string(p.Origin.Person))
		age := supervise.FormatDuration(time.Since(p.Started).Round(time.Second))
		lines = append(lines, lang.F("%s, started by %s %s ago: %s", p.ID, starter, age, p.Title))
	}
	return strings.Join(lines, "\n")
}

func (p process) mayBeStoppedBy(call *feature.Call) bool {
	return call.Owner || p.Origin.Person == call.Origin.Person
}

// findProcess is nil if no process has the id.
func findProcess(list []process, id string) *process {
	if i := slices.IndexFunc(list, func(p process) bool { return p.ID == id }); i >= 0 {
		return &list[i]
	}
	return nil
}

// startProcess stores a process's record and then starts it, so that none can die unreported.
func (r *Runner) startProcess(ctx context.Context, call *feature.Call, command string, spec sandbox.Spec, timeout time.Duration) (string, error) {
	title := charset.Brief(r.config.Secrets.Hide(command), 120)
	p := process{ID: strings.ToLower(rand.Text()[:6]), Origin: call.Origin, Title: title, Started: time.Now(), Runner: r.role}
	release, err := r.admit(ctx, p)
	if errors.Is(err, errNotStarted) {
		r.deleteRecord(ctx, p) // the write may have been made all the same
	}
	if err != nil {
		return "", err
	}
	started := make(chan error, 1)
	run := func(ctx context.Context) {
		defer release()
		r.runProcess(ctx, p, call.Workspace, spec, timeout, started)
	}
	if !r.programs.Go(share.For(r.life, share.Who{Person: string(call.Origin.Person)}), p.ID, run) {
		release()
		started <- errClosing
	}
	if err := <-started; err != nil {
		r.deleteRecord(ctx, p)
		return "", err
	}
	return fmt.Sprintf("Started background process %s, for at most %s. Its output goes to %s. The chat is told when it ends, so do not wait for it; the tool jobs reads or stops it.",
		p.ID, supervise.FormatDuration(timeout), logPath(p.ID)), nil
}

// admit checks the limits on processes, takes a slot and stores the process's record.
func (r *Runner) admit(ctx context.Context, p process) (release func(), err error) {
	r.admitting.Lock()
	defer r.admitting.Unlock()
	others, err := r.processesOf(ctx, p.Origin.Scope())
	if err != nil {
		return nil, err
	}
	if len(others) >= maxProcesses {
		return nil, fmt.Errorf("this workspace has %d processes running, which is the limit; wait, or stop one with the tool jobs", maxProcesses)
	}
	release, free := r.background.TryAcquire(ctx)
	if !free { // waiting could take a day
		return nil, fmt.Errorf("there is no room for another process: a person may have %d, and everyone together %d; wait, or stop one with the tool jobs", maxProcesses, maxAllProcesses)
	}
	if err := r.config.Store.Apply(ctx, store.Effects{Records: []store.Record{processes.Put("", p.ID, p)}}); err != nil {
		release()
		return nil, fmt.Errorf("%w: %w", errNotStarted, err)
	}
	return release, nil
}

// runProcess starts a process, sends the outcome of that to started, and reports the process's end to its chat.
func (r *Runner) runProcess(ctx context.Context, p process, space *workspace.Workspace, spec sandbox.Spec, timeout time.Duration, started chan<- error) {
	log, err := createLog(space.Dir(), p.ID)
	if err != nil {
		started <- err
		return
	}
	defer log.Close()
	ctx, stop := r.whileAllowed(ctx, p)
	defer stop()
	output := r.config.Secrets.Writer(log)
	spec.Stdout, spec.Stderr = output, output
	wait, err := supervise.Start(ctx, spec, timeout)
	if err != nil {
		_ = space.Remove(logPath(p.ID)) // it is empty, and would be swept in time
		started <- fmt.Errorf("%w: %w", errNotStarted, err)
		return
	}
	started <- nil
	switch failed := wait(); {
	case errors.Is(failed, errStopped):
		r.deleteRecord(r.life, p)
	case errors.Is(failed, context.Canceled):
		// The daemon is stopping. The record stays, for reportLost.
	default:
		r.reportEnd(p, failed, supervise.Tail(log, reportBytes, r.config.Secrets.Hide))
	}
}

// whileAllowed returns a context that ends once a process's record is gone, or its starter may no longer run commands.
func (r *Runner) whileAllowed(ctx context.Context, p process) (_ context.Context, stop func()) {
	return supervise.While(ctx, recheckEvery, func(ctx context.Context) error {
		if _, version, err := processes.Get(ctx, r.config.Store, "", p.ID); err == nil && version == 0 {
			return errStopped
		}
		if _, allowed, err := r.config.Allowed(ctx, p.Origin); err == nil && !allowed {
			r.config.Log.Warn("a background process is stopped, as its starter is no longer allowed", "process", p.ID, "person", p.Origin.Person)
			return errStopped
		}
		return nil
	})
}

// processesOf lists a scope's processes on all daemons, oldest first.
func (r *Runner) processesOf(ctx context.Context, scope store.ID) ([]process, error) {
	list, err := processes.List(ctx, r.config.Store, "")
	list = slices.DeleteFunc(list, func(p process) bool { return p.Origin.Scope() != scope })
	slices.SortFunc(list, func(a, b process) int { return a.Started.Compare(b.Started) })
	return list, err
}

// stop ends a process and waits for that. One on another daemon ends when it finds its record gone.
func (r *Runner) stop(ctx context.Context, named process) error {
	done, local := r.programs.Stop(named.ID, errStopped)
	if !local {
		return r.config.Store.Apply(ctx, store.Effects{Records: []store.Record{processes.Delete("", named.ID)}})
	}
	select {
	case <-done:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func logPath(id string) string { return workspace.ProcessLogs + "/" + id + ".log" }

// createLog makes the file for a process's output in a workspace.
// Commands can leave links and pipes there, hence the root and the flags.
func createLog(dir, id string) (*os.File, error) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, fmt.Errorf("opening the workspace: %w", err)
	}
	defer root.Close()
	var log *os.File
	if err = root.MkdirAll(workspace.ProcessLogs, 0o700); err == nil {
		log, err = root.OpenFile(logPath(id), os.O_RDWR|os.O_CREATE|os.O_EXCL|os.O_APPEND, 0o600)
	}
	if err != nil {
		return nil, fmt.Errorf("the process's output cannot be saved (%w); see that %s is a folder and that the disk has room", err, workspace.ProcessLogs)
	}
	return log, nil
}

// reportLost tells the chats of one channel, or of all if that is empty, of the processes that died with their daemon.
func (r *Runner) reportLost(ctx context.Context, channel string) {
	records, _ := processes.List(ctx, r.config.Store, "") // after an error, the next call reports them
	runners := map[string][]process{}
	for _, p := range records {
		if p.Runner != r.role && (channel == "" || p.Origin.Address.Channel == channel) {
			runners[p.Runner] = append(runners[p.Runner], p)
		}
	}
	for role, list := range runners {
		trying, cancel := context.WithTimeout(ctx, probeTime)
		r.config.Store.Lead(trying, role, func(ctx context.Context) {
			for _, lost := range list {
				r.report(ctx, lost, func(to store.Origin) store.Outgoing {
					return to.Say("Background process %s was cut short when I restarted, and has not been run again: %s\nIts output so far is in %s.",
						lost.ID, lost.Title, logPath(lost.ID))
				})
			}
		})
		cancel()
	}
}

// reportEnd tells a chat how its process ended.
func (r *Runner) reportEnd(ended process, failed error, output string) {
	lines := strings.Split(output, "\n")
	output = strings.Join(lines[max(0, len(lines)-reportLines):], "\n")
	r.report(r.life, ended, func(to store.Origin) store.Outgoing {
		message := to.Say("Background process %s has finished: %s", ended.ID, ended.Title)
		if failed != nil {
			message = to.Say("Background process %s failed (%v): %s", ended.ID, failed, ended.Title)
		}
		if output != "" {
			message.Text += "\n\n" + to.Lang.F("The end of %s:", logPath(ended.ID)) + "\n" + output
		}
		return message
	})
}

// report deletes a process's record and queues a message and a note in one write, so the chat hears of it exactly once.
// The chat of a starter who is no longer allowed hears nothing.
func (r *Runner) report(ctx context.Context, ended process, write func(to store.Origin) store.Outgoing) {
	err := store.RetryWrite(ctx, r.config.Log, func(ctx context.Context) error {
		_, version, err := processes.Get(ctx, r.config.Store, "", ended.ID)
		if err != nil || version == 0 {
			return err
		}
		origin, allowed, err := r.config.Allowed(ctx, ended.Origin)
		if err != nil {
			return err
		}
		effects := store.Effects{Records: []store.Record{processes.Delete("", ended.ID).If(version)}}
		if allowed {
			message := write(origin)
			message.Text = r.config.Secrets.Hide(message.Text)
			message.For = origin.Person
			effects.Outbox, effects.Inbox = []store.Outgoing{message}, []store.Input{origin.Note(message.Text)}
		}
		return r.config.Store.Apply(ctx, effects)
	})
	if err != nil && !errors.Is(err, store.ErrConflict) {
		r.config.Log.Warn("a background process's report is left for the next start", "process", ended.ID, "error", err)
	}
}

// deleteRecord removes the record of a process that needs no report.
func (r *Runner) deleteRecord(ctx context.Context, ended process) {
	err := store.RetryWrite(ctx, r.config.Log, func(ctx context.Context) error {
		return r.config.Store.Apply(ctx, store.Effects{Records: []store.Record{processes.Delete("", ended.ID)}})
	})
	if err != nil {
		r.config.Log.Warn("a stopped background process stays on record, and will be reported as lost", "process", ended.ID, "error", err)
	}
}

// latestBytes of a log go to the model when it asks.
const latestBytes = 4000

type jobsArgs struct {
	Action string `json:"action" enum:"list,output,stop"`
	ID     string `json:"id,omitempty" description:"For output and stop."`
}

func (r *Runner) jobsTool() feature.Tool {
	const doc = "This chat's background processes: list the running ones, read one's latest output, or stop one."
	return feature.NewTool("jobs", doc, feature.Keyed, r.manageProcesses).In(feature.Shell).OnDemand("list, read or stop background processes")
}

func (r *Runner) manageProcesses(ctx context.Context, call *feature.Call, args jobsArgs) (string, error) {
	list, err := r.processesOf(ctx, call.Origin.Scope())
	named := findProcess(list, args.ID)
	switch {
	case err != nil:
		return "", err
	case args.Action == "list":
		return cmp.Or(describeProcesses(i18n.English, list), "No processes are running. The output of ended ones is in "+workspace.ProcessLogs+"/."), nil
	case args.Action != "output" && args.Action != "stop":
		return "", fmt.Errorf("the action %q is unknown; use list, output or stop", args.Action)
	case args.ID == "":
		return "", errors.New("give the process's id, which list shows")
	case args.Action == "output":
		return r.processOutput(call, args.ID, named != nil)
	case named == nil:
		return "", fmt.Errorf("no process %q is running in this chat; list shows those that are", args.ID)
	case !named.mayBeStoppedBy(call):
		return "", errors.New("only the person who started a process, or an owner, can stop it")
	}
	return fmt.Sprintf("Stopped process %s. Its output is in %s.", named.ID, logPath(named.ID)), r.stop(ctx, *named)
}

// processOutput reads through the caller's workspace, and so finds only that chat's processes.
func (r *Runner) processOutput(call *feature.Call, id string, running bool) (string, error) {
	log, _, err := call.Workspace.Open(logPath(id))
	if err != nil {
		return "", fmt.Errorf("this chat has no output of a process %q (%w); list shows the running processes", id, err)
	}
	defer log.Close()
	state := "has ended"
	if running {
		state = "is running"
	}
	latest := supervise.Tail(log, min(latestBytes, call.MaxResult/2), r.config.Secrets.Hide)
	if latest == "" {
		return fmt.Sprintf("Process %s %s, with no output.", id, state), nil
	}
	return fmt.Sprintf("Process %s %s. The end of %s:\n%s", id, state, logPath(id), latest), nil
}

func (r *Runner) listCommand(ctx context.Context, call *feature.Call, args string) error {
	if args != "" {
		return i18n.Errorf("Use /jobs to list the background processes, or /jobs stop ID to stop one.")
	}
	list, err := r.processesOf(ctx, call.Origin.Scope())
	if len(list) == 0 {
		call.Say("No background processes are running.")
	} else {
		call.Reply(call.Origin.Lang.F("Background processes (stop one with /jobs stop ID):"), describeProcesses(call.Origin.Lang, list))
	}
	return err
}

// stopCommand does not wait for the process to be gone, since the chat's next command waits for it.
func (r *Runner) stopCommand(ctx context.Context, call *feature.Call, id string) error {
	id = strings.ToLower(id)
	list, err := r.processesOf(ctx, call.Origin.Scope())
	switch named := findProcess(list, id); {
	case err != nil:
		return err
	case named == nil:
		return i18n.Errorf("No such process is running in this chat; /jobs lists those that are.")
	case !named.mayBeStoppedBy(call):
		return i18n.Errorf("Only the person who started a process, or an owner, can stop it.")
	}
	r.programs.Stop(id, errStopped)
	call.Records = append(call.Records, processes.Delete("", id))
	message := call.Origin.Say("Stopped background process %s. Its output is in %s.", id, logPath(id))
	// Without the note, the model would go on believing that the process runs.
	call.Outbox, call.Inbox = append(call.Outbox, message), append(call.Inbox, call.Origin.Note(message.Text))
	return nil
}
