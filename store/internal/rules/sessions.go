package rules

import (
	"cmp"
	"slices"
	"time"

	"magpie/store"
)

// Session is a session as it is stored. It is held if it has a Token, queued if it has a Place, and otherwise idle.
type Session struct {
	store.SessionItem
	Token uint64 `json:"token,omitempty"`
}

// NewSession is a session that was never written to.
func NewSession(id store.SessionID) Session {
	first := store.History{Conversation: store.Conversation{Number: 1}}
	return Session{SessionItem: store.SessionItem{ID: id, Current: first, Last: 1}}
}

// Public is the session as the store's callers see it.
func (s Session) Public() store.Session {
	return store.Session{
		Lease:   store.Lease{Session: s.ID, Token: s.Token},
		Turn:    s.Turn,
		Busy:    s.Token != 0 || s.Place != 0 && (!s.Turn.Parked() || s.Due == 0),
		Crashes: s.Crashes,
	}
}

// Item is the session as a dump has it: due at once, if it is held.
func (s Session) Item() *store.SessionItem {
	s.Place, s.Waiting = cmp.Or(s.Place, s.Token), false
	return &s.SessionItem
}

// HeldBy reports whether a lease is still the session's.
func (s Session) HeldBy(lease store.Lease) bool { return s.Token != 0 && s.Token == lease.Token }

// Commit is store.Store's Commit.
func Commit(t Tx, lease store.Lease, step store.Step) {
	switch s := t.Session(lease.Session); {
	case !s.HeldBy(lease):
		t.Fail(store.ErrLeaseLost)
	case step.Release:
		release(t, s)
	case step.Waiting != nil:
		s.Waiting = *step.Waiting
		t.PutSession(s)
	default:
		advance(t, s, step)
	}
	Apply(t, step.Effects)
}

func advance(t Tx, s Session, step store.Step) {
	t.DeleteInputs(s.ID, step.Consume)
	history := &s.Current
	for _, entry := range step.Journal {
		t.PutEntry(store.EntryItem{Session: s.ID, Conversation: history.Number, Position: int(history.Length), Entry: entry})
		history.Length++
		history.Updated = time.Now()
	}
	history.From = min(history.From+uint64(step.Trim), history.Length)
	history.Title = cmp.Or(history.Title, step.Title)
	replaceTurn(t, &s, step.Turn)
	switch {
	case s.Turn == nil && step.Discard:
		discard(t, s.ID)
	case s.Turn == nil || s.Turn.Parked():
		release(t, s)
	default:
		t.PutSession(s)
	}
}

// replaceTurn also discards the session's children and their reports, if the next turn, which may be nil, has no children.
func replaceTurn(t Tx, s *Session, next *store.Turn) {
	old := s.Turn
	s.Turn, s.Crashes = next, 0
	if old == nil || len(old.Children) == 0 || next != nil && len(next.Children) > 0 {
		return
	}
	dropInputs(t, s.ID, func(input store.Input) bool { return input.Kind == store.Report })
	for _, child := range old.Children {
		interrupt(t, store.Interrupt{Session: child, Discard: true})
	}
}

// release ends a session's lease, queues it if it has work, and saves it.
func release(t Tx, s Session) {
	s.Token, s.Due, s.Place, s.Waiting = 0, 0, 0, false
	if at, work := dueAt(s.Turn, t.Inbox(s.ID)); work {
		enqueue(t, s, at)
	} else {
		t.PutSession(s)
	}
}

// Reclaim releases a session whose holder is gone.
func Reclaim(t Tx, s Session, crashed bool) {
	if crashed && !s.Waiting {
		s.Crashes++
	}
	release(t, s)
}

// enqueue saves a session at the back of the queue of those that are due at a time.
func enqueue(t Tx, s Session, at time.Time) {
	s.Due, s.Place = Micros(at), t.NextPlace()
	t.PutSession(s)
	t.Signal(store.SessionReady)
}

// dueAt says whether a session that nobody holds has work, and from when. Its turn may be nil.
func dueAt(turn *store.Turn, inbox []store.Input) (at time.Time, work bool) {
	for _, input := range slices.Backward(inbox) {
		if !wakes(turn, input) {
			continue
		}
		if turn == nil {
			return input.NotBefore, true
		}
		return time.Time{}, true
	}
	switch {
	case turn == nil:
		return time.Time{}, false
	case turn.Asks():
		return turn.Approval.Expires, true
	default:
		return turn.Waits, true // which is zero unless it is parked
	}
}

// wakes reports whether an input gives work to a session with a turn, which may be nil.
func wakes(turn *store.Turn, input store.Input) bool {
	switch {
	case turn.Asks():
		return turn.SteeredBy(input)
	case turn.Parked():
		return input.Kind == store.Report
	default:
		return input.Kind.Wakes()
	}
}

// discard deletes a session's history, and the session too unless it has work.
func discard(t Tx, id store.SessionID) {
	t.DeleteSession(id)
	if at, work := dueAt(nil, t.Inbox(id)); work {
		enqueue(t, NewSession(id), at)
	}
}

func interrupt(t Tx, order store.Interrupt) {
	t.Signal(store.LeaseLost)
	s := t.Session(order.Session)
	replaceTurn(t, &s, nil)
	if order.Discard {
		dropInputs(t, s.ID, func(store.Input) bool { return true })
		t.DeleteSession(s.ID)
		return
	}
	if order.Open != 0 {
		openConversation(t, &s, order.Open)
	}
	withdraw(t, order)
	release(t, s)
}

func decide(t Tx, decision store.Decision) {
	s := t.Session(decision.Session)
	if !s.Turn.Asks() || s.Turn.Approval.ID != decision.ID {
		t.Fail(store.ErrConflict)
		return
	}
	s.Turn = new(*s.Turn) // a copy, as it may be the caller's
	s.Turn.Approval = &decision.Approval
	t.Signal(store.LeaseLost) // a holder that woke for another reason starts over, and sees the decision
	release(t, s)
}

func addInput(t Tx, input store.Input) {
	input.Seq = input.Replaces
	if input.Seq == 0 {
		makeRoom(t, input)
	} else if !slices.ContainsFunc(t.Inbox(input.Session), func(old store.Input) bool { return old.Seq == input.Seq }) {
		t.Fail(store.ErrConflict)
	}
	t.PutInput(input)
	// A session that is due keeps its place in the queue, and one that is held is queued when its holder is done.
	s := t.Session(input.Session)
	if due := s.Place != 0 && s.Due <= Micros(time.Now()); !due && s.Token == 0 && wakes(s.Turn, input) {
		enqueue(t, s, input.NotBefore)
	}
}

// makeRoom deletes the inputs that a new one pushes out, by its Key or by store.KeepQuiet.
func makeRoom(t Tx, input store.Input) {
	quiet, kept := !input.Kind.Wakes(), 1
	if input.Key == "" && !quiet {
		return // without reading the inbox, which may be long
	}
	dropInputs(t, input.Session, func(old store.Input) bool {
		if input.Key != "" && old.Key == input.Key {
			return true
		}
		if !quiet || old.Kind != input.Kind {
			return false
		}
		kept++
		return kept > store.KeepQuiet
	})
}

// withdraw marks the unanswered messages of an interrupt's account as stopped, and drops the inputs that it ends.
func withdraw(t Tx, order store.Interrupt) {
	stopped := 0
	dropInputs(t, order.Session, func(input store.Input) bool {
		if (input.Kind == store.Message || input.Kind == store.Edit) && order.Account != "" && input.Origin.Account == order.Account {
			input.Kind = store.Stopped
			t.PutInput(input)
		}
		if input.Kind == store.Stopped {
			stopped++
		}
		return order.Open != 0 && !input.Kind.Wakes() || input.Kind == store.Stopped && stopped > store.KeepQuiet
	})
}

// dropInputs goes through an inbox from its newest input, and deletes those that drop picks.
func dropInputs(t Tx, id store.SessionID, drop func(store.Input) bool) {
	var seqs []uint64
	for _, input := range slices.Backward(t.Inbox(id)) {
		if drop(input) {
			seqs = append(seqs, input.Seq)
		}
	}
	t.DeleteInputs(id, seqs)
}

// openConversation makes an earlier conversation, or a store.NewConversation, the current one. An empty one is not kept.
func openConversation(t Tx, s *Session, number int) {
	left := s.Current
	if number == store.NewConversation {
		if left.Length == 0 {
			return
		}
		s.Last++
		s.Current = store.History{Conversation: store.Conversation{Number: s.Last}}
	} else {
		earlier := t.Earlier(s.ID)
		i := slices.IndexFunc(earlier, func(c store.History) bool { return c.Number == number })
		if i < 0 {
			if number != left.Number {
				t.Fail(store.ErrConflict)
			}
			return
		}
		s.Current = earlier[i]
		t.DeleteEarlier(s.ID, number)
	}
	if left.Length > 0 {
		t.PutEarlier(store.EarlierItem{Session: s.ID, History: left})
	}
}

func deleteConversation(t Tx, order store.Deletion) {
	if t.Session(order.Session).Current.Number != order.Conversation {
		t.DeleteEarlier(order.Session, order.Conversation)
		t.DeleteEntries(order.Session, order.Conversation)
	}
}

// Prune is store.Store's Prune.
func Prune(t Tx, id store.SessionID, before time.Time) {
	current := t.Session(id).Current
	for _, c := range append(t.Earlier(id), current) {
		if c.Number != current.Number && c.Updated.Before(before) {
			deleteConversation(t, store.Deletion{Session: id, Conversation: c.Number})
		} else if c.From > 0 {
			t.PruneEntries(id, c, before)
		}
	}
}

// Conversations is store.Store's Conversations, for a session that has these.
func Conversations(current store.History, earlier []store.History) (all []store.Conversation) {
	current.Current = true
	for _, c := range append(earlier, current) {
		if c.Length > 0 {
			all = append(all, c.Conversation)
		}
	}
	slices.SortFunc(all, func(a, b store.Conversation) int { return a.Number - b.Number })
	return all
}
