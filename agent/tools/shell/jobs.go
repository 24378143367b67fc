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

	"magpie/agent/tools"
	"magpie/internal/charset"
	"magpie/internal/i18n"
	"magpie/internal/sandbox"
	"magpie/internal/share"
	"magpie/internal/workspace"
	"magpie/store"
)

const (
	maxJobs        = 4 // at once in one workspace, and of one member
	maxAllJobs     = 16
	defaultJobTime = time.Hour
	maxJobTime     = 24 * time.Hour
	// recheckEvery is how long a job can outlast its starter's admission, or a stop on another daemon.
	recheckEvery = time.Second
)

var errStopped = errors.New("stopped")

// job is a command that runs in the background.
type job struct {
	jobRecord
	stop    context.CancelCauseFunc
	release func()        // gives its place back
	done    chan struct{} // closed once it is gone and its record is settled
}

func (j jobRecord) describe(lang i18n.Lang) string {
	starter := cmp.Or(j.Origin.Name, string(j.Origin.Person))
	age := span(time.Since(j.Started).Round(time.Second))
	return lang.F("%s, started by %s %s ago: %s", j.ID, starter, age, j.Title)
}

// yieldsTo reports whether the caller may stop the job.
func (j jobRecord) yieldsTo(call *tools.Call) bool {
	return call.Owner || j.Origin.Person == call.Origin.Person
}

// findJob is nil if no job has the id.
func findJob(jobs []jobRecord, id string) *jobRecord {
	if i := slices.IndexFunc(jobs, func(j jobRecord) bool { return j.ID == id }); i >= 0 {
		return &jobs[i]
	}
	return nil
}

// startJob puts a job on record and then starts it, so that none can die unreported.
func (r *Runner) startJob(ctx context.Context, call *tools.Call, command string, spec sandbox.Spec, timeout time.Duration) (string, error) {
	life, stop := context.WithCancelCause(share.For(r.life, share.Who{Person: string(call.Origin.Person)}))
	title := charset.Brief(r.config.Secrets.Hide(command), 120)
	record := jobRecord{ID: strings.ToLower(rand.Text()[:6]), Origin: call.Origin, Title: title, Started: time.Now(), Runner: r.role}
	j := &job{jobRecord: record, stop: stop, done: make(chan struct{})}
	if err := r.admit(ctx, j); err != nil {
		stop(nil)
		return "", err
	}
	log, err := createLog(call.Workspace.Dir(), j.ID)
	if err != nil {
		r.dismiss(j)
		return "", err
	}
	var wait func() error
	if err = r.config.Store.Apply(ctx, store.Effects{Records: []store.Record{jobRecords.Put("", j.ID, j.jobRecord)}}); err == nil {
		wait, err = start(life, spec, timeout, r.config.Secrets.Writer(log))
	}
	if err != nil {
		log.Close()
		_ = call.Workspace.Remove(logPath(j.ID)) // it is empty, and would be swept in time
		r.forget(ctx, j.jobRecord)
		r.dismiss(j)
		return "", fmt.Errorf("the job was not started: %w", err)
	}
	r.running.Go(func() { r.stopIfRevoked(life, j) })
	go r.follow(j, wait, log)
	return fmt.Sprintf("Started job %s, for at most %s. Its output goes to %s. The chat is told when it ends, so do not wait for it; the tool jobs reads or stops it.",
		j.ID, span(timeout), logPath(j.ID)), nil
}

// admit gives a job one of its workspace's places. dismiss must follow.
func (r *Runner) admit(ctx context.Context, j *job) error {
	others, err := r.jobsOf(ctx, j.Origin.Scope())
	if err != nil {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, local := range r.jobs { // one that is starting has no record yet
		if local.Origin.Scope() == j.Origin.Scope() && findJob(others, local.ID) == nil {
			others = append(others, local.jobRecord)
		}
	}
	if r.life.Err() != nil {
		return errClosing
	}
	if len(others) >= maxJobs {
		return fmt.Errorf("this workspace has %d jobs running, which is the limit; wait, or stop one with the tool jobs", maxJobs)
	}
	var free bool
	if j.release, free = r.background.Try(ctx); !free { // waiting could take a day
		return fmt.Errorf("there is no room for another job: a person may have %d, and everyone together %d; wait, or stop one with the tool jobs", maxJobs, maxAllJobs)
	}
	r.jobs[j.ID] = j
	r.running.Add(1)
	return nil
}

func (r *Runner) dismiss(j *job) {
	r.mu.Lock()
	delete(r.jobs, j.ID)
	r.mu.Unlock()
	j.stop(nil)
	j.release()
	close(j.done)
	r.running.Done()
}

// jobsOf lists a scope's jobs on all daemons, oldest first.
func (r *Runner) jobsOf(ctx context.Context, scope store.ID) ([]jobRecord, error) {
	jobs, err := jobRecords.List(ctx, r.config.Store, "")
	jobs = slices.DeleteFunc(jobs, func(j jobRecord) bool { return j.Origin.Scope() != scope })
	slices.SortFunc(jobs, func(a, b jobRecord) int { return a.Started.Compare(b.Started) })
	return jobs, err
}

// stop ends a job and waits for that. One on another daemon ends when it finds its record gone.
func (r *Runner) stop(ctx context.Context, named jobRecord) error {
	r.mu.Lock()
	j := r.jobs[named.ID]
	r.mu.Unlock()
	if j == nil {
		return r.config.Store.Apply(ctx, store.Effects{Records: []store.Record{jobRecords.Delete("", named.ID)}})
	}
	j.stop(errStopped)
	select {
	case <-j.done:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// follow sees a job to its end.
func (r *Runner) follow(j *job, wait func() error, log *os.File) {
	defer r.dismiss(j)
	defer log.Close()
	switch failed := wait(); {
	case errors.Is(failed, errStopped):
		r.forget(r.life, j.jobRecord)
	case errors.Is(failed, context.Canceled):
		// The daemon is stopping. The record stays, for ReportLost.
	default:
		r.reportEnd(j.jobRecord, failed, r.tail(log, reportBytes))
	}
}

// stopIfRevoked stops a job once its record is gone, or its starter may no longer run commands.
func (r *Runner) stopIfRevoked(ctx context.Context, j *job) {
	for store.Sleep(ctx, recheckEvery) {
		if _, version, err := jobRecords.Get(ctx, r.config.Store, "", j.ID); err == nil && version == 0 {
			j.stop(errStopped)
			return
		}
		if _, allowed, err := r.config.Allowed(ctx, j.Origin); err == nil && !allowed {
			r.config.Log.Warn("a background job is stopped, as its starter is no longer allowed", "job", j.ID, "person", j.Origin.Person)
			j.stop(errStopped)
			return
		}
	}
}

type jobsArgs struct {
	Action string `json:"action" enum:"list,output,stop"`
	ID     string `json:"id,omitempty" description:"For output and stop."`
}

func (r *Runner) jobsTool() tools.Tool {
	const doc = "This chat's background shell jobs: list the running ones, read one's latest output, or stop one."
	return tools.New("jobs", doc, tools.Keyed, r.manageJobs).In(tools.Shell).OnDemand("list, read or stop background shell jobs")
}

func (r *Runner) manageJobs(ctx context.Context, call *tools.Call, args jobsArgs) (string, error) {
	jobs, err := r.jobsOf(ctx, call.Origin.Scope())
	named := findJob(jobs, args.ID)
	switch {
	case err != nil:
		return "", err
	case args.Action == "list":
		return listJobs(jobs), nil
	case args.Action != "output" && args.Action != "stop":
		return "", fmt.Errorf("the action %q is unknown; use list, output or stop", args.Action)
	case args.ID == "":
		return "", errors.New("give the job's id, which list shows")
	case args.Action == "output":
		return r.jobOutput(call, args.ID, named != nil)
	case named == nil:
		return "", fmt.Errorf("no job %q is running in this chat; list shows those that are", args.ID)
	case !named.yieldsTo(call):
		return "", errors.New("only the person who started a job, or an owner, can stop it")
	}
	return fmt.Sprintf("Stopped job %s. Its output is in %s.", named.ID, logPath(named.ID)), r.stop(ctx, *named)
}

func listJobs(jobs []jobRecord) string {
	if len(jobs) == 0 {
		return "No jobs are running. The output of ended ones is in " + workspace.JobLogs + "/."
	}
	var list strings.Builder
	for _, j := range jobs {
		list.WriteString(j.describe(i18n.English) + "\n")
	}
	return list.String()
}

// jobOutput reads through the caller's workspace, and so finds only that chat's jobs.
func (r *Runner) jobOutput(call *tools.Call, id string, running bool) (string, error) {
	log, _, err := call.Workspace.Open(logPath(id))
	if err != nil {
		return "", fmt.Errorf("this chat has no output of a job %q (%w); list shows the running jobs", id, err)
	}
	defer log.Close()
	state := "has ended"
	if running {
		state = "is running"
	}
	latest := r.tail(log, min(latestBytes, call.MaxResult/2))
	if latest == "" {
		return fmt.Sprintf("Job %s %s, with no output.", id, state), nil
	}
	return fmt.Sprintf("Job %s %s. The end of %s:\n%s", id, state, logPath(id), latest), nil
}
