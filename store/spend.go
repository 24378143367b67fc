package store

import "time"

// Spend is what requests to models have cost.
type Spend struct {
	Requests int64 `json:"requests,omitempty"`
	Input    int64 `json:"input,omitempty"`
	Cached   int64 `json:"cached,omitempty"` // part of Input
	Output   int64 `json:"output,omitempty"`
	Micros   int64 `json:"micros,omitempty"` // millionths of a US dollar
}

// Tokens counts those read and those written.
func (s Spend) Tokens() int64 { return s.Input + s.Output }

// Plus returns the sum.
func (s Spend) Plus(o Spend) Spend {
	return Spend{s.Requests + o.Requests, s.Input + o.Input, s.Cached + o.Cached, s.Output + o.Output, s.Micros + o.Micros}
}

// Minus returns the difference.
func (s Spend) Minus(o Spend) Spend {
	return Spend{s.Requests - o.Requests, s.Input - o.Input, s.Cached - o.Cached, s.Output - o.Output, s.Micros - o.Micros}
}

// Tallies holds what was spent on each day, as the scope, by each account, as the name. Only a Charge writes them.
const Tallies = Kind[Spend]("tally")

// KeepTallies is how long a day's tally is kept.
const KeepTallies = 400 * 24 * time.Hour

// Charge adds to the day's tally of each of its accounts, and ends the Hold of its id, if there is one.
// It never conflicts.
type Charge struct {
	ID       string
	Day      string // as 2006-01-02
	Accounts []ID
	Spend
}

// Hold sets aside what a request may cost until it is charged, so that requests
// that run side by side cannot pass a limit together.
// One that has the ID of another, and no limits, takes its place.
type Hold struct {
	Charge
	Limits []Limit
	// Lost is charged, and the hold ends, if the process that made it dies first.
	Lost Spend
}

// Limit bounds an account's day. A zero bound is none.
type Limit struct {
	Account        ID
	Tokens, Micros int64
}

// Passed reports whether a day's spend is over the limit.
func (l Limit) Passed(s Spend) bool {
	return l.Tokens > 0 && s.Tokens() > l.Tokens || l.Micros > 0 && s.Micros > l.Micros
}
