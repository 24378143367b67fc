package scheduler

import (
	"strings"

	"magpie/internal/i18n"
	"magpie/internal/zones"
	"magpie/store"
)

// runsShown is how many of a repeat's runs a receipt shows.
const runsShown = 3

// Describe lists jobs.
func Describe(lang i18n.Lang, jobs ...store.Job) string {
	if len(jobs) == 0 {
		return lang.F("Nothing is scheduled.")
	}
	entries := make([]string, len(jobs))
	for i, job := range jobs {
		entries[i] = lang.F("%s %s: %s\nNext: %s", kindOf(job.Mode), job.ID, job.Text, when(job))
		if job.Model != "" {
			entries[i] += "\n" + lang.F("Model: %s", job.Model)
		}
		if len(job.HostCommands) > 0 {
			entries[i] += "\n" + lang.F("May run on the host:") + commandLines(job)
		}
	}
	return strings.Join(entries, "\n\n")
}

// Receipt describes a job with its next few runs, which show whether its schedule was understood.
func Receipt(lang i18n.Lang, job store.Job) string {
	text := Describe(lang, job)
	if job.Paused || job.CheckIn.Idle > 0 {
		return text
	}
	for _, run := range Runs(job, runsShown)[1:] {
		text += "\n" + lang.F("Then: %s", zones.Local(run, zoneOf(job)))
	}
	return text
}

// Consent is what an owner is shown to approve a job's host commands. The text is quoted, so it cannot pass for one.
func Consent(lang i18n.Lang, job store.Job) string {
	return lang.F("Let a task run these commands on the host, outside the sandbox, without asking again:%s\n\nTask: %q\nNext: %s", commandLines(job), job.Text, when(job))
}

func commandLines(job store.Job) string { return "\n$ " + strings.Join(job.HostCommands, "\n$ ") }

func kindOf(mode store.Mode) i18n.Text {
	switch mode {
	case store.Say:
		return i18n.Text("Reminder")
	case store.Check:
		return i18n.Text("Silent check")
	case store.Replay:
		return i18n.Text("Routine")
	}
	return i18n.Text("Task")
}

func when(job store.Job) i18n.Phrase {
	zone := zoneOf(job)
	text := zones.Local(job.Next, zone)
	if idle := job.CheckIn; idle.Idle > 0 {
		text = i18n.Words("after %s of silence, at most %d a day", formatDuration(idle.Idle), idle.PerDay)
		if idle.Quiet != "" {
			text = i18n.Words("%s, not during %s (%s)", text, idle.Quiet, zones.Name(job.Next, zone))
		}
	}
	if job.Paused && (job.Every > 0 || job.Cron != "") {
		text = i18n.Words("paused")
	} else if job.Paused {
		text = i18n.Words("paused, then %s", text)
	}
	if job.Every > 0 {
		text = i18n.Words("%s, then every %s", text, formatDuration(job.Every))
	} else if job.Cron != "" {
		text = i18n.Words("%s, then by the cron line %s", text, job.Cron)
	}
	if job.Times > 1 {
		text = i18n.Words("%s, %d runs left", text, job.Times)
	} else if job.Times == 1 && repeats(job) {
		text = i18n.Words("%s, one run left", text)
	}
	if !job.Until.IsZero() {
		text = i18n.Words("%s, until %s", text, zones.Local(job.Until, zone))
	}
	return text
}
