package control

import (
	"context"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"strings"
	"testing"

	"magpie/agent/marks"
	"magpie/internal/feature"
	"magpie/internal/i18n"
	"magpie/store"
)

// fakeStore is a store that holds only the counts.
type fakeStore struct {
	store.Store
	record store.Record
	err    error
}

func (s *fakeStore) Record(context.Context, string, store.ID, string) (store.Record, error) {
	return s.record, s.err
}

func (s *fakeStore) keep(r store.Record) { s.record = r.If(s.record.Version + 1) }

func guardWith(seed uint64, c counts) *Guard {
	s := &fakeStore{}
	s.keep(learned.Put("", learnedName, c))
	return &Guard{Store: s, MaxSteps: 60, Log: slog.New(slog.DiscardHandler), Seed: seed}
}

var everyArm = func() (names []string) {
	for _, rule := range []string{sameCall, pattern, nearMisses, emptyChain, noProgress} {
		for _, action := range []string{carryOn, retry, redirect, compress, terminate} {
			names = append(names, remedyArm(rule, action))
		}
	}
	return append(names, patienceArm(2), patienceArm(3), patienceArm(5))
}()

// favouring gives counts that are sure of a patience, and of some actions in their order.
func favouring(patience int, actions ...string) counts {
	c := counts{Arms: map[string]arm{}}
	for _, name := range everyArm {
		c.Arms[name] = arm{Losses: 1e6}
	}
	c.Arms[patienceArm(patience)] = arm{Wins: 1e6}
	for _, rule := range []string{sameCall, pattern, nearMisses, emptyChain, noProgress} {
		for i, action := range actions {
			c.Arms[remedyArm(rule, action)] = arm{1e6, 1e6 * float64(i)}
		}
	}
	return c
}

func anyCounts(r *rand.Rand) counts {
	c, sizes := counts{Arms: map[string]arm{}}, []float64{0, 1, 30, 1e9}
	for _, name := range everyArm {
		c.Arms[name] = arm{sizes[r.IntN(4)] * r.Float64(), sizes[r.IntN(4)] * r.Float64()}
	}
	return c
}

// move is a call, and the result that it gives if it runs.
type move struct{ tool, args, result string }

func one(tool, args, result string) []move { return []move{{tool, args, result}} }

func shell(command, result string) []move {
	return one("shell", fmt.Sprintf(`{"command":%q}`, command), result)
}

// turn plays the agent's loop.
type turn struct {
	*Guard
	saturation float64
	entries    []store.Entry
	verdicts   map[int]*feature.Verdict // by the requests before them
	refused    []int                    // steps, from 1
	requests   int
	stop       string
	tamper     func(*feature.Verdict)
}

func begin(g *Guard) *turn {
	return &turn{Guard: g, verdicts: map[int]*feature.Verdict{}, entries: []store.Entry{{Role: store.User, Account: "telegram:ann", Opens: true}}}
}

// play goes on until the model answers, which it does by making no moves, or is stopped.
func (u *turn) play(t testing.TB, model func(step int) []move) *turn {
	for {
		if u.requests > 0 && u.review(t) {
			return u
		}
		moves := model(u.requests)
		if u.step(moves); len(moves) == 0 {
			return u
		}
	}
}

func (u *turn) review(t testing.TB) (stopped bool) {
	v := u.Guard.review(t.Context(), feature.Step{Entries: u.entries, Fill: u.saturation})
	if v == nil {
		return false
	}
	if u.tamper != nil {
		u.tamper(v)
	}
	if u.verdicts[u.requests], u.entries = v, append(u.entries, v.Entry()); !v.Stop.IsZero() {
		u.stop = v.Stop.String()
		u.entries = append(u.entries, store.Entry{Role: store.Assistant, Text: "[" + u.stop + "]"})
	}
	return u.stop != ""
}

func (u *turn) step(moves []move) {
	reply := store.Entry{Role: store.Assistant, Usage: store.Usage{Input: 900, Output: 100, Micros: 500}}
	for _, m := range moves {
		reply.Calls = append(reply.Calls, store.Call{Name: m.tool, Args: m.args})
	}
	u.requests, u.entries = u.requests+1, append(u.entries, reply)
	for i, m := range moves {
		err := allow(u.entries, reply.Calls[i])
		if err != nil {
			m.result, u.refused = marks.Failure+err.Error(), append(u.refused, u.requests)
		}
		u.entries = append(u.entries, store.Entry{Role: store.Tool, Answers: i, Text: m.result, Failed: strings.HasPrefix(m.result, marks.Failure), Refused: err != nil})
	}
}

func (u *turn) ending() feature.Ending {
	var failure i18n.Phrase
	if u.stop != "" {
		failure = i18n.Words("%s", u.stop)
	}
	return feature.Ending{Entries: u.entries, Failure: failure, Stuck: u.stop != "", Turn: store.Turn{Origin: store.Origin{Person: "telegram:ann"}}}
}

// upTo makes a model answer after some steps.
func upTo(steps int, model func(int) []move) func(int) []move {
	return func(i int) []move {
		if i >= steps {
			return nil
		}
		return model(i)
	}
}

// word is a different word, without digits, for each number.
func word(i int) string { return "w" + string(rune('a'+i%26)) + string(rune('a'+i/26)) }

func same(int) []move { return shell("echo same", "same\n") }

func missing(i int) []move {
	return one("read_file", fmt.Sprintf(`{"path":"missing%d.txt"}`, i), fmt.Sprintf("error: missing%d.txt does not exist", i))
}
