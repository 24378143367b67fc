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
	maxJobs        = 4 // at once in one workspace, and of one member
	maxAllJobs     = 16
	defaultJobTime = time.Hour
	maxJobTime     = 24 * time.Hour
	// recheckEvery is how soon a job stops after its starter has lost their rights, or another daemon has stopped it.
	recheckEvery = time.Second
	// How much of a job's output its report shows.
	reportLines = 10
	reportBytes = 1000
	// probeTime is how long ReportLost tries to take another Runner's role. If it cannot, that Runner is alive.
	probeTime = 2 * time.Second
)

var (
	errStopped       = errors.New("stopped")
	errJobNotStarted = errors.New("the job was not started")
)

// jobRecords holds, by id, each job whose chat has yet to hear of its end.
const jobRecords store.Kind[jobRecord] = "background"

type jobRecord struct {
	ID      string       `json:"id"`
	Origin  store.Origin `json:"origin"`
	Title   string       `json:"title"` // the start of its command
	Started time.Time    `json:"started,omitzero"`
	// Runner is the role that its Runner has for as long as that lives.
	Runner string `json:"runner,omitempty"`
}

func describe(lang i18n.Lang, jobs []jobRecord) string {
	var lines []string
	for _, j := range jobs {
		starter := cmp.Or(j.Origin.Name, string(j.Origin.Person))
		age := supervise.FormatDuration(time.Since(j.Started).Round(time.Second))
		lines = append(lines, lang.F("%s, started by %s %s ago: %s", j.ID, starter, age, j.Title))
	}
	return strings.Join(lines, "\n")
}

func (j jobRecord) mayBeStoppedBy(call *feature.Call) bool {
	return call.Owner || j.Origin.Person == call.Origin.Person
}

// findJob is nil if no job has the id.
func findJob(jobs []jobRecord, id string) *jobRecord {
	if i := slices.IndexFunc(jobs, func(j jobRecord) bool { return j.ID == id }); i >= 0 {
		return &jobs[i]
	}
	return nil
}

// startJob stores a job's record and then starts it, so that none can die unreported.
func (r *Runner) startJob(ctx context.Context, call *feature.Call, command string, spec sandbox.Spec, timeout time.Duration) (string, error) {
	title := charset.Brief(r.config.Secrets.Hide(command), 120)
	j := jobRecord{ID: strings.ToLower(rand.Text()[:6]), Origin: call.Origin, Title: title, Started: time.Now(), Runner: r.role}
	release, err := r.admit(ctx, j)
	if errors.Is(err, errJobNotStarted) {
		r.deleteRecord(ctx, j) // the write may have been made all the same
	}
	if err != nil {
		return "", err
	}
	started := make(chan error, 1)
	run := func(ctx context.Context) {
		defer release()
		r.runJob(ctx, j, call.Workspace, spec, timeout, started)
	}
	if !r.programs.Go(share.For(r.life, share.Who{Person: string(call.Origin.Person)}), j.ID, run) {
		release()
		started <- errClosing
	}
	if err := <-started; err != nil {
		r.deleteRecord(ctx, j)
		return "", err
	}
	return fmt.Sprintf("Started job %s, for at most %s. Its output goes to %s. The chat is told when it ends, so do not wait for it; the tool jobs reads or stops it.",
		j.ID, supervise.FormatDuration(timeout), logPath(j.ID)), nil
}

// admit checks the limits on jobs, takes a slot and stores the job's record.
func (r *Runner) admit(ctx context.Context, j jobRecord) (release func(), err error) {
	r.admitting.Lock()
	defer r.admitting.Unlock()
	others, err := r.jobsOf(ctx, j.Origin.Scope())
	if err != nil {
		return nil, err
	}
	if len(others) >= maxJobs {
		return nil, fmt.Errorf("this workspace has %d jobs running, which is the limit; wait, or stop one with the tool jobs", maxJobs)
	}
	release, free := r.background.Try(ctx)
	if !free { // waiting could take a day
		return nil, fmt.Errorf("there is no room for another job: a person may have %d, and everyone together %d; wait, or stop one with the tool jobs", maxJobs, maxAllJobs)
	}
	if err := r.config.Store.Apply(ctx, store.Effects{Records: []store.Record{jobRecords.Put("", j.ID, j)}}); err != nil {
		release()
		return nil, fmt.Errorf("%w: %w", errJobNotStarted, err)
	}
	return release, nil
}

// runJob starts a job, sends the outcome of that to started, and reports the job's end to its chat.
func (r *Runner) runJob(ctx context.Context, j jobRecord, space *workspace.Workspace, spec sandbox.Spec, timeout time.Duration, started chan<- error) {
	log, err := createLog(space.Dir(), j.ID)
	if err != nil {
		started <- err
		return
	}
	defer log.Close()
	ctx, stop := r.whileAllowed(ctx, j)
	defer stop()
	output := r.config.Secrets.Writer(log)
	spec.Stdout, spec.Stderr = output, output
	wait, err := supervise.Start(ctx, spec, timeout)
	if err != nil {
		_ = space.Remove(logPath(j.ID)) // it is empty, and would be swept in time
		started <- fmt.Errorf("%w: %w", errJobNotStarted, err)
		return
	}
	started <- nil
	switch failed := wait(); {
	case errors.Is(failed, errStopped):
		r.deleteRecord(r.life, j)
	case errors.Is(failed, context.Canceled):
		// The daemon is stopping. The record stays, for ReportLost.
	default:
		r.reportEnd(j, failed, supervise.Tail(log, reportBytes, r.config.Secrets.Hide))
	}
}

// whileAllowed returns a context that ends once a job's record is gone, or its starter may no longer run commands.
func (r *Runner) whileAllowed(ctx context.Context, j jobRecord) (_ context.Context, stop func()) {
	return supervise.While(ctx, recheckEvery, func(ctx context.Context) error {
		if _, version, err := jobRecords.Get(ctx, r.config.Store, "", j.ID); err == nil && version == 0 {
			return errStopped
		}
		if _, allowed, err := r.config.Allowed(ctx, j.Origin); err == nil && !allowed {
			r.config.Log.Warn("a background job is stopped, as its starter is no longer allowed", "job", j.ID, "person", j.Origin.Person)
			return errStopped
		}
		return nil
	})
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
	done, local := r.programs.Stop(named.ID, errStopped)
	if !local {
		return r.config.Store.Apply(ctx, store.Effects{Records: []store.Record{jobRecords.Delete("", named.ID)}})
	}
	select {
	case <-done:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func logPath(id string) string { return workspace.JobLogs + "/" + id + ".log" }

// createLog makes the file for a job's output in a workspace.
// Commands can leave links and pipes there, hence the root and the flags.
func createLog(dir, id string) (*os.File, error) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, fmt.Errorf("opening the workspace: %w", err)
	}
	defer root.Close()
	var log *os.File
	if err = root.MkdirAll(workspace.JobLogs, 0o700); err == nil {
		log, err = root.OpenFile(logPath(id), os.O_RDWR|os.O_CREATE|os.O_EXCL|os.O_APPEND, 0o600)
	}
	if err != nil {
		return nil, fmt.Errorf("the job's output cannot be saved (%w); see that %s is a folder and that the disk has room", err, workspace.JobLogs)
	}
	return log, nil
}

// ReportLost tells the chats of one channel, or of all if that is empty, of the jobs that died with their daemon.
func (r *Runner) ReportLost(ctx context.Context, channel string) {
	records, _ := jobRecords.List(ctx, r.config.Store, "") // after an error, the next call reports them
	runners := map[string][]jobRecord{}
	for _, job := range records {
		if job.Runner != r.role && (channel == "" || job.Origin.Address.Channel == channel) {
			runners[job.Runner] = append(runners[job.Runner], job)
		}
	}
	for role, jobs := range runners {
		trying, cancel := context.WithTimeout(ctx, probeTime)
		r.config.Store.Lead(trying, role, func(ctx context.Context) {
			for _, lost := range jobs {
				r.report(ctx, lost, func(to store.Origin) store.Letter {
					return to.Say("Background job %s was cut short when I restarted, and has not been run again: %s\nIts output so far is in %s.",
						lost.ID, lost.Title, logPath(lost.ID))
				})
			}
		})
		cancel()
	}
}

// reportEnd tells a chat how its job ended.
func (r *Runner) reportEnd(ended jobRecord, failed error, output string) {
	lines := strings.Split(output, "\n")
	output = strings.Join(lines[max(0, len(lines)-reportLines):], "\n")
	r.report(r.life, ended, func(to store.Origin) store.Letter {
		letter := to.Say("Background job %s has finished: %s", ended.ID, ended.Title)
		if failed != nil {
			letter = to.Say("Background job %s failed (%v): %s", ended.ID, failed, ended.Title)
		}
		if output != "" {
			letter.Text += "\n\n" + to.Lang.F("The end of %s:", logPath(ended.ID)) + "\n" + output
		}
		return letter
	})
}

// report deletes a job's record and queues a letter and a note in one write, so the chat hears of it exactly once.
// The chat of a starter who is no longer allowed hears nothing.
func (r *Runner) report(ctx context.Context, ended jobRecord, write func(to store.Origin) store.Letter) {
	err := store.Insist(ctx, r.config.Log, func(ctx context.Context) error {
		_, version, err := jobRecords.Get(ctx, r.config.Store, "", ended.ID)
		if err != nil || version == 0 {
			return err
		}
		origin, allowed, err := r.config.Allowed(ctx, ended.Origin)
		if err != nil {
			return err
		}
		effects := store.Effects{Records: []store.Record{jobRecords.Delete("", ended.ID).If(version)}}
		if allowed {
			letter := write(origin)
			letter.Text = r.config.Secrets.Hide(letter.Text)
			letter.For = origin.Person
			effects.Outbox, effects.Inbox = []store.Letter{letter}, []store.Input{origin.Note(letter.Text)}
		}
		return r.config.Store.Apply(ctx, effects)
	})
	if err != nil && !errors.Is(err, store.ErrConflict) {
		r.config.Log.Warn("a background job's report is left for the next start", "job", ended.ID, "error", err)
	}
}

// deleteRecord removes the record of a job that needs no report.
func (r *Runner) deleteRecord(ctx context.Context, ended jobRecord) {
	err := store.Insist(ctx, r.config.Log, func(ctx context.Context) error {
		return r.config.Store.Apply(ctx, store.Effects{Records: []store.Record{jobRecords.Delete("", ended.ID)}})
	})
	if err != nil {
		r.config.Log.Warn("a stopped background job stays on record, and will be reported as lost", "job", ended.ID, "error", err)
	}
}

// latestBytes of a log go to the model when it asks.
const latestBytes = 4000

type jobsArgs struct {
	Action string `json:"action" enum:"list,output,stop"`
	ID     string `json:"id,omitempty" description:"For output and stop."`
}

func (r *Runner) jobsTool() feature.Tool {
	const doc = "This chat's background shell jobs: list the running ones, read one's latest output, or stop one."
	return feature.NewTool("jobs", doc, feature.Keyed, r.manageJobs).In(feature.Shell).OnDemand("list, read or stop background shell jobs")
}

func (r *Runner) manageJobs(ctx context.Context, call *feature.Call, args jobsArgs) (string, error) {
	jobs, err := r.jobsOf(ctx, call.Origin.Scope())
	named := findJob(jobs, args.ID)
	switch {
	case err != nil:
		return "", err
	case args.Action == "list":
		return cmp.Or(describe(i18n.English, jobs), "No jobs are running. The output of ended ones is in "+workspace.JobLogs+"/."), nil
	case args.Action != "output" && args.Action != "stop":
		return "", fmt.Errorf("the action %q is unknown; use list, output or stop", args.Action)
	case args.ID == "":
		return "", errors.New("give the job's id, which list shows")
	case args.Action == "output":
		return r.jobOutput(call, args.ID, named != nil)
	case named == nil:
		return "", fmt.Errorf("no job %q is running in this chat; list shows those that are", args.ID)
	case !named.mayBeStoppedBy(call):
		return "", errors.New("only the person who started a job, or an owner, can stop it")
	}
	return fmt.Sprintf("Stopped job %s. Its output is in %s.", named.ID, logPath(named.ID)), r.stop(ctx, *named)
}

// jobOutput reads through the caller's workspace, and so finds only that chat's jobs.
func (r *Runner) jobOutput(call *feature.Call, id string, running bool) (string, error) {
	log, _, err := call.Workspace.Open(logPath(id))
	if err != nil {
		return "", fmt.Errorf("this chat has no output of a job %q (%w); list shows the running jobs", id, err)
	}
	defer log.Close()
	state := "has ended"
	if running {
		state = "is running"
	}
	latest := supervise.Tail(log, min(latestBytes, call.MaxResult/2), r.config.Secrets.Hide)
	if latest == "" {
		return fmt.Sprintf("Job %s %s, with no output.", id, state), nil
	}
	return fmt.Sprintf("Job %s %s. The end of %s:\n%s", id, state, logPath(id), latest), nil
}

func (r *Runner) listCommand(ctx context.Context, call *feature.Call, args string) error {
	if args != "" {
		return i18n.Errorf("Use /jobs to list the background jobs, or /jobs stop ID to stop one.")
	}
	jobs, err := r.jobsOf(ctx, call.Origin.Scope())
	if len(jobs) == 0 {
		call.Say("No background jobs are running.")
	} else {
		call.Reply(call.Origin.Lang.F("Background jobs (stop one with /jobs stop ID):"), describe(call.Origin.Lang, jobs))
	}
	return err
}

// stopCommand does not wait for the job to be gone, since the chat's next command waits for it.
func (r *Runner) stopCommand(ctx context.Context, call *feature.Call, id string) error {
	id = strings.ToLower(id)
	jobs, err := r.jobsOf(ctx, call.Origin.Scope())
	switch named := findJob(jobs, id); {
	case err != nil:
		return err
	case named == nil:
		return i18n.Errorf("No such job is running in this chat; /jobs lists those that are.")
	case !named.mayBeStoppedBy(call):
		return i18n.Errorf("Only the person who started a job, or an owner, can stop it.")
	}
	r.programs.Stop(id, errStopped)
	call.Records = append(call.Records, jobRecords.Delete("", id))
	letter := call.Origin.Say("Stopped background job %s. Its output is in %s.", id, logPath(id))
	// Without the note, the model would go on believing that the job runs.
	call.Outbox, call.Inbox = append(call.Outbox, letter), append(call.Inbox, call.Origin.Note(letter.Text))
	return nil
}
