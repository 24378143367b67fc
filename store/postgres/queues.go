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

const outboxColumns = `seq, data, due, reached`

// isFirst picks the first message of the address $1.
const isFirst = `address = $1 and seq = (select min(seq) from outbox where address = $1)`

func rowToOutgoing(row pgx.CollectableRow) (message store.Outgoing, err error) {
	var due int64
	err = row.Scan(&message.Seq, &decoded{&message}, &due, &message.Reached)
	if due == 0 {
		message.NotBefore = time.Time{}
	}
	return message, err
}

func rowToTaskVersion(row pgx.CollectableRow) (task store.Task, err error) {
	err = row.Scan((*text)(&task.ID), &task.Version)
	return task, err
}

func (t *tx) readQueues() {
	for _, address := range t.names(firstOutgoing) {
		forEach(t.queue(`select `+outboxColumns+` from outbox where `+isFirst, address), rowToOutgoing,
			func(message store.Outgoing) { t.messages[address] = message })
	}
	if ids := byteas(t.names(tasksTable)); len(ids) > 0 {
		forEach(t.queue(`select id, version from jobs where id = any($1)`, ids), rowToTaskVersion,
			func(task store.Task) { t.tasks[task.ID] = task.Version })
	}
}

func (t *tx) FirstOutgoing(to store.Address) store.Outgoing {
	t.use(key{table: firstOutgoing, name: to.Key()})
	return t.messages[to.Key()]
}

// changeOutbox queues a statement about the messages of the address $1.
func (t *tx) changeOutbox(to store.Address, sql string, args ...any) {
	t.use(key{table: outboxTable, name: to.Key()})
	t.queue(sql, append([]any{to.Key()}, args...)...).Exec(func(tag pgconn.CommandTag) error {
		if tag.RowsAffected() > 0 {
			t.Signal(store.OutgoingDue)
		}
		return nil
	})
}

func (t *tx) PutOutgoing(message store.Outgoing) {
	if message.Seq == 0 {
		message.Seq = t.number()
	}
	t.changeOutbox(message.To, `insert into outbox values ($1, $2, $3, not exists (select from outbox where address = $1 and seq < $2), $4, $5, $6, $7)
		on conflict (address, seq) do update set (held, due, reached, data) = ($4, $5, $6, $7)`,
		message.Seq, message.To.Channel, message.Held, rules.Micros(message.NotBefore), message.Reached, t.encode(message))
}

func (t *tx) DeleteOutgoing(to store.Address, seqs []uint64) {
	if len(seqs) > 0 {
		t.queue(`delete from outbox where address = $1 and seq = any($2)`, to.Key(), seqs)
		t.changeOutbox(to, `update outbox set first = true where `+isFirst)
	}
}

func (t *tx) Reach(to store.Address) {
	t.changeOutbox(to, `update outbox set reached = reached + 1, due = case when held or due > $2 then 0 else due end where `+isFirst,
		rules.Micros(time.Now().Add(store.FarOff)))
}

// Due implements store.Store. Under a role that is lost, it has no messages.
func (db *DB) Due(ctx context.Context, channel string, limit int, busy []string) (messages []store.Outgoing, next time.Time, err error) {
	var leader int64
	role := db.termOf(ctx)
	if role != nil {
		leader = role.node.id
	}
	messages, err = list(ctx, db, rowToOutgoing, `select `+outboxColumns+` from outbox where first and channel = $1 and address <> all($2)
		and ($4::bigint = 0 or exists (select from nodes where id = $4 and expires > clock_timestamp()))
		order by due, seq limit $3`, channel, byteas(busy), oneMore(limit), leader)
	if role != nil && (role.over.Load() || !role.node.alive()) {
		return nil, time.Time{}, nil
	}
	messages, next = dueOf(messages, rules.Micros(time.Now()), limit, func(message store.Outgoing) time.Time { return message.NotBefore })
	return messages, next, err
}

// Settle implements store.Store.
func (db *DB) Settle(ctx context.Context, outcome store.Outcome) error {
	return db.write(ctx, &write{decide: func(t *tx) { rules.Settle(t, outcome) }})
}

// Outbox implements store.Store.
func (db *DB) Outbox(ctx context.Context, to store.Address) ([]store.Outgoing, error) {
	return list(ctx, db, rowToOutgoing, `select `+outboxColumns+` from outbox where address = $1 order by seq`, to.Key())
}

func (t *tx) TaskVersion(id string) int64 {
	t.use(key{table: tasksTable, name: id})
	return t.tasks[id]
}

func (t *tx) PutTask(task store.Task) {
	if task.Next.IsZero() {
		delete(t.tasks, task.ID)
		t.queue(`delete from jobs where id = $1`, task.ID)
		return
	}
	t.tasks[task.ID] = task.Version
	t.queue(`insert into jobs values ($1, $2, $3, $4, $5, $6, $7, $8)
		on conflict (id) do update set (version, channel, person, chat, due, paused, data) = ($2, $3, $4, $5, $6, $7, $8)`,
		task.ID, task.Version, task.Origin.Address.Channel, task.Origin.Person, task.Origin.Address.ID(), rules.Micros(task.Next), task.Paused, t.encode(task))
}

// DueTasks implements store.Store.
func (db *DB) DueTasks(ctx context.Context, channel string, limit int) (tasks []store.Task, next time.Time, err error) {
	now := rules.Micros(time.Now())
	const active = `select due, id, data from jobs where not paused and ($1::bytea = '' or channel = $1)`
	tasks, err = list(ctx, db, rowToJSON[store.Task], `select data from ((`+active+` and due <= $2 order by due, id limit $3)
		union all (`+active+` and due > $2 order by due, id limit 1)) soonest order by due, id`, channel, now, oneMore(limit))
	tasks, next = dueOf(tasks, now, limit, func(task store.Task) time.Time { return task.Next })
	return tasks, next, err
}

// Tasks implements store.Store.
func (db *DB) Tasks(ctx context.Context, of store.ID) ([]store.Task, error) {
	tasks, err := list(ctx, db, rowToJSON[store.Task], `select data from jobs where person = $1 or chat = $1 order by due, id`, of)
	return append([]store.Task{}, tasks...), err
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
			(select count(*) from outbox), (select count(*) from jobs)`, rules.Micros(time.Now())), &count.Waiting, &count.Running, &count.Outgoing, &count.Tasks)
	})
	return count, err
}
