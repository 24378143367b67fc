package store

// Remedy is what the guard decided about a turn that was not going well. It is journaled
// before the request that it bears on, so the guard's whole state can be read from the turn's entries.
type Remedy struct {
	Rule   string `json:"rule"`
	Action string `json:"action"`
}
