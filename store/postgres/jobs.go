package postgres

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"magpie/store"
)

func (t *tx) readJobs(ids []string) {
	if len(ids) > 0 {
		forEach(t.queue(`select id, version from jobs where id = any($1)`, byteas(ids)), func(row pgx.CollectableRow) (job store.Job, err error) {
			err = row.Scan((*text)(&job.ID), &job.Version)
			return job, err
		}, func(job store.Job) { t.jobs[job.ID] = job.Version })
	}
}

func (t *tx) putJob(job store.Job) error {
	if job.Version != store.AnyVersion && job.Version != t.jobs[job.ID] {
		return store.ErrConflict
	}
	t.touch(store.JobChanged)
	if job.Next.IsZero() {
		delete(t.jobs, job.ID)
		t.queue(`delete from jobs where id = $1`, job.ID)
		return nil
	}
	t.jobs[job.ID]++
	job.Version = t.jobs[job.ID]
	t.saveJob(job)
	return nil
}

func (b *batch) saveJob(job store.Job) {
	b.queue(`insert into jobs values ($1, $2, $3, $4, $5, $6, $7, $8)
		on conflict (id) do update set (version, channel, person, chat, due, paused, data) = ($2, $3, $4, $5, $6, $7, $8)`,
		job.ID, job.Version, job.Origin.Address.Channel, job.Origin.Person, job.Origin.Address.ID(), micros(job.Next), job.Paused, b.encode(job))
}

// DueJobs implements store.Store.
func (db *DB) DueJobs(ctx context.Context, channel string, limit int) (jobs []store.Job, next time.Time, err error) {
	now := micros(time.Now())
	const active = `select due, id, data from jobs where not paused and ($1::bytea = '' or channel = $1)`
	jobs, err = list(ctx, db, rowToJSON[store.Job], `select data from ((`+active+` and due <= $2 order by due, id limit $3)
		union all (`+active+` and due > $2 order by due, id limit 1)) soonest order by due, id`, channel, now, oneMore(limit))
	jobs, next = dueOf(jobs, now, limit, func(job store.Job) time.Time { return job.Next })
	return jobs, next, err
}

// Jobs implements store.Store.
func (db *DB) Jobs(ctx context.Context, of store.ID) ([]store.Job, error) {
	jobs, err := list(ctx, db, rowToJSON[store.Job], `select data from jobs where person = $1 or chat = $1 order by due, id`, of)
	return append([]store.Job{}, jobs...), err
}
