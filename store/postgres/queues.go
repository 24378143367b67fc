package postgres

import (
	"context"
	"math"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"magpie/store"
	"magpie/store/internal/rules"
)

const letterColumns = `seq, data, due, reached`

// isFirst picks the first letter of the address $1.
const isFirst = `address = $1 and seq = (select min(seq) from outbox where address = $1)`

func rowToLetter(row pgx.CollectableRow) (letter store.Letter, err error) {
	var due int64
	err = row.Scan(&letter.Seq, &decoded{&letter}, &due, &letter.Reached)
	if due == 0 {
		letter.NotBefore = time.Time{}
	}
	return letter, err
}

func rowToJobVersion(row pgx.CollectableRow) (job store.Job, err error) {
	err = row.Scan((*text)(&job.ID), &job.Version)
	return job, err
}

func (t *tx) readQueues() {
	for _, address := range t.names(firstLetter) {
		forEach(t.queue(`select `+letterColumns+` from outbox where `+isFirst, address), rowToLetter,
			func(letter store.Letter) { t.letters[address] = letter })
	}
	if ids := byteas(t.names(jobsTable)); len(ids) > 0 {
		forEach(t.queue(`select id, version from jobs where id = any($1)`, ids), rowToJobVersion,
			func(job store.Job) { t.jobs[job.ID] = job.Version })
	}
}

func (t *tx) FirstLetter(to store.Address) store.Letter {
	t.use(key{table: firstLetter, name: to.Key()})
	return t.letters[to.Key()]
}

// changeLetters queues a statement about the letters of the address $1.
func (t *tx) changeLetters(to store.Address, sql string, args ...any) {
	t.use(key{table: outboxTable, name: to.Key()})
	t.queue(sql, append([]any{to.Key()}, args...)...).Exec(func(tag pgconn.CommandTag) error {
		if tag.RowsAffected() > 0 {
			t.Signal(store.LetterDue)
		}
		return nil
	})
}

func (t *tx) PutLetter(letter store.Letter) {
	if letter.Seq == 0 {
		letter.Seq = t.number()
	}
	t.changeLetters(letter.To, `insert into outbox values ($1, $2, $3, not exists (select from outbox where address = $1 and seq < $2), $4, $5, $6, $7)
		on conflict (address, seq) do update set (held, due, reached, data) = ($4, $5, $6, $7)`,
		letter.Seq, letter.To.Channel, letter.Held, rules.Micros(letter.NotBefore), letter.Reached, t.encode(letter))
}

func (t *tx) DeleteLetters(to store.Address, seqs []uint64) {
	if len(seqs) > 0 {
		t.queue(`delete from outbox where address = $1 and seq = any($2)`, to.Key(), seqs)
		t.changeLetters(to, `update outbox set first = true where `+isFirst)
	}
}

func (t *tx) Reach(to store.Address) {
	t.changeLetters(to, `update outbox set reached = reached + 1, due = case when held or due > $2 then 0 else due end where `+isFirst,
		rules.Micros(time.Now().Add(store.FarOff)))
}

// Due implements store.Store. Under a role that is lost, it has no letters.
func (db *DB) Due(ctx context.Context, channel string, limit int, busy []string) (letters []store.Letter, next time.Time, err error) {
	var leader int64
	role := db.termOf(ctx)
	if role != nil {
		leader = role.node.id
	}
	letters, err = list(ctx, db, rowToLetter, `select `+letterColumns+` from outbox where first and channel = $1 and address <> all($2)
		and ($4::bigint = 0 or exists (select from nodes where id = $4 and expires > clock_timestamp()))
		order by due, seq limit $3`, channel, byteas(busy), oneMore(limit), leader)
	if role != nil && (role.over.Load() || !role.node.alive()) {
		return nil, time.Time{}, nil
	}
	letters, next = dueOf(letters, rules.Micros(time.Now()), limit, func(letter store.Letter) time.Time { return letter.NotBefore })
	return letters, next, err
}

// Settle implements store.Store.
func (db *DB) Settle(ctx context.Context, outcome store.Outcome) error {
	return db.write(ctx, &write{decide: func(t *tx) { rules.Settle(t, outcome) }})
}

// Outbox implements store.Store.
func (db *DB) Outbox(ctx context.Context, to store.Address) ([]store.Letter, error) {
	return list(ctx, db, rowToLetter, `select `+letterColumns+` from outbox where address = $1 order by seq`, to.Key())
}

func (t *tx) JobVersion(id string) int64 {
	t.use(key{table: jobsTable, name: id})
	return t.jobs[id]
}

func (t *tx) PutJob(job store.Job) {
	if job.Next.IsZero() {
		delete(t.jobs, job.ID)
		t.queue(`delete from jobs where id = $1`, job.ID)
		return
	}
	t.jobs[job.ID] = job.Version
	t.queue(`insert into jobs values ($1, $2, $3, $4, $5, $6, $7, $8)
		on conflict (id) do update set (version, channel, person, chat, due, paused, data) = ($2, $3, $4, $5, $6, $7, $8)`,
		job.ID, job.Version, job.Origin.Address.Channel, job.Origin.Person, job.Origin.Address.ID(), rules.Micros(job.Next), job.Paused, t.encode(job))
}

// DueJobs implements store.Store.
func (db *DB) DueJobs(ctx context.Context, channel string, limit int) (jobs []store.Job, next time.Time, err error) {
	now := rules.Micros(time.Now())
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

// dueOf splits items that are in the order of their times into up to limit that are due, and the time of the next.
func dueOf[T any](items []T, now int64, limit int, at func(T) time.Time) (due []T, next time.Time) {
	for _, item := range items {
		if at := rules.Micros(at(item)); at > now || len(due) >= limit {
			return due, time.UnixMicro(at)
		}
		due = append(due, item)
	}
	return due, time.Time{}
}

// oneMore is how many items dueOf needs to see.
func oneMore(limit int) int { return min(max(0, limit), math.MaxInt-1) + 1 }

// Backlog implements store.Store.
func (db *DB) Backlog(ctx context.Context) (count store.Backlog, err error) {
	err = db.run(ctx, func(b *batch) {
		scan(b.queue(`select (select count(*) from sessions where due <= $1), (select count(*) from sessions where node is not null),
			(select count(*) from outbox), (select count(*) from jobs)`, rules.Micros(time.Now())), &count.Waiting, &count.Running, &count.Letters, &count.Jobs)
	})
	return count, err
}
