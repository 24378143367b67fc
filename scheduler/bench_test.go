//go:build unix

package scheduler

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"syscall"
	"testing"
	"time"

	"magpie/store"
	"magpie/store/bolt/bolttest"
)

func check(b *testing.B, err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}

func cpuTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	check(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// BenchmarkManyJobs stores 100,000 tasks, idles for a minute, and then times
// reminders from the moment that they are due until their message is committed.
func BenchmarkManyTasks(b *testing.B) {
	const people, idle = 1000, time.Minute
	db := bolttest.Open(b)
	for person := range people {
		id := store.NewID("test", fmt.Sprint(person))
		tasks := make([]store.Task, maxTasks)
		for i := range tasks {
			tasks[i] = store.Task{ID: fmt.Sprint(person, "-", i), Origin: store.Origin{Person: id, Address: store.PrivateChat(id)},
				Mode: store.Say, Text: "tea", Zone: "UTC", Every: day, Next: time.Now().Add(time.Hour + time.Duration(person*maxTasks+i)*time.Second)}
		}
		check(b, db.Apply(b.Context(), store.Effects{Tasks: tasks}))
	}
	s := &Scheduler{Store: db, Zone: time.UTC, Log: slog.New(slog.DiscardHandler),
		Allowed: func(_ context.Context, origin store.Origin) (store.Origin, bool, error) { return origin, true, nil }}
	ctx, cancel := context.WithCancel(b.Context())
	var wg sync.WaitGroup
	defer wg.Wait()
	defer cancel()
	wg.Go(func() { s.Run(ctx, "") })

	time.Sleep(5 * time.Second) // for the garbage of filling the store to be collected
	before := cpuTime(b)
	time.Sleep(idle)
	used := cpuTime(b) - before

	messages := db.Watch(ctx, store.OutgoingDue)
	var total, worst time.Duration
	for i := 0; b.Loop(); i++ {
		id := store.NewID("test", fmt.Sprint("due", i))
		task := store.Task{ID: string(id), Origin: store.Origin{Person: id, Address: store.PrivateChat(id)}, Mode: store.Say, Next: time.Now().Add(50 * time.Millisecond)}
		check(b, db.Apply(ctx, store.Effects{Tasks: []store.Task{task}}))
		<-messages
		delay := time.Since(task.Next)
		total, worst = total+delay, max(worst, delay)
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(used.Seconds()*1000, "idle-cpu-ms/min")
	b.ReportMetric(total.Seconds()*1000/float64(b.N), "mean-delay-ms")
	b.ReportMetric(worst.Seconds()*1000, "worst-delay-ms")
}
