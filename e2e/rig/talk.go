//go:build unix

package rig

import (
	"math/rand/v2"
	"slices"
	"strings"
	"time"
)

// Eventually polls until the condition holds or the time is up.
func Eventually(limit time.Duration, holds func() bool) bool {
	for deadline := time.Now().Add(limit); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			return false
		}
	}
	return true
}

// Await fails the scenario unless the condition comes to hold.
func (e *Env) Await(what string, holds func() bool) {
	e.t.Helper()
	if !Eventually(Patience, holds) {
		e.t.Fatalf("waited in vain for %s", what)
	}
}

// AwaitText waits until a room shows the text in a finished message.
func (e *Env) AwaitText(room Room, text string) {
	e.t.Helper()
	holds := func(sent Sent) bool { return !sent.Unfinished && strings.Contains(sent.Text, text) }
	if !Eventually(Patience, func() bool { return slices.ContainsFunc(e.Board().In(room), holds) }) {
		e.t.Fatalf("%q never appeared in %+v, which shows: %.600q", text, room, e.Board().Text(room))
	}
}

// AwaitGlimpse waits until a room has shown the text in any form, a preview included.
func (e *Env) AwaitGlimpse(room Room, text string) {
	e.t.Helper()
	if !Eventually(Patience, func() bool { return strings.Contains(e.Board().Ever(room), text) }) {
		e.t.Fatalf("%q never showed in %+v, which has shown: %.600q", text, room, e.Board().Ever(room))
	}
}

// AwaitFiles waits until a room has this many files from the bot, and returns all that it has.
func (e *Env) AwaitFiles(room Room, n int) []File {
	e.t.Helper()
	e.Await("the bot's files", func() bool { return len(e.Board().Files(room)) >= n })
	return e.Board().Files(room)
}

// AwaitRequest waits for a cue's request, counted from 0, and returns it.
func (e *Env) AwaitRequest(cue string, i int) Request {
	e.t.Helper()
	e.Await("a request to the model", func() bool { return len(e.Model.Requests(cue)) > i })
	return e.Model.Requests(cue)[i]
}

// Count is how often a room shows the text.
func (e *Env) Count(room Room, text string) int { return strings.Count(e.Board().Text(room), text) }

// Word returns a fresh word that resembles no other.
func Word() string {
	word := make([]byte, 10)
	for i := range word {
		word[i] = "bcdfghjklmnpqrtvwxz"[rand.IntN(19)]
	}
	return string(word)
}

// Send delivers a message, with a cue appended that selects the script, and returns the cue.
func (e *Env) Send(in Incoming, script Script) string {
	cue := Word()
	e.Model.On(cue, script)
	in.Text = strings.TrimSpace(in.Text + " " + cue)
	e.Deliver(in)
	return cue
}

// Turn has the model make the calls one by one, waits for its answer and returns the last request.
func (e *Env) Turn(in Incoming, calls ...Call) Request {
	e.t.Helper()
	answer := Word()
	cue := e.Send(in, Then(answer, calls...))
	e.AwaitText(in.Room(), answer)
	requests := e.Model.Requests(cue)
	return requests[len(requests)-1]
}

// Use makes one tool call in a person's private chat and returns its result.
func (e *Env) Use(user int64, call Call) string {
	e.t.Helper()
	return e.Turn(Incoming{From: user}, call).Results()[0]
}

// Slash sends a chat command and returns what the bot has said after it, apart from reminders that fall due meanwhile.
func (e *Env) Slash(user int64, command string) string {
	e.t.Helper()
	var last Sent
	for _, sent := range e.Board().In(DM(user)) {
		last = sent
	}
	e.Deliver(Incoming{From: user, Text: command})
	var answer strings.Builder
	e.Await("an answer to "+command, func() bool {
		for _, sent := range e.Board().In(DM(user)) {
			if sent.ID > last.ID && !sent.Unfinished && !strings.HasPrefix(sent.Text, "⏰") {
				answer.WriteString(sent.Text + "\n")
			}
		}
		return answer.Len() > 0
	})
	return answer.String()
}

// Flush waits for the answer to an unknown command. A chat's letters go in order,
// so by then all that was queued for that private chat is sent, and recorded as sent.
func (e *Env) Flush(user int64) {
	e.t.Helper()
	command := Word()
	e.Deliver(Incoming{From: user, Text: "/" + command})
	e.AwaitText(DM(user), command)
}

// AwaitLog waits until the daemon has printed the text.
func (e *Env) AwaitLog(text string) {
	e.t.Helper()
	e.Await("the log to say "+text, func() bool { return strings.Contains(e.Log(), text) })
}
