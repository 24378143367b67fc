package store

// Remedy is what the guard decided about a turn that was not going well. It is journaled
// before the request that it bears on, so the guard's whole state can be read from the turn's entries.
type Remedy struct {
	// Rule is empty if none applied, and the entry only records the patience.
	Rule   string `json:"rule"`
	Action string `json:"action"`
	// Sampled is true if the action was drawn from several, so that there is something to learn.
	Sampled bool `json:"sampled,omitempty"`
	// Patience is set in a turn's first remedy: the turn is stuck after this many fruitless steps.
	Patience int `json:"patience,omitempty"`
	// Aside is a tool that is refused for the next few steps.
	Aside string `json:"aside,omitempty"`
}
