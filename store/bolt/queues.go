package bolt

import (
	"context"
	"math"
	"time"

	"magpie/store"
	"magpie/store/internal/rules"
)

func outboxKey(to store.Address, seq uint64) key { return named(to.Key()).number(seq) }

func dueKey(message store.Outgoing) key {
	return named(message.To.Channel).time(message.NotBefore).number(message.Seq)
}

func (t *tx) FirstOutgoing(to store.Address) store.Outgoing { return t.firstOutgoing(to.Key()) }

func (t *tx) firstOutgoing(address string) (first store.Outgoing) {
	for k, data := range t.scan(outboxBucket, named(address), named(address)) {
		first.Seq = k.lastNumber()
		t.decode(outboxBucket, data, &first)
		break
	}
	return first
}

// changeOutbox runs a change to an address's messages, and keeps its first one in dueIndex.
func (t *tx) changeOutbox(to store.Address, change func()) {
	if first := t.FirstOutgoing(to); first.Seq != 0 {
		t.delete(dueIndex, dueKey(first))
	}
	change()
	if first := t.FirstOutgoing(to); first.Seq != 0 {
		t.set(dueIndex, dueKey(first), []byte(to.Key()))
		t.Signal(store.OutgoingDue)
	}
}

func (t *tx) PutOutgoing(message store.Outgoing) {
	t.changeOutbox(message.To, func() {
		t.put(outboxBucket, outboxKey(message.To, t.sequence(outboxBucket, message.Seq)), message)
	})
}

func (t *tx) DeleteOutgoing(to store.Address, seqs []uint64) {
	t.changeOutbox(to, func() {
		for _, seq := range seqs {
			t.delete(outboxBucket, outboxKey(to, seq))
		}
	})
}

func (t *tx) Reach(to store.Address) {
	first := t.FirstOutgoing(to)
	if first.Seq == 0 {
		return
	}
	first.Reached++
	if first.Held || time.Until(first.NotBefore) > store.FarOff {
		first.NotBefore = time.Time{}
	}
	t.PutOutgoing(first)
}

// Due implements store.Store.
func (db *DB) Due(_ context.Context, channel string, limit int, busy []string) (messages []store.Outgoing, next time.Time, err error) {
	isBusy := make(map[string]bool, len(busy))
	for _, address := range busy {
		isBusy[address] = true
	}
	messages, err = read(db, func(t *tx) (messages []store.Outgoing) {
		var addresses []string
		addresses, next = t.due(dueIndex, named(channel), limit, func(address string) bool { return isBusy[address] })
		for _, address := range addresses {
			if first := t.firstOutgoing(address); first.Seq != 0 {
				messages = append(messages, first)
			}
		}
		return messages
	})
	return messages, next, err
}

// Settle implements store.Store.
func (db *DB) Settle(ctx context.Context, outcome store.Outcome) error {
	return db.update(ctx, func(t *tx) { rules.Settle(t, outcome) })
}

// Outbox implements store.Store.
func (db *DB) Outbox(_ context.Context, to store.Address) ([]store.Outgoing, error) {
	return read(db, func(t *tx) []store.Outgoing {
		return list(t, outboxBucket, named(to.Key()), named(to.Key()), func(message *store.Outgoing, k key) { message.Seq = k.lastNumber() })
	})
}

func (t *tx) task(id string) (task store.Task) {
	t.get(tasksBucket, key(id), &task)
	return task
}

func (t *tx) TaskVersion(id string) int64 { return t.task(id).Version }

func (t *tx) PutTask(task store.Task) {
	if old := t.task(task.ID); old.Version != 0 {
		indexTask(old, func(index bucket, k key) { t.delete(index, k) })
	}
	if task.Next.IsZero() {
		t.delete(tasksBucket, key(task.ID))
		return
	}
	t.put(tasksBucket, key(task.ID), task)
	indexTask(task, func(index bucket, k key) { t.set(index, k, []byte(task.ID)) })
}

// indexTask calls do with each of a task's keys in the indexes.
func indexTask(task store.Task, do func(bucket, key)) {
	if !task.Paused {
		do(tasksDueIndex, key{}.time(task.Next).tail(task.ID))
	}
	do(tasksOfIndex, named(task.Origin.Person).time(task.Next).tail(task.ID))
	do(tasksOfIndex, named(task.Origin.Address.ID()).time(task.Next).tail(task.ID))
}

// DueTasks implements store.Store.
func (db *DB) DueTasks(_ context.Context, channel string, limit int) (tasks []store.Task, next time.Time, err error) {
	tasks, err = read(db, func(t *tx) (tasks []store.Task) {
		elsewhere := func(id string) bool { return channel != "" && t.task(id).Origin.Address.Channel != channel }
		var ids []string
		ids, next = t.due(tasksDueIndex, nil, limit, elsewhere)
		for _, id := range ids {
			tasks = append(tasks, t.task(id))
		}
		return tasks
	})
	return tasks, next, err
}

// Tasks implements store.Store.
func (db *DB) Tasks(_ context.Context, of store.ID) ([]store.Task, error) {
	return read(db, func(t *tx) []store.Task {
		tasks := []store.Task{}
		for _, id := range t.scan(tasksOfIndex, named(of), named(of)) {
			tasks = append(tasks, t.task(string(id)))
		}
		return tasks
	})
}

// Backlog implements store.Store.
func (db *DB) Backlog(context.Context) (store.Backlog, error) {
	return read(db, func(t *tx) store.Backlog {
		count := func(in bucket) int { return t.in(in).Stats().KeyN }
		waiting, _ := t.due(readyIndex, nil, math.MaxInt, nil)
		return store.Backlog{Waiting: len(waiting), Running: count(heldIndex), Outgoing: count(outboxBucket), Tasks: count(tasksBucket)}
	})
}
