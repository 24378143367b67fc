package shell

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"magpie/internal/feature"
	"magpie/internal/i18n"
	"magpie/internal/supervise"
	"magpie/internal/workspace"
)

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
		return listJobs(jobs), nil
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

// jobsCommand is /jobs, with which people see and stop a chat's background jobs without the model.
func (r *Runner) jobsCommand(ctx context.Context, call *feature.Call, args string) error {
	jobs, err := r.jobsOf(ctx, call.Origin.Scope())
	switch words := strings.Fields(strings.ToLower(args)); {
	case len(words) == 0, len(words) == 1 && words[0] == "list":
		sayJobs(call, jobs)
	case len(words) == 2 && words[0] == "stop":
		if call.Routing {
			return feature.ErrQueue
		}
		r.stopJob(call, jobs, words[1])
	default:
		call.Say("Use /jobs to list the background jobs, or /jobs stop ID to stop one.")
	}
	return err
}

func sayJobs(call *feature.Call, jobs []jobRecord) {
	if len(jobs) == 0 {
		call.Say("No background jobs are running.")
		return
	}
	letter := call.Origin.Say("Background jobs (stop one with /jobs stop ID):")
	for _, j := range jobs {
		letter.Text += "\n" + j.describe(call.Origin.Lang)
	}
	call.Outbox = append(call.Outbox, letter)
}

// stopJob does not wait for the job to be gone, since the chat's next command waits for it.
func (r *Runner) stopJob(call *feature.Call, jobs []jobRecord, id string) {
	switch named := findJob(jobs, id); {
	case named == nil:
		call.Say("No such job is running in this chat; /jobs lists those that are.")
	case !named.mayBeStoppedBy(call):
		call.Say("Only the person who started a job, or an owner, can stop it.")
	default:
		r.programs.Stop(id, errStopped)
		call.Records = append(call.Records, jobRecords.Delete("", id))
		letter := call.Origin.Say("Stopped background job %s. Its output is in %s.", id, logPath(id))
		// Without the note, the model would go on believing that the job runs.
		call.Outbox, call.Inbox = append(call.Outbox, letter), append(call.Inbox, call.Origin.Note(letter.Text))
	}
}
