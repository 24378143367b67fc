package bolt

import (
	"context"
	"errors"
	"time"

	"magpie/store"
)

// indexJob calls do with each of a job's places in the indexes.
func (t *tx) indexJob(job store.Job, do func(bucket, key) error) (err error) {
	if !job.Paused {
		err = do(jobsDueIndex, key{}.time(job.Next).tail(job.ID))
	}
	return errors.Join(
		err,
		do(jobsOfIndex, named(job.Origin.Person).time(job.Next).tail(job.ID)),
		do(jobsOfIndex, named(job.Origin.Address.ID()).time(job.Next).tail(job.ID)),
	)
}

func (t *tx) putJob(job store.Job) error {
	var old store.Job
	if err := t.get(jobsBucket, key(job.ID), &old); err != nil {
		return err
	}
	if job.Version != store.AnyVersion && job.Version != old.Version {
		return store.ErrConflict
	}
	t.touch(store.JobChanged)
	if old.Version != 0 {
		if err := t.indexJob(old, func(index bucket, k key) error { return t.in(index).Delete(k) }); err != nil {
			return err
		}
	}
	if job.Next.IsZero() {
		return t.in(jobsBucket).Delete(key(job.ID))
	}
	job.Version = old.Version + 1
	return t.saveJob(job)
}

func (t *tx) saveJob(job store.Job) error {
	return errors.Join(
		t.put(jobsBucket, key(job.ID), job),
		t.indexJob(job, func(index bucket, k key) error { return t.in(index).Put(k, []byte(job.ID)) }),
	)
}

func (t *tx) jobs(ids []string) ([]store.Job, error) {
	jobs := make([]store.Job, len(ids))
	for i, id := range ids {
		if err := t.get(jobsBucket, key(id), &jobs[i]); err != nil {
			return nil, err
		}
	}
	return jobs, nil
}

// DueJobs implements store.Store.
func (db *DB) DueJobs(_ context.Context, channel string, limit int) (jobs []store.Job, next time.Time, err error) {
	err = db.view(func(t *tx) error {
		elsewhere := func(id string) bool {
			var job store.Job
			return channel != "" && t.get(jobsBucket, key(id), &job) == nil && job.Origin.Address.Channel != channel
		}
		var ids []string
		ids, next = t.due(jobsDueIndex, nil, limit, elsewhere)
		jobs, err = t.jobs(ids)
		return err
	})
	return jobs, next, err
}

// Jobs implements store.Store.
func (db *DB) Jobs(_ context.Context, of store.ID) (jobs []store.Job, err error) {
	err = db.view(func(t *tx) error {
		var ids []string
		for _, id := range t.scan(jobsOfIndex, named(of), named(of)) {
			ids = append(ids, string(id))
		}
		jobs, err = t.jobs(ids)
		return err
	})
	return jobs, err
}
