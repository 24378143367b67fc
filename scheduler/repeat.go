package scheduler

import (
	"time"

	"magpie/store"
)

// move puts a job in another zone. A time that was named stays the same on the clock.
func move(job *store.Job, zone *time.Location) {
	sameClock := func(t time.Time) time.Time { return instant(wallClock(t, zoneOf(*job)), zone) }
	if line, err := parseCron(job.Cron); err == nil {
		job.Next = line.next(time.Now(), zone)
	} else if job.ByClock {
		job.Next = sameClock(job.Next)
	}
	if !job.Until.IsZero() {
		job.Until = sameClock(job.Until)
	}
	job.Zone, job.Assumed = zone.String(), false
}

func repeats(job store.Job) bool { return job.Every > 0 || job.Cron != "" || job.CheckIn.Idle > 0 }

// lastRun reports whether the run that is due is a one-off, or the last of a counted repeat.
func lastRun(job store.Job) bool { return !repeats(job) || job.Times == 1 }

func pastEnd(job store.Job, t time.Time) bool { return !job.Until.IsZero() && t.After(job.Until) }

// following is a repeat's first time after another, which is not before its Next. It is zero if there is none.
func following(job store.Job, after time.Time) (next time.Time) {
	if job.Every > 0 {
		next = after.Add(job.Every - after.Sub(job.Next)%job.Every)
	} else if job.CheckIn.Idle > 0 {
		next = after.Add(job.CheckIn.Idle)
	} else if line, err := parseCron(job.Cron); err == nil {
		next = line.next(after, zoneOf(job))
	}
	if pastEnd(job, next) {
		return time.Time{}
	}
	return next
}

// advance returns a job as it is once the run that is due has been made.
func advance(job store.Job, now time.Time) store.Job {
	if lastRun(job) {
		job.Next = time.Time{}
	} else {
		job.Next = following(job, now)
		job.Times = max(0, job.Times-1)
	}
	return job
}

// Runs lists a job's next run and those that follow, up to a limit.
func Runs(job store.Job, limit int) []time.Time {
	runs := []time.Time{job.Next}
	for job = advance(job, job.Next); len(runs) < limit && !job.Next.IsZero(); job = advance(job, job.Next) {
		runs = append(runs, job.Next)
	}
	return runs
}

func zoneOf(job store.Job) *time.Location {
	if zone, err := time.LoadLocation(job.Zone); err == nil {
		return zone
	}
	return time.UTC
}
