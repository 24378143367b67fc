package shell

import (
	"context"
	"strings"

	"magpie/agent/tools"
	"magpie/internal/i18n"
)

// Commands lists /jobs, with which people see and stop a chat's background jobs without the model.
func (r *Runner) Commands() []tools.Command {
	return []tools.Command{{Name: "jobs", Help: i18n.Text("List the background jobs, or stop one"), Run: r.jobsCommand}}
}

func (r *Runner) jobsCommand(ctx context.Context, call *tools.Call, args string) error {
	jobs, err := r.jobsOf(ctx, call.Origin.Scope())
	switch words := strings.Fields(strings.ToLower(args)); {
	case len(words) == 0, len(words) == 1 && words[0] == "list":
		sayJobs(call, jobs)
	case len(words) == 2 && words[0] == "stop":
		if call.Routing {
			return tools.ErrQueue
		}
		r.stopJob(call, jobs, words[1])
	default:
		call.Say("Use /jobs to list the background jobs, or /jobs stop ID to stop one.")
	}
	return err
}

func sayJobs(call *tools.Call, jobs []jobRecord) {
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
func (r *Runner) stopJob(call *tools.Call, jobs []jobRecord, id string) {
	switch named := findJob(jobs, id); {
	case named == nil:
		call.Say("No such job is running in this chat; /jobs lists those that are.")
	case !named.yieldsTo(call):
		call.Say("Only the person who started a job, or an owner, can stop it.")
	default:
		r.mu.Lock()
		if j := r.jobs[id]; j != nil {
			j.stop(errStopped)
		}
		r.mu.Unlock()
		call.Records = append(call.Records, jobRecords.Delete("", id))
		letter := call.Origin.Say("Stopped background job %s. Its output is in %s.", id, logPath(id))
		// Without the note, the model would go on believing that the job runs.
		call.Outbox, call.Inbox = append(call.Outbox, letter), append(call.Inbox, call.Origin.Note(letter.Text))
	}
}
