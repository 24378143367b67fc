package bolt

import (
	"context"
	"math"
	"time"

	"magpie/store"
	"magpie/store/internal/rules"
)

func letterKey(to store.Address, seq uint64) key { return named(to.Key()).number(seq) }

func dueKey(letter store.Letter) key {
	return named(letter.To.Channel).time(letter.NotBefore).number(letter.Seq)
}

func (t *tx) FirstLetter(to store.Address) store.Letter { return t.firstLetter(to.Key()) }

func (t *tx) firstLetter(address string) (first store.Letter) {
	for k, data := range t.scan(outboxBucket, named(address), named(address)) {
		first.Seq = k.lastNumber()
		t.decode(outboxBucket, data, &first)
		break
	}
	return first
}

// changeLetters runs a change to an address's letters, and keeps its first one in dueIndex.
func (t *tx) changeLetters(to store.Address, change func()) {
	if first := t.FirstLetter(to); first.Seq != 0 {
		t.delete(dueIndex, dueKey(first))
	}
	change()
	if first := t.FirstLetter(to); first.Seq != 0 {
		t.set(dueIndex, dueKey(first), []byte(to.Key()))
		t.Signal(store.LetterDue)
	}
}

func (t *tx) PutLetter(letter store.Letter) {
	t.changeLetters(letter.To, func() {
		t.put(outboxBucket, letterKey(letter.To, t.sequence(outboxBucket, letter.Seq)), letter)
	})
}

func (t *tx) DeleteLetters(to store.Address, seqs []uint64) {
	t.changeLetters(to, func() {
		for _, seq := range seqs {
			t.delete(outboxBucket, letterKey(to, seq))
		}
	})
}

func (t *tx) Reach(to store.Address) {
	first := t.FirstLetter(to)
	if first.Seq == 0 {
		return
	}
	first.Reached++
	if first.Held || time.Until(first.NotBefore) > store.FarOff {
		first.NotBefore = time.Time{}
	}
	t.PutLetter(first)
}

// Due implements store.Store.
func (db *DB) Due(_ context.Context, channel string, limit int, busy []string) (letters []store.Letter, next time.Time, err error) {
	isBusy := make(map[string]bool, len(busy))
	for _, address := range busy {
		isBusy[address] = true
	}
	letters, err = read(db, func(t *tx) (letters []store.Letter) {
		var addresses []string
		addresses, next = t.due(dueIndex, named(channel), limit, func(address string) bool { return isBusy[address] })
		for _, address := range addresses {
			if first := t.firstLetter(address); first.Seq != 0 {
				letters = append(letters, first)
			}
		}
		return letters
	})
	return letters, next, err
}

// Settle implements store.Store.
func (db *DB) Settle(ctx context.Context, outcome store.Outcome) error {
	return db.update(ctx, func(t *tx) { rules.Settle(t, outcome) })
}

// Outbox implements store.Store.
func (db *DB) Outbox(_ context.Context, to store.Address) ([]store.Letter, error) {
	return read(db, func(t *tx) []store.Letter {
		return list(t, outboxBucket, named(to.Key()), named(to.Key()), func(letter *store.Letter, k key) { letter.Seq = k.lastNumber() })
	})
}

func (t *tx) job(id string) (job store.Job) {
	t.get(jobsBucket, key(id), &job)
	return job
}

func (t *tx) JobVersion(id string) int64 { return t.job(id).Version }

func (t *tx) PutJob(job store.Job) {
	if old := t.job(job.ID); old.Version != 0 {
		indexJob(old, func(index bucket, k key) { t.delete(index, k) })
	}
	if job.Next.IsZero() {
		t.delete(jobsBucket, key(job.ID))
		return
	}
	t.put(jobsBucket, key(job.ID), job)
	indexJob(job, func(index bucket, k key) { t.set(index, k, []byte(job.ID)) })
}

// indexJob calls do with each of a job's keys in the indexes.
func indexJob(job store.Job, do func(bucket, key)) {
	if !job.Paused {
		do(jobsDueIndex, key{}.time(job.Next).tail(job.ID))
	}
	do(jobsOfIndex, named(job.Origin.Person).time(job.Next).tail(job.ID))
	do(jobsOfIndex, named(job.Origin.Address.ID()).time(job.Next).tail(job.ID))
}

// DueJobs implements store.Store.
func (db *DB) DueJobs(_ context.Context, channel string, limit int) (jobs []store.Job, next time.Time, err error) {
	jobs, err = read(db, func(t *tx) (jobs []store.Job) {
		elsewhere := func(id string) bool { return channel != "" && t.job(id).Origin.Address.Channel != channel }
		var ids []string
		ids, next = t.due(jobsDueIndex, nil, limit, elsewhere)
		for _, id := range ids {
			jobs = append(jobs, t.job(id))
		}
		return jobs
	})
	return jobs, next, err
}

// Jobs implements store.Store.
func (db *DB) Jobs(_ context.Context, of store.ID) ([]store.Job, error) {
	return read(db, func(t *tx) []store.Job {
		jobs := []store.Job{}
		for _, id := range t.scan(jobsOfIndex, named(of), named(of)) {
			jobs = append(jobs, t.job(string(id)))
		}
		return jobs
	})
}

// Backlog implements store.Store.
func (db *DB) Backlog(context.Context) (store.Backlog, error) {
	return read(db, func(t *tx) store.Backlog {
		count := func(in bucket) int { return t.in(in).Stats().KeyN }
		waiting, _ := t.due(readyIndex, nil, math.MaxInt, nil)
		return store.Backlog{Waiting: len(waiting), Running: count(heldIndex), Letters: count(outboxBucket), Jobs: count(jobsBucket)}
	})
}
