package shell

import (
	"context"
	"errors"
	"strings"
	"time"

	"magpie/store"
)

// How much of a job's output its report shows.
const (
	reportLines = 10
	reportBytes = 1000
)

// probeTime is how long a runner's role is tried for. If it cannot be had, that runner lives.
const probeTime = 2 * time.Second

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

// report trades a job's record for a letter and a note in one write, so the chat hears of it exactly once.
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

// forget removes the record of a job that needs no report.
func (r *Runner) forget(ctx context.Context, ended jobRecord) {
	err := store.Insist(ctx, r.config.Log, func(ctx context.Context) error {
		return r.config.Store.Apply(ctx, store.Effects{Records: []store.Record{jobRecords.Delete("", ended.ID)}})
	})
	if err != nil {
		r.config.Log.Warn("a stopped background job stays on record, and will be reported as lost", "job", ended.ID, "error", err)
	}
}
