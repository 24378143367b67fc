package storetest

import (
	"time"

	"magpie/store"
)

func letterText(outgoing store.Outgoing) string { return outgoing.Text }

func (r *rig) outbox(busy ...string) []store.Outgoing {
	r.Helper()
	outbox, _, err := r.db.Due(r.Context(), "test", 9, busy)
	r.must(err)
	return outbox
}

func (r *rig) due(busy ...string) []string { return texts(r.outbox(busy...), letterText) }

func messagesGoInOrder(r *rig) {
	ann, ben := origin("ann"), origin("ben")
	elsewhere := store.Outgoing{To: store.PrivateChat("test2:ann"), Text: "another channel's"}
	r.apply(store.Effects{Outbox: []store.Outgoing{ann.Reply("a1"), ann.Reply("a2"), ben.Reply("b1"), elsewhere}})
	r.equal("due", r.due(), list("a1", "b1"))
	r.equal("due beside a busy address", r.due(ann.Address.Key()), list("b1"))

	first := r.outbox()[0]
	first.Parts, first.Done, first.NotBefore = []store.Part{{Markup: "rest"}}, 1, inAnHour()
	r.must(r.db.Settle(r.Context(), store.Outcome{Message: first}))
	r.crash()
	r.apply(store.Effects{Reachable: []store.Address{ann.Address}})
	outbox, next, err := r.db.Due(r.Context(), "test", 9, nil)
	r.must(err)
	r.equal("due while the first backs off", texts(outbox, letterText), list("b1"))
	r.equal("next is its time", next.Equal(first.NotBefore), true)
	waiting, err := r.db.Outbox(r.Context(), ann.Address)
	r.must(err)
	r.equal("waiting", texts(waiting, letterText), list("a1", "a2"))
	r.equal("progress", waiting[0].Parts, first.Parts)

	finished := store.Outcome{Message: first, Finished: true, Effects: records(setting.Put("", "sent", "a1"))}
	r.must(r.db.Settle(r.Context(), finished))
	r.fails(r.db.Settle(r.Context(), finished), store.ErrConflict)
	r.equal("due", r.due(), list("a2", "b1"))
	sent, _ := r.setting("", "sent")
	r.equal("the outcome's effect", sent, "a1")
}

func messagesAbsorbOthers(r *rig) {
	ann := origin("ann")
	r.apply(store.Effects{Outbox: []store.Outgoing{ann.Reply("1"), ann.Reply("2"), ann.Reply("3")}})
	waiting, err := r.db.Outbox(r.Context(), ann.Address)
	r.must(err)
	waiting[0].Text = "1+2"
	r.must(r.db.Settle(r.Context(), store.Outcome{Message: waiting[0], Absorbed: []uint64{waiting[1].Seq}, Requeue: true}))
	waiting, err = r.db.Outbox(r.Context(), ann.Address)
	r.must(err)
	r.equal("waiting", texts(waiting, letterText), list("3", "1+2"))
	r.equal("due", r.due(), list("3"))
}

func heldMessagesWaitForTheChat(r *rig) {
	ann := origin("ann")
	writes := store.Effects{Reachable: []store.Address{ann.Address}}
	hold := func(outgoing store.Outgoing) {
		outgoing.Held, outgoing.NotBefore = true, inAnHour()
		r.must(r.db.Settle(r.Context(), store.Outcome{Message: outgoing}))
	}
	r.apply(store.Effects{Outbox: []store.Outgoing{ann.Reply("reminder")}})
	hold(r.outbox()[0])
	r.equal("due while held", r.due(), list())
	r.apply(writes)
	r.equal("due once the chat has written", r.due(), list("reminder"))

	attempt := r.outbox()[0]
	r.apply(writes)
	hold(attempt)
	r.equal("due if the chat wrote during the attempt", r.due(), list("reminder"))
	hold(r.outbox()[0])
	r.equal("due while held again", r.due(), list())
	r.apply(store.Effects{Outbox: []store.Outgoing{ann.Reply("answer")}})
	r.equal("due once another letter has come", r.due(), list("reminder"))

	for wait, want := range map[time.Duration][]string{time.Hour: list(), 2 * store.FarOff: list("reminder")} {
		attempt.Held, attempt.NotBefore = false, time.Now().Add(wait)
		r.must(r.db.Settle(r.Context(), store.Outcome{Message: attempt}))
		r.apply(writes)
		r.equal("due after a failure, with a wait of "+wait.String(), r.due(), want)
	}
}

func task(id, person string, next time.Time) store.Task {
	return store.Task{ID: id, Origin: origin(person), Mode: store.Say, Next: next}
}

func jobID(task store.Task) string { return task.ID }

func (r *rig) tasks(of store.ID) []string {
	r.Helper()
	tasks, err := r.db.Tasks(r.Context(), of)
	r.must(err)
	return texts(tasks, jobID)
}

func tasksFireOnce(r *rig) {
	later := inAnHour()
	r.apply(store.Effects{Tasks: []store.Task{
		task("later", "ann", later), task("second", "ann", later.Add(-2*time.Hour)), task("first", "ann", later.Add(-3*time.Hour)),
	}})
	r.crash()
	due, next, err := r.db.DueTasks(r.Context(), "", 9)
	r.must(err)
	r.equal("due", texts(due, jobID), list("first", "second"))
	r.equal("next is the later job's time", next.Equal(later), true)

	due[0].Next, due[1].Next = later.AddDate(500, 0, 0), time.Time{}
	for _, task := range due {
		fire := store.Effects{Tasks: []store.Task{task}, Outbox: []store.Outgoing{task.Origin.Reply(task.ID)}}
		r.apply(fire)
		r.fails(r.db.Apply(r.Context(), fire), store.ErrConflict)
	}
	due, _, err = r.db.DueTasks(r.Context(), "", 9)
	r.must(err)
	r.equal("still due", len(due), 0)
	r.equal("left", r.tasks("test:ann"), list("later", "first"))
	sent, err := r.db.Outbox(r.Context(), origin("ann").Address)
	r.must(err)
	r.equal("sent", texts(sent, letterText), list("first", "second"))
}

func tasksAreListed(r *rig) {
	inGroup := task("group", "ann", inAnHour().Add(time.Hour))
	inGroup.Origin.Address = store.Address{Channel: "test", Chat: "7", Thread: "11", Group: true}
	r.apply(store.Effects{Tasks: []store.Task{inGroup, task("private", "ann", inAnHour()), task("other", "anne", inAnHour())}})
	r.fails(r.db.Apply(r.Context(), store.Effects{Tasks: []store.Task{inGroup}}), store.ErrConflict)
	r.equal("a person's", r.tasks("test:ann"), list("private", "group"))
	r.equal("a group's", r.tasks("test:7"), list("group"))

	r.apply(store.Effects{Tasks: []store.Task{{ID: "group", Version: store.AnyVersion}}})
	r.equal("a person's", r.tasks("test:ann"), list("private"))
	r.equal("a group's", r.tasks("test:7"), list())

	overdue := task("overdue", "ben", inAnHour().Add(-2*time.Hour))
	for _, paused := range []bool{true, false, true} {
		overdue.Paused = paused
		r.apply(store.Effects{Tasks: []store.Task{overdue}})
		overdue.Version++
		due, next, err := r.db.DueTasks(r.Context(), "", 9)
		r.must(err)
		r.equal("due unless paused", len(due) == 1, !paused)
		r.equal("next is still to come", next.After(time.Now()), true)
		r.equal("listed either way", r.tasks("test:ben"), list("overdue"))
	}
}
