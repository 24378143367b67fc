package storetest

import (
	"encoding/json"
	"fmt"
	"time"

	"magpie/store"
)

func message(session store.SessionID, text string) store.Input {
	return store.Input{Session: session, Kind: store.Message, Origin: origin("ann"), Text: text}
}

func inputs(all ...store.Input) store.Effects { return store.Effects{Inbox: all} }

func entries(texts ...string) (all []store.Entry) {
	for _, text := range texts {
		all = append(all, store.Entry{Role: store.User, Text: text})
	}
	return all
}

func (r *rig) inputs(id store.SessionID) []store.Input {
	r.Helper()
	inbox, err := r.db.Inbox(r.Context(), id)
	r.must(err)
	return inbox
}

func (r *rig) inbox(id store.SessionID) []string {
	return texts(r.inputs(id), func(input store.Input) string { return input.Text })
}

func (r *rig) journal(id store.SessionID) []string {
	r.Helper()
	journal, err := r.db.Journal(r.Context(), id)
	r.must(err)
	return texts(journal, func(entry store.Entry) string { return entry.Text })
}

// claim takes up to limit sessions, which must be exactly those wanted.
func (r *rig) claim(limit int, want ...string) []store.Session {
	r.Helper()
	claimed, _, err := r.db.Claim(r.Context(), "", limit)
	r.must(err)
	r.equal("claimed", texts(claimed, func(s store.Session) string { return string(s.Session) }), want)
	return claimed
}

// commit makes a step that consumes the whole inbox.
func (r *rig) commit(s store.Session, step store.Step) {
	r.Helper()
	for _, input := range r.inputs(s.Session) {
		step.Consume = append(step.Consume, input.Seq)
	}
	r.must(r.db.Commit(r.Context(), s.Lease, step))
}

func claimIsFairAndExclusive(r *rig) {
	r.apply(inputs(message("c", "1"), message("a", "1"), message("b", "1"), message("c", "2")))
	held := r.claim(2, "c", "a")
	r.apply(inputs(message("c", "3")))
	r.must(r.db.Commit(r.Context(), held[0].Lease, store.Step{Consume: []uint64{r.inputs("c")[0].Seq}}))
	r.fails(r.db.Commit(r.Context(), held[0].Lease, store.Step{}), store.ErrLeaseLost)
	r.commit(held[1], store.Step{})
	r.claim(9, "b", "c")
	r.claim(9)
	r.equal("inbox", r.inbox("c"), list("2", "3"))
	for id, want := range map[store.SessionID]bool{"a": false, "b": true, "unknown": false} {
		state, err := r.db.Session(r.Context(), id)
		r.must(err)
		r.equal(string(id)+" is busy", state.Busy, want)
	}
}

func turnSurvivesACrash(r *rig) {
	r.apply(inputs(message("a", "hello")))
	first := r.claim(1, "a")[0]
	turn := &store.Turn{Origin: origin("ann"), Steps: 1}
	reply := store.Entry{Role: store.Assistant, Model: "m", Opaque: json.RawMessage(`{"reasoning_content":""}`),
		Calls: []store.Call{{ID: "run:0", Name: "read_file", Args: `{"path": "a.t`}}}
	r.commit(first, store.Step{Journal: []store.Entry{reply}, Turn: turn})
	r.claim(1)

	var resumed store.Session
	for crashes := 1; crashes <= 2; crashes++ {
		r.crash()
		resumed = r.claim(1, "a")[0]
		r.equal("crashes", resumed.Crashes, crashes)
	}
	r.equal("turn", resumed.Turn, turn)
	journal, err := r.db.Journal(r.Context(), "a")
	r.must(err)
	r.equal("journal", journal, []store.Entry{reply})
	r.fails(r.db.Commit(r.Context(), first.Lease, store.Step{Journal: entries("stale")}), store.ErrLeaseLost)

	r.commit(resumed, store.Step{Turn: turn})
	r.crash()
	r.equal("crashes since the last commit", r.claim(1, "a")[0].Crashes, 1)
}

func releaseCountsNoCrash(r *rig) {
	r.apply(inputs(message("a", "hello")))
	held := r.claim(1, "a")[0]
	turn := &store.Turn{Origin: origin("ann")}
	r.commit(held, store.Step{Turn: turn})
	r.must(r.db.Commit(r.Context(), held.Lease, store.Step{Release: true}))
	r.crash()
	resumed := r.claim(1, "a")[0]
	r.equal("turn", resumed.Turn, turn)
	r.equal("crashes", resumed.Crashes, 0)
}

func waitingCountsNoCrash(r *rig) {
	r.apply(inputs(message("a", "hello")))
	held := r.claim(1, "a")[0]
	crashAfter := func(waiting ...bool) int {
		for _, waits := range waiting {
			r.must(r.db.Commit(r.Context(), held.Lease, store.Step{Waiting: &waits}))
		}
		r.crash()
		held = r.claim(1, "a")[0]
		return held.Crashes
	}
	r.equal("crashes after a wait that has ended", crashAfter(true, false), 1)
	r.equal("crashes after one more, while waiting", crashAfter(true), 1)
	r.equal("crashes after one more, of a holder that did not wait", crashAfter(), 2)
}

func quietInputsAreBounded(r *rig) {
	notes := inputs(store.Input{Session: "a", Kind: store.Stopped, Text: "of another kind"})
	for i := range store.KeepQuiet + 5 {
		notes.Add(inputs(store.Input{Session: "a", Kind: store.Note, Text: fmt.Sprint(i)}))
	}
	r.apply(notes)
	r.claim(1)
	inbox := r.inbox("a")
	r.equal("inputs", len(inbox), store.KeepQuiet+1)
	r.equal("the oldest", inbox[:2], list("of another kind", "5"))
}

func inputsWaitAndReplace(r *rig) {
	waiting := message("a", "draft")
	waiting.Key, waiting.NotBefore = "k", inAnHour()
	r.apply(inputs(waiting))
	waiting.Text = "final"
	r.apply(inputs(waiting))
	claimed, next, err := r.db.Claim(r.Context(), "", 1)
	r.must(err)
	r.equal("claimed early", len(claimed), 0)
	r.equal("next is the input's time", next.Equal(waiting.NotBefore), true)

	r.apply(inputs(message("a", "question")))
	r.claim(1, "a")
	r.equal("inbox", r.inbox("a"), list("final", "question"))
}

func interruptFencesTheHolder(r *rig) {
	bens := message("a", "Ben's")
	bens.Origin = origin("ben")
	r.apply(inputs(message("a", "Ann's"), bens, message("b", "elsewhere")))
	held := r.claim(2, "a", "b")
	r.must(r.db.Commit(r.Context(), held[0].Lease, store.Step{Journal: entries("kept"), Turn: &store.Turn{}}))
	r.apply(store.Effects{Interrupts: []store.Interrupt{{Session: "a", Account: "test:ann"}}})

	lost, err := r.db.Renew(r.Context(), []store.Lease{held[0].Lease, held[1].Lease})
	r.must(err)
	r.equal("lost", lost, []store.Lease{held[0].Lease})
	late := store.Step{Journal: entries("late"), Effects: store.Effects{Outbox: []store.Outgoing{origin("ann").Reply("late")}}}
	r.fails(r.db.Commit(r.Context(), held[0].Lease, late), store.ErrLeaseLost)
	r.equal("journal and outbox", fmt.Sprint(r.journal("a"), r.due()), "[kept] []")
	r.equal("the next turn starts afresh", r.claim(1, "a")[0].Turn == nil, true)
	r.equal("kinds", texts(r.inputs("a"), func(input store.Input) string { return string(input.Kind) }), list("stopped", "message"))
}

func restartHidesTheConversation(r *rig) {
	r.apply(inputs(message("a", "hello")))
	r.commit(r.claim(1, "a")[0], store.Step{Journal: entries("old")})
	r.apply(inputs(message("a", "unanswered"), store.Input{Session: "a", Kind: store.Note, Text: "note"}))
	r.apply(store.Effects{Interrupts: []store.Interrupt{{Session: "a", Account: "test:ann", Open: store.NewConversation}}})
	r.claim(1)
	r.equal("inbox and journal", fmt.Sprint(r.inbox("a"), r.journal("a")), "[] []")

	r.apply(inputs(message("a", "hello")))
	r.commit(r.claim(1, "a")[0], store.Step{Journal: entries("new")})
	r.equal("journal", r.journal("a"), list("new"))
}

func conversationsAreResumedAndDeleted(r *rig) {
	open := func(number int) error {
		return r.db.Apply(r.Context(), store.Effects{Interrupts: []store.Interrupt{{Session: "a", Open: number}}})
	}
	say := func(text string) {
		r.apply(inputs(message("a", text)))
		r.commit(r.claim(1, "a")[0], store.Step{Journal: entries(text), Title: text})
	}
	listed := func() []string {
		all, err := r.db.Conversations(r.Context(), "a")
		r.must(err)
		return texts(all, func(c store.Conversation) string { return fmt.Sprint(c.Number, " ", c.Title, " ", c.Current) })
	}
	r.must(open(store.NewConversation))
	for _, text := range list("one", "two", "three") {
		say(text)
		r.must(open(store.NewConversation))
	}
	r.must(open(2))
	r.must(open(2))
	say("more")
	r.crash()
	r.equal("journal", r.journal("a"), list("two", "more"))
	r.equal("conversations", listed(), list("1 one false", "2 two true", "3 three false"))

	r.apply(store.Effects{Deletions: []store.Deletion{{Session: "a", Conversation: 3}, {Session: "a", Conversation: 2}}})
	r.fails(open(3), store.ErrConflict)
	r.equal("conversations", listed(), list("1 one false", "2 two true"))
	r.equal("journal", r.journal("a"), list("two", "more"))
	r.must(open(store.NewConversation))
	r.equal("journal", r.journal("a"), list())
}

func inputIsReplacedInPlace(r *rig) {
	r.apply(inputs(store.Input{Session: "a", Kind: store.Talk, Text: "typo"}, store.Input{Session: "a", Kind: store.Talk, Text: "later"}))
	edit := message("a", "fixed")
	edit.Replaces = r.inputs("a")[0].Seq
	r.apply(inputs(edit))
	r.equal("inbox", r.inbox("a"), list("fixed", "later"))
	r.commit(r.claim(1, "a")[0], store.Step{})
	r.fails(r.db.Apply(r.Context(), inputs(edit)), store.ErrConflict)
}

func trimAndDiscard(r *rig) {
	r.apply(inputs(message("a", "hello"), message("ab", "hello")))
	held := r.claim(2, "a", "ab")
	r.commit(held[1], store.Step{Journal: entries("another's")})
	r.commit(held[0], store.Step{Journal: entries("1", "2", "3"), Trim: 1, Turn: &store.Turn{}})
	r.commit(held[0], store.Step{Journal: entries("4"), Trim: 1, Turn: &store.Turn{}})
	r.equal("journal", r.journal("a"), list("3", "4"))

	r.apply(inputs(message("a", "next run")))
	r.must(r.db.Commit(r.Context(), held[0].Lease, store.Step{Journal: entries("5"), Discard: true}))
	r.equal("journals", fmt.Sprint(r.journal("a"), r.journal("ab")), "[] [another's]")
	r.commit(r.claim(1, "a")[0], store.Step{Discard: true})
	r.claim(1)
}

func interruptDiscards(r *rig) {
	r.apply(inputs(message("a", "running"), message("b", "running")))
	held := r.claim(1, "a")[0]
	r.commit(held, store.Step{Journal: entries("1"), Turn: &store.Turn{}})
	r.apply(inputs(message("a", "waiting")))
	r.apply(store.Effects{Interrupts: []store.Interrupt{{Session: "a", Discard: true}, {Session: "b", Discard: true}}})
	r.fails(r.db.Commit(r.Context(), held.Lease, store.Step{}), store.ErrLeaseLost)
	r.crash()
	r.claim(9)
	r.equal("inbox and journal", fmt.Sprint(r.inbox("a"), r.journal("a")), "[] []")
}

func workIsTakenByChannel(r *rig) {
	ours := task("ours", "ann", time.Unix(2, 0))
	theirs := task("theirs", "ann", time.Unix(1, 0))
	theirs.Origin.Address.Channel = "test2"
	r.apply(store.Effects{Tasks: []store.Task{ours, theirs}})
	r.apply(inputs(message("test2:ann", "1"), message(theirs.Session(), "1"), message("test:ann", "1"), message(ours.Session(), "1")))
	tasks, next, err := r.db.DueTasks(r.Context(), "test", 9)
	r.must(err)
	r.equal("due, and whether more is", fmt.Sprint(texts(tasks, jobID), !next.IsZero()), "[ours] false")
	claimed, next, err := r.db.Claim(r.Context(), "test", 9)
	r.must(err)
	r.equal("claimed, and whether more is due", fmt.Sprint(len(claimed), !next.IsZero()), "2 false")
	r.claim(9, "test2:ann", string(theirs.Session()))
}

func parkedTurnWaits(r *rig) {
	approval := store.Approval{ID: "x", Expires: inAnHour()}
	park := func(held store.Session) {
		r.must(r.db.Commit(r.Context(), held.Lease, store.Step{Turn: &store.Turn{Origin: origin("olga"), Approval: &approval}}))
	}
	decide := func(id string) error {
		return r.db.Apply(r.Context(), store.Effects{Decisions: []store.Decision{{Session: "a", Approval: store.Approval{ID: id, By: "test:olga", Granted: true}}}})
	}
	r.apply(inputs(message("a", "Ann's")))
	park(r.claim(1, "a")[0])
	r.apply(inputs(message("a", "Ann's next")))
	r.crash()
	claimed, next, err := r.db.Claim(r.Context(), "", 1)
	r.must(err)
	r.equal("claimed, and whether next is the expiry", fmt.Sprint(len(claimed), next.Equal(approval.Expires)), "0 true")

	r.fails(decide("another"), store.ErrConflict)
	r.must(decide("x"))
	r.fails(decide("x"), store.ErrConflict)
	held := r.claim(1, "a")[0]
	r.equal("granted, and crashes", fmt.Sprint(held.Turn.Approval.Granted, held.Crashes), "true 0")

	olgas := message("a", "never mind")
	olgas.Origin = origin("olga")
	park(held)
	r.apply(inputs(olgas))
	park(r.claim(1, "a")[0]) // her message is still there, so it wakes again
	r.claim(1, "a")
}

func parentWaitsForItsChildren(r *rig) {
	parent := store.Turn{Origin: origin("ann"), Waits: inAnHour(), Children: []store.SessionID{"b", "c"}}
	report := store.Input{Session: "a", Kind: store.Report, Key: "b", Text: "done"}
	for _, end := range []func(held store.Session){
		func(held store.Session) { r.commit(held, store.Step{}) },
		func(store.Session) { r.apply(store.Effects{Interrupts: []store.Interrupt{{Session: "a"}}}) },
		func(store.Session) {
			r.apply(store.Effects{Interrupts: []store.Interrupt{{Session: "a", Discard: true}}})
		},
	} {
		r.apply(inputs(message("a", "go")))
		step := store.Step{Turn: &parent, Consume: []uint64{r.inputs("a")[0].Seq}, Effects: inputs(message("b", "one"), message("c", "two"))}
		r.must(r.db.Commit(r.Context(), r.claim(1, "a")[0].Lease, step))
		children := r.claim(9, "b", "c")

		steering := message("a", "more")
		steering.Origin = parent.Origin
		r.apply(inputs(steering))
		r.claim(9)
		r.commit(children[0], store.Step{Discard: true, Effects: inputs(report)})
		held := r.claim(9, "a")[0]
		r.equal("the parent's inbox", r.inbox("a"), list("more", "done"))
		r.must(r.db.Commit(r.Context(), held.Lease, store.Step{Turn: &parent, Consume: []uint64{r.inputs("a")[0].Seq}}))

		held = r.claim(9, "a")[0] // the report is still there, so it wakes again
		r.must(r.db.Commit(r.Context(), held.Lease, store.Step{Turn: &store.Turn{Children: parent.Children}}))
		end(held)
		r.fails(r.db.Commit(r.Context(), children[1].Lease, store.Step{}), store.ErrLeaseLost)
		r.equal("what is left", len(r.inbox("a"))+len(r.inbox("c")), 0)
		r.claim(9)
	}
}
